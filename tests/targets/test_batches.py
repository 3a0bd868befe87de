"""Collation, padding, and targets in a batch."""

import pytest
import torch
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors

import clipaug as ca
from tests.support.clips import as_images, noise

AUG = ca.Compose(
    [
        ca.RandomTemporalCrop(3),
        ca.RandomHorizontalFlip(),
        ca.Drift(ca.RandomAffine(10)),
        ca.RandomResizedCrop(12),
        ca.SanitizeBoundingBoxes(2),
    ],
    keys={"bare": "mask"},
)


def sample(number, height=20, frames=4):
    clip = noise(frames, 3, height, 24, seed=number)
    boxes = [[[2.0 + t, 3, 15, 14]] * number for t in range(frames)]
    return {
        "video": clip,
        "mask": ca.Mask(clip[:, :2].long()),
        "bare": clip[:, 0] > 99,
        "boxes": ca.Boxes(boxes, ids=[[*range(number)]] * frames),
        "points": ca.Keypoints(noise(frames, number + 1, 2, 2) / 16, pairs=[(0, 1)]),
        "flow": ca.Flow(clip[1:, :2] / 99),
        "actions": ca.Series(clip[:, 0, 0]),
        "label": ca.Label(number % 2, hflip=[(0, 1)]),
        "kept": ca.Keep(clip[0]),
        "name": f"clip {number}",
    }


def assert_same(batch, index, alone):
    for key in ("mask", "flow", "actions", "label"):
        assert torch.allclose(
            batch[key].data[index].cpu().double(),
            torch.as_tensor(alone[key].data).double(),
            atol=1e-3,
        ), key
    assert torch.equal(batch["bare"][index].cpu(), alone["bare"])
    for ours, theirs in zip(batch["boxes"].to("cpu")[index], alone["boxes"], strict=True):
        assert torch.allclose(ours, theirs, atol=1e-3)
    points = batch["points"].to("cpu")
    count = alone["points"].data.shape[1]
    assert torch.allclose(points.data[index, :, :count], alone["points"].data, atol=1e-3)
    assert torch.equal(points.visible[index].sum(), alone["points"].visible.sum())
    assert batch["name"][index] == alone["name"]


@pytest.mark.parametrize(
    ("batched", "ragged"),
    [
        (list, False),
        (list, True),
        (ca.collate, False),
        (ca.collate, True),
        (default_collate, False),
    ],
)
def test_a_batch_moves_as_its_samples_do(batched, ragged):
    samples = [sample(n, 20 + n * ragged, 4 + n * ragged) for n in (0, 3, 1)]
    batch = AUG(batched(samples), seed=5)
    for index, own in enumerate(samples):
        assert_same(batch, index, AUG(own, seed=(5, index)))


def test_targets_cross_from_workers():
    loader = DataLoader([sample(n) for n in range(4)], 2, num_workers=1, collate_fn=ca.collate)
    assert [tuple(batch["boxes"].ids.shape) for batch in loader] == [(2, 4, 1), (2, 4, 3)]


def test_collate_keeps_clips_in_one_piece():
    clips = [noise(3, 3, 8, 9), noise(3, 3, 8, 9, seed=1)]
    for given in (clips, [list(clip) for clip in clips], [as_images(clip) for clip in clips]):
        batch, labels = ca.ToImage()(ca.collate([(clip, 7) for clip in given]))
        assert torch.equal(batch, torch.stack(clips))
        assert labels.tolist() == [7, 7]
    masks = ca.collate([tv_tensors.Mask(clip[:, 0]) for clip in clips])
    assert (type(masks), masks.shape) == (tv_tensors.Mask, (2, 3, 8, 9))


def test_a_list_with_a_dict_of_targets_for_each_clip():
    clips = [noise(2, 3, 10, 10), noise(2, 3, 20, 20)]
    targets = tuple({"boxes": ca.Boxes([[0, 0, 5, 5]]), "labels": torch.ones(1)} for _ in clips)
    _, moved = ca.Resize((40, 40))(clips, targets)
    assert [own["boxes"].data.tolist() for own in moved] == [[[0, 0, 20, 20]], [[0, 0, 10, 10]]]


@pytest.mark.parametrize("before", [ca.Identity(), ca.Lambda(torch.clone, pixels_only=True)])
def test_pad_batch(before):
    clips = [noise(2, 3, 10, 33), noise(2, 3, 17, 9)]
    samples = [
        (clip, ca.Mask(clip[:, 0], fill=255), ca.Boxes([[0, 0, 1, 1]], normalized=True))
        for clip in clips
    ]
    (batch, valid), masks, boxes = ca.Compose(
        [before, ca.PadBatch(16, fill=9), ca.RandomInvert(1)]
    )(samples)
    assert (batch.shape, valid.shape) == ((2, 2, 3, 32, 48), (2, 32, 48))
    for clip, padded, real, mask in zip(clips, batch, valid, masks.data, strict=True):
        assert torch.equal(padded[..., real], 255 - clip.flatten(2))
        assert (padded[..., ~real].unique().tolist(), mask[..., ~real].unique().tolist()) == (
            [246],
            [255],
        )
    assert boxes.data[1, 0].tolist() == pytest.approx([0, 0, 9 / 48, 17 / 32])


def test_pad_batch_on_one_clip_and_in_a_plan():
    clip, step = noise(2, 3, 10, 13), ca.PadBatch(8, padding_mode="edge")
    padded, valid = ca.apply(step.sample(clip), clip)
    assert torch.equal(padded, ca.Pad((0, 0, 3, 6), padding_mode="edge")(clip))
    assert (valid.shape, valid.sum()) == ((16, 16), 130)


def test_lists_keep_the_batch_in_front_of_time():
    samples = [
        {
            "video": noise(3, 3, 20, 24),
            "boxes": [[[clip + t, 0, 20, 9]] * (1 + t % 2) for t in range(3)],
            "rewards": [10.0 * clip + t for t in range(3)],
        }
        for clip in range(3)
    ]
    steps = [ca.RandomHorizontalFlip(1), ca.RandomTimeReversal(1)]
    aug = ca.Compose(steps, keys={"boxes": "boxes", "rewards": "series"})
    for batch in (aug(samples), aug(ca.collate(samples))):
        assert [frame[0][2] for frame in batch["boxes"][1]] == [21, 22, 23]
        assert batch["rewards"][1].tolist() == [12, 11, 10]
