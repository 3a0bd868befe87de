"""What the loader knows of a dataset, and reading samples from it."""

from __future__ import annotations

import bisect
import reprlib
from collections.abc import Callable, Sequence, Sized
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset, TensorDataset

from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import VideoDataset


def with_sample_context(error: Exception, indices: Sequence[Any]) -> Exception:
    """To be raised from `error`. It has the same class, where that takes a message."""
    where = f"sample {indices[0]!r}"
    if len(indices) > 1:
        where = f"the batch of samples {reprlib.repr(list(indices))}"
    message = f"ClipLoader, at {where}: {error}"
    try:
        twin = type(error)(message)
        if where in str(twin) and not isinstance(twin, StopIteration):  # which would end the epoch
            return twin
    except Exception:
        pass
    return RuntimeError(f"ClipLoader, at {where}: {type(error).__name__}: {error}")


Column = torch.Tensor | np.ndarray


class Table(NamedTuple):
    columns: Sequence[Column]
    is_tuple: bool
    rows: np.ndarray | None = None  # those of a subset

    @classmethod
    def of(cls, dataset: Any) -> Table | None:
        if type(dataset) is Subset and (whole := cls.of(dataset.dataset)):
            return whole._replace(rows=whole._rows(np.asarray(dataset.indices, np.int64)))
        is_tuple = getattr(type(dataset), "__getitem__", None) is TensorDataset.__getitem__
        columns = dataset.tensors if is_tuple else [dataset]
        return cls(columns, is_tuple) if columns and all(map(_is_plain, columns)) else None

    @property
    def is_on_cpu(self) -> bool:
        return all(isinstance(each, np.ndarray) or each.is_cpu for each in self.columns)

    @property
    def has_clips(self) -> bool:
        return any(column.ndim == 5 for column in self.columns)

    @property
    def row_bytes(self) -> int:
        return sum(column.nbytes // max(len(column), 1) for column in self.columns)

    def _rows(self, indices: Any) -> Any:
        if type(indices) is list:
            indices = np.asarray(indices)
        return indices if self.rows is None else self.rows[_key(indices)]

    def batch(self, indices: Any) -> Any:
        """Always a copy, so that changing a batch in place leaves the data alone."""
        rows = self._rows(indices)
        return self._shaped([_gathered(column, rows) for column in self.columns])

    def batch_of_views(self, indices: Any) -> Any:
        """As `batch`, but clips are a list of views, which a pipeline reads where they lie."""
        rows = self._rows(indices)
        return self._shaped(
            [
                [column[row] for row in rows] if column.ndim == 5 else _gathered(column, rows)
                for column in self.columns
            ]
        )

    def _shaped(self, values: list[Any]) -> Any:
        return tuple(values) if self.is_tuple else values[0]


def _is_plain(value: Any) -> bool:
    if type(value) in (np.ndarray, np.memmap):
        return bool(value.ndim and value.dtype.kind in "biufc" and value.dtype.isnative)
    return type(value) is torch.Tensor and value.layout is torch.strided and value.ndim > 0


def _key(rows: Any) -> Any:
    return slice(rows.start, rows.stop, rows.step) if type(rows) is range else rows


def _gathered(column: Column, rows: range | np.ndarray) -> torch.Tensor:
    if isinstance(column, torch.Tensor):
        if not column.is_cpu or column.requires_grad or column.dtype not in _NUMPY_DTYPES:
            return _gathered_by_torch(column, rows)
        column = column.numpy()  # which gathers short rows faster than torch does
    if isinstance(rows, range):
        return torch.from_numpy(np.array(column[_key(rows)], order="C"))
    if column.flags.c_contiguous:  # or else `take` would first copy all of it
        return torch.from_numpy(column.take(rows, axis=0))
    return torch.from_numpy(np.ascontiguousarray(column[rows]))


def _gathered_by_torch(column: torch.Tensor, rows: range | np.ndarray) -> torch.Tensor:
    if isinstance(rows, range):
        return column[_key(rows)].clone(memory_format=torch.contiguous_format)
    return column[torch.from_numpy(rows).to(column.device, non_blocking=True)].contiguous()


_NUMPY_DTYPES = frozenset(
    getattr(torch, name)
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "half", "float", "double")
)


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
