"""Masks and maps: targets that are pictures, and move on the clip's own backends."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch

from clipaug.io.lazy import LazyClip
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.geometry import Geometry
from clipaug.plan.ops import Op
from clipaug.plan.spec import DTYPES, dtype_name
from clipaug.targets.base import Resampler, Target, as_tensor, from_frames

# A value of any dtype moves exactly as several small channels, which kernels know. By its size:
_LANES = {1: torch.uint8, 2: torch.uint16, 4: torch.uint8, 8: torch.uint16}


def plane_ops(
    route: Sequence[Op], blends: bool, fill: Callable[[float | None], tuple[float, ...]]
) -> tuple[Op, ...]:
    """A route's ops for a picture. `fill` gets what an op says for masks."""
    own: list[Op] = []
    for op in route:
        if isinstance(op, ops.EachFrame):
            own.append(ops.EachFrame(tuple(plane_ops(each, blends, fill) for each in op.chains)))
        elif isinstance(op, ops.Resize):
            own.append(ops.Resize(*op[:2], "bilinear" if blends else "nearest-exact", False))
        elif isinstance(op, ops.Pad):
            own.append(op._replace(fill=fill(op.mask_fill)))
        elif isinstance(op, ops.Affine | ops.Perspective | ops.Elastic):
            filter = "bilinear" if blends else "nearest"
            own.append(op._replace(interpolation=filter, fill=fill(op.mask_fill), damped=False))
        elif isinstance(op, ops.Crop | ops.Flip | ops.PickFrames):
            own.append(op)
    return tuple(own)


