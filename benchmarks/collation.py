"""From `__getitem__` to the training loop: the kinetics pipeline on clips in memory."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import peers
from benchmarks.measuring import print_table, race
from benchmarks.workloads import WORKLOADS, textured_clip

_KINETICS = WORKLOADS["kinetics-256"]
_BATCH, _CLIPS = 8, 96  # in an epoch


class _Clips(Dataset[Any]):
    def __init__(self, clip: torch.Tensor, transform: Any = None) -> None:
        self.clip, self.transform = clip, transform

    def __len__(self) -> int:
        return _CLIPS

    def __getitem__(self, index: int) -> Any:
        return self.transform(self.clip) if self.transform else self.clip, index


def _epoch(loader: Any) -> None:
    """It touches each page of each batch, as a copy to a GPU would."""
    for clips, _ in loader:
        clips.as_strided([clips.numel() // 1024], [1024]).sum()


def _bare(dataset: _Clips) -> None:
    for index in range(len(dataset)):
        dataset[index]


def _row(workers: int, rounds: int) -> dict[str, str | float]:
    clip, aug = textured_clip(*_KINETICS.shape), _KINETICS.pipeline(ca)
    options: Any = {"batch_size": _BATCH, "num_workers": workers, "persistent_workers": workers > 0}
    loaders = {
        "torchvision": DataLoader(_Clips(peers.packed(clip), _KINETICS.pipeline(v2)), **options),
        "default collation": DataLoader(_Clips(clip, aug), **options),
        "ca.collate": DataLoader(_Clips(clip, aug), collate_fn=ca.collate, **options),
        "ClipLoader": ca.ClipLoader(_Clips(clip), aug, threads_per_worker=1, **options),
    }
    contenders = {name: partial(_epoch, loader) for name, loader in loaders.items()}
    contenders["bare pipeline"] = partial(_bare, _Clips(clip, aug))
    times = {name: time / _CLIPS for name, time in race(contenders, rounds, seconds=0).items()}
    return {
        "workers": str(workers),
        **times,
        "default / ca.collate": f"{times['default collation'] / times['ca.collate']:.1f}x",
        "ClipLoader / bare": f"{times['ClipLoader'] / times['bare pipeline']:.2f}x",
    }


def main(rounds: int) -> None:
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    title = f"kinetics-256 at batch {_BATCH}, ms a clip, with one thread in each process"
    print_table(title, [_row(workers, rounds) for workers in (0, 2)])
