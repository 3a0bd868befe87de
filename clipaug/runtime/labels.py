"""The values of a sample that are no targets: mixing labels, and noticing rows that went stale."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from clipaug.plan.errors import InputError, NotAClip
from clipaug.plan.ops import (
    Crop,
    Mix,
    Op,
    Resize,
    SpatialOp,
    all_ops,
    view_ops,
)
from clipaug.plan.spec import Spec
from clipaug.process import is_capturing
from clipaug.runtime.attach import Reference, member_at, nearest
from clipaug.runtime.sample import Item, Sample
from clipaug.runtime.tree import Path, Tree
from clipaug.runtime.validation import (
    check_no_map,
    check_no_series,
    is_intrinsics,
    stale_intrinsics,
)
from clipaug.targets.rows import Label


def _default_labels(sample: Any) -> Any:
    """A pair's second item, or a dict's "labels" or "label", or its one key with "label" in it."""
    found = sample[1] if isinstance(sample, tuple | list) and len(sample) > 1 else sample
    if isinstance(found, Mapping):
        keys = [key for key in found if "label" in str(key).lower()]
        keys = [key for key in keys if str(key).lower() in ("label", "labels")] or keys
        if len(keys) > 1:
            raise InputError(f"{keys} could each be the labels. Pick one with labels_getter=.")
        return found[keys[0]] if keys else None
    return None if found is sample else found


def _from_flags(labels: torch.Tensor, classes: int | None) -> torch.Tensor:
    """Rows of integers must be one-hot or multi-hot. The mean of class numbers means nothing."""
    soft = labels.float()
    # Looking at a GPU's labels stalls it, so `num_classes` is trusted to say what they are.
    looks = labels.is_cpu or not (classes or labels.is_meta or is_capturing(labels.device))
    if looks and labels.dtype is not torch.bool and ((soft < 0) | (soft > 1)).any():
        raise InputError(
            f"integer labels of shape {tuple(labels.shape)} must be 0 or 1 for each class, and "
            f"these run from {soft.min():.0f} to {soft.max():.0f}. If each column is a class "
            "index, such as (verb, noun), make each one-hot and join them with torch.cat. If "
            "they are amounts to be averaged, use .float()."
        )
    return soft


def _soft(labels: torch.Tensor, mix: Mix, clips: int) -> torch.Tensor:
    classes = mix.num_classes
    if labels.ndim not in (1, 2) or len(labels) != clips:
        raise InputError(
            f"labels must have shape ({clips},) or ({clips}, classes), got {tuple(labels.shape)}."
        )
    if labels.ndim == 2:
        if classes not in (None, labels.shape[1]):
            advice = " Pass class indices as (B,), with labels.squeeze(1)." * (labels.shape[1] == 1)
            raise InputError(
                f"num_classes is {classes}, but the labels have {labels.shape[1]}.{advice}"
            )
        return labels if labels.is_floating_point() else _from_flags(labels, classes)
    if labels.is_floating_point():
        raise InputError(
            f"labels of rank 1 must be class indices, got {labels.dtype}. Use .long()."
        )
    if classes is None:
        raise InputError("labels of rank 1 are class indices, and need num_classes=.")
    if labels.device.type == "cpu" and not 0 <= labels.min() <= labels.max() < classes:
        raise InputError(
            f"labels run from {labels.min()} to {labels.max()}, but num_classes={classes} allows "
            f"0 to {classes - 1}."
        )
    return torch.nn.functional.one_hot(labels.long(), classes).float()


def labels_of(sample: Any, mix: Mix) -> Any:
    return (_default_labels if mix.labels_getter == "default" else mix.labels_getter)(sample)


def _mixed_once(sample: Any, mix: Mix, clips: int) -> Any:
    found = labels_of(sample, mix)
    given = found.data if isinstance(found, Label) else found
    if isinstance(given, list | tuple):
        raise InputError(f"labels must be one tensor, got a {type(given).__name__}.")
    if not isinstance(given, torch.Tensor | np.ndarray) or given.ndim > 3:
        raise InputError(
            'found no labels to mix. Call it as (clips, labels) or with a "label" key, or pass '
            "labels_getter=: a function that finds them, or None."
        )
    labels = _soft(torch.as_tensor(given), mix, clips)
    if mix.label_smoothing:
        labels = labels * (1 - mix.label_smoothing) + mix.label_smoothing / labels.shape[1]
    partners = labels.roll(1, 0) if mix.partner == "roll" else labels.flip(0)
    mixed = labels * mix.label_weight + partners * (1 - mix.label_weight)
    tree = Tree(sample)
    if not (paths := [leaf.path for leaf in tree.leaves if leaf.value is found]):
        raise NotAClip("labels_getter must return one of the sample's own tensors, not a copy.")
    return tree.rebuilt(
        dict.fromkeys(paths, mixed.numpy() if isinstance(given, np.ndarray) else mixed)
    )


def label_mixes(ops: tuple[Op, ...]) -> list[Mix]:
    """The mixing that labels follow."""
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


def with_mixed_labels(result: Any, plans: Sequence[tuple[Op, ...]]) -> Any:
    """A call's result, with its labels mixed as the batch of these plans was."""
    for mix in label_mixes(plans[0]):
        result = _mixed_once(result, mix, len(plans))
    return result


