"""What all targets have in common, and the helpers that read and pad their data."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch

from clipaug.backends.stacking import stacked
from clipaug.compat import register_collation
from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.ops import EachFrame, Op, PickFrames
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import with_length

Self = TypeVar("Self", bound="Target")
# Runs each chain of ops on its clip, (T, C, H, W). Returns the batch in the given layout.
Resampler = Callable[[Sequence[torch.Tensor], Sequence[Sequence[Op]], str], torch.Tensor]
# Data with this many axes has no time axis, and applies to all frames.
_STILL_NDIM = 2

Pairs = tuple[tuple[Any, Any], ...]


def tv_tensors() -> Any:
    """Return `torchvision.tv_tensors` if it is already imported, or else None.

    Importing it here would take a second and load Triton.
    """
    return sys.modules.get("torchvision.tv_tensors")


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """Return a torchvision `TVTensor` as a plain tensor."""
    module = tv_tensors()
    is_wrapped = module and isinstance(tensor, module.TVTensor)
    return tensor.as_subclass(torch.Tensor) if is_wrapped else tensor


def plain(value: Any) -> Any:
    """Convert NumPy and torch values to Python numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


class Target:
    """Data that belongs to a clip. Its tensors share their leading axes: batch, then time."""

    data: Any
    _is_spatial: ClassVar[bool] = True
    _most_axes: ClassVar[int | None] = None  # for one clip

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("clipaug.") and not cls.__name__.startswith("_"):
            cls.__module__ = "clipaug"  # so that pickles do not depend on which file it is in
            register_collation(cls, lambda items, collate_fn_map: joined(items))

    def _with(self: Self, **attributes: Any) -> Self:
        """Return a shallow copy with these attributes replaced."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **attributes)
        return copy

    def _map(self: Self, change: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        """Return a copy with `change` applied to every tensor."""
        return self._with(**_mapped(vars(self), change))

    def to(self: Self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """Move this target's tensors to a device.

        Args:
            device: Where to put them, such as "cuda" or a `torch.device`.
            non_blocking: Whether a copy from pinned memory may return before it has finished.

        Returns:
            A new target of the same class.
        """
        device = torch.device(device)
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self: Self) -> Self:
        """Copy this target's tensors to pinned memory, from which uploads to a GPU are faster.

        A `DataLoader` with `pin_memory=True` calls this for you.

        Returns:
            A new target of the same class.
        """
        return self._map(torch.Tensor.pin_memory)

    def __repr__(self) -> str:
        data = self.data
        is_tensor = isinstance(data, torch.Tensor) and data.ndim > 0
        text = f"shape={tuple(data.shape)}, dtype={data.dtype}" if is_tensor else repr(data)
        return f"{type(self).__name__}({', '.join([text, *self._details()])})"

    def _details(self) -> list[str]:
        return []

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def _size(self) -> tuple[int, ...] | None:
        """The (height, width) of the frames that the target is for, if its data shows that."""
        return None

    def _member(self: Self, index: int) -> Self:
        """Return the target of one clip of a batch."""
        return self._map(lambda tensor: tensor[index])

    def _timed(self: Self, geometry: Geometry, for_image: bool) -> tuple[Self, Geometry, bool]:
        """Give the target a time axis if it has none.

        Returns the target, the geometry for it to follow, and whether to drop that axis from the
        result.
        """
        if not for_image and len(self._shape) != _STILL_NDIM:
            return self, geometry, False
        timed = self._map(lambda tensor: tensor[None])
        if for_image:
            return timed, geometry, len(geometry.frames) == 1
        if geometry.holds(EachFrame):
            raise InputError(
                "it has no time axis, and the frames move in different ways. Give it for each "
                "frame, as ca.Boxes, ca.Keypoints or ca.Mask."
            )
        rows = self._shape[0] if self._size is None else None
        if rows == geometry.source.num_frames > 1 and geometry.holds(PickFrames):
            raise InputError(
                "it has no time axis, but as many rows as the clip has frames. If it is one "
                "object on each frame, pass data[:, None]. If all rows hold for all frames, "
                f"repeat them to ({rows}, {rows}, ...)."
            )
        still_ops = tuple(op for op in geometry.ops if type(op) is not PickFrames)
        return timed, Geometry(with_length(geometry.source, 1), still_ops), True

    def _beside(self: Self, clip: LazyClip) -> Self:
        """Return the target, with what it needs to know of its clip's times."""
        return self

    def _check(self, frames: int) -> None:
        """Raise unless the shape fits one clip of this many frames."""
        if self._most_axes and len(self._shape) > self._most_axes:
            raise InputError(f"its shape {self._shape} has too many axes for one clip.")
        if self._shape[:1] != (frames,):
            raise InputError(
                f"its shape {self._shape} does not start with the clip's {frames} frames. "
                "Give an entry for each frame, or cut the clip to the frames that have one."
            )

    def _follow(self: Self, geometry: Geometry, resample: Resampler) -> Self:
        """Move one clip's target through `geometry`. The target must have a time axis."""
        raise NotImplementedError

    def _converted(self: Self, geometry: Geometry) -> Self:
        """Convert a moved target to the dtype that `geometry` asks for."""
        return self

    @classmethod
    def _follow_batch(
        cls: type[Self], items: Sequence[Self], geometries: Sequence[Geometry], resample: Resampler
    ) -> Self | list[Self]:
        """Move each clip's target through its geometry, and stack the results if possible."""
        return joined(
            [
                item._follow(geometry, resample)
                for item, geometry in zip(items, geometries, strict=True)
            ]
        )

    @classmethod
    def _evened(cls: type[Self], items: Sequence[Self]) -> Sequence[Self]:
        """Prepare targets for stacking, such as by padding them to the same number of objects."""
        return items


