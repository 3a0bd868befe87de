"""Building a dataset's index from rows with named columns, and keeping their other columns."""

from __future__ import annotations

import ast
import itertools
import os
import pickle
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clipaug.data import huggingface
from clipaug.data.given import given_labels, label_rows
from clipaug.data.index import Columns, Folder, Index, make_index
from clipaug.data.lists import named_rows
from clipaug.data.lists.classes import Classes, read_classes
from clipaug.data.lists.table import PATH_NAMES, VIDEO_SUFFIX, column_name
from clipaug.data.segments import (
    AUTO,
    SegmentReader,
    Unit,
    is_missing,
    is_start_name,
    time_columns,
    timed_labels,
)
from clipaug.io.decoders import is_decoder
from clipaug.io.paths import URL

Row = Mapping[Any, Any]
#: A column's name, or a function of a row.
Field = str | Callable[[Any], Any]

# The first rows settle which columns there are, and whether labels have times of their own.
_HEAD_ROWS = 200
_DURATION_NAMES = ("duration", "dur", "length")


class Fields(NamedTuple):
    path: Field
    label: Field | None
    start: Field | None
    end: Field | None
    unit: Unit | None


def index_of_records(rows: Any, fields: Fields, folder: Folder, classes: Classes | None) -> Index:
    if isinstance(rows, Path) and named_rows.is_array(rows):
        rows = named_rows.of_array(rows)
    table = rows if huggingface.is_table(rows) else None
    origin = f"{rows}, line" if isinstance(rows, Path) else "VideoDataset: row"
    numbered = _numbered(rows)
    head = list(itertools.islice(numbered, _HEAD_ROWS))
    if not head:
        raise ValueError("VideoDataset: there are no rows. Pass at least one.")
    try:
        fields = _settled(fields, list(dict.fromkeys(key for _, row in head for key in row)))
    except ValueError as error:
        owner = f"{rows}, line {head[0][0]}" if isinstance(rows, Path) else "VideoDataset"
        raise ValueError(f"{owner}: {error}") from None
    reader = _RowReader(fields, folder, origin, head, keeps_rows=table is None)
    index = make_index(folder.root, reader.paths(itertools.chain(head, numbered)), None, None)
    if not len(index.labels):
        raise ValueError("VideoDataset: no row has an action. Pass label=None for whole videos.")
    segments = reader.segments.segments()
    if table is not None:
        classes = classes or huggingface.class_names(table, fields.label)
        table = table.select(segments.rows) if segments and reader.has_timed_labels else table
    labels, known = index.labels, None if classes is None else read_classes(classes)
    if fields.label is not None:
        labels, known = label_rows(reader.labels, classes) or given_labels(
            reader.labels, classes, len(labels)
        )
    return index._replace(
        labels=labels,
        classes=None if known is None else list(known.values()),
        segments=segments,
        columns=reader.columns(table),
    )


def _numbered(rows: Any) -> Iterator[tuple[int, Row]]:
    if isinstance(rows, Path):
        yield from named_rows.of_lines(rows)
        return
    if huggingface.is_table(rows):
        rows = huggingface.plain_rows(rows)
    elif hasattr(rows, "itertuples"):
        rows = _rows_of_frame(rows)
    elif isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        split = " Pick one split, such as rows['train']." * isinstance(rows, Mapping)
        raise TypeError(
            "VideoDataset: rows must be a list of dicts, a pandas DataFrame, a Hugging Face "
            f"Dataset or the path of a table, got a {type(rows).__name__}.{split}"
        )
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"VideoDataset: row {number} is a {type(row).__name__}, not a dict.")
        yield number, row


def _rows_of_frame(frame: Any) -> Iterator[Row]:
    names = list(frame.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"VideoDataset: two columns of {names} have one name. Rename one.")
    for values in frame.itertuples(index=False, name=None):
        # Of pandas' marks for an empty cell, NaN is the only one that others understand.
        plain = (None if type(v).__name__ in ("NAType", "NaTType") else v for v in values)
        yield dict(zip(names, plain, strict=True))


def _settled(fields: Fields, columns: list[Any]) -> Fields:
    """`fields` with nothing left to find."""
    for role, field in zip(Fields._fields[:4], fields, strict=False):
        if not (field in (AUTO, *columns) or callable(field) or (field is None and role != "path")):
            raise ValueError(
                f"{role} must be one of {columns} or a function of a row, got {field!r}."
            )
    names = [column_name(str(column)) for column in columns]
    path, label, *times, unit = fields
    if path == AUTO:
        if not (found := [name for name in PATH_NAMES if name in names]):
            raise ValueError(f"which of {columns} holds the videos? Pass from_records a path=.")
        path = columns[names.index(found[0])]
    if label == AUTO:
        label = columns[names.index("label")] if "label" in names else None
    for key, field in (("video", path), ("label", label)):
        if key in columns and field not in (key, None) and not callable(field):
            raise ValueError(
                f"an item's {key!r} comes from the column {field!r}, and would replace the "
                f"column {key!r}. Rename that one."
            )
    # A function stands as a column with no name.
    columns, names = [*columns, *times], [*names, "", ""]
    given = [field if field in (AUTO, None) else columns.index(field) for field in times]
    *positions, unit = time_columns(names, given[0], given[1], unit)
    start, end = (None if at is None else columns[at] for at in positions)
    is_lone_start = times == [AUTO, AUTO] and start is None and any(map(is_start_name, names))
    if is_lone_start or (start is not None and column_name(str(end)) in _DURATION_NAMES):
        raise ValueError(
            "the rows have a start, but no column of ends. Pass start= and end=, such as "
            'end=lambda row: row["start"] + row["duration"], or start=None for whole videos.'
        )
    return Fields(path, label, start, end, unit)


