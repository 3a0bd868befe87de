"""An entry of the decoded cache: frames, timestamps and notes, one after another in one file.

The first two are .npy arrays, and the notes are JSON. Being one file, an entry appears whole.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import stat
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from clipaug.io.arrays import ArrayClip
from clipaug.io.errors import unreadable
from clipaug.io.folders import is_frame_name
from clipaug.io.lazy import LazyClip

FORMAT = 1

Shape = tuple[int, int, int, int]  # T, H, W, C

_MOST_NOTE_BYTES = 1 << 16
_USUAL_OVERHEAD = 512


def stamp_of(source: str) -> str:
    """Changes when the file does, or any frame of the folder."""
    try:
        status = os.stat(source)
        if not stat.S_ISDIR(status.st_mode):
            return f"{status.st_size} {status.st_mtime_ns}"
        with os.scandir(source) as entries:
            frames = [(each.name, each.stat()) for each in entries if is_frame_name(each.name)]
    except OSError as error:
        raise unreadable(source, error) from None
    lines = sorted(f"{name} {own.st_size} {own.st_mtime_ns}\n" for name, own in frames)
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def entry_bytes(shape: Shape) -> int:
    """To within a few hundred."""
    return math.prod(shape) + 8 * shape[0] + _USUAL_OVERHEAD


def write_entry(
    file: BinaryIO, source: LazyClip, stamp: str, shape: Shape, chunks: Iterable[np.ndarray]
) -> None:
    _write_array(file, "|u1", shape, chunks)
    times = np.array([] if source.timestamps is None else source.timestamps, "<f8")
    _write_array(file, "<f8", times.shape, [times])
    notes = {"format": FORMAT, "source": source.name, "stamp": stamp, "shape": shape}
    file.write(json.dumps({**notes, "fps": source.fps}).encode())


def _write_array(
    file: BinaryIO, dtype: str, shape: tuple[int, ...], chunks: Iterable[np.ndarray]
) -> None:
    npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    for chunk in chunks:
        file.write(chunk.data)


def read_entry(path: str, stamp: str) -> LazyClip | None:
    """None for an entry that is missing, damaged or of an older source."""
    try:
        with open(path, "rb") as file:
            shape = _array_shape(file, "|u1")
            file.seek(math.prod(shape), os.SEEK_CUR)
            (count,) = _array_shape(file, "<f8")
            if count not in (0, shape[0]):
                return None
            times = np.frombuffer(file.read(8 * count), "<f8")
            notes: dict[str, Any] = json.loads(file.read(_MOST_NOTE_BYTES))
        version = int(notes["format"])
        if version <= FORMAT:
            is_current = notes["stamp"] == stamp and notes["shape"] == list(shape)
            fps = None if notes["fps"] is None else float(notes["fps"])
            if not (is_current and len(shape) == 4 and _are_times(times, fps)):
                return None
            return ArrayClip(path, fps=fps, timestamps=times if count else None)
    except Exception:  # NumPy lets its parser's errors through, and the notes may be anything
        return None
    raise ValueError(
        f"{path}: was cached in format {version}, and this clipaug reads formats up to {FORMAT}. "
        "Upgrade clipaug, or use another cache folder."
    )


def _array_shape(file: BinaryIO, dtype: str) -> tuple[int, ...]:
    npy.read_magic(file)
    shape, is_fortran, stored = npy.read_array_header_1_0(file)
    if is_fortran or stored.str != dtype:
        raise ValueError
    return shape


def _are_times(times: np.ndarray, fps: float | None) -> bool:
    ascend = np.isfinite(times).all() and (times[1:] >= times[:-1]).all()
    return bool(ascend) and (fps is None or 0 < fps < math.inf)
