"""Steps that set a whole clip's rate and length."""

import math
from fractions import Fraction

import pytest
import torch

import clipaug as ca
from clipaug.io.lazy import LazyClip
from tests.support.clips import noise
from tests.support.videos import write_video


def _frames(step, count, **seed):
    return list(step.sample(torch.zeros(()).expand(count, 3, 2, 2), **seed).frames)


def test_a_draw_can_pick_frames_and_only_those_are_decoded(tmp_path, monkeypatch):
    class LastTwo(ca.Transform):
        def draw(self, rng, spec):
            return ca.PickFrames(torch.tensor([-1, 3, -1]))

    video, asked = ca.open(write_video(tmp_path / "a.mp4")), []
    wanted, decode = video.read([23, 3, 23]), type(video)._decode
    monkeypatch.setattr(
        type(video), "_decode", lambda self, *given: asked.append(given[0]) or decode(self, *given)
    )
    assert isinstance(video, LazyClip)
    assert torch.equal(LastTwo()(video), wanted)
    assert asked == [[3, 23]]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("PickFrames([0, 5])(clip)", "PickFrames: there is no frame 5: the clip has 5"),
        ("PickFrames([-6])(clip)", "no frame -6"),
        ("PickFrames([])", "indices must be a list of 1 to"),
        ("PickFrames([1.5])", "each index must be an integer"),
        ("PickFrames([True, False])", "each index must be an integer"),
        ("ResampleFrames(8)(clip)", "Pass source_fps="),
        ("ResampleFrames(1e6, source_fps=1)(clip)", "past the limit"),
        ("TrimFrames(8, 0)(clip)", "the shortest length is 8, and the clip has 5"),
        ("SpreadFrames(2, 8, 4)", "max_frames must be an integer from 8"),
        ("Compose([PadFrames(), PickFrames([0])])([clip])", "a step after PadFrames picks"),
    ],
)
def test_refusals(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        eval(source, {**vars(ca), "clip": noise(5, 3, 4, 4)})


@pytest.mark.parametrize("source", [Fraction(30000, 1001), 25, 60, 16, 10])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_frame_is_kept_when_the_count_of_ticks_changes(source, suffix, tmp_path):
    video = ca.open(write_video(tmp_path / f"a.{suffix}", 70, (16, 16), fps=source))
    ticks = [math.floor(at * 16 / Fraction(source)) for at in range(-1, 70)]
    kept = ca.ResampleFrames(16, repeat=False).sample(video).frames
    assert kept == tuple(at for at in range(70) if at == 0 or ticks[at + 1] != ticks[at])


def test_a_slow_clip_repeats_frames_and_keeps_its_duration():
    assert _frames(ca.ResampleFrames(20, source_fps=10), 4) == [0, 1, 1, 2, 2, 3, 3, 3]
    assert _frames(ca.ResampleFrames(20), 1) == [0]


def test_a_variable_rate_goes_by_timestamps(tmp_path):
    times = [0, 10, 20, 30, 100, 200, 210, 400]
    video = ca.open(write_video(tmp_path / "a.mp4", 8, (16, 16), times=times))
    assert ca.ResampleFrames(10).sample(video).frames == (0, 4, 5, 7, 7)


@pytest.mark.parametrize(("multiple", "plus"), [(4, 1), (8, 1), (4, 0), (17, 5)])
def test_trimming_keeps_the_longest_allowed_length(multiple, plus):
    allowed = {multiple * n + plus for n in range(40)} - {0}
    for count in range(min(allowed), 40):
        step = ca.TrimFrames(multiple, plus, 30)
        assert _frames(step, count) == [*range(max(n for n in allowed if n <= min(count, 30)))]
    starts = {_frames(ca.TrimFrames(4, 1, start="random"), 12, seed=s)[0] for s in range(40)}
    assert starts == {0, 1, 2, 3}


@pytest.mark.parametrize("split", ["auto", None])
def test_a_loader_pads_clips_and_their_targets_in_time(split):
    samples = [
        {"video": noise(n, 3, 8, 8, seed=n), "steps": ca.Series(torch.arange(n))} for n in (2, 5, 3)
    ]
    aug = ca.Compose([ca.CenterCrop(6), ca.PadFrames(2)])
    (batch,) = ca.ClipLoader(samples, aug, batch_size=3, num_workers=0, split=split)
    clips, valid = batch["video"]
    assert valid.tolist() == [[at < n for at in range(6)] for n in (2, 5, 3)]
    assert batch["steps"].data.tolist() == [[min(at, n - 1) for at in range(6)] for n in (2, 5, 3)]
    for clip, steps, sample in zip(clips, batch["steps"].data, samples, strict=True):
        assert torch.equal(clip, sample["video"][steps, :, 1:7, 1:7])


def test_padding_in_time_and_in_space_gives_both_masks():
    clips = [noise(2, 3, 4, 6), noise(3, 3, 5, 4)]
    batch, frames, pixels = ca.Compose([ca.PadFrames(), ca.PadBatch(1)])(clips)
    assert batch.shape == (2, 3, 3, 5, 6)
    assert (frames.sum(1).tolist(), pixels.sum((1, 2)).tolist()) == ([2, 3], [24, 20])


def test_frames_that_are_picked_backwards_reverse_a_label():
    label, clip = ca.Label(0, reverse=[(0, 1)]), torch.zeros(8, 1, 2, 2)
    assert [int(ca.PickFrames(at)(clip, label)[1].data) for at in ([6, 4, 0], [0, 4, 2])] == [1, 0]
