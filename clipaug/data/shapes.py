"""The length, size and frame rate of each item of a dataset: from columns, or from a scan."""

from __future__ import annotations

import hashlib
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from clipaug.data import huggingface, items
from clipaug.data.dataset import VideoDataset, is_video_dataset
from clipaug.data.lists.table import column_name
from clipaug.data.segments import is_missing
from clipaug.data.threads import each_video
from clipaug.io.lazy import LazyClip
from clipaug.process import usable_cores
from clipaug.runtime.clips import read, specs_of
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.sample import Sample
from clipaug.transforms.buckets import mean_rate

# Shapes are a float array with these columns. NaN is unknown, and a bad video has only NaN.
FRAMES, HEIGHT, WIDTH, RATE = range(4)
_NAMES = {
    "num_frames": ("numframes", "frames", "nframes", "nbframes", "framecount", "totalframes"),
    "height": ("height", "h"),
    "width": ("width", "w"),
    "fps": ("fps", "framerate"),
    "duration": ("duration", "seconds"),
}
_SCAN_FORMAT = 1


def _combined(
    dataset: Any, of_leaf: Callable[[Any, np.ndarray], np.ndarray], at: Any
) -> np.ndarray:
    """The shapes of items `at`, through any `Subset` and `ConcatDataset` wrappers."""
    if type(dataset) is Subset:
        return _combined(dataset.dataset, of_leaf, np.asarray(dataset.indices, np.int64)[at])
    at = at % max(len(dataset), 1)
    if type(dataset) is not ConcatDataset:
        return of_leaf(dataset, at)
    shapes, starts = np.empty((len(at), 4)), [0, *dataset.cumulative_sizes]
    for part, start, stop in zip(dataset.datasets, starts, starts[1:], strict=False):
        inside = (start <= at) & (at < stop)
        shapes[inside] = _combined(part, of_leaf, at[inside] - start)
    return shapes


def _of_windows(dataset: VideoDataset, shapes: np.ndarray) -> np.ndarray:
    """From the shapes of items' videos or segments."""
    most: Any = dataset.clip_frames or np.inf
    if dataset._timed_windows:
        most = np.ceil(dataset._timed_windows[0] * shapes[:, RATE] - 1e-3)
    shapes[:, FRAMES] = np.minimum(shapes[:, FRAMES], most)
    return shapes


def _shape_of(clip: LazyClip) -> tuple[float, ...]:
    return len(clip), *clip.size, mean_rate(clip.timestamps)


def _scan_leaf(pipeline: Pipeline, workers: int | None, dataset: Any, at: np.ndarray) -> np.ndarray:
    is_ours = is_video_dataset(dataset)
    wanted, places = np.unique(dataset._videos_of(at) if is_ours else at, return_inverse=True)
    shapes = np.full((len(wanted), 4), np.nan)

    def measure(number: int) -> None:
        if is_ours:
            clip = items.open_row(dataset._index, dataset.reader, int(wanted[number]))
        else:
            clip = (
                Sample(dataset[int(wanted[number])], pipeline.layout, pipeline.keys).clips[0].value
            )
        if isinstance(clip, LazyClip):
            shapes[number] = _shape_of(clip)
        else:
            spec = specs_of(read(clip, pipeline.layout))[0]
            shapes[number] = spec.num_frames, *spec.size, np.nan

    is_thread_safe = is_ours and items.is_our_reader(dataset.reader)
    skips_bad = is_ours and dataset._skipping is not None
    workers = workers or (usable_cores() if is_thread_safe else 1)
    each_video(measure, range(len(wanted)), workers, skips_bad)
    return _of_windows(dataset, shapes[places]) if is_ours else shapes[places]


def scanned(dataset: Any, pipeline: Pipeline, workers: int | None, file: Path | None) -> np.ndarray:
    """Read from `file` if it exists, and otherwise written to it."""
    if file and file.exists():
        return _saved(file, _fingerprint(dataset))
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
    shapes = _combined(dataset, partial(_scan_leaf, pipeline, workers), np.arange(len(dataset)))
    if file:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:  # all ranks may write at once
            whole = Path(folder, "scan.npz")
            np.savez_compressed(whole, format=_SCAN_FORMAT, of=_fingerprint(dataset), shapes=shapes)
            whole.replace(file)
    return shapes


