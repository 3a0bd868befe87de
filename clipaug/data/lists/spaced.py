"""Cutting lines at spaces, though their paths may hold spaces too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from clipaug.data.lists.shape import on_disk
from clipaug.data.lists.text import (
    NUMERIC,
    VIDEO_SUFFIX,
    Line,
    ListFile,
    Row,
    commonest,
    shown,
    whole_number,
)

_QUOTED = re.compile(r"""(["'])(.+?)\1(?:\s+(.*))?""")
_MOST_FIELDS = 16
_PROBED_LINES = 50


def split_spaced(
    file: ListFile, lines: Sequence[Line], root: Path, header: Row | None
) -> list[Row]:
    """Rows that start with the path."""
    fields = len(header.cells) - 1 if header else 0
    cut = [_cut_where_path_ends(line.text.strip(), fields > 1) for line in lines]
    unsure = [line for line, cells in zip(lines, cut, strict=True) if cells is None]
    if unsure and not header:
        fields = _count_fields(file, unsure[:_PROBED_LINES], root)
    return [
        Row(line.number, cells or line.text.strip().rsplit(None, fields))
        for line, cells in zip(lines, cut, strict=True)
    ]


def _cut_where_path_ends(text: str, has_several: bool) -> list[str] | None:
    """For a path that ends in a quote or a video's suffix. Words alone make one name."""
    if quoted := _QUOTED.fullmatch(text):
        path, rest = quoted[2], quoted[3] or ""
    elif suffixes := list(VIDEO_SUFFIX.finditer(text)):
        path, rest = text[: suffixes[-1].end()], text[suffixes[-1].end() :]
    else:
        return None
    words = rest.split()
    if has_several or not words or any(map(NUMERIC.fullmatch, words)):
        return [path, *words]
    return [path, rest.strip().strip('"')]


def _numbers_at_end(text: str) -> int:
    words = text.rsplit(None, _MOST_FIELDS)[:0:-1]
    return next((at for at, word in enumerate(words) if whole_number(word) is None), len(words))


def _count_fields(file: ListFile, lines: Sequence[Line], root: Path) -> int:
    """How many words follow a frame folder. Only the disk can tell `take 2 7` from `take 30 7`."""
    for line in lines:
        numbers = _numbers_at_end(line.text)
        for fields in range(max(numbers, 1) + 1):
            if on_disk(root, line.text.strip().rsplit(None, fields)[0]):
                return fields
    fields = commonest(_numbers_at_end(line.text) for line in lines)
    if fields == 0 and (spaced := [line for line in lines if len(line.text.split()) > 1]):
        file.refuse(
            spaced[0].number,
            f"cannot tell where the path ends in {shown(spaced[0].text)}, and it is not in {root}. "
            "Check the root folder, or put a tab or comma before the label.",
        )
    return fields
