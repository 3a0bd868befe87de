"""Making one batch: reading its samples, augmenting them and collating them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, NamedTuple

from clipaug.data.loader.blame import blamed
from clipaug.data.loader.choosing import Split
from clipaug.data.loader.datasets import load, reads_batches
from clipaug.data.loader.memory import Table
from clipaug.data.loader.order import Task
from clipaug.data.loader.seeding import seed_generators
from clipaug.data.loader.tensors import pinned
from clipaug.engine.call import run_to_tensors
from clipaug.engine.collation import collate
from clipaug.engine.reading import rank_of
from clipaug.engine.samples import unpack
from clipaug.io.errors import ReadError
from clipaug.plan.errors import Refusal
from clipaug.transforms.base import Transform

Function = Callable[[Any], Any]
_Step = Callable[..., Any]  # takes a sample, and seed=


class Made(NamedTuple):
    batch: Any
    unfinished: Sequence[Any] = ()  # the indices of a batch that awaits the pipeline's second half

    def pin_memory(self) -> Made:
        return self._replace(batch=pinned(self.batch))


def as_pipeline(transform: Any) -> Transform | None:
    """A `forward` of its own may do anything, and takes no seeds."""
    is_ours = isinstance(transform, Transform) and type(transform).forward is Transform.forward
    return transform if is_ours else None


def _unchanged(sample: Any, seed: object) -> Any:
    return sample


class Maker:
    """Turns a task into a batch. `seeds_generators` is for where no other thread uses them."""

    def __init__(
        self,
        dataset: Any,
        transform: Function | None,
        collate_fn: Function | None,
        split: Split,
        seeds_generators: bool,
    ) -> None:
        self.dataset, self.transform, self.collate_fn = dataset, transform, collate_fn
        self.load: Callable[[Any, Function], Any] = partial(load, dataset)
        self.table = None if collate_fn else Table.of(dataset)
        self.pipeline = as_pipeline(transform)
        self.is_split, self.seeds_generators = split is not None, seeds_generators
        if self.pipeline:
            self.in_worker, self.on_device = self.pipeline.split("auto" if split is None else split)
        # A pipeline's steps and their arguments may be edited in place, which its text shows.
        self._recipe = transform, collate_fn, split, self.pipeline and repr(self.pipeline)
        self.stop: threading.Event | None = None
        self._holds_images: bool | None = None

    def makes_the_same_as(self, other: Maker) -> bool:
        """As far as can be seen: a dataset or a function may have changed inside."""
        return self.dataset is other.dataset and self._recipe == other._recipe

    def __call__(self, task: Task) -> Made:
        if self.table and self.transform is None:
            return Made(self.table.batch(task.indices))
        if self.transform is None:
            return Made(self._collated(task, _unchanged))
        if self.pipeline is None or self.collate_fn:
            return Made(self._collated(task, self._whole))
        if not self.is_split:
            return self._at_once(task, self.pipeline)
        batch = self._collated(task, self._first_half)
        return Made(batch, () if self._holds_images else task.listed())

    def finish(self, made: Made) -> Any:
        if not made.unfinished:
            return made.batch
        try:
            return self.on_device(made.batch)
        except Exception as error:
            raise blamed(error, made.unfinished) from error

    def _at_once(self, task: Task, pipeline: Transform) -> Made:
        seeds = task.seeds()
        if self.table and self.table.has_clips:
            batch = self.table.batch_of_views(task.indices)
        else:
            batch = self._each(task, _unchanged)
            if self._is_image(batch[0]):
                return Made(self._collated(task._replace(samples=batch), self._whole))
        if self.seeds_generators:
            seed_generators((*seeds[0], len(seeds)))
        try:
            return Made(run_to_tensors(pipeline._pipeline(), batch, seeds))
        except Exception as error:
            # One by one, the sample at fault raises, or its dataset puts another in its place.
            batch = self._collated(task, self._first_half)
            if not isinstance(error, ReadError):
                raise blamed(error, task.listed()) from error
        return Made(batch, task.listed())

    def _whole(self, sample: Any, seed: tuple[int, ...]) -> Any:
        assert self.transform is not None
        return self.pipeline(sample, seed=seed) if self.pipeline else self.transform(sample)

    def _first_half(self, sample: Any, seed: tuple[int, ...]) -> Any:
        if self._is_image(sample):
            return self._whole(sample, seed)
        return self.in_worker(sample, seed=seed)

    def _is_image(self, sample: Any) -> bool:
        """Images go one by one, since a list of them would be read as a clip."""
        if self._holds_images is None and self.pipeline:
            settings = self.pipeline._pipeline()
            try:
                clips = unpack(sample, settings.layout, settings.keys).clips
            except Refusal:  # which the pipeline itself will explain
                return False
            self._holds_images = rank_of(clips[0].value) == 3
        return bool(self._holds_images)

    def _collated(self, task: Task, step: _Step) -> Any:
        samples = self._each(task, step)
        try:
            return (self.collate_fn or collate)(samples)
        except Exception as error:
            raise blamed(error, task.listed()) from error

    def _each(self, task: Task, step: _Step) -> list[Any]:
        indices, seeds, samples, results = task.listed(), task.seeds(), task.samples, []
        if samples is None and reads_batches(self.dataset):
            samples = self._read_together(indices, seeds)
        if samples is not None and step is _unchanged:
            return list(samples)
        for at, (index, seed) in enumerate(zip(indices, seeds, strict=True)):
            if self.stop and self.stop.is_set():
                raise CancelledError
            if self.seeds_generators:
                seed_generators(seed)
            try:
                if samples is None:
                    results.append(self.load(index, partial(step, seed=seed)))
                else:
                    results.append(step(samples[at], seed=seed))
            except Exception as error:
                raise blamed(error, [index]) from error
        return results

    def _read_together(self, indices: list[Any], seeds: list[tuple[int, ...]]) -> Any:
        if self.seeds_generators:
            seed_generators((*seeds[0], -len(seeds)))
        try:
            return self.dataset.__getitems__(indices)
        except Exception as error:
            raise blamed(error, indices) from error
