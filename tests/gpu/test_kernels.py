"""What is particular to the Triton kernels, on a card if there is one and else interpreted."""

import pytest
import torch

import clipaug as ca
from clipaug.engine import selfcheck
from clipaug.plan.ops import Perspective
from clipaug.plan.stage import Kernel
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


@pytest.mark.parametrize("kernel", [kernel for kernel in Kernel if kernel <= Kernel.REDUCE])
def test_each_kernel_passes_its_first_check_and_a_wrong_one_fails(runner, kernel, monkeypatch):
    check, device = selfcheck._check.__wrapped__, torch.device(runner.device)
    for pair in zip(DTYPES, [*DTYPES[2:], *DTYPES[:2]], strict=True):
        assert (kernel, pair[0]) in {
            each[:2] for each in selfcheck.kernels_of(selfcheck._tiny_work(device, kernel, *pair))
        }
        assert check(device, kernel, *pair) is None
    right = selfcheck.torch_backend.run
    monkeypatch.setattr("clipaug.backends.triton.run", lambda work: right(work) * 1.05)
    assert "differs" in check(device, kernel, torch.float32, torch.float32)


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
