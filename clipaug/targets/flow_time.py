"""Optical flow between frames that were not neighbours, or not in that order.

A field here is (3, H, W): u and v, which are 0 where it is not valid, and 1 where it is.
"""

from __future__ import annotations

import torch

from clipaug.targets.points import centres, sampled

# A sample is valid if no more than this share of it comes from pixels that are not.
_TAINT = 1e-3


def field_of(vectors: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    # By products, since `where` takes ten times as long on a CPU.
    weight = valid.unsqueeze(-3).to(vectors.dtype)
    return torch.cat([vectors.nan_to_num(0.0, 0.0, 0.0) * weight, weight], -3)


def parts_of(field: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Vectors and validity, from a field that may have been interpolated."""
    weight = field[..., 2:, :, :]
    valid = weight > 1 - _TAINT
    return field[..., :2, :, :] / weight.clamp(min=0.5) * valid.to(field.dtype), valid.squeeze(-3)


def between(fields: torch.Tensor, start: int, end: int) -> torch.Tensor:
    """From frame `start` to frame `end`, given the field from each frame to the next."""
    if start == end or not 0 <= end <= len(fields):
        still = fields.new_zeros(fields.shape[1:])
        still[2].fill_(start == end)
        return still
    if end < start:
        return _reversed(between(fields, end, start))
    total = fields[start]
    for following in fields[start + 1 : end]:
        x, y = centres(total.shape[1:], total)
        more, valid = parts_of(sampled(following, x + total[0], y + total[1], "zeros"))
        total = field_of(total[:2] + more, valid & (total[2] > 0))
    return total


def landing(
    x: torch.Tensor, y: torch.Tensor, valid: torch.Tensor, size: tuple[int, ...]
) -> torch.Tensor:
    """Each point's pixel, counted along the rows, or one past the last for those that have none."""
    height, width = size
    valid = valid & ((x >= 0) & (x < width)) & ((y >= 0) & (y < height))
    none = height * width
    return (y.long() * width + (x.long() - none)).mul(valid.long()).add_(none).flatten()


def _reversed(field: torch.Tensor) -> torch.Tensor:
    """Valid where some pixel lands, and all that land there agree. The rest is an occlusion."""
    size = field.shape[1:]
    x, y = centres(size, field)
    index = landing(x + field[0], y + field[1], field[2] > 0, size).expand(2, -1)
    least, most = (
        field.new_full((2, size.numel() + 1), torch.nan)
        .scatter_reduce(1, index, -field[:2].flatten(1), how, include_self=False)[:, :-1]
        .unflatten(1, size)
        for how in ("amin", "amax")
    )
    return field_of((least + most) / 2, (most - least <= 1).all(0))
