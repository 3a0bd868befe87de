"""What the loader knows of a dataset, and reading one sample of it."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sized
from typing import Any, Literal

from torch.utils.data import ConcatDataset, IterableDataset, Subset

from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import VideoDataset
from clipaug.data.loader.memory import Table

Kind = Literal["device", "memory", "cache", "videos", "stream", "other"]


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__")


def length_of(value: Any) -> int | None:
    try:
        return len(value) if isinstance(value, Sized) else None
    except TypeError:  # a wrapper around something that has no length
        return None


def _parts(dataset: Any) -> list[Any]:
    if type(dataset) is Subset:
        return _parts(dataset.dataset)
    if type(dataset) is ConcatDataset:
        return [part for each in dataset.datasets for part in _parts(each)]
    return [dataset]


def _is_videos(dataset: Any) -> bool:
    return type(dataset).__getitem__ is VideoDataset.__getitem__


def kind_of(dataset: Any) -> Kind:
    """Any but the last two run none of a user's code. No sample is read."""
    if is_stream(dataset):
        return "stream"
    parts = _parts(dataset)
    tables = [table for part in parts if (table := Table.of(part))]
    if len(tables) == len(parts):
        return "memory" if all(table.is_on_cpu for table in tables) else "device"
    if all(_is_videos(part) and part.transform is None for part in parts):
        if all(isinstance(getattr(part.reader, "__self__", 0), DecodedCache) for part in parts):
            return "cache"
        if all(part.reader is None for part in parts):
            return "videos"
    return "other"


def reads_batches(dataset: Any) -> bool:
    return all(getattr(each, "__getitems__", None) for each in (dataset, *_parts(dataset)))


def load(dataset: Any, index: Any, finish: Callable[[Any], Any]) -> Any:
    """`finish(dataset[index])`. If that meets a bad video, a `VideoDataset` may give another."""
    if type(dataset) is Subset:
        return load(dataset.dataset, dataset.indices[index], finish)
    if type(dataset) is ConcatDataset and 0 <= index < len(dataset):
        starts = [0, *dataset.cumulative_sizes]
        part = bisect.bisect_right(starts, index) - 1
        return load(dataset.datasets[part], index - starts[part], finish)
    return dataset._load(index, finish) if _is_videos(dataset) else finish(dataset[index])
