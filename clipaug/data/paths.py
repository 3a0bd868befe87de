"""An index of the paths and labels that a user hands over."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from clipaug.data.index import Index, make_index
from clipaug.data.lists import Classes, class_names


def index_of_paths(
    paths: Iterable[str | os.PathLike[str]], labels: Any, classes: Classes | None
) -> Index:
    if isinstance(paths, str | bytes | os.PathLike | set | frozenset):
        given = "a set, which has no order" if isinstance(paths, set | frozenset) else repr(paths)
        raise TypeError(
            f"VideoDataset takes a list of paths, got {given}. For a folder of classes use "
            "VideoDataset.from_folder, and for a list file VideoDataset.from_list."
        )
    listed = list(paths)
    for at, path in enumerate(listed):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"VideoDataset: paths[{at}] is a {type(path).__name__}, not a path.")
    if not listed:
        raise ValueError("VideoDataset: the list of paths is empty. Pass at least one.")
    names = class_names(classes)
    if labels is not None:
        labels, names = _numbered(labels, names, len(listed))
    return make_index(".", map(os.path.expanduser, listed), labels, names)


def _numbered(
    labels: Any, names: list[str] | None, count: int
) -> tuple[np.ndarray, list[str] | None]:
    values = np.array(np.asarray(labels))
    if values.shape[:1] != (count,):
        raise ValueError(
            f"VideoDataset: got {count:,} paths and labels of shape {values.shape}. Pass a label "
            "for each path."
        )
    if values.dtype.kind in "biuf":
        return values, names
    if not all(isinstance(label, str) for label in labels):
        raise TypeError("VideoDataset: labels must be all numbers, rows of numbers or names.")
    written = values.tolist()
    names = sorted(set(written)) if names is None else names
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := set(written) - numbers.keys():
        raise ValueError(f"VideoDataset: the label {min(unknown)!r} is not in classes. Add it.")
    return np.array([numbers[name] for name in written]), names
