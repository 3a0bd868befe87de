"""A seekable FFmpeg decoder."""

from __future__ import annotations

import io
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from clipaug.io.files import VirtualFile, changed_error
from clipaug.io.video.container import PIXEL_LIMIT, Source, demux_packets, open_stream
from clipaug.io.video.packets import UNKNOWN, Packets
from clipaug.process import imported

if TYPE_CHECKING:
    from clipaug.io.remote import ReaderForFFmpeg

# WebM keeps alpha beside the picture, where FFmpeg's own decoders do not look.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# The most frames that H.264 may hold back for reordering.
_LONGEST_DELAY = 16


class Decoder:
    """An open stream and its codec, for use by one thread at a time.

    A decoded frame's `pts` is not a time, but the number of the packet that it came from.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.reformatter = VideoReformatter()
        #: Decoded frames that no read has consumed yet.
        self.ready: list[VideoFrame] = []
        #: The first frame that can be read without a seek, or None if any read must seek.
        self.next_frame: int | None = None
        self._remote: ReaderForFFmpeg | None = None
        if isinstance(source.encoded, VirtualFile):
            self._remote = imported("clipaug.io.remote").ReaderForFFmpeg(source.encoded)
        with self.raising_fetch_errors():
            self._open()

    def raising_fetch_errors(self) -> AbstractContextManager[None]:
        """Every use of a decoder lies in such a block. To FFmpeg, a failed fetch ends the file."""
        return nullcontext() if self._remote is None else self._remote.raising()

    def expect(self, packets: Packets, first: int, last: int) -> None:
        """Says which packets will be read, so that a remote file fetches them at once."""
        start, end = int(packets.position[first]), int(packets.position[last])
        if self._remote is not None and UNKNOWN not in (start, end):
            self._remote.expect(start, end + int(packets.size[last]))

    def _open(self) -> None:
        encoded = self.source.encoded
        reader: Any = io.BytesIO(encoded) if isinstance(encoded, bytes) else self._remote
        if reader is not None:
            reader.seek(0)
        self.container, self.stream = open_stream(self.source, reader)
        self.kind = self.stream.codec_context.codec.canonical_name
        self.codec = codec = self._codec()
        codec.thread_count = self.source.threads
        codec.thread_type = "FRAME"
        # The HEVC decoder does not mark the frames that it got wrong.
        codec.options = PIXEL_LIMIT | ({"err_detect": "explode"} if self.kind == "hevc" else {})
        # Other decoders lose wanted frames when they are told to skip.
        self._can_skip, self._skips = self.kind in ("h264", "hevc"), False
        self._demux()
        self.next_packet, self.is_drained = 0, False

    def _codec(self) -> VideoCodecContext:
        own, tags = self.stream.codec_context, {key.lower() for key in self.stream.metadata}
        if not (self.source.alpha and self.kind in _ALPHA_DECODERS and "alpha_mode" in tags):
            return own
        codec: Any = av.CodecContext.create(_ALPHA_DECODERS[self.kind], "r")
        codec.colorspace, codec.color_range = own.colorspace, own.color_range
        return codec  # type: ignore[no-any-return]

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
        if self._seek(number, packets):
            self.codec.flush_buffers()  # a seek flushes only the stream's own codec
        else:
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
