"""A start and an end follow temporal steps."""

import random

import pytest
import torch

import clipaug as ca
from tests.support.videos import write_video

CLIP = torch.zeros(40, 1, 2, 2)


def _step(rand):
    return rand.choice(
        [
            ca.RandomTemporalCrop(rand.randint(2, 12), (1, 3), if_short="repeat"),
            ca.RandomSpeed(num_frames=10, if_short="repeat"),
            ca.RandomTimeReversal(),
            ca.RandomSegmentSample(6),
            ca.TrimFrames(start="random"),
            ca.RandomFrameDrop(0.3),
            ca.PadFrames(7, mask=False),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_span_holds_the_frames_that_it_held(seed):
    rand = random.Random(seed)
    spans = torch.tensor([sorted(rand.sample(range(41), 2)) for _ in range(6)])
    inside = (spans[:, 0] <= torch.arange(40)[:, None]) & (torch.arange(40)[:, None] < spans[:, 1])
    aug = ca.Compose([_step(rand) for _ in range(3)])
    sample = CLIP, ca.Spans(spans, "frames"), ca.Series(inside), ca.Series(torch.arange(40))
    _, moved, inside, frames = aug(sample, seed=seed)
    # A frame stands for the time from its own start on, which a reversal puts at its end.
    places = torch.arange(len(inside.data))[:, None]
    places = places + (0.999 if frames.data[0] > frames.data[-1] else 0.001)
    held = (moved.data[:, 0] <= places) & (places < moved.data[:, 1]) & moved.valid
    is_first = torch.tensor([frames.data.tolist().count(at) == 1 for at in frames.data])
    assert torch.equal(held[is_first], inside.data[is_first])


def test_seconds_are_on_the_videos_clock_and_go_on_from_a_result(tmp_path):
    video = ca.open(write_video(tmp_path / "a.mp4", 100, (16, 16)))  # 4 s
    spans = ca.Spans([[0.2, 0.9], [1.5, 2.1], [2.5, 2.5], [2.8, 9]])
    clip, moved = ca.PickFrames(range(0, 50, 5))(video.between(1, 3), spans)
    assert moved.valid.tolist() == [False, True, True, True]
    torch.testing.assert_close(moved.data[1:], torch.tensor([[0.5, 1.1], [1.5, 1.5], [1.8, 2]]))
    _, moved = ca.RandomTimeReversal(1)(clip, moved)
    torch.testing.assert_close(moved.data[1], torch.tensor([0.9, 1.5]))
    assert (moved.valid[0], moved.fps) == (False, pytest.approx(5))


def test_seconds_stay_real_among_uneven_frames(tmp_path):
    video, spans = ca.open(write_video(tmp_path / "a.mp4", 100, (16, 16))), [[1.0, 2], [3.5, 4]]
    _, moved = ca.PickFrames([5, 6, 7, 50, 99, 99])(video, ca.Spans(spans))
    torch.testing.assert_close(moved.data, torch.tensor(spans) - 0.2)
    assert ca.ResampleFrames(50)(video, ca.Spans(spans))[1].fps == pytest.approx(50, abs=0.5)


@pytest.mark.parametrize("split", ["auto", 0, None])
def test_a_loader_pads_them(split):
    dataset = [(CLIP, ca.Spans([[1, 3]] * n, fps=10)) for n in (2, 0, 1)]
    aug = ca.Compose([ca.PickFrames(range(20, 40)), ca.PerBatch(ca.RandomTimeReversal(1))])
    ((_, spans),) = ca.ClipLoader(dataset, aug, batch_size=3, num_workers=0, split=split)
    assert spans.valid.tolist() == [[True, True], [False, False], [True, False]]
    torch.testing.assert_close(spans.data[spans.valid], torch.tensor([[1.0, 2]] * 3))


def test_a_bare_pair_and_a_mirror():
    aug = ca.Compose([ca.MirrorSequence()], keys={"span": lambda pair: ca.Spans(pair, "frames")})
    assert aug({"video": CLIP, "span": [30, 40]})["span"] == [30, 50]
    with pytest.raises(ValueError, match=r"\[10.0, 20.0\] would come twice"):
        aug({"video": CLIP, "span": [10, 20]})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Identity()(clip, Spans([1, 2]))", "its clip has no timestamps. Pass fps="),
        ("Spans([2, 1])", "no later than its end"),
        ("Spans([1, 2, 3])", r"must be \(start, end\)"),
        ("Spans([1, 2], 'ms')", "unit must be"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(ValueError, match=message):
        eval(source, {**vars(ca), "clip": CLIP})
