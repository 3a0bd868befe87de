"""Where the time of a clip goes, measured in the calling thread."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler
from time import perf_counter
from typing import Any

import torch

from clipaug.data.loader.batches import Maker
from clipaug.data.loader.datasets import is_stream, load
from clipaug.data.loader.devices import moved
from clipaug.data.loader.loader import ClipLoader
from clipaug.data.loader.order import Task, permutation
from clipaug.data.loader.tensors import with_leaves
from clipaug.engine.machine import set_thread_share
from clipaug.io.lazy import LazyClip, SubClip
from clipaug.plan.stage import Region


def settle(device: torch.device | None) -> None:
    if device and device.type != "cpu" and torch.accelerator.is_available():
        torch.accelerator.synchronize(device)


class _Clock:
    def __init__(self, device: torch.device | None) -> None:
        self.seconds = dict.fromkeys(("read", "decode", "augment", "transfer"), 0.0)
        self.device = device

    @contextmanager
    def during(self, phase: str) -> Iterator[None]:
        """What an inner phase takes is left out."""
        start, inner = perf_counter(), sum(self.seconds.values())
        yield
        settle(self.device)
        self.seconds[phase] += perf_counter() - start - (sum(self.seconds.values()) - inner)


class _TimedClip(SubClip):
    def __init__(self, clip: LazyClip, clock: _Clock) -> None:
        super().__init__(clip, range(len(clip)))
        self._clock = clock

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[Any]:
        with self._clock.during("decode"):
            return super()._decode(frames, region)


def _time_batch(loader: ClipLoader, maker: Maker, task: Task, clock: _Clock) -> None:
    setup, device = loader.setup, loader.device
    with clock.during("augment"):
        made = maker(task)
    with clock.during("transfer"):
        if setup.num_workers and setup.worker_type == "processes":
            made = pickle.loads(ForkingPickler.dumps(made))
        if device:
            made = moved(made.pin_memory() if device.type == "cuda" else made, device)
    with clock.during("augment"):
        maker.finish(made)


class _TimedDataset:
    def __init__(self, dataset: Any, clock: _Clock) -> None:
        self.dataset, self.clock = dataset, clock
        self.stream = iter(dataset) if is_stream(dataset) else None

    def _timed(self, value: Any) -> Any:
        return _TimedClip(value, self.clock) if isinstance(value, LazyClip) else value

    def _load(self, index: Any, finish: Any) -> Any:
        def augment(sample: Any) -> Any:
            sample = with_leaves(sample, self._timed)
            with self.clock.during("augment"):
                return finish(sample)

        with self.clock.during("read"):
            if self.stream is None:
                return load(self.dataset, index, augment)
            if (sample := next(self.stream, self)) is self:
                self.stream = iter(self.dataset)
                sample = next(self.stream)
            return augment(sample)


def _indices(loader: ClipLoader) -> Iterator[Any]:
    if is_stream(loader.dataset):
        return itertools.count()
    if loader._sampler is not None:
        return itertools.cycle(loader._sampler)
    return map(int, itertools.cycle(permutation(len(loader.dataset), 0, 0)))


def seconds_per_clip(loader: ClipLoader, seconds: float) -> dict[str, float]:
    clock, indices, count = _Clock(loader.device), _indices(loader), 0
    split = loader.setup.split
    maker = Maker(loader.dataset, loader.transform, loader.collate_fn, split, False)
    is_sliced = maker.table and loader.transform is None
    maker.load = _TimedDataset(loader.dataset, clock)._load
    before, start = set_thread_share(1), perf_counter()
    try:
        while not count or perf_counter() - start < seconds:
            task = Task(0, count, [*itertools.islice(indices, loader.batch_size)])
            _time_batch(loader, maker, task, clock)
            count += loader.batch_size
    finally:
        set_thread_share(before)
    if is_sliced:  # which is all reading
        clock.seconds.update(read=clock.seconds["augment"], augment=0.0)
    return {phase: total / count for phase, total in clock.seconds.items()}
