"""Bounding a table that has its oldest entry first, and that threads share with no lock."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from typing import TypeVar

_Value = TypeVar("_Value")


def oldest_beyond(
    table: dict[Hashable, _Value], count: int, weight: Callable[[_Value], int], most: int
) -> list[Hashable]:
    """The keys to drop, so that no more than `count` entries and `most` weight are left."""
    newest = list(table.copy().items())[::-1]
    totals = itertools.accumulate(weight(value) for _, value in newest[:count])
    return [key for key, _ in newest[sum(total <= most for total in totals) :]]
