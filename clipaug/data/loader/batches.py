"""Making a batch: reading its samples, augmenting and collating them, and moving it to a device."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.data.loader.datasets import (
    Table,
    gives_clip_labels,
    is_stream,
    load,
    reads_batches,
    with_sample_context,
)
from clipaug.data.loader.order import EpochSampler, Place, Task, seed_generators
from clipaug.data.loader.setup import Split, as_pipeline
from clipaug.data.loader.streams import StreamReader
from clipaug.io.files import ReadError
from clipaug.plan.errors import InputError
from clipaug.plan.spec import IMAGE_BATCHES
from clipaug.plan.text import counted
from clipaug.runtime.call import Call
from clipaug.runtime.clips import PartialBatch, ndim_of
from clipaug.runtime.rows import RowRunner, works_clip_by_clip
from clipaug.runtime.sample import Sample
from clipaug.runtime.split import InWorker, OnDevice, run_both_halves
from clipaug.runtime.tree import collate, fields_of, with_fields
from clipaug.runtime.validation import as_clip_label
from clipaug.targets.base import Target, tv_tensors, unwrapped
from clipaug.transforms.base import Transform
from clipaug.transforms.buckets import Bucket, fitting_to


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if fields := fields_of(value):
        return with_fields(value, {key: with_leaves(item, change) for key, item in fields.items()})
    return change(value)


def with_tensors(batch: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    def changed(value: Any) -> Any:
        if isinstance(value, Target | PartialBatch):
            return value._map(change)
        if (module := tv_tensors()) and isinstance(value, module.TVTensor):
            return module.wrap(change(unwrapped(value)), like=value)
        return change(value) if isinstance(value, torch.Tensor) else value

    return with_leaves(batch, changed)


def pinned(batch: Any) -> Any:
    def pin(value: Any) -> Any:
        if isinstance(value, Target) and getattr(value.data, "is_cpu", False):
            return value.pin_memory()  # some must be copied first
        return with_tensors(value, lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)

    return with_leaves(batch, pin)


Function = Callable[[Any], Any]
_Step = Callable[..., Any]  # takes a sample, and seed=


class Batch(NamedTuple):
    data: Any
    unfinished: Sequence[Any] = ()  # its samples' indices, if it awaits the pipeline's second half
    call: Future[Call | None] | None = None  # that half, if it is being prepared ahead
    # These are its task's.
    size: int = 0
    counted: int = 0
    stride: int = 0
    bucket: Bucket | None = None

    def pin_memory(self) -> Batch:
        return self._replace(data=pinned(self.data))


def _unchanged(sample: Any, seed: object) -> Any:
    return sample


def _as_tensor(value: Any) -> Any:
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
    return torch.from_numpy(np.array(value, value.dtype.newbyteorder("="))) if is_numbers else value


class Fetcher:
    """Turns a task into a batch.

    With `seeds_generators`, it seeds the global generators for each sample. That is safe only where
    no other thread uses them.
    """

    def __init__(
        self,
        dataset: Any,
        transform: Function | None,
        collate_fn: Function | None,
        split: Split,
        seeds_generators: bool,
        *,
        is_batched: bool = True,
        skips_bad: bool = False,
        filesystem: Any = None,
    ) -> None:
        self.dataset, self.transform, self.collate_fn = dataset, transform, collate_fn
        self.load: Callable[..., Any] = partial(load, dataset)
        self.is_batched = is_batched
        self._gives_views = not is_batched and Table.of(dataset) is not None
        self.table = None if collate_fn or not is_batched else Table.of(dataset)
        self.pipeline = as_pipeline(transform)
        self.is_split, self.seeds_generators = split is not None, seeds_generators
        if self.pipeline:
            at = split if isinstance(split, int) else None
            self.in_worker, self.on_device = (
                InWorker(self.pipeline, at),
                OnDevice(self.pipeline, at),
            )
        settings = self.pipeline._pipeline()._replace(root=None) if self.pipeline else None
        self._gives_plans = bool(settings and settings.with_plan)
        self._takes_images = bool(settings and settings.layout in IMAGE_BATCHES)
        self.stream: StreamReader | None = None
        if is_stream(dataset):
            self.stream = StreamReader(settings, skips_bad, filesystem)
        self._has_clip_labels = gives_clip_labels(dataset)
        self.stop: threading.Event | None = None
        self._holds_images: bool | None = None

    def stream_tasks(self, sampler: EpochSampler, cursor: Place, *worker: int) -> Iterator[Task]:
        assert self.stream
        seed = cursor.order_seed, cursor.epoch, sampler.own_rank, *worker[:1]
        samples = self.stream.samples(self.dataset, seed)
        return sampler.of_stream(samples, cursor, self.stream.skips_bad, *worker)

    def __call__(self, task: Task) -> Batch:
        with fitting_to(task.bucket) if task.bucket else nullcontext():
            data, unfinished, *_ = self._batch(task)
        facts = len(task.indices), task.counted, task.stride, task.bucket
        return Batch(data, unfinished, None, *facts)

    def _batch(self, task: Task) -> Batch:
        if not self.is_batched:
            return Batch(self._load_samples(task, self._alone)[0])
        if self.table and self.transform is None:
            return Batch(self.table.batch(task.indices))
        if self.transform is None:
            return Batch(self._collated(task, _unchanged))
        if self.pipeline is None or self.collate_fn:
            return Batch(self._collated(task, self._whole))
        if not self.is_split:
            if self.table or self.stream or not works_clip_by_clip(self.pipeline):
                return self._at_once(task, self.pipeline)
            if batch := self._row_by_row(task, self.pipeline):
                return batch
        halves = self._collated(task, self._first_half)
        return Batch(halves, () if self._holds_images else task.names())

    def prepare(self, batch: Batch, device: torch.device) -> Call | None:
        """Draw, compile and pack the second half for a batch whose copy may still be under way."""
        # Without the device, asking after graph capture would start up GPU 0.
        with torch.cuda.device(device), fitting_to(batch.bucket):
            return self.on_device._prepared(batch.data) if batch.unfinished else None

    def finish(self, batch: Batch) -> Any:
        if not batch.unfinished:
            return batch.data
        if self._has_clip_labels:
            items = batch.data[0] if self._gives_plans else batch.data
            label = items.get("label") if isinstance(items, dict) else items[1]
            if isinstance(label, torch.Tensor):
                as_clip_label(label)  # collating has lost the mark
        try:
            call = batch.call and batch.call.result()
            with fitting_to(batch.bucket):
                return self.on_device._finish(call) if call else self.on_device(batch.data)
        except Exception as error:
            raise with_sample_context(error, batch.unfinished) from error

    def _row_by_row(self, task: Task, pipeline: Transform) -> Batch | None:
        """None if the results do not stack. The two halves then say why."""
        runner = RowRunner(pipeline, len(task.indices))

        def augment(sample: Any, seed: tuple[int, ...]) -> Any:
            is_apart = not self._takes_images and self._is_image(sample)
            return self._whole(sample, seed) if is_apart else runner.augment(sample, seed)

        batch = self._collated(task, augment, runner.collated)
        return None if batch is None else Batch(batch)

    def _at_once(self, task: Task, pipeline: Transform) -> Batch:
        seeds = task.seeds()
        if self.table and self.table.has_clips:
            batch = self.table.batch_of_views(task.indices)
        else:
            batch = self._load_samples(task, _unchanged)
            if not self._takes_images and self._is_image(batch[0]):
                read = task if self.stream else task._replace(samples=batch)
                return Batch(self._collated(read, self._whole))
        if self.seeds_generators:
            seed_generators((*seeds[0], len(seeds)))
        try:
            return Batch(run_both_halves(pipeline, batch, None, seeds))
        except Exception as error:
            # One by one, the sample at fault raises, or its dataset puts another in its place.
            batch = self._collated(task, self._first_half)
            if not isinstance(error, ReadError):
                raise with_sample_context(error, task.names()) from error
        return Batch(batch, task.names())

    def _alone(self, sample: Any, seed: tuple[int, ...]) -> Any:
        """For an item that is not batched with others. It may be a batch already."""
        if self._gives_views:
            sample = with_tensors(sample, torch.clone)
        if self.pipeline and not self.collate_fn:
            sample = run_both_halves(self.pipeline, sample, seed=seed)
        elif self.transform:
            sample = self._whole(sample, seed)
        return self.collate_fn(sample) if self.collate_fn else with_leaves(sample, _as_tensor)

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
                clips = Sample(sample, settings.layout, settings.keys).clips
            except InputError:  # which the pipeline itself will explain
                return False
            self._holds_images = ndim_of(clips[0].value) == 3
        return bool(self._holds_images)

    def _collated(self, task: Task, step: _Step, join: Function = collate) -> Any:
        samples = self._load_samples(task, step)
        try:
            return (self.collate_fn or join)(samples)
        except Exception as error:
            raise with_sample_context(error, task.names()) from error

    def _load_samples(self, task: Task, step: _Step) -> list[Any]:
        indices, seeds, samples, results = task.listed(), task.seeds(), task.samples, []
        if samples is None and self.is_batched and reads_batches(self.dataset):
            samples = self._read_together(indices, seeds)
        if samples is not None and step is _unchanged and not (self.stream and self.pipeline):
            return list(samples)
        for at, (index, seed) in enumerate(zip(indices, seeds, strict=True)):
            if self.stop and self.stop.is_set():
                raise CancelledError
            if self.seeds_generators:
                seed_generators(seed)
            # Each bad sample of a batch starts at another spare.
            finish, spares = partial(step, seed=seed), (*task.spares[at:], *task.spares[:at])
            try:
                if samples is None:
                    results.append(self.load(index, finish, spares))
                elif self.stream:
                    results.append(self.stream.load(samples[at], spares, finish))
                else:
                    results.append(finish(samples[at]))
            except Exception as error:
                raise with_sample_context(error, [task.names()[at]]) from error
        return self.stream.evened(samples, results) if self.stream and samples else results

    def _read_together(self, indices: list[Any], seeds: list[tuple[int, ...]]) -> Any:
        if self.seeds_generators:
            seed_generators((*seeds[0], -len(seeds)))
        try:
            return self.dataset.__getitems__(indices)
        except Exception as error:
            raise with_sample_context(error, indices) from error


def checked_device(device: Any) -> torch.device | None:
    if device is None:
        return None
    try:
        checked = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f'ClipLoader: device must be one such as "cpu" or "cuda:0", got {device!r}.'
        ) from None
    if checked.type == "cuda" and (checked.index or 0) >= (found := torch.cuda.device_count()):
        raise ValueError(
            f"ClipLoader: device is {device!r}, but torch finds {counted(found, 'GPU')}. "
            "Name one that exists, or leave device out."
        )
    return checked


def moved(batch: Batch, device: torch.device, non_blocking: bool = False) -> Batch:
    data = with_tensors(batch.data, lambda tensor: tensor.to(device, non_blocking=non_blocking))
    return batch._replace(data=data)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process: torch reuses freed memory only on the stream that allocated it."""
    return torch.cuda.Stream(device)


