"""The files of the decoded cache: their format, and writing them atomically.

An entry has three parts: the frames as a .npy array, their timestamps as another, and a last line
of JSON notes with the format's version, the source and its stamp, the shape and the rate. The
entries of a compact cache are in `clipaug.io.compact`.
"""

from __future__ import annotations

import hashlib
import json
import math
import operator
import os
import re
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from clipaug.io import restore_clip
from clipaug.io.arrays import ArrayClip, mapped_bytes, prefetch
from clipaug.io.files import (
    Encoded,
    VirtualFile,
    changed_error,
    is_system_error,
    open_binary,
    unreadable_error,
)
from clipaug.io.folders import is_frame_name
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region
from clipaug.process import imported

Shape = tuple[int, int, int, int]  # T, H, W, C

_FORMAT = 1
_HEADER_BYTES = 128
_USUAL_NOTE_BYTES = 300
_MOST_NOTE_BYTES = 1 << 15  # the longest path, with every byte escaped
NOTE_ERRORS = ValueError, TypeError, KeyError, OverflowError, RecursionError  # from damaged notes

# The user and password of a URL.
_CREDENTIALS = re.compile(r"(?<=://)[^/@:]*:[^/@]*@")

# Marks a folder as a cache, so that backup tools and our own search for videos skip it.
CACHE_TAG = "CACHEDIR.TAG"
_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n"

# A live writer adds to its file every few seconds.
_ABANDONED_SECONDS = 3600


def stamp_of(source: Encoded) -> str:
    """A fingerprint that changes when the file does, or when any frame in the folder does."""
    if isinstance(source, bytes):  # their hash is in the entry's name
        return str(len(source))
    if isinstance(source, VirtualFile):
        if not source.is_folder:
            return "{} {}".format(*source.first_stamp)
        files = source.entries().items()
        return _digest((name, *file.first_stamp[:2]) for name, file in files if is_frame_name(name))
    try:
        status = os.stat(source)
        if not stat.S_ISDIR(status.st_mode):
            return f"{status.st_size} {status.st_mtime_ns}"
        with os.scandir(source) as entries:
            frames = [(file.name, file.stat()) for file in entries if is_frame_name(file.name)]
    except OSError as error:
        raise unreadable_error(source, error) from None
    return _digest((name, info.st_size, info.st_mtime_ns) for name, info in frames)


def _digest(frames: Iterable[tuple[str, int, int]]) -> str:
    lines = sorted(f"{name} {size} {modified}\n" for name, size, modified in frames)
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def entry_bytes(shape: Shape) -> int:
    """The size of an entry's file, to within a few hundred bytes."""
    return math.prod(shape) + 8 * shape[0] + 2 * _HEADER_BYTES + _USUAL_NOTE_BYTES


def _npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """A .npy header with a fixed layout, so that it can be compared instead of slowly parsed."""
    fields = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}"
    length = _HEADER_BYTES - 10
    return b"\x93NUMPY\1\0" + length.to_bytes(2, "little") + f"{fields:{length - 1}}\n".encode()


def _frames_header(shape: Shape, is_mask: bool) -> bytes:
    return _npy_header("|u1", shape[:3] if is_mask else shape)


def write_entry(
    file: BinaryIO, source: LazyClip, stamp: str, shape: Shape, chunks: Iterable[np.ndarray]
) -> None:
    file.write(_frames_header(shape, source.is_mask))
    file.writelines(chunk.data for chunk in chunks)
    times = stored_times(source)
    file.write(_npy_header("<f8", times.shape) + times.tobytes())
    file.write(notes_line(source, stamp, shape))


def stored_times(source: LazyClip) -> np.ndarray:
    return np.array([] if source.timestamps is None else source.timestamps, "<f8")


def notes_line(source: LazyClip, stamp: str, shape: Shape, **more: object) -> bytes:
    name = _CREDENTIALS.sub("", source.name)
    name = name.partition("?")[0] if "://" in name else name  # a query may hold a signature
    notes = {"format": _FORMAT, "source": name, "stamp": stamp, "shape": shape}
    facts = {fact: getattr(source, fact) for fact in ("fps", "start_time", "pixel_aspect")}
    return f"\n{json.dumps(notes | facts | more)}".encode()


class _NewerFormat(Exception):
    """An entry was written by a newer clipaug. The argument is its format's version."""


def read_entry(
    path: str, stamp: str, parse: Callable[[BinaryIO, str, str], LazyClip | None]
) -> LazyClip | None:
    """The entry as a clip, or None if it is missing, damaged or older than its source."""
    try:
        with open(path, "rb", buffering=0) as file:
            return parse(file, path, stamp)
    except OSError as error:
        if is_system_error(error):
            raise
        return None
    except NOTE_ERRORS:
        return None
    except _NewerFormat as newer:
        raise ValueError(
            f"{path}: was cached in format {newer}, and this clipaug reads formats up to "
            f"{_FORMAT}. Upgrade clipaug, or use another cache folder."
        ) from None


