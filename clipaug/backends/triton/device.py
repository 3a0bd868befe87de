"""Compiling the kernels, uploading their words and launching them, with no host sync."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch
import triton

from clipaug.backends.table import DTYPE_CODES
from clipaug.backends.triton import kernels
from clipaug.backends.triton.launches import TOTALS_PER_WORD, PackedLaunch
from clipaug.backends.triton.variants import Variant


@cache
def compile_options(variant: Variant, capability: int) -> dict[str, Any]:
    """The constants and options for a CUDA compute capability. 0 gives code with no PTX."""
    offered = {name.upper(): value for name, value in variant._asdict().items()}
    offered |= {"SM": capability}
    offered |= {name: DTYPE_CODES.get(offered[name]) for name in ("SOURCE", "RESULT")}
    taken = getattr(kernels, variant.kernel).arg_names
    options = {name: value for name, value in offered.items() if name in taken}
    # With no multiply-adds but those that are spelt out, a fused plan rounds as its ops do.
    options |= {"num_warps": variant.warps, "num_stages": 1, "enable_fp_fusion": False}
    if capability:  # ROCm refuses the option
        # For sm_100, ptxas makes code that needs more.
        options["maxnreg"] = max(variant.registers, 168 if capability // 10 == 10 else 0)
    return options


def current_capability() -> int:
    """0 on ROCm and in Triton's interpreter."""
    if triton.knobs.runtime.interpret:
        return 0
    target = triton.runtime.driver.active.get_current_target()
    return int(target.arch) if target.backend == "cuda" else 0


def run_kernels(packed: PackedLaunch) -> None:
    device = packed.result.device
    # Everything goes on the current stream, so torch's allocators reuse none of it too early.
    words = torch.frombuffer(packed.words, dtype=torch.int64)
    on_gpu = device.type == "cuda"
    # The interpreter computes in NumPy, which would warn of infinities that are meant or unused.
    with torch.cuda.device(device) if on_gpu else np.errstate(all="ignore"):
        if on_gpu:
            words = words.pin_memory().to(device, non_blocking=True)
        statistics = words.new_empty(packed.statistics, dtype=torch.float32)
        totals = words.new_zeros(TOTALS_PER_WORD * packed.statistics)
        capability = current_capability()
        for variant, _, _, _, grid, *numbers in packed.kernels:
            kernel, options = getattr(kernels, variant.kernel), compile_options(variant, capability)
            kernel[grid](words, statistics, totals, *numbers, **options)
