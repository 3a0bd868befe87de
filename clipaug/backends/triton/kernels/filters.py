"""Kernels that read a rectangle of neighbours: a 2-D filter, and the median."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.general import finish
from clipaug.backends.triton.kernels.rows import (
    clamped,
    find_tile,
    folded,
    frame_offset,
    frames_of,
    integer,
    launched,
    operands_of,
    position,
    read,
    source_of,
    tile_indices,
)
from clipaug.backends.triton.kernels.schema import (
    INT16,
    LENGTH,
    PARAMETERS_AT,
    REFLECT,
    SIZE,
    UINT8,
    UINT16,
    X,
    Y,
)
from clipaug.backends.triton.kernels.values import ordered, zeros


@triton.jit
def _reflected(index, length, radius):
    if radius < length:  # one reflection is enough, and needs no division
        index = tl.minimum(tl.abs(index), 2 * (length - 1) - index)
    else:
        index = folded(index, length, tl.full((), REFLECT, tl.int32))
    return index


@launched
def correlate(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, LINES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """Parameters: the radii, the number of taps, and then their ys, their xs and their weights."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, LINES, 1)
    if not exists:
        return
    y, x = tile_indices(row, top, integer(row + Y + SIZE), left, LINES)
    source = source_of(row, channel, SOURCE)
    offset = frame_offset(frames_of(words, row, SOURCE), frame)
    parameters = operands_of(words, row + PARAMETERS_AT)
    y_radius, x_radius, count = (
        integer(parameters),
        integer(parameters + 1),
        integer(parameters + 2),
    )
    line, column = position(row + Y, y), position(row + X, x)
    height, width = integer(row + Y + LENGTH), integer(row + X + LENGTH)

    a, b, c = zeros(x, 3)
    for tap in range(3, count + 3):
        tap_y = _reflected(line + integer(parameters + tap), height, y_radius)
        tap_x = _reflected(column + integer(parameters + (count + tap)), width, x_radius)
        p, q, r = read(source, offset, tap_y, tap_x, SOURCE, SM)
        weight = tl.load(parameters + (2 * count + tap))
        a, b, c = tl.fma(weight, p, a), tl.fma(weight, q, b), tl.fma(weight, r, c)
    finish(words, row, frame, channel, y, x, a, b, c, SOURCE, SM)


@triton.jit
def _keys(around, down, across, SOURCE: tl.constexpr, SM: tl.constexpr):
    """A neighbour's three channels, as int32s that sort as they do."""
    source, offset, line, column, bottom, right = around
    y, x = clamped(line + down, 0, bottom), clamped(column + across, 0, right)
    values, keys = read(source, offset, y, x, SOURCE, SM), ()
    for k in tl.static_range(3):
        if SOURCE <= INT16:
            keys += (values[k].to(tl.int32),)
        else:
            keys += (ordered(values[k].to(tl.int32, bitcast=True)),)
    return keys


@triton.jit
def _value(key, SOURCE: tl.constexpr):
    return key.to(tl.float32) if SOURCE <= INT16 else ordered(key).to(tl.float32, bitcast=True)


@triton.jit
def _sorted(a, b, c):
    low, high = tl.minimum(a, b), tl.maximum(a, b)
    return tl.minimum(low, c), tl.maximum(low, tl.minimum(high, c)), tl.maximum(high, c)


@triton.jit
def _median_of_nine(around, SOURCE: tl.constexpr, SM: tl.constexpr):
    keys, medians = (), ()
    for tap in tl.static_range(9):
        keys += _keys(around, tap // 3 - 1, tap % 3 - 1, SOURCE, SM)
    for k in tl.static_range(3):
        p, q = (
            _sorted(keys[k], keys[k + 3], keys[k + 6]),
            _sorted(keys[k + 9], keys[k + 12], keys[k + 15]),
        )
        r = _sorted(keys[k + 18], keys[k + 21], keys[k + 24])
        low, middle = _sorted(p[0], q[0], r[0])[2], _sorted(p[1], q[1], r[1])[1]
        medians += (_sorted(low, middle, _sorted(p[2], q[2], r[2])[0])[1],)
    return medians


@triton.jit
def _filled(like, value):
    return tl.full(like.shape, value, tl.int32)


@triton.jit
def _median_by_bits(around, radius, SOURCE: tl.constexpr, SM: tl.constexpr):
    """Bit by bit, it is the greatest key that no more than half of the values are below."""
    BITS: tl.constexpr = 8 if SOURCE == UINT8 else 16 if SOURCE <= INT16 else 32
    LEAST: tl.constexpr = 0 if SOURCE <= UINT16 else -(1 << BITS - 1)
    like, half = around[3], 2 * radius * (radius + 1)
    a, b, c = _filled(like, LEAST), _filled(like, LEAST), _filled(like, LEAST)
    for done in range(BITS):
        bit = tl.full((), 1, tl.int32) << (BITS - 1 - done)
        below_a, below_b, below_c = _filled(like, 0), _filled(like, 0), _filled(like, 0)
        for down in range(-radius, radius + 1):
            for across in range(-radius, radius + 1):
                p, q, r = _keys(around, down, across, SOURCE, SM)
                below_a += (p < a + bit).to(tl.int32)
                below_b += (q < b + bit).to(tl.int32)
                below_c += (r < c + bit).to(tl.int32)
        a, b = tl.where(below_a > half, a, a + bit), tl.where(below_b > half, b, b + bit)
        c = tl.where(below_c > half, c, c + bit)
    return a, b, c


@launched
def median(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, LINES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """The parameter is the radius."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, LINES, 1)
    if not exists:
        return
    y, x = tile_indices(row, top, integer(row + Y + SIZE), left, LINES)
    source = source_of(row, channel, SOURCE)
    offset = frame_offset(frames_of(words, row, SOURCE), frame)
    bottom, right = integer(row + Y + LENGTH) - 1, integer(row + X + LENGTH) - 1
    around = source, offset, position(row + Y, y), position(row + X, x), bottom, right
    radius = integer(operands_of(words, row + PARAMETERS_AT))
    if radius == 1:
        a, b, c = _median_of_nine(around, SOURCE, SM)
    else:
        a, b, c = _median_by_bits(around, radius, SOURCE, SM)
    a, b, c = _value(a, SOURCE), _value(b, SOURCE), _value(c, SOURCE)
    finish(words, row, frame, channel, y, x, a, b, c, SOURCE, SM)
