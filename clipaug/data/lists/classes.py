"""Reading the names and numbers of classes, and turning written labels into numbers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from clipaug.data.lists.table import (
    JSON,
    MOST_TITLE_LINES,
    SEPARATORS,
    Line,
    ListFile,
    Row,
    column_name,
    quoted,
    whole_number,
)

Classes = Sequence[str] | Mapping[Any, Any] | str | os.PathLike[str]

# Words that head a column of names, but could also be a class.
_KINDS = "action|activity|category|event|gesture|genre|tag|target|type|verb|noun|behaviou?r|text"
_HEADER = re.compile(rf"(class(es)?|labels?|names?)|(class|label|{_KINDS})(name|label|class)(e?s)?")
_MAYBE_HEADER = re.compile(
    rf"({_KINDS})|.*\b(({_KINDS}|label|name)s|classes|(activit|categor)ies|list|id)\b.*|.*:|sep=.?",
    re.I,
)
_NUMBER_HEADER = re.compile(rf"(class|label|{_KINDS})?(id|index|idx|number)|label|class")
_COUNT_HEADER = re.compile(r"count|freq|total|samples|videos|clips|instances|weight")
_NUMBER_FIRST = re.compile(r"\s*([-+]?\d+(?:\.0+)?)(?:\s?[:=)]|\.?\s(?:-+>?\s)?)(.+)")
_NUMBER_LAST = re.compile(r"(.+?)(?:\s?[:=]\s?|\s)([-+]?\d+(?:\.0*)?)")


def read_classes(classes: Classes, used: Collection[str] = ()) -> dict[int, str]:
    """Maps the number that lists use for each class to its name, in the order of the labels.

    `used` holds the labels as written. A class file's line that is among them is surely a name.
    """
    if isinstance(classes, str | os.PathLike):
        return _classes_from_file(ListFile(Path(classes).expanduser()), used)
    if isinstance(classes, set | frozenset):
        raise TypeError("classes cannot be a set, whose order changes from run to run. Sort it.")
    if isinstance(classes, Mapping):
        return _classes_from_mapping(classes)
    names = list(classes)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"classes must be a file or distinct names, got {quoted(str(names))}.")
    return dict(enumerate(map(str, names)))


def _classes_from_mapping(classes: Mapping[Any, Any]) -> dict[int, str]:
    """Accepts names to numbers, or numbers to names. Numbers may be text, as in JSON keys."""
    for names, numbers in ((classes.keys(), classes.values()), (classes.values(), classes.keys())):
        found = {
            number: str(name)
            for name, written in zip(names, numbers, strict=True)
            if isinstance(name, str) and (number := whole_number(str(written))) is not None
        }
        if len(set(found.values())) == len(classes):
            return dict(sorted(found.items()))
    raise ValueError(
        f"classes must give each name a number of its own, got {quoted(str(classes))}."
    )


def _classes_from_file(file: ListFile, used: Collection[str]) -> dict[int, str]:
    if JSON.match(file.head[0][1]):
        try:
            return read_classes(json.loads(file.data))
        except (ValueError, RecursionError) as error:
            file.refuse(getattr(error, "lineno", 1), f"not a JSON list or dict of names: {error}")
    lines = list(file.lines())
    are_names = sum(_name(text) in used for _, text in lines) >= max(len(used), 1)
    numbered = None if are_names else _numbered_classes(file, lines)
    used = used if are_names else ()
    classes: dict[int, str] = {}
    seen: set[str] = set()
    for line, number, name in numbered or _plain_classes(file, lines, used):
        if number in classes or name in seen:
            file.refuse(line, f"the class {quoted(name)} or its number comes twice. List it once.")
        classes[number] = name
        seen.add(name)
    return dict(sorted(classes.items()))


def _name(text: str) -> str:
    """A name without its quotes, and with single spaces, so that names that look equal are."""
    return " ".join(text.split()).rstrip(SEPARATORS).strip('"')


def _plain_classes(
    file: ListFile, lines: list[Line], used: Collection[str]
) -> list[tuple[int, int, str]]:
    """(line, number, name) for a file with one name on each line."""
    names = [(number, _name(text)) for number, text in lines]
    first = names[0][1]
    if unclosed := [number for number, text in lines if text[0] == '"' and text.count('"') == 1]:
        file.refuse(unclosed[0], "the name runs on into the next line. Close its quote.")
    gaps = [at for at in range(1, len(names)) if names[at][0] > names[at - 1][0] + 1]
    headings = [column_name(cell) for cell in re.split(f"[{SEPARATORS}]", lines[0][1]) if cell]
    if len(headings) == 1 and _HEADER.fullmatch(headings[0]) and first not in used:
        del names[0]
    elif first not in used and (
        _MAYBE_HEADER.fullmatch(first)
        or any(map(_HEADER.fullmatch, headings))
        or (first.isdigit() and not any(name.isdigit() for _, name in names[1:]) and names[1:])
        or (len(gaps) == 1 and gaps[0] <= MOST_TITLE_LINES and " " in first)
    ):
        file.refuse(
            names[0][0],
            f"{quoted(first)} may be a heading or class 0. Put '# ' before a heading, or number "
            "the lines as in '0 name', or pass a list of names as classes=.",
        )
    starts = [re.match(r"0*(\d+)[-._]\D", name) for _, name in names]
    if all(starts) and not used and [m and m[1] for m in starts] != [*map(str, range(len(names)))]:
        advice = "Put a space after a number, or pass a list of names as classes=."
        file.refuse(lines[0][0], f"{quoted(first)} may be a name, or a number and one. {advice}")
    return [(line, number, name) for number, (line, name) in enumerate(names)]


def _numbered_classes(file: ListFile, lines: list[Line]) -> list[tuple[int, int, str]] | None:
    """(line, number, name) for a file like UCF101's classInd.txt, or None for any other."""
    middle = lines[len(lines) // 2][1]
    tables = [list(file.split(lines, sep)) for sep in SEPARATORS if sep in middle]
    for form in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = ((number, form.fullmatch(text), text) for number, text in lines)
        tables.append([(n, list(m.groups()) if m else [text]) for n, m, text in matches])
    for rows in tables:
        is_numbered = [bool(_numbers_in(cells)) and sum(map(bool, cells)) > 1 for _, cells in rows]
        body = is_numbered[len(rows) // 3 :]
        if sum(body) <= len(body) / 2 and sum(is_numbered) <= len(rows) / 2:
            continue
        first = is_numbered.index(True)  # titles and a header come before it
        header = [column_name(cell) for cell in rows[first - 1][1]] if first else []
        is_apart = rows[first][0] > rows[first - 1][0] + 1 or any(map(_HEADER.fullmatch, header))
        if first >= len(rows) - first and not is_apart:
            first = 0  # as many names without a number as with one
        at_number = _number_column(file, header, rows[first:])
        classes = []
        for line, cells in rows[first:]:
            number = whole_number("".join(cells[at_number : at_number + 1]))
            names = [cell for at, cell in enumerate(cells) if cell and at != at_number]
            if number is None or not names:
                file.refuse(
                    line,
                    "expected a number and a name, as on other lines. If the numbers belong to "
                    "the names, pass a list of names as classes=.",
                )
            name = next((name for name in names if whole_number(name) is None), names[0])
            classes.append((line, number, _name(name)))
        return classes
    return None


def _numbers_in(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if whole_number(cell) is not None]


def _number_column(file: ListFile, header: list[str], rows: list[Row]) -> int:
    """The position of the classes' numbers, which a count or a row's index must not pass for."""
    found = [set(_numbers_in(cells)) for _, cells in rows]
    columns = [at for at in sorted(set().union(*found)) if sum(at in row for row in found) > 1]
    names, columns = dict(enumerate(header)), columns or sorted(found[0])
    columns = [at for at in columns if not _COUNT_HEADER.search(names.get(at, ""))]
    columns = [at for at in columns if _NUMBER_HEADER.fullmatch(names.get(at, ""))] or columns
    values = {at: tuple("".join(cells[at : at + 1]) for _, cells in rows) for at in columns}
    distinct = [at for at in columns if len(set(values[at])) == len(rows)] or columns[:1]
    if len({values[at] for at in distinct}) != 1:
        advice = "Name that column id, or pass a list or dict of names as classes=."
        file.refuse(rows[0][0], f"cannot tell which column numbers the classes. {advice}")
    return distinct[0]


def labels_by_text(classes: dict[int, str], written: Collection[str]) -> dict[str, int]:
    """Maps each class's name to its label. If some of `written` is not a name, maps numbers too."""
    by_name = {name: label for label, name in enumerate(classes.values())}
    if not by_name.keys() >= set(written):
        by_number = {number: label for label, number in enumerate(classes)}
        by_name |= {t: by_number[n] for t in written if (n := whole_number(t)) in by_number}
    return by_name
