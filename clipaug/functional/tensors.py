"""The functional forms that are plain tensor code: those for boxes and points, and for a given
field or patch, through which gradients must pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, Literal, TypeVar, cast

import torch
from torch.nn import functional as F

from clipaug.backends.torch.geometry import rounded, working
from clipaug.plan.errors import InputError
from clipaug.targets.base import tv_tensors, unwrapped
from clipaug.targets.boxes import format_name, from_corners, to_corners
from clipaug.targets.planes import check_fill
from clipaug.transforms.arguments import Arguments

# A tensor, or one of torchvision's subclasses of it.
Coordinates = TypeVar("Coordinates", bound=torch.Tensor)
# A name, or torchvision's BoundingBoxFormat.
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "XYXY", "XYWH", "CXCYWH"] | Enum

_CLAMPING_MODES = ("auto", "soft", "hard", None)


def is_wrapped(value: Any, kind: str) -> bool:
    """Whether it is of the class in `tv_tensors` that has this name."""
    return bool(module := tv_tensors()) and isinstance(value, getattr(module, kind))


def _read(check: Arguments, value: Any, kind: str, **given: Any) -> tuple[Any, ...]:
    """The bare coordinates, then each setting in `given`: a wrapper's own, or else the caller's."""
    settings = []
    is_wrapper, width = is_wrapped(value, kind), 4 if kind == "BoundingBoxes" else 2
    if not is_wrapper and (not isinstance(value, torch.Tensor) or is_wrapped(value, "TVTensor")):
        raise TypeError(
            f"{check.owner}: expected a tensor or tv_tensors.{kind}, got {type(value).__name__}. "
            "For clipaug's own targets, put the transform of this name in the pipeline."
        )
    for name, setting in given.items():
        if is_wrapper and setting is not None:
            check.refuse(name, f"left out for tv_tensors.{kind}, which have their own", setting)
        if not is_wrapper and setting is None:
            check.refuse(name, "given for a plain tensor", setting)
        if name == "canvas_size":
            settings.append(value.canvas_size if is_wrapper else check.size(name, setting))
        else:
            settings.append(format_name(check.owner, value.format if is_wrapper else setting))
    if value.shape[-1:] != (width,):
        check.refuse("the shape", f"(..., {width})", tuple(value.shape))
    return unwrapped(value), *settings


def _like(given: Coordinates, data: torch.Tensor, **changes: Any) -> Coordinates:
    """In the dtype and the wrapper of `given`. Integers lose their fraction, as in torchvision."""
    data = data.to(given.dtype, copy=True)
    if is_wrapped(given, "TVTensor"):
        data = tv_tensors().wrap(data, like=given, **changes)
    return cast(Coordinates, data)


def _corners(boxes: torch.Tensor, format: str) -> torch.Tensor:
    """As floats, and whole ones for integer boxes."""
    corners = to_corners(working(boxes), format)
    return corners if boxes.is_floating_point() else corners.trunc()


def _clamped(coordinates: torch.Tensor, right: int, bottom: int) -> torch.Tensor:
    """For a last axis of x, y, x, y and so on."""
    xs, ys = coordinates[..., 0::2].clamp(0, right), coordinates[..., 1::2].clamp(0, bottom)
    return torch.stack([xs, ys], -1).flatten(-2)


def convert_bounding_box_format(
    inpt: Coordinates,
    old_format: BoxFormat | None = None,
    new_format: BoxFormat | None = None,
    inplace: bool = False,
) -> Coordinates:
    """Convert boxes to another format.

    The result has the input's dtype, so integer boxes lose any fraction. For clipaug's `Boxes`, use
    `ConvertBoundingBoxFormat` in a pipeline.

    Args:
        inpt: A tensor of shape (..., 4), or torchvision's `tv_tensors.BoundingBoxes`.
        old_format: The input's format: "xyxy", "xywh" or "cxcywh", or a
            `tv_tensors.BoundingBoxFormat`. Give it for a plain tensor, and leave it out for a
            wrapped one, which has its own.
        new_format: The result's format, from the same three. It must be given.
        inplace: Accepted because torchvision has it. The input is never changed, so use the result.

    Example:
        >>> boxes = torch.tensor([[10, 20, 50, 80]])
        >>> ca.functional.convert_bounding_box_format(boxes, "xyxy", "xywh").tolist()
        [[10, 20, 40, 60]]
    """
    check = Arguments("convert_bounding_box_format")
    if new_format is None:
        check.refuse("new_format", "given", new_format, TypeError)
    boxes, old = _read(check, inpt, "BoundingBoxes", old_format=old_format)
    if (new := format_name(check.owner, new_format)) == old:
        return _like(inpt, boxes)
    result = from_corners(_corners(boxes, old), new)
    result = result if boxes.is_floating_point() else result.floor()
    if is_wrapped(inpt, "BoundingBoxes"):
        return _like(inpt, result, format=tv_tensors().BoundingBoxFormat[new.upper()])
    return _like(inpt, result)


def clamp_bounding_boxes(
    inpt: Coordinates,
    format: BoxFormat | None = None,
    canvas_size: Sequence[int] | None = None,
    clamping_mode: Literal["auto", "soft", "hard"] | None = "auto",
) -> Coordinates:
    """Cut boxes to the picture.

    For clipaug's `Boxes`, use `ClampBoundingBoxes` in a pipeline.

    Args:
        inpt: A tensor of shape (..., 4), or torchvision's `tv_tensors.BoundingBoxes`.
        format: "xyxy", "xywh" or "cxcywh", or a `tv_tensors.BoundingBoxFormat`. Give it for a plain
            tensor, and leave it out for a wrapped one, which has its own.
        canvas_size: The picture's (height, width) in pixels. Give it for a plain tensor, and leave
            it out for a wrapped one, which has its own.
        clamping_mode: "soft" and "hard" both cut the boxes, and None leaves them as they are.
            "auto" takes the mode of wrapped boxes, so a plain tensor needs one of the others.

    Example:
        >>> boxes = torch.tensor([[-5, 20, 400, 80]])
        >>> ca.functional.clamp_bounding_boxes(boxes, "xyxy", (240, 320), "hard").tolist()
        [[0, 20, 320, 80]]
    """
    check = Arguments("clamp_bounding_boxes")
    boxes, format, size = _read(
        check, inpt, "BoundingBoxes", format=format, canvas_size=canvas_size
    )
    if check.one_of("clamping_mode", clamping_mode, _CLAMPING_MODES) == "auto":
        if not is_wrapped(inpt, "BoundingBoxes"):
            check.refuse("clamping_mode", "'soft', 'hard' or None for a plain tensor", "auto")
        clamping_mode = inpt.clamping_mode  # type: ignore[attr-defined]
    if clamping_mode is not None:
        boxes = from_corners(_clamped(to_corners(working(boxes), format), *size[::-1]), format)
    return _like(inpt, boxes)


def clamp_keypoints(inpt: Coordinates, canvas_size: Sequence[int] | None = None) -> Coordinates:
    """Move points into the picture, so that x is in 0..width - 1 and y in 0..height - 1.

    For clipaug's `Keypoints`, use `ClampKeyPoints` in a pipeline.

    Args:
        inpt: A tensor of shape (..., 2) that holds (x, y), or torchvision's `tv_tensors.KeyPoints`.
        canvas_size: The picture's (height, width) in pixels. Give it for a plain tensor, and leave
            it out for a wrapped one, which has its own.

    Example:
        >>> ca.functional.clamp_keypoints(torch.tensor([[-5, 300]]), (240, 320)).tolist()
        [[0, 239]]
    """
    check = Arguments("clamp_keypoints")
    points, (height, width) = _read(check, inpt, "KeyPoints", canvas_size=canvas_size)
    return _like(inpt, _clamped(working(points), width - 1, height - 1))


def sanitize_bounding_boxes(
    bounding_boxes: Coordinates,
    format: BoxFormat | None = None,
    canvas_size: Sequence[int] | None = None,
    min_size: float = 1.0,
    min_area: float = 1.0,
) -> tuple[Coordinates, torch.Tensor]:
    """Drop the boxes that are too small, or not wholly inside the picture.

    For clipaug's `Boxes`, use `SanitizeBoundingBoxes` in a pipeline.

    Args:
        bounding_boxes: A tensor of shape (N, 4), or torchvision's `tv_tensors.BoundingBoxes`.
        format: "xyxy", "xywh" or "cxcywh", or a `tv_tensors.BoundingBoxFormat`. Give it for a plain
            tensor, and leave it out for a wrapped one, which has its own.
        canvas_size: The picture's (height, width) in pixels. Give it for a plain tensor, and leave
            it out for a wrapped one, which has its own.
        min_size: The least height and width that a box may have, in pixels.
        min_area: The least area that a box may have, in square pixels.

    Returns:
        The boxes that remain, and a boolean tensor of shape (N,) that is true for their rows. Use
        it to pick their labels.

    Example:
        >>> boxes = torch.tensor([[10, 20, 50, 80], [10, 20, 10, 80]])
        >>> kept, rows = ca.functional.sanitize_bounding_boxes(boxes, "xyxy", (240, 320))
        >>> kept.tolist(), rows.tolist()
        ([[10, 20, 50, 80]], [True, False])
    """
    check = Arguments("sanitize_bounding_boxes")
    boxes, format, size = _read(
        check, bounding_boxes, "BoundingBoxes", format=format, canvas_size=canvas_size
    )
    if boxes.ndim != 2:
        check.refuse("the shape", "(N, 4)", tuple(boxes.shape))
    corners = _corners(boxes, format)
    sides = corners[:, 2:] - corners[:, :2]
    keeps = (corners == _clamped(corners, *size[::-1])).all(1)
    keeps &= (sides >= check.number("min_size", min_size)).all(1)
    keeps &= sides.prod(1) >= check.number("min_area", min_area)
    return _like(bounding_boxes, boxes[keeps]), keeps


def pasted(patch: torch.Tensor, top: int, left: int, height: int, width: int, clip: Any) -> Any:
    """Write `patch` into `clip`, which must be the call's own copy."""
    clip[..., top : top + height, left : left + width] = patch
    return clip


