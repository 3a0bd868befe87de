"""Reading a JSONL or JSON file, or a CSV file with a header, as a dict for each row."""

from __future__ import annotations

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from clipaug.data.lists.table import (
    JSON,
    MOST_TITLE_LINES,
    PATH_NAMES,
    SEPARATORS,
    VIDEO_SUFFIX,
    ListFile,
    Row,
    column_name,
    not_csv,
    quoted,
    trimmed,
)
from clipaug.plan.text import counted

NamedRow = tuple[int, dict[str, Any]]

_JSONL = re.compile(r'(\s*(#|```)[^\n]*\n)*\s*\{\s*"')
_ARRAY = re.compile(r"\s*\[\s*\{")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")  # 007 is a name
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def _starts_with(path: Path, pattern: re.Pattern[str]) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return pattern.match(file.read(4096)) is not None


def is_jsonl(path: Path) -> bool:
    return _starts_with(path, _JSONL)


def is_array(path: Path) -> bool:
    """Whether it is one JSON list, whose rows have no lines of their own."""
    return _starts_with(path, _ARRAY)


def of_array(path: Path) -> list[Any]:
    file = ListFile(path)
    try:
        return list(json.loads(file.data))
    except (ValueError, RecursionError) as error:
        file.refuse(getattr(error, "lineno", 1), f"not valid JSON: {error}.")


def of_lines(path: Path) -> Iterator[NamedRow]:
    """Each row, with the number of its line."""
    file = ListFile(path)
    return _json_rows(file) if JSON.match(file.head[0][1]) else _table_rows(file)


def _json_rows(file: ListFile) -> Iterator[NamedRow]:
    advice = "JSONL has an object on each line. Load other JSON yourself, and pass a list of dicts."
    for number, text in file.lines():
        try:
            row = json.loads(text)
        except (ValueError, RecursionError) as error:
            file.refuse(number, f"not valid JSON ({getattr(error, 'msg', error)}). {advice}")
        if not isinstance(row, dict):
            file.refuse(number, f"{quoted(text)} is not an object. {advice}")
        yield number, row


def _names_path(text: str) -> bool:
    names = map(column_name, re.split(f"[{SEPARATORS}]", text))
    return not set(PATH_NAMES).isdisjoint(names)


def _cells(file: ListFile) -> Iterator[Row]:
    """The header and then each row. A caption may have any lines inside its quotes."""
    titles = itertools.takewhile(
        lambda line: not VIDEO_SUFFIX.search(line[1]), file.head[: MOST_TITLE_LINES + 1]
    )
    start, header = next((line for line in titles if _names_path(line[1])), file.head[0])
    if VIDEO_SUFFIX.search(header):
        file.refuse(start, "there is no header. Add one, or use from_list.")
    lines = itertools.islice(io.TextIOWrapper(io.BytesIO(file.data), "utf-8"), start - 1, None)
    separator = max(SEPARATORS, key=header.count)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = start
    try:
        for raw in reader:
            cells = trimmed(raw)
            if cells and not re.fullmatch(r"#+(\s.*)?|```", cells[0]):
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        file.refuse(number, not_csv(error))


def _table_rows(file: ListFile) -> Iterator[NamedRow]:
    start, header = next(_cells(file))
    if repeated := [name for name in header if name and header.count(name) > 1]:
        file.refuse(start, f"two columns are named {repeated[0]!r}. Rename one of them.")

    def rows() -> Iterator[Row]:
        for number, cells in _cells(file):
            if len(cells) > len(header):
                file.refuse(
                    number,
                    f"found {counted(len(cells), 'column')}, but the header has {len(header)}. Put "
                    "quotes around a cell that has a separator in it.",
                )
            if column_name(cells[0]) in ("total", "grandtotal") and _are_numbers(cells[1:]):
                file.refuse(number, f"{cells[0]!r} is a sum, not a video. Remove the line.")
            if cells != header:  # which files that were joined repeat
                yield number, cells + [""] * (len(header) - len(cells))

    columns: list[set[Callable[[str], Any]]] = [set() for _ in header]
    for _, cells in rows():
        for kinds, cell in zip(columns, cells, strict=True):
            if str not in kinds:
                kinds.add(_kind_of(cell))
    types = [_type_of(name, kinds) for name, kinds in zip(header, columns, strict=True)]
    for number, cells in rows():
        yield number, {name: read(c) for name, read, c in zip(header, types, cells, strict=True)}


def _are_numbers(cells: list[str]) -> bool:
    return bool(cells) and all(map(_DECIMAL.fullmatch, filter(None, cells)))


def _kind_of(cell: str) -> Callable[[str], Any]:
    if not cell:
        return _float_or_nan
    return int if _WHOLE.fullmatch(cell) else float if _DECIMAL.fullmatch(cell) else str


def _type_of(name: str, kinds: set[Callable[[str], Any]]) -> Callable[[str], Any]:
    """What reads a column, given the kinds of its cells."""
    if str in kinds or kinds == {_float_or_nan} or column_name(name) in PATH_NAMES:
        return str
    return int if kinds == {int} else _float_or_nan


def _float_or_nan(cell: str) -> float:
    return float(cell or "nan")
