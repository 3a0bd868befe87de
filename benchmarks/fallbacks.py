"""Without the extension: against torchvision, and the torch and pil backends against each other.

The rule in compiler/selection.py comes from `between_backends`.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from unittest import mock

import torch
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import peers
from benchmarks.loader import WORKER_COUNTS, by_workers
from benchmarks.measuring import print_table, race
from benchmarks.workloads import Workload, textured_clip


def _discard(sample: object) -> int:
    """Shipping the result costs both backends the same, and would hide their difference."""
    return 0


def _against_torchvision(workload: Workload, rounds: int) -> dict[str, str | float]:
    clip = textured_clip(*workload.shape)
    packed, images = peers.packed(clip), peers.as_images(clip)
    auto, theirs, on_pillow = workload.pipeline(ca), workload.pipeline(v2), peers.OnPillow(workload)
    ours = {
        "clipaug planar": lambda: auto(clip),
        "clipaug packed": lambda: auto(packed),
        "clipaug PIL": lambda: auto(images),
    }
    others = {
        "torchvision planar": lambda: theirs(clip),
        "torchvision packed": lambda: theirs(packed),
        "torchvision PIL": lambda: on_pillow(images),
    }
    with mock.patch("clipaug.compiler.selection.native_fault", return_value="was not built"):
        times = race(ours | others, rounds, seconds=workload.turn_seconds)
    ratio = min(times[name] for name in others) / max(times[name] for name in ours)
    return {"workload": workload.name, "least speed-up": f"{ratio:.1f}x", **times}


def main(workloads: Sequence[Workload], rounds: int) -> None:
    torch.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "clipaug's native extension")
        rows = [_against_torchvision(workload, rounds) for workload in workloads]
    print_table("Without the native extension, against torchvision: ms a clip, 1 thread", rows)


def between_backends(workloads: Sequence[Workload], rounds: int) -> None:
    rows: list[dict[str, str | float]] = []
    for workload in workloads:
        clip = textured_clip(*workload.shape)
        images, clips = peers.as_images(clip), 4 if clip.numel() > 1e8 else 32
        ways = {}
        for backend in ("torch", "pil"):
            to_float = workload.pipeline(ca, backend=backend)
            to_images = ca.Compose(workload.steps(ca)[0], backend=backend)
            moves = ca.Compose([ca.RandomCrop(224), ca.RandomHorizontalFlip()], backend=backend)
            ways[f"PIL to PIL, no resize: {backend}"] = moves, images
            ways[f"PIL to PIL: {backend}"] = to_images, images
            ways[f"PIL to float: {backend}"] = to_float, images
            ways[f"tensor to float: {backend}"] = to_float, clip
        for workers in WORKER_COUNTS:
            times = by_workers(
                dict(sorted(ways.items())), workers, rounds, clips, collate_fn=_discard
            )
            rows.append({"workload": workload.name, "workers": str(workers), **times})
    print_table("Without the native extension, ms a clip", rows)
