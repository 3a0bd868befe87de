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

from clipaug.data.loader.batches import Batch, Fetcher
from clipaug.data.loader.order import EpochSampler, Place, Task, seed_generators
from clipaug.data.loader.setup import Setup
from clipaug.engine.keys import distributed_rank, inherit_rank
from clipaug.process import set_thread_share


class _PickledBatch:
    """A batch that is pickled already, and arrives unpickled.

    The queue would pickle it on a thread whose errors are only printed, and the loop would hang.
    """

    def __init__(self, made: Batch) -> None:
        self.pickled = bytes(ForkingPickler.dumps(made))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.pickled,)


@contextmanager
def _errors_that_arrive() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if file := re.search(rf"</(torch_{os.getpid()}_\w+)>", str(error)):
            Path("/dev/shm", file[1]).unlink(missing_ok=True)  # torch leaves what it cannot fill
            raise RuntimeError(
                "ClipLoader: there is too little shared memory for the workers' batches. Give "
                "/dev/shm more (docker run --shm-size=8g), lower num_workers or prefetch_factor, "
                'or pass worker_type="threads", which needs none.'
            ) from error
        if "<locals>" in type(error).__qualname__:  # its class cannot be pickled
            raise RuntimeError(str(error)) from error
        raise


class _Batches(Dataset[_PickledBatch]):
    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher

    def __getitem__(self, task: Task) -> _PickledBatch:
        with _errors_that_arrive():
            return _PickledBatch(self.fetcher(task))


class _Streamed(IterableDataset[_PickledBatch]):
    """Each worker reads its own copy of a stream, as in a DataLoader."""

    def __init__(self, fetcher: Fetcher, epoch_sampler: EpochSampler, place: Place) -> None:
        self.fetcher, self.epoch_sampler, self.place = fetcher, epoch_sampler, place

    def __iter__(self) -> Iterator[_PickledBatch]:
        worker, place = get_worker_info(), self.place
        assert worker is not None
        tasks = self.epoch_sampler.of_stream(
            self.fetcher.dataset, place, worker.id, worker.num_workers
        )
        seed_generators((place.seed, place.epoch, worker.id, self.epoch_sampler.own_rank, 0))
        with _errors_that_arrive():
            yield from (_PickledBatch(self.fetcher(task)) for task in tasks)


class _Feed:
    """The sampler of a DataLoader that lasts for many epochs. Tasks carry their epoch with them."""

    tasks: Iterator[Task] = iter(())

    def __iter__(self) -> Iterator[Task]:
        return self.tasks


def _start_worker(rank: int, threads: int, own: Callable[[int], None] | None, number: int) -> None:
    inherit_rank(rank)
    set_thread_share(threads)
    if worker := get_worker_info():  # a user's code looks for its own dataset there
        wrapper: Any = worker.dataset
        object.__setattr__(worker, "dataset", wrapper.fetcher.dataset)
    if own:
        own(number)


def _as_it_is(parcel: Any) -> Any:
    return parcel


def _end(batches: Any) -> None:
    """What deleting a DataLoader's iterator does. A traceback may put that off for long."""
    batches._shutdown_workers()
    batches._task_info.clear()


class Processes:
    """Holds the workers that persist between epochs. `options` are a DataLoader's."""

    def __init__(self, worker_init_fn: Callable[[int], None] | None, **options: Any) -> None:
        self.worker_init_fn, self.options = worker_init_fn, options
        self._idle: list[tuple[Any, Any]] = []  # a DataLoader and its iterator

    def _loader(self, dataset: Any, setup: Setup, pins: bool, **options: Any) -> DataLoader[Any]:
        rank, threads = distributed_rank(), setup.threads_per_worker
        return DataLoader(
            dataset,
            batch_size=None,
            num_workers=setup.num_workers,
            collate_fn=_as_it_is,
            pin_memory=pins,
            worker_init_fn=partial(_start_worker, rank, threads, self.worker_init_fn),
            generator=torch.Generator(),  # or it would draw from the global one
            **self.options | options,
        )

    def of_tasks(
        self, fetcher: Fetcher, tasks: Iterator[Task], setup: Setup, pin_for: torch.device | None
    ) -> Generator[Batch]:
        if self._idle and not fetcher.makes_the_same_as(self._idle[0][0].dataset.fetcher):
            self.close()  # the workers hold copies of what has been replaced
        if self._idle:
            loader: Any = self._idle.pop()[0]
        else:
            loader = self._loader(_Batches(fetcher), setup, bool(pin_for), sampler=_Feed())
        loader.sampler.tasks = tasks
        return self._run(loader, pin_for)

    def of_stream(
        self,
        fetcher: Fetcher,
        epoch_sampler: EpochSampler,
        at: Place,
        setup: Setup,
        pin_for: torch.device | None,
    ) -> Generator[Batch]:
        stream = _Streamed(fetcher, epoch_sampler, Place(at.seed, at.order_seed, at.epoch))
        loader = self._loader(stream, setup, bool(pin_for), persistent_workers=False)
        return self._run(loader, pin_for, skip=at.position // epoch_sampler.stride)

    def _run(self, loader: Any, pin_for: torch.device | None, skip: int = 0) -> Generator[Batch]:
        with torch.cuda.device(pin_for) if pin_for else nullcontext():
            batches = iter(loader)
        is_sound = False
        try:
            yield from itertools.islice(batches, skip, None)
            is_sound = True
        except GeneratorExit:
            is_sound = True
            raise
        finally:
            if is_sound and loader.persistent_workers and not self._idle:
                self._idle.append((loader, batches))
            else:
                _end(batches)

    def close(self) -> None:
        while self._idle:
            _end(self._idle.pop()[1])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}


_Result = Future[Batch | None]
_READER_GRACE_SECONDS = 1.0


@contextmanager
def _reporting_to(result: _Result) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        result.set_exception(error)


def on_threads(
    fetcher: Fetcher,
    tasks: Iterator[Task],
    setup: Setup,
    prefetch_factor: int,
    timeout: float,
    pin_for: torch.device | None,
) -> Generator[Batch]:
    def make(result: _Result, task: Task) -> None:
        with _reporting_to(result):
            if pin_for is None:
                return result.set_result(fetcher(task))
            with torch.cuda.device(pin_for):  # or pinning would start a context on GPU 0
                result.set_result(fetcher(task).pin_memory())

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

    fetcher.stop = stop = threading.Event()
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
