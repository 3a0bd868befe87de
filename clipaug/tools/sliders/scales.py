"""The sliders that an argument gets: their labels, ends and steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from clipaug.transforms.ranges import Interval, Number, declared_range

_MOST_DECIMALS = 4


class Slider(NamedTuple):
    label: str
    items: slice  # which of the argument's numbers it sets
    low: float
    high: float
    step: float


def range_of(kind: type, name: str) -> Number | None:
    """A user's own constructor may mean something else by an inherited argument's name."""
    is_ours = kind.__init__.__module__.startswith("clipaug.")  # type: ignore[misc]
    return declared_range(kind, name) if is_ours else None


def numbers_of(kind: type, name: str, arguments: dict[str, Any]) -> list[float]:
    """An argument's numbers, or those that its None stands for. Empty if it gets no slider."""
    value, declared = arguments[name], range_of(kind, name)
    if declared is None and kind.__module__.startswith("clipaug."):
        return []  # such as Normalize's mean, which the preview undoes
    if value is None and name == "p" and "transforms" in arguments:
        return [round(1 / len(arguments["transforms"]), 4)] * len(arguments["transforms"])
    if value is None and declared:
        value = declared.unset
    items = list(value) if isinstance(value, tuple | list) else [value]
    return items if all(type(item) in (int, float) for item in items) else []


def sliders_for(
    kind: type, name: str, numbers: Sequence[float], white: int, side: int
) -> list[Slider]:
    """The sliders for one argument.

    `white` is the value of white in the step's input, and `side` is the source's longer side.
    """
    allowed = range_of(kind, name) or _guessed_range(name, numbers)
    if allowed.unit == "level":
        allowed = replace(allowed, usual=(0, white), step=0.01 if white == 1 else 1)
    low, high = allowed.usual or (allowed.least, allowed.most)
    if allowed.unit in ("pixels", "frames"):  # which have no natural upper end
        high = min(max(high, 2 * max(numbers), side * (allowed.unit == "pixels")), allowed.most)
    bounds = min(low, *numbers), max(high, *numbers), _exact_step(allowed.step, numbers)

    width = 2 if allowed.is_interval and len(numbers) % 2 == 0 else 1
    count = len(numbers) // width
    parts = ("left", "top", "right", "bottom") if (name, count) == ("padding", 4) else allowed.parts
    labels = [
        f"{name} {parts[at]}" if len(parts) == count else f"{name}[{at}]" for at in range(count)
    ]
    return [
        Slider(label if count > 1 else name, slice(at * width, (at + 1) * width), *bounds)
        for at, label in enumerate(labels)
    ]


def _guessed_range(name: str, numbers: Sequence[float]) -> Number:
    """For an argument of a user's transform, from its present value."""
    is_whole = all(type(number) is int for number in numbers)
    reach = max(map(abs, numbers))
    high = 1 if name == "p" else max(2 * reach, 10) if is_whole else 2 * reach or 1
    step = 1 if is_whole else 10 ** (math.floor(math.log10(high)) - 2)
    kind = Interval if len(numbers) == 2 and numbers[0] < numbers[1] else Number
    return kind(-high if min(numbers) < 0 else 0, high, step=step)


def _exact_step(step: float, numbers: Sequence[float]) -> float:
    """Refine `step` until it hits all `numbers`, since a slider snaps to its nearest step.

    0.125 needs a finer step than 0.01. Numbers that no step hits, such as 4 / 3, are ignored.
    """
    short = [number for number in numbers if round(number, _MOST_DECIMALS) == number]
    finer = (10**-decimals for decimals in range(1, _MOST_DECIMALS + 1) if 10**-decimals < step)
    for candidate in (step, *finer) if step <= 1 else ():
        if all(abs(math.remainder(number, candidate)) < 1e-9 for number in short):
            return candidate
    return step
