"""Walking a pipeline for one clip, to turn its transforms into ops.

Each step draws from its own random stream, whose id follows from the step's position in the
pipeline. So adding a step leaves the draws of the others as they were.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from clipaug.plan.errors import InputError
from clipaug.plan.fusion import can_pick_before, picks_first
from clipaug.plan.markers import (
    AtStreams,
    Attempts,
    Callback,
    Context,
    Drawable,
    ForBatch,
    ForCamera,
    ForEnds,
    ForFrames,
    ForKeys,
    ForViews,
    PadTogether,
    SpecInContext,
)
from clipaug.plan.ops import (
    Colours,
    Crop,
    EachFrame,
    Op,
    PickFrames,
    TargetOp,
    Views,
    all_ops,
    spec_after,
)
from clipaug.plan.random import CapturedRng, DriftRng, Rng, extend_key, substreams
from clipaug.plan.spec import Spec, with_length

ROOT_STREAM = 0x9AE16A3B2F90404F
# Far above any real pipeline; a `draw` that returns its own transform would never end.
MAX_STEPS = 100_000
MAX_VIEWS = 10_000
# On a longer clip, `PerFrame` and `Drift` wait to learn which frames are kept, and draw for those.
_FEW_FRAMES = 64
PADS_PARTS = "PadBatch and PadFrames cannot pad views or single frames. Use a call of its own."

# The steps that are still to be drawn, as a linked list whose tail several clips can share:
# (a step, the transform that returned it, the key to draw it with or None for the clip's own,
# its stream id, the steps after it).
Pending = tuple[Any, Drawable, int | None, int, "Pending | None"]
# The transform that drew an op, and its stream id.
Author = tuple[Drawable, int]


def pushed(
    steps: Sequence[Any], author: Drawable, key: int | None, stream: int, rest: Pending | None
) -> Pending | None:
    """`rest`, with the list of steps that `author` returned in front."""
    streams = substreams(stream, index := len(steps))
    while (index := index - 1) >= 0:
        rest = steps[index], author, key, streams[index], rest
    return rest


def are_ops(steps: Sequence[Any]) -> bool:
    for step in steps:  # noqa: SIM110 (`all` takes three times as long)
        if not isinstance(step, Op):
            return False
    return True


def joined(plan: tuple[Op, ...], ops: Sequence[Op]) -> tuple[Op, ...]:
    """Colour steps that follow each other become one op."""
    for op in ops:
        if type(op) is Colours and plan and type(last := plan[-1]) is Colours:
            plan = (*plan[:-1], Colours(last.steps + op.steps))
        else:
            plan += (op,)
    return plan


class _Chains(Sequence[Any]):
    """The ops of each frame, drawn when they are asked for."""

    def __init__(self, draw: Callable[[int], tuple[Op, ...]], count: int) -> None:
        self._draw, self._frames = cache(draw), range(count)

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, frame: Any) -> Any:
        return self._draw(self._frames[frame])


class NestedBreak(NamedTuple):
    """A graph break inside per-frame steps or views. Each of those has a drawing of its own."""

    drawings: list[Drawing]
    name: str
    of_views: bool


class Drawing:
    """One clip's way through a pipeline. It stops at a graph break, and can be resumed.

    A graph break is a step that cannot be drawn past without pixels, or other clips' sizes.
    """

    __slots__ = (
        "_deferred", "_inherited", "_views", "_waiting", "authors", "batch_key", "context", "done",
        "graph_break", "key", "ops", "pending", "rng", "source", "spec",
    )  # fmt: skip

    def __init__(
        self,
        pending: Pending | None,
        source: Spec,
        key: int,
        batch_key: Callable[[], int],
        context: Context | None = None,
        rng: Callable[[int], Rng] = Rng,
        inherited: tuple[Op, ...] = (),
        views: int = 1,
    ) -> None:
        """`inherited` are the ops that led from the sample's clip to `source`.

        `views` is how many views the steps so far have made, for the limit on those.
        """
        self.pending, self.key, self.batch_key, self.rng = pending, key, batch_key, rng
        self.context, self._inherited, self._views = context, inherited, views
        # The first of `ops` whose frames are not drawn yet, and the spec before it.
        self._deferred: tuple[int, Spec] | None = None
        self.source = self.spec = source  # before and after `ops`
        self.done: tuple[Op, ...] = ()  # those that have run, and gave `source`
        self.ops: list[Op] = []
        self.authors: list[Author] = []  # of each op
        self.graph_break: Callback | NestedBreak | PadTogether | None = None

    @property
    def history(self) -> tuple[Op, ...]:
        """All of its ops, whether or not they have run."""
        return (*self.done, *self.ops)

    def advance(self, until: Pending | None = None) -> Drawing:
        """Draw the pending steps, up to `until`, a graph break or the end."""
        for _ in range(MAX_STEPS):
            if (pending := self.pending) is until or pending is None or self.graph_break:
                if self._deferred and (pending is None or self.graph_break):
                    self._draw_kept_frames(*self._deferred)
                return self
            step, author, key, stream, self.pending = pending
            try:
                if isinstance(step, Drawable):
                    if step._is_called and step is not author:  # the root is in its `forward`
                        step = step._adopt(step)
                    author, state = step, self.key if key is None else key
                    if step._draws_for_batch:
                        state = self.batch_key()
                    spec = self._visible_spec() if self.context else self.spec
                    step = step.draw(self.rng(state ^ stream), spec)
                if isinstance(step, Op):
                    self.extend((step,), (author, stream), step.after(self.spec))
                elif step is not None:
                    self._unfold(step, author, key, stream)
            except InputError as error:
                error.add_context(type(author).__name__)
                raise
        raise RecursionError(
            f"{type(author).__name__}: the pipeline has not ended after {MAX_STEPS:,} steps. "
            "Does a draw() return its own transform?"
        )

    def resume(self, source: Spec) -> None:
        """Draw on after a callable, which has given a clip of `source`."""
        self.source = self.spec = source
        self.ops, self.authors, self.graph_break = [], [], None
        self.advance()

    def resume_with(self, ops: Sequence[Op]) -> None:
        """Draw on after a graph break that needed no pixels, and has come to `ops`."""
        self.pending, self.graph_break = (list(ops), *self._waiting, self.pending), None
        self.advance()

    def emit(self, op: Op, author: Drawable, stream: int) -> None:
        self.extend((op,), (author, stream), op.after(self.spec))

    def extend(self, ops: Sequence[Op], author: Author, spec: Spec) -> None:
        """Add ops that give `spec`, as `joined` does."""
        drawn, self.spec = self.ops, spec
        for op in ops:
            if type(op) is Colours and drawn and type(last := drawn[-1]) is Colours:
                drawn[-1] = Colours(last.steps + op.steps)
            else:
                drawn.append(op)
                self.authors.append(author)

    def _visible_spec(self) -> Spec:
        """The spec as a `draw` sees it, with the clip's timestamps and targets."""
        if self.context is None:
            return self.spec
        return SpecInContext(self.spec, self.context, (*self._inherited, *self.history))

    def _unfold(self, step: Any, author: Drawable, key: int | None, stream: int) -> None:
        """Take in what a `draw` has returned, other than one op."""
        kind = type(step)
        if kind is list or kind is tuple:
            if are_ops(step):
                self.extend(step, (author, stream), spec_after(self.spec, step))
            else:
                self.pending = pushed(step, author, key, stream, self.pending)
        elif kind is Callback or kind is PadTogether:
            self.graph_break, self._waiting = step, (author, key, stream)
        elif kind is ForKeys:
            if self.context and any(name in step.keys for name in self.context.path):
                self._unfold([step.transform], author, key, stream)
        elif kind is AtStreams:
            for inner, inner_stream in reversed(step.steps):
                self.pending = inner, author, key, inner_stream, self.pending
        elif kind is Attempts:
            self._draw_attempts(step, author, key, stream)
        elif kind is ForBatch:
            self._unfold([step.transform], author, self.batch_key(), stream)
        elif kind is ForCamera:
            camera = self.context.camera if self.context else 0
            self._unfold([step.transform], author, key, extend_key(stream, camera))
        elif kind is ForFrames:
            self._draw_frames(step.transform, author, key, stream)
        elif kind is ForEnds:
            self._draw_ends(step.transform, author, key, stream)
        elif kind is ForViews:
            self._draw_views(step.branches, author, key, stream)
        else:
            self._unfold([author._adopt(step)], author, key, stream)

    def _branch(self, pending: Pending, views: int = 1) -> Drawing:
        history = (*self._inherited, *self.history)
        given = self.key, self.batch_key, self.context, self.rng, history, self._views * views
        return Drawing(pending, self.spec, *given).advance()

    def _frame_drawer(self) -> Callable[[Pending, int, Callable[[int], Rng]], Drawing]:
        """A function that draws for one frame. It may be called after later steps are drawn."""
        earlier, frame_spec = (*self._inherited, *self.history), with_length(self.spec, 1)
        key, batch_key, context = self.key, self.batch_key, self.context

        def draw(pending: Pending, frame: int, rng: Callable[[int], Rng]) -> Drawing:
            history = (*earlier, PickFrames((frame,))) if context else ()
            drawing = Drawing(pending, frame_spec, key, batch_key, context, rng, history).advance()
            _check_per_frame(drawing.ops)
            return drawing

        return draw

    def _draw_attempts(
        self, step: Attempts, author: Drawable, key: int | None, stream: int
    ) -> None:
        for substream in substreams(stream, step.tries):
            attempt = self._branch((step.transform, author, key, substream, None))
            if stop := attempt.graph_break:
                raise InputError(f"{stop.name} cannot be drawn again. Move it outside.")
            if step.accepts(attempt._visible_spec()):
                return self._unfold(attempt.ops, author, key, stream)

    def _join(self, drawings: list[Drawing], of_views: bool, author: Drawable, stream: int) -> None:
        for drawing in drawings:
            if isinstance(drawing.graph_break, PadTogether):
                raise InputError(PADS_PARTS)
            if drawing.graph_break:
                self.graph_break = NestedBreak(drawings, drawing.graph_break.name, of_views)
                return
        chains = tuple(tuple(drawing.ops) for drawing in drawings)
        self.emit(Views(chains) if of_views else EachFrame(chains), author, stream)

    def _draw_frames(self, step: Drawable, author: Drawable, key: int | None, stream: int) -> None:
        draw, count, rng = self._frame_drawer(), self.spec.num_frames, self.rng

        def drawing(frame: int) -> Drawing:
            return draw((step, author, key, extend_key(stream, frame), None), frame, rng)

        def chain(frame: int) -> tuple[Op, ...]:
            if (drawn := drawing(frame)).graph_break:
                raise InputError(PADS_PARTS)
            return tuple(drawn.ops)

        if count > _FEW_FRAMES and not step._may_break_graph():
            self._defer(_Chains(chain, count), author, stream)
        else:
            self._join(list(map(drawing, range(count))), False, author, stream)

    def _defer(self, chains: _Chains, author: Drawable, stream: int) -> None:
        """Add an `EachFrame` whose frames are drawn when it is known which of them are kept."""
        spec = with_length(spec_after(with_length(self.spec, 1), chains[0]), len(chains))
        self._deferred = self._deferred or (len(self.ops), self.spec)
        self.extend((EachFrame(cast(Any, chains)),), (author, stream), spec)

    def _draw_kept_frames(self, start: int, spec: Spec) -> None:
        """Move later picks in front of what was deferred, and draw for the frames that are left."""
        ops, authors, self._deferred = self.ops, self.authors, None
        # A step on targets may look at all frames of a track.
        runs = groupby(ops[start:], lambda op: can_pick_before(op) and not isinstance(op, TargetOp))
        for can_move, run in [(can_move, list(run)) for can_move, run in runs]:
            earlier = authors[start : start + len(run)]
            for at, op in picks_first(run) if can_move else enumerate(run):
                if type(op) is EachFrame:
                    op = EachFrame(tuple(op.chains))
                ops[start], authors[start], start = op, earlier[at], start + 1
                try:
                    spec = op.after(spec)
                except InputError as error:
                    error.add_context(type(earlier[at][0]).__name__)
                    raise

    def _draw_ends(self, step: Drawable, author: Drawable, key: int | None, stream: int) -> None:
        pending, count = (step, author, key, substreams(stream, 1)[0], None), self.spec.num_frames
        refusing = CapturedRng if self.rng is CapturedRng else None
        draw = self._frame_drawer()
        first, last = (
            draw(pending, end * (count - 1), refusing or partial(DriftRng, end=end))
            for end in (0, 1)
        )
        if stop := first.graph_break:
            raise InputError(f"{stop.name} cannot be interpolated. Use PerFrame for it.")

        def chain(frame: int) -> tuple[Op, ...]:
            return _drifted(first.source, first.ops, last.ops, frame, frame / max(count - 1, 1))

        if count > _FEW_FRAMES:
            self._defer(_Chains(chain, count), author, stream)
        else:
            self.emit(EachFrame(tuple(map(chain, range(count)))), author, stream)

    def _draw_views(
        self, branches: Sequence[Any], author: Drawable, key: int | None, stream: int
    ) -> None:
        if self._views * len(branches) > MAX_VIEWS:
            raise InputError(
                f"this would make {self._views * len(branches):,} views of each clip, past the "
                f"limit of {MAX_VIEWS:,}. Each step that makes views multiplies their number."
            )
        later, self.pending = self.pending, None  # each view draws the later steps itself
        drawings = [
            self._branch((branch, author, key, substream, later), len(branches))
            for branch, substream in zip(branches, substreams(stream, len(branches)), strict=True)
        ]
        self._join(drawings, True, author, stream)


