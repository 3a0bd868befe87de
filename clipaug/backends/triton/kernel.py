"""The resampling kernel. Each program makes one tile of three channels of one frame."""

# Triton reads parameter annotations, and tensors inside a kernel have no useful Python type.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl

from clipaug.backends.table import FIELDS
from clipaug.plan.axis import Axis, Border, Filter
from clipaug.plan.program import Opcode
from clipaug.plan.spec import DTYPES

CHANNELS = tl.constexpr(3)

_ROW_WORDS = tl.constexpr(len(FIELDS))
_SOURCE, _TARGET, _Y, _X = (
    tl.constexpr(FIELDS.index(name))
    for name in ("source_address", "target_address", "y_origin", "x_origin")
)
_FRAMES, _OFFSETS_AT, _CHANNELS, _FILTER, _BORDER, _PROGRAM_AT = (
    tl.constexpr(FIELDS.index(name))
    for name in ("frames", "offsets_at", "channels", "filter", "border", "program_at")
)
_FRAME_STRIDE, _CHANNEL_STRIDE, _Y_STRIDE, _X_STRIDE = (
    tl.constexpr(FIELDS.index(f"source_{name}_stride") - FIELDS.index("source_address"))
    for name in ("frame", "channel", "y", "x")
)
_ORIGIN, _DIRECTION, _LENGTH, _RESIZED, _START, _STEP, _KEPT, _OFFSET, _SIZE = (
    tl.constexpr(index) for index in range(len(Axis._fields))
)
_UINT8, _UINT16, _FLOAT16, _BFLOAT16 = (
    tl.constexpr(DTYPES.index(dtype))
    for dtype in (torch.uint8, torch.uint16, torch.float16, torch.bfloat16)
)
_NEAREST, _BILINEAR, _BICUBIC, _BILINEAR_ANTIALIASED, _BICUBIC_ANTIALIASED = (
    tl.constexpr(Filter[name].value)
    for name in ("NEAREST", "BILINEAR", "BICUBIC", "BILINEAR_ANTIALIASED", "BICUBIC_ANTIALIASED")
)
_CONSTANT, _REFLECT, _SYMMETRIC = (
    tl.constexpr(Border[name].value) for name in ("CONSTANT", "REFLECT", "SYMMETRIC")
)
_ROUND, _TRUNCATE, _AFFINE = (
    tl.constexpr(Opcode[name].value) for name in ("ROUND", "TRUNCATE", "AFFINE")
)


@triton.jit
def _small(word):
    return tl.load(word).to(tl.int32)


@triton.jit
def _real(word, present):
    return tl.load(word, mask=present, other=0).to(tl.float64, bitcast=True).to(tl.float32)


@triton.jit
def _pointer(address, DTYPE: tl.constexpr):
    if DTYPE == _UINT8:
        pointer = address.to(tl.pointer_type(tl.uint8))
    elif (DTYPE == _UINT16) | (DTYPE == _BFLOAT16):
        pointer = address.to(tl.pointer_type(tl.uint16))
    elif DTYPE == _FLOAT16:
        pointer = address.to(tl.pointer_type(tl.float16))
    else:
        pointer = address.to(tl.pointer_type(tl.float32))
    return pointer


