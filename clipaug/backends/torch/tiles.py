"""CLAHE: a table for each tile of a frame, and blending the nearest four."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from clipaug.backends.torch.geometry import positions
from clipaug.plan.program import LUMA_WEIGHTS
from clipaug.plan.stage import Stage


def tables(luma: torch.Tensor, down: int, across: int, most: int) -> torch.Tensor:
    """(T, tiles, 256), from levels of (T, 1, H, W)."""
    tiled = luma.detach().long().unflatten(3, (across, -1)).unflatten(2, (down, -1))
    levels = tiled.transpose(3, 4).reshape(len(luma), down * across, -1)
    counts = levels.new_zeros(*levels.shape[:2], 256)
    counts.scatter_add_(2, levels, levels.new_ones(()).expand_as(levels))
    excess = (counts - most).clamp(min=0).sum(2, keepdim=True)
    # The excess is spread over all levels, and what is left of it over evenly spaced ones.
    left, level = excess % 256, torch.arange(256, device=luma.device)
    spread = (level + 1) * (excess // 256) + (level // (256 // left.clamp(min=1)) + 1).minimum(left)
    darker = counts.clamp(max=most).cumsum(2) + spread
    return torch.round(darker.float() * (255 / levels.shape[2]))


def changes(
    clip: torch.Tensor, stage: Stage, tables: torch.Tensor, operands: Sequence[float]
) -> torch.Tensor:
    """What to add to every channel, as (T, 1, H, W)."""
    y_start, y_step, x_start, x_step, height, width, down, across = map(int, operands)
    luma = clip.detach()[:, 0]
    if clip.shape[1] == 3:
        red, green, blue = (clip.detach()[:, c] * weight for c, weight in enumerate(LUMA_WEIGHTS))
        luma = (red + green + blue + 0.5).floor()

    def nearest(places: torch.Tensor, side: int, count: int) -> tuple[torch.Tensor, ...]:
        point = (places.to(clip.dtype) * (1 / side) + 0.5).clamp(max=count)
        after = point.long()
        return (after - 1).clamp(min=0), after.clamp(max=count - 1), point - after

    ys = (positions(stage.y, clip.device)[:, None] - y_start) * y_step
    xs = (positions(stage.x, clip.device) - x_start) * x_step
    (*rows, lower), (*columns, further) = nearest(ys, height, down), nearest(xs, width, across)
    levels, blended = luma.long(), []
    for row in rows:
        indices = (((row * across + column) * 256 + levels).flatten(1) for column in columns)
        first, second = (tables.flatten(1).gather(1, index).view(luma.shape) for index in indices)
        blended.append(first + (second - first) * further)
    return (blended[0] + (blended[1] - blended[0]) * lower - luma)[:, None]
