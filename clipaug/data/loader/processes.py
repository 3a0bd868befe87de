"""Making batches in the worker processes of a torch DataLoader."""

from __future__ import annotations

import itertools
import os
import pickle
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from clipaug.data.loader.batches import Made, Maker
from clipaug.data.loader.choosing import Setup
from clipaug.data.loader.order import Cutting, Task
from clipaug.data.loader.progress import Place
from clipaug.data.loader.seeding import seed_generators
from clipaug.engine.keys import distributed_rank, inherit_rank
from clipaug.engine.machine import set_thread_share


class _Parcel:
    """A batch that is pickled already, and arrives unpickled.

    The queue would pickle it on a thread whose errors are only printed, and the loop would hang.
    """

    def __init__(self, made: Made) -> None:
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


class _Batches(Dataset[_Parcel]):
    def __init__(self, maker: Maker) -> None:
        self.maker = maker

    def __getitem__(self, task: Task) -> _Parcel:
        with _errors_that_arrive():
            return _Parcel(self.maker(task))


class _Streamed(IterableDataset[_Parcel]):
    """Each worker reads its own copy of a stream, as in a DataLoader."""

    def __init__(self, maker: Maker, cutting: Cutting, place: Place) -> None:
        self.maker, self.cutting, self.place = maker, cutting, place

    def __iter__(self) -> Iterator[_Parcel]:
        worker, place = get_worker_info(), self.place
        assert worker is not None
        tasks = self.cutting.of_stream(self.maker.dataset, place, worker.id, worker.num_workers)
        seed_generators((place.seed, place.epoch, worker.id, self.cutting.own_rank, 0))
        with _errors_that_arrive():
            yield from (_Parcel(self.maker(task)) for task in tasks)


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
        object.__setattr__(worker, "dataset", wrapper.maker.dataset)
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
        self, maker: Maker, tasks: Iterator[Task], setup: Setup, pin_for: torch.device | None
    ) -> Generator[Made]:
        if self._idle and not maker.makes_the_same_as(self._idle[0][0].dataset.maker):
            self.close()  # the workers hold copies of what has been replaced
        if self._idle:
            loader: Any = self._idle.pop()[0]
        else:
            loader = self._loader(_Batches(maker), setup, bool(pin_for), sampler=_Feed())
        loader.sampler.tasks = tasks
        return self._run(loader, pin_for)

    def of_stream(
        self, maker: Maker, cutting: Cutting, at: Place, setup: Setup, pin_for: torch.device | None
    ) -> Generator[Made]:
        stream = _Streamed(maker, cutting, Place(at.seed, at.order_seed, at.epoch))
        loader = self._loader(stream, setup, bool(pin_for), persistent_workers=False)
        return self._run(loader, pin_for, skip=at.position // cutting.stride)

    def _run(self, loader: Any, pin_for: torch.device | None, skip: int = 0) -> Generator[Made]:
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
