"""How time and memory change with threads, workers and the size of the work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch

import clipaug as ca
from benchmarks.loader import by_workers
from benchmarks.measuring import Contender, peak_mb, print_table, race
from benchmarks.workloads import MEAN, STD, WORKLOADS, Workload, textured_clip

_DRAWS = 16


def _same_draws(pipeline: ca.Transform, clip: torch.Tensor, draws: int, threads: int) -> None:
    """Costs vary from draw to draw, so every contender makes the same ones."""
    torch.set_num_threads(threads)
    for seed in range(draws):
        pipeline(clip, seed=seed)


def _threads(workloads: Sequence[Workload], rounds: int) -> None:
    rows = []
    for workload in workloads:
        run = partial(_same_draws, workload.pipeline(ca), textured_clip(*workload.shape), _DRAWS)
        times = race({"1 thread": partial(run, 1), "2 threads": partial(run, 2)}, rounds)
        gain = f"{times['1 thread'] / times['2 threads']:.2f}x"
        each = {name: time / _DRAWS for name, time in times.items()}
        rows.append({"workload": workload.name, "gain": gain, **each})
    print_table("Milliseconds a clip, by threads", rows)


def _workers(rounds: int) -> None:
    rows = []
    for name in ("kinetics-256", "contrastive", "randaugment"):
        workload = WORKLOADS[name]
        ways = {name: (workload.pipeline(ca), textured_clip(*workload.shape))}
        turns = [
            [by_workers(ways, n, 1, 192, batch_size=4)[name] for n in (2, 4)] for _ in range(rounds)
        ]
        two, four = torch.tensor(turns).median(dim=0).values.tolist()
        change = f"{four / two - 1:+.0%}"
        rows.append({"workload": name, "change": change, "2 workers": two, "4 workers": four})
    print_table("Milliseconds a clip through a DataLoader, in batches of 4", rows)


def _sized(clips: int, frames: int, height: int, width: int, side: int) -> Contender:
    """Every kind of kernel, with a draw that costs the same each time."""
    steps = [
        ca.RandomRotation((7, 7), "bilinear"),
        ca.RandomResizedCrop(side, scale=(0.6, 0.6), ratio=(1, 1)),
        ca.RandomEqualize(p=1),
        ca.ColorJitter(0.4, 0, 0.4, 0.1),
        ca.GaussianBlur(23, 1.0),
        ca.ToDtype(torch.float32, scale=True),
        ca.Normalize(MEAN, STD),
    ]
    batch = textured_clip(frames, height, width).repeat(clips, 1, 1, 1, 1)
    return partial(ca.Compose(steps), batch)


def _growth(rounds: int) -> None:
    torch.set_num_threads(1)
    calls = {
        "4 clips of 16x256x340": _sized(4, 16, 256, 340, 224),
        "10 times the frames": _sized(4, 160, 256, 340, 224),
        "10 times the pixels": _sized(4, 16, 810, 1075, 708),
        "10 times the clips": _sized(40, 16, 256, 340, 224),
    }
    times, peaks = race(calls, rounds), {name: peak_mb(call) for name, call in calls.items()}
    usual = next(iter(calls))
    rows = [
        {
            "batch": name,
            "ms": times[name],
            "time": f"{times[name] / times[usual]:.1f}x",
            "peak MB": peaks[name],
            "memory": f"{peaks[name] / peaks[usual]:.1f}x",
        }
        for name in calls
    ]
    print_table("Growth with the work, on one thread", rows)


def main(workloads: Sequence[Workload], rounds: int) -> None:
    _workers(rounds)
    _threads(workloads, rounds)
    _growth(rounds)
