"""Making batches on a pool of threads, which lasts for one epoch."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from queue import SimpleQueue

import torch

from clipaug.data.loader.batches import Made, Maker
from clipaug.data.loader.choosing import Setup
from clipaug.data.loader.order import Task
from clipaug.engine.machine import set_thread_share

_Result = Future[Made | None]
_READER_GRACE_SECONDS = 1.0


@contextmanager
def _reporting_to(result: _Result) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        result.set_exception(error)


def on_threads(
    maker: Maker,
    tasks: Iterator[Task],
    setup: Setup,
    prefetch_factor: int,
    timeout: float,
    pin_for: torch.device | None,
) -> Generator[Made]:
    def make(result: _Result, task: Task) -> None:
        with _reporting_to(result):
            if pin_for is None:
                return result.set_result(maker(task))
            with torch.cuda.device(pin_for):  # or pinning would start a context on GPU 0
                result.set_result(maker(task).pin_memory())

    def read() -> None:
        while (result := asked.get()) and not stop.is_set():
            with _reporting_to(result):
                if (task := next(tasks, None)) is None:
                    result.set_result(None)
                else:
                    pool.submit(make, result, task)

    def submit() -> _Result:
        result: _Result = Future()
        asked.put(result)
        return result

    maker.stop = stop = threading.Event()
    asked: SimpleQueue[_Result | None] = SimpleQueue()
    pool = ThreadPoolExecutor(
        setup.num_workers, "clipaug-worker", set_thread_share, (setup.threads_per_worker,)
    )
    # A stream is read in order by a thread of its own, so that the training loop does not wait.
    # It may wait for data for ever, which must not keep the process from ending.
    reader = threading.Thread(target=read, name="clipaug-reader", daemon=True)
    reader.start()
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
        stop.set()
        asked.put(None)
        # The garbage collector may end an epoch from one of its own threads.
        joins = not is_stuck and not threading.current_thread().name.startswith("clipaug-")
        pool.shutdown(wait=joins, cancel_futures=True)
        if joins:
            reader.join(_READER_GRACE_SECONDS)
