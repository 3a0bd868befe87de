"""The little of an MP4 file's structure that PyAV does not show."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from clipaug.io.files import bytes_at


class Box(NamedTuple):
    kind: bytes
    #: Where its contents start and end in the file.
    start: int
    end: int


def boxes(file: BinaryIO, start: int, end: int) -> Iterator[Box]:
    while start + 8 <= end:
        length, kind, long_length = struct.unpack(">I4sQ", bytes_at(file, start, 16))
        header, length = (16, long_length) if length == 1 else (8, length)
        if length < header:
            return
        yield Box(kind, start + header, start + length)
        start += length


def _inside(file: BinaryIO, box: Box, *path: bytes) -> list[Box]:
    found = [box]
    for kind in path:
        found = [
            child
            for parent in found
            for child in boxes(file, parent.start, parent.end)
            if child.kind == kind and child.end <= parent.end
        ]
    return found


def _track_id(file: BinaryIO, track: Box) -> int | None:
    for header in _inside(file, track, b"tkhd"):
        has_long_dates = bytes_at(file, header.start, 1) == b"\1"
        field = bytes_at(file, header.start + (20 if has_long_dates else 12), 4)
        return int.from_bytes(field, "big")
    return None


def showing_delays(file: BinaryIO, size: int, track_id: int, count: int) -> np.ndarray | None:
    """pts - dts for each of a track's `count` packets, if the header has them all."""
    whole = Box(b"", 0, size)
    tracks = [t for t in _inside(file, whole, b"moov", b"trak") if _track_id(file, t) == track_id]
    if len(tracks) != 1 or _inside(file, whole, b"moov", b"mvex"):  # more follow in fragments
        return None
    for table in _inside(file, tracks[0], b"mdia", b"minf", b"stbl", b"ctts"):
        rows = int.from_bytes(bytes_at(file, table.start + 4, 4), "big")
        if not 0 < rows <= count or table.start + 8 + 8 * rows > table.end:
            return None
        runs = np.frombuffer(bytes_at(file, table.start + 8, 8 * rows), ">i4").reshape(-1, 2)
        lengths, delays = runs.T.astype(np.int64)
        if lengths.min() < 0 or lengths.sum() != count:
            return None
        return np.repeat(delays - min(delays.min(), 0), lengths)
    return np.zeros(count, np.int64)
