"""Encoded media: a local file, or bytes."""

from __future__ import annotations

import io
import os
import stat
from typing import BinaryIO

from clipaug.io.errors import ReadError, unreadable

#: An absolute path, or the contents of a file.
Encoded = str | bytes

_BLOCK = 1 << 16


def name_of(source: Encoded) -> str:
    return source if isinstance(source, str) else f"<{len(source):,} bytes>"


def checked_size(source: Encoded) -> int:
    """Refuses pipes and devices too, since opening one can block for ever."""
    if isinstance(source, bytes):
        size = len(source)
    else:
        try:
            status = os.stat(source)
        except OSError as error:
            raise unreadable(source, error) from None
        if not stat.S_ISREG(status.st_mode):
            raise ReadError(f"{source}: is not a regular file. Save its contents to one first.")
        size = status.st_size
    if not size:
        raise ReadError(f"{name_of(source)}: is empty.")
    return size


def open_binary(source: Encoded) -> BinaryIO:
    checked_size(source)
    try:
        return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")
    except OSError as error:
        raise unreadable(name_of(source), error) from None


def bytes_at(file: BinaryIO, position: int, count: int) -> bytes:
    """Zeros stand in for whatever lies past the end."""
    file.seek(position)
    return file.read(count).ljust(count, b"\0")


def end_of_data(file: BinaryIO, size: int) -> int:
    """Where the zeros at the end start. A download may reserve its room before it fills it."""
    for end in range(size, 0, -_BLOCK):
        start = max(end - _BLOCK, 0)
        if (block := bytes_at(file, start, end - start)) != bytes(end - start):
            return start + len(block.rstrip(b"\0"))
    return 0
