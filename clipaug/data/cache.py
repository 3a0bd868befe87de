"""`DecodedCache`, which decodes each video once, and filling a cache with many videos at a time.

The format of the cached files is in `clipaug.io.cache`.
"""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from clipaug.data import PickledByName
from clipaug.io import opening
from clipaug.io.cache import Shape, atomic_write, entry_bytes, read_entry, stamp_of, write_entry
from clipaug.io.files import ReadError, is_system_error
from clipaug.io.lazy import LazyClip
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.containers import Compose, Identity
from clipaug.transforms.conversion import ToLayout
from clipaug.transforms.resizing import Resize

# The most full-size pixels held in memory while a video is cached, however long it is.
_CHUNK_BYTES = 8 << 20


class DecodedCache(PickledByName):
    """A folder of decoded videos, so that each video is decoded once and not in every epoch.

    A video is scaled down as `Resize` does it, and its uint8 frames are stored in one file, called
    an entry. Give a `VideoDataset` the argument `reader=cache.open`, and each entry is made on
    first use. The command `clipaug cache` makes them all ahead of training.

    Entries are large: ten seconds at 30 fps and 256 x 340 take 78 MB. Nothing is ever evicted. You
    can delete the folder, or any file in it, between runs.

    Args:
        folder: Where the entries are kept. It is created when the first one is written.
        short_side: The length in pixels that a frame's shorter side is scaled down to. Smaller
            videos keep their size, as do all videos with None.

    Attributes:
        folder: The absolute path of the cache's folder.
        short_side: The longest that a cached frame's shorter side may be, or None.

    Note:
        How entries are kept correct:

        - An entry appears whole or not at all, even if a process is killed, the disk fills, or
          several processes write at once. What a killed process leaves in `partial/` is removed
          when that video is cached, or by any later filling once it is an hour old.
        - An entry is made again if its source's size or modification time has changed, or that of
          any frame in a folder. So is an entry whose length or metadata is wrong. Pixels carry no
          checksum.
        - Entries are found by the source's real path, and the source must still exist. You can move
          a cache, but videos that move are cached anew.
        - An entry is a `.npy` file, so the warning about SIGBUS in `ca.open` applies if you
          overwrite one in place. Deleting or replacing an entry cannot kill the process.

    Example:
        >>> cache = ca.DecodedCache("cache", short_side=48)
        >>> clip, label = ca.VideoDataset.from_folder("videos", reader=cache.open)[0]
        >>> len(clip), clip.size
        (120, (48, 64))
    """

    def __init__(self, folder: str | os.PathLike[str], short_side: int | None = 256) -> None:
        self.folder = str(Path(folder).expanduser().absolute())
        check = Arguments(self)
        self.short_side = None if short_side is None else check.integer("short_side", short_side)

    def open(self, path: str | os.PathLike[str], *, mask: bool = False) -> LazyClip:
        """Open a video's cached frames, and decode them into the cache first if they are missing.

        A pipeline reads only the frames and rows that it needs from the result. The clip holds no
        file descriptor, so a batch may have any number of them. It keeps its frames until its entry
        is made again from a changed source, and reading it then raises `ReadError`.

        Args:
            path: The path of a video file or a folder of frames.
            mask: Cache pictures as ids and not as colours. They are scaled as a `Mask` is, so they
                match their cached frames. The ids must fit in 8 bits.

        Returns:
            A `LazyClip` of uint8 frames, with the source's timestamps.

        Raises:
            ReadError: The source is missing or damaged.
            OSError: The cache's folder cannot be written, or the disk is full.
            ValueError: The source is not uint8, or its entry was written in a newer format.
        """
        if not isinstance(path, str | os.PathLike):
            allowed = "the path of a video or frame folder"
            Arguments(self).refuse("path", allowed, type(path), TypeError)
        mask = Arguments(self).flag("mask", mask)
        return self._open(os.path.expanduser(path), lambda written: None, mask)

    def entry(self, path: str | os.PathLike[str], *, mask: bool = False) -> Path:
        """Name the file that holds, or will hold, a video's cached frames.

        NumPy alone can read the file. It has three parts, one after another:

        1. The frames, as a `.npy` array of uint8 with shape (T, H, W, C), or (T, H, W) for a mask.
        2. The timestamps in seconds, as a `.npy` array of float64. It is empty if there are none.
        3. The notes, as a line of JSON with the keys `format`, `source`, `stamp` (which reveals a
           changed source), `shape` and `fps`.

        This is format 1, and every later release opens it. An entry in a newer format is refused
        with a message to upgrade. A `CACHEDIR.TAG` file tells backup tools that they may leave the
        entries out.

        Args:
            path: The path of a video file or a folder of frames.
            mask: Name the entry that holds its ids, not the one that holds its colours.

        Returns:
            A path of the form `FOLDER/SHORT_SIDE/xx/NAME-HASH.npy`.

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
        return Path(self._entry(path, mask))

    def _entry(self, path: str | os.PathLike[str], mask: bool) -> str:
        real = os.path.realpath(os.path.expanduser(path))
        key = hashlib.sha256(os.fsencode(real)).hexdigest()[:24]
        name = re.sub(r"[^A-Za-z0-9_]", "_", os.path.basename(real))[:64]
        return os.path.join(self._home, key[:2], f"{name}-{key}{'-mask' * mask}.npy")

    @property
    def _home(self) -> str:
        return os.path.join(self.folder, str(self.short_side or "full"))

    def _open(self, path: str, on_written: Callable[[int], object], mask: bool = False) -> LazyClip:
        # The stamp is taken first, so that a change during decoding makes the entry stale.
        stamp, entry = stamp_of(path), self._entry(path, mask)
        if (clip := read_entry(entry, stamp, mask)) is not None:
            return clip
        failure = OSError("it was removed or changed at once")
        with opening.open(path, mask=mask) as source:
            shape = self._shape_of(source)
            try:
                with atomic_write(Path(entry), Path(self._home)) as file:
                    write_entry(
                        file, source, stamp, shape, _scaled_chunks(source, shape, on_written)
                    )
            except ReadError:
                raise
            except OSError as error:  # harmless if another writer finished the entry first
                failure = error
        if (clip := read_entry(entry, stamp, mask)) is not None:
            return clip
        if is_system_error(failure):
            raise failure
        raise OSError(
            f"{path} cannot be cached in {self.folder}: {failure.strerror or failure}. Use a "
            "folder that can be written and has room. What is already cached stays good."
        )

    def _shape_of(self, source: LazyClip) -> Shape:
        """The (T, H, W, C) shape that `source` has in the cache."""
        spec = source.spec
        if spec.dtype != torch.uint8:
            raise ValueError(
                f"{source.name}: is {spec}, and the cache holds only uint8. Read it with "
                "clipaug.open, which leaves it as it is."
            )
        old_side = min(spec.size)
        new_side = min(self.short_side or old_side, old_side)
        height, width = (new_side * side // old_side for side in spec.size)  # as Resize rounds
        return spec.num_frames, height, width, spec.channels

    def __repr__(self) -> str:
        return f"DecodedCache({self.folder!r}, short_side={self.short_side})"


def _scaled_chunks(
    source: LazyClip, shape: Shape, on_written: Callable[[int], object]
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
        on_written(chunk.nbytes)


class FillEstimate(NamedTuple):
    """The disk space that filling a cache will take."""

    sizes: dict[str, int]  # the bytes of each entry that must be written
    replaced: int  # the bytes of the stale entries that they replace


class _Stopped(Exception):
    """Raised in a thread to abandon its video."""


class CacheFiller:
    """Caches many videos on threads. Decoding, resizing and writing all release the GIL.

    `on_bad` is called with each `ReadError`. Any other error stops all threads.
    """

    def __init__(
        self, cache: DecodedCache, workers: int, on_bad: Callable[[ReadError], object]
    ) -> None:
        self._cache, self._workers, self._on_bad = cache, workers, on_bad
        self._stop, self._reporting = threading.Event(), threading.Lock()
        self.bad: set[str] = set()

    def estimate(self, paths: Sequence[str], on_videos: Callable[[int], object]) -> FillEstimate:
        """Finds the videos that are not cached yet, and their sizes, from their headers."""
        sizes, replaced = {}, []

        def measure(path: str) -> None:
            self._advance(on_videos, 1)
            entry = self._cache.entry(path)
            if read_entry(str(entry), stamp_of(path)) is None:
                with opening.open(path) as source:
                    sizes[path] = entry_bytes(self._cache._shape_of(source))
                if os.path.exists(entry):
                    replaced.append(os.path.getsize(entry))

        self._for_each(measure, paths)
        return FillEstimate({path: sizes[path] for path in paths if path in sizes}, sum(replaced))

    def fill(self, sizes: Mapping[str, int], on_bytes: Callable[[int], object]) -> None:
        def write(path: str) -> None:
            remaining = sizes[path]

            def on_written(count: int) -> None:
                nonlocal remaining
                remaining -= count
                self._advance(on_bytes, count)

            try:
                self._cache._open(path, on_written)
            except ReadError:
                self._advance(on_bytes, remaining)
                raise
            self._advance(on_bytes, remaining)

        self._for_each(write, list(sizes))

    def _advance(self, report: Callable[[int], object], count: int) -> None:
        if self._stop.is_set():
            raise _Stopped
        with self._reporting:
            report(count)

    def _for_each(self, work: Callable[[str], None], paths: Sequence[str]) -> None:
        # A future for each of a million videos would take gigabytes, so threads share one list.
        drain = partial(self._drain, work, list(reversed(paths)))
        self._stop.clear()
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                threads = [pool.submit(drain) for _ in range(min(self._workers, len(paths)))]
                for finished in wait(threads, return_when=FIRST_EXCEPTION).done:
                    finished.result()
            finally:
                self._stop.set()

    def _drain(self, work: Callable[[str], None], pending: list[str]) -> None:
        while not self._stop.is_set():
            try:
                path = pending.pop()
            except IndexError:
                return
            try:
                work(path)
            except ReadError as error:
                with self._reporting:
                    self.bad.add(path)
                    self._on_bad(error)
