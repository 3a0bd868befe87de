"""Listing a stream's packets, and finding their display order without decoding them."""

from __future__ import annotations

from array import array
from typing import NamedTuple

import numpy as np
from av.video.stream import VideoStream

from clipaug.io.files import Encoded, ReadError, checked_size, end_of_data, open_binary
from clipaug.io.video.container import Source, composition_offsets, demux_packets, format_of

#: Stands for a time or a position that the container does not give.
UNKNOWN = -(2**63)

# Each packet of these gives one frame, as does each packet of a codec with only keyframes.
_ONE_FRAME_PER_PACKET = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4"}
_ONE_FRAME_PER_PACKET |= {"ffv1", "gif", "png", "h263"}
# These containers store presentation times. For the others, FFmpeg guesses.
_TIMED_FORMATS = {"mov", "matroska", "mpegts", "flv", "nut", "ivf", "gif"}
# If frames average more ticks than this, two frames one tick apart are a sign of a bad join.
_FINE_CLOCK_TICKS = 100
# Some writers fill an AVI file with zeros up to a whole sector.
_LONGEST_PADDING = 4096

# MPEG-4 Part 2: a picture's start code, and the type that marks a B picture.
_PICTURE_START = b"\0\0\1\xb6"
_B_PICTURE = 2
# A P picture this small may only say that nothing is coded.
_PLACEHOLDER_BYTES = 19


class Packets(NamedTuple):
    """A column for each field, in the order of the file."""

    pts: np.ndarray
    dts: np.ndarray
    position: np.ndarray
    size: np.ndarray
    is_key: np.ndarray
    is_hidden: np.ndarray
    #: How many frames a decoder must hold back to put them in order, where that is known.
    delay: int | None = None


class Listing(NamedTuple):
    packets: Packets
    #: Packet numbers in display order, or None where only decoding can tell.
    order: np.ndarray | None = None
    #: Whether `order` is just the file's order, which is wrong if the decoder reorders frames.
    is_assumed: bool = False


def list_packets(stream: VideoStream, source: Source) -> Listing:
    codec, pictures = stream.codec_context.codec, _Mpeg4Pictures()
    codec_name, container_format = codec.canonical_name, format_of(stream)
    has_sample_table = container_format == "mov" and codec_name in ("h264", "hevc", "av1")
    packets = (has_sample_table and _from_header(stream, source)) or _scanned(
        stream, source, pictures
    )
    shown = np.flatnonzero(~packets.is_hidden)
    if codec_name not in _ONE_FRAME_PER_PACKET and not codec.intra_only:
        return Listing(packets)
    if codec_name == "mpeg4":
        order = pictures.order()
        return Listing(packets, None if order is None else order[~packets.is_hidden[order]])
    if container_format not in _TIMED_FORMATS:
        return Listing(packets, shown, is_assumed=True)
    times = packets.pts[shown]
    # Recordings that were joined end to end each start their clock afresh.
    restarts = container_format == "mpegts" and (np.diff(packets.dts[packets.dts > 0]) < 0).any()
    if restarts or UNKNOWN in times:
        return Listing(packets)
    ranked = np.argsort(times)
    delay = int((ranked - np.arange(len(ranked))).max(initial=0))
    gaps = np.diff(times[ranked])
    if not gaps.all() or (delay and _overlaps(times, gaps, packets.is_key[shown])):
        return Listing(packets)
    return Listing(packets._replace(delay=delay), shown[ranked], is_assumed=delay == 0)


def _overlaps(times: np.ndarray, gaps: np.ndarray, is_key: np.ndarray) -> bool:
    """Whether joined cuts have overlapping times, which then do not give the display order."""
    if (times < np.maximum.accumulate(times))[is_key].any():  # a keyframe follows all before it
        return True
    # FFmpeg moves a packet that comes too early to one tick after the last.
    return bool(gaps.min() == 1 and gaps.mean() > _FINE_CLOCK_TICKS)


def _from_rows(rows: array[int]) -> Packets:
    pts, dts, position, size, is_key, is_hidden = np.frombuffer(rows, np.int64).reshape(-1, 6).T
    return Packets(pts, dts, position, size, is_key != 0, is_hidden != 0)


