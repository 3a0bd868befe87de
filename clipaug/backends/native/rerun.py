"""Work of one row, kept to be run again on other memory."""

from __future__ import annotations

from array import array

import torch

import clipaug.backends.native._kernels as _kernels
from clipaug.backends.native import instruction_set
from clipaug.backends.native.memory import as_buffer, fresh
from clipaug.backends.sources import Pixels, address_of
from clipaug.backends.table import FIELDS, schedule
from clipaug.backends.work import Work

_SOURCE, _TARGET, _HEIGHT, _WIDTH, _Y_LENGTH, _X_LENGTH = map(
    FIELDS.index,
    ("source_address", "target_address", "source_height", "source_width", "y_length", "x_length"),
)


class Rerun:
    def __init__(self, work: Work) -> None:
        """For one job of one stage with no reduction, on a dense source."""
        ((table,), self._data, *_) = schedule(work, 0, torch.empty)
        self._row = array("q", table[0])
        self._row[_SOURCE] -= work.jobs[0].source.memory(range(1)).address
        self._shape, self._dtype = work.output.shape, work.output.spec.dtype

    def __call__(
        self, clip: Pixels, offset: int, size: tuple[int, int] | None, threads: int
    ) -> torch.Tensor:
        """On a source that lies `offset` bytes into `clip`, with the strides of the first.

        A stage that resizes all of its source takes one of any `size`.
        """
        (result, buffer), row = fresh(self._shape, self._dtype), self._row[:]
        row[_SOURCE] += address_of(clip) + offset
        row[_TARGET] = result.data_ptr()
        if size:
            row[_HEIGHT], row[_WIDTH] = row[_Y_LENGTH], row[_X_LENGTH] = size
        buffers = [as_buffer(clip)], [buffer], bytearray()
        _kernels.run(row.tobytes(), self._data, *buffers, instruction_set(), threads)
        return result
