"""Opening a video's container, and nothing that it points to."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import NamedTuple, cast

import av
from av.container import InputContainer
from av.stream import Discard
from av.video.stream import VideoStream

from clipaug.io.errors import MAX_FRAME_PIXELS, ReadError, check_frame_size
from clipaug.io.files import Encoded, checked_size, name_of

# Formats that hold their own pictures. Playlists, manifests and file patterns are left out.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,rm,dv,ivf,gif,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,obu,av1,mjpeg"
)
# FFmpeg counts the padding of its rows too.
PIXEL_LIMIT = {"max_pixels": str(MAX_FRAME_PIXELS + 2**20)}


class Source(NamedTuple):
    encoded: Encoded
    stream: int | None
    threads: int

    @property
    def name(self) -> str:
        return name_of(self.encoded)


def open_stream(source: Source) -> tuple[InputContainer, VideoStream]:
    encoded = source.encoded
    checked_size(encoded)
    try:
        container = av.open(
            io.BytesIO(encoded) if isinstance(encoded, bytes) else f"file:{encoded}",
            "r",
            # FFmpeg would decode the first frames to describe the stream, as we do again later.
            options={"skip_frame": "all", **PIXEL_LIMIT},
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "file"},
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        raise ReadError(
            f"{source.name}: cannot be read as a video ({error.strerror}). It is damaged, cut "
            "short, or another kind of file. Playlists are not followed."
        ) from None
    try:
        stream = _chosen_stream(container, source)
    except ReadError:
        container.close()
        raise
    for other in container.streams:
        if other is not stream:
            other.discard = Discard.all
    return container, stream


def demuxed(stream: VideoStream) -> Iterator[av.Packet[VideoStream]]:
    """The packets that hold something, from where the container stands."""
    for packet in cast(InputContainer, stream.container).demux(stream):
        if packet.size:
            yield packet
        elif packet.dts is None and packet.pos is None:
            return  # PyAV's end mark. It may fail past that, if a stream appeared on the way.


def format_of(stream: VideoStream) -> str:
    """Such as "mov", for all of the MP4 family."""
    return stream.container.format.name.partition(",")[0]


def _chosen_stream(container: InputContainer, source: Source) -> VideoStream:
    cover = av.stream.Disposition.attached_pic
    videos = {each.index: each for each in container.streams.video if not each.disposition & cover}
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
