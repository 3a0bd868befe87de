"""The C++ backend for CPU data. Importing it fails where the extension was not built."""

from __future__ import annotations

import torch

import clipaug.backends.native._kernels as _kernels
from clipaug.backends.native.memory import as_buffer, empty, fresh
from clipaug.backends.native.pillow import in_place
from clipaug.backends.sources import ImageSource
from clipaug.backends.table import lacks_kernel, schedule
from clipaug.backends.work import Job, Work
from clipaug.process import setting

INSTRUCTION_SETS = tuple(_kernels.instruction_sets())


def instruction_set() -> str:
    forced = setting("CLIPAUG_ISA")
    if forced and forced not in INSTRUCTION_SETS:
        raise ValueError(
            f"CLIPAUG_ISA is {forced!r}, but this processor has {', '.join(INSTRUCTION_SETS)}."
        )
    return forced or INSTRUCTION_SETS[0]


lacks = lacks_kernel


def run(work: Work) -> torch.Tensor:
    result, buffer = fresh(work.output.shape, work.output.spec.dtype)
    if any([type(job.source) is ImageSource for job in work.jobs]):
        work = work._replace(jobs=[_addressable(job) for job in work.jobs])
    tables, data, words, sources, intermediates = schedule(work, result.data_ptr(), _bytes)
    between = list(map(as_buffer, intermediates))
    readable, targets = [*map(as_buffer, sources), *between], [buffer, *between]
    statistics, chosen = bytearray(8 * words), instruction_set()
    for table in tables:
        rows = b"".join(table)
        _kernels.run(rows, data, readable, targets, statistics, chosen, work.threads)
    return result


def _bytes(size: int) -> torch.Tensor:
    return empty((size,), torch.uint8)


def _addressable(job: Job) -> Job:
    return in_place(job, job.source) if isinstance(job.source, ImageSource) else job
