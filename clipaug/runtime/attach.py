"""Tying each target of a sample to the clip that it belongs to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from clipaug.backends.sources import ClipBatch, LazySource, Source
from clipaug.plan.errors import InputError
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import Spec
from clipaug.runtime.clips import PartialBatch, specs_of
from clipaug.runtime.sample import Item, Sample
from clipaug.runtime.tree import Leaf, Path, is_list_of_targets, name
from clipaug.targets.foreign import WrappedTarget, held
from clipaug.targets.scaled import Scaled, as_scaled


class Reference(NamedTuple):
    """A clip, image or batch of the sample, which targets may follow."""

    path: Path
    specs: Sequence[Spec]  # one for each clip of a batch
    ndim: int
    sources: Sequence[Source] = ()
    clip_ndim: int = 4  # 3 if its members are images
    scaled: Scaled | None = None


class Attached(NamedTuple):
    path: Path  # in the whole input
    item_path: Path  # in its item of the sample
    parts: dict[int, WrappedTarget]  # by the number of their clip in the batch
    is_batch: bool  # whether the value at `path` is that of all clips
    references: list[int]  # the clips that it may belong to


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Puts the target's key in front of errors."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"{name(path)}: {error}") from None


def references_of(sample: Sample, clips: Sequence[ClipBatch]) -> list[Reference]:
    references = [
        Reference(
            leaf.path,
            specs_of(batch),
            batch.ndim,
            batch.sources,
            batch.clip_ndim,
            as_scaled(leaf.kind),
        )
        for leaf, batch in zip(sample.clips, clips, strict=True)
    ]
    sizes = [f"a batch of {len(r.specs)}" if r.ndim == 5 else "no batch" for r in references]
    for reference, size in zip(references, sizes, strict=True):
        if size != sizes[0]:
            first = name(references[0].path)
            raise InputError(f"{first} is {sizes[0]}, but {name(reference.path)} is {size}.")
    return references


def attach(sample: Sample, references: Sequence[Reference]) -> list[Attached]:
    attached = []
    for number, item in enumerate(sample.items):
        is_batch = references[0].ndim == 5 and not sample.is_list
        for leaf in _gathered(item, len(references[0].specs)) if is_batch else item.targets:
            path = sample.whole_path(number, leaf.path)
            with about(path):
                member = number if sample.is_list else member_at(item, path, references)
                if member is None:
                    parts = _members(leaf, references[0])
                else:
                    parts = {member: held(leaf.value, leaf.kind)}
                fitting = _fitting(leaf.path, parts, references)
                _tell_times(parts, references[fitting[0]])
                attached.append(Attached(path, leaf.path, parts, member is None, fitting))
    return attached


def _tell_times(parts: dict[int, WrappedTarget], reference: Reference) -> None:
    for member, part in parts.items() if reference.sources else ():
        if type(source := reference.sources[member]) is LazySource:
            parts[member] = part._replace(target=part.target._beside(source.clip))


def _gathered(batch: Item, count: int) -> Iterator[Leaf]:
    """A list with a target for each of `count` clips is one target, which may come out stacked."""
    for leaf in batch.targets:
        holder = batch.nodes[leaf.path[:-1]]
        if not leaf.path or not is_list_of_targets(holder) or len(holder) != count:
            yield leaf
        elif leaf.path[-1] == 0:
            yield Leaf(leaf.path[:-1], holder)


def member_at(item: Item, path: Path, references: Sequence[Reference]) -> int | None:
    """The clip of a batch that a value is for, as in a list with a dict for each. None: all."""
    if references[0].ndim < 5:
        return 0
    # After views in a split's first half, a tuple has an entry for each view, however many clips.
    beside = item.nodes[references[0].path[:-1]]
    has_views = type(beside) is tuple and all(type(clip) is PartialBatch for clip in beside)
    kinds = (list,) if has_views else (list, tuple)
    for depth, key in enumerate(path):
        holder = item.nodes[path[:depth]]
        is_per_clip = type(holder) in kinds and len(holder) == len(references[0].specs)
        if is_per_clip and not any(
            reference.path and reference.path[:depth] == path[:depth] for reference in references
        ):
            return int(key)
    return None


def _members(leaf: Leaf, reference: Reference) -> dict[int, WrappedTarget]:
    count = len(reference.specs)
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


def nearest(path: Path, references: Sequence[Reference]) -> list[int]:
    """Those that lie nearest to a value in the sample."""
    shared = [sum(takewhile(bool, map(eq, path, reference.path))) for reference in references]
    return [index for index, length in enumerate(shared) if length == max(shared)]


def _fitting(
    path: Path, parts: dict[int, WrappedTarget], references: Sequence[Reference]
) -> list[int]:
    """Of the clips nearest to it in the sample, those whose length and size it has."""
    fitting, problems = [], []
    for index in nearest(path, references):
        try:
            for member, part in parts.items():
                _check(part, references[index].specs[member], references[index].clip_ndim)
            fitting.append(index)
        except InputError as problem:
            problems.append(problem)
    if not fitting:
        raise problems[0]
    return [index for index in fitting if not references[index].scaled] or fitting


def _check(part: WrappedTarget, spec: Spec, ndim: int) -> None:
    size = part.canvas or part.target._size
    if size is not None and size != spec.size:
        is_packed = part.canvas is None and part.target._shape[-3:-1] == spec.size
        raise InputError(
            f"it is for frames of {size[0]}x{size[1]}, and the clip's are "
            f"{spec.height}x{spec.width}."
            + " Height and width must be its last axes, and a mask holds ids, not colours."
            * is_packed
        )
    timed, geometry, _ = part.timed(Geometry(spec, ()), ndim)
    timed._check(geometry.source.num_frames)
