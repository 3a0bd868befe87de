"""Statistics of frames and clips, in the form that plan/program.py describes."""

from __future__ import annotations

import torch

from clipaug.backends.torch.geometry import working_dtype
from clipaug.backends.torch.sums import mean
from clipaug.plan.program import Statistic
from clipaug.plan.stage import Stage


def summarise(clip: torch.Tensor, reduction: Stage) -> torch.Tensor:
    """(T, C, words), or (1, C, words) for the whole clip."""
    statistic, whole_clip, _, top = reduction.parameters
    dtype = working_dtype(reduction)
    values = clip.transpose(0, 1).flatten(1)[None] if whole_clip else clip.flatten(2)
    if statistic == Statistic.HISTOGRAM:
        return _equalising_tables(values.detach().long()).to(dtype)
    if statistic == Statistic.MEAN:
        return mean(values.contiguous(), (2,)).to(dtype)
    least, most = values.amin(2, keepdim=True).to(dtype), values.amax(2, keepdim=True).to(dtype)
    varies = most > least
    factor = top / torch.where(varies, most - least, top)
    return torch.cat([torch.where(varies, -least, 0.0), torch.where(varies, factor, 1.0)], dim=2)


def _equalising_tables(levels: torch.Tensor) -> torch.Tensor:
    counts = levels.new_zeros(*levels.shape[:2], 256)
    counts.scatter_add_(2, levels, levels.new_ones(()).expand_as(levels))
    # The brightest level that occurs is left out, so that it maps to about 255.
    step = (levels.shape[2] - counts.gather(2, levels.amax(2, keepdim=True))) // 255
    darker = counts.cumsum(2) - counts
    tables = ((darker + step // 2) // step.clamp(min=1)).clamp(max=255)
    return torch.where(step > 0, tables, torch.arange(256, device=levels.device))
