"""Devices with no float64, such as MPS. The meta device takes the same route as they do."""

import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import clipaug as ca
from clipaug.backends.torch import geometry, pointwise
from tests.gpu.targets import TARGET_STEPS, with_targets
from tests.support.catalogue import EXAMPLES, clip_for, dtypes_for, sample_for
from tests.support.chains import random_plan
from tests.support.clips import noise, random_clip
from tests.support.steps import assert_same

NARROW_DTYPES = torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32
WIDE_ON_THE_CPU = [
    ca.ColorJitter(contrast=(0.3, 0.3)),
    ca.ColorJitter(contrast=(1.4, 1.4), statistics="clip"),
    ca.RandomGamma((2.2, 2.2), 0.9, p=1),
    ca.RandomGamma((0.02, 0.02), p=1),
    ca.RandomOcclusion(1, (3, 8), (1, 3)),
]


class NoFloat64(TorchDispatchMode):
    """What is brought to the CPU comes out as ones, so that steps which look at it can go on."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        to_cpu = function is torch.ops.aten._to_copy.default and str(kwargs.get("device")) == "cpu"
        if to_cpu and args[0].is_meta:
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        if function is torch.ops.aten.index.Tensor and args[1][0].dtype is torch.bool:
            return args[0].flatten(0, args[1][0].ndim - 1)
        result = function(*args, **kwargs)
        for value in filter(torch.is_tensor, tree_leaves(result)):
            assert value.is_cpu or value.dtype is not torch.float64, f"{function} makes float64"
        return result


def test_float64_would_be_noticed():
    with NoFloat64(), pytest.raises(AssertionError, match="makes float64"):
        ca.ToDtype(torch.float64)(noise(2, 3, 4, 4).to("meta"))


def test_random_plans():
    for seed in range(100):
        rand = random.Random(seed)
        clip = random_clip(rand, 40, NARROW_DTYPES)
        plan = random_plan(rand, clip, 40)
        if "float64" not in f"{plan}":
            with NoFloat64():
                assert ca.apply(plan, clip.to("meta")).is_meta


@pytest.mark.parametrize(
    "transform",
    [step for step in EXAMPLES + WIDE_ON_THE_CPU if "float64" not in repr(step)],
    ids=lambda step: type(step).__name__,
)
def test_the_catalogue(transform):
    for dtype in dtypes_for(transform):
        batch = torch.stack([clip_for(transform, dtype)] * 3).to("meta")
        clips, labels, *boxes = sample_for(transform, batch)
        with NoFloat64():
            ca.PerBatch(transform)(clips, labels, *[box.to("meta") for box in boxes], seed=0)


@pytest.mark.parametrize(
    "steps",
    [
        TARGET_STEPS,
        [ca.RandomResizedCrop(16), ca.Pad(2), ca.RandomHorizontalFlip()],
        [ca.RandomPerspective(p=1), ca.RandomRotation(40), ca.ClampKeyPoints()],
    ],
)
def test_targets(steps):
    with NoFloat64():
        result = ca.Compose(steps)(with_targets(noise(2, 5, 3, 24, 32).to("meta")), seed=0)
    assert result["boxes"].data.is_meta


@pytest.mark.parametrize("step", WIDE_ON_THE_CPU)
@pytest.mark.parametrize(("dtype", "bound"), [(torch.uint8, 1), (torch.float32, 1e-5)])
def test_float32_gives_the_same_picture(monkeypatch, step, dtype, bound):
    def run(steps, clip):
        return ca.Compose(steps, backend="torch")(clip, seed=0)

    clip, crop = noise(3, 3, 301, 403, dtype=dtype), ca.Crop(1, 2, 250, 301)
    clip[..., :9, :] = 0
    wanted = run([step], clip)
    for module in (geometry, pointwise):
        monkeypatch.setattr(module, "has_float64", lambda device: False)
    result = run([step], clip)
    assert (result.double() - wanted.double()).abs().max() <= bound
    assert_same(run([step, crop], clip), run([crop], result))
    assert_same(run([crop, step], clip), run([ca.Identity(), step], run([crop], clip)))
