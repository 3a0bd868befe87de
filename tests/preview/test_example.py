"""The example sample's targets are exact."""

import pytest
import torch
from torchvision.ops import masks_to_boxes

import clipaug as ca


@pytest.fixture(scope="module")
def sample():
    return ca.example_sample(8, (135, 240))


def test_boxes_are_those_of_the_masks(sample):
    for boxes, ids, mask in zip(
        sample["boxes"], sample["boxes"].ids, sample["masks"].data, strict=True
    ):
        assert ids.tolist() == [1, 2, 3]
        expected = masks_to_boxes(mask == ids[:, None, None]) + torch.tensor([0, 0, 1, 1])
        assert torch.equal(boxes, expected)


def test_keypoints_are_on_the_skater(sample):
    x, y = sample["keypoints"].data.long().unbind(-1)
    assert (sample["masks"].data[torch.arange(8)[:, None], y, x] == 3).all()


def test_flow_leads_to_the_same_pixel(sample):
    flow, video, masks = sample["flow"], sample["video"], sample["masks"].data
    t, y, x = flow.valid.nonzero().T
    u, v = flow.data[t, :, y, x].long().T
    assert flow.valid.float().mean() > 0.9
    assert torch.equal(masks[t, y, x], masks[t + 1, y + v, x + u])
    # Smooth edges take some colour from what lies behind them.
    moved, still = (video[t + 1, :, y + v, x + u], video[t + 1, :, y, x])
    assert (moved == video[t, :, y, x]).all(1).float().mean() > 0.96
    assert (still == video[t, :, y, x]).all(1).float().mean() < 0.7


@pytest.mark.parametrize(("count", "size"), [(1, (32, 32)), (3, (33, 301)), (40, (120, 32))])
def test_any_shape_and_always_the_same(count, size):
    state = torch.get_rng_state()
    first, second = (ca.example_sample(count, size) for _ in range(2))
    assert first["video"].shape == (count, 3, *size)
    assert torch.equal(first["video"], second["video"])
    assert torch.equal(state, torch.get_rng_state())
    assert ca.RandomHorizontalFlip(1)(first).keys() == first.keys()


@pytest.mark.parametrize("arguments", [(0,), (8, 16), (8, (90, 5000)), (60_000, 1000)])
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=r"example_sample: (num_frames|size) must be"):
        ca.example_sample(*arguments)
