"""What is launched. Each program takes one tile of three channels of one frame.

All take the same arguments: the uploaded `words`, the `floats` and `totals` that `launches.py`
describes, and a `Launch`'s numbers. None of these is specialised on, so no size compiles anything.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.mix import mixed
from clipaug.backends.triton.neighbours import (
    convolved_across,
    convolved_down,
    halfway_of,
    halfway_width,
    sharpened,
)
from clipaug.backends.triton.pointwise import run_program
from clipaug.backends.triton.reductions import accumulate, finish
from clipaug.backends.triton.resample import resampled
from clipaug.backends.triton.rows import (
    has_tile,
    own_tile,
    parameters_of,
    position,
    read,
    source_of,
    tile_pixels,
)
from clipaug.backends.triton.schema import (
    CHANNEL_STRIDE,
    CHANNELS,
    CONVOLVE,
    FLOAT32,
    FRAME_STRIDE,
    GROUP,
    MIX,
    PARTNER_OFFSET,
    RESAMPLE,
    ROW_WORDS,
    SHARPEN,
    SIZE,
    TARGET_VIEW,
    VIEW_DTYPE,
    WARP,
    X_STRIDE,
    Y_STRIDE,
    X,
    Y,
)
from clipaug.backends.triton.values import pointer_to, rounded, small, store_group
from clipaug.backends.triton.warp import warped

_launched = triton.jit(
    do_not_specialize=["rows_at", "places_at", "frames", "groups", "down", "across"]
)


@triton.jit
def _store_tile(row, frame, channel, y, x, present, a, b, c):
    """One branch for a whole tile saves compiling each kernel for five target dtypes."""
    view, channels_left = row + TARGET_VIEW, small(row + CHANNELS) - channel
    dtype, channel_stride = small(view + VIEW_DTYPE), tl.load(view + CHANNEL_STRIDE)
    offset = frame * tl.load(view + FRAME_STRIDE) + channel * channel_stride
    offsets = offset + y * tl.load(view + Y_STRIDE) + x * tl.load(view + X_STRIDE)
    for code in tl.static_range(FLOAT32 + 1):
        if dtype == code:
            pixel = pointer_to(tl.load(view), code) + offsets
            store_group(pixel, channel_stride, channels_left, present, a, b, c, code)


@_launched
def write(
    words, floats, totals, rows_at, places_at, frames, groups, down, across,
    SOURCE: tl.constexpr, KERNEL: tl.constexpr,
):  # fmt: skip
    number, frame, channel, top, left = own_tile(frames, groups, down, across)
    row = words + rows_at + number * ROW_WORDS
    width = small(row + X + SIZE)
    if has_tile(row, frame, channel, top, left, width):
        y, x, present = tile_pixels(row, top, left, width)
        parameters = parameters_of(words, row)
        source = source_of(words, row, frame, channel, 0, SOURCE)
        if KERNEL == RESAMPLE:
            a, b, c = resampled(row, source, y, x, SOURCE)
        elif KERNEL == WARP:
            a, b, c = warped(row, parameters, source, channel, y, x, present, SOURCE)
        elif KERNEL == CONVOLVE:
            start = floats + tl.load(words + places_at + number)
            halfway = halfway_of(row, parameters, start, frame, channel)
            a, b, c = convolved_across(parameters, halfway, y, x, present)
        elif KERNEL == SHARPEN:
            a, b, c = sharpened(row, parameters, source, y, x, present, SOURCE)
        elif KERNEL == MIX:
            partner = source_of(words, row, frame, channel, tl.load(row + PARTNER_OFFSET), SOURCE)
            a, b, c = mixed(row, parameters, source, partner, y, x, present, SOURCE)
        a, b, c = rounded(a, SOURCE), rounded(b, SOURCE), rounded(c, SOURCE)
        a, b, c = run_program(words, floats, row, frame, channel, y, x, a, b, c)
        _store_tile(row, frame, channel, y, x, present, a, b, c)


@_launched
def convolve_down(
    words, floats, totals, rows_at, places_at, frames, groups, down, across, SOURCE: tl.constexpr
):
    number, frame, channel, top, left = own_tile(frames, groups, down, across)
    row = words + rows_at + number * ROW_WORDS
    parameters = parameters_of(words, row)
    width = halfway_width(row, parameters)
    # The program may make three channels of one, but never a second group.
    if has_tile(row, frame, channel, top, left, width):
        y, x, present = tile_pixels(row, top, left, width)
        source = source_of(words, row, frame, channel, 0, SOURCE)
        a, b, c = convolved_down(row, parameters, source, y, x, present, SOURCE)
        start = floats + tl.load(words + places_at + number)
        first, line, _, plane, channels_left = halfway_of(row, parameters, start, frame, channel)
        store_group(first + y * line + x, plane, channels_left, present, a, b, c, FLOAT32)


@_launched
def add_to_totals(
    words, floats, totals, rows_at, places_at, frames, groups, down, across, SOURCE: tl.constexpr
):
    number, frame, channel, top, left = own_tile(frames, groups, down, across)
    row = words + rows_at + number * ROW_WORDS
    width = small(row + X + SIZE)
    if has_tile(row, frame, channel, top, left, width):
        y, x, present = tile_pixels(row, top, left, width)
        source = source_of(words, row, frame, channel, 0, SOURCE)
        a, b, c = read(source, position(row + Y, y), position(row + X, x), present, SOURCE)
        a, b, c = run_program(words, floats, row, frame, channel, y, x, a, b, c)
        parameters = parameters_of(words, row)
        for at in range(tl.minimum(small(row + CHANNELS) - channel, GROUP)):
            value = tl.where(at == 0, a, tl.where(at == 1, b, c))
            accumulate(totals, row, parameters, frame, channel + at, value, present)


@_launched
def finish_statistics(words, floats, totals, rows_at, places_at, frames, groups, down, across):
    number, frame, channel, top, left = own_tile(frames, groups, down, across)
    row = words + rows_at + number * ROW_WORDS
    if has_tile(row, frame, channel, top, left, 1):
        parameters = parameters_of(words, row)
        for at in range(tl.minimum(small(row + CHANNELS) - channel, GROUP)):
            finish(floats, totals, row, parameters, frame, channel + at)
