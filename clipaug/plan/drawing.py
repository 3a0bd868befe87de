"""Walking a pipeline for one clip, to turn its transforms into ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from clipaug.plan import drift
from clipaug.plan.errors import Refusal
from clipaug.plan.frames import all_ops
from clipaug.plan.ops import OP_TYPES, Colours, EachFrame, Mix, Op, PatchMask, PickFrames, Views
from clipaug.plan.random import Rng, places_within
from clipaug.plan.spec import Spec, with_length

ROOT_PLACE = 0x9AE16A3B2F90404F
# Far above any real pipeline; a `draw` that returns its own transform would never end.
_MAX_STEPS = 100_000
_ON_WHOLE_CLIPS = {
    PickFrames: "a step that picks frames",
    Views: "a step that makes views",
    PatchMask: "a mask",
    Mix: "mixing",
}


class Drawable:
    """What drawing needs of a transform."""

    @property
    def _draws_for_batch(self) -> bool:
        """Whether its own numbers come from the batch's key. Its parts keep the clip's."""
        return False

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


class ForEnds(NamedTuple):
    """Returned by `draw`: draw `transform` for the first and last frame, and move between."""

    transform: Drawable


class ForViews(NamedTuple):
    """Returned by `draw`: each branch starts a view. Later steps draw alike for all views."""

    branches: Sequence[Any]


class Call(NamedTuple):
    """Returned by `draw`: a barrier. Drawing can only go on once `function` has seen pixels."""

    function: Callable[[Any], Any]
    name: str
    needs_tensor: bool = False


class InnerCalls(NamedTuple):
    """A barrier inside per-frame steps or views: each of their drawings is at its own point."""

    drawings: list[Drawing]
    name: str
    of_views: bool


# A step, the transform that returned it, a key and a place.
Pending = tuple[Any, Drawable, int, int]


class Drawing:
    """One clip's way through a pipeline. It stops at a barrier, and can be resumed."""

    __slots__ = ("_batch_key", "_pending", "_rng", "authors", "barrier", "ops", "source", "spec")

    def __init__(
        self, steps: list[Pending], source: Spec, batch_key: int, rng: Callable[[int], Rng] = Rng
    ) -> None:
        """The next of `steps` is the last."""
        self._pending, self._batch_key, self._rng = steps, batch_key, rng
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
        self.barrier: Call | InnerCalls | None = None
        pending = self._pending
        for _ in range(_MAX_STEPS):
            if not pending or self.barrier:
                return
            step, author, key, place = pending.pop()
            try:
                if isinstance(step, Drawable):
                    author = step
                    own_key = self._batch_key if step._draws_for_batch else key
                    step = step.draw(self._rng(own_key ^ place), self.spec)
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
        if type(op) is Colours and self.ops and type(last := self.ops[-1]) is Colours:
            self.ops[-1] = Colours(last.steps + op.steps)
        else:
            self.ops.append(op)
            self.authors.append((author, place))

    def _unfold(self, step: Any, author: Drawable, key: int, place: int) -> None:
        kind = type(step)
        if kind is list or kind is tuple:
            if OP_TYPES.issuperset(map(type, step)):
                for op in step:
                    self._emit(op, author, place)
                return
            places = places_within(place, len(step))
            for index in range(len(step) - 1, -1, -1):
                self._pending.append((step[index], author, key, places[index]))
        elif kind is Call:
            self.barrier = step
        elif kind is ForBatch:
            self._unfold([step.transform], author, self._batch_key, place)
        elif kind is ForFrames:
            self._draw_frames(step.transform, author, key, place)
        elif kind is ForEnds:
            self._draw_ends(step.transform, author, key, place)
        elif kind is ForViews:
            self._draw_views(step.branches, author, key, place)
        else:
            self._unfold([author._adopt(step)], author, key, place)

    def _draw_frame(self, step: Pending, rng: Callable[[int], Rng]) -> Drawing:
        drawing = Drawing([step], with_length(self.spec, 1), self._batch_key, rng)
        for op in all_ops(drawing.ops):
            if what := _ON_WHOLE_CLIPS.get(type(op)):
                raise Refusal(f"{what} needs the whole clip. Move it before or after this step.")
        return drawing

    def _join(self, drawings: list[Drawing], of_views: bool, author: Drawable, place: int) -> None:
        for drawing in drawings:
            if drawing.barrier:
                self.barrier = InnerCalls(drawings, drawing.barrier.name, of_views)
                return
        chains = tuple(tuple(drawing.ops) for drawing in drawings)
        self._emit(Views(chains) if of_views else EachFrame(chains), author, place)

    def _draw_frames(self, transform: Drawable, author: Drawable, key: int, place: int) -> None:
        drawings = [
            self._draw_frame((transform, author, key, frame_place), self._rng)
            for frame_place in places_within(place, self.spec.num_frames)
        ]
        self._join(drawings, False, author, place)

    def _draw_ends(self, transform: Drawable, author: Drawable, key: int, place: int) -> None:
        step = transform, author, key, places_within(place, 1)[0]
        first, last = (self._draw_frame(step, partial(drift.DriftRng, end=end)) for end in (0, 1))
        if first.barrier:
            raise Refusal(f"{first.barrier.name} cannot be interpolated. Use PerFrame for it.")
        count = self.spec.num_frames
        chains = tuple(
            drift.frame_ops(first.source, first.ops, last.ops, frame, frame / max(count - 1, 1))
            for frame in range(count)
        )
        self._emit(EachFrame(chains), author, place)

    def _draw_views(self, branches: Sequence[Any], author: Drawable, key: int, place: int) -> None:
        later = self._pending.copy()
        self._pending.clear()
        drawings = [
            Drawing([*later, (branch, author, key, own)], self.spec, self._batch_key, self._rng)
            for branch, own in zip(branches, places_within(place, len(branches)), strict=True)
        ]
        self._join(drawings, True, author, place)
