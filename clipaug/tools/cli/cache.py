"""Decode videos once, into a cache that training reads many times faster."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from clipaug.data.cache import DecodedCache
from clipaug.data.filling import CacheFiller, FillEstimate
from clipaug.data.index import VIDEO_SUFFIXES, Folder, clips_under
from clipaug.data.lists import paths_of_list
from clipaug.data.lists.named_rows import is_jsonl
from clipaug.data.records import Fields, index_of_records
from clipaug.data.segments import AUTO
from clipaug.io.cache import remove_partial_files
from clipaug.plan.spec import MAX_SIDE
from clipaug.plan.text import counted
from clipaug.process import usable_cores

_MOST_WORKERS = 256

_EPILOG = """\
The command first reads each video's header and says how much disk it needs. It
stops if that is more than is free. A second run does only what is left.
With --compact the size is an estimate, from encoding parts of 16 videos.
Pictures are cached as colours: for masks, use DecodedCache.open(mask=True).

To train from the cache, give your VideoDataset the same folder and options:

  reader=ca.DecodedCache("/scratch/cache", short_side=256).open

Examples:

  clipaug cache videos/ --to /scratch/cache --short-side 256
  clipaug cache train.csv val.csv --root videos/ --to /scratch/cache --compact
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="a video, a list file, or a folder with videos or frame folders at any depth",
    )
    add("--to", required=True, type=Path, metavar="FOLDER", help="the cache's folder")
    add(
        "--short-side",
        type=lambda text: None if text == "full" else _parse_count(text, MAX_SIDE),
        default=256,
        metavar="PIXELS",
        help="scale frames down to this shorter side, or 'full' to keep their size (default: 256)",
    )
    add(
        "--compact",
        action="store_true",
        help="store H.264 that is quick to decode, in place of raw frames: about 50 times smaller, "
        "but lossy",
    )
    add(
        "--crf",
        type=lambda text: _parse_count(text, 51),
        help="the quality of a compact cache, from 1 (the best and largest) to 51 (default: 20)",
    )
    add(
        "--root",
        type=Path,
        metavar="FOLDER",
        help="where a list's paths start (default: the list's own folder)",
    )
    add(
        "--column",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="the name or position (from 0) of a list's column of paths, where that is unclear",
    )
    add(
        "--workers",
        type=lambda text: _parse_count(text, _MOST_WORKERS),
        default=usable_cores(),
        metavar="COUNT",
        help="how many videos are decoded at once (default: one for each core)",
    )
    add(
        "--skip-bad",
        action="store_true",
        help="succeed even if some videos cannot be read; with or without this, they are named "
        "and the others are cached",
    )
    add("--dry-run", action="store_true", help="only say how much disk is needed")


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    if options.crf and not options.compact:
        raise ValueError("--crf is the quality of a compact cache. Add --compact.")
    cache = DecodedCache(options.to, options.short_side, compact=options.compact, crf=options.crf)
    paths = _videos(options)
    free = _free_bytes(cache)
    torch.set_num_threads(1)  # the workers fill the cores
    filler = CacheFiller(cache, options.workers, lambda error: tqdm.write(str(error), sys.stderr))
    with tqdm(desc="Measuring", total=len(paths), unit=" videos", leave=False, disable=None) as bar:
        estimate = filler.estimate(paths, bar.update)
    needed = sum(estimate.sizes.values())
    print(
        f"{counted(len(paths), 'video')}: {len(estimate.sizes):,} to decode, "
        f"{len(paths) - len(estimate.sizes) - len(filler.bad):,} already cached, "
        f"{len(filler.bad):,} unreadable.\n"
        f"This needs {'about ' * cache.compact}{_format_bytes(needed)} in {cache.folder}, "
        f"where {_format_bytes(free)} is free.",
        flush=True,
    )
    if cache.compact:
        print(f"A compact cache is lossy. It is H.264 at --crf {cache.crf}.", flush=True)
    if not options.dry_run:
        remove_partial_files(Path(cache._home()))
    _check_room(estimate, cache)
    if estimate.sizes and not options.dry_run:
        with tqdm(desc="Decoding", total=needed, unit="B", unit_scale=True, disable=None) as bar:
            filler.fill(estimate.sizes, bar.update)
    good = len(paths) - len(filler.bad)
    if good and not options.dry_run:
        verb = "is" if good == 1 else "are"
        print(f"{counted(good, 'video')} {verb} cached. Give your dataset reader=ca.{cache!r}.open")
    if not good:
        raise ValueError("none of the videos can be read. If they are listed, check --root.")
    if filler.bad and not options.skip_bad:
        raise ValueError(
            f"{len(filler.bad):,} of {len(paths):,} videos cannot be read, as told above. Mend or "
            "remove them, or pass --skip-bad."
        )
    return 0


def _parse_count(text: str, most: int) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= most):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {most}, not {text!r}")
    return int(text)


def _videos(options: argparse.Namespace) -> list[str]:
    """The videos of all sources, each once, however many lists or links name it."""
    found: dict[str, str] = {}
    for source in options.sources:
        paths = {os.path.realpath(path): path for path in _videos_of(source, options)}
        if not paths:
            raise ValueError(f"{source} holds no video or frame folder.")
        found |= paths
    return list(found.values())


def _videos_of(source: Path, options: argparse.Namespace) -> Iterator[str]:
    if re.search(r"\.(zip|tar|tar\.gz|tgz)$", source.name) and not source.is_dir():
        raise ValueError(
            f"{source}: this command reads no archives. Unpack it, or give a dataset of it "
            "reader=cache.open, which fills the cache during the first epoch."
        )
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder.")
    if source.is_dir():
        yield from (str(source / clip) for clip in clips_under(str(source)))
    elif source.name.lower().endswith(VIDEO_SUFFIXES):
        yield str(source)
    elif is_jsonl(source):
        fields = Fields(options.column or AUTO, None, None, None, None)
        index = index_of_records(source, fields, Folder(options.root or source.parent), None)
        yield from map(index.path, range(len(index.labels)))
    else:
        yield from paths_of_list(source, options.root, options.column)


def _free_bytes(cache: DecodedCache) -> int:
    folder = Path(cache.folder)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file. Give --to a folder.")
    return shutil.disk_usage(nearest).free


def _check_room(estimate: FillEstimate, cache: DecodedCache) -> None:
    lacking = sum(estimate.sizes.values()) - estimate.replaced - _free_bytes(cache)
    if lacking > 0:
        raise OSError(
            f"the disk is {_format_bytes(lacking)} too small, so nothing was written. Make room, "
            "or pass another --to or a smaller --short-side."
        )


def _format_bytes(count: int) -> str:
    from tqdm import tqdm

    return str(tqdm.format_sizeof(count, "B"))
