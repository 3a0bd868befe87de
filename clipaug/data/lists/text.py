"""The lines of a list file, and its cells once the separator is known."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

from clipaug.data.folders import VIDEO_SUFFIXES

_MOST_BYTES = 1 << 30

VIDEO_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})(?![^\s,;|\"'])", re.I)
NUMERIC = re.compile(r"[-+]?[0-9.,]{0,64}[0-9]([eE][-+]?[0-9]+)?|nan|n/a|#n/a|null", re.I)
# pandas writes a column of integers as 3.0 once it has had a gap.
_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0*)?")
_EMPTY_OR_COMMENT = re.compile(r"[\s,;|\"]*|\s*#+(\s.*)?")
_JSON = re.compile(r'\s*(\{|\[)\s*["{\[]')

_Value = TypeVar("_Value", bound=Hashable)


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    number: int
    cells: list[str]


def whole_number(cell: str) -> int | None:
    found = _WHOLE_NUMBER.fullmatch(cell)
    return int(found[1]) if found else None


def commonest(values: Iterable[_Value]) -> _Value:
    return Counter(values).most_common(1)[0][0]


def shown(text: str) -> str:
    return repr(text if len(text) <= 120 else f"{text[:120]}...")


class ListFile:
    """The lines that say something, and errors that point at one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists() or path.is_dir():
            raise FileNotFoundError(f"{path} is not a file. Pass the path of a text file.")
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"{path} is larger than 1 GiB, the limit for a list. Split it.")
        advice = "Save the list as plain text or CSV, in UTF-8."
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            self.refuse(error.object.count(b"\n", 0, error.start) + 1, f"not UTF-8 text. {advice}")
        if "\0" in text:
            self.refuse(text.count("\n", 0, text.index("\0")) + 1, f"a zero byte. {advice}")
        if _JSON.match(text):
            self.refuse(1, f"this looks like JSON. {advice}")
        # Lists that were joined with cat keep their byte-order marks.
        lines = enumerate(text.replace("\ufeff", "").split("\n"), 1)
        self.lines = [
            Line(number, line.rstrip())
            for number, line in lines
            if not _EMPTY_OR_COMMENT.fullmatch(line)
        ]
        if not self.lines:
            raise ValueError(f"{path} lists nothing. It needs a line for each entry.")

    def refuse(self, number: int, cause: str) -> NoReturn:
        raise ValueError(f"{self.path}, line {number}: {cause}") from None

    def split(self, lines: Sequence[Line], separator: str) -> list[Row]:
        """CSV rows, less their empty cells at the end."""
        texts = (f"{line.text}\n" for line in lines)
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
        rows, start = [], 0
        try:
            for cells in reader:
                rows.append(Row(lines[start].number, _trimmed(cells)))
                start = reader.line_num
        except csv.Error as error:
            self.refuse(
                lines[start].number,
                f'not valid CSV ({error}). Put quotes around whole cells, and write "" for a '
                "quote inside one.",
            )
        return [row for row in rows if row.cells]


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
