"""The decoded cache holds the right frames, and never a bad entry."""

import hashlib
import json
import multiprocessing
import os
import pickle
import random
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from benchmarks.measuring import peak_mb
from clipaug.io.video import VideoClip
from tests.support.videos import decode_all, moving_frames, write_frames, write_video

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a.mp4")


@pytest.fixture
def cache(tmp_path):
    return ca.DecodedCache(tmp_path / "cache", short_side=24)


def wanted(video):
    return ca.Resize(24)(decode_all(video))


def files(cache, pattern):
    return list(Path(cache.folder).rglob(pattern))


def before_each_chunk(monkeypatch, action):
    decode = VideoClip._decode
    monkeypatch.setattr("clipaug.data.cache._CHUNK_BYTES", 5 * 48 * 64 * 3)
    monkeypatch.setattr(VideoClip, "_decode", lambda *args: action(args[1][0]) or decode(*args))


def test_an_entry_holds_the_resized_frames_and_their_times(tmp_path, cache, monkeypatch):
    video = write_video(tmp_path / "a.mp4", times=[at * at + 20 * at for at in range(24)])
    starts, source = [], ca.open(video)
    before_each_chunk(monkeypatch, starts.append)
    for clip in (
        cache.open(video),
        cache.open(video),
        pickle.loads(pickle.dumps(cache.open(video))),
    ):
        assert torch.equal(clip.read(), wanted(video))
        assert np.array_equal(clip.timestamps, source.timestamps)
        assert clip.fps == source.fps
    assert starts == [0, 5, 10, 15, 20]
    aug = ca.Compose([ca.RandomTemporalCrop(4, 3), ca.RandomResizedCrop(16)])
    assert torch.equal(aug(cache.open(video), seed=1), aug(wanted(video), seed=1))


def test_numpy_alone_reads_an_entry(video, cache):
    cache.open(video)
    assert np.load(cache.entry(video), mmap_mode="r").shape == (24, 24, 32, 3)
    with open(cache.entry(video), "rb") as file:
        frames, times, notes = np.load(file), np.load(file), json.load(file)
    assert np.array_equal(frames.transpose(0, 3, 1, 2), wanted(video))
    assert (times[1], notes["fps"], notes["format"], notes["source"]) == (0.04, 25, 1, str(video))


def test_nothing_is_enlarged(video, tmp_path):
    for short_side in (48, 256, None):
        clip = ca.DecodedCache(tmp_path, short_side).open(video)
        assert torch.equal(clip.read(), decode_all(video))


def test_real_videos_are_cached_upright(media, tmp_path):
    for name in ("video_90.mov", "discard_first_keyframe.mp4", "var_fps_video.mp4"):
        clip = ca.DecodedCache(tmp_path, 24).open(media / name)
        assert torch.equal(clip.read(), wanted(media / name))


def test_a_changed_source_is_noticed(video, cache, tmp_path):
    held = cache.open(video)
    write_video(video, 12, seed=1)
    assert torch.equal(cache.open(video).read(), wanted(video))
    with pytest.raises(ca.ReadError, match="has changed"):
        held.read()

    folder = write_frames(tmp_path / "frames", 3, size=(24, 32), name="{}.bmp")
    assert cache.open(folder).timestamps is None
    (folder / "1.bmp").write_bytes((folder / "0.bmp").read_bytes())
    os.utime(folder / "1.bmp", (1, 1))
    assert torch.equal(cache.open(folder)[1], cache.open(folder)[0])
    assert len(files(cache, "*.npy")) == 2


def test_sources_that_cannot_be_cached(video, cache, tmp_path):
    cache.open(video)
    video.unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.mp4"):
        cache.open(video)
    folder = write_frames(tmp_path / "frames", 3)
    (folder / "00002.png").write_bytes(b"x")
    with pytest.raises(ca.ReadError, match=r"00002\.png"):
        cache.open(folder)
    np.save(tmp_path / "floats.npy", moving_frames() / 255)
    with pytest.raises(ValueError, match=r"floats\.npy.*only uint8"):
        cache.open(tmp_path / "floats.npy")
    assert (len(files(cache, "*.npy")), files(cache, "*.partial")) == (1, [])


def test_damaged_entries_are_rebuilt(video, cache):
    cache.open(video)
    entry, frames = cache.entry(video), wanted(video)
    whole, rng = entry.read_bytes(), random.Random(0)
    pixels_end = 128 + frames.numel()
    lost_pixel = whole[:200] + whole[201:]
    swapped = whole.replace(b"24, 32, 3", b"32, 24, 3", 1)
    nan_time = whole[: pixels_end + 128] + b"\xff" * 8 + whole[pixels_end + 136 :]
    cuts = [whole[:size] for size in (0, 5, 128, 1000, pixels_end, len(whole) - 1)]
    for damaged in (*cuts, bytes(len(whole)), whole + b"x", lost_pixel, swapped, nan_time):
        entry.write_bytes(damaged)
        assert torch.equal(cache.open(video).read(), frames)
        assert entry.read_bytes() == whole
    for at in rng.sample([*range(128), *range(pixels_end, len(whole))], 100):
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
        assert torch.equal(cache.open(video).read(), frames)


