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
    """A folder of videos as uint8 frames, scaled down to a short side of `short_side`.

    Smaller videos keep their size, as do all with `short_side=None`.
    """

    def __init__(self, folder: str | os.PathLike[str], short_side: int | None = 256) -> None:
        self.folder = str(Path(folder).expanduser().absolute())
        check = Arguments(self)
        self.short_side = None if short_side is None else check.integer("short_side", short_side)

    def open(self, path: str | os.PathLike[str], *, mask: bool = False) -> LazyClip:
        """The cached frames of a video file or frame folder. They are made if need be.

        With `mask`, they hold ids of up to 8 bits, and are scaled as a `Mask` is.
        """
        if not isinstance(path, str | os.PathLike):
            allowed = "the path of a video or frame folder"
            Arguments(self).refuse("path", allowed, type(path), TypeError)
        mask = Arguments(self).flag("mask", mask)
        return self._open(os.path.expanduser(path), lambda written: None, mask)

    def entry(self, path: str | os.PathLike[str], *, mask: bool = False) -> Path:
        """The .npy file that holds, or will hold, the frames of `path`."""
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
