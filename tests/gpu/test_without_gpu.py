"""What can be checked of the GPU paths on any machine.

The third such check, of the kernels' results, is the `triton-interpreted` runner.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import clipaug as ca
from tests.support.chains import random_plan
from tests.support.clips import noise, random_clip


def test_kernels_build_for_real_cards_without_spills():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.gpu.build_kernels"]
    usages = json.loads(
        subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2])
    )
    assert {name.split()[0] for name in usages} == {"sm_80", "sm_90", "sm_100"}
    assert {name: used for name, used in usages.items() if used["STACK"] or used["LOCAL"]} == {}


class OnlyOnDevice(TorchDispatchMode):
    """Fake tensors refuse mixed devices and syncs, but let `.cpu()` and CPU indices through."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for value in tree_leaves((args, kwargs, result)):
            if isinstance(value, torch.Tensor) and value.ndim:
                assert value.device.type == "cuda", f"{function} touches a CPU tensor"
        return result


def _fake_cuda(clip):
    return torch.empty(clip.shape, dtype=clip.dtype, device="cuda")


def test_the_torch_backend_stays_on_the_device():
    for seed in range(150):
        rand = random.Random(seed)
        clip = random_clip(rand, 40)
        plan = random_plan(rand, clip, 40)
        with FakeTensorMode(), OnlyOnDevice():
            result = ca.apply(plan, [_fake_cuda(clip)] * 2)
        assert (result.device.type, result.shape[-2:]) == ("cuda", plan.output_size)


@pytest.mark.parametrize(
    "stray", [lambda c: c.cpu(), lambda c: c * c.max().item(), lambda c: c[torch.arange(2)]]
)
def test_a_stray_tensor_or_sync_would_be_noticed(stray):
    clip = noise(2, 3, 8, 8)
    with FakeTensorMode(), OnlyOnDevice(), pytest.raises((AssertionError, RuntimeError)):
        ca.Lambda(stray)(_fake_cuda(clip))


def test_launches_do_not_grow_with_the_batch(monkeypatch):
    pytest.importorskip("triton")
    launches = []
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr("clipaug.engine.selection.triton_fault", lambda work: None)
    monkeypatch.setattr(
        "clipaug.backends.triton.launch._launch_table", lambda *a: launches.append(a)
    )
    steps = [ca.RandomResizedCrop(8), ca.PerFrame(ca.RandomHorizontalFlip()), ca.ToTensor()]
    ca.Compose(steps, backend="triton")([noise(2, 3, 10 + n, 40 - n) for n in range(32)])
    assert len(launches) == 1
