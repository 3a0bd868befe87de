"""Arithmetic on values: rounding to each dtype, and single instructions that Triton lacks.

`SM` is the CUDA compute capability. Where it is 0, plain Triton stands in for every piece of PTX.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.schema import BFLOAT16, FLOAT16, INT16, UINT8, UINT16

# Adding 1.5 * 2^23 leaves no bits for a fraction, and the whole number in the lowest bits.
ROUNDER = tl.constexpr(12582912.0)
LEAST_FLOAT = tl.constexpr(2.0**-126)  # that is not subnormal


@triton.jit
def load_byte(pointer, SM: tl.constexpr):
    """As int32. Triton's own load goes through 16 bits, which convert four times slower."""
    if SM:
        value = tl.inline_asm_elementwise(
            "ld.global.u8 $0, [$1];", "=r,l", [pointer], tl.int32, False, 1
        )
    else:
        value = tl.load(pointer).to(tl.int32)
    return value


@triton.jit
def reciprocal(value, SM: tl.constexpr):
    """To within the last bit, for values that are not subnormal."""
    if SM:
        text: tl.constexpr = "rcp.approx.ftz.f32 $0, $1;"
        value = tl.inline_asm_elementwise(text, "=r,r", [value], tl.float32, True, 1)
    else:
        value = 1 / value
    return value


@triton.jit
def saturated(value, most):
    """NaN becomes 0."""
    return tl.minimum(tl.maximum(value, 0.0), most)


@triton.jit
def bounded(value, least, most):
    """NaN becomes 0."""
    return tl.where(value == value, tl.minimum(tl.maximum(value, least), most), 0.0)


@triton.jit
def ordered(bits):
    """Between a float's bits and an int32 that sorts as it does, in either direction."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def sine(angle):
    """Within a quarter turn of 0. It is a series, since `tl.sin` needs a stack."""
    square = angle * angle
    series = tl.fma(tl.fma(square, -1 / 39916800, 1 / 362880), square, -1 / 5040)
    return angle * tl.fma(tl.fma(tl.fma(series, square, 1 / 120), square, -1 / 6), square, 1.0)


@triton.jit
def saturated_fma(value, factor, offset, SM: tl.constexpr):
    """`value * factor + offset`, clamped to 0..1 at no cost. NaN becomes 0."""
    if SM:
        text: tl.constexpr = "fma.rn.sat.f32 $0, $1, $2, $3;"
        operands = [value, factor, offset]
        value = tl.inline_asm_elementwise(text, "=r,r,r,r", operands, tl.float32, True, 1)
    else:
        value = saturated(tl.fma(value, factor, offset), 1.0)
    return value


@triton.jit
def zeros(like, COUNT: tl.constexpr):
    """`COUNT` tensors. Triton does not carry variables round a loop if they start as one value."""
    tensors = ()
    for _ in tl.static_range(COUNT):
        tensors += (tl.zeros(like.shape, tl.float32),)
    return tensors


@triton.jit
def nearest_whole(value):
    """Ties to even, below 2^22 in size."""
    return value + ROUNDER - ROUNDER


@triton.jit
def nearest_whole_now(value, SM: tl.constexpr):
    """`nearest_whole`, which the compiler may not put off until the result is used."""
    if SM:
        text: tl.constexpr = "add.rn.f32 $0, $1, 0f4B400000;"
        value = tl.inline_asm_elementwise(text, "=r,r", [value], tl.float32, False, 1) - ROUNDER
    else:
        value = nearest_whole(value)
    return value


@triton.jit
def as_bfloat16(value, SM: tl.constexpr):
    """The nearest bfloat16, as a float32. Cards before sm_80 have no instruction for it."""
    if SM >= 80:
        text: tl.constexpr = "cvt.rn.bf16x2.f32 $0, $1, 0f00000000;"
        value = tl.inline_asm_elementwise(text, "=r,r", [value], tl.float32, True, 1)
    else:
        bits = value.to(tl.uint32, bitcast=True)
        bits = tl.where(value == value, bits + 0x7FFF + ((bits >> 16) & 1), 0x7FFF0000)
        value = (bits >> 16 << 16).to(tl.float32, bitcast=True)
    return value


@triton.jit
def rounded(value, DTYPE: tl.constexpr, SM: tl.constexpr):
    """To the nearest value of a dtype, ties to even."""
    if DTYPE == UINT8:
        value = nearest_whole(saturated(value, 255.0))
    elif DTYPE == UINT16:
        value = nearest_whole(saturated(value, 65535.0))
    elif DTYPE == INT16:
        value = nearest_whole(bounded(value, -32768.0, 32767.0))
    elif DTYPE == FLOAT16:
        value = value.to(tl.float16).to(tl.float32)
    elif DTYPE == BFLOAT16:
        value = as_bfloat16(value, SM)
    return value


@triton.jit
def rounded_to_16_bits(a, b, c, dtype, SM: tl.constexpr):
    """To float16 or bfloat16."""
    if dtype == FLOAT16:
        a, b, c = rounded(a, FLOAT16, SM), rounded(b, FLOAT16, SM), rounded(c, FLOAT16, SM)
    else:
        a, b, c = as_bfloat16(a, SM), as_bfloat16(b, SM), as_bfloat16(c, SM)
    return a, b, c


@triton.jit
def filter_weight(distance, sharpness, CUBIC: tl.constexpr):
    """The triangle, or Keys' cubic whose parameter `a` is `sharpness`."""
    d = tl.abs(distance)
    if CUBIC:
        d = tl.minimum(d, 2.0)
        near = tl.fma(tl.fma(sharpness + 2, d, -3 - sharpness) * d, d, 1.0)
        weight = tl.where(d < 1, near, sharpness * (d - 1) * (d - 2) * (d - 2))
    else:
        weight = tl.maximum(1 - d, 0.0)
    return weight
