"""Runs: the tiles of the pointwise kernel, which are pixels of a frame in reading order.

A run is its first pixel's y and x, and its length. Elements past that repeat its last pixel, and so
need no mask.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import integer
from clipaug.backends.triton.kernels.schema import COLUMNS, RUN, SIZE, X


@triton.jit
def from_last(count):
    """Each element's place, counted from the last pixel. That takes one instruction."""
    element = tl.arange(0, RUN)
    return tl.minimum(element % COLUMNS - (count - 1) + element // COLUMNS * COLUMNS, 0)


@triton.jit
def lines_down(row, run):
    """How many lines each element is below the first."""
    _, left, count = run
    width = integer(row + X + SIZE)
    # Only the end of a long line matters. That keeps the numbers small enough to divide exactly.
    length = tl.minimum(width, RUN)
    last = tl.maximum(left - width + length, 0) + count - 1
    inverse = ((1 << 20) // length.to(tl.uint32)).to(tl.int32) + 1
    # The lowest bit changes no quotient, and stops the compiler from factoring out `inverse`.
    return (from_last(count) * inverse + (last * inverse | 1)) >> 20


@triton.jit
def run_pixels(row, run):
    """The y and x of each element."""
    top, left, count = run
    lines = lines_down(row, run)
    return top + lines, left + count - 1 + from_last(count) - lines * integer(row + X + SIZE)
