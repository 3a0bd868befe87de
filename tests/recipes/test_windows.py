"""A window that was cut too short for a temporal step is not padded in silence."""

import re

import pytest

import clipaug as ca
from tests.support.recipes import RECOGNITION, small_recipe
from tests.support.videos import write_video

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("windows") / "a.mp4", 300, (16, 16), fps=60)


def _window(path, frames, number=0):
    return ca.VideoDataset([path], clips_per_video=10, clip_frames=frames)[number][0]


@pytest.mark.parametrize("number", [0, 9])
def test_x3d_at_60_fps(path, number):
    with pytest.warns(UserWarning, match=r"last frame repeats.*clip_frames=151"):
        ca.recipes.x3d(train=False, size=16)(_window(path, 80, number))
    plan = ca.recipes.x3d(train=False, crops=1).sample(_window(path, 151, number))
    assert plan.frames == tuple(range(0, 151, 10))


_PADDING = [name for name in RECOGNITION if name not in ("videomae_ssv2", "motip_still", "raft")]


@pytest.mark.parametrize(
    "step",
    [
        *(getattr(ca.recipes, name)() for name in _PADDING),
        small_recipe("basicvsr", size=8),
        ca.RandomSegmentSample(2, 4, 2, if_short="loop"),
        ca.RandomSpeed((1, 2), 8),
    ],
    ids=lambda step: type(step).__name__,
)
def test_the_length_that_is_named_is_enough(path, step):
    with pytest.warns(UserWarning, match="clip_frames") as said:
        step.sample(_window(path, 4), seed=0)
    enough = int(re.search(r"clip_frames=(\d+)", str(said[0].message))[1])
    for seed in range(4):
        step.sample(_window(path, enough), seed=seed)


def test_the_error_names_the_window_too(path):
    with pytest.raises(ValueError, match="clip_frames=31"):
        ca.RandomTemporalCrop(16, 2)(_window(path, 16))


def test_what_is_meant_to_repeat_does_so_in_silence(path):
    video, long = ca.open(path), ca.CenterTemporalCrop(4, 100, if_short="repeat")
    for whole in (video, _window(path, 400), video[::2]):
        assert long.sample(whole).frames[-1] == len(whole) - 1
    assert ca.RandomSpeed((2, 2)).sample(video[:3]).frames == (0, 2, 1)
    twice = ca.Compose([ca.CenterTemporalCrop(2), ca.CenterTemporalCrop(3, if_short="loop")])
    assert twice.sample(video[:4]).frames == (1, 2, 1)
