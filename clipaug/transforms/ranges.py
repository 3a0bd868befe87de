"""The numbers that a transform's arguments may hold.

A transform declares them in `_argument_ranges`. Its constructor checks against that with
`checked`, and `ca.sliders` makes its controls from it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, is_sequence


@dataclass(frozen=True)
class Number:
    """One number from `least` to `most`. Subclasses hold several, each within those limits."""

    least: float = -math.inf
    most: float = math.inf
    _: KW_ONLY
    positive: bool = False  # refuses 0 and less
    optional: bool = False  # takes None

    # The rest is for sliders.
    usual: tuple[float, float] | None = None  # what they span, if not all that is allowed
    step: float = 0.01
    unit: Literal["pixels", "frames", "level"] | None = None  # these spans depend on the clip
    parts: tuple[str, ...] = ()  # a label for each number, or for each (min, max)
    unset: Any = None  # the numbers that None stands for
    applies: Callable[[Any, Spec], bool] | None = None  # whether a step uses it on such a clip

    is_interval: ClassVar[bool] = False  # whether two numbers are (min, max)

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        """The value in its standard form. Raises if it is not allowed."""
        return check.number(name, value, self.least, self.most, positive=self.positive)


@dataclass(frozen=True)
class Integer(Number):
    least: int = 1
    most: int = MAX_SIDE
    _: KW_ONLY
    step: int = 1

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return check.integer(name, value, self.least, self.most)


class Pair(Number):
    """Two numbers, or one for both."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return check.pair(name, value, self.least, self.most)


class Interval(Number):
    """(min, max)."""

    is_interval = True

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return check.range(name, value, self.least, self.most, positive=self.positive)


class IntervalOrNumber(Interval):
    """(min, max), or one number for both."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return super().convert(check, name, check.pair(name, value, self.least, self.most))


class NumberOrInterval(Interval):
    """(min, max), or one number, which stays one."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        kind = Interval if is_sequence(value) else Number
        return kind.convert(self, check, name, value)


@dataclass(frozen=True)
class Around(Interval):
    """(min, max), or one number for that much on either side of `centre`."""

    _: KW_ONLY
    centre: float = 0

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return check.spread(name, value, self.centre, self.least, self.most)


class IntegerInterval(Integer):
    """(min, max) with both ends included, or one integer for both."""

    is_interval = True

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return check.integer_range(name, value, self.least, self.most)


class Sides(Integer):
    """Two sides of a picture, or one for both."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return tuple(check.integer(name, side, 1, self.most) for side in check.size(name, value))


class Colour(Number):
    """A fill: one value, one for each channel, or a dict of those by type."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return check.fill(value)


Ranges = Mapping[str, Number]

MAX_BLUR_TAPS = 2047

SHARE = Number(0, 1)
SIDE = Integer(usual=(1, 512), unit="pixels")
SIZE = Sides(usual=(1, 512), unit="pixels", parts=("height", "width"))
FILL = Colour(unit="level")
ASPECTS = Interval(1 / MAX_SIDE, MAX_SIDE, usual=(0.05, 4))
CONCENTRATION = Number(1e-6, 1e6, usual=(0.05, 4), step=0.05)  # of a Beta distribution


def drawn(rng: Rng, value: float | tuple[float, float]) -> float:
    """What a `NumberOrInterval` stands for in one draw."""
    return rng.uniform(*value) if isinstance(value, tuple) else value


def declared_range(kind: type, name: str) -> Number | None:
    """The range that a class, or the nearest of its bases, declares for an argument."""
    for base in kind.__mro__:
        if name in (ranges := vars(base).get("_argument_ranges", ())):
            declared: Number = ranges[name]
            return declared
    return None


def checked(transform: object, name: str, value: Any, **tighter: Any) -> Any:
    """`value` in its standard form. `tighter` has the limits that other arguments set."""
    declared = declared_range(type(transform), name)
    assert declared is not None, name
    if tighter:
        declared = replace(declared, **tighter)
    if value is None and declared.optional:
        return None
    return declared.convert(Arguments(transform), name, value)
