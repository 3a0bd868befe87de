"""Reading words, and loading, rounding and storing pixels of each dtype."""

import triton
import triton.language as tl

from clipaug.backends.triton.schema import BFLOAT16, FLOAT16, UINT8, UINT16


@triton.jit
def small(word):
    return tl.load(word).to(tl.int32)


@triton.jit
def double(word):
    return tl.load(word).to(tl.float64, bitcast=True)


@triton.jit
def real(word):
    return tl.load(word).to(tl.float64, bitcast=True).to(tl.float32)


@triton.jit
def whole(word):
    """A double that holds a small integer."""
    return tl.load(word).to(tl.float64, bitcast=True).to(tl.int32)


@triton.jit
def complement(word):
    """One minus a double, rounded once as in the torch backend."""
    return (1 - double(word)).to(tl.float32)


@triton.jit
def pointer_to(address, DTYPE: tl.constexpr):
    if DTYPE == UINT8:
        pointer = address.to(tl.pointer_type(tl.uint8))
    elif (DTYPE == UINT16) | (DTYPE == BFLOAT16):
        pointer = address.to(tl.pointer_type(tl.uint16))
    elif DTYPE == FLOAT16:
        pointer = address.to(tl.pointer_type(tl.float16))
    else:
        pointer = address.to(tl.pointer_type(tl.float32))
    return pointer


# bfloat16 is handled as bits, which Triton's interpreter and the GPU agree on.
@triton.jit
def load_group(pixel, channel_stride, channels_left, present, DTYPE: tl.constexpr):
    """Three channels in float32. What is not present is 0."""
    a = tl.load(pixel, mask=present, other=0)
    b = tl.load(pixel + channel_stride, mask=present & (channels_left > 1), other=0)
    c = tl.load(pixel + 2 * channel_stride, mask=present & (channels_left > 2), other=0)
    if DTYPE == BFLOAT16:
        a = (a.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
        b = (b.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
        c = (c.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    return a.to(tl.float32), b.to(tl.float32), c.to(tl.float32)


@triton.jit
def _store(pixel, value, present, DTYPE: tl.constexpr):
    value = rounded(value, DTYPE)
    if DTYPE == BFLOAT16:
        tl.store(pixel, (value.to(tl.uint32, bitcast=True) >> 16).to(tl.uint16), mask=present)
    else:
        tl.store(pixel, value.to(pixel.dtype.element_ty), mask=present)


@triton.jit
def store_group(pixel, channel_stride, channels_left, present, a, b, c, DTYPE: tl.constexpr):
    _store(pixel, a, present, DTYPE)
    _store(pixel + channel_stride, b, present & (channels_left > 1), DTYPE)
    _store(pixel + 2 * channel_stride, c, present & (channels_left > 2), DTYPE)


@triton.jit
def saturated(value, most):
    """NaN becomes 0."""
    return tl.minimum(tl.where(value > 0, value, 0.0), most)


@triton.jit
def nearest_whole(value):
    """Ties to even, below 2^22 in size. Adding 1.5 * 2^23 leaves no bits for a fraction."""
    return value + 12582912.0 - 12582912.0


@triton.jit
def rounded(value, DTYPE: tl.constexpr):
    """To the nearest value of a dtype, ties to even."""
    if DTYPE == UINT8:
        value = nearest_whole(saturated(value, 255.0))
    elif DTYPE == UINT16:
        value = nearest_whole(saturated(value, 65535.0))
    elif DTYPE == FLOAT16:
        value = value.to(tl.float16).to(tl.float32)
    elif DTYPE == BFLOAT16:
        bits = value.to(tl.uint32, bitcast=True)
        bits = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16 << 16
        value = tl.where(value == value, bits.to(tl.float32, bitcast=True), value)
    return value
