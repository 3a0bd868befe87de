"""Whether a file is as long as its container says. FFmpeg just stops early where it is not."""

from __future__ import annotations

import struct
from typing import BinaryIO

from av.video.stream import VideoStream

from clipaug.io.errors import ReadError
from clipaug.io.files import Encoded, bytes_at, checked_size, name_of, open_binary
from clipaug.io.video import mp4
from clipaug.io.video.container import format_of


def check_whole(encoded: Encoded, stream: VideoStream) -> None:
    stated_size = _STATED_SIZES.get(format_of(stream))
    if stated_size:
        size = checked_size(encoded)
        with open_binary(encoded) as file:
            stated = stated_size(file, size)
        if stated > size:
            raise ReadError(
                f"{name_of(encoded)}: is cut short at {size:,} bytes. Fetch it again, or copy what "
                "is there into a new file with ffmpeg -c copy."
            )


def _mp4(file: BinaryIO, size: int) -> int:
    # Phones append data of their own, which is no box.
    ends = [box.end for box in mp4.boxes(file, 0, size) if box.kind in (b"mdat", b"moov", b"moof")]
    return max(ends, default=0)


def _avi(file: BinaryIO, size: int) -> int:
    end = 0
    while end < size:
        end += end % 2
        kind, length = struct.unpack("<4sI", bytes_at(file, end, 8))
        if kind != b"RIFF" or length == 0xFFFFFFFF:  # a stream's length is left open
            return min(end, size)
        end += 8 + length
    return end - 8  # some writers count the header in


def _matroska(file: BinaryIO, size: int) -> int:
    end = 0
    for _ in ("header", "segment"):
        field = bytes_at(file, end + 4, 8)
        width = min(9 - field[0].bit_length(), 8)
        open_ended = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width], "big") & open_ended
        if length == open_ended:
            return size
        end += 4 + width + length
    return end


def _gif(file: BinaryIO, size: int) -> int:
    """The last block ends in a zero. Some writers leave out the ";" after it, or add padding."""
    tail = bytes_at(file, max(size - 64, 0), 64)
    return size if b"\0;" in tail or tail.endswith(b"\0") else size + 1


def _transport_stream(file: BinaryIO, size: int) -> int:
    head = bytes_at(file, 0, 400)
    for packet, sync in ((188, 0), (192, 4)):
        if head[sync::packet][:3] == b"GGG":
            return size + -size % packet
    return size


def _flv(file: BinaryIO, size: int) -> int:
    """Each tag is followed by its length."""
    length = int.from_bytes(bytes_at(file, size - 4, 4), "big")
    tag = bytes_at(file, max(size - 4 - length, 0), 4)
    return size if int.from_bytes(tag[1:], "big") + 11 == length else size + 1


def _ogg(file: BinaryIO, size: int) -> int:
    """The last page says that it ends a stream, and lists the lengths of its parts."""
    start = max(size - 2**16, 0)
    page = start + max(bytes_at(file, start, 2**16).rfind(b"OggS\0"), 0)
    header = bytes_at(file, page, 27 + 255)
    ends_stream, parts = header[5] & 4, header[27 : 27 + header[26]]
    return page + 27 + len(parts) + sum(parts) if ends_stream else size + 1


_STATED_SIZES = {
    "flv": _flv,
    "ogg": _ogg,
    "mov": _mp4,
    "avi": _avi,
    "matroska": _matroska,
    "gif": _gif,
    "mpegts": _transport_stream,
}
