"""Resizes that CUDA's antialiased kernel has no room for, with the CPU taking CUDA's route."""

import math
import random

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as F

import clipaug as ca
from clipaug.backends.torch import geometry
from clipaug.plan.axis import Filter
from tests.gpu.pipelines import LONG_RESIZES
from tests.support.clips import noise
from tests.support.steps import assert_same

INTERPOLATE = F.interpolate
MODES = "bilinear", "bicubic"


def interpolate_as_on_a_card(clip, size, mode, antialias):
    """With the check of UpSampleBilinear2d.cu, for NVIDIA's warps and for AMD's."""
    support = np.float32(2 if mode == "bicubic" else 1)
    down, across = (
        1 + 2 * math.ceil(support * max(np.float32(before) / np.float32(after), 1))
        for before, after in zip(clip.shape[2:], size, strict=True)
    )
    for warp, room in [(32, 48 << 10), (64, 64 << 10)]:
        if antialias and (warp * across + (warp + 1) * down) * clip.element_size() > room:
            raise RuntimeError("Too much shared memory required")
    return INTERPOLATE(clip, size, mode=mode, antialias=antialias)


@pytest.fixture(autouse=True)
def _as_on_a_card(monkeypatch):
    for device in ("cpu", "meta"):
        monkeypatch.setitem(geometry._ROOM, device, geometry._ROOM["cuda"])
    monkeypatch.setattr(geometry, "_filters_bytes", lambda stage, device: False)
    monkeypatch.setattr(F, "interpolate", interpolate_as_on_a_card)


def run(steps, clip):
    return ca.Compose(steps, backend="torch", layout="TCHW")(clip)


def reference(clip, size, mode):
    """An axis at a time along the width, since torch mixes up pictures one pixel wide."""
    clip = clip.double()
    for side in size[::-1]:
        clip = INTERPOLATE(clip, (clip.shape[2], side), mode=mode, antialias=True).mT.contiguous()
    return clip


def test_the_stand_in_refuses_what_torch_alone_would_be_given(monkeypatch):
    monkeypatch.delitem(geometry._ROOM, "cpu")
    with pytest.raises(RuntimeError, match="shared memory"):
        run([ca.Resize((4, 4))], noise(1, 1, 720, 1280))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("source", "size"), LONG_RESIZES)
@pytest.mark.parametrize(
    ("dtype", "bound"), [(torch.uint8, 0.51), (torch.float32, 1e-4), (torch.float64, 1e-11)]
)
def test_any_scale_gives_torchs_picture(source, size, mode, dtype, bound):
    clip = noise(1, 2, *source, dtype=dtype)
    clip[..., : source[0] // 3, :] = clip[..., source[1] // 2 :] = 0  # noise alone averages out
    wanted = reference(clip, size, mode)
    wanted = wanted if dtype.is_floating_point else wanted.clamp(0, 255)
    assert (run([ca.Resize(size, mode)], clip) - wanted).abs().max() <= bound


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("mode", MODES)
def test_no_scale_near_the_limit_is_refused(mode, dtype):
    for scale in range(1, 200):
        for source in [(2 * scale, 2), (2, 2 * scale + 1), (2 * scale, 2 * scale)]:
            result = run([ca.Resize((2, 2), mode)], torch.ones(1, 1, *source, dtype=dtype))
            assert (result - 1).abs().max() < 1e-5


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_fused_equals_step_by_step_and_frame_by_frame(dtype):
    for seed in range(12):
        rand = random.Random(seed)
        clip, size = noise(3, 3, 20, 1500, dtype=dtype, seed=seed), (rand.randint(2, 30), 9)
        steps = [
            ca.GaussianBlur(3, 1.0),  # which makes only what the resize reads
            ca.RandomHorizontalFlip(seed % 2),
            ca.Resize(size, rand.choice(MODES)),
            ca.Crop(1, rand.randint(0, 6), 1, 3),
        ]
        stepwise = clip
        for step in steps:
            stepwise = run([step], stepwise)
        assert_same(run(steps, clip), stepwise)
        assert_same(run(steps, clip[1:2]), stepwise[1:2])


@pytest.mark.parametrize("mode", MODES)
def test_gradients_are_torchs(mode):
    clip = noise(1, 2, 300, 700, dtype=torch.float64).requires_grad_()
    weights = noise(1, 2, 2, 3, dtype=torch.float64)
    ours, theirs = (
        torch.autograd.grad(result, clip, weights)[0]
        for result in (run([ca.Resize((2, 3), mode)], clip), reference(clip, (2, 3), mode))
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-15)


def test_an_infinity_spreads_no_further_than_the_filter():
    clip = torch.zeros(1, 1, 2, 2000)
    clip[..., 301] = math.inf  # the first pixel's filter ends at 300
    spoilt = ~geometry.resized_along(clip, 3, 10, Filter.BILINEAR_ANTIALIASED).isfinite()
    assert spoilt[0, 0, 0].nonzero().flatten().tolist() == [1, 2]


def test_it_does_not_sync():
    with FakeTensorMode():  # which refuses to read a value, and to mix devices
        clip = torch.empty(2, 3, 4000, 4000, device="meta")
        assert run([ca.Resize((3, 5), "bicubic")], clip).shape == (2, 3, 3, 5)
