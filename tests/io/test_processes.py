"""Threads, workers, and what is left open."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import clipaug as ca
from tests.support.videos import decode_all, write_video


def _loader(clips, start):
    return DataLoader(
        clips,
        batch_size=None,
        collate_fn=ca.LazyClip.read,
        num_workers=2,
        multiprocessing_context=start,
        timeout=120,
    )


@pytest.mark.parametrize(("start", "threads"), [("fork", 1), ("fork", 3), ("spawn", 1)])
def test_a_video_read_in_the_parent_then_in_workers(tmp_path, start, threads):
    # Larger than FFmpeg's buffer, so that a shared position in the file would show.
    path = write_video(tmp_path / "a.mp4", 48, (96, 128), options={"qp": "0"})
    clip, frames = ca.open(path, threads=threads), decode_all(path)
    clip.read([0, 1])
    parts = [clip[at : at + 6] for at in range(6, 48, 6)]
    assert torch.equal(torch.cat(list(_loader(parts, start))), frames[6:])
    assert torch.equal(clip[2:].read(), frames[2:])


def test_an_error_keeps_its_class_across_workers(tmp_path, video):
    (tmp_path / "a.mp4").write_bytes(video.read_bytes())
    clip = ca.open(tmp_path / "a.mp4")
    (tmp_path / "a.mp4").unlink()
    samples = iter(_loader([clip], "fork"))
    with pytest.raises(ca.ReadError, match=r"a\.mp4: no such file") as raised:
        next(samples)
    assert list(samples) == []  # which ends the workers
    assert isinstance(raised.value, FileNotFoundError)


def test_one_clip_on_several_threads(video, frames):
    clip, rng = ca.open(video), random.Random(0)
    picks = [list(range(rng.randrange(60), 60, rng.choice([1, 5]))[:4]) for _ in range(200)]
    with ThreadPoolExecutor(6) as pool:
        for picked, result in zip(picks, pool.map(clip.read, picks), strict=True):
            assert torch.equal(result, frames[picked])


def _times_open(path):
    return [os.path.realpath(each) for each in Path("/proc/self/fd").iterdir()].count(str(path))


def test_many_clips_hold_few_files(video, frames):
    clips = [ca.open(video) for _ in range(30)]
    assert all(torch.equal(clip[5], frames[5]) for clip in clips)
    assert _times_open(video) == 5  # for the last four clips, and one for the file's next clip
    clips[-1][2:].close()
    assert _times_open(video) == 3
    clips.clear()
    assert _times_open(video) == 1
    ca.open(video).close()
    assert _times_open(video) == 0


_READ_AND_DROP = """
import ctypes, gc, os, re, sys
import av, torchvision
import clipaug as ca

def gauges():
    ctypes.CDLL(None).malloc_trim(0)  # or freed gaps between an open decoder's blocks would count
    resident = re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1]
    return int(resident) / 1e3, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

av.logging.set_level(av.logging.ERROR)  # as torchvision does, so FFmpeg's threads take the GIL
gc.disable()
for turn in range(2000):
    ca.open(sys.argv[1], threads=2 if turn % 10 == 0 else 1).read([0, 1, 2])
    if turn == 199:
        before = gauges()
after = gauges()
assert after[0] < before[0] + 5 and after[1:] == before[1:], (before, after)
held_at_exit = ca.open(sys.argv[1])
"""


@pytest.mark.slow
def test_reading_and_dropping_leaves_nothing_behind(video):
    command = [sys.executable, "-c", _READ_AND_DROP, video]
    subprocess.run(command, check=True, timeout=300, cwd=Path(ca.__file__).parents[1])
