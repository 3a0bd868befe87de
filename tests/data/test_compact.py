"""The compact cache is close to the raw one, and keeps its promises."""

import os
import pickle
import random
import resource
import shutil
import signal
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch

import clipaug as ca
from tests.data.test_cache import FORK, before_each_chunk, files, finished
from tests.support.videos import decode_all, moving_frames, write_frames, write_video


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a.mp4")


@pytest.fixture
def cache(tmp_path):
    return ca.DecodedCache(tmp_path / "cache", short_side=None, compact=True)


def psnr(found, wanted):
    return float(10 * torch.log10(255**2 / (found.float() - wanted).square().mean()))


def assert_close(found, wanted):
    """Each frame is nearer to its own original than to any other. The textures are harsh ones."""
    assert found.shape == wanted.shape
    assert psnr(found, wanted) > 24
    distances = torch.cdist(found.flatten(1).float(), wanted.flatten(1).float())
    assert distances.argmin(1).tolist() == list(range(len(wanted)))


@pytest.mark.parametrize(
    "options",
    [
        {"times": [at * at + 20 * at for at in range(40)]},
        {"fps": Fraction(24000, 1001)},
        {"size": (45, 63), "codec": "ffv1", "pixel_format": "yuv444p"},
        {"count": 1},
        {"count": 2},
    ],
    ids=["variable rate", "film", "odd sides", "one frame", "two frames"],
)
def test_an_entry_holds_the_frames_and_their_times(tmp_path, cache, options):
    source = ca.open(path := write_video(tmp_path / "a.mkv", **{"count": 40} | options))
    for clip in (cache.open(path), pickle.loads(pickle.dumps(cache.open(path)))):
        assert (clip.spec, clip.fps) == (source.spec, source.fps)
        assert np.array_equal(clip.timestamps, source.timestamps)
        assert_close(clip.read(), source.read())
    aug = ca.Compose([ca.RandomTemporalCrop(4, 3, if_short="loop"), ca.RandomResizedCrop(16)])
    assert torch.equal(aug(clip, seed=1), aug(clip.read(), seed=1))

    height, width = clip.size  # and it is an ordinary video
    assert torch.equal(decode_all(cache.entry(path))[..., :height, :width], clip.read())
    with av.open(cache.entry(path)) as container:
        assert np.allclose([frame.time for frame in container.decode()], source.timestamps)


def test_a_real_video_is_small_and_close(media, tmp_path):
    path = media / "kinetics_style.mp4"
    cache = ca.DecodedCache(tmp_path, compact=True)
    assert psnr(cache.open(path).read(), ca.open(path).read()) > 35
    assert cache.entry(path).stat().st_size < 1.5 * path.stat().st_size


def test_the_quality_is_an_option(video, tmp_path):
    caches = [ca.DecodedCache(tmp_path, compact=True, crf=crf) for crf in (10, 25, 40)]
    scores = [psnr(cache.open(video).read(), decode_all(video)) for cache in caches]
    sizes = [cache.entry(video).stat().st_size for cache in caches]
    assert scores[0] > scores[1] > scores[2]
    assert sizes[0] > sizes[1] > sizes[2]
    for options in ({"crf": 20}, {"compact": True, "crf": 52}):
        with pytest.raises(ValueError, match="DecodedCache: crf must be"):
            ca.DecodedCache(tmp_path, **options)


def test_other_sources(tmp_path, cache, video):
    folder = write_frames(tmp_path / "frames", 5)
    assert (cache.open(folder).timestamps, cache.open(folder).fps) == (None, None)
    assert_close(cache.open(folder).read(), ca.open(folder).read())
    assert torch.equal(cache.open(video.read_bytes()).read(), cache.open(video).read())
    np.save(tmp_path / "ids.npy", ids := moving_frames(3)[..., 0])
    assert np.array_equal(cache.open(tmp_path / "ids.npy", mask=True).read(), ids)
    np.save(tmp_path / "grey.npy", ids[..., None])
    with pytest.raises(ValueError, match="holds only RGB"):
        cache.open(tmp_path / "grey.npy")


