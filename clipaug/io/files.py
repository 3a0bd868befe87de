"""Encoded media, as a local file or as bytes, and the errors of media that cannot be read."""

from __future__ import annotations

import io
import os
import stat
from typing import BinaryIO

# Enough for 8K video twice over. A frame of this size is 200 MB as RGB.
MAX_FRAME_PIXELS = 8192 * 8192


class ReadError(OSError):
    """A source is missing, empty, damaged or of no supported kind. The message names it."""


class MissingFile(ReadError, FileNotFoundError):
    """Caught as either of its bases."""


def unreadable(name: str, cause: OSError) -> ReadError:
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return MissingFile(f"{name}: no such file or folder.")
    return ReadError(f"{name}: cannot be read: {cause.strerror or cause}.")


def changed(name: str) -> ReadError:
    return ReadError(f"{name}: has changed since it was opened. Open it again.")


def check_frame_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise ReadError(
            f"{name}: frames of {height}x{width} are past the limit of "
            f"{MAX_FRAME_PIXELS:,} pixels (8192x8192). Scale them down first."
        )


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
