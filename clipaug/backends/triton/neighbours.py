"""The CONVOLVE and SHARPEN kernels.

Taps are added in the order of step 1 of the axes, or in mirrored pairs, so a later flip changes
no sum.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.rows import folded, position, read
from clipaug.backends.triton.schema import (
    FLOAT32,
    LENGTH,
    REFLECT,
    SIZE,
    SOURCE_CHANNELS,
    X,
    Y,
)
from clipaug.backends.triton.values import complement, real, small, whole


@triton.jit
def halfway_width(row, parameters):
    """The vertical pass makes the window and the x radius more on each side."""
    return small(row + X + SIZE) + 2 * whole(parameters + 1)


@triton.jit
def halfway_of(row, parameters, start, frame, channel):
    """The float32 planes between the two passes, in the form of `source_of`."""
    width = halfway_width(row, parameters).to(tl.int64)
    plane, channels = width * tl.load(row + Y + SIZE), tl.load(row + SOURCE_CHANNELS)
    return start + (frame * channels + channel) * plane, width, 1, plane, channels - channel


@triton.jit
def convolved_down(row, parameters, source, y, x, present, SOURCE: tl.constexpr):
    radius, weights = whole(parameters), parameters + 2
    height, line = small(row + Y + LENGTH), position(row + Y, y)
    column = position(row + X, x - whole(parameters + 1))
    column = folded(column, small(row + X + LENGTH), REFLECT)
    a, b, c = read(source, line, column, present, SOURCE)
    middle = real(weights + radius)
    a, b, c = a * middle, b * middle, c * middle
    for tap in range(radius):
        reach, weight = radius - tap, real(weights + tap)
        p, q, r = read(source, folded(line - reach, height, REFLECT), column, present, SOURCE)
        s, t, u = read(source, folded(line + reach, height, REFLECT), column, present, SOURCE)
        a, b, c = a + (p + s) * weight, b + (q + t) * weight, c + (r + u) * weight
    return a, b, c


@triton.jit
def convolved_across(parameters, halfway, y, x, present):
    radius, weights = whole(parameters + 1), parameters + 3 + 2 * whole(parameters)
    a, b, c = read(halfway, y, x + radius, present, FLOAT32)
    middle = real(weights + radius)
    a, b, c = a * middle, b * middle, c * middle
    for tap in range(radius):
        weight = real(weights + tap)
        p, q, r = read(halfway, y, x + tap, present, FLOAT32)
        s, t, u = read(halfway, y, x + (2 * radius - tap), present, FLOAT32)
        a, b, c = a + (p + s) * weight, b + (q + t) * weight, c + (r + u) * weight
    return a, b, c


@triton.jit
def _sharp(value, total, amount, inner):
    return tl.where(inner, value + ((total + value * 4) * (1 / 13) - value) * amount, value)


@triton.jit
def sharpened(row, parameters, source, y, x, present, SOURCE: tl.constexpr):
    y, x = position(row + Y, y), position(row + X, x)
    inner = present & (y > 0) & (y < small(row + Y + LENGTH) - 1)
    inner &= (x > 0) & (x < small(row + X + LENGTH) - 1)
    sum_a = tl.zeros(inner.shape, tl.float32)
    sum_b, sum_c = sum_a, sum_a
    # Always 3. With a constant, all 27 loads are unrolled and spill.
    side = tl.minimum(small(row + X + LENGTH), 3)
    for tap in range(side * side):
        p, q, r = read(source, y + (tap // 3 - 1), x + (tap % 3 - 1), inner, SOURCE)
        sum_a, sum_b, sum_c = sum_a + p, sum_b + q, sum_c + r
    a, b, c = read(source, y, x, present, SOURCE)
    amount = complement(parameters)
    a, b = _sharp(a, sum_a, amount, inner), _sharp(b, sum_b, amount, inner)
    return a, b, _sharp(c, sum_c, amount, inner)
