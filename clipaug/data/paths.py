"""An index of the paths and labels that a user hands over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from clipaug.data.index import Index, make_index
from clipaug.data.lists import Classes, read_classes
from clipaug.data.lists.labels import labels_by_text
from clipaug.data.lists.text import whole_number
from clipaug.plan.wording import counted


def index_of_paths(
    paths: Iterable[str | os.PathLike[str]], labels: Any, classes: Classes | None
) -> Index:
    if isinstance(paths, str | bytes | os.PathLike | set | frozenset):
        given = "a set, which has no order" if isinstance(paths, set | frozenset) else repr(paths)
        raise TypeError(
            f"VideoDataset takes a list of paths, got {given}. For a folder of classes use "
            "VideoDataset.from_folder, and for a list file VideoDataset.from_list."
        )
    if isinstance(paths, Mapping) or hasattr(paths, "columns"):  # these would give their keys
        raise TypeError(
            f"VideoDataset takes a list of paths, got a {type(paths).__name__}. Pass its paths and "
            "its labels separately, as in VideoDataset(paths, labels)."
        )
    listed = list(paths)
    for at, path in enumerate(listed):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"VideoDataset: paths[{at}] is a {type(path).__name__}, not a path.")
    if not listed:
        raise ValueError("VideoDataset: the list of paths is empty. Pass at least one.")
    known = None if classes is None else read_classes(classes)
    if labels is not None:
        labels, known = _numbered(labels, known, len(listed))
    names = None if known is None else list(known.values())
    return make_index(".", map(os.path.expanduser, listed), labels, names)


def _numbered(
    labels: Any, classes: dict[int, str] | None, count: int
) -> tuple[np.ndarray, dict[int, str] | None]:
    values = np.array(np.asarray(labels))
    if values.shape[:1] != (count,):
        raise ValueError(
            f"VideoDataset: got {counted(count, 'path')} and labels of shape {values.shape}. "
            "Pass a label for each path."
        )
    if values.dtype.kind in "biuf":
        return values, classes
    if not all(isinstance(label, str) for label in labels):
        raise TypeError("VideoDataset: labels must be all numbers, rows of numbers or names.")
    written = values.tolist()
    if classes is None:
        # The csv module gives numbers as text, and as names "10" would come before "2".
        if None not in (as_numbers := [whole_number(text) for text in written]):
            return np.array(as_numbers), None
        classes = dict(enumerate(sorted(set(written))))
    numbers = labels_by_text(classes, set(written))
    if unknown := set(written) - numbers.keys():
        raise ValueError(f"VideoDataset: the label {min(unknown)!r} is not in classes. Add it.")
    return np.array([numbers[name] for name in written]), classes
