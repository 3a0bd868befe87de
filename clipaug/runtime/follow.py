"""Moving a sample's targets as its clips were moved."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from clipaug.backends.sources import ClipBatch, DenseSource, LazySource, Source
from clipaug.io.lazy import SubClip
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Context, SpecInContext
from clipaug.plan.ops import (
    AsTensor,
    Blend,
    Mix,
    Op,
    PickFrames,
    Sanitize,
    Views,
    all_ops,
    view_ops,
)
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import ClipFormat, Spec, spec_of
from clipaug.runtime.attach import Attached, Reference, about, member_at
from clipaug.runtime.clips import specs_of
from clipaug.runtime.executor import Runner
from clipaug.runtime.labels import check_intrinsics, check_left_behind, label_mixes, labels_of
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.sample import Sample
from clipaug.runtime.tree import Leaf, Path, key_of, name
from clipaug.targets.base import Resampler, Target, joined, tv_tensors, unwrapped
from clipaug.targets.foreign import WrappedTarget
from clipaug.targets.rows import Label
from clipaug.targets.scene import Scene

# For each reference clip, the ops of each clip of its batch.
Histories = Sequence[Sequence[tuple[Op, ...]]]
# For each reference clip, each clip of its batch, and each view.
Geometries = Sequence[Sequence[Sequence[Geometry]]]
# A target, what it has become in one view, and that view's geometry for each of its clips.
_Move = tuple[Attached, Any, Sequence[Geometry]]


def resample(
    clips: Sequence[torch.Tensor],
    chains: Sequence[Sequence[Op]],
    layout: str,
    backend: str = "auto",
) -> torch.Tensor:
    """Run masks, maps or flow through their ops, in the way that clips go."""
    sources: list[Source] = [DenseSource(clip, spec_of(*clip.shape, clip.dtype)) for clip in clips]
    # Masks may well stay on the CPU beside a clip on the GPU.
    is_elsewhere = backend == "triton" and torch.cuda.is_available() and not clips[0].is_cuda
    is_elsewhere |= backend in ("native", "pil") and clips[0].device.type != "cpu"
    batch = ClipBatch(sources, [ClipFormat("tensor", layout)] * len(sources), 5)
    result: torch.Tensor = Runner("auto" if is_elsewhere else backend).run(batch, chains)
    return result


class _ExcerptContext(Context):
    """The context of a lazy clip that was cut from a longer one."""

    __slots__ = ()


def is_excerpt(spec: Spec) -> bool:
    """Whether a draw is shown a cut from a longer video, of which no frames were picked yet."""
    return (
        isinstance(spec, SpecInContext)
        and type(spec._context) is _ExcerptContext
        and PickFrames not in map(type, spec._history)
    )


def contexts_for(
    index: int,
    sample: Sample,
    clips: ClipBatch,
    references: Sequence[Reference],
    targets: Sequence[Attached],
    with_plan: bool,
) -> list[Context]:
    """What a draw may see of each of `clips`, which are entry `index` of the sample's clips."""
    path, contexts = sample.clips[index].path, []
    names, camera = sample.items[0].names(path), zlib.crc32(ascii(path).encode())
    for member, (source, spec) in enumerate(zip(clips.sources, specs_of(clips), strict=True)):
        shown, spatial = {}, "the plan" if with_plan else None
        for target in (target for target in targets if member in target.parts):
            # Clips of one shape see the same targets, and so draw alike.
            specs = [references[at].specs[member] for at in target.references]
            if any((spec.num_frames, spec.size) == (s.num_frames, s.size) for s in specs):
                shown[key_of(target.item_path)] = part = target.parts[member]
                if index in target.references and part.target._is_spatial:
                    spatial = name(target.path)
        scene = partial(Scene, shown, spec, clips.clip_ndim, resample) if shown else None
        lazy = source.clip if type(source) is LazySource else None
        times = None if lazy is None else partial(getattr, lazy, "timestamps")
        is_cut = isinstance(lazy, SubClip) and lazy._is_excerpt
        kind = _ExcerptContext if is_cut else Context
        contexts.append(kind(names, times, scene, spatial, camera))
    return contexts


