"""Stages, each one pass over memory: the region that one reads, and building them from ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch

from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.program import (
    Amount,
    Instruction,
    Opcode,
    Program,
    Statistic,
    float_rounding,
    rounding,
)
from clipaug.plan.spec import Spec, full_level

JPEG_BLOCK = 16


class Kernel(IntEnum):
    """How a stage gets from step 1 of its axes to step 2, and what its parameters are.

    Only RESAMPLE and REDUCE have a border. Only RESAMPLE and WARP change the size.
    """

    # None. Scales by the stage's filter, if it has one.
    RESAMPLE = 0
    # (the 3x3 matrix from output to source points, damped, a Border, a Field or None, a fill for
    # each channel). Samples at pixel centres by the filter NEAREST_EXACT, BILINEAR or BICUBIC. See
    # ops.WarpOp for the edge.
    WARP = 1
    # (y radius, x radius, y sigma, x sigma): a Gaussian, over a reflected border. In place of
    # each sigma there may be a tuple of weights, which are symmetric and make an average.
    CONVOLVE = 2
    # (factor): x + (1 - factor) * (smooth - x), where smooth = (the 3x3 sum + 4 * x) / 13.
    # The outermost pixels stay.
    SHARPEN = 3
    # (weight, box as in program.py): inside the box, x * weight + partner * (1 - weight).
    # A weight of 0 gives exactly the partner.
    MIX = 4
    # (Statistic, whole clip, slot, top). Stores no pixels: its program's results are summarised.
    # TILES also has the tiles down and across, and the most that one level may count in a tile.
    REDUCE = 5
    # (y radius, x radius, then for each tap its y and x offset and its weight): their weighted sum,
    # over a reflected border.
    FILTER = 6
    # (y radius, x radius), which are equal: the median, over a repeated border.
    MEDIAN = 7
    # (quality). Only on torch.
    JPEG = 8
    # (the fields of ops.Codec). It needs all frames at once. Only on torch.
    CODEC = 9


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


WARP_FIELD = 11  # the place of a warp's field among its parameters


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
    parameters: tuple[Any, ...] = ()  # floats, and in a template also amounts
    # REDUCE stages over the same source. They run first, in order, for the program's slots.
    reductions: tuple[Stage, ...] = ()

    @property
    def region(self) -> Region:
        """The part of the source that may be read."""
        y, x, _, _, _, _, _, _, _, _, _, reductions = self
        (top, bottom), (left, right) = self.spans()
        region = new(Region, y.in_source(top, bottom) + x.in_source(left, right))
        for reduction in reductions:
            if reduction[:4] != self[:4]:  # it was cropped or padded since
                region = Region.around([region, reduction.region])
        return region

    @property
    def wide(self) -> bool:
        """Whether it computes in float64."""
        return self.source_dtype is torch.float64 or self.dtype is torch.float64

    def reading(self, region: Region) -> Stage:
        """The same stage over a source that holds only `region`."""
        top, _, left, _ = region
        if not top and not left:
            return self
        y, x, *fields, reductions = self
        if reductions:
            reductions = tuple([reduction.reading(region) for reduction in reductions])
        return new(Stage, (y.shift(top), x.shift(left), *fields, reductions))

    def writing(self, region: Region) -> Stage:
        """The same stage, making only `region` of its result."""
        (top, bottom, left, right), (y, x) = region, self[:2]
        if bottom - top == y.size and right - left == x.size:
            return self
        return new(Stage, (y.crop(top, bottom - top), x.crop(left, right - left), *self[2:]))

    def trimmed(self) -> Stage:
        return self._replace(
            y=self.y.trimmed(self.filter, self.border), x=self.x.trimmed(self.filter, self.border)
        )

    def spans(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The pixels [low, high) of step 1 of each axis that may be read."""
        y, x, filter, border, _, _, _, _, _, kernel, _, _ = self
        if not (filter or border) and y.size == y.length and x.size == x.length:
            return (0, y.length), (0, x.length)
        if not kernel or kernel is _REDUCE:
            return y.filter_span(filter, border), x.filter_span(filter, border)
        ys: Sequence[float] = y.resized_span(border)
        xs: Sequence[float] = x.resized_span(border)
        reach_y = reach_x = 0.0
        if kernel is _WARP:
            ys, xs = _warped_bounds(self.parameters, ys, xs)
            border, field = self.parameters[10:12]
            reach_y = reach_x = 1 + filter.radius + (0 if field is None else field.reach)
            if border > Border.CONSTANT:  # a tap that is outside may land anywhere
                reach_y = reach_y if reach_y <= ys[0] and ys[1] + reach_y <= y.length else math.inf
                reach_x = reach_x if reach_x <= xs[0] and xs[1] + reach_x <= x.length else math.inf
        elif kernel in (Kernel.CONVOLVE, Kernel.FILTER, Kernel.MEDIAN):
            reach_y, reach_x = self.parameters[:2]
        elif kernel is Kernel.SHARPEN:
            reach_y = reach_x = 1
        elif kernel is Kernel.JPEG:
            reach_y = reach_x = 2 * JPEG_BLOCK  # its own blocks, and those that chroma blends with
        elif kernel is Kernel.CODEC:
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


# Looking up a member of an enum is slow.
_WARP, _REDUCE = Kernel.WARP, Kernel.REDUCE
_NO_FILTER, _NO_BORDER, _RESAMPLE, _ROUND = Filter.NONE, Border.NONE, Kernel.RESAMPLE, Opcode.ROUND