def test_a_later_format_is_refused_and_kept(video, cache):
    cache.open(video)
    later = cache.entry(video).read_bytes().replace(b'"format": 1', b'"format": 2')
    cache.entry(video).write_bytes(later)
    with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
        ca.VideoDataset([video], reader=cache.open, skip_bad=True)[0]
    assert cache.entry(video).read_bytes() == later


def test_what_was_cached_in_format_1_still_opens(tmp_path):
    """Its source has the same size and time here, but is no video, so it cannot be made again."""
    source = tmp_path.resolve() / "ramp 1.mp4"
    source.write_bytes(bytes(100))
    os.utime(source, (1_000_000_000, 1_000_000_000))
    key = hashlib.sha256(bytes(source)).hexdigest()[:24]
    entry = tmp_path / "4" / key[:2] / f"ramp_1_mp4-{key}.npy"
    entry.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "stored/format_1_cache_entry.npy", entry)
    clip = ca.DecodedCache(tmp_path, short_side=4).open(source)
    assert clip.read().permute(0, 2, 3, 1).tolist() == np.arange(216).reshape(3, 4, 6, 3).tolist()
    assert (clip.timestamps.tolist(), clip.fps) == ([0, 0.04, 0.08], 25)


def finished(*targets):
    workers = [FORK.Process(target=target) for target in targets]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    return [worker.exitcode for worker in workers]


def test_a_kill_leaves_no_entry_and_the_next_run_clears_up(video, cache, monkeypatch):
    def killed_midway():
        before_each_chunk(monkeypatch, lambda at: at > 10 and os.kill(os.getpid(), signal.SIGKILL))
        cache.open(video)

    assert finished(killed_midway) == [-signal.SIGKILL]
    (partial,) = files(cache, "*.partial")
    assert partial.stat().st_size > 0
    assert files(cache, "*.npy") == []
    old, live = partial.with_name("old.partial"), partial.with_name("live.partial")
    live.touch()
    old.touch()
    os.utime(old, (1, 1))
    assert torch.equal(cache.open(video).read(), wanted(video))
    assert files(cache, "*.partial") == [live]


def test_a_full_disk_leaves_nothing_and_is_no_bad_video(video, cache):
    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with pytest.raises(OSError, match=r"a\.mp4 cannot be cached in .*cache: File too large"):
            ca.VideoDataset([video], reader=cache.open, skip_bad=True)[0]

    assert finished(with_little_room) == [0]
    assert files(cache, "*.npy") + files(cache, "*.partial") == []


def test_writers_at_once_all_get_the_frames(video, cache, monkeypatch):
    frames, in_step = wanted(video).numpy(), FORK.Barrier(3)
    before_each_chunk(monkeypatch, lambda at: in_step.wait(30) and None)

    def write():
        assert np.array_equal(cache.open(video).read(), frames)

    assert finished(write, write, write) == [0, 0, 0]
    assert (files(cache, "*.npy"), files(cache, "*.partial")) == ([cache.entry(video)], [])


def test_a_long_video_is_never_held_whole(tmp_path, cache):
    frames = [moving_frames(1, (360, 640))[0]] * 100  # 69 MB
    video = write_video(tmp_path / "long.mp4", frames=frames, options={"preset": "ultrafast"})
    assert peak_mb(lambda: cache.open(video)) < 35
    assert peak_mb(ca.open(video).read) > 60


def test_held_clips_hold_no_files(video, cache):
    cache.open(video)
    before = len(os.listdir("/proc/self/fd"))
    clips = [cache.open(video) for _ in range(50)]
    for clip in clips:
        ca.CenterCrop(8)(clip)
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("short_side", [20, None])
def test_masks_keep_their_ids_and_match_their_frames(tmp_path, short_side):
    ids = moving_frames(5)[..., 0] // 100 * 7
    for at, frame in enumerate(ids):
        image = Image.fromarray(frame)
        image.putpalette(bytes(range(255, -1, -1)) * 3)
        image.save(tmp_path / f"{at}.png")
    cache = ca.DecodedCache(tmp_path / "cache", short_side)
    whole = ca.open(tmp_path).read(), ca.Mask(torch.from_numpy(ids))
    colours, mask = ca.Resize(short_side or 48)(*whole)
    for _ in range(2):
        cached = cache.open(tmp_path, mask=True)
        assert torch.equal(cache.open(tmp_path).read(), colours)
        assert torch.equal(cached.read(), mask.data)
    assert torch.equal(pickle.loads(pickle.dumps(cached)).read(), mask.data)
    assert np.array_equal(np.load(cache.entry(tmp_path, mask=True)), mask.data)
    flipped = ca.RandomHorizontalFlip(1)(cache.open(tmp_path), cached)[1]
    assert torch.equal(flipped.data, mask.data.flip(-1))


def test_masks_that_the_cache_cannot_hold(tmp_path, cache, video):
    Image.fromarray(np.full((8, 8), 300, np.uint16)).save(tmp_path / "0.png")
    with pytest.raises(ValueError, match="holds only uint8"):
        cache.open(tmp_path / "0.png", mask=True)
    with pytest.raises(ValueError, match="mask= does not apply to a video"):
        cache.open(video, mask=True)
    with pytest.raises(ValueError, match=r"gives colours\. Open it with mask=True"):
        ca.Mask(cache.open(video))
