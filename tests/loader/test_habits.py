"""What people bring along from their DataLoader scripts."""

import os
import queue
import warnings

import numpy as np
import pytest
import torch
import torch.distributed as distributed
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, TensorDataset

import clipaug as ca
from clipaug.data.loader.order import checking_order
from tests.loader.common import CLIP, PERSISTENT, Calling, Same, Stream, indices, ways
from tests.support.clips import as_array, as_images, noise

DATA = TensorDataset(noise(12, 2, 3, 8, 8), torch.arange(12))


def test_arguments_and_attributes():
    loader = ca.ClipLoader(DATA, batch_size=5, pin_memory=True, prefetch_factor=None, num_workers=1)
    assert (len(loader.sampler), loader.num_workers, len(list(loader))) == (12, 1, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sampler": DistributedSampler(DATA, 2, 0), "shard": "exact"}, "share already"),
        ({"sampler": BatchSampler(range(12), 4, False)}, "single indices"),
    ],
)
def test_samplers_that_would_be_misread(options, words):
    with pytest.raises(ValueError, match=words):
        ca.ClipLoader(DATA, **options)


def test_a_stream_may_keep_changing_its_list():
    def windows():
        window = []
        for number in range(30):
            window.append(torch.full((3, 8, 8), number, dtype=torch.uint8))
            del window[:-3]
            if len(window) == 3:
                yield window, number

    ((clips, numbers),) = ca.ClipLoader(windows(), ca.RandomCrop(4), batch_size=28)
    assert clips[:, -1, 0, 0, 0].tolist() == numbers.tolist()


def test_break_returns_while_a_stream_waits_for_data():
    live = queue.SimpleQueue()
    live.put(DATA[5])
    for _, labels in ca.ClipLoader(iter(live.get, None)):
        assert labels.tolist() == [5]
        break
    live.put(None)


@pytest.mark.parametrize(
    "options", [{"shuffle": False}, {"sampler": RandomSampler(DATA, generator=torch.Generator())}]
)
def test_resuming_in_another_order_warns(options):
    loader = ca.ClipLoader(DATA, shuffle="shuffle" in options)
    next(iter(loader))
    with pytest.warns(UserWarning, match="repeat and miss"):
        ca.ClipLoader(DATA, **options).load_state_dict(loader.state_dict())


def test_ranks_with_different_seeds_are_warned(monkeypatch):
    store = distributed.HashStore()
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed.distributed_c10d, "_get_default_store", lambda: store)

    def warns(rank, seed):
        monkeypatch.setattr(distributed, "get_rank", lambda: rank)
        with warnings.catch_warnings(record=True) as said, checking_order(seed):
            warnings.simplefilter("always")
        return bool(said)

    assert [warns(1, 42), warns(0, 42), warns(1, 42), warns(1, 43)] == [False, False, False, True]


def test_tune_keeps_a_dataset_of_your_own_off_several_threads():
    result = ca.tune(list(DATA), ca.RandomCrop(4), batch_size=4, seconds=0, verbose=False)
    options = [trial.options for trial in result.trials]
    assert max(own["num_workers"] for own in options if own["worker_type"] == "threads") == 1


class Reshuffling(Stream):
    """Its samples say which epoch it was last told, which it keeps under `name`."""

    def __init__(self, name):
        self.name = name
        self.set_epoch(0)

    def set_epoch(self, epoch):
        setattr(self, self.name, epoch)

    def __iter__(self):
        yield CLIP, getattr(self, self.name)


@ways()
@pytest.mark.parametrize("name", ["epoch", "_epoch", "shuffle_seed"])
def test_a_streams_own_set_epoch_is_not_overwritten(way, name):
    stream = Reshuffling(name)
    loader, seen = ca.ClipLoader(stream, **way), []
    for tell, epoch in [(stream, 7), (stream, 3), (loader, 5), (stream, 9)]:
        tell.set_epoch(epoch)
        seen += indices(loader)[:1]
    assert seen == [7, 3, 5, 9]
    # Only an epoch that is in view can be counted up safely.
    assert indices(loader)[0] == (9 if name == "shuffle_seed" else 10)


class Resampling(Reshuffling):
    """Its one index is the epoch that it was last told. It also counts what it has given."""

    given = 0

    def __iter__(self):
        self.given += 1
        yield getattr(self, self.name)


class Wrapping:
    """Keeps its epoch in no attribute of its own."""

    def __init__(self):
        self.inner = Resampling("epoch")
        self.set_epoch = self.inner.set_epoch

    def __iter__(self):
        return iter(self.inner)


@pytest.mark.parametrize("name", ["epoch", "first"])
def test_a_samplers_own_set_epoch_is_followed(name):
    loader = ca.ClipLoader(DATA, sampler=(sampler := Resampling(name)))
    for epoch in (7, 3, 0):
        sampler.set_epoch(epoch)
        assert (indices(loader), indices(loader)) == ([epoch], [epoch + 1])
        assert loader.next_epoch == epoch + 2


@pytest.mark.parametrize("make", [lambda: Resampling("first"), Wrapping])
def test_a_sampler_moves_on_wherever_it_keeps_its_epoch(make):
    loader = ca.ClipLoader(DATA, sampler=make())
    assert [indices(loader) for _ in range(3)] == [[0], [1], [2]]
    resumed = ca.ClipLoader(DATA, sampler=make())
    resumed.sampler.set_epoch(9)  # a state that is loaded later wins
    resumed.load_state_dict(loader.state_dict())
    assert indices(resumed) == [3]


@pytest.mark.parametrize("name", ["epoch", "first"])
def test_a_sampler_may_start_at_minus_one(name):
    (sampler := Resampling(name)).set_epoch(-1)
    assert indices(ca.ClipLoader(DATA, sampler=sampler)) == [0]


def test_persistent_workers_follow_what_is_replaced():
    def epoch():
        clips, workers = zip(*loader, strict=True)
        return clips[0].shape[-1], set(torch.cat(workers).tolist())

    with ca.ClipLoader(Calling(lambda _: (CLIP, os.getpid()), 4), **PERSISTENT) as loader:
        loader.transform = ca.Compose([ca.RandomCrop(8)])
        first = epoch()
        assert epoch() == first
        loader.transform = ca.Compose([ca.RandomCrop(12)])
        assert epoch()[0] == 12
        loader.transform.transforms[0] = ca.RandomCrop(16)
        assert epoch()[0] == 16
        loader.dataset = Same(4)
        assert epoch()[1] == {0, 1, 2, 3}


@pytest.mark.parametrize("split", ["auto", None])
@pytest.mark.parametrize("kind", [as_array, as_images])
def test_only_clips_become_tensors_split_or_not(split, kind):
    clip, masks = DATA[0][0], np.arange(640).reshape(2, 5, 8, 8)
    flip = ca.Compose([ca.RandomHorizontalFlip(1)], keys={"video": "clip", "masks": "mask"})
    samples = [{"video": kind(clip), "masks": masks}] * 2
    (batch,) = ca.ClipLoader(samples, flip, batch_size=2, split=split, num_workers=0)
    assert torch.equal(batch["video"][1], clip.flip(-1))
    assert np.array_equal(batch["masks"][1], masks[..., ::-1])