def _mapped(values: dict[Any, Any], change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    def apply(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return change(value)
        return _mapped(value, change) if type(value) is dict else value

    return {name: apply(value) for name, value in values.items()}


class _Unstackable(Exception):
    """The targets differ in type, shape or settings."""


def _stacked(values: Sequence[Any]) -> Any:
    first = values[0]
    if any(type(value) is not type(first) for value in values):
        raise _Unstackable
    if isinstance(first, torch.Tensor):
        if len({(value.shape, value.dtype, value.device) for value in values}) > 1:
            raise _Unstackable
        return torch.stack(list(values)) if (batch := stacked(values)) is None else batch
    if isinstance(first, dict) and all(value.keys() == first.keys() for value in values):
        return {name: _stacked([value[name] for value in values]) for name in first}
    # Values are compared by repr, since a map's fill may be NaN, which is unequal to itself.
    if isinstance(first, dict | list | LazyClip) or len({repr(value) for value in values}) > 1:
        raise _Unstackable
    return first


def joined(items: Sequence[Self]) -> Self | list[Self]:
    """Stack the targets of a batch's clips into one. Return a list if they do not stack."""
    kind = type(items[0])
    try:
        if any(type(item) is not kind for item in items):
            raise _Unstackable
        return items[0]._with(**_stacked([vars(item) for item in kind._evened(items)]))
    except _Unstackable:
        return list(items)


def as_tensor(owner: str, name: str, value: Any) -> torch.Tensor:
    """Convert a tensor, an array, a PIL image, or a list of those or of numbers."""
    if isinstance(value, torch.Tensor):
        return unwrapped(value)
    try:
        if isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            return torch.stack([as_tensor(owner, name, item) for item in value])
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(_first_item(value), np.ndarray):
            array = array.astype(np.float32)  # as torch reads Python's floats
        if not (array.flags.writeable and array.dtype.isnative and min((0, *array.strides)) == 0):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(array)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"{owner}: {name} must hold numbers in a regular shape, such as a tensor or an array, "
            f"got a {type(value).__name__} that does not. Give names as numbers, and zeros for a "
            "frame with no annotation."
        ) from None


def _first_item(value: Any) -> Any:
    return _first_item(value[0]) if isinstance(value, list | tuple) and value else value


def runs_backwards(frames: Sequence[int] | np.ndarray) -> bool:
    return bool(frames[0] > frames[-1]) and all(a >= b for a, b in pairwise(frames))


def picked(tensor: torch.Tensor, frames: Sequence[int]) -> torch.Tensor:
    """Select `frames` along the first axis."""
    if isinstance(frames, range):
        return tensor[frames.start : frames.stop]
    if tensor.device.type == "cpu" and tensor.dtype.is_signed:
        return tensor.index_select(0, torch.tensor(frames, dtype=torch.int64, device="cpu"))
    return torch.stack([tensor[frame] for frame in frames])  # avoids uploading an index


def depth(value: Any) -> int:
    """The number of axes of an array, or of nested lists judged by their first items."""
    if isinstance(value, list | tuple):
        return 1 + (depth(value[0]) if value else 0)
    return int(getattr(value, "ndim", 0))


def filler(tensor: torch.Tensor) -> int:
    """The padding value for a field: -1 for signed integers, as no id or class is -1, else 0."""
    return -1 if tensor.dtype.is_signed and not tensor.is_floating_point() else 0


def padded(tensor: torch.Tensor, axis: int, count: int, value: int = 0) -> torch.Tensor:
    shape = list(tensor.shape)
    shape[axis] = count - shape[axis]
    return torch.cat([tensor, tensor.new_full(shape, value)], axis) if shape[axis] else tensor


def from_frames(
    owner: str, name: str, frames: Sequence[Any], *, marks_padding: bool = False
) -> tuple[torch.Tensor, list[int]]:
    """Pad each frame's (n, ...) rows into one (T, N, ...) tensor. Also return each frame's n.

    An empty frame may have any shape. With `marks_padding`, the padding is `filler`'s value.
    """
    rows = [as_tensor(owner, name, [] if frame is None else frame) for frame in frames]
    if any(row.ndim == 0 for row in rows):
        raise ValueError(f"{owner}: {name} needs a row for each object of each frame.")
    counts = [len(row) for row in rows]
    full = [row for row in rows if len(row)]
    if len({row.shape[1:] for row in full}) > 1:
        shapes = sorted({tuple(row.shape) for row in full})
        raise ValueError(f"{owner}: the frames of {name} differ past their first axis: {shapes}.")
    flat = torch.cat(full) if full else max(rows, key=lambda row: row.ndim)
    shape = (len(rows), max(counts), *flat.shape[1:])
    result = flat.new_full(shape, filler(flat) if marks_padding else 0)
    for frame, part in zip(result, flat.split(counts), strict=True):
        frame[: len(part)] = part
    return result, counts


def leading(counts: Sequence[int], device: torch.device) -> torch.Tensor:
    """A (T, N) mask that is true for the first `counts[t]` rows of frame t."""
    mask = torch.arange(max(counts), device="cpu") < torch.tensor(counts, device="cpu")[:, None]
    return mask.to(device, non_blocking=True)


def checked_pairs(
    owner: str, name: str, given: Iterable[Any], allowed: range | None = None
) -> Pairs:
    """Validate a list of pairs or a dict. A pair may be listed in both orders."""
    try:
        rows = given.items() if isinstance(given, Mapping) else plain(given)
        pairs = tuple(dict.fromkeys((a, b) for a, b in (sorted(map(plain, row)) for row in rows)))
    except (TypeError, ValueError):
        raise ValueError(f"{owner}: {name} must be a list of pairs, got {given!r}.") from None
    pairs = tuple((a, b) for a, b in pairs if a != b)
    members = [member for pair in pairs for member in pair]
    for member in members:
        if members.count(member) > 1:
            raise ValueError(f"{owner}: {name} gives {member!r} two partners.")
        if allowed is not None and member not in allowed:
            raise ValueError(
                f"{owner}: {name} must be from 0 to {len(allowed) - 1}, got {member!r}."
            )
    return pairs


def partners(pairs: Pairs) -> dict[Any, Any]:
    return {**dict(pairs), **{second: first for first, second in pairs}}
