"""Turning a list's labels into numbers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from clipaug.data.lists.columns import Entry
from clipaug.data.lists.text import NUMERIC, ListFile, commonest, shown, whole_number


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
    is_numeric = {label: bool(NUMERIC.fullmatch(label)) for label in written}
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


def labels_by_text(classes: dict[int, str], written: set[str]) -> dict[str, int]:
    """The label for each class's name, and for the numbers among `written` unless all are names."""
    by_name = {name: label for label, name in enumerate(classes.values())}
    if not written <= by_name.keys():
        by_number = {number: label for label, number in enumerate(classes)}
        numbers = {text: whole_number(text) for text in written}
        by_name |= {text: by_number[own] for text, own in numbers.items() if own in by_number}
    return by_name


def _look_up(
    file: ListFile, entries: Sequence[Entry], classes: dict[int, str], written: set[str]
) -> list[int] | None:
    by_name = labels_by_text(classes, written)
    if not written:
        # As in UCF101's test lists, where the folder is the class.
        entries = [each._replace(label=Path(each.path).parent.name) for each in entries]
        if not any(entry.label in by_name for entry in entries):
            return None
    for number, _, label in entries:
        if label not in by_name:
            file.refuse(
                number,
                f"{shown(label or '')} is neither the name nor the number of one of the "
                f"{len(classes)} classes. Correct it, or add it to the classes.",
            )
    return [by_name[entry.label or ""] for entry in entries]
