"""The WARP kernel: sampling at points moved by a 3x3 matrix."""

import triton
import triton.language as tl

from clipaug.backends.triton.resample import tap_weight
from clipaug.backends.triton.rows import position, read
from clipaug.backends.triton.schema import (
    BICUBIC,
    BILINEAR,
    DIRECTION,
    FILTER,
    LENGTH,
    ORIGIN,
    SOURCE_CHANNELS,
    SOURCE_HEIGHT,
    SOURCE_WIDTH,
    TILE_HEIGHT,
    TILE_WIDTH,
    X,
    Y,
)
from clipaug.backends.triton.values import nearest_whole, real, small


@triton.jit
def _projected(matrix_row, y, x):
    return real(matrix_row) * x + (real(matrix_row + 1) * y + real(matrix_row + 2))


@triton.jit
def _taps(axis, point, taps, filter):
    """The first tap, the centre that weights are measured from, and the weight inside the frame."""
    length = small(axis + LENGTH)
    # Far points and NaN go just out of reach, so that they can be cast to integers.
    point = tl.minimum(tl.where(point > -4, point, -4.0), length.to(tl.float32) + 4)
    point = tl.where(taps == 1, nearest_whole(point - 0.5) + 0.5, point)
    first = tl.floor(point - 0.5).to(tl.int32) - (taps - 1) // 2
    coverage = tl.zeros_like(point)
    for tap in range(taps):
        in_frame = (first + tap >= 0) & (first + tap < length)
        coverage += tl.where(in_frame, tap_weight(first + tap, point, 1.0, filter), 0.0)
    return first, point, coverage


@triton.jit
def _readable(axis, source_size):
    """The pixels [low, high) of step 1 that exist.

    Under a wild matrix, float32 points can stray from the region that an earlier stage made.
    """
    origin, size = small(axis + ORIGIN), small(source_size)
    low = tl.where(small(axis + DIRECTION) > 0, -origin, origin - size + 1)
    return tl.maximum(low, 0), tl.minimum(low + size, small(axis + LENGTH))


@triton.jit
def warped(row, parameters, source, channel, y, x, present, SOURCE: tl.constexpr):
    filter = small(row + FILTER)
    taps = tl.where(filter == BICUBIC, 4, tl.where(filter == BILINEAR, 2, 1))
    centre_y = position(row + Y, y).to(tl.float32) + 0.5
    centre_x = position(row + X, x).to(tl.float32) + 0.5
    depth = _projected(parameters + 6, centre_y, centre_x)
    across = tl.math.div_rn(_projected(parameters, centre_y, centre_x), depth)
    down = tl.math.div_rn(_projected(parameters + 3, centre_y, centre_x), depth)
    first_y, down, coverage_y = _taps(row + Y, down, taps, filter)
    first_x, across, coverage_x = _taps(row + X, across, taps, filter)
    coverage = coverage_y * coverage_x
    top, bottom = _readable(row + Y, row + SOURCE_HEIGHT)
    left, right = _readable(row + X, row + SOURCE_WIDTH)

    a = tl.zeros((TILE_HEIGHT, TILE_WIDTH), tl.float32)
    b, c = a, a
    for ky in range(taps):
        line = first_y + ky
        weight_y = tap_weight(line, down, 1.0, filter)
        has_line = present & (line >= top) & (line < bottom)
        for kx in range(taps):
            column = first_x + kx
            weight = weight_y * tap_weight(column, across, 1.0, filter)
            has_tap = has_line & (column >= left) & (column < right)
            p, q, r = read(source, line, column, has_tap, SOURCE)
            a, b, c = tl.fma(weight, p, a), tl.fma(weight, q, b), tl.fma(weight, r, c)

    damping = tl.where(real(parameters + 9) != 0, coverage, 1.0)
    fills, last = parameters + 10, small(row + SOURCE_CHANNELS) - 1
    a = a * damping + (1 - coverage) * real(fills + channel)
    b = b * damping + (1 - coverage) * real(fills + tl.minimum(channel + 1, last))
    c = c * damping + (1 - coverage) * real(fills + tl.minimum(channel + 2, last))
    return a, b, c
