"""Functions that apply one operation to a clip, with the amounts that you give.

They have the names and arguments of `torchvision.transforms.v2.functional`. A function takes
whatever a transform takes: a clip, an image, a batch, or a sample such as a dict that holds one.
Tensors are read as (T, C, H, W), and arrays as (T, H, W, C). The targets in a sample move with the
clip, except in `elastic`. The input is never changed.

The result is of the same kind as the input, unless the function is a conversion. A `LazyClip` is
read and gives a tensor. A list of tensors or arrays is stacked, and a list of samples is collated.

`convert_bounding_box_format`, `clamp_bounding_boxes`, `clamp_keypoints` and
`sanitize_bounding_boxes` take coordinates alone, with no clip.

Each call makes its own pass over the pixels. For a chain of steps, put transforms in one `Compose`,
which runs them together.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, overload

import numpy as np
import torch
from PIL.Image import Image
from typing_extensions import TypeVar

from clipaug.functional import tensors
from clipaug.functional.tensors import (
    clamp_bounding_boxes,
    clamp_keypoints,
    convert_bounding_box_format,
    sanitize_bounding_boxes,
)
from clipaug.io.lazy import LazyClip
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.ops import Op
from clipaug.plan.ops.base import check_levels
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, MAX_VALUE, Layout, Spec
from clipaug.runtime.replay import with_context
from clipaug.targets.base import unwrapped
from clipaug.transforms import (
    colour,
    containers,
    conversion,
    crops,
    degrading,
    resizing,
    temporal,
    views,
    warps,
)
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    Interpolation,
    Size,
    WarpInterpolation,
    is_sequence,
    mask_fill,
)
from clipaug.transforms.base import Transform
from clipaug.transforms.crops import Pad, Padding, PaddingMode

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "center_crop",
    "clamp_bounding_boxes",
    "clamp_keypoints",
    "convert_bounding_box_format",
    "crop",
    "elastic",
    "equalize",
    "erase",
    "five_crop",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale_to_rgb",
    "hflip",
    "horizontal_flip",
    "invert",
    "jpeg",
    "normalize",
    "pad",
    "permute_channels",
    "perspective",
    "pil_to_tensor",
    "posterize",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "sanitize_bounding_boxes",
    "solarize",
    "ten_crop",
    "to_dtype",
    "to_image",
    "to_layout",
    "to_pil_image",
    "to_tensor",
    "uniform_temporal_subsample",
    "vertical_flip",
    "vflip",
]

# A type checker leaves the variable unbound if the input matches another member of the union. The
# result then has the variable's default type, so that a lazy clip gives a tensor.
Same = TypeVar("Same", default=torch.Tensor)
Input: TypeAlias = Same | LazyClip | list[torch.Tensor]
# For conversions, which make a tensor of every kind of clip. Only a sample keeps its type.
Sample = TypeVar("Sample", default=torch.Tensor)
AnyClip: TypeAlias = (
    Input[Sample] | torch.Tensor | np.ndarray | Image | list[np.ndarray] | list[Image]
)


def __dir__() -> list[str]:
    return __all__.copy()


class Function(Transform):
    """A transform that applies an op, or what a function gives for a spec. Errors get `name`."""

    _is_random = False

    def __init__(self, name: str, step: Op | Callable[[Spec], Op | Callback | None]) -> None:
        super().__init__()
        self.name, self.step = name, step

    def draw(self, rng: Rng, spec: Spec) -> Any:
        try:
            step = self.step if isinstance(self.step, Op) else self.step(spec)
            if isinstance(step, Op):
                step.after(spec)
        except InputError as error:
            error.add_context(self.name)
            raise
        return step


def _run_op(name: str, op: Op, inpt: object) -> Any:
    return Function(name, op)(inpt)


def horizontal_flip(inpt: Input[Same]) -> Same:
    """Swap left and right in every frame. `hflip` is another name for this function.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.horizontal_flip(clip)[0, 0].tolist()
        [[3, 2, 1]]
    """
    return warps.RandomHorizontalFlip(p=1)(inpt, seed=0)


def vertical_flip(inpt: Input[Same]) -> Same:
    """Swap top and bottom in every frame. `vflip` is another name for this function.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> clip = torch.tensor([[[[1], [2], [3]]]], dtype=torch.uint8)
        >>> ca.functional.vertical_flip(clip)[0, 0].tolist()
        [[3], [2], [1]]
    """
    return warps.RandomVerticalFlip(p=1)(inpt, seed=0)


hflip, vflip = horizontal_flip, vertical_flip


def resize(
    inpt: Input[Same],
    size: Size | None,
    interpolation: Interpolation = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Same:
    """Resize every frame, to an exact size or to a short side.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        size: The new (height, width) in pixels. One number is the new short side, and keeps the
            aspect ratio. With None, the long side becomes `max_size`.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear" or "bicubic". An
            `InterpolationMode` or Pillow's constant (not OpenCV's) also works.
        max_size: The most pixels that the long side may have. It must be above `size`, and cannot
            be given with a (height, width).
        antialias: Whether the bilinear and bicubic filters smooth the picture as they shrink it.
            None means False.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.resize(clip, 120).shape
        torch.Size([8, 3, 120, 160])
    """
    return resizing.Resize(size, interpolation, max_size, antialias)(inpt)


def crop(inpt: Input[Same], top: int, left: int, height: int, width: int) -> Same:
    """Cut the same region out of every frame.

    As in torchvision, any part of the region that lies outside the frame is filled with zeros.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        top: The region's first row. It may be negative.
        left: The region's first column. It may be negative.
        height: The region's height in pixels.
        width: The region's width in pixels.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.crop(clip, top=0, left=1, height=1, width=3)[0, 0].tolist()
        [[2, 3, 0]]
    """
    return crops.OverhangingCrop(top, left, height, width)(inpt)


def center_crop(inpt: Input[Same], output_size: Size) -> Same:
    """Cut out the centre of every frame. A frame that is too small is padded with zeros.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        output_size: The crop's (height, width) in pixels, or one number for a square.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.center_crop(clip, 224).shape
        torch.Size([8, 3, 224, 224])
    """
    return crops.CenterCrop(output_size)(inpt)


def resized_crop(
    inpt: Input[Same],
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = "bilinear",
    antialias: bool | None = True,
) -> Same:
    """Cut the same region out of every frame and resize it, in one pass.

    Any part of the region that lies outside the frame is filled with zeros.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        top: The region's first row. It may be negative.
        left: The region's first column. It may be negative.
        height: The region's height in pixels.
        width: The region's width in pixels.
        size: The result's (height, width) in pixels. One number is its short side, and keeps the
            region's aspect ratio.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear" or "bicubic". An
            `InterpolationMode` or Pillow's constant (not OpenCV's) also works.
        antialias: Whether the bilinear and bicubic filters smooth the picture as they shrink it.
            None means False.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.resized_crop(clip, 10, 20, 100, 200, size=(64, 64)).shape
        torch.Size([8, 3, 64, 64])
    """
    region = crops.OverhangingCrop(top, left, height, width)
    return containers.Compose([region, resizing.Resize(size, interpolation, None, antialias)])(inpt)


def pad(
    inpt: Input[Same], padding: Padding, fill: Fill = None, padding_mode: PaddingMode = "constant"
) -> Same:
    """Add a border to every frame.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        padding: The border's width in pixels: one number for all sides, (left and right, top and
            bottom), or (left, top, right, bottom). A negative number crops that side.
        fill: The value of a "constant" border, in the clip's own range: one number, or one for each
            channel. None gives zeros.
        padding_mode: "constant" uses `fill`, and "edge" repeats the last pixel. "reflect" mirrors
            the picture about its last pixel, and "symmetric" about its edge, which repeats that
            pixel.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.pad(clip, (2, 0), padding_mode="reflect")[0, 0].tolist()
        [[3, 2, 1, 2, 3, 2, 1]]
    """
    return Pad(padding, fill, padding_mode)(inpt)


@overload
def five_crop(inpt: Mapping[Any, Any], size: Size) -> dict[Any, Any]: ...
@overload
def five_crop(inpt: Input[Same], size: Size) -> tuple[Same, ...]: ...
def five_crop(inpt: Any, size: Size) -> Any:
    """Cut out the four corners and the centre of every frame.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        size: The crop's (height, width) in pixels, or one number for a square.

    Returns:
        A tuple of five clips, which are the top left, top right, bottom left, bottom right and
        centre. In a sample, that tuple takes the clip's place.

    Raises:
        ValueError: If the crop is larger than the frame.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> crops = ca.functional.five_crop(clip, 112)
        >>> len(crops), crops[0].shape
        (5, torch.Size([8, 3, 112, 112]))
    """
    return views.FiveCrop(size)(inpt)


@overload
def ten_crop(
    inpt: Mapping[Any, Any], size: Size, vertical_flip: bool = False
) -> dict[Any, Any]: ...
@overload
def ten_crop(inpt: Input[Same], size: Size, vertical_flip: bool = False) -> tuple[Same, ...]: ...
def ten_crop(inpt: Any, size: Size, vertical_flip: bool = False) -> Any:
    """Cut out the four corners and the centre of the clip, and then of its mirror image.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        size: The crop's (height, width) in pixels, or one number for a square.
        vertical_flip: Whether the mirror image swaps top and bottom instead of left and right.

    Returns:
        A tuple of ten clips. Each five are the top left, top right, bottom left, bottom right and
        centre. In a sample, that tuple takes the clip's place.

    Raises:
        ValueError: If the crop is larger than the frame.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> crops = ca.functional.ten_crop(clip, 112)
        >>> len(crops), crops[0].shape
        (10, torch.Size([8, 3, 112, 112]))
    """
    return views.TenCrop(size, vertical_flip)(inpt)


def uniform_temporal_subsample(inpt: Input[Same], num_samples: int) -> Same:
    """Pick evenly spaced frames, from the first to the last.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        num_samples: How many frames the result has. If the clip has fewer, frames are repeated.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)
        >>> ca.functional.uniform_temporal_subsample(clip, 4).flatten().tolist()
        [0, 3, 6, 9]
    """
    return temporal.UniformTemporalSubsample(num_samples)(inpt)


def _sampling(check: Arguments, interpolation: WarpInterpolation, fill: Fill) -> warps.Sampling:
    return check.warp_interpolation(interpolation), *warps.fill_fields(check.fill(fill))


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
    return warps.RandomRotation((angle, angle), interpolation, expand, center, fill)(inpt, seed=0)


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
    return _run_op("affine", op, inpt)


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
    return _run_op(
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
            return tensors.displaced_target(inpt, displacement, border or 0)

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

    return Function("elastic", step_for)(inpt)


def erase(
    inpt: Input[Same],
    i: int,
    j: int,
    h: int,
    w: int,
    v: torch.Tensor | float,
    inplace: bool = False,
) -> Same:
    """Overwrite the same box on every frame. Targets stay as they are.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        i: The box's first row.
        j: The box's first column.
        h: The box's height in pixels. The frame's edge cuts the box.
        w: The box's width in pixels.
        v: What to write, in the clip's own range. It is a number, or a tensor that broadcasts to
            the box's (T, C, h, w) whatever the clip's layout, such as (C, 1, 1) for one colour. It
            has no batch axis.
        inplace: Accepted because torchvision has it. The input is never changed, so use the result.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3, 4]]]], dtype=torch.uint8)
        >>> ca.functional.erase(clip, i=0, j=1, h=1, w=2, v=9)[0, 0].tolist()
        [[1, 9, 9, 4]]
    """
    check = Arguments("erase")
    i, j = (check.integer(name, value, -MAX_SIDE) for name, value in (("i", i), ("j", j)))
    h, w = check.integer("h", h, 0), check.integer("w", w, 0)
    if not isinstance(v, torch.Tensor):
        v = torch.tensor(check.number("v", v), dtype=torch.float64, device="cpu")
    patch = unwrapped(v)
    while patch.ndim and len(patch) == 1:
        patch = patch[0]

    def step_for(spec: Spec) -> Op | Callback | None:
        rows, columns = range(spec.height)[i : i + h], range(spec.width)[j : j + w]
        shape = spec.num_frames, spec.channels, len(rows), len(columns)
        pairs = zip(patch.shape[::-1], shape[::-1], strict=False)
        if patch.ndim > len(shape) or any(given not in (1, side) for given, side in pairs):
            raise InputError(
                f"v has shape {tuple(patch.shape)}, which does not broadcast to the box's "
                f"(T, C, h, w), {shape}."
            )
        if 0 in shape:
            return None
        box = rows.start, columns.start, len(rows), len(columns)
        values = patch
        if most := MAX_VALUE.get(spec.dtype):  # a plain cast would wrap
            values = patch.float().nan_to_num().clamp(0, most)
        is_colour = patch.ndim == 0 or patch.shape[1:] == (1, 1)
        if is_colour and patch.is_cpu and not patch.requires_grad:
            return ops.Erase(box, tuple(values.to(spec.dtype).flatten().tolist()))
        paste = partial(tensors.pasted, values, *box)
        return Callback(paste, "erase", needs_tensor=True, pixels_only=True)

    return Function("erase", step_for)(inpt)


def adjust_brightness(inpt: Input[Same], brightness_factor: float) -> Same:
    """Make a clip brighter or darker, by multiplying its values.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        brightness_factor: The factor, 0 or more. 0 gives black, and 1 changes nothing.

    Example:
        >>> clip = torch.tensor([[[[10, 100, 200]]]], dtype=torch.uint8)
        >>> ca.functional.adjust_brightness(clip, 2)[0, 0].tolist()
        [[20, 200, 255]]
    """
    return colour.ColorJitter(brightness=(brightness_factor, brightness_factor))(inpt, seed=0)


def adjust_contrast(inpt: Input[Same], contrast_factor: float) -> Same:
    """Move each frame's values towards its mean grey, or away from it.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        contrast_factor: The factor, 0 or more. 0 gives flat grey, 1 changes nothing, and 2 doubles
            the contrast.

    Example:
        >>> clip = torch.tensor([[[[50, 150]]]], dtype=torch.uint8)
        >>> ca.functional.adjust_contrast(clip, 0.5)[0, 0].tolist()
        [[75, 125]]
    """
    return colour.ColorJitter(contrast=(contrast_factor, contrast_factor))(inpt, seed=0)


def adjust_saturation(inpt: Input[Same], saturation_factor: float) -> Same:
    """Make a clip's colours weaker or stronger.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        saturation_factor: The factor, 0 or more. 0 gives grey, 1 changes nothing, and 2 doubles the
            saturation.

    Example:
        >>> clip = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.adjust_saturation(clip, 0).flatten().tolist()
        [76, 76, 76]
    """
    return colour.ColorJitter(saturation=(saturation_factor, saturation_factor))(inpt, seed=0)


def adjust_hue(inpt: Input[Same], hue_factor: float) -> Same:
    """Shift a clip's colours round the colour wheel.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        hue_factor: The shift in turns of the wheel, from -0.5 to 0.5. 0 changes nothing, and either
            end gives the opposite colours.

    Example:
        >>> clip = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.adjust_hue(clip, 0.5).flatten().tolist()
        [0, 255, 255]
    """
    return colour.ColorJitter(hue=(hue_factor, hue_factor))(inpt, seed=0)


def adjust_gamma(inpt: Input[Same], gamma: float, gain: float = 1) -> Same:
    """Apply a gamma curve: each value x, as a share of the range, becomes `gain * x ** gamma`.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        gamma: The power, 0 or more. Above 1 darkens the shadows, and below 1 lightens them.
        gain: The factor applied after the power, 0 or more.

    Example:
        >>> clip = torch.tensor([[[[0, 128, 255]]]], dtype=torch.uint8)
        >>> ca.functional.adjust_gamma(clip, 2)[0, 0].tolist()
        [[0, 64, 255]]
    """
    return colour.RandomGamma(gamma, gain, p=1)(inpt, seed=0)


def adjust_sharpness(inpt: Input[Same], sharpness_factor: float) -> Same:
    """Sharpen or smooth every frame. The outermost pixels stay as they are.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        sharpness_factor: The factor, 0 or more. 0 smooths, 1 changes nothing, and 2 sharpens.

    Example:
        >>> clip = torch.zeros(1, 1, 3, 3, dtype=torch.uint8)
        >>> clip[0, 0, 1, 1] = 130
        >>> ca.functional.adjust_sharpness(clip, 2)[0, 0, 1].tolist()
        [0, 210, 0]
    """
    return degrading.RandomAdjustSharpness(sharpness_factor, p=1)(inpt, seed=0)


def autocontrast(inpt: Input[Same]) -> Same:
    """Stretch each channel of each frame to the full range.

    Each frame is measured on its own, so the result can flicker. `RandomAutocontrast` with
    `statistics="clip"` measures all frames together.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.

    Example:
        >>> clip = torch.tensor([[[[100, 110, 150]]]], dtype=torch.uint8)
        >>> ca.functional.autocontrast(clip)[0, 0].tolist()
        [[0, 51, 255]]
    """
    return colour.RandomAutocontrast(p=1)(inpt, seed=0)


def equalize(inpt: Input[Same]) -> Same:
    """Equalise the histogram of each channel of each frame, on 256 levels.

    Each frame is measured on its own, so the result can flicker. `RandomEqualize` with
    `statistics="clip"` measures all frames together.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.

    Example:
        >>> dim = torch.arange(100, 132, dtype=torch.uint8).expand(1, 1, 256, 32)
        >>> ca.functional.equalize(dim).unique()[[0, -1]].tolist()
        [0, 255]
    """
    return colour.RandomEqualize(p=1)(inpt, seed=0)


def invert(inpt: Input[Same]) -> Same:
    """Give the negative of a clip.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 255]]]], dtype=torch.uint8)
        >>> ca.functional.invert(clip)[0, 0].tolist()
        [[255, 155, 0]]
    """
    return colour.RandomInvert(p=1)(inpt, seed=0)


def posterize(inpt: Input[Same], bits: int) -> Same:
    """Reduce a clip to fewer levels, by keeping only the top bits of each value.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        bits: How many bits to keep, from 0 to 8.

    Example:
        >>> clip = torch.tensor([[[[10, 100, 200]]]], dtype=torch.uint8)
        >>> ca.functional.posterize(clip, 2)[0, 0].tolist()
        [[0, 64, 192]]
    """
    return colour.RandomPosterize(bits, p=1)(inpt, seed=0)


def solarize(inpt: Input[Same], threshold: float) -> Same:
    """Invert the values that are at or above a threshold.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        threshold: The lowest value to invert, in the clip's own range: 0..255 for uint8, and 0..1
            for floats.

    Example:
        >>> clip = torch.tensor([[[[10, 100, 200]]]], dtype=torch.uint8)
        >>> ca.functional.solarize(clip, 128)[0, 0].tolist()
        [[10, 100, 55]]
    """
    return colour.RandomSolarize(threshold, p=1)(inpt, seed=0)


def rgb_to_grayscale(inpt: Input[Same], num_output_channels: int = 1) -> Same:
    """Turn a clip to grey.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one.
        num_output_channels: 1, or 3 to repeat the grey in three channels.

    Example:
        >>> clip = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.rgb_to_grayscale(clip).flatten().tolist()
        [76]
    """
    return colour.Grayscale(num_output_channels)(inpt)


def grayscale_to_rgb(inpt: Input[Same]) -> Same:
    """Repeat a grey channel three times. A clip of three or more channels stays as it is.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> clip = torch.tensor([76], dtype=torch.uint8).view(1, 1, 1, 1)
        >>> ca.functional.grayscale_to_rgb(clip).flatten().tolist()
        [76, 76, 76]
    """
    return colour.RGB()(inpt)


def permute_channels(inpt: Input[Same], permutation: Sequence[int]) -> Same:
    """Put a clip's channels in another order.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        permutation: For each channel of the result, the index of the input's channel to take. (2,
            1, 0) turns BGR into RGB.

    Example:
        >>> clip = torch.tensor([10, 20, 30], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.permute_channels(clip, (2, 1, 0)).flatten().tolist()
        [30, 20, 10]
    """
    check = Arguments("permute_channels")
    items = check.items("permutation", permutation, (), "a list of channels")
    order = tuple(check.integer("permutation", channel, least=0) for channel in items)
    return _run_op("permute_channels", ops.Colours((("pick", order),)), inpt)


def gaussian_blur(
    inpt: Input[Same],
    kernel_size: int | Sequence[int],
    sigma: float | Sequence[float] | None = None,
) -> Same:
    """Blur every frame with a Gaussian. The picture is mirrored at its edges.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        kernel_size: The kernel's size in pixels: one odd number up to 2047, or a pair of them as
            (x, y).
        sigma: The standard deviation in pixels, above 0: one number, or (x, y). None means `0.15 *
            kernel_size + 0.35`.

    Example:
        >>> clip = torch.tensor([[[[0, 0, 100, 0, 0]]]], dtype=torch.uint8)
        >>> ca.functional.gaussian_blur(clip, (3, 1))[0, 0].tolist()
        [[0, 24, 52, 24, 0]]
    """
    check = Arguments("gaussian_blur")
    taps = degrading.checked_taps(check, kernel_size)
    spread = [0.15 * count + 0.35 for count in taps] if sigma is None else sigma
    return _run_op("gaussian_blur", ops.Blur(taps, check.pair("sigma", spread, least=1e-6)), inpt)


def gaussian_noise(
    inpt: Input[Same], mean: float = 0.0, sigma: float = 0.1, clip: bool = True
) -> Same:
    """Add Gaussian noise that is new on each frame.

    This is the only function here that is random. It draws from torch's global generator.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        mean: The noise's mean, as a share of the full range.
        sigma: The noise's standard deviation, as a share of the full range. On uint8, 0.1 is about
            25 levels.
        clip: Whether to clamp floats to 0..1. Integers are always kept in their range.

    Example:
        >>> grey = torch.full((8, 3, 64, 64), 0.5)
        >>> round(ca.functional.gaussian_noise(grey, sigma=0.1).std().item(), 2)
        0.1
    """
    return degrading.GaussianNoise(mean, sigma, clip)(inpt)


def jpeg(image: Input[Same], quality: int) -> Same:
    """Compress each frame as a JPEG and decompress it again, which leaves JPEG's artefacts.

    The work is done by Pillow on the CPU, even for a clip on a GPU.

    Args:
        image: A uint8 clip of 1 or 3 channels, or an image, a batch or a sample that holds one.
        quality: The quality, from 1 (worst) to 100 (best).

    Example:
        >>> clip = ca.open("run.mp4")[:2].read()
        >>> torch.equal(ca.functional.jpeg(clip, quality=10), clip)
        False
    """
    return degrading.JPEG(quality)(image, seed=0)


def to_dtype(
    inpt: AnyClip[Sample], dtype: torch.dtype = torch.float32, scale: bool = False
) -> Sample:
    """Convert a clip to a tensor of another dtype.

    Values that an integer dtype cannot hold become its lowest or highest value. Arrays and PIL
    frames become a tensor with the axes (T, C, H, W).

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        dtype: torch's uint8, uint16, float16, bfloat16, float32 or float64.
        scale: Whether to map the old dtype's full range to the new one's, such as 0..255 to 0..1.
            Otherwise the values stay as they are.

    Example:
        >>> clip = torch.tensor([[[[0, 255]]]], dtype=torch.uint8)
        >>> ca.functional.to_dtype(clip, torch.float32, scale=True)[0, 0].tolist()
        [[0.0, 1.0]]
    """
    return conversion.ToDtype(dtype, scale)(inpt)


def normalize(
    inpt: Input[Same], mean: Sequence[float], std: Sequence[float], inplace: bool = False
) -> Same:
    """Subtract a mean from each channel, and divide by a standard deviation.

    Args:
        inpt: A float clip, or an image, a batch or a sample that holds one.
        mean: One number for each channel, or one for all, in the clip's own range.
        std: One number for each channel, or one for all. None of them may be 0.
        inplace: Accepted because torchvision has it. The input is never changed, so use the result.

    Raises:
        ValueError: If the clip holds integers. Convert it with `to_dtype` first.

    Example:
        >>> clip = torch.tensor([[[[0.0, 0.5, 1.0]]]])
        >>> ca.functional.normalize(clip, mean=[0.5], std=[0.5])[0, 0].tolist()
        [[-1.0, 0.0, 1.0]]
    """
    return conversion.Normalize(mean, std, inplace)(inpt)


def to_layout(inpt: Input[Same] | Image | list[Image], layout: Layout) -> Same:
    """Put a clip's axes in another order. PIL frames become a tensor.

    The input is read as TCHW if it is a tensor, and as THWC if it is an array. To start from
    another layout, use `ToLayout` in a `Compose` with `layout=`.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        layout: "TCHW", "THWC" or "CTHW". The letters stand for time, channels, height and width.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.to_layout(clip, "CTHW").shape
        torch.Size([3, 8, 240, 320])
    """
    return conversion.ToLayout(layout)(inpt)


def to_image(inpt: AnyClip[Sample]) -> Sample:
    """Convert a clip to a tensor, keeping its values and dtype.

    Arrays and PIL frames get the axes (T, C, H, W). Unlike torchvision's function, this one adds no
    `tv_tensors.Image` wrapper.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> frames = np.zeros((8, 240, 320, 3), dtype=np.uint8)
        >>> ca.functional.to_image(frames).shape
        torch.Size([8, 3, 240, 320])
    """
    return conversion.ToImage()(inpt)


def pil_to_tensor(pic: AnyClip[Sample]) -> Sample:
    """Convert PIL frames to a tensor with the axes (T, C, H, W), keeping their values and dtype.

    Args:
        pic: A PIL image, or a list of them. Any other kind of clip, batch or sample also works.

    Example:
        >>> from PIL import Image
        >>> ca.functional.pil_to_tensor([Image.new("RGB", (320, 240))] * 8).shape
        torch.Size([8, 3, 240, 320])
    """
    return conversion.PILToTensor()(pic)


def to_tensor(inpt: AnyClip[Sample]) -> Sample:
    """Convert a clip to a float32 tensor, scaling integers to 0..1.

    Arrays and PIL frames get the axes (T, C, H, W).

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> frames = np.full((8, 240, 320, 3), 255, dtype=np.uint8)
        >>> clip = ca.functional.to_tensor(frames)
        >>> clip.shape, clip.max().item()
        (torch.Size([8, 3, 240, 320]), 1.0)
    """
    return conversion.ToTensor()(inpt)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """Convert a clip to PIL images. Floats in 0..1 become uint8, unless `mode` is "F".

    Args:
        pic: A clip, an image, a batch, or a sample that holds one.
        mode: Pillow's mode, which must suit the number of channels: "L", "I;16" or "F" for one,
            "LA" for two, "RGB", "YCbCr" or "HSV" for three, and "RGBA", "CMYK" or "RGBX" for four.
            It names the values and converts no colours. None gives the first of each of these
            lists, or "I;16" for one channel of uint16.

    Returns:
        One PIL image for an image, a list of them for a clip, and a list of such lists for a batch.
        In a sample, that takes the clip's place.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> frames = ca.functional.to_pil_image(clip)
        >>> len(frames), frames[0].mode, frames[0].size
        (8, 'RGB', (320, 240))
    """
    return conversion.ToPILImage(mode)(pic)
