"""The GPU backend: one upload, then one launch for each depth of stages, whatever the batch.

This module builds what is uploaded. Triton itself is imported by `launch`, on first use.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import torch

from clipaug.backends.table import Schedule, lacks_kernel, schedule
from clipaug.backends.work import Work


class Prepared(NamedTuple):
    """All of a call's host work."""

    result: torch.Tensor
    schedule: Schedule
    words: bytearray  # the data, then each table's rows


def interpreted() -> bool:
    """Whether Triton runs kernels in its interpreter, on CPU data."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def lacks(work: Work) -> str | None:
    for job in work.jobs:
        for stage in job.track.stages:
            if stage.wide:
                return "float64"
    return lacks_kernel(work)


def prepare(work: Work) -> Prepared:
    device = work.device
    result = torch.empty(work.output.shape, dtype=work.output.spec.dtype, device=device)
    planned = schedule(
        work, result.data_ptr(), lambda size: torch.empty(size, dtype=torch.uint8, device=device)
    )
    words = bytearray(planned.data)
    for table in planned.tables:
        words += b"".join(table.rows)
    return Prepared(result, planned, words)


def run(work: Work) -> torch.Tensor:
    from clipaug.backends.triton.launch import launch

    result, planned, words = prepare(work)
    launch(planned, words, work.device)
    return result
