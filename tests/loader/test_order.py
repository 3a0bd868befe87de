"""Who sees which sample, and with which draw."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import DistributedSampler, WeightedRandomSampler

import clipaug as ca
from clipaug.data.loader.order import permutation
from tests.loader.common import (
    AUG,
    CLIP,
    INLINE,
    PROCESSES,
    THREADS,
    Calling,
    Drawing,
    Same,
    Stream,
    indices,
    on_ranks,
    rows,
    ways,
)


def loader(dataset=None, transform=AUG, **options):
    options = {"batch_size": 4, "seed": 5, **INLINE, **options}
    return ca.ClipLoader(Same() if dataset is None else dataset, transform, **options)


def wanted(epoch, count=11):
    return [(at, AUG(CLIP, seed=(5, epoch, at, 0)).numpy().tobytes()) for at in range(count)]


@ways("inline", "threads", "processes", "persistent")
@pytest.mark.parametrize("split", ["auto", None, 1])
def test_each_sample_comes_once_with_the_draw_of_its_seed(way, split):
    with loader(shuffle=True, split=split, **way) as each:
        epochs = [list(each), list(each)]
        each.set_epoch(7)
        epochs += [list(each), list(each)]
    for epoch, batches in zip((0, 1, 7, 8), epochs, strict=True):
        assert [len(clips) for clips, _ in batches] == [4, 4, 3]
        assert sorted(rows(batches)) == wanted(epoch)
    assert len({tuple(indices(batches)) for batches in epochs}) == 4
    assert len({clip for batches in epochs for _, clip in rows(batches)}) == 44


def test_the_batch_size_changes_neither_order_nor_draws():
    first, *others = (rows(loader(shuffle=True, batch_size=size)) for size in (1, 3, 64))
    assert others == [first, first]


def test_shuffles_are_even():
    firsts = [permutation(5, 0, epoch)[0] for epoch in range(2000)]
    assert np.bincount(firsts).tolist() == pytest.approx([400] * 5, abs=60)
    for length in (0, 1, 1024, 1025):
        assert sorted(permutation(length, 0, 0)) == list(range(length))


@pytest.mark.parametrize("length", [0, 1, 2, 11, 12])
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("shard", ["pad", "exact"])
@pytest.mark.parametrize("source", ["range", "sampler", "stream"])
def test_ranks_share_an_epoch(monkeypatch, length, drop_last, shard, source):
    options = {
        "range": {"dataset": Same(length), "shuffle": True},
        "sampler": {"sampler": range(length)},
        "stream": {"dataset": Stream(length)},
    }[source]

    def run():
        each = loader(**options, batch_size=2, drop_last=drop_last, shard=shard)
        batches = list(each)
        assert source == "stream" or len(each) == len(batches)
        return rows(batches)

    ranks = on_ranks(monkeypatch, 3, run)
    seen = [row for own in ranks for row in own]
    assert len(set(seen)) == len(seen)
    if drop_last:
        assert [len(own) for own in ranks] == [length // 6 * 2] * 3
        assert set(seen) <= set(wanted(0, length))
    elif shard == "exact":
        assert sorted(seen) == wanted(0, length)
    else:
        assert [len(own) for own in ranks] == [-(-length // 3)] * 3
        assert set(seen) >= set(wanted(0, length))


def test_ranks_agree_on_an_order_without_a_seed(monkeypatch):
    ranks = on_ranks(monkeypatch, 2, lambda: indices(loader(Same(12), shuffle=True, seed=None)))
    assert sorted(ranks[0] + ranks[1]) == list(range(12))


def test_a_distributed_sampler_is_followed(monkeypatch):
    def run(rank):
        sampler = DistributedSampler(Same(), 2, rank)
        each = loader(sampler=sampler)
        first, second = rows(each), rows(each)
        assert [index for index, _ in second] == list(sampler) != [index for index, _ in first]
        sampler.set_epoch(7)
        return rows(each)

    seen = run(0) + run(1)
    assert len(set(seen)) == 12
    assert set(seen) > set(wanted(7))


@ways()
def test_a_repeated_index_draws_anew(way):
    assert len(set(rows(loader(sampler=torch.tensor([3] * 9), **way)))) == 9


@pytest.mark.parametrize("options", [{"sampler": [3, 3]}, {"shard": "off"}, {"dataset": Stream(2)}])
def test_ranks_that_read_the_same_samples_draw_differently(monkeypatch, options):
    first, second = on_ranks(monkeypatch, 2, lambda: rows(loader(**options)))
    assert [index for index, _ in first] == [index for index, _ in second]
    assert len({*first, *second}) == 2 * len(first)


def test_a_sampler_draws_by_seed_and_epoch():
    def epochs():
        each = loader(sampler=WeightedRandomSampler([1.0] * 11, 9))
        return indices(each), indices(each)

    first, second = epochs()
    assert epochs() == (first, second)
    assert first != second


def test_a_sampler_may_be_endless_and_give_any_key():
    keys = iter(lambda: ("key", 2), None)
    clips, sizes = next(iter(loader(Calling(lambda key: (CLIP, key[1])), sampler=keys, **THREADS)))
    assert len(set(rows([(clips, sizes)]))) == 4


@ways()
def test_a_stream_gives_each_sample_once(way):
    each = loader(Stream(splits_itself=True), **way)
    assert [sorted(rows(each)), sorted(rows(each))] == [wanted(0), wanted(1)]


def test_a_stream_that_does_not_split_itself_is_not_doubled():
    for kind in ("auto", "processes"):
        assert rows(loader(Stream(), num_workers="auto", worker_type=kind)) == wanted(0)
    assert indices(loader((CLIP, at) for at in range(5))) == list(range(5))


def test_manual_seed_repeats_a_run():
    def run(seed):
        torch.manual_seed(seed)
        return rows(loader(shuffle=True, seed=None))

    assert run(0) == run(0) != run(1)


def _drawn(each):
    return torch.cat([numbers for _ in range(3) for numbers, _ in each])


@ways("inline", "threads", "processes", "persistent")
def test_a_datasets_own_draws_differ_between_samples_epochs_and_ranks(monkeypatch, way):
    def run():
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        with loader(Drawing(8), None, seed=None, **way) as each:
            return _drawn(each)

    drawn = torch.cat(on_ranks(monkeypatch, 2, run))
    assert len(drawn.unique()) == 24 * 4


def test_a_datasets_own_draws_repeat_at_any_worker_count():
    Drawing()[0]
    states = torch.get_rng_state(), random.getstate()
    first = _drawn(loader(Drawing(), None))
    assert torch.equal(states[0], torch.get_rng_state())
    assert states[1] == random.getstate()
    assert torch.equal(
        _drawn(loader(Drawing(), None, batch_size=2, **{**PROCESSES, "num_workers": 4})), first
    )
    assert not torch.equal(_drawn(loader(Drawing(), None, seed=6)), first)


@ways()
def test_frames_of_a_clip_share_a_draw(way):
    still = CLIP[:1, :, :8].expand(4, -1, -1, -1).sort().values  # brighter towards the right
    crop_and_flip = ca.Compose([ca.RandomResizedCrop(8, ratio=(4, 12)), ca.RandomHorizontalFlip()])
    clips = torch.cat([clips for clips, _ in loader(Same(32, still), crop_and_flip, **way)])
    assert (clips == clips[:, :1]).all()
    assert len(clips.unique(dim=0)) > 24
    assert set((clips[:, 0, 0, 0, 0] > clips[:, 0, 0, 0, -1]).tolist()) == {False, True}
