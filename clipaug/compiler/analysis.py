"""What the compiler works out from a plan's ops: their cost, and the range of their values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from clipaug.compiler.schedule import Warn
from clipaug.plan.fusion import fuse, partition
from clipaug.plan.ops import (
    Cast,
    NestedOp,
    Normalize,
    Op,
    PickFrames,
    Views,
    all_ops,
    spec_after,
    view_ops,
)
from clipaug.plan.spec import Spec, full_level

# Rough costs for one value, in bytes that could be moved in the same time.
_FILTER_COST, _INSTRUCTION_COST = 6, 1
# Past what the overshoot of an antialiased bicubic resize reaches.
PLAINLY_NEGATIVE, PLAINLY_OUT_OF_RANGE = -0.3, 2.0
_NORMALISED = "has been normalised. Put Normalize after the colour steps"
_PAST_ONE = (
    "goes well past 1 or below 0. If it is in 0..255, start with ToDtype(torch.uint8), and give "
    "a later ToDtype scale=True. If it is normalised or in -1..1, do that later"
)


def sharing_is_cheaper(source: Spec, prefix: Sequence[Op], views: Views) -> bool:
    """Whether the ops before views should run once, rather than be fused into each view.

    Fusing saves a pass over memory and computes only what a view shows, but repeats the work
    wherever views overlap.
    """
    chains = view_ops([views])
    if len(partition(prefix)) > 1:  # slow ops, which are worth repeating only for small views
        length = spec_after(source, prefix).num_frames
        if PickFrames not in map(type, all_ops([views])):
            if any(op.joins_launches or op.reads_whole_clip for op in all_ops([*prefix, views])):
                return True
            return _cost(source, prefix) < 2 * sum(_cost(source, (*prefix, *v)) for v in chains)
        return (
            sum(spec_after(spec_after(source, prefix), ops).num_frames for ops in chains) > length
        )
    shared = spec_after(source, prefix)
    chains = [ops[: _first_blend(ops)] for ops in chains]
    once = _cost(source, prefix) + sum(_cost(shared, ops) for ops in chains)
    return once < sum(_cost(source, (*prefix, *ops)) for ops in chains)


def _first_blend(ops: Sequence[Op]) -> int:
    """What follows a blend costs the same either way."""
    joins = (at for at, op in enumerate(ops) if any(o.joins_launches for o in all_ops([op])))
    return next(joins, len(ops))


def _cost(source: Spec, ops: Sequence[Op]) -> int:
    total = 0
    for group in fuse(source, ops):
        for stage in group.windowed_stages:
            top, bottom, left, right = stage.region
            read = (bottom - top) * (right - left) * stage.source_channels
            written = stage.y.size * stage.x.size * stage.channels
            cost = read * stage.source_dtype.itemsize * (1 + len(stage.reductions))
            cost += written * (stage.dtype.itemsize + _INSTRUCTION_COST * len(stage.program))
            if stage.kernel or stage.filter:
                cost += _FILTER_COST * max(read, written)
            total += cost * len(group.frames)
    return total


class _Range(NamedTuple):
    """What is known of a clip's values at one point of its plan."""

    dtype: torch.dtype
    top: float | None = None  # None: as in the source
    is_normalized: bool = False


def range_warnings(source: int, dtype: torch.dtype, ops: Sequence[Op]) -> list[Warn]:
    """Steps that warn if a colour op is about to clamp a float clip that is not in 0..1."""
    if not dtype.is_floating_point:  # most such plans are cast after their last colour step
        is_cast = False
        for op in ops:
            if isinstance(op, NestedOp) or (is_cast and op.assumes_unit_range):
                break
            is_cast |= type(op) is Cast
        else:
            return []
    warnings: list[Warn] = []
    _follow_range(ops, _Range(dtype), source, warnings)
    return list(dict.fromkeys(warnings))


def _follow_range(ops: Sequence[Op], known: _Range, source: int, warnings: list[Warn]) -> _Range:
    for op in ops:
        is_float = known.dtype.is_floating_point
        if type(op) is Cast:
            if is_float:
                known = known._replace(dtype=op.dtype)
            else:
                known = _Range(op.dtype, 1 if op.scale else full_level(known.dtype))
        elif type(op) is Normalize:
            is_scaling = not any(op.mean) and min(op.std) >= 1  # as Normalize(0, 255), to 0..1
            known = _Range(known.dtype, 1, not is_scaling)
        elif isinstance(op, NestedOp):
            known, *_ = [_follow_range(chain, known, source, warnings) for chain in op.chains]
        elif is_float and op.assumes_unit_range:
            if known.is_normalized:
                warnings.append(Warn(_NORMALISED))
            elif known.top is None:
                warnings.append(Warn(_PAST_ONE, source))
            elif known.top > PLAINLY_OUT_OF_RANGE:
                warnings.append(Warn(_PAST_ONE))
            known = _Range(known.dtype, 1)
    return known
