"""`batch_sampler=` and `batch_size=None`."""

import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

import clipaug as ca
from tests.loader.common import AUG, CLIP, INLINE, Calling, Same, indices, on_ranks, rows, ways

BATCHES = [[3, 1, 4], [0], [5, 9], [2, 6, 8, 7], [10]]


def loader(batch_sampler=BATCHES, **options):
    return ca.ClipLoader(
        Same(), AUG, batch_sampler=batch_sampler, **{"seed": 5, **INLINE, **options}
    )


def listed(batches):
    return [batch[1].tolist() for batch in batches]


@ways("inline", "threads", "processes", "persistent")
def test_draws_are_those_of_any_other_loader(way):
    ours, plain = loader(**way), ca.ClipLoader(Same(), AUG, seed=5, **INLINE)
    assert (len(ours), ours.batch_size) == (5, None)
    for _ in range(2):
        assert listed(batches := list(ours)) == BATCHES
        assert sorted(rows(batches)) == rows(plain)


def test_an_index_that_comes_again_gets_a_new_draw():
    assert len(set(rows(loader([torch.tensor([1, 1]), np.array([1])])))) == 3


def test_torchs_batch_sampler_is_seeded_and_resumes():
    def make():
        return loader(BatchSampler(RandomSampler(range(11)), 3, False))

    first = make()
    epochs = [rows(first), rows(first)]
    assert [index for index, _ in epochs[0]] != [index for index, _ in epochs[1]]
    second = make()
    second.set_epoch(1)
    next(iter(second))
    third = pickle.loads(pickle.dumps(make()))
    third.load_state_dict(second.state_dict())
    assert rows(third) == epochs[1][3:]
    with pytest.warns(UserWarning, match="batch_sampler has changed"):
        ca.ClipLoader(Same(), AUG).load_state_dict(second.state_dict())


def test_a_sampler_that_shuffles_as_it_goes_is_seeded():
    class Lazy:
        def __len__(self):
            return 3

        def __iter__(self):
            for start in (0, 4, 8):
                yield random.sample(range(start, start + 4), 4)

    assert indices(loader(Lazy())) == indices(loader(Lazy())) != indices(loader(Lazy(), seed=6))


def test_a_subclass_may_have_attributes_of_the_newer_names():
    class Shim(ca.ClipLoader):
        def __init__(self):
            super().__init__(Same(3), **INLINE)
            self.batch_sampler, self.skip_bad = BatchSampler(self.sampler, 1, False), "mine"

    assert indices(Shim()) == [0, 1, 2]


def test_the_epoch_reaches_a_distributed_sampler_inside():
    inner = DistributedSampler(range(11), 2, 1)
    ours = loader(BatchSampler(inner, 2, False))
    orders = [indices(ours), indices(ours)]
    assert orders[0] != orders[1] == list(inner)


@pytest.mark.parametrize(
    ("shard", "wanted"),
    [
        ("auto", [BATCHES] * 3),
        ("exact", [BATCHES[0::3], BATCHES[1::3], BATCHES[2::3]]),
        ("pad", [BATCHES[0::3], BATCHES[1::3], [BATCHES[2], BATCHES[3]]]),
    ],
)
def test_ranks_share_whole_batches(monkeypatch, shard, wanted):
    found = on_ranks(monkeypatch, 3, lambda: (len(own := loader(shard=shard)), list(own)))
    assert [(length, listed(own)) for length, own in found] == [(len(w), w) for w in wanted]
    every = [row for _, own in found for row in rows(own)]
    assert len(set(every)) == len(every)


@ways()
def test_no_batch_size(way):
    items = Calling(lambda index: (CLIP[: 1 + index % 2], np.array([index]), "a"), 4)
    ours = ca.ClipLoader(items, AUG, batch_size=None, seed=5, **way)
    results = list(ours)
    assert len(ours) == len(results) == 4
    for index, (clip, number, text) in enumerate(results):
        assert torch.equal(clip, AUG(CLIP[: 1 + index % 2], seed=(5, 0, index, 0)))
        assert (type(number), number.tolist(), text) == (torch.Tensor, [index], "a")


def test_items_that_are_batches_already():
    stream = [CLIP.expand(count, *CLIP.shape) for count in (3, 2, 4)]
    ours = ca.ClipLoader(iter(stream), AUG, batch_size=None)
    assert [len(batch.unique(dim=0)) for batch in ours] == [3, 2, 4]
    data, sampler = torch.arange(5), BatchSampler(range(5), 2, False)
    ours = ca.ClipLoader(data, sampler=sampler, batch_size=None, collate_fn=torch.Tensor.tolist)
    assert list(ours) == [[0, 1], [2, 3], [4]]
    ours = ca.ClipLoader(data, batch_size=None)
    next(iter(ours)).add_(7)
    ours.load_state_dict(ours.state_dict())
    assert [item.item() for item in ours] == [1, 2, 3, 4]
    assert data[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_sampler": BATCHES, "batch_size": 2}, "Leave out batch_size"),
        ({"batch_sampler": BATCHES, "shuffle": True}, "Leave out batch_size, shuffle"),
        ({"batch_size": None, "drop_last": True}, "no last batch"),
        ({"batch_size": None, "split": 1}, "split needs"),
        ({"batch_sampler": 3}, "an iterable"),
        ({"batch_sampler": [1, 2]}, "lists of indices"),
        ({"batch_sampler": [[1], []]}, "no index in it"),
        ({"sampler": BatchSampler(range(4), 2, False)}, "as batch_sampler"),
        ({"skip_bad": True}, "Give them to VideoDataset"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        list(ca.ClipLoader(Same(), AUG, **INLINE, **options))
