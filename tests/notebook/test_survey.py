"""What `survey` says is drawn."""

import kornia.augmentation as K
import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.plan.ops import all_ops
from clipaug.runtime.call import Call
from clipaug.tools.steps import Trace
from tests.support.catalogue import EXAMPLES, OPAQUE, clip_for, sample_for

CLIP = torch.empty(10, 3, 40, 80, dtype=torch.uint8, device="meta")  # it has no pixels to read


@pytest.mark.parametrize(
    ("steps", "area", "aspect", "centre"),
    [
        ([ca.Crop(10, 0, 20, 20), ca.Resize((9, 31))], 1 / 8, 1, (1 / 8, 1 / 2)),
        ([ca.RandomHorizontalFlip(1), ca.Crop(0, 0, 10, 40)], 1 / 8, 4, (3 / 4, 1 / 8)),
        ([ca.RandomRotation(90), ca.CenterCrop((10, 20))], 1 / 16, 2, (1 / 2, 1 / 2)),
        ([ca.Pad((0, 0, 80, 0)), ca.ElasticTransform(), ca.AugMix()], 2, 4, (1, 1 / 2)),
    ],
)
def test_the_part_that_is_shown(steps, area, aspect, centre):
    found = ca.survey(ca.Compose(steps), CLIP, n=3)
    assert np.allclose(found.area, [area] * 3)
    assert np.allclose(found.aspect, aspect)
    assert np.allclose(found.centre, centre)


def test_shares_are_those_of_the_seeds():
    flip, grey = ca.RandomHorizontalFlip(0.3), ca.RandomGrayscale(0.6)
    steps = [ca.RandomTemporalCrop(4), flip, ca.RandomInvert(0.2), grey, ca.RandomVerticalFlip(0)]
    found = ca.survey(aug := ca.Compose(steps), CLIP, n=50, seed=7)
    plans = [aug.sample(CLIP, seed=seed) for seed in range(7, 57)]
    words = "PickFrames", "horizontal=True", "invert", "grey", "horizontal=False"
    assert found.fired == {
        type(step).__name__: sum(word in str(plan) for plan in plans) / 50
        for step, word in zip(steps, words, strict=True)
    }
    assert found.frames.tolist() == [sum(t in p.frames for p in plans) / 50 for t in range(10)]


def test_like_steps_are_told_apart():
    flips = [ca.RandomHorizontalFlip(1), ca.RandomHorizontalFlip(0), ca.RandomHorizontalFlip(1)]
    assert ca.survey(ca.Compose(flips), CLIP, n=2).fired == {
        f"RandomHorizontalFlip #{number}": number % 2 for number in (1, 2, 3)
    }


def test_a_policy_is_broken_down():
    fired = ca.survey(ca.TrivialAugmentWide(), CLIP, n=500).fired
    assert fired["TrivialAugmentWide: equalize"] == pytest.approx(1 / 14, abs=0.03)
    assert fired["TrivialAugmentWide: warp"] == pytest.approx(5 / 14, abs=0.06)


def test_views_and_clips_each_count():
    aug = ca.Views([ca.CenterCrop(20), ca.Drift(ca.RandomRotation(9))])
    found = ca.survey(aug, [CLIP, CLIP, CLIP], n=2)
    assert np.allclose(found.area, [1 / 8, 1] * 6)
    assert found.fired == {"CenterCrop": 0.5, "RandomRotation": 0.5}


def test_only_callables_that_move_nothing_are_passed():
    aug = ca.Compose([ca.RandomApply([K.RandomInvert()], 0.25), ca.CenterCrop(20)])
    found = ca.survey(aug, [CLIP] * 8, n=40)
    assert found.fired == {"Lambda(RandomInvert)": pytest.approx(0.25, abs=0.07), "CenterCrop": 1}
    with pytest.raises(ValueError, match=r"cannot draw a plan past Lambda\(abs\).*pixels_only"):
        ca.survey(ca.Compose([abs]), CLIP)


@pytest.mark.parametrize("tool", [ca.survey, ca.profile])
def test_bad_input(tool):
    clip = torch.zeros(2, 3, 8, 8)
    with pytest.raises(ValueError, match=r"^RandomCrop: cannot take"):
        tool(ca.Compose([ca.RandomCrop(99)]), clip)
    with pytest.raises(ValueError, match="n must be an integer from 1 to"):
        tool(ca.Identity(), clip, n=10**9)
    with pytest.raises(TypeError, match="got a Tensor first"):
        tool(clip, ca.Identity())


@pytest.mark.parametrize(
    "transform",
    [each for each in EXAMPLES if not isinstance(each, OPAQUE)],
    ids=lambda each: type(each).__name__,
)
def test_tracing_changes_no_draw(transform):
    aug, sample = ca.Compose([transform]), sample_for(transform, clip_for(transform)[None])
    trace = Trace(aug, None)
    (plan,) = Call(trace.pipeline, sample).draw(3).public_plans()
    assert [plan] == aug.sample(sample, seed=3)
    assert all(trace.authors(op) for op in all_ops(plan._ops) if not hasattr(op, "chains"))


def test_a_step_that_makes_views_acts_on_all():
    aug = ca.Compose([ca.SlowFastPathways(2), ca.RandomInvert(0)])
    fired = ca.survey(aug, torch.zeros(4, 3, 8, 8), n=2).fired
    assert fired == {"SlowFastPathways": 1, "RandomInvert": 0}


def test_the_frames_of_a_long_video_are_charted_in_runs():
    clip = torch.zeros(1, 3, 8, 8).expand(30_000, -1, -1, -1)
    figure = ca.survey(ca.CenterTemporalCrop(100), clip, n=1).plot()
    (chart,) = [axes for axes in figure.axes if axes.get_title() == "Frames picked"]
    shares, edges, _ = chart.patches[0].get_data()
    assert (len(shares), edges[-1]) == (150, 29_999.5)
    assert shares.sum() * 200 == pytest.approx(100)
