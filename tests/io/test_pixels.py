"""What files hold besides 8-bit colour: depth, deep colour, alpha, pixel shapes and start times."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from tests.support.videos import decode_all, ffmpeg, moving_frames, write_video

SIZE = 34, 50
X265 = ["libx265", "-x265-params", "lossless=1:log-level=none:pools=none"]


def encoded(path, frames, raw_format, stored_format, *codec):
    """`frames` is in the layout that `raw_format` names: (T, H, W, C), or planes of `SIZE`."""
    (raw := path.with_suffix(".raw")).write_bytes(frames.tobytes())
    size = "{1}x{0}".format(*(frames.shape[1:3] if frames.ndim == 4 else SIZE))
    source = "-f", "rawvideo", "-pix_fmt", raw_format, "-s", size, "-i", raw
    ffmpeg(*source, "-pix_fmt", stored_format, "-c:v", *codec, path)
    return path


def noise(channels, bits):
    values = np.random.default_rng(0).integers(1 << bits, size=(14, *SIZE, channels))
    return values.astype(np.uint8 if bits == 8 else "<u2")


def packed(clip):
    return clip.read().permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize(
    ("name", "bits", "stored", "codec"),
    [
        ("a.mkv", 16, "gray16le", ["ffv1"]),
        ("a.mkv", 12, "gray12le", ["ffv1"]),
        ("a.mp4", 12, "gray12le", X265),
        ("a.mp4", 10, "gray10le", X265),
        ("a.mov", 16, "gray16be", ["png"]),
        ("a.mkv", 8, "gray", ["ffv1"]),
    ],
)
def test_depth_comes_back_exactly(tmp_path, name, bits, stored, codec):
    depth = noise(1, bits)
    path = encoded(tmp_path / name, depth, stored.replace("be", "le"), stored, *codec)
    clip = ca.open(path, dtype=torch.uint16)
    assert str(clip.spec) == "14x1x34x50 uint16"
    assert np.array_equal(packed(pickle.loads(pickle.dumps(clip))), depth)
    crop = ca.Compose([ca.CenterTemporalCrop(2), ca.Crop(3, 5, 8, 9)])
    assert np.array_equal(crop(clip)[:, 0], depth[6:8, 3:11, 5:14, 0])
    assert str(ca.open(path).spec) == "14x3x34x50 uint8"


def test_depth_follows_its_clip_as_a_map(tmp_path):
    depth = noise(1, 16)
    path = encoded(tmp_path / "a.mkv", depth, "gray16le", "gray16le", "ffv1")
    video = ca.open(write_video(tmp_path / "a.mp4", 14, SIZE))
    aug = ca.Compose([ca.CenterTemporalCrop(2), ca.RandomHorizontalFlip(1), ca.RandomInvert(1)])
    _, moved = aug(video, ca.Map(ca.open(path, dtype=torch.uint16)))
    assert np.array_equal(moved.data, depth[6:8, :, ::-1, 0])


@pytest.mark.parametrize(
    ("name", "raw", "stored", "codec"),
    [
        ("a.mkv", "rgba", "bgra", ["ffv1"]),
        ("a.mov", "rgba", "argb", ["qtrle"]),
        ("a.mov", "rgba", "rgba", ["png"]),
        ("a.mov", "rgba64le", "rgba64be", ["png"]),
        ("a.mkv", "rgba64le", "gbrap16le", ["ffv1"]),
        ("a.mkv", "rgb48le", "gbrp16le", ["ffv1"]),
    ],
)
def test_alpha_and_deep_colour_come_back_exactly(tmp_path, name, raw, stored, codec):
    alpha, is_deep = raw.startswith("rgba"), raw.endswith("le")
    pixels = noise(3 + alpha, 16 if is_deep else 8)
    path = encoded(tmp_path / name, pixels, raw, stored, *codec)
    options = {"dtype": torch.uint16} if is_deep else {}
    assert np.array_equal(packed(ca.open(path, alpha=alpha, **options)), pixels)
    assert np.array_equal(packed(ca.open(path, **options)), pixels[..., :3])


def test_alpha_in_webm_after_seeking(tmp_path):
    alpha = noise(1, 8)
    colours = np.full((14, SIZE[0] * SIZE[1] * 3 // 2), 128, np.uint8)
    planes = np.concatenate([colours, alpha.reshape(14, -1)], 1)
    options = "libvpx-vp9", "-lossless", "1", "-g", "4"
    path = encoded(tmp_path / "a.webm", planes, "yuva420p", "yuva420p", *options)
    clip = ca.open(path, alpha=True)
    for frames in ([13, 1], [9], [2, 3, 4, 5]):
        assert np.array_equal(clip.read(frames)[:, 3], alpha[frames, ..., 0])
    assert torch.equal(clip.read()[:, :3], ca.open(path).read())


def test_a_video_without_alpha_or_depth(video, frames):
    clip = ca.open(video, alpha=True).read()
    assert torch.equal(clip[:, :3], frames)
    assert (clip[:, 3] == 255).all()
    deep = ca.open(video, dtype=torch.uint16).read()
    assert (deep.float() / 257 - frames).abs().mean() < 1.5


def test_ten_bits_of_colour_keep_their_levels(tmp_path):
    ramp = np.broadcast_to(np.linspace(0, 65535, 1024)[:, None], (2, 16, 1024, 3)).astype("<u2")
    path = encoded(tmp_path / "a.mkv", ramp, "rgb48le", "yuv420p10le", "ffv1")
    found = packed(ca.open(path, dtype=torch.uint16))
    assert len(np.unique(found[0, 0, :, 1])) > 800
    assert np.abs(found.astype(int) - ramp).max() < 512


def test_pictures(tmp_path):
    depth, colours = noise(1, 16), noise(4, 8)
    for kind, frames in (("depth", depth[..., 0]), ("rgba", colours), ("rgb", colours[..., :3])):
        (tmp_path / kind).mkdir()
        for at, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / kind / f"{at}.png")
    assert np.array_equal(packed(ca.open(tmp_path / "depth", dtype=torch.uint16)), depth)
    assert np.array_equal(packed(ca.open(tmp_path / "rgba", alpha=True)), colours)
    cropped = ca.Crop(1, 2, 3, 4)(ca.open(tmp_path / "rgba", alpha=True, dtype=torch.uint16))
    assert np.array_equal(cropped.permute(0, 2, 3, 1), colours[:, 1:4, 2:6].astype(int) * 257)
    assert (packed(ca.open(tmp_path / "rgb", alpha=True))[..., 3] == 255).all()
    (tmp_path / "rgb/1.png").replace(tmp_path / "depth/1.png")
    with pytest.raises(ca.ReadError, match=r"1\.png: .*only one is grey"):
        ca.open(tmp_path / "depth", dtype=torch.uint16).read()
    path = encoded(tmp_path / "a.png", noise(3, 16)[:1], "rgb48le", "rgb48be", "png")
    with pytest.raises(ca.ReadError, match="only 8 of its 16 bits"):
        ca.open(path, dtype=torch.uint16)


@pytest.mark.parametrize(
    "options", [{"dtype": torch.float32}, {"dtype": "uint12"}, {"mask": True, "alpha": True}]
)
def test_bad_options(video, options):
    with pytest.raises(ValueError, match=f"open: {[*options][-1]}"):
        ca.open(video, **options)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_pixels_that_are_not_square(tmp_path, video, name):
    options = "-vf", "hue=s=0,setsar=3/2", "-frames:v", 4, "-c:v", "libx264"
    ffmpeg("-i", video, *options, path := tmp_path / name)
    clip, square = ca.open(path), ca.open(path, square_pixels=True)
    assert (clip.size, clip[1:].pixel_aspect) == ((48, 64), 1.5)
    assert (square.size, square.pixel_aspect) == ((48, 96), 1)
    assert (square.read().float() - ca.Resize((48, 96))(clip)).abs().mean() < 4
    assert ca.open(video, square_pixels=True).size == (48, 64)
    for compact in (False, True):
        cache = ca.DecodedCache(tmp_path / "cache", 24, compact=compact)
        assert (cache.open(path).size, cache.open(path).pixel_aspect) == ((24, 32), 1.5)
        assert cache.open(path, square_pixels=True).size == (24, 48)


def test_a_turned_video_has_its_pixels_turned_too(tmp_path, video):
    ffmpeg("-i", video, "-vf", "setsar=2", "-frames:v", 2, tmp_path / "a.mp4")
    data = bytearray((tmp_path / "a.mp4").read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (path := tmp_path / "b.mp4").write_bytes(data)
    assert (ca.open(path).size, ca.open(path).pixel_aspect) == ((64, 48), 0.5)
    assert ca.open(path, square_pixels=True).size == (128, 48)
    assert decode_all(path).shape[2:] == (64, 48)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.flv"])
def test_the_start_time(tmp_path, name):
    path = write_video(tmp_path / name, frames=moving_frames(6), times=range(1520, 1760, 40))
    assert (ca.open(path)[2:].start_time, ca.open(path).timestamps[0]) == (1.52, 0)
    for compact in (False, True):
        assert ca.DecodedCache(tmp_path / "cache", compact=compact).open(path).start_time == 1.52


def test_an_entry_whose_notes_lack_the_start_time(tmp_path):
    path = write_video(tmp_path / "a.mkv", 6, times=range(1520, 1760, 40))
    cache = ca.DecodedCache(tmp_path / "cache")
    cache.open(path)
    whole = cache.entry(path).read_bytes()
    cache.entry(path).write_bytes(bare := whole[: whole.index(b', "start_time"')] + b"}")
    assert (cache.open(path).start_time, cache.open(path).pixel_aspect) == (1.52, 1)
    assert cache.entry(path).read_bytes() == bare
