"""Fusing clips' ops and running them to one result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from clipaug.backends.sources import Source
from clipaug.backends.table import intermediate_bytes
from clipaug.backends.work import Job, Output, Work
from clipaug.engine.forms import Form, deliver
from clipaug.engine.lazy import LazySource, decoded
from clipaug.engine.selection import run_selected
from clipaug.plan.axis import new
from clipaug.plan.errors import InputError
from clipaug.plan.fusing import fuse
from clipaug.plan.ops import Op
from clipaug.plan.spec import Spec
from clipaug.process import physical_memory, thread_budget


class Order(NamedTuple):
    """A clip, what to do to it, and what comes of that."""

    source: Source
    ops: Sequence[Op]
    spec: Spec
    form: Form
    partner: Source | None = None  # for a first op that mixes


class Unstackable(InputError):
    """Clip `index` of a batch does not end like clip 0."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def _check_stackable(orders: Sequence[Order]) -> None:
    first = orders[0]
    for index in range(1, len(orders)):
        order = orders[index]
        if order.source.device != first.source.device:
            raise InputError(
                f"clip 0 is on {first.source.device} but clip {index} on {order.source.device}. "
                "Move a batch to one device."
            )
        if order.spec is not first.spec and order.spec != first.spec:
            raise Unstackable(
                f"clip 0 ends as {first.spec} but clip {index} as {order.spec}, so the batch "
                "cannot be stacked.",
                index,
            )
        if order.form is not first.form and order.form[:2] != first.form[:2]:
            raise InputError(
                f"clip 0 ends as {first.form} but clip {index} as {order.form}, so the batch "
                "cannot be stacked. Pass clips of one kind, or end with ToImage()."
            )


def work_for(orders: Sequence[Order], rank: int) -> Work:
    _check_stackable(orders)
    source, _, spec, form, _ = orders[0]
    if rank == 3 and spec.num_frames > 1:  # an image has been repeated into a clip
        rank = 4
    jobs, needs_gradient = [], False
    for index, (own, ops, _, _, partner) in enumerate(orders):
        for track in fuse(own.spec, ops):
            jobs.append(new(Job, (own, track, index, partner)))
        for tensor in own.tensors():
            needs_gradient |= tensor.requires_grad
    needs_gradient = needs_gradient and torch.is_grad_enabled() and spec.dtype.is_floating_point
    output = Output.of(spec, form.layout, len(orders), rank)
    work = Work(jobs, output, source.device, thread_budget()[0], needs_gradient, form.kind == "pil")
    if source.device.type == "cpu":
        needed = output.nbytes + sum(intermediate_bytes(work))
        if needed > physical_memory():
            raise InputError(
                f"a result of shape {output.shape} needs {needed / 1e9:,.0f} GB, and this machine "
                f"has {physical_memory() / 1e9:,.0f} GB. Ask for smaller frames or fewer of them."
            )
    return work


def run_fused(orders: Sequence[Order], rank: int, backend: str) -> Any:
    work = work_for(orders, rank)
    if LazySource in [type(order.source) for order in orders]:
        work = work._replace(jobs=decoded(work.jobs))
    return deliver(run_selected(work, backend), work.output, orders[0].form)
