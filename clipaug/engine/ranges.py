"""Warning when a colour op is about to clamp a float clip that is not in 0..1."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import torch

from clipaug.engine.execution import Order
from clipaug.plan import ops
from clipaug.plan.frames import NESTING
from clipaug.plan.ops import Op
from clipaug.plan.spec import full_level
from clipaug.plan.stage import Region

_LEVEL_OPS = (ops.Solarize, ops.Lift, ops.Posterize, ops.Autocontrast, ops.Equalize, ops.Sharpen)
_NESTING = frozenset(NESTING)
# A plan with none of these takes floats in any range.
RANGED = frozenset((*_LEVEL_OPS, ops.Colours, ops.Noise, *_NESTING))
# Well past what bicubic overshoot reaches.
_PLAINLY_OUTSIDE = 2.0


def _assumes_range(op: Op) -> bool:
    if type(op) is ops.Colours:
        return any(step[0] not in ("pick", "grey") for step in op.steps)
    return op.clamps if type(op) is ops.Noise else isinstance(op, _LEVEL_OPS)


def _sampled_top(order: Order) -> float:
    """From the middle line of each frame. Looking at a GPU clip would stall it."""
    source, spec = order.source, order.source.spec
    if source.device.type != "cpu":
        return 1.0
    line = Region(spec.height // 2, spec.height // 2 + 1, 0, spec.width)
    return float(source.tensor(range(spec.num_frames), line).detach().max())


class _Levels(NamedTuple):
    """What is known of a clip's values at one point of its plan."""

    dtype: torch.dtype
    top: float | None = None  # None: as in the source
    is_normalized: bool = False


def check_range(order: Order) -> None:
    dtype = order.source.spec.dtype
    if may_warn(dtype, order.ops):
        _follow(order.ops, _Levels(dtype), cache(partial(_sampled_top, order)))


def may_warn(dtype: torch.dtype, plan: Sequence[Op]) -> bool:
    """False for most plans on integers, which are cast after their last colour step."""
    kinds = list(map(type, plan))
    if dtype.is_floating_point or not _NESTING.isdisjoint(kinds):
        return not RANGED.isdisjoint(kinds)
    return ops.Cast in kinds and not RANGED.isdisjoint(kinds[kinds.index(ops.Cast) :])


def _follow(plan: Sequence[Op], levels: _Levels, source_top: Callable[[], float]) -> _Levels:
    for op in plan:
        is_float = levels.dtype.is_floating_point
        if type(op) is ops.Cast:
            if is_float:
                levels = levels._replace(dtype=op.dtype)
            else:
                levels = _Levels(op.dtype, 1 if op.scale else full_level(levels.dtype))
        elif type(op) is ops.Normalize:
            # Normalize(0, 255) is a way of scaling to 0..1.
            levels = _Levels(levels.dtype, 1, any(op.mean))
        elif isinstance(op, NESTING):
            levels, *_ = [_follow(chain, levels, source_top) for chain in op.chains]
        elif is_float and _assumes_range(op):
            if levels.is_normalized:
                _warn("has been normalised. Put Normalize after the colour steps")
            elif (source_top() if levels.top is None else levels.top) > _PLAINLY_OUTSIDE:
                _warn(
                    "goes well past 1. If it is in 0..255, pass it as uint8 or use "
                    "ToDtype(torch.float32, scale=True). If it is normalised, do that later"
                )
            levels = _Levels(levels.dtype, 1)
    return levels


def _warn(problem: str) -> None:
    message = f"Colour steps take floats to be in 0..1 and clamp to that, but this clip {problem}."
    warnings.warn(message, UserWarning, stacklevel=2)
