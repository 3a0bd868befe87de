"""Measure which loader settings are fastest for your videos, and what limits them."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from pathlib import Path
from typing import Any

import torch

from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import VideoDataset
from clipaug.data.folders import VIDEO_SUFFIXES, clips_under
from clipaug.tools.tune.search import tune
from clipaug.transforms.containers import Compose
from clipaug.transforms.conversion import Normalize, ToDtype
from clipaug.transforms.crops import RandomResizedCrop
from clipaug.transforms.flips import RandomHorizontalFlip
from clipaug.transforms.temporal import RandomTemporalCrop


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a folder, list file or video, or a dataset as FILE.py:NAME",
    )
    add(
        "--transform",
        metavar="FILE.py:NAME",
        help="your pipeline, or 'none' (default: 16 frames at stride 4, cropped to 224)",
    )
    add("--batch-size", type=int, default=8, metavar="COUNT", help="(default: 8)")
    add("--device", help="where batches are to arrive, such as cuda")
    add("--seconds", type=float, default=1.0, help="how long each setting runs (default: 1)")
    add("--root", type=Path, metavar="FOLDER", help="the start of a list's paths")
    add("--cache", type=Path, metavar="FOLDER", help="read through this cache, at 256 pixels")
    add("--skip-bad", action="store_true", help="pass over videos that cannot be read")


def _usual_pipeline() -> Compose:
    return Compose(
        [
            RandomTemporalCrop(16, stride=4, if_short="loop"),
            RandomResizedCrop(224, scale=(0.3, 1.0)),
            RandomHorizontalFlip(),
            ToDtype(torch.float32, scale=True),
            Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


def _named(text: str) -> Any:
    """Imported by name, so that workers which are spawned find it too."""
    file, _, name = text.rpartition(":")
    if not (file.endswith(".py") and os.path.isfile(file)):
        raise ValueError(f"{text} names no Python file. Write it as FILE.py:NAME.")
    sys.path.insert(0, str(Path(file).absolute().parent))
    module = importlib.import_module(Path(file).stem)
    if not hasattr(module, name):
        raise ValueError(f"{file} has no {name!r}. It must be defined at the top level.")
    return getattr(module, name)


def _dataset(options: argparse.Namespace) -> Any:
    if ".py:" in options.source or options.source.endswith(".py"):
        return _named(options.source)
    source = Path(options.source)
    reader = DecodedCache(options.cache).open if options.cache else None
    reading: Any = {"reader": reader, "skip_bad": options.skip_bad}
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder.")
    if source.is_dir():
        paths = [source / clip for clip in clips_under(str(source))]
    elif source.name.lower().endswith(VIDEO_SUFFIXES):
        paths = [source]
    else:
        return VideoDataset.from_list(source, options.root, **reading)
    if not paths:
        raise ValueError(f"{source} holds no video or frame folder.")
    # A few videos stand for many, whose epochs would not end all the time.
    return VideoDataset(paths * max(4096 // len(paths), 1), **reading)


def run(options: argparse.Namespace) -> int:
    dataset = _dataset(options)
    transform = None
    if options.transform != "none":
        transform = _named(options.transform) if options.transform else _usual_pipeline()
    settings = {name: getattr(options, name) for name in ("batch_size", "device", "seconds")}
    try:
        tune(dataset, transform, **settings)
    except TypeError as error:
        if not str(error).startswith(("ClipLoader: ", "tune: ")):
            raise
        raise ValueError(str(error)) from None
    return 0
