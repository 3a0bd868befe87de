"""Wrapping torchvision's tensors and bare data as targets, and restoring their form afterwards."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.ops import BoxClamping
from clipaug.plan.plan import Geometry
from clipaug.targets.base import Target, depth, tv_tensors, unwrapped
from clipaug.targets.boxes import Boxes, format_name, from_corners, to_corners
from clipaug.targets.camera import Camera
from clipaug.targets.flow import Flow
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Map, Mask
from clipaug.targets.rows import Keep
from clipaug.targets.series import Series
from clipaug.targets.spans import Spans

# What `keys=` may say that a value is, besides "clip".
KINDS: dict[str, type[Target]] = {
    kind.__name__.lower(): kind
    for kind in (Mask, Boxes, Keypoints, Flow, Map, Camera, Series, Spans, Keep)
}


def _unchanged(moved: Target, geometry: Geometry) -> Any:
    return moved


class WrappedTarget(NamedTuple):
    """A target, and how to restore the result to the form that the caller passed."""

    target: Target
    restore: Callable[[Any, Geometry], Any] = _unchanged
    canvas: tuple[int, ...] | None = None
    stacks: bool = True  # whether that form can hold a batch
    is_torchvision_boxes: bool = False  # those have no time axis, and lose rows when sanitised

    def timed(self, geometry: Geometry, ndim: int) -> tuple[Target, Geometry, bool]:
        return self.target._timed(geometry, ndim == 3 and not self.is_torchvision_boxes)


def is_target(value: Any) -> bool:
    if type(value) is torch.Tensor:
        return False
    if isinstance(value, LazyClip):
        return value.is_mask
    module = tv_tensors()
    if module and isinstance(value, module.TVTensor):
        return not isinstance(value, module.Video | module.Image)
    return isinstance(value, Target)


def held(value: Any, kind: str | Callable[[Any], Target] | None = None) -> WrappedTarget:
    """Wrap a value for which `is_target` is true, or one that `keys=` declares to be `kind`."""
    if isinstance(value, Target):
        return WrappedTarget(value)
    if kind is not None and (isinstance(value, LazyClip) or not is_target(value)):
        return _from_bare(value, KINDS[kind] if isinstance(kind, str) else kind)
    if isinstance(value, LazyClip):
        return _from_bare(value, Mask)
    module = tv_tensors()
    if isinstance(value, module.Mask):
        return WrappedTarget(Mask(value), lambda moved, _: moved.data.as_subclass(type(value)))
    if isinstance(value, module.KeyPoints):
        return WrappedTarget(Keypoints(value), partial(_to_points, value), tuple(value.canvas_size))
    if not isinstance(value, module.BoundingBoxes):
        raise InputError(
            f"clipaug does not know how a {type(value).__name__} moves. Wrap it in ca.Map, ca.Mask "
            "or another target, or in ca.Keep."
        )
    corners, format = unwrapped(value), format_name("Boxes", value.format)
    is_box = (from_corners(to_corners(corners, format), "xywh")[..., 2:] >= 0).all(-1)
    boxes = Boxes(corners, value.format, clip=value.clamping_mode is not None, valid=is_box)
    boxes._is_cut_on_entry = False
    return WrappedTarget(boxes, partial(_to_boxes, value), tuple(value.canvas_size), False, True)


def _in_dtype_of(given: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    return (data if given.is_floating_point() else data.round()).to(given.dtype)


def _to_points(given: Any, moved: Keypoints, geometry: Geometry) -> Any:
    return type(given)(_in_dtype_of(given, moved.data), canvas_size=geometry.output.size)


def _to_boxes(given: Any, moved: Boxes, geometry: Geometry) -> Any:
    if moved.normalized:
        raise InputError(
            "torchvision's boxes are always in pixels. Use ca.Boxes for normalised ones."
        )
    modes = [given.clamping_mode, *(op.mode for op in geometry.ops if type(op) is BoxClamping)]
    return type(given)(
        _in_dtype_of(given, moved.data),
        format=moved.format.upper(),
        canvas_size=geometry.output.size,
        clamping_mode=modes[-1],
    )


def _from_bare(value: Any, wrap: Callable[[Any], Target]) -> WrappedTarget:
    target = wrap(value)
    if not isinstance(target, Target):
        raise InputError(f"keys= made a {type(target).__name__} of it, and not a target.")
    if (
        isinstance(target, Boxes | Keypoints)
        and isinstance(value, list | tuple)
        and depth(value) != 2
    ):
        return WrappedTarget(target, partial(_to_frames, value), stacks=False)
    return WrappedTarget(target, lambda moved, _: _like(value, moved.data))


def _like(given: Any, data: Any) -> Any:
    """Convert `data` back to an array or a list of numbers if `given` was one."""
    if not isinstance(data, torch.Tensor):
        return data
    if isinstance(given, np.ndarray | np.generic):
        return data.numpy()
    is_numbers = isinstance(given, list) and given and isinstance(given[0], int | float)
    return data.tolist() if is_numbers else data


def _to_frames(given: Any, moved: Target, geometry: Geometry) -> Any:
    """Restore a list of frames. Dropped rows stay, so the caller's parallel lists still match."""
    if not given or moved.data.ndim == 2:
        return moved.data
    pairs = zip(geometry.frames, moved.data, strict=True)
    return [_like(given[frame], rows[: len(given[frame])]) for frame, rows in pairs]
