"""Finding each entry's path and label: by the header, by position, or as the user says."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clipaug.data.lists import kinetics, shape
from clipaug.data.lists.bare_names import with_suffixes
from clipaug.data.lists.classes import tidy
from clipaug.data.lists.spaced import split_spaced
from clipaug.data.lists.text import VIDEO_SUFFIX, ListFile, Row, commonest, shown, whole_number
from clipaug.plan.wording import counted

Columns = tuple[str | int, str | int | None]

# Without case or punctuation. Of several in one header, the earliest here is taken.
_PATH_NAMES = (
    *("path", "filepath", "videopath", "clippath", "filename", "file", "videofile", "framedir"),
    *("video", "videoname", "clip", "clipname", "folder", kinetics.ID_COLUMN, "videoid", "clipid"),
)
_LABEL_NAMES = (
    *("label", "labelid", "labelindex", "classid", "classindex", "target"),
    *("class", "classname", "labelname", "category", "action", "tag"),
)
_OTHER_NAMES = (
    *("", "index", "split", "numframes", "totalframes", "frames", "duration", "fps", "iscc"),
    *kinetics.TIME_COLUMNS,
)
_START_NAMES = {"start", "starttime", "startsec", "startframe", "starttimestamp", "timestart"}
_NAMES = {*_PATH_NAMES, *_LABEL_NAMES, *_OTHER_NAMES}


class Entry(NamedTuple):
    number: int  # of its line
    path: str
    label: str | None


def _name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def read_entries(file: ListFile, root: Path, columns: Columns | None) -> list[Entry]:
    separator = shape.separator_of(file.lines, root)
    header, rows = _header_and_rows(file, root, separator, columns)
    if not rows:
        file.refuse(
            file.lines[-1].number, "a header with nothing below. Add a line for each video."
        )
    _check_widths(file, header, rows, separator)
    names = [_name(cell) for cell in header.cells] if header else []
    if columns:
        path, label = (_position(file, column, header or rows[0], names) for column in columns)
    else:
        path, label = _by_header(file, header, names) if header else _by_position(file, rows)
    assert path is not None
    paths = [_cell(file, row, path, "path").replace("\\", "/") for row in rows]
    if _name(paths[-1]) in ("total", "grandtotal") and not shape.on_disk(root, paths[-1]):
        file.refuse(rows[-1].number, f"{paths[-1]!r} is a sum, not a video. Remove the line.")
    if names[path : path + 1] == [kinetics.ID_COLUMN]:
        paths = kinetics.find_videos(file, root, paths, names, rows)
    else:
        paths = with_suffixes(root, paths)
    if columns is None and _START_NAMES.intersection(names):
        _refuse_spans(file, rows, paths)
    return [
        Entry(row.number, own, None if label is None else tidy(_cell(file, row, label, "label")))
        for row, own in zip(rows, paths, strict=True)
    ]


def _refuse_spans(file: ListFile, rows: Sequence[Row], paths: Sequence[str]) -> None:
    """Each part's label would go to the whole video."""
    first: dict[str, Row] = {}
    for row, path in zip(rows, paths, strict=True):
        if first.setdefault(path, row).cells != row.cells:
            file.refuse(
                row.number,
                f"{shown(path)} is also on line {first[path].number}, so these look like parts of "
                "it, and a list reads whole videos. Cut the parts into files, or pass "
                "columns=(path, label) to ignore the times.",
            )


def _header_and_rows(
    file: ListFile, root: Path, separator: str, columns: Columns | None
) -> tuple[Row | None, list[Row]]:
    header, lines = None, file.lines
    for at, line in enumerate(file.lines[: shape.MOST_TITLE_LINES + 1]):
        if VIDEO_SUFFIX.search(line.text):
            break
        cells = line.text.split() if separator == shape.SPACES else line.text.split(separator)
        if _is_header([_name(cell) for cell in cells], separator, columns):
            # Lists that were joined repeat their header.
            lines = [other for other in file.lines[at + 1 :] if other.text != line.text]
            spaced = separator == shape.SPACES
            header = Row(line.number, cells) if spaced else file.split([line], separator)[0]
    if header is None:
        lines = list(shape.without_titles(lines, root))
    if separator != shape.SPACES:
        return header, file.split(lines, separator)
    if header and _name(header.cells[0]) in {*_LABEL_NAMES, *_OTHER_NAMES}:
        cuts = len(header.cells) - 1
        return header, [Row(line.number, line.text.split(None, cuts)) for line in lines]
    return header, split_spaced(file, lines, root, header)


