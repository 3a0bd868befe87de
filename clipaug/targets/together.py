"""Moving the boxes or points of many clips at once, as those of one long clip.

Clips whose ops differ only in their numbers have their frames laid end to end. The ops and specs
of that clip's route hold a column, with a row for each frame, where others hold a number.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch

from clipaug.backends.capture import is_capturing
from clipaug.plan import ops
from clipaug.plan.coordinates import scale_and_shift
from clipaug.plan.route import Route
from clipaug.plan.spec import Spec
from clipaug.targets.base import Resampler, Self, joined, picked

_UPRIGHT = (ops.Crop, ops.Flip, ops.Resize, ops.Pad)


class Together(NamedTuple):
    """Each clip's own crop, flip, resize or pad."""

    kind: type
    scale_x: torch.Tensor
    scale_y: torch.Tensor
    shift_x: torch.Tensor
    shift_y: torch.Tensor
    result: Spec

    def after(self, spec: Spec) -> Spec:
        return self.result


def kind_of(op: ops.Op | Together) -> type:
    return op.kind if isinstance(op, Together) else type(op)


def _company(route: Route) -> Hashable | None:
    """What is equal for routes that can go together, or None for one that goes alone."""
    marks: list[Any] = []
    for op in route.ops:
        if type(op) in _UPRIGHT:
            marks.append(type(op))
        elif isinstance(op, (*ops.GEOMETRY, ops.EachFrame)) or getattr(op, "per_track", False):
            return None
        elif type(op) is not ops.PickFrames:
            marks.append((type(op), repr(op)))
    return len(route.frames), *marks


def _long_route(routes: Sequence[Route], target: Any) -> Route:
    like, rank = target.data, target._point_rank
    rows = []
    for route in routes:
        spec, row = route.source, [*map(float, route.source.size)]
        for op in route.ops:
            before, spec = spec, op.after(spec)
            if type(op) in _UPRIGHT:
                row += *scale_and_shift(op, before), *spec.size
        rows.append(row)
    frames = len(routes[0].frames)
    table = torch.tensor(rows, dtype=like.dtype, device="cpu").repeat_interleave(frames, 0)
    columns: Any = iter(table.T.to(like.device, non_blocking=True)[(..., *[None] * (rank - 1))])

    def next_spec() -> Spec:
        return Spec(len(table), 1, next(columns), next(columns), torch.float32)

    source = next_spec()
    steps: list[Any] = []
    for op in routes[0].ops:
        if type(op) in _UPRIGHT:
            steps.append(Together._make((type(op), *islice(columns, 4), next_spec())))
        elif type(op) is not ops.PickFrames:
            steps.append(op)
    return Route(source, tuple(steps))


def _followed(items: Sequence[Self], routes: Sequence[Route], resample: Resampler) -> list[Self]:
    # The long route is uploaded, which a CUDA graph cannot replay.
    if len(items) > 1 and not is_capturing(items[0].data.device):
        timed = [
            item._map(partial(picked, frames=route.frames)) if route.holds(ops.PickFrames) else item
            for item, route in zip(items, routes, strict=True)
        ]
        if not isinstance(stacked := joined(timed), list):
            long = stacked._map(lambda tensor: tensor.flatten(0, 1))
            moved = long._follow(_long_route(routes, long), resample)
            moved = moved._map(lambda tensor: tensor.unflatten(0, stacked.data.shape[:2]))
            return [moved._member(index) for index in range(len(items))]
    return [item._follow(route, resample) for item, route in zip(items, routes, strict=True)]


def follow_together(
    items: Sequence[Self], routes: Sequence[Route], resample: Resampler
) -> Self | list[Self]:
    """As `Target._follow_batch`, for targets that say the `_point_rank` of their x and y."""
    groups: dict[Hashable, list[int]] = {}
    for index, (item, route) in enumerate(zip(items, routes, strict=True)):
        groups.setdefault((item._shape[1:], _company(route) or index), []).append(index)
    moved: dict[int, Self] = {}
    for group in groups.values():
        own = _followed([items[at] for at in group], [routes[at] for at in group], resample)
        moved.update(zip(group, own, strict=True))
    return joined([moved[index] for index in range(len(items))])
