"""Separable filters on uint8, streamed through registers: resizing and blurring.

A thread owns an output column, and walks down the source. It keeps its weights across in
registers, filters each source line once, and adds the result to the output lines that it belongs
to. There is no shared memory and no intermediate.

Filtering across is exact, in integers, so neither a flip nor the layout changes a bit of it.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import (
    clamped,
    find_tile,
    frame_offset,
    frames_of,
    integer,
    launched,
    moved,
    operands_of,
    position,
    readable,
    source_of,
    store,
    tile_indices,
    times,
    walk_of,
)
from clipaug.backends.triton.kernels.schema import (
    BICUBIC,
    BILINEAR_ANTIALIASED,
    DIRECTION,
    FILTER,
    HALF_FILTER_WORDS,
    LENGTH,
    ORIGIN,
    PARAMETERS_AT,
    RESIZED,
    SOURCE_HEIGHT,
    SOURCE_WIDTH,
    UINT8,
    WEIGHT_ONE,
    X,
    Y,
)
from clipaug.backends.triton.kernels.schema import FRAMES as FRAME_COUNT
from clipaug.backends.triton.kernels.values import (
    ROUNDER,
    filter_weight,
    nearest_whole_now,
    reciprocal,
    saturated,
    zeros,
)


@triton.jit
def _ptx(TEXT: tl.constexpr, a, b, c):
    return tl.inline_asm_elementwise(TEXT, "=r,r,r,r", [a, b, c], tl.int32, True, 1)


@triton.jit
def _paired(weights, SM: tl.constexpr):
    """Two int16 weights to a register, for the instruction that multiplies two bytes at once."""
    if SM:
        pairs = ()
        for tap in tl.static_range(0, len(weights) - 1, 2):
            pairs += (weights[tap] & 0xFFFF | weights[tap + 1] << 16,)
        weights = pairs + (weights[len(weights) - 1] & 0xFFFF,)  # noqa: RUF005
    return weights


@triton.jit
def _load_window(address, BYTES: tl.constexpr):
    """The bytes from `address` on, four to a register. Each word that is loaded holds one."""
    pointer, offset = (address & -4).to(tl.pointer_type(tl.int32)), address.to(tl.int32)
    WORDS: tl.constexpr = (BYTES + 3) // 4
    window, low = (), tl.load(pointer)
    for word in tl.static_range(1, WORDS + 1):
        high = low
        if word < WORDS:
            high = tl.load(pointer + word)
        elif BYTES % 4 != 1:
            high = tl.load(pointer + word, mask=(offset & 3) > 4 * WORDS - BYTES)
        window += (_ptx("prmt.b32.f4e $0, $1, $2, $3;", low, high, offset),)
        low = high
    return window


_ADD_LOW_PAIR = tl.constexpr("dp2a.lo.s32.u32 $0, $1, $2, $3;")
_ADD_HIGH_PAIR = tl.constexpr("dp2a.hi.s32.u32 $0, $1, $2, $3;")
_PICK_BYTES = tl.constexpr("prmt.b32 $0, $1, $2, $3;")


@triton.jit
def _planar_sum(address, pairs, TAPS: tl.constexpr):
    window, total = _load_window(address, TAPS), tl.zeros(address.shape, tl.int32)
    for pair in tl.static_range(len(pairs)):
        if pair % 2:
            total = _ptx(_ADD_HIGH_PAIR, pairs[pair], window[pair // 2], total)
        else:
            total = _ptx(_ADD_LOW_PAIR, pairs[pair], window[pair // 2], total)
    return total


@triton.jit
def _packed_sums(address, pairs, TAPS: tl.constexpr):
    window, red = _load_window(address, 3 * TAPS), tl.zeros(address.shape, tl.int32)
    window += (red,)
    green, blue = red, red
    for pair in tl.static_range(len(pairs)):
        # The six bytes of two pixels start at byte 0 or 2 of a word. A digit picks a byte.
        low, high = window[6 * pair // 4], window[6 * pair // 4 + 1]
        start = tl.full((), 0x2222 * (pair % 2), tl.int32)
        reds_and_greens = _ptx(_PICK_BYTES, low, high, start + 0x4130)
        red = _ptx(_ADD_LOW_PAIR, pairs[pair], reds_and_greens, red)
        green = _ptx(_ADD_HIGH_PAIR, pairs[pair], reds_and_greens, green)
        blue = _ptx(_ADD_LOW_PAIR, pairs[pair], _ptx(_PICK_BYTES, low, high, start + 0x52), blue)
    return red, green, blue


@triton.jit
def _portable_sum(address, weights, STRIDE: tl.constexpr):
    pointer, total = address.to(tl.pointer_type(tl.uint8)), tl.zeros(address.shape, tl.int32)
    for tap in tl.static_range(len(weights)):
        total += tl.load(pointer + tap * STRIDE).to(tl.int32) * weights[tap]
    return total


@triton.jit
def _filtered_line(
    windows, line, weights, TAPS: tl.constexpr, PACKED: tl.constexpr, SM: tl.constexpr
):
    """The weighted sums of three channels, over each thread's window of a line of step 1."""
    addresses = moved(windows[0], times(line, windows[1]))
    if SM != 0 and PACKED:
        sums = _packed_sums(addresses[0], weights, TAPS)
    else:
        sums = ()
        for k in tl.static_range(3):
            if SM:
                sums += (_planar_sum(addresses[k], weights, TAPS),)
            else:
                sums += (_portable_sum(addresses[k], weights, 3 if PACKED else 1),)
    return sums[0].to(tl.float32), sums[1].to(tl.float32), sums[2].to(tl.float32)


