"""Cutting a plan into segments that can be fused, and fusing a segment's ops into stages."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.ops import (
    Blend,
    Crop,
    EachFrame,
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
from clipaug.plan.stage import FrameGroup, Stage, StageBuilder, Window, with_window

_NO_FILTER, _NO_BORDER = Filter.NONE, Border.NONE
_ON_FRAMES = frozenset((EachFrame, PickFrames))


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
    """A first crop that is resized next, if there is one, and the other ops.

    Most draws of a pipeline differ only in that crop. So it is kept out of whatever is cached.
    """
    if len(ops) > 1 and type(crop := ops[0]) is Crop and type(resize := ops[1]) is Resize:
        height, width = crop.height, crop.width
        if height != resize.height or width != resize.width:
            return (crop.top, crop.left, height, width), ops[1:]
    return None, ops


def fuse(source: Spec, ops: Sequence[Op]) -> list[FrameGroup]:
    """The stages of one segment. All frames share them, unless the segment tells frames apart."""
    window, rest = split_window(ops)
    fused = fuse_apart(source, rest, window is not None)
    return [
        with_window(group, crop) if (crop := inner or window) else group for group, inner in fused
    ]


def fuse_apart(
    source: Spec, ops: Sequence[Op], has_window: bool, recurs: bool = True
) -> list[tuple[FrameGroup, Window | None]]:
    """As `fuse`, for what `split_window` has left. A frame group may come with its own window.

    Unless the plan `recurs`, its stages are not worth a place in the cache.
    """
    frames, chains = source_frames(source.num_frames, ops), [ops]
    groups = [frames]
    if not _ON_FRAMES.isdisjoint(map(type, ops)):
        chains = [[op for op in ops if type(op) is not PickFrames]]
        if frames_differ(ops):
            followed = [follow_frame(ops, frame) for frame in range(len(frames))]
            groups = [range(frame, frame + 1) for frame, _ in followed]
            chains = [chain for _, chain in followed]
    fused = []
    for first, chain in enumerate(chains):
        window, chain = (None, chain) if has_window else split_window(chain)
        size = (0, 0) if has_window or window else (source.height, source.width)
        given: Any = source.channels, *size, source.dtype, *chain
        try:
            stages = _cached_stages(*given) if recurs else _stages(*given)
        except TypeError:  # a user has set a transform's attribute to a list, which has no hash
            stages = _stages(*given)
        fused.append((new(FrameGroup, (groups[first], first, *stages)), window))
    return fused


def _stages(
    channels: int, height: int, width: int, dtype: torch.dtype, *ops: Op
) -> tuple[tuple[Stage, ...], int]:
    """The stages, each cut to what the next one reads, and their words of statistics a frame."""
    builder = StageBuilder(channels, height, width, dtype)
    for op in ops:
        op.lower(builder)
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
    return tuple(stages), builder.statistics


_cached_stages = lru_cache(maxsize=1024)(_stages)
