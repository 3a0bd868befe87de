"""A .npy file of frames, mapped into memory and cropped in place."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.io import restore_clip
from clipaug.io.files import ReadError, changed_error, check_frame_size, open_binary
from clipaug.io.lazy import LazyClip, average_rate
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region

_PICTURE_DTYPES = ("uint8", "uint16", "float16", "float32", "float64")
_MASK_DTYPES = ("bool", "uint8", "uint16", "uint32", "int8", "int16", "int32", "int64")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


class ArrayClip(LazyClip):
    """Frames stored as (T, H, W, C), or masks as (T, H, W). It holds no file between reads."""

    def __init__(
        self,
        path: str,
        *,
        mask: bool = False,
        fps: float | None = None,
        timestamps: np.ndarray | None = None,
    ) -> None:
        self.name, self.is_mask = path, mask
        self._fps, self._timestamps = fps, timestamps
        self._spec: Spec | None = None

    @property
    def spec(self) -> Spec:
        if self._spec is None:
            self._spec = _spec_of(self._mapped())
        return self._spec

    @property
    def timestamps(self) -> np.ndarray | None:
        return super().timestamps if self._timestamps is None else self._timestamps

    @property
    def fps(self) -> float | None:
        return self._fps or average_rate(self._timestamps, None)

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        pixels = self._mapped()
        if _spec_of(pixels) != self.spec:
            raise changed_error(self.name)
        top, bottom, left, right = region
        return [pixels[index, :, top:bottom, left:right] for index in frames]

    def _mapped(self) -> np.ndarray:
        """The file as a (T, C, H, W) array. It is unmapped when the last view of it is freed."""
        with open_binary(self.name) as file:
            try:
                npy = np.lib.format
                is_version_1 = npy.read_magic(file) == (1, 0)
                read_header = (
                    npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
                )
                header = _Header(*read_header(file))
            except Exception as error:  # NumPy lets its parser's errors through
                raise ReadError(f"{self.name}: cannot be read as a .npy file: {error}") from None
            self._check(header)
            memory, offset = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), file.tell()
        order: Any = "F" if header.fortran_order else "C"
        try:
            stored = np.ndarray(header.shape, header.dtype, memory, offset, order=order)
        except (TypeError, ValueError):
            raise ReadError(
                f"{self.name}: is cut short: it is too small for its shape {header.shape}."
            ) from None
        return stored[:, None] if self.is_mask else stored.transpose(0, 3, 1, 2)

    def _check(self, header: _Header) -> None:
        shape, _, dtype = header
        ndim, axes, dtypes = (
            (3, "masks as (T, H, W)", _MASK_DTYPES)
            if self.is_mask
            else (4, "frames as (T, H, W, C)", _PICTURE_DTYPES)
        )
        is_planar = len(shape) == 4 and shape[3] > 4 and (shape[1] in (1, 3) or shape[1] < shape[3])
        if len(shape) != ndim or min(shape) < 1 or is_planar:
            raise ReadError(
                f"{self.name}: has shape {shape}, and must hold {axes}. Pass mask=True for masks. "
                "For another layout, give np.load(path, mmap_mode='r') to a pipeline with layout=."
            )
        if dtype.name not in dtypes or not dtype.isnative:
            raise ReadError(f"{self.name}: holds {dtype}. Save it as one of {', '.join(dtypes)}.")
        check_frame_size(self.name, *shape[1:3])

    def __reduce__(self) -> tuple[Any, ...]:
        times = {"fps": self._fps, "timestamps": self._timestamps}
        return restore_clip, ("array", {"path": self.name, "mask": self.is_mask, **times})


def _spec_of(pixels: np.ndarray) -> Spec:
    frames, channels, height, width = pixels.shape
    return Spec(frames, channels, height, width, getattr(torch, pixels.dtype.name))
