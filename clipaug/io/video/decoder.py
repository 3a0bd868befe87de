"""Open decoders: where each is in its stream, keeping idle ones, and turning frames upright.

Only a few wait in a process, so any number of clips may be held without running out of files.
Each step is one operation on a dict, so there is no lock for a fork to catch held.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from clipaug.io.files import changed
from clipaug.io.video.container import PIXEL_LIMIT, Source, demuxed, open_stream
from clipaug.io.video.packets import UNKNOWN, Packets

_LONGEST_DELAY = 16


class Decoder:
    """Used by one thread at a time. A frame's `pts` is the number of the packet it came from."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.reformatter = VideoReformatter()
        #: Frames that have left the decoder, and that no read has passed yet.
        self.ready: list[VideoFrame] = []
        #: The first frame that can still be had without a seek, if any can.
        self.next_frame: int | None = None
        self._open()

    def _open(self) -> None:
        self.container, self.stream = open_stream(self.source)
        self.codec = codec = self.stream.codec_context
        self.kind = codec.codec.canonical_name
        codec.thread_count = self.source.threads
        codec.thread_type = "FRAME"
        # The HEVC decoder does not mark the frames that it got wrong.
        codec.options = PIXEL_LIMIT | ({"err_detect": "explode"} if self.kind == "hevc" else {})
        # Other decoders lose wanted frames when they are told to skip.
        self._can_skip, self._skips = self.kind in ("h264", "hevc"), False
        self._demux()
        self.next_packet, self.is_drained = 0, False

    def _demux(self) -> None:
        self._packets = demuxed(self.stream)
        self._peeked: av.Packet[VideoStream] | None = None

    def close(self) -> None:
        # This waits for FFmpeg's threads with the GIL released. Freeing them would wait with it
        # held, for ever if one of them is logging to Python.
        if hasattr(self, "codec"):
            self.codec.flush_buffers()
            self.container.close()
            del self.codec, self.stream, self._packets, self._peeked
        self.ready = []

    def reopen(self) -> None:
        self.close()
        self._open()

    def go_to(self, number: int, packets: Packets) -> None:
        """Empties the decoder, and makes packet `number` the next."""
        self.ready = []
        if not self._seek(number, packets):
            self.reopen()
            for _ in range(number):
                next(self._packets, None)
        self.next_packet, self.is_drained = number, False
        if self.kind == "h264" and not self.codec.is_open:
            self._allow_for_reordering(packets.delay)

    def _allow_for_reordering(self, delay: int | None) -> None:
        """An H.264 stream need not state its delay, and FFmpeg drops frames while it learns it."""
        if delay is not None:
            self.codec.reorder_depth = max(self.codec.reorder_depth, min(delay, _LONGEST_DELAY))
        elif "Baseline" not in (self.codec.profile or ""):  # which has no B frames
            self.codec.options = {**self.codec.options, "strict": "strict"}

    def _seek(self, number: int, packets: Packets) -> bool:
        """Containers seek by different clocks, and some roughly, so the landing is checked."""
        position = packets.position[number]
        if position == UNKNOWN or (packets.position == position).sum() > 1:
            return False
        earlier = max(number - 32, 0)
        for time in (packets.pts[number], packets.dts[number], packets.dts[earlier]):
            if time == UNKNOWN:
                continue
            try:
                self.container.seek(int(time), stream=self.stream)
            except av.FFmpegError:
                continue
            self._demux()
            found = next((each for each in self._packets if (each.pos or 0) >= position), None)
            if found is not None and (found.pos, found.size) == (position, packets.size[number]):
                self._peeked = found
                return True
        return False

    def send(self, packets: Packets, is_wanted: bool = True) -> list[VideoFrame]:
        """Decodes the next packet. An unwanted one is decoded only if others refer to it."""
        packet, self._peeked = self._peeked or next(self._packets, None), None
        number = self.next_packet
        if packet is None or packet.size != packets.size[number]:
            raise changed(self.source.name)
        if self._can_skip and self._skips == is_wanted:
            self._skips = not is_wanted
            self.codec.skip_frame = "NONREF" if self._skips else "DEFAULT"
        packet.pts = number
        self.next_packet += 1
        return self.codec.decode(packet)

    def drain(self) -> list[VideoFrame]:
        """The frames that are held back for reordering. Only `go_to` may follow."""
        self.is_drained = True
        return self.codec.decode(None)


_MOST_WAITING = 4
_waiting: dict[int, Decoder] = {}


def take_idle(owner: int) -> Decoder | None:
    return _waiting.pop(owner, None)


def keep_idle(owner: int, decoder: Decoder) -> None:
    if _waiting.setdefault(owner, decoder) is not decoder:
        decoder.close()
    for oldest in list(_waiting)[:-_MOST_WAITING]:
        close_idle(oldest)


def close_idle(owner: int) -> None:
    if decoder := take_idle(owner):
        decoder.close()


def _release_all() -> None:
    for owner in list(_waiting):
        close_idle(owner)


if hasattr(os, "register_at_fork"):
    # A child would share each file's position with its parent.
    os.register_at_fork(after_in_child=_release_all)


class Orientation(NamedTuple):
    """Swap the axes, then step along each by 1 or -1."""

    swaps: bool = False
    y_step: int = 1
    x_step: int = 1

    @staticmethod
    def of(frame: VideoFrame) -> Orientation:
        """To the nearest quarter turn."""
        # `frame.side_data` would tie the frame into a cycle, which only the collector frees.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return Orientation()
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        swaps = abs(b) > abs(a)
        down, across = (b, c) if swaps else (d, a)
        return Orientation(swaps, -1 if down < 0 else 1, -1 if across < 0 else 1)

    def view(self, pixels: np.ndarray) -> np.ndarray:
        """Of (H, W, C) pixels."""
        return (pixels.swapaxes(0, 1) if self.swaps else pixels)[:: self.y_step, :: self.x_step]
