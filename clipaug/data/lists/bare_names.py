"""Lists that leave out their videos' suffixes, as Something-Something's do."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from clipaug.data.folders import VIDEO_SUFFIXES
from clipaug.data.lists.shape import on_disk

_PROBED_PATHS = 20


def with_suffixes(root: Path, paths: list[str]) -> list[str]:
    """One that has no video stays as it is, and fails when it is read."""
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
