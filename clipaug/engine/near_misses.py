"""Saying why an input that is nearly a clip is none."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import torch

from clipaug.engine.reading import NotAClip, rank_of
from clipaug.engine.strays import SMALLEST_PICTURE
from clipaug.engine.structures import Path, fields_of, is_pictures, name
from clipaug.targets.foreign import is_target


def check_frame_lists(value: Any, path: Path, declared: Container[Any]) -> None:
    """Sequences that are nearly the frames of a clip."""
    fields = None if is_pictures(value) else fields_of(value)
    for key, item in (fields or {}).items():
        if key not in declared:
            check_frame_lists(item, (*path, key), declared)
    if not fields or not isinstance(value, tuple | list) or len(value) < 3:
        return
    if any(map(is_target, value)) or any(key in declared for key in fields):
        return
    ranks = [rank_of(item) for item in value]
    if ranks.count(3) == len(ranks):
        raise NotAClip(f"{name(path)} is a tuple of frames. Pass them as a list.")
    if ranks.count(3) > len(ranks) / 2 and None in ranks:
        odd = ranks.index(None)
        raise NotAClip(f"{name((*path, odd))} is a {type(value[odd]).__name__} among frames.")
    shapes = {item.shape if isinstance(item, np.ndarray) else () for item in value}
    if len(shapes) == 1 and len(shape := shapes.pop()) == 2 and min(shape) >= SMALLEST_PICTURE:
        raise NotAClip(
            f"{name(path)} looks like grey frames. They need a channel axis: frame[..., None]. If "
            "they are masks, wrap them in ca.Mask."
        )


def inventory(found: Sequence[Any]) -> str:
    def what(leaf: Any) -> str:
        if isinstance(leaf, torch.Tensor | np.ndarray) and not is_target(leaf):
            return f"of shape {tuple(leaf.shape)}"
        is_empty = fields_of(leaf) is not None and not fields_of(leaf)
        return f"{'an empty' if is_empty else 'of type'} {type(leaf).__name__}"

    named = ", ".join(f"{name(path)} is {what(leaf)}" for path, leaf, *_ in found[:4])
    return named + (", and so on" if len(found) > 4 else "")
