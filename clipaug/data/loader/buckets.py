"""`BucketSampler`: batches of videos that are fitted to one shape."""

from __future__ import annotations

import os
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clipaug.data import PickledByName
from clipaug.data import shapes as reading
from clipaug.data.loader.datasets import is_stream, length_of
from clipaug.data.loader.order import LARGEST, MOST_SPARES, IndexBatch, permutation
from clipaug.data.shapes import FRAMES, HEIGHT, RATE, WIDTH
from clipaug.plan.random import make_key
from clipaug.plan.text import counted
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.buckets import Bucket, FitBucket
from clipaug.transforms.lengths import ResampleFrames
from clipaug.transforms.temporal import RandomFrameDrop, RandomTimeReversal

BatchSizes = int | Mapping[Any, int] | Callable[[Any, Any, Any], int]

_CHECK = Arguments("BucketSampler")


class BucketSampler(PickledByName):
    """Make batches of videos that share a bucket, for the ``batch_sampler`` of a `ClipLoader`.

    The buckets are those of the pipeline's `FitBucket`. Each item comes once an epoch, and each
    bucket's last batch may be smaller. Print the sampler to see how full the buckets are.

    A `ClipLoader` divides the batches among the ranks, and gives each rank the same number. For
    that it splits a few batches at the end of an epoch. Only if there are too few items to split
    does it repeat a batch, or with ``shard="exact"`` leave the shares unequal. In a plain
    DataLoader, every rank gets all batches, and the shapes must be exact.

    Args:
        dataset: A map-style dataset whose items hold a clip.
        transform: A pipeline with one `FitBucket` in it, or that step itself.
        batch_size: The number of clips in a batch. For each bucket to have its own, pass a dict
            whose keys are lengths, (height, width) or (length, height, width), where the most
            exact key counts. Or pass a function of the length, the height and the width.
        shapes: Where the items' lengths, sizes and frame rates come from.

            - "scan" opens each video, with a progress bar, and decodes next to nothing. If the
              dataset has ``skip_bad=True``, videos that cannot be opened are left out. Of any
              dataset but a `VideoDataset`, it reads each item.
            - "columns" takes them from the dataset's own rows, for `VideoDataset.from_records`.
            - A table with a row for each item: a DataFrame, a Hugging Face table, a list of dicts
              or a dict of columns.

            The columns are ``height`` and ``width``, as the video is shown after its rotation, and
            two of ``num_frames``, ``fps`` and ``duration``. Only those that the step uses are
            needed.
        scan_file: A file that keeps the scan. It is read if it exists, and is otherwise written.
            It is refused if the dataset lists other videos. Delete it after you change a video's
            contents or the dataset's ``reader``. Every later release reads it.
        num_workers: The number of threads for the scan. None is one for each core, or just one if
            the dataset or its ``reader`` is your own code.
        shuffle: Whether each epoch has a new random order. Otherwise the buckets come in turn.
        drop_last: Whether to drop each bucket's incomplete batch, and the batches that would be
            split among ranks.
        seed: An integer that fixes the order, together with the seed of a `ClipLoader`.

    Attributes:
        buckets: The indices of the items in each bucket that has any, by (length, height, width).
            A part that the step leaves alone is None.
        left_out: The indices of the items that are too short for every bucket, or unreadable.
        epoch: The number that `set_epoch` was last given, or 0.

    Example:
        >>> videos = ca.VideoDataset.from_folder("videos")
        >>> aug = ca.FitBucket([(48, 64), (64, 48)], [9, 17], fps=8)
        >>> sampler = ca.BucketSampler(videos, aug, batch_size={9: 4, 17: 2})
        >>> [clips.shape for clips, labels in ca.ClipLoader(videos, aug, batch_sampler=sampler)]
        [torch.Size([2, 17, 3, 48, 64]), torch.Size([2, 17, 3, 48, 64])]
    """

    def __init__(
        self,
        dataset: Any,
        transform: Transform,
        batch_size: BatchSizes,
        *,
        shapes: Any = "scan",
        scan_file: str | os.PathLike[str] | None = None,
        num_workers: int | None = None,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int = 0,
    ) -> None:
        if is_stream(dataset) or isinstance(dataset, str) or not length_of(dataset):
            _CHECK.refuse(
                "dataset", "a map-style dataset with one item or more", dataset, TypeError
            )
        steps = transform._walk() if isinstance(transform, Transform) else []
        if len(fits := [step for step in steps if isinstance(step, FitBucket)]) != 1:
            _CHECK.refuse("transform", "a pipeline with one FitBucket in it", transform)
        rates = []
        for step in steps[: steps.index(fits[0])] if fits[0].lengths else ():
            if isinstance(step, ResampleFrames):
                rates.append(step)
            elif step._picks_frames and not isinstance(step, RandomTimeReversal | RandomFrameDrop):
                raise ValueError(
                    f"BucketSampler: {type(step).__name__} changes the length before FitBucket "
                    "picks one. Leave out that step, or FitBucket's lengths."
                )
        self.shuffle = _CHECK.flag("shuffle", shuffle)
        self.drop_last = _CHECK.flag("drop_last", drop_last)
        self.seed, self.epoch = _CHECK.integer("seed", seed, -LARGEST, 2 * LARGEST + 1), 0
        if not (callable(batch_size) or isinstance(batch_size, Mapping)):
            _CHECK.integer("batch_size", batch_size, most=LARGEST)  # before a long scan
        source = shapes if isinstance(shapes, str) else None
        if source == "scan":
            workers = num_workers
            if workers is not None:
                workers = max(_CHECK.integer("num_workers", workers, 0, 256), 1)
            file = None if scan_file is None else Path(scan_file).expanduser()
            found = reading.scanned(dataset, transform._pipeline(), workers, file)
        elif scan_file is not None:
            _CHECK.refuse("scan_file", 'left out unless shapes is "scan"', scan_file)
        elif source == "columns":
            found = reading.of_columns(dataset)
        else:
            found = reading.of_table(shapes, len(dataset))
        is_bad = np.isnan(found).all(1) & (source == "scan")
        for step in rates:
            found[:, FRAMES] = step._lengths_after(found[:, FRAMES], found[:, RATE])
            found[:, RATE] = step.fps if step.repeat else np.fmin(found[:, RATE], step.fps)
        self.buckets, self.left_out = _grouped(found, is_bad, fits[0])
        self._batch_sizes = [_batch_size(batch_size, Bucket(*bucket)) for bucket in self.buckets]
        self._length, self._passes = len(dataset), 0

    def set_epoch(self, epoch: int) -> None:
        """Set the number of the next epoch, which decides its order. Later ones count on from it.

        Args:
            epoch: The number, 0 or more.
        """
        self.epoch = _CHECK.integer("epoch", epoch, 0, LARGEST)
        self._passes = 0

    def _counts(self) -> list[int]:
        """Each bucket's number of batches."""
        pairs = zip(map(len, self.buckets.values()), self._batch_sizes, strict=True)
        return [count // size if self.drop_last else -(-count // size) for count, size in pairs]

    def _digest(self) -> int:
        """Of all that decides its batches."""
        settings = [*self.buckets], self._batch_sizes, self.shuffle, self.drop_last, self.seed
        members = np.concatenate([np.append(own, -1) for own in self.buckets.values()])
        return zlib.crc32(members.astype("<i8").tobytes(), zlib.crc32(repr(settings).encode()))

    def __len__(self) -> int:
        return sum(self._counts())

    def _spans(self, seed: int, epoch: int, ranks: int, done: int) -> np.ndarray:
        """(bucket, start, stop) of an epoch's batches for all ranks, after its first `done` items.

        The order of the items does not depend on `ranks`, so a run may resume with another number.
        """
        tables = []
        sized = zip(self.buckets.values(), self._batch_sizes, self._counts(), strict=True)
        for number, (indices, size, count) in enumerate(sized):
            edges = (np.arange(count + 1) * min(size, len(indices))).clip(max=len(indices))
            tables.append(np.stack([np.full(count, number), edges[:-1], edges[1:]], 1))
        spans: np.ndarray = np.concatenate(tables)[self._order(len(self), (seed,), epoch)]
        ends = np.cumsum(spans[:, 2] - spans[:, 1])
        spans[:, 1] = np.maximum(spans[:, 1], spans[:, 2] - (ends - done))
        spans = spans[ends > done]
        if self.drop_last:
            return spans[: len(spans) - len(spans) % ranks]
        return _with_more(spans, -len(spans) % ranks)

    def _batches(self, seed: int, epoch: int, ranks: int, done: int) -> Iterator[IndexBatch]:
        buckets = [Bucket(*bucket) for bucket in self.buckets]
        members = [
            indices[self._order(len(indices), (seed, number), epoch)]
            for number, indices in enumerate(self.buckets.values())
        ]
        for number, start, stop in self._spans(seed, epoch, ranks, done):
            own = members[number]
            spares = own.take(range(stop, stop + min(MOST_SPARES, len(own))), mode="wrap")
            yield IndexBatch(own[start:stop].tolist(), buckets[number], spares.tolist())

    def _order(self, count: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
        if not self.shuffle:
            return np.arange(count)
        return permutation(count, make_key((self.seed, *seed)), epoch)

    def __iter__(self) -> Iterator[list[int]]:
        # A loader follows `epoch`, so a look at the batches must not change that.
        epoch, self._passes = self.epoch + self._passes, self._passes + 1
        for batch in self._batches(0, epoch, 1, 0):
            yield batch.indices

    def __repr__(self) -> str:
        lines = [
            f"  {Bucket(*bucket)}: {counted(len(indices), 'item')} in batches of {size}"
            for (bucket, indices), size in zip(self.buckets.items(), self._batch_sizes, strict=True)
        ]
        lines += [f"  left out: {counted(len(self.left_out), 'item')}"] * bool(len(self.left_out))
        return "\n".join([f"BucketSampler of {counted(len(self), 'batch', 'batches')}", *lines])


def _with_more(spans: np.ndarray, extra: int) -> np.ndarray:
    """Splits the last batches that can be split, until there are `extra` more."""
    for at in np.flatnonzero(spans[:, 2] - spans[:, 1] > 1)[::-1]:
        if not extra:
            break
        number, start, stop = spans[at]
        # Larger parts come first, so what is left of a batch splits as it did before a resume.
        parts = np.array_split(np.arange(start, stop), min(stop - start, extra + 1))
        split = [(number, part[0], part[-1] + 1) for part in parts]
        spans, extra = np.concatenate([spans[:at], split, spans[at + 1 :]]), extra + 1 - len(parts)
    return spans


def _needed(values: np.ndarray, is_bad: np.ndarray, what: str) -> np.ndarray:
    if len(unknown := np.flatnonzero(np.isnan(values) & ~is_bad)):
        raise ValueError(f"BucketSampler: the {what} of item {unknown[0]} is not known.")
    return np.where(is_bad, 1, values)


def _grouped(
    shapes: np.ndarray, is_bad: np.ndarray, fit: FitBucket
) -> tuple[dict[tuple[int | None, ...], np.ndarray], np.ndarray]:
    """The items of each bucket, and those in none."""
    keys, is_short = np.zeros((len(shapes), 3), np.int64), np.zeros_like(is_bad)
    if fit.lengths:
        frames = _needed(shapes[:, FRAMES], is_bad, "length (num_frames, or duration and fps)")
        frames = _needed(fit._frames_in(frames, shapes[:, RATE]), is_bad, "fps (or source_fps)")
        keys[:, 0] = fit._lengths_for(frames)
        is_short = (frames < keys[:, 0]) & ~is_bad & (fit.if_short == "raise")
    if fit.sizes:
        sides = (
            _needed(shapes[:, HEIGHT], is_bad, "height"),
            _needed(shapes[:, WIDTH], is_bad, "width"),
        )
        distinct, places = np.unique(sides[0] + 1j * sides[1], return_inverse=True)
        keys[:, 1:] = np.array([fit._size_for(size.real, size.imag) for size in distinct])[places]
    if not len(kept := np.flatnonzero(~(is_bad | is_short))):
        raise ValueError("BucketSampler: every video is unreadable, or shorter than every length.")
    if is_short.any():
        warnings.warn(
            f"BucketSampler leaves out {counted(int(is_short.sum()), 'item')} of {len(shapes):,} "
            'that no length fits. To keep them, give FitBucket a shorter one, or if_short="loop".',
            stacklevel=3,
        )
    kept = kept[np.lexsort(keys[kept].T[::-1])]
    groups = np.split(kept, np.flatnonzero(np.diff(keys[kept], axis=0).any(1)) + 1)
    buckets = {tuple(part or None for part in keys[g[0]].tolist()): g for g in groups}
    return buckets, np.flatnonzero(is_bad | is_short)


def _batch_size(given: BatchSizes, bucket: Bucket) -> int:
    size: Any = given(*bucket) if callable(given) else given
    if isinstance(given, Mapping):
        if not (keys := [key for key in (bucket, bucket[1:], bucket[0]) if key in given]):
            raise ValueError(f"BucketSampler: batch_size has no entry for {bucket}. Add one.")
        size = given[keys[0]]
    return _CHECK.integer(f"the batch size for {bucket}", size, most=LARGEST)