def check_left_behind(
    sample: Sample, references: Sequence[Reference], picks_frames: bool, labels: Any
) -> None:
    """Refuse values with a picture for each frame, or with rows for frames that are picked."""
    is_batch = references[0].ndim == 5 and not sample.is_list
    for number, item in enumerate(sample.items):
        for path, value, _ in item.others:
            member = member_at(item, path, references) if is_batch else number
            for reference in references if value is not labels else ():
                frames, time = reference.specs[member or 0].num_frames, int(member is None)
                if reference.clip_ndim > 3:
                    check_no_map(reference.path, path, value, frames, time)
                if picks_frames:
                    check_no_series(path, value, frames, time)
        if picks_frames:
            lengths = {reference.specs[number].num_frames for reference in references}
            for path in _lists_around(item, references, is_batch):
                for frames in lengths:
                    check_no_series(path, item.nodes[path], frames, 0)


def check_intrinsics(
    sample: Sample,
    references: Sequence[Reference],
    histories: Sequence[Sequence[tuple[Op, ...]]],
    is_drawn: bool,
) -> None:
    """Refuse unwrapped intrinsics if the picture moves.

    Under `apply` it only warns, since the caller has the plan and may update them from it.
    """
    for item in sample.items:
        for path, value, _ in item.others:
            if is_intrinsics(path, value) and all(
                any(map(_moves_picture, references[at].specs, histories[at]))
                for at in nearest(path, references)
            ):
                if is_drawn:
                    raise stale_intrinsics(path)
                warnings.warn(str(stale_intrinsics(path)), stacklevel=2)


def _moves_picture(spec: Spec, ops: Sequence[Op]) -> bool:
    """A crop or a resize to the size that it has does not."""
    return any(
        (op.height, op.width) != spec.size
        if isinstance(op, Crop | Resize)
        else isinstance(op, SpatialOp)
        for op in all_ops(ops)
    )


def _is_row_list(value: Any) -> bool:
    # A short tuple is likelier a size, a colour or a box.
    return type(value) is list or (type(value) is tuple and len(value) > 4)


def _lists_around(item: Item, references: Sequence[Reference], is_batch: bool) -> list[Path]:
    """Lists that hold no clip, and that are not a batch's entry for each of its clips."""
    found = [*item.others, *item.targets]
    holders = dict.fromkeys(leaf.path[:depth] for leaf in found for depth in range(len(leaf.path)))
    return [
        path
        for path in holders
        if _is_row_list(holder := item.nodes[path])
        and not any(reference.path[: len(path)] == path for reference in references)
        and not (is_batch and len(holder) == len(references[0].specs))
    ]