def _from_header(stream: VideoStream, source: Source) -> Packets | None:
    """An MP4 file lists its packets, so none of them has to be read."""
    entries, size = stream.index_entries, checked_size(source.encoded)
    with open_binary(source.encoded) as file:
        offsets = composition_offsets(file, size, stream.id, len(entries))
    if offsets is None or not len(entries):
        return None
    rows = array("q")
    for entry in entries:
        rows.extend(
            (0, entry.timestamp, entry.pos, entry.size, entry.is_keyframe, entry.is_discard)
        )
    packets = _from_rows(rows)
    packets.pts[:] = packets.dts + offsets
    # An edit list may repeat or rearrange packets, and then `offsets` do not match them.
    is_plain = (np.diff(packets.position) > 0).all() and packets.size.min() > 0
    return packets if is_plain and packets.position[-1] + packets.size[-1] <= size else None


def _scanned(stream: VideoStream, source: Source, pictures: _Mpeg4Pictures) -> Packets:
    codec_name, rows = stream.codec_context.codec.canonical_name, array("q")
    # A transport stream marks a packet corrupt where two recordings join, though nothing is lost.
    marks_damage = format_of(stream) != "mpegts"
    for packet in demux_packets(stream):
        if packet.is_corrupt and marks_damage:
            raise ReadError(f"{source.name}: is damaged or cut short near frame {len(rows) // 6}.")
        pts, dts, position, is_hidden = packet.pts, packet.dts, packet.pos, packet.is_discard
        if codec_name == "mpeg4":
            pictures.add(bytes(packet))
        elif codec_name == "vp8":
            is_hidden = is_hidden or not memoryview(packet)[0] & 0x10  # the show_frame bit
        rows.append(UNKNOWN if pts is None else pts)
        rows.append(UNKNOWN if dts is None else dts)
        rows.append(UNKNOWN if position is None else position)
        rows.extend((packet.size, packet.is_keyframe, is_hidden))
    if not rows:
        raise ReadError(f"{source.name}: holds no frames.")
    packets = _from_rows(rows)
    if _ends_early(stream, packets, source.encoded):
        raise ReadError(f"{source.name}: is cut short at frame {len(packets.size)}.")
    return packets


def _ends_early(stream: VideoStream, packets: Packets, encoded: Encoded) -> bool:
    """Detects the truncation that `check_complete` cannot see from the size in bytes."""
    size = checked_size(encoded)
    match format_of(stream):
        case "avi" if packets.dts[-1] + 1 < stream.frames:  # or frames were dropped
            with open_binary(encoded) as file:
                return size - end_of_data(file, size) > _LONGEST_PADDING
        case "mov":
            return any(entry.pos + entry.size > size for entry in stream.index_entries[-1:])
        case "mxf":
            return len(packets.size) < (stream.duration or 0)
        case "yuv4mpegpipe":
            return bool(packets.position[-1] + packets.size[-1] < size)
    return False


class _Mpeg4Pictures:
    """Works out the display order of MPEG-4 Part 2 packets from their picture types.

    DivX packs a B picture into the packet before it, and pads with a placeholder later. The decoder
    undoes that, so its nth packet still gives the nth picture.
    """

    def __init__(self) -> None:
        self._types = bytearray()
        self._packets = 0
        self._is_regular = True

    def add(self, packet: bytes) -> None:
        self._packets += 1
        types = [picture[0] >> 6 for picture in packet.split(_PICTURE_START)[1:] if picture]
        if len(packet) > _PLACEHOLDER_BYTES or types == [_B_PICTURE]:
            self._types.extend(types)
        self._is_regular &= len(self._types) - self._packets in (0, 1)

    def order(self) -> np.ndarray | None:
        """Packet numbers in display order, or None if some packet may give no frame."""
        if not self._is_regular:
            return None
        types = np.frombuffer(self._types, np.uint8)[: self._packets]  # a last packed one is lost
        # A B picture is shown at once. An I or P picture is shown when the next I or P arrives.
        shown_at, anchors = np.arange(self._packets), np.flatnonzero(types != _B_PICTURE)
        shown_at[anchors] = np.append(anchors, self._packets)[1:]
        return np.argsort(shown_at)
