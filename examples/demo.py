"""Augment a clip, save a before/after picture, and time it against torchvision."""

from __future__ import annotations

import argparse
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from torchvision.transforms import v2

import clipaug as ca

FRAMES = 40


def pipeline(T: Any) -> Any:
    """The same steps for clipaug and for torchvision.transforms.v2."""
    steps = [T.RandomHorizontalFlip(), T.Resize(720), T.RandomCrop((480, 720))]
    return T.Compose([*steps, T.ToDtype(torch.float32, scale=True)])


def drawn_scene() -> list[Image.Image]:
    """A ball that bounces past a sign, which shows a flip."""
    sky = np.linspace((70, 130, 220), (225, 235, 250), 800).astype(np.uint8)
    backdrop = Image.fromarray(np.repeat(sky[:, None], 1440, axis=1))
    draw = ImageDraw.Draw(backdrop)
    draw.ellipse((1130, 60, 1290, 220), fill="gold")
    draw.ellipse((-300, 480, 800, 1000), fill="seagreen")
    draw.ellipse((500, 540, 1800, 1100), fill="forestgreen")
    for x in range(20, 1440, 60):
        draw.rectangle((x, 600, x + 18, 720), fill="wheat")
    draw.text((720, 330), "clipaug", fill="white", anchor="mm", font_size=150)
    frames = [backdrop.copy() for _ in range(FRAMES)]
    for index, frame in enumerate(frames):
        x, y = 200 + 26 * index, 560 - 380 * abs(math.sin(index / 6))
        ImageDraw.Draw(frame).ellipse((x - 55, y - 55, x + 55, y + 55), fill="crimson")
    return frames


def read_clip(source: str | None) -> torch.Tensor:
    if source:
        return ca.open(source)[:FRAMES].read()
    return torch.from_numpy(np.stack(drawn_scene())).permute(0, 3, 1, 2)


def contact_sheet(rows: dict[str, torch.Tensor], columns: int = 5) -> Image.Image:
    width, height, margin, caption = 280, 170, 8, 26
    size = columns * (width + margin) + margin, len(rows) * (height + caption) + margin
    sheet = Image.new("RGB", size, "white")
    for row, (label, clip) in enumerate(rows.items()):
        top = row * (height + caption) + caption
        ImageDraw.Draw(sheet).text((margin, top - 20), label, fill="black", font_size=15)
        picked = clip[torch.linspace(0, len(clip) - 1, columns).long()]
        for column, frame in enumerate(ca.functional.to_pil_image(picked)):
            thumbnail = ImageOps.contain(frame, (width, height))
            sheet.paste(thumbnail, (margin + column * (width + margin), top))
    return sheet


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
    draws = {f"after, seed {seed}": ours(clip, seed=seed) for seed in range(3)}
    options.output.mkdir(parents=True, exist_ok=True)
    contact_sheet({"before": clip, **draws}).save(options.output / "before_after.png")

    times = milliseconds({"clipaug": lambda: ours(clip), "torchvision": lambda: theirs(clip)})
    frames, _, height, width = clip.shape
    report = (
        f"{frames} frames of {height}x{width}, {torch.get_num_threads()} threads: "
        f"clipaug {times['clipaug']:.1f} ms, torchvision {times['torchvision']:.1f} ms, "
        f"{times['torchvision'] / times['clipaug']:.1f}x"
    )
    (options.output / "timing.txt").write_text(report + "\n")
    print(f"{report}\nWrote before_after.png and timing.txt to {options.output}")


if __name__ == "__main__":
    main()
