"""Region and border arithmetic along one side of the picture."""

from __future__ import annotations

import math
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

# Twice as fast as a NamedTuple's own constructor, for those made for every op of every clip.
new = tuple.__new__


class Filter(IntEnum):
    NONE = 0
    NEAREST = 1
    NEAREST_EXACT = 2
    BILINEAR = 3
    BICUBIC = 4
    BILINEAR_ANTIALIASED = 5
    BICUBIC_ANTIALIASED = 6
    LANCZOS = 7  # with three lobes, and stretched as it shrinks, as Pillow's
    AREA = 8  # each source pixel by the share of the result's pixel that it covers

    def __init__(self, value: int) -> None:
        self.interpolates, self.antialiased = value >= 3, value >= 5
        self.is_torchs = value <= 6  # whether `F.interpolate` has it
        # How far it reaches from its centre, in pixels of the source or the result.
        self.radius = {"BICUBIC": 2, "LANCZOS": 3}.get(self._name_.partition("_")[0], 1)
        self.cubic = self._name_.startswith("BICUBIC")


class Border(IntEnum):
    NONE = 0
    CONSTANT = 1
    EDGE = 2
    REFLECT = 3
    SYMMETRIC = 4


def fold(index: Any, kept: int, border: Border) -> Any:
    """The pixel of `range(kept)` that a mirrored border shows at `index`, an int or a tensor."""
    if border is Border.REFLECT:
        return kept - 1 - abs(index % max(2 * kept - 2, 1) - (kept - 1))
    return (2 * kept - 1 - abs(2 * (index % (2 * kept)) - (2 * kept - 1))) // 2


class Axis(NamedTuple):
    """How a stage's output pixels along one side come from its source.

    1. The filter sees `length` source pixels, `origin + direction * i`. Its taps stop there.
    2. It scales them to `resized` pixels.
    3. Of those, `kept` remain: `start + step * i`.
    4. They lie at `offset` in an output of `size`. The rest of the output is border.

    Only what `source_span` names is read, so the other pixels of step 1 need not exist.
    """

    origin: int
    direction: int
    length: int
    resized: int
    start: int
    step: int
    kept: int
    offset: int
    size: int

    @staticmethod
    @lru_cache(maxsize=1024)
    def whole(size: int) -> Axis:
        return Axis(0, 1, size, size, 0, 1, size, 0, size)

    def crop(self, first: int, size: int) -> Axis:
        origin, direction, length, resized, start, step, kept, offset, _ = self
        offset -= first
        if offset <= 0 and size - offset <= kept:
            start, kept, offset = start - step * offset, size, 0
        return new(Axis, (origin, direction, length, resized, start, step, kept, offset, size))

    def flip(self) -> Axis:
        origin, direction, length, resized, start, step, kept, offset, size = self
        start, offset = start + step * (kept - 1), size - offset - kept
        return new(Axis, (origin, direction, length, resized, start, -step, kept, offset, size))

    def resize(self, size: int) -> Axis:
        """For an axis that has been neither resized nor padded."""
        return new(Axis, (self.start, self.step, self.kept, size, 0, 1, size, 0, size))

    def pad(self, before: int, after: int) -> Axis:
        """For an axis that has not been padded."""
        return new(Axis, (*self[:7], before, before + self.kept + after))

    def shift(self, pixels: int) -> Axis:
        """The same axis over a source that has lost its first `pixels`."""
        return new(Axis, (self.origin - pixels, *self[1:])) if pixels else self

    def interior(self) -> tuple[int, int]:
        """The output pixels [low, high) that are not border. There may be none."""
        return (
            min(max(self.offset, 0), self.size),
            min(max(self.offset + self.kept, 0), self.size),
        )

    def shown(self, border: Border) -> tuple[int, int]:
        """The pixels [low, high) of step 3 that the output shows. Never empty."""
        first, last, end = -self.offset, self.size - 1 - self.offset, self.kept - 1
        if border < Border.REFLECT:
            return min(max(first, 0), end), min(max(last, 0), end) + 1
        if first < -end or last > 2 * end:
            return 0, self.kept
        ends = fold(first, self.kept, border), fold(last, self.kept, border)
        low = 0 if first <= 0 <= last else min(ends)
        return low, (end if first <= end <= last else max(ends)) + 1

    def resized_span(self, border: Border) -> tuple[int, int]:
        """The pixels [low, high) of step 2 that the output shows."""
        _, _, _, _, start, step, kept, offset, size = self
        low, high = self.shown(border) if offset or size != kept else (0, kept)
        return _walk(start, step, low, high)

    def filter_span(self, filter: Filter, border: Border) -> tuple[int, int]:
        """The pixels [low, high) of step 1 that may be read."""
        low, high = self.resized_span(border)
        if self.length == self.resized:
            return low, high
        if high - low == self.resized and filter.antialiased:
            return 0, self.length
        scale = self.length / self.resized
        reach = filter.radius * (max(scale, 1) if filter.antialiased else 1)
        first = low * scale if filter is Filter.NEAREST else (low + 0.5) * scale
        # Rounding outwards leaves half a pixel for the kernels' float32 positions.
        return (
            max(math.floor(first - reach), 0),
            min(math.ceil((high - 0.5) * scale + reach), self.length),
        )

    def in_source(self, low: int, high: int) -> tuple[int, int]:
        """Where the pixels [low, high) of step 1 lie in the source."""
        return _walk(self.origin, self.direction, low, high)

    def source_span(self, filter: Filter, border: Border) -> tuple[int, int]:
        """The source pixels [low, high) that may be read."""
        return self.in_source(*self.filter_span(filter, border))

    def trimmed(self, filter: Filter, border: Border) -> Axis:
        """The same result from a shorter resize, for libraries that only resize whole pictures.

        Source and result line up every `length / gcd` pixels, so whole periods can be left out.
        """
        periods = math.gcd(self.length, self.resized)
        taken, given = self.length // periods, self.resized // periods
        low, high = self.filter_span(filter, border)
        first, end = low // taken, -(-high // taken)
        return self._replace(
            origin=self.origin + self.direction * first * taken,
            length=(end - first) * taken,
            resized=(end - first) * given,
            start=self.start - first * given,
        )


def _walk(start: int, step: int, low: int, high: int) -> tuple[int, int]:
    """The span that `start + step * i` covers for i in [low, high)."""
    return (start + low, start + high) if step > 0 else (start - high + 1, start - low + 1)
