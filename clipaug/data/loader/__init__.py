"""`ClipLoader`, and the path of an epoch's batches from the workers to the device.

An epoch is a chain of iterators: `order` cuts it into tasks, a `Fetcher` makes each batch, in the
calling thread or in `workers`, and the batch is then moved to its device and finished there.
"""

from __future__ import annotations

import copy
import itertools
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import BatchSampler, DistributedSampler

from clipaug.data.loader.batches import (
    Batch,
    Fetcher,
    Function,
    checked_device,
    moved,
    pinned,
    preparing,
    uploaded,
)
from clipaug.data.loader.datasets import is_stream, length_of
from clipaug.data.loader.order import (
    LARGEST,
    SHARDS,
    EpochSampler,
    OwnEpoch,
    Place,
    Progress,
    Shard,
    Task,
    checking_order,
    kept_generators,
    seed_generators,
    world_size,
)
from clipaug.data.loader.setup import (
    WORKER_TYPES,
    Count,
    Setup,
    Situation,
    Split,
    WorkerType,
    as_pipeline,
    check_data,
    checked_count,
    choose,
    refuse,
    situation_of,
)
from clipaug.data.loader.workers import Processes, on_threads
from clipaug.plan.text import counted
from clipaug.process import distributed_rank, set_thread_share
from clipaug.runtime.pipeline import drawn_seed
from clipaug.transforms.arguments import Arguments

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass
class Waiting:
    """Of one epoch, so far. Times are seconds on the host's clock."""

    batches: int = 0
    waited: float = 0.0
    first: float = 0.0  # the part of `waited` before the first batch
    elapsed: float = 0.0

    @property
    def share(self) -> float:
        return self.waited / self.elapsed if self.elapsed else 0.0

    def __str__(self) -> str:
        batches = counted(self.batches, "batch", "batches")
        return (
            f"waited {self.waited:.2f} s of {self.elapsed:.2f} s ({self.share:.0%}) for "
            f"{batches}, {self.first:.2f} s of it for the first"
        )


