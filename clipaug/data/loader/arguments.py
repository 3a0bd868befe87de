"""Whether a loader's arguments fit together, and what they amount to."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from torch.utils.data import BatchSampler, DistributedSampler

from clipaug.data.loader.batches import as_pipeline
from clipaug.data.loader.choosing import Count, Situation
from clipaug.data.loader.datasets import is_stream, kind_of, length_of
from clipaug.data.loader.memory import Table
from clipaug.engine.machine import cores_of_rank, shared_memory
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.callables import Lambda

if TYPE_CHECKING:
    from clipaug.data.loader.loader import ClipLoader

_CHECK = Arguments("ClipLoader")
_MOST = 256


def checked_count(name: str, value: Any, least: int) -> Count:
    if isinstance(value, str):
        if value != "auto":
            _CHECK.refuse(name, f'"auto" or an integer from {least} to {_MOST}', value)
        return "auto"
    return _CHECK.integer(name, value, least, _MOST)


def situation_of(loader: ClipLoader) -> Situation:
    kind, pipeline = kind_of(loader.dataset), as_pipeline(loader.transform)
    calls = any(isinstance(step, Lambda) for step in pipeline._walk()) if pipeline else False
    is_function = loader.transform is not None and pipeline is None
    table = Table.of(loader.dataset)
    return Situation(
        kind,
        cores_of_rank(),
        has_transform=loader.transform is not None,
        can_split=pipeline is not None and loader.collate_fn is None,
        runs_users_code=kind in ("stream", "other")
        or calls
        or is_function
        or loader.collate_fn is not None,
        to_cpu=loader.device is None or loader.device.type == "cpu",
        batch_bytes=table.row_bytes * loader.batch_size if table else float("inf"),
        shared_memory=shared_memory(),
    )


def _refuse(problem: str) -> NoReturn:
    raise ValueError(f"ClipLoader: {problem}")


def _check_data(dataset: Any, sampler: Any, shuffle: bool) -> None:
    is_path = isinstance(dataset, str | bytes | os.PathLike)
    if is_path or (is_stream(dataset) and not isinstance(dataset, Iterable)):
        allowed = "a dataset such as ca.VideoDataset.from_folder(path), a tensor or an array"
        _CHECK.refuse("dataset", allowed, dataset, TypeError)
    if not (sampler is None or isinstance(sampler, Iterable)):
        _CHECK.refuse("sampler", "an iterable of indices", sampler, TypeError)
    if is_stream(dataset):
        if shuffle or sampler is not None:
            _refuse("an iterable dataset sets its own order. Leave out shuffle and sampler.")
    elif sampler is None and length_of(dataset) is None:
        _refuse("the dataset has no length. Give it a __len__, or pass a sampler.")
    elif shuffle and sampler is not None:
        _refuse("a sampler sets the order. Leave out shuffle.")


def check_fit(loader: ClipLoader) -> None:
    _check_data(loader.dataset, loader._sampler, loader.shuffle)
    if isinstance(loader._sampler, BatchSampler):
        _refuse("sampler gives single indices. Pass the BatchSampler's own, and batch_size.")
    if isinstance(loader._sampler, DistributedSampler) and loader._shard in ("pad", "exact"):
        _refuse("a DistributedSampler gives this rank's share already. Leave out it or shard.")
    init = loader._processes.worker_init_fn
    functions = {"transform": loader.transform, "collate_fn": loader.collate_fn}
    for name, function in (*functions.items(), ("worker_init_fn", init)):
        if isinstance(function, type) and name == "transform":
            _CHECK.refuse(name, f"an instance, as in {function.__name__}(...)", function, TypeError)
        if not (function is None or callable(function)):
            _CHECK.refuse(name, "callable, such as a ca.Compose of steps", function, TypeError)
    situation, setup = situation_of(loader), loader.setup
    if isinstance(setup.split, int):
        if not ((pipeline := as_pipeline(loader.transform)) and situation.can_split):
            _refuse("split needs a clipaug pipeline as the transform, and no collate_fn.")
        pipeline.split(setup.split)
    if situation.kind == "device" and setup.num_workers:
        _refuse("data on a GPU is read in the calling thread. Leave out num_workers.")
    if init and setup.num_workers and setup.worker_type == "threads":
        _refuse('worker_init_fn is for processes. Leave it out, or pass worker_type="processes".')
