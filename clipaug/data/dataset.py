"""A dataset of video files and frame folders."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypedDict

import numpy as np
from torch.utils.data import Dataset

from clipaug.data import PickledByName, items, windows
from clipaug.data.given import index_of_paths
from clipaug.data.index import Folder, Index, index_of_folder
from clipaug.data.lists import Columns, index_of_list
from clipaug.data.lists.classes import Classes, read_classes
from clipaug.data.lists.named_rows import is_jsonl
from clipaug.data.records import Field, Fields, index_of_records
from clipaug.data.segments import AUTO, UNITS, Unit
from clipaug.data.skipping import Skipping
from clipaug.io.lazy import LazyClip
from clipaug.io.paths import check_filesystem
from clipaug.plan.text import counted
from clipaug.process import usable_cores
from clipaug.transforms.arguments import Arguments

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_Item = Any  # a tuple, or a dict


class _Options(TypedDict, total=False):
    """The keyword arguments that `from_folder`, `from_list` and `from_records` pass on."""

    transform: Callable[[LazyClip], Any] | None
    reader: Callable[..., LazyClip] | None
    filesystem: Any
    clips_per_video: int
    clip_frames: int | None
    clip_seconds: float | None
    step_seconds: float | None
    with_index: bool
    skip_bad: bool


class VideoDataset(PickledByName, Dataset[_Item]):
    """A map-style dataset of video files and frame folders, whose items are `(clip, label)`.

    A frame folder is a folder of pictures that make one video. Making a dataset opens no video,
    except for `step_seconds`, and its paths and labels are kept in arrays, which forked workers
    share. `VideoDataset.from_folder` and `VideoDataset.from_list` find the paths and labels for
    you. `VideoDataset.from_records` makes items that are dicts, with captions or other columns.
    Where rows are segments of longer videos, each counts as a video in all that follows.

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
            be `DecodedCache.open`, `functools.partial(ca.open, reduce_to=256)`, or your own
            function. Raise `ReadError` in it for a video that `skip_bad` should skip.
        filesystem: The fsspec file system that the paths are on, such as `fsspec.filesystem("s3")`.
            It is passed to `ca.open`, or to `reader`, as `filesystem=`. With None, paths are local.
        resolve: Make paths absolute. A URL such as `s3://bucket/a.mp4` always reaches `reader` as
            it was given. Pass False if your `reader` takes other names that are not local paths.
        clips_per_video: How many items each video gives, one after another. They are spread evenly
            from the video's start to its end. More than 1 needs `clip_frames` or `clip_seconds`.
        clip_frames: How many of the video's frames each item spans, such as 64 for 16 frames at a
            stride of 4. A single clip is the middle of its video. A shorter video is given whole,
            as is every video with None. A video at a higher frame rate needs more frames for the
            same time. If a temporal step has to loop or repeat frames because the span is too
            short, a warning gives the length that it needs.
        clip_seconds: How many seconds each item spans, in place of `clip_frames`. It suits any mix
            of frame rates, together with a step such as `CenterTemporalCrop(8, fps=4)`.
        step_seconds: Make sliding windows of `clip_seconds` that start this far apart, in place of
            `clips_per_video`. Each starts on the frame that is nearest to its time. A video gives
            as many as fit, and at least one, so up to a step at its end is left out. To count them,
            each video is opened once, unless its row gives its end in seconds. With `skip_bad`, a
            video that cannot be opened then gives none. If a row's end is past its video's, the
            last window that fits is repeated.
        with_index: Make items `(clip, label, video)`, where `video` is the video's number from 0.
            Use it to average scores over a video's clips. With `step_seconds` there is a fourth
            value: the window's start, in seconds from its file's first frame. In a dict, these two
            are `"video_index"` and `"window_start"`.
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

        Videos can stay in an archive, or on any other fsspec file system:

        >>> import fsspec, zipfile
        >>> with zipfile.ZipFile("videos.zip", "w") as archive:
        ...     archive.write("run.mp4")
        >>> zipped = fsspec.filesystem("zip", fo="videos.zip")
        >>> clip, label = ca.VideoDataset(["run.mp4"], filesystem=zipped)[0]
        >>> len(clip), label
        (120, -1)
    """

    # Subclasses may have attributes of their own with the names of the newer arguments.
    _timed_windows: tuple[float, float | None] | None = None  # (clip_seconds, step_seconds)
    _window_edges: np.ndarray | None = None  # where each video's sliding windows start

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]] | Index,
        labels: Any = None,
        *,
        classes: Classes | None = None,
        transform: Callable[[LazyClip], Any] | None = None,
        reader: Callable[..., LazyClip] | None = None,
        filesystem: Any = None,
        resolve: bool = True,
        clips_per_video: int = 1,
        clip_frames: int | None = None,
        clip_seconds: float | None = None,
        step_seconds: float | None = None,
        with_index: bool = False,
        skip_bad: bool = False,
    ) -> None:
        check = Arguments(self)
        if not (transform is None or callable(transform)):
            check.refuse("transform", "a pipeline or a function", transform, TypeError)
        if not (reader is None or callable(reader)):
            check.refuse("reader", "a function, such as cache.open", reader, TypeError)
        check_filesystem(check.owner, filesystem)
        self.transform, self.reader = transform, reader
        self.clips_per_video, self.clip_frames, self._timed_windows = windows.checked(
            check, clips_per_video, clip_frames, clip_seconds, step_seconds
        )
        self.with_index = check.flag("with_index", with_index)
        if not isinstance(paths, Index):
            is_local = check.flag("resolve", resolve) and filesystem is None
            paths = index_of_paths(paths, labels, classes, is_local)
        elif resolve is not True:
            raise TypeError("VideoDataset: from_folder finds its own files, so takes no resolve=.")
        self._index, segments = paths._replace(filesystem=filesystem), paths.segments
        skips = check.flag("skip_bad", skip_bad)
        self._skipping = Skipping(np.zeros(self.num_videos, bool)) if skips else None
        if segments and not skips and (is_backwards := np.diff(segments.bounds)[:, 0] <= 0).any():
            raise segments.backwards(int(is_backwards.argmax()))
        if self._timed_windows and step_seconds is not None:
            workers = usable_cores() if items.is_our_reader(reader) else 1
            open_row = partial(items.open_row, self._index, reader)
            lengths = windows.durations(self.num_videos, segments, open_row, workers, skips)
            self._window_edges = windows.sliding_edges(
                lengths, self._timed_windows[0], float(step_seconds)
            )
            if self._skipping:
                self._skipping.flags[np.isnan(lengths)] = True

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
            root: The folder of one split, not the one that holds `train` and `val`. In an archive
                it is written as `"zip://train::videos.zip"`.
            classes: The names of the classes in the order of their labels, a dict between names and
                numbers, or the path of a class file, whose forms `VideoDataset` lists. With None,
                the subfolders are numbered in sorted order, as text, so `10` comes before `2`.
            **options: Passed to `VideoDataset`. They are `transform` (the pipeline), `reader` (what
                opens a path), `filesystem` (where the videos are, if not local), `clips_per_video`
                or `step_seconds` (how many clips each video gives), `clip_frames` or `clip_seconds`
                (how long each is), `with_index` (add the video's number to each item) and
                `skip_bad` (replace videos that cannot be read).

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
        return cls(index_of_folder(_folder(root, True, options), names), **options)

    @classmethod
    def from_list(
        cls,
        file: str | os.PathLike[str],
        root: str | os.PathLike[str] | None = None,
        *,
        classes: Classes | None = None,
        columns: Columns | None = None,
        start: str | int | None = AUTO,
        end: str | int | None = AUTO,
        unit: Unit | None = None,
        resolve: bool = True,
        **options: Unpack[_Options],
    ) -> Self:
        """Make a dataset from a text, CSV or JSONL file that names one video on each line.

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
        - Columns of times, such as `start` and `end`, which make each line a segment of its video.
          If each video comes only once, name them with `start` and `end`.
        - JSONL, with an object on each line. It is read as `VideoDataset.from_records` reads it, so
          the items are dicts. Those of all other lists are `(clip, label)`.
        - The Kinetics columns, `label,youtube_id,time_start,time_end,split`.
        - UCF101's `trainlist01.txt` or `testlist01.txt`, with `classInd.txt` beside it.
        - Charades' CSV files, which give a segment for each action.
        - EPIC-Kitchens' CSV files, with `columns=("video_id", "verb_class")`,
          `start="start_timestamp"` and `end="stop_timestamp"`. Videos are also looked for as
          `P01/videos/P01_01.MP4`.

        Args:
            file: The local path of the list, which is UTF-8 text of up to 1 GiB.
            root: The folder where the list's paths start. The default is the list's own folder, or
                the top of `filesystem`. It may be a URL, or `"zip://::videos.zip"`.
            classes: The names of the classes in the order of their labels, a dict between names and
                numbers, or the path of a class file, whose forms `VideoDataset` lists. With None,
                labels that are numbers stay as they are, and names are numbered in sorted order.
                Give a validation list `classes=train.classes`, in case it lacks a class.
            columns: Which columns hold the (path, label), where the list leaves that unclear. Each
                is a name from the header or a position from 0. The label may be None.
            start: The name or position of the column where each segment starts. `"auto"` finds a
                pair of columns by their names if some video comes again with other times, or if you
                pass `unit`. It finds none if you pass only `columns`. None reads whole videos.
            end: The column where each segment ends. None goes on to the video's end.
            unit: `"seconds"`, `"milliseconds"` or `"frames"`. With None, the columns' names decide.
                `VideoDataset.from_records` says how times are written, and which frames they take.
            resolve: Make paths absolute. With False, `reader` gets each name as it is written,
                after `root` if you give one.
            **options: Passed to `VideoDataset`. They are `transform` (the pipeline), `reader` (what
                opens a path), `filesystem` (where the videos are, if not local), `clips_per_video`
                or `step_seconds` (how many clips each video gives), `clip_frames` or `clip_seconds`
                (how long each is), `with_index` (add the video's number to each item) and
                `skip_bad` (replace videos that cannot be read).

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
            - `a.mp4,1;2` or `a.mp4,0.5`. For several labels or for scores, use
              `VideoDataset.from_records`.
            - HMDB51's `*_test_split1.txt` and the like, whose numbers are splits and not labels.
              Pass one split's paths to `VideoDataset(paths, labels)`.

        Note:
            Other columns, such as `split`, select nothing. If each video comes only once, its times
            may be those at which its file was already cut. So they are not read, with a warning,
            until you pass `start` and `end`, or `start=None`.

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
        path, check = Path(file).expanduser(), Arguments(cls.__name__)
        resolve, unit = check.flag("resolve", resolve), check.one_of("unit", unit, (None, *UNITS))
        if is_jsonl(path):
            fields = Fields._make((*(columns or (AUTO, AUTO)), start, end, unit))
            index = _index_of_rows(path, root, fields, classes, resolve, options)
        else:
            folder = _folder(root, resolve, options, path.parent)
            index = index_of_list(path, folder, classes, columns, (start, end, unit))
        return cls(index, **options)

    @classmethod
    def from_records(
        cls,
        rows: Any,
        *,
        path: Field = AUTO,
        label: Field | None = AUTO,
        start: Field | None = AUTO,
        end: Field | None = AUTO,
        unit: Unit | None = None,
        root: str | os.PathLike[str] | None = None,
        classes: Classes | None = None,
        resolve: bool = True,
        **options: Unpack[_Options],
    ) -> Self:
        """Make a dataset whose items are dicts, from a table with a row for each video or segment.

        An item has the clip under `"video"`, the label under `"label"` if there is one, and the
        row's other columns as they were. A column that a row lacks is None. If the columns hold
        None, or lists of different lengths, batch them with `ca.collate` or a `ClipLoader`.

        `path`, `label`, `start` and `end` are each the name of a column, or a function that takes
        a row and gives the value. A function is called only while the dataset is made.

        Args:
            rows: A list of dicts, a pandas DataFrame, a Hugging Face `Dataset`, or the path of a
                file: JSONL, a JSON list of objects, or CSV with a header. A CSV column of numbers
                gives numbers.
            path: The video's path. Its suffix may be left out. In a Hugging Face table it may be a
                `Video` column, even one that holds the files themselves. `"auto"` finds a column
                with a name such as `path`, `video` or `file_name`.
            label: A number, the name of a class, or a row of numbers. A list of names gives a
                float32 row with a 1 for each of them, as does a list of numbers with `classes`.
                A column `actions` in the form of Charades, `c092 11.9 21.2;c147 0 12.6`, makes a
                segment of each action, and leaves out rows that have none. `"auto"` takes the
                column `label` if there is one. None takes none.
            start: Where the segment starts, counted from 0 at the video's first frame. It may be a
                number, a `timedelta`, or text such as `1.5` or `00:01:02.50`. `"auto"` finds a pair
                of columns with names such as `start` and `end`, or `start_frame` and `stop_frame`,
                and prefers seconds to frames. None reads from the video's start.
            end: Where the segment ends. The frame at that time, or with that number, is left out.
                None, or an empty cell, goes on to the video's end.
            unit: `"seconds"`, `"milliseconds"` or `"frames"`. With None, it is frames if the
                columns' names have `frame`, `idx` or `index` in them, milliseconds if they end in
                `ms`, and otherwise seconds.
            root: The folder where the paths start. The default is the current folder, or the one
                that holds the file of rows, or the top of `filesystem`.
            classes: The names of the classes in the order of their labels, a dict between names and
                numbers, or the path of a class file, whose forms `VideoDataset` lists. With None,
                a `ClassLabel` column gives its own, and other names are numbered in sorted order.
            resolve: Make paths absolute. With False, `reader` gets each name as it is written,
                after `root` if you give one.
            **options: Passed to `VideoDataset`. They are `transform` (the pipeline), `reader` (what
                opens a path), `filesystem` (where the videos are, if not local), `clips_per_video`
                or `step_seconds` (how many clips each video gives), `clip_frames` or `clip_seconds`
                (how long each is), `with_index` (add the video's number to each item) and
                `skip_bad` (replace videos that cannot be read).

        Returns:
            The dataset.

        Raises:
            ValueError: A column is missing, or a row has no path, no label or a bad time. The
                message names the row, counted from 0, or the file's line.

        Note:
            A segment may end up to two seconds after its video, as annotations often do, and then
            ends with the video. If it ends later or starts after the video, reading its item raises
            `ReadError`, which names the row. A segment that does not end after it starts is refused
            at once. `skip_bad` skips both kinds.

        Example:
            >>> rows = [
            ...     {"path": "run.mp4", "start": 0.5, "end": 1.5, "caption": "She sets off."},
            ...     {"path": "run.mp4", "start": 2.0, "end": 4.0, "caption": "She slows down."},
            ... ]
            >>> item = ca.VideoDataset.from_records(rows)[1]
            >>> len(item["video"]), item["caption"]
            (60, 'She slows down.')

            Charades with all of a video's classes as its label:

            >>> rows = [{"id": "run", "actions": "c092 0.5 2.0;c147 1.0 3.5"}]
            >>> def names(row):
            ...     return [action.split()[0] for action in row["actions"].split(";") if action]
            >>> classes = ["c001", "c092", "c147"]
            >>> ca.VideoDataset.from_records(rows, path="id", label=names, classes=classes).labels
            array([[0., 1., 1.]], dtype=float32)
        """
        check = Arguments(cls.__name__)
        fields = Fields(path, label, start, end, check.one_of("unit", unit, (None, *UNITS)))
        rows = Path(rows).expanduser() if isinstance(rows, str | os.PathLike) else rows
        resolve = check.flag("resolve", resolve)
        return cls(_index_of_rows(rows, root, fields, classes, resolve, options), **options)

    @property
    def num_videos(self) -> int:
        """The number of videos, or of segments. Each gives one or more of the dataset's items."""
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

        A path comes once for each of its segments that was skipped, even if the video itself is
        good. In distributed training, each rank keeps its own list.
        """
        return [self.path(video) for video in self._skipping.videos()] if self._skipping else []

    def path(self, video: SupportsIndex) -> str:
        """Look up the path of a video.

        Args:
            video: The video's number from 0, as `with_index=True` gives it. It differs from an
                item's index if a video gives several items.

        Returns:
            The path, URL or name that the dataset opens.
        """
        return self._index.path(_checked_index(video, self.num_videos, "video"))

    def __len__(self) -> int:
        if self._window_edges is not None:
            return int(self._window_edges[-1])
        return self.num_videos * self.clips_per_video

    def __getitem__(self, index: SupportsIndex) -> _Item:
        return self._load(index, lambda item: item)

    def _videos_of(self, items: Any) -> Any:
        if self._window_edges is None:
            return items // self.clips_per_video
        return np.searchsorted(self._window_edges, items, side="right") - 1

    def _load(
        self, index: SupportsIndex, finish: Callable[[_Item], Any], replaces: bool = True
    ) -> Any:
        """`finish(item)`. The loader decodes in `finish`, so `skip_bad` covers decoding too."""
        position = _checked_index(index, len(self), "item")
        video, edges = int(self._videos_of(position)), self._window_edges
        number = position % self.clips_per_video if edges is None else position - int(edges[video])
        if self._skipping is None:
            return self._load_clip(video, number, finish)
        skip = self._skipping.first_good if replaces else self._skipping.only
        return skip(video, lambda chosen: self._load_clip(chosen, number, finish))

    def _load_clip(self, video: int, number: int, finish: Callable[[_Item], Any]) -> Any:
        clip, count = items.open_row(self._index, self.reader, video), self.clips_per_video
        extras: dict[str, float] = {"video_index": video} if self.with_index else {}
        if self.clip_frames is not None:
            clip = windows.by_frames(clip, self.clip_frames, number, count)
        elif self._timed_windows:
            clip = windows.by_seconds(clip, *self._timed_windows, number, count)
            if self.with_index and self._window_edges is not None:
                extras["window_start"] = float(clip._known_times()[0])
        with items.naming_row(self._index, video):
            result = clip if self.transform is None else self.transform(clip)
            item = items.make_item(self._index, video, result, self.labels[video], extras)
            if self.transform is not None and self._index.columns is not None:
                items.check_no_targets(item)
            return finish(item)

    def __repr__(self) -> str:
        videos = counted(self.num_videos, "segment" if self._index.segments else "video")
        clips = f" x {self.clips_per_video} clips" * (self.clips_per_video > 1)
        clips += f", {counted(len(self), 'window')}" * (self._window_edges is not None)
        classes = f", {counted(len(self.classes), 'class', 'classes')}" if self.classes else ""
        return f"<{type(self).__name__} of {videos}{clips}{classes}>"

    def __getstate__(self) -> dict[str, Any]:
        flags = self._skipping.flags if self._skipping else None
        return super().__getstate__() | {"_index": self._index.stored(), "_skipping": flags}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._index, flags = Index.restored(state["_index"]), state["_skipping"]
        self._skipping = None if flags is None else Skipping(flags)


def is_video_dataset(dataset: Any) -> bool:
    """A subclass with a `__getitem__` of its own does not count."""
    return type(dataset).__getitem__ is VideoDataset.__getitem__


def _folder(
    root: str | os.PathLike[str] | None, resolve: bool, options: _Options, default: Path = Path()
) -> Folder:
    check_filesystem("VideoDataset", filesystem := options.get("filesystem"))
    if root is None:
        root = default if resolve and filesystem is None else ""
    return Folder(root, resolve, filesystem)


def _index_of_rows(
    rows: Any,
    root: str | os.PathLike[str] | None,
    fields: Fields,
    classes: Classes | None,
    resolve: bool,
    options: _Options,
) -> Index:
    folder = _folder(root, resolve, options, rows.parent if isinstance(rows, Path) else Path())
    return index_of_records(rows, fields, folder, classes)


def _checked_index(index: SupportsIndex, length: int, what: str) -> int:
    if not -length <= (position := operator.index(index)) < length:
        raise IndexError(f"VideoDataset: there is no {what} {position} among {length:,}.")
    return position % length