@triton.jit
def _windows(words, row, frame, channel, first, TAPS: tl.constexpr):
    """Where to load `TAPS` pixels of step 1 from `first` on, moved inside the source's line.

    Also gives the pixel of step 1 that comes first in memory, and the step to the next.
    """
    origin, direction = integer(row + X + ORIGIN), integer(row + X + DIRECTION)
    lowest = origin + tl.where(direction > 0, first, 1 - TAPS - first)
    pixel = (clamped(lowest, 0, integer(row + SOURCE_WIDTH) - TAPS) - origin) * direction
    planes, y_stride, x_stride = source_of(row, channel, UINT8)
    offset = frame_offset(frames_of(words, row, UINT8), frame) + pixel * x_stride
    return (moved(planes, offset), y_stride), pixel, direction


@triton.jit
def _scales(axis, filter):
    """Source pixels for each output pixel, and how much the filter is stretched."""
    length, resized = integer(axis + LENGTH), integer(axis + RESIZED)
    scale = tl.math.div_rn(length.to(tl.float32), resized.to(tl.float32))
    return scale, tl.where(filter >= BILINEAR_ANTIALIASED, tl.maximum(scale, 1.0), 1.0)


@triton.jit
def _weights_across(
    words, row, frame, channel, x, TAPS: tl.constexpr, CUBIC: tl.constexpr, SM: tl.constexpr
):
    """A resize's windows, its integer weights in the order of memory, and their sum."""
    filter, length = integer(row + FILTER), integer(row + X + LENGTH)
    scale, stretch = _scales(row + X, filter)
    centre = scale * (position(row + X, x).to(tl.float32) + 0.5)
    first = tl.floor(centre - (2 if CUBIC else 1) * stretch + 0.5).to(tl.int32)
    windows, pixel, direction = _windows(words, row, frame, channel, first, TAPS)
    low, high = tl.maximum(first, 0), tl.minimum(first + TAPS, length)
    centre, zoom = centre - 0.5, reciprocal(stretch, SM)
    sharpness = tl.where(filter == BICUBIC, -0.75, -0.5)
    if CUBIC:
        # Plain bicubic repeats the edge pixel. The other filters drop what is outside.
        repeats, beyond = tl.where(filter == BICUBIC, 1.0, 0.0), length.to(tl.float32) - centre
        before = filter_weight(centre + 1, -0.75, True) + filter_weight(centre + 2, -0.75, True)
        after = filter_weight(beyond, -0.75, True) + filter_weight(beyond + 1, -0.75, True)

    weights, total = (), tl.zeros_like(x)
    for _ in tl.static_range(TAPS):
        weight = filter_weight((pixel.to(tl.float32) - centre) * zoom, sharpness, CUBIC)
        if CUBIC:
            weight += tl.where(pixel == 0, before * repeats, 0.0)
            weight += tl.where(pixel == length - 1, after * repeats, 0.0)
        bits = tl.fma(weight, WEIGHT_ONE * 1.0, ROUNDER).to(tl.int32, bitcast=True)
        whole = tl.where((pixel >= low) & (pixel < high), bits << 16 >> 16, 0)
        weights += (whole,)
        total += whole
        pixel += direction
    return windows, _paired(weights, SM), total.to(tl.float32)


