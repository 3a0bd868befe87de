"""The torch and pil backends against each other. The rule in engine/choice.py comes from here."""

from __future__ import annotations

from collections.abc import Sequence

import clipaug as ca
from benchmarks import peers
from benchmarks.loader import WORKER_COUNTS, by_workers
from benchmarks.measuring import print_table
from benchmarks.workloads import Workload, textured_clip


def _discard(sample: object) -> int:
    """Shipping the result costs both backends the same, and would hide their difference."""
    return 0


def main(workloads: Sequence[Workload], rounds: int) -> None:
    rows = []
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
