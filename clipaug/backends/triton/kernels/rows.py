"""Finding a block's row, and through the row its pixels. Addresses are int64, in bytes."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.schema import (
    BFLOAT16,
    CHANNEL_STRIDE,
    CHANNELS,
    COLUMNS,
    DIRECTION,
    FLOAT16,
    FLOAT32,
    FRAME_STRIDE,
    FRAMES,
    GROUP,
    INT16,
    LENGTH,
    OFFSETS_AT,
    ORIGIN,
    PROGRAM_AT,
    REFLECT,
    ROW_WORDS,
    SIZE,
    SOURCE_CHANNELS,
    SOURCE_VIEW,
    START,
    STEP,
    SYMMETRIC,
    TARGET_VIEW,
    UINT8,
    UINT16,
    VIEW_DTYPE,
    X_STRIDE,
    Y_STRIDE,
    X,
    Y,
)
from clipaug.backends.triton.kernels.values import (
    ROUNDER,
    as_bfloat16,
    load_byte,
    rounded_to_16_bits,
)

# Triton would otherwise compile anew for a number that is 1 or a multiple of 16.
launched = triton.jit(do_not_specialize=["rows_at", "across", "down", "lines"])


@triton.jit
def integer(pointer):
    """An int32 operand, or the low half of a row's field."""
    return tl.load(pointer.to(tl.pointer_type(tl.int32)))


@triton.jit
def operands_of(words, field):
    """The program or the parameters that a field points to."""
    return (words + tl.load(field)).to(tl.pointer_type(tl.float32))


@triton.jit
def row_of(words, rows_at):
    return words + (rows_at + tl.program_id(2) * ROW_WORDS)


