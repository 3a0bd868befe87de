"""A long video is previewed without being read whole."""

import pytest
import torch

import clipaug as ca
from clipaug.io.video import VideoClip
from tests.preview.common import SIDE, distance, panels, show
from tests.support.videos import write_video

CROP = ca.RandomCrop(SIDE)


class Counted(ca.LazyClip):
    def __init__(self, length=20_000):
        self.length, self.frames_read = length, 0

    spec = property(lambda self: ca.Spec(self.length, 3, SIDE, 64, torch.uint8))

    def _decode(self, frames, region):
        self.frames_read += len(frames)
        top, bottom, left, right = region
        ramp = torch.arange(64).expand(3, SIDE, 64)[:, top:bottom, left:right]
        return [(ramp * 3 + frame * 7).byte() for frame in frames]


@pytest.mark.parametrize(
    ("steps", "most"),
    [
        ([CROP], 8),
        ([ca.ThreeCrop(SIDE), ca.GaussianNoise()], 8),
        ([CROP, ca.JPEG(50)], 8),
        ([CROP, ca.RandomTimeReversal(1)], 8),
        ([ca.RandomTemporalCrop(8, 5), CROP], 16),
        ([ca.RandomTemporalCrop(8), torch.clone, CROP], 16),
        ([ca.RandomTemporalCrop(500), CROP], 16),
    ],
)
def test_only_what_is_shown_is_read(steps, most):
    aug, clip = ca.Compose(steps), Counted(1000)
    shown = show(aug, clip, max_frames=8)
    assert 0 < clip.frames_read <= most
    result = aug(clip, seed=1)
    assert distance(panels(shown)[-1], (result[-1] if type(result) is tuple else result)[:8]) == 0


@pytest.mark.parametrize(
    ("steps", "cut"),
    [
        ([torch.clone, CROP], 8),
        ([CROP, ca.RandomEqualize(1, statistics="clip")], 8),
        ([ca.Drift(CROP)], 8),
        ([ca.Views(ca.Compose([CROP, torch.clone]), 1)], 8),
        ([torch.clone, ca.RandomTemporalCrop(8, 4), CROP], 32),
    ],
)
def test_what_needs_every_frame_gets_the_start(steps, cut):
    aug, clip = ca.Compose(steps), Counted()
    shown = show(aug, clip, max_frames=8)
    assert clip.frames_read <= 3 * cut
    assert shown.notes == [f"The clip has 20,000 frames, so the pipeline was run on clip[:{cut}]."]
    result = aug(clip[:cut], seed=1)
    assert distance(panels(shown)[-1], result[0] if type(result) is tuple else result) == 0


def test_too_short_a_start_says_how_to_get_more():
    with pytest.raises(ValueError, match="first 32 frames: a larger max_frames"):
        show(ca.Compose([torch.clone, ca.RandomTemporalCrop(40)]), Counted(), max_frames=8)


def test_steps_before_a_temporal_one_show_the_frames_that_it_picks():
    aug, clip = ca.Compose([CROP, ca.RandomTemporalCrop(8, 3)]), Counted()
    shown = show(aug, clip, 1, steps=True)
    assert [panel.numbers for panel in panels(shown)] == [[*aug.sample(clip, seed=0).frames]] * 3
    assert clip.frames_read == 8


def test_targets_of_a_long_clip():
    boxes = ca.Boxes(torch.tensor([8.0, 8, 30, 30]).expand(200, 1, 4))
    sample = {"video": Counted(200), "boxes": boxes, "scores": torch.zeros(200)}
    for step in (ca.RandomHorizontalFlip(1), ca.Drift(CROP)):
        assert len(show(step, sample, max_frames=4).frames) == 4


def test_a_video_file(tmp_path, monkeypatch):
    path, decoded, convert = write_video(tmp_path / "a.mp4", 300), [], VideoClip._pixels
    monkeypatch.setattr(VideoClip, "_pixels", lambda *own: decoded.append(1) or convert(*own))
    assert len(ca.preview(CROP, path, height=SIDE).frames) == len(decoded) == 32
