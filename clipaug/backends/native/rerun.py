"""Work of one row, kept to be run again on other memory."""

from __future__ import annotations

import struct

import torch

import clipaug.backends.native._kernels as _kernels
from clipaug.backends.native import instruction_set
from clipaug.backends.native.memory import as_buffer, fresh
from clipaug.backends.table import FIELDS, schedule
from clipaug.backends.work import Work

_SOURCE, _TARGET = (8 * FIELDS.index(f"{view}_address") for view in ("source", "target"))


class Rerun:
    def __init__(self, work: Work) -> None:
        """For one job of one stage with no reduction, on a dense source."""
        ((table,), self._data, *_) = schedule(work, 0, torch.empty)
        (row,) = table.rows
        between, rest = row[_SOURCE + 8 : _TARGET], row[_TARGET + 8 :]
        self._row = struct.Struct(f"={_SOURCE}sq{len(between)}sq{len(rest)}s")
        self._parts = row[:_SOURCE], between, rest
        self._start = (
            struct.unpack_from("q", row, _SOURCE)[0] - work.jobs[0].source.tensors()[0].data_ptr()
        )
        self._shape, self._dtype = work.output.shape, work.output.spec.dtype

    def __call__(self, clip: torch.Tensor, offset: int, threads: int) -> torch.Tensor:
        """On a source that lies `offset` bytes into `clip`, with the strides of the first."""
        (result, buffer), (first, between, rest) = fresh(self._shape, self._dtype), self._parts
        row = self._row.pack(
            first, clip.data_ptr() + offset + self._start, between, result.data_ptr(), rest
        )
        buffers = [as_buffer(clip)], [buffer], bytearray()
        _kernels.run(row, self._data, *buffers, instruction_set(), threads)
        return result
