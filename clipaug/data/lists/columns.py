"""Finding the path and label of each entry of a list, and the names of the classes."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from clipaug.data.index import VIDEO_SUFFIXES, clips_under
from clipaug.data.lists.text import (
    MOST_TITLE_LINES,
    SEPARATORS,
    SPACES,
    VIDEO_SUFFIX,
    ListFile,
    Row,
    most_common,
    on_disk,
    quoted,
    separator_of,
    split_spaced,
    whole_number,
    without_titles,
)
from clipaug.plan.text import counted

Classes = Sequence[str] | Mapping[Any, Any] | str | os.PathLike[str]
Columns = tuple[str | int, str | int | None]

# Kinetics lists give a YouTube id and two times in place of a path.
_KINETICS_ID = "youtubeid"
_KINETICS_TIMES = ("timestart", "timeend")

# Column names, in lower case and without punctuation. If a header has several, the first here wins.
_PATH_NAMES = (
    *("path", "filepath", "videopath", "clippath", "filename", "file", "videofile", "framedir"),
    *("video", "videoname", "clip", "clipname", "folder", _KINETICS_ID, "videoid", "clipid"),
)
_LABEL_NAMES = (
    *("label", "labelid", "labelindex", "classid", "classindex", "target"),
    *("class", "classname", "labelname", "category", "action", "tag"),
)
_OTHER_NAMES = (
    *("", "index", "split", "numframes", "totalframes", "frames", "duration", "fps", "iscc"),
    *_KINETICS_TIMES,
)
_START_NAMES = {"start", "starttime", "startsec", "startframe", "starttimestamp", "timestart"}
_KNOWN_NAMES = {*_PATH_NAMES, *_LABEL_NAMES, *_OTHER_NAMES}

_CLASS_FILE_HEADERS = ("name", "names", "label", "labels", "class", "classes", "class_name")
_PROBED_PATHS = 20


class Entry(NamedTuple):
    number: int  # of its line
    path: str
    label: str | None


def read_entries(file: ListFile, root: Path, columns: Columns | None) -> list[Entry]:
    separator = separator_of(file.lines, root)
    header, rows = _header_and_rows(file, root, separator, columns)
    if not rows:
        file.refuse(
            file.lines[-1].number, "a header with nothing below. Add a line for each video."
        )
    _check_widths(file, header, rows, separator)
    names = [_column_name(cell) for cell in header.cells] if header else []
    if columns:
        path_column, label_column = (
            _column_position(file, column, header or rows[0], names) for column in columns
        )
    else:
        path_column, label_column = (
            _columns_by_header(file, header, names) if header else _columns_by_position(file, rows)
        )
    assert path_column is not None
    paths = [_cell(file, row, path_column, "path").replace("\\", "/") for row in rows]
    if _column_name(paths[-1]) in ("total", "grandtotal") and not on_disk(root, paths[-1]):
        file.refuse(rows[-1].number, f"{paths[-1]!r} is a sum, not a video. Remove the line.")
    if names[path_column : path_column + 1] == [_KINETICS_ID]:
        paths = _find_kinetics_videos(file, root, paths, names, rows)
    else:
        paths = _add_video_suffixes(root, paths)
    if columns is None and _START_NAMES.intersection(names):
        _refuse_segments(file, rows, paths)
    return [
        Entry(row.number, path, _label(file, row, label_column))
        for row, path in zip(rows, paths, strict=True)
    ]


def _header_and_rows(
    file: ListFile, root: Path, separator: str, columns: Columns | None
) -> tuple[Row | None, list[Row]]:
    header, lines = None, file.lines
    for position, line in enumerate(file.lines[: MOST_TITLE_LINES + 1]):
        if VIDEO_SUFFIX.search(line.text):
            break
        cells = line.text.split() if separator == SPACES else line.text.split(separator)
        if _is_header([_column_name(cell) for cell in cells], separator, columns):
            # Lists that were joined repeat their header.
            lines = [other for other in file.lines[position + 1 :] if other.text != line.text]
            spaced = separator == SPACES
            header = Row(line.number, cells) if spaced else file.split([line], separator)[0]
    if header is None:
        lines = list(without_titles(lines, root))
    if separator != SPACES:
        return header, file.split(lines, separator)
    if header and _column_name(header.cells[0]) in {*_LABEL_NAMES, *_OTHER_NAMES}:
        cuts = len(header.cells) - 1
        return header, [Row(line.number, line.text.split(None, cuts)) for line in lines]
    return header, split_spaced(file, lines, root, header)


def _is_header(names: list[str], separator: str, columns: Columns | None) -> bool:
    if columns and isinstance(columns[0], str):
        return _column_name(columns[0]) in names
    if separator == SPACES:  # stricter, so that a title such as "Video list" is no header
        return _KNOWN_NAMES.issuperset(names) and not set(names).isdisjoint(_PATH_NAMES)
    has_label = not set(names).isdisjoint(_LABEL_NAMES if len(names) > 2 else ["label"])
    has_path = not set(names).isdisjoint(_PATH_NAMES)
    return (has_path or (has_label and len(names) > 1)) and not any(map(str.isdigit, names))


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _check_widths(file: ListFile, header: Row | None, rows: Sequence[Row], separator: str) -> None:
    width = len(header.cells) if header else most_common(len(row.cells) for row in rows)
    for row in rows:
        # Under a header, the last cells may be empty.
        if len(row.cells) > width or (len(row.cells) < width and not header):
            fix = "Give every line the same columns"
            if len(row.cells) > width and separator != SPACES:
                fix += f", and put quotes around a cell with {separator!r} in it"
            file.refuse(
                row.number,
                f"found {counted(len(row.cells), 'column')} in "
                f"{quoted(separator.join(row.cells))}, "
                f"but {'the header has' if header else 'other lines have'} {width}. {fix}.",
            )


def _column_position(
    file: ListFile, column: str | int | None, first: Row, names: list[str]
) -> int | None:
    if column is None or (isinstance(column, int) and 0 <= column < len(first.cells)):
        return column
    if isinstance(column, int) or _column_name(column) not in names:
        file.refuse(
            first.number,
            f"there is no column {column!r} in {quoted(', '.join(first.cells))}. Pass names from "
            "the header, or positions from 0.",
        )
    if names.count(_column_name(column)) > 1:
        file.refuse(first.number, f"two columns are named {column!r}. Rename one of them.")
    return names.index(_column_name(column))


def _columns_by_header(
    file: ListFile, header: Row, names: list[str]
) -> tuple[int | None, int | None]:
    path, label = (
        next((name for name in known if name in names), None)
        for known in (_PATH_NAMES, _LABEL_NAMES)
    )
    if path is None and len(names) == 2:
        path = next((name for name in names if name != label), None)
    if path is None or (label is None and not _KNOWN_NAMES.issuperset(names)):
        file.refuse(
            header.number,
            f"cannot tell which of {quoted(', '.join(header.cells))} is the "
            f"{'label' if path else 'path'}. Name the columns path and label, or pass "
            "columns=(path, label), with None if there is no label.",
        )
    return _column_position(file, path, header, names), _column_position(file, label, header, names)


def _columns_by_position(file: ListFile, rows: Sequence[Row]) -> tuple[int, int | None]:
    first = rows[0].cells
    used = [column for column in range(len(first)) if any(row.cells[column] for row in rows)]
    videos = [column for column in used if VIDEO_SUFFIX.search(first[column])]
    path = (videos or used)[0]
    others = [column for column in used if column != path]
    if len(others) < 2 and len(videos) < 2:
        return path, others[0] if others else None
    if len(others) == 2 and not videos and whole_number(first[others[0]]) is not None:
        return path, others[1]  # a frame folder, its length and its label
    file.refuse(
        rows[0].number,
        f"cannot tell which column of {quoted(', '.join(first))} is the label. Add a header, or "
        f"pass the positions of the path and the label, such as columns=({path}, {others[-1]}).",
    )


def _cell(file: ListFile, row: Row, position: int, what: str) -> str:
    cell = row.cells[position] if position < len(row.cells) else ""
    if not cell:
        file.refuse(row.number, f"the {what} is missing. Fill it in, or remove the line.")
    if "\n" in cell:
        file.refuse(row.number, f"the {what} runs on into the next line. Close its quote.")
    return cell


def _label(file: ListFile, row: Row, column: int | None) -> str | None:
    return None if column is None else _collapse_spaces(_cell(file, row, column, "label"))


def _collapse_spaces(name: str) -> str:
    """Turns each run of whitespace into one space, so that names that look equal are equal."""
    return " ".join(name.split())


def _refuse_segments(file: ListFile, rows: Sequence[Row], paths: Sequence[str]) -> None:
    """Refuses lists of segments of videos, whose labels would be given to whole videos."""
    first: dict[str, Row] = {}
    for row, path in zip(rows, paths, strict=True):
        if first.setdefault(path, row).cells != row.cells:
            file.refuse(
                row.number,
                f"{quoted(path)} is also on line {first[path].number}, so these look like parts of "
                "it, and a list reads whole videos. Cut the parts into files, or pass "
                "columns=(path, label) to ignore the times.",
            )


def _add_video_suffixes(root: Path, paths: list[str]) -> list[str]:
    """Completes paths that are listed without a suffix, from the files on disk.

    A path that matches no video is left as it is, and fails when it is read.
    """
    probed = paths[:: max(len(paths) // _PROBED_PATHS, 1)]
    if any(path.lower().endswith(VIDEO_SUFFIXES) or on_disk(root, path) for path in probed):
        return paths

    @functools.cache
    def suffixes_in(folder: str) -> dict[str, str]:
        names = sorted(os.listdir(root / folder)) if os.path.isdir(root / folder) else []
        parts = map(os.path.splitext, names)
        return {stem: suffix for stem, suffix in parts if suffix.lower() in VIDEO_SUFFIXES}

    return [
        path + suffixes_in(os.path.dirname(path)).get(os.path.basename(path), "") for path in paths
    ]


def _find_kinetics_videos(
    file: ListFile, root: Path, ids: Sequence[str], names: list[str], rows: Sequence[Row]
) -> list[str]:
    """The path of each row's clip, at any depth under `root`. A missing one fails when read."""
    times = [names.index(name) for name in _KINETICS_TIMES if name in names]
    stems = [
        "_".join([video, *(_padded_seconds(file, row, position) for position in times)])
        for video, row in zip(ids, rows, strict=True)
    ]
    path_by_stem: dict[str, str] = {}
    for path in clips_under(str(root)) if root.is_dir() else ():
        path_by_stem.setdefault(_stem(path), path)
    paths = [
        path_by_stem.get(stem) or path_by_stem.get(video)
        for stem, video in zip(stems, ids, strict=True)
    ]
    if not any(paths):
        file.refuse(
            rows[0].number,
            f"there is no video named {quoted(stems[0])} or {quoted(ids[0])} under {root}, nor any "
            "other of this list. Give the folder that holds them as the root.",
        )
    return [path or f"{stem}.mp4" for path, stem in zip(paths, stems, strict=True)]


