"""Cutting a plan into segments that can be fused, and fusing a segment's ops into stages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import groupby, takewhile
from operator import attrgetter
from typing import Any

import torch

from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.ops import (
    Crop,
    EachFrame,
    Mix,
    Op,
    PickFrames,
    Resize,
    Views,
    all_ops,
    follow_frame,
    frames_differ,
    source_frames,
)
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Stage, StageBuilder
from clipaug.plan.template import FrameGroup, Recurring, Template, Window

_NO_FILTER, _NO_BORDER = Filter.NONE, Border.NONE
STRUCTURE, _AMOUNTS = attrgetter("structure"), attrgetter("amounts")
# Enough for a colour jitter in each order, a flip, grey, and a blur of each radius.
_templates = Recurring[Template](2048)


def can_pick_before(op: Op) -> bool:
    """Whether frames can be dropped before this op, with no change to those that are kept."""
    if type(op) is EachFrame:
        return True
    return type(op) not in (Mix, Views) and not any(o.reads_whole_clip for o in all_ops([op]))


def for_frames(op: Op, frames: Sequence[int]) -> Op:
    """The op that does the same to a clip of only these frames."""
    if not op.depends_on_frame:
        return op
    if type(op) is not EachFrame and list(frames) == list(range(frames[0], frames[-1] + 1)):
        return op.from_frame(frames[0])
    return EachFrame(tuple([tuple(follow_frame([op], frame)[1]) for frame in frames]))


def picks_first(ops: Sequence[Op]) -> list[tuple[int, Op]]:
    """Ops that give the same with all picks in front, and where each was. All `can_pick_before`."""
    picks: list[tuple[int, Op]] = []
    others: list[tuple[int, Op]] = []
    kept: Sequence[int] = ()
    for at in reversed(range(len(ops))):
        if type(op := ops[at]) is PickFrames:
            kept = [op.indices[frame] for frame in kept] or op.indices
            picks.append((at, op))
        else:
            others.append((at, for_frames(op, kept) if kept else op))
    return [*reversed(picks), *reversed(others)]


def pick_frames_early(ops: Sequence[Op]) -> list[Op]:
    """The same plan with frames picked as soon as they can be, so no segment makes unused ones."""
    moved: list[Op] = []
    for can_move, run in groupby(ops, can_pick_before):
        moved += [op for _, op in picks_first(list(run))] if can_move else run
    return moved


def repeat_frames_late(source: Spec, ops: Sequence[Op]) -> Sequence[Op]:
    """After `pick_frames_early`: an op with a segment of its own runs once on a repeated frame."""
    picks = list(takewhile(lambda op: type(op) is PickFrames, ops))
    frames, rest = source_frames(source.num_frames, picks), ops[len(picks) :]
    alike = list(takewhile(lambda op: can_pick_before(op) and not frames_differ([op]), rest))
    end = max((at + 1 for at in range(len(alike)) if _needs_own_segment(alike, at)), default=0)
    places = {frame: at for at, frame in enumerate(dict.fromkeys(frames))}
    if not end or len(places) == len(frames):
        return ops
    repeating = PickFrames(tuple([places[frame] for frame in frames]))
    return [PickFrames(tuple(places)), *rest[:end], repeating, *rest[end:]]


def _needs_own_segment(ops: Sequence[Op], at: int) -> bool:
    if ops[at].reads_whole_clip and not ops[at].torch_only:  # all its frames must be in one group
        return frames_differ(ops) or PickFrames in map(type, ops[at:])
    return any(op.torch_only or op.joins_launches for op in all_ops(ops[at : at + 1]))


def partition(ops: Sequence[Op]) -> list[Sequence[Op]]:
    """The ops in order, cut so that each segment can be fused or is one op that joins launches.

    What only torch can do gets a segment of its own, so that the rest stays on the fast backend.
    The last segment can always be fused, and may be empty.
    """
    for at in range(len(ops)):
        if _needs_own_segment(ops, at):
            return [*([ops[:at]] if at else []), ops[at : at + 1], *partition(ops[at + 1 :])]
    return [ops]


def split_window(ops: Sequence[Op]) -> tuple[Window | None, Sequence[Op]]:
    """A first crop that is resized next, if there is one, and the other ops."""
    if len(ops) > 1 and type(crop := ops[0]) is Crop and type(resize := ops[1]) is Resize:
        height, width = crop.height, crop.width
        if height != resize.height or width != resize.width:
            return (crop.top, crop.left, height, width), ops[1:]
    return None, ops


def amounts_of(ops: Sequence[Op]) -> tuple[float, ...]:
    return sum(map(_AMOUNTS, ops), ())


def fuse(source: Spec, ops: Sequence[Op]) -> list[FrameGroup]:
    """The stages of one segment. All frames share them, unless the segment tells frames apart."""
    frames = source_frames(source.num_frames, ops)
    if not frames_differ(ops):
        return [fuse_chain(source, [op for op in ops if type(op) is not PickFrames], frames)]
    followed = [follow_frame(ops, frame) for frame in range(len(frames))]
    return [
        fuse_chain(source, chain, range(frame, frame + 1), first)
        for first, (frame, chain) in enumerate(followed)
    ]


def fuse_chain(
    source: Spec, ops: Sequence[Op], frames: Sequence[int], first: int = 0
) -> FrameGroup:
    """For ops that neither pick frames nor tell them apart."""
    (window, ops), height, width = split_window(ops), source.height, source.width
    if not window and ops and type(resize := ops[0]) is Resize:
        window = (0, 0, height, width) if (height, width) != (resize.height, resize.width) else None
    if window:  # so clips of any size share the template
        height = width = 0
    frame = source.channels, height, width, source.dtype
    try:
        template = _templates.kept.get(key := (*frame, *map(STRUCTURE, ops)))
    except TypeError:  # a subclass's list, or a function, may have no hash
        template = _template(*frame, ops, None)
    if template is None:
        recurs = _templates.admits(key)
        template = _template(*frame, ops, {} if recurs else None)
        if recurs:
            _templates.kept[key] = template
    return new(FrameGroup, (frames, first, template, window, amounts_of(ops)))


def _template(
    channels: int,
    height: int,
    width: int,
    dtype: torch.dtype,
    ops: Sequence[Op],
    packed: dict[Hashable, Any] | None,
) -> Template:
    builder = StageBuilder(channels, height, width, dtype)
    for op in ops:
        op.lower(builder)
        builder.earlier_amounts += len(op.amounts)
    builder.close()
    return new(Template, (trimmed(builder.stages), builder.statistics, packed))


def trimmed(stages: list[Stage]) -> list[Stage]:
    """Cut each stage, in place, to what the next one reads."""
    for index in range(len(stages) - 1, 0, -1):
        stage, earlier = stages[index], stages[index - 1]
        if stage[:4] == (
            Axis.whole(earlier.y.size),
            Axis.whole(earlier.x.size),
            _NO_FILTER,
            _NO_BORDER,
        ):
            continue  # it reads all that the earlier one makes
        needed = stage.region
        stages[index] = stage.reading(needed)
        stages[index - 1] = earlier.writing(needed)
    return stages
