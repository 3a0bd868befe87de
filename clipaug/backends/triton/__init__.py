"""The GPU backend: one upload, then launches that all clips of a batch share.

`passes` picks each stage's kernels from `variants`, `operands` encodes their numbers, and
`launches` makes a schedule of them. None of those imports Triton, which waits for the first run.
"""

from __future__ import annotations

import torch

from clipaug.backends.table import lacks_kernel
from clipaug.backends.triton.launches import Schedule
from clipaug.backends.triton.variants import GROUP
from clipaug.backends.work import Work
from clipaug.plan.program import Opcode
from clipaug.process import setting

# What a first-use check has found wrong, as the end of a sentence. Such a device uses torch.
faults: dict[torch.device, str] = {}


class KernelFault(RuntimeError):
    """A kernel failed its first-use check, so nothing was run."""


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


def run(work: Work) -> torch.Tensor:
    from clipaug.backends.triton import device, selfcheck

    schedule = Schedule(work)
    if fault := selfcheck.first_use_fault(schedule):
        faults[work.device] = fault
        raise KernelFault(fault)
    device.run_schedule(schedule)
    return schedule.result
