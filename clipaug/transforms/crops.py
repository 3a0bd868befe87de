"""Taking a part of every frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.random import Rng, log_uniform
from clipaug.plan.spec import MAX_PIXELS, MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, Fill, Interpolation, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.padding import (
    Padding,
    PaddingMode,
    checked_mode,
    checked_padding,
    four_sides,
    padding_ops,
)
from clipaug.transforms.resizing import Resampling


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
    """Take a fixed region, which must lie inside the frame."""

    _is_random = False

    def __init__(self, top: int, left: int, height: int, width: int) -> None:
        super().__init__()
        check = Arguments(self)
        self.top, self.left = check.integer("top", top, 0), check.integer("left", left, 0)
        self.height, self.width = check.integer("height", height), check.integer("width", width)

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
    """Take the centre. As in torchvision, a smaller frame is padded with zeros."""

    _is_random = False

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = Arguments(self).size("size", size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return crop_or_pad(spec, *central_corner(spec, self.size), *self.size)


class RandomCrop(Transform):
    """Take `size` at a random place, after any `padding` (see `Pad`).

    A smaller frame raises, unless `pad_if_needed`.
    """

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
        self.size = check.size("size", size)
        self.padding = None if padding is None else checked_padding(check, padding)
        self.pad_if_needed = check.flag("pad_if_needed", pad_if_needed)
        self.fill = check.fill(fill)
        self.padding_mode = checked_mode(check, padding_mode)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.size
        if not self.padding and height <= spec.height and width <= spec.width:
            return random_place(rng, spec, height, width)
        left, top, right, bottom = four_sides(self.padding or 0)
        spare_y = spec.height + top + bottom - height
        spare_x = spec.width + left + right - width
        if min(spare_y, spare_x) < 0 and not self.pad_if_needed:
            raise Refusal(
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
    """Take a random region and resize it to `size`.

    Its share of the frame's area is drawn from `scale`, and its width over height from `ratio`.
    """

    def __init__(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3.0 / 4.0, 4.0 / 3.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        self.size = check.size("size", size)
        self.scale = check.range("scale", scale, 0, MAX_PIXELS)
        self.ratio = check.range("ratio", ratio, 1 / MAX_SIDE, MAX_SIDE)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.size
        return self._region(rng, spec), self._resize(height, width)

    def _region(self, rng: Rng, spec: Spec) -> ops.Crop:
        height, width = spec.height, spec.width
        (least, most), (narrowest, widest) = self.scale, self.ratio
        for _ in range(10):
            area = height * width * rng.uniform(least, most)
            ratio = log_uniform(rng, narrowest, widest)
            h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < h <= height and 0 < w <= width:
                return random_place(rng, spec, h, w)
        # No draw fitted: the largest central region of an allowed shape.
        h = max(round(width / narrowest), 1) if width / height < narrowest else height
        w = max(round(height * widest), 1) if width / height > widest else width
        return ops.Crop((height - h) // 2, (width - w) // 2, h, w)


class RandomSizeCrop(Transform):
    """Take a region whose sides are each drawn from `min_size` to `max_size`, both included.

    A side is never longer than the frame's.
    """

    def __init__(self, min_size: int, max_size: int) -> None:
        super().__init__()
        self.min_size = Arguments(self).integer("min_size", min_size)
        self.max_size = Arguments(self).integer("max_size", max_size, least=self.min_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = (
            rng.integers(min(self.min_size, side), min(self.max_size, side) + 1)
            for side in spec.size
        )
        return random_place(rng, spec, height, width)


class MultiScaleCrop(Resampling):
    """The crop of TSN and VideoMAE, resized to `size`.

    Height and width are each one of `scales` times the short side, at most `max_distort` places
    apart in that list. The region lies at one of 13 places on a quarter grid.
    """

    _PLACES = (*((y, x) for y in (0, 2, 4) for x in (0, 2, 4)), (1, 1), (1, 3), (3, 1), (3, 3))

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
        self.size = check.size("size", size)
        shares = check.items("scales", scales, (), "a list of shares of the short side")
        self.scales = tuple(check.number("scales", each, most=1, positive=True) for each in shares)
        self.max_distort = check.integer("max_distort", max_distort, least=0)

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