def _listed(label: Any) -> Any:
    """CSV holds a list of labels as text, such as `['cup', 'tap']` in EPIC-Kitchens."""
    if isinstance(label, str) and label.startswith("[") and label.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(label)
    return label


class _RowReader:
    """Goes through the rows once, and keeps what each part of the index needs."""

    def __init__(
        self,
        fields: Fields,
        folder: Folder,
        origin: str,
        head: Sequence[tuple[int, Row]],
        keeps_rows: bool,
    ) -> None:
        self._fields, self._folder, self._origin = fields, folder, origin
        self._keeps_rows = keeps_rows
        self.labels: list[Any] = []
        self._has_label = fields.label is not None
        first = [row.get("actions") for _, row in head] if fields.label == "actions" else []
        first = [label for label in first if not is_missing(label)]
        self.has_timed_labels = bool(first) and all(map(timed_labels, first))
        unit = "seconds" if self.has_timed_labels else fields.unit or "seconds"
        self.segments = SegmentReader(origin, unit)
        self._names: dict[Any, None] = {}
        self._values, self._edges = bytearray(), array("q", [0])

    def _value(self, field: Field | None, number: int, row: Row) -> Any:
        if not callable(field):
            return None if field is None else row.get(field)
        try:
            return field(row)
        except Exception as error:
            raise ValueError(f"{self._origin} {number}: a function raised {error!r}.") from error

    def paths(self, rows: Iterable[tuple[int, Row]]) -> Iterator[str]:
        fields = self._fields
        for number, row in rows:
            path, label, start, end = (self._value(field, number, row) for field in fields[:4])
            actions: Sequence[tuple[Any, Any, Any]] | None = [(_listed(label), start, end)]
            if self.has_timed_labels:
                actions = [] if is_missing(label) else timed_labels(label)
            if actions is None or (actions and self._has_label and is_missing(actions[0][0])):
                problem = "is missing" if actions else f"{label!r:.120} is not 'name start end'"
                raise ValueError(
                    f"{self._origin} {number}: the label {problem}. Correct it, or pass label=None."
                )
            path = self._checked_path(path, number)
            for label, start, end in actions:
                if self._has_label:
                    self.labels.append(label)
                if self.has_timed_labels or fields.start is not None:
                    self.segments.add(number, start, end)
                elif fields.end is not None:
                    self.segments.add(number, 0, end)
                if self._keeps_rows:
                    self._keep(row, number)
                yield path

    def _checked_path(self, value: Any, number: int) -> str:
        if isinstance(value, Mapping) and value.keys() == {"path", "bytes"} and not value["bytes"]:
            value = value["path"]
        if isinstance(value, int | np.integer) and not isinstance(value, bool):
            value = str(value)  # an id, as in Something-Something
        if is_missing(value) or not isinstance(value, str | os.PathLike):
            kind = "missing" if is_missing(value) else f"a {type(value).__name__}"
            hint = " A stream goes straight into ClipLoader." * is_decoder(value)
            raise ValueError(f"{self._origin} {number}: the path is {kind}. It must be text.{hint}")
        path = os.fspath(value)
        if self._folder.is_local:
            path = os.path.expanduser(path.replace("\\", "/"))
        if VIDEO_SUFFIX.search(path) or URL.match(path) or self._folder.exists(path):
            return path
        if not (suffixes := self._folder.suffixes(path)):
            return path
        if suffixes[1:]:
            choices = " or ".join(path + suffix for suffix in suffixes)
            raise ValueError(f"{self._origin} {number}: this may be {choices}. Add the suffix.")
        return path + suffixes[0]

    def _keep(self, row: Row, number: int) -> None:
        if not self._names.keys() >= row.keys():
            self._names |= dict.fromkeys(row)
        replaced = ("video", "label") if self._has_label else ("video",)
        values = [None if name in replaced else row.get(name) for name in self._names]
        try:
            self._values += pickle.dumps(values, 4)
        except Exception as error:  # pickle lets each object's own errors through
            raise TypeError(
                f"{self._origin} {number}: its values must be ones that pickle can store: {error}"
            ) from None
        self._edges.append(len(self._values))

    def columns(self, table: Any) -> Columns:
        values, edges = np.frombuffer(self._values, np.uint8), np.asarray(self._edges)
        rest, videos = (
            (None, None) if table is None else huggingface.parted(table, self._fields.path)
        )
        return Columns(tuple(self._names), values, edges, self._has_label, rest, videos)
