"""Running plans that are more than one fused pass: views, masks, mixing and cuts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.backends.capture import upload
from clipaug.backends.sources import DenseSource, FrameSource, Source
from clipaug.backends.torch.geometry import rounded
from clipaug.engine.execution import Order, run_fused
from clipaug.engine.forms import TENSOR, Form, form_after
from clipaug.engine.lazy import LazySource
from clipaug.engine.ranges import RANGED, check_range
from clipaug.engine.shrinking import shrunk
from clipaug.plan import ops
from clipaug.plan.cuts import MAY_CUT, picking_early, pieces
from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops, source_frames
from clipaug.plan.fusing import fuse
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.plan import view_ops
from clipaug.plan.spec import with_length

_SPECIAL = MAY_CUT | {ops.Views, ops.Mix, *ops.MASKS}


def execute(orders: Sequence[Order], rank: int, backend: str) -> Any:
    """The result for the caller: a tuple if there are views or masks."""
    kinds = {type(op) for order in orders for op in order.ops}
    if not kinds.isdisjoint(RANGED):
        for order in orders:
            check_range(order)
    if LazySource in [type(order.source) for order in orders]:
        orders = shrunk(orders, backend)
        for order in orders:
            hold_if_read_again(order)
    if kinds.isdisjoint(_SPECIAL):
        return run_fused(orders, rank, backend)
    results = _results(orders, rank, backend)
    return tuple(results) if not kinds.isdisjoint((ops.Views, *ops.MASKS)) else results[0]


def hold_if_read_again(order: Order) -> None:
    source = order.source
    if isinstance(source, LazySource) and {ops.Views, ops.Blend} & {*map(type, all_ops(order.ops))}:
        views = view_ops(tuple(order.ops))
        source.hold(at for view in views for at in source_frames(source.spec.num_frames, view))


def _doing(order: Order, plan: Sequence[Op], form: Form = TENSOR) -> Order:
    return order._replace(ops=plan, spec=spec_after(order.source.spec, plan), form=form)


def _alike(what: str, each: Sequence[object]) -> None:
    if any(one != each[0] for one in each):
        raise InputError(
            f"the clips of the batch differ in their {what}. Draw it with ca.PerBatch."
        )


def _results(orders: Sequence[Order], rank: int, backend: str) -> list[Any]:
    masks = [[op for op in order.ops if type(op) in ops.MASKS] for order in orders]
    views = [op for order in orders for op in order.ops[-1:] if type(op) is ops.Views]
    trunks = [
        _doing(o, [op for op in o.ops if type(op) not in (ops.Views, *ops.MASKS)], o.form)
        for o in orders
    ]
    if not views:
        return [_one_result(trunks, rank, backend), *mask_values(masks, orders[0], rank)]

    _alike("number of views", [len(op.chains) for op in views] + [0] * (len(orders) - len(views)))
    trunks = shared_trunks(past_mixing(trunks, rank, backend), views, backend)
    results = []
    for chains in zip(*(op.chains for op in views), strict=True):
        branches = [
            _doing(trunk, [*trunk.ops, *own], form_after(trunk.form, own))
            for trunk, own in zip(trunks, chains, strict=True)
        ]
        results += _results(branches, rank, backend)
    return results + mask_values(masks, orders[0], rank)


def mask_values(masks: list[list[Any]], order: Order, rank: int) -> list[Any]:
    """From each clip's masks, a tensor or array for each mask."""
    _alike("masks", [[(type(mask), mask.shape) for mask in own] for own in masks])
    values = []
    for each in zip(*masks, strict=True):
        make = _hidden_patches if type(each[0]) is ops.PatchMask else _valid_areas
        value = make(each, order.source.device)
        value = value if rank == 5 else value[0]
        values.append(value if order.form.kind == "tensor" else value.numpy())
    return values


def _hidden_patches(masks: Sequence[ops.PatchMask], device: torch.device) -> torch.Tensor:
    hidden = torch.frombuffer(bytearray().join(mask.hidden for mask in masks), dtype=torch.bool)
    return upload(hidden.view(-1, *masks[0].shape), device, "the mask of patches")


def _valid_areas(masks: Sequence[ops.ValidArea], device: torch.device) -> torch.Tensor:
    sizes = torch.tensor([mask.size for mask in masks], device="cpu")
    sizes = upload(sizes, device, "the sizes for PadBatch's mask")
    rows, columns = (
        torch.arange(side, device=device) < sizes[:, axis, None]
        for axis, side in enumerate(masks[0].shape)
    )
    return rows[:, :, None] & columns[:, None, :]


