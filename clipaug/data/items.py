"""Opening a row of a dataset's index, and making its item."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from clipaug.data.cache import DecodedCache
from clipaug.data.index import Index
from clipaug.io import opening
from clipaug.io.files import ReadError
from clipaug.io.lazy import LazyClip
from clipaug.runtime.validation import as_clip_label
from clipaug.targets.base import Target
from clipaug.targets.rows import Keep

Reader = Callable[..., LazyClip] | None


def is_our_reader(reader: Reader) -> bool:
    """Whether it runs no code of the user's, which may not be safe on threads."""
    function = reader.func if isinstance(reader, partial) else reader
    is_cache = isinstance(getattr(function, "__self__", None), DecodedCache)
    return is_cache or function in (None, opening.open)


def open_row(index: Index, reader: Reader, video: int) -> LazyClip:
    """The video, or its segment."""
    path = index.path(video)
    source = (index.columns and index.columns.contents(video)) or path
    options = {} if index.filesystem is None else {"filesystem": index.filesystem}
    with _naming_bytes(index, video):
        clip = (reader or opening.open)(source, **options)
    return index.segments.cut(video, clip, path) if index.segments else clip


@contextmanager
def _naming_bytes(index: Index, video: int) -> Iterator[None]:
    """A video that a table holds as bytes has no name of its own to give in an error."""
    try:
        yield
    except ReadError as error:
        if not (index.columns and index.columns.contents(video)):
            raise
        raise ReadError(f"VideoDataset: row {video}: {error}") from error


@contextmanager
def naming_row(index: Index, video: int) -> Iterator[None]:
    """Says which video an error of the pipeline is about, such as that it is too short."""
    try:
        with _naming_bytes(index, video):
            yield
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        place = f"{index.segments.place(video)} of " if index.segments else ""
        raise ValueError(f"{place}{index.path(video)}: {error}") from error


def make_item(index: Index, video: int, clip: Any, label: Any, extras: Mapping[str, float]) -> Any:
    label = as_clip_label(torch.tensor(label)) if label.ndim else label.item()
    if index.columns is None:
        return clip, label, *extras.values()
    own = {"video": clip, "label": label} if index.columns.has_label else {"video": clip}
    return {**own, **index.columns.row(video), **own, **extras}


def check_no_targets(item: Mapping[Any, Any]) -> None:
    """For an item whose clip has been through a transform that did not see its other columns."""
    for column, value in item.items():
        if column != "video" and isinstance(value, Target) and not isinstance(value, Keep):
            raise ValueError(
                f"the column {column!r} would not follow its clip, since a dataset's transform "
                "gets only the clip. Give the pipeline to a ClipLoader, or call it on the item."
            )
