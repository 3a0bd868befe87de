"""What is kept between calls, or is drawn and packed for a batch at once, changes no result."""

import random

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug import compiler
from clipaug.plan import fusion
from clipaug.plan.ops import NestedOp, PickFrames, specs_along
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import StageBuilder
from clipaug.plan.template import Recurring
from tests.support.catalogue import EXAMPLES, clip_for, sample_for
from tests.support.clips import MEAN, STD, noise, restrided
from tests.support.steps import Returning


@pytest.fixture
def builds(monkeypatch):
    """The schedules that were built, and not found in the cache."""
    built, build = [], compiler.build_schedule
    monkeypatch.setattr(compiler, "_schedules", Recurring(100))
    monkeypatch.setattr(compiler, "build_schedule", lambda *given: built.append(1) or build(*given))
    return built


def assert_as_if_uncached(transform, clip, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "_schedules", Recurring(100))
        patch.setattr(fusion, "_templates", Recurring(100))
        wanted = transform(clip, seed=seed)
    torch.testing.assert_close(transform(clip, seed=seed), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda t: type(t).__name__)
def test_a_draw_that_has_come_up_before_gives_the_same(transform):
    if isinstance(transform, ca.Only | ca.RandomIoUCrop | ca.MixUp | ca.CutMix):
        with pytest.raises(ValueError, match=r"Only names|needs boxes|mixes the clips"):
            transform(clip_for(transform))
        return
    aug, clip = ca.Compose([transform, ca.ToImage()]), clip_for(transform)
    for seed in (0, 1, 2) * 3:
        assert_as_if_uncached(aug, clip := clip.flip(2), seed)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", [None, "THWC", "CTHW"])
def test_crops_anywhere_in_any_memory(dtype, layout):
    steps = [ca.RandomCrop(7), ca.Resize(5), ca.CenterTemporalCrop(3, 2), ca.Pad(1)]
    aug, shape = ca.Compose(steps, layout=layout), (6, 12, 11, 9)
    for seed in range(30):
        clip = restrided(random.Random(seed % 3), noise(*shape, dtype=dtype, seed=seed))
        assert_as_if_uncached(aug, clip, seed)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_resized_crops_of_any_size_share_a_schedule(interpolation, builds):
    crop = ca.RandomResizedCrop(6, interpolation=interpolation)
    aug = ca.Compose([crop, ca.RandomHorizontalFlip(), ca.Pad(1), ca.ToTensor()])
    clip = noise(2, 3, 12, 14)
    sizes = [aug.sample(clip, seed=seed)._ops[0].fields()[2:] for seed in range(100)]
    assert len(set(sizes)) > 30
    assert (6, 6) in sizes  # which is not resized at all
    for seed in range(100):
        aug({"video": clip, "label": seed}, seed=seed)
    assert len(builds) <= 2 * 2 + sizes.count((6, 6))  # a flip or none, each kept the second time
    for seed in range(100):
        assert_as_if_uncached(aug, clip, seed)