class _OwnSampler:
    """What training loops ask of a DataLoader's sampler."""

    def __init__(self, loader: ClipLoader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        """As a sampler's, it reaches an iterator that has not begun. Lightning resumes that way."""
        self._loader._name_epoch(epoch)

    def __len__(self) -> int:
        """How many samples this rank gets."""
        one_by_one = self._loader._epoch_sampler()._replace(batch_size=1)
        return one_by_one.count(len(self._loader.dataset))


class ClipLoader:
    """Augmented batches of a dataset, made in the background. Iterate it like a DataLoader.

    Args:
        dataset: A map-style or iterable dataset, a tensor, an array or a memory map.
        transform: A pipeline, or any function of one sample.
        num_workers: 0 runs everything in the calling thread.
        worker_type: "threads" or "processes". See `setup` for what "auto" chose.
        threads_per_worker: How many threads each worker's kernels use.
        device: Where batches arrive. By default they stay where the data is.
        split: How many of the pipeline's steps run in the workers, or None for all. With "auto"
            they stop where a clip has the fewest bytes, if that saves anything.
        seed: Of the order and of every draw. By default it is drawn from torch's generator.
        shard: How ranks share an epoch: "pad" to equal lengths, "exact" with each sample once, or
            "off". "auto" pads, but takes a sampler or a stream to be this rank's own.

    The other arguments are those of a DataLoader.
    """

    # How often it was sent to another epoch or state. Iterators made before that do not follow.
    _jumps = 0

    def __init__(
        self,
        dataset: Any,
        transform: Function | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        sampler: Iterable[Any] | None = None,
        drop_last: bool = False,
        num_workers: Count = "auto",
        worker_type: WorkerType = "auto",
        threads_per_worker: Count = "auto",
        device: torch.device | str | int | None = None,
        split: Split = "auto",
        seed: int | None = None,
        shard: Shard = "auto",
        collate_fn: Function | None = None,
        pin_memory: bool = False,
        prefetch_factor: int | None = 2,
        persistent_workers: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
    ) -> None:
        check = Arguments("ClipLoader")
        self.dataset, self.transform, self.collate_fn = dataset, transform, collate_fn
        self.batch_size = check.integer("batch_size", batch_size, most=LARGEST)
        self.shuffle = check.flag("shuffle", shuffle)
        self.drop_last = check.flag("drop_last", drop_last)
        self.pin_memory = check.flag("pin_memory", pin_memory)
        ahead = 2 if prefetch_factor is None else prefetch_factor
        self.prefetch_factor = check.integer("prefetch_factor", ahead, most=1024)
        self.timeout = check.number("timeout", timeout, 0)
        self.device = checked_device(device)
        self.waiting = Waiting()
        self._sampler, self._own_epoch = sampler, OwnEpoch(sampler is not None)
        self._shard = check.one_of("shard", shard, SHARDS)
        check.one_of("worker_type", worker_type, WORKER_TYPES)
        self._asked = (
            checked_count("num_workers", num_workers, 0),
            "processes" if worker_init_fn and worker_type == "auto" else worker_type,
            checked_count("threads_per_worker", threads_per_worker, 1),
            None if split is None else checked_count("split", split, 0),
        )
        self._processes = Processes(
            worker_init_fn,
            prefetch_factor=self.prefetch_factor,
            persistent_workers=check.flag("persistent_workers", persistent_workers),
            timeout=self.timeout,
            multiprocessing_context=multiprocessing_context,
        )
        self._check_arguments()
        given = None if seed is None else check.integer("seed", seed, -LARGEST, 2 * LARGEST + 1)
        self._progress = Progress(drawn_seed() if given is None else given, given is not None)
        self._epochs: weakref.WeakSet[Generator[Any]] = weakref.WeakSet()

    def _check_arguments(self) -> None:
        check_data(self.dataset, self._sampler, self.shuffle)
        if isinstance(self._sampler, BatchSampler):
            refuse("sampler gives single indices. Pass the BatchSampler's own, and batch_size.")
        if isinstance(self._sampler, DistributedSampler) and self._shard in ("pad", "exact"):
            refuse("a DistributedSampler gives this rank's share already. Leave out it or shard.")
        check, init = Arguments("ClipLoader"), self._processes.worker_init_fn
        functions = {"transform": self.transform, "collate_fn": self.collate_fn}
        for name, function in (*functions.items(), ("worker_init_fn", init)):
            if isinstance(function, type) and name == "transform":
                check.refuse(
                    name, f"an instance, as in {function.__name__}(...)", function, TypeError
                )
            if not (function is None or callable(function)):
                check.refuse(name, "callable, such as a ca.Compose of steps", function, TypeError)
        situation, setup = self._situation(), self.setup
        if isinstance(setup.split, int):
            if not ((pipeline := as_pipeline(self.transform)) and situation.can_split):
                refuse("split needs a clipaug pipeline as the transform, and no collate_fn.")
            pipeline.split(setup.split)
        if situation.kind == "device" and setup.num_workers:
            refuse("data on a GPU is read in the calling thread. Leave out num_workers.")
        if init and setup.num_workers and setup.worker_type == "threads":
            refuse(
                'worker_init_fn is for processes. Leave it out, or pass worker_type="processes".'
            )

    def _situation(self) -> Situation:
        situation = situation_of(
            self.dataset, self.transform, self.collate_fn, self.device, self.batch_size
        )
        return situation._replace(may_start_processes=self._processes.are_safe_to_start)

    @property
    def setup(self) -> Setup:
        """The workers, threads and split that it runs with, and why."""
        return choose(self._situation(), *self._asked)

    @property
    def num_workers(self) -> int:
        return self.setup.num_workers

    @property
    def seed(self) -> int:
        return self._progress.seed

    @property
    def next_epoch(self) -> int:
        """The epoch that the next iteration runs, or resumes."""
        return self._progress.next_epoch

    @property
    def sampler(self) -> Any:
        """The one that was given, or else a stand-in for `loader.sampler.set_epoch(epoch)`."""
        return _OwnSampler(self) if self._sampler is None else self._sampler

    def set_epoch(self, epoch: int) -> None:
        """Names the epoch of the next iterator that is made. Without it, epochs count up from 0."""
        before = self.next_epoch
        self._name_epoch(epoch)
        self._jumps += self.next_epoch != before

    def _name_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(epoch)
        self._own_epoch.tell(self._orderer, self.next_epoch, is_named=True)

    def state_dict(self) -> dict[str, Any]:
        """Plain numbers that say which batch comes next. Those made ahead do not count."""
        state = self._progress.state(world_size(), length_of(self.dataset))
        return {**state, "shuffle": self.shuffle}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iterator that is made go on from `state`, which `state_dict` gave."""
        self._progress.load(state, length_of(self.dataset))
        self._jumps += 1
        is_reordered = state.get("shuffle", self.shuffle) != self.shuffle
        is_reordered |= getattr(self._sampler, "generator", None) is not None
        if is_reordered and state["position"] and not state["finished"]:
            warnings.warn(
                "ClipLoader: the rest of this epoch may repeat and miss samples, since shuffle has "
                "changed or the sampler has a generator of its own. Leave that out, or start an "
                "epoch with set_epoch().",
                stacklevel=2,
            )
        self._own_epoch.resume(self._orderer, self.next_epoch)

    @property
    def _orderer(self) -> Any:
        """What sets the order, unless the loader does."""
        return self.dataset if is_stream(self.dataset) else self._sampler

    def _epoch_sampler(self) -> EpochSampler:
        is_given = self._sampler is not None or is_stream(self.dataset)
        return EpochSampler.of(self.batch_size, self.drop_last, self._shard, is_given)

    def _length(self) -> int | None:
        return length_of(self.dataset if self._sampler is None else self._sampler)

    def __len__(self) -> int:
        if (length := self._length()) is None:
            raise TypeError("ClipLoader: its dataset or sampler has no length, so it has none.")
        return self._epoch_sampler().count(length)

    def __iter__(self) -> Iterator[Any]:
        epoch = self._epoch(copy.copy(self), self._progress.next_cursor(world_size()))
        self._epochs.add(epoch)
        return epoch

    def _begin(self, settings: ClipLoader, planned: Place) -> Place:
        """Takes an epoch only now, so that an iterator that is never used skips none."""
        orderer = settings._orderer
        if (named := self._own_epoch.named(orderer, self.next_epoch)) is not None:
            self._progress.set_epoch(named)  # as loops that were written for a DataLoader say it
        if settings._jumps != self._jumps:
            self._own_epoch.go_back(orderer, planned.epoch)
            return planned
        cursor = self._progress.begin(world_size())
        self._own_epoch.tell(orderer, cursor.epoch, is_named=False)
        return cursor

    def _epoch(self, settings: ClipLoader, planned: Place) -> Generator[Any]:
        """`settings` and `planned` are the loader and its place as they were at `iter`."""
        started = asked = perf_counter()
        cursor, epoch_sampler = self._begin(settings, planned), settings._epoch_sampler()
        length, stride = settings._length(), epoch_sampler.stride
        count = None if length is None else epoch_sampler.count(length, cursor.position)
        self.waiting = waiting = Waiting()
        shares_order = settings.shuffle and epoch_sampler.ranks > 1
        agreement = checking_order(cursor.order_seed) if shares_order else nullcontext()
        with agreement, closing(_batches_of(settings, epoch_sampler, cursor)) as batches:
            for batch in batches:
                now = perf_counter()
                waiting.batches += 1
                waiting.waited += now - asked
                waiting.first, waiting.elapsed = waiting.first or waiting.waited, now - started
                cursor.position += stride
                cursor.finished = waiting.batches == count
                yield batch
                del batch
                asked = perf_counter()
        cursor.finished, waiting.elapsed = True, asked - started

    def close(self) -> None:
        """Ends every epoch that is under way, and persistent workers. It can be iterated again."""
        for epoch in list(self._epochs):
            epoch.close()
        self._processes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_epochs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _epochs=weakref.WeakSet())

    def __repr__(self) -> str:
        return f"<ClipLoader of batches of {self.batch_size}, with {self.setup}>"


def _batches_of(loader: ClipLoader, epoch_sampler: EpochSampler, cursor: Place) -> Generator[Any]:
    situation, setup, device = loader._situation(), loader.setup, loader.device
    if device and device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    pin_for = device if device and device.type == "cuda" and situation.kind != "device" else None
    shares_generators = setup.num_workers > 0 and setup.worker_type == "threads"
    if situation.runs_users_code and shares_generators and world_size() > 1:
        # Threads cannot have generators of their own, and ranks are often seeded alike.
        seed_generators((drawn_seed(), distributed_rank()))
    seeds = situation.runs_users_code and not shares_generators
    fetcher = Fetcher(loader.dataset, loader.transform, loader.collate_fn, setup.split, seeds)

    with closing(_fetched(loader, fetcher, epoch_sampler, cursor, setup, pin_for)) as batches:
        if pin_for:
            with preparing(fetcher, pin_for) if setup.num_workers else nullcontext() as prepare:
                yield from map(fetcher.finish, uploaded(batches, pin_for, prepare))
        elif device and (device.type != "cpu" or situation.kind == "device"):
            yield from (fetcher.finish(moved(batch, device)) for batch in batches)
        elif loader.pin_memory and situation.kind != "device" and torch.cuda.is_available():
            yield from map(pinned, map(fetcher.finish, batches))
        else:
            yield from map(fetcher.finish, batches)


def _fetched(
    loader: ClipLoader,
    fetcher: Fetcher,
    epoch_sampler: EpochSampler,
    cursor: Place,
    setup: Setup,
    pin_for: torch.device | None,
) -> Generator[Batch]:
    dataset, uses_processes = loader.dataset, setup.num_workers and setup.worker_type == "processes"
    if is_stream(dataset):
        if uses_processes:
            return loader._processes.of_stream(fetcher, epoch_sampler, cursor, setup, pin_for)
        tasks = epoch_sampler.of_stream(dataset, cursor)
    elif loader._sampler is None:
        tasks = epoch_sampler.of_range(len(dataset), loader.shuffle, cursor)
    else:
        tasks = epoch_sampler.of_sampler(loader._sampler, cursor)
    if uses_processes:
        return loader._processes.of_tasks(fetcher, tasks, setup, pin_for)
    if setup.num_workers:
        return on_threads(fetcher, tasks, setup, loader.prefetch_factor, loader.timeout, pin_for)
    return _in_this_thread(
        fetcher, tasks, (cursor.seed, cursor.epoch, epoch_sampler.own_rank), setup, pin_for
    )


def _in_this_thread(
    fetcher: Fetcher,
    tasks: Iterator[Task],
    seed: tuple[int, ...],
    setup: Setup,
    pin_for: torch.device | None,
) -> Generator[Batch]:
    for number in itertools.count():
        before = set_thread_share(setup.threads_per_worker)
        try:
            with kept_generators() if fetcher.seeds_generators else nullcontext():
                if fetcher.seeds_generators:  # for what a stream draws while it is read
                    seed_generators((*seed, number, 0))
                if (task := next(tasks, None)) is None:
                    return
                batch = fetcher(task)
        finally:
            set_thread_share(before)
        yield batch.pin_memory() if pin_for else batch
