"""A time that was rounded, by the user or by the container, names the frame that it came from."""

from fractions import Fraction

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.videos import write_video

NTSC = Fraction(30000, 1001)
ROUNDINGS = {
    "exact": float,
    "6 decimals": lambda time: round(time, 6),
    "3 decimals": lambda time: round(time, 3),
    "2 decimals": lambda time: round(time, 2),
    "float32": np.float32,
    "once float32": lambda time: float(np.float32(time)),
    "2 decimals in a tensor": lambda time: torch.tensor(round(time, 2)),
}


def span(clip, *times):
    """The numbers of the first frame between `times`, and of the one after the last."""
    part = clip.between(*times)
    first = int(np.searchsorted(clip.timestamps, part.timestamps[0]))
    return first, first + len(part)


def assert_names_its_frames(clip, fps, starts, roundings=ROUNDINGS):
    for name in roundings:
        for start in starts:
            times = (ROUNDINGS[name](float(frame / fps)) for frame in (start, start + 3))
            assert span(clip, *times) == (start, start + 3), name


def blank_clip(folder, length, fps):
    np.save(folder / "a.npy", np.zeros((length, 1, 1, 3), np.uint8))
    return ca.open(folder / "a.npy", fps=fps)


def test_six_decimals(tmp_path):
    clip = ca.open(write_video(tmp_path / "a.mp4", 8, fps=30))
    assert torch.equal(clip.between(0.066667, 0.166667).read(), clip.read([2, 3, 4]))


@pytest.mark.parametrize("fps", [30, NTSC, 2 * NTSC], ids=str)
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_rounded_times_of_a_video(tmp_path, suffix, fps):
    clip = ca.open(write_video(tmp_path / f"a.{suffix}", 103, (16, 16), fps=fps))
    assert_names_its_frames(clip, fps, range(100))


def test_a_clock_of_hundredths(tmp_path):
    path = write_video(tmp_path / "a.gif", 33, (16, 16), fps=30, codec="gif", pixel_format="rgb8")
    assert ca.open(path).timestamps[:3].tolist() == [0, 0.03, 0.07]
    assert_names_its_frames(ca.open(path), 30, range(30))


def test_float32_hours_into_a_clip(tmp_path):
    clip = blank_clip(tmp_path, 41_000, 1.1)  # ten hours, where float32 steps by 4 ms
    assert_names_its_frames(clip, 1.1, range(40_950, 40_990), ["float32", "once float32"])


def test_high_rates(tmp_path):
    assert_names_its_frames(blank_clip(tmp_path, 60, 480), 480, range(50), ["3 decimals"])
    assert span(blank_clip(tmp_path, 60, 2000), 0.0104, 0.02) == (21, 40)


def test_a_slice_and_a_cached_clip(tmp_path):
    path = write_video(tmp_path / "a.mkv", 12, fps=30)
    for clip in (ca.open(path), ca.DecodedCache(tmp_path / "cache").open(path)):
        assert torch.equal(clip[1:].between(4 / 30, 7 / 30).read(), clip.read([4, 5, 6]))
        assert torch.equal(clip[1::3].between(4 / 30, 10 / 30).read(), clip.read([4, 7]))


@pytest.mark.parametrize("fps", [25, 30])
def test_a_time_between_frames_is_not_moved(tmp_path, fps):
    clip = blank_clip(tmp_path, 12, fps)
    for frame in range(8):
        for late in (0.002, 0.3 / fps, 0.9 / fps):
            assert span(clip, frame / fps + late, (frame + 2) / fps + late) == (
                frame + 1,
                frame + 3,
            )
        assert span(clip, frame / fps, frame / fps + 1e-6) == (frame, frame + 1)
    assert span(clip, -1, np.inf) == (0, 12)
    assert span(clip[3:4], 3 / fps + 1e-6) == (0, 1)
    with pytest.raises(IndexError, match="no frame lies"):
        clip.between(np.nan)
