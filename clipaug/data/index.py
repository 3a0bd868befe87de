"""Paths and labels in arrays.

Python objects change their reference counts when they are read, so a forked worker would end up
with its own copy of a list of strings. Arrays stay shared.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

UNLABELLED = -1


class Index(NamedTuple):
    root: str  # absolute
    names: np.ndarray  # the bytes of all paths, end to end
    edges: np.ndarray  # where each path starts, and where the last one ends
    labels: np.ndarray
    classes: list[str] | None

    def path(self, video: int) -> str:
        name = self.names[self.edges[video] : self.edges[video + 1]]
        return os.path.join(self.root, os.fsdecode(name.tobytes()))


def make_index(
    root: str | os.PathLike[str],
    paths: Iterable[str | os.PathLike[str]],
    labels: Sequence[int] | np.ndarray | None,
    classes: Sequence[str] | None,
) -> Index:
    encoded = [os.fsencode(path) for path in paths]
    return Index(
        str(Path(root).absolute()),
        np.frombuffer(b"".join(encoded), np.uint8),
        np.cumsum([0, *map(len, encoded)], dtype=np.int64),
        np.full(len(encoded), UNLABELLED) if labels is None else np.asarray(labels),
        None if classes is None else list(classes),
    )
