"""Building a dataset's index from a list file.

`table` splits a list into rows, and `classes` reads class files. `named_rows` reads rows as dicts,
for `from_records`. This module finds the path, the label and the times in each row. Whatever could
be read in two ways is refused, with its line and the fix.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
import warnings
from array import array
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from clipaug.data import segments
from clipaug.data.index import SPLIT_NAMES, Folder, Index, clips_under, is_folder, make_index
from clipaug.data.lists import table
from clipaug.data.lists.classes import Classes, labels_by_text, read_classes
from clipaug.data.lists.table import ListFile, Table, column_name, quoted, whole_number
from clipaug.data.segments import AUTO, SegmentReader, TimeColumns, Unit, timed_labels
from clipaug.io.paths import joined

Columns = tuple[str | int, str | int | None]
#: What a caller says of the columns of times: (start, end, unit).
Times = tuple[str | int | None, str | int | None, Unit | None]

_UCF_LIST = re.compile(r"(train|test)list\d+\.txt")
_HMDB_LIST = re.compile(r".+_test_split[123]\.txt")
_SEVERAL_NUMBERS = re.compile(r"[\[(]?\d[\d\s.,;|]*[\])]?")


def index_of_list(
    path: Path, folder: Folder, classes: Classes | None, columns: Columns | None, times: Times
) -> Index:
    match columns:
        case None | [str() | int(), str() | int() | None]:
            pass
        case _:
            raise TypeError(f"columns must be (path, label), as names or positions: {columns!r}.")
    ucf_classes = path.parent / "classInd.txt"
    if classes is None and _UCF_LIST.fullmatch(path.name) and ucf_classes.exists():
        classes = ucf_classes
    listing = _Listing(path, folder, columns)
    label_at, time_at = listing.label_column(), listing.time_columns(*times)
    if time_at is None and times[0] == AUTO:
        listing.check_times()
    spans = SegmentReader(f"{path}, line", time_at.unit if time_at else "seconds")
    # Each distinct label is kept once, with its code and its first line, and a row holds the code.
    written: dict[str, tuple[int, int]] = {}
    codes = array("i")

    def paths() -> Iterator[str]:
        for number, video, label, span in listing.items(label_at, time_at):
            if label_at is None and classes is not None:
                label = os.path.basename(os.path.dirname(video))  # as in UCF101's test lists
            codes.append(written.setdefault(label, (len(written), number))[0])
            if span:
                spans.add(number, *span)
            yield video

    index = make_index(folder.root, paths(), None, None)
    if not codes:
        listing.refuse(listing.line, "no row has an action. Pass columns=('id', None).")
    index = index._replace(segments=spans.segments())
    lines = {label: number for label, (_, number) in written.items()}
    if _HMDB_LIST.fullmatch(path.name) and lines.keys() <= set("012") and not columns:
        listing.refuse(
            listing.line,
            "in HMDB51's lists the number is a split (1 to train, 2 to test), not a label. Pass "
            "one split's paths to VideoDataset(paths, labels), or columns=(0, 1) if it is a label.",
        )
    known = None if classes is None else read_classes(classes, lines)
    if label_at is not None or (known and not lines.keys().isdisjoint(known.values())):
        if known is None:
            known = listing.own_classes(lines, np.bincount(codes).tolist())
        numbers: Mapping[str, int | None] = {label: whole_number(label) for label in lines}
        if known is not None:
            numbers = labels_by_text(known, () if label_at is None else lines)
        if unknown := [label for label in lines if label not in numbers]:
            listing.refuse(
                lines[unknown[0]],
                f"{quoted(unknown[0])} is neither the name nor the number of one of the "
                f"{len(known or ())} classes. Correct it, or add it to the classes.",
            )
        index.labels[:] = np.array([numbers[label] for label in lines])[np.asarray(codes)]
    return index._replace(classes=None if known is None else list(known.values()))


def paths_of_list(path: Path, root: Path | None, column: str | int | None) -> list[str]:
    root = root or path.parent
    listing = _Listing(path, Folder(root), None if column is None else (column, None))
    return [joined(str(root), video) for _, video, _ in listing.entries()]


class _Listing(Table):
    """A list file, and what its columns mean."""

    def __init__(self, path: Path, folder: Folder, columns: Columns | None) -> None:
        super().__init__(ListFile(path), folder, columns or ())
        self.refuse = self.file.refuse
        self.line, cells = (self.start, self.header) if self.header else self.head[0]
        self.shown = quoted(", ".join(cells))
        self.used = [at for at in range(len(cells)) if any(row[at] for _, row in self.head)]
        self.videos = [at for at in self.used if table.VIDEO_SUFFIX.search(cells[at])]
        self.is_charades = table.is_charades(self.names)
        self.path_at = self._position(columns[0] if columns else self._path_column())
        self.time_like = [
            at for at in self.used if self.names and table.TIME_NAME.fullmatch(self.names[at])
        ]
        self.is_kinetics = folder.can_list and self.names[self.path_at :][:1] == [table.KINETICS_ID]

    def _position(self, column: str | int) -> int:
        if isinstance(column, int) and 0 <= column < self.width:
            return column
        if isinstance(column, int) or column_name(column) not in self.names:
            advice = "Pass names from the header, or positions from 0."
            self.refuse(self.line, f"there is no column {column!r} in {self.shown}. {advice}")
        if self.names.count(column_name(column)) > 1:
            self.refuse(self.line, f"two columns are named {column!r}. Rename one of them.")
        return self.names.index(column_name(column))

    def _unclear(self, what: str) -> NoReturn:
        self.refuse(
            self.line,
            f"cannot tell which column of {self.shown} is the {what}. Name the columns path and "
            "label in a header, or pass columns=(path, label): names, or positions from 0, with "
            "None for no label. Times are then read only if you pass start= and end=. To keep all "
            "the columns, such as captions, use VideoDataset.from_records.",
        )

    def _path_column(self) -> str | int:
        if not self.names:
            return self._unclear("path") if self.videos[1:] else (self.videos or self.used)[0]
        if self.is_charades:
            return "id"
        paths = [name for name in table.PATH_NAMES if name in self.names]
        others = [at for at, name in enumerate(self.names) if name not in table.LABEL_NAMES]
        if not paths and not (len(self.names) == 2 and others):
            self._unclear("path")
        return paths[0] if paths else others[0]

    def label_column(self) -> int | None:
        if self.columns:
            return None if self.columns[1] is None else self._position(self.columns[1])
        rows = [cells for _, cells in self.head]
        if self.is_charades:
            return self._position("actions")
        if self.names:
            found = [self._position(name) for name in table.LABEL_NAMES if name in self.names]
            # Several will do if they sort the rows alike, as a class's id and its name do.
            groups = {len({row[at] for row in rows}) for at in found}
            groups.add(len({tuple(row[at] for at in found) for row in rows}))
            if found and ("label" in self.names or len(groups) == 1):
                return found[0]
            if not found and all(
                n in table.KNOWN_NAMES or table.TIME_NAME.fullmatch(n) for n in self.names
            ):
                return None
            self._unclear("label")
        others = [at for at in self.used if at != self.path_at]
        if len(others) == 2 and not self.videos and whole_number(rows[0][others[0]]) is not None:
            del others[0]  # a frame folder's length
        if others[1:]:
            self._unclear("label")
        return others[0] if others else None

    def time_columns(
        self, start: str | int | None, end: str | int | None, unit: Unit | None
    ) -> TimeColumns | None:
        is_asked = not {start, end} <= {AUTO, None} or unit is not None
        if not is_asked and (self.columns or start is None or not self.time_like):
            return None
        given = [at if at is None or at == AUTO else self._position(at) for at in (start, end)]
        try:
            found = segments.time_columns(self.names, given[0], given[1], unit)
        except ValueError as error:
            if is_asked:
                self.refuse(self.line, str(error))
            return None
        cells = [row[at] for _, row in self.head for at in found[:2] if isinstance(at, int)]
        # Columns that only sound like times may hold dates.
        are_times = any(segments.is_time(cell, found.unit) for cell in cells)
        # With one span for each video, they may be the times at which its file was cut.
        return found if is_asked or (are_times and self.second_span(self.time_like)) else None

    def items(
        self, label_at: int | None, time_at: TimeColumns | None
    ) -> Iterator[tuple[int, str, str, Sequence[str]]]:
        """The line, the video's path, the label, and the start and end if any, of each item."""
        is_actions = label_at is not None and self.names[label_at:][:1] == ["actions"]
        has_timed_labels = self.is_charades and is_actions and not time_at
        for number, video, cells in self.entries():
            label = "" if label_at is None else " ".join(cells[label_at].split())
            if not has_timed_labels:
                if label_at is not None:
                    self.cell(number, cells[label_at], "label")
                span = zip(time_at[:2] if time_at else (), ("0", ""), strict=False)
                yield number, video, label, [none if at is None else cells[at] for at, none in span]
            elif actions := timed_labels(label):
                yield from ((number, video, name, span) for name, *span in actions)
            elif label:
                self.refuse(number, f"{quoted(label)} is not 'name start end'. Correct it.")

    def cell(self, number: int, cell: str, what: str) -> str:
        if not cell:
            self.refuse(number, f"the {what} is missing. Fill it in, or remove the line.")
        if "\n" in cell:
            self.refuse(number, f"the {what} runs on into the next line. Close its quote.")
        return cell

    def entries(self) -> Iterator[tuple[int, str, list[str]]]:
        """The line, the video's path and the cells of each row."""
        probed = [cells[self.path_at] for _, cells in self.head]
        are_bare = not any(table.VIDEO_SUFFIX.search(p) or self.folder.exists(p) for p in probed)
        is_epic = are_bare and table.EPIC_NAMES.issubset(self.names)
        for number, cells in self.rows():
            path = self.cell(number, cells[self.path_at], "path")
            path = path.replace("\\", "/") if self.folder.can_list else path
            if is_epic and not self.folder.suffixes(path):
                nested = f"{cells[self.names.index('participantid')]}/videos/{path}"
                path = nested if self.folder.suffixes(nested) else path
            if self.is_kinetics:
                stem = self._kinetics_stem(number, cells)
                path = self._clips.get(stem) or self._clips.get(path) or f"{stem}.mp4"
            elif are_bare and (suffixes := self.folder.suffixes(path)):
                if suffixes[1:]:
                    choices = " or ".join(path + suffix for suffix in suffixes)
                    self.refuse(number, f"this may be {choices}. Write the suffix in the list.")
                path += suffixes[0]
            yield number, path, cells
        if column_name(path) in ("total", "grandtotal") and not self.folder.has(path):
            self.refuse(number, f"{path!r} is a sum, not a video. Remove the line.")

    def _kinetics_stem(self, number: int, cells: list[str]) -> str:
        parts = [cells[self.path_at]]
        for time in (cells[self.names.index(n)] for n in table.KINETICS_TIMES if n in self.names):
            if (seconds := whole_number(time)) is None:
                self.refuse(number, f"the time {quoted(time)} is not in whole seconds. Correct it.")
            parts.append(f"{seconds:06d}")
        return "_".join(parts)

    @functools.cached_property
    def _clips(self) -> dict[str, str]:
        """Kinetics clips at any depth under the root, by their names without a suffix."""
        root, filesystem, clips = self.folder.root, self.folder.filesystem, {}
        found = list(clips_under(root, filesystem)) if is_folder(root, filesystem) else []
        for path in reversed(found):
            clips[table.VIDEO_SUFFIX.sub("", os.path.basename(path))] = path
        stems = ((self._kinetics_stem(*row), row[1][self.path_at]) for row in self.rows())
        if clips.keys().isdisjoint(itertools.chain.from_iterable(stems)):
            self.refuse(
                self.head[0][0],
                f"there is no video named {quoted(self._kinetics_stem(*self.head[0]))}, or "
                f"by its id alone, under {root}, nor any other of this list. Check root=.",
            )
        return clips

    def second_span(self, times: Sequence[int]) -> tuple[int, str] | None:
        """The line and the path where a video first comes again with other `times`."""
        hashes = array("q")
        for _, path, cells in self.entries():
            hashes.extend((hash(path), hash(tuple(cells[at] for at in times))))
        videos, spans = np.asarray(hashes).reshape(-1, 2).T
        order = np.argsort(videos, kind="stable")
        repeats = order[1:][(np.diff(videos[order]) == 0) & (np.diff(spans[order]) != 0)]
        if not len(repeats):
            return None
        return next(itertools.islice(self.entries(), int(repeats.min()), None))[:2]

    def check_times(self) -> None:
        """Refuses or warns of times that are not read."""
        chosen = [self._position(column) for column in self.columns if column is not None]
        if not (times := [at for at in self.time_like if at not in chosen]):
            return
        cause = (
            f"the times ({', '.join(self.header[at] for at in times)}) are not read. To read "
            "segments, name their columns with start= and end=. If the videos are cut already, "
            "pass start=None."
        )
        ids = (cells[self.path_at] for _, cells in self.head)
        is_cut = self.is_kinetics and self._clips.keys().isdisjoint(ids)  # named by their times
        if repeat := self.second_span(times):
            cause = f"{quoted(repeat[1])} comes again with other times, and {cause}"
            if not self.columns:
                self.refuse(repeat[0], cause)
            warnings.warn(f"{self.file.path}, line {repeat[0]}: {cause}", stacklevel=4)
        elif not self.columns and not is_cut:
            warnings.warn(f"{self.file.path}, line {self.line}: {cause}", stacklevel=4)

    def own_classes(self, lines: dict[str, int], counts: list[int]) -> dict[int, str] | None:
        """The sorted names of the classes, or None if the labels are whole numbers.

        `lines` has the first line of each label, and `counts` how many rows have it.
        """
        if not (self.columns or self.names) and SPLIT_NAMES.issuperset(map(str.lower, lines)):
            self._unclear("label, since the last holds only names of splits")
        numeric = [bool(table.NUMERIC.fullmatch(t) or _SEVERAL_NUMBERS.fullmatch(t)) for t in lines]
        are_numbers = 2 * sum(itertools.compress(counts, numeric)) >= sum(counts)
        for (label, number), is_numeric in zip(lines.items(), numeric, strict=True):
            is_whole = whole_number(label) is not None
            if is_whole != are_numbers or (is_numeric and not is_whole):
                fault = "a number among names" if is_whole else "not a whole number"
                self.refuse(
                    number,
                    f"the label {quoted(label)} is {fault}. Correct it, or pass all names as "
                    "classes=. Scores and several labels go in VideoDataset.from_records.",
                )
        return None if are_numbers else dict(enumerate(sorted(lines)))
