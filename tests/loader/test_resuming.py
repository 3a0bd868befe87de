"""Epochs, and picking up in the middle of one."""

import io
import itertools
import json
import pickle
from pathlib import Path

import pytest
import torch
from torch.utils.data import RandomSampler

import clipaug as ca
from tests.loader.common import AUG, PERSISTENT, Same, Stream, indices, on_ranks, rows, ways
from tests.loader.test_order import loader, wanted

SOURCES = {
    "range": lambda: {"shuffle": True},
    "sampler": lambda: {"sampler": RandomSampler(Same(), replacement=True)},
    "stream": lambda: {"dataset": Stream(splits_itself=True)},
}


def _after(each, count):
    batches = list(itertools.islice(each, count))
    file = io.BytesIO()
    torch.save(each.state_dict(), file)
    return rows(batches), torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@ways()
@pytest.mark.parametrize("source", SOURCES)
def test_a_new_loader_goes_on_where_the_old_one_stopped(way, source):
    whole, stopped, resumed = (
        loader(**SOURCES[source](), **way, batch_size=2, seed=seed) for seed in (5, 5, None)
    )
    whole.set_epoch(3)
    stopped.set_epoch(3)
    before, state = _after(stopped, 3)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert before + rows(resumed) == rows(whole)
    assert rows(resumed) == rows(whole)


def test_warm_workers_follow_a_loaded_state():
    before, state = _after(loader(shuffle=True), 1)
    with loader(shuffle=True, seed=9, **PERSISTENT) as resumed:
        next(iter(resumed))
        resumed.load_state_dict(state)
        assert sorted(before + rows(resumed)) == wanted(0)


def test_resuming_on_more_ranks_with_another_batch_size(monkeypatch):
    (first, state), (second, other) = on_ranks(
        monkeypatch, 2, lambda: _after(loader(shuffle=True, batch_size=2), 1)
    )
    assert state == other

    def rest():
        each = loader(shuffle=True, batch_size=1, shard="exact", seed=None)
        each.load_state_dict(state)
        return rows(each)

    assert sorted(itertools.chain(first, second, *on_ranks(monkeypatch, 3, rest))) == wanted(0)


@pytest.mark.parametrize(
    ("taken", "named", "left"),
    [(1, 0, wanted(0)[4:]), (1, 1, wanted(1)), (3, None, wanted(1)), (3, 0, []), (0, 0, wanted(0))],
    ids=["same epoch", "other epoch", "at the end", "at the end of the same", "at the start"],
)
def test_set_epoch_after_loading(taken, named, left):
    resumed = loader()
    resumed.load_state_dict(_after(loader(), taken)[1])
    if named is not None:
        resumed.set_epoch(named)
    assert rows(resumed) == left


def test_epochs_count_when_they_begin():
    each = loader()
    iter(each)
    assert rows([next(iter(each))]) == wanted(0)[:4]
    assert (each.next_epoch, rows(each)) == (1, wanted(1))
    each.sampler.set_epoch(1)
    assert rows(each) == wanted(1)


@ways("threads", "persistent")
def test_a_peek_leaves_the_running_epoch_whole(way):
    with loader(**way) as each:
        list(each)
        seen = [batch for batch in each if next(iter(each))]
    assert rows(seen) == wanted(1)


def test_a_loader_pickles_for_spawned_ranks():
    with loader(**PERSISTENT) as each:
        list(each)
        with pickle.loads(pickle.dumps(each)) as twin:
            assert rows(twin) == wanted(1)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("stored/*_loader_state.json"))
)
def test_a_stored_state_still_resumes(path):
    """Each holds a state, the indices that were left, and where their crops began."""
    stored = json.loads(path.read_text())
    ramp = torch.arange(200, dtype=torch.uint8).expand(1, 1, 1, -1)
    each = ca.ClipLoader(
        Same(20, ramp), ca.RandomCrop(1), batch_size=3, shuffle=True, num_workers=0
    )
    each.load_state_dict(stored["state"])
    assert [[index, clip[0]] for index, clip in rows(each)] == stored["left"]


def test_a_state_that_does_not_fit_is_refused():
    state = _after(loader(), 1)[1]
    for bad, message in [
        (state | {"format": 2}, r"format 2.*Upgrade"),
        (state | {"length": 12}, "over 12 samples, and the dataset has 11"),
        (state | {"position": -1}, "position must be an integer"),
        ({"format": 1}, "all that state_dict"),
        ({"weight": 1}, "what state_dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader().load_state_dict(bad)
    grown = ca.ClipLoader(Same(12), AUG, num_workers=0)
    grown.load_state_dict(_after(loader(), 3)[1])
    assert indices(grown) == list(range(12))
