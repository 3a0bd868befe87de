"""Mixing a batch's labels as its clips were mixed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from clipaug.engine.structures import with_leaf_replaced
from clipaug.plan.errors import InputError
from clipaug.plan.ops import Mix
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


def _soft(labels: torch.Tensor, mix: Mix, clips: int) -> torch.Tensor:
    classes = mix.num_classes
    if labels.ndim not in (1, 2) or len(labels) != clips:
        raise InputError(
            f"labels must have shape ({clips},) or ({clips}, classes), got {tuple(labels.shape)}."
        )
    if labels.ndim == 2:
        if classes not in (None, labels.shape[1]):
            raise InputError(f"num_classes is {classes}, but the labels have {labels.shape[1]}.")
        return labels if labels.is_floating_point() else labels.float()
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


def with_mixed_labels(sample: Any, mix: Mix, clips: int) -> Any:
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
    return with_leaf_replaced(
        sample, found, mixed.numpy() if isinstance(given, np.ndarray) else mixed
    )
