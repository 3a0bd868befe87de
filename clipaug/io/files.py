"""Encoded media, as a local file or as bytes, and the errors of media that cannot be read."""

from __future__ import annotations

import io
import os
import stat
from typing import BinaryIO

#: An absolute path, or the contents of a file.
Encoded = str | bytes

# Enough for 8K video twice over. A frame of this size is 200 MB as RGB.
MAX_FRAME_PIXELS = 8192 * 8192

_BLOCK_BYTES = 1 << 16


class ReadError(OSError):
    """A source is missing, empty, damaged or of no supported kind. The message names it."""


class MissingFile(ReadError, FileNotFoundError):
    """A source does not exist. It can be caught as `ReadError` or as `FileNotFoundError`."""


def unreadable_error(name: str, cause: OSError) -> ReadError:
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return MissingFile(f"{name}: no such file or folder.")
    return ReadError(f"{name}: cannot be read: {cause.strerror or cause}.")


def changed_error(name: str) -> ReadError:
    return ReadError(f"{name}: has changed since it was opened. Open it again.")


def check_frame_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise ReadError(
            f"{name}: frames of {height}x{width} are past the limit of "
            f"{MAX_FRAME_PIXELS:,} pixels (8192x8192). Scale them down first."
        )


def name_of(source: Encoded) -> str:
    return source if isinstance(source, str) else f"<{len(source):,} bytes>"


def checked_size(source: Encoded) -> int:
    """The size in bytes. Refuses empty files, and pipes and devices, which can block for ever."""
    if isinstance(source, bytes):
        size = len(source)
    else:
        try:
            status = os.stat(source)
        except OSError as error:
            raise unreadable_error(source, error) from None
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
        raise unreadable_error(name_of(source), error) from None


def bytes_at(file: BinaryIO, position: int, count: int) -> bytes:
    """`count` bytes from `position`, padded with zeros past the end of the file."""
    file.seek(position)
    return file.read(count).ljust(count, b"\0")


def end_of_data(file: BinaryIO, size: int) -> int:
    """Where the file's trailing zeros start. An unfinished download may be padded with them."""
    for end in range(size, 0, -_BLOCK_BYTES):
        start = max(end - _BLOCK_BYTES, 0)
        if (block := bytes_at(file, start, end - start)) != bytes(end - start):
            return start + len(block.rstrip(b"\0"))
    return 0
