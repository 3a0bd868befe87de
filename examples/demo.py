"""Augment a clip, save a preview of that, and time it against torchvision."""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms import v2

import clipaug as ca

FRAMES = 40


def pipeline(T: Any) -> Any:
    """The same steps for clipaug and for torchvision.transforms.v2."""
    steps = [T.RandomHorizontalFlip(), T.Resize(720), T.RandomCrop((480, 720))]
    return T.Compose([*steps, T.ToDtype(torch.float32, scale=True)])


def read_clip(source: str | None) -> torch.Tensor:
    if source:
        return ca.open(source)[:FRAMES].read()
    drawn = ca.functional.resize(ca.example_sample(FRAMES, (400, 720))["video"], (800, 1440))
    # As decoders give frames, and as torchvision resizes them fastest.
    return drawn.contiguous(memory_format=torch.channels_last)


def milliseconds(calls: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(rounds), calls.items()):
        start = time.perf_counter()
        call()
        times[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(taken) for name, taken in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", help="a video or a folder of frames")
    parser.add_argument("--output", type=Path, default=Path("demo-output"))
    options = parser.parse_args()
    try:
        clip = read_clip(options.source)
    except ca.ReadError as error:
        sys.exit(f"demo: {error}")

    ours, theirs = pipeline(ca), pipeline(v2)
    print(ours, ca.explain(ours, clip), sep="\n\n", end="\n\n")
    shown = ca.preview(ours, clip, n=2, max_frames=FRAMES)
    options.output.mkdir(parents=True, exist_ok=True)
    shown.save(options.output / "before_after.png")
    shown.save(options.output / "before_after.mp4")

    times = milliseconds({"clipaug": lambda: ours(clip), "torchvision": lambda: theirs(clip)})
    frames, _, height, width = clip.shape
    report = (
        f"{frames} frames of {height}x{width}, threads={torch.get_num_threads()}: "
        f"clipaug {times['clipaug']:.1f} ms, torchvision {times['torchvision']:.1f} ms, "
        f"{times['torchvision'] / times['clipaug']:.1f}x"
    )
    (options.output / "timing.txt").write_text(report + "\n")
    print(f"{report}\nWrote before_after.png, before_after.mp4 and timing.txt to {options.output}")


if __name__ == "__main__":
    main()