@contextmanager
def preparing(fetcher: Fetcher, device: torch.device) -> Iterator[Callable[[Batch], Batch]]:
    """Gives a function that starts to prepare a batch's second half, on a thread of its own."""
    pool = ThreadPoolExecutor(1, "clipaug-planner")
    try:
        yield lambda batch: batch._replace(call=pool.submit(fetcher.prepare, batch, device))
    finally:
        # The garbage collector may end an epoch from one of its own threads.
        joins = not threading.current_thread().name.startswith("clipaug-")
        pool.shutdown(wait=joins, cancel_futures=True)


def uploaded(
    batches: Iterator[Batch], device: torch.device, prepare: Callable[[Batch], Batch] | None
) -> Iterator[Batch]:
    """Copies each pinned batch on a side stream, and prepares it, while the one before is in use.

    No buffer is reused here. torch's allocators hold pinned memory until its copy is done, and
    device memory until every stream that was recorded for it has passed the point of its release.
    """
    side = _side_stream(device)

    def upload(batch: Batch) -> tuple[Batch, Any]:
        with torch.cuda.stream(side):
            batch, copied = moved(batch, device, non_blocking=True), side.record_event()
        return prepare(batch) if prepare else batch, copied

    def hand_over(batch: Batch, copied: Any) -> Batch:
        consumer = torch.cuda.current_stream(device)
        consumer.wait_event(copied)

        def record(tensor: torch.Tensor) -> torch.Tensor:
            tensor.record_stream(consumer)
            return tensor

        with_tensors(batch.data, record)
        return batch

    uploads = map(upload, batches)
    ahead = next(uploads, None)
    while ahead:
        current = ahead
        try:
            ahead = next(uploads, None)
        except Exception:  # which belongs after the good batch that is waiting
            yield hand_over(*current)
            raise
        yield hand_over(*current)
