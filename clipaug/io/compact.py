"""The entries of a compact cache: H.264 that is quick to seek and to decode.

An entry is an ordinary MP4 file. Its last box is one that players skip, and holds the exact
timestamps and then the same line of notes as a raw entry.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np
import torch

from clipaug.io import restore_clip
from clipaug.io.cache import (
    NOTE_ERRORS,
    Entry,
    Shape,
    checked_entry,
    last_notes,
    notes_line,
    source_fact,
    stored_times,
)
from clipaug.io.files import ReadError, Stamp, changed_error, open_binary
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region
from clipaug.process import imported

# A read decodes from the last keyframe, and passes over B frames, to which nothing refers. So at a
# stride it decodes only three frames in sixteen besides its own. Whole blocks are quicker too.
_STRUCTURE = "keyint=16:scenecut=0:bframes=7:b-adapt=0:b-pyramid=none:ref=1:partitions=none"
# Tuned for PSNR, since a model has no use for detail that only looks right.
# With AVX-512, x264 gives other bytes each time unless it is told to be independent of the CPU.
_OPTIONS = {
    "preset": "faster",
    "tune": "psnr,fastdecode",
    "x264-params": f"{_STRUCTURE}:cpu-independent=1",
}
# Holds the frames of 23.976, 24, 25, 29.97, 50 and 59.94 fps, and milliseconds, with no rounding.
_TICKS_PER_SECOND = 360_000
_LEAST_TICKS, _MOST_TICKS = 2, 1 << 28  # between two frames
_UNTIMED_FPS = 25
_BT601, _LIMITED_RANGE = 6, 1
_BOX = struct.Struct(">I4s")


def encode(
    file: BinaryIO, source: LazyClip, shape: Shape, chunks: Iterable[np.ndarray], crf: int
) -> None:
    """Writes RGB frames as an MP4 file. An odd side is made even by repeating its last pixels."""
    av = imported("av")
    count, height, width, _ = shape
    if (times := source.timestamps) is None:
        times = np.arange(count) / _UNTIMED_FPS
    gaps = np.diff(np.round(times * _TICKS_PER_SECOND)).clip(_LEAST_TICKS, _MOST_TICKS)
    ticks, tick = np.append(0, gaps.cumsum()).astype(np.int64), Fraction(1, _TICKS_PER_SECOND)
    usual_gap = int(np.median(gaps)) if len(gaps) else _TICKS_PER_SECOND // _UNTIMED_FPS
    with _mp4_writer(file) as container:
        options = _OPTIONS | {"crf": str(crf)}
        stream = container.add_stream("libx264", 1 / (usual_gap * tick), options=options)
        stream.height, stream.width = height + height % 2, width + width % 2
        codec = stream.codec_context
        codec.time_base = stream.time_base = tick
        codec.thread_count, codec.colorspace, codec.color_range = 1, _BT601, _LIMITED_RANGE
        codec.sample_aspect_ratio = Fraction(source.pixel_aspect).limit_denominator(10_000)
        reformatter = av.video.reformatter.VideoReformatter()
        frames = (frame for chunk in chunks for frame in chunk)
        for pts, pixels in zip(ticks.tolist(), frames, strict=True):
            even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(even, "rgb24"),
                format="yuv420p",
                dst_colorspace="ITU601",
                dst_color_range="MPEG",
                threads=1,
            )
            frame.pts, frame.time_base = pts, tick
            _mux(container, stream.encode(frame), usual_gap)
        _mux(container, stream.encode(), usual_gap)


@contextmanager
def _mp4_writer(file: BinaryIO) -> Iterator[Any]:
    container = imported("av").open(file, "w", format="mp4")
    try:
        yield container
    except BaseException:
        with suppress(Exception):  # on a full disk, closing fails too and would hide the cause
            container.close()
        raise
    container.close()


def _mux(container: Any, packets: Sequence[Any], duration: int) -> None:
    for packet in packets:
        packet.duration = duration  # with none, the last frame would be left out
    container.mux(packets)


def write_entry(
    file: BinaryIO,
    source: LazyClip,
    stamp: str,
    shape: Shape,
    chunks: Iterable[np.ndarray],
    crf: int,
) -> None:
    encode(file, source, shape, chunks, crf)
    contents = stored_times(source).tobytes()
    contents += notes_line(source, stamp, shape, video_bytes=file.seek(0, os.SEEK_END))
    file.write(_BOX.pack(_BOX.size + len(contents), b"free") + contents)


def parse_entry(file: BinaryIO, path: str, stamp: str) -> LazyClip | None:
    notes, end = last_notes(file)
    size, start = file.seek(0, os.SEEK_END), notes["video_bytes"]
    if not 0 < start < end - _BOX.size + 1:
        return None
    file.seek(start)
    if file.read(_BOX.size) != _BOX.pack(size - start, b"free"):
        return None
    entry = checked_entry(notes, stamp, file.read(end - file.tell()))
    return entry and CompactClip(path, stamp, *entry)


class CompactClip(LazyClip):
    """An entry as a clip. It can be read for as long as the entry has the same source's stamp."""

    def __init__(
        self, path: str, stamp: str, shape: Shape, fps: float | None, timestamps: np.ndarray | None
    ) -> None:
        self.name, self._source_stamp = path, stamp
        self._entry = Entry(shape, fps, timestamps)
        self._last_read: LazyClip | None = None

    @property
    def spec(self) -> Spec:
        frames, height, width, channels = self._entry.shape
        return Spec(frames, channels, height, width, torch.uint8)

    @property
    def timestamps(self) -> np.ndarray | None:
        return self._entry.timestamps

    @property
    def fps(self) -> float | None:
        return self._entry.fps

    @property
    def start_time(self) -> float:
        return source_fact(self.name, "start_time")

    @property
    def pixel_aspect(self) -> float:
        return source_fact(self.name, "pixel_aspect")

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        return list(self._stream(frames, region))

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[np.ndarray]:
        done = 0
        while done < len(frames):
            version = self._checked_version()
            try:
                for pixels in self._video(version)._stream(frames[done:], region):
                    done += 1
                    yield pixels
            except ReadError as error:
                if not _is_replaced(self.name, version):  # as a second writer may, with its equal
                    with suppress(OSError):
                        os.unlink(self.name)
                    raise ReadError(f"{error} It will be cached again on its next open.") from None

    def _checked_version(self) -> Stamp | None:
        """The stamp of the entry's own file, which must still be of the same source."""
        with open_binary(self.name) as file, suppress(*NOTE_ERRORS):
            notes, _ = last_notes(file)
            if (notes["stamp"], tuple(notes["shape"])) == (self._source_stamp, self._entry.shape):
                return Stamp.of(file.fileno())
        raise changed_error(self.name)

    def _video(self, version: Stamp | None) -> Any:
        video = imported("clipaug.io.video").VideoClip(self.name, trusts_header=True)
        self._last_read = video
        frames, height, width, _ = self._entry.shape
        if (len(video), *video.size) != (frames, height + height % 2, width + width % 2):
            raise ReadError(f"{self.name}: is damaged: it holds {video.spec}.")
        if _is_replaced(self.name, version):
            raise changed_error(self.name)
        return video

    def close(self) -> None:
        if self._last_read is not None:
            self._last_read.close()

    def __reduce__(self) -> tuple[Any, ...]:
        entry = {"path": self.name, "stamp": self._source_stamp}
        return restore_clip, ("compact", entry | self._entry._asdict())


def _is_replaced(path: str, version: Stamp | None) -> bool:
    return Stamp.of(path) != version
