"""What "auto" chooses, and arguments that do not fit."""

import threading

import pytest
import torch
from torch.utils.data import Subset, TensorDataset

import clipaug as ca
from clipaug.data.loader.datasets import kind_of
from clipaug.data.loader.setup import Situation, choose
from tests.loader.common import AUG, CLIP, Calling, Same, Stream, ways


@pytest.mark.parametrize(
    ("situation", "setup"),
    [
        (Situation("memory", 8, False, False, batch_bytes=49152), (0, "threads", 8, None)),
        (Situation("memory", 8), (1, "threads", 8, None)),
        (Situation("memory", 9, to_cpu=False), (4, "threads", 2, "auto")),
        (Situation("memory", 8, runs_users_code=True), (8, "processes", 1, "auto")),
        (Situation("device", 8, to_cpu=False), (0, "threads", 7, None)),
        (Situation("cache", 2), (2, "threads", 1, None)),
        (Situation("videos", 2), (2, "threads", 1, "auto")),
        (Situation("videos", 64), (16, "processes", 4, "auto")),
        (Situation("videos", 8, shared_memory=64 << 20), (8, "threads", 1, "auto")),
        (Situation("stream", 8, runs_users_code=True), (4, "threads", 2, "auto")),
        (Situation("other", 1, can_split=False, runs_users_code=True), (1, "processes", 1, None)),
    ],
)
def test_the_rule(situation, setup):
    assert choose(situation)[:4] == setup


def test_kinds_are_told_without_reading(tmp_path):
    cache = ca.DecodedCache(tmp_path)
    datasets = {
        "memory": TensorDataset(CLIP),
        "device": CLIP.to("meta"),
        "videos": Subset(ca.VideoDataset(["missing.mp4"]), [0]),
        "cache": ca.VideoDataset(["missing.mp4"], reader=cache.open),
        "other": ca.VideoDataset(["missing.mp4"], transform=AUG),
        "stream": Stream(),
    }
    assert [*map(kind_of, datasets.values())] == [*datasets]


@ways()
def test_workers_and_local_ranks_share_the_cores(way, monkeypatch):
    monkeypatch.setattr("clipaug.process.usable_cores", lambda: 24)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    budgets = Calling(lambda index: ca.explain(AUG, CLIP).threads, 4)
    assert set(map(int, ca.ClipLoader(budgets, **way))) == {12 // max(way["num_workers"], 1)}
    assert budgets[0] == torch.get_num_threads()


def test_no_workers_means_the_calling_thread_and_nothing_ahead():
    calls = []
    dataset = Calling(lambda index: calls.append(threading.current_thread()) or index)
    next(iter(ca.ClipLoader(dataset, batch_size=2, num_workers=0)))
    assert calls == [threading.current_thread()] * 2


def test_waiting_leaves_out_the_loops_own_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("clipaug.data.loader.perf_counter", lambda: now[0])

    def spend(seconds):
        now[0] += seconds
        return 0

    loader = ca.ClipLoader(Calling(lambda index: spend(1), 4), num_workers=0)
    for _ in range(2):
        for _ in loader:
            spend(3)
    assert str(loader.waiting) == (
        "waited 4.00 s of 16.00 s (25%) for 4 batches, 1.00 s of it for the first"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "videos/"}, "dataset must be a dataset such as"),
        ({"dataset": 3}, "dataset must be"),
        ({"transform": [AUG]}, "transform must be callable"),
        ({"transform": ca.ToTensor}, r"ToTensor\(...\)"),
        ({"batch_size": 0}, "batch_size must be an integer from 1"),
        ({"num_workers": "many"}, 'num_workers must be "auto" or'),
        ({"num_workers": 10**6}, "num_workers must be an integer from 0 to 256"),
        ({"worker_type": "thread"}, "worker_type must be one of"),
        ({"shard": True}, "shard must be one of"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"device": "gpu"}, "device must be one such as"),
        ({"device": "cuda:99"}, "torch finds"),
        ({"shuffle": True, "sampler": [0]}, "Leave out shuffle"),
        ({"shuffle": True, "dataset": Stream()}, "sets its own order"),
        ({"split": 9}, "from 0 to 4"),
        ({"split": 1, "transform": abs}, "split needs a clipaug pipeline"),
        ({"dataset": CLIP.to("meta"), "num_workers": 2}, "calling thread"),
        ({"worker_init_fn": print, "worker_type": "threads"}, "is for processes"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ca.ClipLoader(**{"dataset": Same(), "transform": AUG, **options})


@pytest.mark.parametrize(
    ("count", "kind", "words"),
    [(1, "threads", "1 thread,"), (1, "processes", "1 process,"), (2, "processes", "2 processes,")],
)
def test_workers_are_counted_in_words(count, kind, words):
    loader = ca.ClipLoader(torch.zeros(4), num_workers=count, worker_type=kind)
    assert str(loader.setup).startswith(words)