def last_notes(file: BinaryIO) -> tuple[dict[str, Any], int]:
    """An entry's notes, and where the newline before them lies."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - _MOST_NOTE_BYTES, 0))
    line = file.read().rpartition(b"\n")[2]
    notes = json.loads(line)
    if notes["format"] > _FORMAT:
        raise _NewerFormat(notes["format"])
    return notes, size - len(line) - 1


class Entry(NamedTuple):
    shape: Shape
    fps: float | None
    timestamps: np.ndarray | None


def _shape_in(notes: dict[str, Any]) -> Shape:
    frames, height, width, channels = map(operator.index, notes["shape"])
    return frames, height, width, channels


def checked_entry(notes: dict[str, Any], stamp: str, stored: bytes) -> Entry | None:
    """What the notes and the `stored` timestamps say, unless they are stale or make no sense."""
    shape = _shape_in(notes)
    if notes["stamp"] != stamp or min(shape) < 1 or len(stored) not in (0, 8 * shape[0]):
        return None
    times = np.frombuffer(stored, "<f8") if stored else None
    fps = None if notes["fps"] is None else float(notes["fps"])
    if times is not None and not (np.isfinite(times).all() and (times[1:] >= times[:-1]).all()):
        return None
    if fps is not None and not (0 < fps < math.inf and shape[0] / fps < math.inf):
        return None
    return Entry(shape, fps, times)


def source_fact(entry: str, name: str) -> float:
    """An attribute of an entry's source. Notes need not have it, and the source is then asked."""
    with open_binary(entry) as file:
        try:
            notes, _ = last_notes(file)
            if name in notes:
                return float(notes[name])
            path = notes["source"]
        except NOTE_ERRORS:
            raise changed_error(entry) from None
    with imported("clipaug.io.opening").open(path) as source:
        return float(getattr(source, name))


def parse_entry(file: BinaryIO, path: str, stamp: str, mask: bool) -> LazyClip | None:
    header, (notes, end) = file.read(_HEADER_BYTES), last_notes(file)
    shape = _shape_in(notes)
    if header != _frames_header(shape, mask) or min(shape) < 1 or (mask and shape[3] != 1):
        return None
    times_bytes = end - file.seek(_HEADER_BYTES + math.prod(shape)) - _HEADER_BYTES
    if times_bytes < 0 or file.read(_HEADER_BYTES) != _npy_header("<f8", (times_bytes // 8,)):
        return None
    entry = checked_entry(notes, stamp, file.read(times_bytes))
    return entry and CachedClip(path, stamp, shape, mask, entry.fps, entry.timestamps)


class CachedClip(ArrayClip):
    """An entry as a clip. It can be read for as long as the entry has the same source's stamp."""

    def __init__(
        self,
        path: str,
        stamp: str,
        shape: Shape,
        mask: bool,
        fps: float | None,
        timestamps: np.ndarray | None,
    ) -> None:
        super().__init__(path, mask=mask, fps=fps, timestamps=timestamps)
        self._source_stamp = stamp
        self._shape = frames, height, width, channels = shape
        self._spec = Spec(frames, channels, height, width, torch.uint8)

    @property
    def start_time(self) -> float:
        return 0.0 if self.is_mask else source_fact(self.name, "start_time")

    @property
    def pixel_aspect(self) -> float:
        return 1.0 if self.is_mask else source_fact(self.name, "pixel_aspect")

    def _is_same_entry(self, file: BinaryIO) -> bool:
        # Not by the file's own stamp, since a second writer may replace an entry with its equal.
        if file.read(_HEADER_BYTES) != _frames_header(self._shape, self.is_mask):
            return False
        times_bytes = 0 if self._timestamps is None else self._timestamps.nbytes
        file.seek(2 * _HEADER_BYTES + math.prod(self._shape) + times_bytes)
        try:
            return bool(json.loads(file.read(_MOST_NOTE_BYTES))["stamp"] == self._source_stamp)
        except NOTE_ERRORS:
            return False

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        with open_binary(self.name) as file:
            if not self._is_same_entry(file):
                raise changed_error(self.name)
            memory = mapped_bytes(file)
        pixels = np.ndarray(self._shape, np.uint8, memory, _HEADER_BYTES)
        top, bottom, left, right = region
        # Without this advice, the OS reads over four times as much from disk at a stride of 4.
        frame_bytes, line_bytes = pixels.strides[:2]
        starts = [_HEADER_BYTES + index * frame_bytes + top * line_bytes for index in frames]
        prefetch(memory, starts, (bottom - top) * line_bytes)
        part = pixels[:, top:bottom, left:right].transpose(0, 3, 1, 2)
        return [part[index] for index in frames]

    def __reduce__(self) -> tuple[Any, ...]:
        entry = {"path": self.name, "stamp": self._source_stamp, "shape": self._shape}
        options = {"mask": self.is_mask, "fps": self._fps, "timestamps": self._timestamps}
        return restore_clip, ("cached", entry | options)


@contextmanager
def atomic_write(target: Path, cache: Path) -> Iterator[BinaryIO]:
    """A temporary file that becomes `target` if the block succeeds.

    Several processes may write one target. Once one finishes, the others replace it or get OSError.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    (cache / "partial").mkdir(exist_ok=True)
    if not (cache / CACHE_TAG).exists():
        (cache / CACHE_TAG).write_text(_SIGNATURE)
    partial = cache / "partial" / f"{target.stem}.{uuid.uuid4().hex}.partial"
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # otherwise a power cut could leave an empty entry
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    remove_partial_files(cache, target)


def remove_partial_files(cache: Path, finished: Path | None = None) -> None:
    """Removes the temporary files of killed writers, and of any other writer of `finished`."""
    for partial in (cache / "partial").glob("*.partial"):
        with suppress(OSError):  # another process removed it first
            is_redundant = finished and partial.name.startswith(f"{finished.stem}.")
            if is_redundant or time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()