def _check_per_frame(ops: Sequence[Op]) -> None:
    for op in all_ops(ops):
        if op.not_per_frame:
            raise InputError(
                f"{op.not_per_frame} needs the whole clip. Move it before or after this step."
            )


def _drifted(
    spec: Spec, first: Sequence[Op], last: Sequence[Op], frame: int, share: float
) -> tuple[Op, ...]:
    """The ops of one frame of `spec`, `share` of the way from one draw to the other."""
    ops = []
    for op in _interpolated(tuple(first), tuple(last), share):
        if type(op) is Crop:  # a corner and a size that both round up could leave the frame
            top, left = min(op.top, spec.height - op.height), min(op.left, spec.width - op.width)
            op = op.replace(top=top, left=left)
        elif type(op) is not EachFrame:
            op = op.from_frame(frame)
        spec = op.after(spec)
        ops.append(op)
    return tuple(ops)


def _interpolated(first: Any, last: Any, share: float) -> Any:
    kinds = {type(first), type(last)}
    if kinds <= {int, float}:
        value = first if first == last else first * (1 - share) + last * share
        return value if float in kinds else round(value)
    if len(kinds) == 1 and isinstance(first, Op):
        return type(first)(*_interpolated(first.fields(), last.fields(), share))
    if len(kinds) == 1 and isinstance(first, tuple) and len(first) == len(last):
        return tuple([_interpolated(a, b, share) for a, b in zip(first, last, strict=True)])
    if kinds == {bytes} and first != last and len(first) == len(last):  # an op's float32 array
        start, end = (np.frombuffer(values, "<f4") for values in (first, last))
        return (start * (1 - share) + end * share).astype("<f4").tobytes()
    if len(kinds) > 1 or first != last:
        raise InputError(
            "its two draws took different steps, so there is nothing in between. Inside Drift, "
            "decide what to do with rng.random() or rng.choice(), and how much with rng.uniform()."
        )
    return first
