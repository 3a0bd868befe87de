"""Making batches in the background: in a DataLoader's processes, or on a pool of threads."""

from __future__ import annotations

import itertools
import os
import pickle
import re
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from clipaug.compat import stop_workers
from clipaug.data.loader.batches import Batch, Fetcher
from clipaug.data.loader.order import EpochSampler, Place, Task, seed_generators
from clipaug.data.loader.setup import Setup
from clipaug.process import distributed_rank, inherit_rank, set_thread_share

_Result = Future[Batch | None]

# How long the end of an epoch waits for the reader thread, which a stream may be blocking.
_READER_GRACE_SECONDS = 1.0


class Processes:
    """Makes batches in a DataLoader's processes, and keeps persistent ones between epochs.

    `options` are passed to the DataLoader.
    """

    def __init__(self, worker_init_fn: Callable[[int], None] | None, **options: Any) -> None:
        self.worker_init_fn, self.options = worker_init_fn, options
        self._idle: list[tuple[Any, Any]] = []  # a DataLoader and its iterator

    def _loader(
        self, dataset: Any, setup: Setup, pin_memory: bool, **options: Any
    ) -> DataLoader[Any]:
        rank, threads = distributed_rank(), setup.threads_per_worker
        return DataLoader(
            dataset,
            batch_size=None,
            num_workers=setup.num_workers,
            collate_fn=_identity,
            pin_memory=pin_memory,
            worker_init_fn=partial(_start_worker, rank, threads, self.worker_init_fn),
            generator=torch.Generator(),  # so that it does not draw from the global one
            **self.options | options,
        )

    def of_tasks(
        self, fetcher: Fetcher, tasks: Iterator[Task], setup: Setup, pin_for: torch.device | None
    ) -> Generator[Batch]:
        if self._idle and not fetcher.makes_the_same_as(self._idle[0][0].dataset.fetcher):
            self.close()  # the workers hold an outdated copy of the dataset or transform
        if self._idle:
            loader: Any = self._idle.pop()[0]
        else:
            loader = self._loader(
                _TaskDataset(fetcher), setup, bool(pin_for), sampler=_TaskSampler()
            )
        loader.sampler.tasks = tasks
        return self._run(loader, pin_for)

    def of_stream(
        self,
        fetcher: Fetcher,
        epoch_sampler: EpochSampler,
        cursor: Place,
        setup: Setup,
        pin_for: torch.device | None,
    ) -> Generator[Batch]:
        stream = _StreamDataset(
            fetcher, epoch_sampler, Place(cursor.seed, cursor.order_seed, cursor.epoch)
        )
        loader = self._loader(stream, setup, bool(pin_for), persistent_workers=False)
        return self._run(loader, pin_for, skip=cursor.position // epoch_sampler.stride)

    def _run(self, loader: Any, pin_for: torch.device | None, skip: int = 0) -> Generator[Batch]:
        with torch.cuda.device(pin_for) if pin_for else nullcontext():
            batches = iter(loader)
        is_reusable = False
        try:
            yield from itertools.islice(batches, skip, None)
            is_reusable = True
        except GeneratorExit:
            is_reusable = True
            raise
        finally:
            if is_reusable and loader.persistent_workers and not self._idle:
                self._idle.append((loader, batches))
            else:
                stop_workers(batches)

    def close(self) -> None:
        while self._idle:
            stop_workers(self._idle.pop()[1])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}


class _PickledBatch:
    """A batch that the worker pickles itself. It unpickles as a plain `Batch`.

    The queue would pickle it on a thread whose errors are only printed, and the loop would hang.
    """

    def __init__(self, batch: Batch) -> None:
        self.pickled = bytes(ForkingPickler.dumps(batch))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.pickled,)


@contextmanager
def _sendable_errors() -> Iterator[None]:
    """Explains a lack of shared memory, and replaces errors that cannot reach the main process."""
    try:
        yield
    except Exception as error:
        if file := re.search(rf"</(torch_{os.getpid()}_\w+)>", str(error)):
            Path("/dev/shm", file[1]).unlink(missing_ok=True)  # torch leaves the file behind
            raise RuntimeError(
                "ClipLoader: there is too little shared memory for the workers' batches. Give "
                "/dev/shm more (docker run --shm-size=8g), lower num_workers or prefetch_factor, "
                'or pass worker_type="threads", which needs none.'
            ) from error
        if "<locals>" in type(error).__qualname__:  # its class cannot be pickled
            raise RuntimeError(str(error)) from error
        raise


