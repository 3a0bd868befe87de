"""A dataset's index of paths and labels, and building one from a folder of classes."""

from __future__ import annotations

import itertools
import os
import pickle
import sys
from array import array
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clipaug.data.segments import Segments
from clipaug.io.cache import CACHE_TAG
from clipaug.io.files import MissingFile, VirtualFile
from clipaug.io.folders import is_frame_name
from clipaug.io.paths import IN_ARCHIVE, URL, joined, located

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".npy", ".ogv", ".ts", ".webm", ".wmv", ".y4m"),
    *(".3g2", ".asf", ".divx", ".dv", ".f4v", ".h264", ".h265", ".hevc", ".ivf", ".m2v", ".rm"),
    *(".rmvb", ".vob"),
)

_UNLABELLED = -1
# A folder whose listing starts with this many images holds frames, and is not listed further.
_SURELY_FRAMES = 64
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


class Columns(NamedTuple):
    """The other columns of a dataset whose items are dicts."""

    names: tuple[Any, ...]
    values: np.ndarray  # each row's pickled list, end to end
    edges: np.ndarray
    has_label: bool
    #: A Hugging Face table is in arrays already, so it stands in for `values`.
    table: Any = None
    #: Its column of videos, if that holds the files themselves.
    videos: Any = None

    def row(self, video: int) -> dict[Any, Any]:
        if self.table is not None:
            return dict(self.table[video])
        if not self.names:
            return {}
        values = pickle.loads(self.values[self.edges[video] : self.edges[video + 1]].data)
        return dict(itertools.zip_longest(self.names, values))  # later rows may add columns

    def contents(self, video: int) -> bytes | None:
        return None if self.videos is None else self.videos[video].column(0)[0]["bytes"].as_py()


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
    segments: Segments | None = None
    columns: Columns | None = None
    filesystem: Any = None

    def path(self, video: int) -> str:
        name = os.fsdecode(self.names[self.edges[video] : self.edges[video + 1]].tobytes())
        return joined(self.root, name)

    def stored(self) -> tuple[Any, ...]:
        """Plain tuples, so that a pickle names none of these classes."""
        return tuple(tuple(part) if isinstance(part, tuple) else part for part in self)

    @staticmethod
    def restored(stored: tuple[Any, ...]) -> Index:
        index = Index(*stored)
        return index._replace(
            segments=index.segments and Segments(*index.segments),
            columns=index.columns and Columns(*index.columns),
        )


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
    """Where a list's paths start. A remote one is only listed, and only where that is needed."""

    def __init__(
        self, root: str | os.PathLike[str], resolve: bool = True, filesystem: Any = None
    ) -> None:
        self.root, self.filesystem = os.fspath(root), filesystem
        self.is_local = resolve and filesystem is None and not URL.match(self.root)
        if self.is_local:
            self.root = str(Path(root).expanduser().absolute())
        is_remote = filesystem is not None or IN_ARCHIVE.fullmatch(self.root)
        self.can_list = self.is_local or bool(resolve and is_remote)
        self._videos: dict[str, dict[str, tuple[str, ...]]] = {}

    def exists(self, path: str) -> bool:
        full = os.path.join(self.root, path.replace("\\", "/"))
        return self.is_local and bool(path) and os.path.exists(full)

    def suffixes(self, path: str) -> tuple[str, ...]:
        """Each suffix that makes `path` the name of a video."""
        folder, name = os.path.split(path.replace("\\", "/"))
        if folder not in self._videos:
            full = joined(self.root, folder)
            if not (self.can_list and is_folder(full, self.filesystem)):
                if self.can_list and not self.is_local:  # so that a server is asked only once
                    self._videos[folder] = {}
                return ()
            videos: dict[str, tuple[str, ...]] = {}
            names = sorted(name for name, _ in _entries(full, self.filesystem))
            for stem, suffix in map(os.path.splitext, names):
                if suffix.lower() in VIDEO_SUFFIXES:
                    videos[stem] = (*videos.get(stem, ()), sys.intern(suffix))
            self._videos[folder] = videos
        return self._videos[folder].get(name, ())

    def has(self, path: str) -> bool:
        """Whether `path` exists, as it is or with a video's suffix."""
        return self.exists(path) or (self.is_local and bool(self.suffixes(path)))


