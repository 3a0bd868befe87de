"""Cropping and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, get_args

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import BatchDraw, PadTogether
from clipaug.plan.random import BatchRng, Rng, log_uniform
from clipaug.plan.spec import MAX_PIXELS, MAX_SIDE, Spec
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    Interpolation,
    PaddingMode,
    Size,
    fill_values,
    mask_fill,
)
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import (
    ASPECTS,
    FILL,
    SHARE,
    SIDE,
    SIZE,
    Integer,
    Interval,
    Number,
    Ranges,
    checked,
)
from clipaug.transforms.resizing import Resampling

_ATTEMPTS = 10  # of RandomResizedCrop, as in torchvision

Padding = int | Sequence[int]


class _Borders(Integer):
    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        allowed = "an integer, (left and right, top and bottom) or (left, top, right, bottom)"
        items = check.items(name, value, (1, 2, 4), allowed)
        sides = tuple(check.integer(name, side, self.least, self.most) for side in items)
        return sides[0] if len(sides) == 1 else sides


_PADDING = _Borders(-MAX_SIDE, usual=(0, 64), parts=("x", "y"))
_BORDER_FILL = replace(FILL, applies=lambda step, spec: step.padding_mode == "constant")


def checked_mode(check: Arguments, mode: PaddingMode) -> PaddingMode:
    check.one_of("padding_mode", mode, get_args(PaddingMode))
    return mode


def four_sides(padding: Padding) -> Sequence[int]:
    """(left, top, right, bottom)"""
    return (padding,) * 4 if isinstance(padding, int) else tuple(padding) * (4 // len(padding))


def padding_ops(spec: Spec, sides: Sequence[int], fill: Any, mode: str) -> list[ops.Op]:
    """Pads (left, top, right, bottom). A negative side crops."""
    left, top, right, bottom = (max(side, 0) for side in sides)
    grow = ops.Pad(left, top, right, bottom, mode, fill_values(fill), mask_fill(fill))
    if min(sides) >= 0:
        return [grow] if any(sides) else []
    left, top, right, bottom = (max(-side, 0) for side in sides)
    # In torchvision, only a symmetric border mirrors what is left after cropping.
    crops_first = mode == "symmetric"
    before = spec if crops_first else grow.after(spec)
    cut = ops.Crop(top, left, before.height - top - bottom, before.width - left - right)
    if cut.height < 1 or cut.width < 1:
        raise InputError(
            f"padding={tuple(sides)} leaves nothing of frames of {spec.height}x{spec.width}. "
            "Make it less negative."
        )
    return [cut, grow] if crops_first else [grow, cut]


class Pad(Transform):
    """Add a border around each frame.

    Unlike in torchvision, a mirrored border may be wider than the frame. Boxes and points shift
    with the picture, and are not mirrored into the border.

    Args:
        padding: The border's width in pixels: one integer for all sides, (left and right, top and
            bottom), or (left, top, right, bottom). A negative width crops that side.
        fill: The value of a constant border: one number, or one for each channel, in the clip's
            range at this step (0 to 255 for uint8, 0 to 1 for floats). It applies to masks only as
            a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What the border shows. `"constant"` is `fill`, `"edge"` repeats the last
            pixel, `"reflect"` mirrors about the last pixel, and `"symmetric"` mirrors about the
            frame's edge.

    Example:
        >>> row = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.Pad((2, 0), padding_mode="reflect")(row).flatten().tolist()
        [3, 2, 1, 2, 3, 2, 1]
        >>> ca.Pad((2, 0), padding_mode="symmetric")(row).flatten().tolist()
        [2, 1, 1, 2, 3, 3, 2]
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"padding": _PADDING, "fill": _BORDER_FILL}

    def __init__(
        self, padding: Padding, fill: Fill = 0, padding_mode: PaddingMode = "constant"
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.padding = checked(self, "padding", padding)
        self.fill = checked(self, "fill", fill)
        self.padding_mode = checked_mode(check, padding_mode)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return padding_ops(spec, four_sides(self.padding), self.fill, self.padding_mode)


class RandomZoomOut(Transform):
    """Put a clip at a random place on a larger canvas, with probability `p`.

    The picture keeps its size and the frame grows, so a resize usually follows. All frames of a
    clip get the same canvas and place.

    Args:
        fill: The value of the canvas: one number, or one for each channel, in the clip's range at
            this step (0 to 255 for uint8, 0 to 1 for floats). It applies to masks only as a dict by
            type, such as `{ca.Mask: 255, "others": 0}`.
        side_range: The (min, max) of the factor by which both height and width grow, at least 1.
        p: The probability that a clip is put on a canvas, from 0 to 1.

    Example:
        >>> ca.RandomZoomOut(side_range=(2, 2), p=1)(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 180, 320])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "fill": FILL,
        "side_range": Interval(1, MAX_SIDE, usual=(1, 6), step=0.05),
        "p": SHARE,
    }

    def __init__(
        self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        super().__init__()
        self.fill = checked(self, "fill", fill)
        self.side_range = checked(self, "side_range", side_range)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if rng.random() >= self.p:
            return None
        factor = rng.uniform(*self.side_range)
        spare_x = int(spec.width * factor) - spec.width
        spare_y = int(spec.height * factor) - spec.height
        left, top = int(spare_x * rng.uniform()), int(spare_y * rng.uniform())
        return padding_ops(spec, (left, top, spare_x - left, spare_y - top), self.fill, "constant")


class PadBatch(Transform):
    """Pad the clips of a batch at the bottom and right to one size, so that they can be stacked.

    That size is the largest height and the largest width in the batch, each rounded up to a
    multiple. A single clip is padded as a batch of one. Masks are padded with their clips.

    Normalised `Boxes` become shares of the padded frame. To keep shares of the unpadded frame, as
    DETR does, call this transform on the clips alone.

    Args:
        multiple: The number of pixels that must divide the result's height and width, at least 1.
        fill: The value of a constant border: one number, or one for each channel, in the clip's
            range at this step (0 to 255 for uint8, 0 to 1 for floats). It applies to masks only as
            a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What the border shows. `"constant"` is `fill`, `"edge"` repeats the last
            pixel, `"reflect"` mirrors about the last pixel, and `"symmetric"` mirrors about the
            frame's edge.
        mask: Whether to also return which pixels are real.

    Returns:
        The pair `(clips, valid)` in place of the clips, or only the clips if `mask` is False.
        `valid` holds booleans of shape (B, H, W), or (H, W) for a single clip, which are false on
        the padding.

    Example:
        >>> clips, valid = ca.PadBatch(32)([torch.ones(8, 3, 90, 160), torch.ones(8, 3, 120, 120)])
        >>> clips.shape, valid.shape
        (torch.Size([2, 8, 3, 128, 160]), torch.Size([2, 128, 160]))
    """

    _is_random = False
    _makes_tuple = True
    _needs_batch = True
    _argument_ranges: ClassVar[Ranges] = {
        "multiple": Integer(usual=(1, 64)),
        "fill": _BORDER_FILL,
    }

    def __init__(
        self,
        multiple: int = 32,
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
        *,
        mask: bool = True,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.multiple = checked(self, "multiple", multiple)
        self.fill = checked(self, "fill", fill)
        self.padding_mode = checked_mode(check, padding_mode)
        self.mask = check.flag("mask", mask)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        border = ops.Pad(
            0, 0, 0, 0, self.padding_mode, fill_values(self.fill), mask_fill(self.fill)
        )
        return PadTogether(self.multiple, border, self.mask)


def crop_or_pad(spec: Spec, top: int, left: int, height: int, width: int) -> list[ops.Op]:
    """A crop that may reach outside the frame, where it finds zeros."""
    reach = -left, -top, left + width - spec.width, top + height - spec.height
    if max(reach) <= 0:
        return [ops.Crop(top, left, height, width)]
    outside = [max(side, 0) for side in reach]
    crop = ops.Crop(max(top, 0), max(left, 0), height, width)
    return [*padding_ops(spec, outside, 0, "constant"), crop]


def _centred(side: int, wanted: int) -> int:
    return round((side - wanted) / 2) if side >= wanted else -((wanted - side) // 2)


def central_corner(spec: Spec, size: tuple[int, int]) -> tuple[int, int]:
    height, width = size
    return _centred(spec.height, height), _centred(spec.width, width)


def random_place(rng: Rng, spec: Spec, height: int, width: int) -> ops.Crop:
    top, left = rng.integers(spec.height - height + 1), rng.integers(spec.width - width + 1)
    return ops.Crop(top, left, height, width)


class Crop(Transform):
    """Take a fixed region of each frame.

    A region that reaches outside the frame raises an error. `functional.crop` pads it instead.

    Args:
        top: The region's first row, counted from 0.
        left: The region's first column, counted from 0.
        height: The region's height in pixels, at least 1.
        width: The region's width in pixels, at least 1.

    Example:
        >>> ca.Crop(top=10, left=20, height=40, width=60)(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 40, 60])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {
        "top": replace(SIDE, least=0, usual=(0, 512)),
        "left": replace(SIDE, least=0, usual=(0, 512)),
        "height": SIDE,
        "width": SIDE,
    }

    def __init__(self, top: int, left: int, height: int, width: int) -> None:
        super().__init__()
        self.top, self.left = checked(self, "top", top), checked(self, "left", left)
        self.height, self.width = checked(self, "height", height), checked(self, "width", width)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Crop(self.top, self.left, self.height, self.width)


