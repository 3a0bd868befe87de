"""A video's container: opening it safely, and checking that the file holds all that it lists."""

from __future__ import annotations

import errno
import struct
from collections.abc import Hashable, Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from av.video.stream import VideoStream

from clipaug.io.files import (
    JPEG_START,
    MAX_FRAME_PIXELS,
    Encoded,
    ReadError,
    Stamp,
    VirtualFile,
    bytes_at,
    changed_error,
    check_frame_size,
    check_memory,
    checked_size,
    end_of_data,
    is_system_error,
    name_of,
    open_binary,
)
from clipaug.io.paths import own_name

# Formats that hold their own pictures. Playlists, manifests and file patterns are left out.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,rm,dv,ivf,gif,yuv4mpegpipe,"
    "gxf,wtv,swf,h264,hevc,m4v,mpegvideo,obu,av1,mjpeg"
)
# FFmpeg counts row padding as pixels, so its limit is a little higher than ours.
PIXEL_LIMIT = {"max_pixels": str(MAX_FRAME_PIXELS + 2**20)}

# How much of a file's end is kept, to tell a recording that has grown from another file.
_TAIL_BYTES = 256

# The ids of two Matroska elements.
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"


class Source(NamedTuple):
    encoded: Encoded
    stream: int | None
    threads: int
    alpha: bool = False
    #: The file's stamp and last bytes when it was first opened.
    stamp: Stamp | None = None
    tail: bytes = b""

    @property
    def name(self) -> str:
        return name_of(self.encoded)

    @property
    def key(self) -> Hashable | None:
        """Equal for the same stream of the same version of a file. Bytes have none."""
        file = self.encoded.key if isinstance(self.encoded, VirtualFile) else self.encoded
        return self.stamp and (file, self.stream, self.alpha, self.stamp, self.tail)

    def stamped(self) -> Source:
        if isinstance(self.encoded, VirtualFile):
            return self._replace(stamp=self.encoded.first_stamp)
        stamp = Stamp.of(self.encoded)
        return self._replace(stamp=stamp, tail=self._bytes_before(stamp.size)) if stamp else self

    def check_unchanged(self) -> None:
        """Raises `ReadError` if the file has changed since `stamped`, other than by growing."""
        if self.stamp and (now := Stamp.of(self.encoded)) and self.stamp.differs(now):
            size = self.stamp.size
            if not self.tail or now.size <= size or self._bytes_before(size) != self.tail:
                raise changed_error(self.name)

    def _bytes_before(self, end: int) -> bytes:
        with open_binary(self.encoded) as file:
            return bytes_at(file, max(end - _TAIL_BYTES, 0), min(end, _TAIL_BYTES))


def raise_if_system_error(error: av.FFmpegError, name: str) -> None:
    """Raises Python's own form of an error that is not the file's fault."""
    # FFmpeg also gives these two for files that are cut short or damaged.
    if error.errno not in (errno.EIO, errno.ENOMEM) and is_system_error(error):
        raise OSError(error.errno, error.strerror, name) from None
    check_memory(name)


