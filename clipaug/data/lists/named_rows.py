"""Reading a JSONL file, or a CSV file with a header, as a dict for each row."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from clipaug.data.index import Folder
from clipaug.data.lists.table import JSON, PATH_NAMES, SPACES, ListFile, Table, column_name, quoted

_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")  # 007 is a name
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def is_jsonl(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return re.match(r'\s*\{\s*"', file.read(4096)) is not None


def of_file(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row, with the number of its line."""
    file = ListFile(path)
    return _json_rows(file) if JSON.match(file.head[0][1]) else _table_rows(file)


def _json_rows(file: ListFile) -> Iterator[tuple[int, dict[str, Any]]]:
    advice = (
        "JSONL has one object on each line. Load other JSON yourself, and pass a list of dicts."
    )
    for number, text in file.lines():
        try:
            row = json.loads(text)
        except (ValueError, RecursionError) as error:
            file.refuse(number, f"not valid JSON ({getattr(error, 'msg', error)}). {advice}")
        if not isinstance(row, dict):
            file.refuse(number, f"{quoted(text)} is not an object. {advice}")
        yield number, row


def _table_rows(file: ListFile) -> Iterator[tuple[int, dict[str, Any]]]:
    table = Table(file, Folder("", resolve=False), (), has_header=True)
    header = table.header
    if table.separator == SPACES and len(header) > 2:
        file.refuse(table.start, "spaces part its columns. Use commas or tabs, or use from_list.")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        file.refuse(table.start, f"two columns are named {repeated[0]!r}. Rename one of them.")
    kinds: list[Callable[[str], Any]] = [
        str if column_name(name) in PATH_NAMES else int for name in header
    ]
    for _, cells in table.rows():
        for at, cell in enumerate(cells):
            if kinds[at] is not str and not _WHOLE.fullmatch(cell):
                kinds[at] = _float if not cell or _DECIMAL.fullmatch(cell) else str
    for number, cells in table.rows():
        yield number, {name: kind(c) for name, kind, c in zip(header, kinds, cells, strict=True)}


def _float(cell: str) -> float:
    return float(cell or "nan")
