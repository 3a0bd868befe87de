"""The pointwise program that ends every stage."""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import torch

from clipaug.plan.spec import DTYPES, MAX_VALUE, dtype_name


class Opcode(IntEnum):
    # Operands: a dtype's code. Round to its nearest value; integers saturate.
    ROUND = 0
    # Operands: the largest value. Clamp to 0..largest and drop the fraction.
    TRUNCATE = 1
    # Operands: a shift for each channel, then a factor for each. (x + shift) * factor.
    AFFINE = 2
    # Operands: a value for each channel, which the stage's border pixels take.
    FILL = 3


class Instruction(NamedTuple):
    opcode: Opcode
    operands: tuple[float, ...]

    def __str__(self) -> str:
        if self.opcode is Opcode.ROUND:
            return f"round to {dtype_name(DTYPES[int(self.operands[0])])}"
        return self.opcode.name.lower()


# Runs in float32, or float64 when the stage reads or writes that. Storing the result rounds it.
Program = tuple[Instruction, ...]


def _each(values: tuple[float, ...], channels: int) -> tuple[float, ...]:
    return values * channels if len(values) == 1 else values


def rounding(dtype: torch.dtype) -> Program:
    if dtype in (torch.float16, torch.bfloat16):
        return (Instruction(Opcode.ROUND, (DTYPES.index(dtype),)),)
    return ()


def _scale_factor(source: torch.dtype, target: torch.dtype) -> float:
    if source.is_floating_point:
        # Just short of the next level, so that truncating gives every level an equal share.
        return 1.0 if target.is_floating_point else MAX_VALUE[target] + 0.999
    if target.is_floating_point:
        return 1.0 / MAX_VALUE[source]
    return (MAX_VALUE[target] + 1) / (MAX_VALUE[source] + 1)


@lru_cache(maxsize=256)
def casting(source: torch.dtype, target: torch.dtype, scale: bool, channels: int) -> Program:
    factor = _scale_factor(source, target) if scale else 1.0
    program: Program = ()
    if factor != 1.0:
        program += (Instruction(Opcode.AFFINE, (0.0,) * channels + (factor,) * channels),)
    if not target.is_floating_point and source is not torch.uint8:
        program += (Instruction(Opcode.TRUNCATE, (MAX_VALUE[target],)),)
    return program + rounding(target)


@lru_cache(maxsize=256)
def normalizing(
    mean: tuple[float, ...], std: tuple[float, ...], dtype: torch.dtype, channels: int
) -> Program:
    shifts = tuple(-value for value in _each(mean, channels))
    factors = tuple(1.0 / value for value in _each(std, channels))
    return (Instruction(Opcode.AFFINE, shifts + factors), *rounding(dtype))


@lru_cache(maxsize=256)
def filling(fill: tuple[float, ...], dtype: torch.dtype, channels: int) -> Program:
    values = _each(fill, channels)
    if not dtype.is_floating_point:
        values = tuple(float(int(value)) for value in values)
    return (Instruction(Opcode.FILL, values), *rounding(dtype))
