"""Augment a clip, save a before/after picture, and time it against torchvision."""

from __future__ import annotations

import argparse
import itertools
import math
import re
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
FRAME_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}


class SourceError(Exception):
    pass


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


def read_folder(folder: Path) -> list[Image.Image]:
    def numeric_order(path: Path) -> list[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]

    paths = [path for path in folder.iterdir() if path.suffix.lower() in FRAME_SUFFIXES]
    frames = []
    for path in sorted((p for p in paths if not p.name.startswith(".")), key=numeric_order)[
        :FRAMES
    ]:
        try:
            with Image.open(path) as stored:
                image = ImageOps.exif_transpose(stored)
        except OSError as error:
            raise SourceError(f"cannot read {path.name}: {error}") from None
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        frames.append(image.convert("RGB"))
        if image.size != frames[0].size:
            raise SourceError(f"{path.name} differs in size from the frames before it")
    return frames


def read_video(path: Path) -> list[Image.Image]:
    try:
        import av
    except ImportError:
        raise SourceError('reading a video needs PyAV: pip install ".[demo]"') from None
    try:
        with av.open(str(path.resolve()), options={"protocol_whitelist": "file"}) as container:
            stream = container.streams.best("video")
            frames = itertools.islice(container.decode(stream), FRAMES) if stream else ()
            return [frame.to_image().rotate(frame.rotation, expand=True) for frame in frames]
    except av.FFmpegError as error:
        raise SourceError(f"cannot be read as a video: {error.strerror}") from None


def read_clip(source: Path | None) -> torch.Tensor:
    if source is None:
        frames = drawn_scene()
    elif not source.exists():
        raise SourceError("no such file or folder")
    else:
        frames = read_folder(source) if source.is_dir() else read_video(source)
    if not frames:
        raise SourceError("holds no frames. Name a video, or a folder of JPEG or PNG frames")
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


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
        clip = read_clip(Path(options.source).expanduser() if options.source else None)
    except SourceError as error:
        sys.exit(f"demo: {options.source}: {error}.")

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
