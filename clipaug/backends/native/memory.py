"""Tensors whose memory goes back to the native pool when their storage dies."""

from __future__ import annotations

import math

import numpy as np
import torch

from clipaug.backends.native import _kernels
from clipaug.backends.sources import Pixels
from clipaug.process import SMALLEST_POOLED, pool_bytes

_ARRAY_DTYPES = {
    torch.uint8: np.uint8,
    torch.uint16: np.uint16,
    torch.int16: np.int16,
    torch.float16: np.float16,
    torch.bfloat16: np.int16,
    torch.float32: np.float32,
    torch.float64: np.float64,
}

_kernels.set_idle_limit(pool_bytes())


def release_idle() -> None:
    _kernels.set_idle_limit(0)
    _kernels.set_idle_limit(pool_bytes())


def fresh(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[torch.Tensor, np.ndarray]:
    """An empty tensor, and its memory as `as_buffer` would give it."""
    size = math.prod(shape) * dtype.itemsize
    block = _kernels.allocate(size) if size >= SMALLEST_POOLED else None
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
