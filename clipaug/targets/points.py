"""Moving points, as tensors of x and of y, through ops. Pixel `i` covers [i, i + 1)."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch.nn import functional as F

from clipaug.backends.torch.fields import offsets
from clipaug.plan import ops
from clipaug.plan.axis import Axis
from clipaug.plan.ops import EachFrame, Elastic, FieldOp, Op, PickFrames
from clipaug.plan.plan import Geometry, matrix_of
from clipaug.plan.spec import Spec, with_length
from clipaug.process import is_capturing
from clipaug.targets.base import Resampler, Self, joined, picked

Points = tuple[torch.Tensor, torch.Tensor]
_State = TypeVar("_State", bound=Any)  # a NamedTuple of tensors that start with time

# Fixed-point iterations that invert an elastic field. The error ends well under 0.01 pixel, unless
# the field folds the picture.
_ELASTIC_ROUNDS = 12
_GUESSES, _NEWTON_ROUNDS, _EDGE_POINTS = 16, 8, 64


class _BatchedOp(NamedTuple):
    """A crop, flip, resize or pad of several clips, as columns with a row for each frame."""

    kind: type
    scale_x: torch.Tensor
    scale_y: torch.Tensor
    shift_x: torch.Tensor
    shift_y: torch.Tensor
    result: Spec

    def after(self, spec: Spec) -> Spec:
        return self.result


def kind_of(op: ops.Op | _BatchedOp) -> Any:
    return op.kind if isinstance(op, _BatchedOp) else type(op)


def _batching_key(geometry: Geometry) -> Hashable | None:
    """A key that is equal for geometries that can run as one, or None if this one cannot."""
    key: list[Any] = []
    for op in geometry.ops:
        if isinstance(op, ops.AxisAlignedOp):
            key.append(type(op))
        elif isinstance(op, ops.SpatialOp | ops.EachFrame) or getattr(op, "per_track", False):
            return None
        elif type(op) is not ops.PickFrames:
            key.append((type(op), repr(op)))
    return len(geometry.frames), *key


def _merged_geometry(geometries: Sequence[Geometry], target: Any) -> Geometry:
    """Merge the geometries of several clips into one, over all their frames laid end to end.

    Where an ordinary op or spec holds a number, those of the result hold a column with a row for
    each frame.
    """
    like, ndim = target.data, target._point_ndim
    rows = []
    for geometry in geometries:
        spec, row = geometry.source, [*map(float, geometry.source.size)]
        for op in geometry.ops:
            before, spec = spec, op.after(spec)
            if isinstance(op, ops.AxisAlignedOp):
                row += *op.scale_and_shift(before), *spec.size
        rows.append(row)
    frames = len(geometries[0].frames)
    table = torch.tensor(rows, dtype=like.dtype, device="cpu").repeat_interleave(frames, 0)
    columns: Any = iter(table.T.to(like.device, non_blocking=True)[(..., *[None] * (ndim - 1))])

    def next_spec() -> Spec:
        return Spec(len(table), 1, next(columns), next(columns), torch.float32)

    source = next_spec()
    steps: list[Any] = []
    for op in geometries[0].ops:
        if isinstance(op, ops.AxisAlignedOp):
            steps.append(_BatchedOp._make((type(op), *islice(columns, 4), next_spec())))
        elif type(op) is not ops.PickFrames:
            steps.append(op)
    return Geometry(source, tuple(steps))


def _follow_group(
    items: Sequence[Self], geometries: Sequence[Geometry], resample: Resampler
) -> list[Self]:
    # A CUDA graph cannot replay the upload of the merged geometry's columns.
    if len(items) > 1 and not is_capturing(items[0].data.device):
        timed = [
            item._map(partial(picked, frames=geometry.frames))
            if geometry.holds(ops.PickFrames)
            else item
            for item, geometry in zip(items, geometries, strict=True)
        ]
        if not isinstance(stacked := joined(timed), list):
            concatenated = stacked._map(lambda tensor: tensor.flatten(0, 1))
            moved = concatenated._follow(_merged_geometry(geometries, concatenated), resample)
            moved = moved._map(lambda tensor: tensor.unflatten(0, stacked.data.shape[:2]))
            return [moved._member(index) for index in range(len(items))]
    return [
        item._follow(geometry, resample) for item, geometry in zip(items, geometries, strict=True)
    ]


def follow_together(
    items: Sequence[Self], geometries: Sequence[Geometry], resample: Resampler
) -> Self | list[Self]:
    """`Target._follow_batch` for boxes and keypoints.

    Clips whose ops differ only in their numbers are concatenated in time and moved at once. The
    target's `_point_ndim` is the number of axes of its x and y tensors.
    """
    groups: dict[Hashable, list[int]] = {}
    for index, (item, geometry) in enumerate(zip(items, geometries, strict=True)):
        groups.setdefault((item._shape[1:], _batching_key(geometry) or index), []).append(index)
    moved: dict[int, Self] = {}
    for group in groups.values():
        results = _follow_group(
            [items[at] for at in group], [geometries[at] for at in group], resample
        )
        moved.update(zip(group, results, strict=True))
    return joined([moved[index] for index in range(len(items))])


def walk(
    state: _State, spec: Spec, ops: Sequence[Op], step: Callable[[_State, Op, Spec], _State]
) -> _State:
    """Pass `state` through `step` for each op. Frame picks and per-frame ops are handled here."""
    for op in ops:
        if type(op) is PickFrames:
            state = state._make([picked(tensor, op.indices) for tensor in state])
        elif type(op) is EachFrame:
            frames = [
                walk(
                    state._make([t[at : at + 1] for t in state]), with_length(spec, 1), chain, step
                )
                for at, chain in enumerate(op.chains)
            ]
            state = state._make([torch.cat(parts) for parts in zip(*frames, strict=True)])
        else:
            state = step(state, op, spec)
        spec = op.after(spec)
    return state


def _by_matrix(
    matrix: np.ndarray, x: torch.Tensor, y: torch.Tensor, spec: Spec | None = None
) -> Points:
    """With `spec`, points that the horizon parts from its centre go far out, not round the back."""
    # Python numbers go to a GPU as launch arguments, with no upload.
    (xx, xy, left), (yx, yy, top), depth = matrix.tolist()
    across, down = x * xx + left, y * yy + top
    if xy or yx:
        across, down = across + y * xy, down + x * yx
    if depth == [0, 0, 1]:
        return across, down
    scale = x * depth[0] + y * depth[1] + depth[2]
    if spec is not None:
        is_ahead = matrix[2] @ (spec.width / 2, spec.height / 2, 1) > 0
        scale = scale.clamp(min=1e-6) if is_ahead else scale.clamp(max=-1e-6)
    return across / scale, down / scale


def sampled(planes: torch.Tensor, x: torch.Tensor, y: torch.Tensor, outside: str) -> torch.Tensor:
    """Sample planes of (C, H, W) bilinearly at these points. Returns (C, *x.shape)."""
    (height, width), (x, y) = planes.shape[1:], torch.broadcast_tensors(x, y)
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], -1).nan_to_num(9.0)
    values = F.grid_sample(planes[None], grid.view(1, 1, -1, 2), "bilinear", outside, False)
    return values.view(len(planes), *x.shape)


def _field(op: FieldOp, spec: Spec, like: torch.Tensor) -> torch.Tensor:
    """(2, H, W): its x and y at each pixel of the result."""
    sides = zip(spec.size, op.after(spec).size, strict=True)
    axes = [Axis.whole(before).resize(after) for before, after in sides]
    return torch.stack([*offsets(op.field, axes, like.device, like.dtype)])


def _source_points(op: FieldOp, spec: Spec, like: torch.Tensor) -> torch.Tensor:
    """(2, H, W), with two pixels or more a side: where each pixel of the result is read."""
    points = _field(op, spec, like)
    if op.base[0]:
        points = points + torch.stack(torch.broadcast_tensors(*centres(spec.size, like)))
    return points.expand(2, *(max(side, 2) for side in points.shape[1:]))


def _on_grid(grid: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Its value at these points, and its slopes along x and y. Past its edges it is linear."""
    (_, height, width), x, y = grid.shape, x - 0.5, y - 0.5
    left, top = (
        x.nan_to_num().floor().clamp(0, width - 2),
        y.nan_to_num().floor().clamp(0, height - 2),
    )
    corner, across, down = top.long() * width + left.long(), x - left, y - top
    a, b, c, d = (grid.flatten(1)[:, corner + step] for step in (0, 1, width, width + 1))
    upper, lower = a.lerp(b, across), c.lerp(d, across)
    return upper.lerp(lower, down), (b - a).lerp(d - c, down), lower - upper


