"""Operands that depend on a clip's amounts. They are worked out for a whole batch at once."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from clipaug.backends.triton.variants import BLUR_TAPS
from clipaug.plan.ops import gaussian

# Its formula, its first 4-byte word, which of the clip's amounts it takes, and two numbers p and q.
Hole = tuple[int, int, int, float, float]
HOLE = struct.Struct("5d")

# p * amount + q.
LINEAR = 0
# The same in sixths of a turn, from -3 to 3.
TURN = 1
# The weights of a Gaussian of radius p, whose sigma is the amount.
GAUSSIAN = 2
# The parameters of the streaming blur, of radius p down and q across. It takes two sigmas.
BLUR = 3

# What a weight of 1 becomes where bytes are filtered in integers. It leaves room in an int16.
WEIGHT_ONE = 1 << 14
# A symmetric filter from its middle on. A zero at the end stands for all that is further away.
HALF_FILTER_WORDS = BLUR_TAPS[-1] // 2 + 2
_DISTANCES = np.arange(HALF_FILTER_WORDS)
_EXPONENTS, _BOTH_HALVES = -0.5 * _DISTANCES**2, np.arange(2 * HALF_FILTER_WORDS)


@lru_cache(maxsize=256)
def significant_radius(radius: int, sigma: float) -> int:
    """A Gaussian's radius, less the taps that together move a byte by under 1/8."""
    weights, dropped = gaussian(2 * radius + 1, sigma), 0.0
    for weight in weights[:radius]:
        if (dropped := dropped + 2 * weight) >= 1 / 2048:
            break
        radius -= 1
    return radius


def fill_holes(
    words: bytearray,
    holes: Sequence[bytes],
    first_words: np.ndarray,
    first_amounts: np.ndarray,
    amounts: Sequence[float],
) -> None:
    """Each job has some packed `holes`, which count from its own first word and first amount."""
    table = np.frombuffer(b"".join(holes)).reshape(-1, 5)
    counts = [len(own) // HOLE.size for own in holes]
    formulas, at, taken = table[:, :3].T.astype(np.intp)
    at += first_words.repeat(counts)
    taken += first_amounts.repeat(counts)
    drawn, floats = np.array(amounts, np.float64), np.frombuffer(words, np.float32)

    with np.errstate(all="ignore"):  # what is too large for float32 is infinite
        # Every hole gets this first word, and the formulas of several words then write over it.
        values = table[:, 3] * drawn[taken] + table[:, 4]
        floats[at] = np.where(formulas == TURN, (values + 3) % 6 - 3, values)
        for hole in np.flatnonzero(formulas == GAUSSIAN):
            weights = gaussian(2 * int(table[hole, 3]) + 1, amounts[taken[hole]])
            floats[at[hole] : at[hole] + len(weights)] = weights
        if len(blurs := np.flatnonzero(formulas == BLUR)):
            sigmas = drawn[taken[blurs, None] + (0, 1)]
            places = at[blurs, None] + _BOTH_HALVES
            floats.view(np.int32)[places] = _blur_words(sigmas, table[blurs, 3:])


def _blur_words(sigmas: np.ndarray, radii: np.ndarray) -> np.ndarray:
    # A sigma that is small enough to underflow has a radius of 0.
    weights = np.exp(_EXPONENTS / np.maximum(sigmas[..., None] ** 2, 1e-6))
    weights *= radii[..., None] >= _DISTANCES
    return filter_words(weights)


def filter_words(weights: np.ndarray) -> np.ndarray:
    """Integers across, then floats that normalise down, from halves of (filters, 2, words)."""
    totals = 2 * weights.sum(2) - weights[..., 0]
    across = np.rint(weights[:, 1] * (WEIGHT_ONE / totals[:, 1:]))
    total = totals[:, 0] * (2 * across.sum(1) - across[:, 0])
    down = (weights[:, 0] / total[:, None]).astype(np.float32)
    return np.concatenate([across.astype(np.int32), down.view(np.int32)], 1)
