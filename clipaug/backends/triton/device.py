"""Uploading the words and launching the kernels, with no host sync."""

from __future__ import annotations

import numpy as np
import torch

from clipaug.backends.triton import kernels
from clipaug.backends.triton.launches import Launch, Launches

# Without fused multiply-adds, a fused plan rounds as its separate ops do.
# With no stated register limit, ptxas picks a lower one of its own and spills to reach it.
OPTIONS = {"num_warps": 4, "enable_fp_fusion": False, "maxnreg": 128}


def run_launches(launches: Launches, device: torch.device) -> None:
    # Everything goes on the current stream, so torch's allocators reuse none of it too early.
    words = torch.frombuffer(launches.words, dtype=torch.int64)
    on_gpu = device.type == "cuda"
    # The interpreter computes in NumPy, which would warn of infinities that are meant or unused.
    with torch.cuda.device(device) if on_gpu else np.errstate(all="ignore"):
        if on_gpu:
            words = words.pin_memory().to(device, non_blocking=True)
        floats = words.new_empty(launches.floats, dtype=torch.float32)
        totals = words.new_zeros(launches.totals)
        for launch in launches.in_order:
            _launch(launch, words, floats, totals)


def _launch(launch: Launch, *buffers: torch.Tensor) -> None:
    function, constants, rows, rows_at, places_at, frames, groups, down, across = launch
    # One grid axis: the other two stop at 65,535.
    kernel = getattr(kernels, function)[(rows * frames * groups * down * across,)]
    kernel(*buffers, rows_at, places_at, frames, groups, down, across, *constants, **OPTIONS)
