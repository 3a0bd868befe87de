"""Padding a different number of objects on each frame, or in each clip, to one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.targets.base import as_tensor


def depth(value: Any) -> int:
    """The rank of an array or of nested lists, going by first items."""
    if isinstance(value, list | tuple):
        return 1 + (depth(value[0]) if value else 0)
    return int(getattr(value, "ndim", 0))


def filler(tensor: torch.Tensor) -> int:
    """-1 is no id and no class."""
    return -1 if tensor.dtype.is_signed and not tensor.is_floating_point() else 0


def padded(tensor: torch.Tensor, axis: int, count: int, value: int = 0) -> torch.Tensor:
    shape = list(tensor.shape)
    shape[axis] = count - shape[axis]
    return torch.cat([tensor, tensor.new_full(shape, value)], axis) if shape[axis] else tensor


def from_frames(
    owner: str, name: str, frames: Sequence[Any], *, marks_padding: bool = False
) -> tuple[torch.Tensor, list[int]]:
    """(T, N, ...) from each frame's (n, ...), and each n. An empty frame may have any shape."""
    rows = [as_tensor(owner, name, [] if frame is None else frame) for frame in frames]
    if any(row.ndim == 0 for row in rows):
        raise ValueError(f"{owner}: {name} needs a row for each object of each frame.")
    counts = [len(row) for row in rows]
    full = [row for row in rows if len(row)]
    if len({row.shape[1:] for row in full}) > 1:
        shapes = sorted({tuple(row.shape) for row in full})
        raise ValueError(f"{owner}: the frames of {name} differ past their first axis: {shapes}.")
    flat = torch.cat(full) if full else max(rows, key=lambda row: row.ndim)
    shape = (len(rows), max(counts), *flat.shape[1:])
    result = flat.new_full(shape, filler(flat) if marks_padding else 0)
    for frame, part in zip(result, flat.split(counts), strict=True):
        frame[: len(part)] = part
    return result, counts


def leading(counts: Sequence[int], device: torch.device) -> torch.Tensor:
    """(T, N): true for the first `count` of each frame."""
    mask = torch.arange(max(counts), device="cpu") < torch.tensor(counts, device="cpu")[:, None]
    return mask.to(device, non_blocking=True)
