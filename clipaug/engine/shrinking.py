"""Scaling a lazy clip down as it is decoded, so that its full-size frames are never all held."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

import torch

from clipaug.backends.sources import FrameSource
from clipaug.engine.execution import Order, run_fused
from clipaug.engine.forms import TENSOR
from clipaug.engine.lazy import LazySource
from clipaug.plan import ops
from clipaug.plan.cuts import picking_early, pieces, treats_frames_alike
from clipaug.plan.frames import source_frames
from clipaug.plan.fusing import fuse
from clipaug.plan.ops import Op, specs_along
from clipaug.plan.spec import with_length

# Below this, a call holds all that it decodes and runs in one fused pass.
_MOST_HELD_BYTES = 48 << 20
_PART_BYTES = 16 << 20
_NOT_ON_FRAMES = (ops.Views, ops.AsTensor, ops.AsImages, ops.AsLayout, *ops.MASKS)


def shrunk(orders: Sequence[Order], backend: str) -> list[Order]:
    """The same orders, past the ops that make large lazy clips at least twice as small."""
    most = _MOST_HELD_BYTES // len(orders)
    return [_shrunk(order, most, backend) for order in orders]


def _suits_parts(op: Op) -> bool:
    return not isinstance(op, _NOT_ON_FRAMES) and treats_frames_alike(op) and len(pieces([op])) == 1


def _shrunk(order: Order, most: int, backend: str) -> Order:
    source = order.source
    if not isinstance(source, LazySource) or order.partner or source.is_holding:
        return order
    plan = picking_early(order.ops)
    picks = list(takewhile(lambda op: type(op) is ops.PickFrames, plan))
    frames, frame = source_frames(source.spec.num_frames, picks), with_length(source.spec, 1)
    distinct, plan = sorted(set(frames)), plan[len(picks) :]
    if len(distinct) * frame.nbytes <= most:
        return order
    specs = specs_along(frame, takewhile(_suits_parts, plan))
    at = min(range(len(specs)), key=lambda index: specs[index].nbytes)
    top, bottom, left, right = region = fuse(frame, plan[:at])[0].stages[0].region
    held = frame.nbytes * (bottom - top) * (right - left) // (frame.height * frame.width)
    if len(distinct) * held <= most or 2 * specs[at].nbytes > held:
        return order
    done: dict[int, torch.Tensor] = {}
    for part in source.in_parts(distinct, region, max(_PART_BYTES // held, 1)):
        head = [ops.PickFrames(tuple(part)), *plan[:at]]
        result = run_fused(
            [Order(source, head, with_length(specs[at], len(part)), TENSOR)], 4, backend
        )
        done.update(zip(part, result, strict=True))
    smaller = FrameSource([done[index] for index in frames], with_length(specs[at], len(frames)))
    return order._replace(source=smaller, ops=plan[at:])
