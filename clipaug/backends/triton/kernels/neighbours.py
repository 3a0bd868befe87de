"""Kernels that read a few neighbouring pixels of any dtype and layout: warping and sharpening."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import (
    clamped,
    find_tile,
    folded,
    frame_offset,
    frames_of,
    integer,
    launched,
    load,
    load_three,
    moved,
    operands_of,
    position,
    readable,
    source_of,
    store,
    target_of,
    tile_indices,
    times,
    walk_of,
)
from clipaug.backends.triton.kernels.schema import (
    CONSTANT,
    FIELD_WORD,
    INT16,
    LENGTH,
    PADDED_FIELD,
    PARAMETERS_AT,
    SIZE,
    SOURCE_HEIGHT,
    SOURCE_WIDTH,
    UINT8,
    X,
    Y,
)
from clipaug.backends.triton.kernels.schema import FRAMES as FRAME_COUNT
from clipaug.backends.triton.kernels.values import (
    ROUNDER,
    filter_weight,
    load_byte,
    nearest_whole,
    rounded,
    zeros,
)

_FIXED_ONE = tl.constexpr(float(1 << 22))
_FAR_IN_MIRRORS = tl.constexpr(float(1 << 21))


@triton.jit
def _projected(matrix_row, y, x):
    return tl.load(matrix_row) * x + (tl.load(matrix_row + 1) * y + tl.load(matrix_row + 2))


@triton.jit
def _warp_taps(axis, source_size, point, border, TAPS: tl.constexpr):
    """Pixels that can be read, their weights, which of them count, and the weight in the frame."""
    length = integer(axis + LENGTH)
    # Under a wild matrix, float32 points can stray from the region that an earlier stage made.
    low, high = readable(axis, source_size)
    # Far points and NaN go just out of reach, so that they can be cast to integers.
    far = tl.where(border == CONSTANT, 4.0, _FAR_IN_MIRRORS)
    point = tl.minimum(tl.where(point > -far, point, -far), length.to(tl.float32) + far) - 0.5
    if TAPS == 1:
        point = nearest_whole(point)
    first = tl.floor(point) - (TAPS - 1) // 2
    pixels, weights, counts, coverage = (), (), (), tl.zeros_like(point)
    for tap in tl.static_range(TAPS):
        pixel = first.to(tl.int32) + tap
        if border != CONSTANT:
            pixel = clamped(folded(pixel, length, border), low, high)
        weight = filter_weight(first + tap - point, -0.75, TAPS == 4)
        coverage += tl.where((pixel >= 0) & (pixel < length), weight, 0.0)
        pixels += (clamped(pixel, low, high),)
        counts += (pixels[tap] == pixel,)
        weights += (tl.where(counts[tap], weight, 0.0),)
    return pixels, weights, counts, coverage


@triton.jit
def _blended(plane, offsets, weights, counts, total, SOURCE: tl.constexpr, SM: tl.constexpr):
    for tap in tl.static_range(len(offsets)):
        value = load(plane + offsets[tap], 0, SOURCE, SM)
        if SOURCE > INT16:  # a weight of 0 would not hide a NaN
            value = tl.where(counts & (1 << tap) != 0, value, 0.0)
        total = tl.fma(value, weights[tap], total)
    return rounded(total, SOURCE, SM)


@triton.jit
def _blended_bytes(plane, offsets, weights, fill, SM: tl.constexpr):
    """In fixed point, which spares converting each tap. These weights cannot overshoot."""
    total = (fill * _FIXED_ONE).to(tl.int32)
    for tap in tl.static_range(len(offsets)):
        value = load_byte((plane + offsets[tap]).to(tl.pointer_type(tl.uint8)), SM)
        total += value * (weights[tap] * _FIXED_ONE).to(tl.int32)
    return tl.fma(total.to(tl.float32), 1 / _FIXED_ONE, ROUNDER) - ROUNDER


@launched
def warp(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, TAPS: tl.constexpr, FRAMES: tl.constexpr, LINES: tl.constexpr,
    SM: tl.constexpr,
):  # fmt: skip
    """The parameters are the plan's, but that a field is the distance to its planes, or 0."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, LINES, FRAMES)
    if not exists:
        return
    y, x = tile_indices(row, top, integer(row + Y + SIZE), left, LINES)
    parameters = operands_of(words, row + PARAMETERS_AT)
    centre_y = position(row + Y, y).to(tl.float32) + 0.5
    centre_x = position(row + X, x).to(tl.float32) + 0.5
    depth = _projected(parameters + 6, centre_y, centre_x)
    point_x = tl.math.div_rn(_projected(parameters, centre_y, centre_x), depth)
    point_y = tl.math.div_rn(_projected(parameters + 3, centre_y, centre_x), depth)
    border, field = integer(parameters + 10), integer(parameters + FIELD_WORD)
    if field != 0:
        pitch = (integer(row + X + SIZE) + (PADDED_FIELD - 1)) // PADDED_FIELD * PADDED_FIELD
        shifts = parameters + FIELD_WORD + field + (y * pitch + x)
        point_x += tl.load(shifts)
        point_y += tl.load(shifts + integer(row + Y + SIZE) * pitch)
    taps_y = _warp_taps(row + Y, row + SOURCE_HEIGHT, point_y, border, TAPS)
    taps_x = _warp_taps(row + X, row + SOURCE_WIDTH, point_x, border, TAPS)
    ys, weights_y, counts_y, coverage_y = taps_y
    xs, weights_x, counts_x, coverage_x = taps_x
    coverage = coverage_y * coverage_x
    damping = tl.where(tl.load(parameters + 9) != 0, coverage, 1.0)
    planes, y_stride, x_stride = source_of(row, channel, SOURCE)
    offsets, weights, fills = (), (), ()
    counts = tl.zeros(coverage.shape, tl.int32)  # a bit for each tap, which saves registers
    for ky in tl.static_range(TAPS):
        for kx in tl.static_range(TAPS):
            offsets += (times(ys[ky], y_stride) + times(xs[kx], x_stride),)
            weights += (weights_y[ky] * damping * weights_x[kx],)
            counts |= (counts_y[ky] & counts_x[kx]).to(tl.int32) << (ky * TAPS + kx)
    for k in tl.static_range(3):
        fills += ((1 - coverage) * tl.load(parameters + (12 + k) + channel),)
    addresses, frame_stride, _, ending = target_of(words, row, frame, channel, y, x)
    frames = frames_of(words, row, SOURCE)

    for current in range(frame, tl.minimum(frame + FRAMES, integer(row + FRAME_COUNT))):
        first, results = moved(planes, frame_offset(frames, current)), ()
        for k in tl.static_range(3):
            if SOURCE == UINT8 and TAPS < 4:
                results += (_blended_bytes(first[k], offsets, weights, fills[k], SM),)
            else:
                results += (_blended(first[k], offsets, weights, counts, fills[k], SOURCE, SM),)
        store(addresses, ending, results, SM)
        addresses = moved(addresses, frame_stride)


