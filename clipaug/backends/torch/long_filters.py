"""Antialiased shrinking by more than torch's GPU kernel has room for.

That kernel keeps a block's weights in shared memory, and raises if they do not fit.
"""

from __future__ import annotations

import math

import torch

from clipaug.backends.torch.sums import pairwise_sum
from clipaug.plan.axis import Filter

# The most bytes of weights for one pixel, both axes together. A block keeps 33 such sets in 48 KB
# on NVIDIA cards, and 65 in 64 KB on AMD's.
_ROOM = {"cuda": 1000}
# The taps are gathered in this many parts, so that no copy is larger than about the input.
_PARTS = 4


def _radius(length: int, size: int, filter: Filter) -> float:
    return (2 if filter.cubic else 1) * max(length / size, 1)


def _tap_count(length: int, size: int, filter: Filter) -> int:
    # torch works the radius out in float32, which can round it up to the next whole number.
    return 2 * math.floor(_radius(length, size, filter)) + 3


def overlong_dim(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> int | None:
    """The dimension with the most taps, if torch's kernel cannot do this resize."""
    room = _ROOM.get(clip.device.type)
    if room is None or not filter.antialiased:
        return None
    down, across = (_tap_count(*sides, filter) for sides in zip(clip.shape[2:], size, strict=True))
    if (down + across) * clip.element_size() <= room:
        return None
    return 2 if down > across else 3


def _response(distance: torch.Tensor, filter: Filter) -> torch.Tensor:
    if not filter.cubic:
        return (1 - distance).clamp(min=0)
    inner = (1.5 * distance - 2.5) * distance * distance + 1
    outer = -0.5 * (distance - 1) * (distance - 2).clamp(max=0) ** 2
    return torch.where(distance < 1, inner, outer)


def shrunk_along(clip: torch.Tensor, dim: int, size: int, filter: Filter) -> torch.Tensor:
    """Shrink the height or the width of float frames, with the weights of torch's resize."""
    length, device = clip.shape[dim], clip.device
    scale, radius = length / size, _radius(length, size, filter)
    count = _PARTS * math.ceil(min(_tap_count(length, size, filter), length) / _PARTS)
    centres = (torch.arange(size, device=device).to(clip.dtype)[:, None] + 0.5) * scale
    taps = (centres - radius + 0.5).long().clamp(min=0) + torch.arange(count, device=device)
    weights = _response(((taps - centres + 0.5) / scale).abs(), filter) * (taps < length)
    weights = weights / weights.sum(1, keepdim=True)
    if dim == 2:
        weights = weights[..., None]

    def partial_sum(part: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
        pixels = clip.index_select(dim, part.clamp(max=length - 1).flatten())
        # A pixel with no weight may be infinite, and must not count.
        terms = pixels.unflatten(dim, part.shape).masked_fill(factors == 0, 0).mul_(factors)
        return pairwise_sum(terms, dim + 1)

    parts = list(map(partial_sum, taps.chunk(_PARTS, 1), weights.chunk(_PARTS, 1)))
    return pairwise_sum(torch.cat(parts, dim + 1), dim + 1).squeeze(dim + 1)
