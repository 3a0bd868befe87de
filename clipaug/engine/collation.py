"""Making one batch of several samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from clipaug.engine.eager import eager
from clipaug.engine.reading import rank_of
from clipaug.engine.structures import fields_of, is_pictures, leaves, with_fields
from clipaug.engine.unfinished import Unfinished, packed
from clipaug.targets.base import Target, as_tensor, joined, tv_tensors, unwrapped


@eager
def collate(samples: Sequence[Any]) -> Any:
    """A DataLoader's `collate_fn`: as torch's own, but what cannot be stacked stays a list.

    So clips of different sizes reach a pipeline on the GPU as a list, with their masks. Boxes and
    keypoints are padded, torchvision's wrappers keep their class, and the batch always comes first.
    """
    values = list(samples)
    if not values:
        raise ValueError("collate: got no samples.")
    is_record = type(values[0]) is list and rank_of(values[0]) is None  # such as [input, label]
    return _by_field(values) if is_record else _collated(values)


def _collated(values: list[Any]) -> Any:
    if isinstance(values[0], Target):
        return joined(values)
    if isinstance(values[0], Unfinished):
        return packed(values)
    if all(isinstance(value, torch.Tensor | np.ndarray) for value in values):
        return _arrays(values)
    if type(values[0]) is list and not _holds_clips(values[0]):
        return _lists(values)
    if any(fields_of(value) is not None for value in values):
        return _by_field(values)
    try:
        return default_collate(values)
    except (TypeError, RuntimeError):
        return values


def _by_field(values: list[Any]) -> Any:
    fields = [fields_of(value) for value in values]
    if not fields[0] or any(own is None or own.keys() != fields[0].keys() for own in fields):
        return values
    merged = {key: _collated([own[key] for own in fields if own]) for key in fields[0]}
    return with_fields(values[0], merged)


def _holds_clips(value: list[Any]) -> bool:
    return any(
        is_pictures(leaf) and (rank_of(leaf) or 0) > 3 for item in value for _, leaf in leaves(item)
    )


def _lists(values: list[Any]) -> Any:
    """Each stays in one piece. torch would put their frames or objects in front of the batch."""
    if all(
        type(own) is list and own and all(type(n) in (int, float, bool) for n in own)
        for own in values
    ):
        return torch.tensor(values) if len(set(map(len, values))) == 1 else values
    return values


def _arrays(values: list[Any]) -> Any:
    try:
        tensors = [v if torch.is_tensor(v) else as_tensor("collate", "it", v) for v in values]
    except ValueError:  # strings or objects
        return values
    first, module = tensors[0], tv_tensors()
    is_wrapped = module and isinstance(first, module.TVTensor)
    kinds = {(type(t), t.shape, t.device, getattr(t, "canvas_size", None)) for t in tensors}
    if len(kinds) > 1 or (is_wrapped and isinstance(first, module.BoundingBoxes)):
        return tensors
    if not is_wrapped:
        return default_collate(tensors)
    return module.wrap(default_collate(list(map(unwrapped, tensors))), like=first)
