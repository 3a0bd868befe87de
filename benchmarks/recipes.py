"""Recipes against the code that people run today, on one thread."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from PIL import Image

import clipaug as ca
from benchmarks.measuring import media_folder, print_table, race
from clipaug.io.video.reuse import forget_all

Row = dict[str, str | float]

_FILES = "kinetics_style.mp4", "bedroom.mp4", "nasa_13013.mp4"
_PROCESSORS = {"qwen2_5_vl": "Qwen2VLVideoProcessor", "qwen3_vl": "Qwen3VLVideoProcessor"}
# The cost of a degradation depends much on its draw, so each turn goes through many.
_SEEDS = range(24)


def _row(name: str, source: str, peer: str, times: dict[str, float]) -> Row:
    ours, theirs = times.pop("clipaug"), times.pop("peer")
    named: Row = {"recipe": name, "source": source, "peer": peer}
    return {**named, "speed-up": f"{theirs / ours:.1f}x", "clipaug": ours, "its": theirs, **times}


def _from_file(recipe: ca.Compose, path: Path) -> object:
    forget_all()
    return recipe(ca.open(path))


def _main_stream(container: Any) -> Any:
    stream = container.streams.best("video")
    stream.thread_count = 1
    return stream


def _decode(path: Path, last: int) -> None:
    with av.open(path) as container:
        stream = _main_stream(container)
        for _ in zip(range(last + 1), container.decode(stream), strict=False):
            pass


def _race_on_file(
    recipe: ca.Compose, peer: Callable[[], object], path: Path, rounds: int
) -> dict[str, float]:
    contenders = {
        "clipaug": partial(_from_file, recipe, path),
        "peer": peer,
        "decoding up to the last frame": partial(
            _decode, path, max(recipe.sample(ca.open(path)).frames)
        ),
    }
    return race(contenders, rounds, seconds=0, clock=time.process_time)


def _qwen(name: str, path: Path, rounds: int) -> Row:
    processor = getattr(importlib.import_module("transformers"), _PROCESSORS[name])()
    options = {"do_sample_frames": True, "fps": 2, "cap_pixels_per_frame": False}
    peer = partial(processor, videos=[str(path)], return_tensors="pt", **options)
    times = _race_on_file(getattr(ca.recipes, name)(), peer, path, rounds)
    return _row(name, path.name, "transformers", times)


def plain_wan(path: Path, frames: set[int], height: int, width: int) -> torch.Tensor:
    """Told which frames and bucket to take. It converts no other frame, and stops at the last."""
    arrays = []
    with av.open(path) as container:
        stream = _main_stream(container)
        scale = max(height / stream.height, width / stream.width)
        wide, high = int(stream.width * scale + 0.5), int(stream.height * scale + 0.5)
        left, top = (wide - width) // 2, (high - height) // 2
        filter = Image.Resampling.LANCZOS if scale > 1 else Image.Resampling.BOX
        for index, frame in zip(range(max(frames) + 1), container.decode(stream), strict=False):
            if index in frames:
                image = frame.to_image().resize((wide, high), filter)
                arrays.append(np.asarray(image.crop((left, top, left + width, top + height))))
    return torch.from_numpy(np.stack(arrays)).permute(3, 0, 1, 2).contiguous() / 127.5 - 1


def _wan(path: Path, rounds: int) -> Row:
    recipe, video = ca.recipes.wan(), ca.open(path)
    peer = partial(plain_wan, path, set(recipe.sample(video).frames), *recipe(video).shape[2:])
    return _row("wan", path.name, "PyAV and Pillow", _race_on_file(recipe, peer, path, rounds))


def without_codecs() -> ca.Compose:
    recipe = ca.recipes.real_basicvsr(num_frames=None)
    for step in recipe._walk():
        if isinstance(step, ca.VideoCompression):
            step.p = 0
    return recipe


def _real_basicvsr(path: Path, rounds: int) -> Row:
    peer, recipe = importlib.import_module("benchmarks.degradation"), without_codecs()
    clip = ca.open(path).read(range(15))
    arrays: Any = clip.movedim(1, -1).contiguous().numpy()
    contenders = {
        "clipaug": lambda: [recipe(clip, seed=seed) and None for seed in _SEEDS],
        "peer": lambda: [peer.real_basicvsr(arrays, seed) and None for seed in _SEEDS],
    }
    times = race(contenders, min(rounds, 2), seconds=0, clock=time.process_time)
    times = {name: each / len(_SEEDS) for name, each in times.items()}
    return _row("real_basicvsr", "15 decoded frames", "OpenCV", times)


def main(rounds: int, media: Path | None) -> None:
    torch.set_num_threads(1)
    paths = [media_folder(media) / name for name in _FILES]
    rows = [_qwen(name, path, rounds) for name in _PROCESSORS for path in paths]
    rows += [*(_wan(path, rounds) for path in paths), _real_basicvsr(paths[1], rounds)]
    print_table("Recipes, ms of CPU time a clip", rows)