def move_targets(
    sample: Sample,
    references: Sequence[Reference],
    targets: Sequence[Attached],
    histories: Histories,
    pipeline: Pipeline,
) -> dict[Path, Any]:
    """The targets' new values by their path, after checking that nothing else should have moved."""
    picks_frames = pipeline.picks_frames or any(
        PickFrames in map(type, all_ops(ops)) for batch in histories for ops in batch
    )
    mixes = label_mixes(histories[0][0])
    labels = labels_of(sample.root, mixes[0]) if mixes and not sample.is_list else None
    check_left_behind(sample, references, picks_frames, labels)
    check_intrinsics(sample, references, histories, is_drawn=pipeline.root is not None)
    if not targets:
        return {}
    geometries = [
        [
            [Geometry.of(spec, view) for view in view_ops(ops)]
            for spec, ops in zip(reference.specs, batch, strict=True)
        ]
        for reference, batch in zip(references, histories, strict=True)
    ]
    has_views = [Views in map(type, batch[0]) for batch in histories]
    return follow(sample, targets, references, geometries, has_views, pipeline.backend)


def follow(
    sample: Sample,
    targets: Sequence[Attached],
    references: Sequence[Reference],
    geometries: Geometries,
    has_views: Sequence[bool],
    backend: str,
) -> dict[Path, Any]:
    """The new values, by their path. Where the clip comes out as views, so do they."""
    values: dict[Path, Any] = {}
    moves: list[_Move] = []
    resampler = partial(resample, backend=backend)
    for target in targets:
        with about(target.path):
            reference = _reference_of(target, references, geometries)
            views = []
            for view in zip(
                *(geometries[reference][member] for member in target.parts), strict=True
            ):
                moved = _moved(target, view, references[reference].clip_ndim, resampler)
                views.append(_restored(target, moved, view))
                moves.append((target, moved, view))
            values[target.path] = tuple(views) if has_views[reference] else views[0]
    _drop_rows(sample, values, moves, references, any(has_views))
    for target, _, followed in moves:
        if followed[0].holds(AsTensor):
            values[target.path] = _unwrapped(values[target.path])
    return values


def _unwrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return unwrapped(value) if isinstance(value, torch.Tensor) else value


def _reference_of(target: Attached, references: Sequence[Reference], geometries: Geometries) -> int:
    def what_matters(reference: int) -> Any:
        return [
            [
                geometry if part.target._is_spatial else tuple(geometry.frames)
                for geometry in geometries[reference][member]
            ]
            for member, part in target.parts.items()
        ]

    first, *others = target.references
    for other in others:
        if what_matters(other) != what_matters(first):
            raise InputError(
                f"it may belong to {name(references[first].path)} or to "
                f"{name(references[other].path)}, which move in different ways. Put it in a dict "
                "of its own with its clip."
            )
    return first


def check_can_follow(target: Target, geometry: Geometry) -> None:
    if target._is_spatial and geometry.holds(Blend):
        raise InputError("it cannot follow AugMix, which blends several warps. Use RandAugment.")
    if not isinstance(target, Label) and geometry.holds(Mix):
        raise InputError("it cannot follow a clip that is mixed with another. Only labels can.")


def _moved(
    target: Attached, geometries: Sequence[Geometry], ndim: int, resampler: Resampler
) -> Any:
    """One target, with a batch axis if it can have one, or else a list of them."""
    parts = list(target.parts.values())
    for part, geometry in zip(parts, geometries, strict=True):
        check_can_follow(part.target, geometry)
    items, timed_geometries, loses_time = zip(
        *map(WrappedTarget.timed, parts, geometries, [ndim] * len(parts)), strict=True
    )
    stacks = target.is_batch and all(part.stacks for part in parts)
    if stacks and not any(loses_time) and len(set(map(type, items))) == 1:
        return type(items[0])._follow_batch(items, timed_geometries, resampler)
    moved = [
        item._follow(geometry, resampler)
        for item, geometry in zip(items, timed_geometries, strict=True)
    ]
    moved = [
        item._member(0) if loses else item for item, loses in zip(moved, loses_time, strict=True)
    ]
    return joined(moved) if stacks else moved


