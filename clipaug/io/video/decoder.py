"""A seekable FFmpeg decoder, the pool of idle decoders, and a frame's display orientation."""

from __future__ import annotations

import os
from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from clipaug.io.files import changed_error
from clipaug.io.video.container import PIXEL_LIMIT, Source, demux_packets, open_stream
from clipaug.io.video.packets import UNKNOWN, Packets

# The most frames that H.264 may hold back for reordering.
_LONGEST_DELAY = 16

# Colour matrices, by their numbers in H.273. FFmpeg's library refuses to convert any but these:
# RGB, BT.709, unspecified, FCC, BT.470, SMPTE 170M, SMPTE 240M and BT.2020. The ffmpeg command
# reads BT.2020's constant-luminance form as plain BT.2020, and the others as unspecified.
_UNSPECIFIED, _BT2020, _BT2020_CONSTANT = 2, 9, 10
_MATRICES = {number: number for number in (0, 1, 2, 4, 5, 6, 7, 9)} | {_BT2020_CONSTANT: _BT2020}

# Only a few decoders stay open, so any number of clips can be held without running out of files.
_MOST_IDLE = 4

# Decoders by the id of their clip, oldest first. Every access is one dict operation, so there is no
# lock that a fork could copy while it is held.
_idle: dict[int, Decoder] = {}


class Decoder:
    """An open stream and its codec, for use by one thread at a time.

    A decoded frame's `pts` is not a time, but the number of the packet that it came from.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self._reformatter = VideoReformatter()
        #: Decoded frames that no read has consumed yet.
        self.ready: list[VideoFrame] = []
        #: The first frame that can be read without a seek, or None if any read must seek.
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
        self._packets = demux_packets(self.stream)
        self._peeked: av.Packet[VideoStream] | None = None

    def close(self) -> None:
        # Flushing waits for FFmpeg's threads with the GIL released. Freeing the codec would wait
        # with it held, and deadlock if a thread is logging to Python.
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
        elif "Baseline" not in (self.codec.profile or ""):  # Baseline has no B frames
            self.codec.options = {**self.codec.options, "strict": "strict"}

    def _seek(self, number: int, packets: Packets) -> bool:
        """Tries to seek to packet `number`, and returns whether it got there.

        Containers seek by different clocks, and some only roughly, so the result is checked.
        """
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
            found = next(
                (packet for packet in self._packets if (packet.pos or 0) >= position), None
            )
            if found is not None and (found.pos, found.size) == (position, packets.size[number]):
                self._peeked = found
                return True
        return False

    def send(self, packets: Packets, is_wanted: bool = True) -> list[VideoFrame]:
        """Decodes the next packet. An unwanted one is decoded only if others refer to it."""
        packet, self._peeked = self._peeked or next(self._packets, None), None
        number = self.next_packet
        if packet is None or packet.size != packets.size[number]:
            raise changed_error(self.source.name)
        if self._can_skip and self._skips == is_wanted:
            self._skips = not is_wanted
            self.codec.skip_frame = "NONREF" if self._skips else "DEFAULT"
        packet.pts = number
        self.next_packet += 1
        return self.codec.decode(packet)

    def drain(self) -> list[VideoFrame]:
        """Returns the frames held back for reordering. Call `go_to` before decoding more."""
        self.is_drained = True
        return self.codec.decode(None)

    def to_rgb(self, frame: VideoFrame, height: int, width: int) -> np.ndarray:
        """The frame as (height, width, 3) uint8."""
        frame.colorspace = _MATRICES.get(frame.colorspace, _UNSPECIFIED)
        # These two are not converted, and yet PyAV 17 refuses some of their values.
        frame.color_trc = frame.color_primaries = _UNSPECIFIED
        return self._reformatter.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()


def take_idle(owner: int) -> Decoder | None:
    return _idle.pop(owner, None)


def keep_idle(owner: int, decoder: Decoder) -> None:
    if _idle.setdefault(owner, decoder) is not decoder:
        decoder.close()
    for oldest in list(_idle)[:-_MOST_IDLE]:
        close_idle(oldest)


def close_idle(owner: int) -> None:
    if decoder := take_idle(owner):
        decoder.close()


def _close_all_idle() -> None:
    for owner in list(_idle):
        close_idle(owner)


if hasattr(os, "register_at_fork"):
    # A child would share each file's position with its parent.
    os.register_at_fork(after_in_child=_close_all_idle)


class Orientation(NamedTuple):
    """How to turn a frame upright: optionally swap the axes, then step along each by 1 or -1."""

    swaps: bool = False
    y_step: int = 1
    x_step: int = 1

    @staticmethod
    def of(frame: VideoFrame) -> Orientation:
        """Reads the frame's display matrix, rounded to the nearest quarter turn."""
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
        """An upright view of (H, W, C) pixels."""
        return (pixels.swapaxes(0, 1) if self.swaps else pixels)[:: self.y_step, :: self.x_step]
