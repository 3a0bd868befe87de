"""Datasets that are rows of tensors or arrays, which are read a batch at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Subset, TensorDataset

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