def check_displacement(displacement: torch.Tensor, size: Sequence[int]) -> None:
    if displacement.shape != (1, *size, 2):
        raise InputError(
            f"displacement must have shape {(1, *size, 2)} for frames of this size, got "
            f"{tuple(displacement.shape)}."
        )


def _sampled(planes: torch.Tensor, displacement: torch.Tensor, mode: str) -> torch.Tensor:
    """Each pixel of (..., H, W) from its displaced place, with zeros outside the frame."""
    ys, xs = (
        torch.linspace(1 / side - 1, 1 - 1 / side, side, dtype=planes.dtype, device=planes.device)
        for side in planes.shape[-2:]
    )
    grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1) + displacement.to(planes)
    # All frames go as channels of one picture, so that the grid is processed once.
    channels = planes.reshape(1, -1, *planes.shape[-2:])
    return F.grid_sample(channels, grid, mode, align_corners=False).view(planes.shape)


def displaced_clip(
    displacement: torch.Tensor, mode: str, fill: Sequence[float] | None, clip: torch.Tensor
) -> torch.Tensor:
    """The edge fades into a fill as that of an `ops.WarpOp` does."""
    result = _sampled(working(clip), displacement, mode)
    if fill is not None:
        coverage = _sampled(result.new_ones(clip.shape[-2:]), displacement, mode)
        result = result * coverage + torch.stack([(1 - coverage) * value for value in fill])
    return rounded(result, clip.dtype).to(clip.dtype)


