"""Small pictures whose pixels lie more than 2^31 and 2^32 elements apart."""

import math
import mmap
import random
import sys

import pytest
import torch

import clipaug as ca
from tests.native.emulation import EMULATORS
from tests.support import runners
from tests.support.chains import random_plan
from tests.support.clips import noise
from tests.support.steps import assert_same

_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
# These would be sent all of the memory between the pixels.
_REMOTE = (*EMULATORS, "cuda")
_PLANAR, _PACKED = (0, 1, 2, 3), (0, 2, 3, 1)
_STEPS = [
    ca.Resize((4, 20)),
    ca.RandomRotation((25, 25), "bilinear"),
    ca.GaussianBlur(3),
    ca.RandomAutocontrast(1),
    ca.RandomHorizontalFlip(1),
    ca.Resize((25, 50), "nearest"),
    ca.RandomRotation((25, 25), "nearest"),
    ca.RandomRotation((25, 25), "bicubic"),
    ca.RandomEqualize(1),
]


def spread(clip, axis, order):
    """The same pixels, with `axis` spanning over 2^32 elements. Only their pages take memory."""
    strides = [0] * 4
    for at, own in enumerate(order):
        strides[own] = math.prod(clip.shape[later] for later in order[at + 1 :])
    strides[axis] = 2**32 // (clip.shape[axis] - 1) + clip.numel()
    size = strides[axis] * (clip.shape[axis] - 1) + clip.numel()
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    memory = mmap.mmap(-1, size * clip.itemsize, flags)
    return torch.frombuffer(memory, dtype=clip.dtype).as_strided(clip.shape, strides).copy_(clip)


@pytest.mark.parametrize("name", [n for n in runners.NAMES if not n.endswith(_REMOTE)])
def test_equal_to_a_dense_copy(name, monkeypatch, tmp_path_factory):
    runner, rand = runners.prepare(name, monkeypatch, tmp_path_factory), random.Random(0)
    cases = [(torch.uint8, _PLANAR), (torch.uint8, _PACKED), (torch.float16, _PLANAR)]
    for dtype, order in cases[: 1 if runner.is_slow or runner.backend == "pil" else None]:
        clip = noise(2, 3, *((5, 7) if runner.is_slow else (19, 37)), dtype=dtype)
        plans = [step.sample(clip, seed=0) for step in _STEPS[: 4 if runner.is_slow else None]]
        plans += [random_plan(rand, clip, 40) for _ in range(0 if runner.is_slow else 12)]
        wanted = [runner.apply(plan, clip) for plan in plans]
        for axis in range(4):
            far = spread(clip, axis, order)
            assert_same([runner.apply(plan, far) for plan in plans], wanted, f"{axis} of {order}")
