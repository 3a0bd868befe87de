"""Statistics: tiles add to zeroed integer totals, and a small launch makes floats of them.

Integer sums and maxima are the same in any order, so results are deterministic. A channel's totals:

- MEAN: the sum of whole parts, the sum of fractions in fixed point, and flags for infinities.
- RANGE: the greatest key of the negated values, and that of the values.
- HISTOGRAM: a count for each level.

A whole clip's totals are kept in its first frame's place.
"""

import triton
import triton.language as tl

from clipaug.backends.triton.rows import statistics_word
from clipaug.backends.triton.schema import (
    FRAMES,
    MEAN,
    RANGE,
    SIZE,
    TILE_HEIGHT,
    TILE_WIDTH,
    TOTALS_PER_WORD,
    X,
    Y,
)
from clipaug.backends.triton.values import real, whole

# Also what a mean clamps finite values to, so that 2^33 of them fit a sum.
_FIXED_ONE = tl.constexpr(float(1 << 30))
_INFINITY = tl.constexpr(float("inf"))
_MOST_INT32 = tl.constexpr((1 << 31) - 1)


@triton.jit
def _word(row, parameters, frame, channel):
    statistic = whole(parameters)
    words = tl.where(statistic == MEAN, 1, tl.where(statistic == RANGE, 2, 256))
    return statistics_word(row, frame) + whole(parameters + 2) + channel * words


@triton.jit
def _totals_of(totals, row, parameters, frame, channel):
    frame = tl.where(whole(parameters + 1) != 0, 0, frame)
    return totals + _word(row, parameters, frame, channel) * TOTALS_PER_WORD


@triton.jit
def _add_to_mean(totals, value):
    bounded = tl.minimum(tl.where(value > -_FIXED_ONE, value, -_FIXED_ONE), _FIXED_ONE)
    wholes = tl.floor(bounded)
    fractions = (bounded - wholes) * _FIXED_ONE
    tl.atomic_add(totals, tl.sum(wholes.to(tl.int32).to(tl.int64)), sem="relaxed")
    tl.atomic_add(totals + 1, tl.sum(fractions.to(tl.int32).to(tl.int64)), sem="relaxed")
    # NaN counts as both infinities, whose sum it is.
    flags = tl.max(tl.where(value < _INFINITY, 0, 1)) | tl.max(tl.where(value > -_INFINITY, 0, 2))
    tl.atomic_or(totals + 2, flags.to(tl.int64), mask=flags != 0, sem="relaxed")


@triton.jit
def _ordered(bits):
    """Between a float's bits and an int32 that sorts as it does, in either direction."""
    return bits ^ ((bits >> 31) & _MOST_INT32)


@triton.jit
def _add_to_greatest(total, value, present):
    """NaN is the greatest. Keys are moved up so that 0 is below them all."""
    value = tl.where(present, value, -_INFINITY)
    keys = tl.where(value == value, _ordered(value.to(tl.int32, bitcast=True)), _MOST_INT32)
    tl.atomic_max(total, tl.max(keys).to(tl.int64) + _MOST_INT32, sem="relaxed")


@triton.jit
def _greatest(total):
    return _ordered((tl.load(total) - _MOST_INT32).to(tl.int32)).to(tl.float32, bitcast=True)


@triton.jit
def _add_to_histogram(totals, value, present):
    levels = tl.minimum(tl.where(present & (value > 0), value, 0.0), 255.0).to(tl.int32)
    counts = tl.histogram(tl.reshape(levels, (TILE_HEIGHT * TILE_WIDTH,), can_reorder=True), 256)
    bins = tl.arange(0, 256)
    # Pixels past the edge were counted as black.
    counts -= tl.where(bins == 0, tl.sum(tl.where(present, 0, 1)), 0)
    tl.atomic_add(totals + bins, counts.to(tl.int64), mask=counts > 0, sem="relaxed")


@triton.jit
def accumulate(totals, row, parameters, frame, channel, value, present):
    totals, statistic = _totals_of(totals, row, parameters, frame, channel), whole(parameters)
    if statistic == MEAN:
        _add_to_mean(totals, tl.where(present, value, 0.0))
    elif statistic == RANGE:
        _add_to_greatest(totals, -value, present)
        _add_to_greatest(totals + 1, value, present)
    else:
        _add_to_histogram(totals, value, present)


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
def finish(floats, totals, row, parameters, frame, channel):
    """Writes one frame's statistic of one channel, as plan/program.py describes it."""
    totals, statistic = _totals_of(totals, row, parameters, frame, channel), whole(parameters)
    result = floats + _word(row, parameters, frame, channel)
    pixels = tl.load(row + Y + SIZE) * tl.load(row + X + SIZE)
    pixels *= tl.where(whole(parameters + 1) != 0, tl.load(row + FRAMES), 1)
    if statistic == MEAN:
        _finish_mean(result, totals, pixels)
    elif statistic == RANGE:
        _finish_range(result, totals, real(parameters + 3))
    else:
        _finish_table(result, totals, pixels)
