"""Taking clips past the callables in their pipeline, which need real pixels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clipaug.backends.sources import DenseSource, FrameSource, Source
from clipaug.engine.collation import collate
from clipaug.engine.execution import Order
from clipaug.engine.forms import TENSOR, Form, form_after
from clipaug.engine.layouts import check_time_axis
from clipaug.engine.pieces import execute, mask_values, materialised
from clipaug.engine.reading import NotAClip, read
from clipaug.engine.unfinished import UnfinishedSource
from clipaug.plan.axis import new
from clipaug.plan.drawing import PADS_PARTS, Drawing, InnerCalls
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Call, PadTogether
from clipaug.plan.ops import MASKS, EachFrame, Mix, Op, Views, spec_after
from clipaug.plan.ops.structure import joined
from clipaug.plan.padding import pad_together
from clipaug.plan.spec import Spec, with_length

# Makes the result of clips' last ops, given their rank and backend.
Ending = Callable[[Sequence[Order], int, str], Any]


class Finished(NamedTuple):
    """A result that is complete already: a last callable's that is no clip, or several views."""

    value: Any


class Journey:
    """A clip on its way through a pipeline. Its drawing's ops are still to be run on `source`."""

    __slots__ = ("drawing", "ending", "finished", "form", "source")

    def __init__(
        self, source: Source, form: Form, drawing: Drawing, ending: Ending = execute
    ) -> None:
        self.source, self.form, self.drawing, self.ending = source, form, drawing, ending
        self.finished: Finished | None = None

    def order(self) -> Order:
        """What is left to do. Masks that were drawn earlier come out with the end result."""
        drawing = self.drawing
        ops = [*self._masks(), *drawing.ops] if drawing.done else drawing.ops
        form = form_after(self.form, ops)
        return new(Order, (self.source, self._after_rest(ops), drawing.spec, form, None))

    def _after_rest(self, ops: Sequence[Op]) -> Sequence[Op]:
        """What a worker has left undone comes first."""
        return [*self.source.rest.ops, *ops] if type(self.source) is UnfinishedSource else ops

    def history(self) -> tuple[Op, ...]:
        """All of its ops, whether or not they have run."""
        return (*self.drawing.done, *self.drawing.ops)

    def _masks(self) -> list[Any]:
        return [op for op in self.drawing.done if type(op) in MASKS]

    def take(self, count: int) -> Order:
        """An order for the pixels of the next `count` ops, which then count as done."""
        taken, self.drawing.ops = self.drawing.ops[:count], self.drawing.ops[count:]
        self.drawing.done += taken
        self.form = form_after(self.form, taken)
        ops = self._after_rest([op for op in taken if type(op) not in MASKS])
        return Order(self.source, ops, spec_after(self.source.spec, ops), self.form)

    def advance(self, rank: int, backend: str, in_batch: bool = False) -> None:
        """Up to the end of its callables. In a batch, it waits at one that follows mixing.

        It also waits where it is to be padded like the others.
        """
        drawing = self.drawing
        while (barrier := drawing.barrier) and not self.finished:
            if isinstance(barrier, PadTogether) or (in_batch and Mix in map(type, drawing.ops)):
                return
            order = self.take(len(drawing.ops))
            if isinstance(barrier, Call):
                self._call(order, barrier, rank, backend)
            elif barrier.of_views:
                self._finish(self._call_views(order, barrier, rank, backend), order)
            else:
                self._call_frames(order, barrier, backend)
            if not self.finished:
                drawing.resume(self.source.spec)

    def result(self, rank: int, backend: str) -> Any:
        self.advance(rank, backend)
        if self.drawing.barrier:
            raise InputError(PADS_PARTS)
        return self.finished.value if self.finished else self.ending([self.order()], rank, backend)

    def _finish(self, value: Any, order: Order) -> None:
        if masks := mask_values([self._masks()], order, 4):
            value = (*value, *masks) if type(value) is tuple else (value, *masks)
        self.finished, self.drawing.barrier = Finished(value), None

    def _call(self, order: Order, call: Call, rank: int, backend: str) -> None:
        given = order._replace(form=TENSOR) if call.needs_tensor else order
        _check_moves_nothing(call, self.drawing)
        value = call.function(execute([given], rank, backend))
        rank = 4 if order.spec.num_frames > 1 else rank
        try:
            clips = read(value, given.form.stated_layout, check_axes=self.drawing.has_more)
            if clips.rank != rank:
                raise NotAClip(f"it was given rank {rank} and returned rank {clips.rank}.")
            returned = clips.sources[0].spec
            if self.drawing.has_more and rank == 4 and returned.channels != order.spec.channels:
                check_time_axis(returned, clips.forms[0])
        except InputError as problem:
            if not self.drawing.has_more:
                return self._finish(value, order)
            raise InputError(
                f"{call.name} must return a clip for the steps after it, with its axes in the "
                f"pipeline's layout (ToLayout and ToImage convert at no cost): {problem}"
            ) from None
        self.source, self.form = clips.sources[0], clips.forms[0]
        _note_change(call, self.drawing, order.spec, self.source.spec)
        if call.needs_tensor:
            keeps_form = self.source.spec.dtype is order.spec.dtype or order.form.kind == "tensor"
            self.form = order.form if keeps_form else Form("tensor", order.form.stated_layout)

    def _call_views(self, order: Order, barrier: InnerCalls, rank: int, backend: str) -> Any:
        source = materialised([order], backend)[0] if order.ops else order.source
        views = [Journey(source, order.form, drawing, self.ending) for drawing in barrier.drawings]
        values: list[Any] = []
        for view in views:
            value = view.result(rank, backend)
            values += value if type(value) is tuple else [value]
        self.drawing.done.append(Views(tuple(view.history() for view in views)))
        return tuple(values)

    def _call_frames(self, order: Order, barrier: InnerCalls, backend: str) -> None:
        clip = execute([order._replace(form=TENSOR)], 4, backend)
        orders, chains = [], []
        for frame, drawing in zip(clip.split(1), barrier.drawings, strict=True):
            journey = Journey(DenseSource(frame, with_length(order.spec, 1)), order.form, drawing)
            journey.advance(3, backend)
            if drawing.barrier:
                raise InputError(PADS_PARTS)
            if journey.finished:
                raise InputError(
                    f"{barrier.name} must return an image for each frame, got "
                    f"{type(journey.finished.value).__name__}."
                )
            orders.append(journey.order())
            chains.append(journey.history())
        self.drawing.done.append(EachFrame(tuple(chains)))
        spec = joined([each.spec for each in orders])
        images = [execute([each._replace(form=TENSOR)], 3, backend) for each in orders]
        self.source, self.form = FrameSource(images, spec), orders[0].form


