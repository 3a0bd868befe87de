"""The workloads on a uint8 CUDA batch."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.profiler import ProfilerActivity, profile
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import floor, peers
from benchmarks.measuring import Contender, print_table, race
from benchmarks.workloads import Workload, textured_clip

_ONE_DRAW = "torchvision, one draw"


def _contenders(
    workload: Workload, batch: torch.Tensor, dtype: torch.dtype
) -> dict[str, Contender]:
    ours, theirs = workload.pipeline(ca, dtype, backend="triton"), workload.pipeline(v2, dtype)
    contenders = {
        "clipaug": lambda: ours(batch),
        "torchvision, clip by clip": lambda: torch.stack([theirs(clip) for clip in batch]),
        _ONE_DRAW: lambda: theirs(batch),
    }
    if kornia := peers.kornia(workload):
        contenders["kornia"] = lambda: kornia(batch / 255).to(dtype)
    return contenders


def _bytes_per_ms(rounds: int) -> float:
    """Read and written together, in a copy too large for any cache."""
    source, target = torch.ones(2, 1 << 29, dtype=torch.uint8, device="cuda")
    taken = race({"copy": lambda: target.copy_(source)}, rounds, torch.cuda.synchronize)
    return 2 * source.numel() / taken["copy"]


def _kernel_ms(call: Contender, calls: int = 10) -> float:
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
    return sum(event.self_device_time_total for event in profiled.key_averages()) / calls / 1e3


def _peak_mb(call: Contender) -> float:
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def main(workloads: Sequence[Workload], rounds: int) -> None:
    bandwidth = _bytes_per_ms(rounds)
    timings, memories = [], []
    for workload in workloads:
        clip = textured_clip(*workload.shape)
        batch = clip.cuda().repeat(workload.gpu_batch, 1, 1, 1, 1)
        for dtype in (torch.float32, torch.bfloat16):
            contenders = _contenders(workload, batch, dtype)
            times = race(contenders, rounds, torch.cuda.synchronize)
            peer = min(time for name, time in times.items() if name not in ("clipaug", _ONE_DRAW))
            moved = sum(floor.bytes_moved(workload.pipeline(ca, dtype), clip)) * len(batch)
            label = {"workload": workload.name, "to": str(dtype).removeprefix("torch.")}
            kernels = {"kernels": _kernel_ms(contenders["clipaug"]), "floor": moved / bandwidth}
            timings.append(
                label | {"speed-up": f"{peer / times['clipaug']:.1f}x"} | times | kernels
            )
            memories.append(label | {name: _peak_mb(call) for name, call in contenders.items()})
    card = f"{torch.cuda.get_device_name()}, copying {bandwidth / 1e6:.0f} GB/s"
    print_table(f"Milliseconds a batch on {card}", timings)
    print_table("Peak GPU memory of a call, MB", memories)
