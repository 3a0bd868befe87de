"""What is changed between epochs takes effect, and what is changed after `iter` waits."""

import functools
import os

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.loader.common import PERSISTENT, Calling, Same, indices, rows
from tests.loader.test_habits import DATA, Resampling, Reshuffling
from tests.loader.test_order import loader, wanted
from tests.support.videos import write_video

ZEROS = torch.zeros(1, 1, 4, 4)
ONE_WORKER = {**PERSISTENT, "num_workers": 1}
AMOUNT = 0


class Adding:
    """Its text shows nothing of what it holds."""

    __slots__ = ("amount",)

    def __init__(self, amount):
        self.amount = amount

    def __call__(self, clip):
        return clip + self.amount

    def collate(self, samples):
        clips, workers = ca.collate(samples)
        return self(clips), workers


class Shifting(ca.Transform):
    def __init__(self):
        super().__init__()
        self._amount = 0

    def draw(self, rng, spec):
        return ca.Normalize([-self._amount], [1])


def _add_global(clip):
    return clip + AMOUNT


def test_persistent_workers_restart_after_each_edit_and_only_then(monkeypatch):
    tensor, array, options = torch.zeros(()), np.zeros(1, np.float32), {"amount": 0}
    slots, last, own, data = Adding(0), Adding(0), Shifting(), Adding(0)
    bound = functools.partial(torch.add, other=0)
    steps = [lambda clip: clip, Adding(tensor), slots, own, bound, _add_global]
    steps += [lambda clip: clip + float(array[0]), lambda clip: clip + options["amount"]]
    aug = ca.Compose(steps)
    edits = [
        lambda: aug.transforms.__setitem__(0, ca.Lambda(lambda clip: clip + 1)),
        lambda: tensor.data.fill_(1),
        lambda: array.fill(1),
        lambda: options.update(amount=1),
        lambda: bound.keywords.update(other=1),
        lambda: monkeypatch.setitem(globals(), "AMOUNT", 1),
        lambda: setattr(own, "_amount", 1),
        *(functools.partial(setattr, each, "amount", 1) for each in (slots, last, data)),
    ]

    def epoch():
        ((clips, workers),) = each
        return clips.mean().item(), workers.item()

    dataset = Calling(lambda _: (data(ZEROS), os.getpid()), 1)
    with ca.ClipLoader(dataset, aug, collate_fn=last.collate, **ONE_WORKER) as each:
        for total, edit in enumerate([lambda: None, *edits]):
            edit()
            first = epoch()
            assert first[0] == total
            assert epoch() == first


def test_persistent_workers_follow_a_datasets_pipeline_and_outlive_a_skip(tmp_path):
    paths = [write_video(tmp_path / "a.mp4", 2), tmp_path / "missing.mp4"]
    videos = ca.VideoDataset(paths, transform=ca.Compose([ca.RandomCrop(8)]), skip_bad=True)

    def epoch():
        return {(size.item(), worker.item()) for size, worker in each}

    with ca.ClipLoader(videos, lambda item: (item[0].shape[-1], os.getpid()), **ONE_WORKER) as each:
        first = epoch()
        assert (len(videos.skipped), epoch()) == (1, first)
        videos.transform.transforms[0] = ca.RandomCrop(12)
        assert [size for size, _ in epoch()] == [12]


def test_an_edit_during_an_epoch_reaches_the_next():
    step = Adding(0)
    with ca.ClipLoader([ZEROS], ca.Compose([step]), **ONE_WORKER) as each:
        for _ in each:
            step.amount = 1
        assert next(iter(each)).mean() == 1


def test_an_iterator_keeps_its_epoch():
    each = loader()
    batches = iter(each)
    each.set_epoch(5)
    assert (rows(batches), each.next_epoch, rows(each)) == (wanted(0), 5, wanted(5))


def test_an_iterator_keeps_its_place_when_a_state_is_loaded():
    other = loader()
    other.set_epoch(3)
    next(iter(other))
    each = loader()
    batches = iter(each)
    each.load_state_dict(other.state_dict())
    assert (rows(batches), rows(each)) == (wanted(0), wanted(3)[4:])


def test_an_iterator_keeps_its_settings():
    each = loader()
    batches = iter(each)
    each.dataset, each.transform, each.batch_size, each.shuffle = Same(3), None, 1, True
    assert rows(batches := list(batches)) == wanted(0)
    assert (len(batches), len(list(each))) == (3, 3)


@pytest.mark.parametrize("name", ["epoch", "hidden"])
def test_samplers_and_streams_get_each_iterators_epoch(name):
    for each in (loader(DATA, None, sampler=Resampling(name)), loader(Reshuffling(name), None)):
        batches = iter(each)
        each.set_epoch(5)
        assert (indices(batches), indices(each)) == ([0], [5])


def test_the_sampler_names_the_epoch_of_an_iterator_that_has_not_begun():
    """Lightning resumes in this order, also after an epoch that it had cut short."""
    each = loader()
    next(iter(each))
    each.load_state_dict(each.state_dict())
    batches = iter(each)
    each.sampler.set_epoch(1)
    assert (rows(batches), each.next_epoch) == (wanted(1), 2)
