"""Stages apart from a draw's numbers, so that many draws can share them, and a cache for those."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from clipaug.plan.axis import Axis, new
from clipaug.plan.program import Amount, Instruction
from clipaug.plan.stage import Region, Stage

T = TypeVar("T")

# The part of its source that a plan starts by resizing: top, left, height, width.
Window = tuple[int, int, int, int]


class Template(NamedTuple):
    """Stages with an `Amount` for each amount. If their plan has a window, that is left out too."""

    stages: Sequence[Stage]
    statistics: int = 0  # words for each frame, over all slots
    # If it is cached: room for what a backend makes of it.
    packed: dict[Hashable, Any] | None = None


class FrameGroup(NamedTuple):
    """Source frames that go through the same stages, and land from output frame `first` on."""

    frames: Sequence[int]
    first: int
    template: Template
    window: Window | None = None
    amounts: Sequence[float] = ()

    @property
    def stages(self) -> Sequence[Stage]:
        """With the window and the amounts filled in."""
        stages, amounts = self.windowed_stages, self.amounts
        return [_with_amounts(stage, amounts) for stage in stages] if amounts else stages

    @property
    def windowed_stages(self) -> Sequence[Stage]:
        """With only the window filled in. They read and write the same regions."""
        _, _, (stages, _, _), window, _ = self
        return (with_window(stages[0], window), *stages[1:]) if window else stages

    @property
    def region(self) -> Region:
        """The part of the source that may be read."""
        return self.windowed_stages[0].region

    def with_stages(self, frames: Sequence[int], stages: Sequence[Stage]) -> FrameGroup:
        """The same amounts for other frames, and for stages made from `windowed_stages`."""
        template = Template(stages, self.template.statistics)
        return FrameGroup(frames, self.first, template, None, self.amounts)


def with_window(stage: Stage, window: Window) -> Stage:
    (top, left, height, width), (y, x, *fields) = window, stage
    y, x = new(Axis, (top, 1, height, *y[3:])), new(Axis, (left, 1, width, *x[3:]))
    return new(Stage, (y, x, *fields))


def _filled(values: tuple[Any, ...], amounts: Sequence[float]) -> tuple[float, ...]:
    return tuple([amounts[value[0]] if type(value) is Amount else value for value in values])


def _with_amounts(stage: Stage, amounts: Sequence[float]) -> Stage:
    program = list(stage.program)
    for at, (opcode, channels, operands) in enumerate(program):
        if Amount in map(type, operands):
            program[at] = new(Instruction, (opcode, channels, _filled(operands, amounts)))
    reductions = tuple([_with_amounts(reduction, amounts) for reduction in stage.reductions])
    parameters = _filled(stage.parameters, amounts)
    return new(Stage, (*stage[:4], tuple(program), *stage[5:10], parameters, reductions))


class Recurring(Generic[T]):
    """A cache that takes a key only when it comes a second time.

    Many pipelines never draw the same structure twice. Keeping theirs would push out the others,
    and give the garbage collector long-lived objects to walk. After `size` keys it starts afresh.
    """

    def __init__(self, size: int) -> None:
        self.kept: dict[Hashable, T] = {}
        self._size, self._seen = size, set[int]()

    def admits(self, key: Hashable) -> bool:
        """Whether a key that is missing from `kept` should be put there."""
        if (digest := hash(key)) in self._seen:
            return True
        if len(self._seen) >= self._size:
            self._seen.clear()
            self.kept.clear()
        self._seen.add(digest)
        return False
