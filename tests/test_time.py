"""Picking and ordering frames."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import noise


def _clip(length):
    """Each frame shows its own number."""
    return torch.arange(length, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 6, 6)


def _draws(transform, length, count=300):
    return [transform.sample(_clip(length), seed=seed).frames for seed in range(count)]


@pytest.mark.parametrize(
    ("transform", "length", "frames"),
    [
        (ca.CenterTemporalCrop(3, 2), 11, [3, 5, 7]),
        (ca.CenterTemporalCrop(3, (1, 5)), 11, [2, 5, 8]),
        (ca.CenterTemporalCrop(4, fps=12, source_fps=30), 9, [0, 3, 5, 8]),
        (ca.CenterTemporalCrop(4, fps=60, source_fps=30), 3, [0, 1, 1, 2]),
        (ca.RandomTemporalCrop(4, 2, if_short="loop"), 5, [0, 2, 4, 1]),
        (ca.RandomTemporalCrop(4, 3, if_short="repeat"), 5, [0, 3, 4, 4]),
        (ca.CenterSegmentSample(3), 9, [1, 4, 7]),
        (ca.CenterSegmentSample(2, 2, 2), 12, [2, 4, 7, 9]),
        (ca.RandomSegmentSample(4), 2, [0, 0, 1, 1]),
        (ca.RandomSpeed((2, 2)), 5, [0, 2, 4, 1, 3]),
        (ca.RandomTimeReversal(1), 3, [2, 1, 0]),
        (ca.RandomFrameDrop(1), 3, [0, 0, 0]),
        (ca.Compose([ca.RandomTimeReversal(1), ca.UniformTemporalSubsample(3)]), 6, [5, 3, 0]),
    ],
)
def test_frames(transform, length, frames):
    assert transform(_clip(length))[:, 0, 0, 0].tolist() == frames
    assert list(transform.sample(_clip(length)).frames) == frames


def test_a_short_clip_raises_by_default():
    with pytest.raises(ValueError, match=r'RandomTemporalCrop: .*span 7.*has 6.*if_short="loop"'):
        ca.RandomTemporalCrop(4, 2)(_clip(6))
    with pytest.raises(ValueError, match=r"RandomSegmentSample: .*has 3"):
        ca.RandomSegmentSample(2, 4)(_clip(3))


def test_every_start_and_stride_that_fits_is_drawn():
    fitting = {(at, at + s, at + 2 * s) for s in (2, 3) for at in range(8 - 2 * s)}
    assert set(_draws(ca.RandomTemporalCrop(3, (2, 9)), 8)) == fitting


def test_segments_cover_their_own_part():
    picks = [set(each) for each in zip(*_draws(ca.RandomSegmentSample(3), 9), strict=True)]
    assert picks == [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}]


def test_speeds_are_log_uniform():
    speeds = np.array([(f[-1] - f[0]) / 40 for f in _draws(ca.RandomSpeed((0.5, 2), 41), 100)])
    assert np.quantile(speeds, [0, 0.5, 1]) == pytest.approx([0.5, 1, 2], rel=0.1)


def test_frames_drop_at_their_rate():
    kept = np.array(_draws(ca.RandomFrameDrop(0.3), 21)) == np.arange(21)
    assert kept[:, 1:].mean() == pytest.approx(0.7, abs=0.03)


def test_uniform_subsampling_is_that_of_torchvision():
    for length in range(1, 60, 3):
        for count in (1, 2, 7, 16, 33):
            wanted = v2.UniformTemporalSubsample(count)(_clip(length))
            assert torch.equal(ca.UniformTemporalSubsample(count)(_clip(length)), wanted)


@pytest.mark.parametrize("backend", ["auto", "torch", "pil"])
@pytest.mark.parametrize(
    "step",
    [ca.Resize(4), ca.RandomEqualize(1), ca.GaussianNoise(), ca.JPEG(50), ca.AugMix()],
    ids=repr,
)
def test_frames_that_are_not_picked_are_never_read(backend, step):
    frames = [Image.new("RGB", (6, 6), (level,) * 3) for level in range(5)]
    pipeline = ca.Compose([step, ca.CenterTemporalCrop(2, 2)], backend=backend)
    wanted = pipeline(frames, seed=0)
    for index in (0, 2, 4):
        frames[index].close()  # reading it now raises
    assert pipeline(frames, seed=0) == wanted


@pytest.mark.parametrize(
    "other",
    [ca.Identity(), ca.JPEG(50), ca.ElasticTransform(9, 1), ca.AugMix(9, 5, 3, statistics="clip")],
    ids=repr,
)
def test_frames_keep_their_noise_and_draws_when_picked(other):
    clip = noise(5, 3, 8, 8)
    steps = [ca.PerFrame(ca.RandomCrop(5)), ca.GaussianNoise(), other]
    picked = ca.Compose([*steps, ca.CenterTemporalCrop(2, 2)])(clip, seed=0)
    assert torch.equal(picked, ca.Compose(steps)(clip, seed=0)[1::2])


def test_clips_of_any_length_stack():
    assert ca.RandomTemporalCrop(4, if_short="loop")([_clip(2), _clip(9)]).shape[:2] == (2, 4)


@pytest.mark.parametrize(
    "sample",
    [
        {"video": _clip(5), "actions": torch.zeros(5, 7)},
        {"video": _clip(5)[None], "actions": np.zeros((1, 5, 7))},
        [{"video": _clip(5), "actions": torch.zeros(5, 7)}] * 2,
    ],
)
def test_a_bare_array_with_a_row_for_each_frame_raises(sample):
    assert "actions" in ca.CenterCrop(4)(sample)
    with pytest.raises(ValueError, match=r"\['actions'\].*5 frames"):
        ca.RandomTimeReversal(1)(sample)


def test_whether_a_series_raises_does_not_depend_on_the_draw():
    sample = {"video": _clip(5), "actions": torch.zeros(5, 7)}
    for seed in range(8):
        with pytest.raises(ValueError, match="actions"):
            ca.RandomTimeReversal()(sample, seed=seed)


def test_labels_of_a_batch_as_long_as_its_clips_pass():
    labels = torch.arange(5)
    assert ca.RandomTimeReversal(1)(_clip(5).expand(5, -1, -1, -1, -1), labels)[1] is labels
