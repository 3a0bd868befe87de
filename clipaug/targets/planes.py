"""Masks and maps: targets that are pictures, and move on the clip's own backends."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np
import torch

from clipaug.backends.torch.geometry import working
from clipaug.io.lazy import LazyClip
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.fusion import for_frames
from clipaug.plan.ops import Op
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import DTYPES, dtype_name, with_length
from clipaug.targets.base import Resampler, Target, as_tensor, from_frames, plain

# Kernels support few dtypes, so a value is moved as one or more "lanes": small unsigned integers
# that hold its bits. This maps the size of a value, in bytes, to the dtype of its lanes.
_LANES = {1: torch.uint8, 2: torch.uint16, 4: torch.uint8, 8: torch.uint16}
_PART_BYTES = 16 << 20
_LEAST_WEIGHT = 1e-3  # of valid values in a blend. A border has none.

_PlanesT = TypeVar("_PlanesT", bound="_Planes")


def plane_ops(
    chain: Sequence[Op], blends: bool, fill: Callable[[float | None], tuple[float, ...]]
) -> tuple[Op, ...]:
    """Rewrite a clip's geometric ops for a mask, a map or flow.

    `blends` selects bilinear over nearest. `fill` turns an op's `mask_fill` into the border's
    value.
    """
    result: list[Op] = []
    for op in chain:
        if isinstance(op, ops.EachFrame):
            result.append(ops.EachFrame(tuple(plane_ops(sub, blends, fill) for sub in op.chains)))
        elif isinstance(op, ops.SpatialOp):
            result.append(op.for_planes(blends, fill))
        elif isinstance(op, ops.PickFrames):
            result.append(op)
    return tuple(result)


def _fits(value: float, dtype: torch.dtype) -> bool:
    if dtype.is_floating_point:
        return True
    least, most = (
        (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )
    return least <= value <= most and value == int(value)


def check_fill(value: float, dtype: torch.dtype) -> None:
    if not _fits(value, dtype):
        raise InputError(f"a fill of {value} does not fit its dtype, {dtype_name(dtype)}.")


@lru_cache(maxsize=256)
def _in_lanes(value: float, dtype: torch.dtype) -> tuple[float, ...]:
    """Split a fill value of `dtype` into its lanes."""
    check_fill(value, dtype)
    if dtype is torch.bfloat16:  # NumPy lacks it, but it is the upper half of a float32
        return (int(np.float32(value).view(np.uint32)) >> 16,)
    lanes = np.array([value], dtype_name(dtype)).view(dtype_name(_LANES[dtype.itemsize]))
    return tuple(lanes.tolist())


def _exact_ops(
    chain: Sequence[Op], fill: Callable[[float | None], float], dtype: torch.dtype
) -> tuple[Op, ...]:
    """Like `plane_ops`, with fills split into lanes for `_moved_exactly`."""
    return plane_ops(chain, False, lambda mask_fill: _in_lanes(fill(mask_fill), dtype))


def _moved_exactly(
    clips: Sequence[torch.Tensor], chains: Sequence[Sequence[Op]], resample: Resampler
) -> torch.Tensor:
    """Move clips of (T, N, H, W) into one batch, keeping every bit of each value."""
    dtype, count = clips[0].dtype, clips[0].shape[1]
    lane = _LANES[dtype.itemsize]
    if lane.itemsize == dtype.itemsize:
        return resample([clip.view(lane) for clip in clips], chains, "TCHW").view(dtype)
    # The lanes take the place of channels, so each plane goes as a clip of its own.
    planes = [
        plane.movedim(-1, 1) for clip in clips for plane in clip[..., None].view(lane).unbind(1)
    ]
    moved = resample(planes, [chain for chain in chains for _ in range(count)], "THWC").view(dtype)
    return moved.view(-1, count, *moved.shape[1:-1]).transpose(1, 2).contiguous()


def _planes_of(clip: LazyClip, frames: Sequence[int]) -> torch.Tensor:
    """Frames of one channel, as (T, H, W)."""
    return clip.read(frames).view(len(frames), *clip.size)


class _Planes(Target):
    data: Any  # a tensor, or a lazy clip
    fill: float
    invalid: float | None = None
    _most_axes = 4

    def _take(self, data: Any, fill: float) -> None:
        owner = type(self).__name__
        if isinstance(data, list) and data and isinstance(data[0], LazyClip):
            raise ValueError(f"{owner}: got a list of lazy clips. Wrap each on its own.")
        if isinstance(data, LazyClip) and data.spec.channels != 1:
            raise ValueError(
                f"{owner}: {data!r} gives colours. Open it with mask=True, or "
                "depth with dtype=torch.uint16."
            )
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

    @property
    def _blends(self) -> bool:
        return False

    def _fill(self, mask_fill: float | None) -> float:
        return self.fill

    def _read(self: _PlanesT, geometry: Geometry, resample: Resampler) -> tuple[_PlanesT, Geometry]:
        """Read the needed frames of a lazy clip. Also return the geometry left to apply.

        Many large frames are moved as they are read, a few at a time.
        """
        if not isinstance(lazy := self.data, LazyClip):
            return self, geometry
        frames, geometry = geometry.frames, geometry.after_picking()
        count = max(_PART_BYTES * len(lazy) // lazy.spec.nbytes, 1)
        if len(frames) <= count:
            return self._with(data=_planes_of(lazy, frames)), geometry
        shape = len(frames), *geometry.output.size
        moved = torch.empty(shape, dtype=lazy.spec.dtype, device=lazy.device)
        for start in range(0, len(frames), count):
            places = range(len(frames))[start : start + count]
            part = self._with(data=_planes_of(lazy, [frames[place] for place in places]))
            chain = tuple([for_frames(op, places) for op in geometry.ops])
            own = Geometry(with_length(geometry.source, len(places)), chain)
            moved[start : start + count] = self._moved([part], [own], resample)[0]
        return self._with(data=moved), Geometry(geometry.output, ())

    def _follow(self: _PlanesT, geometry: Geometry, resample: Resampler) -> _PlanesT:
        loaded, geometry = self._read(geometry, resample)
        return loaded._with(data=loaded._moved([loaded], [geometry], resample)[0])

    @classmethod
    def _follow_batch(
        cls: type[_PlanesT],
        items: Sequence[_PlanesT],
        geometries: Sequence[Geometry],
        resample: Resampler,
    ) -> _PlanesT | list[_PlanesT]:
        read = [item._read(own, resample) for item, own in zip(items, geometries, strict=True)]
        items, geometries = [item for item, _ in read], [geometry for _, geometry in read]
        outputs = [geometry.output for geometry in geometries]
        kinds = {
            (
                item.data.dtype,
                item.data.device,
                item._shape[1:-2],
                item._blends,
                output,
                repr((item.fill, item.invalid)),
            )
            for item, output in zip(items, outputs, strict=True)
        }
        if len(kinds) > 1:
            return super()._follow_batch(items, geometries, resample)
        return items[0]._with(data=cls._moved(items, geometries, resample))

    @staticmethod
    def _moved(
        items: Sequence[_Planes], geometries: Sequence[Geometry], resample: Resampler
    ) -> torch.Tensor:
        """Move all items in one call, so that GPU launches do not grow with the batch."""
        first, output = items[0], geometries[0].output
        dtype, planes = first.data.dtype, first._shape[1:-2]
        shape = (len(items), output.num_frames, *planes, *output.size)
        if 0 in shape:
            empty: torch.Tensor = first.data.new_empty(shape)
            return empty
        clips = [item.data if planes else item.data[:, None] for item in items]
        if first._blends and first.invalid is None:
            chains = [
                plane_ops(geometry.ops, True, lambda _: (first.fill,)) for geometry in geometries
            ]
            return resample(clips, chains, "TCHW").view(shape)
        chains = [
            _exact_ops(geometry.ops, item._fill, dtype)
            for item, geometry in zip(items, geometries, strict=True)
        ]
        nearest = _moved_exactly(clips, chains, resample)
        if first._blends:
            return _blended_around_holes(first, clips, geometries, nearest, resample).view(shape)
        return nearest.view(shape)


def _blended_around_holes(
    planes: _Planes,
    clips: Sequence[torch.Tensor],
    geometries: Sequence[Geometry],
    nearest: torch.Tensor,
    resample: Resampler,
) -> torch.Tensor:
    """The blend of valid values over that of their weights. `nearest` says where holes stay."""

    def is_valid(values: torch.Tensor) -> torch.Tensor:
        return values.isfinite() & (values != planes.invalid)

    pairs = []
    for clip in map(working, clips):
        valid = is_valid(clip)
        pairs.append(torch.cat([clip.where(valid, 0), valid], 1))
    chains = [plane_ops(geometry.ops, True, lambda _: (0.0,)) for geometry in geometries]
    sums, weights = resample(pairs, chains, "TCHW").chunk(2, 2)
    kept = working(nearest)
    blended = torch.where(is_valid(kept) & (weights > _LEAST_WEIGHT), sums / weights, kept)
    return (blended if nearest.is_floating_point() else blended.round()).to(nearest.dtype)


class Mask(_Planes):
    """Segmentation masks for each frame of a clip, which move with the picture.

    Put them in a sample beside the clip, and they come out as a new `Mask`. A mask keeps its dtype
    and its exact values: each output pixel takes the value that lies under its centre, whatever
    interpolation the clip gets. Colour steps and erasing leave it alone.

    Args:
        data: Ids of shape (T, H, W), or a plane for each object as (T, N, H, W), whatever the
            clip's layout. It may be a tensor, an array, or a list with each frame's mask or palette
            image. Frames with fewer objects are padded with planes of zeros. It may also be a
            folder from `ca.open(folder, mask=True)`, of which only the picked frames are read. A
            batch has B in front, and an image has no T. Beside a clip, (H, W) holds for all frames,
            and so cannot follow geometry inside `PerFrame` or `Drift`.
        fill: The value that the mask gets where a step gives the picture a constant border, such
            as 255 for "ignore". It must fit the mask's dtype. If it is None, the value is what the
            step states for masks, as in `fill={ca.Mask: 255, "others": 0}`, or else 0. A step's
            plain `fill=` never reaches a mask.

    Attributes:
        data: The masks as a tensor. A folder stays a `LazyClip` until a pipeline has read it.
        fill: The border value that was given, or else 0.

    Example:
        >>> clip = torch.zeros(1, 3, 2, 2)
        >>> mask = ca.Mask(torch.tensor([[[1, 2], [3, 4]]]), fill=255)
        >>> _, mask = ca.Pad((1, 0))(clip, mask)
        >>> mask.data[0].tolist()
        [[255, 1, 2, 255], [255, 3, 4, 255]]
    """

    def __init__(self, data: Any, fill: float | None = None) -> None:
        self._take(data, 0 if fill is None else fill)
        self._has_own_fill = fill is not None

    def _details(self) -> list[str]:
        return [f"fill={self.fill}"] if self.fill else []

    def _fill(self, mask_fill: float | None) -> float:
        return self.fill if mask_fill is None or self._has_own_fill else mask_fill

    def _converted(self, geometry: Geometry) -> Mask:
        dtypes = [op.dtype for op in geometry.ops if type(op) is ops.MaskDtype]
        return self._with(data=self.data.to(dtypes[-1])) if dtypes else self


class Map(_Planes):
    """Values for each pixel of a clip, such as depth or heat maps, which move with the picture.

    Put them in a sample beside the clip, and they come out as a new `Map` of the same dtype. The
    values are never rescaled, so a zoom does not change a depth. Colour steps and erasing leave
    them alone.

    Args:
        data: A tensor, an array or a list of frames, of shape (T, H, W) or (T, C, H, W), whatever
            the clip's layout. A batch has B in front, and an image has no T. Beside a clip, (H, W)
            holds for all frames, and so cannot follow geometry inside `PerFrame` or `Drift`.
            It may also be a grey video from `ca.open(path, dtype=torch.uint16)`, of which only the
            picked frames are read.
        fill: The value that the map gets where a step gives the picture a constant border. It must
            fit the map's dtype, and may be NaN for floats with "nearest". With `invalid`, a border
            is made of holes.
        interpolation: "nearest" keeps exact values, and so invents none at an object's edge.
            "bilinear" is smooth, and needs floats, uint8 or 16-bit integers.
        invalid: The value that marks a hole, such as 0 or NaN in sparse depth. "bilinear" then
            blends only valid values, and leaves holes where "nearest" would. NaN and infinities are
            holes too.

    Attributes:
        data: The values as a tensor.
        fill: The border value.
        interpolation: How the values are resampled.
        invalid: The value of a hole, or None.

    Example:
        >>> clip = torch.zeros(1, 3, 1, 2)
        >>> depth = ca.Map(torch.tensor([[[1.0, 5.0]]]))
        >>> _, depth = ca.Resize((1, 4))(clip, depth)
        >>> depth.data
        tensor([[[1., 1., 5., 5.]]])
    """

    def __init__(
        self,
        data: Any,
        fill: float = 0,
        *,
        interpolation: Literal["nearest", "bilinear"] = "nearest",
        invalid: float | None = None,
    ) -> None:
        if not isinstance(invalid := plain(invalid), numbers.Real | None):
            raise TypeError(f"Map: invalid must be one number, got {invalid!r}.")
        if invalid is not None and fill != 0 and repr(float(fill)) != repr(float(invalid)):
            raise ValueError(f"Map: with invalid=, a border is made of holes. Leave out {fill=}.")
        self.invalid = invalid
        self._take(data, fill if invalid is None else invalid)
        if interpolation not in ("nearest", "bilinear"):
            raise ValueError(
                f"Map: interpolation must be 'nearest' or 'bilinear', got {interpolation!r}."
            )
        self.interpolation = interpolation
        dtype = getattr(self.data, "dtype", torch.uint8)
        if self._blends and not (dtype in DTYPES and (math.isfinite(fill) or invalid is not None)):
            raise ValueError(
                "Map: bilinear interpolation needs floats, uint8 or 16-bit integers, and a finite "
                f"fill. Got {dtype_name(dtype)} and {fill}."
            )

    @property
    def _blends(self) -> bool:
        return self.interpolation == "bilinear"