def _restored(target: Attached, moved: Any, geometries: Sequence[Geometry]) -> Any:
    parts = list(target.parts.values())
    if not isinstance(moved, list):
        return parts[0].restore(moved._converted(geometries[0]), geometries[0])
    values = [
        part.restore(item._converted(geometry), geometry)
        for part, item, geometry in zip(parts, moved, geometries, strict=True)
    ]
    return values if target.is_batch else values[0]


def _drop_rows(
    sample: Sample,
    values: dict[Path, Any],
    moves: Sequence[_Move],
    references: Sequence[Reference],
    has_views: bool,
) -> None:
    """torchvision's boxes cannot be marked invalid, so sanitising takes their rows out of `values`.

    It does the same to their labels, and to masks that have a plane for each box.
    """
    for target, moved, geometries in moves:
        steps = [op for geometry in geometries for op in geometry.ops if type(op) is Sanitize]
        if not steps or not any(part.is_torchvision_boxes for part in target.parts.values()):
            continue
        with about(target.path):
            if has_views or target.is_batch:
                raise InputError(
                    "torchvision's boxes can be sanitised only in one view of one sample. Use "
                    "ca.Boxes, which keep their labels and need lose no row."
                )
            keeps = moved[0].valid
            for path, labels in _labels(sample, target, references, steps[-1].labels_getter):
                if labels.shape[:1] != keeps.shape:
                    raise InputError(
                        f"it has {len(keeps)} boxes, but {name(path)} {tuple(labels.shape)}."
                    )
                values[path] = labels[keeps.to(labels.device)]
            values[target.path] = _rows(values[target.path], keeps, 0)
            object_axis = int(references[target.references[0]].clip_ndim > 3)
            for other, *_ in moves:
                mask = values[other.path]
                is_beside = other.path[:-1] == target.path[:-1] and isinstance(
                    mask, tv_tensors().Mask
                )
                if is_beside and mask.shape[object_axis:-2] == keeps.shape:
                    values[other.path] = _rows(mask, keeps, object_axis)


def _rows(value: Any, keeps: torch.Tensor, axis: int) -> Any:
    index = keeps.nonzero()[:, 0].to(value.device)
    return tv_tensors().wrap(value.index_select(axis, index), like=value)


def _labels(
    sample: Sample, boxes: Attached, references: Sequence[Reference], getter: Any
) -> list[tuple[Path, Any]]:
    if getter is None:
        return []
    (member,) = boxes.parts
    number = member if sample.is_list else 0
    item = sample.items[number]
    others: list[Leaf] = [
        leaf
        for leaf in item.others
        if isinstance(leaf.value, torch.Tensor)
        and (sample.is_list or member_at(item, leaf.path, references) == member)
    ]
    if getter == "default":
        beside = [leaf for leaf in others if leaf.path[:-1] == boxes.item_path[:-1]]
        found = [leaf for leaf in beside if "label" in str(leaf.path[-1]).lower()]
        found = [leaf for leaf in found if str(leaf.path[-1]).lower() == "labels"] or found
    else:
        given = getter(item.nodes[()])
        if given is None:
            return []
        wanted = given if isinstance(given, tuple | list) else [given]
        found = [leaf for leaf in others if any(leaf.value is tensor for tensor in wanted)]
    if not found:
        raise InputError(
            'found no labels to drop with its rows. Put a "labels" tensor beside it, or pass '
            "labels_getter=: a function that gives the sample's own tensors, or None."
        )
    return [(sample.whole_path(number, leaf.path), leaf.value) for leaf in found]
