"""Programs and parameters as the kernels read them: int32 and float32, worked out in advance.

A program is encoded as its ending, the number of other instructions, and those instructions.

The ending is the conversion and normalising that most pipelines finish with. Every kernel keeps
it in registers: `(x * scale + shift) * factor`, with a rounding after `scale` if a flag says so.
For an integer dtype it is just `x * scale`, rounded.

An instruction is its opcode, its length in words, a slot of the statistics or -1, and operands.
Several of the plan's opcodes become a more general one, which keeps the interpreter small.

What depends on an amount is left as a hole, for holes.py to fill. An instruction with an array
starts with the distance to that, in 4-byte words, which launches.py fills in.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import torch

from clipaug.backends.triton.holes import LINEAR, TURN, Hole
from clipaug.backends.triton.variants import ALL, COMMON, GROUP, NOISY
from clipaug.plan.axis import new
from clipaug.plan.program import SHOT, Amount, Instruction, Opcode, Program, rounding, scaling
from clipaug.plan.spec import DTYPES, MAX_VALUE, least_level

_Value = TypeVar("_Value")

# The flag, the scale, three shifts and three factors.
ENDING_WORDS = 8
HEADER_WORDS = 3
# An opcode that the plan lacks: GREY with a factor of 0 and no clamp.
LUMA = max(Opcode) + 1
# The word that is to hold the distance to an array, and the instruction that has the array.
ArrayUse = tuple[int, Instruction]
_NO_SLOT = -1
_INT = struct.Struct("i")
# Looking up a member of an enum is slow.
_AFFINE, _CLAMP, _CONTRAST = Opcode.AFFINE, Opcode.CLAMP, Opcode.CONTRAST
_GREY, _HUE, _POWER, _ROUND = Opcode.GREY, Opcode.HUE, Opcode.POWER, Opcode.ROUND
_WITH_ARRAY = frozenset((Opcode.LOOKUP, Opcode.GAIN))
# The least set of instructions that holds an encoded one, if that is not COMMON.
_HELD_BY: dict[int, int] = {Opcode.NOISE: NOISY, Opcode.POWER: NOISY} | dict.fromkeys(
    (*_WITH_ARRAY, Opcode.TRUNCATE, Opcode.OCCLUDE, Opcode.TILES, Opcode.MATRIX, Opcode.TINT), ALL
)
# These leave whole levels if they are the last to touch an integer clip.
_KEEP_LEVELS = frozenset(
    (Opcode.FILL, Opcode.ERASE, Opcode.TRUNCATE, Opcode.POSTERIZE, Opcode.SOLARIZE, Opcode.TABLE)
)


def encode(integers: Sequence[float] = (), floats: Sequence[float] = ()) -> bytes:
    return array("i", map(int, integers)).tobytes() + encode_floats(floats)


def encode_floats(floats: Sequence[float]) -> bytes:
    # Unlike `struct`, `array` takes what is too large for float32 as infinite.
    return array("f", floats).tobytes()


def padded(values: Sequence[_Value]) -> list[_Value]:
    """A value for each channel, with the last repeated to fill its group."""
    return [*values, *[values[-1]] * (-len(values) % GROUP)]


def _instruction(
    opcode: int,
    floats: Sequence[float] = (),
    integers: Sequence[float] = (),
    slot: float = _NO_SLOT,
) -> bytes:
    return _head(opcode, len(floats), slot, *integers) + array("f", floats).tobytes()


@lru_cache(maxsize=256)
def _head(opcode: int, floats: int, slot: float, *integers: float) -> bytes:
    return encode((opcode, HEADER_WORDS + len(integers) + floats, slot, *integers))


def _is_scaling(instruction: Instruction) -> bool:
    opcode, channels, operands = instruction
    if opcode is not _AFFINE:
        return False
    return not any(operands[:channels]) and len(set(operands[channels:])) == 1


@lru_cache(maxsize=256)
def _lowered(instruction: Instruction) -> bytes:
    """The operands of each opcode are described where kernels/programs.py runs it."""
    opcode, channels, operands = instruction
    first, last = operands[0], operands[-1]
    match opcode:
        case Opcode.AFFINE:
            pairs = zip(padded(operands[:channels]), padded(operands[channels:]), strict=True)
            return _instruction(opcode, [value for pair in pairs for value in pair])
        case Opcode.STRETCH:
            return _instruction(Opcode.AFFINE, integers=(channels,), slot=first)
        case Opcode.INVERT:
            return _instruction(Opcode.AFFINE, [-first, -1] * len(padded([0] * channels)))
        case Opcode.ROUND:
            return _instruction(opcode, integers=operands)
        case Opcode.TRUNCATE if first == 0:
            return _instruction(Opcode.POSTERIZE, (1, last, 1))
        case Opcode.TRUNCATE:
            return _instruction(opcode, operands, (True,))
        case Opcode.OCCLUDE:
            return _instruction(
                opcode, integers=(*operands[:4], *padded(range(last, last + channels)))
            )
        case Opcode.TILES:
            return _instruction(opcode, (1 / operands[5], 1 / operands[6]), operands)
        case Opcode.POSTERIZE:
            return _instruction(opcode, (1 / first, last, first))
        case Opcode.FILL:
            return _instruction(Opcode.ERASE, padded(operands), (True, 0, 0, 0, 0))
        case Opcode.ERASE:
            return _instruction(opcode, padded(operands[4:]), (False, *operands[:4]))
        case Opcode.PICK if list(operands) == list(range(channels)):
            return b""
        case Opcode.PICK:
            return _instruction(opcode, integers=padded(operands))
        case Opcode.TABLE:
            return _instruction(opcode, integers=(channels,), slot=first)
        case Opcode.POWER:
            return _instruction(opcode, (0, operands[1] * last, 1 / last))
        case Opcode.NOISE:
            (key,) = struct.unpack("i", struct.pack("I", int(operands[8]) % 2**32))
            return _instruction(opcode, operands[11:], (*operands[:8], key, *operands[9:11]))
        case Opcode.CLAMP | Opcode.SOLARIZE | Opcode.LIFT | Opcode.TINT:
            return _instruction(opcode, operands)
        case _:
            raise NotImplementedError(f"The Triton backend has no {opcode.name} instruction.")


def _matrix(instruction: Instruction, at: int, holes: list[Hole]) -> bytes:
    _, channels, operands = instruction
    taken = len(operands) // channels - 1
    rows = [operands[first : first + taken + 1] for first in range(0, len(operands), taken + 1)]
    numbers = [n for row in padded(rows) for n in (*row[:-1], *[0] * (GROUP - taken), row[-1])]
    for place, number in enumerate(numbers):
        if type(number) is Amount:
            holes.append((LINEAR, at + 1 + place, number.at, 1, 0))
            numbers[place] = 0
    return _instruction(Opcode.MATRIX, numbers, (taken,))


def _with_array(instruction: Instruction) -> bytes:
    opcode, _, (top, *_, values) = instruction
    planes, last = values.shape[0], values.shape[1] - 1
    if opcode is Opcode.GAIN:
        return _instruction(opcode, integers=(0, planes))
    return _instruction(opcode, (last / top, top), (0, planes, last))


def _lowered_body(body: Sequence[Instruction]) -> tuple[list[bytes], list[Hole], list[ArrayUse]]:
    """A GPU clamps to 0..1 at no cost, so a colour step and its clamp are one instruction.

    It leaves shares of white, and the instruction after it makes up for that in its factors.
    """
    words: list[bytes] = []
    holes: list[Hole] = []
    arrays: list[ArrayUse] = []
    unit, at, end = 1.0, 0, len(body)
    while at < end:
        opcode, channels, operands = instruction = body[at]
        at, factor = at + 1, operands[-1]
        if type(factor) is Amount:  # a colour step, which a clamp follows
            at, top = at + 1, body[at].operands[0]
            if opcode is _HUE and unit != top:
                words.append(_lowered(scaling(unit / top, channels)))
            words.append(_colour_step(instruction, unit / top, top, _next_operand(words), holes))
            unit = top
            continue
        if opcode is _GREY:
            words.append(_instruction(LUMA, (unit,)))
        elif opcode is _ROUND and (top := MAX_VALUE.get(DTYPES[int(factor)], 0)):
            is_in_range = at > 1 and body[at - 2] == (_CLAMP, channels, (top,))
            if not is_in_range and (least := least_level(DTYPES[int(factor)])):
                words.append(_instruction(Opcode.TRUNCATE, (least / unit, top / unit), (False,)))
            elif not is_in_range:
                words.append(_instruction(_CLAMP, (top / unit,)))
            words.append(_instruction(opcode, (unit,), operands))
        else:
            if unit != 1:
                words.append(_lowered(scaling(unit, channels)))
            if opcode is _POWER:
                holes.append((LINEAR, _next_operand(words), operands[0].at, 1, 0))
            if opcode in _WITH_ARRAY:
                arrays.append((_next_operand(words), instruction))
                words.append(_with_array(instruction))
            elif opcode is Opcode.MATRIX:
                words.append(_matrix(instruction, _next_operand(words), holes))
            elif lowered := _lowered(instruction):
                words.append(lowered)
        unit = 1.0
    if unit != 1:
        words.append(_lowered(scaling(unit, body[-1].channels)))
    return words, holes, arrays


def _next_operand(instructions: Sequence[bytes]) -> int:
    """The word of a program at which the operands of an instruction after these start."""
    return ENDING_WORDS + 1 + sum(map(len, instructions)) // 4 + HEADER_WORDS


def _colour_step(step: Instruction, scale: float, top: float, at: int, holes: list[Hole]) -> bytes:
    """`scale` takes the values that it gets to shares of `top`. A hue step gets shares already."""
    opcode, _, operands = step
    amount = operands[-1].at
    if opcode is _HUE:
        holes += [(TURN, at + k, amount, 6, -hue) for k, hue in enumerate((0, 2, -2))]
        return _instruction(opcode, (0, 0, 0))
    if opcode is _GREY:
        holes += (LINEAR, at, amount, -scale, scale), (LINEAR, at + 1, amount, scale, 0)
        return _instruction(opcode, (0, 0))
    holes.append((LINEAR, at, amount, scale, 0))
    if opcode is _CONTRAST:
        holes.append((LINEAR, at + 1, amount, -1 / top, 1 / top))
        return _instruction(opcode, (0, 0), (), operands[0])
    return _instruction(_CONTRAST, (0, 0))


class Encoded(NamedTuple):
    words: bytes  # a whole number of 8-byte words
    holes: Sequence[Hole]
    # Whether there is more to it than the ending, so that only the pointwise kernel can run it.
    has_body: bool
    instructions: int  # the set that it needs
    arrays: Sequence[ArrayUse]


def encode_program(program: Program, target: torch.dtype | None) -> Encoded:
    """`target` is the dtype that the results are stored as, or None for a reduction."""
    try:
        return _encoded(program, target)
    except TypeError:  # an array has no hash
        return _encoded.__wrapped__(program, target)


@lru_cache(maxsize=4096)
def _encoded(program: Program, target: torch.dtype | None) -> Encoded:
    body = list(program)
    rounds, scale, shifts, factors = False, 1.0, [-0.0] * GROUP, [1.0] * GROUP
    ends_affine = body and body[-1].opcode is _AFFINE and body[-1].channels <= GROUP
    if ends_affine and target and target.is_floating_point:
        _, channels, operands = body.pop()
        shifts, factors = padded(operands[:channels]), padded(operands[channels:])
        if rounds := bool(body) and (body[-1],) == rounding(target, channels):
            body.pop()
        if body and _is_scaling(body[-1]):
            scale = body.pop().operands[-1]
    elif (
        target in MAX_VALUE
        and body
        and (target is torch.int16 or body[-1].opcode not in _KEEP_LEVELS)
    ):
        body += rounding(target, body[-1].channels)  # which the plan leaves to the store

    instructions, holes, arrays = _lowered_body(body)
    if target in MAX_VALUE and body and (body[-1],) == rounding(target, body[-1].channels):
        # The ending rounds, and takes over that instruction's factor.
        (scale,) = array("f", instructions.pop()[-4:])
    ending = _INT.pack(rounds) + encode_floats((scale, *shifts, *factors))
    words = b"".join([ending, _INT.pack(len(instructions)), *instructions])
    needed = max([_HELD_BY.get(each[0], COMMON) for each in instructions], default=COMMON)
    if needed == NOISY and any(i[0] is Opcode.NOISE and i[2][10] == SHOT for i in body):
        needed = ALL
    return new(Encoded, (words + bytes(len(words) % 8), holes, bool(body), needed, arrays))
