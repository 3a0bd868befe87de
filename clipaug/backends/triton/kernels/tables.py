"""The pointwise instructions that only the largest variant holds. Most of them read tables."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import integer, position
from clipaug.backends.triton.kernels.runs import from_last, in_span, pixels_now
from clipaug.backends.triton.kernels.schema import (
    BLUE_LUMA,
    GAIN,
    GREEN_LUMA,
    HEADER_WORDS,
    LOOKUP,
    MATRIX,
    OCCLUDE,
    RED_LUMA,
    SIZE,
    TILES,
    TINT,
    X,
    Y,
)
from clipaug.backends.triton.kernels.values import LEAST_FLOAT, bounded, reciprocal, saturated


@triton.jit
def _mixed(operands, a, b, c):
    """Operands: the number of channels that it takes, and three rows of four."""
    taken, results = integer(operands), ()
    for k in tl.static_range(3):
        weights = operands + (1 + 4 * k)
        total = a * tl.load(weights)
        # A weight of 0 would make NaN of an infinity that stands in for a missing channel.
        total = tl.where(taken > 1, total + b * tl.load(weights + 1), total)
        total = tl.where(taken > 2, total + c * tl.load(weights + 2), total)
        results += (total + tl.load(weights + 3),)
    return results


@triton.jit
def _looked_up(operands, channel, value):
    """Operands: where the tables are, their number and last index, that over white, and white."""
    last = integer(operands + 2)
    table = (
        operands + integer(operands) + tl.minimum(channel, integer(operands + 1) - 1) * (last + 1)
    )
    point = saturated(value * tl.load(operands + 3), last.to(tl.float32))
    below = tl.minimum(point.to(tl.int32), last - 1)
    low, high = tl.load(table + below), tl.load(table + below + 1)
    return (low + (high - low) * (point - below.to(tl.float32))) * tl.load(operands + 4)


@triton.jit
def _gains(operands, row, run, channel, no_slot):
    """Operands: where the planes are, and their number. They have the output's size."""
    top, left, count = run
    width, plane = tl.load(row + X + SIZE), tl.minimum(channel, integer(operands + 1) - 1)
    last = (plane * tl.load(row + Y + SIZE) + top) * width + (left + count - 1)
    return tl.load(operands + (integer(operands) + last) + from_last(count + 1 + no_slot))


@triton.jit
def _tinted(operands, a, b, c, SM: tl.constexpr):
    most = tl.maximum(tl.maximum(a, b), c)
    chroma = most - tl.minimum(tl.minimum(a, b), c)
    brightest = saturated(most + tl.load(operands + 1), tl.load(operands + 2))
    share = chroma * reciprocal(tl.maximum(most, LEAST_FLOAT), SM) + tl.load(operands)
    inverse, fall = (
        reciprocal(tl.maximum(chroma, LEAST_FLOAT), SM),
        saturated(share, 1.0) * brightest,
    )
    a, b = brightest - (most - a) * inverse * fall, brightest - (most - b) * inverse * fall
    return a, b, brightest - (most - c) * inverse * fall


@triton.jit
def _nearest_tiles(pixel, place, inverse_side, tiles):
    """The two nearest along an axis, and the share of the second."""
    point = ((pixel - integer(place)) * integer(place + 1)).to(tl.float32) * tl.load(inverse_side)
    point = saturated(point + 0.5, tiles.to(tl.float32))
    after = point.to(tl.int32)
    return tl.maximum(after - 1, 0), tl.minimum(after, tiles - 1), point - after.to(tl.float32)


@triton.jit
def _along_tiles(tables, columns):
    first, second = tl.load(tables + 256 * columns[0]), tl.load(tables + 256 * columns[1])
    return first + (second - first) * columns[2]


@triton.jit
def _change_by_tiles(operands, statistics, y, x, a, b, c):
    """Operands: the plan's, and then 1 over a tile's height and over its width."""
    luma = tl.floor(saturated(a * RED_LUMA + b * GREEN_LUMA + c * BLUE_LUMA + 0.5, 255.0))
    tables, across = statistics + integer(operands) + luma.to(tl.int32), integer(operands + 8)
    above, below, lower = _nearest_tiles(y, operands + 1, operands + 9, integer(operands + 7))
    columns = _nearest_tiles(x, operands + 3, operands + 10, across)
    first = _along_tiles(tables + 256 * across * above, columns)
    return first + (_along_tiles(tables + 256 * across * below, columns) - first) * lower - luma


@triton.jit
def _within(operands, value):
    """Operands: whether to drop the fraction, the least value and the greatest."""
    value = bounded(value, tl.load(operands + 1), tl.load(operands + 2))
    return tl.where(integer(operands) != 0, value.to(tl.int32).to(tl.float32), value)


@triton.jit
def run_on_tables(at, place, a, b, c, SM: tl.constexpr):
    row, statistics, _, channel, run = place
    opcode, no_slot, operands = integer(at), integer(at + 2), at + HEADER_WORDS
    if opcode == MATRIX:
        a, b, c = _mixed(operands, a, b, c)
    elif opcode == TINT:
        a, b, c = _tinted(operands, a, b, c, SM)
    elif opcode == TILES:
        y, x = pixels_now(row, run, no_slot)
        y, x = position(row + Y, y), position(row + X, x)
        change = _change_by_tiles(operands, statistics, y, x, a, b, c)
        a, b, c = a + change, b + change, c + change
    elif opcode == OCCLUDE:
        # The box, and a slot for each channel.
        y, x = pixels_now(row, run, no_slot)
        inside = in_span(row + Y, y, operands, False) & in_span(row + X, x, operands + 2, False)
        a = tl.where(inside, tl.load(statistics + integer(operands + 4)), a)
        b = tl.where(inside, tl.load(statistics + integer(operands + 5)), b)
        c = tl.where(inside, tl.load(statistics + integer(operands + 6)), c)
    else:
        for current in range(channel, channel + 3):
            if opcode == LOOKUP:
                done = _looked_up(operands, current, a)
            elif opcode == GAIN:
                done = a * _gains(operands, row, run, current, no_slot)
            else:
                done = _within(operands, a)
            a, b, c = b, c, done
    return a, b, c
