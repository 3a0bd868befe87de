"""Awkward sizes, memory and numbers, with every source and result against a guard page.

Each result must equal what the portable kernels make of a plain copy. `make stress` runs more
cases, under the sanitizers.
"""

import ctypes
import math
import random
import signal
import struct

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.backends.native import _kernels
from clipaug.functional import Function
from clipaug.plan import ops
from clipaug.plan.spec import DTYPES, MAX_SIDE
from tests.native.guards import SIDES, guard_results, guarded_bytes, guarded_copy
from tests.native.tables import native_calls
from tests.support import runners
from tests.support.chains import MAKERS, random_plan
from tests.support.clips import MEAN, STD, noise
from tests.support.effort import EFFORT
from tests.support.forks import ending_of
from tests.support.steps import assert_same, spec_of

# Around each vector size, in pixels and in packed bytes.
_WIDTHS = sorted({n + d for n in (2, 5, 8, 11, 16, 21, 32, 43, 64, 128, 256) for d in (-1, 0, 1)})
_HEIGHTS = (1, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 65)
_FILTERS = ("nearest", "bilinear", "bicubic")
_WILD = (math.nan, math.inf, -math.inf, 1e300, -1e38, 2.0**31, -(2.0**31), 2.0**15, 1e-300, -0.0)
_PLANAR, _PACKED = (0, 1, 2, 3), (0, 2, 3, 1)


def _seeds(count):
    return [random.Random(seed) for seed in range(count * EFFORT)]


def _clip(rand, size=None, dtypes=(*DTYPES, *[torch.uint8] * 10)):
    size = size or (rand.choice(_HEIGHTS), rand.choice(_WIDTHS))
    shape = rand.randint(1, 2), rand.choice([1, 2, 3, 3, 3, 3, 4, 5]), *size
    return noise(*shape, dtype=rand.choice(dtypes), seed=rand.getrandbits(32))


def _memory(rand):
    order = rand.choice([_PLANAR, _PLANAR, _PACKED, _PACKED, _PACKED, rand.sample(range(4), 4)])
    # A gap after packed channels is how Pillow keeps RGB.
    gaps = rand.choice([(0, 0, 0, 0), (0, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 3)])
    return order, gaps, rand.sample(range(4), rand.choice([0, 0, 0, 1, 2, 4]))


@pytest.fixture(params=[name for name in runners.NAMES if name.startswith("native")])
def check(request, tmp_path_factory):
    """Calls `function` on guarded copies of `clips`."""

    def run(rand, function, *clips):
        with pytest.MonkeyPatch.context() as patch:
            runners.prepare("native-portable", patch, tmp_path_factory)
            wanted = function(*clips)
        memory = _memory(rand)
        for side in SIDES:
            with pytest.MonkeyPatch.context() as patch:
                runners.prepare(request.param, patch, tmp_path_factory)
                guard_results(patch, side)
                result = function(*(guarded_copy(clip, side, *memory) for clip in clips))
            assert_same(torch.as_tensor(result), wanted, f"{memory}, {spec_of(clips[0])}")

    return run


def _pipeline(rand, *steps):
    ending = rand.choice([[], [], [ca.ToLayout("THWC")], [ca.ToDtype(torch.float32, scale=True)]])
    pipeline = ca.Compose([*steps, *ending], backend="native", layout="TCHW")
    seed = rand.getrandbits(32)
    return lambda clip: pipeline(clip, seed=seed)


def _applying(plan):
    return lambda clip: ca.apply(plan, clip, backend="native")


def test_each_step_at_sizes_around_the_vectors(check):
    makers = [maker for maker in MAKERS if maker.__name__ not in ("jpeg", "occlude")]
    for rand, maker in zip(_seeds(8 * len(makers)), makers * 8 * EFFORT, strict=True):
        clip = _clip(rand)
        check(rand, _pipeline(rand, maker(rand, spec_of(clip), 70).transform), clip)


def test_chains(check):
    for rand in _seeds(40):
        clip = _clip(rand)
        check(rand, _applying(random_plan(rand, clip, 70)), clip)


