"""A dataset's index of paths and labels, and building one from a folder of classes."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clipaug.io.cache import CACHE_TAG
from clipaug.io.folders import is_frame_name

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".npy", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
    *(".3g2", ".asf", ".divx", ".dv", ".f4v", ".h264", ".h265", ".hevc", ".ivf", ".m2v", ".rm"),
    *(".rmvb", ".vob"),
)

# With fsspec's chains, such as simplecache::s3://bucket/a.mp4.
URL = re.compile(r"[a-zA-Z][\w+.-]+(::[\w+.-]+)*://")

_UNLABELLED = -1
# A folder whose listing starts with this many images holds frames, and is not listed further.
_SURELY_FRAMES = 64
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


class Index(NamedTuple):
    """Paths and labels, packed into arrays.

    Reading a Python object changes its reference count, so each forked worker would end up with its
    own copy of a list of strings. Arrays stay shared.
    """

    root: str  # absolute or a URL, or as written if names are not resolved
    names: np.ndarray  # the bytes of all paths, end to end
    edges: np.ndarray  # where each path starts, and where the last one ends
    labels: np.ndarray
    classes: list[str] | None

    def path(self, video: int) -> str:
        name = os.fsdecode(self.names[self.edges[video] : self.edges[video + 1]].tobytes())
        if URL.match(name):
            return name
        if URL.match(self.root):
            return posixpath.join(self.root, name)
        return os.path.join(self.root, name)


def make_index(
    root: str,
    paths: Iterable[str | os.PathLike[str]],
    labels: Sequence[int] | np.ndarray | None,
    classes: Sequence[str] | None,
) -> Index:
    names, edges = bytearray(), array("q", [0])
    for path in paths:
        names += os.fsencode(path)
        edges.append(len(names))
    return Index(
        root,
        np.frombuffer(names, np.uint8),
        np.frombuffer(edges, np.int64),
        np.full(len(edges) - 1, _UNLABELLED) if labels is None else np.asarray(labels),
        None if classes is None else list(classes),
    )


class Folder:
    """Where a list's paths start. Only a local folder is looked into."""

    def __init__(self, root: str | os.PathLike[str], resolve: bool = True) -> None:
        self.root = os.fspath(root)
        self.is_local = resolve and not URL.match(self.root)
        if self.is_local:
            self.root = str(Path(root).expanduser().absolute())
        self._videos: dict[str, dict[str, tuple[str, ...]]] = {}

    def exists(self, path: str) -> bool:
        full = os.path.join(self.root, path.replace("\\", "/"))
        return self.is_local and bool(path) and os.path.exists(full)

    def suffixes(self, path: str) -> tuple[str, ...]:
        """Each suffix that makes `path` the name of a video."""
        folder, name = os.path.split(path.replace("\\", "/"))
        if folder not in self._videos:
            full = os.path.join(self.root, folder)
            if not (self.is_local and os.path.isdir(full) and os.access(full, os.R_OK)):
                return ()
            videos: dict[str, tuple[str, ...]] = {}
            for stem, suffix in map(os.path.splitext, sorted(os.listdir(full))):
                if suffix.lower() in VIDEO_SUFFIXES:
                    videos[stem] = (*videos.get(stem, ()), sys.intern(suffix))
            self._videos[folder] = videos
        return self._videos[folder].get(name, ())

    def has(self, path: str) -> bool:
        """Whether `path` exists, as it is or with a video's suffix."""
        return self.exists(path) or bool(self.suffixes(path))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")  # a Synology disk's thumbnails


def _list_folder(folder: str) -> tuple[list[str], list[str], int]:
    """The names of a folder's videos and subfolders, and how many images may be frames.

    An image named after a video is its thumbnail. A decoded cache counts as empty.
    """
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
    video_names = {*videos, *(os.path.splitext(name)[0] for name in videos)}
    frames = sum(os.path.splitext(name)[0] not in video_names for name in images)
    return sorted(videos), sorted(folders), frames


def clips_under(folder: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Videos and frame folders at any depth, relative to `folder`, in a fixed order.

    A frame folder holds more images than videos and folders, so thumbnails do not make one.
    If `folder` is itself a frame folder, the only result is "".
    """
    real = os.path.realpath(folder)
    if real in ancestors:  # a symlink to a parent
        return
    videos, folders, images = _list_folder(folder)
    if images > len(videos) + len(folders):
        yield ""
        return
    yield from videos
    for name in folders:
        for inner in clips_under(os.path.join(folder, name), (*ancestors, real)):
            yield f"{name}/{inner}" if inner else name


def index_of_folder(
    root: Path, read_names: Callable[[Collection[str]], Iterable[str]] | None
) -> Index:
    """`read_names` gives the names of the classes, given those of the folders."""
    advice = "Each class needs a folder, as in root/class/video.mp4 or root/class/video/0001.jpg."
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder. {advice}")
    folders = _list_folder(str(root))[1]
    classes = None if read_names is None else read_names(folders)
    if classes is None and len(folders) > 1 and SPLIT_NAMES.issuperset(map(str.lower, folders)):
        raise ValueError(
            f"{root} holds the splits {', '.join(folders)}, which would become its classes. Pass "
            f"the folder of one split, such as {root / folders[0]}, or name them with classes=."
        )
    label_of = {name: label for label, name in enumerate(folders if classes is None else classes)}
    paths: list[str] = []
    labels: list[int] = []
    for name in folders:
        clips = [f"{name}/{clip}" for clip in clips_under(str(root / name)) if clip]
        if not clips and classes is None:
            raise ValueError(
                f"{root / name} holds no video or frame folder. {advice} To allow folders without "
                "any, name the classes with classes=."
            )
        if clips and name not in label_of:
            raise ValueError(f"{root / name} is not one of the classes. Add {name!r} to classes=.")
        paths += clips
        labels += [label_of[name] for _ in clips]
    if not paths:
        raise ValueError(f"{root} has no class folder with videos. {advice}")
    return make_index(str(root.absolute()), paths, labels, list(label_of))