def _check_moves_nothing(call: Call, drawing: Drawing) -> None:
    if drawing.context and drawing.context.spatial and not call.pixels_only:
        raise InputError(
            f"{call.name} might move pixels, and {drawing.context.spatial} would not follow. If it "
            "moves nothing, say so with ca.Lambda(..., pixels_only=True)."
        )


def _note_change(call: Call, drawing: Drawing, before: Spec, after: Spec) -> None:
    if not (context := drawing.context):
        return
    if before.num_frames != after.num_frames or (context.spatial and before.size != after.size):
        if context.targets:
            raise InputError(
                f"{call.name} made a clip of {before} into {after}, which the sample's targets "
                "cannot follow. Use clipaug's own transforms for that."
            )
        drawing.context = context._replace(timestamps=None)


def _mix_together(journeys: Sequence[Journey], backend: str) -> None:
    kinds = [[type(op) for op in journey.drawing.ops] for journey in journeys]
    if not all(Mix in own for own in kinds):
        raise InputError("only some clips of the batch are mixed. Draw that with ca.PerBatch.")
    heads = [each.take(own.index(Mix) + 1) for each, own in zip(journeys, kinds, strict=True)]
    for journey, source in zip(journeys, materialised(heads, backend), strict=True):
        journey.source = source


def complete(journeys: Sequence[Journey], rank: int, backend: str) -> Any:
    """The result of a call."""
    while any([journey.drawing.barrier for journey in journeys]):
        for journey in journeys:
            journey.advance(min(rank, 4), backend, in_batch=rank == 5)
        if any(isinstance(journey.drawing.barrier, Call | InnerCalls) for journey in journeys):
            _mix_together(journeys, backend)
        pad_together([journey.drawing for journey in journeys])
    if not any([journey.finished for journey in journeys]):
        return journeys[0].ending([journey.order() for journey in journeys], rank, backend)
    values = [journey.result(min(rank, 4), backend) for journey in journeys]
    return collate(values) if rank == 5 else values[0]
