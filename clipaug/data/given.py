"""Paths and labels that are given in Python, as an index with an array of labels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clipaug.data.index import Index, make_index
from clipaug.data.lists.classes import Classes, labels_by_text, read_classes
from clipaug.data.lists.table import whole_number
from clipaug.plan.text import counted
from clipaug.targets.base import plain

_MOST_ROW_BYTES = 4 << 30


def index_of_paths(
    paths: Iterable[str | os.PathLike[str]], labels: Any, classes: Classes | None, resolve: bool
) -> Index:
    if isinstance(paths, str | bytes | os.PathLike | set | frozenset):
        given = "a set, which has no order" if isinstance(paths, set | frozenset) else repr(paths)
        raise TypeError(
            f"VideoDataset takes a list of paths, got {given}. For a folder of classes use "
            "VideoDataset.from_folder, and for a list file VideoDataset.from_list."
        )
    if isinstance(paths, Mapping) or hasattr(paths, "columns"):  # iterating gives only keys
        raise TypeError(
            f"VideoDataset takes a list of paths, got a {type(paths).__name__}. Pass its paths and "
            "its labels separately, as in VideoDataset(paths, labels), or use from_records."
        )
    listed = list(paths)
    for at, path in enumerate(listed):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"VideoDataset: paths[{at}] is a {type(path).__name__}, not a path.")
    if not listed:
        raise ValueError("VideoDataset: the list of paths is empty. Pass at least one.")
    if labels is None:
        known = None if classes is None else read_classes(classes)
    else:
        labels, known = given_labels(labels, classes, len(listed))
    names = None if known is None else list(known.values())
    if not resolve:
        return make_index("", listed, labels, names)
    return make_index(str(Path.cwd()), map(os.path.expanduser, listed), labels, names)


def label_rows(
    labels: Sequence[Any], classes: Classes | None
) -> tuple[np.ndarray, dict[int, str] | None] | None:
    """Lists of classes as rows of 0 and 1, and the classes. None if they are no such lists."""
    if not all(isinstance(plain(label), list | tuple | set) for label in labels):
        return None
    flat = [each for label in labels for each in plain(label)]
    if not all(isinstance(each, str) for each in flat):
        widths = {len(label) for label in labels}
        if classes is None and len(widths) > 1:
            raise ValueError(
                "VideoDataset: the labels are lists of different lengths. Pass classes= to get a "
                "row of 0 and 1 for each, or label=None to keep the lists."
            )
        if classes is None or not all(type(each) is int for each in flat):
            return None
        if widths == {len(read_classes(classes))} and set(flat) <= {0, 1}:
            return None
    numbers, known = given_labels(flat, classes, len(flat))
    if known is None:
        raise ValueError("VideoDataset: the labels are lists of numbers as text. Pass classes=.")
    if flat and not 0 <= numbers.min() <= numbers.max() < len(known):
        raise ValueError(
            f"VideoDataset: the labels run from {numbers.min()} to {numbers.max()}, and there are "
            f"{counted(len(known), 'class', 'classes')}."
        )
    if 4 * len(labels) * len(known) > _MOST_ROW_BYTES:
        raise ValueError(
            f"VideoDataset: rows of {len(known):,} classes for {len(labels):,} videos would take "
            "over 4 GiB. Pass label=None to keep the lists."
        )
    rows = np.zeros((len(labels), len(known)), np.float32)
    rows[np.repeat(range(len(labels)), [len(label) for label in labels]), numbers.astype(int)] = 1
    return rows, known


def given_labels(
    labels: Any, classes: Classes | None, count: int
) -> tuple[np.ndarray, dict[int, str] | None]:
    """Labels given in Python as an array of numbers, and the classes that they refer to."""
    try:
        values = np.array(np.asarray(labels))
        values = np.array(values.tolist()) if values.dtype == object else values
    except ValueError:
        shapes = [
            getattr(label, "shape", None) or np.array(label, object).shape for label in labels
        ]
        at = next((at for at, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise ValueError(
            f"VideoDataset: the labels differ in length, as labels[{at}] does. For several classes "
            "in a video, give each video a row with a 0 or 1 for every class."
        ) from None
    if values.shape[:1] != (count,):
        raise ValueError(
            f"VideoDataset: got {counted(count, 'path')} and labels of shape {values.shape}. "
            "Pass a label for each path."
        )
    if values.dtype.kind in "biuf":
        known = None if classes is None else read_classes(classes)
        is_class = values.ndim == 1 and values.dtype.kind in "iu"
        return _renumbered(values, list(known)) if known and is_class else values, known
    if not all(isinstance(label, str) for label in labels):
        raise TypeError("VideoDataset: labels must be all numbers, rows of numbers or names.")
    written = values.tolist()
    # The csv module gives numbers as text. Sorted as names, "10" would come before "2".
    if classes is None and None not in (as_numbers := [whole_number(text) for text in written]):
        return np.array(as_numbers), None
    used = set(written)
    known = read_classes(sorted(used) if classes is None else classes, used)
    numbers = labels_by_text(known, used)
    if unknown := used - numbers.keys():
        raise ValueError(f"VideoDataset: the label {min(unknown)!r} is not in classes. Add it.")
    return np.array([numbers[name] for name in written]), known


def _renumbered(labels: np.ndarray, numbers: list[int]) -> np.ndarray:
    """Labels that count from 0, given those or the classes' own `numbers`. Negative ones stay."""
    if numbers == list(range(len(numbers))):
        return labels
    used = {label for label in np.unique(labels).tolist() if label >= 0}
    are_numbers, are_positions = used <= set(numbers), used <= set(range(len(numbers)))
    has_gaps = numbers[-1] - numbers[0] >= len(numbers)
    if are_numbers and (has_gaps or not are_positions or not used):
        return np.where(labels < 0, labels, np.searchsorted(numbers, labels).astype(labels.dtype))
    if are_positions and not are_numbers:
        return labels
    raise ValueError(
        f"VideoDataset: cannot tell whether the labels count from 0, or are the classes' own "
        f"numbers, {numbers[0]} to {numbers[-1]}. For the first, pass a list of names as classes=. "
        "For the second, pass the labels as text, such as '1'."
    )
