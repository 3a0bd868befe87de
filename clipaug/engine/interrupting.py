"""Running a clip's ops only as far as the point where it takes the fewest bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.engine.execution import Order
from clipaug.engine.forms import TENSOR, Form, form_after
from clipaug.engine.pieces import execute
from clipaug.engine.structures import Path, leaves
from clipaug.engine.unfinished import Rest, Unfinished
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops
from clipaug.plan.ops import Op, spec_after, specs_along
from clipaug.plan.plan import view_ops
from clipaug.plan.spec import Spec

_CHANGE_NO_PIXEL = (ops.AsTensor, ops.AsImages, ops.AsLayout, *ops.ON_TARGETS)


def _on_pixels(plan: Sequence[Op]) -> tuple[Op, ...]:
    return tuple(
        ops.EachFrame(tuple(map(_on_pixels, op.chains))) if type(op) is ops.EachFrame else op
        for op in plan
        if not isinstance(op, _CHANGE_NO_PIXEL)
    )


def _smallest_at(source: Spec, plan: Sequence[Op]) -> int:
    """The first such point. JPEG comes before it, since its codec runs on the CPU."""
    sizes = [spec.nbytes for spec in specs_along(source, plan)]
    coded = [at + 1 for at, op in enumerate(plan) if ops.Jpeg in map(type, all_ops([op]))]
    return min(range(max(coded, default=0), len(sizes)), key=sizes.__getitem__)


def _as_tensor(form: Form) -> Form:
    return form if form.kind == "tensor" else Form("tensor", form.stated_layout)


def execute_to_tensors(orders: Sequence[Order], rank: int, backend: str) -> Any:
    """As `execute`, but with results of the kind that two halves give."""
    return execute([order._replace(form=_as_tensor(order.form)) for order in orders], rank, backend)


def interrupt(
    orders: Sequence[Order], rank: int, backend: str, *, key: int, runs_all: bool, origin: int
) -> Any:
    """As `execute` for one clip, but gives each view `Unfinished`. Masks are complete."""
    (order,) = orders
    if rank == 3 and order.spec.num_frames == 1:
        raise InputError("a split pipeline takes clips, and got an image. Pass image[None].")
    has_views = ops.Views in map(type, order.ops)
    shared_masks = [op for op in order.ops if type(op) in ops.MASKS]
    heads, rests = [], []
    for view in view_ops(tuple(op for op in order.ops if type(op) not in ops.MASKS)):
        plan = [op for op in _on_pixels(view) if type(op) not in ops.MASKS]
        at = len(plan) if runs_all else _smallest_at(order.source.spec, plan)
        heads.append((*plan[:at], *(op for op in view if type(op) in ops.MASKS)))
        spec, form = spec_after(order.source.spec, plan[:at]), form_after(order.form, view)
        rests.append(Rest(spec, tuple(plan[at:]), _as_tensor(form), key, origin))

    first = [*shared_masks, *([ops.Views(tuple(heads))] if has_views else heads[0])]
    made = execute([Order(order.source, first, rests[0].spec, TENSOR)], 4, backend)
    waiting = iter(rests)

    def wrapped(value: torch.Tensor) -> Any:
        if value.dtype is torch.bool:
            return value
        return Unfinished(value.detach().flatten().view(torch.uint8), [next(waiting)], False)

    return tuple(map(wrapped, made)) if type(made) is tuple else wrapped(made)


def unfinished_in(sample: Any) -> list[tuple[Path, Unfinished]]:
    return [(path, leaf) for path, leaf in leaves(sample) if isinstance(leaf, Unfinished)]