def shared_trunks(trunks: list[Order], views: Sequence[ops.Views], backend: str) -> list[Order]:
    """Runs the trunk once, unless it is cheaper fused into each view."""
    first = trunks[0]
    picks_frames = any(type(op) is ops.PickFrames for op in all_ops(views[:1]))
    if picks_frames or any(trunk.spec != first.spec for trunk in trunks):
        return trunks
    if len(pieces(first.ops)) == 1:
        stage, *more = fuse(first.source.spec, first.ops)[0].stages
        if not (more or stage.kernel or stage.reductions):
            return trunks
    sources = materialised(trunks, backend)
    return [Order(s, (), s.spec, trunk.form) for s, trunk in zip(sources, trunks, strict=True)]


def materialised(orders: Sequence[Order], backend: str) -> list[Source]:
    """The results of a batch's ops, as sources for further ones."""
    batch = _one_result([order._replace(form=TENSOR) for order in orders], 5, backend)
    return [DenseSource(clip, orders[0].spec) for clip in batch]


def _one_result(orders: Sequence[Order], rank: int, backend: str) -> Any:
    orders = [_past_cuts(order, backend) for order in past_mixing(orders, rank, backend)]
    return run_fused(orders, rank, backend)


def _next_mix(order: Order) -> int | None:
    waiting = (at for at, op in enumerate(order.ops) if type(op) is ops.Mix)
    return next((at for at in waiting if at or not order.partner), None)


def partner_indices(rule: str, count: int) -> list[int]:
    return [(at - 1) % count if rule == "roll" else count - 1 - at for at in range(count)]


def past_mixing(orders: Sequence[Order], rank: int, backend: str) -> list[Order]:
    """Runs a batch up to its last `Mix`, which then starts each clip's ops and has its partner."""
    while True:
        places = [_next_mix(order) for order in orders]
        _alike("mixing", [at is None for at in places])
        found = [(order, at) for order, at in zip(orders, places, strict=True) if at is not None]
        if not found:
            return list(orders)
        if rank != 5:
            raise InputError(
                "mixing needs the whole batch at once. Mix before any views that call functions, "
                "and apply a plan that mixes to a batch."
            )
        heads = [_doing(order, order.ops[:at]) for order, at in found]
        sources = [head.source for head in heads]
        if any(head.ops for head in heads) or not _lie_alike(sources):
            sources = materialised(heads, backend)
        mixes = [order.ops[at] for order, at in found]
        _alike("mixing", mixes)
        assert type(mixes[0]) is ops.Mix
        partners = [sources[at] for at in partner_indices(mixes[0].partner, len(sources))]
        orders = [
            Order(source, order.ops[at:], order.spec, order.form, partner)
            for (order, at), source, partner in zip(found, sources, partners, strict=True)
        ]


def _lie_alike(sources: Sequence[Source]) -> bool:
    if not all(type(source) is DenseSource and source.tensors() for source in sources):
        return False
    return len({(s.spec, s.device, s.tensors()[0].stride()) for s in sources}) == 1


def _past_cuts(order: Order, backend: str) -> Order:
    """Runs all but the last piece of a clip's ops."""
    if len(pieces(order.ops)) == 1:  # most are, and moving picks forward takes longer than asking
        return order
    order = order._replace(ops=picking_early(order.ops))
    for piece in pieces(order.ops)[:-1]:
        source = _run_piece(_doing(order, piece), backend)
        order = Order(source, order.ops[len(piece) :], order.spec, order.form)
    return order


def _run_piece(order: Order, backend: str) -> Source:
    op = order.ops[0]
    if type(op) is ops.Blend:
        return DenseSource(_blended(order, op, backend), order.spec)
    if type(op) is ops.EachFrame and ops.Blend in map(type, all_ops([op])):
        frames = [
            _one_result([_doing(order, [ops.PickFrames((frame,)), *own])], 3, backend)
            for frame, own in enumerate(op.chains)
        ]
        return FrameSource(frames, with_length(order.spec, len(frames)))
    return DenseSource(run_fused([order], 4, backend), order.spec)


def _blended(order: Order, op: ops.Blend, backend: str) -> torch.Tensor:
    dtype = order.spec.dtype
    total: torch.Tensor | None = None
    for own, weight in zip(op.chains, op.weights, strict=True):
        # As (x - 0) / (1 / weight), the cast and the weight are part of the chain's last pass.
        weighing = ops.Cast(torch.promote_types(dtype, torch.float32), False)
        scaled = [*own, weighing, ops.Normalize((0.0,), (1 / max(weight, 1e-30),))]
        part = _one_result([_doing(order, scaled)], 4, backend)
        total = part if total is None else total.add_(part)
    assert total is not None
    return rounded(total, dtype).to(dtype)
