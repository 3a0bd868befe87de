"""The interpreter of pointwise programs, as operands.py encodes them."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import in_box, integer, operands_of, position
from clipaug.backends.triton.kernels.runs import in_span, pixels_now
from clipaug.backends.triton.kernels.schema import (
    AFFINE,
    ALL,
    BLUE_WEIGHT,
    CLAMP,
    CONTRAST,
    ENDING_WORDS,
    ERASE,
    GREEN_WEIGHT,
    GREY,
    HEADER_WORDS,
    HUE,
    INT16,
    LIFT,
    LUMA,
    NOISE,
    OCCLUDE,
    PICK,
    POSTERIZE,
    POWER,
    PROGRAM_AT,
    RED_WEIGHT,
    ROUND,
    SHOT_NOISE,
    SOLARIZE,
    TABLE,
    TINT,
    TRUNCATE,
    X,
    Y,
)
from clipaug.backends.triton.kernels.tables import run_on_tables
from clipaug.backends.triton.kernels.values import (
    LEAST_FLOAT,
    ROUNDER,
    reciprocal,
    rounded_to_16_bits,
    saturated,
    saturated_fma,
    sine,
)


@triton.jit
def _luma(red, green, blue, factor):
    partial = tl.fma(green, factor * GREEN_WEIGHT, red * (factor * RED_WEIGHT))
    return tl.fma(blue, factor * BLUE_WEIGHT, partial)


@triton.jit
def _hue_turned(operands, red, green, blue, SM: tl.constexpr):
    """Operands: how far the turn takes red from each channel's own hue, in sixths of a turn."""
    most = tl.maximum(tl.maximum(red, green), blue)
    least = tl.minimum(tl.minimum(red, green, tl.PropagateNan.ALL), blue, tl.PropagateNan.ALL)
    chroma = most - least
    from_red = (most - red) + (green - least) + (blue - least)
    size = from_red * reciprocal(tl.maximum(chroma, LEAST_FLOAT), SM)
    sign = (green - blue).to(tl.int32, bitcast=True) >> 31 << 31
    hue, turned = (size.to(tl.int32, bitcast=True) | sign).to(tl.float32, bitcast=True), ()
    for k in tl.static_range(3):
        # A channel is at its most within 1 of its own hue, and its least within 1 of the opposite.
        share = saturated_fma(tl.abs(tl.abs(hue + tl.load(operands + k)) - 3), 1.0, -1.0, SM)
        turned += (saturated_fma(share, chroma, least, SM),)
    return turned


@triton.jit
def _scrambled(bits, index):
    """A step of the golden ratio for each of `index`, then MurmurHash3's finaliser."""
    bits = bits + index.to(tl.uint32) * 0x9E3779B9
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@triton.jit
def _uniform(bits):
    return ((bits >> 9).to(tl.float32) + 0.5) * (1 / 8388608)


@triton.jit
def _normal(key, frame, channel, y, x):
    """The numbers of torch/noise.py."""
    bits = _scrambled(_scrambled(_scrambled(_scrambled(key, frame), channel), y), x)
    angle = (_uniform(_scrambled(bits, tl.full((), 1, tl.int32))) - 0.5) * 3.141592653589793
    return tl.sqrt(tl.log(_uniform(bits)) * -2) * sine(angle)


@triton.jit
def _noisy(operands, value, frame, channel, y, x, INSTRUCTIONS: tl.constexpr):
    """The operands are the plan's."""
    key = integer(operands + 8).to(tl.uint32)
    noise_y = (y - integer(operands + 4)) * integer(operands + 5)
    noise_x = (x - integer(operands + 6)) * integer(operands + 7)
    channel = tl.where(tl.load(operands + 13) != 0, 0, channel)
    normal = _normal(key, frame + integer(operands + 9), channel, noise_y, noise_x)
    mean, sigma = tl.load(operands + 11), tl.load(operands + 12)
    noise = tl.fma(normal, sigma, mean)
    if INSTRUCTIONS == ALL:  # noqa: SIM102
        if integer(operands + 10) == SHOT_NOISE:
            spread = tl.sqrt(tl.maximum(value, 0.0)) * sigma
            noise = spread * normal + tl.minimum(spread * (1 / 3), mean) * (normal * normal - 1)
    noise += tl.where(integer(operands + 10) != 0, value, 0.0)
    return tl.where(in_box(operands, y, x), noise, value)


@triton.jit
def _on_one_channel(opcode, operands, slot, place, channel, value, INSTRUCTIONS: tl.constexpr):
    """Long instructions, which are compiled once and run three times."""
    row, _, frame, _, run = place
    if opcode == LIFT:
        lifted = tl.minimum(value + tl.load(operands + 1), tl.load(operands + 2))
        value = tl.where(value < tl.load(operands), lifted, value)
    elif INSTRUCTIONS:
        if opcode == POWER:
            # Gamma, the result for white, and 1 / white. torch takes 0 as the least double.
            exponent = tl.where(value <= 0, -1022.0, tl.log2(value * tl.load(operands + 2)))
            value = tl.exp2(exponent * tl.load(operands)) * tl.load(operands + 1)
        elif opcode == NOISE:
            y, x = pixels_now(row, run, slot)
            y, x = position(row + Y, y), position(row + X, x)
            value = _noisy(operands, value, frame, channel, y, x, INSTRUCTIONS)
    return value


