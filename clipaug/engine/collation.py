"""Making one batch of several samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate

from clipaug.engine.structures import fields_of, with_fields
from clipaug.engine.unfinished import Unfinished, packed
from clipaug.targets.base import Target, as_tensor, joined
from clipaug.targets.foreign import tv_tensors


def collate(samples: Sequence[Any]) -> Any:
    """A DataLoader's `collate_fn`: as torch's own, but what cannot be stacked stays a list.

    So clips of different sizes reach a pipeline on the GPU as a list, with their masks. Boxes and
    keypoints are padded, and torchvision's wrappers keep their class.
    """
    values = list(samples)
    if not values:
        raise ValueError("collate: got no samples.")
    if isinstance(values[0], Target):
        return joined(values)
    if isinstance(values[0], Unfinished):
        return packed(values)
    if all(isinstance(value, torch.Tensor | np.ndarray) for value in values):
        return _arrays(values)
    fields = [None if _is_frames(value) else fields_of(value) for value in values]
    if fields[0] and all(own is not None and own.keys() == fields[0].keys() for own in fields):
        merged = {key: collate([own[key] for own in fields if own]) for key in fields[0]}
        return with_fields(values[0], merged)
    if any(fields_of(value) is not None for value in values):
        return values
    try:
        return default_collate(values)
    except (TypeError, RuntimeError):
        return values


def _is_frames(value: Any) -> bool:
    """Whether it is a list with a picture or with rows for each frame, which stays in one piece."""

    def is_frame(item: Any) -> bool:
        is_array = isinstance(item, torch.Tensor | np.ndarray) and 1 <= item.ndim <= 3
        return is_array or isinstance(item, Image.Image)

    is_list = type(value) is list and all(map(is_frame, value))
    return is_list and len({getattr(item, "ndim", 3) for item in value}) == 1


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
    return module.wrap(default_collate([t.as_subclass(torch.Tensor) for t in tensors]), like=first)
