"""Drawing for all clips of a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import add, attrgetter
from typing import Any, NamedTuple

import numpy as np

from clipaug.plan.drawing import ROOT_STREAM, Author, Drawing, Pending, are_ops, joined, pushed
from clipaug.plan.errors import InputError
from clipaug.plan.markers import BatchDraw, Context, Drawable, PadTogether
from clipaug.plan.ops import (
    Colours,
    Mix,
    Op,
    PickFrames,
    SpatialOp,
    ValidArea,
    all_ops,
    holding_last,
    spec_after,
)
from clipaug.plan.random import FEWEST_IN_ARRAYS, BatchRng, Rng
from clipaug.plan.spec import Spec

_OPS, _HISTORY, _GRAPH_BREAK = map(attrgetter, ("ops", "history", "graph_break"))


class Keys(NamedTuple):
    """What a call's random numbers follow from."""

    clips: list[int]
    batch: Callable[[], int]  # few pipelines ask for it, so it is made on demand


class PlanBatch:
    """The ops of each clip of a batch, as far as they are drawn. One clip is a batch of one.

    While every step can be drawn for all clips at once, it only keeps what each step gave. A
    `Drawing` for each clip is made when that ends, or when one is asked for.
    """

    def __init__(
        self,
        specs: Sequence[Spec],
        keys: Keys,
        contexts: Sequence[Context] = (),
        rng: type[Rng] = Rng,
    ) -> None:
        self._specs, self._keys, self._contexts, self._rng = specs, keys, contexts, rng
        self._drawn: list[tuple[Author, BatchDraw]] = []
        self._drawings: list[Drawing] = []

    @classmethod
    def draw(
        cls,
        root: Drawable,
        specs: Sequence[Spec],
        keys: Keys,
        contexts: Sequence[Context] = (),
        rng: type[Rng] = Rng,
    ) -> PlanBatch:
        """Draw `root` for each clip, up to the first graph break that needs pixels."""
        batch = cls(specs, keys, contexts, rng)
        pending: Pending | None = root, root, None, ROOT_STREAM, None
        # A step may look at its clip's context, so clips that have one share no draw.
        if len(specs) > 1 and not contexts and rng is Rng:
            if not (pending := batch._draw_together(pending)):
                return batch
            _draw_in_groups(drawings := batch.drawings, pending)
        else:
            for drawing in (drawings := batch.drawings):
                drawing.pending = pending
        for drawing in drawings:
            drawing.advance()
        if drawings[0].graph_break or drawings[-1].graph_break:
            batch.pad_together()
        return batch

    @classmethod
    def of(cls, specs: Sequence[Spec], plans: Iterable[Sequence[Op]]) -> PlanBatch:
        """From ops that were drawn earlier. It checks that they suit these clips."""
        batch = cls(specs, Keys([0] * len(specs), int))
        for drawing, ops in zip(batch.drawings, plans, strict=False):
            drawing.ops, drawing.spec = list(ops), spec_after(drawing.source, ops)
        return batch

    def _draw_together(self, pending: Pending | None) -> Pending | None:
        """Draw steps for the whole batch for as long as that can be done. Gives those left."""
        spec, keys = self._specs[0], np.array(self._keys.clips, np.uint64)
        if self._specs.count(spec) < len(keys):
            return pending
        while pending := _opened(pending):
            step, _, _, stream, rest = pending
            if _needs_own_turn(step) or not (drawn := _draw_for_all(step, stream, spec, keys)):
                break
            self._drawn.append(((step, stream), drawn))
            spec, pending = drawn.spec, rest
        return pending

    @property
    def drawings(self) -> list[Drawing]:
        if not (drawings := self._drawings):
            (keys, batch_key), contexts, rng = self._keys, self._contexts, self._rng
            for index, spec in enumerate(self._specs):
                context = contexts[index] if contexts else None
                drawings.append(Drawing(None, spec, keys[index], batch_key, context, rng))
            for author, drawn in self._drawn:
                _hand_out(drawings, author, drawn)
        return drawings

    @property
    def ops(self) -> list[Sequence[Op]]:
        """Each clip's ops that are drawn and have not run."""
        if self._drawings:
            return list(map(_OPS, self._drawings))
        plans: list[Any] = [()] * len(self._specs)
        for _, drawn in self._drawn:
            has_colours = Colours in map(type, chain.from_iterable(drawn.ops))
            plans = list(map(joined if has_colours else add, plans, drawn.ops))
        return plans

    @property
    def histories(self) -> list[tuple[Op, ...]]:
        """Each clip's ops, whether or not they have run."""
        return list(map(_HISTORY, self._drawings) if self._drawings else map(tuple, self.ops))

    @property
    def has_graph_break(self) -> bool:
        return any(map(_GRAPH_BREAK, self._drawings))

    def pad_together(self) -> None:
        """Draw past each `PadBatch` at which all clips are waiting."""
        drawings = self.drawings
        while {type(drawing.graph_break) for drawing in drawings} - {type(None)} == {PadTogether}:
            names = [drawing.graph_break and drawing.graph_break.name for drawing in drawings]
            if len(set(names)) > 1:
                step = next(filter(None, names))
                raise InputError(f"{step} was drawn for only some clips. Draw it with ca.PerBatch.")
            sizes = [(drawing.spec.num_frames, *drawing.spec.size) for drawing in drawings]
            largest = [max(sides) for sides in zip(*sizes, strict=True)]
            for drawing in drawings:
                assert isinstance(drawing.graph_break, PadTogether)
                _pad(drawing, drawing.graph_break, largest)

    def largest(self) -> tuple[Spec, str]:
        """The largest clip that a step makes, and its name. With no such step, the input and ""."""
        steps = [step for drawing in self.drawings for step in _specs_by_step(drawing)]
        _, name, spec = max(steps, key=lambda step: (bool(step[1]), step[2].nbytes))
        return spec, name

    def why_unlike(self, index: int) -> str:
        """Advice for a batch whose clip `index` does not end like clip 0."""
        first, other = self.drawings[0], self.drawings[index]
        for author, _ in first.authors:
            if author._if_unlike:
                return author._if_unlike
        if first.spec.num_frames != other.spec.num_frames:
            return "Bring them to one length, as with RandomTemporalCrop or PadFrames."
        paths = _specs_by_step(first), _specs_by_step(other)
        agreed = {(stream, spec) for stream, _, spec in paths[0]}
        agreed &= {(stream, spec) for stream, _, spec in paths[1]}
        if not agreed and first.source.size == other.source.size:
            return "Pass clips of one dtype and channel count, or convert them with ToDtype or RGB."
        if not agreed:
            return (
                "They came in different, and no step makes them alike. End the pipeline with a "
                "fixed size, such as Resize((height, width)) or CenterCrop, or with ca.PadBatch."
            )
        taken_by_both = {step[0] for step in paths[0]} & {step[0] for step in paths[1]}
        suspects = []
        for path in paths:
            last = max(at for at, (stream, _, spec) in enumerate(path) if (stream, spec) in agreed)
            changes = [step for step in path[last:] if step[2] != path[last][2]]
            if changes:
                stream, name, _ = changes[0]
                suspects.append((stream in taken_by_both, name))
        if not suspects:
            return "Bring them to one size before they are mixed."
        # A step that only one of the clips took is likelier than one that both took.
        return (
            f"{min(suspects)[1]} drew differently for them. Draw once for the batch with "
            "ca.PerBatch(...) around it, or follow it with ca.PadBatch or a step to a fixed size."
        )


