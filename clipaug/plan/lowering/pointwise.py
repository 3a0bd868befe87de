"""Ops that become instructions of a stage's program."""

from __future__ import annotations

import torch

from clipaug.plan import ops, program
from clipaug.plan.builder import StageBuilder
from clipaug.plan.program import Instruction, Opcode, Statistic
from clipaug.plan.spec import full_level

_TO_GREY = (Instruction(Opcode.GREY, 3, (0.0,)), Instruction(Opcode.PICK, 1, (0,)))


def _round(stage: StageBuilder) -> None:
    stage.program += stage.rounding()


def _round_floats(stage: StageBuilder) -> None:
    stage.program += program.float_rounding(stage.dtype, stage.channels)


def cast(stage: StageBuilder, op: ops.Cast) -> None:
    if op.dtype is not stage.dtype:
        stage.before_cast(op.dtype)
        stage.program += program.casting(stage.dtype, op.dtype, op.scale, stage.channels)
        stage.dtype = op.dtype


def normalize(stage: StageBuilder, op: ops.Normalize) -> None:
    stage.before_arithmetic()
    stage.program += program.normalizing(op.mean, op.std, stage.dtype, stage.channels)


def colours(stage: StageBuilder, op: ops.Colours) -> None:
    names = {step[0] for step in op.steps}
    if "contrast" in names:
        stage.before_statistics()
    stage.before_arithmetic()
    top = full_level(stage.dtype)
    for step in op.steps:
        name, values = step[0], step[1:]
        if name == "pick":
            stage.channels = len(values[0])
            stage.add(Opcode.PICK, *values[0])
        elif name == "invert":
            stage.add(Opcode.INVERT, top)
        elif stage.channels == 1 and name in ("grey", "saturation", "hue"):
            continue
        elif name == "grey":
            stage.add(Opcode.GREY, 0.0)
        else:
            _adjust(stage, name, values, top)
            stage.add(Opcode.CLAMP, top)
    (_round_floats if names <= {"pick", "invert"} else _round)(stage)


def _adjust(stage: StageBuilder, name: str, values: tuple[float, ...], top: int) -> None:
    if name == "brightness":
        stage.program += (program.scaling(values[0], stage.channels),)
    elif name == "contrast":
        slot = stage.reduce(
            Statistic.MEAN, bool(values[1]), _TO_GREY if stage.channels == 3 else ()
        )
        stage.add(Opcode.CONTRAST, slot, values[0])
    elif name == "gamma":
        stage.add(Opcode.POWER, *values, top)
    else:
        stage.add(Opcode.GREY if name == "saturation" else Opcode.HUE, *values)


def solarize(stage: StageBuilder, op: ops.Solarize) -> None:
    stage.before_arithmetic()
    stage.add(Opcode.SOLARIZE, op.threshold, full_level(stage.dtype))
    _round_floats(stage)


def lift(stage: StageBuilder, op: ops.Lift) -> None:
    stage.before_arithmetic()
    stage.add(Opcode.LIFT, op.threshold, op.amount, full_level(stage.dtype))
    _round(stage)


def posterize(stage: StageBuilder, op: ops.Posterize) -> None:
    stage.before_arithmetic()
    span = 1 if stage.dtype.is_floating_point else full_level(stage.dtype) + 1
    stage.add(Opcode.POSTERIZE, span / 2**op.bits, 2**op.bits - 1)


def autocontrast(stage: StageBuilder, op: ops.Autocontrast) -> None:
    stage.before_statistics()
    stage.add(Opcode.STRETCH, stage.reduce(Statistic.RANGE, op.whole_clip))
    stage.add(Opcode.CLAMP, full_level(stage.dtype))
    _round(stage)


def equalize(stage: StageBuilder, op: ops.Equalize) -> None:
    """On 256 levels, whatever the dtype, as in torchvision."""
    stage.before_statistics()
    stage.program += program.casting(stage.dtype, torch.uint8, True, stage.channels)
    stage.add(Opcode.TABLE, stage.reduce(Statistic.HISTOGRAM, op.whole_clip))
    stage.program += program.casting(torch.uint8, stage.dtype, True, stage.channels)


def erase(stage: StageBuilder, op: ops.Erase) -> None:
    stage.before_positions()
    values = program.levels(op.values, stage.dtype, stage.channels)
    stage.add(Opcode.ERASE, *stage.box(*op.box), *values)
    _round_floats(stage)


def noise(stage: StageBuilder, op: ops.Noise) -> None:
    stage.before_positions()
    top, y, x = full_level(stage.dtype), stage.y, stage.x
    box = stage.box(*(op.box or (0, 0, *stage.size)))
    place = y.start, y.step, x.start, x.step, op.key, op.frame
    stage.add(Opcode.NOISE, *box, *place, op.box is None, op.mean * top, op.sigma * top)
    if op.clamps:
        stage.add(Opcode.CLAMP, top)
    _round(stage)
