"""Rescaling, occlusion and the zoom that makes a still image move."""

import numpy as np
import pytest
import torch
from scipy import stats

import clipaug as ca
from tests.support.clips import noise

FRAME = torch.zeros(1, 1, 1, 1).expand(1, 1, 4000, 6000)


def _octaves(transform):
    sizes = [transform.sample(FRAME, seed=seed).output_size for seed in range(600)]
    return np.log2(np.divide(sizes, FRAME.shape[2:])).T


def test_rescale_is_log_uniform_and_keeps_the_shape():
    down, across = _octaves(ca.RandomRescale((0.25, 2)))
    assert np.allclose(down, across, atol=1e-3)
    assert stats.kstest(down, "uniform", (-2, 3)).pvalue > 0.01
    assert stats.kstest(2**down, "uniform", (0.25, 1.75)).pvalue < 1e-6


def test_stretch_is_drawn_for_each_axis():
    down, across = _octaves(ca.RandomRescale(1, 2))
    assert min(stats.kstest(axis, "uniform", (-1, 2)).pvalue for axis in (down, across)) > 0.01
    assert abs(np.corrcoef(down, across)[0, 1]) < 0.15


@pytest.mark.parametrize(("least", "size"), [((3000, 10), (3000, 4500)), (3000, (3000, 4500))])
def test_the_floor_is_one_factor_for_both_axes(least, size):
    assert ca.RandomRescale(0.1, 1.5, least).sample(FRAME).output_size == size


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_occlusion_paints_later_frames_in_their_own_mean_colour(dtype):
    tints = torch.tensor([[1, 1, 1], [0.9, 0.5, 0.2], [0.1, 0.3, 1]]).view(3, 3, 1, 1)
    clip = (noise(3, 3, 40, 60, dtype=dtype) * tints).to(dtype)
    means, sides = clip.double().mean((2, 3)), set()
    for seed in range(40):
        result = ca.RandomOcclusion(1, (5, 7), 1)(clip, seed=seed)
        changed = (result != clip).any(1)
        assert not changed[0].any()
        assert not torch.equal(changed[1], changed[2])
        for frame in (1, 2):
            error = result[frame][:, changed[frame]] - means[frame, :, None]
            assert error.abs().max() <= (0.5 if dtype is torch.uint8 else 1e-6)
            sides.add(int(changed[frame].any(1).sum()))
    assert max(sides) == 7
    assert min(sides) < 5  # cut by the edge


def test_occlusion_measures_what_a_later_crop_leaves_out():
    clip, hide = noise(2, 3, 20, 30).cumsum(3).div(30).byte(), ca.RandomOcclusion(1, 30, 4)
    fused = ca.Compose([hide, ca.Crop(12, 20, 8, 10)])(clip, seed=0)
    assert torch.equal(fused, ca.Compose([hide, ca.Identity()])(clip, seed=0)[..., 12:, 20:])
    assert not torch.equal(fused, clip[..., 12:, 20:])


def test_the_zoom_takes_the_same_step_on_every_frame():
    still, shifts = FRAME.expand(6, -1, -1, -1), []
    for seed in range(300):
        matrix = ca.RandomCornerZoom(0.1).sample(still, seed=seed).matrix
        assert torch.equal(matrix[0], torch.eye(3, dtype=matrix.dtype))
        step = matrix[1]
        assert torch.allclose(matrix[5].diagonal(), step.diagonal() ** 5, rtol=2e-3)
        for axis, side in enumerate((6000, 4000)):
            zoom, offset = step[axis, axis].item(), step[axis, 2].item()
            assert offset == 0 or zoom * side + offset == pytest.approx(side)  # an edge stays
            shifts.append((1 - 1 / zoom) * (1 if offset else -1))
    assert stats.kstest(shifts, "uniform", (-0.1, 0.2)).pvalue > 0.01
    assert stats.kstest(shifts, "uniform", (-0.06, 0.12)).pvalue < 1e-6


def test_a_long_zoom_ends_at_one_pixel():
    assert ca.RandomCornerZoom(1)(noise(200, 1, 4, 5), seed=0)[-1].unique().numel() == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("RandomRescale(0)", "RandomRescale: scale must be a number from"),
        ("RandomRescale(1, 0.2)", "RandomRescale: stretch must be a number from 1"),
        ("RandomOcclusion(size=(9, 3))", "RandomOcclusion: the upper end of size"),
        ("RandomCornerZoom(6)", "RandomCornerZoom: max_shift must be a number from 0 to 1"),
    ],
)
def test_bad_arguments(source, message):
    with pytest.raises(ValueError, match=message):
        eval(source, vars(ca))
