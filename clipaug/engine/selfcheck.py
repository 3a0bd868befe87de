"""Checking each Triton kernel against torch, the first time that a device uses it."""

from __future__ import annotations

from functools import cache

import torch

from clipaug.backends import torch as torch_backend
from clipaug.backends import triton as triton_backend
from clipaug.backends.sources import DenseSource
from clipaug.backends.work import Job, Output, Work
from clipaug.plan.fusing import fuse
from clipaug.plan.ops import Cast, Crop, Flip, Op, Pad, Resize, spec_after
from clipaug.plan.spec import Spec


def kernels_of(work: Work) -> set[tuple[torch.dtype, torch.dtype]]:
    return {(stage.source_dtype, stage.dtype) for job in work.jobs for stage in job.track.stages}


def triton_fault(work: Work) -> str | None:
    """What is wrong with a kernel that this work needs, as the end of a sentence."""
    for source_dtype, dtype in kernels_of(work):
        if fault := _check(work.device, source_dtype, dtype):
            return fault
    return None


@cache
def _check(device: torch.device, source_dtype: torch.dtype, dtype: torch.dtype) -> str | None:
    spec = Spec(2, 3, 13, 19, source_dtype)
    levels = (torch.arange(2 * 3 * 13 * 19, device=device) ** 2 % 101).view(2, 3, 13, 19)
    ops: list[Op] = [
        Crop(1, 2, 11, 16),
        Resize(7, 9, "bilinear", True),
        Flip(True),
        Pad(1, 0, 0, 2, "constant", (50.0,)),
        Cast(dtype, False),
    ]
    jobs = [Job(DenseSource(levels.to(source_dtype), spec), fuse(spec, ops)[0], 0)]
    work = Work(jobs, Output.of(spec_after(spec, ops), "TCHW", 1, 4), device, 1, False, False)
    try:
        result = triton_backend.run(work).float()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's compiler and driver raise many kinds
        return f"failed to build or run on {device}: {type(error).__name__}: {error}"
    difference = float((result - torch_backend.run(work).float()).abs().max())
    return None if difference <= 1 else f"differs from torch on {device} by {difference:g} levels."