def _opened(pending: Pending | None) -> Pending | None:
    """The same steps, with the first replaced by its own for as long as it is a plain sequence."""
    while pending:
        step, _, _, stream, rest = pending
        if not isinstance(step, Drawable) or (steps := step._sequence()) is None:
            break
        pending = pushed(steps, step, None, stream, rest)
    return pending


def _needs_own_turn(step: object) -> bool:
    """A user's `draw` may use a global generator, and so depend on the order of clips and steps."""
    return isinstance(step, Drawable) and step._has_users_draw()


def _draw_in_groups(drawings: list[Drawing], pending: Pending | None) -> None:
    """Take clips that have the same pending steps through them, one step at a time.

    A step is drawn at once for the clips that reach it with the same spec, if it can be, and else
    for each clip by itself. What is left at the end is each drawing's `pending`.
    """
    while drawings and (pending := _opened(pending)) and not _needs_own_turn(pending[0]):
        (step, _, _, stream, rest), stopped = pending, set()
        for group in _grouped_by_spec(drawings):
            if len(group) > 1:
                keys = np.array([drawing.key for drawing in group], np.uint64)
                if drawn := _draw_for_all(step, stream, group[0].spec, keys):
                    _hand_out(group, (step, stream), drawn)
                    continue
            for drawing in group:
                drawing.pending = pending
                drawing.advance(until=rest)
                if drawing.graph_break or drawing.pending is not rest:  # views take the rest
                    stopped.add(drawing)
        if stopped:
            drawings = [drawing for drawing in drawings if drawing not in stopped]
        pending = rest
    for drawing in drawings:
        drawing.pending = pending


