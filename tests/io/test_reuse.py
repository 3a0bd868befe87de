"""A file's index is kept between opens, and files that keep coming back stay open."""

import os
import shutil

import av
import pytest
import torch

import clipaug as ca
from clipaug.io.video import reuse
from tests.io.test_resources import descriptors_left
from tests.support.videos import decode_all, write_video


@pytest.fixture
def copies(tmp_path):
    first = write_video(tmp_path / "first.mp4", 4, (16, 16))
    reuse.forget_all()
    yield [shutil.copy(first, tmp_path / f"{at}.mp4") for at in range(300)]
    reuse.forget_all()


@pytest.fixture
def opened(monkeypatch):
    names, open_file = [], av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: names.append(a[0]) or open_file(*a, **k))
    return names


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_a_second_open_reads_no_index(copies, opened):
    assert [len(ca.open(copies[0])) for _ in range(3)] == [4] * 3
    assert len(opened) == 1
    assert torch.equal(ca.open(copies[0]).read(), decode_all(copies[0]))


def test_a_file_that_is_written_again_is_indexed_again(tmp_path):
    for seed, count in enumerate([6, 6, 9, 3]):
        path = write_video(tmp_path / "a.mp4", count, seed=seed)
        os.utime(path, (1, 1))
        for _ in range(3):
            assert torch.equal(ca.open(path).read(), decode_all(path))


@pytest.mark.parametrize("holds_clips", [False, True])
def test_a_hundred_files_in_turn_stay_open(copies, opened, holds_clips):
    wanted = decode_all(copies[0])
    held = [ca.open(path) for path in copies[:100]] if holds_clips else None
    for turn in range(4):
        opened.clear()
        for clip in held or map(ca.open, copies[:100]):
            assert torch.equal(clip[3 - turn], wanted[3 - turn])
    assert not opened


def test_a_pass_through_a_large_dataset_keeps_no_file(copies):
    before = descriptors()
    for path in copies * 2:
        ca.open(path).read([1])
    assert descriptors() == before
    reuse.forget_all()
    for start in range(0, 200, 8):  # as when a batch is opened first and decoded later
        ca.collate([clip.read() for clip in [*map(ca.open, copies[start : start + 8])]])
    assert descriptors() == before


def test_files_are_kept_within_the_limits(copies, monkeypatch):
    before = descriptors()
    for path in copies[:200] * 3:
        ca.open(path).read([1])
    assert descriptors() == before + 128
    reuse.forget_all()
    with descriptors_left(40):
        for path in copies[:100] * 3:
            ca.open(path).read([1])
        for file in [open(os.devnull) for _ in range(20)]:  # noqa: SIM115
            file.close()
    reuse.forget_all()
    monkeypatch.setattr(reuse, "_MOST_LASTING_BYTES", 40_000)
    for path in copies[:100] * 3:
        ca.open(path).read([1])
    assert before < descriptors() < before + 12
