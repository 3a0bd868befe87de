"""The paths that only uint8 takes: shared warp taps, byte tables and fixed-point filters."""

import random

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support import runners
from tests.support.clips import MEAN, STD, as_images, noise
from tests.support.steps import assert_same


@pytest.fixture(params=[name for name in runners.NAMES if name.startswith("native")])
def native(request, monkeypatch, tmp_path_factory):
    return runners.prepare(request.param, monkeypatch, tmp_path_factory)


def _warp(interpolation, angle, scale):
    return ca.RandomAffine((angle, angle), None, (scale, scale), None, interpolation, (9, 130, 250))


def _off_by(result, reference):
    return (result - reference).abs().max().item()


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_a_warp_is_the_same_from_any_memory(native, interpolation):
    """Planar, packed and padded pixels get windows of different sizes, and mirrored ones none."""
    clip = noise(1, 3, 45, 560)
    packed = clip.contiguous(memory_format=torch.channels_last)
    mirrored = np.ascontiguousarray(clip.permute(0, 2, 3, 1).flip(1, 2))[:, ::-1, ::-1]
    for angle, scale in [(3, 1), (-40, 1.7), (88, 1), (179, 0.6), (10, 0.3), (5, 0.1)]:
        steps = [_warp(interpolation, angle, scale), ca.ToImage()]
        warp = ca.Compose(steps, backend="native")
        wanted = warp(mirrored)
        for each in (clip, packed, as_images(clip)):
            assert_same(warp(each), wanted, f"{angle} degrees at scale {scale}")


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_warp_of_black_and_white_is_close_to_float(native, interpolation):
    clip = (noise(1, 3, 70, 90) > 127).byte() * 255
    warp = _warp(interpolation, 23, 0.9)
    reference = native([warp], clip.float()).clamp(0, 255)
    assert _off_by(native([warp], clip), reference) < 0.65
    assert _off_by(native([_warp(interpolation, 23.01, 0.9)], clip), reference) > 1


@pytest.mark.parametrize("threads", [1, 3])
def test_frames_that_share_taps_equal_single_frames(native, monkeypatch, threads):
    monkeypatch.setenv("CLIPAUG_THREADS", str(threads))
    clip, steps = noise(35, 3, 70, 50), [_warp("bilinear", 12, 1), ca.ColorJitter((1.2, 1.2))]
    singles = torch.cat([native(steps, frame[None]) for frame in clip])
    assert_same(native(steps, clip), singles)


_LEVEL_STEPS = [
    ca.ColorJitter(brightness=(1.3, 1.3)),
    ca.ColorJitter(contrast=(0.6, 0.6)),
    ca.ColorJitter(saturation=(1.4, 1.4)),
    ca.RandomPosterize(5, p=1),
    ca.RandomSolarize(100, p=1),
    ca.RandomInvert(p=1),
    ca.RandomAutocontrast(p=1),
    ca.RandomEqualize(p=1),
]


def test_tables_change_no_bit(native):
    """A crop of 1,200 pixels is too small for tables, and 4,800 are enough."""
    for seed in range(40):
        rand, clip = random.Random(seed), noise(2, 3, 60, 80, seed=seed) // 5 * 4 + 20
        steps = rand.choices(_LEVEL_STEPS, k=rand.randint(1, 4))
        steps += rand.choice([[], [], [ca.ToTensor(), ca.Normalize(MEAN, STD)]])
        strips = [native([*steps, ca.Crop(top, 0, 15, 80)], clip) for top in range(0, 60, 15)]
        assert_same(native(steps, clip), torch.cat(strips, dim=2), f"seed {seed}: {steps}")


@pytest.mark.parametrize("factor", [0, 2, 9, 9.01, 40])
def test_sharpening_does_not_overflow(native, factor):
    clip = (noise(1, 3, 40, 70) > 127).byte() * 255
    clip[..., :35] = noise(1, 3, 40, 35) // 8 + 100
    sharpen = ca.RandomAdjustSharpness(factor, p=1)
    assert _off_by(native([sharpen], clip), native([sharpen], clip / 255) * 255) < 0.6


@pytest.mark.parametrize("taps", [33, 51, 63])
def test_a_wide_blur_is_close_to_float_and_keeps_flat_pictures_flat(native, taps):
    clip = (noise(1, 3, 5, 8) > 127).byte().repeat_interleave(20, 2).repeat_interleave(20, 3) * 255
    blur, wider = (ca.GaussianBlur(taps, sigma) for sigma in (8.0, 8.2))
    reference = native([blur], clip.float())
    assert (
        _off_by(native([blur], clip), reference) < 0.65 < _off_by(native([wider], clip), reference)
    )
    flat = torch.arange(256, dtype=torch.uint8).view(1, 256, 1, 1).expand(-1, -1, 33, 33)
    assert_same(native([blur], flat), flat)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32, torch.float64])
@pytest.mark.parametrize("width", [64, 97, 300, 900])
def test_a_nearest_resize_of_long_lines_is_torchs(native, dtype, width):
    clip = noise(2, 3, 20, 300, dtype=dtype)
    steps = [ca.RandomHorizontalFlip(1), ca.Resize((16, width), "nearest-exact")]
    for ending in ([], [ca.ToLayout("THWC")]):
        wanted = ca.Compose([*steps, *ending], backend="torch")(clip)
        for order in (torch.contiguous_format, torch.channels_last):
            assert_same(native([*steps, *ending], clip.contiguous(memory_format=order)), wanted)
