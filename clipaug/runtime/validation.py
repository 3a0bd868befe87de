"""Refusing samples that would come out wrong in silence.

Those are samples with a bare value that looks as if it should move with the clip, and inputs that
are nearly a clip. Where sizes may well match by chance, one sample must not end a run, so it warns.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from PIL import Image

from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import NotAClip
from clipaug.runtime.clips import PartialBatch, ndim_of
from clipaug.runtime.tree import Leaf, Path, Tree, fields_of, name
from clipaug.targets.base import depth
from clipaug.targets.camera import SHAPES
from clipaug.targets.foreign import is_target
from clipaug.targets.series import Series

_SMALLEST_PICTURE = 32
# Coordinates cannot be told from other numbers, but their key often gives them away.
_COORDINATE_KEYS = (
    ("ca.Boxes", re.compile(r"box(es)?(_(xyxy|xywh|cxcywh))?$"), range(4, 8)),
    ("ca.Keypoints", re.compile(r"(key_?points?|kps|kpts)(_?2d)?$"), (2, *range(3, 600, 3))),
    ("ca.Keypoints", re.compile(r"(points|landmarks|joints)(_?2d)?$"), (2,)),
)
_COUNT_KEYS = re.compile(r"(^|_)(n|num|has)_")  # such as COCO's "num_keypoints"
# So does that of a picture at another scale. Masks of patches are smaller than this.
_PICTURE_KEYS, _SMALLEST_NAMED = re.compile(r"(mask|segmentation|flow|depth)s?$"), 20
_INTRINSICS_KEYS = re.compile(r"intrin|(^|[_.])ks?($|[_.\d])|cam(era)?_?mat|cam2img|lidar2img")
_TOKEN_KEYS = re.compile(r"attention|attn|token")


def as_clip_label(label: torch.Tensor) -> torch.Tensor:
    """Marks a tensor as known to describe a whole clip, whatever its length."""
    vars(label)["_is_clip_label"] = True
    return label


def pictures_in(value: Any) -> list[Any]:
    if type(value) is list:
        return [picture for item in value for picture in pictures_in(item)]
    return [value]


def _sides(picture: Any) -> tuple[int, ...]:
    if isinstance(picture, PartialBatch):
        return picture.rests[0].result.size
    if isinstance(picture, LazyClip):
        return picture.spec.size
    return picture.size[::-1] if isinstance(picture, Image.Image) else tuple(picture.shape)


def _frame_size(picture: Any, layout: str | None) -> tuple[int, ...]:
    if isinstance(picture, Image.Image | LazyClip | PartialBatch):
        return _sides(picture)
    channels_last = layout in ("THWC", "BHWC") or (
        layout is None and isinstance(picture, np.ndarray)
    )
    return _sides(picture)[-3:-1] if channels_last else _sides(picture)[-2:]


def _batch_size(clip: Any) -> int | None:
    if ndim_of(clip) != 5:
        return None
    return len(clip.rests if isinstance(clip, PartialBatch) else clip)


def check_no_strays(
    clips: Sequence[Leaf], others: Sequence[Leaf], layout: str | None, is_guess: bool
) -> None:
    """`is_guess`: the clip was only taken for one because it has the most axes."""
    for path, value, _ in others:
        if path and (len(path) > 1 or type(path[0]) is not int):  # only a key gives them away
            _check_not_coordinates(path, value)
        if (ndim_of(value) or 0) < 2:
            continue
        sizes = {_frame_size(frame, layout) for clip in clips for frame in pictures_in(clip.value)}
        first = pictures_in(value)[0]
        sides = _sides(first)
        if first is value and sides[0] == _batch_size(clips[0].value):  # which is no height
            sides = sides[1:]
        if (
            (is_guess and ndim_of(value) == ndim_of(clips[0].value))
            or isinstance(first, Image.Image)
            or not sizes.isdisjoint(pairwise(sides))
            or _is_named_picture(path, sides[-2:], sizes)
        ):
            raise _second_picture(clips[0].path, path)


def _second_picture(clip: Path, other: Path) -> NotAClip:
    key = other[-1] if len(other) == 1 or not isinstance(other[-1], int) else other[0]
    return NotAClip(
        f"{name(clip)} and {name(other)} both look like pictures. What is the second one? It would "
        f'be left behind as the clip moves. Say so with Compose(..., keys={{{key!r}: "mask"}}), or '
        '"map", "flow" or "keep", or wrap it in ca.Mask, ca.Map, ca.Flow or ca.Keep. If both are '
        'clips, call both "clip", or wrap one at a multiple of the other\'s size in ca.Scaled.'
    )


def _is_named_picture(path: Path, size: Sequence[int], sizes: set[tuple[int, ...]]) -> bool:
    key = str(path[-1]).lower()
    if len(size) < 2 or min(size) < _SMALLEST_NAMED:
        return False
    if not _PICTURE_KEYS.search(key) or _TOKEN_KEYS.search(key):
        return False
    return any(abs(size[0] * width / (size[1] * height) - 1) < 0.1 for height, width in sizes)


def _check_not_coordinates(path: Path, value: Any) -> None:
    named = [at for at, key in enumerate(path) if isinstance(key, str)]
    if not named or not isinstance(value, torch.Tensor | np.ndarray | int | float):
        return
    key, is_in_list = path[named[-1]].lower(), isinstance(path[-1], int)
    width = np.shape(value)[-1] if depth(value) else path[-1] + 1 if is_in_list else 0
    for wrapper, pattern, widths in _COORDINATE_KEYS:
        if width in widths and pattern.search(key) and not _COUNT_KEYS.search(key):
            raise NotAClip(
                f"{name(path[: named[-1] + 1])} looks like coordinates, and would be left behind "
                f"as the clip moves. Wrap it in {wrapper}, or in ca.Keep if it is to stay."
            )


def is_intrinsics(path: Path, value: Any) -> bool:
    """By its key and shape. If it is nested lists, the number at [2][2] stands for it."""
    if isinstance(value, torch.Tensor | np.ndarray):
        is_matrix = value.shape[-2:] in SHAPES
    else:
        is_matrix = type(value) in (int, float) and path[-2:] == (2, 2)
    names = [key for key in path if isinstance(key, str)] if is_matrix else []
    return bool(names and _INTRINSICS_KEYS.search(names[-1].lower()))


def stale_intrinsics(path: Path) -> NotAClip:
    last = max(at for at, key in enumerate(path) if isinstance(key, str))
    return NotAClip(
        f"{name(path[: last + 1])} looks like a camera's intrinsics, and would be left behind as "
        "the picture moves. Wrap it in ca.Camera, or in ca.Keep if it is to stay."
    )


def check_hides_nothing(found: Leaf) -> None:
    """Targets cannot be reached inside a `Series` or an object of an unknown class."""
    path, value, kind = found
    if isinstance(value, Series) or kind == "series":
        inside = value.data if isinstance(value, Series) else value
        if (
            not isinstance(inside, list)
            or not inside
            or (fields_of(inside[0]) is None and not is_target(inside[0]))
        ):
            return
        for inner, leaf, _ in Tree(inside).leaves:
            inner = (*path, *inner)
            if is_target(leaf):
                raise NotAClip(
                    f"{name(inner)} is inside a Series, which follows in time only. Give each kind "
                    "of target for all frames at once, as in ca.Boxes([frame_0, frame_1, ...])."
                )
            _check_not_coordinates(inner, leaf)
    elif (
        kind is None
        and not is_target(value)
        and any(map(is_target, getattr(value, "__dict__", {}).values()))
    ):
        raise NotAClip(
            f"{name(path)} is a {type(value).__name__}, whose targets would be left behind. Make "
            "it a dict or a dataclass."
        )


def check_no_map(clip: Path, path: Path, value: Any, frames: int, time: int) -> None:
    """Pictures of another size, one for each frame. `time` is the axis that frames would be on."""
    shape = value.shape if isinstance(value, torch.Tensor | np.ndarray) else ()
    if len(shape) > time + 2 and shape[time] == frames and min(shape[-2:]) >= _SMALLEST_PICTURE:
        if frames > 1:
            raise _second_picture(clip, path)
        # A spectrogram's one channel matches every video of one frame.
        warnings.warn(str(_second_picture(clip, path)), stacklevel=2)


def check_no_series(path: Path, value: Any, frames: int, time: int) -> None:
    """For a call that picks frames: anything with a row for each frame would be left behind."""
    if isinstance(value, torch.Tensor | np.ndarray):
        rows, what = tuple(value.shape[time : time + 1]), f" of shape {tuple(value.shape)}"
    else:
        rows, what = (len(value),) if type(value) in (list, tuple) and not time else (), ""
    if frames < 2 or rows != (frames,) or getattr(value, "_is_clip_label", False):
        return
    if not _is_flat(value, time):
        raise NotAClip(
            f"{name(path)}{what} has a row for each of the clip's {frames} frames, and would no "
            "longer match them. Wrap it in ca.Series, or in ca.Keep if it is to stay. Boxes for "
            "each frame go in one ca.Boxes."
        )
    warnings.warn(  # without the length, so that Python shows it once
        f"{name(path)} has as many values as the clip has frames, and stays as it is while frames "
        "are picked. If it has one for each frame, wrap it in ca.Series. If the lengths match by "
        "chance, wrap it in ca.Keep.",
        stacklevel=2,
    )


def _is_flat(value: Any, time: int) -> bool:
    """Whether its rows are single numbers or words, as tokens and class scores are."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return value.ndim == time + 1
    return all(np.isscalar(item) or getattr(item, "ndim", None) == 0 for item in value)


def check_frame_lists(tree: Tree, declared: Container[Any]) -> None:
    """Refuse sequences that are nearly the frames of a clip."""
    for path in tree.branches:
        value = tree.nodes[path]
        if not isinstance(value, (tuple, list)) or len(value) < 3 or any(map(is_target, value)):
            continue
        if not any(key in declared for key in (*path, *range(len(value)))):
            _check_not_frames(path, value)


def _check_not_frames(path: Path, value: Sequence[Any]) -> None:
    ndims = [ndim_of(item) for item in value]
    if ndims.count(3) == len(ndims):
        raise NotAClip(f"{name(path)} is a tuple of frames. Pass them as a list.")
    if ndims.count(3) > len(ndims) / 2 and None in ndims:
        odd = ndims.index(None)
        raise NotAClip(f"{name((*path, odd))} is a {type(value[odd]).__name__} among frames.")
    shapes = {item.shape if isinstance(item, np.ndarray) else () for item in value}
    if len(shapes) == 1 and len(shape := shapes.pop()) == 2 and min(shape) >= _SMALLEST_PICTURE:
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
