"""Telling what separates a list's columns, and which of its first lines are no entries."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from clipaug.data.lists.text import VIDEO_SUFFIX, Line, commonest

SPACES = " "
# The comma is last, since names are likeliest to hold one.
SEPARATORS = "\t;|,"
MOST_TITLE_LINES = 10

_SAMPLE_LINES = 200
_AFTER_PATH = re.compile(r"[\"']?\s*([;|,])|[\"']? *(\t)|[\"']?( )|[\"']?$")
_TRAITS: tuple[Callable[[str], object], ...] = (
    VIDEO_SUFFIX.search,
    re.compile(r"[/\\]").search,
    re.compile(r"[\s,;|]\"?-?\d+(\.0*)?[\s,;|\"]*$").search,
    # A tab counts only as the first of its run, or a long run would be tried at every tab.
    re.compile(rf"\S(\s*[;|,]|[^\S\t]*\t)\s*[^\s{SEPARATORS}]").search,
)


def on_disk(root: Path, path: str) -> bool:
    return bool(path) and os.path.exists(root / path.replace("\\", "/"))


def _sample_of(lines: Sequence[Line]) -> list[str]:
    """Entries from all over the list. The first few lines may be titles, so they stay out."""
    body = lines[min(len(lines) // 2, MOST_TITLE_LINES) :]
    return [line.text for line in body[:: max(len(body) // _SAMPLE_LINES, 1)]]


def _after_video(text: str) -> str | None:
    """What follows the video's name. Names may hold commas, so this says more than a count."""
    for suffix in VIDEO_SUFFIX.finditer(text):
        if after := _AFTER_PATH.match(text, suffix.end()):
            return after[1] or after[2] or after[3]
    return None


def separator_of(lines: Sequence[Line], root: Path) -> str:
    sample = _sample_of(lines)
    votes = [vote for vote in map(_after_video, sample) if vote]
    if len(votes) > len(sample) / 2:
        return SPACES if set(votes) == {" ", "\t"} else commonest(votes)
    for separator in SEPARATORS:
        holders = [text.strip() for text in sample if separator in text.strip()]
        if len(holders) > len(sample) / 2 and not _starts_on_disk(holders[0], root, separator):
            return separator
    return SPACES


def _starts_on_disk(text: str, root: Path, including: str = "") -> bool:
    """Whether the line starts with a path that exists, and has `including` in it."""
    ends = [found.start() for found in re.finditer(r"[\s,;|]|$", text[:4096])]
    starts = (text[:end].strip('"') for end in ends)
    return any(including in start and on_disk(root, start) for start in starts)


def without_titles(lines: Sequence[Line], root: Path) -> Sequence[Line]:
    """Drops first lines that name no path, and lack something that most entries have."""
    sample = _sample_of(lines)
    usual = [has for has in _TRAITS if sum(bool(has(text)) for text in sample) > len(sample) / 2]

    def is_title(text: str) -> bool:
        may_be_path = VIDEO_SUFFIX.search(text) or re.match(r"[^\s,;|]*[/\\]", text)
        is_unusual = not all(has(text) for has in usual)
        return is_unusual and not may_be_path and not _starts_on_disk(text, root)

    titles = 0
    while titles < min(MOST_TITLE_LINES, len(lines) - 1) and is_title(lines[titles].text.strip()):
        titles += 1
    return lines[titles:]