def test_a_held_clip_outlives_its_equal_but_not_a_changed_source(video, cache):
    held = cache.open(video)
    old = held.read()
    cache.entry(video).unlink()
    cache.open(video)
    write_video(video, seed=1)
    assert torch.equal(held.read(), old)
    assert_close(cache.open(video).read(), decode_all(video))
    with pytest.raises(ca.ReadError, match="has changed"):
        held.read()
    assert files(cache, "*.mp4") == [cache.entry(video)]


def test_damaged_entries_are_rebuilt(video, cache):
    frames, entry = cache.open(video).read(), cache.entry(video)
    whole, rng = entry.read_bytes(), random.Random(0)
    for damaged in (b"", whole[:1000], whole[:-1], whole + b"x", whole[:200] + whole[201:]):
        entry.write_bytes(damaged)
        assert torch.equal(cache.open(video).read(), frames)
    for at in rng.sample(range(whole.rindex(b"\n"), len(whole)), 20):
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
        assert torch.equal(cache.open(video).read(), frames)
    entry.write_bytes(whole[:100] + bytes(2000) + whole[2100:])
    with pytest.raises(ca.ReadError, match="cached again on its next open"):
        cache.open(video).read()
    assert torch.equal(cache.open(video).read(), frames)
    entry.write_bytes(whole.replace(b'"format": 1', b'"format": 2'))
    with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
        cache.open(video)


def test_a_compact_entry_of_format_1_still_opens(tmp_path):
    """Its source has the same size and time here, but is no video, so it cannot be made again."""
    source = tmp_path / "a.mp4"
    source.write_bytes(bytes(100))
    os.utime(source, (1_000_000_000, 1_000_000_000))
    cache = ca.DecodedCache(tmp_path, short_side=15, compact=True)
    entry = cache.entry(source)
    assert entry.relative_to(tmp_path).parts[0] == "15-crf20"
    entry.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "stored/format_1_compact_entry.mp4", entry)
    clip = cache.open(source)
    assert (clip.size, clip.timestamps.tolist(), clip.fps) == ((15, 21), [0, 0.04, 0.08], 25)
    assert (clip.read() - torch.tensor([40.0, 120, 200]).view(3, 1, 1, 1)).abs().max() < 4


def test_a_kill_leaves_no_entry(video, cache, monkeypatch):
    def killed_midway():
        before_each_chunk(monkeypatch, lambda at: at > 10 and os.kill(os.getpid(), signal.SIGKILL))
        cache.open(video)

    assert finished(killed_midway) == [-signal.SIGKILL]
    assert (len(files(cache, "*.partial")), files(cache, "*.mp4")) == (1, [])
    assert_close(cache.open(video).read(), decode_all(video))
    assert files(cache, "*.partial") == []


@pytest.mark.parametrize("room", [100, 60_000])
def test_a_full_disk_leaves_nothing_and_is_no_bad_video(tmp_path, cache, capfd, room):
    noise = np.random.default_rng(0).integers(256, size=(80, 96, 128, 3), dtype=np.uint8)
    np.save(source := tmp_path / "a.npy", noise)

    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(OSError, match=r"a\.npy cannot be cached in .*cache: File too large"):
            ca.VideoDataset([source], reader=cache.open, skip_bad=True)[0]

    assert finished(with_little_room) == [0]
    assert files(cache, "*.mp4") + files(cache, "*.partial") == []
    assert not capfd.readouterr().err


def test_a_damaged_source_leaves_nothing(tmp_path, cache):
    folder = write_frames(tmp_path / "frames", 3)
    (folder / "00002.png").write_bytes(b"x")
    with pytest.raises(ca.ReadError, match=r"00002\.png"):
        cache.open(folder)
    assert files(cache, "*.mp4") + files(cache, "*.partial") == []


def test_writers_at_once_all_get_the_frames(video, cache, monkeypatch):
    frames, in_step = decode_all(video).numpy(), FORK.Barrier(3)
    before_each_chunk(monkeypatch, lambda at: in_step.wait(30) and None)

    def write():
        assert np.abs(cache.open(video).read().numpy() - frames.astype(int)).mean() < 10

    assert finished(write, write, write) == [0, 0, 0]
    assert (files(cache, "*.mp4"), files(cache, "*.partial")) == ([cache.entry(video)], [])
