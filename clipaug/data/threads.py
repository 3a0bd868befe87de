"""Working through many videos on threads. Decoding, resizing and writing all release the GIL."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from clipaug.io.files import ReadError

_Video = TypeVar("_Video")


class _Stopped(Exception):
    """Raised in a thread to abandon its video."""


class VideoThreads(Generic[_Video]):
    """`on_bad` is called with each video that raises `ReadError`. Other errors stop all threads."""

    def __init__(self, workers: int, on_bad: Callable[[_Video, ReadError], object]) -> None:
        self._workers, self._on_bad = workers, on_bad
        self._stop, self._reporting = threading.Event(), threading.Lock()

    def advance(self, report: Callable[[int], object], count: int) -> None:
        """Reports progress from a thread, which is also where it stops if another has failed."""
        if self._stop.is_set():
            raise _Stopped
        with self._reporting:
            report(count)

    def for_each(self, work: Callable[[_Video], object], videos: Sequence[_Video]) -> None:
        # A future for each of a million videos would take gigabytes, so threads share one list.
        pending, count = list(reversed(videos)), min(self._workers, len(videos))
        self._stop.clear()
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                threads = [pool.submit(self._drain, work, pending) for _ in range(count)]
                for finished in wait(threads, return_when=FIRST_EXCEPTION).done:
                    finished.result()
            finally:
                self._stop.set()

    def _drain(self, work: Callable[[_Video], object], pending: list[_Video]) -> None:
        while not self._stop.is_set():
            try:
                video = pending.pop()
            except IndexError:
                return
            try:
                work(video)
            except ReadError as error:
                with self._reporting:
                    self._on_bad(video, error)


def each_video(
    measure: Callable[[int], object], videos: Sequence[int], workers: int, skips_bad: bool
) -> None:
    """Calls `measure` on threads, with a progress bar. With `skips_bad`, bad videos warn."""
    from tqdm import tqdm

    def on_bad(video: int, error: ReadError) -> None:
        if not skips_bad:
            raise error
        warnings.warn(f"Skipping a video: {error}", stacklevel=2)

    def work(video: int) -> None:
        threads.advance(bar.update, 1)
        measure(video)

    threads: VideoThreads[int] = VideoThreads(workers, on_bad)
    with tqdm(
        desc="Measuring", total=len(videos), unit=" videos", leave=False, disable=None, delay=1
    ) as bar:
        threads.for_each(work, videos)
