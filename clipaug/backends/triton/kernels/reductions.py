"""Statistics: tiles add to zeroed integer totals, and a small launch makes floats of them.

A tile is summed in a fixed order, and integer sums and maxima are the same in any order, so
results are deterministic. A channel's totals:

- MEAN: the sum of whole parts, the sum of fractions in fixed point, and flags for infinities.
- RANGE: the greatest key of the negated values, and that of the values.
- HISTOGRAM: a count for each level.
- TILES: the same for each of CLAHE's tiles.

A whole clip's totals are kept in its first frame's place.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.kernels.rows import find_tile, integer, launched, operands_of
from clipaug.backends.triton.kernels.runs import run_pixels
from clipaug.backends.triton.kernels.schema import (
    ALL,
    BY_TILES,
    CHANNELS,
    FRAMES,
    GROUP,
    MEAN,
    PARAMETERS_AT,
    RANGE,
    RUN,
    SIZE,
    STATISTICS_AT,
    STATISTICS_STRIDE,
    TOTALS_PER_WORD,
    X,
    Y,
)
from clipaug.backends.triton.kernels.values import ROUNDER, nearest_whole, ordered

_FIXED_ONE = tl.constexpr(float(1 << 30))
# What the finite sum of a tile is clamped to, so that 2^33 pixels fit a total.
_MOST_SUM = tl.constexpr(float(1 << 39))
_INFINITY = tl.constexpr(float("inf"))
_MOST_INT32 = tl.constexpr((1 << 31) - 1)


@triton.jit
def statistics_word(row, frame):
    return tl.load(row + STATISTICS_AT) + frame.to(tl.int64) * integer(row + STATISTICS_STRIDE)


@triton.jit
def _word(row, parameters, frame, channel):
    statistic = integer(parameters)
    words = tl.where(statistic == MEAN, 1, tl.where(statistic == RANGE, 2, 256))
    return statistics_word(row, frame) + integer(parameters + 2) + channel * words


@triton.jit
def _totals_of(totals, row, parameters, frame, channel):
    frame = tl.where(integer(parameters + 1) != 0, 0, frame)
    return totals + _word(row, parameters, frame, channel) * TOTALS_PER_WORD


@triton.jit
def _with_zeros_from(count, values):
    if count < RUN:
        values = tl.where(tl.arange(0, RUN) < count, values, 0.0)
    return values


@triton.jit
def _add_to_mean(totals, total):
    bounded = tl.minimum(tl.maximum(total, -_MOST_SUM), _MOST_SUM)
    whole = tl.floor(bounded)
    tl.atomic_add(totals, whole.to(tl.int64), sem="relaxed")
    fraction = ((bounded - whole) * _FIXED_ONE).to(tl.int32)
    tl.atomic_add(totals + 1, fraction.to(tl.int64), sem="relaxed")
    # NaN counts as both infinities, whose sum it is.
    flags = tl.where(total < _INFINITY, 0, 1) | tl.where(total > -_INFINITY, 0, 2)
    if flags != 0:
        tl.atomic_or(totals + 2, flags.to(tl.int64), sem="relaxed")


@triton.jit
def _greater(a, b):
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def _add_to_greatest(total, values):
    """NaN is the greatest. Keys are moved up so that 0 is below them all."""
    value = tl.reduce(values, 0, _greater)
    key = tl.where(value == value, ordered(value.to(tl.int32, bitcast=True)), _MOST_INT32)
    tl.atomic_max(total, key.to(tl.int64) + _MOST_INT32, sem="relaxed")


@triton.jit
def _greatest(total):
    return ordered((tl.load(total) - _MOST_INT32).to(tl.int32)).to(tl.float32, bitcast=True)


@triton.jit
def _add_to_histogram(totals, values, count):
    levels = (_with_zeros_from(count, values) + ROUNDER).to(tl.int32, bitcast=True) & 255
    bins = tl.arange(0, 256)
    counts = tl.histogram(levels, 256) - tl.where(bins == 0, RUN - count, 0)
    tl.atomic_add(totals + bins, counts.to(tl.int64), mask=counts > 0, sem="relaxed")


@triton.jit
def _add_to_tiles(totals, row, parameters, run, values):
    y, x = run_pixels(row, run)
    down, across = integer(parameters + 4), integer(parameters + 5)
    tile = y // (integer(row + Y + SIZE) // down) * across + x // (
        integer(row + X + SIZE) // across
    )
    ones, exists = tl.full((RUN,), 1, tl.int64), tl.arange(0, RUN) < run[2]
    tl.atomic_add(totals + (256 * tile + values.to(tl.int32)), ones, mask=exists, sem="relaxed")


@triton.jit
def accumulate(words, totals, row, frame, channel, run, a, b, c, INSTRUCTIONS: tl.constexpr):
    """Adds a run's pixels. The parameters are the plan's."""
    parameters, count = operands_of(words, row + PARAMETERS_AT), run[2]
    statistic = integer(parameters)
    if statistic == MEAN:
        total = tl.sum(_with_zeros_from(count, a))
        _add_to_mean(_totals_of(totals, row, parameters, frame, channel), total)
    else:
        for current in range(channel, tl.minimum(channel + GROUP, integer(row + CHANNELS))):
            of_channel = _totals_of(totals, row, parameters, frame, current)
            if statistic == RANGE:  # which the repeated pixels past the end do not change
                _add_to_greatest(of_channel, a * -1)
                _add_to_greatest(of_channel + 1, a)
            elif INSTRUCTIONS == ALL and statistic == BY_TILES:
                _add_to_tiles(of_channel, row, parameters, run, a)
            else:
                _add_to_histogram(of_channel, a, count)
            a, b = b, c


@triton.jit
def _finish_mean(result, totals, pixels):
    total = tl.load(totals).to(tl.float64) + tl.load(totals + 1).to(tl.float64) / _FIXED_ONE
    flags = tl.load(totals + 2)
    infinite = tl.where(flags & 1 != 0, _INFINITY, 0.0) - tl.where(flags & 2 != 0, _INFINITY, 0.0)
    tl.store(result, (total / pixels.to(tl.float64)).to(tl.float32) + infinite)


@triton.jit
def _finish_range(result, totals, top):
    shift = _greatest(totals)
    span = _greatest(totals + 1) + shift
    tl.store(result, tl.where(span > 0, shift, 0.0))
    tl.store(result + 1, tl.where(span > 0, tl.math.div_rn(1.0, span) * top, 1.0))


@triton.jit
def _finish_table(result, totals, pixels):
    bins = tl.arange(0, 256)
    counts = tl.load(totals + bins)
    # The brightest level that occurs is left out, so that it maps to about 255.
    step = (pixels - tl.load(totals + tl.max(tl.where(counts > 0, bins, 0)))) // 255
    darker = tl.cumsum(counts, 0) - counts
    table = tl.minimum((darker + step // 2) // tl.maximum(step, 1), 255).to(tl.int32)
    tl.store(result + bins, tl.where(step > 0, table, bins).to(tl.float32))


@triton.jit
def _finish_tiles(result, totals, parameters, pixels):
    bins, most = tl.arange(0, 256), integer(parameters + 6)
    tiles = integer(parameters + 4) * integer(parameters + 5)
    scale = (255 / (pixels // tiles).to(tl.float64)).to(tl.float32)
    for first in range(0, 256 * tiles, 256):
        counts = tl.load(totals + first + bins).to(tl.int32)
        excess = tl.sum(tl.maximum(counts - most, 0))
        # The excess is spread over all levels, and what is left of it over evenly spaced ones.
        left = excess % 256
        spread = tl.minimum(bins // (256 // tl.maximum(left, 1)) + 1, left)
        darker = tl.cumsum(tl.minimum(counts, most), 0) + (bins + 1) * (excess // 256) + spread
        tl.store(result + first + bins, nearest_whole(darker.to(tl.float32) * scale))


@launched
def finish_statistics(words, statistics, totals, rows_at, across, down, lines):
    """Writes a frame's statistics, as plan/program.py describes them."""
    row, frame, channel, _, _, exists = find_tile(words, rows_at, across, down, lines, 1)
    if not exists:
        return
    parameters = operands_of(words, row + PARAMETERS_AT)
    statistic = integer(parameters)
    pixels = tl.load(row + Y + SIZE) * tl.load(row + X + SIZE)
    pixels *= tl.where(integer(parameters + 1) != 0, tl.load(row + FRAMES), 1)
    for current in range(channel, tl.minimum(channel + GROUP, integer(row + CHANNELS))):
        result = statistics + _word(row, parameters, frame, current)
        of_channel = _totals_of(totals, row, parameters, frame, current)
        if statistic == MEAN:
            _finish_mean(result, of_channel, pixels)
        elif statistic == RANGE:
            _finish_range(result, of_channel, tl.load(parameters + 3))
        elif statistic == BY_TILES:
            _finish_tiles(result, of_channel, parameters, pixels)
        else:
            _finish_table(result, of_channel, pixels)
