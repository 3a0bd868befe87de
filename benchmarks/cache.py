"""From a file's name to an augmented clip: out of each kind of cache, and by decoding.

Every call opens its file as if for the first time, as it does in a dataset of real size.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import clipaug as ca
from benchmarks.measuring import media_folder, print_table, race
from benchmarks.workloads import WORKLOADS
from clipaug.io.video.reuse import forget_all

_VIDEOS = ("bedroom.mp4", "kinetics_style.mp4", "nasa_13013.mp4", "ucf_style.avi")
_PIPELINE = ca.Compose(
    [ca.RandomTemporalCrop(16, stride=4), WORKLOADS["kinetics-256"].pipeline(ca)]
)
# The cost depends on where a clip starts, so each turn goes through the same draws.
_SEEDS = range(8)

Row = dict[str, str | float]


def _sweep(open_clip: Callable[[], object]) -> None:
    for seed in _SEEDS:
        forget_all()
        _PIPELINE(open_clip(), seed=seed)


def _rows(video: Path, folder: str, rounds: int) -> tuple[Row, Row]:
    caches = {"raw": ca.DecodedCache(folder), "compact": ca.DecodedCache(folder, compact=True)}
    entries: Row = {"video": video.name, "source, MB": video.stat().st_size / 1e6}
    for name, cache in caches.items():
        start = time.perf_counter()
        cache.open(video)
        entries[f"{name}, s"] = time.perf_counter() - start
        entries[f"{name}, MB"] = cache.entry(video).stat().st_size / 1e6
    exact, lossy = (cache.open(video).read() for cache in caches.values())
    pairs = zip(exact, lossy, strict=True)
    error = torch.stack([(first.float() - second).square().mean() for first, second in pairs])
    entries["PSNR, dB"] = float(10 * torch.log10(255**2 / error.mean()))

    ways = {"decoding": partial(ca.open, video)}
    ways |= {name: partial(cache.open, video) for name, cache in caches.items()}
    ways["floor"] = lambda: exact
    sweeps = race({name: partial(_sweep, way) for name, way in ways.items()}, rounds)
    times = {name: total / len(_SEEDS) for name, total in sweeps.items()}
    gains = {f"{name} speed-up": f"{times['decoding'] / times[name]:.1f}x" for name in caches}
    return {"video": video.name, **gains, **times}, entries


def main(rounds: int, media: Path | None) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        rows = [_rows(media_folder(media) / name, folder, rounds) for name in _VIDEOS]
    print_table(
        "File to augmented clip of 16 frames at stride 4, one thread, ms. The floor is the "
        "pipeline on frames in memory",
        [times for times, _ in rows],
    )
    print_table(
        "The entries: the time to make one, its size, and a compact one's PSNR against a raw one",
        [entries for _, entries in rows],
    )