def _padded_seconds(file: ListFile, row: Row, position: int) -> str:
    cell = "".join(row.cells[position : position + 1])
    if (seconds := whole_number(cell)) is None:
        file.refuse(row.number, f"the time {quoted(cell)} is not in whole seconds. Correct it.")
    return f"{seconds:06d}"


def _stem(path: str) -> str:
    name = os.path.basename(path)
    return os.path.splitext(name)[0] if name.lower().endswith(VIDEO_SUFFIXES) else name


def read_classes(classes: Classes) -> dict[int, str]:
    """Maps the number that lists use for each class to its name, in the order of the labels."""
    if isinstance(classes, str | os.PathLike):
        return _classes_from_file(ListFile(Path(classes).expanduser()))
    if isinstance(classes, set | frozenset):
        raise TypeError("classes cannot be a set, whose order changes from run to run. Sort it.")
    if isinstance(classes, Mapping):
        return _classes_from_mapping(classes)
    names = list(classes)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"classes must be a file or distinct names, got {quoted(str(names))}.")
    return dict(enumerate(map(str, names)))


def class_names(classes: Classes | None) -> list[str] | None:
    return None if classes is None else list(read_classes(classes).values())


def _classes_from_mapping(classes: Mapping[Any, Any]) -> dict[int, str]:
    """Accepts names to numbers, or numbers to names. Numbers may be text, as in JSON keys."""
    for names, numbers in ((classes.keys(), classes.values()), (classes.values(), classes.keys())):
        found = {
            number: str(name)
            for name, written in zip(names, numbers, strict=True)
            if isinstance(name, str) and (number := whole_number(str(written))) is not None
        }
        if len(set(found.values())) == len(classes):
            return dict(sorted(found.items()))
    raise ValueError(
        f"classes must give each name a number of its own, got {quoted(str(classes))}."
    )