class _TaskDataset(Dataset[_PickledBatch]):
    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher

    def __getitem__(self, task: Task) -> _PickledBatch:
        with _sendable_errors():
            return _PickledBatch(self.fetcher(task))


class _StreamDataset(IterableDataset[_PickledBatch]):
    """Each worker reads its own copy of a stream, as in a DataLoader."""

    def __init__(self, fetcher: Fetcher, epoch_sampler: EpochSampler, cursor: Place) -> None:
        self.fetcher, self.epoch_sampler, self.cursor = fetcher, epoch_sampler, cursor

    def __iter__(self) -> Iterator[_PickledBatch]:
        worker, cursor = get_worker_info(), self.cursor
        assert worker is not None
        tasks = self.epoch_sampler.of_stream(
            self.fetcher.dataset, cursor, worker.id, worker.num_workers
        )
        seed_generators((cursor.seed, cursor.epoch, worker.id, self.epoch_sampler.own_rank, 0))
        with _sendable_errors():
            yield from (_PickledBatch(self.fetcher(task)) for task in tasks)


class _TaskSampler:
    """Lets one DataLoader serve many epochs: `tasks` is replaced before each."""

    tasks: Iterator[Task] = iter(())

    def __iter__(self) -> Iterator[Task]:
        return self.tasks


def _start_worker(
    rank: int, threads: int, worker_init_fn: Callable[[int], None] | None, worker_id: int
) -> None:
    inherit_rank(rank)
    set_thread_share(threads)
    if worker := get_worker_info():  # user code expects its own dataset there, not our wrapper
        wrapper: Any = worker.dataset
        object.__setattr__(worker, "dataset", wrapper.fetcher.dataset)
    if worker_init_fn:
        worker_init_fn(worker_id)


def _identity(batch: Any) -> Any:
    return batch


def on_threads(
    fetcher: Fetcher,
    tasks: Iterator[Task],
    setup: Setup,
    prefetch_factor: int,
    timeout: float,
    pin_for: torch.device | None,
) -> Generator[Batch]:
    """Makes batches on a pool of threads, and yields them in the order of `tasks`."""

    def make(result: _Result, task: Task) -> None:
        with _errors_to(result):
            if pin_for is None:
                return result.set_result(fetcher(task))
            with torch.cuda.device(pin_for):  # pinning would otherwise start a context on GPU 0
                result.set_result(fetcher(task).pin_memory())

    def read() -> None:
        while (result := requests.get()) and not stop.is_set():
            with _errors_to(result):
                if (task := next(tasks, None)) is None:
                    result.set_result(None)
                else:
                    pool.submit(make, result, task)

    def submit() -> _Result:
        result: _Result = Future()
        requests.put(result)
        return result

    fetcher.stop = stop = threading.Event()
    requests: SimpleQueue[_Result | None] = SimpleQueue()
    pool = ThreadPoolExecutor(
        setup.num_workers, "clipaug-worker", set_thread_share, (setup.threads_per_worker,)
    )
    # A stream is read in order by a thread of its own, so that the training loop does not wait.
    # That thread is a daemon, since a stream may block for ever.
    reader = threading.Thread(target=read, name="clipaug-reader", daemon=True)
    reader.start()
    is_stuck = False
    try:
        pending = deque(submit() for _ in range(setup.num_workers * prefetch_factor))
        while True:
            if timeout and (is_stuck := not wait([pending[0]], timeout).done):
                raise RuntimeError(f"ClipLoader timed out after {timeout:g} seconds.")
            if (batch := pending.popleft().result()) is None:
                return
            pending.append(submit())
            yield batch
            del batch
    finally:
        stop.set()
        requests.put(None)
        # The garbage collector may run this on one of our threads, which cannot join itself.
        should_join = not is_stuck and not threading.current_thread().name.startswith("clipaug-")
        pool.shutdown(wait=should_join, cancel_futures=True)
        if should_join:
            reader.join(_READER_GRACE_SECONDS)


@contextmanager
def _errors_to(result: _Result) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        result.set_exception(error)
