"""A list of a stream's packets, and the order in which they should be shown."""

from __future__ import annotations

from array import array
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from clipaug.io.errors import ReadError

UNKNOWN = -(2**63)

# Each packet of these gives one frame, as does each packet of a codec with only keyframes.
_FRAME_A_PACKET = {"h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4"}
_FRAME_A_PACKET |= {"ffv1", "gif", "png", "h263"}
# These store when a frame is shown. For the others, FFmpeg guesses.
_TIMED_FORMATS = {"mov", "matroska", "mpegts", "flv", "nut", "ivf", "gif"}

_PICTURE_START = b"\0\0\1\xb6"
_B_PICTURE = 2
# An MPEG-4 packet this small may only say that nothing is coded.
_PLACEHOLDER_BYTES = 19


class Packets(NamedTuple):
    """A column for each field, in the order of the file."""

    pts: np.ndarray
    dts: np.ndarray
    position: np.ndarray
    size: np.ndarray
    is_key: np.ndarray
    is_hidden: np.ndarray


class Listing(NamedTuple):
    packets: Packets
    #: Packet numbers in the order of showing, or None where only decoding can tell.
    order: np.ndarray | None
    #: Whether `order` is only the order of the file, which a decoder that reorders would refute.
    is_assumed: bool


def list_packets(container: InputContainer, stream: VideoStream, name: str) -> Listing:
    codec = stream.codec_context.codec
    kind = codec.canonical_name
    rows, pictures = array("q"), _Mpeg4Pictures()
    for packet in container.demux(stream):
        if not (size := packet.size):
            continue
        if packet.is_corrupt:
            raise ReadError(f"{name}: is damaged or cut short near frame {len(rows) // 6}.")
        pts, dts, position, hidden = packet.pts, packet.dts, packet.pos, packet.is_discard
        if kind == "mpeg4":
            pictures.add(packet)
        elif kind == "vp8":
            hidden = hidden or not memoryview(packet)[0] & 0x10  # the header's show_frame bit
        rows.extend(
            (
                UNKNOWN if pts is None else pts,
                UNKNOWN if dts is None else dts,
                UNKNOWN if position is None else position,
                size,
                packet.is_keyframe,
                hidden,
            )
        )
    if not rows:
        raise ReadError(f"{name}: holds no frames.")
    columns = np.frombuffer(rows, np.int64).reshape(-1, 6).T
    packets = Packets(*columns[:4], *columns[4:].astype(bool))
    shown = np.flatnonzero(~packets.is_hidden)
    if kind not in _FRAME_A_PACKET and not codec.intra_only:
        return Listing(packets, None, False)
    if kind == "mpeg4":
        order = pictures.order()
        return Listing(packets, None if order is None else order[~packets.is_hidden[order]], False)
    if container.format.name.partition(",")[0] not in _TIMED_FORMATS:
        return Listing(packets, shown, True)
    times = packets.pts[shown]
    if UNKNOWN in times or len(np.unique(times)) < len(times) or _jumps_back(packets.dts):
        return Listing(packets, None, False)
    order = shown[np.argsort(times)]
    return Listing(packets, order, bool((order == shown).all()))


def _jumps_back(dts: np.ndarray) -> bool:
    """As where recordings were joined end to end."""
    return bool((np.diff(dts[dts != UNKNOWN]) < 0).any())


class _Mpeg4Pictures:
    """The order of MPEG-4 part 2, from its picture types, since AVI stores no times.

    DivX packs a B picture into the packet before it, and pads with a placeholder. The decoder
    undoes that, so its nth packet still gives the nth picture.
    """

    def __init__(self) -> None:
        self._types = bytearray()
        self._packets = 0
        self._is_regular = True

    def add(self, packet: av.Packet[VideoStream]) -> None:
        self._packets += 1
        if packet.size > _PLACEHOLDER_BYTES:
            starts = bytes(packet).split(_PICTURE_START)[1:]
            self._types.extend(picture[0] >> 6 for picture in starts if picture)
        self._is_regular &= len(self._types) - self._packets in (0, 1)

    def order(self) -> np.ndarray | None:
        if not self._is_regular or len(self._types) != self._packets:
            return None
        # A B picture is shown at once. Any other waits for the next of its kind.
        turns = np.arange(self._packets)
        waiting = np.flatnonzero(np.frombuffer(self._types, np.uint8) != _B_PICTURE)
        turns[waiting] = np.append(waiting[1:], self._packets)
        return np.argsort(turns)
