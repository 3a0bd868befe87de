"""Walking a pipeline for one clip, to turn its transforms into ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from clipaug.plan.errors import Refusal
from clipaug.plan.ops import OP_TYPES, EachFrame, Op
from clipaug.plan.random import Rng, places_within
from clipaug.plan.spec import Spec, with_length

ROOT_PLACE = 0x9AE16A3B2F90404F
# Far above any real pipeline; a `draw` that returns its own transform would never end.
_MAX_STEPS = 100_000


class Drawable:
    """What drawing needs of a transform."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        raise NotImplementedError

    def _adopt(self, step: Any) -> Drawable:
        """A transform that stands for a foreign step returned by `draw`."""
        raise NotImplementedError


class ForBatch(NamedTuple):
    """Returned by `draw`: draw `transform` from the batch's key."""

    transform: Drawable


class ForFrames(NamedTuple):
    """Returned by `draw`: draw `transform` anew for each frame."""

    transform: Drawable


class Call(NamedTuple):
    """Returned by `draw`: a barrier. Drawing can only go on once `function` has seen pixels."""

    function: Callable[[Any], Any]
    name: str
    needs_tensor: bool = False


class FrameCalls(NamedTuple):
    """A barrier inside per-frame steps: each frame's drawing stands at its own point."""

    drawings: list[Drawing]
    name: str


class Drawing:
    """One clip's way through a pipeline. It stops at a barrier, and can be resumed."""

    __slots__ = ("_batch_key", "_pending", "authors", "barrier", "ops", "source", "spec")

    def __init__(
        self, root: Drawable, source: Spec, key: int, batch_key: int, place: int = ROOT_PLACE
    ) -> None:
        self._batch_key = batch_key
        # (step, the transform that returned it, key, place), the next step last.
        self._pending: list[tuple[Any, Drawable, int, int]] = [(root, root, key, place)]
        self.resume(source)

    @property
    def has_more(self) -> bool:
        """Whether any step follows the barrier."""
        return bool(self._pending)

    def resume(self, source: Spec) -> None:
        """Draw for a clip of `source`, up to the next barrier or the end."""
        self.source = self.spec = source
        self.ops: list[Op] = []
        self.authors: list[tuple[Drawable, int]] = []
        self.barrier: Call | FrameCalls | None = None
        pending = self._pending
        for _ in range(_MAX_STEPS):
            if not pending or self.barrier:
                return
            step, author, key, place = pending.pop()
            try:
                if isinstance(step, Drawable):
                    author = step
                    step = step.draw(Rng(key ^ place), self.spec)
                if type(step) in OP_TYPES:
                    self._emit(step, author, place)
                elif step is not None:
                    self._unfold(step, author, key, place)
            except Refusal as refusal:
                refusal.blame(type(author).__name__)
                raise
        raise RecursionError(
            f"{type(author).__name__}: the pipeline has not ended after {_MAX_STEPS:,} steps. "
            "Does a draw() return its own transform?"
        )

    def _emit(self, op: Op, author: Drawable, place: int) -> None:
        self.spec = op.after(self.spec)
        self.ops.append(op)
        self.authors.append((author, place))

    def _unfold(self, step: Any, author: Drawable, key: int, place: int) -> None:
        kind = type(step)
        if kind is list or kind is tuple:
            if all([type(part) in OP_TYPES for part in step]):
                for op in step:
                    self._emit(op, author, place)
                return
            places = places_within(place, len(step))
            self._pending += [
                (step[index], author, key, places[index]) for index in range(len(step) - 1, -1, -1)
            ]
        elif kind is Call:
            self.barrier = step
        elif kind is ForBatch:
            self._unfold([step.transform], author, self._batch_key, place)
        elif kind is ForFrames:
            self._draw_frames(step.transform, author, key, place)
        else:
            self._unfold([author._adopt(step)], author, key, place)

    def _draw_frames(self, transform: Drawable, author: Drawable, key: int, place: int) -> None:
        frame = with_length(self.spec, 1)
        drawings = [
            Drawing(transform, frame, key, self._batch_key, frame_place)
            for frame_place in places_within(place, self.spec.num_frames)
        ]
        for drawing in drawings:
            if drawing.barrier:
                self.barrier = FrameCalls(drawings, drawing.barrier.name)
                return
        self._emit(EachFrame(tuple(tuple(drawing.ops) for drawing in drawings)), author, place)
