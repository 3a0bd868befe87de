"""Statistics of a whole clip, the range of floats, noise and erasing."""

import warnings

import pytest
import torch

import clipaug as ca
from tests.support.clips import MEAN, STD, noise
from tests.support.steps import assert_within

# It brightens from frame to frame.
CLIP = (noise(4, 3, 20, 24) // 4 + torch.arange(4).view(4, 1, 1, 1) * 40).byte()
JITTER, TO_FLOAT = ca.ColorJitter(0.4), ca.ToDtype(torch.float32, scale=True)

by_statistics = pytest.mark.parametrize(
    "build",
    [
        lambda statistics: ca.ColorJitter(contrast=(0.5, 0.5), statistics=statistics),
        lambda statistics: ca.RandomAutocontrast(1, statistics=statistics),
        lambda statistics: ca.RandomEqualize(1, statistics=statistics),
    ],
    ids=["contrast", "autocontrast", "equalize"],
)


@by_statistics
def test_clip_statistics_are_those_of_its_frames_side_by_side(runner, build):
    joined = build("frame")(torch.cat(list(CLIP), dim=1))
    wanted = torch.stack(joined.split(20, dim=1))
    assert_within(runner([build("clip")], CLIP), wanted, 1e-4)
    assert (build("frame")(CLIP).int() - wanted).abs().max() > 10


@by_statistics
@pytest.mark.parametrize("comes_first", [True, False])
@pytest.mark.parametrize(
    "other",
    [
        ca.CenterTemporalCrop(2),
        ca.CenterTemporalCrop(7, if_short="repeat"),
        ca.PerFrame(ca.RandomCrop(16)),
        ca.Drift(JITTER),
        ca.SlowFastPathways(2),
        ca.CenterCrop(4),
    ],
    ids=lambda each: type(each).__name__,
)
def test_clip_statistics_see_the_clip_as_it_is_at_their_step(build, other, comes_first):
    def run(*between):
        steps = (
            [build("clip"), *between, other] if comes_first else [other, *between, build("clip")]
        )
        return ca.Compose(steps)(CLIP, seed=0)

    torch.testing.assert_close(run(ca.Identity()), run(torch.clone), rtol=0, atol=0)


@by_statistics
def test_inside_per_frame_a_clip_is_one_frame(build):
    assert torch.equal(ca.PerFrame(build("clip"))(CLIP), build("frame")(CLIP))


def test_a_flat_frame_stays_flat_through_resize_and_autocontrast(runner):
    flat = torch.full((1, 3, 23, 31), 127, dtype=torch.uint8)
    assert (runner([ca.Resize((9, 14)), ca.RandomAutocontrast(1)], flat) == 127).all()


@pytest.mark.parametrize(
    ("steps", "clip", "words"),
    [
        ([JITTER], CLIP.float(), r"0\.\.1.*0\.\.255"),
        ([ca.ToDtype(torch.float32), ca.RandomEqualize(1)], CLIP, r"0\.\.255"),
        ([ca.PerFrame(JITTER)], CLIP.half(), r"0\.\.255"),
        ([ca.Views([ca.Identity(), JITTER])], CLIP.float(), r"0\.\.255"),
        ([ca.Views([TO_FLOAT, JITTER])], CLIP.float(), r"0\.\.255"),
        ([ca.Views([JITTER, ca.Compose([ca.ToDtype(torch.float32), JITTER])])], CLIP, "255"),
        ([abs, ca.GaussianNoise()], CLIP.float(), r"0\.\.255"),
        ([TO_FLOAT, ca.Normalize(MEAN, STD), JITTER], CLIP, "normalised"),
        ([TO_FLOAT, JITTER, ca.Normalize(MEAN, STD), JITTER], CLIP, "normalised"),
    ],
)
def test_floats_outside_the_range_warn(steps, clip, words):
    with pytest.warns(UserWarning, match=words):
        ca.Compose(steps)(clip)


@pytest.mark.parametrize(
    ("steps", "clip"),
    [
        ([TO_FLOAT, JITTER], CLIP),
        ([JITTER], ca.Resize(50, "bicubic")((noise(2, 3, 9, 9) > 127).float())),
        ([ca.Normalize([0], [255]), JITTER], CLIP.float()),
        ([ca.Grayscale(), ca.GaussianBlur(3), ca.GaussianNoise(clip=False)], CLIP.float()),
        ([TO_FLOAT, ca.Normalize(MEAN, STD), ca.RandomErasing(1, value="random")], CLIP),
        ([TO_FLOAT, ca.PerFrame([ca.Normalize(MEAN, STD)])], CLIP),
        ([ca.PerFrame([TO_FLOAT, ca.RandomApply([JITTER]), ca.Normalize(MEAN, STD)])], CLIP),
        ([ca.AugMix()], CLIP),
    ],
)
def test_other_floats_do_not_warn(steps, clip):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for seed in range(6):
            ca.Compose(steps)(clip, seed=seed)


def test_erasing_keeps_its_box_and_refreshes_its_noise():
    result = ca.RandomErasing(1, (0.3, 0.3), value="random")(torch.zeros(4, 3, 40, 40), seed=0)
    erased = result != 0
    assert (erased == erased[0, 0]).all()
    assert not torch.equal(result[0], result[1])
    assert (result[erased].mean(), result[erased].std()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize(
    "step", [ca.GaussianNoise(), ca.ColorJitter(0.4), ca.RandomSolarize(0.5, 1)]
)
def test_floats_below_zero_get_the_range_warning(step):
    clip = noise(2, 3, 8, 8, dtype=torch.float32)
    with pytest.warns(UserWarning, match=r"below 0.*-1\.\.1"):
        step(2 * clip - 1)
    with pytest.warns(UserWarning, match="has been normalised"):
        ca.Compose([ca.Normalize([0], [0.25]), step])(clip)
