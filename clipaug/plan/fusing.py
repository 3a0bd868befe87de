"""Grouping ops into stages, each one pass over memory, and cutting each to what is needed."""

from __future__ import annotations

from collections.abc import Sequence

from clipaug.plan.axis import new
from clipaug.plan.builder import StageBuilder
from clipaug.plan.frames import follow_frame, frames_differ, source_frames
from clipaug.plan.lowering import RULES
from clipaug.plan.ops import EachFrame, Op, PickFrames
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Track

_ON_FRAMES = frozenset((EachFrame, PickFrames))


def fuse(source: Spec, ops: Sequence[Op]) -> list[Track]:
    """For one piece of a plan, as `cuts.py` makes them."""
    if _ON_FRAMES.isdisjoint(map(type, ops)):
        return [_track(source, ops, range(source.num_frames), 0)]
    frames = source_frames(source.num_frames, ops)
    if not frames_differ(ops):
        return [_track(source, ops, frames, 0)]
    followed = [follow_frame(ops, frame) for frame in range(len(frames))]
    return [
        _track(source, own_ops, range(frame, frame + 1), first)
        for first, (frame, own_ops) in enumerate(followed)
    ]


def _track(source: Spec, ops: Sequence[Op], frames: Sequence[int], first: int) -> Track:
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
    return new(Track, (frames, first, stages, builder.statistics))
