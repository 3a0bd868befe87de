"""ClipLoader against torch's DataLoader, over whole epochs, with a loop that only takes batches.

Contenders take turns. DataLoader's workers persist and are warm, so starting them is not counted.
"""

from __future__ import annotations

import statistics
import tempfile
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision.transforms import v2

import clipaug as ca
from benchmarks.measuring import media_folder, print_table, race
from benchmarks.workloads import WORKLOADS, textured_clip
from clipaug.io.video.reuse import forget_all
from clipaug.process import usable_cores

_KINETICS = WORKLOADS["kinetics-256"]
_THEIRS = _KINETICS.pipeline(v2)
_FRAMES, _STRIDE, _BATCH = 16, 4, 8
_CLIPS, _FILES = 128, 64  # in an epoch
_VIDEOS = ("kinetics_style.mp4", "ucf_style.avi")

Row = dict[str, str | float]


class _InMemory(Dataset[Any]):
    def __init__(self, clips: torch.Tensor) -> None:
        self.clips = clips

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Any:
        return _THEIRS(self.clips[index]), index


class _Decoded(Dataset[Any]):
    def __init__(self, paths: list[Path], seek_mode: str) -> None:
        self.paths, self.seek_mode = paths, seek_mode

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        from torchcodec.decoders import VideoDecoder

        decoder = VideoDecoder(self.paths[index], seek_mode=self.seek_mode, num_ffmpeg_threads=1)
        span = (_FRAMES - 1) * _STRIDE + 1
        start = int(torch.randint(len(decoder) - span + 1, ()))
        return _THEIRS(decoder.get_frames_in_range(start, start + span, _STRIDE).data), index


def _epoch(loader: Any) -> None:
    for _ in loader:
        pass


def _table_row(shuffle: bool, rounds: int) -> Row:
    dataset = TensorDataset(torch.rand(300_000, 12))
    loaders = {
        kind.__name__: kind(dataset, batch_size=1024, shuffle=shuffle)
        for kind in (ca.ClipLoader, DataLoader)
    }
    for workers in _worker_counts()[1:]:
        options = {"num_workers": workers, "persistent_workers": True}
        loaders[f"{workers} workers"] = DataLoader(dataset, 1024, shuffle, **options)
    ours = loaders.pop("ClipLoader")
    times = {"ClipLoader": race({"": lambda: _epoch(ours)}, rounds)[""]}
    times |= {name: 1e3 / rate for name, rate in _epochs_per_second(loaders, rounds).items()}
    best = min(times[name] for name in loaders)
    order = "shuffled" if shuffle else "in order"
    return {"order": order, "speed-up": f"{best / times['ClipLoader']:.0f}x", **times}


def _worker_counts() -> list[int]:
    cores = usable_cores()
    return sorted({0, max(cores // 2, 1), cores, 2 * cores})


def _epochs_per_second(loaders: Mapping[str, Any], rounds: int) -> dict[str, float]:
    turns: dict[str, list[float]] = {name: [] for name in loaders}
    for turn in range(1 + rounds):
        for name, loader in loaders.items():
            forget_all()
            start = time.perf_counter()
            _epoch(loader)
            turns[name] += [1 / (time.perf_counter() - start)] * (turn > 0)
    return {name: statistics.median(rates) for name, rates in turns.items()}


def _clip_row(ours: list[Any], pipeline: ca.Compose, theirs: Mapping[str, Any], rounds: int) -> Row:
    """`ours` is the data in each form, and the slowest counts. Of `theirs` the fastest does."""
    common: dict[str, Any] = {"batch_size": _BATCH, "shuffle": True}
    tuned = ca.tune(ours[0], pipeline, seconds=0.5, verbose=False, **common).best
    with_backend = ca.Compose(pipeline.transforms, backend=tuned.backend)
    loaders: dict[Any, Any] = {
        **{("auto", at): ca.ClipLoader(each, pipeline, **common) for at, each in enumerate(ours)},
        "tuned": ca.ClipLoader(ours[0], with_backend, **common, **tuned.options),
    }
    for workers in _worker_counts():
        for form, dataset in theirs.items():
            options = {"num_workers": workers, "persistent_workers": workers > 0}
            loaders[workers, form] = DataLoader(dataset, **common, **options)
    rates = {
        name: rate * len(ours[0]) for name, rate in _epochs_per_second(loaders, rounds).items()
    }
    auto = min(rates["auto", at] for at in range(len(ours)))
    by_workers = {count: max(rates[count, form] for form in theirs) for count in _worker_counts()}
    return {
        "speed-up": f"{auto / max(by_workers.values()):.2f}x",
        "ClipLoader": auto,
        "tuned": rates["tuned"],
        "auto / tuned": f"{rates['auto', 0] / rates['tuned']:.0%}",
        **{f"{count} workers": rate for count, rate in by_workers.items()},
    }


def _memory_row(rounds: int) -> Row:
    planar = torch.stack([textured_clip(*_KINETICS.shape, seed) for seed in range(8)])
    planar = planar.repeat(_CLIPS // 8, 1, 1, 1, 1)
    packed = planar.movedim(2, -1).contiguous().movedim(-1, 2)
    ours = [TensorDataset(clips, torch.arange(_CLIPS)) for clips in (planar, packed)]
    theirs = {"planar": _InMemory(planar), "packed": _InMemory(packed)}
    return {"source": "in memory", **_clip_row(ours, _KINETICS.pipeline(ca), theirs, rounds)}


def _video_row(path: Path, rounds: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        links = [Path(folder, f"{at}{path.suffix}") for at in range(_FILES)]
        for link in links:  # under one name, the file would be indexed only once
            link.symlink_to(path.absolute())
        return {"source": path.name, **_files_row(links, rounds)}


def _files_row(paths: list[Path], rounds: int) -> Row:
    pipeline = ca.Compose([ca.RandomTemporalCrop(_FRAMES, _STRIDE), _KINETICS.pipeline(ca)])
    modes = {mode: _Decoded(paths[:4], mode) for mode in ("exact", "approximate")}

    def sweep(dataset: _Decoded) -> None:
        torch.manual_seed(0)
        _epoch(DataLoader(dataset))

    times = race({mode: lambda d=each: sweep(d) for mode, each in modes.items()}, 1, seconds=0)
    mode = min(times, key=times.__getitem__)
    return _clip_row([ca.VideoDataset(paths)], pipeline, {mode: _Decoded(paths, mode)}, rounds)


def main(rounds: int, media: Path | None = None) -> None:
    media = media_folder(media)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    print_table(
        "A TensorDataset of 300,000 x 12 at batch 1,024, ms an epoch. The speed-up is over "
        "DataLoader at its best worker count",
        [_table_row(shuffle, rounds) for shuffle in (True, False)],
    )
    print_table(
        f"The kinetics pipeline at batch {_BATCH} on {usable_cores()} cores, clips/s. ClipLoader "
        "has its defaults, and tuned has the best that ca.tune found. The workers are those of a "
        "DataLoader with torchvision, and for files torchcodec in its faster seek mode",
        [
            _memory_row(rounds),
            *(_video_row(media / name, rounds) for name in _VIDEOS),
        ],
    )
