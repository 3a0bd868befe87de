"""Taking clips past the callables in their pipeline, which need real pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from clipaug.backends.sources import DenseSource, FrameSource, Source
from clipaug.engine.execution import Order
from clipaug.engine.forms import TENSOR, Form, form_after
from clipaug.engine.layouts import check_time_axis
from clipaug.engine.pieces import execute, mask_values, materialised
from clipaug.engine.reading import Unreadable, read
from clipaug.engine.samples import collate
from clipaug.plan.drawing import Call, Drawing, InnerCalls
from clipaug.plan.errors import Refusal
from clipaug.plan.ops import Mix, Op, PatchMask, spec_after
from clipaug.plan.ops.structure import joined
from clipaug.plan.spec import with_length


class Finished(NamedTuple):
    """A result that is complete already: a last callable's that is no clip, or several views."""

    value: Any


class Journey:
    """A clip on its way through a pipeline. Its drawing's ops are still to be run on `source`."""

    __slots__ = ("done", "drawing", "finished", "form", "source")

    def __init__(self, source: Source, form: Form, drawing: Drawing) -> None:
        self.source, self.form, self.drawing = source, form, drawing
        self.done: list[Op] = []
        self.finished: Finished | None = None

    def order(self) -> Order:
        """What is left to do. Masks that were drawn earlier come out with the end result."""
        ops = [*self._masks(), *self.drawing.ops] if self.done else self.drawing.ops
        return Order(self.source, ops, self.drawing.spec, form_after(self.form, ops))

    def _masks(self) -> list[PatchMask]:
        return [op for op in self.done if type(op) is PatchMask]

    def take(self, count: int) -> Order:
        """An order for the pixels of the next `count` ops, which then count as done."""
        taken, self.drawing.ops = self.drawing.ops[:count], self.drawing.ops[count:]
        self.done += taken
        self.form = form_after(self.form, taken)
        ops = [op for op in taken if type(op) is not PatchMask]
        return Order(self.source, ops, spec_after(self.source.spec, ops), self.form)

    def advance(self, rank: int, backend: str, in_batch: bool = False) -> None:
        """Up to the end of its callables. In a batch, it waits at one that follows mixing."""
        drawing = self.drawing
        while (barrier := drawing.barrier) and not self.finished:
            if in_batch and Mix in map(type, drawing.ops):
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
        return self.finished.value if self.finished else execute([self.order()], rank, backend)

    def _finish(self, value: Any, order: Order) -> None:
        if masks := mask_values([self._masks()], order, 4):
            value = (*value, *masks) if type(value) is tuple else (value, *masks)
        self.finished, self.drawing.barrier = Finished(value), None

    def _call(self, order: Order, call: Call, rank: int, backend: str) -> None:
        given = order._replace(form=TENSOR) if call.needs_tensor else order
        value = call.function(execute([given], rank, backend))
        rank = 4 if order.spec.num_frames > 1 else rank
        try:
            clips = read(value, given.form.stated_layout, check_axes=self.drawing.has_more)
            if clips.rank != rank:
                raise Unreadable(f"it was given rank {rank} and returned rank {clips.rank}.")
            returned = clips.sources[0].spec
            if self.drawing.has_more and rank == 4 and returned.channels != order.spec.channels:
                check_time_axis(returned, clips.forms[0])
        except Refusal as problem:
            if not self.drawing.has_more:
                return self._finish(value, order)
            raise Refusal(
                f"{call.name} must return a clip for the steps after it, with its axes in the "
                f"pipeline's layout (ToLayout and ToImage convert at no cost): {problem}"
            ) from None
        self.source, self.form = clips.sources[0], clips.forms[0]
        if call.needs_tensor:
            keeps_form = self.source.spec.dtype is order.spec.dtype or order.form.kind == "tensor"
            self.form = order.form if keeps_form else Form("tensor", order.form.stated_layout)

    def _call_views(self, order: Order, barrier: InnerCalls, rank: int, backend: str) -> Any:
        source = materialised([order], backend)[0] if order.ops else order.source
        values: list[Any] = []
        for drawing in barrier.drawings:
            view = Journey(source, order.form, drawing)
            value = view.result(rank, backend)
            values += value if type(value) is tuple else [value]
            self.done += [op for op in view.done + drawing.ops if type(op) is not PatchMask]
        return tuple(values)

    def _call_frames(self, order: Order, barrier: InnerCalls, backend: str) -> None:
        clip = execute([order._replace(form=TENSOR)], 4, backend)
        orders = []
        for frame, drawing in zip(clip.split(1), barrier.drawings, strict=True):
            journey = Journey(DenseSource(frame, with_length(order.spec, 1)), order.form, drawing)
            journey.advance(3, backend)
            if journey.finished:
                raise Refusal(
                    f"{barrier.name} must return an image for each frame, got "
                    f"{type(journey.finished.value).__name__}."
                )
            orders.append(journey.order())
        spec = joined([each.spec for each in orders])
        images = [execute([each._replace(form=TENSOR)], 3, backend) for each in orders]
        self.source, self.form = FrameSource(images, spec), orders[0].form


def _mix_together(journeys: Sequence[Journey], backend: str) -> None:
    kinds = [[type(op) for op in journey.drawing.ops] for journey in journeys]
    if not all(Mix in own for own in kinds):
        raise Refusal("only some clips of the batch are mixed. Draw that with ca.PerBatch.")
    heads = [each.take(own.index(Mix) + 1) for each, own in zip(journeys, kinds, strict=True)]
    for journey, source in zip(journeys, materialised(heads, backend), strict=True):
        journey.source = source


def complete(journeys: Sequence[Journey], rank: int, backend: str) -> Any:
    """The result of a call."""
    while any([journey.drawing.barrier for journey in journeys]):
        for journey in journeys:
            journey.advance(min(rank, 4), backend, in_batch=rank == 5)
        if any(journey.drawing.barrier for journey in journeys):
            _mix_together(journeys, backend)
    if not any([journey.finished for journey in journeys]):
        return execute([journey.order() for journey in journeys], rank, backend)
    values = [journey.result(min(rank, 4), backend) for journey in journeys]
    return collate(values) if rank == 5 else values[0]
