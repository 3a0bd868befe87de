"""Walking a pipeline for one clip, to turn its transforms into ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

from clipaug.plan import drift
from clipaug.plan.context import Context, SpecInContext
from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops
from clipaug.plan.markers import (
    AtStreams,
    Attempts,
    Call,
    Drawable,
    ForBatch,
    ForEnds,
    ForFrames,
    ForKeys,
    ForViews,
    PadTogether,
)
from clipaug.plan.ops import (
    OP_TYPES,
    BoxClamping,
    BoxFormat,
    Colours,
    EachFrame,
    Mix,
    Op,
    PatchMask,
    PickFrames,
    Sanitize,
    Views,
)
from clipaug.plan.random import CapturedRng, Rng, substreams
from clipaug.plan.spec import Spec, with_length

ROOT_STREAM = 0x9AE16A3B2F90404F
# Far above any real pipeline; a `draw` that returns its own transform would never end.
_MAX_STEPS = 100_000
PADS_PARTS = "PadBatch cannot pad views or single frames. Give it a call of its own."
_ON_WHOLE_CLIPS = {
    PickFrames: "a step that picks frames",
    Views: "a step that makes views",
    PatchMask: "a mask",
    Mix: "mixing",
    Sanitize: "sanitising",
    BoxFormat: "a change of box format",
    BoxClamping: "a change of clamping mode",
}


class InnerCalls(NamedTuple):
    """A barrier inside per-frame steps or views: each of their drawings is at its own point."""

    drawings: list[Drawing]
    name: str
    of_views: bool


# A step, the transform that returned it, a key and a place.
Pending = tuple[Any, Drawable, int, int]
# For one call, by place: a step that is not random, the spec it met, its op, and the spec after it.
Settled = dict[int, tuple[Drawable, Spec, Op, Spec]]


class Drawing:
    """One clip's way through a pipeline. It stops at a barrier, and can be resumed."""

    __slots__ = (
        "_batch_key", "_inherited", "_pending", "_rng", "_settled", "_waiting",
        "authors", "barrier", "context", "done", "ops", "source", "spec",
    )  # fmt: skip

    def __init__(
        self,
        steps: list[Pending],
        source: Spec,
        batch_key: Callable[[], int],
        context: Context | None = None,
        inherited: tuple[Op, ...] = (),
        rng: Callable[[int], Rng] = Rng,
        settled: Settled | None = None,
    ) -> None:
        """The next of `steps` is the last. `inherited` led from the sample's clip to `source`.

        The clips of a batch share `settled`, so that what they have in common is drawn once.
        """
        self._pending, self._batch_key, self._rng = steps, batch_key, rng
        self.context, self._inherited, self._settled = context, inherited, settled
        self.done: list[Op] = []  # what has been run, up to `source`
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
        self._go_on()

    def proceed(self, ops: Sequence[Op]) -> None:
        """Draw on past a barrier that needed no pixels, and has come to `ops`."""
        try:
            self._unfold(list(ops), *self._waiting)
        except InputError as error:
            error.add_context(type(self._waiting[0]).__name__)
            raise
        self._go_on()

    def _history(self) -> tuple[Op, ...]:
        return (*self._inherited, *self.done, *self.ops)

    def _seen_spec(self) -> Spec:
        if self.context is None:
            return self.spec
        return SpecInContext(self.spec, self.context, self._history())

    def _go_on(self) -> None:
        self.barrier: Call | InnerCalls | PadTogether | None = None
        pending, rng, context, settled = self._pending, self._rng, self.context, self._settled
        for _ in range(_MAX_STEPS):
            if not pending or self.barrier:
                return
            step, author, key, place = pending.pop()
            spec = self.spec
            if settled and (known := settled.get(place)) and known[0] is step and known[1] is spec:
                _, _, op, after = known
                self._emit(op, step, place, after)
                continue
            try:
                if is_step := isinstance(step, Drawable):
                    author = step
                    own_key = self._batch_key() if step._draws_for_batch else key
                    step = step.draw(rng(own_key ^ place), self._seen_spec() if context else spec)
                if type(step) in OP_TYPES:
                    self._emit(step, author, place)
                    if settled is not None and is_step and not author._is_random:
                        settled[place] = author, spec, step, self.spec
                elif step is not None:
                    self._unfold(step, author, key, place)
            except InputError as error:
                error.add_context(type(author).__name__)
                raise
        raise RecursionError(
            f"{type(author).__name__}: the pipeline has not ended after {_MAX_STEPS:,} steps. "
            "Does a draw() return its own transform?"
        )

    def _emit(self, op: Op, author: Drawable, place: int, after: Spec | None = None) -> None:
        self.spec = after or op.after(self.spec)
        if type(op) is Colours and self.ops and type(last := self.ops[-1]) is Colours:
            self.ops[-1] = Colours(last.steps + op.steps)
        else:
            self.ops.append(op)
            self.authors.append((author, place))

    def _unfold(self, step: Any, author: Drawable, key: int, place: int) -> None:
        kind = type(step)
        if kind is list or kind is tuple:
            for own in step:
                if type(own) not in OP_TYPES:
                    places = substreams(place, len(step))
                    self._pending += zip(step[::-1], repeat(author), repeat(key), places[::-1])
                    return
            for op in step:
                self._emit(op, author, place)
        elif kind is Call or kind is PadTogether:
            self.barrier, self._waiting = step, (author, key, place)
        elif kind is ForKeys:
            if self.context and any(name in step.keys for name in self.context.path):
                self._unfold([step.transform], author, key, place)
        elif kind is AtStreams:
            self._pending += [(own, author, key, at) for own, at in reversed(step.steps)]
        elif kind is Attempts:
            self._draw_attempts(step, author, key, place)
        elif kind is ForBatch:
            self._unfold([step.transform], author, self._batch_key(), place)
        elif kind is ForFrames:
            self._draw_frames(step.transform, author, key, place)
        elif kind is ForEnds:
            self._draw_ends(step.transform, author, key, place)
        elif kind is ForViews:
            self._draw_views(step.branches, author, key, place)
        else:
            self._unfold([author._adopt(step)], author, key, place)

    def _inner(self, steps: list[Pending]) -> Drawing:
        return Drawing(steps, self.spec, self._batch_key, self.context, self._history(), self._rng)

    def _draw_frame(self, step: Pending, frame: int, rng: Callable[[int], Rng]) -> Drawing:
        history = (*self._history(), PickFrames((frame,))) if self.context else ()
        spec = with_length(self.spec, 1)
        drawing = Drawing([step], spec, self._batch_key, self.context, history, rng)
        for op in all_ops(drawing.ops):
            if what := _ON_WHOLE_CLIPS.get(type(op)):
                raise InputError(f"{what} needs the whole clip. Move it before or after this step.")
        return drawing

    def _draw_attempts(self, step: Attempts, author: Drawable, key: int, place: int) -> None:
        for own in substreams(place, step.tries):
            attempt = self._inner([(step.transform, author, key, own)])
            if attempt.barrier:
                raise InputError(f"{attempt.barrier.name} cannot be drawn again. Move it outside.")
            if step.accepts(attempt._seen_spec()):
                return self._unfold(attempt.ops, author, key, place)

    def _join(self, drawings: list[Drawing], of_views: bool, author: Drawable, place: int) -> None:
        for drawing in drawings:
            if isinstance(drawing.barrier, PadTogether):
                raise InputError(PADS_PARTS)
            if drawing.barrier:
                self.barrier = InnerCalls(drawings, drawing.barrier.name, of_views)
                return
        chains = tuple(tuple(drawing.ops) for drawing in drawings)
        self._emit(Views(chains) if of_views else EachFrame(chains), author, place)

    def _draw_frames(self, transform: Drawable, author: Drawable, key: int, place: int) -> None:
        drawings = [
            self._draw_frame((transform, author, key, own), frame, self._rng)
            for frame, own in enumerate(substreams(place, self.spec.num_frames))
        ]
        self._join(drawings, False, author, place)

    def _draw_ends(self, transform: Drawable, author: Drawable, key: int, place: int) -> None:
        step = transform, author, key, substreams(place, 1)[0]
        count = self.spec.num_frames
        refusing = CapturedRng if self._rng is CapturedRng else None
        first, last = (
            self._draw_frame(step, end * (count - 1), refusing or partial(drift.DriftRng, end=end))
            for end in (0, 1)
        )
        if first.barrier:
            raise InputError(f"{first.barrier.name} cannot be interpolated. Use PerFrame for it.")
        chains = tuple(
            drift.frame_ops(first.source, first.ops, last.ops, frame, frame / max(count - 1, 1))
            for frame in range(count)
        )
        self._emit(EachFrame(chains), author, place)

    def _draw_views(self, branches: Sequence[Any], author: Drawable, key: int, place: int) -> None:
        later = self._pending.copy()
        self._pending.clear()
        drawings = [
            self._inner([*later, (branch, author, key, own)])
            for branch, own in zip(branches, substreams(place, len(branches)), strict=True)
        ]
        self._join(drawings, True, author, place)
