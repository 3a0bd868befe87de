"""Inside a compiled model, under autocast and under inference_mode, a pipeline is as it was."""

import warnings
from functools import partial

import kornia.augmentation as K
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import clipaug as ca
from clipaug import functional as F
from tests.support.catalogue import EXAMPLES, clip_for, dtypes_for, sample_for
from tests.support.clips import noise
from tests.support.steps import assert_same

STEPS = [ca.RandomResizedCrop(8), ca.RandomHorizontalFlip(), ca.ColorJitter(0.4, 0.4)]
AUG = ca.Compose(STEPS)
BATCH = noise(2, 2, 3, 14, 18, dtype=torch.float32)
PLANS = AUG.sample(BATCH, seed=0)
MASK = ca.Mask(BATCH[0, :, 0] > 0.3)
MODES = {
    "bfloat16": partial(torch.autocast, "cpu", torch.bfloat16),
    "float16": partial(torch.autocast, "cpu", torch.float16),
    "inference": torch.inference_mode,
}


class Model(torch.nn.Module):
    def __init__(self, aug):
        super().__init__()
        self.aug, self.gain = aug, torch.nn.Parameter(torch.tensor(0.5))

    def forward(self, clips):
        return self.aug(clips * self.gain) * 2


def assert_compiles_alike(function, clips, most=2, calls=10):
    torch.compiler.reset()
    counter, seen = CompileCounterWithBackend("aot_eager"), set()
    compiled = torch.compile(function, backend=counter)
    for seed in range(calls):
        results = []
        for each in (compiled, function):
            torch.manual_seed(seed)
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Dynamo")
                results.append(result := each(clips))
            if result.requires_grad:
                results += torch.autograd.grad(result.square().sum(), function.gain)
        assert_same(results[: len(results) // 2], results[len(results) // 2 :])
        seen.add(result.sum().item())
    assert len(seen) == calls
    assert counter.frame_count <= most
    return counter.frame_count


def test_compiled_on_each_backend(runner):
    aug, calls = ca.Compose(STEPS[:2], backend=runner.backend), len(runner.seeds(10))
    clip = runner.place(noise(1, 3, 14, 18))
    assert assert_compiles_alike(lambda clip: aug(clip + 1) * 2, clip, calls=calls) == 2


def test_compiled_with_gradients():
    assert assert_compiles_alike(Model(AUG), BATCH) == 2


def test_compiled_under_autocast_and_inference_mode():
    with torch.inference_mode(), torch.autocast("cpu"):
        assert_compiles_alike(Model(AUG), BATCH)


def _in_halves(clips):
    in_worker, on_device = AUG.split()
    return on_device(ca.collate([in_worker(clip) for clip in clips]))


def _with_targets(clips):
    sample = AUG({"video": clips[0], "mask": MASK})
    return sample["video"] * sample["mask"].data[:, None]


@pytest.mark.parametrize(
    "use",
    [
        lambda clips: AUG(ca.apply(PLANS, clips)),
        lambda clips: F.rotate(F.resize(AUG(clips), 6), 20, "bilinear"),
        _in_halves,
        _with_targets,
    ],
    ids=["replayed", "functional", "split", "targets"],
)
def test_other_calls_compiled(use):
    assert_compiles_alike(Model(use), BATCH, most=5)


def test_a_pipeline_compiled_by_itself():
    assert assert_compiles_alike(AUG, BATCH) == 0


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("mode", MODES)
def test_every_transform_in_each_mode(mode, backend):
    for transform in (*EXAMPLES, K.RandomRotation(30, p=1)):
        last = (
            ca.Identity()
            if isinstance(transform, ca.TubeMask | ca.BlockMask | ca.ToPatches)
            else ca.Resize((9, 9))
        )
        aug = ca.Compose([transform, last, ca.ToImage()], backend=backend)
        for dtype in (dtypes_for(transform)[-1], torch.float16):
            if dtype is torch.float16 and dtypes_for(transform) == [torch.uint8]:
                continue
            clip = clip_for(transform, dtype)
            sample = sample_for(transform, torch.stack([clip, clip.flip(0)]))
            with MODES[mode]():
                result = aug(sample, seed=1)
            assert_same(result[:2], aug(sample, seed=1)[:2], repr(transform))


def test_autocast_goes_on_after_a_call_and_after_an_error():
    with torch.autocast("cpu"):
        AUG(BATCH)
        with pytest.raises(ValueError, match="cannot take"):
            ca.RandomCrop(99)(BATCH)
        assert (BATCH @ BATCH.mT).dtype is torch.bfloat16


def test_gradients_after_inference_mode():
    """Nothing that inference_mode made is kept for a later call."""
    steps = [ca.RandomRotation(30, "bilinear", fill=0.3), ca.GaussianBlur(3), ca.Pad(1, 0.7)]
    aug = ca.Compose([AUG, *steps, ca.Normalize([0.31], [0.23])], backend="torch")
    with torch.inference_mode():
        wanted = aug(BATCH, seed=0)
    clips = BATCH.clone().requires_grad_()
    (result := aug(clips, seed=0)).sum().backward()
    assert_same(result.detach(), wanted)
    assert clips.grad.any()