def test_resizes_between_sizes_around_the_vectors(check):
    for rand in _seeds(80):
        size = rand.choice(_HEIGHTS), rand.choice(_WIDTHS)
        resize = ca.Resize(size, rand.choice(_FILTERS), antialias=rand.random() < 0.6)
        check(rand, _pipeline(rand, ca.RandomHorizontalFlip(), resize), _clip(rand))


def test_shuffled_lines_of_nearest_resizes_flips_and_pads(check):
    for rand in _seeds(60):
        clip = _clip(rand, (17, rand.choice([*_WIDTHS[-12:], 700])))
        resize = ca.Resize((rand.choice([9, 20]), rand.choice(_WIDTHS[-15:])), "nearest")
        pad = ca.Pad((rand.randint(0, 20), 1), padding_mode=rand.choice(["edge", "reflect"]))
        steps = [resize, resize, ca.RandomHorizontalFlip(1), pad, ca.RandomInvert(1)]
        check(rand, _pipeline(rand, *rand.sample(steps, rand.randint(1, 3))), clip)


def test_wide_blurs_and_runs_of_colour(check):
    for rand in _seeds(30):
        blur = ca.GaussianBlur([rand.choice([1, 33, 51, 63]) for _ in range(2)], 12.0)
        jitter = ca.ColorJitter(0.9, 0.9, 0.9, 0.5)
        steps = rand.sample([blur, blur, jitter, ca.RandomGrayscale(), ca.GaussianNoise()], 2)
        size = rand.choice(_HEIGHTS[-3:]), rand.choice(_WIDTHS[-12:])
        clip = noise(2, 3, *size, seed=rand.getrandbits(32))
        check(rand, _pipeline(rand, *steps, ca.RandomHorizontalFlip()), clip)


def test_patches(check):
    for rand in _seeds(20):
        side, merge = rand.choice([1, 3, 14, 16]), rand.randint(1, 2)
        size = [side * merge * rand.randint(1, 3) for _ in range(2)]
        steps = [
            ca.Resize(size, rand.choice(_FILTERS)),
            ca.ToPatches(side, rand.randint(1, 3), merge),
        ]
        check(rand, ca.Compose(steps, backend="native", layout="TCHW"), _clip(rand))


def test_extreme_resizes(check):
    for rand in _seeds(10):
        long = rand.randint(1, 2), rand.choice([MAX_SIDE, 32769, 4099, 1000])
        sizes = rand.sample([long, (rand.randint(1, 3), rand.choice([1, 2, 3, 17]))], 2)
        before, after = sizes if rand.random() < 0.5 else [size[::-1] for size in sizes]
        resize = ca.Resize(after, rand.choice(_FILTERS), antialias=rand.random() < 0.6)
        check(rand, _pipeline(rand, resize), _clip(rand, before))


def test_extreme_warps_and_blurs(check):
    for rand in _seeds(80):
        sampling = rand.choice(_FILTERS), (1,), rand.random() < 0.5
        shift = [rand.choice([0, 0, 0.5, -1, 1e-7, 4e4, -3e9]) for _ in range(2)]
        scale = rand.choice([1e-30, 1e-5, 0.02, 1, 1, 60, 1e5, 1e30])
        angle, shear = rand.choice([0, 1e-4, 45, 90, 180]), (rand.choice([0, 0, 89.999]), 0)
        affine = ops.Affine(angle, tuple(shift), scale, shear, None, False, *sampling)
        # The horizon, where points go to infinity, crosses the frame and some pixel centres.
        horizon = [rand.choice([0, -2, -1 / 1.5, -0.1, 1e20]) for _ in range(2)]
        perspective = ops.Perspective((1, 0, 0, 0, 1, 0, *horizon), *sampling)
        taps = [rand.choice([1, 3, 23, 33, 301]) for _ in range(2)]
        blur = ca.GaussianBlur(taps, rand.choice([1e-6, 1.0, 1e6]))
        step = rand.choice([*[Function("warp", affine)] * 2, Function("warp", perspective), blur])
        check(rand, _pipeline(rand, step), _clip(rand))


