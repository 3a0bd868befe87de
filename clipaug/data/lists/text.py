"""Splitting a list file into rows of cells: finding its separator, titles and quoting."""

from __future__ import annotations

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

from clipaug.data.index import VIDEO_SUFFIXES

SPACES = " "
# In the order they are tried. The comma is last, since file names often contain one.
SEPARATORS = "\t;|,"
MOST_TITLE_LINES = 10

_MOST_BYTES = 1 << 30
_MOST_FIELDS = 16
_SAMPLE_LINES = 200
_PROBED_LINES = 50

VIDEO_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})(?![^\s,;|\"'])", re.I)
NUMERIC = re.compile(r"[-+]?[0-9.,]{0,64}[0-9]([eE][-+]?[0-9]+)?|nan|n/a|#n/a|null", re.I)
# pandas writes 3 as 3.0 in a column that has had a missing value.
_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0*)?")
_EMPTY_OR_COMMENT = re.compile(r"[\s,;|\"]*|\s*#+(\s.*)?")
_JSON = re.compile(r'\s*(\{|\[)\s*["{\[]')
_QUOTED_PATH = re.compile(r"""(["'])(.+?)\1(?:\s+(.*))?""")
_AFTER_PATH = re.compile(r"[\"']?\s*([;|,])|[\"']? *(\t)|[\"']?( )|[\"']?$")
# What an entry may have and a title lacks: a video suffix, a slash, a last number, a separator.
_ENTRY_TRAITS: tuple[Callable[[str], object], ...] = (
    VIDEO_SUFFIX.search,
    re.compile(r"[/\\]").search,
    re.compile(r"[\s,;|]\"?-?\d+(\.0*)?[\s,;|\"]*$").search,
    # Only the first tab of a run can match, so that long runs cause no backtracking.
    re.compile(rf"\S(\s*[;|,]|[^\S\t]*\t)\s*[^\s{SEPARATORS}]").search,
)

_Value = TypeVar("_Value", bound=Hashable)


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    number: int
    cells: list[str]


def whole_number(cell: str) -> int | None:
    match = _WHOLE_NUMBER.fullmatch(cell)
    return int(match[1]) if match else None


def most_common(values: Iterable[_Value]) -> _Value:
    return Counter(values).most_common(1)[0][0]


def quoted(text: str) -> str:
    """`text` in quotes for an error message, shortened if it is long."""
    return repr(text if len(text) <= 120 else f"{text[:120]}...")


def on_disk(root: Path, path: str) -> bool:
    return bool(path) and os.path.exists(root / path.replace("\\", "/"))


class ListFile:
    """A list file's lines, without blanks and comments. `refuse` raises an error about a line."""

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
        """Parses `lines` as CSV, and drops the empty cells at the end of each row."""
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


def _sample_lines(lines: Sequence[Line]) -> list[str]:
    """Lines from all over the list, except the first few, which may be titles."""
    body = lines[min(len(lines) // 2, MOST_TITLE_LINES) :]
    return [line.text for line in body[:: max(len(body) // _SAMPLE_LINES, 1)]]


def _separator_after_video(text: str) -> str | None:
    """The separator after a video's suffix. Counting commas would fail on names that have one."""
    for suffix in VIDEO_SUFFIX.finditer(text):
        if after := _AFTER_PATH.match(text, suffix.end()):
            return after[1] or after[2] or after[3]
    return None


def separator_of(lines: Sequence[Line], root: Path) -> str:
    sample = _sample_lines(lines)
    votes = [vote for vote in map(_separator_after_video, sample) if vote]
    if len(votes) > len(sample) / 2:
        return SPACES if set(votes) == {" ", "\t"} else most_common(votes)
    for separator in SEPARATORS:
        containing = [text.strip() for text in sample if separator in text.strip()]
        if len(containing) > len(sample) / 2 and not _starts_on_disk(
            containing[0], root, separator
        ):
            return separator
    return SPACES


def _starts_on_disk(text: str, root: Path, including: str = "") -> bool:
    """Whether the line starts with a path that exists, and has `including` in it."""
    ends = [match.start() for match in re.finditer(r"[\s,;|]|$", text[:4096])]
    starts = (text[:end].strip('"') for end in ends)
    return any(including in start and on_disk(root, start) for start in starts)


def without_titles(lines: Sequence[Line], root: Path) -> Sequence[Line]:
    """Drops first lines that name no path, and lack something that most entries have."""
    sample = _sample_lines(lines)
    usual_traits = [
        has_trait
        for has_trait in _ENTRY_TRAITS
        if sum(bool(has_trait(text)) for text in sample) > len(sample) / 2
    ]

    def is_title(text: str) -> bool:
        may_be_path = VIDEO_SUFFIX.search(text) or re.match(r"[^\s,;|]*[/\\]", text)
        is_unusual = not all(has_trait(text) for has_trait in usual_traits)
        return is_unusual and not may_be_path and not _starts_on_disk(text, root)

    titles = 0
    while titles < min(MOST_TITLE_LINES, len(lines) - 1) and is_title(lines[titles].text.strip()):
        titles += 1
    return lines[titles:]


def split_spaced(
    file: ListFile, lines: Sequence[Line], root: Path, header: Row | None
) -> list[Row]:
    """Splits space-separated lines that start with a path, which may itself contain spaces."""
    fields = len(header.cells) - 1 if header else 0
    split = [_split_after_path(line.text.strip(), fields > 1) for line in lines]
    unsure = [line for line, cells in zip(lines, split, strict=True) if cells is None]
    if unsure and not header:
        fields = _count_fields(file, unsure[:_PROBED_LINES], root)
    return [
        Row(line.number, cells or line.text.strip().rsplit(None, fields))
        for line, cells in zip(lines, split, strict=True)
    ]


def _split_after_path(text: str, has_several_fields: bool) -> list[str] | None:
    """Splits a line after a closing quote or a video's suffix. None if it has neither.

    The words that follow are kept as one class name, unless one of them is a number or the header
    has several fields.
    """
    if match := _QUOTED_PATH.fullmatch(text):
        path, rest = match[2], match[3] or ""
    elif suffixes := list(VIDEO_SUFFIX.finditer(text)):
        path, rest = text[: suffixes[-1].end()], text[suffixes[-1].end() :]
    else:
        return None
    words = rest.split()
    if has_several_fields or not words or any(map(NUMERIC.fullmatch, words)):
        return [path, *words]
    return [path, rest.strip().strip('"')]


def _count_trailing_numbers(text: str) -> int:
    words = text.rsplit(None, _MOST_FIELDS)[:0:-1]
    return next(
        (count for count, word in enumerate(words) if whole_number(word) is None), len(words)
    )


def _count_fields(file: ListFile, lines: Sequence[Line], root: Path) -> int:
    """How many fields follow a frame folder's name on each line.

    In `take 2 7` the folder may be `take` or `take 2`, so the disk is checked first.
    """
    for line in lines:
        numbers = _count_trailing_numbers(line.text)
        for fields in range(max(numbers, 1) + 1):
            if on_disk(root, line.text.strip().rsplit(None, fields)[0]):
                return fields
    fields = most_common(_count_trailing_numbers(line.text) for line in lines)
    if fields == 0 and (spaced := [line for line in lines if len(line.text.split()) > 1]):
        file.refuse(
            spaced[0].number,
            f"cannot tell where the path ends in {quoted(spaced[0].text)}, and it is not in "
            f"{root}. Check the root folder, or put a tab or comma before the label.",
        )
    return fields