def _is_header(names: list[str], separator: str, columns: Columns | None) -> bool:
    if columns and isinstance(columns[0], str):
        return _name(columns[0]) in names
    if separator == shape.SPACES:  # or "Video list" would be one
        return _NAMES.issuperset(names) and not set(names).isdisjoint(_PATH_NAMES)
    has_label = not set(names).isdisjoint(_LABEL_NAMES if len(names) > 2 else ["label"])
    has_path = not set(names).isdisjoint(_PATH_NAMES)
    return (has_path or (has_label and len(names) > 1)) and not any(map(str.isdigit, names))


def _check_widths(file: ListFile, header: Row | None, rows: Sequence[Row], separator: str) -> None:
    width = len(header.cells) if header else commonest(len(row.cells) for row in rows)
    for row in rows:
        # Under a header, the last cells may be empty.
        if len(row.cells) > width or (len(row.cells) < width and not header):
            fix = "Give every line the same columns"
            if len(row.cells) > width and separator != shape.SPACES:
                fix += f", and put quotes around a cell with {separator!r} in it"
            file.refuse(
                row.number,
                f"found {counted(len(row.cells), 'column')} in {shown(separator.join(row.cells))}, "
                f"but {'the header has' if header else 'other lines have'} {width}. {fix}.",
            )


def _position(file: ListFile, column: str | int | None, first: Row, names: list[str]) -> int | None:
    if column is None or (isinstance(column, int) and 0 <= column < len(first.cells)):
        return column
    if isinstance(column, int) or _name(column) not in names:
        file.refuse(
            first.number,
            f"there is no column {column!r} in {shown(', '.join(first.cells))}. Pass names from "
            "the header, or positions from 0.",
        )
    if names.count(_name(column)) > 1:
        file.refuse(first.number, f"two columns are named {column!r}. Rename one of them.")
    return names.index(_name(column))


def _by_header(file: ListFile, header: Row, names: list[str]) -> tuple[int | None, int | None]:
    path, label = (
        next((name for name in known if name in names), None)
        for known in (_PATH_NAMES, _LABEL_NAMES)
    )
    if path is None and len(names) == 2:
        path = next((name for name in names if name != label), None)
    if path is None or (label is None and not _NAMES.issuperset(names)):
        file.refuse(
            header.number,
            f"cannot tell which of {shown(', '.join(header.cells))} is the "
            f"{'label' if path else 'path'}. Name the columns path and label, or pass "
            "columns=(path, label), with None if there is no label.",
        )
    return _position(file, path, header, names), _position(file, label, header, names)


def _by_position(file: ListFile, rows: Sequence[Row]) -> tuple[int, int | None]:
    first = rows[0].cells
    used = [at for at in range(len(first)) if any(row.cells[at] for row in rows)]
    videos = [at for at in used if VIDEO_SUFFIX.search(first[at])]
    path = (videos or used)[0]
    others = [at for at in used if at != path]
    if len(others) < 2 and len(videos) < 2:
        return path, others[0] if others else None
    if len(others) == 2 and not videos and whole_number(first[others[0]]) is not None:
        return path, others[1]  # a frame folder, its length and its label
    file.refuse(
        rows[0].number,
        f"cannot tell which column of {shown(', '.join(first))} is the label. Add a header, or "
        f"pass the positions of the path and the label, such as columns=({path}, {others[-1]}).",
    )


def _cell(file: ListFile, row: Row, position: int, what: str) -> str:
    cell = row.cells[position] if position < len(row.cells) else ""
    if not cell:
        file.refuse(row.number, f"the {what} is missing. Fill it in, or remove the line.")
    if "\n" in cell:
        file.refuse(row.number, f"the {what} runs on into the next line. Close its quote.")
    return cell
