"""Pipelines in `Dataset.__getitem__`, through a real DataLoader, by worker count."""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import peers
from benchmarks.measuring import print_table
from benchmarks.workloads import WORKLOADS, textured_clip

WORKER_COUNTS = (0, 1, 2, 4)

Way = tuple[Callable[[Any], Any], Any]  # a pipeline and the clip that it is given


class _Repeated(Dataset[Any]):
    def __init__(self, way: Way, length: int) -> None:
        self.pipeline, self.clip = way
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.pipeline(self.clip)


def _ms_per_clip(way: Way, workers: int, clips: int, **options: Any) -> float:
    """Over a second epoch, so that starting the workers does not count."""
    warnings.filterwarnings("ignore", "This DataLoader will create")
    loader = DataLoader(
        _Repeated(way, clips), num_workers=workers, persistent_workers=workers > 0, **options
    )
    for _ in range(2):
        start = time.perf_counter()
        for _ in loader:
            pass
    return (time.perf_counter() - start) / clips * 1e3


def by_workers(
    ways: Mapping[str, Way], workers: int, rounds: int, clips: int, **options: Any
) -> dict[str, float]:
    turns = [
        {name: _ms_per_clip(way, workers, clips, **options) for name, way in ways.items()}
        for _ in range(rounds)
    ]
    return {name: statistics.median(turn[name] for turn in turns) for name in ways}


def main(rounds: int) -> None:
    workload = WORKLOADS["flip-resize-crop"]
    clip = textured_clip(*workload.shape)
    images, floats, ours = peers.as_images(clip), clip / 255, workload.pipeline(ca)
    theirs = {
        "torchvision, float tensors": (workload.pipeline(v2), floats),
        "torchvision, PIL": (peers.OnPillow(workload), images),
    }
    ways = {"clipaug, uint8 tensors": (ours, clip), "clipaug, PIL": (ours, images)}
    rows = []
    for workers in WORKER_COUNTS:
        times = by_workers(
            {**ways, "clipaug, float tensors": (ours, floats), **theirs}, workers, rounds, 8
        )
        ratio = min(times[name] for name in theirs) / max(times[name] for name in ways)
        rows.append({"workers": str(workers), "speed-up": f"{ratio:.1f}x", **times})
    title = f"{workload.name} in a DataLoader, ms a clip ({torch.get_num_threads()} cores)"
    print_table(title, rows)
