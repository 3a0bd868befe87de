"""Amounts that move from the first frame to the last."""

import pytest
import torch

import clipaug as ca
from tests.support.catalogue import EXAMPLES, clip_for, sample_for

CLIP = torch.full((9, 3, 60, 80), 100, dtype=torch.uint8)


def _assert_moves_evenly(series, rounding):
    for values in series:
        steps = values.double().diff()
        assert (steps >= 0).all() or (steps <= 0).all()
        assert (steps - steps.mean()).abs().max() <= rounding
    assert {bool(values[0] < values[-1]) for values in series} == {True, False}


def _matrices(transform):
    return torch.stack([ca.Drift(transform).sample(CLIP, seed=seed).matrix for seed in range(12)])


def test_pan():
    _assert_moves_evenly(_matrices(ca.RandomCrop(20))[..., 0, 2], 1)


def test_zoom():
    _assert_moves_evenly((16 / _matrices(ca.RandomResizedCrop(16))[..., 0, 0]).round(), 1)


def test_turn():
    _assert_moves_evenly(_matrices(ca.RandomRotation(60))[..., 0, 1].asin(), 1e-9)


def test_light():
    light = ca.Drift(ca.ColorJitter(brightness=0.6))
    _assert_moves_evenly(light([CLIP] * 12, seed=0)[..., 0, 0, 0], 1)


def test_decisions_hold_for_the_whole_clip():
    flips = _matrices([ca.RandomHorizontalFlip(), ca.RandomCrop(20)])[..., 0, 0]
    assert (flips == flips[:, :1]).all()
    assert flips.unique().tolist() == [-1, 1]


def test_noise_stays_fresh():
    result = ca.Drift(ca.GaussianNoise())(CLIP)
    assert not torch.equal(result[0], result[1])


def test_a_decision_made_from_an_amount_is_refused():
    class Fickle(ca.Transform):
        def draw(self, rng, spec):
            return ca.RandomInvert(1) if rng.uniform() < 0.5 else None

    with pytest.raises(ValueError, match=r"Drift: .*rng\.random\(\)"):
        ca.Drift(Fickle())([CLIP] * 12, seed=0)


@pytest.mark.parametrize("scope", [ca.Drift, ca.PerFrame])
@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda each: type(each).__name__)
def test_every_transform_runs_in_a_scope_or_says_why_not(scope, transform):
    batch, refusals = clip_for(transform)[None], []
    for seed in range(3):
        try:
            scope(transform)(sample_for(transform, batch), seed=seed)
        except ValueError as error:
            refusals.append(str(error))
    reasons = "needs the whole clip", "frames of a clip must match", "cannot be interpolated"
    assert [text for text in refusals if not any(reason in text for reason in reasons)] == []
