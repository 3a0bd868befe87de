"""A dataset of video files and frame folders."""

from __future__ import annotations

import math
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict

import numpy as np
import torch
from torch.utils.data import Dataset

from clipaug.data import PickledByName
from clipaug.data.index import URL, Folder, Index, index_of_folder, make_index
from clipaug.data.lists import Columns, index_of_list
from clipaug.data.lists.classes import Classes, labels_by_text, read_classes
from clipaug.data.lists.table import whole_number
from clipaug.io import opening
from clipaug.io.files import MissingFile, ReadError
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
        resolve: Make paths absolute, except URLs. Pass False to give `reader` each name as it is,
            such as that of a zip file's member.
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
        resolve: bool = True,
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
        if not isinstance(paths, Index):
            paths = _index_of_paths(paths, labels, classes, check.flag("resolve", resolve))
        elif resolve is not True:
            raise TypeError("VideoDataset: from_folder finds local files, so takes no resolve=.")
        self._index = paths
        skips = check.flag("skip_bad", skip_bad)
        self._skipping = Skipping(np.zeros(self.num_videos, bool)) if skips else None

    @classmethod
    def from_folder(
        cls, root: _Path, *, classes: Classes | None = None, **options: Unpack[_Options]
    ) -> Self:
        """From a folder for each class, with videos or frame folders at any depth in it."""
        names = None if classes is None else lambda used: read_classes(classes, used).values()
        return cls(index_of_folder(Path(root).expanduser(), names), **options)

    @classmethod
    def from_list(
        cls,
        file: _Path,
        root: _Path | None = None,
        *,
        classes: Classes | None = None,
        columns: Columns | None = None,
        resolve: bool = True,
        **options: Unpack[_Options],
    ) -> Self:
        """From a text or CSV file. Paths are relative to `root`, by default the file's folder.

        `columns` is (path, label), each a name or a position, where the file leaves that unclear.
        `root` may be a URL, for a `reader` that opens those. With `resolve=False`, names stay as
        they are written, after `root` if one is given. Other arguments are the constructor's.
        """
        path, resolve = Path(file).expanduser(), Arguments(cls.__name__).flag("resolve", resolve)
        if root is None:
            root = path.parent if resolve else ""
        return cls(index_of_list(path, Folder(root, resolve), classes, columns), **options)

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
        if self.reader is None and URL.match(path):
            raise MissingFile(f"{path}: is a URL, not a local file. Pass a reader= that opens it.")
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


def _index_of_paths(
    paths: Iterable[_Path], labels: Any, classes: Classes | None, resolve: bool
) -> Index:
    if isinstance(paths, str | bytes | os.PathLike | set | frozenset):
        given = "a set, which has no order" if isinstance(paths, set | frozenset) else repr(paths)
        raise TypeError(
            f"VideoDataset takes a list of paths, got {given}. For a folder of classes use "
            "VideoDataset.from_folder, and for a list file VideoDataset.from_list."
        )
    if isinstance(paths, Mapping) or hasattr(paths, "columns"):  # iterating gives only keys
        raise TypeError(
            f"VideoDataset takes a list of paths, got a {type(paths).__name__}. Pass its paths and "
            "its labels separately, as in VideoDataset(paths, labels)."
        )
    listed = list(paths)
    for at, path in enumerate(listed):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"VideoDataset: paths[{at}] is a {type(path).__name__}, not a path.")
    if not listed:
        raise ValueError("VideoDataset: the list of paths is empty. Pass at least one.")
    if labels is None:
        known = None if classes is None else read_classes(classes)
    else:
        labels, known = _given_labels(labels, classes, len(listed))
    names = None if known is None else list(known.values())
    if not resolve:
        return make_index("", listed, labels, names)
    return make_index(str(Path.cwd()), map(os.path.expanduser, listed), labels, names)


def _given_labels(
    labels: Any, classes: Classes | None, count: int
) -> tuple[np.ndarray, dict[int, str] | None]:
    """Labels given in Python as an array of numbers, and the classes that they refer to."""
    try:
        values = np.array(np.asarray(labels))
        values = np.array(values.tolist()) if values.dtype == object else values
    except ValueError:
        shapes = [
            getattr(label, "shape", None) or np.array(label, object).shape for label in labels
        ]
        at = next((at for at, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise ValueError(
            f"VideoDataset: the labels differ in length, as labels[{at}] does. For several classes "
            "in a video, give each video a row with a 0 or 1 for every class."
        ) from None
    if values.shape[:1] != (count,):
        raise ValueError(
            f"VideoDataset: got {counted(count, 'path')} and labels of shape {values.shape}. "
            "Pass a label for each path."
        )
    if values.dtype.kind in "biuf":
        known = None if classes is None else read_classes(classes)
        is_class = values.ndim == 1 and values.dtype.kind in "iu"
        return _renumbered(values, list(known)) if known and is_class else values, known
    if not all(isinstance(label, str) for label in labels):
        raise TypeError("VideoDataset: labels must be all numbers, rows of numbers or names.")
    written = values.tolist()
    # The csv module gives numbers as text. Sorted as names, "10" would come before "2".
    if classes is None and None not in (as_numbers := [whole_number(text) for text in written]):
        return np.array(as_numbers), None
    used = set(written)
    known = read_classes(sorted(used) if classes is None else classes, used)
    numbers = labels_by_text(known, used)
    if unknown := used - numbers.keys():
        raise ValueError(f"VideoDataset: the label {min(unknown)!r} is not in classes. Add it.")
    return np.array([numbers[name] for name in written]), known


def _renumbered(labels: np.ndarray, numbers: list[int]) -> np.ndarray:
    """Labels that count from 0, given those or the classes' own `numbers`. Negative ones stay."""
    if numbers == list(range(len(numbers))):
        return labels
    used = {label for label in np.unique(labels).tolist() if label >= 0}
    are_numbers, are_positions = used <= set(numbers), used <= set(range(len(numbers)))
    has_gaps = numbers[-1] - numbers[0] >= len(numbers)
    if are_numbers and (has_gaps or not are_positions or not used):
        return np.where(labels < 0, labels, np.searchsorted(numbers, labels).astype(labels.dtype))
    if are_positions and not are_numbers:
        return labels
    raise ValueError(
        f"VideoDataset: cannot tell whether the labels count from 0, or are the classes' own "
        f"numbers, {numbers[0]} to {numbers[-1]}. For the first, pass a list of names as classes=. "
        "For the second, pass the labels as text, such as '1'."
    )
