"""Cutting a plan into segments that can be fused, and fusing a segment's ops into stages."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

import torch

from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.ops import (
    Blend,
    Crop,
    Elastic,
    Op,
    PickFrames,
    Resize,
    all_ops,
    follow_frame,
    frames_differ,
    source_frames,
)
from clipaug.plan.spec import Spec
from clipaug.plan.stage import StageBuilder
from clipaug.plan.template import FrameGroup, Recurring, Template, Window

_NO_FILTER, _NO_BORDER = Filter.NONE, Border.NONE
STRUCTURE, _AMOUNTS = attrgetter("structure"), attrgetter("amounts")
# Enough for a colour jitter in each order, a flip, grey, and a blur of each radius.
_templates = Recurring[Template](2048)


def treats_frames_alike(op: Op) -> bool:
    """Whether picking frames before it gives what picking them after it does."""
    return not any(inner.depends_on_frame or inner.reads_whole_clip for inner in all_ops([op]))


def pick_frames_early(ops: Sequence[Op]) -> list[Op]:
    """The same plan with frames picked as soon as they can be, so no segment makes unused ones."""
    moved: list[Op] = []
    for op in ops:
        at = len(moved)
        while type(op) is PickFrames and at and treats_frames_alike(moved[at - 1]):
            at -= 1
        moved.insert(at, op)
    return moved


def _needs_own_segment(ops: Sequence[Op], at: int) -> bool:
    if ops[at].reads_whole_clip:  # so all of its frames must be in one frame group
        return frames_differ(ops) or PickFrames in map(type, ops[at:])
    return any(op.torch_only or type(op) is Blend for op in all_ops(ops[at : at + 1]))


def partition(ops: Sequence[Op]) -> list[Sequence[Op]]:
    """The ops in order, cut so that each segment can be fused or is one op that holds a `Blend`.

    What only torch can do gets a segment of its own, so that the rest stays on the fast backend.
    The last segment can always be fused, and may be empty.
    """
    for at in range(len(ops)):
        if _needs_own_segment(ops, at):
            end = at + 1
            # A following crop spares an elastic warp most of its work.
            while type(ops[at]) is Elastic and Crop in map(type, ops[end : end + 1]):
                end += 1
            return [*([ops[:at]] if at else []), ops[at:end], *partition(ops[end:])]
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
    except TypeError:  # a user has set a transform's attribute to a list, which has no hash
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
    """Each stage is cut to what the next one reads."""
    builder = StageBuilder(channels, height, width, dtype)
    for op in ops:
        op.lower(builder)
        builder.earlier_amounts += len(op.amounts)
    builder.close()
    stages = builder.stages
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
    return new(Template, (stages, builder.statistics, packed))
