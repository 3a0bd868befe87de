"""The recipes for generation, restoration and robots draw the published numbers."""

import math
from functools import cache

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.plan import ops
from tests.support.draws import assert_even, assert_rate, assert_spans, ops_of

COUNT = 1500


def _video(frames, height, width):
    return torch.zeros((), dtype=torch.uint8).expand(frames, 3, height, width)


def _plans(recipe, *shape, count=COUNT):
    return [recipe.sample(_video(*shape), seed=seed).views[0] for seed in range(count)]


def test_wans_buckets_are_musubi_tuners():
    widths = range(304, 640, 16)  # from half of the root of 480 * 832, floored to 16, to the root
    sizes = {(480 * 832 // width // 16 * 16, width) for width in [*widths, 640]}
    sizes |= {size[::-1] for size in sizes}
    recipe = ca.recipes.wan()
    assert set(recipe.transforms[1].sizes) == sizes
    for height, width in [
        (1080, 1920),
        (1920, 1080),
        (480, 640),
        (256, 340),
        (800, 1920),
        (99, 99),
    ]:
        wanted = min(sizes, key=lambda size: abs(size[1] / size[0] - width / height))
        plan = recipe.sample(_video(1, height, width))
        (resize,), scale = ops_of(ops.Resize, plan), max(wanted[0] / height, wanted[1] / width)
        assert plan.output_size == wanted
        assert resize.fields()[:2] == (int(height * scale + 0.5), int(width * scale + 0.5))
        assert resize.interpolation == ("lanczos" if scale > 1 else "area")
        for crop in ops_of(ops.Crop, plan):
            spare = resize.height - wanted[0], resize.width - wanted[1]
            assert (crop.top, crop.left) == (spare[0] // 2, spare[1] // 2)


@pytest.mark.parametrize("rate", [12, 16, 24, 25, 30, 60])
@pytest.mark.parametrize("length", [1, 8, 50, 400])
def test_wans_frames_are_musubi_tuners(rate, length):
    recipe = ca.recipes.wan()
    recipe.transforms[0].source_fps = rate
    kept = [i for i in range(length) if not i or i * 16 // rate != (i - 1) * 16 // rate][:81]
    assert list(recipe.sample(_video(length, 8, 8)).frames) == kept[: (len(kept) - 1) // 4 * 4 + 1]


def test_basicvsr_crops_anywhere_and_takes_each_of_eight_turns_alike():
    plans = _plans(ca.recipes.basicvsr(), 100, 180, 320)
    crops = [ops_of(ops.Crop, plan)[0] for plan in plans]
    assert_even([crop.top + 0.5 for crop in crops], 0, 117)
    assert_even([crop.left + 0.5 for crop in crops], 0, 257)
    assert_even([plan.frames[0] + 0.5 for plan in plans], 0, 86)
    assert {tuple(np.diff(plan.frames)) for plan in plans} == {(1,) * 14}

    square, recipe = torch.arange(4.0).view(1, 1, 2, 2), ca.recipes.basicvsr(size=2, num_frames=1)
    turns = [tuple(each.flatten().tolist()) for each in recipe([square] * COUNT, seed=0)]
    assert len(set(turns)) == 8
    for turn in set(turns):
        assert_rate([each == turn for each in turns], 1 / 8)


@cache
def _rounds():
    """For each draw, the ops of both rounds and of the end. A round ends with its JPEG."""
    drawn = []
    for plan in _plans(ca.recipes.real_basicvsr(num_frames=1), 1, 256, 256):
        parts = [[]]
        for op in plan._ops:
            # Both frames' ops, in pairs.
            pairs = zip(*op.chains, strict=True) if type(op) is ops.EachFrame else [(op, op)]
            for pair in pairs:
                parts[-1].append(pair)
                parts += [[]] * (type(pair[0]) is ops.Jpeg)
        drawn.append(parts)
    return drawn


def _found(kind, part):
    """For each draw, the first such op of the two frames, or None."""
    return [next((p for p in parts[part] if type(p[0]) is kind), None) for parts in _rounds()]


def _kernel(op):
    return np.frombuffer(op.values, "<f4").reshape(op.shape)


@pytest.mark.parametrize(("part", "p", "most_sigma"), [(0, 1, 3), (1, 0.8, 1.5)])
def test_real_basicvsrs_blurs(part, p, most_sigma):
    pairs = _found(ops.Correlate, part)
    assert_rate(pairs, p)
    kernels = [_kernel(pair[0]) for pair in pairs if pair]
    for side in range(7, 22, 2):
        assert_rate([len(kernel) == side for kernel in kernels], 1 / 8)
    assert_rate([kernel.min() < 0 for kernel in kernels], 0.1)  # only a sinc rings
    is_round = [np.allclose(k, k.T, 1e-4, 0) and np.allclose(k, k[::-1], 1e-4, 0) for k in kernels]
    assert_rate(is_round, 0.405 + 2 * 0.108 + 0.1)

    def sigma(kernel, away):
        middle = len(kernel) // 2
        with np.errstate(all="ignore"):
            return away / np.sqrt(
                2 * np.log(kernel[middle, middle] / kernel[middle, middle + away])
            )

    sigmas = [
        sigma(kernel, 1)
        if round_ and sigma(kernel, 1) and abs(sigma(kernel, 1) - sigma(kernel, 2)) < 1e-4
        else None
        for kernel, round_ in zip(kernels, is_round, strict=True)
    ]
    assert_rate(sigmas, 0.405)
    assert_even(list(filter(None, sigmas)), 0.2, most_sigma)


@pytest.mark.parametrize(
    ("part", "scales", "up", "down"), [(0, (0.15, 1.5), 0.2, 0.7), (1, (0.3, 1.2), 0.3, 0.4)]
)
def test_real_basicvsrs_resizes(part, scales, up, down):
    resizes = [pair[0] for pair in _found(ops.Resize, part)]
    before = [pair[0].height for pair in _found(ops.Resize, 0)] if part else [256] * COUNT
    factors = np.array([op.height for op in resizes]) / before
    assert all(op.height % 2 == 0 and not op.antialias for op in resizes)
    for name in ("bilinear", "area", "bicubic"):
        assert_rate([op.interpolation == name for op in resizes], 1 / 3)
    assert_rate(factors < 1, down)
    assert_rate(factors >= 1, 1 - down)
    assert np.mean(factors > 1) == pytest.approx(up, abs=0.04)  # a small rise is rounded away
    assert_spans(factors[np.greater(before, 150)], *scales)


@pytest.mark.parametrize(("part", "most_sigma", "most_gain"), [(0, 30, 3), (1, 25, 2.5)])
def test_real_basicvsrs_noise_and_jpeg(part, most_sigma, most_gain):
    gaussian, shot = (_found(kind, part) for kind in (ops.Noise, ops.ShotNoise))
    assert_rate(gaussian, 0.5)
    assert_rate([(one or other)[0].grey for one, other in zip(gaussian, shot, strict=True)], 0.4)
    sigmas = np.array([[op.sigma * 255 for op in pair] for pair in gaussian if pair])
    gains = np.sqrt([[op.scale * 255 * 256 for op in pair] for pair in shot if pair])
    qualities = np.array([[op.quality for op in pair] for pair in _found(ops.Jpeg, part)])
    for amounts, low, high, step in [
        (sigmas, 1, most_sigma, 0.1),
        (gains, 0.05, most_gain, 0.005),
        (qualities, 30, 95, 3),
    ]:
        assert_even(amounts[:, 0], low, high)
        assert_spans(np.diff(amounts)[:, 0], -step, step)


def test_real_basicvsrs_codecs_and_end():
    for part in (1, 2):
        codecs = [pair[0] for pair in _found(ops.Codec, part)]
        assert_rate([op.name == "mpeg4" for op in codecs], 1 / 3)
        assert_even([op.bitrate for op in codecs], 10_000, 100_000)
        assert {op.fps for op in codecs} == {1}
    assert_rate([type(parts[2][0][0]) is ops.Codec for parts in _rounds()], 0.5)
    assert_rate(_found(ops.Correlate, 2), 0.8)
    assert {pair[0].fields()[:2] for pair in _found(ops.Resize, 2)} == {(64, 64)}


def test_drq_shifts_each_observation_by_up_to_four_and_repeats_the_edge():
    places = torch.arange(84, dtype=torch.uint8)
    image = torch.stack([places[:, None].expand(84, 84), places.expand(84, 84)] * 2)
    shifted = ca.recipes.drq()(image.expand(COUNT, -1, -1, -1), seed=0)
    assert torch.equal(shifted[:, :2], shifted[:, 2:])
    for line in (shifted[:, 0, :, 7], shifted[:, 1, 7]):
        shifts = line[:, 40] - 40
        assert torch.equal(line, (places + shifts[:, None]).clamp(0, 83))
        for shift in range(-4, 5):
            assert_rate((shifts == shift).tolist(), 1 / 9)


def _lerobot_amounts(plan):
    steps = [step[:2] for op in ops_of(ops.Colours, plan) for step in op.steps]
    return dict([*steps, *(("sharpness", op.factor) for op in ops_of(ops.Sharpen, plan))])


def test_lerobot_runs_three_of_five_steps_in_order():
    drawn = [_lerobot_amounts(plan) for plan in _plans(ca.recipes.lerobot(), 1, 8, 8)]
    ranges = {"brightness": (0.8, 1.2), "contrast": (0.8, 1.2), "saturation": (0.5, 1.5)}
    ranges |= {"hue": (-0.05, 0.05), "sharpness": (0.5, 1.5)}
    assert all(len(own) == 3 and [*own] == [n for n in ranges if n in own] for own in drawn)
    for name, (low, high) in ranges.items():
        assert_rate([name in own for own in drawn], 3 / 5)
        assert_even([own[name] for own in drawn if name in own], low, high)


def test_lerobots_weights_are_drawn_without_putting_back():
    weights = [4, 1, 1, 2, 0]
    plans = _plans(ca.recipes.lerobot(n=2, weights=weights), 1, 8, 8)
    drawn = [_lerobot_amounts(plan) for plan in plans]
    second = math.fsum(weight / 8 * 4 / (8 - weight) for weight in weights[1:])
    assert_rate(["brightness" in own for own in drawn], 4 / 8 + second)
    assert_rate(["sharpness" in own for own in drawn], 0)
