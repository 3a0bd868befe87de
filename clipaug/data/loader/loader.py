"""The loader as users see it."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch

from clipaug.data.loader.agreement import checking_order
from clipaug.data.loader.arguments import check_fit, checked_count, situation_of
from clipaug.data.loader.batches import Function
from clipaug.data.loader.choosing import (
    WORKER_TYPES,
    Count,
    Setup,
    Split,
    WorkerType,
    choose,
)
from clipaug.data.loader.datasets import is_stream, length_of
from clipaug.data.loader.devices import checked_device
from clipaug.data.loader.epoch import batches_of
from clipaug.data.loader.order import SHARDS, Cutting, Shard, world_size
from clipaug.data.loader.own_epochs import OwnEpoch
from clipaug.data.loader.processes import Processes
from clipaug.data.loader.progress import LARGEST, Progress
from clipaug.data.loader.waiting import Waiting
from clipaug.engine.keys import drawn_seed
from clipaug.transforms.arguments import Arguments

if TYPE_CHECKING:
    from typing_extensions import Self


class _OwnSampler:
    """What training loops ask of a DataLoader's sampler."""

    def __init__(self, loader: ClipLoader) -> None:
        self._loader, self.set_epoch = loader, loader.set_epoch

    def __len__(self) -> int:
        """How many samples this rank gets."""
        one_by_one = self._loader._cutting()._replace(batch_size=1)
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
        check_fit(self)
        given = None if seed is None else check.integer("seed", seed, -LARGEST, 2 * LARGEST + 1)
        self._progress = Progress(drawn_seed() if given is None else given, given is not None)
        self._epochs: weakref.WeakSet[Generator[Any]] = weakref.WeakSet()

    @property
    def setup(self) -> Setup:
        """The workers, threads and split that it runs with, and why."""
        return choose(situation_of(self), *self._asked)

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
        """Names the next iteration's epoch. Without it, epochs count up from 0."""
        self._progress.set_epoch(epoch)
        self._own_epoch.tell(self._orderer, self.next_epoch, is_named=True)

    def state_dict(self) -> dict[str, Any]:
        """Plain numbers that say which batch comes next. Those made ahead do not count."""
        state = self._progress.state(world_size(), length_of(self.dataset))
        return {**state, "shuffle": self.shuffle}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._progress.load(state, length_of(self.dataset))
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

    def _cutting(self) -> Cutting:
        is_given = self._sampler is not None or is_stream(self.dataset)
        return Cutting.of(self.batch_size, self.drop_last, self._shard, is_given)

    def _length(self) -> int | None:
        return length_of(self.dataset if self._sampler is None else self._sampler)

    def __len__(self) -> int:
        if (length := self._length()) is None:
            raise TypeError("ClipLoader: its dataset or sampler has no length, so it has none.")
        return self._cutting().count(length)

    def __iter__(self) -> Iterator[Any]:
        self._epochs.add(epoch := self._epoch())
        return epoch

    def _epoch(self) -> Generator[Any]:
        started = asked = perf_counter()
        if (named := self._own_epoch.named(self._orderer, self.next_epoch)) is not None:
            self._progress.set_epoch(named)  # as loops that were written for a DataLoader say it
        place, cutting = self._progress.begin(world_size()), self._cutting()
        self._own_epoch.tell(self._orderer, place.epoch, is_named=False)
        length, stride = self._length(), cutting.stride
        count = None if length is None else cutting.count(length, place.position)
        self.waiting = waiting = Waiting()
        shares_order = self.shuffle and cutting.ranks > 1
        agreement = checking_order(place.order_seed) if shares_order else nullcontext()
        with agreement, closing(batches_of(self, cutting, place)) as batches:
            for batch in batches:
                now = perf_counter()
                waiting.batches += 1
                waiting.waited += now - asked
                waiting.first, waiting.elapsed = waiting.first or waiting.waited, now - started
                place.position += stride
                place.finished = waiting.batches == count
                yield batch
                del batch
                asked = perf_counter()
        place.finished, waiting.elapsed = True, asked - started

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