@triton.jit
def _run_instruction(at, place, a, b, c, INSTRUCTIONS: tl.constexpr, SM: tl.constexpr):
    """Where its operands differ from the plan's, a comment gives them."""
    row, statistics, _, channel, run = place
    opcode, slot, operands = integer(at), integer(at + 2), at + HEADER_WORDS
    if opcode == CLAMP:
        most = tl.load(operands)
        a, b, c = saturated(a, most), saturated(b, most), saturated(c, most)
    elif opcode == CONTRAST:
        # A factor and an offset. With a slot, the offset is in units of that mean.
        factor, mean = tl.load(operands), tl.load(statistics + slot, mask=slot >= 0, other=1.0)
        offset = tl.load(operands + 1) * mean
        a, b = saturated_fma(a, factor, offset, SM), saturated_fma(b, factor, offset, SM)
        c = saturated_fma(c, factor, offset, SM)
    elif opcode == GREY:
        # The factor of the grey, and that of the colour.
        grey, factor = _luma(a, b, c, tl.load(operands)), tl.load(operands + 1)
        a, b = saturated_fma(a, factor, grey, SM), saturated_fma(b, factor, grey, SM)
        c = saturated_fma(c, factor, grey, SM)
    elif opcode == LUMA:
        a = _luma(a, b, c, tl.load(operands))
        b, c = a, a
    elif opcode == HUE:
        a, b, c = _hue_turned(operands, a, b, c, SM)
    elif opcode == ROUND:
        # The dtype, and for an integer a factor. The products must be in its range.
        if integer(operands) <= INT16:
            factor = tl.load(operands + 1)
            a, b = tl.fma(a, factor, ROUNDER) - ROUNDER, tl.fma(b, factor, ROUNDER) - ROUNDER
            c = tl.fma(c, factor, ROUNDER) - ROUNDER
        else:
            a, b, c = rounded_to_16_bits(a, b, c, integer(operands), SM)
    elif opcode == AFFINE:
        # A shift and a factor for each channel. With a slot, the number of channels that it has.
        pairs = tl.where(slot >= 0, statistics + slot, operands) + 2 * channel
        last = tl.where(slot >= 0, integer(operands) - 1 - channel, 2)
        second, third = pairs + 2 * tl.minimum(last, 1), pairs + 2 * tl.minimum(last, 2)
        a = (a + tl.load(pairs)) * tl.load(pairs + 1)
        b = (b + tl.load(second)) * tl.load(second + 1)
        c = (c + tl.load(third)) * tl.load(third + 1)
    elif opcode == POSTERIZE:
        # 1 / step, the last multiple, and the step.
        inverse, most, step = tl.load(operands), tl.load(operands + 1), tl.load(operands + 2)
        a = tl.floor(saturated(a * inverse, most)) * step
        b = tl.floor(saturated(b * inverse, most)) * step
        c = tl.floor(saturated(c * inverse, most)) * step
    elif opcode == SOLARIZE:
        threshold, white = tl.load(operands), tl.load(operands + 1)
        a, b = tl.where(a >= threshold, white - a, a), tl.where(b >= threshold, white - b, b)
        c = tl.where(c >= threshold, white - c, c)
    elif opcode == ERASE:
        # Whether to fill the border instead, the box, and a value for each channel.
        fills_border, values = integer(operands) != 0, operands + 5 + channel
        y, x = pixels_now(row, run, slot)
        inside = in_span(row + X, x, operands + 3, fills_border)
        stays = (inside & in_span(row + Y, y, operands + 1, fills_border)) == fills_border
        a, b = tl.where(stays, a, tl.load(values)), tl.where(stays, b, tl.load(values + 1))
        c = tl.where(stays, c, tl.load(values + 2))
    elif opcode == TABLE:
        # The number of channels.
        levels, looked_up = (a, b, c), ()
        for k in tl.static_range(3):
            table = statistics + (slot + 256 * tl.minimum(channel + k, integer(operands) - 1))
            looked_up += (
                tl.load(table + ((levels[k] + ROUNDER).to(tl.int32, bitcast=True) & 255)),
            )
        a, b, c = looked_up
    elif opcode == PICK:
        picked = ()
        for k in tl.static_range(3):
            which = integer(operands + k)
            picked += (tl.where(which == 0, a, tl.where(which == 1, b, c)),)
        a, b, c = picked
    else:
        for current in range(channel, channel + 3):
            done = _on_one_channel(opcode, operands, slot, place, current, a, INSTRUCTIONS)
            a, b, c = b, c, done
    return a, b, c


@triton.jit
def run_program(words, place, a, b, c, INSTRUCTIONS: tl.constexpr, SM: tl.constexpr):
    """All but the ending. `place` is the row, the frame's statistics, frame, channel and run."""
    at = operands_of(words, place[0] + PROGRAM_AT) + (ENDING_WORDS + 1)
    for _number in range(integer(at - 1)):
        if INSTRUCTIONS == ALL:
            opcode = integer(at)
            if (opcode == TRUNCATE) | ((opcode >= OCCLUDE) & (opcode <= TINT)):
                a, b, c = run_on_tables(at, place, a, b, c, SM)
            else:
                a, b, c = _run_instruction(at, place, a, b, c, INSTRUCTIONS, SM)
        else:
            a, b, c = _run_instruction(at, place, a, b, c, INSTRUCTIONS, SM)
        at += integer(at + 1)
    return a, b, c