def _classes_from_file(file: ListFile) -> dict[int, str]:
    classes: dict[int, str] = {}
    seen: set[str] = set()
    for line, number, name in _numbered_classes(file) or _plain_classes(file):
        if number in classes or name in seen:
            file.refuse(line, f"the class {quoted(name)} or its number comes twice. List it once.")
        classes[number] = name
        seen.add(name)
    return dict(sorted(classes.items()))


def _plain_classes(file: ListFile) -> list[tuple[int, int, str]]:
    """(line, number, name) for a file with one name on each line."""
    lines = file.lines[file.lines[0].text.strip('" ').lower() in _CLASS_FILE_HEADERS :]
    return [
        (line.number, number, _collapse_spaces(line.text).strip('"'))
        for number, line in enumerate(lines)
    ]


def _candidate_tables(file: ListFile) -> list[list[Row]]:
    """The file's rows under each plausible way of splitting its lines."""
    used = [
        separator for separator in SEPARATORS if separator in file.lines[len(file.lines) // 2].text
    ]
    return [
        *(file.split(file.lines, separator) for separator in used),
        [Row(line.number, line.text.split(None, 1)) for line in file.lines],
        [Row(line.number, line.text.rsplit(None, 1)) for line in file.lines],
    ]


def _numbered_classes(file: ListFile) -> list[tuple[int, int, str]] | None:
    """(line, number, name) for a file like UCF101's classInd.txt, or None for any other."""
    for rows in _candidate_tables(file):
        columns = [_number_and_name(row.cells) for row in rows]
        body = columns[len(rows) // 3 :]
        usual = most_common(body) if body else None
        if usual is None or body.count(usual) <= len(body) / 2:
            continue
        classes = []
        first = columns.index(usual)  # titles and a header come before it
        for row, row_columns in zip(rows[first:], columns[first:], strict=True):
            if row_columns != usual:
                file.refuse(row.number, "expected a number and a name, as on other lines.")
            number, name = (row.cells[column] for column in usual)
            classes.append(
                (row.number, whole_number(number) or 0, _collapse_spaces(name).strip('"'))
            )
        return classes
    return None


def _number_and_name(cells: list[str]) -> tuple[int, int] | None:
    """The positions of a class's number and of its name, if the row has both."""
    numbers = [column for column, cell in enumerate(cells) if whole_number(cell) is not None]
    names = [column for column, cell in enumerate(cells) if cell and column not in numbers[:1]]
    words = [column for column in names if column not in numbers]
    return (numbers[0], (words or names)[0]) if numbers and names else None
