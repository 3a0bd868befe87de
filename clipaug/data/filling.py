"""Filling a cache with many videos at once.

Threads are enough, since decoding, resizing and writing all release the GIL.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple

from clipaug.data.cache import DecodedCache
from clipaug.io import opening
from clipaug.io.cache_entries import entry_bytes, read_entry, stamp_of
from clipaug.io.errors import ReadError


class Survey(NamedTuple):
    sizes: dict[str, int]  # the bytes of each entry that must be written
    replaced: int  # the bytes of the stale entries that they replace


class _Stopped(Exception):
    """Ends a thread's video midway."""


class Filling:
    """`on_bad` gets the error of each video that cannot be read. Any other stops all threads."""

    def __init__(
        self, cache: DecodedCache, workers: int, on_bad: Callable[[ReadError], object]
    ) -> None:
        self._cache, self._workers, self._on_bad = cache, workers, on_bad
        self._stop, self._reporting = threading.Event(), threading.Lock()
        self.bad: set[str] = set()

    def survey(self, paths: Sequence[str], on_videos: Callable[[int], object]) -> Survey:
        """What is still to be cached, from each video's header."""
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
        return Survey({path: sizes[path] for path in paths if path in sizes}, sum(replaced))

    def fill(self, sizes: Mapping[str, int], on_bytes: Callable[[int], object]) -> None:
        def write(path: str) -> None:
            left = sizes[path]

            def on_written(count: int) -> None:
                nonlocal left
                left -= count
                self._advance(on_bytes, count)

            try:
                self._cache._open(path, on_written)
            except ReadError:
                self._advance(on_bytes, left)
                raise
            self._advance(on_bytes, left)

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

    def _drain(self, work: Callable[[str], None], waiting: list[str]) -> None:
        while not self._stop.is_set():
            try:
                path = waiting.pop()
            except IndexError:
                return
            try:
                work(path)
            except ReadError as error:
                with self._reporting:
                    self.bad.add(path)
                    self._on_bad(error)
