"""Flips, resizes, crops, pads, warps and frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clipaug.functional.fixed import run_op
from clipaug.plan import ops
from clipaug.transforms import containers, crops, flips, resizing, temporal, views, warps
from clipaug.transforms.arguments import Arguments, Fill, Interpolation, Size, is_sequence
from clipaug.transforms.padding import Pad, Padding, PaddingMode


def horizontal_flip(inpt: Any) -> Any:
    """Swap left and right."""
    return flips.RandomHorizontalFlip(p=1)(inpt, seed=0)


def vertical_flip(inpt: Any) -> Any:
    """Swap top and bottom."""
    return flips.RandomVerticalFlip(p=1)(inpt, seed=0)


hflip, vflip = horizontal_flip, vertical_flip


def resize(
    inpt: Any,
    size: Size | None,
    interpolation: Interpolation = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """See `Resize`."""
    return resizing.Resize(size, interpolation, max_size, antialias)(inpt)


def crop(inpt: Any, top: int, left: int, height: int, width: int) -> Any:
    """Take a region. As in torchvision, what lies outside the frame is zeros."""
    return crops.OverhangingCrop(top, left, height, width)(inpt)


def center_crop(inpt: Any, output_size: Size) -> Any:
    """See `CenterCrop`."""
    return crops.CenterCrop(output_size)(inpt)


def resized_crop(
    inpt: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = "bilinear",
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`, in one pass."""
    region = crops.OverhangingCrop(top, left, height, width)
    return containers.Compose([region, resizing.Resize(size, interpolation, None, antialias)])(inpt)


def pad(
    inpt: Any, padding: Padding, fill: Fill = None, padding_mode: PaddingMode = "constant"
) -> Any:
    """See `Pad`."""
    return Pad(padding, fill, padding_mode)(inpt)


def five_crop(inpt: Any, size: Size) -> Any:
    """See `FiveCrop`."""
    return views.FiveCrop(size)(inpt)


def ten_crop(inpt: Any, size: Size, vertical_flip: bool = False) -> Any:
    """See `TenCrop`."""
    return views.TenCrop(size, vertical_flip)(inpt)


def uniform_temporal_subsample(inpt: Any, num_samples: int) -> Any:
    """See `UniformTemporalSubsample`."""
    return temporal.UniformTemporalSubsample(num_samples)(inpt)


def _sampling(check: Arguments, interpolation: Interpolation, fill: Fill) -> warps.Sampling:
    return check.warp_interpolation(interpolation), *warps.edge(check.fill(fill))


def rotate(
    inpt: Any,
    angle: float,
    interpolation: Interpolation = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Any:
    """Turn anticlockwise by `angle` degrees."""
    angle = Arguments("rotate").number("angle", angle)
    return warps.RandomRotation((angle, angle), interpolation, expand, center, fill)(inpt, seed=0)


def affine(
    inpt: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = "nearest",
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear, turn clockwise, scale and translate. Pairs are (x, y), and angles are degrees."""
    check = Arguments("affine")
    slants = shear if is_sequence(shear) else (shear, 0)
    op = ops.Affine(
        check.number("angle", angle),
        check.pair("translate", translate, -1e6, 1e6),
        check.number("scale", scale, warps.MIN_SCALE, warps.MAX_SCALE),
        check.pair("shear", slants, -warps.MAX_SHEAR, warps.MAX_SHEAR),
        warps.checked_centre(check, center),
        False,
        *_sampling(check, interpolation, fill),
    )
    return run_op("affine", op, inpt)


def perspective(
    inpt: Any,
    startpoints: Sequence[Sequence[float]] | None,
    endpoints: Sequence[Sequence[float]] | None,
    interpolation: Interpolation = "bilinear",
    fill: Fill = None,
    coefficients: Sequence[float] | None = None,
) -> Any:
    """Move four `startpoints` to four `endpoints`, or map back by eight `coefficients`."""
    check = Arguments("perspective")
    if coefficients is None:
        starts, ends = (
            [check.pair(name, point) for point in check.items(name, points, (4,), "four points")]
            for name, points in (("startpoints", startpoints), ("endpoints", endpoints))
        )
        coefficients = warps.perspective_coefficients(starts, ends)
    eight = check.numbers(
        "coefficients", check.items("coefficients", coefficients, (8,), "eight numbers")
    )
    return run_op(
        "perspective", ops.Perspective(eight, *_sampling(check, interpolation, fill)), inpt
    )
