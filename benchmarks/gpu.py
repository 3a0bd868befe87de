"""The workloads on a uint8 CUDA batch."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import floor, peers
from benchmarks.measuring import Contender, print_table, race, start_table
from benchmarks.workloads import Workload, textured_clip

_BY_CLIP, _ONE_DRAW = "torchvision, clip by clip", "torchvision, one draw"
_COLUMNS = (
    "speed-up",
    "clipaug",
    _BY_CLIP,
    _ONE_DRAW,
    "kornia",
    "kernels",
    "floor",
    "kernels / floor",
)
_COPIED_BYTES = 1 << 29
_PROFILED_CALLS = 10

Row = dict[str, str | float]


def _contenders(
    workload: Workload, batch: torch.Tensor, dtype: torch.dtype
) -> dict[str, Contender]:
    ours, theirs = workload.pipeline(ca, dtype, backend="triton"), workload.pipeline(v2, dtype)
    contenders = {
        "clipaug": lambda: ours(batch),
        _BY_CLIP: lambda: torch.stack([theirs(clip) for clip in batch]),
        _ONE_DRAW: lambda: theirs(batch),
    }
    with _reported(f"kornia on {workload.name}", []):
        if kornia := peers.kornia(workload):
            contenders["kornia"] = lambda: kornia(batch / 255).to(dtype)
    return contenders


@contextmanager
def _reported(name: str, failed: list[str]) -> Iterator[None]:
    """Prints an error and adds `name` to `failed`, so that the rest is still measured."""
    try:
        yield
    except Exception:
        print(f"{name} failed:\n{traceback.format_exc(limit=-3)}", file=sys.stderr)
        failed.append(name)


def _until_it_fails(name: str, peer: Contender, failed: list[str]) -> Contender:
    def call() -> None:
        if name not in failed:
            with _reported(name, failed):
                peer()

    return call


def _bytes_per_ms(rounds: int) -> float:
    """Read and written together, in a copy too large for any cache."""
    source, target = torch.ones(2, _COPIED_BYTES, dtype=torch.uint8, device="cuda")
    taken = race({"copy": lambda: target.copy_(source)}, rounds, torch.cuda.synchronize)
    return 2 * source.numel() / taken["copy"]


def _kernel_ms(call: Contender) -> float:
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        for _ in range(_PROFILED_CALLS):
            call()
        torch.cuda.synchronize()
    on_gpu = [event for event in profiled.key_averages() if event.device_type == DeviceType.CUDA]
    return sum(event.self_device_time_total for event in on_gpu) / _PROFILED_CALLS / 1e3


def _peak_mb(call: Contender) -> float:
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def _measure(
    workload: Workload, dtype: torch.dtype, rounds: int, bandwidth: float, timing: Row, memory: Row
) -> None:
    """Fills the two rows as it goes, so that an error loses nothing that came before it."""
    clip = textured_clip(*workload.shape)
    batch = clip.cuda().repeat(workload.gpu_batch, 1, 1, 1, 1)
    failed: list[str] = []
    contenders = {
        name: call if name == "clipaug" else _until_it_fails(name, call, failed)
        for name, call in _contenders(workload, batch, dtype).items()
    }
    times = race(contenders, rounds, torch.cuda.synchronize)
    timing |= times | dict.fromkeys(failed, "failed")
    if rivals := [times[name] for name in times.keys() - {"clipaug", _ONE_DRAW, *failed}]:
        timing["speed-up"] = f"{min(rivals) / times['clipaug']:.1f}x"
    memory |= {name: _peak_mb(call) for name, call in contenders.items() if name not in failed}
    moved = sum(floor.bytes_moved(workload.pipeline(ca, dtype), clip)) * len(batch)
    timing["floor"] = floor_ms = moved / bandwidth
    if kernel_ms := _kernel_ms(contenders["clipaug"]):  # 0 where the profiler cannot see the GPU
        timing |= {"kernels": kernel_ms, "kernels / floor": f"{kernel_ms / floor_ms:.2f}x"}


def main(workloads: Sequence[Workload], rounds: int) -> None:
    bandwidth = _bytes_per_ms(rounds)
    card = f"{torch.cuda.get_device_name()}, copying {bandwidth / 1e6:.0f} GB/s"
    widths = {"workload": max(len(workload.name) for workload in workloads), "to": len("bfloat16")}
    print_row = start_table(f"Milliseconds a batch on {card}", widths | dict.fromkeys(_COLUMNS, 6))
    memories: list[Row] = []
    failed: list[str] = []
    for workload in workloads:
        for dtype in (torch.float32, torch.bfloat16):
            label: Row = {"workload": workload.name, "to": str(dtype).removeprefix("torch.")}
            timing, memory = label | {"clipaug": "failed"}, label.copy()
            with _reported(f"{workload.name} to {label['to']}", failed):
                _measure(workload, dtype, rounds, bandwidth, timing, memory)
            print_row(timing)
            memories.append(memory)
    print_table("Peak GPU memory of a call, MB", memories)
    if failed:
        sys.exit(f"Not measured in full: {', '.join(failed)}.")