def displaced_target(target: Any, displacement: torch.Tensor, fill: float) -> Any:
    """For torchvision's `Mask`, `BoundingBoxes` or `KeyPoints`."""
    data, is_mask = unwrapped(target), is_wrapped(target, "Mask")
    check_displacement(displacement, size := data.shape[-2:] if is_mask else target.canvas_size)
    if is_mask:
        check_fill(fill, data.dtype)
        # Sampling each pixel's place, not its value, keeps large ids exact. 0 means outside.
        places = [torch.arange(1.0, side + 1, device=data.device) for side in size]
        grids = torch.stack(torch.meshgrid(*places, indexing="ij"))
        y, x = _sampled(grids, displacement.detach(), "nearest").long() - 1
        return _like(target, data[..., y, x].where(y >= 0, data.new_full((), fill)))
    if is_wrapped(target, "KeyPoints"):
        return _like(target, _displaced_points(working(data), displacement))
    format = format_name("elastic", target.format)
    outline = _corners(data, format).ceil()[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]
    points = _displaced_points(outline, displacement)
    corners = torch.cat([points.amin(-2), points.amax(-2)], -1).to(data.dtype)
    corners = clamp_bounding_boxes(corners, "xyxy", size, target.clamping_mode)
    return _like(target, convert_bounding_box_format(corners, "xyxy", target.format))


def _displaced_points(points: torch.Tensor, displacement: torch.Tensor) -> torch.Tensor:
    """torchvision's estimate: a point's pixel, less the displacement of that pixel."""
    height, width = displacement.shape[1:3]
    x, y = _clamped(points.long(), width - 1, height - 1).unbind(-1)
    across, down = displacement.to(points)[0, y, x].unbind(-1)
    return torch.stack([x - across * (width / 2), y - down * (height / 2)], -1)