def _saved(file: Path, fingerprint: str) -> np.ndarray:
    try:
        with np.load(file) as saved:
            version = int(saved["format"])
            if version <= _SCAN_FORMAT:
                made_for, shapes = str(saved["of"]), saved["shapes"].reshape(-1, 4)
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"BucketSampler: {file} is not a saved scan. Name another file.") from None
    if version > _SCAN_FORMAT:
        raise ValueError(f"BucketSampler: {file} has the newer format {version}. Upgrade clipaug.")
    if made_for != fingerprint:
        raise ValueError(
            f"BucketSampler: {file} is the scan of other videos, segments or windows than this "
            "dataset's. Delete it to scan again, or name another file."
        )
    return np.asarray(shapes, float)


def _fingerprint(dataset: Any) -> str:
    digest = hashlib.sha256()
    for part in _identity(dataset):
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()


def _identity(dataset: Any) -> Iterator[Any]:
    """What tells one list of items from another. Where the videos' folder lies does not."""
    yield len(dataset)
    if type(dataset) is Subset:
        yield np.asarray(dataset.indices, np.int64)
        yield from _identity(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        for part in dataset.datasets:
            yield from _identity(part)
    elif is_video_dataset(dataset):
        index = dataset._index
        yield from (index.names, index.edges, dataset.clip_frames, dataset._timed_windows)
        yield from index.segments[:2] if index.segments else ()


def of_table(table: Any, count: int) -> np.ndarray:
    """From a dict of columns, a DataFrame, a Hugging Face table or a list of dicts."""
    if huggingface.is_table(table):
        names, column = table.column_names, lambda name: table.with_format("numpy")[name][:]
    elif isinstance(table, Mapping) or hasattr(table, "columns"):
        names, column = list(table), table.__getitem__
    elif isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        names = list(dict.fromkeys(name for row in table for name in row))
        column = partial(_column_of_rows, table)
    else:
        raise TypeError(
            'BucketSampler: shapes must be "scan", "columns" or a table with a row for each item, '
            f"got {table!r:.100}."
        )
    found = {
        role: _numbers(name, column(name), count)
        for role, usual in _NAMES.items()
        for name in names
        if column_name(str(name)) in usual
    }
    if not found:
        raise ValueError(
            f"BucketSampler: none of the columns {names!r:.300} is one of {', '.join(_NAMES)}."
        )
    frames, height, width, fps, duration = (found.get(n, np.full(count, np.nan)) for n in _NAMES)
    frames = np.where(np.isnan(frames), np.round(duration * fps), frames)
    return np.stack([frames, height, width, np.where(np.isnan(fps), frames / duration, fps)], 1)


def _column_of_rows(rows: Sequence[Mapping[Any, Any]], name: Any) -> list[Any]:
    return [None if is_missing(value := row.get(name)) else value for row in rows]


def _numbers(name: Any, column: Any, count: int) -> np.ndarray:
    try:
        values = np.asarray(column, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"BucketSampler: the column {name!r} must hold numbers: {error}") from None
    if values.shape != (count,):
        raise ValueError(
            f"BucketSampler: the column {name!r} has the shape {values.shape}, and the dataset has "
            f"{count:,} items. Give one number for each."
        )
    if len(bad := np.flatnonzero((values <= 0) | np.isinf(values))):
        raise ValueError(
            f"BucketSampler: row {bad[0]} has the {name} {values[bad[0]]:g}. Correct or remove it."
        )
    return values


def _of_own_columns(dataset: Any, at: np.ndarray) -> Any:
    if huggingface.is_table(dataset):
        return of_table(dataset, len(dataset))[at]
    if not (is_video_dataset(dataset) and (columns := dataset._index.columns)):
        raise ValueError(
            'BucketSampler: shapes="columns" needs a dataset from VideoDataset.from_records. Pass '
            "the table itself as shapes, or leave that out to scan the videos."
        )
    table, count = columns.table, dataset.num_videos
    if table is None:
        usual = [name for each in _NAMES.values() for name in each]
        names = [name for name in columns.names if column_name(str(name)) in usual]
        rows = map(columns.row, range(count))
        table = [{name: row[name] for name in names or columns.names} for row in rows]
    shapes = of_table(table, count)
    if segments := dataset._index.segments:
        start, end = segments.bounds.T * (1 if segments.in_frames else shapes[:, RATE])
        # A column of lengths may be the video's or the segment's, so it serves only with no end.
        end = np.where(np.isinf(end), shapes[:, FRAMES], end)
        shapes[:, FRAMES] = np.maximum(np.floor(end - start + 1e-3), 1)
    return _of_windows(dataset, shapes[dataset._videos_of(at)])


def of_columns(dataset: Any) -> np.ndarray:
    return _combined(dataset, _of_own_columns, np.arange(len(dataset)))