def is_folder(path: str, filesystem: Any = None) -> bool:
    """Whether it is a folder that can be listed."""
    try:
        folder = located(path, filesystem)
        if isinstance(folder, VirtualFile):
            return folder.is_folder
    except MissingFile:
        return False
    return os.path.isdir(folder) and os.access(folder, os.R_OK)


def _entries(folder: str, filesystem: Any) -> Generator[tuple[str, bool], None, None]:
    """Each name in a folder, and whether it is a folder's."""
    place = located(folder, filesystem)
    if isinstance(place, VirtualFile):
        yield from ((name, file.is_folder) for name, file in place.entries().items())
        return
    with os.scandir(place) as entries:
        for entry in entries:
            yield entry.name, not _is_hidden(entry.name) and entry.is_dir()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")  # a Synology disk's thumbnails


def _list_folder(folder: str, filesystem: Any) -> tuple[list[str], list[str], int]:
    """The names of a folder's videos and subfolders, and how many images may be frames.

    An image named after a video is its thumbnail. A decoded cache counts as empty.
    """
    videos: list[str] = []
    folders: list[str] = []
    images: list[str] = []
    with closing(_entries(folder, filesystem)) as entries:
        for name, is_subfolder in entries:
            if name == CACHE_TAG:
                return [], [], 0
            if _is_hidden(name):
                continue
            if is_subfolder:
                folders.append(name)
            elif name.lower().endswith(VIDEO_SUFFIXES):
                videos.append(name)
            elif is_frame_name(name):
                images.append(name)
                if len(images) == _SURELY_FRAMES and not videos and not folders:
                    break
    video_names = {*videos, *(os.path.splitext(name)[0] for name in videos)}
    frames = sum(os.path.splitext(name)[0] not in video_names for name in images)
    return sorted(videos), sorted(folders), frames


def clips_under(
    folder: str, filesystem: Any = None, ancestors: tuple[str, ...] = ()
) -> Iterator[str]:
    """Videos and frame folders at any depth, relative to `folder`, in a fixed order.

    A frame folder holds more images than videos and folders, so thumbnails do not make one.
    If `folder` is itself a frame folder, the only result is "".
    """
    real = folder if filesystem else os.path.realpath(folder)
    if real in ancestors:  # a symlink to a parent
        return
    videos, folders, images = _list_folder(folder, filesystem)
    if images > len(videos) + len(folders):
        yield ""
        return
    yield from videos
    for name in folders:
        for inner in clips_under(joined(folder, name), filesystem, (*ancestors, real)):
            yield f"{name}/{inner}" if inner else name


def index_of_folder(
    folder: Folder, read_names: Callable[[Collection[str]], Iterable[str]] | None
) -> Index:
    """`read_names` gives the names of the classes, given those of the folders."""
    advice = "Each class needs a folder, as in root/class/video.mp4 or root/class/video/0001.jpg."
    root, filesystem = folder.root, folder.filesystem
    if not is_folder(root, filesystem):
        if root.endswith((".zip", ".tar")):
            advice = f'Name an archive as "{root[-3:]}://::{root}".'
        elif root.startswith(("http://", "https://")):
            advice = "A web server's folders cannot be listed, so name the files with from_list."
        raise FileNotFoundError(f"{root} is not a folder. {advice}")
    folders = _list_folder(root, filesystem)[1]
    classes = None if read_names is None else read_names(folders)
    if classes is None and len(folders) > 1 and SPLIT_NAMES.issuperset(map(str.lower, folders)):
        raise ValueError(
            f"{root} holds the splits {', '.join(folders)}, which would become its classes. Pass "
            f"the folder of one split, such as {joined(root, folders[0])}, or name them with "
            "classes=."
        )
    label_of = {name: label for label, name in enumerate(folders if classes is None else classes)}
    paths: list[str] = []
    labels: list[int] = []
    for name in folders:
        home = joined(root, name)
        clips = [f"{name}/{clip}" for clip in clips_under(home, filesystem) if clip]
        if not clips and classes is None:
            raise ValueError(
                f"{home} holds no video or frame folder. {advice} To allow folders without "
                "any, name the classes with classes=."
            )
        if clips and name not in label_of:
            raise ValueError(f"{home} is not one of the classes. Add {name!r} to classes=.")
        paths += clips
        labels += [label_of[name] for _ in clips]
    if not paths:
        raise ValueError(f"{root} has no class folder with videos. {advice}")
    return make_index(root, paths, labels, list(label_of))