def test_arrays_in_any_memory():
    aug = ca.Compose([ca.RandomResizedCrop(3, scale=(0.5, 1)), ca.ToTensor()])
    array = noise(2, 12, 14, 3, dtype=torch.uint16).numpy()
    unaligned = np.frombuffer(b"0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    for seed in range(10):
        for clip in (
            array,
            array[::-1, ::-1],
            array[:, :, ::-2, ::-1],
            array.astype(">u2"),
            unaligned,
        ):
            assert_as_if_uncached(aug, clip, seed)
    assert all(type(ca.CenterCrop(4)(array)) is np.ndarray for _ in range(4))


def test_edits_in_place_take_effect():
    clip, crop, scale = noise(2, 3, 12, 14), ca.RandomResizedCrop(6), ca.Normalize([0], [1])
    aug = ca.Compose([crop, ca.ToTensor(), scale])
    for given in (clip, torch.stack([clip] * 3), torch.stack([clip] * 16)):
        crop.size, scale.std, aug.transforms[3:] = (6, 6), [1], []
        before = [aug(given, seed=0) for _ in range(3)][-1]
        scale.std = [0.5]
        assert torch.equal(aug(given, seed=0), before * 2)
        aug.transforms.append(ca.RandomHorizontalFlip(1))
        assert torch.equal(aug(given, seed=0), before.flip(-1) * 2)
        crop.size = 4, 5
        assert aug(given, seed=0).shape[-2:] == (4, 5)


def test_ops_with_equal_numbers_are_told_apart():
    clip = noise(2, 3, 8, 8)
    for step in [ca.RandomHorizontalFlip(1), ca.RandomPosterize(1, 1), ca.RandomSolarize(1, 1)] * 2:
        assert_as_if_uncached(step, clip, 0)


def test_errors_warnings_gradients_and_overrides_are_not_passed_by(monkeypatch):
    clip, invert = noise(2, 3, 8, 8, dtype=torch.float32), ca.RandomSolarize(0.5, 1)
    for _ in range(3):
        invert(clip), ca.CenterCrop(4)(clip)
    with pytest.warns(UserWarning, match="past 1"):
        invert(clip * 255)
    with pytest.raises(ValueError, match=r"^RandomCrop: cannot take"):
        ca.RandomCrop(9)(clip)
    assert ca.CenterCrop(4)(clip.clone().requires_grad_()).requires_grad
    monkeypatch.setenv("CLIPAUG_BACKEND", "fastest")
    with pytest.raises(ValueError, match="CLIPAUG_BACKEND"):
        ca.CenterCrop(4)(clip)


def test_what_is_kept_is_bounded(monkeypatch, builds):
    monkeypatch.setattr(compiler, "_schedules", Recurring(10))
    for side in sorted([*range(1, 40)] * 3):
        ca.Pad(side)(noise(1, 1, 2, side))
    assert 0 < len(compiler._schedules.kept) <= 10


class Counted(ca.RandomResizedCrop):
    draws = 0

    def draw(self, rng, spec):
        self.draws += 1
        return rng.choice([ca.RandomCrop(4), ca.RandomResizedCrop(4), [torch.clone, ca.Resize(4)]])


def test_a_users_step_draws_once_for_each_clip_even_if_its_base_draws_in_arrays():
    step, batch = Counted(4), noise(40, 2, 3, 8, 8)
    wanted = torch.stack([step(clip, seed=seed) for seed, clip in enumerate(batch)])
    assert torch.equal(step(batch, seeds=range(40)), wanted)
    assert step.draws == 80


_IN_ARRAYS = [
    ca.RandomResizedCrop(5, (0.9, 1.0), (2.0, 3.0)),  # for which hardly an attempt fits
    ca.RandomResizedCrop(5, (0.25, 0.25), (1.0, 1.0)),  # whose sides are exact ties
    ca.ColorJitter(0.4, hue=0.1),
    ca.ColorJitter(),
    ca.RandomErasing(value="random"),
    ca.RandAugment(9, 30, fill=3),
    ca.Compose([ca.RandomInvert(), ca.RandAugment(), ca.ColorJitter(0.4), ca.RandomGrayscale()]),
    ca.Compose([ca.RandomApply([ca.Resize(9)]), ca.RandomResizedCrop(4), ca.GaussianBlur(3)]),
    ca.Compose([ca.Views(ca.RandomCrop(5), 2), ca.ToTensor(), ca.Normalize(MEAN, STD)]),
]
_ALONE = ca.MixUp | ca.CutMix | ca.PerBatch | ca.Lambda | ca.LinearTransformation | ca.OnBatch


@pytest.mark.parametrize(
    "transform", [t for t in (*EXAMPLES, *_IN_ARRAYS) if not isinstance(t, _ALONE)], ids=repr
)
def test_a_batch_draws_what_its_clips_draw_alone(transform):
    clip = clip_for(transform) if transform in EXAMPLES else noise(2, 3, 15, 15)
    plans = transform.sample(sample_for(transform, clip.expand(200, *clip.shape)), seeds=range(200))
    alone = [transform.sample(sample_for(transform, clip), seed=seed) for seed in range(200)]
    assert repr([plan._ops for plan in plans]) == repr([plan._ops for plan in alone])


@pytest.mark.parametrize(
    "step",
    [
        ca.RandomGrayscale(1),
        ca.ColorJitter(saturation=0.4),
        ca.RandAugment(9),
        ca.RandomErasing(1, value=(1, 2, 3)),
    ],
)
def test_a_batch_is_checked_as_a_clip_is(step):
    with pytest.raises(ValueError, match=rf"^{type(step).__name__}: .*channel"):
        step(noise(16, 2, 2, 8, 8))


def test_clips_that_share_their_stages_keep_their_own_windows_and_statistics(runner):
    steps = [
        ca.RandomResizedCrop(6, (0.05, 1)),
        ca.RandomHorizontalFlip(),
        ca.RandomAutocontrast(1),
    ]
    batch = noise(12, 2, 3, 20, 44)
    wanted = torch.stack([runner(steps, clip, seed=seed) for seed, clip in enumerate(batch)])
    assert torch.equal(runner(steps, batch, seeds=range(12)), wanted)


_WITH_AMOUNTS = [
    [ca.ColorJitter(0.4, 0.4, 0.4, 0.5), ca.RandomGrayscale(), ca.RandomGamma(gain=0.9, p=1)],
    [ca.RandomResizedCrop(9), ca.ColorJitter(contrast=0.9), ca.GaussianBlur((9, 5)), ca.ToTensor()],
    [ca.Grayscale(), ca.ColorJitter(0.4, saturation=0.4, hue=0.1), ca.GaussianBlur(31, (5, 5.1))],
    [ca.GaussianBlur(5, (1.1, 1.2)), ca.PerFrame(ca.ColorJitter(0.5)), ca.CenterCrop(5)],
    [ca.ColorJitter(0.5), ca.RandomTemporalCrop(1), ca.PerFrame(ca.ColorJitter(hue=0.5))],
]


@pytest.mark.parametrize("steps", _WITH_AMOUNTS)
def test_clips_that_share_their_stages_keep_their_own_amounts(runner, steps):
    batch, seeds = noise(12, 2, 3, 12, 20), range(12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recurring, "admits", lambda self, key: False)
        patch.setattr(fusion, "_templates", Recurring(100))
        patch.setattr(compiler, "_schedules", Recurring(100))
        wanted = torch.stack([runner(steps, batch[seed], seed=seed) for seed in seeds])
    for _ in range(2):
        assert torch.equal(runner(steps, batch, seeds=seeds), wanted)
    for seed in [*range(4)] * 2:
        assert torch.equal(runner(steps, batch[seed], seed=seed), wanted[seed])


def test_clips_of_any_size_and_memory_share_a_resize(runner):
    steps = [ca.Resize((7, 9)), ca.RandomHorizontalFlip(), ca.ToTensor()]
    sizes = [(7, 9), (3, 2), (8, 4), (20, 22), (21, 24), (12, 40), (9, 160)] * 2
    clips = [restrided(random.Random(n), noise(2, 3, *size)) for n, size in enumerate(sizes)]
    wanted = [runner(steps, clip.contiguous(), seed=seed) for seed, clip in enumerate(clips)]
    assert torch.equal(runner(steps, clips, seeds=range(len(clips))), torch.stack(wanted))


@pytest.mark.parametrize("transform", [t for t in EXAMPLES if not isinstance(t, _ALONE)], ids=repr)
def test_ops_of_one_structure_have_the_same_stages(transform):
    clip, found = clip_for(transform), {}
    for plan in transform.sample(sample_for(transform, clip.expand(60, *clip.shape)), seed=0):
        for spec, op in zip(specs_along(plan.source, plan._ops), plan._ops, strict=False):
            if not isinstance(op, NestedOp | PickFrames) and not op.joins_launches:
                op.lower(builder := StageBuilder(spec.channels, *spec.size, spec.dtype))
                builder.close()
                assert found.setdefault((spec, op.structure), builder.stages) == builder.stages


def test_steps_that_only_a_draw_reveals_still_reach_the_rest_of_the_sample():
    batch, labels = noise(2, 4, 3, 8, 8), torch.tensor([0, 1])
    assert Returning(ca.MixUp(num_classes=3))(batch, labels)[1].shape == (2, 3)
    with pytest.raises(ValueError, match="a row for each of the clip's 4 frames"):
        Returning(ca.RandomTemporalCrop(2))(batch[0], torch.zeros(4, 7))


def test_clips_in_separate_tensors_are_mixed(runner):
    clips, mix = (
        [noise(2, 3, 8, 8, seed=seed) for seed in range(3)],
        [ca.CutMix(labels_getter=None)],
    )
    assert torch.equal(runner(mix, clips, seed=1), runner(mix, torch.stack(clips), seed=1))


def test_tools_take_a_draw_that_returns_one_transform():
    aug, clip = ca.Compose([Returning(ca.RandomInvert(1))]), noise(2, 3, 8, 8)
    assert [stage.steps for stage in ca.profile(aug, clip, n=1).stages] == [("Returning",)]
    assert ca.survey(aug, clip, n=4).fired == {"Returning": 1}


def test_explain_shows_the_first_clip_of_a_call_that_would_fail():
    clip = noise(2, 3, 8, 8)
    assert "write 8x8" in str(ca.explain(ca.Identity(), [clip, clip[..., :4]]))
    assert "Lambda(abs) runs" in str(ca.explain(ca.Compose([abs]), clip, ca.Mask(clip[:, 0])))


def test_users_steps_are_drawn_clip_by_clip():
    """So those that use a global generator, against the advice, keep their draws."""
    order = []

    class Noting(ca.Transform):
        def draw(self, rng, spec):
            order.append(self)

    first, second, patched = Noting(), Noting(), ca.RandomResizedCrop(4)
    patched.draw = lambda rng, spec: order.append(patched)
    aug = ca.Compose([ca.RandomHorizontalFlip(), patched, ca.RandomApply([first], 1), second])
    aug.sample(noise(16, 1, 3, 8, 8))
    assert order == [patched, first, second] * 16


def test_advice_on_stacking_does_not_guess_at_steps_that_were_drawn_elsewhere():
    clips = [noise(2, 3, 8, 8)] * 4
    with pytest.raises(
        ValueError, match=r"stacked\. End the pipeline with a fixed size or ca.PadBatch"
    ):
        ca.apply(ca.RandomResize(5, 30).sample(clips, seed=0), clips)
    with pytest.raises(ValueError, match=r"stacked\. Pass clips of one dtype"):
        ca.Resize((4, 4))([clips[0], clips[0] / 255])
