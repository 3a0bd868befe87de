"""Hugging Face datasets: pipelines on their columns, and their rows.

This does not import `datasets`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clipaug.data import PickledByName
from clipaug.io import opening
from clipaug.io.decoders import is_decoder
from clipaug.io.paths import check_filesystem
from clipaug.transforms.arguments import Arguments

_PICTURES = re.compile(r"Array[345]D\(|Image\(|((List|Sequence)\((feature=)?){3}")


class OnColumn(PickledByName):
    """Apply a pipeline to one column of a Hugging Face dataset, through its `with_transform`.

    Each row gets its own random draw and stays a row, and the other columns pass through. For a
    streamed dataset, use `stream.map(ca.OnColumn(aug, "video"), batched=True, batch_size=1)`.

    What the pipeline receives depends on the type of the column:

    - `Video(decode=False)`, or strings, give a lazy clip of the bytes or the path, which may be in
      a streamed archive. This needs no torchcodec, and is the best choice for videos.
    - `Video()` gives a lazy clip over its torchcodec decoder. torchcodec miscounts the frames of
      some stream-copied cuts, and its errors cannot name the file.
    - `List(Image(decode=False))` gives a lazy clip, so only the picked frames are decoded.
    - `List(Image())` gives PIL frames, all of which `datasets` has already decoded. End the
      pipeline with `ToTensor`, so that a DataLoader can stack the results.
    - `Image()` gives one image.
    - `Array4D` gives an array, with channels last unless the pipeline states a layout. This is
      slow, because `datasets` hands arrays over as nested Python lists.

    Args:
        transform: The pipeline or function that is called on each row's clip.
        column: The name of the column that holds the clips.
        dtype: The NumPy dtype of an array column, which is lost in its nested lists. With None,
            integers are read as uint8 and floats as float32.
        filesystem: The fsspec file system of a stream's files or archives, if they are not local.
            For the Hugging Face Hub it is `fsspec.filesystem("hf")`. With None, no connection is
            made, whatever a row's path says.

    Raises:
        ValueError: On a call, the column is missing, a row has no clip, or an array's values do not
            fit `dtype`.

    Example:
        >>> aug = ca.Compose([ca.RandomTemporalCrop(8), ca.RandomResizedCrop(112)])
        >>> rows = {"video": ["run.mp4"], "label": [1]}  # as a dataset passes them
        >>> rows = ca.OnColumn(aug, "video")(rows)
        >>> rows["video"][0].shape, rows["label"]
        (torch.Size([8, 3, 112, 112]), [1])
    """

    filesystem: Any = None

    def __init__(
        self,
        transform: Callable[[Any], Any],
        column: str,
        *,
        dtype: DTypeLike | None = None,
        filesystem: Any = None,
    ) -> None:
        if not callable(transform):
            Arguments(self).refuse("transform", "a pipeline or a function", transform, TypeError)
        check_filesystem("OnColumn", filesystem)
        self.transform, self.column, self.filesystem = transform, column, filesystem
        self.dtype = None if dtype is None else np.dtype(dtype)

    def __call__(self, rows: Mapping[str, Any]) -> dict[str, Any]:
        if self.column not in rows:
            Arguments(self).refuse("column", f"one of {list(rows)}", self.column)
        values = rows[self.column]
        if not isinstance(values, list):
            raise TypeError(
                f"OnColumn takes a list of rows for each column, got one {type(values).__name__}. "
                "With map, pass batched=True."
            )
        return {**rows, self.column: [self.transform(self._clip(value)) for value in values]}

    def _clip(self, value: Any) -> Any:
        if value is None:
            raise ValueError(f"OnColumn: a row has no {self.column!r}. Filter such rows out.")
        if is_decoder(value) or _is_encoded(value):
            return opening.open(source_of(value), filesystem=self.filesystem)
        first = value[0] if isinstance(value, list) and value else None
        if _is_encoded(first):
            return opening.open([source_of(frame) for frame in value], filesystem=self.filesystem)
        return self._array(value) if isinstance(first, list) else value

    def _array(self, nested: list[Any]) -> np.ndarray:
        try:
            values = np.array(nested)
        except ValueError:
            raise ValueError(
                f"OnColumn: a row of {self.column!r} holds lists of different lengths, so is no "
                "clip. Give all its frames one size."
            ) from None
        default = np.float32 if values.dtype.kind == "f" else np.uint8
        converted = values.astype(default if self.dtype is None else self.dtype)
        if converted.dtype.kind != "f" and not np.array_equal(converted, values):
            raise ValueError(
                f"OnColumn: {self.column!r} holds values from {values.min()} to {values.max()}, "
                f"which do not fit {converted.dtype}. Pass the column's dtype=."
            )
        return converted

    def __repr__(self) -> str:
        dtype = "" if self.dtype is None else f", dtype={self.dtype.name!r}"
        return f"OnColumn({self.transform!r}, {self.column!r}{dtype})"


def _is_encoded(value: Any) -> bool:
    """Whether `value` is a path, bytes, or the dict of both that a decode=False column gives."""
    return is_file(value) or isinstance(value, str | bytes)


def is_file(value: Any) -> bool:
    return isinstance(value, Mapping) and value.keys() == {"path", "bytes"}


def source_of(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value["path"] if value["bytes"] is None else value["bytes"]
    return value


def is_table(value: Any) -> bool:
    # If `datasets` has not been imported, `value` cannot be one of its tables.
    return isinstance(value, getattr(sys.modules.get("datasets"), "Dataset", ()))


def is_stream(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("datasets"), "IterableDataset", ()))


def without_decoding(stream: Any) -> Any:
    """The stream with its videos left encoded. A damaged one would otherwise end it.

    It stays as it is if it may have decoded clips, or has loaded a state, which a copy would lose.
    """
    columns = map(repr, (stream.features or {}).values())
    if any(map(_PICTURES.search, columns)) or getattr(stream, "_starting_state_dict", None):
        return stream
    epoch = stream.epoch
    for name, feature in (stream.features or {}).items():
        is_video = type(feature).__name__ == "Video" and feature.decode
        if is_video and getattr(feature, "stream_index", None) is None:
            stream = stream.cast_column(name, type(feature)(decode=False))
            stream.set_epoch(epoch)
    return stream


def _holds_files(table: Any, column: Any) -> bool:
    return type(table.features.get(column)).__name__ in ("Video", "Image", "Audio")


def plain_rows(table: Any) -> Iterator[dict[str, Any]]:
    """The rows with nothing decoded. A column of files gives their paths, and no byte is read."""
    files = [name for name in table.column_names if _holds_files(table, name)]
    number = 0
    for batch in table.with_format("arrow").iter(1024):
        for name in files:
            paths = batch.select([name]).flatten()[f"{name}.path"]
            batch = batch.set_column(batch.column_names.index(name), name, paths)
        for row in batch.to_pylist():
            yield row | {name: f"row {number}" for name in files if row[name] is None}
            number += 1


def parted(table: Any, column: Any) -> tuple[Any, Any]:
    """The table without its column of videos, and that column if it may hold their bytes."""
    if table.format["type"] == "custom":  # its transform would look for the column
        table = table.with_format(None)
    is_videos = isinstance(column, str) and _holds_files(table, column)
    videos = table.select_columns([column]).with_format("arrow") if is_videos else None
    gone = [
        name for name in table.column_names if name == "video" or (is_videos and name == column)
    ]
    return (table.remove_columns(gone) if len(gone) < table.num_columns else None), videos


def class_names(table: Any, column: Any) -> list[str] | None:
    feature = table.features.get(column)
    names: list[str] | None = getattr(getattr(feature, "feature", feature), "names", None)
    return names
