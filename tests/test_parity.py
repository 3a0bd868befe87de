"""Each op against torchvision, on every backend."""

import random

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as TF

import clipaug as ca
from tests.support import steps
from tests.support.chains import MAKERS
from tests.support.clips import noise, random_clip
from tests.support.steps import assert_matches, assert_within, expected, spec_of


def _case(maker, seed, runner):
    rand, most = random.Random(f"{maker.__name__} {seed}"), 40 if runner.is_slow else 150
    clip = random_clip(rand, most)
    if runner.backend == "pil":  # mostly what it handles itself
        clip = random_clip(rand, most, [torch.uint8] * 7 + [torch.float32], [1, 3])
    return clip, maker(rand, spec_of(clip), most)


@pytest.mark.parametrize("maker", MAKERS)
def test_op_matches_torchvision(runner, maker):
    for seed in runner.seeds(80):
        clip, step = _case(maker, seed, runner)
        before = clip.clone()
        result = runner([step.transform], clip, layout="TCHW")
        context = f"seed {seed}: {step.transform} on {spec_of(clip)}, strides {clip.stride()}"
        assert_matches(result, step, clip, context)
        assert result.is_contiguous()
        assert torch.equal(clip, before)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ca.Resize((9, 7)), v2.Resize((9, 7), antialias=False)),
        (ca.Resize((9, 7)), v2.Resize((9, 7), InterpolationMode.BICUBIC)),
        (ca.Resize((30, 40), "bicubic"), v2.Resize((30, 40), 3, antialias=False)),
        (ca.Resize((9, 7), "nearest"), v2.Resize((9, 7), InterpolationMode.NEAREST_EXACT)),
        (ca.Crop(0, 1, 9, 7), lambda clip: TF.crop(clip, 0, 0, 9, 7)),
        (ca.RandomHorizontalFlip(1), TF.vertical_flip),
        (ca.Pad(2, padding_mode="reflect"), v2.Pad(2, padding_mode="symmetric")),
        (ca.GaussianBlur(5, 1.0), v2.GaussianBlur(5, 1.1)),
        (ca.RandomRotation((20, 20), "bilinear"), v2.RandomRotation((21, 21), 2)),
    ],
)
def test_comparison_rejects_a_near_miss(runner, ours, theirs, dtype):
    clip = noise(1, 3, 17, 11, dtype=dtype)
    with pytest.raises(AssertionError, match="off by"):
        assert_within(runner([ours], clip), expected(steps.Step(ours, theirs), clip), 1e-3)


@pytest.mark.parametrize("maker", MAKERS)
def test_each_comparison_can_fail(maker):
    """Against the reference of the next draw, cases are told apart."""
    rejected = 0
    for seed in range(20):
        rand, clip = random.Random(seed), noise(2, 3, 17, 11, dtype=torch.float32) * 0.8
        if maker.__name__ == "jpeg":
            clip = noise(2, 3, 17, 11)
        ours, other = (maker(rand, spec_of(clip), 20) for _ in range(2))
        result = ca.Compose([ours.transform], backend="torch")(clip)
        try:
            assert_matches(result, other, clip)
        except AssertionError:
            rejected += 1
    assert rejected >= 5


def test_comparison_rejects_slightly_wrong_arithmetic(runner):
    clip = noise(1, 3, 17, 11)
    scaled = runner([ca.ToDtype(torch.float32, scale=True)], clip)
    with pytest.raises(AssertionError, match="off by"):
        assert_within(scaled, clip / 256, 1e-4)
    with pytest.raises(AssertionError, match="off by"):
        assert_within(runner([ca.Normalize([0.5], [0.2])], scaled), (scaled - 0.5) / 0.2001, 1e-4)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("side", "to"), [(2200, 2100), (2200, 301), (900, 59), (900, 7), (9, 700)])
