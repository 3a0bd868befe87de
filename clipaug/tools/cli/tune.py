"""Measure which loader settings are fastest, and what limits them."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import VideoDataset
from clipaug.data.index import VIDEO_SUFFIXES, clips_under
from clipaug.tools.cli.naming import (
    PIPELINE_HELP,
    default_pipeline,
    is_object_name,
    load_object,
    load_pipeline,
)
from clipaug.tools.tune import tune

_EPILOG = f"""\
The command runs ca.tune. It prints the clips per second of each setting, where
the time goes, and a line of Python that makes the best loader. No model runs
meanwhile, so the rates are upper bounds. Run it on an idle machine.

{PIPELINE_HELP}

Name a dataset in the same way, but name the dataset itself, not a function.
--root, --cache and --skip-bad do not apply to a named dataset.

Examples:

  clipaug tune videos/ --batch-size 16 --device cuda
  clipaug tune train.py:dataset --transform train.py:aug
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a folder of videos, a list file, a video, or a dataset such as train.py:dataset",
    )
    add(
        "--transform",
        metavar="PIPELINE",
        help="your pipeline, such as aug.yaml or train.py:aug, or 'none' to load without one",
    )
    add("--batch-size", type=int, default=8, metavar="COUNT", help="clips in a batch (default: 8)")
    add("--device", help="where batches are to arrive, such as cuda")
    add("--seconds", type=float, default=1.0, help="how long each setting runs (default: 1)")
    add(
        "--root",
        type=Path,
        metavar="FOLDER",
        help="where a list's paths start (default: the list's own folder)",
    )
    add(
        "--cache",
        type=Path,
        metavar="FOLDER",
        help="read through the decoded cache in this folder, with a short side of 256 pixels",
    )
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
