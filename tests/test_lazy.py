"""A pipeline asks a lazy clip for what its plan needs, once, and gives what a tensor would."""

import random
import weakref

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.chains import random_plan
from tests.support.clips import noise
from tests.support.steps import spec_of

CLIP = noise(12, 3, 30, 40)


class Watched(ca.LazyClip):
    def __init__(self, clip, times=None):
        self.clip, self.times, self.asked = clip, times, []

    spec = property(lambda self: spec_of(self.clip))
    timestamps = property(lambda self: self.times)

    def _decode(self, frames, region):
        self.asked.append((list(frames), tuple(region)))
        top, bottom, left, right = region
        return [self.clip[frame, :, top:bottom, left:right].clone().numpy() for frame in frames]


def test_only_picked_frames_and_the_needed_region_are_read():
    lazy = Watched(CLIP)
    steps = [ca.Crop(2, 3, 10, 11), ca.RandomTimeReversal(1), ca.CenterTemporalCrop(3, 4)]
    assert torch.equal(ca.Compose(steps)(lazy), CLIP[[10, 6, 2], :, 2:12, 3:14])
    assert lazy.asked == [([2, 6, 10], (2, 12, 3, 14))]


@pytest.mark.parametrize(
    "step",
    [
        ca.PerFrame(ca.RandomCrop(9)),
        ca.ThreeCrop(20),
        ca.Views(ca.RandomTemporalCrop(2), n=3),
        ca.AugMix(),
        ca.PerFrame(ca.AugMix()),
        ca.JPEG(50),
        ca.Compose([ca.SlowFastPathways(2), torch.clone]),
        ca.ColorJitter(contrast=0.5, statistics="clip"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_the_decoder_makes_one_pass(step):
    lazy, aug = Watched(CLIP), ca.Compose([ca.RandomTemporalCrop(4, 2), step])
    torch.testing.assert_close(aug(lazy, seed=1), aug(CLIP, seed=1), rtol=0, atol=0)
    ((frames, _),) = lazy.asked
    assert len(frames) <= 4


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_random_plans(backend):
    for seed in range(60):
        plan = random_plan(random.Random(seed), CLIP[:3], 40)
        results = (
            ca.apply(plan, [clip] * 2, backend=backend) for clip in (Watched(CLIP[:3]), CLIP[:3])
        )
        torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


def test_drawing_and_explaining_read_nothing():
    lazy, aug = Watched(CLIP), ca.Compose([ca.RandomTemporalCrop(4), ca.RandomResizedCrop(8)])
    aug.sample(lazy)
    assert "read 4 of 12 frames" in str(ca.explain(aug, lazy))
    assert lazy.asked == []


def test_a_batch_of_lazy_clips_mixes():
    clips, mix = [CLIP, CLIP.flip(1)], ca.MixUp(labels_getter=None)
    assert torch.equal(mix(list(map(Watched, clips)), seed=0), mix(clips, seed=0))


@pytest.mark.parametrize("rate", [30, 30000 / 1001, 25, 12.5, 7])
def test_a_steady_clip_is_picked_as_by_its_rate(rate):
    clip = noise(100, 1, 2, 2)
    for count in (1, 16, 200):
        step = ca.CenterTemporalCrop(count, fps=10, source_fps=rate, if_short="loop")
        assert step.sample(Watched(clip, np.arange(100) / rate)).frames == step.sample(clip).frames


def test_fps_goes_by_timestamps():
    lazy = Watched(CLIP, np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16]) / 10)
    step = ca.RandomTemporalCrop(8, fps=5, source_fps=1000)
    runs = {step.sample(lazy, seed=seed).frames for seed in range(40)}
    assert {run[0] for run in runs} == {0, 1, 2}
    assert {(0, 2, 4, 6, 7, 8, 9, 10), (2, 4, 6, 7, 8, 9, 10, 11)} < runs
    again = ca.Compose([ca.CenterTemporalCrop(6, 2), ca.CenterTemporalCrop(3, fps=2.5)])
    assert again.sample(lazy).frames == (2, 6, 8)


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr("clipaug.compiler.builder._MOST_DECODED_BYTES", 0)
    monkeypatch.setattr("clipaug.compiler.builder._PART_BYTES", 8000)


@pytest.mark.parametrize(
    "after", [ca.ThreeCrop(5), ca.GaussianNoise(), ca.ToLayout("CTHW"), ca.JPEG(50)]
)
def test_large_clips_shrink_as_they_are_decoded(everything_is_large, after):
    steps = [
        ca.RandAugment(),
        ca.RandomResizedCrop(8, (0.6, 1)),
        ca.RandomSpeed(num_frames=9),
        after,
    ]
    for seed in range(10):
        lazy = Watched(CLIP)
        results = (ca.Compose(steps)([clip, CLIP], seed=seed) for clip in (lazy, CLIP))
        torch.testing.assert_close(*results, rtol=0, atol=0)
        asked = [frame for frames, _ in lazy.asked for frame in frames]
        assert asked == sorted(set(asked))
        assert len(lazy.asked) > 1


def test_a_large_video_is_decoded_once_and_never_held(everything_is_large, media, monkeypatch):
    from clipaug.io.video import VideoClip
    from clipaug.io.video.decoder import Decoder

    video, aug = ca.open(media / "bedroom.mp4")[:60:3], ca.Resize(32)
    wanted, frames, alive, sent = aug(video.read()), [], [], []
    pixels, send = VideoClip._pixels, Decoder.send

    def watched(*given):
        frames.append(weakref.ref(frame := pixels(*given)))
        alive.append(sum(each() is not None for each in frames))
        return frame

    monkeypatch.setattr(VideoClip, "_pixels", watched)
    monkeypatch.setattr(Decoder, "send", lambda *given: sent.append(1) or send(*given))
    assert torch.equal(aug(video), wanted)
    assert (len(frames), max(alive)) == (20, 1)
    assert len(sent) < 70
