"""Whether a file holds all that its container says. FFmpeg just passes over what is missing."""

from __future__ import annotations

import struct
from typing import BinaryIO

from av.video.stream import VideoStream

from clipaug.io.errors import ReadError
from clipaug.io.files import Encoded, bytes_at, checked_size, end_of_data, name_of, open_binary
from clipaug.io.video import mp4
from clipaug.io.video.container import format_of

_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"


class _Hole(Exception):
    """There are zeros at this position, where the next part of the file should start."""


def check_whole(encoded: Encoded, stream: VideoStream) -> None:
    stated_size = _STATED_SIZES.get(format_of(stream))
    if stated_size:
        size = checked_size(encoded)
        with open_binary(encoded) as file:
            try:
                if stated_size(file, size) <= size:
                    return
                problem = f"is cut short at {size:,} bytes"
            except _Hole as hole:
                problem = f"is blank at byte {hole.args[0]:,}, as after an unfinished download"
        raise ReadError(
            f"{name_of(encoded)}: {problem}. Fetch it again, or copy what is there into a new file "
            "with ffmpeg -c copy."
        )


def _mp4(file: BinaryIO, size: int) -> int:
    boxes = list(mp4.boxes(file, 0, size))
    # Nothing but a fragment leads to the next, so those after a hole would go unnoticed.
    in_fragments = len(boxes) > 1 and b"moof" in (boxes[-1].kind, boxes[-2].kind)
    if in_fragments and boxes[-1].end + 8 <= size and not any(bytes_at(file, boxes[-1].end, 8)):
        raise _Hole(boxes[-1].end)
    # Phones append data of their own, which is no box.
    return max((box.end for box in boxes if box.kind in (b"mdat", b"moov", b"moof")), default=0)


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
    """Steps from each element to the next, down to the blocks. None starts with a zero."""
    at, end = 0, size
    while at < end:
        head = bytes_at(file, at, 16)
        if not head[0]:
            raise _Hole(at)
        name = head[: 9 - head[0].bit_length()]
        width = min(9 - head[len(name)].bit_length(), 8)
        open_ended = (1 << 7 * width) - 1
        length = int.from_bytes(head[len(name) : len(name) + width], "big") & open_ended
        at += len(name) + width
        if name == _SEGMENT and length != open_ended:
            end = at + length
            if end > size:
                break
        elif name not in (_SEGMENT, _CLUSTER):
            at += length
    return end


def _asf(file: BinaryIO, size: int) -> int:
    """A header and then the data, each with its length after a name of 16 bytes."""
    header = int.from_bytes(bytes_at(file, 16, 8), "little")
    return header + int.from_bytes(bytes_at(file, min(header, size) + 16, 8), "little")


def _gif(file: BinaryIO, size: int) -> int:
    """The last block ends in a zero. Some writers leave out the ";" after it, or add padding."""
    end = end_of_data(file, size)
    tail = bytes_at(file, max(end - 64, 0), 64)
    if b"\0;" in tail or 0 < size - end < 64:
        return size
    if end < size:
        raise _Hole(end)
    return size + 1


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
    "asf": _asf,
    "flv": _flv,
    "ogg": _ogg,
    "mov": _mp4,
    "avi": _avi,
    "matroska": _matroska,
    "gif": _gif,
    "mpegts": _transport_stream,
}
