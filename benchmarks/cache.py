"""From a file's name to an augmented clip: out of the decoded cache, and by decoding."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

import torch

import clipaug as ca
from benchmarks.measuring import print_table, race
from benchmarks.workloads import WORKLOADS

_VIDEOS = ("bedroom.mp4", "kinetics_style.mp4", "nasa_13013.mp4", "ucf_style.avi")


def _row(video: Path, cache: ca.DecodedCache, rounds: int) -> dict[str, str | float]:
    augment = WORKLOADS["kinetics-256"].pipeline(ca)
    pipeline = ca.Compose([ca.RandomTemporalCrop(16, stride=4), augment])
    start = time.perf_counter()
    cache.open(video)
    filling = time.perf_counter() - start
    ways = {
        "decoding": lambda: pipeline(ca.open(video)),
        "cache": lambda: pipeline(cache.open(video)),
    }
    times = race(ways, rounds, seconds=1.0)  # a clip's cost varies with where it starts
    return {
        "video": video.name,
        **times,
        "speed-up": times["decoding"] / times["cache"],
        "filling, s": filling,
        "entry, MB": cache.entry(video).stat().st_size / 1e6,
    }


def main(rounds: int, media: Path | None) -> None:
    videos = media or os.environ.get("CLIPAUG_TEST_MEDIA")
    if not videos:
        raise SystemExit(
            f"Set --media or CLIPAUG_TEST_MEDIA to a folder with {', '.join(_VIDEOS)}."
        )
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        rows = [_row(Path(videos, name), ca.DecodedCache(folder), rounds) for name in _VIDEOS]
    print_table("File to augmented clip of 16 frames at stride 4, one thread, ms", rows)
