"""The pointwise program that ends every stage.

It runs in float32, or in float64 when the stage reads or writes that. Values are in the clip's
own range, whose white is `top`. Storing the result rounds it.

A box is (top, bottom, left, right) in the pixels of step 2 of the stage's axes, which later crops
and flips do not renumber. A slot is the place of a reduction's result among a frame's statistics.
"""

from __future__ import annotations

import math
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from clipaug.plan.axis import new
from clipaug.plan.spec import DTYPES, MAX_VALUE, dtype_name, least_level

GREY_WEIGHTS = (0.2989, 0.587, 0.114)
# OpenCV's, in which sums of levels are exact in float32.
LUMA_WEIGHTS = (4899 / 16384, 9617 / 16384, 1868 / 16384)
SHOT = 2


class Opcode(IntEnum):
    # (a dtype's code): round to its nearest value, ties to even. Integers saturate.
    ROUND = 0
    # (least, top): clamp, and drop the fraction.
    TRUNCATE = 1
    # (a shift for each channel, then a factor for each): (x + shift) * factor.
    AFFINE = 2
    # (a value for each channel): what the stage's constant border takes.
    FILL = 3
    # (top): to 0..top. NaN becomes 0.
    CLAMP = 4
    # (top): top - x.
    INVERT = 5
    # (factor): x * factor + grey * (1 - factor), on three channels.
    GREY = 6
    # (turns): rotate the hue of three channels.
    HUE = 7
    # (gamma, gain, top): top * gain * (x / top) ** gamma, taking x as at least 0.
    POWER = 8
    # (for each channel of the result, the channel that it is).
    PICK = 9
    # (step, the last multiple): round down to a multiple of step.
    POSTERIZE = 10
    # (threshold, top): top - x where x >= threshold.
    SOLARIZE = 11
    # (threshold, amount, top): min(x + amount, top) where x < threshold.
    LIFT = 12
    # (box, a value for each channel): the values inside the box.
    ERASE = 13
    # (box, y start, y step, x start, x step, key, first frame, adds, mean, sigma, grey): inside the
    # box, mean + sigma * normal, plus x if `adds`. Pixel p is at position (p - start) * step. If
    # `grey`, every channel takes the first one's normal.
    # If `adds` is SHOT, it is x + d * normal + min(mean, d / 3) * (normal^2 - 1), where d is
    # sigma * sqrt(x).
    NOISE = 14
    # (slot of a MEAN, factor): x * factor + mean * (1 - factor).
    CONTRAST = 15
    # (slot of a RANGE): (x + shift) * factor.
    STRETCH = 16
    # (slot of a HISTOGRAM): table[x].
    TABLE = 17
    # (box, slot of a MEAN for each channel): those means inside the box.
    OCCLUDE = 18
    # (slot of a TILES, the four numbers of a position, a tile's height and width, the tiles down
    # and across): adds what the four nearest tables, blended, add to the pixel's luma.
    TILES = 19
    # (for each channel of the result, a weight for each channel and then an offset).
    MATRIX = 20
    # (top, an Array of a table for all channels or for each): top times the value at x / top.
    LOOKUP = 21
    # (a position, the picture's height and width, an Array of a plane for all channels or for
    # each): x times the planes, stretched over the picture.
    GAIN = 22
    # (saturation, value, top): adds to those two of three channels' HSV. Grey stays grey.
    TINT = 23


_AFFINE = Opcode.AFFINE


class Statistic(IntEnum):
    # Of the only channel.
    MEAN = 0
    # For each channel, the shift and factor that take its least and greatest value to 0 and top.
    # A flat channel gets 0 and 1.
    RANGE = 1
    # For each channel, the 256 entries of the table that equalises it.
    HISTOGRAM = 2
    # For each tile of the only channel, row by row, the 256 entries of its CLAHE table.
    TILES = 3

    def words(self, channels: int) -> int:
        return (1, 2, 256)[self] * channels


class Amount(NamedTuple):
    """Stands for a number that was drawn, in stages that many draws share. See `Op.amounts`."""

    at: int  # among the amounts of all ops that were fused
    most: float = math.inf  # if the op's structure sets a limit


class Instruction(NamedTuple):
    opcode: Opcode
    channels: int  # of its result
    operands: tuple[Any, ...]  # floats, and in a template also amounts

    def __str__(self) -> str:
        if self.opcode is Opcode.ROUND:
            return f"round to {dtype_name(DTYPES[int(self.operands[0])])}"
        return self.opcode.name.lower()


Program = tuple[Instruction, ...]


def each_channel(values: tuple[float, ...], channels: int) -> tuple[float, ...]:
    return values * channels if len(values) == 1 else values


def levels(values: tuple[float, ...], dtype: torch.dtype, channels: int) -> tuple[float, ...]:
    """Pixel values for each channel. An integer dtype drops their fractions."""
    values = each_channel(values, channels)
    return values if dtype.is_floating_point else tuple(float(int(value)) for value in values)


def scaling(factor: float | Amount, channels: int) -> Instruction:
    return new(Instruction, (_AFFINE, channels, (0.0,) * channels + (factor,) * channels))


@lru_cache(maxsize=256)
def clamping(top: int, channels: int) -> Instruction:
    return Instruction(Opcode.CLAMP, channels, (top,))


@lru_cache(maxsize=256)
def rounding(dtype: torch.dtype, channels: int) -> Program:
    if dtype in (torch.float32, torch.float64):
        return ()
    return (Instruction(Opcode.ROUND, channels, (DTYPES.index(dtype),)),)


def float_rounding(dtype: torch.dtype, channels: int) -> Program:
    """For results that are whole numbers in range already if the dtype is an integer."""
    return rounding(dtype, channels) if dtype.is_floating_point else ()


def _scale_factor(source: torch.dtype, target: torch.dtype) -> float:
    if source.is_floating_point:
        # Just short of the next level, so that truncating gives every level an equal share.
        return 1.0 if target.is_floating_point else MAX_VALUE[target] + 0.999
    if target.is_floating_point:
        return 1.0 / MAX_VALUE[source]
    return (MAX_VALUE[target] + 1) / (MAX_VALUE[source] + 1)


@lru_cache(maxsize=256)
def casting(source: torch.dtype, target: torch.dtype, scale: bool, channels: int) -> Program:
    if source is target:
        return ()
    factor = _scale_factor(source, target) if scale else 1.0
    program: Program = (scaling(factor, channels),) if factor != 1.0 else ()
    if not target.is_floating_point and source is not torch.uint8:
        program += (
            Instruction(Opcode.TRUNCATE, channels, (least_level(target), MAX_VALUE[target])),
        )
    return program + float_rounding(target, channels)


@lru_cache(maxsize=256)
def normalizing(
    mean: tuple[float, ...], std: tuple[float, ...], dtype: torch.dtype, channels: int
) -> Program:
    shifts = tuple(-value for value in each_channel(mean, channels))
    factors = tuple(1.0 / value for value in each_channel(std, channels))
    return (Instruction(Opcode.AFFINE, channels, shifts + factors), *rounding(dtype, channels))


@lru_cache(maxsize=256)
def filling(fill: tuple[float, ...], dtype: torch.dtype, channels: int) -> Program:
    instruction = Instruction(Opcode.FILL, channels, levels(fill, dtype, channels))
    return (instruction, *float_rounding(dtype, channels))
