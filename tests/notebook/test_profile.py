"""What `profile` times. A clock that counts stands in for the real one."""

import itertools

import pytest
import torch

import clipaug as ca
from clipaug.backends import native
from clipaug.backends import torch as torch_backend
from tests.support.catalogue import EXAMPLES, clip_for, sample_for
from tests.support.clips import noise

CLIP = noise(4, 3, 30, 40)
CROP, BLUR = ca.RandomResizedCrop(16), ca.GaussianBlur(5, 1.0)


@pytest.fixture(autouse=True)
def _a_millisecond_for_each_run(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr("clipaug.tools.profile.perf_counter", lambda: next(ticks) / 1e3)


def _stages(steps, clip=CLIP):
    return [(each.name, *each.steps) for each in ca.profile(ca.Compose(steps), clip, n=1).stages]


def test_stages_name_their_steps():
    flip, jitter = ca.RandomHorizontalFlip(1), ca.ColorJitter(contrast=0.4)
    assert _stages([ca.CenterTemporalCrop(2), CROP, flip, jitter, BLUR, ca.ToTensor()]) == [
        ("resample", "CenterTemporalCrop", "RandomResizedCrop", "RandomHorizontalFlip"),
        ("pointwise", "ColorJitter"),
        ("convolve", "GaussianBlur", "ToTensor"),
    ]
    assert _stages([CROP, abs, ca.JPEG(50), ca.Drift(ca.RandomRotation(9)), ca.AugMix()]) == [
        ("resample", "RandomResizedCrop"),
        ("call", "Lambda(abs)"),
        ("jpeg", "JPEG"),
        ("warp", "RandomRotation"),
        ("blend", "AugMix"),
        ("copy",),
    ]
    assert _stages([BLUR, ca.PerFrame([CROP, abs])])[:3] == [
        ("convolve", "GaussianBlur"),
        ("resample", "RandomResizedCrop"),
        ("call", "Lambda(abs)"),
    ]


def test_times_are_means_over_all_draws():
    aug = ca.Compose([CROP, ca.RandomApply([ca.JPEG(50)])])
    share = sum("Jpeg" in str(aug.sample(CLIP, seed=seed)) for seed in range(3, 11)) / 8
    found = ca.profile(aug, CLIP, n=8, seed=3)
    assert 0 < share < 1
    assert [(each.backend, each.runs, each.ms) for each in found.stages[:2]] == [
        ("native", 1, pytest.approx(1)),
        ("torch", share, pytest.approx(share)),
    ]
    assert found.ms == pytest.approx(1)


def test_a_stage_runs_on_the_backend_of_its_call():
    aug = ca.Compose([CROP, BLUR], backend="pil")  # which could do the first stage alone
    assert [each.backend for each in ca.profile(aug, CLIP, n=1).stages] == ["torch", "torch"]


def test_decoding_is_a_stage(tmp_path):
    for at, image in enumerate(ca.ToPILImage()(CLIP)):
        image.save(tmp_path / f"{at}.png")
    for step in (CROP, ca.Views(CROP, 2)):
        assert _stages([step], ca.open(tmp_path)) == [
            ("decode",),
            ("resample", type(CROP).__name__),
        ]


@pytest.fixture
def runs(monkeypatch):
    """The launches that backends run."""
    launches = []
    for backend in (native, torch_backend):
        monkeypatch.setattr(
            backend, "run", lambda w, s, run=backend.run: launches.append(w) or run(w, s)
        )
    return launches


@pytest.mark.parametrize(
    "steps",
    [
        [CROP, BLUR, ca.CenterCrop(8), ca.RandomEqualize(1)],
        [BLUR, ca.JPEG(50), ca.CenterTemporalCrop(2), CROP],
        [CROP, ca.CutMix(labels_getter=None), BLUR],
        [ca.MixUp(labels_getter=None)],
        [ca.Resize(20), ca.Views(CROP, 2), BLUR],
        [ca.CenterCrop(20), ca.Views([CROP, ca.FiveCrop(4)])],
        [ca.PerFrame([ca.RandAugment(), CROP]), ca.TubeMask(patch_size=4)],
        [CROP, abs, BLUR],
        [ca.Views([ca.Compose([CROP, abs]), BLUR]), ca.ToTensor()],
    ],
)
def test_the_stages_are_those_that_a_call_runs(steps, runs, monkeypatch):
    def stages_of(launches):
        groups = [job.group for launch in launches for job in launch.jobs]
        return sorted(repr((len(each.frames), stage)) for each in groups for stage in each.stages)

    aug, batch = ca.Compose(steps), torch.stack([CLIP, CLIP])
    aug(batch, seed=0)
    real, timed = stages_of(runs), []

    def once(run, device, repeats=1):
        result = run()
        timed.extend(runs[-1:] * (repeats > 1))
        return result, 1.0

    monkeypatch.setattr("clipaug.tools.profile.timed", once)
    ca.profile(aug, batch, n=1)

    assert stages_of(timed[1:]) == real  # the first is the whole call


@pytest.mark.parametrize("transform", EXAMPLES, ids=lambda each: type(each).__name__)
def test_every_transform(transform):
    sample = sample_for(transform, clip_for(transform)[None])
    assert ca.profile(transform, sample, n=1).stages