def _inverted(grid: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> Points:
    """Where a grid holds these points: by Newton's method, from the nearest of a few guesses."""
    (_, height, width), wanted = grid.shape, torch.stack(torch.broadcast_tensors(x, y))
    x, y, least = (torch.full_like(wanted[0], value) for value in (0, 0, torch.inf))
    columns = torch.linspace(0, width - 1, _GUESSES, device=grid.device).long()
    for row in np.linspace(0, height - 1, _GUESSES).astype(int).tolist():
        gaps = wanted.flatten(1)[..., None] - grid[:, row, None, columns]
        distance, at = (part.view(x.shape) for part in gaps.square().sum(0).min(-1))
        x, y = x.where(distance >= least, columns[at] + 0.5), y.where(distance >= least, row + 0.5)
        least = least.minimum(distance)
    for _ in range(_NEWTON_ROUNDS):
        value, along_x, along_y = _on_grid(grid, x, y)
        gap, area = wanted - value, along_x[0] * along_y[1] - along_x[1] * along_y[0]
        x = x + ((gap[0] * along_y[1] - gap[1] * along_y[0]) / area).nan_to_num().clamp(
            -width, width
        )
        y = y + ((along_x[0] * gap[1] - along_x[1] * gap[0]) / area).nan_to_num().clamp(
            -height, height
        )
    # Past its edges a grid may fold, and then Newton's method ends anywhere.
    edge_x, edge_y, gap = _nearest_edge(grid, wanted)
    reach = gap * math.hypot(width, height) / (grid.amax((1, 2)) - grid.amin((1, 2))).norm() + 1
    is_inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
    is_near = torch.hypot(x - edge_x, y - edge_y) <= 2 * reach + max(width, height) / _EDGE_POINTS
    is_found = ((wanted - _on_grid(grid, x, y)[0]).abs().amax(0) <= 1) & (is_inside | is_near)
    outwards = (edge_x >= width - 0.5) * reach - (edge_x <= 0.5) * reach
    downwards = (edge_y >= height - 0.5) * reach - (edge_y <= 0.5) * reach
    is_found |= wanted.isnan().any(0)
    return x.where(is_found, edge_x + outwards), y.where(is_found, edge_y + downwards)


def _nearest_edge(grid: torch.Tensor, wanted: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The x and y on a grid's rim whose value is nearest to each point, and how near that is."""
    _, height, width = grid.shape
    ys, xs = (
        torch.linspace(0, n - 1, _EDGE_POINTS, device=grid.device).long() for n in (height, width)
    )
    rows = torch.cat([ys, ys, xs * 0, xs * 0 + height - 1])
    columns = torch.cat([ys * 0, ys * 0 + width - 1, xs, xs])
    gaps = torch.cdist(wanted.flatten(1).T, grid[:, rows, columns].T)
    gap, at = (part.view(wanted.shape[1:]) for part in gaps.min(-1))
    return columns[at].to(gap.dtype) + 0.5, rows[at].to(gap.dtype) + 0.5, gap


def forwards(op: Op | _BatchedOp, spec: Spec, x: torch.Tensor, y: torch.Tensor) -> Points:
    """Map points from the input of `op`, a clip of `spec`, to its output."""
    if isinstance(op, _BatchedOp):
        return x * op.scale_x + op.shift_x, y * op.scale_y + op.shift_y
    if not isinstance(op, FieldOp):
        return _by_matrix(matrix_of(spec, [op]), x, y, spec)
    if not isinstance(op, Elastic):
        return _inverted(_source_points(op, spec, x), x, y)
    field, across, down = _field(op, spec, x), x, y
    for _ in range(_ELASTIC_ROUNDS):
        shift = sampled(field, across, down, "border")
        across, down = x - shift[0], y - shift[1]
    return across, down


def backwards(op: Op, spec: Spec, x: torch.Tensor, y: torch.Tensor) -> Points:
    """Map points from the output of `op` back to its input, a clip of `spec`."""
    if not isinstance(op, FieldOp):
        return _by_matrix(np.linalg.inv(matrix_of(spec, [op])), x, y)
    if not isinstance(op, Elastic):
        across, down = _on_grid(_source_points(op, spec, x), *torch.broadcast_tensors(x, y))[0]
        return across, down
    shift = sampled(_field(op, spec, x), x, y, "border")
    return x + shift[0], y + shift[1]


def inside(x: torch.Tensor, y: torch.Tensor, spec: Spec) -> torch.Tensor:
    """Whether each point is in the picture. The edge counts, so that a flip loses no point."""
    return ((x >= 0) & (x <= spec.width)) & ((y >= 0) & (y <= spec.height))


def clamped(values: torch.Tensor, most: Any) -> torch.Tensor:
    """Clamp to between 0 and `most`, which is a number or a tensor."""
    return values.clamp(min=0).clamp(max=most) if torch.is_tensor(most) else values.clamp(0, most)


def centres(size: Sequence[int], like: torch.Tensor) -> Points:
    """Pixel centres as a row of x and a column of y. Axis-aligned ops keep them that small."""
    y, x = (torch.arange(side, dtype=like.dtype, device=like.device) + 0.5 for side in size)
    return x[None], y[:, None]
