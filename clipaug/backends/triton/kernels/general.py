"""Plain kernels for any dtype and layout: mixing, and the filters that are not streamed."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import (
    clamped,
    find_tile,
    folded,
    frame_offset,
    frames_of,
    in_box,
    integer,
    launched,
    operands_of,
    position,
    read,
    readable,
    source_of,
    store,
    target_of,
    tile_indices,
)
from clipaug.backends.triton.kernels.schema import (
    AREA,
    BICUBIC,
    BICUBIC_ANTIALIASED,
    BILINEAR_ANTIALIASED,
    FILTER,
    LANCZOS,
    LENGTH,
    PARAMETERS_AT,
    PARTNER_OFFSET,
    REFLECT,
    RESIZED,
    SIZE,
    SOURCE_HEIGHT,
    SOURCE_WIDTH,
    X,
    Y,
)
from clipaug.backends.triton.kernels.values import filter_weight, rounded, sine, zeros


@triton.jit
def finish(words, row, frame, channel, y, x, a, b, c, DTYPE: tl.constexpr, SM: tl.constexpr):
    a, b, c = rounded(a, DTYPE, SM), rounded(b, DTYPE, SM), rounded(c, DTYPE, SM)
    addresses, _, _, ending = target_of(words, row, frame, channel, y, x)
    store(addresses, ending, (a, b, c), SM)


@triton.jit
def _lanczos(distance):
    """Less a constant factor. The sine of three times an angle follows from the angle's own."""
    third = sine(tl.minimum(distance, 3 - distance) * (3.141592653589793 / 3))
    return (3 - 4 * third * third) * (third * third) / (distance * distance)


@triton.jit
def _tap_weight(tap, taps, filter):
    first, count, centre, zoom, scale = taps
    pixels = (first + tap).to(tl.float32) + 0.5 - centre
    distance = pixels * zoom
    if (filter == BICUBIC) | (filter == BICUBIC_ANTIALIASED):
        weight = filter_weight(distance, tl.where(filter == BICUBIC, -0.75, -0.5), True)
    elif filter < LANCZOS:
        weight = filter_weight(distance, 0.0, False)
    elif filter == LANCZOS:
        weight = _lanczos(tl.minimum(tl.maximum(tl.abs(distance), 1e-6), 3.0))
    else:
        weight = tl.minimum(
            tl.maximum((scale + 1) * 0.5 - tl.abs(pixels), 0.0), tl.minimum(scale, 1.0)
        )
    return tl.where(tap < count, weight, 0.0)


@triton.jit
def _taps(axis, out, filter):
    """The taps of output pixels, the most that any has, and what makes their weights sum to 1."""
    length, resized, pixel = integer(axis + LENGTH), integer(axis + RESIZED), position(axis, out)
    scale = tl.math.div_rn(length.to(tl.float32), resized.to(tl.float32))
    centre = scale * (pixel.to(tl.float32) + 0.5)
    stretch = tl.where(filter >= BILINEAR_ANTIALIASED, tl.maximum(scale, 1.0), 1.0)
    reach = tl.where((filter == BICUBIC) | (filter == BICUBIC_ANTIALIASED), 2.0, 1.0) * stretch
    reach = tl.where(
        filter == AREA, (scale + 1) * 0.5, tl.where(filter == LANCZOS, 3 * reach, reach)
    )
    # An axis that keeps its size has one tap, so that a NaN does not spread along it.
    reach = tl.where(length == resized, 0.5, reach)
    first = tl.floor(centre - reach + 0.5).to(tl.int32)
    end = tl.ceil(centre + reach - 0.5).to(tl.int32)
    # Plain bicubic repeats the edge pixel. The other filters drop what is outside.
    first = tl.where(filter == BICUBIC, first, tl.maximum(first, 0))
    count = tl.where(filter == BICUBIC, end, tl.minimum(end, length)) - first
    taps, most = (first, count, centre, tl.math.div_rn(1.0, stretch), scale), tl.max(count)
    total = tl.zeros_like(centre)
    for tap in range(most):
        total += _tap_weight(tap, taps, filter)
    return taps, most, tl.math.div_rn(1.0, total)