class StageBuilder:
    """Collects ops into stages. An op calls a `before_...` method and then adds to the open stage.

    Each of those starts a new stage if adding to the open one would change the result.
    """

    def __init__(self, channels: int, height: int, width: int, dtype: torch.dtype) -> None:
        self.stages: list[Stage] = []
        self.statistics = 0
        self.earlier_amounts = 0  # of the ops before the one that is being lowered
        self.channels, self.dtype = channels, dtype
        self._open(height, width)

    def _open(self, height: int, width: int) -> None:
        self.y, self.x = Axis.whole(height), Axis.whole(width)
        self.kernel, self.filter, self.border = _RESAMPLE, _NO_FILTER, _NO_BORDER
        self.parameters: tuple[Any, ...] = ()
        self.program: Program = ()
        self.reductions: tuple[Stage, ...] = ()
        self.source_channels, self.source_dtype = self.channels, self.dtype
        self.is_positional = False

    def close(self) -> None:
        program = self.program
        # A last rounding to the stored dtype is what the store does anyway.
        if (
            program
            and program[-1].opcode is _ROUND
            and program[-1:] == rounding(self.dtype, self.channels)
        ):
            program = program[:-1]
        fields = (
            self.y, self.x, self.filter, self.border, program,
            self.source_channels, self.channels, self.source_dtype, self.dtype,
            self.kernel, self.parameters, self.reductions,
        )  # fmt: skip
        self.stages.append(new(Stage, fields))

    def restart(self) -> None:
        self.close()
        self._open(self.y.size, self.x.size)

    def _computes(self) -> bool:
        return (
            bool(self.program or self.filter or self.kernel) or self.dtype is not self.source_dtype
        )

    def start_kernel(
        self, kernel: Kernel, filter: Filter, size: tuple[int, int], *parameters: Any
    ) -> None:
        if self.border or self._computes():
            self.restart()
        self.y, self.x = self.y.resize(size[0]), self.x.resize(size[1])
        self.kernel, self.filter, self.parameters = kernel, filter, parameters

    def before_arithmetic(self) -> None:
        # A stage has one working precision, and float64 at either end sets it.
        if self.source_dtype is torch.float64 and self.dtype is not torch.float64:
            self.restart()

    def before_cast(self, dtype: torch.dtype) -> None:
        if torch.float64 in (dtype, self.dtype, self.source_dtype) and self._computes():
            self.restart()

    def before_pad(self) -> None:
        if self.border or self.kernel or self.is_positional:
            self.restart()
        self.before_arithmetic()

    def before_positions(self) -> None:
        """For instructions that depend on where a pixel is. A border has no place of its own."""
        if self.border:
            self.restart()
        self.before_arithmetic()
        self.is_positional = True

    def before_statistics(self) -> None:
        """A reduction repeats the program so far, which is cheap, but never a kernel."""
        if self.border or self.filter or self.kernel:
            self.restart()
        self.before_arithmetic()

    @property
    def size(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    def box(self, top: int, left: int, height: int, width: int) -> tuple[int, ...]:
        """A part of the picture as it is now, in the terms of program.py."""
        ys, xs = self.y.crop(top, height), self.x.crop(left, width)
        return *ys.resized_span(_NO_BORDER), *xs.resized_span(_NO_BORDER)

    def position(self) -> tuple[int, int, int, int]:
        """Where the picture now starts and which way it runs, in the terms of program.py."""
        return self.y.start, self.y.step, self.x.start, self.x.step

    def amount(self, number: int, most: float = math.inf) -> Amount:
        """What stands for one of the op's `amounts`."""
        return new(Amount, (self.earlier_amounts + number, most))

    def round(self, is_whole: bool = False) -> None:
        """Round to the clip's dtype. Pass `is_whole` if an integer clip has no fractions."""
        is_whole = is_whole and self.dtype is not torch.int16  # inverting can leave its range
        self.program += (float_rounding if is_whole else rounding)(self.dtype, self.channels)

    def add(self, opcode: Opcode, *operands: Any) -> None:
        self.program += (new(Instruction, (opcode, self.channels, operands)),)

    def reduce(self, statistic: Statistic, whole_clip: bool, first: Program = ()) -> int:
        """Summarises the picture as it is now, after `first`. Returns the slot."""
        slot, channels = self.statistics, first[-1].channels if first else self.channels
        self.statistics += statistic.words(channels)
        fields = (
            self.y, self.x, self.filter, self.border, self.program + first,
            self.source_channels, channels, self.source_dtype, self.dtype,
            _REDUCE, (statistic, whole_clip, slot, full_level(self.dtype)), (),
        )  # fmt: skip
        self.reductions += (new(Stage, fields),)
        return slot

    def reduce_tiles(
        self, tiles: tuple[int, int], tile: tuple[int, int], most: int, first: Program
    ) -> int:
        """As `reduce`, for `tiles` of the size `tile`. They reach into a reflected border."""
        slot = self.reduce(Statistic.HISTOGRAM, False, first)
        self.statistics = slot + 256 * math.prod(tiles)
        y, x = (
            axis.pad(0, count * side - axis.size)
            for axis, count, side in zip((self.y, self.x), tiles, tile, strict=True)
        )
        border = _NO_BORDER if (y, x) == (self.y, self.x) else Border.REFLECT
        parameters = Statistic.TILES, False, slot, 255, *tiles, most
        tiled = self.reductions[-1]._replace(y=y, x=x, border=border, parameters=parameters)
        self.reductions = (*self.reductions[:-1], tiled)
        return slot
