"""What Triton takes to compile a workload's kernels, with an empty cache. It needs no GPU."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import torch

import clipaug as ca
from benchmarks.measuring import print_table
from benchmarks.workloads import WORKLOADS, Workload
from emulator import Emulator

_SEEDS = range(20)  # enough batches to meet every variant


def _cpu_seconds() -> float:
    """With those of ptxas, which is a process of its own."""
    return sum(os.times()[:4])


def _compile(name: str) -> tuple[int, float]:
    """How many variants the workload needs for sm_90, and the seconds of CPU that they take."""
    from clipaug.backends.triton import device, kernels, selfcheck

    workload, variants = WORKLOADS[name], set()
    frames, height, width = workload.shape
    batch = torch.empty(workload.gpu_batch, frames, 3, height, width, dtype=torch.uint8)
    pipeline = workload.pipeline(ca, backend="triton")

    def note(packed: device.PackedLaunch) -> None:
        variants.update(launch.variant for launch in packed.kernels)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, TRITON_CACHE_DIR=folder),
        Emulator(90).active(),
        patch.object(selfcheck, "first_use_fault", note),
        patch.object(device, "run_kernels", note),
    ):
        for seed in _SEEDS:
            pipeline(batch, seed=seed)
        start = _cpu_seconds()
        for variant in variants:
            arguments = torch.int64, torch.float32, torch.int64, 0, 0, 0, 0
            options = device.compile_options(variant, 90)
            getattr(kernels, variant.kernel).warmup(*arguments, grid=(1,), **options)
        return len(variants), _cpu_seconds() - start


def _in_a_new_process(name: str) -> tuple[int, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_compile, name).result()


def main(workloads: Sequence[Workload], rounds: int) -> None:
    rows: list[dict[str, str | float]] = []
    for name in [workload.name for workload in workloads]:
        counts, seconds = zip(*(_in_a_new_process(name) for _ in range(rounds)), strict=True)
        rows.append(
            {"workload": name, "variants": str(counts[0]), "seconds": statistics.median(seconds)}
        )
    print_table("CPU time to compile for sm_90, with Triton's start-up", rows)