def test_long_sides_and_extreme_scales(runner, side, to, interpolation):
    black_and_white = (noise(1, 3, 3, side) > 127).byte() * 255
    for clip, size in ((black_and_white, (2, to)), (black_and_white.mT, (to, 2))):
        step = steps.Step(None, v2.Resize(size, InterpolationMode(interpolation)))
        result = runner([ca.Resize(size, interpolation)], clip, layout="TCHW")
        assert_within(result, expected(step, clip), 1e-3)


@pytest.mark.parametrize("interpolation", ["nearest", "nearest-exact"])
def test_nearest_picks_the_pixels_that_torch_picks(runner, interpolation):
    for seed in runner.seeds(400):
        rand = random.Random(seed)
        side, to = (rand.randint(1, 60 if runner.is_slow else 700) for _ in range(2))
        line = torch.arange(side, dtype=torch.float32).view(1, 1, 1, side)
        packed = line.repeat(1, 4, 2, 1).contiguous(memory_format=torch.channels_last)
        wanted = TF.resize(packed, [1, to], InterpolationMode(interpolation))[:, :1]
        assert torch.equal(runner([ca.Resize((1, to), interpolation)], line), wanted), (side, to)


def test_antialiasing_averages_stripes(runner):
    stripes = torch.tensor([0, 255, 0] * 8, dtype=torch.uint8).expand(1, 3, 6, 24)
    assert (runner([ca.Resize((6, 8))], stripes)[..., 1:-1] == 85).all()


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_flat_frames_stay_flat(runner, interpolation):
    for seed in runner.seeds(60):
        rand = random.Random(seed)
        level = rand.choice([0, 255, rand.randint(1, 254)])
        clip = torch.full((1, 1, rand.randint(5, 90), rand.randint(5, 90)), level).byte()
        resize = ca.Resize((rand.randint(4, 30), rand.randint(4, 30)), interpolation)
        assert (runner([resize], clip) == level).all()


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
@pytest.mark.parametrize("size", [(1, 2), (3, 4)])
def test_borders_wider_than_the_frame_keep_mirroring(runner, mode, size):
    clip = noise(1, 3, *size)
    wanted = np.pad(clip.numpy(), [(0, 0), (0, 0), (7, 9), (13, 10)], mode)
    assert np.array_equal(runner([ca.Pad((13, 7, 10, 9), padding_mode=mode)], clip), wanted)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_convert_as_in_torch(runner, dtype):
    stride = 97 if runner.is_slow else 1
    every = torch.arange(-(1 << 15), 1 << 15, stride).short()[: 65536 // stride // 25 * 25]
    clip = every.view(dtype).view(1, 1, 25, -1)
    same = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(runner([ca.ToDtype(torch.float32)], clip), clip.float(), **same)
    ties = clip.float() * (1 + torch.finfo(dtype).eps / 2)
    torch.testing.assert_close(runner([ca.ToDtype(dtype)], ties), ties.to(dtype), **same)


def test_values_outside_an_integer_dtype_saturate(runner):
    clip = torch.tensor([-0.1, 0.0, 0.5, 1.0, 1.2, torch.nan, torch.inf]).view(1, 1, 1, 7)
    result = runner([ca.ToDtype(torch.uint8, scale=True)], clip)
    assert result.flatten().tolist() == [0, 0, 127, 255, 255, 0, 255]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("channels", [2, 3, 5])
@pytest.mark.parametrize(("width", "to"), [(1, 7), (7, 1), (1, 1)])
def test_pictures_one_pixel_wide(runner, width, to, channels, dtype):
    clip = noise(2, channels, 12, width, dtype=dtype)
    # Lying on its side, where torch has no trouble with it.
    step = steps.Step(None, lambda frames: TF.resize(frames.mT.contiguous(), [to, 19]).mT)
    result = runner([ca.RandomHorizontalFlip(1), ca.Resize((19, to))], clip, layout="TCHW")
    assert_within(result, expected(step, clip.flip(-1)), 1e-3)
