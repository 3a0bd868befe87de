"""The MIX kernel: blending in a partner clip."""

import triton
import triton.language as tl

from clipaug.backends.triton.rows import in_box, position, read
from clipaug.backends.triton.schema import X, Y
from clipaug.backends.triton.values import complement, double, real


@triton.jit
def mixed(row, parameters, source, partner, y, x, present, SOURCE: tl.constexpr):
    y, x = position(row + Y, y), position(row + X, x)
    inside = in_box(parameters + 1, y, x)
    # What a weight of 0 covers is not read, so not even a NaN shows through.
    shows = tl.where(double(parameters) != 0, present, present & ~inside)
    a, b, c = read(source, y, x, shows, SOURCE)
    p, q, r = read(partner, y, x, present & inside, SOURCE)
    weight, rest = real(parameters), complement(parameters)
    a = tl.where(inside, a * weight + p * rest, a)
    b = tl.where(inside, b * weight + q * rest, b)
    return a, b, tl.where(inside, c * weight + r * rest, c)
