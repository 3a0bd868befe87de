"""The sample around its new clips, with what else their plans do to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clipaug.engine.attaching import Attached, Lead, member_at
from clipaug.engine.following import follow
from clipaug.engine.labels import labels_of, with_mixed_labels
from clipaug.engine.reading import Clips
from clipaug.engine.samples import Unpacked
from clipaug.engine.strays import check_no_map, check_no_series
from clipaug.engine.structures import Path, at, name
from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops
from clipaug.plan.geometry import Geometry
from clipaug.plan.ops import Mix, Op, PickFrames, Views
from clipaug.plan.plan import view_ops

# For each lead, the ops of each clip of its batch.
Histories = Sequence[Sequence[tuple[Op, ...]]]


def leads_of(unpacked: Unpacked, clips: Sequence[Clips]) -> list[Lead]:
    leads = [
        Lead(clip.path, own.specs, own.rank)
        for clip, own in zip(unpacked.clips, clips, strict=True)
    ]
    sizes = [f"a batch of {len(lead.specs)}" if lead.rank == 5 else "no batch" for lead in leads]
    for lead, size in zip(leads, sizes, strict=True):
        if size != sizes[0]:
            raise InputError(
                f"{name(leads[0].path)} is {sizes[0]}, but {name(lead.path)} is {size}."
            )
    return leads


def repacked(
    results: Sequence[Any],
    unpacked: Unpacked,
    leads: Sequence[Lead],
    targets: Sequence[Attached],
    histories: Histories,
    backend: str,
    picks_frames: bool = False,
) -> Any:
    mixes = _mixes(histories[0][0])
    values: dict[Path, Any] = {}
    if any(parts.others or parts.targets for parts in unpacked.parts):
        picks_frames = picks_frames or any(
            PickFrames in map(type, all_ops(ops)) for own in histories for ops in own
        )
        labels = labels_of(unpacked.sample, mixes[0]) if mixes and not unpacked.is_list else None
        _check_left_behind(unpacked, leads, picks_frames, labels)
    if targets:
        routes = [
            [
                [Geometry.of(spec, view) for view in view_ops(ops)]
                for spec, ops in zip(lead.specs, own, strict=True)
            ]
            for lead, own in zip(leads, histories, strict=True)
        ]
        has_views = [Views in map(type, own[0]) for own in histories]
        values = follow(unpacked, targets, leads, routes, has_views, backend)
    sample = unpacked.repack(results, values)
    for mix in mixes:
        sample = with_mixed_labels(sample, mix, len(histories[0]))
    return sample


def _mixes(ops: tuple[Op, ...]) -> list[Mix]:
    """Those that labels follow."""
    mixes, *others = (
        [op for op in view if type(op) is Mix and op.labels_getter is not None]
        for view in view_ops(ops)
    )
    if any(other != mixes for other in others):
        raise InputError(
            "the views are mixed differently, so one set of labels cannot follow them. Mix before "
            "or after the views, or pass labels_getter=None."
        )
    return mixes


def _check_left_behind(
    unpacked: Unpacked, leads: Sequence[Lead], picks_frames: bool, labels: Any
) -> None:
    for number, parts in enumerate(unpacked.parts):
        sample = at(unpacked.sample, unpacked.path_in_whole(number, ()))
        is_batch = leads[0].rank == 5 and not unpacked.is_list
        for path, value, _ in parts.others:
            member = member_at(sample, path, leads) if is_batch else number
            for lead in leads if value is not labels else ():
                frames, time = lead.specs[member or 0].num_frames, int(member is None)
                if lead.rank > 3:
                    check_no_map(lead.path, path, value, frames, time)
                if picks_frames:
                    check_no_series(path, value, frames, time)
        if picks_frames:
            lengths = {lead.specs[number].num_frames for lead in leads}
            for path in _lists_around(sample, [*parts.others, *parts.targets], leads, is_batch):
                for frames in lengths:
                    check_no_series(path, at(sample, path), frames, 0)


def _is_row_list(value: Any) -> bool:
    # A short tuple is likelier a size, a colour or a box.
    return type(value) is list or (type(value) is tuple and len(value) > 4)


def _lists_around(
    sample: Any, found: Sequence[Any], leads: Sequence[Lead], is_batch: bool
) -> list[Path]:
    """Lists that hold no clip, and that are not a batch's entry for each of its clips."""
    holders = dict.fromkeys(leaf.path[:depth] for leaf in found for depth in range(len(leaf.path)))
    return [
        path
        for path in holders
        if _is_row_list(holder := at(sample, path))
        and not any(lead.path[: len(path)] == path for lead in leads)
        and not (is_batch and len(holder) == len(leads[0].specs))
    ]
