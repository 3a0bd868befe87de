"""Small video files and frame folders, and the plain decode that they are checked against."""

import platform
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

_QUIET = {"libx265": {"x265-params": "log-level=none:pools=none:frame-threads=1"}}

# The dev extra has none on Arm, where its wheels need a newer torch than CI's oldest.
HAS_TORCHCODEC = platform.machine() != "aarch64"


def moving_frames(count=24, size=(48, 64), seed=0):
    """(T, H, W, 3) uint8: a texture that slides, so that no two frames are alike."""
    height, width = size
    coarse = np.random.default_rng(seed).integers(256, size=(height // 6 + 2, width // 6 + 2, 3))
    texture = Image.fromarray(coarse.astype(np.uint8)).resize((width, height), Image.BICUBIC)
    return np.stack([np.roll(texture, (at // width, at), axis=(0, 1)) for at in range(count)])


def write_video(
    path,
    count=24,
    size=(48, 64),
    *,
    seed=0,
    frames=None,
    fps=25,
    codec="libx264",
    pixel_format="yuv420p",
    options=None,
    container_options=None,
    times=None,
    prepare=None,
):
    """By default H.264 with B frames and a keyframe every 12. `times` are in milliseconds."""
    frames = moving_frames(count, size, seed) if frames is None else frames
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if options is None:
        options = {"g": "12", "bf": "2"} if codec in ("libx264", "libx265", "mpeg4") else {}
    tick = Fraction(1, 1000) if times else 1 / Fraction(fps)
    with av.open(f"file:{path}", "w", container_options=container_options) as container:
        stream = container.add_stream(codec, rate=fps, options=_QUIET.get(codec, {}) | options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.codec_context.time_base = pixel_format, tick
        stream.codec_context.thread_count = 1
        if prepare:
            prepare(stream)
        for at, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = times[at] if times else at, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def write_talk(path, video_start=0.4, sound_start=0.1, codec="pcm_s16le"):
    """Four seconds at 25 fps. Frame 50 is white, and there is a tone while it is shown."""
    rate, tick = 48_000, Fraction(1, 1000)
    times = sound_start + np.arange(round(4.5 * rate)) / rate - video_start
    tone = np.sin(2000 * np.pi * times) * ((times >= 2) & (times < 2.04))
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", rate=25)
        video.height, video.width, video.codec_context.time_base = 48, 64, tick
        audio = container.add_stream(codec, rate=rate, layout="mono")
        for at in range(100):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 255 * (at == 50), np.uint8))
            frame.pts, frame.time_base = round(1000 * video_start) + 40 * at, tick
            container.mux(video.encode(frame))
        for at in range(0, len(tone), 960):
            part = av.AudioFrame.from_ndarray(tone[None, at : at + 960].astype("f4"), "flt", "mono")
            part.rate, part.time_base = rate, Fraction(1, rate)
            part.pts = round(sound_start * rate) + at
            container.mux(audio.encode(part))
        container.mux([*video.encode(), *audio.encode()])
    return Path(path)


def copy_packets(source, target, edit=lambda packets: packets):
    """A stream copy, of the packets that `edit` returns."""
    with av.open(str(source)) as given, av.open(str(target), "w") as made:
        stream = made.add_stream_from_template(given.streams.video[0])
        for packet in edit([packet for packet in given.demux(video=0) if packet.size]):
            packet.stream = stream
            made.mux(packet)
    return target


def write_frames(folder, count=24, size=(48, 64), *, seed=0, name="{:05d}.png", first=0):
    """A folder of `moving_frames`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for at, pixels in enumerate(moving_frames(count, size, seed), first):
        Image.fromarray(pixels).save(Path(folder) / name.format(at))
    return Path(folder)


def ffmpeg(*arguments):
    """Runs the ffmpeg command, and returns its standard output."""
    command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120).stdout


def decode_all(path, stream=None):
    """(T, 3, H, W): every frame in the decoder's order, upright, with no seeking or skipping."""
    with av.open(f"file:{path}") as container:
        chosen = container.streams.best("video") if stream is None else container.streams[stream]
        chosen.codec_context.thread_count = 1
        frames = [
            np.rot90(frame.to_ndarray(format="rgb24", threads=1), round(frame.rotation / 90))
            for frame in container.decode(chosen)
        ]
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)
