"""Functions that move pixels within the frame: flips, turns and other warps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import cast

import torch

from clipaug.functional import tensors
from clipaug.functional.base import Function, Input, Same, run, run_op
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.ops.base import check_levels
from clipaug.plan.spec import Spec
from clipaug.runtime.replay import with_context
from clipaug.transforms import warps
from clipaug.transforms.arguments import Arguments, Fill, WarpInterpolation, is_sequence, mask_fill


def horizontal_flip(inpt: Input[Same]) -> Same:
    """Swap left and right in every frame. `hflip` is another name for this function.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.horizontal_flip(clip)[0, 0].tolist()
        [[3, 2, 1]]
    """
    return run(warps.RandomHorizontalFlip(p=1), inpt, seed=0)


def vertical_flip(inpt: Input[Same]) -> Same:
    """Swap top and bottom in every frame. `vflip` is another name for this function.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> clip = torch.tensor([[[[1], [2], [3]]]], dtype=torch.uint8)
        >>> ca.functional.vertical_flip(clip)[0, 0].tolist()
        [[3], [2], [1]]
    """
    return run(warps.RandomVerticalFlip(p=1), inpt, seed=0)


hflip, vflip = horizontal_flip, vertical_flip


def _sampling(check: Arguments, interpolation: WarpInterpolation, fill: Fill) -> warps.Sampling:
    return check.warp_interpolation(interpolation), *warps.fill_fields(check.fill(fill)), "constant"


def rotate(
    inpt: Input[Same],
    angle: float,
    interpolation: WarpInterpolation = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Same:
    """Turn every frame anticlockwise.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        angle: The angle in degrees. A negative one turns clockwise.
        interpolation: The filter: "nearest", "bilinear" or "bicubic". An `InterpolationMode` or
            Pillow's constant (not OpenCV's) also works. A mask always takes the nearest pixel.
        expand: Whether to resize the canvas so that it holds the whole turned picture.
        center: The (x, y) to turn about, in pixels from the top left corner. None is the frame's
            centre.
        fill: The value for pixels that come from outside the frame, in the clip's own range: one
            number, or one for each channel. None gives zeros.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.rotate(clip, 90, expand=True).shape
        torch.Size([8, 3, 320, 240])
    """
    angle = Arguments("rotate").number("angle", angle)
    return run(
        warps.RandomRotation((angle, angle), interpolation, expand, center, fill), inpt, seed=0
    )


def affine(
    inpt: Input[Same],
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: WarpInterpolation = "nearest",
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Same:
    """Shear, turn, scale and shift every frame. The frame keeps its size.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        angle: The angle in degrees. It turns clockwise, which is the opposite of `rotate`.
        translate: The shift in pixels, as (right, down).
        scale: The zoom factor, above 0. A factor of 1 keeps the picture's size.
        shear: The shear in degrees, from -89.9 to 89.9. One number shears along x, and a pair is
            (x, y).
        interpolation: The filter: "nearest", "bilinear" or "bicubic". An `InterpolationMode` or
            Pillow's constant (not OpenCV's) also works. A mask always takes the nearest pixel.
        fill: The value for pixels that come from outside the frame, in the clip's own range: one
            number, or one for each channel. None gives zeros.
        center: The (x, y) to shear, turn and scale about, in pixels from the top left corner. None
            is the frame's centre.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.affine(clip, 0, translate=(1, 0), scale=1, shear=0)[0, 0].tolist()
        [[0, 1, 2]]
    """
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
    inpt: Input[Same],
    startpoints: Sequence[Sequence[float]] | None,
    endpoints: Sequence[Sequence[float]] | None,
    interpolation: WarpInterpolation = "bilinear",
    fill: Fill = None,
    coefficients: Sequence[float] | None = None,
) -> Same:
    """Warp every frame so that four points move to four others. The frame keeps its size.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        startpoints: Four (x, y) points of the input, in pixels. Pass None with `coefficients`.
        endpoints: The four (x, y) points of the result that they move to. Pass None with
            `coefficients`.
        interpolation: The filter: "nearest", "bilinear" or "bicubic". An `InterpolationMode` or
            Pillow's constant (not OpenCV's) also works. A mask always takes the nearest pixel.
        fill: The value for pixels that come from outside the frame, in the clip's own range: one
            number, or one for each channel. None gives zeros.
        coefficients: Eight numbers to use instead of the points. They are the first eight entries,
            row by row, of the 3x3 matrix that maps a point of the result back to the input. The
            ninth is 1.

    Example:
        >>> clip = torch.full((8, 3, 40, 40), 255, dtype=torch.uint8)
        >>> corners = [(0, 0), (40, 0), (40, 40), (0, 40)]
        >>> narrow_top = [(10, 0), (30, 0), (40, 40), (0, 40)]
        >>> tilted = ca.functional.perspective(clip, corners, narrow_top)
        >>> tilted[0, 0, 5, [0, 20]].tolist()
        [0, 255]
    """
    check = Arguments("perspective")
    if coefficients is None:
        starts, ends = (
            [check.pair(name, point) for point in check.items(name, points, (4,), "four points")]
            for name, points in (("startpoints", startpoints), ("endpoints", endpoints))
        )
        coefficients = warps.perspective_coefficients(starts, ends)
    checked = check.numbers(
        "coefficients", check.items("coefficients", coefficients, (8,), "eight numbers")
    )
    return run_op(
        "perspective", ops.Perspective(checked, *_sampling(check, interpolation, fill)), inpt
    )


def elastic(
    inpt: Input[Same],
    displacement: torch.Tensor,
    interpolation: WarpInterpolation = "bilinear",
    fill: Fill = None,
) -> Same:
    """Warp every frame by one displacement field that you supply.

    Targets do not follow this function. `ElasticTransform` draws a field of its own, and moves them
    too.

    Args:
        inpt: A clip, an image, a batch, or a sample without boxes, masks, points or flow. It may
            also be one of torchvision's `tv_tensors.Mask`, `tv_tensors.BoundingBoxes` and
            `tv_tensors.KeyPoints`, alone.
        displacement: A tensor of shape (1, H, W, 2). It holds the (x, y) from each pixel of the
            result to its source, in halves of the frame's width and height.
        interpolation: The filter: "nearest", "bilinear" or "bicubic". An `InterpolationMode` or
            Pillow's constant (not OpenCV's) also works. A mask always takes the nearest pixel.
        fill: The value for pixels that come from outside the frame, in the clip's own range: one
            number, or one for each channel. None gives zeros.

    Raises:
        ValueError: If the field does not have the frame's size, or the sample has targets that
            would have to move.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3, 4]]]], dtype=torch.uint8)
        >>> field = torch.tensor([0.5, 0.0]).expand(1, 1, 4, 2)  # one pixel of the four
        >>> ca.functional.elastic(clip, field)[0, 0].tolist()
        [[2, 3, 4, 0]]
    """
    check = Arguments("elastic")
    if not isinstance(displacement, torch.Tensor):
        check.refuse("displacement", "a tensor", type(displacement), TypeError)
    mode, fill = check.warp_interpolation(interpolation), check.fill(fill)
    values, is_given, _ = warps.fill_fields(fill)
    if any(tensors.is_wrapped(inpt, kind) for kind in ("Mask", "BoundingBoxes", "KeyPoints")):
        border = mask_fill(fill) if isinstance(fill, dict) else values[0]
        with with_context("elastic"):
            return cast(Same, tensors.displaced_target(inpt, displacement, border or 0))

    def step_for(spec: Spec) -> Callback:
        tensors.check_displacement(displacement, spec.size)
        check_levels("fill", values, spec)
        if any(target._is_spatial for target in spec.targets.values()):
            raise InputError(
                "the sample's targets would not follow. Use ElasticTransform, or give each of "
                "torchvision's a call of its own with the same displacement."
            )
        warp = partial(tensors.displaced_clip, displacement, mode, values if is_given else None)
        return Callback(warp, "elastic", needs_tensor=True)

    return run(Function("elastic", step_for), inpt)
