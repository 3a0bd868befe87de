"""What the host does for a GPU batch before the upload. It needs no GPU."""

from __future__ import annotations

from collections.abc import Sequence

import torch

import clipaug as ca
from benchmarks.measuring import print_table, race
from benchmarks.workloads import Workload
from clipaug.backends import triton
from clipaug.compiler import compile_schedule
from clipaug.runtime.call import Call
from clipaug.runtime.clips import remaining_ops

# The contrastive pipeline takes this long to meet nearly all of its 1,152 templates twice.
_WARM_UP_BATCHES = 500


def _host_work(pipeline: ca.Transform, batch: torch.Tensor) -> None:
    """The steps of a call, less the upload and the launches."""
    call = Call(pipeline._pipeline(), batch).draw()
    ((step,), *_) = compile_schedule(
        call.clips[0], remaining_ops(call.clips[0], call.plans[0]), "torch"
    )
    triton.lacks(step.launch)
    triton.PackedLaunch(step.launch, call.clips[0].sources).allocate()


def _row(workload: Workload, rounds: int) -> dict[str, str | float]:
    frames, height, width = workload.shape
    # Never touched, so it takes no memory.
    batch = torch.empty(workload.gpu_batch, frames, 3, height, width, dtype=torch.uint8)
    pipeline = workload.pipeline(ca)
    for _ in range(_WARM_UP_BATCHES):
        _host_work(pipeline, batch)
    times = race({"ms": lambda: _host_work(pipeline, batch)}, rounds)
    return {"workload": workload.name, "clips": str(len(batch)), **times}


def main(workloads: Sequence[Workload], rounds: int) -> None:
    rows = [_row(workload, rounds) for workload in workloads]
    print_table("Host time for a GPU batch: reading, drawing, fusing and packing", rows)
