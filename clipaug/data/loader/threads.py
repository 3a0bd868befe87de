"""Making batches on a pool of threads, which lasts for one epoch."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import torch

from clipaug.data.loader.batches import Made, Maker
from clipaug.data.loader.choosing import Setup
from clipaug.data.loader.order import Task
from clipaug.engine.machine import set_thread_share


def on_threads(
    maker: Maker,
    tasks: Iterator[Task],
    setup: Setup,
    prefetch_factor: int,
    timeout: float,
    pin_for: torch.device | None,
) -> Generator[Made]:
    def make(read: Future[Task | None]) -> Made | None:
        if (task := read.result()) is None:
            return None
        if pin_for is None:
            return maker(task)
        with torch.cuda.device(pin_for):  # or pinning would start a context on GPU 0
            return maker(task).pin_memory()

    def submit() -> Future[Made | None]:
        return pool.submit(make, reader.submit(next, tasks, None))

    maker.stop = threading.Event()
    # A stream is read in order by a thread of its own, so that the training loop does not wait.
    reader = ThreadPoolExecutor(1, "clipaug-reader")
    pool = ThreadPoolExecutor(
        setup.num_workers, "clipaug-worker", set_thread_share, (setup.threads_per_worker,)
    )
    is_stuck = False
    try:
        waiting = deque(submit() for _ in range(setup.num_workers * prefetch_factor))
        while True:
            if timeout and (is_stuck := not wait([waiting[0]], timeout).done):
                raise RuntimeError(f"ClipLoader timed out after {timeout:g} seconds.")
            if (made := waiting.popleft().result()) is None:
                return
            waiting.append(submit())
            yield made
            del made
    finally:
        maker.stop.set()
        # The garbage collector may end an epoch from one of its own threads.
        joins = not is_stuck and not threading.current_thread().name.startswith("clipaug-")
        for executor in (reader, pool):
            executor.shutdown(wait=joins, cancel_futures=True)
