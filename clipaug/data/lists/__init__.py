"""Building a dataset's index from a list file, or from paths and labels given in Python.

`text` splits a list file into rows. `columns` finds the path and the label in each row.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clipaug.data.index import Index, make_index
from clipaug.data.lists.columns import (
    Classes,
    Columns,
    Entry,
    class_names,
    read_classes,
    read_entries,
)
from clipaug.data.lists.text import NUMERIC, ListFile, most_common, quoted, whole_number
from clipaug.plan.text import counted

__all__ = ["Classes", "Columns", "class_names", "index_of_list", "paths_of_list", "read_classes"]

_UCF_LIST = re.compile(r"(train|test)list\d+\.txt")
_HMDB_LIST = re.compile(r".+_test_split[123]\.txt")


def index_of_list(
    path: Path, root: Path | None, classes: Classes | None, columns: Columns | None
) -> Index:
    is_pair = isinstance(columns, tuple | list) and len(columns) == 2
    if columns is not None and not (is_pair and isinstance(columns[0], str | int)):
        raise TypeError(
            f"columns must be (path, label), each a name or a position, got {columns!r}."
        )
    file, root = ListFile(path), root or path.parent
    ucf_classes = path.parent / "classInd.txt"
    if classes is None and _UCF_LIST.fullmatch(path.name) and ucf_classes.exists():
        classes = ucf_classes
    entries = read_entries(file, root, columns)
    is_hmdb = _HMDB_LIST.fullmatch(path.name) and {entry.label for entry in entries} <= set("012")
    if is_hmdb and columns is None:
        file.refuse(
            entries[0].number,
            "in HMDB51's lists the number is a split (1 to train, 2 to test), not a label. Pass "
            "one split's paths to VideoDataset(paths, labels), or columns=(0, 1) if it is a label.",
        )
    labels, names = _entry_labels(file, entries, None if classes is None else read_classes(classes))
    return make_index(root, (entry.path for entry in entries), labels, names)


def paths_of_list(path: Path, root: Path | None, column: str | int | None) -> list[str]:
    root = root or path.parent
    entries = read_entries(ListFile(path), root, None if column is None else (column, None))
    return [str(root / entry.path) for entry in entries]


def index_of_paths(
    paths: Iterable[str | os.PathLike[str]], labels: Any, classes: Classes | None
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
            "its labels separately, as in VideoDataset(paths, labels)."
        )
    listed = list(paths)
    for position, path in enumerate(listed):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"VideoDataset: paths[{position}] is a {type(path).__name__}, not a path."
            )
    if not listed:
        raise ValueError("VideoDataset: the list of paths is empty. Pass at least one.")
    class_by_number = None if classes is None else read_classes(classes)
    if labels is not None:
        labels, class_by_number = _numeric_labels(labels, class_by_number, len(listed))
    names = None if class_by_number is None else list(class_by_number.values())
    return make_index(".", map(os.path.expanduser, listed), labels, names)


def _entry_labels(
    file: ListFile, entries: Sequence[Entry], classes: dict[int, str] | None
) -> tuple[list[int] | None, list[str] | None]:
    """The label of each entry, and the names of the classes."""
    written = {entry.label for entry in entries if entry.label is not None}
    if classes is not None:
        return _look_up_labels(file, entries, classes, written), list(classes.values())
    if not written:
        return None, None
    numbers = {label: whole_number(label) for label in written}
    is_numeric = {label: bool(NUMERIC.fullmatch(label)) for label in written}
    mostly_numeric = most_common(is_numeric[entry.label or ""] for entry in entries)
    for number, _, label in entries:
        assert label is not None
        if numbers[label] is None and (mostly_numeric or is_numeric[label]):
            file.refuse(
                number,
                f"the label {quoted(label)} is not a whole number. Correct it, or if it is the "
                "name of a class, pass all names as classes=.",
            )
        if numbers[label] is not None and not mostly_numeric:
            file.refuse(
                number,
                f"the label {quoted(label)} is a number among names. Correct it, or pass all names "
                "as classes=.",
            )
    if mostly_numeric:
        return [numbers[entry.label or ""] or 0 for entry in entries], None
    names = sorted(written)
    return _look_up_labels(file, entries, dict(enumerate(names)), written), names


def _look_up_labels(
    file: ListFile, entries: Sequence[Entry], classes: dict[int, str], written: set[str]
) -> list[int] | None:
    """Each entry's label among `classes`, or None for an unlabelled list."""
    by_name = _labels_by_text(classes, written)
    if not written:
        # As in UCF101's test lists, where the folder is the class.
        entries = [entry._replace(label=Path(entry.path).parent.name) for entry in entries]
        if not any(entry.label in by_name for entry in entries):
            return None
    for number, _, label in entries:
        if label not in by_name:
            file.refuse(
                number,
                f"{quoted(label or '')} is neither the name nor the number of one of the "
                f"{len(classes)} classes. Correct it, or add it to the classes.",
            )
    return [by_name[entry.label or ""] for entry in entries]


def _labels_by_text(classes: dict[int, str], written: set[str]) -> dict[str, int]:
    """Maps each class's name to its label. If some of `written` is not a name, maps numbers too."""
    by_name = {name: label for label, name in enumerate(classes.values())}
    if not written <= by_name.keys():
        by_number = {number: label for label, number in enumerate(classes)}
        numbers = {text: whole_number(text) for text in written}
        by_name |= {
            text: by_number[number] for text, number in numbers.items() if number in by_number
        }
    return by_name


def _numeric_labels(
    labels: Any, classes: dict[int, str] | None, count: int
) -> tuple[np.ndarray, dict[int, str] | None]:
    """Labels given in Python as an array of numbers, and the classes that they refer to."""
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
        # The csv module gives numbers as text. Sorted as names, "10" would come before "2".
        if None not in (as_numbers := [whole_number(text) for text in written]):
            return np.array(as_numbers), None
        classes = dict(enumerate(sorted(set(written))))
    numbers = _labels_by_text(classes, set(written))
    if unknown := set(written) - numbers.keys():
        raise ValueError(f"VideoDataset: the label {min(unknown)!r} is not in classes. Add it.")
    return np.array([numbers[name] for name in written]), classes
