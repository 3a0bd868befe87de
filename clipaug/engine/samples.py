"""Finding the clip in a dict, tuple, dataclass or list, and putting the result in its place."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate

from clipaug.engine.forms import tv_tensors
from clipaug.engine.reading import Unreadable, rank_of
from clipaug.io.lazy import LazyClip

Path = tuple[Any, ...]

_ACCEPTED = (
    "a tensor or array of rank 3 to 5, a PIL image, or a list of frames or of clips, "
    "alone or inside a dict, tuple or dataclass"
)


class Unpacked(NamedTuple):
    pictures: Any  # one clip, image or batch
    repack: Callable[[Any], Any]
    # For each sample, its other leaves.
    others: Sequence[list[tuple[Path, Any]]] = ()


def unpack(sample: Any, layout: str | None) -> Unpacked:
    if type(sample) is torch.Tensor or type(sample) is np.ndarray:
        return Unpacked(sample, lambda result: result)
    if type(sample) is list and sample and all(map(_is_whole_sample, sample)):
        return _unpack_batch(sample, layout)
    path, pictures = _find_clip(sample, layout)
    return Unpacked(
        pictures, lambda result: _replaced(sample, path, result), [_others(sample, path)]
    )


def _others(sample: Any, clip: Path) -> list[tuple[Path, Any]]:
    return [(path, leaf) for path, leaf in _leaves(sample, ()) if path != clip]


def with_leaf_replaced(sample: Any, old: Any, new: Any) -> Any:
    paths = [path for path, leaf in _leaves(sample, ()) if leaf is old]
    if not paths:
        raise Unreadable("labels_getter must return one of the sample's own tensors, not a copy.")
    for path in paths:
        sample = _replaced(sample, path, new)
    return sample


def check_no_series(unpacked: Unpacked, lengths: Sequence[int], rank: int, labels: Any) -> None:
    """For a call that picks frames: an array with a row for each frame would be left behind."""
    time = int(rank == 5 and not isinstance(unpacked.pictures, list))
    for others, length in zip(unpacked.others, lengths, strict=False):
        for path, leaf in others:
            is_array = isinstance(leaf, torch.Tensor | np.ndarray) and leaf is not labels
            if is_array and length > 1 and tuple(leaf.shape[time : time + 1]) == (length,):
                raise Unreadable(
                    f"{_name(path)} of shape {tuple(leaf.shape)} has a row for each of the clip's "
                    f"{length} frames, and would no longer match them. Take it out of the sample, "
                    "and index it with the plan's frames."
                )


def collate(values: list[Any]) -> Any:
    """As torch's default collation, but what cannot be stacked stays a list."""
    fields = [_fields(value) for value in values]
    if fields[0] and all(own is not None and own.keys() == fields[0].keys() for own in fields):
        merged = {key: collate([own[key] for own in fields if own]) for key in fields[0]}
        return _with_fields(values[0], merged)
    try:
        return default_collate(values)
    except (TypeError, RuntimeError, KeyError):
        return values


def _is_whole_sample(value: Any) -> bool:
    return rank_of(value) is None and any(_is_picture(leaf) for _, leaf in _leaves(value, ()))


def _unpack_batch(samples: list[Any], layout: str | None) -> Unpacked:
    paths, clips = zip(*(_find_clip(sample, layout) for sample in samples), strict=True)
    for index, (path, clip) in enumerate(zip(paths, clips, strict=True)):
        if path != paths[0] or rank_of(clip) != 4:
            raise Unreadable(
                f"each sample of a batch needs one clip (rank 4) at {_name(paths[0])}, but "
                f"sample {index} has pictures of rank {rank_of(clip)} at {_name(path)}."
            )

    def repack(result: Any) -> Any:
        others = [_replaced(sample, paths[0], 0) for sample in samples]
        return _replaced(collate(others), paths[0], result)

    return Unpacked(list(clips), repack, [_others(sample, paths[0]) for sample in samples])


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _with_fields(value: Any, changed: Mapping[Any, Any]) -> Any:
    if isinstance(value, tuple | list):
        items = [changed.get(index, item) for index, item in enumerate(value)]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if isinstance(value, Mapping) and not isinstance(value, dict | UserDict):
        return {**value, **changed}
    clone = copy.copy(value)
    for key, item in changed.items():
        if isinstance(clone, dict | UserDict):
            clone[key] = item
        else:
            object.__setattr__(clone, key, item)
    return clone


