"""Ops that sample the frame at moved points.

They keep the numbers that were drawn, not matrices, so that two draws can be interpolated.
`inverse` gives the 3x3 matrix, row by row, from output points to source points.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from clipaug.plan.ops.checks import check_levels, grown
from clipaug.plan.spec import Spec

Matrix = tuple[float, ...]

# With `coverage` the share of a sample's taps inside the frame, a pixel is
# sample + fill * (1 - coverage). If `damped`, the sample is first multiplied by the coverage
# once more, as torchvision does whenever it is given a fill.


@lru_cache(maxsize=64)
def _turn(degrees: float) -> tuple[float, float]:
    """Cosine and sine, rounded so that quarter turns are exact. Rounding is slow."""
    angle = math.radians(degrees % 360)
    return round(math.cos(angle), 15), round(math.sin(angle), 15)


class Affine(NamedTuple):
    """Shear, turn clockwise and scale about `centre`, then translate. Pairs are (x, y)."""

    degrees: float
    translate: tuple[float, float]
    scale: float
    shear: tuple[float, float]
    centre: tuple[float, float] | None
    expands: bool
    interpolation: str
    fill: tuple[float, ...]
    damped: bool
    mask_fill: float | None = None

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return grown(spec, *self._expanded_size(spec)) if self.expands else spec

    def inverse(self, spec: Spec) -> Matrix:
        return self._inverse(spec, *(self._expanded_size(spec) if self.expands else spec.size))

    def _inverse(self, spec: Spec, height: int, width: int) -> Matrix:
        degrees, (shift_x, shift_y), scale, (shear_x, shear_y) = self[:4]
        cos, sin = _turn(degrees)
        slant_x, slant_y = math.tan(math.radians(shear_x)), math.tan(math.radians(shear_y))
        a, c = cos + sin * slant_y, sin - cos * slant_y
        b, d = -sin - a * slant_x, cos - c * slant_x
        xx, xy, yx, yy = d / scale, -b / scale, -c / scale, a / scale
        centre_x, centre_y = self.centre or (spec.width / 2, spec.height / 2)
        # Where the centre lands. A larger canvas grows about its middle.
        x = centre_x + shift_x + (width - spec.width) / 2
        y = centre_y + shift_y + (height - spec.height) / 2
        return xx, xy, centre_x - xx * x - xy * y, yx, yy, centre_y - yx * x - yy * y, 0, 0, 1

    def _expanded_size(self, spec: Spec) -> tuple[int, int]:
        if self.centre is None and self.degrees % 180 == 90:
            return spec.width, spec.height
        matrix = self._inverse(spec, *spec.size)
        corners = [(x, y) for x in (0, spec.width) for y in (0, spec.height)]
        sides = []
        for along_x, along_y, shift in (matrix[3:6], matrix[:3]):
            # Rounding error must not cost a whole pixel.
            reach = [
                math.trunc((along_x * x + along_y * y + shift) * 1e4) / 1e4 for x, y in corners
            ]
            sides.append(math.ceil(max(reach)) - math.floor(min(reach)))
        return sides[0], sides[1]


class Perspective(NamedTuple):
    coefficients: tuple[float, ...]  # the first eight entries of the inverse
    interpolation: str
    fill: tuple[float, ...]
    damped: bool
    mask_fill: float | None = None

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return spec

    def inverse(self, spec: Spec) -> Matrix:
        return (*self.coefficients, 1.0)


class Elastic(NamedTuple):
    """Moves points by up to `alpha` / 2 pixels, by uniform noise blurred with `sigma`; (x, y)."""

    alpha: tuple[float, float]
    sigma: tuple[float, float]
    key: int
    interpolation: str
    fill: tuple[float, ...]
    damped: bool
    mask_fill: float | None = None

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return spec
