"""Tying each target of a sample to the clip that it belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from clipaug.engine.samples import Leaf, Unpacked
from clipaug.engine.structures import Path, at, is_list_of_targets, name
from clipaug.plan.errors import InputError
from clipaug.plan.geometry import Geometry
from clipaug.plan.spec import Spec
from clipaug.targets.foreign import WrappedTarget, held


class Lead(NamedTuple):
    """A clip, image or batch of the sample, which targets may follow."""

    path: Path
    specs: Sequence[Spec]  # one for each clip of a batch
    rank: int


class Attached(NamedTuple):
    path: Path  # in the whole input
    own_path: Path  # in its sample
    parts: dict[int, WrappedTarget]  # by the number of their clip in the batch
    is_batch: bool  # whether the value at `path` is that of all clips
    leads: list[int]  # those that it may belong to


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Puts the target's key in front of errors."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"{name(path)}: {error}") from None


def attach(unpacked: Unpacked, leads: Sequence[Lead]) -> list[Attached]:
    attached = []
    for number, parts in enumerate(unpacked.parts):
        for leaf in _gathered(unpacked, parts.targets, leads[0]):
            path = unpacked.path_in_whole(number, leaf.path)
            with about(path):
                member = number if unpacked.is_list else member_at(unpacked.sample, path, leads)
                own = _members(leaf, leads[0]) if member is None else {member: held(*leaf[1:])}
                attached.append(
                    Attached(path, leaf.path, own, member is None, _fitting(leaf.path, own, leads))
                )
    return attached


def _gathered(unpacked: Unpacked, targets: Sequence[Leaf], lead: Lead) -> Iterator[Leaf]:
    """A batch's list with a target for each clip is one target, which may come out stacked."""
    for leaf in targets:
        holder = (
            at(unpacked.sample, leaf.path[:-1]) if lead.rank == 5 and not unpacked.is_list else None
        )
        if not leaf.path or not is_list_of_targets(holder) or len(holder or ()) != len(lead.specs):
            yield leaf
        elif leaf.path[-1] == 0:
            yield Leaf(leaf.path[:-1], holder)


def member_at(sample: Any, path: Path, leads: Sequence[Lead]) -> int | None:
    """The clip of a batch that a value is for, as in a list with a dict for each. None: all."""
    if leads[0].rank < 5:
        return 0
    for depth, key in enumerate(path):
        holder = at(sample, path[:depth])
        is_per_clip = type(holder) in (list, tuple) and len(holder) == len(leads[0].specs)
        if is_per_clip and not any(
            lead.path and lead.path[:depth] == path[:depth] for lead in leads
        ):
            return int(key)
    return None


def _members(leaf: Leaf, lead: Lead) -> dict[int, WrappedTarget]:
    count = len(lead.specs)
    if isinstance(leaf.value, tuple):
        raise InputError(
            "a batch needs it as one tensor, or as a list with an entry for each clip."
        )
    if isinstance(leaf.value, list):
        if len(leaf.value) != count:
            raise InputError(f"it has {len(leaf.value)} entries for a batch of {count} clips.")
        return {index: held(value, leaf.kind) for index, value in enumerate(leaf.value)}
    whole = held(leaf.value, leaf.kind)
    if whole.is_torchvision_boxes:
        raise InputError(
            "it does not say which clip each box is in. Pass a list with one for each."
        )
    shape = whole.target._shape
    if shape[:1] != (count,) or (whole.target._is_spatial and len(shape) < 3):
        raise InputError(f"its shape {shape} does not start with the batch's {count} clips.")
    return {index: whole._replace(target=whole.target._member(index)) for index in range(count)}


def _shared_length(one: Path, other: Path) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _fitting(path: Path, parts: dict[int, WrappedTarget], leads: Sequence[Lead]) -> list[int]:
    """Of the clips nearest to it in the sample, those whose length and size it has."""
    nearness = [_shared_length(path, lead.path) for lead in leads]
    fitting, problems = [], []
    for index, lead in enumerate(leads):
        if nearness[index] == max(nearness):
            try:
                for member, part in parts.items():
                    _check(part, lead.specs[member], lead.rank)
                fitting.append(index)
            except InputError as problem:
                problems.append(problem)
    if not fitting:
        raise problems[0]
    return fitting


def _check(part: WrappedTarget, spec: Spec, rank: int) -> None:
    size = part.canvas or part.target._size
    if size is not None and size != spec.size:
        is_packed = part.canvas is None and part.target._shape[-3:-1] == spec.size
        raise InputError(
            f"it is for frames of {size[0]}x{size[1]}, and the clip's are "
            f"{spec.height}x{spec.width}."
            + " Height and width must be its last axes, and a mask holds ids, not colours."
            * is_packed
        )
    timed, route, _ = part.timed(Geometry(spec, ()), rank)
    timed._check(route.source.num_frames)
