"""Filling a cache with many videos at a time, and saying first how much disk that takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from clipaug.data.cache import DecodedCache
from clipaug.data.threads import VideoThreads
from clipaug.io.cache import entry_bytes, stamp_of
from clipaug.io.files import ReadError

# A compact entry's size is known only once it is encoded, so parts of this many are tried.
_SAMPLE_VIDEOS = 16


class FillEstimate(NamedTuple):
    """The disk space that filling a cache will take."""

    sizes: dict[str, int]  # the bytes of each entry that must be written
    replaced: int  # the bytes of the stale entries that they replace


class CacheFiller:
    """`on_bad` is called with each `ReadError`. Any other error stops the filling."""

    def __init__(
        self, cache: DecodedCache, workers: int, on_bad: Callable[[ReadError], object]
    ) -> None:
        def note_bad(path: str, error: ReadError) -> None:
            self.bad.add(path)
            on_bad(error)

        self._cache, self._threads = cache, VideoThreads(workers, note_bad)
        self.bad: set[str] = set()

    def estimate(self, paths: Sequence[str], on_videos: Callable[[int], object]) -> FillEstimate:
        """Finds the videos that are not cached yet, and their sizes, from their headers."""
        cache, sizes, replaced = self._cache, {}, []

        def measure(path: str) -> None:
            self._threads.advance(on_videos, 1)
            request = cache._request(path)
            entry = cache._entry(request)
            if cache._cached(entry, stamp_of(request.file)) is None:
                with request.open() as source:
                    sizes[path] = entry_bytes(cache._shape_of(source))
                if os.path.exists(entry):
                    replaced.append(os.path.getsize(entry))

        self._threads.for_each(measure, paths)
        missing = [path for path in paths if path in sizes]
        share = self._compact_share(missing) if cache.compact else 1
        scaled = {path: round(sizes[path] * share) for path in missing if path not in self.bad}
        return FillEstimate(scaled, sum(replaced))

    def _compact_share(self, paths: Sequence[str]) -> float:
        """The size of compact entries over that of raw ones, from a sample."""
        samples = []

        def encode(path: str) -> None:
            with self._cache._request(path).open() as source:
                samples.append(self._cache._sample_sizes(source))

        self._threads.for_each(encode, paths[:: max(-(-len(paths) // _SAMPLE_VIDEOS), 1)])
        return sum(small for _, small in samples) / max(sum(raw for raw, _ in samples), 1)

    def fill(self, sizes: Mapping[str, int], on_bytes: Callable[[int], object]) -> None:
        def write(path: str) -> None:
            remaining = sizes[path]

            def on_written(share: float) -> None:
                nonlocal remaining
                remaining -= (count := int(share * sizes[path]))
                self._threads.advance(on_bytes, count)

            try:
                self._cache._open(self._cache._request(path), on_written)
            except ReadError:
                self._threads.advance(on_bytes, remaining)
                raise
            self._threads.advance(on_bytes, remaining)

        self._threads.for_each(write, list(sizes))
