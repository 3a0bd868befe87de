"""Sources and results of more than 2^31 elements. Each test needs up to 6 GB."""

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.clips import noise
from tests.support.steps import assert_same

SIDE = 16384
BACKENDS = ["native", "torch"]


def run(backend, clip, *steps):
    return ca.Compose(steps, backend=backend, layout="TCHW")(clip, seed=0)


def dark_with_corners(*shape, packed=False):
    """Pages that are never written take no memory."""
    order = (0, 2, 3, 1) if packed else (0, 1, 2, 3)
    stored = torch.from_numpy(np.zeros([shape[axis] for axis in order], np.uint8))
    clip = stored.permute([order.index(axis) for axis in range(4)])
    clip[..., :64, :64] = noise(*shape[:2], 64, 64, seed=1)
    clip[..., -64:, -64:] = noise(*shape[:2], 64, 64, seed=2)
    assert clip.numel() > 2**31
    return clip


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("shape", "packed"),
    [((3, 3, SIDE, SIDE), False), ((1, 1, 47000, 47000), False), ((1, 3, 27000, 27000), True)],
    ids=["frames", "one plane", "one packed frame"],
)
def test_a_large_source_to_a_large_result(backend, shape, packed):
    clip = dark_with_corners(*shape, packed=packed)
    result = run(backend, clip, ca.RandomHorizontalFlip(1))
    assert result.shape == shape
    assert_same(result[..., :64, -64:], clip[..., :64, :64].flip(-1))
    assert_same(result[..., -64:, :64], clip[..., -64:, -64:].flip(-1))
    result[..., :64, -64:] = result[..., -64:, :64] = 0
    assert result.max() == 0


@pytest.mark.parametrize(
    ("backend", "steps"),
    [
        ("native", [ca.Resize((SIDE, SIDE))]),
        ("native", [ca.Resize((SIDE - 2, SIDE - 2)), ca.Pad(1, 7), ca.ToLayout("THWC")]),
        ("torch", [ca.Pad((SIDE - 64, SIDE - 64, 0, 0), 7)]),
    ],
)
def test_a_small_source_to_a_large_frame(backend, steps):
    clip = noise(1, 9, 64, 64)
    result = run(backend, clip, *steps)
    assert result.numel() > 2**31
    for at in (0, 8000, SIDE - 200):
        window = slice(at, at + 200)
        part = result[..., window, window] if result.shape[1] == 9 else result[:, window, window]
        assert_same(part, run(backend, clip, *steps, ca.Crop(at, at, 200, 200)))


def test_scaling_down_a_large_frame():
    clip = dark_with_corners(1, 1, 47104, 47104)
    result = run("native", clip, ca.Resize(47104 // 8))
    assert_same(result[..., -16:, -16:], run("native", clip[..., -128:, -128:], ca.Resize(16)))


def test_a_histogram_of_more_pixels_than_an_int_counts():
    clip = dark_with_corners(1, 1, 47000, 47000)
    clip[..., 100:500, :] = 9
    clip[..., 500:600, :] = 255
    result = run("native", clip, ca.RandomEqualize(1), ca.Crop(99, 99, 2, 1))
    # Black is nearly all of the frame, so the next level that there is comes out almost white.
    assert result.flatten().tolist() == [0, 253]
