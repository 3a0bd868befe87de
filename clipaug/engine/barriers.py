"""Taking a clip past the callables in its pipeline, which need real pixels."""

from __future__ import annotations

from typing import Any, NamedTuple

from clipaug.backends.sources import DenseSource, FrameSource, Source
from clipaug.engine.execution import Order, execute
from clipaug.engine.forms import Form, form_after
from clipaug.engine.reading import Unreadable, read
from clipaug.plan.drawing import Call, Drawing, FrameCalls
from clipaug.plan.errors import Refusal
from clipaug.plan.ops import joined
from clipaug.plan.spec import with_length

_TENSOR = Form("tensor")


class Finished(NamedTuple):
    """What a pipeline's last callable returned, when that is no clip."""

    value: Any


def order_of(source: Source, form: Form, drawing: Drawing) -> Order:
    return Order(source, drawing.ops, drawing.spec, form_after(form, drawing.ops))


def past_barriers(
    source: Source, form: Form, drawing: Drawing, rank: int, backend: str
) -> Order | Finished:
    """Runs a clip (rank 4) or image (rank 3) up to its last callable. Returns what is left."""
    while True:
        order, barrier = order_of(source, form, drawing), drawing.barrier
        if barrier is None:
            return order
        if isinstance(barrier, FrameCalls):
            source, form = _call_frames(order, barrier, backend)
        else:
            given = order._replace(form=_TENSOR) if barrier.needs_tensor else order
            value = barrier.function(execute([given], rank, backend))
            try:
                source, form = _read_result(value, order, barrier, rank)
            except Unreadable as problem:
                if not drawing.has_more:
                    return Finished(value)
                raise Refusal(
                    f"{barrier.name} must return a clip for the steps after it: {problem}"
                ) from None
        drawing.resume(source.spec)


def _read_result(value: Any, order: Order, call: Call, rank: int) -> tuple[Source, Form]:
    layout = None if call.needs_tensor else order.form.stated_layout
    clips = read(value, layout, check_axes=False)
    if clips.rank != rank:
        raise Unreadable(f"it was given rank {rank} and returned rank {clips.rank}.")
    source, form = clips.sources[0], clips.forms[0]
    if call.needs_tensor:
        unchanged = (source.spec.channels, source.spec.dtype) == (
            order.spec.channels,
            order.spec.dtype,
        )
        keeps_form = unchanged or order.form.kind == "tensor"
        form = order.form if keeps_form else form._replace(stated_layout=order.form.stated_layout)
    return source, form


def _call_frames(order: Order, barrier: FrameCalls, backend: str) -> tuple[Source, Form]:
    clip = execute([order._replace(form=_TENSOR)], 4, backend)
    frames = []
    for frame, drawing in zip(clip.split(1), barrier.drawings, strict=True):
        source = DenseSource(frame, with_length(order.spec, 1))
        rest = past_barriers(source, order.form, drawing, 3, backend)
        if isinstance(rest, Finished):
            raise Refusal(
                f"{barrier.name} must return an image for each frame, got "
                f"{type(rest.value).__name__}."
            )
        frames.append(rest)
    spec = joined([frame.spec for frame in frames])
    images = [execute([frame._replace(form=_TENSOR)], 3, backend) for frame in frames]
    return FrameSource(images, spec), frames[0].form
