"""Showing and saving a preview."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image, ImageSequence

import clipaug as ca
from tests.preview.common import CLIP, panels, show


@pytest.fixture(scope="module")
def shown():
    return show(ca.Compose([ca.RandomTemporalCrop(3), ca.RandomResizedCrop(48)]), fps=5)


def _assert_plays(frames, shown):
    """Each frame is near its own, and nearer to that than to any other."""
    ours, theirs = np.stack(shown.frames).astype(float), np.stack(frames).astype(float)
    errors = np.abs(theirs[:, None] - ours).mean((2, 3, 4))
    assert errors.argmin(1).tolist() == list(range(len(ours)))
    assert errors.diagonal().max() < 4


def _frames_of(file):
    with Image.open(file) as image:
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(image)]
        assert (image.info["duration"], image.info["loop"]) == (200, 0)
    return frames


def _holds(page, picture):
    """Whether the picture's top rows, which no number covers, are on the page."""
    page, top = np.asarray(page), np.asarray(picture)[:30]
    starts = np.argwhere((page == top[0, 0]).all(2))
    return any(np.array_equal(page[y : y + 30, x : x + top.shape[1]], top) for y, x in starts)


def test_panels_play_side_by_side_and_short_ones_loop(shown):
    assert len(shown.frames) == 6
    for panel in panels(shown):
        assert _holds(shown.frames[4], panel.strips[0][4 % panel.length])
        assert not _holds(shown.frames[4], panel.strips[0][2])


def test_the_sheet_has_evenly_spaced_frames(shown):
    sheet, draw = shown.sheet(2), panels(shown)[1]
    assert [_holds(sheet, picture) for picture in draw.strips[0]] == [True, False, True]


def test_in_a_notebook(shown):
    data = re.fullmatch(r'<img src="data:image/webp;base64,([^"]+)"[^<>]*>', shown._repr_html_())[1]
    _assert_plays(_frames_of(io.BytesIO(base64.b64decode(data))), shown)


def test_users_text_is_only_painted():
    key = '"><b>\n' + "long " * 100
    shown = show(ca.Compose([], keys={key: "clip", "b": "clip"}), {key: CLIP, "b": CLIP})
    assert shown._repr_html_().count("<") == 1


@pytest.mark.parametrize("name", ["a.gif", "a.WEBP", "a: b.mp4"])
def test_animations(shown, name, tmp_path):
    shown.save(path := tmp_path / name)
    if name.endswith("mp4"):
        assert ca.open(path).fps == 5
        _assert_plays(ca.open(path).read().permute(0, 2, 3, 1), shown)
    else:
        _assert_plays(_frames_of(path), shown)
    assert list(tmp_path.iterdir()) == [path]


def test_sheets(shown, tmp_path):
    for name in ("a.png", "a.jpg"):
        shown.save(str(tmp_path / name))
    assert np.array_equal(Image.open(tmp_path / "a.png"), shown.sheet())
    assert Image.open(tmp_path / "a.jpg").size == shown.sheet().size


def test_a_failed_save_loses_nothing(shown, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"\.gif, \.mp4"):
        shown.save(tmp_path / "a.avi")
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        shown.save(tmp_path / "missing/a.gif")

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (old := tmp_path / "a.png").write_text("old")
    monkeypatch.setattr("os.replace", full_disk)
    with pytest.raises(OSError, match=r"a\.png cannot be written: No space"):
        shown.save(old)
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")
