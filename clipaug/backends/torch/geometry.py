"""A stage's crop, flips, resize and border, as tensor operations."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional as F

from clipaug.backends.torch.resizing import resized, resized_bytes
from clipaug.plan.axis import Axis, Border, Filter, fold
from clipaug.plan.stage import Region, Stage

_Y, _X = 2, 3


def _filters_bytes(stage: Stage, device: torch.device) -> bool:
    """torch's uint8 kernel clamps between its passes, which only bilinear can afford."""
    return device.type == "cpu" and stage.source_dtype is torch.uint8 and not stage.filter.cubic


def _as_resized(stage: Stage, device: torch.device) -> Stage:
    # The float kernels place taps in float32, so there a shorter resize would move them.
    return stage.trimmed() if _filters_bytes(stage, device) else stage


def needed_region(stage: Stage, held: Region, device: torch.device) -> Region:
    if stage.kernel or not stage.filter.interpolates:
        return stage.region
    y, x = _as_resized(stage, device)[:2]
    top, bottom, left, right = *y.in_source(0, y.length), *x.in_source(0, x.length)
    return Region(max(top, 0), min(bottom, held.bottom), max(left, 0), min(right, held.right))


def moved(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """The stage's geometry. A constant border is left as zeros, for the program to fill."""
    if stage.filter.interpolates:
        stage = _as_resized(stage, clip.device)
        clip = _interpolated(clip, stage)
        return window(clip, stage)
    return _placed(clip, stage, stage.y, stage.x)


def window(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """Steps 3 and 4 of the axes, from all of step 2."""
    y, x = (axis._replace(origin=0, direction=1, length=axis.resized) for axis in stage[:2])
    return _placed(clip, stage, y, x)


def _placed(clip: torch.Tensor, stage: Stage, y: Axis, x: Axis) -> torch.Tensor:
    clip = _picked(_picked(clip, _Y, y, stage), _X, x, stage)
    if stage.border is Border.CONSTANT:
        (top, bottom), (left, right) = stage.y.interior(), stage.x.interior()
        clip = F.pad(clip, (left, stage.x.size - right, top, stage.y.size - bottom))
    return clip


def kernel_input(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """All of step 1 of the axes."""
    y, x = stage.y, stage.x
    (top, bottom), (left, right) = y.in_source(0, y.length), x.in_source(0, x.length)
    height, width = clip.shape[_Y:]
    clip = clip[..., max(top, 0) : bottom, max(left, 0) : right]
    # An earlier stage made only what the taps reach. The rest may be anything.
    missing = [max(gap, 0) for gap in (-left, right - width, -top, bottom - height)]
    if any(missing):
        clip = F.pad(clip, missing)
    if flips := [dim for dim, axis in ((_Y, y), (_X, x)) if axis.direction < 0]:
        clip = clip.flip(flips)
    return clip


def working_dtype(stage: Stage) -> torch.dtype:
    return torch.float64 if stage.wide else torch.float32


def rounded(clip: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Floats to the nearest values of `dtype`. They stay floats if it is an integer.

    It may overwrite `clip`, since fresh memory costs more than the arithmetic.
    """
    if dtype.is_floating_point:
        return clip.to(dtype)
    if not clip.is_floating_point():
        return clip
    return clip.detach().nan_to_num_(0.0).round_().clamp_(0, torch.iinfo(dtype).max)


def positions(axis: Axis, device: torch.device) -> torch.Tensor:
    """For each output pixel of an axis with no border, its pixel of step 2."""
    return axis.start + axis.step * torch.arange(axis.size, device=device)


def _interpolated(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    clip, size = kernel_input(clip, stage), (stage.y.resized, stage.x.resized)
    if _filters_bytes(stage, clip.device):
        return resized_bytes(clip, size, stage.filter)
    # torch's packed and planar float kernels differ in their last bit.
    clip = clip.to(working_dtype(stage)).contiguous()
    return rounded(resized(clip, size, stage.filter), stage.source_dtype)


def _picked(clip: torch.Tensor, dim: int, axis: Axis, stage: Stage) -> torch.Tensor:
    """Whole pixels along one axis: a nearest resize, the window, and a repeating border."""
    low, high = axis.interior() if stage.border is Border.CONSTANT else (0, axis.size)
    if low == high:
        return clip.narrow(dim, 0, 0)
    first, end = low - axis.offset, high - axis.offset
    if axis.length == axis.resized and first >= 0 and end <= axis.kept:
        clip = clip.narrow(dim, axis.source_span(Filter.NONE, stage.border)[0], high - low)
        return clip if axis.direction == axis.step else clip.flip(dim)

    index = torch.arange(first, end, device=clip.device)
    if stage.border >= Border.REFLECT:
        index = fold(index, axis.kept, stage.border)
    index = axis.start + axis.step * index.clamp(0, axis.kept - 1)
    if axis.length != axis.resized:
        scale = float(np.float32(axis.length) / np.float32(axis.resized))
        points = index.float() + (0.5 if stage.filter is Filter.NEAREST_EXACT else 0.0)
        index = (points * scale).long().clamp(max=axis.length - 1)
    return clip.index_select(dim, axis.origin + axis.direction * index)
