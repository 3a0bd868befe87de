"""List files: a line for each video, with its label."""

from __future__ import annotations

import re
from pathlib import Path

from clipaug.data.index import Index, make_index
from clipaug.data.lists.classes import Classes, class_names, read_classes
from clipaug.data.lists.columns import Columns, read_entries
from clipaug.data.lists.labels import number_labels
from clipaug.data.lists.text import ListFile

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
    is_hmdb = _HMDB_LIST.fullmatch(path.name) and {each.label for each in entries} <= set("012")
    if is_hmdb and columns is None:
        file.refuse(
            entries[0].number,
            "in HMDB51's lists the number is a split (1 to train, 2 to test), not a label. Pass "
            "one split's paths to VideoDataset(paths, labels), or columns=(0, 1) if it is a label.",
        )
    labels, names = number_labels(file, entries, None if classes is None else read_classes(classes))
    return make_index(root, (entry.path for entry in entries), labels, names)


def paths_of_list(path: Path, root: Path | None, column: str | int | None) -> list[str]:
    root = root or path.parent
    entries = read_entries(ListFile(path), root, None if column is None else (column, None))
    return [str(root / entry.path) for entry in entries]
