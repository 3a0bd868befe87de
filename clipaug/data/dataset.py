"""A dataset of video files and frame folders."""

from __future__ import annotations

import math
import operator
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict

import numpy as np
import torch
from torch.utils.data import Dataset

from clipaug.data import PickledByName
from clipaug.data.index import Index, index_of_folder
from clipaug.data.lists import Classes, Columns, class_names, index_of_list, index_of_paths
from clipaug.io import opening
from clipaug.io.files import ReadError
from clipaug.io.lazy import LazyClip
from clipaug.plan.text import counted
from clipaug.runtime.validation import as_clip_label
from clipaug.transforms.arguments import Arguments

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_MOST_TRIES = 100

_Path = str | os.PathLike[str]
_Item = tuple[Any, ...]


class _Options(TypedDict, total=False):
    """The keyword arguments that `from_folder` and `from_list` pass on."""

    transform: Callable[[LazyClip], Any] | None
    reader: Callable[[str], LazyClip] | None
    clips_per_video: int
    clip_frames: int | None
    with_index: bool
    skip_bad: bool


class VideoDataset(PickledByName, Dataset[_Item]):
    """(clip, label) for video files and frame folders. None is opened until it is asked for.

    Args:
        paths: The videos. `from_folder` and `from_list` find them for you.
        labels: For each, a number, a class's name or a row of numbers. By default, -1.
        classes: The names of the classes in the order of their labels, or a dict or file of them.
        transform: Called on each lazy clip. Without one, items hold the lazy clip.
        reader: What opens a path, in place of `clipaug.open`, such as a `DecodedCache`'s `open`.
        clips_per_video: How many evenly spaced clips each video gives, one after another.
        clip_frames: How many of the video's frames each of those spans.
        with_index: Add the video's number to each item, for averaging over its clips.
        skip_bad: Put another video in the place of one that raises `ReadError`. See `skipped`.
    """

    def __init__(
        self,
        paths: Iterable[_Path] | Index,
        labels: Any = None,
        *,
        classes: Classes | None = None,
        transform: Callable[[LazyClip], Any] | None = None,
        reader: Callable[[str], LazyClip] | None = None,
        clips_per_video: int = 1,
        clip_frames: int | None = None,
        with_index: bool = False,
        skip_bad: bool = False,
    ) -> None:
        check = Arguments(self)
        if not (transform is None or callable(transform)):
            check.refuse("transform", "a pipeline or a function", transform, TypeError)
        if not (reader is None or callable(reader)):
            check.refuse("reader", "a function, such as cache.open", reader, TypeError)
        self.transform, self.reader = transform, reader
        self.clips_per_video = check.integer("clips_per_video", clips_per_video)
        self.clip_frames = None
        if clip_frames is not None:
            self.clip_frames = check.integer("clip_frames", clip_frames, most=1 << 31)
        elif self.clips_per_video > 1:
            raise ValueError(
                "VideoDataset: clips_per_video needs clip_frames, the number of frames that a "
                "clip spans. For 16 frames at stride 4, pass 64."
            )
        self.with_index = check.flag("with_index", with_index)
        self._index = paths if isinstance(paths, Index) else index_of_paths(paths, labels, classes)
        skips = check.flag("skip_bad", skip_bad)
        self._skipping = Skipping(np.zeros(self.num_videos, bool)) if skips else None

    @classmethod
    def from_folder(
        cls, root: _Path, *, classes: Classes | None = None, **options: Unpack[_Options]
    ) -> Self:
        """From a folder for each class, with videos or frame folders at any depth in it."""
        return cls(index_of_folder(Path(root).expanduser(), class_names(classes)), **options)

    @classmethod
    def from_list(
        cls,
        file: _Path,
        root: _Path | None = None,
        *,
        classes: Classes | None = None,
        columns: Columns | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        """From a text or CSV file. Paths are relative to `root`, by default the file's folder.

        `columns` is (path, label), each a name or a position, where the file leaves that unclear.
        """
        folder = None if root is None else Path(root).expanduser()
        return cls(index_of_list(Path(file).expanduser(), folder, classes, columns), **options)

    @property
    def num_videos(self) -> int:
        return len(self._index.labels)

    @property
    def labels(self) -> np.ndarray:
        """One for each video."""
        return self._index.labels

    @property
    def classes(self) -> list[str] | None:
        """The name of each label, where names were given."""
        return self._index.classes

    @property
    def skipped(self) -> list[str]:
        """The videos that were passed over so far, by this process and its workers."""
        return [self.path(video) for video in self._skipping.videos()] if self._skipping else []

    def path(self, video: SupportsIndex) -> str:
        return self._index.path(_checked_index(video, self.num_videos, "video"))

    def __len__(self) -> int:
        return self.num_videos * self.clips_per_video

    def __getitem__(self, index: SupportsIndex) -> _Item:
        item: _Item = self._load(index, lambda item: item)
        return item

    def _load(self, index: SupportsIndex, finish: Callable[[_Item], Any]) -> Any:
        """`finish(item)`. The loader decodes in `finish`, so `skip_bad` covers decoding too."""
        video, number = divmod(_checked_index(index, len(self), "item"), self.clips_per_video)
        if self._skipping is None:
            return self._load_clip(video, number, finish)
        return self._skipping.first_good(
            video, lambda chosen: self._load_clip(chosen, number, finish)
        )

    def _load_clip(self, video: int, number: int, finish: Callable[[_Item], Any]) -> Any:
        path, label = self._index.path(video), self.labels[video]
        clip = (self.reader or opening.open)(path)
        if self.clip_frames is not None:
            spare, gaps = max(len(clip) - self.clip_frames, 0), self.clips_per_video - 1
            start = spare * number // gaps if gaps else spare // 2
            clip = clip[start : start + self.clip_frames]
        label = as_clip_label(torch.tensor(label)) if label.ndim else label.item()
        extras = label, *[video] * self.with_index
        try:
            return finish((clip if self.transform is None else self.transform(clip), *extras))
        except ValueError as error:  # such as a clip that is too short
            if type(error) is not ValueError:
                raise
            raise ValueError(f"{path}: {error}") from error

    def __repr__(self) -> str:
        clips = f" x {self.clips_per_video} clips" * (self.clips_per_video > 1)
        classes = f", {counted(len(self.classes), 'class', 'classes')}" if self.classes else ""
        return f"<{type(self).__name__} of {counted(self.num_videos, 'video')}{clips}{classes}>"

    def __getstate__(self) -> dict[str, Any]:
        flags = self._skipping.flags if self._skipping else None
        return super().__getstate__() | {"_index": tuple(self._index), "_skipping": flags}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._index, flags = Index(*state["_index"]), state["_skipping"]
        self._skipping = None if flags is None else Skipping(flags)


class Skipping:
    """Replaces unreadable videos, and flags them in memory that workers share."""

    def __init__(self, flags: torch.Tensor | np.ndarray) -> None:
        # A flag for each video needs no lock, where a shared counter would.
        self.flags = torch.as_tensor(flags, device="cpu").share_memory_()

    def videos(self) -> list[int]:
        return [int(video) for video in np.flatnonzero(self.flags.numpy())]

    def first_good(self, video: int, load: Callable[[int], Any]) -> Any:
        """`load(video)`, or if that video is unreadable, `load` of the next candidate.

        Flagged videos are tried again, so a result never depends on what was read before.
        """
        count = len(self.flags)
        tries, stride = min(count, _MOST_TRIES), _retry_stride(count)
        causes = []
        for candidate in ((video + attempt * stride) % count for attempt in range(tries)):
            try:
                return load(candidate)
            except ReadError as error:
                causes.append(str(error))
            if not self.flags[candidate]:
                self.flags[candidate] = True
                warnings.warn(f"Skipping a video: {causes[-1]}", stacklevel=4)
        raise ReadError(
            f"{counted(tries, 'video')} in a row cannot be read, so none is left to try. Check "
            f"that the dataset's folder is right. The first: {causes[0]}"
        )


def _retry_stride(count: int) -> int:
    """A stride that visits every video, and jumps clear of a bad stretch such as a whole class."""
    stride = round(count * 0.618)
    while math.gcd(stride, count) > 1:
        stride += 1
    return stride


def _checked_index(index: SupportsIndex, length: int, what: str) -> int:
    if not -length <= (position := operator.index(index)) < length:
        raise IndexError(f"VideoDataset: there is no {what} {position} among {length:,}.")
    return position % length
