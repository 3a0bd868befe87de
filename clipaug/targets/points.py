"""Moving points, as tensors of x and of y, through ops. Pixel `i` covers [i, i + 1).

Clips whose ops differ only in their numbers have their frames laid end to end. The ops and specs
of that clip's route hold a column, with a row for each frame, where others hold a number.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch.nn import functional as F

from clipaug.backends.capture import is_capturing
from clipaug.backends.torch.kernels import elastic_shifts
from clipaug.plan import ops
from clipaug.plan.geometry import Geometry, op_matrix, scale_and_shift
from clipaug.plan.ops import EachFrame, Elastic, Op, PickFrames
from clipaug.plan.spec import Spec, with_length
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


def _company(route: Geometry) -> Hashable | None:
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


def _long_route(routes: Sequence[Geometry], target: Any) -> Geometry:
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
    return Geometry(source, tuple(steps))


def _followed(items: Sequence[Self], routes: Sequence[Geometry], resample: Resampler) -> list[Self]:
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
    items: Sequence[Self], routes: Sequence[Geometry], resample: Resampler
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


Points = tuple[torch.Tensor, torch.Tensor]
State = TypeVar("State", bound=Any)  # a NamedTuple of tensors that start with time

# An elastic field that does not fold the picture is inverted to well under 0.01 pixel in these.
_ELASTIC_ROUNDS = 12


def walk(
    state: State, spec: Spec, ops: Sequence[Op], step: Callable[[State, Op, Spec], State]
) -> State:
    """Calls `step` for each op, with the frames that it is for and the spec before it."""
    for op in ops:
        if type(op) is PickFrames:
            state = state._make([picked(tensor, op.indices) for tensor in state])
        elif type(op) is EachFrame:
            frames = [
                walk(state._make([t[at : at + 1] for t in state]), with_length(spec, 1), own, step)
                for at, own in enumerate(op.chains)
            ]
            state = state._make([torch.cat(parts) for parts in zip(*frames, strict=True)])
        else:
            state = step(state, op, spec)
        spec = op.after(spec)
    return state


def _by_matrix(matrix: np.ndarray, x: torch.Tensor, y: torch.Tensor) -> Points:
    # As Python's numbers, which a GPU gets with the launch.
    (xx, xy, left), (yx, yy, top), depth = matrix.tolist()
    across, down = x * xx + left, y * yy + top
    if xy or yx:
        across, down = across + y * xy, down + x * yx
    if depth == [0, 0, 1]:
        return across, down
    scale = x * depth[0] + y * depth[1] + depth[2]
    return across / scale, down / scale


def sampled(planes: torch.Tensor, x: torch.Tensor, y: torch.Tensor, outside: str) -> torch.Tensor:
    """(C, *x.shape): the planes (C, H, W) at these points."""
    (height, width), (x, y) = planes.shape[1:], torch.broadcast_tensors(x, y)
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], -1).nan_to_num(9.0)
    values = F.grid_sample(planes[None], grid.view(1, 1, -1, 2), "bilinear", outside, False)
    return values.view(len(planes), *x.shape)


def _shifts(op: Elastic, spec: Spec, like: torch.Tensor) -> torch.Tensor:
    numbers = *op.alpha, *op.sigma, op.key
    return torch.stack(elastic_shifts(numbers, spec.size, like.device, like.dtype))


def forwards(op: Op | Together, spec: Spec, x: torch.Tensor, y: torch.Tensor) -> Points:
    """Where an op takes points of a clip of `spec`."""
    if isinstance(op, Together):
        return x * op.scale_x + op.shift_x, y * op.scale_y + op.shift_y
    if not isinstance(op, Elastic):
        return _by_matrix(op_matrix(op, spec), x, y)
    field, across, down = _shifts(op, spec, x), x, y
    for _ in range(_ELASTIC_ROUNDS):
        shift = sampled(field, across, down, "border")
        across, down = x - shift[0], y - shift[1]
    return across, down


def backwards(op: Op, spec: Spec, x: torch.Tensor, y: torch.Tensor) -> Points:
    """Where points of an op's result lay in the clip of `spec`."""
    if not isinstance(op, Elastic):
        return _by_matrix(np.linalg.inv(op_matrix(op, spec)), x, y)
    shift = sampled(_shifts(op, spec, x), x, y, "border")
    return x + shift[0], y + shift[1]


def inside(x: torch.Tensor, y: torch.Tensor, spec: Spec) -> torch.Tensor:
    """The edge counts, so that a flip loses no point."""
    return ((x >= 0) & (x <= spec.width)) & ((y >= 0) & (y <= spec.height))


def clamped(values: torch.Tensor, most: Any) -> torch.Tensor:
    """From 0 to a number, or to a tensor of them."""
    return values.clamp(min=0).clamp(max=most) if torch.is_tensor(most) else values.clamp(0, most)


def centres(size: Sequence[int], like: torch.Tensor) -> Points:
    """A row of x and a column of y, which stay so small through crops, flips and resizes."""
    y, x = (torch.arange(side, dtype=like.dtype, device=like.device) + 0.5 for side in size)
    return x[None], y[:, None]


def working(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
