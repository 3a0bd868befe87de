"""The kernel for stages with no filter: it picks pixels, runs a program, and stores or reduces."""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.programs import run_program
from clipaug.backends.triton.kernels.reductions import accumulate, statistics_word
from clipaug.backends.triton.kernels.rows import (
    finished,
    folded,
    frame_offset,
    frames_of,
    integer,
    itemsize_log2,
    launched,
    load_three,
    moved,
    position,
    put,
    read,
    row_of,
    source_of,
    target_of,
    times,
)
from clipaug.backends.triton.kernels.runs import from_last, lines_down, run_pixels
from clipaug.backends.triton.kernels.schema import (
    BORDER,
    CHANNELS,
    COLUMNS,
    FILTER,
    FRAMES,
    GROUP,
    KEPT,
    KERNEL,
    LENGTH,
    NEAREST,
    OFFSET,
    REDUCE,
    RESIZED,
    RUN,
    SIZE,
    STEP,
    TARGET_VIEW,
    X_STRIDE,
    X,
    Y,
)

# The strides, in bytes, below which all of a run is within an int32 of its first pixel.
_NEAR = tl.constexpr((1 << 31) // (2 * RUN.value))


@triton.jit
def _picked(axis, out, filter, border):
    """The pixels of step 1 that output pixels show, through a border and a nearest resize."""
    pixel = position(axis, folded(out - integer(axis + OFFSET), integer(axis + KEPT), border))
    if filter != 0:
        length, resized = integer(axis + LENGTH), integer(axis + RESIZED)
        scale = tl.math.div_rn(length.to(tl.float32), resized.to(tl.float32))
        point = scale * (pixel.to(tl.float32) + tl.where(filter == NEAREST, 0.0, 0.5))
        pixel = tl.minimum(point.to(tl.int32), length - 1)
    return pixel


@triton.jit
def _read_run(words, row, frame, channel, run, SOURCE: tl.constexpr, SM: tl.constexpr):
    """The cheapest of three ways that reaches the pixels."""
    top, left, count = run
    source = source_of(row, channel, SOURCE)
    offset = frame_offset(frames_of(words, row, SOURCE), frame)
    planes, y_stride, x_stride = source
    corner = times(position(row + Y, top), y_stride) + times(position(row + X, left), x_stride)
    first = moved(planes, offset + corner)
    step, line_step = x_stride * integer(row + X + STEP), y_stride * integer(row + Y + STEP)
    gap = line_step - times(integer(row + X + SIZE), step)
    filter, border = integer(row + FILTER), integer(row + BORDER)
    element, itemsize = tl.arange(0, RUN), 1 << itemsize_log2(SOURCE)

    if ((filter | border) != 0) | (((step + _NEAR) | (gap + _NEAR)).to(tl.uint64) >= 2 * _NEAR):
        y, x = run_pixels(row, run)
        y, x = _picked(row + Y, y, filter, border), _picked(row + X, x, filter, border)
        a, b, c = read(source, offset, y, x, SOURCE, SM)
    elif (step == itemsize) & (gap == 0) & (count == RUN):
        # One address for each channel, and constant offsets.
        lane = moved(first, element % COLUMNS * itemsize)
        a, b, c = load_three(lane, element // COLUMNS * COLUMNS, SOURCE, SM)
    else:
        distance = from_last(count) * step.to(tl.int32) + lines_down(row, run) * gap.to(tl.int32)
        last = moved(first, (count - 1) * step.to(tl.int32))
        a, b, c = load_three(moved(last, distance), 0, SOURCE, SM)
    return a, b, c


@triton.jit
def _per_thread(number, one, SM: tl.constexpr):
    """`number`, in a form that ptxas cannot tell is the same in all threads.

    It would otherwise keep the row in uniform registers, and spend an instruction on each use.
    """
    if SM:
        lane = tl.inline_asm_elementwise("mov.u32 $0, %laneid;", "=r", [], tl.int32, True, 1)
        number += lane * (one - 1)
    return number


@launched
def pointwise(
    words, statistics, totals, rows_at, across, down, lines,
    SOURCE: tl.constexpr, INSTRUCTIONS: tl.constexpr, SM: tl.constexpr,
):  # fmt: skip
    """A block takes a run of a frame's pixels in reading order, which may wrap round many lines."""
    row, channel = row_of(words, _per_thread(rows_at, lines, SM)), tl.program_id(1) * GROUP
    number, across = tl.program_id(0).to(tl.uint32), across.to(tl.uint32)
    frame, first = (number // across).to(tl.int32), (number % across).to(tl.int64) * RUN
    width = tl.load(row + X + SIZE)
    count = tl.minimum(tl.load(row + Y + SIZE) * width - first, RUN).to(tl.int32)
    if (count <= 0) | (frame >= integer(row + FRAMES)) | (channel >= integer(row + CHANNELS)):
        return
    top = (first.to(tl.uint32) // width.to(tl.uint32)).to(tl.int32)
    run = top, first.to(tl.int32) - top * width.to(tl.int32), count

    a, b, c = _read_run(words, row, frame, channel, run, SOURCE, SM)
    place = row, statistics + statistics_word(row, frame), frame, channel, run
    a, b, c = run_program(words, place, a, b, c, INSTRUCTIONS, SM)

    if integer(row + KERNEL) == REDUCE:
        accumulate(words, totals, row, frame, channel, run, a, b, c, INSTRUCTIONS)
    else:
        # A target's lines follow one another with no gap.
        addresses, _, _, ending = target_of(words, row, frame, channel, 0, first)
        bits, pixel_stride = finished(ending, (a, b, c), SM), integer(row + TARGET_VIEW + X_STRIDE)
        element, dtype = tl.arange(0, RUN), ending[0]
        if (pixel_stride == 1) & (count == RUN):
            lane = moved(addresses, element % COLUMNS << itemsize_log2(dtype))
            put(lane, element // COLUMNS * COLUMNS, dtype, bits)
        else:
            put(addresses, (count - 1 + from_last(count)) * pixel_stride, dtype, bits)
