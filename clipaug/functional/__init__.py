"""One-op forms of the transforms, with torchvision's names and arguments.

Those for pixels take every input that a transform takes. Steps fuse only inside one `Compose`, so a
chain of these calls makes a pass over memory for each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from clipaug.functional import tensors
from clipaug.functional.tensors import (
    clamp_bounding_boxes,
    clamp_keypoints,
    convert_bounding_box_format,
    sanitize_bounding_boxes,
)
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.ops import Op
from clipaug.plan.ops.base import check_levels
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, MAX_VALUE, Spec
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


def _run_op(name: str, op: Op, inpt: Any) -> Any:
    return Function(name, op)(inpt)


def horizontal_flip(inpt: Any) -> Any:
    """Swap left and right."""
    return warps.RandomHorizontalFlip(p=1)(inpt, seed=0)


def vertical_flip(inpt: Any) -> Any:
    """Swap top and bottom."""
    return warps.RandomVerticalFlip(p=1)(inpt, seed=0)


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
    return check.warp_interpolation(interpolation), *warps.fill_fields(check.fill(fill))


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
    return _run_op("affine", op, inpt)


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
    checked = check.numbers(
        "coefficients", check.items("coefficients", coefficients, (8,), "eight numbers")
    )
    return _run_op(
        "perspective", ops.Perspective(checked, *_sampling(check, interpolation, fill)), inpt
    )


def elastic(
    inpt: Any,
    displacement: torch.Tensor,
    interpolation: Interpolation = "bilinear",
    fill: Fill = None,
) -> Any:
    """Take each pixel of every frame from a displaced place.

    Args:
        inpt: What a transform takes, without boxes, masks, points or flow. Or one of torchvision's
            `Mask`, `BoundingBoxes` and `KeyPoints` alone.
        displacement: (1, H, W, 2). The (x, y) from each pixel to its source, in halves of the
            frame's width and height.
        interpolation: "nearest", "bilinear" or "bicubic". A mask takes the nearest pixel.
        fill: The value outside the frame, or one for each channel.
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
    inpt: Any, i: int, j: int, h: int, w: int, v: torch.Tensor | float, inplace: bool = False
) -> Any:
    """Overwrite one box on every frame. Targets stay as they are.

    Args:
        inpt: What a transform takes.
        i: The box's top row.
        j: Its left column.
        h: Its height. The frame's edge cuts the box.
        w: Its width.
        v: A number, or a tensor that broadcasts to the box's (T, C, h, w) in any layout, such as
            (C, 1, 1) for one colour.
        inplace: Accepted for torchvision's sake. The input is never changed.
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


def adjust_brightness(inpt: Any, brightness_factor: float) -> Any:
    """Scale the brightness. A factor of 1 changes nothing."""
    return colour.ColorJitter(brightness=(brightness_factor, brightness_factor))(inpt, seed=0)


def adjust_contrast(inpt: Any, contrast_factor: float) -> Any:
    """Scale the contrast. A factor of 1 changes nothing."""
    return colour.ColorJitter(contrast=(contrast_factor, contrast_factor))(inpt, seed=0)


def adjust_saturation(inpt: Any, saturation_factor: float) -> Any:
    """Scale the saturation. A factor of 1 changes nothing."""
    return colour.ColorJitter(saturation=(saturation_factor, saturation_factor))(inpt, seed=0)


def adjust_hue(inpt: Any, hue_factor: float) -> Any:
    """Rotate the hue by -0.5 to 0.5 turns."""
    return colour.ColorJitter(hue=(hue_factor, hue_factor))(inpt, seed=0)


def adjust_gamma(inpt: Any, gamma: float, gain: float = 1) -> Any:
    """See `RandomGamma`."""
    return colour.RandomGamma(gamma, gain, p=1)(inpt, seed=0)


def adjust_sharpness(inpt: Any, sharpness_factor: float) -> Any:
    """See `RandomAdjustSharpness`."""
    return degrading.RandomAdjustSharpness(sharpness_factor, p=1)(inpt, seed=0)


def autocontrast(inpt: Any) -> Any:
    """See `RandomAutocontrast`."""
    return colour.RandomAutocontrast(p=1)(inpt, seed=0)


def equalize(inpt: Any) -> Any:
    """See `RandomEqualize`."""
    return colour.RandomEqualize(p=1)(inpt, seed=0)


def invert(inpt: Any) -> Any:
    """See `RandomInvert`."""
    return colour.RandomInvert(p=1)(inpt, seed=0)


def posterize(inpt: Any, bits: int) -> Any:
    """See `RandomPosterize`."""
    return colour.RandomPosterize(bits, p=1)(inpt, seed=0)


def solarize(inpt: Any, threshold: float) -> Any:
    """See `RandomSolarize`."""
    return colour.RandomSolarize(threshold, p=1)(inpt, seed=0)


def rgb_to_grayscale(inpt: Any, num_output_channels: int = 1) -> Any:
    """See `Grayscale`."""
    return colour.Grayscale(num_output_channels)(inpt)


def grayscale_to_rgb(inpt: Any) -> Any:
    """See `RGB`."""
    return colour.RGB()(inpt)


def permute_channels(inpt: Any, permutation: Sequence[int]) -> Any:
    """Channel `i` of the result is channel `permutation[i]`."""
    check = Arguments("permute_channels")
    items = check.items("permutation", permutation, (), "a list of channels")
    order = tuple(check.integer("permutation", channel, least=0) for channel in items)
    return _run_op("permute_channels", ops.Colours((("pick", order),)), inpt)


def gaussian_blur(
    inpt: Any, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> Any:
    """Both pairs are (x, y). `sigma` defaults to 0.15 * kernel_size + 0.35."""
    check = Arguments("gaussian_blur")
    taps = degrading.checked_taps(check, kernel_size)
    spread = [0.15 * count + 0.35 for count in taps] if sigma is None else sigma
    return _run_op("gaussian_blur", ops.Blur(taps, check.pair("sigma", spread, least=1e-6)), inpt)


def gaussian_noise(inpt: Any, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Any:
    """See `GaussianNoise`."""
    return degrading.GaussianNoise(mean, sigma, clip)(inpt)


def jpeg(image: Any, quality: int) -> Any:
    """See `JPEG`."""
    return degrading.JPEG(quality)(image, seed=0)


def to_dtype(inpt: Any, dtype: torch.dtype = torch.float32, scale: bool = False) -> Any:
    """See `ToDtype`."""
    return conversion.ToDtype(dtype, scale)(inpt)


def normalize(inpt: Any, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> Any:
    """See `Normalize`."""
    return conversion.Normalize(mean, std, inplace)(inpt)


def to_layout(inpt: Any, layout: str) -> Any:
    """See `ToLayout`."""
    return conversion.ToLayout(layout)(inpt)


def to_image(inpt: Any) -> Any:
    """See `ToImage`."""
    return conversion.ToImage()(inpt)


def pil_to_tensor(pic: Any) -> Any:
    """See `PILToTensor`."""
    return conversion.PILToTensor()(pic)


def to_tensor(inpt: Any) -> Any:
    """See `ToTensor`."""
    return conversion.ToTensor()(inpt)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """See `ToPILImage`."""
    return conversion.ToPILImage(mode)(pic)
