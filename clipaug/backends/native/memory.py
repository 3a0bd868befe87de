"""Tensors whose memory goes back to the native pool when their storage dies."""

from __future__ import annotations

import math

import numpy as np
import torch

from clipaug.backends.native import _kernels
from clipaug.backends.sources import Pixels
from clipaug.process import integer_setting

# Smaller blocks are recycled well enough by malloc.
_SMALLEST_POOLED = 1 << 20
# Holds a worker's batch of 32 float32 clips of 16x224x224 between one batch and the next.
_DEFAULT_IDLE_MB = 512

_ARRAY_DTYPES = {
    torch.uint8: np.uint8,
    torch.uint16: np.uint16,
    torch.int16: np.int16,
    torch.float16: np.float16,
    torch.bfloat16: np.int16,
    torch.float32: np.float32,
    torch.float64: np.float64,
}

_idle_mb = integer_setting("CLIPAUG_POOL_MB", least=0)
_IDLE_BYTES = min(_DEFAULT_IDLE_MB if _idle_mb is None else _idle_mb, 1 << 30) << 20
_kernels.set_idle_limit(_IDLE_BYTES)


def release_idle() -> None:
    _kernels.set_idle_limit(0)
    _kernels.set_idle_limit(_IDLE_BYTES)


def fresh(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[torch.Tensor, np.ndarray]:
    """An empty tensor, and its memory as `as_buffer` would give it."""
    size = math.prod(shape) * dtype.itemsize
    block = _kernels.allocate(size) if size >= _SMALLEST_POOLED else None
    array = np.ndarray(shape, _ARRAY_DTYPES[dtype], block)
    tensor = torch.from_numpy(array)
    return tensor.view(dtype) if dtype is torch.bfloat16 else tensor, array


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return fresh(shape, dtype)[0]


def as_buffer(pixels: Pixels) -> np.ndarray:
    """The same memory as an array, against which the C++ checks each row's bounds."""
    if isinstance(pixels, np.ndarray):
        return pixels
    if pixels.requires_grad:
        pixels = pixels.detach()
    return (pixels.view(torch.int16) if pixels.dtype is torch.bfloat16 else pixels).numpy()
