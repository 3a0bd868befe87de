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
    """A map-style dataset of video files and frame folders, whose items are `(clip, label)`.

    A frame folder is a folder of pictures that make one video. Making a dataset opens no video, and
    its paths and labels are kept in arrays, which forked workers share. `VideoDataset.from_folder`
    and `VideoDataset.from_list` find the paths and labels for you.

    Args:
        paths: The path of each video or frame folder.
        labels: One label for each path: a number, the name of a class, or a row of numbers. Rows
            must have one length, and come out as tensors. With None, every label is -1.
        classes: The names of the classes, in the order of their labels. It may also be a dict from
            names to numbers or from numbers to names, or the path of a class file. With None,
            labels that are names are numbered in sorted order, and numbers stay as they are.
        transform: A pipeline or function that is called on each video's `LazyClip`. With None, the
            item holds the lazy clip itself.
        reader: A function that takes a path and returns a lazy clip, in place of `ca.open`. It may
            be `DecodedCache.open`, `functools.partial(ca.open, reduce_to=256)`, or your own reader
            of URLs or archives. Raise `ReadError` in it for a video that `skip_bad` should skip.
        resolve: Make paths absolute. A URL such as `s3://bucket/a.mp4` always reaches `reader` as
            it was given. Pass False for other names that are not local paths, such as the members
            of a zip file.
        clips_per_video: How many items each video gives, one after another. They are spread evenly
            from the video's start to its end. More than 1 needs `clip_frames`.
        clip_frames: How many of the video's frames each item spans, such as 64 for 16 frames at a
            stride of 4. A single clip is the middle of its video. A shorter video is given whole,
            as is every video with None. A video at a higher frame rate needs more frames for the
            same time. If a temporal step has to loop or repeat frames because the span is too
            short, a warning gives the length that it needs.
        with_index: Make items `(clip, label, video)`, where `video` is the video's number from 0.
            Use it to average scores over a video's clips.
        skip_bad: When a video raises `ReadError`, warn once and give another video in its place,
            with that video's label and number. `VideoDataset.skipped` lists the bad ones. After 100
            bad videos in a row, or all of them, the dataset raises `ReadError`.

    Note:
        What `skip_bad` does not skip:

        - Any error other than `ReadError`, such as too many open files or a dropped connection.
        - Damage that shows only when a `collate_fn` decodes the frames. It is skipped if the
          dataset's own `transform`, or that of a `ClipLoader`, decodes them.
        - A video that is too short for the pipeline. That raises `ValueError` with the video's
          path, unless the temporal step has `if_short="loop"` or `if_short="repeat"`.

    Note:
        A class file is a text file that names the classes. It has one of these forms:

        - A name on each line, below an optional header such as `name` or `class_name`.
        - A number and a name on each line: `1 bend`, `1: bend`, `1. bend`, `bend 1` or `bend=1`.
        - CSV with a number, such as `1,bend` below `id,name`. If several columns hold numbers, the
          one named `id` counts.
        - JSON with a list of names, or with a dict either way round.

        A first line such as `action` may be a heading or class 0, so it is refused unless the
        labels use it as a name. Start a heading with `#` and a space, or number the lines. Likewise
        `1-bend` and `001.bend` count as names only if the labels use them. A heading in unknown
        words cannot be told from a class, so check `dataset.classes[0]`.

        Where a dict or a file numbers the classes, a list file's labels are those numbers, but the
        dataset's labels count from 0. So UCF101's 1 to 101 become 0 to 100. Integers in `labels`
        may be the classes' own numbers or may count from 0, and are read in the way that fits them
        all. If both ways fit and disagree, the labels are refused, unless the classes' numbers have
        gaps. In that case they are read as those numbers.

    Example:
        >>> aug = ca.Compose([ca.RandomTemporalCrop(8), ca.RandomResizedCrop(112)])
        >>> paths = ["videos/run/0.mp4", "videos/jump/0.mp4"]
        >>> clip, label = ca.VideoDataset(paths, ["run", "jump"], transform=aug)[0]
        >>> clip.shape, label
        (torch.Size([8, 3, 112, 112]), 1)

        Annotations in JSON, such as those of Something-Something v2, need no list file:

        >>> rows = [{"id": "74225", "template": "Spinning [something]"}]  # from train.json
        >>> numbers = {"Holding something": "0", "Spinning something": "1"}  # from labels.json
        >>> paths = [f"{row['id']}.webm" for row in rows]
        >>> names = [row["template"].replace("[", "").replace("]", "") for row in rows]
        >>> ca.VideoDataset(paths, names, classes=numbers).labels.tolist()
        [1]

        A reader can take videos from an archive:

        >>> import zipfile
        >>> with zipfile.ZipFile("videos.zip", "w") as archive:
        ...     archive.write("run.mp4")
        >>> def from_zip(name):
        ...     with zipfile.ZipFile("videos.zip") as archive:
        ...         return ca.open(archive.read(name))
        >>> clip, label = ca.VideoDataset(["run.mp4"], reader=from_zip, resolve=False)[0]
        >>> len(clip), label
        (120, -1)
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]] | Index,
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
        cls,
        root: str | os.PathLike[str],
        *,
        classes: Classes | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        """Make a dataset from a folder that has a subfolder for each class.

        Videos and frame folders may lie at any depth in a class's folder. Videos are known by their
        suffix, and hidden files are left out. A folder counts as a frame folder if it holds more
        pictures than videos and subfolders. A thumbnail named after its video is not counted.

        Args:
            root: The folder of one split, not the one that holds `train` and `val`.
            classes: The names of the classes in the order of their labels, a dict between names and
                numbers, or the path of a class file, whose forms `VideoDataset` lists. With None,
                the subfolders are numbered in sorted order, as text, so `10` comes before `2`.
            **options: Passed to `VideoDataset`. They are `transform` (the pipeline), `reader` (what
                opens a path), `clips_per_video` and `clip_frames` (how many clips each video gives,
                and how many frames each spans), `with_index` (add the video's number to each item)
                and `skip_bad` (replace videos that cannot be read).

        Returns:
            The dataset.

        Raises:
            FileNotFoundError: `root` is not a folder.
            ValueError: A subfolder has videos but is not in `classes`. Or, without `classes`, a
                subfolder has no video, or the subfolders are named like splits.

        Example:
            >>> train = ca.VideoDataset.from_folder("videos")
            >>> train.classes, train.labels.tolist()
            (['jump', 'run'], [0, 0, 1, 1])
        """
        names = None if classes is None else lambda used: read_classes(classes, used).values()
        return cls(index_of_folder(Path(root).expanduser(), names), **options)

    @classmethod
    def from_list(
        cls,
        file: str | os.PathLike[str],
        root: str | os.PathLike[str] | None = None,
        *,
        classes: Classes | None = None,
        columns: Columns | None = None,
        resolve: bool = True,
        **options: Unpack[_Options],
    ) -> Self:
        """Make a dataset from a text or CSV file that names one video on each line.

        The form of the list is recognised from its contents. It may hold:

        - A path and a label, as in `jump/my clip.mp4 3` or `jump/my clip.mp4,high jump`.
        - A frame folder, its length and a label, as in `jump/a 300 3`. The length is ignored, and
          the folder's own is used.
        - Paths alone, as in `jump/a.mp4`. Each path's folder is then its class, if such folders are
          among `classes`.
        - Names with no suffix, as in `1234;high jump` for the file `1234.webm`.
        - A header, such as `label,split,path`, with the columns in any order. The paths have a name
          such as `path`, `video`, `filename` or `frame_dir`. The labels have a name such as
          `label`, `class` or `category`.
        - The Kinetics columns, `label,youtube_id,time_start,time_end,split`.
        - UCF101's `trainlist01.txt` or `testlist01.txt`, with `classInd.txt` beside it.

        Args:
            file: The path of the list, which is UTF-8 text of up to 1 GiB.
            root: The folder where the list's paths start. The default is the list's own folder. It
                may be a URL, for a `reader` that opens URLs.
            classes: The names of the classes in the order of their labels, a dict between names and
                numbers, or the path of a class file, whose forms `VideoDataset` lists. With None,
                labels that are numbers stay as they are, and names are numbered in sorted order.
                Give a validation list `classes=train.classes`, in case it lacks a class.
            columns: Which columns hold the (path, label), where the list leaves that unclear. Each
                is a name from the header or a position from 0. The label may be None.
            resolve: Make paths absolute. With False, `reader` gets each name as it is written,
                after `root` if you give one.
            **options: Passed to `VideoDataset`. They are `transform` (the pipeline), `reader` (what
                opens a path), `clips_per_video` and `clip_frames` (how many clips each video gives,
                and how many frames each spans), `with_index` (add the video's number to each item)
                and `skip_bad` (replace videos that cannot be read).

        Returns:
            The dataset.

        Raises:
            FileNotFoundError: The list or the class file does not exist.
            ValueError: The list is malformed, or could be read in two ways. The message names the
                line and says what to do.

        Note:
            Spaces, tabs, commas, semicolons or bars separate the columns. A byte-order mark, any
            line ending, quotes, backslashes in paths, blank lines, `# comments` and up to 10 title
            lines are all accepted. The first 200 lines settle the form, and the others must keep to
            it. Reading takes a few times the file's size in memory.

            The line `take 2 7` means the folder `take 2` if that exists, and otherwise the folder
            `take` with a length of 2. These lists are refused, because they have two readings:

            - `a.mp4 1 3`, or a header with both `category` and `action`. Pass `columns`.
            - `a.mp4,train`, where every label is the name of a split. Pass `columns`.
            - `b 2 3 5` among lines of three columns, unless `b 2` exists. Quote the path.
            - `a,b;3`, where neither `a` nor `a,b` exists. Add a header.
            - A first line that may be a heading or a missing video. Start a heading with `#` and a
              space, or put a header above the video.
            - `1234`, where both `1234.mp4` and `1234.npy` exist. Write the suffix.
            - `a.mp4,1;2` or `a.mp4,0.5`. Pass rows of labels, or scores, to
              `VideoDataset(paths, labels)`.
            - HMDB51's `*_test_split1.txt` and the like, whose numbers are splits and not labels.
              Pass one split's paths to `VideoDataset(paths, labels)`.

        Note:
            Every line is an item, and is a whole video. Other columns, such as `split`, select
            nothing. Columns of times, such as `start` and `end`, are not read either:

            - If each video has one span of time, you get a warning. Passing `columns` silences it.
            - If a video has several spans, the list is refused. With `columns` it only warns.

            Kinetics clips must already be cut to their times. They are looked for at any depth
            under `root`, as `ID_000059_000069` or `ID` with any video suffix. Only those named `ID`
            give the warning about times. A missing clip raises `ReadError` when its item is read.

        Example:
            >>> from pathlib import Path
            >>> print(Path("train.txt").read_text().splitlines()[0])
            videos/jump/0.mp4 0
            >>> train = ca.VideoDataset.from_list("train.txt", classes=["jump", "run"])
            >>> clip, label = train[2]
            >>> len(clip), train.classes[label]
            (120, 'run')
        """
        path, resolve = Path(file).expanduser(), Arguments(cls.__name__).flag("resolve", resolve)
        if root is None:
            root = path.parent if resolve else ""
        return cls(index_of_list(path, Folder(root, resolve), classes, columns), **options)

    @property
    def num_videos(self) -> int:
        """The number of videos. The dataset's length is this times `clips_per_video`."""
        return len(self._index.labels)

    @property
    def labels(self) -> np.ndarray:
        """An array with the label, or row of labels, of each video. No label is written as -1."""
        return self._index.labels

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes in the order of their labels, or None if no names were given."""
        return self._index.classes

    @property
    def skipped(self) -> list[str]:
        """The paths that `skip_bad` has skipped so far, in this process and in its workers.

        In distributed training, each rank keeps its own list.
        """
        return [self.path(video) for video in self._skipping.videos()] if self._skipping else []

    def path(self, video: SupportsIndex) -> str:
        """Look up the path of a video.

        Args:
            video: The video's number from 0, as `with_index=True` gives it. It differs from an
                item's index if `clips_per_video` is more than 1.

        Returns:
            The path, URL or name that the dataset opens.
        """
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
    paths: Iterable[str | os.PathLike[str]], labels: Any, classes: Classes | None, resolve: bool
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
