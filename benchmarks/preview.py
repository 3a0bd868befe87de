"""How long a notebook waits for a preview."""

from __future__ import annotations

from collections.abc import Sequence

import torch

import clipaug as ca
from benchmarks.measuring import print_table, race
from benchmarks.workloads import Workload, textured_clip


def main(workloads: Sequence[Workload], rounds: int, threads: int) -> None:
    torch.set_num_threads(threads)
    clip = textured_clip(16, 720, 1280)
    pipelines = {own.name: own.pipeline(ca) for own in workloads if own.name != "kinetics-256"}
    calls = {
        name: lambda pipeline=pipeline: ca.preview(pipeline, clip, 4)._repr_html_()
        for name, pipeline in pipelines.items()
    }
    rows = [{"pipeline": name, "ms": time} for name, time in race(calls, rounds).items()]
    print_table(f"Four draws of 16x720x1280, encoded for a notebook, {threads} thread(s)", rows)
