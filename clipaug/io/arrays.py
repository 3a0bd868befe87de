"""A .npy file of frames, mapped into memory and cropped in place."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from clipaug.io import restore_clip
from clipaug.io.files import (
    ReadError,
    Stamp,
    VirtualFile,
    changed_error,
    check_frame_size,
    is_system_error,
    name_of,
    open_binary,
)
from clipaug.io.lazy import LazyClip
from clipaug.io.times import average_rate
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region

_PICTURE_DTYPES = ("uint8", "uint16", "int16", "float16", "float32", "float64")
_MASK_DTYPES = ("bool", "uint8", "uint16", "uint32", "int8", "int16", "int32", "int64")

if os.name == "posix":
    _libc = ctypes.CDLL(None, use_errno=True)
    _RANGE = ctypes.c_void_p, ctypes.c_size_t
    _libc.mmap.argtypes = (*_RANGE, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    _libc.mmap.restype = ctypes.c_ssize_t
    _libc.madvise.argtypes = (*_RANGE, ctypes.c_int)
    _libc.munmap.argtypes = _RANGE


class _Mapping:
    """A mapped file that holds no descriptor.

    Before Python 3.13, each `mmap.mmap` holds one, and a large batch would run out of them.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._size, self._unmap = 0, _libc.munmap  # the module may be gone when this is freed
        size = os.fstat(file.fileno()).st_size
        self._address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if self._address == -1:
            number = ctypes.get_errno()
            raise OSError(number, os.strerror(number), file.name)
        self._size, data = size, (self._address, True)  # read-only
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}

    def __del__(self) -> None:
        if self._size:
            self._unmap(self._address, self._size)


def mapped_bytes(file: BinaryIO) -> np.ndarray:
    """A whole file as a read-only array. It is unmapped when the last view of it is freed."""
    if os.name == "posix":
        return np.asarray(_Mapping(file))
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def prefetch(memory: np.ndarray, starts: Sequence[int], count: int) -> None:
    """Asks the OS to read `count` bytes from each of `starts` in a result of `mapped_bytes`."""
    if os.name == "posix":
        address = memory.ctypes.data
        for start in starts:
            slack = start % mmap.PAGESIZE
            _libc.madvise(address + start - slack, count + slack, mmap.MADV_WILLNEED)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def _fetched(file: BinaryIO, header: _Header, frames: Sequence[int]) -> np.ndarray:
    """Stands for the bytes of a file that is just past its header. Untouched pages cost nothing."""
    offset, size = file.tell(), file.seek(0, os.SEEK_END)
    memory = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    step = math.prod(header.shape[1:]) * header.dtype.itemsize
    spans = [(offset + frame * step, step) for frame in frames]
    for start, count in [(0, size)] if spans and header.fortran_order else spans:
        file.seek(start)
        memory[start : start + count] = np.frombuffer(file.read(count), np.uint8)
    return memory


class ArrayClip(LazyClip):
    """Frames stored as (T, H, W, C), or masks as (T, H, W). It holds no file between reads."""

    def __init__(
        self,
        path: str | VirtualFile,
        *,
        mask: bool = False,
        fps: float | None = None,
        timestamps: np.ndarray | None = None,
    ) -> None:
        self._file, self.name, self.is_mask = path, name_of(path), mask
        self._fps, self._timestamps = fps, timestamps
        self._spec: Spec | None = None
        self._stamp: Stamp | None = None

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
        pixels = self._mapped(frames)
        if _spec_of(pixels) != self.spec:
            raise changed_error(self.name)
        top, bottom, left, right = region
        return [pixels[index, :, top:bottom, left:right] for index in frames]

    def _mapped(self, frames: Sequence[int] = ()) -> np.ndarray:
        """The file as a (T, C, H, W) array. Of a remote file, only `frames` are filled in."""
        is_remote = isinstance(self._file, VirtualFile)
        with open_binary(self._file) as file:
            stamp = Stamp.of(self._file if is_remote else file.fileno())
            if self._stamp and self._stamp.differs(stamp):
                raise changed_error(self.name)
            try:
                npy = np.lib.format
                is_version_1 = npy.read_magic(file) == (1, 0)
                read_header = (
                    npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
                )
                header = _Header(*read_header(file))
            except Exception as error:  # NumPy lets its parser's errors through
                if is_system_error(error):
                    raise
                raise ReadError(f"{self.name}: cannot be read as a .npy file: {error}") from None
            self._check(header)
            offset = file.tell()
            memory = _fetched(file, header, frames) if is_remote else mapped_bytes(file)
        order: Any = "F" if header.fortran_order else "C"
        try:
            stored = np.ndarray(header.shape, header.dtype, memory, offset, order=order)
        except (TypeError, ValueError):
            raise ReadError(
                f"{self.name}: is cut short: it is too small for its shape {header.shape}."
            ) from None
        self._stamp = stamp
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
        return restore_clip, ("array", {"path": self._file, "mask": self.is_mask, **times})


def _spec_of(pixels: np.ndarray) -> Spec:
    frames, channels, height, width = pixels.shape
    return Spec(frames, channels, height, width, getattr(torch, pixels.dtype.name))
