"""The RESAMPLE kernel: a filter and a border."""

import triton
import triton.language as tl

from clipaug.backends.triton.rows import folded, position, read
from clipaug.backends.triton.schema import (
    BICUBIC,
    BICUBIC_ANTIALIASED,
    BILINEAR,
    BILINEAR_ANTIALIASED,
    BORDER,
    CONSTANT,
    FILTER,
    KEPT,
    LENGTH,
    NEAREST,
    OFFSET,
    RESIZED,
    SIZE,
    TILE_HEIGHT,
    TILE_WIDTH,
    X,
    Y,
)
from clipaug.backends.triton.values import small


@triton.jit
def _taps(axis, out, filter, border):
    """For output pixels: the first tap, the tap count, the centre, and the zoom."""
    length, resized, kept = small(axis + LENGTH), small(axis + RESIZED), small(axis + KEPT)
    index = out - small(axis + OFFSET)
    inside = ((index >= 0) & (index < kept)) | (border != CONSTANT)
    pixel = position(axis, folded(index, kept, border))

    scale = tl.math.div_rn(length.to(tl.float32), resized.to(tl.float32))
    centre = scale * (pixel.to(tl.float32) + tl.where(filter == NEAREST, 0.0, 0.5))
    stretch = tl.where(filter >= BILINEAR_ANTIALIASED, tl.maximum(scale, 1.0), 1.0)
    reach = tl.where((filter == BICUBIC) | (filter == BICUBIC_ANTIALIASED), 2.0, 1.0) * stretch
    first = tl.floor(centre - reach + 0.5).to(tl.int32)
    last = tl.ceil(centre + reach - 0.5).to(tl.int32) - 1
    # Plain bicubic repeats the edge pixel. The other filters drop what is outside.
    first = tl.where(filter == BICUBIC, first, tl.maximum(first, 0))
    last = tl.where(filter == BICUBIC, last, tl.minimum(last, length - 1))

    # A single tap at its own centre weighs exactly one.
    picks = (filter < BILINEAR) | (length == resized)
    first = tl.where(picks, tl.minimum(centre.to(tl.int32), length - 1), first)
    count = tl.where(picks, 1, last - first + 1)
    centre = tl.where(picks, first.to(tl.float32) + 0.5, centre)
    count = tl.where(inside & (out < small(axis + SIZE)), count, 0)
    return first, count, centre, tl.math.div_rn(1.0, stretch)


@triton.jit
def tap_weight(tap, centre, zoom, filter):
    d = tl.abs((tap.to(tl.float32) + 0.5 - centre) * zoom)
    if (filter == BICUBIC) | (filter == BICUBIC_ANTIALIASED):
        a = tl.where(filter == BICUBIC, -0.75, -0.5)
        near = ((a + 2) * d - (a + 3)) * d * d + 1
        weight = tl.where(d < 1, near, a * (d - 1) * (d - 2) * (d - 2))
    else:
        weight = 1 - d
    return weight


@triton.jit
def _share(first, count, most, centre, zoom, filter):
    """What makes a pixel's weights add up to one."""
    total = tl.zeros_like(centre)
    for tap in range(most):
        total += tl.where(tap < count, tap_weight(first + tap, centre, zoom, filter), 0.0)
    return tl.math.div_rn(1.0, tl.where(count > 0, total, 1.0))


@triton.jit
def resampled(row, source, y, x, SOURCE: tl.constexpr):
    """A constant border is left as zeros, for the program to fill."""
    filter, border = small(row + FILTER), small(row + BORDER)
    first_y, count_y, centre_y, zoom_y = _taps(row + Y, y, filter, border)
    first_x, count_x, centre_x, zoom_x = _taps(row + X, x, filter, border)
    end_y, end_x = small(row + Y + LENGTH) - 1, small(row + X + LENGTH) - 1
    most_y, most_x = tl.max(count_y), tl.max(count_x)
    share_y = _share(first_y, count_y, most_y, centre_y, zoom_y, filter)
    share_x = _share(first_x, count_x, most_x, centre_x, zoom_x, filter)

    a = tl.zeros((TILE_HEIGHT, TILE_WIDTH), tl.float32)
    b, c = a, a
    # A thread holds several lines of one column, so the x weight is the cheap one to redo.
    for ky in range(most_y):
        weight_y = tap_weight(first_y + ky, centre_y, zoom_y, filter) * share_y
        line = tl.minimum(tl.maximum(first_y + ky, 0), end_y)
        for kx in range(most_x):
            weight = weight_y * (tap_weight(first_x + kx, centre_x, zoom_x, filter) * share_x)
            column = tl.minimum(tl.maximum(first_x + kx, 0), end_x)
            p, q, r = read(source, line, column, (ky < count_y) & (kx < count_x), SOURCE)
            a, b, c = tl.fma(weight, p, a), tl.fma(weight, q, b), tl.fma(weight, r, c)
    return a, b, c
