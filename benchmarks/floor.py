"""The least memory traffic that a workload can have."""

from __future__ import annotations

import math
import statistics

import torch

import clipaug as ca
from benchmarks.measuring import Contender
from clipaug.plan.fusion import fuse


def bytes_moved(pipeline: ca.Transform, clip: torch.Tensor) -> tuple[int, int]:
    """Source bytes that a clip's draw needs on average, and bytes of output."""
    needed = []
    for seed in range(200):
        plan = pipeline.sample(clip, seed=seed)
        top, bottom, left, right = fuse(plan.source, plan._ops)[0].stages[0].region
        needed.append((bottom - top) * (right - left) * clip.shape[0] * clip.shape[1])
    out = plan.output
    written = math.prod((out.num_frames, out.channels, *out.size, out.dtype.itemsize))
    return round(statistics.mean(needed)), written


def read_and_write(read: int, written: int) -> Contender:
    """Reads and writes so many bytes of memory that is already mapped, and does nothing else."""
    source, target = torch.ones(read // 4), torch.ones(written // 4)
    return lambda: (source.sum(), target.fill_(1.0))
