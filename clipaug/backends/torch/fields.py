"""The numbers of a stage's gains and fields, for each of its output pixels in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from clipaug.backends.sources import CPU
from clipaug.backends.torch.filters import filtered
from clipaug.backends.torch.geometry import positions
from clipaug.backends.torch.noise import noise_bits, uniform_from_bits
from clipaug.plan.axis import Axis, Border
from clipaug.plan.fields import Array, Field, Radial, Shifts
from clipaug.plan.ops import gaussian
from clipaug.plan.program import Instruction, Opcode
from clipaug.process import upload

# Kernels read a field's lines in whole vectors, so each is padded to a multiple of this.
FIELD_PADDING = 32


def _window(planes: np.ndarray, runs: Sequence[tuple[int, int, int]]) -> np.ndarray:
    """The pixels of (first, step, count) down and across."""
    y, x = (
        slice(first, stop if (stop := first + step * count) >= 0 else None, step)
        for first, step, count in runs
    )
    return planes[:, y, x]


@lru_cache(maxsize=8)
def _stretched(shape: tuple[int, ...], data: bytes, size: tuple[int, int]) -> np.ndarray:
    """Bilinearly. Across comes first, while there are still few lines."""
    planes = Array(shape, data).numpy()
    for axis, side in ((2, size[1]), (1, size[0])):
        if shape[axis] != side:
            before, shares = _between(shape[axis], side)
            slopes = np.diff(planes, axis=axis, append=planes.take([-1], axis)).take(before, axis)
            slopes *= shares if axis == 2 else shares[:, None]
            planes = np.add(slopes, planes.take(before, axis), out=slopes)
    return planes


@lru_cache(maxsize=64)
def _between(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the old one before its centre, and the share of the next."""
    points = ((np.arange(new) + 0.5) * (old / new) - 0.5).clip(0)
    return points.astype(np.intp), (points % 1).astype(np.float32)


def values_of(instruction: Instruction, axes: Sequence[Axis]) -> np.ndarray:
    """A LOOKUP's tables, or a GAIN's planes. `axes` are its stage's y and x."""
    *numbers, array = instruction.operands
    if instruction.opcode is Opcode.LOOKUP:
        tables: np.ndarray = array.numpy()
        return tables
    runs = [
        ((axis.start - start) * step, axis.step * step, axis.size)
        for axis, (start, step) in zip(axes, (numbers[:2], numbers[2:4]), strict=True)
    ]
    return _window(_stretched(array.shape, array.data, tuple(numbers[4:])), runs)


def packed_values(instruction: Instruction, axes: Sequence[Axis]) -> bytes:
    return values_of(instruction, axes).tobytes()


def on_device(values: np.ndarray, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    return upload(torch.from_numpy(values.copy()), device, "a step's table or grid").to(dtype)


def offsets(
    field: Field, axes: Sequence[Axis], device: torch.device, dtype: torch.dtype
) -> Sequence[torch.Tensor]:
    """The x and the y of a warp's field."""
    if isinstance(field, Shifts):
        return _elastic_shifts(field, axes, device, dtype)
    if isinstance(field, Radial):
        y, x = ((positions(a, device).to(dtype) + 0.5) / a.length - 0.5 for a in axes)
        squared = y[:, None] * y[:, None] + x * x
        growth = (squared + 1) * squared * field.strength
        return growth * (x * axes[1].length), growth * (y[:, None] * axes[0].length)
    shown = _window(field.numpy().transpose(2, 0, 1), [(a.start, a.step, a.size) for a in axes])
    x, y = on_device(shown, device, dtype)
    return (x + 1) * (axes[1].length / 2), (y + 1) * (axes[0].length / 2)


def packed_field(field: Field, axes: Sequence[Axis], dtype: torch.dtype = torch.float32) -> bytes:
    """As the native and Triton kernels read it."""
    with torch.no_grad():
        planes = torch.stack([*offsets(field, axes, CPU, dtype)])
        return F.pad(planes, (0, -axes[1].size % FIELD_PADDING)).numpy().tobytes()


def _elastic_shifts(
    shifts: Shifts, axes: Sequence[Axis], device: torch.device, dtype: torch.dtype
) -> list[torch.Tensor]:
    alpha, sigma, key = shifts
    reach, places, windows = (int(8 * max(sigma) + 1) | 1) // 2, list[Any](), []
    for axis in axes:
        low, high = axis.resized_span(Border.NONE)
        low, high = max(low - reach, 0), min(high + reach, axis.length)
        places.append(torch.arange(low, high, device=device))
        windows.append(axis._replace(origin=-low, direction=1))
    fields = (uniform_from_bits(noise_bits(key, 0, 1, 2, *places)).to(dtype) * 2 - 1).split(1, 1)
    planes = []
    for field, strength, field_sigma in zip(fields, alpha, sigma, strict=True):
        # As in torchvision, a field's own sigma sets the number of taps along both axes.
        taps = int(8 * field_sigma + 1) | 1
        for dim, axis, spread in zip((2, 3), windows, sigma[::-1], strict=True):
            field = filtered(field, dim, axis, gaussian(taps, spread) if spread > 0 else [1.0])
        planes.append(field[0, 0] * (strength / 2))
    return planes
