"""Machine instructions of the GPU kernels, counted by the emulator, and an H100's modelled time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

import clipaug as ca
from benchmarks.measuring import print_table
from benchmarks.workloads import Workload, textured_clip
from clipaug.backends.table import stage_bytes
from clipaug.backends.triton.launches import KernelLaunch, PackedLaunch
from clipaug.plan.stage import Kernel, Stage
from clipaug.plan.template import with_window
from emulator import H100, Emulator
from emulator.ptx import WARP

_SEEDS = range(3)
_BLOCKS_OF_A_LAUNCH = 512


class Counted(NamedTuple):
    """Averages over the draws. Times are seconds a batch."""

    launches: float
    instructions: float  # of threads, for each output pixel of three channels
    bound: float
    floor: float


def _bytes_read(stage: Stage, frames: int) -> int:
    top, bottom, left, right = stage.region
    pixels = frames * (bottom - top) * (right - left)
    return pixels * stage.source_channels * stage.source_dtype.itemsize


def _bytes_moved(launch: KernelLaunch, packed: PackedLaunch) -> int:
    """As if no pass found the one before it in the cache."""
    if not launch.targets:  # it only finishes statistics
        return 0
    total = 0
    for (_, stage, (frames, *_), *_), index in zip(launch.rows, launch.jobs, strict=True):
        window = packed.launch.jobs[index].group.window
        if window and not stage.x.length:  # the row is shared, and gets its window later
            stage = with_window(stage, window)
        total += _bytes_read(stage, frames)
        if stage.kernel is not Kernel.REDUCE:
            total += stage_bytes(stage, frames)
    return total


def _least_bytes(packed: PackedLaunch) -> int:
    groups = [job.group for job in packed.launch.jobs]
    read = sum(_bytes_read(group.stages[0], len(group.frames)) for group in groups)
    return read + packed.result.nbytes


def count(
    workload: Workload,
    packed: bool,
    seeds: Sequence[int] = _SEEDS,
    blocks: int = _BLOCKS_OF_A_LAUNCH,
) -> Counted:
    """Runs a sample of the `blocks` of each launch of the real batch, compiled for sm_90."""
    frames, height, width = workload.shape
    clip = textured_clip(1, height, width).repeat(frames, 1, 1, 1)
    clip = clip.contiguous(memory_format=torch.channels_last) if packed else clip
    batch = clip.expand(workload.gpu_batch, *clip.shape)
    pipeline = workload.pipeline(ca, backend="triton")
    launches = instructions = bound = floor = 0.0
    for seed in seeds:
        with Emulator(90, blocks).active() as emulated:
            pixels = pipeline(batch, seed=seed).numel() // 3
        (packed,) = emulated.packed_launches
        launches += len(packed.kernels)
        floor += _least_bytes(packed) / H100.bytes_per_second
        for launch, run in zip(packed.kernels, emulated.runs, strict=True):
            instructions += run.instructions().total() * WARP / pixels
            bound += max(H100.seconds(run, _bytes_moved(launch, packed)).values())
    return Counted(*(total / len(seeds) for total in (launches, instructions, bound, floor)))


def main(workloads: Sequence[Workload]) -> None:
    rows: list[dict[str, str | float]] = []
    for workload in workloads:
        for order in ("planar", "packed"):
            launches, instructions, bound, floor = count(workload, order == "packed")
            rows.append(
                {
                    "workload": workload.name,
                    "order": order,
                    "launches": f"{launches:.0f}",
                    "instructions a pixel": f"{instructions:.0f}",
                    "modelled bound, µs": 1e6 * bound,
                    "floor, µs": 1e6 * floor,
                    "bound / floor": f"{bound / floor:.2f}x",
                }
            )
    print_table("Counted for sm_90, and modelled for an H100. No time here is measured.", rows)
