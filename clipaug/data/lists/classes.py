"""The names of the classes, from a sequence, a dict or a file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from clipaug.data.lists.shape import SEPARATORS
from clipaug.data.lists.text import ListFile, Row, commonest, shown, whole_number

Classes = Sequence[str] | Mapping[Any, Any] | str | os.PathLike[str]

_HEADERS = ("name", "names", "label", "labels", "class", "classes", "class_name")


def tidy(name: str) -> str:
    """Spaces that look alike are alike."""
    return " ".join(name.split())


def read_classes(classes: Classes) -> dict[int, str]:
    """Each class by the number that lists give it, in the order of the labels."""
    if isinstance(classes, str | os.PathLike):
        return _read_file(ListFile(Path(classes).expanduser()))
    if isinstance(classes, set | frozenset):
        raise TypeError("classes cannot be a set, whose order changes from run to run. Sort it.")
    if isinstance(classes, Mapping):
        return _read_mapping(classes)
    names = list(classes)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"classes must be a file or distinct names, got {shown(str(names))}.")
    return dict(enumerate(map(str, names)))


def class_names(classes: Classes | None) -> list[str] | None:
    return None if classes is None else list(read_classes(classes).values())


def _read_mapping(classes: Mapping[Any, Any]) -> dict[int, str]:
    """Names to numbers, or numbers to names. JSON files hold the numbers as text."""
    for names, numbers in ((classes.keys(), classes.values()), (classes.values(), classes.keys())):
        found = {
            number: str(name)
            for name, written in zip(names, numbers, strict=True)
            if isinstance(name, str) and (number := whole_number(str(written))) is not None
        }
        if len(set(found.values())) == len(classes):
            return dict(sorted(found.items()))
    raise ValueError(f"classes must give each name a number of its own, got {shown(str(classes))}.")


def _read_file(file: ListFile) -> dict[int, str]:
    classes: dict[int, str] = {}
    seen: set[str] = set()
    for line, number, name in _numbered(file) or _plain(file):
        if number in classes or name in seen:
            file.refuse(line, f"the class {shown(name)} or its number comes twice. List it once.")
        classes[number] = name
        seen.add(name)
    return dict(sorted(classes.items()))


def _plain(file: ListFile) -> list[tuple[int, int, str]]:
    lines = file.lines[file.lines[0].text.strip('" ').lower() in _HEADERS :]
    return [(line.number, at, tidy(line.text).strip('"')) for at, line in enumerate(lines)]


def _tables(file: ListFile) -> list[list[Row]]:
    """The ways in which the lines might be cut."""
    used = [each for each in SEPARATORS if each in file.lines[len(file.lines) // 2].text]
    return [
        *(file.split(file.lines, separator) for separator in used),
        [Row(line.number, line.text.split(None, 1)) for line in file.lines],
        [Row(line.number, line.text.rsplit(None, 1)) for line in file.lines],
    ]


def _numbered(file: ListFile) -> list[tuple[int, int, str]] | None:
    """A number and a name on each line, as in UCF101's classInd.txt, if most lines are so."""
    for rows in _tables(file):
        columns = [_number_and_name(row.cells) for row in rows]
        body = columns[len(rows) // 3 :]
        usual = commonest(body) if body else None
        if usual is None or body.count(usual) <= len(body) / 2:
            continue
        found = []
        first = columns.index(usual)  # titles and a header come before it
        for row, own in zip(rows[first:], columns[first:], strict=True):
            if own != usual:
                file.refuse(row.number, "expected a number and a name, as on other lines.")
            number, name = (row.cells[column] for column in usual)
            found.append((row.number, whole_number(number) or 0, tidy(name).strip('"')))
        return found
    return None


def _number_and_name(cells: list[str]) -> tuple[int, int] | None:
    numbers = [at for at, cell in enumerate(cells) if whole_number(cell) is not None]
    names = [at for at, cell in enumerate(cells) if cell and at not in numbers[:1]]
    words = [at for at in names if at not in numbers]
    return (numbers[0], (words or names)[0]) if numbers and names else None
