"""Grouping ops into stages, each one pass over memory, and cutting each to what is needed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import torch

from clipaug.plan.axis import Axis, new
from clipaug.plan.builder import StageBuilder
from clipaug.plan.frames import follow_frame, frames_differ, source_frames
from clipaug.plan.lowering import RULES
from clipaug.plan.ops import Cast, Crop, EachFrame, Flip, Normalize, Op, PickFrames, Resize
from clipaug.plan.spec import Spec
from clipaug.plan.stage import FrameGroup, Stage

_ON_FRAMES = frozenset((EachFrame, PickFrames))
# These take few values, so the same run of them comes up again and again.
_RECURRING = frozenset((Resize, Flip, Cast, Normalize))


def fuse(source: Spec, ops: Sequence[Op]) -> list[FrameGroup]:
    """For one piece of a plan, as `cuts.py` makes them."""
    if _ON_FRAMES.isdisjoint(map(type, ops)):
        return [_track(source, ops, range(source.num_frames), 0)]
    frames = source_frames(source.num_frames, ops)
    if not frames_differ(ops):
        return [_track(source, [op for op in ops if type(op) in RULES], frames, 0)]
    followed = [follow_frame(ops, frame) for frame in range(len(frames))]
    return [
        _track(source, own_ops, range(frame, frame + 1), first)
        for first, (frame, own_ops) in enumerate(followed)
    ]


def resized_crop(ops: Sequence[Op]) -> Crop | None:
    """A first crop that is resized next. Stages know of it only in step 1 of their first axes."""
    if len(ops) > 1 and type(crop := ops[0]) is Crop and type(resize := ops[1]) is Resize:
        return crop if crop.height != resize.height or crop.width != resize.width else None
    return None


def _track(source: Spec, ops: Sequence[Op], frames: Sequence[int], first: int) -> FrameGroup:
    if (crop := resized_crop(ops)) and _RECURRING.issuperset(map(type, rest := ops[1:])):
        stages = _for_any_crop(source.channels, source.dtype, *rest).copy()
        (top, left, height, width), stage = crop, stages[0]
        y, x = new(Axis, (top, 1, height, *stage.y[3:])), new(Axis, (left, 1, width, *stage.x[3:]))
        stages[0] = new(Stage, (y, x, *stage[2:]))
        return new(FrameGroup, (frames, first, stages, 0))
    return new(FrameGroup, (frames, first, *_stages(source, ops)))


@lru_cache(maxsize=256, typed=True)  # ops are tuples, which are equal whatever their class
def _for_any_crop(channels: int, dtype: torch.dtype, *ops: Op) -> list[Stage]:
    return _stages(Spec(1, channels, 0, 0, dtype), ops)[0]


def _stages(source: Spec, ops: Sequence[Op]) -> tuple[list[Stage], int]:
    """Also the words of statistics that they need for each frame."""
    builder = StageBuilder(source)
    for op in ops:
        if rule := RULES.get(type(op)):
            rule(builder, op)
    builder.close()
    stages = builder.stages
    for index in range(len(stages) - 1, 0, -1):
        needed = stages[index].region
        stages[index] = stages[index].reading(needed)
        stages[index - 1] = stages[index - 1].writing(needed)
    return stages, builder.statistics
