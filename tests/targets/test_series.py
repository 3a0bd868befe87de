"""A series at its own rate stays in step with its clip. Each row holds its own number."""

import pickle

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.videos import write_video

RATE = 1000


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Two seconds at 25 fps, so a frame has 40 rows."""
    return ca.open(write_video(tmp_path_factory.mktemp("series") / "a.mp4", 50, (16, 16)))


def series(rows=2000, **options):
    return ca.Series(torch.arange(rows), rate=RATE, **options)


def rows(aug, clip, given=None, seed=0):
    _, moved = aug(clip, series() if given is None else given, seed=seed)
    assert (moved.rate, moved.start) == (RATE, None)
    return moved.data.tolist()


@pytest.mark.parametrize("is_lazy", [True, False])
@pytest.mark.parametrize("aug", [ca.RandomTemporalCrop(6, 3), ca.RandomTemporalCrop(9, 2)], ids=str)
def test_a_crop_takes_the_time_that_it_covers(video, aug, is_lazy):
    for seed in range(8):
        first = 40 * aug.sample(video, seed=seed).frames[0]
        wanted = np.minimum(np.arange(first, first + 720), 1999).tolist()
        assert rows(aug, video if is_lazy else video.read(), seed=seed) == wanted


def test_other_steps(video):
    crop, reverse = ca.CenterTemporalCrop(5, 2), ca.RandomTimeReversal(1)
    whole = [*range(2000)]
    assert rows(ca.RandomResizedCrop(8), video, series(1990)) == whole[:1990]
    assert rows(ca.Compose([crop, reverse]), video) == whole[800:1200][::-1]
    assert rows(ca.Compose([reverse, reverse]), video) == whole
    assert rows(ca.CenterTemporalCrop(1), video) == whole[960:1000]
    assert rows(ca.CenterTemporalCrop(30, 2, if_short="loop"), video) == whole + whole[:400]
    assert rows(ca.CenterTemporalCrop(52, if_short="repeat"), video) == whole + [1999] * 80
    assert all(rows(ca.RandomFrameDrop(0.5), video, seed=seed) == whole for seed in range(8))
    assert rows(ca.Identity(), video[[9, 8, 7]], series(start=0)) == whole[280:400][::-1]
    words = ca.Series(list("abcdefgh"), rate=4)
    assert ca.Compose([crop, reverse])(video, words)[1].data == ["e", "d"]


def test_a_part_of_a_video(video):
    part, crop = video.between(1.0, 1.6), ca.CenterTemporalCrop(5)
    assert rows(ca.Identity(), part, series(start=0)) == [*range(1000, 1600)]
    assert rows(crop, part, series(start=0)) == [*range(1200, 1400)]
    assert rows(crop, part, series(start=-0.1)) == [*range(1300, 1500)]
    assert rows(crop, part, series(start=1.3)) == [0] * 100 + [*range(100)]
    assert rows(crop, part, series(600)) == [*range(200, 400)]


def test_rounded_and_variable_rates(tmp_path):
    aug = ca.RandomTemporalCrop(7, 2)
    rounded = ca.open(write_video(tmp_path / "a.mkv", 60, (16, 16), fps=30))
    assert {len(rows(aug, rounded, seed=seed)) for seed in range(20)} == {467}
    times = [at * at + 10 * at for at in range(40)]
    uneven = ca.open(write_video(tmp_path / "b.mkv", 40, (16, 16), times=times))
    for seed in range(5):
        first, *_, last = aug.sample(uneven, seed=seed).frames
        found = rows(aug, uneven, seed=seed)
        assert (found[0], times[last] in found) == (times[first], True)


@pytest.mark.parametrize("split", [None, "auto", 1])
def test_batches(video, split):
    aug = ca.Compose([ca.CenterTemporalCrop(20), ca.CenterTemporalCrop(10), ca.Resize(8)])
    samples = [(video, series()), (video[::2], series()), (video[:30], series(start=0))]
    loader = ca.ClipLoader(samples, aug, batch_size=3, split=split, num_workers=0)
    ((_, batch),) = loader
    assert batch.lengths == (400, 800, 400)
    for found, length, sample in zip(batch.data, batch.lengths, samples, strict=True):
        assert found.tolist() == rows(aug, *sample) + [0] * (800 - length)
    assert pickle.loads(pickle.dumps(batch)).lengths == batch.lengths


def test_collating_first_changes_nothing(video):
    samples = [(video.read(), series()), (video.read(range(30)), series(1200))]
    _, batch = (aug := ca.CenterTemporalCrop(10))(ca.collate(samples))
    assert batch.data.tolist() == [rows(aug, *sample) for sample in samples]


def test_faults_are_named(video):
    stereo = ca.Series(torch.zeros(2, 32_000), rate=16_000)
    for clip, given, message in (
        (video, stereo, "time is its first axis"),
        (video.read(), stereo, "time is its first axis"),
        (video[5:], series(), r"lasts 2 s, and its clip 1\.8 s.*start="),
        (video, series(start=3), "lies from 3 s to 5 s"),
        (video.read(), series(start=0), "needs a clip with timestamps"),
    ):
        with pytest.raises(ValueError, match=rf"input\[1\]: .*{message}"):
            ca.CenterTemporalCrop(4)(clip, given)
    for options in ({"rate": 0}, {"rate": "8"}, {"start": 1}, {"rate": 1, "start": np.nan}):
        with pytest.raises(ValueError, match=f"Series: {[*options][-1]}"):
            ca.Series([1, 2], **options)
