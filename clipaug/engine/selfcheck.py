"""Checking each Triton kernel against torch, the first time that a device uses it."""

from __future__ import annotations

from functools import cache

import torch

from clipaug.backends import torch as torch_backend
from clipaug.backends import triton as triton_backend
from clipaug.backends.sources import DenseSource
from clipaug.backends.work import Job, Output, Work
from clipaug.plan import ops
from clipaug.plan.fusing import fuse
from clipaug.plan.spec import Spec, full_level
from clipaug.plan.stage import Kernel

# Of 255. Rounding to the source's dtype and to the target's can each go the other way.
_LEVELS_ALLOWED = 2.01


def kernels_of(work: Work) -> set[tuple[Kernel, torch.dtype, torch.dtype]]:
    """Each with its source and target dtype. A reduction stores nothing, so its two are alike."""
    kernels = set()
    for job in work.jobs:
        for stage in job.track.stages:
            kernels.add((stage.kernel, stage.source_dtype, stage.dtype))
            if stage.reductions:
                kernels.add((Kernel.REDUCE, stage.source_dtype, stage.source_dtype))
    return kernels


def triton_fault(work: Work) -> str | None:
    """What is wrong with a kernel that this work needs, as the end of a sentence."""
    for kernel in kernels_of(work):
        if fault := _check(work.device, *kernel):
            return fault
    return None


def _chains(kernel: Kernel, top: int) -> list[list[ops.Op]]:
    """The ops for each clip of a batch that runs on this kernel."""
    fill = (top / 2,)
    match kernel:
        case Kernel.WARP:
            matrix = 0.9, 0.2, -1.0, -0.1, 1.1, 0.7, 0.004, -0.003
            return [[ops.Perspective(matrix, "bilinear", fill, True)]]
        case Kernel.CONVOLVE:
            return [[ops.Blur((5, 3), (1.2, 0.8))]]
        case Kernel.SHARPEN:
            return [[ops.Sharpen(1.8)]]
        case Kernel.MIX:
            return [[ops.Mix(0.3, (2, 3, 8, 11), "roll", 0.3, None, 0.0, None)]]
        case Kernel.REDUCE:
            contrast = ops.Colours((("contrast", 0.4, False),))
            return [[contrast], [ops.Autocontrast(False)], [ops.Equalize(True)]]
    resize = ops.Resize(7, 9, "bilinear", True)
    return [[ops.Crop(1, 2, 11, 16), resize, ops.Flip(True), ops.Pad(1, 0, 0, 2, "constant", fill)]]


def _tiny_work(
    device: torch.device, kernel: Kernel, source_dtype: torch.dtype, dtype: torch.dtype
) -> Work:
    spec, top = Spec(2, 3, 13, 19, source_dtype), full_level(source_dtype)
    levels = torch.arange(2 * 2 * 3 * 13 * 19, device=device) ** 2 % 101 + 50
    clips = (levels * (top / 255)).to(source_dtype).view(2, 2, 3, 13, 19)
    source = DenseSource(clips[0], spec)
    partner = DenseSource(clips[1], spec) if kernel is Kernel.MIX else None
    chains = [[*chain, ops.Cast(dtype, True)] for chain in _chains(kernel, top)]
    jobs = [Job(source, fuse(spec, chain)[0], clip, partner) for clip, chain in enumerate(chains)]
    output = Output.of(ops.spec_after(spec, chains[0]), "TCHW", len(jobs), 5)
    return Work(jobs, output, device, 1, False, False)


@cache
def _check(
    device: torch.device, kernel: Kernel, source_dtype: torch.dtype, dtype: torch.dtype
) -> str | None:
    work, name = _tiny_work(device, kernel, source_dtype, dtype), kernel.name.lower()
    try:
        result = triton_backend.run(work).float()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's compiler and driver raise many kinds
        return f"({name}) failed to build or run on {device}: {type(error).__name__}: {error}"
    difference = float((result - torch_backend.run(work).float()).abs().max())
    levels = difference * 255 / full_level(dtype)
    if levels <= _LEVELS_ALLOWED:
        return None
    return f"({name}) differs from torch on {device} by {levels:g} levels."


VARIANTS = tuple(kernel.name.lower() for kernel in Kernel if kernel <= Kernel.REDUCE)


def variant_fault(device: torch.device, variant: str) -> str | None:
    return _check(device, Kernel[variant.upper()], torch.uint8, torch.uint8)
