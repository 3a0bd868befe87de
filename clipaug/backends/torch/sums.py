"""Sums that do not change with the number of frames, as torch's own order of adding does."""

from __future__ import annotations

import torch


def has_float64(device: torch.device) -> bool:
    """MPS lacks it, and so do some devices of the other kinds."""
    return device.type in ("cpu", "cuda")


def pairwise_sum(terms: torch.Tensor, dim: int) -> torch.Tensor:
    """Add the halves of `dim` until it has length 1."""
    while (count := terms.shape[dim]) > 1:
        first, second, odd = terms.split([count // 2, count // 2, count % 2], dim)
        terms = torch.cat([first + second, odd], dim) if count % 2 else first + second
    return terms


def mean(values: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    """Over `dims`, which keep a length of 1. It is float64 where the device has that."""
    if has_float64(values.device):  # where the order of summing is too small to show
        total = values.sum(dims, keepdim=True, dtype=torch.float64)
    else:
        total = values.to(torch.promote_types(values.dtype, torch.float32))
        for dim in dims:
            total = pairwise_sum(total, dim)
    return total / (values.numel() // total.numel())
