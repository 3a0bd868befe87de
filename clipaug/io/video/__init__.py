"""A video file as a lazy clip. Importing this package imports PyAV.

`container` opens and checks the file, `packets` lists its packets, `index` maps them to frames and
plans each read, `decoder` drives FFmpeg, `pixels` converts its frames, and `reuse` keeps indices
and decoders for later reads. `round_trip` encodes and decodes frames, for video compression.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import av
import numpy as np
import torch
from av import VideoFrame

from clipaug.io import restore_clip
from clipaug.io.files import Encoded, ReadError, check_frame_size
from clipaug.io.lazy import LazyClip
from clipaug.io.video import reuse
from clipaug.io.video.container import Source, other_videos, raise_if_system_error
from clipaug.io.video.decoder import Decoder
from clipaug.io.video.index import Index, build_index, decode_frames
from clipaug.io.video.pixels import Orientation, to_pixels
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region

__all__ = ["VideoClip"]

# No real pixel is further from square, and stretching by more would only waste memory.
_MOST_STRETCH = 16


class VideoClip(LazyClip):
    def __init__(
        self,
        source: Encoded,
        *,
        stream: int | None = None,
        upright: bool = True,
        threads: int = 1,
        deep: bool = False,
        alpha: bool = False,
        square_pixels: bool = False,
        trusts_header: bool = False,
    ) -> None:
        self._source = Source(source, stream, threads, alpha)
        self._upright, self._deep, self._square_pixels = upright, deep, square_pixels
        self.name, self._trusts_header = self._source.name, trusts_header
        self._known: tuple[Source, Index] | None = None
        self._is_fresh = False  # whether it has indexed its file and not yet read it
        weakref.finalize(self, reuse.release, id(self))

    @property
    def _indexed(self) -> tuple[Source, Index]:
        """The file as it was when it was first used, and its index."""
        if self._known is None:
            source = self._source.stamped()
            if (index := reuse.kept_index(source.key)) is None:
                self._is_fresh = True
                # One thread, since a threaded decoder reports an error several packets late.
                index = self._index_of(source._replace(threads=1))
                reuse.keep_index(source.key, index)
            self._known = source, index
        return self._known

    @property
    def _index(self) -> Index:
        return self._indexed[1]

    def _index_of(self, source: Source) -> Index:
        reuse.close_idle(id(self), source.key)  # indexing needs a new decoder
        with self._using(self._decoder(source)) as decoder:
            index = build_index(decoder, self._trusts_header)
            # FFmpeg's best stream may be a thumbnail, and only counting its frames shows that.
            may_be_thumbnail = source.stream is None and len(index.timestamps) == 1
            others = other_videos(decoder.container, decoder.stream) if may_be_thumbnail else []
        self._put_back(decoder, index)
        for stream in others:
            other = self._index_of(source._replace(stream=stream))
            self.close()
            if len(other.timestamps) > 1:
                return other
        return index

    @property
    def _orientation(self) -> Orientation:
        return self._index.orientation if self._upright else Orientation()

    @property
    def _stored_shape(self) -> tuple[int, int, int]:
        """The (H, W, C) of a frame, before it is turned upright."""
        index = self._index
        height, width = index.size  # a stream that changes size is scaled to its first
        if self._square_pixels:
            if not 1 / _MOST_STRETCH <= index.pixel_aspect <= _MOST_STRETCH:
                raise ReadError(
                    f"{self.name}: its pixel aspect ratio of {index.pixel_aspect:g} is past the "
                    f"limit of {_MOST_STRETCH} to 1. Leave out square_pixels."
                )
            width = max(round(width * index.pixel_aspect), 1)
            check_frame_size(self.name, height, width)
        return height, width, 4 if self._source.alpha else 1 if self._deep and index.is_grey else 3

    @property
    def spec(self) -> Spec:
        *size, channels = self._stored_shape
        height, width = size[::-1] if self._orientation.swaps else size
        dtype = torch.uint16 if self._deep else torch.uint8
        return Spec(len(self._index.timestamps), channels, height, width, dtype)

    @property
    def timestamps(self) -> np.ndarray:
        return self._index.timestamps

    @property
    def fps(self) -> float | None:
        return self._index.fps

    @property
    def start_time(self) -> float:
        return self._index.start_time

    @property
    def pixel_aspect(self) -> float:
        aspect = 1.0 if self._square_pixels else self._index.pixel_aspect
        return 1 / aspect if self._orientation.swaps else aspect

    def _decoder(self, source: Source) -> Decoder:
        if source.threads > 1:
            return Decoder(source)
        return reuse.take_idle(id(self), source.key, not self._is_fresh) or Decoder(source)

    @contextmanager
    def _using(self, decoder: Decoder) -> Iterator[Decoder]:
        """Closes `decoder` if the block fails, and turns FFmpeg's errors into ours."""
        try:
            with decoder.raising_fetch_errors():
                yield decoder
        except av.FFmpegError as error:
            with closing(decoder):  # last, since what it frees would hide a lack of memory
                raise_if_system_error(error, self.name)
            raise ReadError(f"{self.name}: is damaged or cut short ({error.strerror}).") from None
        except BaseException:
            decoder.close()
            raise

    def _put_back(self, decoder: Decoder, index: Index) -> None:
        if self._source.threads == 1:
            reuse.keep_idle(id(self), decoder, index)
        else:  # after a fork, FFmpeg's threads could be neither used nor freed
            decoder.close()

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        return list(self._stream(frames, region))

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[np.ndarray]:
        source, index = self._indexed
        source.check_unchanged()  # an idle decoder would not notice
        try:
            with self._using(self._decoder(source._replace(stream=index.stream))) as decoder:
                self._is_fresh = False
                for frame in decode_frames(decoder, index, frames):
                    yield self._pixels(decoder, frame, region)
        except ReadError:
            reuse.forget_index(source.key)  # the file may have changed in a way that no stamp shows
            raise
        self._put_back(decoder, index)

    def _pixels(self, decoder: Decoder, frame: VideoFrame, region: Region) -> np.ndarray:
        pixels = to_pixels(frame, decoder.reformatter, self._stored_shape, self._deep)
        top, bottom, left, right = region
        # Copying the region lets the whole frame be freed.
        part = np.ascontiguousarray(self._orientation.view(pixels)[top:bottom, left:right])
        return part.transpose(2, 0, 1)

    def close(self) -> None:
        key = self._known and self._known[0]._replace(stream=self._known[1].stream).key
        reuse.close_idle(id(self), key)

    def __reduce__(self) -> tuple[Any, ...]:
        source, stream, threads, alpha, *_ = self._source
        stored = {"source": source, "stream": stream, "upright": self._upright, "threads": threads}
        pixels = {"deep": self._deep, "alpha": alpha, "square_pixels": self._square_pixels}
        return restore_clip, ("video", stored | pixels)
