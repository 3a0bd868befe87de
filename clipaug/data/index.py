"""A dataset's paths and labels as arrays, and finding them in a folder.

Python objects change their reference counts when they are read, so a forked worker would end up
with its own copy of a list of strings. Arrays stay shared.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clipaug.io.cache import CACHE_TAG
from clipaug.io.frames import is_frame_name

UNLABELLED = -1


class Index(NamedTuple):
    root: str  # absolute
    names: np.ndarray  # the bytes of all paths, end to end
    edges: np.ndarray  # where each path starts, and where the last one ends
    labels: np.ndarray
    classes: list[str] | None

    def path(self, video: int) -> str:
        name = self.names[self.edges[video] : self.edges[video + 1]]
        return os.path.join(self.root, os.fsdecode(name.tobytes()))


def make_index(
    root: str | os.PathLike[str],
    paths: Iterable[str | os.PathLike[str]],
    labels: Sequence[int] | np.ndarray | None,
    classes: Sequence[str] | None,
) -> Index:
    encoded = [os.fsencode(path) for path in paths]
    return Index(
        str(Path(root).absolute()),
        np.frombuffer(b"".join(encoded), np.uint8),
        np.cumsum([0, *map(len, encoded)], dtype=np.int64),
        np.full(len(encoded), UNLABELLED) if labels is None else np.asarray(labels),
        None if classes is None else list(classes),
    )


VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".npy", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
    *(".3g2", ".asf", ".divx", ".dv", ".f4v", ".h264", ".h265", ".hevc", ".ivf", ".m2v", ".rm"),
    *(".rmvb", ".vob"),
)

# A folder that opens with this many images in a row is not listed further.
_SURELY_FRAMES = 64
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")  # a Synology disk's thumbnails


def _contents(folder: str) -> tuple[list[str], list[str], int]:
    """The names of its videos and of its folders, and a count of images that may be frames."""
    videos: list[str] = []
    folders: list[str] = []
    images: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name == CACHE_TAG:
                return [], [], 0
            if _is_hidden(entry.name):
                continue
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.name.lower().endswith(VIDEO_SUFFIXES):
                videos.append(entry.name)
            elif is_frame_name(entry.name):
                images.append(entry.name)
                if len(images) == _SURELY_FRAMES and not videos and not folders:
                    break
    owners = {*videos, *(os.path.splitext(name)[0] for name in videos)}
    frames = sum(os.path.splitext(name)[0] not in owners for name in images)
    return sorted(videos), sorted(folders), frames


def clips_under(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Videos and frame folders at any depth, relative to `folder`, in a fixed order.

    A frame folder holds more images than videos and folders, so thumbnails do not make one.
    If `folder` itself is one, its name is empty.
    """
    real = os.path.realpath(folder)
    if real in above:  # a link back up
        return
    videos, folders, images = _contents(folder)
    if images > len(videos) + len(folders):
        yield ""
        return
    yield from videos
    for name in folders:
        for inner in clips_under(os.path.join(folder, name), (*above, real)):
            yield f"{name}/{inner}" if inner else name


def index_of_folder(root: Path, classes: Sequence[str] | None) -> Index:
    layout = "Each class needs a folder, as in root/class/video.mp4 or root/class/video/0001.jpg."
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder. {layout}")
    found = _contents(str(root))[1]
    if classes is None and len(found) > 1 and _SPLITS.issuperset(map(str.lower, found)):
        raise ValueError(
            f"{root} holds the splits {', '.join(found)}, which would become its classes. Pass the "
            f"folder of one split, such as {root / found[0]}, or name them with classes=."
        )
    numbers = {name: label for label, name in enumerate(found if classes is None else classes)}
    paths: list[str] = []
    labels: list[int] = []
    for name in found:
        clips = [f"{name}/{clip}" for clip in clips_under(str(root / name)) if clip]
        if not clips and classes is None:
            raise ValueError(
                f"{root / name} holds no video or frame folder. {layout} To allow folders without "
                "any, name the classes with classes=."
            )
        if clips and name not in numbers:
            raise ValueError(f"{root / name} is not one of the classes. Add {name!r} to classes=.")
        paths += clips
        labels += [numbers[name] for _ in clips]
    if not paths:
        raise ValueError(f"{root} has no class folder with videos. {layout}")
    return make_index(root, paths, labels, list(numbers))
