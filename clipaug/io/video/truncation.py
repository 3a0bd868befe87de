"""Whether a file is as long as its container says. FFmpeg just stops early where it is not."""

from __future__ import annotations

import struct
from typing import BinaryIO

from clipaug.io.errors import ReadError
from clipaug.io.files import Encoded, checked_size, name_of, open_binary


def check_whole(encoded: Encoded, container_format: str) -> None:
    stated_size = _STATED_SIZES.get(container_format.partition(",")[0])
    if stated_size:
        size = checked_size(encoded)
        with open_binary(encoded) as file:
            stated = stated_size(file, size)
        if stated > size:
            raise ReadError(
                f"{name_of(encoded)}: is cut short: it has {size:,} bytes of at least {stated:,}. "
                "Fetch it again, or keep what is there with ffmpeg -i FILE -c copy."
            )


def _at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count).ljust(count, b"\0")


def _mp4(file: BinaryIO, size: int) -> int:
    end = 0
    while end < size:
        length, kind, long_length = struct.unpack(">I4sQ", _at(file, end, 16))
        length = long_length if length == 1 else length
        # Phones append data of their own, which is no box.
        if length < 8 or (end + length > size and kind not in (b"mdat", b"moov", b"moof")):
            break
        end += length
    return end


def _avi(file: BinaryIO, size: int) -> int:
    end = 0
    while end < size:
        end += end % 2
        kind, length = struct.unpack("<4sI", _at(file, end, 8))
        if kind != b"RIFF" or length == 0xFFFFFFFF:  # a stream's length is left open
            return min(end, size)
        end += 8 + length
    return end


def _matroska(file: BinaryIO, size: int) -> int:
    end = 0
    for _ in ("header", "segment"):
        field = _at(file, end + 4, 8)
        width = min(9 - field[0].bit_length(), 8)
        open_ended = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width], "big") & open_ended
        if length == open_ended:
            return size
        end += 4 + width + length
    return end


def _gif(file: BinaryIO, size: int) -> int:
    has_trailer = _at(file, max(size - 64, 0), 64).rstrip(b"\0\r\n ").endswith(b"\0;")
    return size if has_trailer else size + 1


def _transport_stream(file: BinaryIO, size: int) -> int:
    head = _at(file, 0, 400)
    for packet, sync in ((188, 0), (192, 4)):
        if head[sync::packet][:3] == b"GGG":
            return size + -size % packet
    return size


_STATED_SIZES = {
    "mov": _mp4,
    "avi": _avi,
    "matroska": _matroska,
    "gif": _gif,
    "mpegts": _transport_stream,
}
