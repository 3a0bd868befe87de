"""Kinetics lists name a YouTube video and a span of it, and leave the file's name to the user."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from clipaug.data.folders import VIDEO_SUFFIXES, clips_under
from clipaug.data.lists.text import ListFile, Row, shown, whole_number

ID_COLUMN = "youtubeid"
TIME_COLUMNS = ("timestart", "timeend")


def _stem(path: str) -> str:
    name = os.path.basename(path)
    return os.path.splitext(name)[0] if name.lower().endswith(VIDEO_SUFFIXES) else name


def _seconds(file: ListFile, row: Row, position: int) -> str:
    cell = "".join(row.cells[position : position + 1])
    if (seconds := whole_number(cell)) is None:
        file.refuse(row.number, f"the time {shown(cell)} is not in whole seconds. Correct it.")
    return f"{seconds:06d}"


def find_videos(
    file: ListFile, root: Path, ids: Sequence[str], names: list[str], rows: Sequence[Row]
) -> list[str]:
    """Each row's clip, at any depth under `root`. One that is missing fails when it is read."""
    times = [names.index(name) for name in TIME_COLUMNS if name in names]
    stems = [
        "_".join([video, *(_seconds(file, row, position) for position in times)])
        for video, row in zip(ids, rows, strict=True)
    ]
    found: dict[str, str] = {}
    for path in clips_under(str(root)) if root.is_dir() else ():
        found.setdefault(_stem(path), path)
    paths = [found.get(stem) or found.get(video) for stem, video in zip(stems, ids, strict=True)]
    if not any(paths):
        file.refuse(
            rows[0].number,
            f"there is no video named {shown(stems[0])} or {shown(ids[0])} under {root}, nor any "
            "other of this list. Give the folder that holds them as the root.",
        )
    return [path or f"{stem}.mp4" for path, stem in zip(paths, stems, strict=True)]
