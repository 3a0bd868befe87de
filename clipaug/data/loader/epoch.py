"""The path of an epoch's batches from the workers to the device, and the wait for them.

An epoch is a chain of iterators: `order` cuts it into tasks, a `Fetcher` makes each batch, in the
calling thread or in `workers`, and the batch is then moved to its device and finished there.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from clipaug.data.loader.batches import Batch, Fetcher, moved, preparing, uploaded
from clipaug.data.loader.buckets import BucketSampler
from clipaug.data.loader.datasets import length_of
from clipaug.data.loader.order import (
    EpochSampler,
    IndexBatch,
    Place,
    Task,
    kept_generators,
    seed_generators,
    world_size,
)
from clipaug.data.loader.setup import Setup
from clipaug.data.loader.workers import on_threads
from clipaug.plan.text import counted
from clipaug.process import distributed_rank, set_thread_share
from clipaug.runtime.pipeline import drawn_seed

if TYPE_CHECKING:
    from clipaug.data.loader import ClipLoader


@dataclass
class Waiting:
    """How long the training loop has waited for batches in one epoch, so far.

    Times are seconds on the host's clock. A GPU that still had work queued may have been busy while
    the loop waited.

    Attributes:
        batches: How many batches the loop has received.
        waited: The total time that it waited for them.
        first: The part of that time before the first batch, which includes starting workers.
        elapsed: The time since the epoch began.
        samples: How many samples those batches held.
    """

    batches: int = 0
    waited: float = 0.0
    first: float = 0.0  # the part of `waited` before the first batch
    elapsed: float = 0.0
    samples: int = 0

    @property
    def share(self) -> float:
        """The share of the epoch's time that was spent waiting, from 0 to 1."""
        return self.waited / self.elapsed if self.elapsed else 0.0

    def __str__(self) -> str:
        batches = counted(self.batches, "batch", "batches")
        return (
            f"waited {self.waited:.2f} s of {self.elapsed:.2f} s ({self.share:.0%}) for "
            f"{batches}, {self.first:.2f} s of it for the first"
        )


def batches_of(loader: ClipLoader, epoch_sampler: EpochSampler, cursor: Place) -> Generator[Batch]:
    situation, setup, device = loader._situation(), loader.setup, loader.device
    if device and device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    pin_for = device if device and device.type == "cuda" and situation.kind != "device" else None
    shares_generators = setup.num_workers > 0 and setup.worker_type == "threads"
    if situation.runs_users_code and shares_generators and world_size() > 1:
        # Threads cannot have generators of their own, and ranks are often seeded alike.
        seed_generators((drawn_seed(), distributed_rank()))
    seeds = situation.runs_users_code and not shares_generators
    fetcher = loader._fetcher(setup.split, seeds)

    def finish(batch: Batch) -> Batch:
        return Batch(fetcher.finish(batch), (), None, batch.size, batch.counted, batch.stride)

    with closing(_fetched(loader, fetcher, epoch_sampler, cursor, setup, pin_for)) as batches:
        if pin_for:
            with preparing(fetcher, pin_for) if setup.num_workers else nullcontext() as prepare:
                yield from map(finish, uploaded(batches, pin_for, prepare))
        elif device and (device.type != "cpu" or situation.kind == "device"):
            yield from (finish(moved(batch, device)) for batch in batches)
        elif loader.pin_memory and situation.kind != "device" and torch.cuda.is_available():
            yield from map(Batch.pin_memory, map(finish, batches))
        else:
            yield from map(finish, batches)


def _fetched(
    loader: ClipLoader,
    fetcher: Fetcher,
    epoch_sampler: EpochSampler,
    cursor: Place,
    setup: Setup,
    pin_for: torch.device | None,
) -> Generator[Batch]:
    uses_processes = setup.num_workers and setup.worker_type == "processes"
    if fetcher.stream and uses_processes:
        return loader._processes.of_stream(fetcher, epoch_sampler, cursor, setup, pin_for)
    if fetcher.stream:
        tasks = fetcher.stream_tasks(epoch_sampler, cursor)
    else:
        tasks = tasks_of(loader, epoch_sampler, cursor)
    if uses_processes:
        return loader._processes.of_tasks(fetcher, tasks, setup, pin_for)
    if setup.num_workers:
        return on_threads(fetcher, tasks, setup, loader.prefetch_factor, loader.timeout, pin_for)
    return _in_this_thread(
        fetcher, tasks, (cursor.seed, cursor.epoch, epoch_sampler.own_rank), setup, pin_for
    )


def tasks_of(loader: ClipLoader, epoch_sampler: EpochSampler, cursor: Place) -> Iterator[Task]:
    """For a map-style dataset."""
    if isinstance(sampler := loader._batch_sampler, BucketSampler):
        given = cursor.order_seed, cursor.epoch, epoch_sampler.ranks, cursor.position
        return epoch_sampler.of_batches(sampler._batches(*given), cursor, counts_samples=True)
    if sampler is not None:
        # Those written by hand often shuffle each group only when they reach it.
        lists = map(_index_batch, _lazily(sampler))
        batches = epoch_sampler.started(lists, cursor, length_of(sampler) or 1)
        return epoch_sampler.of_batches(batches, cursor)
    if loader._sampler is not None:
        return epoch_sampler.of_sampler(loader._sampler, cursor)
    return epoch_sampler.of_range(len(loader.dataset), loader.shuffle, cursor)


def _lazily(sampler: Iterable[Any]) -> Iterator[Any]:
    """Even `iter` waits for the first item, since a sampler may draw there."""
    yield from sampler


def _index_batch(indices: Any) -> IndexBatch:
    if not isinstance(indices, Iterable) or getattr(indices, "ndim", 1) != 1:
        raise TypeError(f"ClipLoader: batch_sampler must give lists of indices, got {indices!r}.")
    return IndexBatch(list(indices))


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


def with_end(batches: Iterator[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Each batch, and whether it is the last. Only the next one can tell that."""
    ahead = next(batches, None)
    while batch := ahead:
        yield batch, (ahead := next(batches, None)) is None
