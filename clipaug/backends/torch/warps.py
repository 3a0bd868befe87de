"""The kernel that samples at moved points, as tensor operations."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.nn import functional as F

from clipaug.backends.torch.fields import offsets
from clipaug.backends.torch.geometry import kernel_input, part_of, positions, rounded, working_dtype
from clipaug.plan.axis import Border, Filter
from clipaug.plan.stage import WARP_FIELD, Stage

_MODES = {Filter.NEAREST_EXACT: "nearest", Filter.BILINEAR: "bilinear", Filter.BICUBIC: "bicubic"}
_PADDING = {Border.CONSTANT: "zeros", Border.EDGE: "border"}
# Points that are further from the picture than this many half sides look as they do there.
_FAR, _FAR_IN_MIRRORS = 9.0, 1e4


def _planes(clip: torch.Tensor, stage: Stage, dtype: torch.dtype) -> torch.Tensor:
    """(1, T * C, H, W), with the right values wherever the stage may read.

    `grid_sample` rounds by its input's size, so a crop would change bits. A view whose lines
    overlap has the full size, and holds little more than the part that is read.
    """
    height, width = stage.y.length, stage.x.length
    (top, bottom), (left, right) = spans = stage.spans()
    lines, columns = bottom - top, right - left
    if clip.requires_grad or 2 * lines * columns > height * width:
        return kernel_input(clip, stage).to(dtype).contiguous().view(1, -1, height, width)
    part, before = part_of(clip, stage, *spans), top * columns + left
    values = clip.new_zeros(part.numel() + height * columns + width, dtype=dtype)
    values[before : before + part.numel()].view(part.shape).copy_(part)
    shape = 1, part.numel() // (lines * columns), height, width
    return values.as_strided(shape, (0, lines * columns, columns, 1))


def sampled(
    planes: torch.Tensor, y: torch.Tensor, x: torch.Tensor, channels: int,
    filter: Filter, border: Border, damped: bool, fill: Sequence[float],
) -> torch.Tensor:  # fmt: skip
    """Frames of (T, C, H, W) or (1, T * C, H, W), read at points of (height, width)."""
    height, width = planes.shape[2:]
    if about_centres := border is Border.REFLECT:
        points = [(x - 0.5) * (2 / max(width - 1, 1)), (y - 0.5) * (2 / max(height - 1, 1))]
    else:
        points = [x * (2 / width), y * (2 / height)]
    far = _FAR if border in _PADDING else _FAR_IN_MIRRORS
    grid = (torch.stack(points, dim=-1)[None] - 1).nan_to_num_(far).clamp_(-far, far)

    def sample(planes: torch.Tensor) -> torch.Tensor:
        grids, padding = (
            grid.expand(planes.shape[0], -1, -1, -1),
            _PADDING.get(border, "reflection"),
        )
        return F.grid_sample(planes, grids, _MODES[filter], padding, about_centres)

    result = sample(planes).view(-1, channels, *grid.shape[1:3])
    if border is Border.CONSTANT and (damped or any(fill)):
        coverage = sample(grid.new_ones(()).expand(1, 1, height, width))
        if damped:
            result.mul_(coverage)
        if any(fill):
            result.add_(torch.cat([(1 - coverage) * value for value in fill], dim=1))
    return result


def warp(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    matrix, field, dtype = stage.parameters[:9], stage.parameters[WARP_FIELD], working_dtype(stage)
    y, x = (positions(axis, clip.device).to(dtype) + 0.5 for axis in stage[:2])
    across, down, depth = (
        matrix[at] * x[None, :] + (matrix[at + 1] * y[:, None] + matrix[at + 2]) for at in (0, 3, 6)
    )
    across, down = across / depth, down / depth
    if field is not None:
        shifts = offsets(field, stage[:2], clip.device, dtype)
        across, down = across + shifts[0], down + shifts[1]
    # Treat all frames as channels of one picture, so that the grid is processed once.
    planes, (damped, border, _, *fill) = _planes(clip, stage, dtype), stage.parameters[9:]
    result = sampled(planes, down, across, clip.shape[1], stage.filter, border, damped, fill)
    return rounded(result, stage.source_dtype)
