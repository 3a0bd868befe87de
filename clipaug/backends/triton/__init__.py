"""The GPU backend: one upload, then a launch or two for each table, whatever the batch.

This module and `launches` do the host's work. Triton itself is imported by `device`, on first use.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from clipaug.backends.settings import setting
from clipaug.backends.table import Schedule, lacks_kernel, schedule
from clipaug.backends.triton.launches import GROUP, Launches
from clipaug.backends.work import Work
from clipaug.plan.program import Opcode


class Prepared(NamedTuple):
    """All of a call's host work."""

    result: torch.Tensor
    schedule: Schedule  # keeps the memory that rows point to
    launches: Launches


def interpreted() -> bool:
    """Whether Triton runs kernels in its interpreter, on CPU data."""
    return setting("TRITON_INTERPRET") == "1"


def lacks(work: Work) -> str | None:
    for job in work.jobs:
        for stage in job.track.stages:
            if stage.wide:
                return "float64"
            is_split = stage.source_channels > GROUP or stage.channels > GROUP
            if is_split and any(each.opcode is Opcode.PICK for each in stage.program):
                return f"reordering more than {GROUP} channels"
    return lacks_kernel(work)


def prepare(work: Work) -> Prepared:
    device = work.device
    result = torch.empty(work.output.shape, dtype=work.output.spec.dtype, device=device)
    planned = schedule(
        work, result.data_ptr(), lambda size: torch.empty(size, dtype=torch.uint8, device=device)
    )
    return Prepared(result, planned, Launches(planned))


def run(work: Work) -> torch.Tensor:
    from clipaug.backends.triton.device import run_launches

    prepared = prepare(work)
    run_launches(prepared.launches, work.device)
    return prepared.result
