"""From a file to an augmented clip: 16 frames at stride 4 through the kinetics pipeline.

Every call opens its source as if for the first time, and all contenders read the same frames.
"""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import av
import torch
from PIL import Image
from torchvision.transforms import v2

import clipaug as ca
from benchmarks import peers
from benchmarks.measuring import media_folder, peak_mb, print_table, race
from benchmarks.workloads import WORKLOADS
from clipaug.io.video.reuse import forget_all

_VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".webm")
_KINETICS = WORKLOADS["kinetics-256"]
_OURS = ca.Compose([ca.RandomTemporalCrop(16, stride=4, if_short="loop"), _KINETICS.pipeline(ca)])
_THEIRS = _KINETICS.pipeline(v2)
_ON_PILLOW = peers.OnPillow(_KINETICS)
# The cost depends on where a clip starts, so each turn goes through the same draws.
_SEEDS = range(8)
_REDUCED_SIDE = 256

Reader = Callable[[int, list[int]], object]


def _ours(path: Path, seed: int, _: object = None, **options: int) -> object:
    forget_all()
    return _OURS(ca.open(path, **options), seed=seed)


def _torchcodec(path: Path, seek_mode: str, _: int, frames: list[int]) -> object:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode=seek_mode, num_ffmpeg_threads=1)
    return _THEIRS(decoder.get_frames_at(frames).data)  # packed, which torchvision likes best


def _pillow(folder: Path, _: int, frames: list[int]) -> object:
    names = sorted(os.listdir(folder))
    return _ON_PILLOW([Image.open(folder / names[index]) for index in frames])


def _pillow_tensors(folder: Path, _: int, frames: list[int]) -> object:
    names = sorted(os.listdir(folder))
    tensors = [v2.functional.pil_to_tensor(Image.open(folder / names[at])) for at in frames]
    return _THEIRS(torch.stack([each.permute(1, 2, 0) for each in tensors]).permute(0, 3, 1, 2))


def _race(path: Path, readers: Mapping[str, Reader], rounds: int) -> dict[str, float]:
    draws = [(seed, list(_OURS.sample(ca.open(path), seed=seed).frames)) for seed in _SEEDS]

    def sweep(reader: Reader) -> None:
        torch.manual_seed(0)
        for draw in draws:
            reader(*draw)

    times = race({name: partial(sweep, each) for name, each in readers.items()}, rounds, seconds=0)
    return {name: time / len(draws) for name, time in times.items()}


def _runs(path: Path, reader: Reader) -> bool:
    try:
        reader(0, [0, len(ca.open(path)) - 1])
    except (RuntimeError, IndexError, ValueError):
        return False
    return True


def _video_row(path: Path, rounds: int) -> dict[str, str | float]:
    readers = {
        f"torchcodec {mode}": partial(_torchcodec, path, mode) for mode in ("exact", "approximate")
    }
    readers = {name: reader for name, reader in readers.items() if _runs(path, reader)}
    times = _race(path, {"clipaug": partial(_ours, path), **readers}, rounds)
    best = min((times[name] for name in readers), default=None)
    return {**_about(path), "speed-up": f"{best / times['clipaug']:.2f}x" if best else "-", **times}


def _folder_row(folder: Path, rounds: int) -> dict[str, str | float]:
    readers = {
        "clipaug": partial(_ours, folder),
        "clipaug reduced": partial(_ours, folder, reduce_to=_REDUCED_SIDE),
        "Pillow, as images": partial(_pillow, folder),
        "Pillow, as tensors": partial(_pillow_tensors, folder),
    }
    times = _race(folder, readers, rounds)
    best = min(time for name, time in times.items() if name.startswith("Pillow"))
    ratios = {
        "speed-up": f"{best / times['clipaug']:.2f}x",
        "reduced": f"{best / times['clipaug reduced']:.2f}x",
    }
    return {**_about(folder), **ratios, **times}


def _about(path: Path) -> dict[str, str]:
    clip = ca.open(path)
    return {"source": path.name, "clip": "x".join(map(str, (len(clip), *clip.size)))}


def repeated(source: Path, times: int, target: Path) -> Path:
    """A stream copy of `source`, several times over."""
    with av.open(str(source)) as given, av.open(str(target), "w") as made:
        stream = given.streams.best("video")
        copy = made.add_stream_from_template(stream)
        packets = [packet for packet in given.demux(stream) if packet.size]
        for turn, packet in itertools.product(range(times), packets):
            again, shift = av.Packet(bytes(packet)), turn * stream.duration
            again.pts, again.dts = packet.pts + shift, packet.dts + shift
            again.time_base, again.is_keyframe = packet.time_base, packet.is_keyframe
            again.duration, again.stream = packet.duration, copy
            made.mux(again)
    return target


def _memory_row(source: Path, times: int) -> dict[str, str | float]:
    with tempfile.TemporaryDirectory() as folder:
        path = repeated(source, times, Path(folder) / source.name)
        peak = max(peak_mb(partial(_ours, path, seed)) for seed in _SEEDS)
        frames = len(ca.open(path))
        return {"frames": str(frames), "file": path.stat().st_size / 1e6, "peak": peak}


def main(rounds: int, media: Path | None = None) -> None:
    media = media_folder(media)
    torch.set_num_threads(1)
    paths = sorted(media.iterdir())
    videos = [path for path in paths if path.suffix in _VIDEO_SUFFIXES]
    print_table(
        "Video to clip, ms, one thread. The speed-up is over the faster seek mode of torchcodec, "
        "with torchvision on its packed frames",
        [_video_row(path, rounds) for path in videos],
    )
    print_table(
        f"JPEG folder to clip, ms, one thread. Reduced is reduce_to={_REDUCED_SIDE}. The speed-up "
        "is over the faster way to run torchvision on Pillow's frames",
        [_folder_row(path, rounds) for path in paths if len(list(path.glob("*.jpg"))) > 60],
    )
    largest = max((path for path in videos if path.suffix == ".mp4"), key=os.path.getsize)
    print_table(
        f"Peak memory of a call, MB, on {largest.name} repeated",
        [_memory_row(largest, times) for times in (1, 10, 100)],
    )