@triton.jit
def find_tile(words, rows_at, across, down, lines, FRAMES_EACH: tl.constexpr):
    """This block's row, its first frame, channel, line and column, and whether those exist."""
    row = row_of(words, rows_at)
    tile, across, down = tl.program_id(0).to(tl.uint32), across.to(tl.uint32), down.to(tl.uint32)
    left = (tile % across).to(tl.int32) * COLUMNS
    top = (tile // across % down).to(tl.int32) * lines
    frame = (tile // across // down).to(tl.int32) * FRAMES_EACH
    channel = tl.program_id(1) * GROUP
    has_plane = (frame < integer(row + FRAMES)) & (channel < integer(row + CHANNELS))
    exists = has_plane & (top < integer(row + Y + SIZE)) & (left < integer(row + X + SIZE))
    return row, frame, channel, top, left, exists


@triton.jit
def tile_indices(row, first, end, left, DEPTH: tl.constexpr):
    """`DEPTH` lines or frames from `first` on, and the columns, for each element of a tile.

    Elements past `end` or past the right edge repeat the last one's work, and so need no mask.
    """
    element = tl.arange(0, DEPTH * COLUMNS)
    x = tl.minimum(left + element % COLUMNS, integer(row + X + SIZE) - 1)
    return tl.minimum(first + element // COLUMNS, end - 1), x


@triton.jit
def position(axis, kept_pixel):
    """From step 3 of an axis to step 2. With no border, step 3 is the output."""
    return integer(axis + START) + integer(axis + STEP) * kept_pixel


@triton.jit
def walk_of(words, row, frame, channel, top, lines, x):
    """The lines [low, high) of step 2 that a block makes, and where and how to store them.

    A walk goes down step 2 even under a flip, so that a flip changes no sum.
    """
    start, step, size = integer(row + Y + START), integer(row + Y + STEP), integer(row + Y + SIZE)
    lowest = tl.where(step > 0, start, start - size + 1)
    low, high = lowest + top, lowest + tl.minimum(top + lines, size)
    addresses, _, y_stride, ending = target_of(words, row, frame, channel, (low - start) * step, x)
    return low, high, addresses, y_stride * step, ending


@triton.jit
def readable(axis, source_size):
    """The first and last pixel of step 1 that exist. An earlier stage may have made only some."""
    origin, size = integer(axis + ORIGIN), integer(source_size)
    low = tl.where(integer(axis + DIRECTION) > 0, -origin, origin - size + 1)
    return tl.maximum(low, 0), tl.minimum(low + size, integer(axis + LENGTH)) - 1


@triton.jit
def clamped(index, low, high):
    return tl.minimum(tl.maximum(index, low), high)


@triton.jit
def folded(index, kept, border):
    """The pixel of `range(kept)` that a border shows. A constant border is filled in later."""
    if border >= REFLECT:
        repeats_edge = tl.where(border == SYMMETRIC, 1, 0)
        period = tl.maximum(2 * (kept - 1 + repeats_edge), 1)
        # A mirrored border looks the same in both directions.
        phase = tl.maximum(index, -index - repeats_edge).to(tl.uint32) % period.to(tl.uint32)
        index = tl.minimum(phase.to(tl.int32), period - phase.to(tl.int32) - repeats_edge)
    return clamped(index, 0, kept - 1)


@triton.jit
def in_box(box, y, x):
    has_column = (x >= integer(box + 2)) & (x < integer(box + 3))
    return has_column & (y >= integer(box)) & (y < integer(box + 1))


@triton.jit
def itemsize_log2(dtype):
    return (dtype + 3) >> 2


@triton.jit
def frames_of(words, row, SOURCE: tl.constexpr):
    """What `frame_offset` needs: a table of offsets, whether there is one, and the stride."""
    offsets_at = integer(row + OFFSETS_AT)
    stride = tl.load(row + SOURCE_VIEW + FRAME_STRIDE) << itemsize_log2(SOURCE)
    return words + offsets_at, offsets_at >= 0, stride


@triton.jit
def frame_offset(frames, frame):
    """How far a source frame lies from the addresses of `source_of`."""
    offsets, has_offsets, stride = frames
    return tl.load(offsets + frame, mask=has_offsets, other=0) + frame * stride


@triton.jit
def _three_channels(address, channel, stride, channels):
    """The addresses of a group. The last channel stands in for any that are lacking."""
    a = address + channel * stride
    b = a + tl.where(channel + 1 < channels, stride, 0)
    return a, b, b + tl.where(channel + 2 < channels, stride, 0)


@triton.jit
def times(index, stride):
    """For an index that is not negative, which makes the 64-bit product half the work."""
    return index.to(tl.uint32).to(tl.int64) * stride


@triton.jit
def moved(addresses, by):
    return addresses[0] + by, addresses[1] + by, addresses[2] + by


@triton.jit
def source_of(row, channel, SOURCE: tl.constexpr):
    """Step 1 of the axes: the addresses of three channels' first pixels, and y and x strides."""
    view, shift = row + SOURCE_VIEW, itemsize_log2(SOURCE)
    y_stride, x_stride = tl.load(view + Y_STRIDE) << shift, tl.load(view + X_STRIDE) << shift
    first = tl.load(view) + tl.load(row + Y + ORIGIN) * y_stride
    first += tl.load(row + X + ORIGIN) * x_stride
    channel_stride = tl.load(view + CHANNEL_STRIDE) << shift
    planes = _three_channels(first, channel, channel_stride, integer(row + SOURCE_CHANNELS))
    return planes, y_stride * tl.load(row + Y + DIRECTION), x_stride * tl.load(row + X + DIRECTION)


@triton.jit
def load(address, elements, DTYPE: tl.constexpr, SM: tl.constexpr):
    """As float32, from so many `elements` past an address."""
    if DTYPE == UINT8:
        value = load_byte(address.to(tl.pointer_type(tl.uint8)) + elements, SM)
    elif DTYPE == UINT16:
        value = tl.load(address.to(tl.pointer_type(tl.uint16)) + elements)
    elif DTYPE == INT16:
        value = tl.load(address.to(tl.pointer_type(tl.int16)) + elements)
    elif DTYPE == BFLOAT16:
        bits = tl.load(address.to(tl.pointer_type(tl.uint16)) + elements).to(tl.uint32)
        value = (bits << 16).to(tl.float32, bitcast=True)
    elif DTYPE == FLOAT16:
        value = tl.load(address.to(tl.pointer_type(tl.float16)) + elements)
    else:
        value = tl.load(address.to(tl.pointer_type(tl.float32)) + elements)
    return value.to(tl.float32)


@triton.jit
def load_three(addresses, elements, DTYPE: tl.constexpr, SM: tl.constexpr):
    a, b = load(addresses[0], elements, DTYPE, SM), load(addresses[1], elements, DTYPE, SM)
    return a, b, load(addresses[2], elements, DTYPE, SM)


@triton.jit
def read(source, offset, y, x, SOURCE: tl.constexpr, SM: tl.constexpr):
    """Three channels at pixels of step 1, in the frame that lies at `offset`."""
    planes, y_stride, x_stride = source
    pixel = times(x, x_stride) + times(y, y_stride)
    return load_three(moved(moved(planes, offset), pixel), 0, SOURCE, SM)


@triton.jit
def target_of(words, row, frame, channel, y, x):
    """The addresses of three channels of output pixels, frame and y strides, and the ending."""
    view = row + TARGET_VIEW
    dtype = integer(view + VIEW_DTYPE)
    shift = itemsize_log2(dtype)
    frame_stride, y_stride = (
        tl.load(view + FRAME_STRIDE) << shift,
        tl.load(view + Y_STRIDE) << shift,
    )
    pixel = tl.load(view) + frame * frame_stride + x * (tl.load(view + X_STRIDE) << shift)
    channel_stride = tl.load(view + CHANNEL_STRIDE) << shift
    addresses = _three_channels(pixel, channel, channel_stride, integer(row + CHANNELS))
    program = operands_of(words, row + PROGRAM_AT)
    shifts = tl.load(program + 2), tl.load(program + 3), tl.load(program + 4)
    factors = tl.load(program + 5), tl.load(program + 6), tl.load(program + 7)
    ending = dtype, integer(program) != 0, tl.load(program + 1), shifts, factors
    return moved(addresses, y * y_stride), frame_stride, y_stride, ending


@triton.jit
def _bits(value):
    return value.to(tl.int32, bitcast=True)


@triton.jit
def _float16_bits(value):
    return value.to(tl.float16).to(tl.uint16, bitcast=True).to(tl.int32)


@triton.jit
def _normalized(a, b, c, shifts, factors):
    return (a + shifts[0]) * factors[0], (b + shifts[1]) * factors[1], (c + shifts[2]) * factors[2]


@triton.jit
def finished(ending, values, SM: tl.constexpr):
    """Runs the program's ending, and gives int32s whose low bits are to be stored.

    For an integer dtype, the scaled values must be in its range.
    """
    dtype, rounds, scale, shifts, factors = ending
    a, b, c = values
    if dtype == FLOAT32:
        a, b, c = _normalized(a * scale, b * scale, c * scale, shifts, factors)
        p, q, r = _bits(a), _bits(b), _bits(c)
    elif dtype <= INT16:
        p, q = _bits(tl.fma(a, scale, ROUNDER)), _bits(tl.fma(b, scale, ROUNDER))
        r = _bits(tl.fma(c, scale, ROUNDER))
    else:
        a, b, c = a * scale, b * scale, c * scale
        if rounds:
            a, b, c = rounded_to_16_bits(a, b, c, dtype, SM)
        a, b, c = _normalized(a, b, c, shifts, factors)
        if dtype == FLOAT16:
            p, q, r = _float16_bits(a), _float16_bits(b), _float16_bits(c)
        else:
            p, q = _bits(as_bfloat16(a, SM)) >> 16, _bits(as_bfloat16(b, SM)) >> 16
            r = _bits(as_bfloat16(c, SM)) >> 16
    return p, q, r


@triton.jit
def _put(addresses, elements, bits, TYPE: tl.constexpr):
    """Backwards, so that a channel overwrites those that it stands in for."""
    for k in tl.static_range(2, -1, -1):
        tl.store(addresses[k].to(tl.pointer_type(TYPE)) + elements, bits[k].to(TYPE))


@triton.jit
def put(addresses, elements, dtype, bits):
    """Stores what is `finished`, so many `elements` on from three channels' addresses."""
    if dtype == FLOAT32:
        _put(addresses, elements, bits, tl.int32)
    elif dtype == UINT8:
        _put(addresses, elements, bits, tl.int8)
    else:
        _put(addresses, elements, bits, tl.int16)


@triton.jit
def store(addresses, ending, values, SM: tl.constexpr):
    put(addresses, 0, ending[0], finished(ending, values, SM))
