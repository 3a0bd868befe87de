"""A clip that is held while its file changes never gives another video's frames."""

import os
import pickle
import shutil
import time

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.videos import moving_frames, write_frames, write_video


def write(path, seed):
    """Formats with no compression, so that only the pixels differ between seeds."""
    if path.suffix == ".y4m":
        write_video(path, 6, seed=seed, codec="wrapped_avframe")
    elif path.suffix == ".npy":
        np.save(path, moving_frames(6, seed=seed))
    elif path.suffix == ".bmp":
        write_frames(path.parent, 1, seed=seed, name=path.name)
    else:
        write_frames(path, 6, seed=seed, name="{}.bmp")
    for file in (path, *path.glob("*")):
        os.utime(file, (1, 1))
    return path


def overwrite(path):
    write(path, 1)
    for file in (path, *path.glob("*")):
        os.utime(file)


def swap(path):
    """With a file of the same size and time, as from an archive."""
    time.sleep(0.02)  # a tick of the file system's clock
    other = write(path.with_stem("other"), 1)
    path.rename(path.with_stem("old"))
    other.rename(path)


@pytest.mark.parametrize("change", [overwrite, swap])
@pytest.mark.parametrize("name", ["a.y4m", "a.npy", "a.bmp", "folder"])
def test_a_replaced_source(tmp_path, name, change):
    path = write(tmp_path / name, 0)
    clips = ca.open(path), ca.open(path)[-1:], ca.open(path)
    old = clips[2][-1]
    clips[2].close()
    change(path)
    for clip in clips:
        with pytest.raises(ca.ReadError, match="has changed since it was opened"):
            clip[-1]
    assert not torch.equal(ca.open(path)[-1], old)


@pytest.mark.parametrize("frame", [3, 38])
def test_one_frame_of_a_long_folder(tmp_path, frame):
    clip = ca.open(write_frames(tmp_path, 40, (8, 8)))
    old = clip.read()
    time.sleep(0.02)
    shutil.copy(tmp_path / "00000.png", tmp_path / f"{frame:05}.png")
    with pytest.raises(ca.ReadError, match=rf"{frame}\.png: has changed"):
        clip.read()
    assert torch.equal(clip.read([2, 39]), old[[2, 39]])


@pytest.mark.parametrize("name", ["a.y4m", "a.npy", "a.bmp"])
def test_a_new_mode_or_link_is_no_change(tmp_path, name):
    clip = ca.open(path := write(tmp_path / name, 0))
    old = clip.read()
    time.sleep(0.02)
    path.chmod(0o400)
    os.link(path, tmp_path / "link")
    assert torch.equal(clip.read(), old)


def test_a_recording_may_grow_but_not_give_way_to_a_longer_one(tmp_path):
    clip = ca.open(path := write_video(tmp_path / "a.ts"))
    old = clip.read()
    with open(path, "ab") as file:
        file.write(write_video(tmp_path / "b.ts", seed=1).read_bytes())
    assert torch.equal(clip.read(), old)
    write_video(path, 96, seed=2)
    with pytest.raises(ca.ReadError, match="has changed"):
        clip.read()


def test_a_cached_clip_after_its_source_is_replaced(tmp_path):
    cache, path = ca.DecodedCache(tmp_path / "cache"), write_video(tmp_path / "a.mp4")
    held = cache.open(path)
    old, stored = held.read([3]), pickle.dumps(held)
    cache.entry(path).unlink()
    cache.open(path)  # the same frames in a new file, as from a second writer
    write_video(path, seed=1)
    assert torch.equal(held.read([3]), old)
    assert not torch.equal(cache.open(path).read([3]), old)
    for clip in (held, pickle.loads(stored)):
        with pytest.raises(ca.ReadError, match="has changed"):
            clip.read([3])
