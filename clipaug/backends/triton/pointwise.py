"""The pointwise program that ends every kernel, on three channels of a tile."""

import triton
import triton.language as tl

from clipaug.backends.triton.noise import normal
from clipaug.backends.triton.rows import in_box, position, statistics_word
from clipaug.backends.triton.schema import (
    AFFINE,
    BLUE_WEIGHT,
    CLAMP,
    CONTRAST,
    ERASE,
    FILL,
    FLOAT32,
    GREEN_WEIGHT,
    GREY,
    HUE,
    INVERT,
    KEPT,
    LIFT,
    NOISE,
    OFFSET,
    PICK,
    POSTERIZE,
    POWER,
    PROGRAM_AT,
    RED_WEIGHT,
    ROUND,
    SOLARIZE,
    STRETCH,
    TABLE,
    TRUNCATE,
    X,
    Y,
)
from clipaug.backends.triton.values import (
    complement,
    double,
    nearest_whole,
    real,
    rounded,
    saturated,
    small,
    whole,
)


@triton.jit
def _greyed(operands, red, green, blue):
    grey = (red * RED_WEIGHT + green * GREEN_WEIGHT + blue * BLUE_WEIGHT) * complement(operands)
    factor = real(operands)
    return red * factor + grey, green * factor + grey, blue * factor + grey


@triton.jit
def _primary(away, most, chroma):
    """The channel whose own hue is `away` sixths of a turn from the pixel's."""
    away = tl.abs(away - nearest_whole(away * (1 / 6)) * 6)
    return most - chroma * saturated(away - 1, 1.0)


@triton.jit
def _hue_turned(operands, red, green, blue):
    most = tl.maximum(tl.maximum(red, green, tl.PropagateNan.ALL), blue, tl.PropagateNan.ALL)
    chroma = most - tl.minimum(tl.minimum(red, green), blue)
    is_red, is_green = most == red, most == green
    lean = tl.where(is_red, green - blue, tl.where(is_green, blue - red, red - green))
    hue = tl.math.div_rn(lean, tl.where(chroma > 0, chroma, 1.0))
    hue += (6 * double(operands)).to(tl.float32)
    hue += tl.where(is_red, 0.0, tl.where(is_green, 2.0, 4.0))
    red, green = _primary(hue, most, chroma), _primary(hue - 2, most, chroma)
    return red, green, _primary(hue - 4, most, chroma)


@triton.jit
def _picked(operands, channel, channels, a, b, c):
    which = whole(operands + tl.minimum(channel, channels - 1))
    return tl.where(which == 0, a, tl.where(which == 1, b, c))


@triton.jit
def _powered(operands, value):
    top = real(operands + 2)
    # The torch backend takes the base as at least the least double.
    exponent = tl.where(value <= 0, -1022.0, tl.log2(value * tl.math.div_rn(1.0, top)))
    return tl.exp2(exponent * real(operands)) * (real(operands + 1) * top)


@triton.jit
def _is_picture(axis, out):
    index = out - small(axis + OFFSET)
    return (index >= 0) & (index < small(axis + KEPT))


@triton.jit
def _noisy(operands, value, frame, channel, y, x):
    key = double(operands + 8).to(tl.int64).to(tl.uint32)
    own_y = (y - whole(operands + 4)) * whole(operands + 5)
    own_x = (x - whole(operands + 6)) * whole(operands + 7)
    noise = normal(key, frame + whole(operands + 9), channel, own_y, own_x)
    noise = noise * real(operands + 12) + real(operands + 11)
    noise = tl.where(whole(operands + 10) != 0, value + noise, noise)
    return tl.where(in_box(operands, y, x), noise, value)


@triton.jit
def _by_statistics(opcode, operands, statistics, value, channel):
    slot = statistics + whole(operands)
    if opcode == CONTRAST:
        value = value * real(operands + 1) + tl.load(slot) * complement(operands + 1)
    elif opcode == STRETCH:
        value = (value + tl.load(slot + 2 * channel)) * tl.load(slot + 2 * channel + 1)
    else:
        value = tl.load(slot + 256 * channel + saturated(value, 255.0).to(tl.int32))
    return value


@triton.jit
def _on_channel(opcode, operands, channels, place, value, channel):
    """An instruction that treats channels apart. The commonest are tried first."""
    row, statistics, frame, y, x = place
    if opcode == AFFINE:
        value = (value + real(operands + channel)) * real(operands + channels + channel)
    elif opcode == CLAMP:
        value = saturated(value, real(operands))
    elif opcode == ROUND:
        dtype = whole(operands)
        for code in tl.static_range(FLOAT32):
            if dtype == code:
                value = rounded(value, code)
    elif opcode == ERASE:
        erased = in_box(operands, position(row + Y, y), position(row + X, x))
        value = tl.where(erased, real(operands + 4 + channel), value)
    elif (opcode == CONTRAST) | (opcode == STRETCH) | (opcode == TABLE):
        value = _by_statistics(opcode, operands, statistics, value, channel)
    elif opcode == TRUNCATE:
        value = tl.floor(saturated(value, real(operands)))
    elif opcode == FILL:
        is_picture = _is_picture(row + Y, y) & _is_picture(row + X, x)
        value = tl.where(is_picture, value, real(operands + channel))
    elif opcode == INVERT:
        value = real(operands) - value
    elif opcode == POSTERIZE:
        steps = value * tl.math.div_rn(1.0, real(operands))
        value = tl.floor(saturated(steps, real(operands + 1))) * real(operands)
    elif opcode == SOLARIZE:
        value = tl.where(value >= real(operands), real(operands + 1) - value, value)
    elif opcode == LIFT:
        lifted = tl.minimum(value + real(operands + 1), real(operands + 2))
        value = tl.where(value < real(operands), lifted, value)
    elif opcode == POWER:
        value = _powered(operands, value)
    elif opcode == NOISE:
        value = _noisy(operands, value, frame, channel, position(row + Y, y), position(row + X, x))
    return value


@triton.jit
def run_program(words, floats, row, frame, channel, y, x, a, b, c):
    """`a`, `b` and `c` are the channels from `channel` on, as far as there are any."""
    place = row, floats + statistics_word(row, frame), frame, y, x
    at = words + tl.load(row + PROGRAM_AT) + 1
    for _ in range(small(at - 1)):
        opcode, channels, operands = small(at), small(at + 1), at + 3
        if opcode == GREY:
            a, b, c = _greyed(operands, a, b, c)
        elif opcode == HUE:
            a, b, c = _hue_turned(operands, a, b, c)
        elif opcode == PICK:
            a, b, c = (
                _picked(operands, 0, channels, a, b, c),
                _picked(operands, 1, channels, a, b, c),
                _picked(operands, 2, channels, a, b, c),
            )
        else:
            a = _on_channel(opcode, operands, channels, place, a, channel)
            if channel + 1 < channels:
                b = _on_channel(opcode, operands, channels, place, b, channel + 1)
            if channel + 2 < channels:
                c = _on_channel(opcode, operands, channels, place, c, channel + 2)
        at = operands + tl.load(at + 2)
    return a, b, c
