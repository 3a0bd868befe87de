"""Taking points, as tensors of x and of y, through ops. Pixel `i` covers [i, i + 1)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn import functional as F

from clipaug.backends.torch.kernels import elastic_shifts
from clipaug.plan.coordinates import op_matrix
from clipaug.plan.ops import EachFrame, Elastic, Op, PickFrames
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.base import picked
from clipaug.targets.together import Together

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
