"""Long videos: opening one again, and the bytes that a second of one takes from a web server."""

from __future__ import annotations

import os
import statistics
import tempfile
from functools import partial
from pathlib import Path

import av
import fsspec
import torch

import clipaug as ca
from benchmarks.measuring import media_folder, print_table, race
from benchmarks.reading import repeated
from clipaug.io.video.reuse import forget_all
from tests.support.servers import serving

_SOURCE = "kinetics_style.mp4"  # ten seconds


def _opening_row(path: Path, rounds: int) -> dict[str, str | float]:
    def first(read: bool) -> None:
        forget_all()
        again(read)

    def again(read: bool) -> None:
        clip = ca.open(path)
        if read:
            clip.read([len(clip) // 2])

    ways = {"first open": partial(first, False), "second open": partial(again, False)}
    ways |= {"floor": partial(os.stat, path)}
    ways |= {"first, and a frame": partial(first, True), "again, and a frame": partial(again, True)}
    times = race(ways, rounds)
    ratio = times["first open"] / times["second open"]
    return {"frames": str(len(ca.open(path))), "speed-up": f"{ratio:.0f}x", **times}


def _needed_bytes(path: Path, start: float) -> int:
    """The video's packets from the keyframe before `start` to a second after it."""
    with av.open(str(path)) as container:
        stream, total = container.streams.video[0], 0
        for packet in container.demux(stream):
            if packet.size and packet.dts * stream.time_base < start + 1:
                is_start = packet.is_keyframe and packet.pts * stream.time_base <= start
                total = packet.size + total * (not is_start)
    return total


def _fetching_row(path: Path) -> dict[str, str | float]:
    local, sent, requests = ca.open(path), [], []
    starts = [at * (len(local) / local.fps - 1) / 16 for at in range(17)]
    for start in starts:
        with serving(path.parent) as server:  # a new address, so that nothing is kept
            clip = ca.open(f"{server.url}/{path.name}", filesystem=fsspec.filesystem("http"))
            frames = clip.between(start, start + 1).read()
        if not torch.equal(frames, local.between(start, start + 1).read()):
            raise RuntimeError(f"The frames at {start} s differ from the local file's.")
        sent.append(server.sent / 1e6)
        requests.append(server.requests)
    needed = [_needed_bytes(path, start) / 1e6 for start in starts]
    return {
        "video": path.name,
        "file": path.stat().st_size / 1e6,
        "median": statistics.median(sent),
        "most": max(sent),
        "floor, median": statistics.median(needed),
        "floor, most": max(needed),
        "requests": str(max(requests)),
    }


def main(rounds: int, media: Path | None) -> None:
    media = media_folder(media)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"Opening {_SOURCE}, repeated to 30 minutes, ms. The floor is asking for its size",
            [_opening_row(repeated(media / _SOURCE, 180, Path(folder, "long.mp4")), rounds)],
        )
        files = (_SOURCE, 20), ("nasa_13013.mp4", 200), ("bedroom.mp4", 11)
        print_table(
            "MB moved over HTTP to open a repeated video and read one second, at 17 places. The "
            "floor is the packets from the keyframe before",
            [_fetching_row(repeated(media / n, times, Path(folder, n))) for n, times in files],
        )
