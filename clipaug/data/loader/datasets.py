"""Classifying a dataset for the loader, and reading samples or whole batches from it."""

from __future__ import annotations

import bisect
import reprlib
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset, TensorDataset

from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import is_video_dataset
from clipaug.data.items import is_our_reader
from clipaug.data.skipping import Skipped

Kind = Literal["device", "memory", "cache", "videos", "stream", "other"]
_Column = torch.Tensor | np.ndarray

_SHORT = reprlib.Repr()
_SHORT.maxother = 200  # room for a sample's key

_NUMPY_DTYPES = frozenset(
    getattr(torch, name)
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "half", "float", "double")
)


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__")


def length_of(value: Any) -> int | None:
    try:
        return len(value) if isinstance(value, Sized) else None
    except TypeError:  # a wrapper around something that has no length
        return None


def _leaf_datasets(dataset: Any) -> list[Any]:
    """The datasets inside any `Subset` and `ConcatDataset` wrappers."""
    if type(dataset) is Subset:
        return _leaf_datasets(dataset.dataset)
    if type(dataset) is ConcatDataset:
        return [leaf for child in dataset.datasets for leaf in _leaf_datasets(child)]
    return [dataset]


def gives_clip_labels(dataset: Any) -> bool:
    """Whether each sample's second value, or its "label", is a `VideoDataset`'s label."""
    return not is_stream(dataset) and all(map(is_video_dataset, _leaf_datasets(dataset)))


def kind_of(dataset: Any) -> Kind:
    """Classifies a dataset without reading it. Only "stream" and "other" run user code."""
    if is_stream(dataset):
        return "stream"
    parts = _leaf_datasets(dataset)
    tables = [table for part in parts if (table := Table.of(part))]
    if len(tables) == len(parts):
        return "memory" if all(table.is_on_cpu for table in tables) else "device"
    if all(is_video_dataset(part) and part.transform is None for part in parts):
        caches = [getattr(part.reader, "__self__", None) for part in parts]
        if all(isinstance(cache, DecodedCache) and not cache.compact for cache in caches):
            return "cache"
        if all(is_our_reader(part.reader) for part in parts):
            return "videos"
    return "other"


def reads_batches(dataset: Any) -> bool:
    return all(getattr(part, "__getitems__", None) for part in (dataset, *_leaf_datasets(dataset)))


def load(dataset: Any, index: Any, finish: Callable[[Any], Any], spares: Sequence[int] = ()) -> Any:
    """`finish(dataset[index])`. If that meets a bad video, a `VideoDataset` may use another.

    `spares` are the indices to try first in that case.
    """
    for candidate in (index, *spares) if spares else ():
        with suppress(Skipped):
            return _load(dataset, candidate, finish, False)
    return _load(dataset, index, finish, True)


def _load(dataset: Any, index: Any, finish: Callable[[Any], Any], replaces: bool) -> Any:
    if type(dataset) is Subset:
        return _load(dataset.dataset, dataset.indices[index], finish, replaces)
    if type(dataset) is ConcatDataset and 0 <= index < len(dataset):
        starts = [0, *dataset.cumulative_sizes]
        part = bisect.bisect_right(starts, index) - 1
        return _load(dataset.datasets[part], index - starts[part], finish, replaces)
    if is_video_dataset(dataset):
        return dataset._load(index, finish, replaces)
    return finish(dataset[index])


def with_sample_context(error: Exception, indices: Sequence[Any]) -> Exception:
    """An error like `error` that names the samples. Raise it `from error`.

    It has the same class if that class takes a message, and is otherwise a RuntimeError.
    """
    where = f"sample {indices[0]!r}"
    if len(indices) > 1:
        where = f"the batch of samples {_SHORT.repr(list(indices))}"
    cause = str(error) or (repr(error.__cause__) if error.__cause__ else "")
    message = f"ClipLoader, at {where}: {cause}"
    try:
        same_type = type(error)(message)
        if isinstance(error, OSError) and isinstance(same_type, OSError):
            same_type.errno = error.errno
        # A StopIteration would silently end the epoch.
        if where in str(same_type) and not isinstance(same_type, StopIteration):
            return same_type
    except Exception:
        pass
    return RuntimeError(f"ClipLoader, at {where}: {type(error).__name__}: {cause}")


class Table(NamedTuple):
    """A dataset of tensors or arrays, from which a batch is gathered in one operation."""

    columns: Sequence[_Column]
    is_tuple: bool
    rows: np.ndarray | None = None  # the rows that a Subset selects

    @classmethod
    def of(cls, dataset: Any) -> Table | None:
        if type(dataset) is Subset and (whole := cls.of(dataset.dataset)):
            return whole._replace(rows=whole._rows(np.asarray(dataset.indices, np.int64)))
        is_tuple = getattr(type(dataset), "__getitem__", None) is TensorDataset.__getitem__
        columns = dataset.tensors if is_tuple else [dataset]
        return cls(columns, is_tuple) if columns and all(map(_is_plain_array, columns)) else None

    @property
    def is_on_cpu(self) -> bool:
        return all(isinstance(column, np.ndarray) or column.is_cpu for column in self.columns)

    @property
    def has_clips(self) -> bool:
        return any(column.ndim == 5 for column in self.columns)

    @property
    def row_bytes(self) -> int:
        return sum(column.nbytes // max(len(column), 1) for column in self.columns)

    def _rows(self, indices: Any) -> Any:
        if type(indices) is list:
            indices = np.asarray(indices)
        return indices if self.rows is None else self.rows[_as_index(indices)]

    def batch(self, indices: Any) -> Any:
        """Always a copy, so that changing a batch in place leaves the data alone."""
        rows = self._rows(indices)
        return self._shaped([_gather(column, rows) for column in self.columns])

    def batch_of_views(self, indices: Any) -> Any:
        """Like `batch`, but clips are a list of views, which a pipeline reads with no copy."""
        rows = self._rows(indices)
        return self._shaped(
            [
                [column[row] for row in rows] if column.ndim == 5 else _gather(column, rows)
                for column in self.columns
            ]
        )

    def _shaped(self, values: list[Any]) -> Any:
        return tuple(values) if self.is_tuple else values[0]


def _is_plain_array(value: Any) -> bool:
    if type(value) in (np.ndarray, np.memmap):
        return bool(value.ndim and value.dtype.kind in "biufc" and value.dtype.isnative)
    return type(value) is torch.Tensor and value.layout is torch.strided and value.ndim > 0


def _as_index(rows: Any) -> Any:
    return slice(rows.start, rows.stop, rows.step) if type(rows) is range else rows


def _gather(column: _Column, rows: range | np.ndarray) -> torch.Tensor:
    if isinstance(column, torch.Tensor):
        if not column.is_cpu or column.requires_grad or column.dtype not in _NUMPY_DTYPES:
            return _gather_with_torch(column, rows)
        column = column.numpy()  # NumPy gathers short rows faster than torch does
    if isinstance(rows, range):
        return torch.from_numpy(np.array(column[_as_index(rows)], order="C"))
    if column.flags.c_contiguous:  # `take` would first copy the whole of any other array
        return torch.from_numpy(column.take(rows, axis=0))
    return torch.from_numpy(np.ascontiguousarray(column[rows]))


def _gather_with_torch(column: torch.Tensor, rows: range | np.ndarray) -> torch.Tensor:
    if isinstance(rows, range):
        return column[_as_index(rows)].clone(memory_format=torch.contiguous_format)
    return column[torch.from_numpy(rows).to(column.device, non_blocking=True)].contiguous()
