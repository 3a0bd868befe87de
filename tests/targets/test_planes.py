"""Masks, maps and flow."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import clipaug as ca
from tests.support.clips import noise

CLIP = noise(2, 3, 20, 24)
SHRINK_AND_TURN = [
    ca.Resize((13, 15)),
    ca.RandomRotation((30, 30), "bicubic", fill=200),
    ca.Pad(1, 9),
]


def _ids(values, dtype, shape=(2, 20, 24)):
    return torch.tensor(values, dtype=dtype)[noise(*shape).long() % len(values)]


def test_masks_are_sampled_by_pixel_centre():
    row = torch.arange(9).view(1, 1, 9)
    _, mask = ca.Resize((1, 3), "nearest")(noise(1, 3, 1, 9), ca.Mask(row))
    assert mask.data.tolist() == [[[1, 4, 7]]]


@pytest.mark.parametrize(
    ("dtype", "values", "fill"),
    [
        (torch.int64, [2049, 16777217, -(2**62) - 1], -1),
        (torch.int32, [2049, 16777217], 255),
        (torch.int16, [2049, -7], -100),
        (torch.int8, [-3, 5], 0),
        (torch.uint8, [1, 254], 255),
        (torch.bool, [True, False], 0),
        (torch.bfloat16, [0.1, 300], -2.5),
        (torch.float32, [0.1, float("inf")], 7.5),
    ],
)
@pytest.mark.parametrize("shape", [(2, 20, 24), (2, 2, 20, 24)])
def test_ids_and_dtype_are_exact(runner, dtype, values, fill, shape):
    mask, aug = _ids(values, dtype, shape), ca.Compose(SHRINK_AND_TURN, backend=runner.backend)
    sample = runner.place(CLIP.half()), ca.Mask(mask, fill).to(runner.device)
    moved = aug(sample)[1].data.cpu()
    assert (moved.dtype, moved.shape) == (dtype, (*shape[:-2], 15, 17))
    assert moved.is_contiguous()
    assert set(moved.unique().tolist()) == {*mask.unique().tolist(), fill}
    # The same pixels as a plain picture of their numbers would have.
    numbers = torch.arange(1.0, 481).view(1, 1, 20, 24)
    numbers = ca.Compose(
        [ca.Resize((13, 15), "nearest-exact"), ca.RandomRotation((30, 30)), ca.Pad(1)]
    )(numbers)
    with_fill = torch.cat([torch.full_like(mask[..., 0, :1], fill), mask.flatten(-2)], -1)
    assert (moved != with_fill[..., numbers[0, 0].long()]).float().mean() < 0.02


@pytest.mark.parametrize(
    ("fill", "wanted"),
    [
        (99, 0),
        ({tv_tensors.Image: 99}, 0),
        ({"others": 99}, 0),
        ({tv_tensors.Image: 99, "others": 7}, 7),
        ({tv_tensors.Image: 99, tv_tensors.Mask: 255}, 255),
        ({ca.Mask: 3}, 3),
    ],
)
def test_only_a_fill_that_is_for_masks_reaches_them(fill, wanted):
    ones = torch.ones(2, 20, 24, dtype=torch.uint8)
    for step in (ca.Pad(2, fill), ca.RandomRotation((45, 45), fill=fill)):
        _, *moved = step(CLIP, ca.Mask(ones), ca.Mask(ones, fill=5), ca.Map(ones, 8))
        assert [each.data[0, 0, 0] for each in moved] == [wanted, 5, 8]


def test_frames_with_different_numbers_of_objects():
    mask = ca.Mask([np.ones((2, 20, 24), bool), np.ones((0, 20, 24), bool)])
    assert ca.Resize(10)(CLIP, mask)[1].data.sum((2, 3)).tolist() == [[120, 120], [0, 0]]


def test_a_map_takes_no_colour_and_no_scaling():
    depth = torch.arange(24.0).expand(2, 20, 24) * 100
    steps = [ca.ColorJitter(0.5), ca.Resize((40, 48)), ca.RandomErasing(1), ca.ToTensor()]
    _, rough, smooth = ca.Compose(steps)(
        CLIP, ca.Map(depth), ca.Map(depth, interpolation="bilinear")
    )
    assert rough.data[1, 7, :4].tolist() == [0, 0, 100, 100]
    assert smooth.data[1, 7, :4].tolist() == pytest.approx([0, 25, 75, 125])


def test_no_objects_and_no_time_axis():
    empty, still = ca.Mask(torch.zeros(2, 0, 20, 24)), ca.Mask(torch.ones(20, 24))
    _, empty, still = ca.Compose([ca.RandomTemporalCrop(1), ca.Resize(10)])(CLIP, empty, still)
    assert (empty.data.shape, still.data.shape) == ((1, 0, 10, 12), (10, 12))


def test_an_image_becomes_a_clip_with_its_targets():
    sample = CLIP[0], ca.Mask(torch.ones(4, 20, 24)), ca.Boxes([[2, 2, 9, 9]], ids=[5])
    _, mask, boxes = ca.Resize(10)(sample)
    assert (mask.data.shape, boxes.data.shape) == ((4, 10, 12), (1, 4))
    steps = [ca.RandomTemporalCrop(3, if_short="repeat"), ca.Drift(ca.RandomCrop(18))]
    _, mask, boxes = ca.Compose(steps)(sample)
    assert (mask.data.shape, boxes.ids.tolist()) == ((3, 4, 18, 18), [[5]] * 3)


def test_palette_images_and_lazy_folders_keep_their_indices(tmp_path):
    ids = _ids([0, 1, 2], torch.uint8)
    images = [Image.fromarray(frame.numpy()).convert("P") for frame in ids]
    for number, image in enumerate(images):
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        image.save(tmp_path / f"{number}.png")
    steps = [ca.RandomTimeReversal(1), ca.PerFrame(ca.RandomCrop(12))]
    wanted = ca.Compose(steps)(CLIP, ca.Mask(ids), seed=0)[1].data
    assert torch.equal(ca.Compose(steps, keys={1: "mask"})(CLIP, images, seed=0)[1], wanted)
    assert torch.equal(ca.Compose(steps)(CLIP, ca.open(tmp_path, mask=True), seed=0)[1], wanted)


def _flow(u, v, fields=1):
    return torch.tensor([u, v]).view(1, 2, 1, 1).repeat(fields, 1, 20, 24)


@pytest.mark.parametrize(
    ("step", "wanted"),
    [
        (ca.RandomHorizontalFlip(1), [-3, 1]),
        (ca.RandomVerticalFlip(1), [3, -1]),
        (ca.Resize((10, 48)), [6, 0.5]),
        (ca.RandomRotation((90, 90)), [1, -3]),
        (ca.RandomTimeReversal(1), [-3, -1]),
    ],
)
def test_vectors_change_with_the_picture(step, wanted):
    moved = step(CLIP, ca.Flow(_flow(3.0, 1.0)[0]))[1]
    assert moved.data[:, 8, 12].tolist() == pytest.approx(wanted)
    assert moved.valid[8, 12]


def test_flow_over_skipped_and_repeated_frames():
    clip, flow = noise(5, 3, 20, 24), ca.Flow(_flow(2.0, 0.0, 4))
    moved = ca.CenterTemporalCrop(3, 3, if_short="repeat")(clip, flow)[1]
    assert moved.data[:, 0, 5, 5].tolist() == [6, 2]
    # After two steps these have left the frame, and the third is not known.
    assert moved.valid[0, 5].tolist() == [True] * 20 + [False] * 4
    held = ca.RandomFrameDrop(1)(clip, flow)[1]
    assert held.valid.all()
    assert not held.data.any()
    assert len(ca.RandomTemporalCrop(2)(clip, ca.Flow(_flow(2.0, 0.0, 5)))[1].data) == 2


def test_reversed_flow_is_not_valid_where_motion_hides_something():
    vectors = _flow(0.0, 0.0)
    vectors[0, 0, :, 4:8] = 3
    valid = ca.RandomTimeReversal(1)(CLIP, ca.Flow(vectors))[1].valid[0, 9]
    assert (~valid).nonzero().flatten().tolist() == [4, 5, 6, 8, 9, 10]


def test_borders_and_unknown_vectors_are_not_valid():
    vectors = _flow(1.0, 1.0).numpy()
    vectors[0, :, 10, 10] = np.nan
    moved = ca.Compose([ca.Resize((40, 48)), ca.Pad(2, 0, "edge")])(CLIP, ca.Flow(vectors))[1]
    assert moved.valid.sum() == 40 * 48 - 16
    assert moved.data.unique().tolist() == pytest.approx([0, 2])


def test_sparse_vectors_are_moved_and_not_blended():
    vectors, valid = noise(1, 2, 20, 24).float(), noise(1, 20, 24) < 40
    moved = ca.Resize((60, 72))(CLIP, ca.Flow(vectors, valid, sparse=True))[1]
    assert moved.valid.sum() == valid.sum()
    assert torch.equal(moved.data[..., 1::3, 1::3], 3 * vectors * valid)


def test_flow_with_no_validity_moves_as_flow_that_is_valid_everywhere():
    clip, vectors = noise(5, 3, 20, 24), noise(4, 2, 20, 24) / 50
    aug = ca.Compose([ca.RandomTemporalCrop(3), ca.RandomResizedCrop(17), ca.RandomVerticalFlip()])
    for seed in range(10):
        _, one, other = aug(clip, ca.Flow(vectors), ca.Flow(vectors, vectors[:, 0] >= 0), seed=seed)
        assert torch.allclose(one.data, other.data, atol=1e-3)
        assert torch.equal(one.valid, other.valid)
    vectors[1, 0, 3, 3] = torch.nan
    flipped = ca.RandomHorizontalFlip(1)(clip, ca.Flow(vectors))[1]
    assert (~flipped.valid).nonzero().tolist() == [[1, 3, 20]]
    assert flipped.data.isfinite().all()