def _replaced(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    inner = (_fields(value) or {})[path[0]]
    return _with_fields(value, {path[0]: _replaced(inner, path[1:], new)})


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    fields = None if rank_of(value) is not None else _fields(value)
    if not fields:
        yield path, value
        return
    for key, item in fields.items():
        yield from _leaves(item, (*path, key))


def _name(path: Path) -> str:
    return "input" + "".join(f"[{key!r}]" for key in path)


def _pictures_in(leaf: Any) -> list[Any]:
    if type(leaf) is list:
        return [picture for item in leaf for picture in _pictures_in(item)]
    return [leaf]


def _is_picture(leaf: Any) -> bool:
    return (rank_of(leaf) or 0) >= 3


def _is_declared(leaf: Any) -> bool:
    module = tv_tensors()
    return bool(module) and isinstance(_pictures_in(leaf)[0], module.Video | module.Image)


def _check_not_target(path: Path, leaf: Any) -> None:
    module = tv_tensors()
    for item in _pictures_in(leaf) if module else ():
        if isinstance(item, module.TVTensor) and not isinstance(item, module.Video | module.Image):
            raise Unreadable(
                f"{_name(path)} is a {type(item).__name__}. Targets are not supported, and it "
                "would no longer match the clip. Take it out of the sample, and move it with "
                "the plan's matrix."
            )


def _sides(picture: Any) -> tuple[int, ...]:
    if isinstance(picture, LazyClip):
        return picture.spec.size
    return picture.size[::-1] if isinstance(picture, Image.Image) else tuple(picture.shape)


def _frame_size(picture: Any, layout: str | None) -> tuple[int, ...]:
    if isinstance(picture, Image.Image | LazyClip):
        return _sides(picture)
    channels_last = layout == "THWC" or (layout is None and isinstance(picture, np.ndarray))
    return _sides(picture)[-3:-1] if channels_last else _sides(picture)[-2:]


def _check_frame_lists(value: Any, path: Path) -> None:
    """Sequences that are nearly the frames of a clip."""
    fields = None if rank_of(value) is not None else _fields(value)
    for key, item in (fields or {}).items():
        _check_frame_lists(item, (*path, key))
    if not fields or not isinstance(value, tuple | list) or len(value) < 3:
        return
    ranks = [rank_of(item) for item in value]
    if ranks.count(3) == len(ranks):
        raise Unreadable(f"{_name(path)} is a tuple of frames. Pass them as a list.")
    if ranks.count(3) > len(ranks) / 2 and None in ranks:
        odd = ranks.index(None)
        raise Unreadable(f"{_name((*path, odd))} is a {type(value[odd]).__name__} among frames.")
    if (
        all(
            isinstance(item, np.ndarray) and item.ndim == 2 and min(item.shape) >= 32
            for item in value
        )
        and len({item.shape for item in value}) == 1
    ):
        raise Unreadable(
            f"{_name(path)} looks like grey frames. They need a channel axis: frame[..., None]."
        )


def _find_clip(sample: Any, layout: str | None) -> tuple[Path, Any]:
    leaves = list(_leaves(sample, ()))
    for path, leaf in leaves:
        _check_not_target(path, leaf)
    if not leaves[0][0] and rank_of(sample) is not None:
        return (), sample
    _check_frame_lists(sample, ())
    arrays = [(path, leaf) for path, leaf in leaves if (rank_of(leaf) or 0) >= 2]
    pictures = [(path, leaf) for path, leaf in arrays if _is_picture(leaf)]
    if not pictures:
        raise Unreadable(f"found no frames: {_inventory(leaves)}. Pass {_ACCEPTED}.")

    def claim(found: tuple[Path, Any]) -> tuple[bool, int]:
        return _is_declared(found[1]), rank_of(found[1]) or 0

    chosen = max(pictures, key=claim)
    sizes = {_frame_size(picture, layout) for picture in _pictures_in(chosen[1])}
    for other in arrays:
        first = _pictures_in(other[1])[0]
        if other[0] != chosen[0] and (
            claim(other) >= claim(chosen)
            or isinstance(first, Image.Image)
            or not sizes.isdisjoint(pairwise(_sides(first)))
        ):
            raise Unreadable(
                f"{_name(chosen[0])} and {_name(other[0])} both look like pictures. What is the "
                "second one? It would be left behind as the clip moves. Take it out of the "
                "sample, or if it is no picture, mark the clip with tv_tensors.Video. Views take "
                "a call each."
            )
    return chosen


def _inventory(leaves: list[tuple[Path, Any]]) -> str:
    def what(leaf: Any) -> str:
        if isinstance(leaf, torch.Tensor | np.ndarray):
            return f"of shape {tuple(leaf.shape)}"
        return f"{'an empty' if _fields(leaf) is not None else 'of type'} {type(leaf).__name__}"

    named = ", ".join(f"{_name(path)} is {what(leaf)}" for path, leaf in leaves[:4])
    return named + (", and so on" if len(leaves) > 4 else "")
