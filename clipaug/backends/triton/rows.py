"""Finding a tile's row, and through the row its pixels, parameters and statistics."""

import triton
import triton.language as tl

from clipaug.backends.triton.schema import (
    CHANNEL_STRIDE,
    CHANNELS,
    DIRECTION,
    FRAME_STRIDE,
    FRAMES,
    GROUP,
    OFFSETS_AT,
    ORIGIN,
    PARAMETERS_AT,
    REFLECT,
    SIZE,
    SOURCE_CHANNELS,
    SOURCE_VIEW,
    START,
    STATISTICS_AT,
    STATISTICS_STRIDE,
    STEP,
    SYMMETRIC,
    TILE_HEIGHT,
    TILE_WIDTH,
    X_STRIDE,
    Y_STRIDE,
    X,
    Y,
)
from clipaug.backends.triton.values import load_group, pointer_to, small, whole


@triton.jit
def own_tile(frames, groups, down, across):
    """This program's row number, frame, first channel, top and left."""
    tile = tl.program_id(0)
    left = tile % across * TILE_WIDTH
    tile //= across
    top = tile % down * TILE_HEIGHT
    tile //= down
    channel = tile % groups * GROUP
    tile //= groups
    return (tile // frames).to(tl.int64), tile % frames, channel, top, left


@triton.jit
def has_tile(row, frame, channel, top, left, width):
    """The grid is sized for the table's largest row."""
    has_plane = (frame < small(row + FRAMES)) & (channel < small(row + CHANNELS))
    return has_plane & (top < small(row + Y + SIZE)) & (left < width)


@triton.jit
def tile_pixels(row, top, left, width):
    """A column of y, a line of x, and which pixels exist."""
    y = top + tl.arange(0, TILE_HEIGHT)[:, None]
    x = left + tl.arange(0, TILE_WIDTH)[None, :]
    return y, x, (y < small(row + Y + SIZE)) & (x < width)


@triton.jit
def parameters_of(words, row):
    return words + tl.load(row + PARAMETERS_AT) + 1


@triton.jit
def statistics_word(row, frame):
    return tl.load(row + STATISTICS_AT) + frame * tl.load(row + STATISTICS_STRIDE)


@triton.jit
def source_of(words, row, frame, channel, bytes_on, SOURCE: tl.constexpr):
    """Step 1 of the axes: its first pixel, y, x and channel strides, and the channels left."""
    view, offsets_at = row + SOURCE_VIEW, tl.load(row + OFFSETS_AT)
    offset = tl.load(words + offsets_at + frame, mask=offsets_at >= 0, other=0)
    y_stride, x_stride = tl.load(view + Y_STRIDE), tl.load(view + X_STRIDE)
    channel_stride = tl.load(view + CHANNEL_STRIDE)
    first = pointer_to(tl.load(view) + offset + bytes_on, SOURCE)
    first += frame * tl.load(view + FRAME_STRIDE) + channel * channel_stride
    first += tl.load(row + Y + ORIGIN) * y_stride + tl.load(row + X + ORIGIN) * x_stride
    y_stride *= tl.load(row + Y + DIRECTION)
    x_stride *= tl.load(row + X + DIRECTION)
    return first, y_stride, x_stride, channel_stride, small(row + SOURCE_CHANNELS) - channel


@triton.jit
def read(source, y, x, present, SOURCE: tl.constexpr):
    """Three channels at pixels of step 1."""
    first, y_stride, x_stride, channel_stride, channels_left = source
    pixel = first + y * y_stride + x * x_stride
    return load_group(pixel, channel_stride, channels_left, present, SOURCE)


@triton.jit
def position(axis, kept_pixel):
    """From step 3 to step 2. With no border, step 3 is the output."""
    return small(axis + START) + small(axis + STEP) * kept_pixel


@triton.jit
def in_box(box, y, x):
    return (y >= whole(box)) & (y < whole(box + 1)) & ((x >= whole(box + 2)) & (x < whole(box + 3)))


@triton.jit
def folded(index, kept, border):
    repeats_edge = tl.where(border == SYMMETRIC, 1, 0)
    period = tl.maximum(2 * (kept - 1 + repeats_edge), 1)
    # A mirrored border looks the same in both directions.
    phase = tl.where(index < 0, -index - repeats_edge, index) % period
    mirrored = tl.where(phase < kept, phase, period - phase - repeats_edge)
    return tl.where(border >= REFLECT, mirrored, tl.minimum(tl.maximum(index, 0), kept - 1))
