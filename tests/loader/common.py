"""Datasets, and the ways to run a loader."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

AUG = ca.Compose(
    [ca.RandomResizedCrop(8), ca.RandomHorizontalFlip(), ca.ToTensor(), ca.Normalize(MEAN, STD)]
)
CLIP = noise(2, 3, 100, 100)
INLINE = {"num_workers": 0}
THREADS = {"num_workers": 3, "worker_type": "threads"}
PROCESSES = {"num_workers": 2, "worker_type": "processes", "timeout": 60}
PERSISTENT = {**PROCESSES, "persistent_workers": True}
WAYS = {"inline": INLINE, "threads": THREADS, "processes": PROCESSES, "persistent": PERSISTENT}


def ways(*names):
    names = names or ("inline", "threads", "processes")
    return pytest.mark.parametrize("way", [WAYS[name] for name in names], ids=names)


class Same(Dataset):
    """One clip, so that only draws tell its samples apart."""

    def __init__(self, length=11, clip=CLIP):
        self.length, self.clip = length, clip

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.clip, index


class Calling(Same):
    def __init__(self, function, length=11):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)


class Drawing(Same):
    """Draws from each global generator."""

    def __getitem__(self, index):
        drawn = [AUG(CLIP).sum().item(), torch.rand(()).item(), random.random(), np.random.rand()]
        return torch.tensor(drawn, dtype=torch.float64), index


class Stream(IterableDataset):
    def __init__(self, length=11, splits_itself=False):
        self.length, self.splits_itself = length, splits_itself

    def __iter__(self):
        worker = self.splits_itself and get_worker_info()
        own = (worker.id, self.length, worker.num_workers) if worker else (self.length,)
        return ((CLIP, index) for index in range(*own))


def rows(batches):
    """(index, the bytes of its clip) for each sample."""
    return [
        (int(index), clip.numpy().tobytes())
        for clips, indices in batches
        for clip, index in zip(clips, indices, strict=True)
    ]


def indices(batches):
    return [index for index, _ in rows(batches)]


def on_ranks(monkeypatch, ranks, function):
    results = []
    with monkeypatch.context() as patch:
        patch.setenv("WORLD_SIZE", str(ranks))
        for rank in range(ranks):
            patch.setenv("RANK", str(rank))
            results.append(function())
    return results
