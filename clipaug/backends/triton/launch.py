"""Uploading a schedule and launching its kernels, with no host sync."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch

from clipaug.backends.table import FIELDS, Schedule, Table
from clipaug.backends.triton.kernel import CHANNELS, resample
from clipaug.plan.spec import DTYPES

# A warp reads along 32 output pixels of a line, and each thread keeps 4 lines of 3 channels.
TILE_HEIGHT, TILE_WIDTH = 16, 32
# Without fused multiply-adds, a fused plan rounds as its separate ops do.
OPTIONS = {"num_warps": 4, "enable_fp_fusion": False}


def constants(source_dtype: torch.dtype, dtype: torch.dtype) -> dict[str, Any]:
    """All that a kernel is specialised on. Draws and sizes are not among it."""
    return {
        "SOURCE": DTYPES.index(source_dtype),
        "TARGET": DTYPES.index(dtype),
        "TILE_HEIGHT": TILE_HEIGHT,
        "TILE_WIDTH": TILE_WIDTH,
    }


def launch(schedule: Schedule, words: bytearray, device: torch.device) -> None:
    # Everything goes on the current stream, so torch's allocators reuse none of it too early.
    uploaded = torch.frombuffer(words, dtype=torch.int64)
    on_gpu = device.type == "cuda"
    with torch.cuda.device(device) if on_gpu else nullcontext():
        if on_gpu:
            uploaded = uploaded.pin_memory().to(device, non_blocking=True)
        rows_at = len(schedule.data) // 8
        for table in schedule.tables:
            _launch_table(table, uploaded, rows_at)
            rows_at += len(table.rows) * len(FIELDS)


def _launch_table(table: Table, words: torch.Tensor, rows_at: int) -> None:
    frames, channels, height, width = table.extent
    groups = -(-channels // CHANNELS.value)
    down, across = -(-height // TILE_HEIGHT), -(-width // TILE_WIDTH)
    # One grid axis: the other two stop at 65,535.
    grid = (len(table.rows) * frames * groups * down * across,)
    specialised = constants(table.source_dtype, table.dtype)
    resample[grid](words, rows_at, frames, groups, down, across, **specialised, **OPTIONS)
