"""One pass over memory, and the part of its source that it needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch

from clipaug.plan.axis import Axis, Border, Filter
from clipaug.plan.program import Program
from clipaug.plan.spec import Spec


class Kernel(IntEnum):
    """How a stage gets from step 1 of its axes to step 2, and what its parameters are.

    Only RESAMPLE has a border. Only RESAMPLE and WARP change the size.
    """

    # None. Scales by the stage's filter, if it has one.
    RESAMPLE = 0
    # (the 3x3 matrix from output to source points, damped, a fill for each channel). Samples at
    # pixel centres by the filter NEAREST_EXACT, BILINEAR or BICUBIC. See ops/warps.py for the edge.
    WARP = 1
    # (y radius, x radius, the y weights, the x weights), over a reflected border.
    CONVOLVE = 2
    # (factor): x + (1 - factor) * (smooth - x), where smooth = (the 3x3 sum + 4 * x) / 13.
    # The outermost pixels stay.
    SHARPEN = 3
    # (weight, box as in program.py): inside the box, x * weight + partner * (1 - weight).
    # A weight of 0 gives exactly the partner.
    MIX = 4
    # (Statistic, whole clip, slot, top). Stores no pixels: its program's results are summarised.
    REDUCE = 5
    # (x and y alpha, x and y sigma, key, damped, a fill for each channel). Only on torch.
    ELASTIC = 6
    # (quality). Only on torch.
    JPEG = 7
    # (boxes as in program.py): inside them, each channel's mean over the frame. Only on torch.
    OCCLUDE = 8


class Region(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @staticmethod
    def whole(spec: Spec) -> Region:
        return Region(0, spec.height, 0, spec.width)

    @staticmethod
    def around(regions: Sequence[Region]) -> Region:
        tops, bottoms, lefts, rights = zip(*regions, strict=True)
        return Region(min(tops), max(bottoms), min(lefts), max(rights))


class Stage(NamedTuple):
    """Run the kernel, round to `source_dtype`, run `program`, and store as `dtype`."""

    y: Axis
    x: Axis
    filter: Filter
    border: Border
    program: Program
    source_channels: int
    channels: int
    source_dtype: torch.dtype
    dtype: torch.dtype
    kernel: Kernel = Kernel.RESAMPLE
    parameters: tuple[float, ...] = ()
    # REDUCE stages over the same source. They run first, in order, for the program's slots.
    reductions: tuple[Stage, ...] = ()

    @property
    def region(self) -> Region:
        """The part of the source that may be read."""
        (top, bottom), (left, right) = self._spans()
        own = Region._make(self.y.in_source(top, bottom) + self.x.in_source(left, right))
        for reduction in self.reductions:
            if reduction[:4] != self[:4]:  # it was cropped or padded since
                own = Region.around([own, reduction.region])
        return own

    @property
    def wide(self) -> bool:
        """Whether it computes in float64."""
        return self.source_dtype is torch.float64 or self.dtype is torch.float64

    def reading(self, region: Region) -> Stage:
        """The same stage over a source that holds only `region`."""
        if not region.top and not region.left:
            return self
        y, x = self.y.shift(region.top), self.x.shift(region.left)
        reductions = tuple([each.reading(region) for each in self.reductions])
        return Stage._make((y, x, *self[2:-1], reductions))

    def writing(self, region: Region) -> Stage:
        """The same stage, making only `region` of its result."""
        top, bottom, left, right = region
        if bottom - top == self.y.size and right - left == self.x.size:
            return self
        y, x = self.y.crop(top, bottom - top), self.x.crop(left, right - left)
        return Stage._make((y, x, *self[2:]))

    def trimmed(self) -> Stage:
        return self._replace(
            y=self.y.trimmed(self.filter, self.border), x=self.x.trimmed(self.filter, self.border)
        )

    def _spans(self) -> tuple[tuple[int, int], tuple[int, int]]:
        y, x, kernel, border = self.y, self.x, self.kernel, self.border
        if not (self.filter or border) and y.size == y.length and x.size == x.length:
            return (0, y.length), (0, x.length)
        if not kernel:
            return y.filter_span(self.filter, border), x.filter_span(self.filter, border)
        ys: Sequence[float] = y.resized_span(border)
        xs: Sequence[float] = x.resized_span(border)
        reach_y = reach_x = 0.0
        if kernel is Kernel.WARP:
            ys, xs = _warped_bounds(self.parameters, ys, xs)
            reach_y = reach_x = 2 + self.filter.cubic
        elif kernel is Kernel.CONVOLVE:
            reach_y, reach_x = self.parameters[:2]
        elif kernel is Kernel.SHARPEN:
            reach_y = reach_x = 1
        elif kernel is Kernel.ELASTIC:
            reach_x, reach_y = (abs(alpha) / 2 + 3 for alpha in self.parameters[:2])
        elif kernel in (Kernel.JPEG, Kernel.OCCLUDE):
            reach_y = reach_x = math.inf
        return _within(ys, reach_y, y.length), _within(xs, reach_x, x.length)


def _within(span: Sequence[float], reach: float, length: int) -> tuple[int, int]:
    """`span` widened by `reach` and cut to the picture. Never empty."""
    first, end = span[0] - reach, span[1] + reach
    low = 0 if first <= 0 else math.floor(min(first, length - 1))
    return low, length if end >= length else math.ceil(max(end, low + 1))


def _warped_bounds(
    m: Sequence[float], ys: Sequence[float], xs: Sequence[float]
) -> tuple[Sequence[float], Sequence[float]]:
    xx, xy, left, yx, yy, top, zx, zy, z = m[:9]
    across, down = [], []
    for x in xs:
        for y in ys:
            depth = zx * x + zy * y + z
            if depth < 0.05:  # the horizon is in or near the window
                return (0, math.inf), (0, math.inf)
            across.append((xx * x + xy * y + left) / depth)
            down.append((yx * x + yy * y + top) / depth)
    return (min(down), max(down)), (min(across), max(across))


class FrameGroup(NamedTuple):
    """Source frames that go through the same stages, and land from output frame `first` on."""

    frames: Sequence[int]
    first: int
    stages: list[Stage]
    statistics: int = 0  # words for each frame, over all slots