class OverhangingCrop(Transform):
    """The crop of torchvision's functional forms, which pads with zeros."""

    _is_random = False

    def __init__(self, top: int, left: int, height: int, width: int) -> None:
        super().__init__()
        check = Arguments("crop")
        corner = check.integer("top", top, -MAX_SIDE), check.integer("left", left, -MAX_SIDE)
        self.region = (*corner, check.integer("height", height), check.integer("width", width))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return crop_or_pad(spec, *self.region)


class CenterCrop(Transform):
    """Take the centre of each frame.

    A side that is too short is padded with zeros at both ends, as in torchvision. Boxes and points
    then stay on their pixels, where torchvision's can be a pixel off.

    Args:
        size: The result's (height, width) in pixels, or one integer for a square.

    Example:
        >>> ca.CenterCrop(64)(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 64, 64])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE}

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = checked(self, "size", size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return crop_or_pad(spec, *central_corner(spec, self.size), *self.size)


class RandomCrop(Transform):
    """Take a region of a given size at a random place. All frames of a clip get the same region.

    Args:
        size: The result's (height, width) in pixels, or one integer for a square. Write it as one
            argument, since `RandomCrop(112, 112)` means `padding=112`.
        padding: A border to add before cropping, in pixels: one integer for all sides, (left and
            right, top and bottom), or (left, top, right, bottom). None adds no border.
        pad_if_needed: Whether to pad a frame that is smaller than `size`, which then lands at a
            random place in the result. Otherwise such a frame raises an error.
        fill: The value of a constant border: one number, or one for each channel, in the clip's
            range at this step (0 to 255 for uint8, 0 to 1 for floats). It applies to masks only as
            a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What the border shows. `"constant"` is `fill`, `"edge"` repeats the last
            pixel, `"reflect"` mirrors about the last pixel, and `"symmetric"` mirrors about the
            frame's edge.

    Example:
        >>> ca.RandomCrop(112, pad_if_needed=True)(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 112, 112])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "size": SIZE,
        "padding": replace(_PADDING, optional=True, unset=0),
        "fill": replace(
            FILL,
            applies=lambda step, spec: (
                step.padding_mode == "constant" and bool(step.padding or step.pad_if_needed)
            ),
        ),
    }

    def __init__(
        self,
        size: Size,
        padding: Padding | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.size = checked(self, "size", size)
        self.padding = checked(self, "padding", padding)
        self.pad_if_needed = check.flag("pad_if_needed", pad_if_needed)
        self.fill = checked(self, "fill", fill)
        self.padding_mode = checked_mode(check, padding_mode)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.size
        if not self.padding and height <= spec.height and width <= spec.width:
            return random_place(rng, spec, height, width)
        left, top, right, bottom = four_sides(self.padding or 0)
        spare_y = spec.height + top + bottom - height
        spare_x = spec.width + left + right - width
        if min(spare_y, spare_x) < 0 and not self.pad_if_needed:
            raise InputError(
                f"cannot take {height}x{width} from {'padded ' if self.padding else ''}frames of "
                f"{height + spare_y}x{width + spare_x}. Resize first, or pass pad_if_needed=True."
            )
        # What is missing is added on both sides, so that the frame may land anywhere in the crop.
        more_y, more_x = max(-spare_y, 0), max(-spare_x, 0)
        sides = left + more_x, top + more_y, right + more_x, bottom + more_y
        corner = rng.integers(abs(spare_y) + 1), rng.integers(abs(spare_x) + 1)
        crop = ops.Crop(*corner, height, width)
        return [*padding_ops(spec, sides, self.fill, self.padding_mode), crop]


class RandomResizedCrop(Resampling):
    """Crop a region of random area and shape, and resize it.

    All frames of a clip get the same region. Wrap this transform in `Drift` to pan and zoom. If ten
    attempts find no region that fits, it takes the largest central one that `ratio` allows.

    Args:
        size: The result's (height, width) in pixels, or one integer for a square.
        scale: The (min, max) of the region's area, as shares of the frame's, at least 0.
        ratio: The (min, max) of the region's width divided by its height, above 0.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> ca.RandomResizedCrop(64, scale=(0.3, 1.0))(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 64, 64])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "size": SIZE,
        "scale": Interval(0, MAX_PIXELS, usual=(0, 1)),
        "ratio": ASPECTS,
    }

    def __init__(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3.0 / 4.0, 4.0 / 3.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size = checked(self, "size", size)
        self.scale = checked(self, "scale", scale)
        self.ratio = checked(self, "ratio", ratio)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.size
        return self._region(rng, spec), self._resize(height, width)

    def _region(self, rng: Rng, spec: Spec) -> ops.Crop:
        height, width = spec.height, spec.width
        (least, most), (narrowest, widest) = self.scale, self.ratio
        for _ in range(_ATTEMPTS):
            area = height * width * rng.uniform(least, most)
            ratio = log_uniform(rng, narrowest, widest)
            h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < h <= height and 0 < w <= width:
                return random_place(rng, spec, h, w)
        return self._central_region(spec)

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw | None:
        height, width = spec.size
        (least, most), (narrowest, widest) = self.scale, self.ratio
        # Each attempt takes two numbers, and the two after the first that fits give the corner.
        bits = rng.bits(2 * _ATTEMPTS + 2)
        shares = rng.random(bits)
        areas = height * width * (least + (most - least) * shares[:, :-2:2])
        roots = narrowest**0.5 * np.exp(math.log(widest / narrowest) / 2 * shares[:, 1:-2:2])
        sides = np.sqrt(areas) * (1 / roots, roots)
        heights, widths = rounded = np.rint(sides)
        # These may differ from `_region`'s in the last bits, which could tip a rounding.
        if not abs(sides - rounded).max() < 0.5 - 1e-6:
            return None
        fits = (heights * widths > 0) & (heights <= height) & (widths <= width)
        clips, first = np.arange(len(rng)), fits.argmax(1)
        sizes = rounded[:, clips, first].astype(np.int64).tolist()
        corners = bits.reshape(len(rng), -1, 2)[clips, first + 1].tolist()
        resize, below = self._resize(*self.size), rng.below
        drawn = [
            (ops.Crop(below(y, height - h + 1), below(x, width - w + 1), h, w), resize)
            if 0 < h <= height and 0 < w <= width
            else (self._central_region(spec), resize)
            for h, w, (y, x) in zip(*sizes, corners, strict=True)
        ]
        return BatchDraw(drawn, resize.after(spec))

    def _central_region(self, spec: Spec) -> ops.Crop:
        """For when no attempt fits: the largest region of an allowed shape."""
        (height, width), (narrowest, widest) = spec.size, self.ratio
        h = max(round(width / narrowest), 1) if width / height < narrowest else height
        w = max(round(height * widest), 1) if width / height > widest else width
        return ops.Crop((height - h) // 2, (width - w) // 2, h, w)


class RandomSizeCrop(Transform):
    """Take a region of random height and width at a random place, without resizing it.

    Height and width are drawn separately, and neither is ever longer than the frame's. All frames
    of a clip get the same region.

    Args:
        min_size: The shortest side that may be drawn, in pixels.
        max_size: The longest side that may be drawn, in pixels, at least `min_size`.

    Example:
        >>> ca.RandomSizeCrop(100, 120)(torch.zeros(8, 3, 90, 160)).shape[2]  # the whole height
        90
    """

    _argument_ranges: ClassVar[Ranges] = {"min_size": SIDE, "max_size": SIDE}

    def __init__(self, min_size: int, max_size: int) -> None:
        super().__init__()
        self.min_size = checked(self, "min_size", min_size)
        self.max_size = checked(self, "max_size", max_size, least=self.min_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = (
            rng.integers(min(self.min_size, side), min(self.max_size, side) + 1)
            for side in spec.size
        )
        return random_place(rng, spec, height, width)


class MultiScaleCrop(Resampling):
    """Crop one of a few sizes at one of 13 places, and resize it, as TSN and VideoMAE do.

    The places are the centre, the corners, the middles of the edges, and the four points midway
    between the centre and a corner. All frames of a clip get the same region.

    Args:
        size: The result's (height, width) in pixels, or one integer for a square.
        scales: The choices for the region's height and for its width, as shares of the frame's
            short side, above 0 and up to 1. A side within 2 pixels of the result's becomes equal to
            it, if the frame has room.
        max_distort: How many positions apart in `scales` the height and the width may be. With 0,
            they take the same share.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> ca.MultiScaleCrop(64)(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 64, 64])
    """

    _PLACES = (*((y, x) for y in (0, 2, 4) for x in (0, 2, 4)), (1, 1), (1, 3), (3, 1), (3, 3))
    _argument_ranges: ClassVar[Ranges] = {
        "size": SIZE,
        "scales": Number(most=1, positive=True, usual=(0.01, 1)),
        "max_distort": Integer(0, usual=(0, 4)),
    }

    def __init__(
        self,
        size: Size,
        scales: Sequence[float] = (1.0, 0.875, 0.75, 0.66),
        max_distort: int = 1,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        self.size = checked(self, "size", size)
        shares = check.items("scales", scales, (), "a list of shares of the short side")
        self.scales = tuple(checked(self, "scales", share) for share in shares)
        self.max_distort = checked(self, "max_distort", max_distort)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        steps = range(len(self.scales))
        pairs = [(a, b) for a in steps for b in steps if abs(a - b) <= self.max_distort]
        corner, sides = [], []
        picks = zip(rng.choice(pairs), rng.choice(self._PLACES), spec.size, self.size, strict=True)
        for step, quarters, whole, wanted in picks:
            side = max(int(min(spec.size) * self.scales[step]), 1)
            sides.append(wanted if abs(side - wanted) <= 2 and wanted <= whole else side)
            corner.append((whole - sides[-1]) // 4 * quarters)
        return ops.Crop(*corner, *sides), self._resize(*self.size)
