"""Noise as a hash of position: the numbers of torch/noise.py."""

import triton
import triton.language as tl


@triton.jit
def _extended(bits, index):
    """A step of the golden ratio for each of `index`, then MurmurHash3's finaliser."""
    bits = bits + index.to(tl.uint32) * 0x9E3779B9
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@triton.jit
def _uniform(bits):
    return ((bits >> 9).to(tl.float32) + 0.5) * (1 / 8388608)


@triton.jit
def _sine(angle):
    """Within a quarter turn of 0. `tl.sin` needs a stack, for large angles."""
    square = angle * angle
    series = 1 / 362880 - square * (1 / 39916800)
    series = 1 / 120 - square * (1 / 5040 - square * series)
    return angle * (1 - square * (1 / 6 - square * series))


@triton.jit
def normal(key, frame, channel, y, x):
    bits = _extended(_extended(_extended(_extended(key, frame), channel), y), x)
    radius = tl.sqrt(tl.log(_uniform(bits)) * -2)
    turn = _uniform(_extended(bits, tl.full((), 1, tl.int32)))
    return radius * _sine((turn - 0.5) * 3.141592653589793)
