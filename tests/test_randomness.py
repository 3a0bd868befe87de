"""Who shares a draw, and what a draw follows from."""

import numpy as np
import pytest
import torch
from scipy import stats

import clipaug as ca
from tests.support.clips import as_array, as_images, noise

STILL = noise(1, 3, 24, 32).expand(4, -1, -1, -1)
BATCH = STILL.expand(32, -1, -1, -1, -1)
CROP = ca.RandomResizedCrop(8)
AUG = ca.Compose([CROP, ca.RandomHorizontalFlip()])


def _distinct(tensors):
    return len({tensor.numpy().tobytes() for tensor in tensors})


def test_frames_share_a_draw_and_clips_do_not():
    result = AUG(BATCH, seed=0)
    assert all(_distinct(clip) == 1 for clip in result)
    assert _distinct(result) == 32
    flipped = sum(plan.matrix[0, 0, 0] < 0 for plan in AUG.sample(BATCH, seed=0))
    assert 0 < flipped < 32


def test_scopes():
    assert _distinct(ca.PerBatch(AUG)(BATCH, seed=0)) == 1
    assert _distinct([ca.PerBatch(AUG)(BATCH, seed=seed)[0] for seed in range(5)]) == 5
    assert _distinct(ca.PerBatch(AUG)(BATCH, seeds=list(range(32)))) == 1
    assert _distinct(ca.PerFrame(AUG)(BATCH[:4], seed=0).flatten(0, 1)) == 16
    shared = ca.PerBatch(ca.PerFrame(AUG))(BATCH, seed=0)
    assert (_distinct(shared), _distinct(shared[0])) == (1, 4)
    after = ca.Compose([ca.PerBatch(ca.RandomResize(20, 40)), CROP])(BATCH, seed=0)
    assert _distinct(after) == 32


def test_unseeded_calls_follow_torch():
    torch.manual_seed(5)
    first = [AUG(BATCH[:size]) for size in (4, 4, 3)]
    assert _distinct(torch.cat(first)) == 11
    torch.manual_seed(5)
    assert all(torch.equal(AUG(BATCH[: len(batch)]), batch) for batch in first)


def test_seeded_and_fixed_calls_leave_torch_alone():
    before = torch.get_rng_state()
    AUG(STILL, seed=1)
    ca.Compose([ca.Resize(4), ca.ToTensor()])(STILL)
    ca.functional.hflip(STILL)
    assert torch.equal(torch.get_rng_state(), before)


def test_ranks_differ_unless_seeded(monkeypatch):
    unseeded, seeded = [], []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        torch.manual_seed(0)
        unseeded.append(AUG(STILL))
        seeded.append(AUG(STILL, seed=0))
    assert (_distinct(unseeded), _distinct(seeded)) == (2, 1)


def test_a_clip_of_a_batch_draws_as_a_single_clip():
    singles = [AUG.sample(STILL, seed=(7, 2, index)) for index in range(32)]
    assert AUG.sample(BATCH, seed=(7, 2)) == singles
    assert AUG.sample(BATCH, seeds=[(7, 2, index) for index in range(32)]) == singles
    assert AUG.sample(BATCH, seeds=torch.arange(32))[5] == AUG.sample(STILL, seed=np.int64(5))


def test_similar_seeds_give_unrelated_draws():
    seeds = [0, 1, -1, 2**64, -(2**64), 2**64 + 1, (0, 0), (0, 1), (1, 0), (0, 0, 0), ()]
    assert len({AUG.sample(noise(1, 1, 500, 500), seed=seed) for seed in seeds}) == len(seeds)


def test_draws_do_not_depend_on_the_kind_of_input():
    kinds = (STILL, as_array(STILL), as_images(STILL), STILL.float(), STILL.to("meta"))
    assert len({AUG.sample(clip, seed=3)._ops for clip in kinds}) == 1


def test_each_place_has_a_stream_of_its_own():
    flip = ca.RandomHorizontalFlip()
    counts = {len(plan._ops) for plan in ca.Compose([flip, flip]).sample(BATCH, seed=0)}
    assert counts == {0, 1, 2}
    plans = [ca.Compose([first, CROP]).sample(STILL, seed=4) for first in (ca.Identity(), flip)]
    assert plans[0]._ops[-2:] == plans[1]._ops[-2:]


def test_the_source_is_splitmix64():
    assert ca.Rng(0).random() == (0xE220A8397B1DCDAF >> 11) / 2**53


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.uniform(2, 5), stats.uniform(2, 3)),
        (lambda rng: rng.normal(1, 2), stats.norm(1, 2)),
    ],
)
def test_continuous_draws(draw, law):
    rng = ca.Rng(1)
    assert stats.kstest([draw(rng) for _ in range(5000)], law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda rng: rng.integers(-1, 2), [1 / 3] * 3),
        (lambda rng: rng.choice("abc", [1, 0, 3]), [0.25, 0.75]),
        (lambda rng: str(rng.permutation(3)), [1 / 6] * 6),
    ],
)
def test_discrete_draws(draw, shares):
    rng = ca.Rng(2)
    _, counts = np.unique([draw(rng) for _ in range(6000)], return_counts=True)
    assert stats.chisquare(counts, np.multiply(shares, 6000)).pvalue > 1e-3


def test_fixed_steps_in_a_batch_see_each_clips_own_size():
    steps = [ca.RandomResize(8, 12), ca.RandomChoice([ca.CenterCrop(6), ca.Resize(7)])]
    aug, clip = ca.Compose([*steps, ca.Resize(6), ca.CenterCrop(5)]), noise(1, 3, 9, 14)
    plans = aug.sample(torch.stack([clip] * 24), seed=3)
    assert plans == [aug.sample(clip, seed=(3, index)) for index in range(24)]
    assert len(set(plans)) > 4
