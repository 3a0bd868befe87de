"""Operands that stand for many numbers: a user's arrays, and the fields that warps follow."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_recent: deque[bytes] = deque(maxlen=16)


def stored(values: np.ndarray) -> bytes:
    """As an op holds them. Equal ones are one object, so that cached stages share its memory."""
    data = values.astype("<f4", copy=False).tobytes()
    for known in _recent.copy():
        if known == data:
            return known
    _recent.appendleft(data)
    return data


# It has no hash, which keeps it out of the caches of encoded programs. It may be megabytes.
@dataclass
class Array:
    """float32 values. As a warp's field, they are (H, W, 2) source points from -1 to 1."""

    shape: tuple[int, ...]
    data: bytes

    reach = math.inf

    def numpy(self) -> np.ndarray:
        return np.frombuffer(self.data, "<f4").reshape(self.shape)


class Shifts(NamedTuple):
    """An `Elastic` op's offsets. Pairs are (x, y)."""

    alpha: tuple[float, float]
    sigma: tuple[float, float]
    key: int

    @property
    def reach(self) -> float:
        return max(map(abs, self.alpha)) / 2 + 1


class Radial(NamedTuple):
    """A `Lens` op's offsets."""

    strength: float

    @property
    def reach(self) -> float:
        return math.inf


#: It is added to the point that a warp's matrix gives. `reach` is how far, in pixels, at most.
Field = Array | Shifts | Radial