@pytest.mark.filterwarnings("ignore:.*(0..1|0..255|range)")
def test_pixels_that_are_not_numbers(check):
    for rand in _seeds(60):
        clip = _clip(rand, dtypes=[dtype for dtype in DTYPES if dtype.is_floating_point])
        for value in rand.sample(_WILD, 3):
            where = noise(*clip.shape, dtype=torch.float32, seed=rand.getrandbits(32))
            clip[where < rand.choice([0.01, 0.3, 2])] = torch.tensor(value).to(clip.dtype)
        check(rand, _applying(random_plan(rand, clip, 70)), clip)


def test_mixed_clips(check):
    def as_batch(pipeline):
        return lambda *clips: pipeline(list(clips))

    for rand in _seeds(20):
        clip, mix = _clip(rand), rand.choice([ca.MixUp, ca.CutMix])(labels_getter=None)
        other = noise(*clip.shape, dtype=clip.dtype)
        check(rand, as_batch(_pipeline(rand, mix, ca.RandomHorizontalFlip())), clip, other)


def test_results_too_large_for_the_cache(check):
    steps = [ca.RandomHorizontalFlip(1), ca.Resize((301, 1203)), ca.Pad(1), ca.GaussianBlur(3)]
    for rand, step in zip(_seeds(4), steps, strict=False):
        pipeline = _pipeline(rand, step, ca.ToTensor(), ca.Normalize(MEAN, STD))
        check(rand, pipeline, noise(1, 3, 303, 1201))
    check(rand, _pipeline(rand, ca.Crop(0, 1, 2400, 2400)), noise(1, 3, 2400, 2401))


def test_parameters_that_are_not_numbers(monkeypatch):
    """No transform lets these through, so they are written into the tables."""
    ran = 0
    for rand in _seeds(100):
        clip, side = _clip(rand), rand.choice(SIDES)
        guard_results(monkeypatch, side)
        plan = random_plan(rand, clip, 70)
        for rows, data, *buffers, _, _ in native_calls(
            plan, guarded_copy(clip, side, *_memory(rand))
        ):
            # Counts and offsets, read as doubles, are far smaller than this.
            reals = np.flatnonzero(np.abs(np.frombuffer(data)) > 1e-200).tolist()
            for at in rand.sample(reals, min(len(reals), 8)):
                wild = data[: 8 * at] + struct.pack("d", rand.choice(_WILD)) + data[8 * at + 8 :]
                try:
                    for name in _kernels.instruction_sets():
                        _kernels.run(rows, wild, *buffers, name, 1)
                    ran += 1
                except ValueError as error:
                    assert "refused a stage" in str(error)  # noqa: PT017
    assert ran > 200


@pytest.mark.parametrize(("side", "shift"), [("ends", 1), ("begins", -1)])
def test_a_guard_catches_one_byte_too_far(side, shift, capfd):
    def flip(shift):
        memory = guarded_bytes(3 * 5 * 7, side)
        address = memory.ctypes.data + shift
        clip = np.ctypeslib.as_array((ctypes.c_uint8 * 105).from_address(address))
        ca.Compose([ca.RandomHorizontalFlip(1)], backend="native")(clip.reshape(1, 5, 7, 3))

    assert ending_of(lambda: flip(0)) == 0
    ending, report = ending_of(lambda: flip(shift)), capfd.readouterr().err
    assert ending in (-signal.SIGSEGV, -signal.SIGBUS) or "AddressSanitizer: SEGV" in report


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
def test_borders_that_put_two_taps_on_one_line(check, mode):
    for rand in _seeds(4):
        clip = _clip(rand, (rand.randint(1, 3), 40), [torch.uint8])
        interpolation = rand.choice(["bilinear", "bicubic"])
        step = ca.Warp([[1.1, 0.1, 0], [0.05, 3, 9]], (30, 50), interpolation, padding_mode=mode)
        check(rand, _pipeline(rand, step), clip)
