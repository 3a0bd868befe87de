"""`DecodedCache`, which scales each video down once, and stores it so that it is quick to read.

The formats of the cached files are in `clipaug.io.cache` and `clipaug.io.compact`.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.data import PickledByName
from clipaug.io import cache, compact, opening
from clipaug.io.cache import Shape, atomic_write, read_entry, stamp_of
from clipaug.io.files import Encoded, ReadError, VirtualFile, is_system_error
from clipaug.io.lazy import LazyClip
from clipaug.io.paths import URL, check_filesystem, located, own_name
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.containers import Compose, Identity
from clipaug.transforms.conversion import ToLayout
from clipaug.transforms.resizing import Resize

# The most full-size pixels held in memory while a video is cached, however long it is.
_CHUNK_BYTES = 8 << 20
_USUAL_CRF = 20
_MOST_CRF = 51
_SAMPLE_FRAMES = 48


class _Request(NamedTuple):
    """A video, and the form in which it is wanted."""

    file: Encoded
    filesystem: Any
    mask: bool
    square_pixels: bool

    def open(self) -> LazyClip:
        path = self.file.name if isinstance(self.file, VirtualFile) else self.file
        return opening.open(
            path, mask=self.mask, square_pixels=self.square_pixels, filesystem=self.filesystem
        )


class DecodedCache(PickledByName):
    """A folder of videos that were scaled down once, so that each epoch reads them quickly.

    A video is scaled down as `Resize` does it, and its uint8 frames are stored in one file, called
    an entry. Give a `VideoDataset` the argument `reader=cache.open`, and each entry is made on
    first use. The command `clipaug cache` makes them all ahead of training.

    By default an entry holds raw frames, which need no decoding but are large: ten seconds at 30
    fps and 256 x 340 take 78 MB. A compact entry takes about 1.7 MB for those. Nothing is ever
    evicted. You can delete the folder, or any file in it, between runs.

    Args:
        folder: Where the entries are kept, on a local disk. It is created when the first one is
            written.
        short_side: The length in pixels that a frame's shorter side is scaled down to. Smaller
            videos keep their size, as do all videos with None.
        compact: Store each video as H.264 that is quick to seek and decode. This is lossy: pixels
            differ from the raw cache's by a few levels, and colour is kept at half the resolution.
            Lengths, sizes and timestamps are the same. Masks are still stored raw, and exactly.
        crf: The quality of a compact cache, as x264's constant rate factor, from 1 (the best) to
            51. Lowering it by 6 about doubles the size. None means 20, which gives a PSNR of 36 to
            40 dB on natural video.
        filesystem: The fsspec file system that the videos are on, as in `ca.open`. With None, they
            are local, unless `open` is given one.

    Attributes:
        folder: The absolute path of the cache's folder.
        short_side: The longest that a cached frame's shorter side may be, or None.
        compact: Whether videos are stored as H.264.
        crf: The quality of a compact cache, or None.
        filesystem: The file system of the videos, or None.

    Note:
        How entries are kept correct:

        - An entry appears whole or not at all, even if a process is killed, the disk fills, or
          several processes write at once. What a killed process leaves in `partial/` is removed
          when that video is cached, or by any later filling once it is an hour old.
        - An entry is made again if its source's size or modification time has changed, or that of
          any frame in a folder. So is an entry whose length or metadata is wrong. Pixels carry no
          checksum. A compact entry that fails to decode raises `ReadError`, and is deleted.
        - On an fsspec file system, the ETag, checksum or time that it reports stands for the
          modification time. Each `open` asks for that, and fetches nothing else of a cached video.
        - Entries are found by the source's real path, and the source must still exist. You can move
          a cache, but videos that move are cached anew.
        - A raw entry is a `.npy` file, so the warning about SIGBUS in `ca.open` applies if you
          overwrite one in place. Deleting or replacing an entry cannot kill the process.

    Example:
        >>> cache = ca.DecodedCache("cache", short_side=48)
        >>> clip, label = ca.VideoDataset.from_folder("videos", reader=cache.open)[0]
        >>> len(clip), clip.size
        (120, (48, 64))
    """

    compact: bool = False
    crf: int | None = None
    filesystem: Any = None

    def __init__(
        self,
        folder: str | os.PathLike[str],
        short_side: int | None = 256,
        *,
        compact: bool = False,
        crf: int | None = None,
        filesystem: Any = None,
    ) -> None:
        check = Arguments(self)
        if URL.match(str(folder)):
            check.refuse("folder", "a local path", folder)
        self.folder = str(Path(folder).expanduser().absolute())
        self.short_side = None if short_side is None else check.integer("short_side", short_side)
        self.compact = check.flag("compact", compact)
        if self.compact:
            self.crf = check.integer("crf", _USUAL_CRF if crf is None else crf, most=_MOST_CRF)
        elif crf is not None:
            check.refuse("crf", "left out unless compact=True, as raw frames lose nothing", crf)
        check_filesystem(check.owner, filesystem)
        self.filesystem = filesystem

    def open(
        self,
        path: str | os.PathLike[str] | bytes,
        *,
        mask: bool = False,
        square_pixels: bool = False,
        filesystem: Any = None,
    ) -> LazyClip:
        """Open a video's cached frames, and decode them into the cache first if they are missing.

        A pipeline reads only the frames that it needs from the result. A batch may have any number
        of such clips, whatever the limit on open files. A clip keeps its frames until its entry is
        made again from a changed source, and reading it then raises `ReadError`.

        Args:
            path: The path of a video file or a folder of frames. It may also be a video's bytes,
                which are then known by their hash.
            mask: Cache pictures as ids and not as colours. They are scaled as a `Mask` is, so they
                match their cached frames. The ids must fit in 8 bits.
            square_pixels: Stretch the video by its pixel aspect ratio first, as `ca.open` does.
            filesystem: The fsspec file system that `path` is on. None means the cache's own. A
                `VideoDataset` passes the one that it was given.

        Returns:
            A `LazyClip` of uint8 frames, with the source's timestamps.

        Raises:
            ReadError: The source is missing or damaged.
            OSError: The cache's folder cannot be written, or the disk is full.
            ValueError: The source is not uint8, or not RGB for a compact cache. Or its entry was
                written in a newer format.
        """
        return self._open(self._request(path, mask, square_pixels, filesystem), lambda share: None)

    def entry(
        self,
        path: str | os.PathLike[str] | bytes,
        *,
        mask: bool = False,
        square_pixels: bool = False,
        filesystem: Any = None,
    ) -> Path:
        """Name the file that holds, or will hold, a video's cached frames.

        NumPy alone can read a raw entry. It has three parts, one after another:

        1. The frames, as a `.npy` array of uint8 with shape (T, H, W, C), or (T, H, W) for a mask.
        2. The timestamps in seconds, as a `.npy` array of float64. It is empty if there are none.
        3. The notes, as a line of JSON with the keys `format`, `source`, `stamp` (which reveals a
           changed source), `shape` and `fps`, and perhaps `start_time` and `pixel_aspect`.

        A compact entry is an MP4 file that any player opens. A side of odd length has its last
        pixels repeated there. Its last box is a `free` one, with the timestamps as float64 and then
        a newline and the notes, in which `video_bytes` says where that box starts.

        Both are format 1, and every later release opens them. An entry in a newer format is
        refused with a message to upgrade. A `CACHEDIR.TAG` file tells backup tools that they may
        leave the entries out.

        Args:
            path: The path of a video file or a folder of frames, or a video's bytes.
            mask: Name the entry that holds its ids, not the one that holds its colours.
            square_pixels: Name the entry that was stretched by the pixel aspect ratio.
            filesystem: The fsspec file system that `path` is on. None means the cache's own.

        Returns:
            A path of the form `FOLDER/256/xx/NAME-HASH.npy`, or `FOLDER/256-crf20/xx/NAME-HASH.mp4`
            for a compact entry.

        Example:
            >>> import json
            >>> cache = ca.DecodedCache("cache", short_side=48)
            >>> clip = cache.open("run.mp4")
            >>> np.load(cache.entry("run.mp4"), mmap_mode="r").shape
            (120, 48, 64, 3)
            >>> with cache.entry("run.mp4").open("rb") as file:
            ...     frames, timestamps, notes = np.load(file), np.load(file), json.load(file)
            >>> notes["fps"]
            30.0
        """
        return Path(self._entry(self._request(path, mask, square_pixels, filesystem)))

    def _request(
        self, path: Any, mask: bool = False, square_pixels: bool = False, filesystem: Any = None
    ) -> _Request:
        check = Arguments(self)
        if not isinstance(path, str | os.PathLike | bytes):
            check.refuse("path", "the path of a video or frame folder", type(path), TypeError)
        check_filesystem(check.owner, filesystem)
        filesystem = filesystem or self.filesystem
        flags = check.flag("mask", mask), check.flag("square_pixels", square_pixels)
        file = path if isinstance(path, bytes) else located(path, filesystem)
        return _Request(file, filesystem, *flags)

    def _is_compact(self, mask: bool) -> bool:
        return self.compact and not mask

    def _home(self, mask: bool = False) -> str:
        quality = f"-crf{self.crf}" * self._is_compact(mask)
        return os.path.join(self.folder, f"{self.short_side or 'full'}{quality}")

    def _entry(self, request: _Request) -> str:
        file, _, mask, is_square = request
        if isinstance(file, bytes):
            real = f"{hashlib.sha256(file).hexdigest()}/bytes"
        else:
            real = os.path.realpath(file) if isinstance(file, str) else file.location
        key = hashlib.sha256(os.fsencode(real)).hexdigest()[:24]
        name = re.sub(r"[^A-Za-z0-9_]", "_", os.path.basename(own_name(real)))[:64]
        form = "-mask" * mask + "-square" * is_square
        suffix = "mp4" if self._is_compact(mask) else "npy"
        return os.path.join(self._home(mask), key[:2], f"{name}-{key}{form}.{suffix}")

    def _cached(self, entry: str, stamp: str, mask: bool = False) -> LazyClip | None:
        raw = partial(cache.parse_entry, mask=mask)
        return read_entry(entry, stamp, compact.parse_entry if self._is_compact(mask) else raw)

    def _open(self, request: _Request, on_written: Callable[[float], object]) -> LazyClip:
        """`on_written` is given the share of the video that has just been written."""
        # The stamp is taken first, so that a change during decoding makes the entry stale.
        stamp, entry = stamp_of(request.file), self._entry(request)
        if (clip := self._cached(entry, stamp, request.mask)) is not None:
            return clip
        failure = OSError("it was removed or changed at once")
        write: Callable[..., None] = cache.write_entry
        if self._is_compact(request.mask):
            write = partial(compact.write_entry, crf=self.crf or _USUAL_CRF)
        with request.open() as source:
            shape, home = self._shape_of(source), Path(self._home(request.mask))
            try:
                with atomic_write(Path(entry), home) as file:
                    write(file, source, stamp, shape, _scaled_chunks(source, shape, on_written))
            except ReadError:
                raise
            except OSError as error:  # harmless if another writer finished the entry first
                failure = error
        if (clip := self._cached(entry, stamp, request.mask)) is not None:
            return clip
        if is_system_error(failure):
            raise failure
        raise OSError(
            f"{source.name} cannot be cached in {self.folder}: {failure.strerror or failure}. Use "
            "a folder that can be written and has room. What is already cached stays good."
        )

    def _shape_of(self, source: LazyClip) -> Shape:
        """The (T, H, W, C) shape that `source` has in the cache."""
        spec = source.spec
        if spec.dtype != torch.uint8:
            raise ValueError(
                f"{source.name}: is {spec}, and the cache holds only uint8. Read it with "
                "clipaug.open, which leaves it as it is."
            )
        if self._is_compact(source.is_mask) and spec.channels != 3:
            raise ValueError(f"{source.name}: is {spec}, and a compact cache holds only RGB.")
        old_side = min(spec.size)
        new_side = min(self.short_side or old_side, old_side)
        height, width = (new_side * side // old_side for side in spec.size)  # as Resize rounds
        return spec.num_frames, height, width, spec.channels

    def _sample_sizes(self, source: LazyClip) -> tuple[int, int]:
        """The raw and the compact bytes of a few frames from the middle of `source`."""
        start = max(len(source) - _SAMPLE_FRAMES, 0) // 2
        part = source[start : start + _SAMPLE_FRAMES]
        shape, file = self._shape_of(part), io.BytesIO()
        chunks = _scaled_chunks(part, shape, lambda share: None)
        compact.encode(file, part, shape, chunks, self.crf or _USUAL_CRF)
        return cache.entry_bytes(shape), file.seek(0, os.SEEK_END)

    def __repr__(self) -> str:
        more = f", compact=True, crf={self.crf}" * self.compact
        more += f", filesystem={self.filesystem!r}" * (self.filesystem is not None)
        return f"DecodedCache({self.folder!r}, short_side={self.short_side}{more})"


def _scaled_chunks(
    source: LazyClip, shape: Shape, on_written: Callable[[float], object]
) -> Iterator[np.ndarray]:
    """The frames of `source`, scaled to `shape`, a few at a time."""
    spec, size = source.spec, shape[1:3]
    resize = Resize(size, "nearest-exact" if source.is_mask else "bilinear")
    scale = Compose([Identity() if size == spec.size else resize, ToLayout("THWC")], layout="TCHW")
    step = max(_CHUNK_BYTES // (spec.height * spec.width * spec.channels), 1)
    for start in range(0, spec.num_frames, step):
        part = source[start : start + step]
        chunk = scale(part.read()[:, None] if source.is_mask else part).numpy()
        yield chunk
        on_written(len(chunk) / spec.num_frames)
