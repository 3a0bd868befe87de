"""Measure which loader settings are fastest for your videos, and what limits them."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import VideoDataset
from clipaug.data.index import VIDEO_SUFFIXES, clips_under
from clipaug.tools.cli.naming import default_pipeline, is_object_name, load_object, load_pipeline
from clipaug.tools.tune import tune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a folder, list file or video, or a dataset as MODULE:NAME",
    )
    add(
        "--transform",
        metavar="MODULE:NAME",
        help="your pipeline, or 'none' (default: 16 frames at stride 4, cropped to 224)",
    )
    add("--batch-size", type=int, default=8, metavar="COUNT", help="(default: 8)")
    add("--device", help="where batches are to arrive, such as cuda")
    add("--seconds", type=float, default=1.0, help="how long each setting runs (default: 1)")
    add("--root", type=Path, metavar="FOLDER", help="the start of a list's paths")
    add("--cache", type=Path, metavar="FOLDER", help="read through this cache, at 256 pixels")
    add("--skip-bad", action="store_true", help="pass over videos that cannot be read")


def _dataset(options: argparse.Namespace) -> Any:
    if is_object_name(options.source):
        return load_object(options.source)
    source = Path(options.source)
    reader = DecodedCache(options.cache).open if options.cache else None
    read_options: Any = {"reader": reader, "skip_bad": options.skip_bad}
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder.")
    if source.is_dir():
        paths = [source / clip for clip in clips_under(str(source))]
    elif source.name.lower().endswith(VIDEO_SUFFIXES):
        paths = [source]
    else:
        return VideoDataset.from_list(source, options.root, **read_options)
    if not paths:
        raise ValueError(f"{source} holds no video or frame folder.")
    # A short list is repeated, so that starting new epochs does not dominate the timing.
    return VideoDataset(paths * max(4096 // len(paths), 1), **read_options)


def run(options: argparse.Namespace) -> int:
    dataset = _dataset(options)
    transform = None
    if options.transform != "none":
        transform = load_pipeline(options.transform) if options.transform else default_pipeline()
    settings = {name: getattr(options, name) for name in ("batch_size", "device", "seconds")}
    try:
        tune(dataset, transform, **settings)
    except TypeError as error:
        if not str(error).startswith(("ClipLoader: ", "tune: ")):
            raise
        raise ValueError(str(error)) from None
    return 0
