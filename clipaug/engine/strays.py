"""Refusing bare values that look as if they should have moved with the clip."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL import Image

from clipaug.engine.reading import Unreadable, rank_of
from clipaug.engine.structures import Path, fields_of, is_pictures, name
from clipaug.engine.unfinished import Unfinished
from clipaug.io.lazy import LazyClip
from clipaug.targets.foreign import is_target
from clipaug.targets.ragged import depth

Found = tuple[Path, Any]

_SMALLEST_PICTURE = 32
# Coordinates cannot be told from other numbers, but their key often gives them away.
_COORDINATE_KEYS = {
    "ca.Boxes": (re.compile(r"box(es)?(_(xyxy|xywh|cxcywh))?$"), (4,)),
    "ca.Keypoints": (re.compile(r"(key_?points?|kps|kpts|landmarks|joints)(_?2d)?$"), (2, 3)),
}


def pictures_in(value: Any) -> list[Any]:
    if type(value) is list:
        return [picture for item in value for picture in pictures_in(item)]
    return [value]


def _sides(picture: Any) -> tuple[int, ...]:
    if isinstance(picture, Unfinished):
        return picture.rests[0].result.size
    if isinstance(picture, LazyClip):
        return picture.spec.size
    return picture.size[::-1] if isinstance(picture, Image.Image) else tuple(picture.shape)


def _frame_size(picture: Any, layout: str | None) -> tuple[int, ...]:
    if isinstance(picture, Image.Image | LazyClip | Unfinished):
        return _sides(picture)
    channels_last = layout == "THWC" or (layout is None and isinstance(picture, np.ndarray))
    return _sides(picture)[-3:-1] if channels_last else _sides(picture)[-2:]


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
        raise Unreadable(f"{name(path)} is a tuple of frames. Pass them as a list.")
    if ranks.count(3) > len(ranks) / 2 and None in ranks:
        odd = ranks.index(None)
        raise Unreadable(f"{name((*path, odd))} is a {type(value[odd]).__name__} among frames.")
    shapes = {item.shape if isinstance(item, np.ndarray) else () for item in value}
    if len(shapes) == 1 and len(shape := shapes.pop()) == 2 and min(shape) >= _SMALLEST_PICTURE:
        raise Unreadable(
            f"{name(path)} looks like grey frames. They need a channel axis: frame[..., None]. If "
            "they are masks, wrap them in ca.Mask."
        )


def check_no_strays(
    clips: Sequence[Found], others: Sequence[Found], layout: str | None, is_guess: bool
) -> None:
    """`is_guess`: the clip was only taken for one because it has the highest rank."""
    if not others:
        return
    sizes = {_frame_size(own, layout) for _, clip in clips for own in pictures_in(clip)}
    rank = rank_of(clips[0][1]) or 0
    for path, value in others:
        _check_not_coordinates(path, value)
        if (rank_of(value) or 0) < 2:
            continue
        first = pictures_in(value)[0]
        if (
            (is_guess and rank_of(value) == rank)
            or isinstance(first, Image.Image)
            or not sizes.isdisjoint(pairwise(_sides(first)))
        ):
            raise _second_picture(clips[0][0], path)


def _second_picture(clip: Path, other: Path) -> Unreadable:
    key = other[-1] if len(other) == 1 or not isinstance(other[-1], int) else other[0]
    return Unreadable(
        f"{name(clip)} and {name(other)} both look like pictures. What is the second one? It would "
        f'be left behind as the clip moves. Say so with Compose(..., keys={{{key!r}: "mask"}}), or '
        '"map", "flow" or "keep", or wrap it in ca.Mask, ca.Map, ca.Flow or ca.Keep. If both are '
        'clips, call both "clip".'
    )


def _check_not_coordinates(path: Path, value: Any) -> None:
    named = [at for at, key in enumerate(path) if isinstance(key, str)]
    if not named or not isinstance(value, torch.Tensor | np.ndarray | int | float):
        return
    key, inner = path[named[-1]], len(path) - 1 - named[-1]
    for wrapper, (pattern, widths) in _COORDINATE_KEYS.items():
        if depth(value):
            fits = depth(value) + inner > 1 and np.shape(value)[-1] in widths
        else:  # a number in nested lists
            fits = inner > 1 and path[-1] + 1 == widths[0]
        if fits and pattern.search(key.lower()):
            raise Unreadable(
                f"{name(path[: named[-1] + 1])} looks like coordinates, and would be left behind "
                f"as the clip moves. Wrap it in {wrapper}, or in ca.Keep if it is to stay."
            )


def check_no_map(clip: Path, path: Path, value: Any, frames: int, time: int) -> None:
    """Pictures of another size, one for each frame. `time` is the axis that frames would be on."""
    shape = value.shape if isinstance(value, torch.Tensor | np.ndarray) else ()
    if len(shape) > time + 2 and shape[time] == frames and min(shape[-2:]) >= _SMALLEST_PICTURE:
        raise _second_picture(clip, path)


def check_no_series(path: Path, value: Any, frames: int, time: int) -> None:
    """For a call that picks frames: anything with a row for each frame would be left behind."""
    if isinstance(value, torch.Tensor | np.ndarray):
        rows, what = tuple(value.shape[time : time + 1]), f" of shape {tuple(value.shape)}"
    else:
        rows, what = (len(value),) if type(value) is list and not time else (), ""
    if frames > 1 and rows == (frames,):
        raise Unreadable(
            f"{name(path)}{what} has a row for each of the clip's {frames} frames, and would no "
            "longer match them. Wrap it in ca.Series, or in ca.Keep if it is to stay. Boxes for "
            "each frame go in one ca.Boxes."
        )


def inventory(found: Sequence[Any]) -> str:
    def what(leaf: Any) -> str:
        if isinstance(leaf, torch.Tensor | np.ndarray) and not is_target(leaf):
            return f"of shape {tuple(leaf.shape)}"
        is_empty = fields_of(leaf) is not None and not fields_of(leaf)
        return f"{'an empty' if is_empty else 'of type'} {type(leaf).__name__}"

    named = ", ".join(f"{name(path)} is {what(leaf)}" for path, leaf, *_ in found[:4])
    return named + (", and so on" if len(found) > 4 else "")