@triton.jit
def _weights_between(fraction, sharpness, CUBIC: tl.constexpr):
    """The weights of the 2 or 4 samples round a point that lies `fraction` past the middle one."""
    rest = 1 - fraction
    if CUBIC:
        outer = sharpness * fraction * rest
        inner = tl.fma(tl.fma(sharpness + 2, fraction, -3 - sharpness) * fraction, fraction, 1.0)
        weights = outer * rest, inner, 1 - outer - inner, outer * fraction
    else:
        weights = rest, fraction
    return weights


@triton.jit
def _added(sums, values, weights):
    """Each weight times the three values, added to its own three sums."""
    result = ()
    for k in tl.static_range(len(sums)):
        result += (tl.fma(values[k % 3], weights[k // 3], sums[k]),)
    return result


@triton.jit
def _store_levels(addresses, ending, sums, norm, CUBIC: tl.constexpr, SM: tl.constexpr):
    levels = ()
    for k in tl.static_range(3):
        level = tl.fma(sums[k], norm, ROUNDER) - ROUNDER
        levels += (saturated(level, 255.0) if CUBIC else level,)
    store(addresses, ending, levels, SM)


@triton.jit
def _shrink_down(
    row, across, walk, scale,
    TAPS: tl.constexpr, CUBIC: tl.constexpr, PACKED: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """With antialiasing, a source line belongs to 2 or 4 output lines, whose sums are held."""
    HELD: tl.constexpr = 4 if CUBIC else 2
    windows, weights, total_across = across
    low, high, addresses, y_stride, ending = walk
    length, zoom = integer(row + Y + LENGTH), reciprocal(scale, SM)
    sums, totals = zeros(total_across, 3 * HELD), zeros(scale, HELD)
    # Output line y needs the source up to the centre of line y + HELD / 2.
    line = tl.maximum(tl.floor((low - HELD / 2 + 0.5) * scale + 0.5).to(tl.int32), 0)
    for y in range(low - HELD + 1, high):
        edge = (y + (HELD / 2 + 0.5)) * scale + 0.5
        # How far the next source line is past the centre before that one, in output lines.
        fraction = tl.fma(line + 1 - edge, zoom, 1.0)
        end = tl.minimum(tl.floor(edge).to(tl.int32), length)
        while line < end:
            shares = _weights_between(fraction, -0.5, CUBIC)
            sums = _added(sums, _filtered_line(windows, line, weights, TAPS, PACKED, SM), shares)
            added = ()
            for k in tl.static_range(HELD):
                added += (totals[k] + shares[k],)
            totals, line, fraction = added, line + 1, fraction + zoom
        if y >= low:
            norm = reciprocal(totals[0] * total_across, SM)
            _store_levels(addresses, ending, sums, norm, CUBIC, SM)
            addresses = moved(addresses, y_stride)
        sums, totals = sums[3:] + zeros(total_across, 3), totals[1:] + zeros(scale, 1)


@triton.jit
def _interpolate_down(
    row, across, walk, scale,
    TAPS: tl.constexpr, CUBIC: tl.constexpr, PACKED: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """Otherwise an output line needs 2 or 4 source lines, and the latest of those are held."""
    HELD: tl.constexpr = 4 if CUBIC else 2
    windows, weights, total_across = across
    low, high, addresses, y_stride, ending = walk
    length, is_plain = integer(row + Y + LENGTH), integer(row + FILTER) == BICUBIC
    first_line, last_line = readable(row + Y, row + SOURCE_HEIGHT)
    held, line = zeros(total_across, 3 * HELD), tl.full((), -HELD, tl.int32)
    for y in range(low, high):
        point = (y + 0.5) * scale - 0.5
        first = tl.floor(point).to(tl.int32) - (HELD // 2 - 1)
        line = tl.maximum(line, first)
        while line < first + HELD:
            nearest = clamped(line, first_line, last_line)
            held = held[3:] + _filtered_line(windows, nearest, weights, TAPS, PACKED, SM)
            line += 1
        shares = _weights_between(point - tl.floor(point), tl.where(is_plain, -0.75, -0.5), CUBIC)
        total = 1.0
        if CUBIC:
            total, counted = 0.0, ()
            for k in tl.static_range(HELD):
                is_inside = (first + k >= 0) & (first + k < length)
                counted += (tl.where(is_inside | is_plain, shares[k], 0.0),)
                total += counted[k]
            shares = counted
        sums = zeros(total_across, 3)
        for k in tl.static_range(HELD):
            sums = _added(sums, held[3 * k : 3 * k + 3], (shares[k],))
        _store_levels(addresses, ending, sums, reciprocal(total * total_across, SM), CUBIC, SM)
        addresses = moved(addresses, y_stride)


@launched
def stream_resample(
    words, statistics, totals, rows_at, across, down, lines,
    TAPS: tl.constexpr, CUBIC: tl.constexpr, PACKED: tl.constexpr, FRAMES: tl.constexpr,
    SM: tl.constexpr,
):  # fmt: skip
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, lines, FRAMES)
    if not exists:
        return
    frame, x = tile_indices(row, frame, integer(row + FRAME_COUNT), left, FRAMES)
    filter_across = _weights_across(words, row, frame, channel, x, TAPS, CUBIC, SM)
    walk = walk_of(words, row, frame, channel, top, lines, x)
    scale, stretch = _scales(row + Y, integer(row + FILTER))
    if stretch > 1:
        _shrink_down(row, filter_across, walk, scale, TAPS, CUBIC, PACKED, SM)
    else:
        _interpolate_down(row, filter_across, walk, scale, TAPS, CUBIC, PACKED, SM)


@triton.jit
def _blur_weight(table, distance, RADIUS: tl.constexpr):
    return integer(table + tl.minimum(distance.to(tl.uint32), RADIUS + 1))


@launched
def stream_blur(
    words, statistics, totals, rows_at, across, down, lines,
    TAPS: tl.constexpr, PACKED: tl.constexpr, FRAMES: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """Holds the sums of the output lines that are under way. holes.py makes its parameters."""
    row, frame, channel, top, left, exists = find_tile(words, rows_at, across, down, lines, FRAMES)
    if not exists:
        return
    RADIUS: tl.constexpr = TAPS // 2
    frame, x = tile_indices(row, frame, integer(row + FRAME_COUNT), left, FRAMES)
    table, centre = operands_of(words, row + PARAMETERS_AT), position(row + X, x)
    windows, pixel, direction = _windows(words, row, frame, channel, centre - RADIUS, TAPS)
    last, weights = integer(row + X + LENGTH) - 1, ()
    for _ in tl.static_range(TAPS):
        # A pixel also gets the weights of its mirror images beyond the two edges.
        weight = _blur_weight(table, tl.abs(pixel - centre), RADIUS)
        weight += _blur_weight(table, tl.where(pixel > 0, pixel + centre, TAPS), RADIUS)
        mirrored = tl.where(pixel < last, 2 * last - pixel - centre, TAPS)
        weight += _blur_weight(table, mirrored, RADIUS)
        weights += (tl.where((pixel >= 0) & (pixel <= last), weight, 0),)
        pixel += direction
    weights, weights_down = _paired(weights, SM), (tl.load(table + HALF_FILTER_WORDS),)
    for k in tl.static_range(1, RADIUS + 1):
        twin = (tl.load(table + (HALF_FILTER_WORDS + k)),)
        weights_down = twin + weights_down + twin

    low, high, addresses, y_stride, ending = walk_of(words, row, frame, channel, top, lines, x)
    first_line, last_line = readable(row + Y, row + SOURCE_HEIGHT)
    bottom = integer(row + Y + LENGTH) - 1
    sums = zeros(x, 3 * TAPS)
    for y in range(low - 2 * RADIUS, high):
        line = tl.abs(y + RADIUS)
        line = clamped(tl.minimum(line, 2 * bottom - line), first_line, last_line)
        values = _filtered_line(windows, line, weights, TAPS, PACKED, SM)
        sums = _added(sums[3:] + zeros(x, 3), values, weights_down)
        # Put off into the branch, the first sums would keep all others from moving up in place.
        a, b = nearest_whole_now(sums[0], SM), nearest_whole_now(sums[1], SM)
        c = nearest_whole_now(sums[2], SM)
        if y >= low:
            store(addresses, ending, (a, b, c), SM)
            addresses = moved(addresses, y_stride)
