"""What can be checked of the GPU paths on any machine, apart from the kernels' results."""

import random

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import clipaug as ca
from tests.gpu.pipelines import MIXING, ON_ONE_CLIP
from tests.gpu.targets import TARGET_STEPS, with_targets
from tests.support.chains import random_plan
from tests.support.clips import noise, random_clip


def _fakeable_device():
    """Older torch cannot index a fake CUDA tensor with no driver. Meta refuses the same things."""
    try:
        with FakeTensorMode():
            torch.empty(2, device="cuda")[0]
    except RuntimeError:
        return "meta"
    return "cuda"


DEVICE = _fakeable_device()


class OnlyOnDevice(TorchDispatchMode):
    """Fake tensors refuse mixed devices and syncs, but let `.cpu()` and CPU indices through."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        # A user's table starts on the host, and is uploaded.
        if function in (torch.ops.aten.lift_fresh.default, torch.ops.prim.device.default):
            return result
        is_upload = function is torch.ops.aten._to_copy.default
        for value in tree_leaves(result if is_upload else (args, kwargs, result)):
            if isinstance(value, torch.Tensor) and value.ndim:
                assert value.device.type == DEVICE, f"{function} touches a CPU tensor"
        return result


def _fake_cuda(clip):
    return torch.empty(clip.shape, dtype=clip.dtype, device=DEVICE)


@pytest.mark.slow
def test_the_torch_backend_stays_on_the_device():
    for seed in range(150):
        rand = random.Random(seed)
        clip = random_clip(rand, 40)
        plan = random_plan(rand, clip, 40)
        while "jpeg" in f"{plan}".lower():  # its codec runs on the CPU
            plan = random_plan(rand, clip, 40)
        with FakeTensorMode(), OnlyOnDevice():
            result = ca.apply(plan, [_fake_cuda(clip)] * 2)
        assert (result.device.type, result.shape[-2:]) == (DEVICE, plan.output_size)


@pytest.mark.parametrize("step", [*ON_ONE_CLIP, ca.ElasticTransform(), *MIXING])
def test_the_torch_backend_stays_on_the_device_in_every_kernel(step):
    batch = noise(4, 2, 3, 48, 48)
    with FakeTensorMode(), OnlyOnDevice():
        assert step(_fake_cuda(batch), seed=0).device.type == DEVICE


def test_targets_stay_on_the_device():
    batch = noise(4, 5, 3, 24, 32)
    # Fake tensors refuse syncs. Sizes and fills are made on the CPU on purpose.
    with FakeTensorMode():
        result = ca.Compose(TARGET_STEPS)(with_targets(_fake_cuda(batch)), seed=0)
    tensors = [*result.pop("video"), *tree_leaves([vars(target) for target in result.values()])]
    assert {each.device.type for each in tensors if torch.is_tensor(each)} == {DEVICE}


@pytest.mark.parametrize(
    "stray", [lambda c: c.cpu(), lambda c: c * c.max().item(), lambda c: c[torch.arange(2)]]
)
def test_a_stray_tensor_or_sync_would_be_noticed(stray):
    clip = noise(2, 3, 8, 8)
    with FakeTensorMode(), OnlyOnDevice(), pytest.raises((AssertionError, RuntimeError)):
        ca.Lambda(stray)(_fake_cuda(clip))


@pytest.fixture
def launches(monkeypatch):
    """What would have been launched."""
    pytest.importorskip("triton")
    made = []
    monkeypatch.setattr("clipaug.compiler.selection.interpreted", lambda: True)
    monkeypatch.setattr("clipaug.backends.triton.selfcheck.first_use_fault", lambda packed: None)
    monkeypatch.setattr(
        "clipaug.backends.triton.device.run_kernels",
        lambda packed: made.extend(packed.kernels),
    )
    return made


def test_launches_do_not_grow_with_the_batch(launches):
    steps = [ca.RandomResizedCrop(8), ca.PerFrame(ca.RandomHorizontalFlip()), ca.ToTensor()]
    ca.Compose(steps, backend="triton")([noise(2, 3, 10 + n, 40 - n) for n in range(32)])
    # Two classes of filter width, and a copy of the clips that do not end on a whole word.
    assert len(launches) == len({launch.variant for launch in launches}) <= 3


def test_clips_with_their_own_ops_share_launches(launches):
    steps = [ca.RandomResizedCrop(8), ca.RandAugment(), ca.GaussianBlur(5), ca.ToTensor()]

    def count(seeds):
        launches.clear()
        ca.Compose(steps, backend="triton")(noise(len(seeds), 1, 3, 12, 12), seeds=seeds)
        return len(launches)

    assert count([*range(32)]) == count([*range(32)] * 8)
    # More draws only fill in which kernels occur at each of the four depths.
    assert count([*range(4096)]) <= 40


def test_the_masks_of_a_batch_share_launches(launches):
    batch = noise(16, 2, 3, 12, 12)
    # No crop has this size already, so none is merely copied.
    ca.Compose([ca.RandomResizedCrop(13)], backend="triton")(batch, ca.Mask(batch.long()))
    assert len(launches) == 2
