"""Checking a loader's arguments, and choosing its workers, threads and split."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, NoReturn

import torch

from clipaug.data.loader.datasets import Kind, Table, is_stream, kind_of, length_of
from clipaug.plan.text import counted
from clipaug.process import cores_of_rank, share_of_cores, shared_memory
from clipaug.runtime.rows import works_clip_by_clip
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Lambda, Transform

WorkerType = Literal["auto", "threads", "processes"]
WORKER_TYPES = ("auto", "threads", "processes")
Count = int | Literal["auto"]
Split = int | Literal["auto"] | None

# Each worker holds its own batches, so memory grows with them.
_MOST_WORKERS = 16
# Drawing and demuxing hold the GIL, which the training loop needs too.
_MOST_THREADS = 4
# Copying this much takes about as long as handing a batch from one thread to another.
_SMALL_BATCH = 1 << 20
# Containers often get 64 MB, which holds less than one batch of clips.
LEAST_SHARED_MEMORY = 1 << 29

# The limit on num_workers, threads_per_worker and split.
_MOST_COUNT = 256

_NOT_FORKED = (
    'processes are not forked here. For workers, pass worker_type="processes", and put the '
    'script\'s work under if __name__ == "__main__"'
)

_CHECK = Arguments("ClipLoader")


class Situation(NamedTuple):
    """The facts about a loader and its machine from which `choose` picks a `Setup`."""

    kind: Kind
    cores: int  # this rank's share
    has_transform: bool = True
    can_split: bool = True
    runs_users_code: bool = False
    to_cpu: bool = True
    batch_bytes: float = float("inf")
    shared_memory: float = float("inf")
    may_start_processes: bool = True  # without being asked for them
    works_clip_by_clip: bool = False  # its pipeline


class Setup(NamedTuple):
    """What a loader runs with, after each "auto" has been resolved.

    Attributes:
        num_workers: Number of workers. With 0, batches are made in the calling thread.
        worker_type: "threads" or "processes".
        threads_per_worker: Number of threads that each worker uses for pixels.
        split: How many steps the workers run. None is all, and "auto" is until a clip is smallest.
        reason: Why these workers were chosen.
    """

    num_workers: int
    worker_type: Literal["threads", "processes"]
    threads_per_worker: int
    split: Split
    reason: str

    def __str__(self) -> str:
        split = "" if self.split is None else f", split={self.split!r}"
        singular = "thread" if self.worker_type == "threads" else "process"
        count = self.num_workers
        workers = counted(count, singular, self.worker_type) if count else "no workers"
        return f"{workers}, threads_per_worker={self.threads_per_worker}{split}: {self.reason}"


def situation_of(
    dataset: Any,
    transform: Any,
    collate_fn: Any,
    device: torch.device | None,
    batch_size: int | None,
    is_batched: bool,
) -> Situation:
    kind, pipeline = kind_of(dataset), as_pipeline(transform)
    has_lambda = any(isinstance(step, Lambda) for step in pipeline._walk()) if pipeline else False
    is_function = transform is not None and pipeline is None
    table = Table.of(dataset)
    return Situation(
        kind,
        cores_of_rank(),
        has_transform=transform is not None,
        can_split=pipeline is not None and collate_fn is None and is_batched,
        runs_users_code=kind in ("stream", "other")
        or has_lambda
        or is_function
        or collate_fn is not None,
        to_cpu=device is None or device.type == "cpu",
        batch_bytes=table.row_bytes * batch_size if table and batch_size else float("inf"),
        shared_memory=shared_memory(),
        works_clip_by_clip=pipeline is not None and works_clip_by_clip(pipeline),
    )


def as_pipeline(transform: Any) -> Transform | None:
    """`transform` if it is a clipaug pipeline, and otherwise None.

    A subclass that overrides `forward` does not count: it may do anything, and takes no seeds.
    """
    is_ours = isinstance(transform, Transform) and type(transform).forward is Transform.forward
    return transform if is_ours else None


def choose(
    situation: Situation,
    num_workers: Count = "auto",
    worker_type: WorkerType = "auto",
    threads_per_worker: Count = "auto",
    split: Split = "auto",
) -> Setup:
    """Resolves each "auto" argument."""
    # A loop that drives a GPU needs a core to itself.
    cores = situation.cores - (not situation.to_cpu and situation.cores > 2)
    count, kind, reason = _default_workers(situation, min(cores, _MOST_WORKERS))
    if worker_type not in ("auto", kind):
        kind, reason = "processes" if kind == "threads" else "threads", "set by worker_type="
        # Each process would yield the whole of a stream that does not shard itself.
        count = 1 if situation.kind == "stream" else count and min(cores, _MOST_WORKERS)
    elif worker_type == "auto" and kind == "processes" and not situation.may_start_processes:
        if not situation.runs_users_code:
            kind, reason = "threads", "processes are not forked here"
        elif num_workers == "auto":  # on a thread, its draws would no longer follow the seed
            count, kind, reason = 0, "threads", _NOT_FORKED
    if num_workers != "auto":
        count, reason = num_workers, "set by num_workers="
    if threads_per_worker == "auto":
        threads_per_worker = share_of_cores(cores, max(count, 1), 1)
    if split == "auto":
        # A split costs an extra pass over uint8. It pays if batches are then smaller to send to
        # another process or a device, or if a batch of full-size decoded clips would else be held.
        is_transferred = not situation.to_cpu or (count > 0 and kind == "processes")
        holds_clips = situation.kind == "stream" or not (
            situation.kind in ("memory", "cache") or situation.works_clip_by_clip
        )
        pays = situation.kind != "device" and (is_transferred or holds_clips)
        split = "auto" if situation.can_split and pays else None
    return Setup(count, kind, threads_per_worker, split, reason)


def _default_workers(
    situation: Situation, cores: int
) -> tuple[int, Literal["threads", "processes"], str]:
    """How many workers to use, of which type, and why."""
    kind, threads = situation.kind, min(cores, _MOST_THREADS)
    if kind == "device":
        return 0, "threads", "the data is on the device already"
    if kind == "stream":
        return threads, "threads", "a stream is read in one place, so that no sample comes twice"
    if kind == "memory" and not situation.runs_users_code:
        if not situation.has_transform and situation.batch_bytes < _SMALL_BATCH:
            return 0, "threads", "small batches are sliced from memory"
        count = 1 if situation.to_cpu or not situation.has_transform else threads
        return count, "threads", "the data is in memory"
    if situation.shared_memory < LEAST_SHARED_MEMORY:
        count = 1 if situation.runs_users_code else cores  # user code may not be thread-safe
        return count, "threads", "there is too little shared memory for processes"
    if situation.runs_users_code:
        return cores, "processes", "the dataset or transform runs Python code of its own"
    if cores > _MOST_THREADS:
        return cores, "processes", f"more than {_MOST_THREADS} threads would wait for the GIL"
    return cores, "threads", "reading and augmenting release the GIL"


def checked_count(name: str, value: Any, least: int) -> Count:
    if isinstance(value, str):
        if value != "auto":
            _CHECK.refuse(name, f'"auto" or an integer from {least} to {_MOST_COUNT}', value)
        return "auto"
    return _CHECK.integer(name, value, least, _MOST_COUNT)


def refuse(problem: str) -> NoReturn:
    raise ValueError(f"ClipLoader: {problem}")


def check_data(dataset: Any, sampler: Any, shuffle: bool) -> None:
    is_path = isinstance(dataset, str | bytes | os.PathLike)
    if is_path or (is_stream(dataset) and not isinstance(dataset, Iterable)):
        allowed = "a dataset such as ca.VideoDataset.from_folder(path), a tensor or an array"
        _CHECK.refuse("dataset", allowed, dataset, TypeError)
    if not (sampler is None or isinstance(sampler, Iterable)):
        _CHECK.refuse("sampler", "an iterable of indices", sampler, TypeError)
    if is_stream(dataset):
        if shuffle or sampler is not None:
            refuse("an iterable dataset sets its own order. Leave out shuffle and sampler.")
    elif sampler is None and length_of(dataset) is None:
        refuse("the dataset has no length. Give it a __len__, or pass a sampler.")
    elif shuffle and sampler is not None:
        refuse("a sampler sets the order. Leave out shuffle.")
