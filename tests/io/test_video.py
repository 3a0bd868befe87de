"""Any frame of a video equals that of a plain sequential decode."""

import random
import re
from itertools import pairwise

import av
import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from tests.support.videos import copy_packets, decode_all, moving_frames, write_video

MEDIA = {
    "av1_video.mkv": 125,
    "bedroom.mp4": 200,
    "bt601_full_range.mp4": 60,
    "discard_first_keyframe.mp4": 25,
    "flipping_a_pancake.mkv": 310,
    "h265_10bits.mp4": 30,
    "kinetics_style.mp4": 300,
    "nasa_13013.mp4": 390,
    "test_non_zero_start.mp4": 12,
    "testsrc2_odd_height_and_width_vp9.mp4": 25,
    "ucf_style.avi": 164,
    "var_fps_video.mp4": 300,
    "video_90.mov": 3,
}
B_FRAMES = "keyint=12:scenecut=0:bframes=3:b-adapt=0"
MADE = {
    **{f"h264.{suffix}": {} for suffix in ("mp4", "mov", "mkv", "ts", "avi", "flv", "h264")},
    **{f"hevc.{suffix}": {"codec": "libx265"} for suffix in ("mp4", "mkv", "ts")},
    **{f"mpeg4.{suffix}": {"codec": "mpeg4"} for suffix in ("avi", "mp4")},
    "open-gop.mp4": {"options": {"x264-params": B_FRAMES + ":open-gop=1"}},
    "false-keyframes.mp4": {"options": {"x264-params": "keyint=12:bframes=0:intra-refresh=1"}},
    "interlaced.ts": {"options": {"x264-params": B_FRAMES + ":interlaced=1"}},
    "fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "negative-delays.mp4": {"container_options": {"movflags": "negative_cts_offsets"}},
    "vp8.webm": {"codec": "libvpx", "options": {"g": "12"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "wmv2.wmv": {"codec": "wmv2"},
}


def assert_reads_like(path, wanted, reads=12, **options):
    clip, rng, length = ca.open(path, **options), random.Random(0), len(wanted)
    assert (len(clip), clip.size) == (length, wanted.shape[2:])
    for turn in range(reads):
        start = rng.randrange(length)
        scattered = [length - 1, 0, start, start, start - 1, rng.randrange(length)]
        picked = [range(start, length, 4)[:16], scattered, [start], range(start, length)[:5]]
        assert torch.equal(clip.read(picked[turn % 4]), wanted[list(picked[turn % 4])])
    assert all(map(torch.equal, clip, wanted))


@pytest.mark.parametrize("name", MEDIA)
def test_real_videos(media, name):
    wanted = decode_all(media / name)
    assert len(wanted) == MEDIA[name]
    assert_reads_like(media / name, wanted, reads=3)
    with pytest.raises(IndexError, match=f"{name}: there is no frame {len(wanted)} in"):
        ca.open(media / name).read([len(wanted)])


@pytest.mark.parametrize("name", MADE)
def test_codecs_and_containers(tmp_path, name):
    path = write_video(tmp_path / name, 50, **MADE[name])
    wanted = decode_all(path)
    assert len(wanted.unique(dim=0)) == 50
    assert_reads_like(path, wanted)
    assert_reads_like(path, wanted, reads=2, threads=3)
    np.testing.assert_allclose(ca.open(path).timestamps, np.arange(50) / 25)


@pytest.mark.parametrize("name", ["h264.mp4", "open-gop.mp4", "hevc.mkv", "vp9.webm", "mpeg4.mp4"])
def test_a_cut_in_mid_gop(tmp_path, name):
    whole = write_video(tmp_path / name, 40, **MADE[name])
    cut = copy_packets(whole, tmp_path / "cut.mkv", lambda packets: packets[5:])
    with av.open(cut) as container:
        key = next(packet for packet in container.demux(video=0) if packet.is_keyframe)
        first = round(key.pts * key.time_base * 25)
    assert first >= 10
    assert_reads_like(cut, decode_all(whole)[first:])


def test_times_that_are_in_the_order_of_decoding(tmp_path, video, frames):
    def lose_order(packets):
        for at, packet in enumerate(packets):
            packet.pts = packet.dts = at * packet.duration
        return packets

    assert_reads_like(copy_packets(video, tmp_path / "wrong.mp4", lose_order), frames)


@pytest.mark.parametrize("suffix", ["ts", "h264"])
def test_a_stream_that_does_not_state_its_delay(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", 40, options={"x264-params": B_FRAMES})
    wanted, data = decode_all(path), path.read_bytes()
    parameters = re.search(rb"\x00\x00\x01\x67(.*?)\x00+\x01\x68", data, re.DOTALL)[1]
    path.write_bytes(data.replace(parameters, parameters[:-4] + bytes(4)))  # they end with it
    assert_reads_like(path, wanted)


def test_recordings_joined_end_to_end(tmp_path):
    parts = [write_video(tmp_path / f"{seed}.ts", seed=seed) for seed in range(2)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_reads_like(tmp_path / "both.ts", torch.cat([decode_all(part) for part in parts]))


def test_streams(media):
    path = media / "nasa_13013.mp4"
    assert ca.open(path).size == (270, 480)
    assert torch.equal(ca.open(path, stream=0).read([40, 3]), decode_all(path, 0)[[40, 3]])
    with pytest.raises(ca.ReadError, match=r"stream=1 is not among its video streams, \[0, 3\]"):
        ca.open(path, stream=1)


def test_a_camera_turned_on_its_side(media):
    upright, stored = (ca.open(media / "video_90.mov", upright=each) for each in (True, False))
    assert (upright.size, stored.size) == ((568, 320), (320, 568))
    assert torch.equal(upright.read(), stored.read().rot90(-1, (2, 3)))


@pytest.mark.parametrize("mirrors", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_orientation(tmp_path, turns, mirrors):
    path = write_video(tmp_path / "a.mp4", 3)
    stored, data = decode_all(path), bytearray(path.read_bytes())
    # A stored (x, y) is shown at (x, y) @ matrix, with y downwards.
    matrix = np.linalg.matrix_power([[0, -1], [1, 0]], turns) @ [[1 - 2 * mirrors, 0], [0, 1]]
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = (np.insert(matrix, 2, 0) << 16).astype(">i4").tobytes()
    wanted = stored.rot90(turns, (2, 3)).flip([3] * mirrors)
    assert torch.equal(ca.open(data).read(), wanted)
    assert torch.equal(ca.Crop(3, 5, 20, 30)(ca.open(data)), wanted[..., 3:23, 5:35])


@pytest.mark.parametrize(
    ("yuv", "depth", "space", "extent", "rgb"),
    [
        ((63, 102, 240), 8, "bt709", "tv", (255, 0, 0)),
        ((81, 90, 240), 8, "smpte170m", "tv", (255, 0, 0)),
        ((16, 128, 128), 8, "smpte170m", "pc", (16, 16, 16)),
        ((250, 409, 960), 10, "bt709", "tv", (255, 0, 0)),
    ],
)
def test_colours(tmp_path, yuv, depth, space, extent, rgb):
    pixel_format = "yuv420p" if depth == 8 else "yuv420p10le"
    frame = av.VideoFrame(64, 48, pixel_format)
    for plane, value in zip(frame.planes, yuv, strict=True):
        np.frombuffer(plane, np.uint8 if depth == 8 else np.uint16)[:] = value
    with av.open(tmp_path / "a.mp4", "w") as container:
        options = {"qp": "0", "colorspace": space, "color_range": extent}
        stream = container.add_stream("libx264", 25, options, width=64, height=48)
        stream.pix_fmt = pixel_format
        container.mux(stream.encode(frame) + stream.encode())
    pixels = ca.open(tmp_path / "a.mp4")[0].permute(1, 2, 0)
    assert (pixels - torch.tensor(rgb)).abs().max() <= 3


def test_odd_sides_end_in_real_pixels(tmp_path):
    flat = np.full((3, 41, 57, 3), (200, 120, 40), np.uint8)
    path = write_video(tmp_path / "a.webm", frames=flat, codec="libvpx-vp9")
    assert np.abs(ca.open(path).read().permute(0, 2, 3, 1).numpy() - flat.astype(int)).max() <= 4


def test_gif(tmp_path):
    images = [Image.fromarray(each).quantize(64) for each in moving_frames(4)]
    delays = [100, 50, 200, 50]
    images[0].save(tmp_path / "a.gif", save_all=True, append_images=images[1:], duration=delays)
    wanted = np.stack([image.convert("RGB") for image in images])
    assert_reads_like(tmp_path / "a.gif", torch.from_numpy(wanted).permute(0, 3, 1, 2))
    assert ca.open(tmp_path / "a.gif").timestamps.tolist() == [0, 0.1, 0.15, 0.35]


@pytest.mark.parametrize("name", ["var_fps_video.mp4", "test_non_zero_start.mp4"])
def test_times_come_from_timestamps(media, name):
    with av.open(media / name) as container:
        times = np.array([frame.time for frame in container.decode(video=0)])
    clip, times = ca.open(media / name), times - times[0]
    np.testing.assert_allclose(clip.timestamps, times, atol=1e-9)
    assert clip.fps == pytest.approx((len(times) - 1) / times[-1], rel=0.01)
    assert torch.equal(clip.between(times[3], times[-2]).read(), decode_all(media / name)[3:-2])


def test_a_rate_is_not_rounded_by_a_coarse_clock(tmp_path):
    assert ca.open(write_video(tmp_path / "a.mkv", 12, fps=30)).fps == 30


@pytest.mark.parametrize("overlap", [1.5, 12])
def test_cuts_joined_with_times_that_overlap(tmp_path, video, frames, overlap):
    """As ffmpeg's concat does to stream-copied cuts, moving early packets to a tick apart."""

    def join(packets):
        for before, packet in pairwise(packets[23:]):
            packet.dts = max(packet.dts - int(overlap * packet.duration), before.dts + 1)
            packet.pts = max(packet.pts - int(overlap * packet.duration), packet.dts)
        return packets

    joined = copy_packets(video, tmp_path / "joined.mp4", join)
    assert torch.equal(decode_all(joined), frames)
    assert all(torch.equal(ca.open(joined)[at], frames[at]) for at in range(20, 40))


@pytest.mark.parametrize(("suffix", "codec"), [("h264", "libx264"), ("hevc", "libx265")])
def test_a_bare_stream_has_its_own_rate(tmp_path, suffix, codec):
    clip = ca.open(write_video(tmp_path / f"a.{suffix}", fps=60, codec=codec))
    assert clip.fps == pytest.approx(60)
