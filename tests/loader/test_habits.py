"""What people bring along from their DataLoader scripts."""

import queue
import warnings

import pytest
import torch
import torch.distributed as distributed
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, TensorDataset

import clipaug as ca
from clipaug.data.loader.agreement import checking_order
from tests.support.clips import noise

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
