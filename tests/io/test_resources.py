"""Reading with few descriptors or little memory. Only a file's own fault is a `ReadError`."""

import builtins
import errno
import os
import re
import resource
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, WebPImagePlugin, features

import clipaug as ca
from tests.support.videos import moving_frames, write_frames, write_video

KINDS = ["video", "folder", "glob", "array", "cached", "not yet cached"]


@pytest.fixture
def source(request, tmp_path):
    """A path and its reader. All that they need has been imported."""
    kind, cache = request.param, ca.DecodedCache(tmp_path / "cache")
    if kind in ("folder", "glob"):
        path = write_frames(tmp_path / "frames", 3) / ("*.png" if kind == "glob" else "")
    elif kind == "array":
        np.save(path := tmp_path / "a.npy", moving_frames(3))
    else:
        path = write_video(tmp_path / "a.mp4", 3)
    reader = cache.open if "cached" in kind else ca.open
    with reader(path) as clip:
        ca.CenterCrop(8)(clip)
    if kind == "not yet cached":
        cache.entry(path).unlink()
    return path, reader


@contextmanager
def descriptors_left(count):
    limits, taken = resource.getrlimit(resource.RLIMIT_NOFILE), []
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + count + 1, limits[1]))
    try:
        with suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        for _ in range(count):
            os.close(taken.pop())
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in taken:
            os.close(descriptor)


@pytest.mark.parametrize("source", KINDS, indirect=True)
def test_a_good_video_is_not_skipped_for_lack_of_descriptors(source):
    path, reader = source
    dataset = ca.VideoDataset([path], reader=reader, transform=ca.CenterCrop(8), skip_bad=True)
    errors = []
    for count in range(5):  # each number runs out at a later step
        try:
            with descriptors_left(count):
                dataset[0]
        except OSError as error:
            errors.append((type(error), error.errno))
    assert set(errors) == {(OSError, errno.EMFILE)}
    assert len(errors) < 5
    assert not dataset.skipped


@pytest.mark.parametrize("source", KINDS[:-1], indirect=True)
def test_a_held_clip_outlives_a_lack_of_descriptors(source):
    path, reader = source
    with reader(path) as clip:
        wanted = clip.read()
    with pytest.raises(OSError, match="Too many open files") as raised, descriptors_left(0):
        clip.read()
    assert type(raised.value) is OSError
    assert torch.equal(clip.read(), wanted)


@pytest.mark.parametrize("source", ["video", "folder", "array", "cached"], indirect=True)
def test_a_batch_may_have_more_clips_than_there_are_descriptors(source):
    path, reader = source
    aug = ca.Compose([ca.CenterCrop(32), ca.Resize(8)])
    loader = ca.ClipLoader(
        ca.VideoDataset([path] * 64, reader=reader), aug, batch_size=64, num_workers=0
    )
    with descriptors_left(16):
        ((batch, _),) = loader
    assert torch.equal(batch, aug(reader(path)).expand(64, -1, -1, -1, -1))


def test_an_array_is_unmapped_after_each_read(tmp_path):
    np.save(tmp_path / "a.npy", moving_frames(3))
    clip = ca.open(tmp_path / "a.npy")
    ca.CenterCrop(8)(clip)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


FAILURES = [
    MemoryError(),
    KeyboardInterrupt(),
    TimeoutError("from an alarm's handler"),
    ImportError("libjpeg.so"),
    OSError(errno.EIO, "Input/output error"),
    OSError(errno.ESTALE, "Stale file handle"),
]


@pytest.mark.parametrize("error", FAILURES, ids=repr)
@pytest.mark.parametrize(
    ("source", "owner", "function"),
    [
        ("video", os, "stat"),
        ("video", builtins, "open"),
        ("folder", os, "scandir"),
        ("folder", ImageFile.ImageFile, "load"),
        ("array", np.lib.format, "read_magic"),
        ("cached", builtins, "open"),
        ("not yet cached", os, "fsync"),
    ],
    indirect=["source"],
)
def test_other_failures_come_out_as_themselves(source, owner, function, error, monkeypatch):
    path, reader = source
    with pytest.raises(type(error)) as raised, monkeypatch.context() as patch:  # noqa: PT012
        patch.setattr(owner, function, failing(error))
        reader(path).read()
    assert raised.value is error


def test_a_mount_that_fails_under_ffmpeg(tmp_path, monkeypatch):
    video = write_video(tmp_path / "run.mp4", 3)
    monkeypatch.setattr(av, "open", failing(av.error.OSError(errno.ESTALE, "Stale file handle")))
    with pytest.raises(OSError, match=r"Stale file handle.*run\.mp4") as raised:
        ca.open(video)
    assert type(raised.value) is OSError


@pytest.mark.filterwarnings("ignore:image file could not be identified")
def test_a_pillow_that_lacks_a_codec(tmp_path, monkeypatch):
    for name in ("a.jpg", "a.webp"):
        write_frames(tmp_path, 1, name=name)
    monkeypatch.delattr(Image.core, "jpeg_decoder")
    with pytest.raises(OSError, match="decoder jpeg not available") as raised:
        ca.open(tmp_path / "a.jpg").read()
    assert type(raised.value) is OSError
    monkeypatch.setattr(WebPImagePlugin, "SUPPORTED", False)
    monkeypatch.setattr(features, "check", lambda feature: False)
    with pytest.raises(ImportError, match="lacks WebP"):
        ca.open(tmp_path / "a.webp")


_WITH_LITTLE_MEMORY = """
import re, resource, sys
import clipaug as ca, clipaug.io.video

ca.open(sys.argv[1])
_, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
for megabytes in (2, 6, 10, 14, 200):
    for path in sys.argv[2:]:
        size = int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_AS, (size + (megabytes << 20), hard_limit))
        try:
            print(len(ca.open(path)))
        except Exception as error:
            print(type(error).__name__)
"""


def test_a_good_file_is_not_called_damaged_for_lack_of_memory(tmp_path):
    """Both decoders say that the data is bad. A new process has no freed memory to reuse."""
    frames = np.zeros((3, 1080, 1920, 3), np.uint8)
    write_video(tmp_path / "a.mp4", frames=frames, options={"preset": "ultrafast", "bf": "2"})
    Image.fromarray(frames[0]).save(tmp_path / "a.webp", method=0)
    paths = write_frames(tmp_path / "small", 1), tmp_path / "a.mp4", tmp_path / "a.webp"
    command = [sys.executable, "-c", _WITH_LITTLE_MEMORY, *paths]
    output = subprocess.check_output(command, timeout=120, cwd=Path(ca.__file__).parents[1])
    assert set(output.split()) == {b"MemoryError", b"3", b"1"}


def test_an_absurd_size_in_a_file_is_not_called_a_lack_of_memory(tmp_path, video):
    data = bytearray(video.read_bytes())
    struct.pack_into(">I", data, data.index(b"stts") + 8, 0xFFFF_FFFF)
    (tmp_path / "a.mp4").write_bytes(data)
    with pytest.raises(ca.ReadError, match="Cannot allocate memory"):
        ca.open(tmp_path / "a.mp4")


def test_pil_frames_are_freed():
    """Pillow 11.2 never frees an image that it has exported."""

    def resident_mb():
        return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    for turn in range(120):
        ca.Resize(16)([Image.new("RGB", (500, 500), "red")])  # 1 MB
        if turn == 19:
            before = resident_mb()
    assert resident_mb() < before + 30
