"""Filters over a pixel's neighbours, as tensor operations."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from clipaug.backends.torch.geometry import rounded, working_dtype
from clipaug.plan.axis import Axis, Border, fold
from clipaug.plan.ops import blur_weights
from clipaug.plan.stage import Stage

_Y, _X = 2, 3
# A median sorts this many values at a time, each of which also takes an int64.
_MOST_SORTED = 1 << 24


def with_neighbours(
    clip: torch.Tensor, dim: int, axis: Axis, radius: int, border: Border = Border.REFLECT
) -> torch.Tensor:
    """The window along one axis, and `radius` pixels more on each side."""
    index = axis.start + axis.step * torch.arange(-radius, axis.size + radius, device=clip.device)
    is_edge = border is Border.EDGE
    index = index.clamp(0, axis.length - 1) if is_edge else fold(index, axis.length, border)
    index = axis.origin + axis.direction * index
    # index_select copies value by value, which is slow, so only the two ends use it.
    first, step = axis.origin + axis.direction * axis.start, axis.direction * axis.step
    middle = clip.narrow(dim, min(first, first + step * (axis.size - 1)), axis.size)
    before, after = (
        clip.index_select(dim, end) for end in (index[:radius], index[radius + axis.size :])
    )
    return torch.cat([before, middle if step > 0 else middle.flip(dim), after], dim)


def filtered(clip: torch.Tensor, dim: int, axis: Axis, weights: Sequence[float]) -> torch.Tensor:
    """Convolve with symmetric weights. Mirrored taps are added first, so a flip changes no bit."""
    radius = len(weights) // 2
    wider = with_neighbours(clip, dim, axis, radius)
    total = wider.narrow(dim, radius, axis.size) * weights[radius]
    for at in range(radius):
        pair = wider.narrow(dim, at, axis.size) + wider.narrow(dim, 2 * radius - at, axis.size)
        total = total.add_(pair.mul_(weights[at]))
    return total


def convolve(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    down, across = blur_weights(stage.parameters)
    clip = clip.to(working_dtype(stage), memory_format=torch.contiguous_format)
    clip = filtered(clip, _Y, stage.y, down)
    return rounded(filtered(clip, _X, stage.x, across), stage.source_dtype)


def _surrounded(clip: torch.Tensor, stage: Stage, border: Border) -> torch.Tensor:
    down, across = stage.parameters[:2]
    taller = with_neighbours(clip.contiguous(), _Y, stage.y, down, border)
    return with_neighbours(taller, _X, stage.x, across, border)


def correlate(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    (down, across, *taps), y, x = stage.parameters, stage.y, stage.x
    wider = _surrounded(clip, stage, Border.REFLECT).to(working_dtype(stage))
    total = wider.new_zeros(*clip.shape[:_Y], y.size, x.size)
    for line, column, weight in zip(taps[::3], taps[1::3], taps[2::3], strict=True):
        shifted = wider.narrow(_Y, down + line * y.step, y.size)
        total = total.add_(shifted.narrow(_X, across + column * x.step, x.size) * weight)
    return rounded(total, stage.source_dtype)


def median(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    side = 2 * stage.parameters[0] + 1
    squares = _surrounded(clip, stage, Border.EDGE).unfold(_Y, side, 1).unfold(_X, side, 1)
    lines = max(_MOST_SORTED * stage.y.size // squares.numel(), 1)
    parts = (
        part.flatten(-2).kthvalue(side * side // 2 + 1)[0] for part in squares.split(lines, _Y)
    )
    return torch.cat(list(parts), _Y)
