"""What is particular to the Triton kernels, on a card if there is one and else emulated."""

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.backends.triton.variants import BLUR_TAPS, RESAMPLE_TAPS
from clipaug.plan.ops import Perspective
from tests.gpu.pipelines import ON_ONE_CLIP
from tests.support import runners
from tests.support.clips import noise
from tests.support.steps import assert_same, assert_within

pytestmark = pytest.mark.filterwarnings("ignore:Colour steps take")

DTYPES = [torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32]
ON_TORCH = runners.Runner("torch", "cpu", False)


@pytest.fixture(params=[name for name in runners.NAMES if name.startswith("triton")])
def runner(request, monkeypatch, tmp_path_factory):
    return runners.prepare(request.param, monkeypatch, tmp_path_factory)


@pytest.mark.parametrize("mixing", [ca.MixUp, ca.CutMix])
@pytest.mark.parametrize("dtype", DTYPES)
def test_mixing_equals_torch(runner, mixing, dtype):
    for seed, (channels, partner) in enumerate([(3, "roll"), (4, "flip")]):
        batch = noise(3, 1, channels, 20, 37, dtype=dtype)
        mix = mixing(partner=partner, labels_getter=None)
        steps = [mix, ca.RandomHorizontalFlip(1), ca.Crop(2, 1, 15, 34)]
        assert_same(runner(steps, batch, seed=seed), ON_TORCH(steps, batch, seed=seed))


def _in_order(clip, packed):
    return clip.contiguous(memory_format=torch.channels_last) if packed else clip


def _rounded_from_floats(steps, clip):
    return ON_TORCH(steps, clip.float(), seed=0).round().clamp(0, 255).byte()


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("taps", RESAMPLE_TAPS)
def test_resizing_at_the_edge_of_each_filter_class(runner, mode, taps):
    widest = taps * (10 if mode == "bilinear" else 5)
    for width in widest, widest + 1:
        clip, steps = noise(3, 3, 23, width), [ca.Resize((9, 20), mode), ca.Crop(1, 0, 8, 20)]
        planar, packed = (runner(steps, _in_order(clip, order)) for order in (False, True))
        assert_within(planar, _rounded_from_floats(steps, clip), 1e-3)
        assert_same(packed, planar)


@pytest.mark.parametrize("taps", [*BLUR_TAPS, BLUR_TAPS[-1] + 2])
def test_blurring_with_each_filter_class(runner, taps):
    clip, steps = noise(3, 3, 15, 37), [ca.GaussianBlur(taps, 5.0)]
    planar, packed = (runner(steps, _in_order(clip, order), seed=0) for order in (False, True))
    assert_within(planar, _rounded_from_floats(steps, clip), 1e-3)
    assert_same(packed, planar)


@pytest.mark.parametrize("step", [ca.Resize((4, 5)), ca.GaussianBlur(5, 1.0)])
@pytest.mark.parametrize("packed", [False, True])
def test_bytes_are_read_at_any_alignment_and_never_outside_their_storage(runner, step, packed):
    """The emulator, and compute-sanitizer on a card, refuse a stray load."""
    clip = _in_order(noise(1, 3, 7, 9), packed)
    wanted = runner([step], clip, seed=0)
    for before, after in [(0, 0), (0, 3), (1, 2), (2, 1), (3, 0), (3, 1)]:
        storage = torch.zeros(before + clip.numel() + after, dtype=torch.uint8)
        view = storage.as_strided(clip.shape, clip.stride(), before).copy_(clip)
        assert_same(runner([step], view, seed=0), wanted)
    # A storage that itself starts at an odd address.
    memory = torch.from_numpy(np.zeros(clip.numel() + 4, np.uint8)[1:])
    view = memory.as_strided(clip.shape, clip.stride()).copy_(clip)
    assert_same(runner([step], view, seed=0), wanted)


def test_rows_of_one_table_may_differ_in_everything(runner):
    choices = [
        *ON_ONE_CLIP[:2],
        ca.RandomAffine(30),
        ca.GaussianBlur((41, 3), 9.0),
        ca.ColorJitter(contrast=0.9),
        ca.RandomAutocontrast(1, statistics="clip"),
        ca.RandomEqualize(1),
    ]
    clips = [noise(2, 3, 12 + n % 7, 40 - n, seed=n) // 2 for n in range(14)]
    steps = [ca.RandomChoice(choices), ca.CenterCrop((12, 20))]
    assert_within(runner(steps, clips, seed=1), ON_TORCH(steps, clips, seed=1), 1e-4)


@pytest.mark.parametrize("step", ON_ONE_CLIP[:3])
@pytest.mark.parametrize(("taken", "given"), [(1, 3), (3, 1)])
def test_a_kernel_reads_other_channels_than_it_writes(runner, step, taken, given):
    clip, steps = noise(2, taken, 18, 35, dtype=torch.float32), [step, ca.Grayscale(given)]
    assert_within(runner(steps, clip, seed=0), ON_TORCH(steps, clip, seed=0), 1e-4)


@pytest.mark.parametrize("odd", [torch.nan, torch.inf, -torch.inf, 3e4, -7.5])
@pytest.mark.parametrize(
    "step", [ca.ColorJitter(contrast=(0.5, 0.5)), ca.RandomAutocontrast(1), ca.RandomEqualize(1)]
)
def test_statistics_of_values_out_of_range(runner, step, odd):
    clip = noise(2, 1, 18, 35, dtype=torch.float32)
    clip[0, 0, 17, 3] = odd
    assert_within(runner([step], clip), ON_TORCH([step], clip), 1e-4)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("depth", [(-2.0, 0.0), (0.1, -0.2), (1e30, -1e30)])
def test_a_warp_through_the_horizon(runner, interpolation, depth):
    matrix = 1.013, 0.0, 0.27, 0.0, 0.971, 0.31, *depth
    clip = noise(1, 3, 9, 12, dtype=torch.float32)
    plan = ca.Plan(ca.Spec(*clip.shape, clip.dtype), (Perspective(matrix, interpolation, (1,), 0),))
    assert_within(runner.apply(plan, clip), ON_TORCH.apply(plan, clip), 1e-3)
