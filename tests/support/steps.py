"""A step with its reference, and how results are compared."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

import clipaug as ca
from clipaug.plan.spec import MAX_VALUE, least_level


class Step(NamedTuple):
    transform: ca.Transform
    # On the clip in float32, or float64 if it is that. The result is then rounded.
    reference: Callable
    float_tolerance: float = 0.0  # 0 means exact, on integers too
    runs_on_own_dtype: bool = False
    alternatives: Sequence[Callable] = ()  # references that any pixel may follow instead


def spec_of(clip):
    return ca.Spec(*clip.shape, clip.dtype)


def expected(step, clip):
    if step.runs_on_own_dtype:
        return step.reference(clip)
    result = step.reference(clip.to(torch.promote_types(torch.float32, clip.dtype)).contiguous())
    if not clip.dtype.is_floating_point:
        result = result.round().clamp(least_level(clip.dtype), MAX_VALUE[clip.dtype])
    return result.to(clip.dtype)


def assert_within(result, wanted, float_tolerance, context=""):
    """Integers may be one level off, and 16-bit floats one rounding step, unless exact."""
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype), context
    allowed = torch.tensor(float_tolerance)
    if float_tolerance and not wanted.dtype.is_floating_point:
        allowed = torch.tensor(1.0)
    elif float_tolerance and wanted.dtype.itemsize == 2:
        allowed = allowed + wanted.double().abs() * torch.finfo(wanted.dtype).eps
    difference = (result.double() - wanted.double()).abs()
    assert (difference <= allowed).all(), f"off by {difference.max():g}: {context}"


def assert_same(result, wanted, context=""):
    torch.testing.assert_close(
        result, wanted, rtol=0, atol=0, equal_nan=True, msg=lambda text: f"{text}\n{context}"
    )


def assert_matches(result, step, clip, context=""):
    wanted = expected(step, clip)
    for reference in step.alternatives if wanted.shape == result.shape else ():
        other = expected(step._replace(reference=reference), clip)
        wanted = torch.where(other.double() == result.double(), other.double(), wanted.double())
    assert_within(
        result,
        wanted.to(result.dtype) if step.alternatives else wanted,
        step.float_tolerance,
        context,
    )


class Returning(ca.Transform):
    """A user's transform, whose `draw` always returns `step`."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def draw(self, rng, spec):
        return self.step
