"""The tiles of the pointwise kernel.

A run is its first pixel's y and x, and its length. Elements past that repeat its last pixel, and so
need no mask.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import integer
from clipaug.backends.triton.kernels.schema import COLUMNS, KEPT, OFFSET, RUN, SIZE, START, STEP, X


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


@triton.jit
def pixels_now(row, run, no_slot):
    """Using the instruction's -1 keeps the compiler from working this out ahead of any program."""
    return run_pixels(row, (run[0], run[1], run[2] + 1 + no_slot))


@triton.jit
def in_span(axis, out, span, is_picture):
    """Whether output pixels are in a span of step 2, or else in the picture inside the border."""
    start, low, high = integer(axis + START), integer(span), integer(span + 1)
    first = tl.where(integer(axis + STEP) > 0, low - start, start - high + 1)
    first = tl.where(is_picture, integer(axis + OFFSET), first)
    count = tl.where(is_picture, integer(axis + KEPT), tl.maximum(high - low, 0))
    return (out - first).to(tl.uint32) < count.to(tl.uint32)