@launched
def sharpen(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, FRAMES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """A thread walks down a column. The parameter is the share of the smoothed picture."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, lines, FRAMES)
    if not exists:
        return
    frame, x = tile_indices(row, frame, integer(row + FRAME_COUNT), left, FRAMES)
    low, high, addresses, target_stride, ending = walk_of(words, row, frame, channel, top, lines, x)
    planes, y_stride, x_stride = source_of(row, channel, SOURCE)
    x, bottom = position(row + X, x), integer(row + Y + LENGTH) - 1
    planes = moved(planes, frame_offset(frames_of(words, row, SOURCE), frame) + x * x_stride)
    is_inner_column = (x > 0) & (x < integer(row + X + LENGTH) - 1)
    x_stride = tl.where(is_inner_column, x_stride, 0)
    amount = tl.load(operands_of(words, row + PARAMETERS_AT))

    # For each channel: the line's pixel, its sum with two neighbours, and that plus the sum above.
    held = zeros(x, 9)
    for y in range(low - 2, high):
        below = moved(planes, times(clamped(y + 1, 0, bottom), y_stride))
        lefts = load_three(moved(below, -x_stride), 0, SOURCE, SM)
        middles = load_three(below, 0, SOURCE, SM)
        rights = load_three(moved(below, x_stride), 0, SOURCE, SM)
        is_inner, results, latest = is_inner_column & (y > 0) & (y < bottom), (), ()
        for k in tl.static_range(3):
            value, three = held[3 * k], lefts[k] + rights[k] + middles[k]
            total = tl.fma(value, 4.0, held[3 * k + 2] + three)
            sharp = tl.fma(tl.fma(total, 1 / 13, -value), amount, value)
            results += (rounded(tl.where(is_inner, sharp, value), SOURCE, SM),)
            latest += (middles[k], three, held[3 * k + 1] + three)
        held = latest
        if y >= low:
            store(addresses, ending, results, SM)
            addresses = moved(addresses, target_stride)
