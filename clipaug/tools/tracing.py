"""Drawing as a call would, while noting which step each op comes from."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from clipaug.engine.drawn import Pipeline
from clipaug.plan.markers import Call, Drawable
from clipaug.plan.ops import OP_TYPES, Colours, Op
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.tools.steps import Step, named_steps
from clipaug.transforms.base import Transform


class Trace:
    """`pipeline` draws what `transform` does, with `on_call`'s answer in each callable's place."""

    def __init__(self, transform: Transform, on_call: Callable[[Step, Call], Call | Op]) -> None:
        self.steps, self._on_call = named_steps(transform), on_call
        self.pipeline: Pipeline = transform._pipeline()._replace(
            root=self.marked(transform, transform, self.steps[id(transform)])
        )
        self.clear()

    def clear(self) -> None:
        """Forgets the ops drawn so far."""
        self._by_id: dict[int, tuple[Step, Any]] = {}  # holding each keeps its id its own
        self._by_kind: dict[str, Step] = {}

    def authors(self, op: Op) -> list[tuple[Step, str]]:
        """Who drew an op, and what it does in a word. A run of colours may have several."""
        parts = op.steps if type(op) is Colours else (op,)
        return [(step, _kind(part)) for part in parts if (step := self._author(part))]

    def _author(self, part: Any) -> Step | None:
        if id(part) in self._by_id:
            return self._by_id[id(part)][0]
        # Drift and noise make new ops of those that were drawn.
        return self._by_kind.get(_kind(part))

    def _noted(self, part: Any, step: Step) -> Any:
        self._by_id[id(part)], self._by_kind[_kind(part)] = (step, part), step
        return part

    def marked(self, drawn: Any, author: Drawable, step: Step) -> Any:
        """What `author` drew, as copies whose origin is known. Steps may share their ops."""
        kind = type(drawn)
        if kind is Colours:
            return Colours(tuple(self._noted((*own,), step) for own in map(list, drawn.steps)))
        if kind in OP_TYPES:
            if hasattr(drawn, "chains"):
                drawn = drawn._replace(chains=self.marked(drawn.chains, author, step))
            return self._noted(kind(*drawn), step)
        if kind is Call:
            answer = self._on_call(step, drawn)
            return answer if type(answer) is Call else self.marked(answer, author, step)
        if kind is list or kind is tuple:
            return kind(self.marked(each, author, step) for each in drawn)
        if isinstance(drawn, tuple):  # a marker
            names = [name for name in ("transform", "branches", "border") if hasattr(drawn, name)]
            inner = {name: self.marked(getattr(drawn, name), author, step) for name in names}
            return drawn._replace(**inner)  # type: ignore[attr-defined]
        if not callable(drawn):
            return drawn
        own = drawn if isinstance(drawn, Drawable) else author._adopt(drawn)
        return _called(type(own).__name__)(own, self.steps.get(id(drawn), step), self)


def _kind(part: Any) -> str:
    return part[0] if type(part) is tuple else type(part).__name__


class _Traced(Drawable):
    def __init__(self, transform: Drawable, step: Step, trace: Trace) -> None:
        self.transform, self.step, self.trace = transform, step, trace

    @cached_property
    def _draws_for_batch(self) -> bool:  # type: ignore[override]
        return self.transform._draws_for_batch

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self.trace.marked(self.transform.draw(rng, spec), self.transform, self.step)

    def _adopt(self, step: Any) -> Drawable:
        return self.transform._adopt(step)


@cache
def _called(name: str) -> type[_Traced]:
    """Errors name a step by its class."""
    return type(name, (_Traced,), {})