@launched
def resample(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, LINES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, LINES, 1)
    if not exists:
        return
    y, x = tile_indices(row, top, integer(row + Y + SIZE), left, LINES)
    source = source_of(row, channel, SOURCE)
    offset = frame_offset(frames_of(words, row, SOURCE), frame)
    filter = integer(row + FILTER)
    taps_y, most_y, share_y = _taps(row + Y, y, filter)
    taps_x, most_x, share_x = _taps(row + X, x, filter)
    first_line, last_line = readable(row + Y, row + SOURCE_HEIGHT)
    first_column, last_column = readable(row + X, row + SOURCE_WIDTH)

    a, b, c = zeros(x, 3)
    # A thread holds several lines of one column, so the x weight is the cheap one to redo.
    for ky in range(most_y):
        weight_y = _tap_weight(ky, taps_y, filter) * share_y
        line = clamped(taps_y[0] + ky, first_line, last_line)
        for kx in range(most_x):
            weight = weight_y * (_tap_weight(kx, taps_x, filter) * share_x)
            column = clamped(taps_x[0] + kx, first_column, last_column)
            p, q, r = read(source, offset, line, column, SOURCE, SM)
            counts = (ky < taps_y[1]) & (kx < taps_x[1])
            a = tl.where(counts, tl.fma(weight, p, a), a)
            b = tl.where(counts, tl.fma(weight, q, b), b)
            c = tl.where(counts, tl.fma(weight, r, c), c)
    finish(words, row, frame, channel, y, x, a, b, c, SOURCE, SM)


@launched
def convolve(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, RESULT: tl.constexpr, LINES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """Half of a blur. Parameters: whether it filters down or across, the radius, the weights."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, LINES, 1)
    if not exists:
        return
    y, x = tile_indices(row, top, integer(row + Y + SIZE), left, LINES)
    source = source_of(row, channel, SOURCE)
    offset = frame_offset(frames_of(words, row, SOURCE), frame)
    parameters = operands_of(words, row + PARAMETERS_AT)
    is_down, radius = integer(parameters) != 0, integer(parameters + 1)
    line, column = position(row + Y, y), position(row + X, x)
    height, width = integer(row + Y + LENGTH), integer(row + X + LENGTH)
    mirrored = tl.full((), REFLECT, tl.int32)

    a, b, c = zeros(x, 3)
    for tap in range(2 * radius + 1):
        if is_down:
            tap_y, tap_x = folded(line + (tap - radius), height, mirrored), column
        else:
            tap_y, tap_x = line, folded(column + (tap - radius), width, mirrored)
        p, q, r = read(source, offset, tap_y, tap_x, SOURCE, SM)
        weight = tl.load(parameters + 2 + tap)
        a, b, c = tl.fma(weight, p, a), tl.fma(weight, q, b), tl.fma(weight, r, c)
    finish(words, row, frame, channel, y, x, a, b, c, RESULT, SM)


@launched
def mix(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, LINES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """Parameters: a box, whether the clip shows inside it, its weight there and the partner's."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, LINES, 1)
    if not exists:
        return
    y, x = tile_indices(row, top, integer(row + Y + SIZE), left, LINES)
    source = source_of(row, channel, SOURCE)
    offset = frame_offset(frames_of(words, row, SOURCE), frame)
    parameters = operands_of(words, row + PARAMETERS_AT)
    line, column = position(row + Y, y), position(row + X, x)
    inside = in_box(parameters, line, column)
    partner = offset + tl.where(inside, tl.load(row + PARTNER_OFFSET), 0)
    a, b, c = read(source, partner, line, column, SOURCE, SM)
    # What a weight of 0 covers is not read, so not even a NaN shows through.
    if integer(parameters + 4) != 0:
        p, q, r = read(source, offset, line, column, SOURCE, SM)
        weight, rest = tl.load(parameters + 5), tl.load(parameters + 6)
        a = tl.where(inside, p * weight + a * rest, p)
        b = tl.where(inside, q * weight + b * rest, q)
        c = tl.where(inside, r * weight + c * rest, r)
    finish(words, row, frame, channel, y, x, a, b, c, SOURCE, SM)
