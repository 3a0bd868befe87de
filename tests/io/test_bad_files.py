"""Files that are missing, damaged, too large, or that point elsewhere."""

import os
import pickle
import select
import shutil
import socket
import struct
import wave
import zlib

import av
import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.videos import decode_all, moving_frames, write_frames, write_video

SUFFIXES = ["mp4", "png", "npy"]


@pytest.mark.parametrize("name", ["gone.mp4", "gone.png", "gone.npy", "gone", "gone*.png"])
def test_missing(tmp_path, name):
    with pytest.raises(ca.ReadError, match="gone") as raised:
        ca.open(tmp_path / name)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, FileNotFoundError)
        assert str(error).startswith(str(tmp_path / name))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("contents", [b"", b"<html>Not found</html>", bytes(5000)], ids=len)
def test_empty_or_something_else(tmp_path, suffix, contents):
    (tmp_path / f"bad.{suffix}").write_bytes(contents)
    with pytest.raises(ca.ReadError, match=f"bad.{suffix}: {'' if contents else 'is empty'}"):
        ca.open(tmp_path / f"bad.{suffix}")


def test_no_pictures(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    with av.open(tmp_path / "a.wav") as given, av.open(tmp_path / "sound.mkv", "w") as made:
        stream = made.add_stream_from_template(given.streams[0])
        for packet in given.demux():
            packet.stream = stream
            made.mux([packet] * bool(packet.size))
    with pytest.raises(ca.ReadError, match=r"sound\.mkv: has no video stream"):
        ca.open(tmp_path / "sound.mkv")
    with pytest.raises(ca.ReadError, match="holds no frames"):
        ca.open(tmp_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_pipe_is_not_waited_on(tmp_path, suffix):
    os.mkfifo(tmp_path / f"pipe.{suffix}")
    with pytest.raises(ca.ReadError, match=f"pipe.{suffix}: is not a regular file"):
        ca.open(tmp_path / f"pipe.{suffix}")


WHOLE_FILES = {
    "a.mp4": {},
    "header-first.mp4": {"container_options": {"movflags": "faststart"}},
    "fragments.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {},
    "a.flv": {},
    "a.ts": {},
    "a.avi": {"codec": "mpeg4"},
    "a.wmv": {"codec": "wmv2"},
    "a.mxf": {"codec": "mpeg2video"},
    "a.ogv": {"codec": "libvpx"},
    "a.y4m": {"codec": "wrapped_avframe"},
    "a.gif": {"codec": "gif", "pixel_format": "rgb8"},
}


@pytest.mark.parametrize("name", [*WHOLE_FILES, "a.npy", "a.jpg", "a.png", "a.webp", "a.tif"])
def test_truncated(tmp_path, name):
    path = tmp_path / name
    if name in WHOLE_FILES:
        write_video(path, **WHOLE_FILES[name])
    elif name == "a.npy":
        np.save(path, moving_frames())
    else:
        write_frames(tmp_path, 1, name=name)
    ca.open(path).read()
    data = path.read_bytes()
    for share in (0.02, 0.31, 0.55, 0.8):
        path.write_bytes(data[: int(len(data) * share) | 1])
        with pytest.raises(ca.ReadError, match=f"{name}: "):
            ca.open(path).read()


@pytest.mark.parametrize(
    ("name", "end"),
    [
        *((name, 1) for name in ("a.mkv", "fragments.mp4", "a.avi", "a.gif")),
        *((name, 0.7) for name in ("a.mkv", "fragments.mp4")),
    ],
)
def test_a_download_that_reserved_its_room(tmp_path, name, end):
    path = write_video(tmp_path / name, 48, (96, 128), **WHOLE_FILES[name])
    data = np.fromfile(path, np.uint8)
    data[int(len(data) * 0.4) : int(len(data) * end)] = 0
    data.tofile(path)
    with pytest.raises(ca.ReadError, match=f"{name}: is (blank|cut short) at"):
        ca.open(path)


@pytest.mark.parametrize("name", ["a.mp4", "fragments.mp4", "a.mkv", "a.avi", "a.gif"])
def test_padding_after_a_whole_file(tmp_path, name):
    path = write_video(tmp_path / name, **WHOLE_FILES[name])
    assert len(ca.open(path.read_bytes() + bytes(70_000)).read()) == 24


@pytest.mark.parametrize(("codec", "kept"), [("libx264", 0.5), ("mpeg4", 0.5), ("libx265", 0)])
def test_damage_is_not_painted_over(tmp_path, codec, kept):
    """As where a download left a hole. FFmpeg misses one that lies inside an HEVC slice."""
    path = write_video(tmp_path / "hole.mp4", 48, (96, 128), codec=codec)
    wanted, data = decode_all(path), bytearray(path.read_bytes())
    with av.open(path) as container:
        key = [packet for packet in container.demux(video=0) if packet.is_keyframe][1]
        start, end, at = key.pos + int(key.size * kept), key.pos + key.size, key.pts * key.time_base
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    clip = ca.open(path)
    with pytest.raises(ca.ReadError, match=r"hole\.mp4: is damaged"):
        clip.read([round(at * 25) + 3])
    assert torch.equal(clip.read([2, 47]), wanted[[2, 47]])


def test_a_file_that_was_replaced(tmp_path):
    clips = [ca.open(write_video(tmp_path / "a.mp4"))]
    np.save(tmp_path / "a.npy", moving_frames(4))
    clips.append(ca.open(tmp_path / "a.npy"))
    write_video(tmp_path / "a.mp4", seed=1)
    np.save(tmp_path / "a.npy", moving_frames(3))
    for clip in clips:
        clip.close()
        with pytest.raises(ca.ReadError, match="has changed since it was opened"):
            clip.read()


def test_huge_frames_are_refused_from_their_headers(tmp_path):
    png = bytearray((write_frames(tmp_path, 1) / "00000.png").read_bytes())
    png[16:24] = struct.pack(">II", 9000, 9000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 C420\nFRAME\n" + bytes(99))
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (1, 9000, 9000, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("a.png", "a.y4m", "a.npy"):
        with pytest.raises(ca.ReadError, match=f"{name}: frames of 9000x9000 are past the limit"):
            ca.open(tmp_path / name)


@pytest.fixture
def url():
    """Of a listener that fails the test if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        assert not select.select([listener], [], [], 0)[0]


PLAYLISTS = {
    "m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "ffconcat": "ffconcat version 1.0\nfile '{}'\n",
    "mpd": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
    '<AdaptationSet mimeType="video/mp4"><Representation id="0"><BaseURL>{}</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
}


def test_a_url_is_not_fetched(url):
    for source in (url, [url], f"concat:{url}", f"cache:{url}"):
        with pytest.raises(ca.ReadError, match=r"a\.ts"):
            ca.open(source)


@pytest.mark.parametrize("kind", PLAYLISTS)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, url, kind):
    monkeypatch.chdir(write_video(tmp_path / "a.ts").parent)
    for target in (url, "a.ts"):
        for path in (tmp_path / f"list.{kind}", tmp_path / "list.mp4"):
            path.write_text(PLAYLISTS[kind].format(target))
            for source in (path, path.read_bytes()):
                with pytest.raises(ca.ReadError, match="Playlists are not followed"):
                    ca.open(source)
    if kind != "mpd":  # FFmpeg itself would have read the other file
        assert len(decode_all(tmp_path / f"list.{kind}")) == 24


@pytest.mark.parametrize(
    "name",
    ["12:30:05", "concat:a|b", "a[1]*?", "100%d", "-i", "é 動", os.fsdecode(b"\xff")],
    ids=ascii,
)
def test_odd_names(tmp_path, monkeypatch, video, frames, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(video, f"{name}.mp4")
    assert torch.equal(ca.open(f"{name}.mp4")[20], frames[20])
    write_frames(name, 2, name=name + "{}.png")
    assert len(ca.open(name).read()) == len(ca.open(f"{name}/*.png").read()) == 2
