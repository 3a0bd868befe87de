"""Class files, and turning a list's labels into numbers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from clipaug.data.lists.columns import Entry
from clipaug.data.lists.text import ListFile, commonest, shown, whole_number

Classes = Sequence[str] | str | os.PathLike[str]

_NUMBERED = re.compile(r'\s*"?([0-9]{1,18})"?(?:\s*[,;|]\s*|\s+)(.*[^\s,;|])[\s,;|]*')
_NUMERIC = re.compile(r"[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?|nan|n/a|#n/a|null", re.I)


def read_classes(classes: Classes) -> dict[int, str]:
    """Each class by the number that lists give it, in the order of the labels."""
    if isinstance(classes, str | os.PathLike):
        return _read_class_file(ListFile(Path(classes).expanduser()))
    names = list(classes)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"classes must be a file or distinct names, got {shown(str(names))}.")
    return dict(enumerate(map(str, names)))


def _read_class_file(file: ListFile) -> dict[int, str]:
    """A name on each line, or a number and a name as in UCF101's classInd.txt."""
    matches = [_NUMBERED.fullmatch(line.text) for line in file.lines]
    is_numbered = sum(map(bool, matches)) > len(matches) / 2
    classes: dict[int, str] = {}
    seen: set[str] = set()
    for line, match in zip(file.lines, matches, strict=True):
        if is_numbered and not match and not classes:
            continue  # a title or header
        if is_numbered and not match:
            file.refuse(line.number, f"{shown(line.text)} has no number. Give each class one.")
        number, name = (int(match[1]), match[2]) if is_numbered and match else (len(seen), line.text)
        name = name.strip().strip('"')
        if number in classes or name in seen:
            file.refuse(line.number, f"{shown(line.text)} repeats a class. List each once.")
        classes[number] = name
        seen.add(name)
    return dict(sorted(classes.items()))


def number_labels(
    file: ListFile, entries: Sequence[Entry], classes: dict[int, str] | None
) -> tuple[list[int] | None, list[str] | None]:
    """The label of each entry, and the names of the classes."""
    written = {entry.label for entry in entries if entry.label is not None}
    if classes is not None:
        return _look_up(file, entries, classes, written), list(classes.values())
    if not written:
        return None, None
    numbers = {label: whole_number(label) for label in written}
    is_numeric = {label: bool(_NUMERIC.fullmatch(label)) for label in written}
    mostly_numeric = commonest(is_numeric[entry.label or ""] for entry in entries)
    for number, _, label in entries:
        assert label is not None
        if numbers[label] is None and (mostly_numeric or is_numeric[label]):
            file.refuse(
                number,
                f"the label {shown(label)} is not a whole number. Correct it, or if it is the "
                "name of a class, pass all names as classes=.",
            )
        if numbers[label] is not None and not mostly_numeric:
            file.refuse(
                number,
                f"the label {shown(label)} is a number among names. Correct it, or pass all names "
                "as classes=.",
            )
    if mostly_numeric:
        return [numbers[entry.label or ""] or 0 for entry in entries], None
    names = sorted(written)
    return _look_up(file, entries, dict(enumerate(names)), written), names


def _look_up(
    file: ListFile, entries: Sequence[Entry], classes: dict[int, str], written: set[str]
) -> list[int] | None:
    by_name = {name: label for label, name in enumerate(classes.values())}
    if not written:
        # As in UCF101's test lists, where the folder is the class.
        entries = [each._replace(label=Path(each.path).parent.name) for each in entries]
        if not any(entry.label in by_name for entry in entries):
            return None
    elif not written <= by_name.keys():
        by_number = {number: label for label, number in enumerate(classes)}
        numbers = {text: whole_number(text) for text in written}
        by_name |= {text: by_number[own] for text, own in numbers.items() if own in by_number}
    for number, _, label in entries:
        if label not in by_name:
            file.refuse(
                number,
                f"{shown(label or '')} is neither the name nor the number of one of the "
                f"{len(classes)} classes. Correct it, or add it to the classes.",
            )
    return [by_name[entry.label or ""] for entry in entries]