def _grouped_by_spec(drawings: list[Drawing]) -> Iterable[list[Drawing]]:
    groups: dict[int, list[Drawing]] = {}
    if len({id(drawing.spec) for drawing in drawings}) == 1:  # equal specs are mostly one object
        return (drawings,)
    for drawing in drawings:
        groups.setdefault(id(drawing.spec), []).append(drawing)
    return groups.values()


def _draw_for_all(step: object, stream: int, spec: Spec, keys: np.ndarray) -> BatchDraw | None:
    """Draw a step at once for clips of one spec, if it is not random or can draw in arrays."""
    if not isinstance(step, Drawable):
        return None
    try:
        if not step._is_random:
            result = step.draw(Rng(0), spec)
            ops = result if type(result) in (list, tuple) else () if result is None else (result,)
            if are_ops(ops):
                return BatchDraw([tuple(ops)] * len(keys), spec_after(spec, ops))
        # A subclass may draw otherwise, so `_draw_batch` is not inherited.
        elif len(keys) >= FEWEST_IN_ARRAYS and "_draw_batch" in vars(type(step)):
            return step._draw_batch(BatchRng(keys ^ np.uint64(stream)), spec)
    except InputError as error:
        error.add_context(type(step).__name__)
        raise
    return None


def _hand_out(drawings: list[Drawing], author: Author, drawn: BatchDraw) -> None:
    for drawing, ops in zip(drawings, drawn.ops, strict=True):
        if ops:
            drawing.extend(ops, author, drawn.spec)


def _pad(drawing: Drawing, step: PadTogether, largest: Sequence[int]) -> None:
    """`largest` is the batch's length, height and width."""
    length, height, width = (-(-side // step.multiple) * step.multiple for side in largest)
    spec = drawing.spec
    padding: Op
    if step.border:
        padding = step.border.replace(right=width - spec.width, bottom=height - spec.height)
        valid = ValidArea((height, width), spec.size)
    else:
        padding = holding_last(spec.num_frames, length)
        valid = ValidArea((length,), (spec.num_frames,))
    ops = [padding] * (valid.size != valid.shape) + [valid] * step.gives_mask
    later = len(drawing.ops) + len(ops)
    drawing.resume_with(ops)
    moving, what = (
        (SpatialOp, "moves or mixes pixels")
        if step.border
        else (PickFrames, "picks or mixes frames")
    )
    if step.gives_mask and any(isinstance(op, moving | Mix) for op in all_ops(drawing.ops[later:])):
        raise InputError(
            f"a step after {step.name} {what}, which its mask would not follow. Put {step.name} "
            "after it, or pass mask=False."
        )


def _specs_by_step(drawing: Drawing) -> list[tuple[int, str, Spec]]:
    """(stream id, transform, the spec after it) for each step, starting with the source."""
    path = [(0, "", drawing.source)]
    for op, (author, stream) in zip(drawing.ops, drawing.authors, strict=False):
        spec = op.after(path[-1][2])
        if path[-1][0] == stream:
            path.pop()
        path.append((stream, type(author).__name__, spec))
    return path