def open_stream(source: Source, reader: Any) -> tuple[InputContainer, VideoStream]:
    """`reader` is a file object for a source that has no local path."""
    encoded = source.encoded
    limits = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    if _has_full_header(encoded):
        limits["probesize"] = "32"  # or FFmpeg reads five seconds to learn what the header says
    try:
        container = av.open(
            f"file:{encoded}" if isinstance(encoded, str) else reader,
            "r",
            format="mjpeg" if _is_motion_jpeg(encoded) else None,
            # Keep FFmpeg from decoding frames to probe the stream, since indexing decodes them.
            options={"skip_frame": "all", **PIXEL_LIMIT},
            container_options=limits,
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        raise_if_system_error(error, source.name)
        raise ReadError(
            f"{source.name}: cannot be read as a video ({error.strerror}). It is damaged, cut "
            "short, or another kind of file. Playlists are not followed."
        ) from None
    try:
        if reader is None:
            source.check_unchanged()
        stream = _chosen_stream(container, source)
    except BaseException:
        container.close()
        raise
    for other in container.streams:
        if other is not stream:
            other.discard = Discard.all
    return container, stream


def _is_motion_jpeg(encoded: Encoded) -> bool:
    """Left to itself, FFmpeg takes a bare stream of large JPEGs for a single picture."""
    if isinstance(encoded, bytes):
        return encoded.startswith(JPEG_START)
    if own_name(name_of(encoded)).lower().endswith((".mjpeg", ".mjpg")):
        with open_binary(encoded) as file:
            return file.read(len(JPEG_START)) == JPEG_START
    return False


def _video_streams(container: InputContainer) -> dict[int, VideoStream]:
    cover = av.stream.Disposition.attached_pic
    return {
        video.index: video for video in container.streams.video if not video.disposition & cover
    }


def other_videos(container: InputContainer, chosen: VideoStream) -> list[int]:
    """The indices of the video streams besides `chosen`, the largest frames first."""
    areas = {
        index: video.codec_context.width * video.codec_context.height
        for index, video in _video_streams(container).items()
        if index != chosen.index and video.codec_context is not None
    }
    return sorted(areas, key=areas.__getitem__, reverse=True)


def _chosen_stream(container: InputContainer, source: Source) -> VideoStream:
    videos = _video_streams(container)
    if not videos:
        raise ReadError(f"{source.name}: has no video stream.")
    if source.stream is None:
        best = container.streams.best("video")
        stream = videos.get(best.index if best else -1, videos[min(videos)])
    elif source.stream in videos:
        stream = videos[source.stream]
    else:
        raise ReadError(
            f"{source.name}: stream={source.stream} is not among its video streams, {list(videos)}."
        )
    if stream.codec_context is None:
        raise ReadError(f"{source.name}: PyAV has no decoder for its codec. Convert it to H.264.")
    check_frame_size(source.name, stream.codec_context.height, stream.codec_context.width)
    return stream


def demux_packets(stream: VideoStream) -> Iterator[av.Packet[VideoStream]]:
    """The stream's non-empty packets, from the container's current position."""
    for packet in cast(InputContainer, stream.container).demux(stream):
        if packet.size:
            yield packet
        elif packet.dts is None and packet.pos is None:
            return  # PyAV's end marker. Reading past it can fail if a new stream has appeared.


def format_of(stream: VideoStream) -> str:
    """The container's format, such as "mov" for all of the MP4 family."""
    return stream.container.format.name.partition(",")[0]


class _Box(NamedTuple):
    kind: bytes
    #: Where its contents start and end in the file.
    start: int
    end: int


def _mp4_boxes(file: BinaryIO, start: int, end: int) -> Iterator[_Box]:
    while start + 8 <= end:
        length, kind, long_length = struct.unpack(">I4sQ", bytes_at(file, start, 16))
        header, length = (16, long_length) if length == 1 else (8, length)
        if length < header:
            return
        yield _Box(kind, start + header, start + length)
        start += length


def _child_boxes(file: BinaryIO, box: _Box, *path: bytes) -> list[_Box]:
    """The boxes reached from `box` by descending through the kinds in `path`."""
    found = [box]
    for kind in path:
        found = [
            child
            for parent in found
            for child in _mp4_boxes(file, parent.start, parent.end)
            if child.kind == kind and child.end <= parent.end
        ]
    return found


def _has_full_header(encoded: Encoded) -> bool:
    """Whether it is an MP4 file with no fragments, and no choice of video for probing to make."""
    with open_binary(encoded) as file:
        if bytes_at(file, 4, 4) != b"ftyp":
            return False
        boxes = _mp4_boxes(file, 0, checked_size(encoded))
        header = next((box for box in boxes if box.kind == b"moov"), None)
        if header is None or _child_boxes(file, header, b"mvex"):
            return False
        handlers = _child_boxes(file, header, b"trak", b"mdia", b"hdlr")
        return sum(bytes_at(file, box.start + 8, 4) == b"vide" for box in handlers) == 1


def _track_id(file: BinaryIO, track: _Box) -> int | None:
    for header in _child_boxes(file, track, b"tkhd"):
        has_long_dates = bytes_at(file, header.start, 1) == b"\1"
        field = bytes_at(file, header.start + (20 if has_long_dates else 12), 4)
        return int.from_bytes(field, "big")
    return None


def composition_offsets(file: BinaryIO, size: int, track_id: int, count: int) -> np.ndarray | None:
    """pts - dts for each of an MP4 track's `count` packets, or None if the header lacks some."""
    root = _Box(b"", 0, size)
    tracks = [
        track
        for track in _child_boxes(file, root, b"moov", b"trak")
        if _track_id(file, track) == track_id
    ]
    if len(tracks) != 1 or _child_boxes(file, root, b"moov", b"mvex"):  # more follow in fragments
        return None
    for table in _child_boxes(file, tracks[0], b"mdia", b"minf", b"stbl", b"ctts"):
        rows = int.from_bytes(bytes_at(file, table.start + 4, 4), "big")
        if not 0 < rows <= count or table.start + 8 + 8 * rows > table.end:
            return None
        runs = np.frombuffer(bytes_at(file, table.start + 8, 8 * rows), ">i4").reshape(-1, 2)
        lengths, offsets = runs.T.astype(np.int64)
        if lengths.min() < 0 or lengths.sum() != count:
            return None
        return np.repeat(offsets - min(offsets.min(), 0), lengths)
    return np.zeros(count, np.int64)


class _Hole(Exception):
    """The file has zeros where its next part should start. The argument is the position."""


def check_complete(encoded: Encoded, stream: VideoStream) -> None:
    """Raises `ReadError` if the file is shorter than its container says, or has a hole.

    Each `_*_size` function below returns the size that the file should have. Where a format states
    none, it returns `size` if the file ends properly, and more if not.
    """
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


def _mp4_size(file: BinaryIO, size: int) -> int:
    boxes = list(_mp4_boxes(file, 0, size))
    # Fragments have no index, so those after a hole would be lost silently.
    in_fragments = len(boxes) > 1 and b"moof" in (boxes[-1].kind, boxes[-2].kind)
    if in_fragments and boxes[-1].end + 8 <= size and not any(bytes_at(file, boxes[-1].end, 8)):
        raise _Hole(boxes[-1].end)
    # Phones append data of their own, which is no box.
    return max((box.end for box in boxes if box.kind in (b"mdat", b"moov", b"moof")), default=0)


def _avi_size(file: BinaryIO, size: int) -> int:
    end = 0
    while end < size:
        end += end % 2
        kind, length = struct.unpack("<4sI", bytes_at(file, end, 8))
        if kind != b"RIFF" or length == 0xFFFFFFFF:  # a stream's length is left open
            return min(end, size)
        end += 8 + length
    return end - 8  # some writers count the header in


def _matroska_size(file: BinaryIO, size: int) -> int:
    """Walks the elements down to the blocks. No element starts with a zero byte."""
    position, end = 0, size
    while position < end:
        head = bytes_at(file, position, 16)
        if not head[0]:
            raise _Hole(position)
        name = head[: 9 - head[0].bit_length()]
        width = min(9 - head[len(name)].bit_length(), 8)
        open_ended = (1 << 7 * width) - 1
        length = int.from_bytes(head[len(name) : len(name) + width], "big") & open_ended
        position += len(name) + width
        if name == _SEGMENT and length != open_ended:
            end = position + length
            if end > size:
                break
        elif name not in (_SEGMENT, _CLUSTER):
            position += length
    return end


def _asf_size(file: BinaryIO, size: int) -> int:
    """An ASF file is a header and then the data. Each states its length after a 16-byte id."""
    header = int.from_bytes(bytes_at(file, 16, 8), "little")
    return header + int.from_bytes(bytes_at(file, min(header, size) + 16, 8), "little")


def _gif_size(file: BinaryIO, size: int) -> int:
    """The last block ends in a zero. Some writers leave out the ";" after it, or add padding."""
    end = end_of_data(file, size)
    tail = bytes_at(file, max(end - 64, 0), 64)
    if b"\0;" in tail or 0 < size - end < 64:
        return size
    if end < size:
        raise _Hole(end)
    return size + 1


def _mpegts_size(file: BinaryIO, size: int) -> int:
    head = bytes_at(file, 0, 400)
    for packet, sync in ((188, 0), (192, 4)):
        if head[sync::packet][:3] == b"GGG":
            return size + -size % packet
    return size


def _flv_size(file: BinaryIO, size: int) -> int:
    """Each tag is followed by its length."""
    length = int.from_bytes(bytes_at(file, size - 4, 4), "big")
    tag = bytes_at(file, max(size - 4 - length, 0), 4)
    return size if int.from_bytes(tag[1:], "big") + 11 == length else size + 1


def _ogg_size(file: BinaryIO, size: int) -> int:
    """The last page says that it ends a stream, and lists the lengths of its parts."""
    start = max(size - 2**16, 0)
    page = start + max(bytes_at(file, start, 2**16).rfind(b"OggS\0"), 0)
    header = bytes_at(file, page, 27 + 255)
    ends_stream, parts = header[5] & 4, header[27 : 27 + header[26]]
    return page + 27 + len(parts) + sum(parts) if ends_stream else size + 1


_STATED_SIZES = {
    "asf": _asf_size,
    "flv": _flv_size,
    "ogg": _ogg_size,
    "mov": _mp4_size,
    "avi": _avi_size,
    "matroska": _matroska_size,
    "gif": _gif_size,
    "mpegts": _mpegts_size,
}
