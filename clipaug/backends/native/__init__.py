"""The C++ backend for CPU data. Importing it fails where the extension was not built."""

from __future__ import annotations

import os

import numpy as np
import torch

import clipaug.backends.native._kernels as _kernels
from clipaug.backends.native.memory import empty
from clipaug.backends.native.pillow import in_place
from clipaug.backends.sources import ImageSource, Pixels
from clipaug.backends.table import lacks_kernel, schedule
from clipaug.backends.work import Job, Work

INSTRUCTION_SETS = tuple(_kernels.instruction_sets())


def instruction_set() -> str:
    forced = os.environ.get("CLIPAUG_ISA")
    if forced and forced not in INSTRUCTION_SETS:
        raise ValueError(
            f"CLIPAUG_ISA is {forced!r}, but this processor has {', '.join(INSTRUCTION_SETS)}."
        )
    return forced or INSTRUCTION_SETS[0]


lacks = lacks_kernel


def run(work: Work) -> torch.Tensor:
    result = empty(work.output.shape, work.output.spec.dtype)
    work = work._replace(jobs=[_addressable(job) for job in work.jobs])
    tables, data, words, sources, intermediates = schedule(
        work, result.data_ptr(), lambda size: empty((size,), torch.uint8)
    )
    targets = [_buffer(result), *map(_buffer, intermediates)]
    readable = [*map(_buffer, sources), *targets[1:]]
    statistics, chosen = bytearray(8 * words), instruction_set()
    for table in tables:
        rows = b"".join(table.rows)
        _kernels.run(rows, data, readable, targets, statistics, chosen, work.threads)
    return result


def _addressable(job: Job) -> Job:
    return in_place(job, job.source) if isinstance(job.source, ImageSource) else job


def _buffer(pixels: Pixels) -> np.ndarray:
    """The same memory as an array, against which the C++ checks each row's bounds."""
    if isinstance(pixels, np.ndarray):
        return pixels
    if pixels.requires_grad:
        pixels = pixels.detach()
    return (pixels.view(torch.int16) if pixels.dtype is torch.bfloat16 else pixels).numpy()
