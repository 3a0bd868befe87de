"""torchvision's wrappers come out as themselves, with torchvision's numbers."""

import pytest
import torch
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(3, 3, 40, 60)
CORNERS = torch.tensor([[4.0, 6, 30, 20], [35, 22, 58, 38], [1, 1, 3, 3]])


def _boxes(format="XYXY", **options):
    boxes = tv_tensors.BoundingBoxes(CORNERS, format="XYXY", canvas_size=(40, 60), **options)
    return v2.ConvertBoundingBoxFormat(format)(boxes)


@pytest.mark.parametrize("format", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("mode", ["soft", None])
@pytest.mark.parametrize(
    "step",
    [
        v2.RandomHorizontalFlip(1),
        v2.Resize((25, 90)),
        v2.CenterCrop((39, 59)),
        v2.Pad((1, 2, 3, 4)),
        v2.RandomRotation((5, 5)),
        v2.RandomAffine((3, 3), scale=(0.9, 0.9), shear=(10, 10)),
        v2.ConvertBoundingBoxFormat("XYWH"),
        v2.SetClampingMode("hard"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_boxes(step, format, mode):
    sample = tv_tensors.Video(CLIP), _boxes(format, clamping_mode=mode)
    (video, ours), (_, theirs) = ca.Compose([step])(sample), step(sample)
    assert (type(video), type(ours)) == (tv_tensors.Video, tv_tensors.BoundingBoxes)
    for name in ("format", "canvas_size", "clamping_mode", "dtype"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert torch.allclose(ours, theirs, atol=1e-3)


def test_masks_and_points():
    points = tv_tensors.KeyPoints(torch.tensor([[3, 4], [70, 4]]), canvas_size=(40, 60))
    sample = tv_tensors.Image(CLIP[0]), tv_tensors.Mask(CLIP[:, 0]), points
    out = ca.Compose([ca.Pad(2), v2.ClampKeyPoints(), ca.ToTensor()])(sample)
    assert list(map(type, out)) == list(map(type, sample))
    assert torch.equal(out[1], v2.Pad(2)(sample[1]))
    assert (out[2].tolist(), out[2].canvas_size, out[2].dtype) == (
        [[5, 6], [63, 6]],
        (44, 64),
        torch.int64,
    )


@pytest.mark.parametrize(
    "getter", ["default", lambda sample: (sample[1]["labels"], sample[1]["area"])]
)
def test_sanitising_takes_out_the_same_rows(getter):
    masks = tv_tensors.Mask(CLIP[:, 0])
    target = {
        "boxes": _boxes(),
        "labels": torch.arange(3),
        "area": torch.arange(3) * 2,
        "masks": masks,
    }
    steps = [v2.CenterCrop(30), v2.SanitizeBoundingBoxes(labels_getter=getter)]
    ours, theirs = ca.Compose(steps)(CLIP[0], target)[1], v2.Compose(steps)(CLIP[0], target)[1]
    assert len(ours["boxes"]) == 2
    for key, value in theirs.items():
        assert type(ours[key]) is type(value)
        assert torch.equal(ours[key], value), key


def test_sanitising_each_sample_of_a_batch():
    samples = [{"video": CLIP, "boxes": _boxes(), "labels": torch.arange(3) + n} for n in (0, 5)]
    aug = ca.Compose([ca.CenterCrop(30), ca.SanitizeBoundingBoxes()])
    batch = aug(samples)
    assert batch["labels"].tolist() == [[0, 1], [5, 6]]
    assert [len(boxes) for boxes in batch["boxes"]] == [2, 2]
    _, targets = aug(
        [CLIP, CLIP], [{key: own[key] for key in ("boxes", "labels")} for own in samples]
    )
    assert [own["labels"].tolist() for own in targets] == [[0, 1], [5, 6]]


def test_iou_crops_are_drawn_as_in_torchvision():
    sample, theirs = [CLIP[0], _boxes()], v2.RandomIoUCrop(sampler_options=[0.0, 0.3, 0.6, 1.0])
    torch.manual_seed(0)
    wanted = [theirs.make_params(sample) for _ in range(500)]
    ours = ca.Compose([theirs])
    plans = [ours.sample(sample, seed=seed) for seed in range(500)]
    for name in ("top", "left", "height", "width"):
        drawn = [getattr(plan._ops[-1], name) if plan._ops else -1 for plan in plans]
        assert stats.ks_2samp(drawn, [own.get(name, -1) for own in wanted]).pvalue > 1e-3, name


def test_an_iou_crop_drops_boxes_whose_centre_it_leaves_out():
    boxes, overlapped = ca.Boxes(CORNERS.expand(3, -1, -1)), 0
    for seed in range(40):
        plan = ca.RandomIoUCrop(sampler_options=[0.1]).sample(CLIP, boxes, seed=seed)
        top, left, height, width = plan._ops[-1].fields()
        x, y = ((CORNERS[:, :2] + CORNERS[:, 2:]) / 2).T
        centred = (x > left) & (x < left + width) & (y > top) & (y < top + height)
        assert torch.equal(ca.apply(plan, boxes).valid[0], centred)
        overlapped += not torch.equal(
            ca.Crop(*plan._ops[-1].fields())(CLIP, boxes)[1].valid[0], centred
        )
    assert overlapped


def test_the_end_of_a_detection_preset():
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    sample = tv_tensors.Image(CLIP[0]), {"masks": tv_tensors.Mask(CLIP[:, 0]), "boxes": _boxes()}
    steps = [v2.ToDtype(dtypes, scale=True), v2.ToPureTensor()]
    ours = ca.Compose(steps)(sample)
    torch.testing.assert_close(ours, v2.Compose(steps)(sample))
    assert {type(each) for each in (ours[0], *ours[1].values())} == {torch.Tensor}