# bfloat16 is handled as bits, which Triton's interpreter and the GPU agree on.
@triton.jit
def _load(pointer, present, DTYPE: tl.constexpr):
    stored = tl.load(pointer, mask=present, other=0)
    if DTYPE == _BFLOAT16:
        value = (stored.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    else:
        value = stored.to(tl.float32)
    return value


@triton.jit
def _store(pointer, value, present, DTYPE: tl.constexpr):
    value = _rounded(value, DTYPE)
    if DTYPE == _BFLOAT16:
        tl.store(pointer, (value.to(tl.uint32, bitcast=True) >> 16).to(tl.uint16), mask=present)
    else:
        tl.store(pointer, value.to(pointer.dtype.element_ty), mask=present)


@triton.jit
def _saturated(value, most):
    """NaN becomes 0."""
    return tl.minimum(tl.where(value > 0, value, 0.0), most)


@triton.jit
def _rounded(value, DTYPE: tl.constexpr):
    """To the nearest value of a dtype, ties to even."""
    if DTYPE == _UINT8:
        # Adding 2^23 leaves no bits for a fraction.
        value = _saturated(value, 255.0) + 8388608.0 - 8388608.0
    elif DTYPE == _UINT16:
        value = _saturated(value, 65535.0) + 8388608.0 - 8388608.0
    elif DTYPE == _FLOAT16:
        value = value.to(tl.float16).to(tl.float32)
    elif DTYPE == _BFLOAT16:
        bits = value.to(tl.uint32, bitcast=True)
        bits = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16 << 16
        value = tl.where(value == value, bits.to(tl.float32, bitcast=True), value)
    return value


@triton.jit
def _folded(index, kept, border):
    repeats_edge = (border == _SYMMETRIC).to(tl.int32)
    period = tl.maximum(2 * (kept - 1 + repeats_edge), 1)
    # A mirrored border looks the same in both directions.
    phase = tl.where(index < 0, -index - repeats_edge, index) % period
    mirrored = tl.where(phase < kept, phase, period - phase - repeats_edge)
    return tl.where(border >= _REFLECT, mirrored, tl.minimum(tl.maximum(index, 0), kept - 1))


@triton.jit
def _taps(axis, out, filter, border):
    """For output pixels: is it picture, its first tap, its tap count, its centre, the zoom."""
    length, resized, kept = _small(axis + _LENGTH), _small(axis + _RESIZED), _small(axis + _KEPT)
    index = out - _small(axis + _OFFSET)
    inside = ((index >= 0) & (index < kept)) | (border != _CONSTANT)
    pixel = _small(axis + _START) + _small(axis + _STEP) * _folded(index, kept, border)

    scale = tl.math.div_rn(length.to(tl.float32), resized.to(tl.float32))
    centre = scale * (pixel.to(tl.float32) + tl.where(filter == _NEAREST, 0.0, 0.5))
    stretch = tl.where(filter >= _BILINEAR_ANTIALIASED, tl.maximum(scale, 1.0), 1.0)
    reach = tl.where((filter == _BICUBIC) | (filter == _BICUBIC_ANTIALIASED), 2.0, 1.0) * stretch
    first = tl.floor(centre - reach + 0.5).to(tl.int32)
    last = tl.ceil(centre + reach - 0.5).to(tl.int32) - 1
    # Plain bicubic repeats the edge pixel. The other filters drop what is outside.
    first = tl.where(filter == _BICUBIC, first, tl.maximum(first, 0))
    last = tl.where(filter == _BICUBIC, last, tl.minimum(last, length - 1))

    # A single tap at its own centre weighs exactly one.
    picks = (filter < _BILINEAR) | (length == resized)
    first = tl.where(picks, tl.minimum(centre.to(tl.int32), length - 1), first)
    count = tl.where(picks, 1, last - first + 1)
    centre = tl.where(picks, first.to(tl.float32) + 0.5, centre)
    count = tl.where(inside & (out < _small(axis + _SIZE)), count, 0)
    return inside, first, count, centre, tl.math.div_rn(1.0, stretch)


@triton.jit
def _weight(tap, centre, zoom, filter):
    d = tl.abs((tap.to(tl.float32) + 0.5 - centre) * zoom)
    if (filter == _BICUBIC) | (filter == _BICUBIC_ANTIALIASED):
        a = tl.where(filter == _BICUBIC, -0.75, -0.5)
        near = ((a + 2) * d - (a + 3)) * d * d + 1
        weight = tl.where(d < 1, near, a * (d - 1) * (d - 2) * (d - 2))
    else:
        weight = 1 - d
    return weight


@triton.jit
def _filtered(row, source, channels_left, y, x, SOURCE: tl.constexpr):
    """Three channels of a tile, and which of its pixels are picture and not constant border."""
    filter, border = _small(row + _FILTER), _small(row + _BORDER)
    inside_y, first_y, count_y, centre_y, zoom_y = _taps(row + _Y, y, filter, border)
    inside_x, first_x, count_x, centre_x, zoom_x = _taps(row + _X, x, filter, border)
    y_stride, x_stride = tl.load(row + _SOURCE + _Y_STRIDE), tl.load(row + _SOURCE + _X_STRIDE)
    source += tl.load(row + _Y + _ORIGIN) * y_stride + tl.load(row + _X + _ORIGIN) * x_stride
    y_stride *= tl.load(row + _Y + _DIRECTION)
    x_stride *= tl.load(row + _X + _DIRECTION)
    channel_stride = tl.load(row + _SOURCE + _CHANNEL_STRIDE)
    end_y, end_x = _small(row + _Y + _LENGTH) - 1, _small(row + _X + _LENGTH) - 1
    most_y, most_x = tl.max(count_y), tl.max(count_x)

    total_x = tl.zeros_like(centre_x)
    for kx in range(most_x):
        total_x += tl.where(kx < count_x, _weight(first_x + kx, centre_x, zoom_x, filter), 0.0)
    total_y = tl.zeros_like(centre_y)
    for ky in range(most_y):
        total_y += tl.where(ky < count_y, _weight(first_y + ky, centre_y, zoom_y, filter), 0.0)
    share_y = tl.math.div_rn(1.0, tl.where(count_y > 0, total_y, 1.0))
    share_x = tl.math.div_rn(1.0, tl.where(count_x > 0, total_x, 1.0))

    a = tl.zeros((y.shape[0], x.shape[1]), tl.float32)
    b, c = a, a
    # A thread holds several lines of one column, so the x weight is the cheap one to redo.
    for ky in range(most_y):
        weight_y = _weight(first_y + ky, centre_y, zoom_y, filter) * share_y
        line = source + tl.minimum(tl.maximum(first_y + ky, 0), end_y) * y_stride
        for kx in range(most_x):
            weight = weight_y * (_weight(first_x + kx, centre_x, zoom_x, filter) * share_x)
            pixel = line + tl.minimum(tl.maximum(first_x + kx, 0), end_x) * x_stride
            tap = (ky < count_y) & (kx < count_x)
            a = tl.fma(weight, _load(pixel, tap, SOURCE), a)
            b = tl.fma(weight, _load(pixel + channel_stride, tap & (channels_left > 1), SOURCE), b)
            pixel += 2 * channel_stride
            c = tl.fma(weight, _load(pixel, tap & (channels_left > 2), SOURCE), c)
    return _rounded(a, SOURCE), _rounded(b, SOURCE), _rounded(c, SOURCE), inside_y & inside_x


@triton.jit
def _instruction(opcode, operands, value, inside, channel, channels):
    present = channel < channels
    if opcode == _AFFINE:
        shift = _real(operands + channel, present)
        value = (value + shift) * _real(operands + channels + channel, present)
    elif opcode == _ROUND:
        if _real(operands, present) == _FLOAT16:
            value = _rounded(value, _FLOAT16)
        else:
            value = _rounded(value, _BFLOAT16)
    elif opcode == _TRUNCATE:
        value = tl.floor(_saturated(value, _real(operands, present)))
    else:
        value = tl.where(inside, value, _real(operands + channel, present))
    return value


@triton.jit(do_not_specialize=["rows_at", "frames", "groups", "down", "across"])
def resample(
    words,
    rows_at,
    frames,
    groups,
    down,
    across,
    SOURCE: tl.constexpr,
    TARGET: tl.constexpr,
    TILE_HEIGHT: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
):
    tile = tl.program_id(0)
    left = tile % across * TILE_WIDTH
    tile //= across
    top = tile % down * TILE_HEIGHT
    tile //= down
    channel = tile % groups * CHANNELS
    tile //= groups
    frame = tile % frames
    row = words + rows_at + (tile // frames).to(tl.int64) * _ROW_WORDS

    channels = _small(row + _CHANNELS)
    height, width = _small(row + _Y + _SIZE), _small(row + _X + _SIZE)
    # The grid is sized for the table's largest row.
    if (frame < _small(row + _FRAMES)) & (channel < channels) & (top < height) & (left < width):
        offsets_at = tl.load(row + _OFFSETS_AT)
        offset = tl.load(words + offsets_at + frame, mask=offsets_at >= 0, other=0)
        source = _pointer(tl.load(row + _SOURCE) + offset, SOURCE)
        source += frame * tl.load(row + _SOURCE + _FRAME_STRIDE)
        source += channel * tl.load(row + _SOURCE + _CHANNEL_STRIDE)
        y = top + tl.arange(0, TILE_HEIGHT)[:, None]
        x = left + tl.arange(0, TILE_WIDTH)[None, :]
        a, b, c, inside = _filtered(row, source, channels - channel, y, x, SOURCE)

        at = words + tl.load(row + _PROGRAM_AT) + 1
        for _ in range(_small(at - 1)):
            opcode = _small(at)
            a = _instruction(opcode, at + 2, a, inside, channel, channels)
            b = _instruction(opcode, at + 2, b, inside, channel + 1, channels)
            c = _instruction(opcode, at + 2, c, inside, channel + 2, channels)
            at += 2 + tl.load(at + 1)

        view = row + _TARGET
        channel_stride = tl.load(view + _CHANNEL_STRIDE)
        target = _pointer(tl.load(view), TARGET)
        target += frame * tl.load(view + _FRAME_STRIDE) + channel * channel_stride
        pixel = target + y * tl.load(view + _Y_STRIDE) + x * tl.load(view + _X_STRIDE)
        present = (y < height) & (x < width)
        _store(pixel, a, present, TARGET)
        _store(pixel + channel_stride, b, present & (channel + 1 < channels), TARGET)
        _store(pixel + 2 * channel_stride, c, present & (channel + 2 < channels), TARGET)
