"""A video file as a lazy clip. Importing this package imports PyAV.

`container` opens and checks the file, `packets` lists its packets, `index` maps them to frames and
plans each read, and `decoder` drives FFmpeg.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import av
import numpy as np
import torch
from av.video.frame import VideoFrame

from clipaug.io import restore_clip
from clipaug.io.files import Encoded, ReadError
from clipaug.io.lazy import LazyClip
from clipaug.io.video.container import Source, other_videos, raise_if_system_error
from clipaug.io.video.decoder import Decoder, Orientation, close_idle, keep_idle, take_idle
from clipaug.io.video.index import Index, build_index, decode_frames
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region

__all__ = ["VideoClip"]


class VideoClip(LazyClip):
    def __init__(
        self, source: Encoded, *, stream: int | None = None, upright: bool = True, threads: int = 1
    ) -> None:
        self._source, self._upright = Source(source, stream, threads), upright
        self.name = self._source.name
        self._known: Index | None = None
        weakref.finalize(self, close_idle, id(self))

    @property
    def _index(self) -> Index:
        if self._known is None:
            # One thread, since a threaded decoder reports an error several packets late.
            self._known = self._index_of(self._source._replace(threads=1).stamped())
        return self._known

    def _index_of(self, source: Source) -> Index:
        with self._decoder(Decoder(source)) as decoder:
            index = build_index(decoder)
            # FFmpeg's best stream may be a thumbnail, and only counting its frames shows that.
            may_be_thumbnail = source.stream is None and len(index.timestamps) == 1
            others = other_videos(decoder.container, decoder.stream) if may_be_thumbnail else []
        for stream in others:
            self.close()
            other = self._index_of(source._replace(stream=stream))
            self.close()
            if len(other.timestamps) > 1:
                return other
        return index

    @property
    def _orientation(self) -> Orientation:
        return self._index.orientation if self._upright else Orientation()

    @property
    def spec(self) -> Spec:
        index = self._index
        height, width = index.size[::-1] if self._orientation.swaps else index.size
        return Spec(len(index.timestamps), 3, height, width, torch.uint8)

    @property
    def timestamps(self) -> np.ndarray:
        return self._index.timestamps

    @property
    def fps(self) -> float | None:
        return self._index.fps

    @contextmanager
    def _decoder(self, decoder: Decoder) -> Iterator[Decoder]:
        """Keeps `decoder` for the next read if the block succeeds, and otherwise closes it."""
        try:
            yield decoder
        except av.FFmpegError as error:
            with closing(decoder):  # last, since what it frees would hide a lack of memory
                raise_if_system_error(error, self.name)
            raise ReadError(f"{self.name}: is damaged or cut short ({error.strerror}).") from None
        except BaseException:
            decoder.close()
            raise
        if self._source.threads == 1:
            keep_idle(id(self), decoder)
        else:  # after a fork, FFmpeg's threads could be neither used nor freed
            decoder.close()

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        return list(self._stream(frames, region))

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[np.ndarray]:
        index = self._index
        source = index.source._replace(threads=self._source.threads)
        source.check_unchanged()  # an idle decoder would not notice
        with self._decoder(take_idle(id(self)) or Decoder(source)) as decoder:
            for frame in decode_frames(decoder, index, frames):
                yield self._pixels(decoder, frame, region)

    def _pixels(self, decoder: Decoder, frame: VideoFrame, region: Region) -> np.ndarray:
        height, width = self._index.size  # a stream that changes size is scaled to its first
        rgb = decoder.to_rgb(frame, height, width)
        top, bottom, left, right = region
        # Copying the region lets the whole frame be freed.
        part = np.ascontiguousarray(self._orientation.view(rgb)[top:bottom, left:right])
        return part.transpose(2, 0, 1)

    def close(self) -> None:
        close_idle(id(self))

    def __reduce__(self) -> tuple[Any, ...]:
        source, stream, threads, *_ = self._source
        stored = {"source": source, "stream": stream, "upright": self._upright, "threads": threads}
        return restore_clip, ("video", stored)
