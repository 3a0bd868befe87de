"""A list of a stream's packets, and the order in which they should be shown."""

from __future__ import annotations

from array import array
from typing import NamedTuple

import numpy as np
from av.video.stream import VideoStream

from clipaug.io.files import Encoded, ReadError, checked_size, end_of_data, open_binary
from clipaug.io.video.container import Source, demuxed, format_of, showing_delays

_PICTURE_START = b"\0\0\1\xb6"
_B_PICTURE = 2
# A P picture this small may only say that nothing is coded.
_PLACEHOLDER_BYTES = 19


class Mpeg4Pictures:
    """DivX packs a B picture into the packet before it, and pads with a placeholder later.

    The decoder undoes that, so its nth packet still gives the nth picture.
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
        """None if some packet may give no frame."""
        if not self._is_regular:
            return None
        types = np.frombuffer(self._types, np.uint8)[: self._packets]  # a last packed one is lost
        # A B picture is shown at once. Any other waits for the next of its kind.
        turns, waiting = np.arange(self._packets), np.flatnonzero(types != _B_PICTURE)
        turns[waiting] = np.append(waiting, self._packets)[1:]
        return np.argsort(turns)


UNKNOWN = -(2**63)

# Each packet of these gives one frame, as does each packet of a codec with only keyframes.
_FRAME_A_PACKET = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4"}
_FRAME_A_PACKET |= {"ffv1", "gif", "png", "h263"}
# These store when a frame is shown. For the others, FFmpeg guesses.
_TIMED_FORMATS = {"mov", "matroska", "mpegts", "flv", "nut", "ivf", "gif"}
# With more ticks to a frame than this, no camera puts two frames one tick apart.
_FINE_CLOCK_TICKS = 100
# Some writers fill an AVI file with zeros up to a whole sector.
_LONGEST_PADDING = 4096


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
    #: Packet numbers in the order of showing, or None where only decoding can tell.
    order: np.ndarray | None = None
    #: Whether `order` is only the order of the file, which a decoder that reorders may refute.
    is_assumed: bool = False


def list_packets(stream: VideoStream, source: Source) -> Listing:
    codec, pictures = stream.codec_context.codec, Mpeg4Pictures()
    kind, container_format = codec.canonical_name, format_of(stream)
    is_tabled = container_format == "mov" and kind in ("h264", "hevc", "av1")
    packets = (is_tabled and _from_header(stream, source)) or _scanned(stream, source, pictures)
    shown = np.flatnonzero(~packets.is_hidden)
    if kind not in _FRAME_A_PACKET and not codec.intra_only:
        return Listing(packets)
    if kind == "mpeg4":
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
    """Whether cuts were joined so that their times run into each other, and tell no order."""
    if (times < np.maximum.accumulate(times))[is_key].any():  # a keyframe follows all before it
        return True
    # FFmpeg moves a packet that comes too early to one tick after the last.
    return bool(gaps.min() == 1 and gaps.mean() > _FINE_CLOCK_TICKS)


def _columns(rows: array[int]) -> Packets:
    pts, dts, position, size, is_key, is_hidden = np.frombuffer(rows, np.int64).reshape(-1, 6).T
    return Packets(pts, dts, position, size, is_key != 0, is_hidden != 0)


def _from_header(stream: VideoStream, source: Source) -> Packets | None:
    """An MP4 file lists its packets, so none of them has to be read."""
    entries, size = stream.index_entries, checked_size(source.encoded)
    with open_binary(source.encoded) as file:
        delays = showing_delays(file, size, stream.id, len(entries))
    if delays is None or not len(entries):
        return None
    rows = array("q")
    for each in entries:
        rows.extend((0, each.timestamp, each.pos, each.size, each.is_keyframe, each.is_discard))
    packets = _columns(rows)
    packets.pts[:] = packets.dts + delays
    # An edit list may repeat or rearrange packets, and then `delays` are not theirs.
    is_plain = (np.diff(packets.position) > 0).all() and packets.size.min() > 0
    return packets if is_plain and packets.position[-1] + packets.size[-1] <= size else None


def _scanned(stream: VideoStream, source: Source, pictures: Mpeg4Pictures) -> Packets:
    kind, rows = stream.codec_context.codec.canonical_name, array("q")
    # A transport stream marks a packet at each join of two recordings, although nothing is lost.
    marks_damage = format_of(stream) != "mpegts"
    for packet in demuxed(stream):
        if packet.is_corrupt and marks_damage:
            raise ReadError(f"{source.name}: is damaged or cut short near frame {len(rows) // 6}.")
        pts, dts, position, is_hidden = packet.pts, packet.dts, packet.pos, packet.is_discard
        if kind == "mpeg4":
            pictures.add(bytes(packet))
        elif kind == "vp8":
            is_hidden = is_hidden or not memoryview(packet)[0] & 0x10  # the show_frame bit
        rows.append(UNKNOWN if pts is None else pts)
        rows.append(UNKNOWN if dts is None else dts)
        rows.append(UNKNOWN if position is None else position)
        rows.extend((packet.size, packet.is_keyframe, is_hidden))
    if not rows:
        raise ReadError(f"{source.name}: holds no frames.")
    packets = _columns(rows)
    if _ends_early(stream, packets, source.encoded):
        raise ReadError(f"{source.name}: is cut short at frame {len(packets.size)}.")
    return packets


def _ends_early(stream: VideoStream, packets: Packets, encoded: Encoded) -> bool:
    """For files whose size in bytes does not tell."""
    size = checked_size(encoded)
    match format_of(stream):
        case "avi" if packets.dts[-1] + 1 < stream.frames:  # which dropped frames also cause
            with open_binary(encoded) as file:
                return size - end_of_data(file, size) > _LONGEST_PADDING
        case "mov":
            return any(each.pos + each.size > size for each in stream.index_entries[-1:])
        case "mxf":
            return len(packets.size) < (stream.duration or 0)
        case "yuv4mpegpipe":
            return bool(packets.position[-1] + packets.size[-1] < size)
    return False