def _fits(value: float, dtype: torch.dtype) -> bool:
    if dtype.is_floating_point:
        return True
    least, most = (
        (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )
    return least <= value <= most and value == int(value)


@lru_cache(maxsize=256)
def _in_lanes(value: float, dtype: torch.dtype) -> tuple[float, ...]:
    if not _fits(value, dtype):
        raise InputError(f"a fill of {value} does not fit its dtype, {dtype_name(dtype)}.")
    if dtype is torch.bfloat16:  # which NumPy lacks: the upper half of a float32
        return (int(np.float32(value).view(np.uint32)) >> 16,)
    lanes = np.array([value], dtype_name(dtype)).view(dtype_name(_LANES[dtype.itemsize]))
    return tuple(lanes.tolist())


def exact_ops(
    route: Sequence[Op], fill: Callable[[float | None], float], dtype: torch.dtype
) -> tuple[Op, ...]:
    """As `plane_ops`, for `moved_exactly`."""
    return plane_ops(route, False, lambda for_masks: _in_lanes(fill(for_masks), dtype))


def moved_exactly(
    clips: Sequence[torch.Tensor], chains: Sequence[Sequence[Op]], resample: Resampler
) -> torch.Tensor:
    """A batch from clips of (T, N, H, W), with every bit of each value kept."""
    dtype, count = clips[0].dtype, clips[0].shape[1]
    lane = _LANES[dtype.itemsize]
    if lane.itemsize == dtype.itemsize:
        return resample([clip.view(lane) for clip in clips], chains, "TCHW").view(dtype)
    # The lanes take the place of channels, so each plane goes as a clip of its own.
    each = [own.movedim(-1, 1) for clip in clips for own in clip[..., None].view(lane).unbind(1)]
    moved = resample(each, [chain for chain in chains for _ in range(count)], "THWC").view(dtype)
    return moved.view(-1, count, *moved.shape[1:-1]).transpose(1, 2).contiguous()


Planes = TypeVar("Planes", bound="_Planes")


class _Planes(Target):
    data: Any  # a tensor, or a lazy clip
    fill: float

    def _take(self, data: Any, fill: float) -> None:
        owner = type(self).__name__
        if isinstance(data, list) and data and isinstance(data[0], LazyClip):
            raise ValueError(f"{owner}: got a list of lazy clips. Wrap each on its own.")
        if isinstance(data, LazyClip) and not data.is_mask:
            raise ValueError(f"{owner}: {data!r} gives colours. Open it with mask=True.")
        if isinstance(data, list) and {getattr(frame, "ndim", 0) for frame in data} == {3}:
            data, _ = from_frames(owner, "data", data)  # each may have its own number of objects
        self.data = data if isinstance(data, LazyClip) else as_tensor(owner, "data", data)
        if not 2 <= len(self._shape) <= 5 or getattr(self.data, "is_complex", bool)():
            raise ValueError(
                f"{owner}: data must be real, with shape (T, H, W) or (T, N, H, W), got "
                f"{self._shape}."
            )
        if not isinstance(fill, numbers.Real):
            raise TypeError(f"{owner}: fill must be one number, got {fill!r}.")
        self.fill = fill

    @property
    def _shape(self) -> tuple[int, ...]:
        if isinstance(self.data, LazyClip):
            return self.data.spec.num_frames, *self.data.spec.size
        return super()._shape

    @property
    def _size(self) -> tuple[int, ...]:
        return self._shape[-2:]

    def _check(self, frames: int) -> None:
        if len(self._shape) > 4:
            raise InputError(f"its shape {self._shape} has too many axes for one clip.")
        super()._check(frames)

    @property
    def _blends(self) -> bool:
        return False

    def _fill(self, for_masks: float | None) -> float:
        return self.fill

    def _read(self: Planes, route: Geometry) -> tuple[Planes, Geometry]:
        if not isinstance(self.data, LazyClip):
            return self, route
        return self._with(data=self.data.read(route.frames)), route.after_picking()

    def _follow(self: Planes, route: Geometry, resample: Resampler) -> Planes:
        own, route = self._read(route)
        return own._with(data=own._moved([own], [route], resample)[0])

    @classmethod
    def _follow_batch(
        cls: type[Planes], items: Sequence[Planes], routes: Sequence[Geometry], resample: Resampler
    ) -> Planes | list[Planes]:
        read = list(map(cls._read, items, routes))
        items, routes = [own for own, _ in read], [way for _, way in read]
        kinds = {
            (own.data.dtype, own.data.device, own._shape[1:-2], own._blends, own.fill, way.output)
            for own, way in zip(items, routes, strict=True)
        }
        if len(kinds) > 1:
            return super()._follow_batch(items, routes, resample)
        return items[0]._with(data=cls._moved(items, routes, resample))

    @staticmethod
    def _moved(
        items: Sequence[_Planes], routes: Sequence[Geometry], resample: Resampler
    ) -> torch.Tensor:
        """As one batch, so that a GPU's launches do not grow with it."""
        first, output = items[0], routes[0].output
        dtype, planes = first.data.dtype, first._shape[1:-2]
        shape = (len(items), output.num_frames, *planes, *output.size)
        if 0 in shape:
            empty: torch.Tensor = first.data.new_empty(shape)
            return empty
        clips = [item.data if planes else item.data[:, None] for item in items]
        if first._blends:
            chains = [plane_ops(route.ops, True, lambda _: (first.fill,)) for route in routes]
            return resample(clips, chains, "TCHW").view(shape)
        chains = [
            exact_ops(route.ops, item._fill, dtype)
            for item, route in zip(items, routes, strict=True)
        ]
        return moved_exactly(clips, chains, resample).view(shape)


class Mask(_Planes):
    """Segmentation masks: ids as (T, H, W), or a plane for each object as (T, N, H, W).

    Values and dtype stay exactly as they are. Where the picture has a constant border, the mask
    has `fill`, or else what the step says for masks, or 0. `data` may also be a list of frames,
    or a folder from `ca.open(..., mask=True)`.
    """

    def __init__(self, data: Any, fill: float | None = None) -> None:
        self._take(data, 0 if fill is None else fill)
        self._has_own_fill = fill is not None

    def _details(self) -> list[str]:
        return [f"fill={self.fill}"] if self.fill else []

    def _fill(self, for_masks: float | None) -> float:
        return self.fill if for_masks is None or self._has_own_fill else for_masks

    def _converted(self, route: Geometry) -> Mask:
        dtypes = [op.dtype for op in route.ops if type(op) is ops.MaskDtype]
        return self._with(data=self.data.to(dtypes[-1])) if dtypes else self


class Map(_Planes):
    """Values that move with the picture and are never recoloured or rescaled, such as depth.

    The shape is (T, H, W) or (T, C, H, W). "nearest" `interpolation` invents no value at an
    object's edge, and "bilinear" is smooth. Where the picture has a constant border, it is `fill`.
    """

    def __init__(self, data: Any, fill: float = 0, *, interpolation: str = "nearest") -> None:
        self._take(data, fill)
        if interpolation not in ("nearest", "bilinear"):
            raise ValueError(
                f"Map: interpolation must be 'nearest' or 'bilinear', got {interpolation!r}."
            )
        self.interpolation = interpolation
        dtype = getattr(self.data, "dtype", torch.uint8)
        if self._blends and not (dtype in DTYPES and math.isfinite(fill)):
            raise ValueError(
                "Map: bilinear interpolation needs floats, uint8 or uint16, and a finite fill. Got "
                f"{dtype_name(dtype)} and {fill}."
            )

    @property
    def _blends(self) -> bool:
        return self.interpolation == "bilinear"
