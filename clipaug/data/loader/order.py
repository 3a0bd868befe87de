"""The order of an epoch: which samples make each batch, their seeds, and how far it has come."""

from __future__ import annotations

import itertools
import math
import operator
import os
import random
import warnings
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.distributed as distributed
from torch.utils.data import DistributedSampler

from clipaug.compat import default_store
from clipaug.data.loader.datasets import with_sample_context
from clipaug.data.loader.streams import Keyed, key_of, named
from clipaug.plan.random import extend_key, make_key
from clipaug.process import distributed_rank
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.buckets import Bucket

# Raise this if a saved state would no longer resume with the same order of samples.
_STATE_FORMAT = 1
LARGEST = (1 << 63) - 1
MOST_SPARES = 8

Shard = Literal["auto", "pad", "exact", "off"]
SHARDS = ("auto", "pad", "exact", "off")

_Entry = tuple[Any, int, Any]  # (index, how often it came before, a stream's sample)


@dataclass
class Place:
    """A position in an epoch. `ClipLoader.state_dict()` saves these fields by name."""

    seed: int
    order_seed: int
    epoch: int
    position: int = 0  # samples consumed, or the batches of a user's sampler, by all ranks together
    finished: bool = False


class Progress:
    """A loader's seed, next epoch and position, which it saves and restores."""

    def __init__(self, seed: int, all_ranks_agree: bool) -> None:
        self.seed, self.next_epoch = seed, 0
        self._order_seed = seed if all_ranks_agree else None
        self._reached: Place | None = None
        self._loaded: Place | None = None

    def set_epoch(self, epoch: int) -> None:
        self.next_epoch = Arguments("ClipLoader").integer("epoch", epoch, 0, LARGEST)
        self._reached = None

    def default_to(self, seed: int) -> None:
        """Takes this seed, unless one was given or loaded."""
        if self._order_seed is None:
            self.seed = self._order_seed = seed

    def next_cursor(self, ranks: int) -> Place:
        if self._loaded and self._loaded.epoch == self.next_epoch:
            return Place(**asdict(self._loaded))
        # Ranks cannot agree on a drawn seed without a collective call, which might never return.
        default_seed = self.seed if ranks == 1 else 0
        order_seed = default_seed if self._order_seed is None else self._order_seed
        return Place(self.seed, order_seed, self.next_epoch)

    def begin(self, ranks: int) -> Place:
        """Starts an epoch, and returns its cursor. The caller advances that as batches go out."""
        self._reached = cursor = self.next_cursor(ranks)
        self._loaded, self.next_epoch = None, cursor.epoch + 1
        return cursor

    def state(self, ranks: int, length: int | None) -> dict[str, Any]:
        cursor = self._reached or self.next_cursor(ranks)
        return {"format": _STATE_FORMAT, "length": length, **asdict(cursor)}

    def load(self, state: Mapping[str, Any], length: int | None) -> None:
        check, names = Arguments("ClipLoader"), [field.name for field in fields(Place)]
        if not isinstance(state, Mapping) or "format" not in state:
            check.refuse("the state", "what state_dict() gave", state)
        if check.integer("the state's format", state["format"]) > _STATE_FORMAT:
            raise ValueError(
                f"ClipLoader: this state has format {state['format']}, and this clipaug reads up "
                f"to {_STATE_FORMAT}. Upgrade clipaug."
            )
        if not state.keys() >= {"length", *names}:
            check.refuse("the state", "all that state_dict() gave", state)
        for name in ("epoch", "position"):
            check.integer(f"the state's {name}", state[name], 0, LARGEST)
        cursor = Place(**{name: state[name] for name in names})
        if cursor.position and not cursor.finished and state["length"] != length:
            raise ValueError(
                f"ClipLoader: this state is from the middle of an epoch over {state['length']} "
                f"samples, and the dataset has {length}. Load it with the same dataset, or start "
                "an epoch with set_epoch()."
            )
        self.seed, self._order_seed = cursor.seed, cursor.order_seed
        self.next_epoch = cursor.epoch + cursor.finished
        self._reached = self._loaded = cursor


class IndexBatch(NamedTuple):
    """What a batch sampler gives."""

    indices: list[Any]
    bucket: Bucket | None = None
    spares: Sequence[int] = ()


class Task(NamedTuple):
    """The samples and seeds of one batch."""

    seed: int
    epoch: int
    indices: Any  # a range, an array or a list
    repeats: Sequence[int] | None = None  # how often each index came before; None if never
    samples: Sequence[Any] | None = None  # a stream's samples, which are already read
    counted: int = 0  # if its step is padded, how many samples of all ranks are no padding
    bucket: Bucket | None = None
    spares: Sequence[Any] = ()  # indices, or a stream's samples, to take the place of a bad one
    stride: int = 0  # how far its step moves the position, if not by the `EpochSampler`'s stride

    def names(self) -> list[Any]:
        """How errors call its samples."""
        if self.samples is None:
            return self.listed()
        return [named(*pair) for pair in zip(self.listed(), self.samples, strict=True)]

    def listed(self) -> list[Any]:
        return self.indices.tolist() if isinstance(self.indices, np.ndarray) else [*self.indices]

    def seeds(self) -> list[tuple[int, ...]]:
        pairs = zip(self.listed(), self.repeats or itertools.repeat(0), strict=False)
        return [(self.seed, self.epoch, _index_as_int(index), repeat) for index, repeat in pairs]


def _plain(index: Any) -> Any:
    is_one = hasattr(index, "__index__") and math.prod(getattr(index, "shape", ())) == 1
    return operator.index(index) if is_one else index


def _index_as_int(index: Any) -> int:
    """An integer to seed with. A sampler may give any key that its dataset takes."""
    return index if isinstance(index, int) else zlib.crc32(repr(index).encode())


class EpochSampler(NamedTuple):
    """Cuts an epoch into batches. Of each `stride` samples, a rank takes every `ranks`-th.

    For a batch sampler, `batch_size` is 1, and whole batches are counted in place of samples.
    """

    batch_size: int
    drop_last: bool
    pads: bool
    rank: int = 0
    ranks: int = 1
    # Set in place of the two above when each rank has an order of its own. Ranks may then meet the
    # same index, and these keep their seeds apart.
    own_rank: int = 0
    own_ranks: int = 1
    # Whether a rank takes a run of samples instead, so that gathering puts them back in order.
    in_runs: bool = False

    @classmethod
    def of(cls, batch_size: int, drop_last: bool, shard: Shard, is_given: bool) -> EpochSampler:
        ranks = world_size()
        rank = distributed_rank() if ranks > 1 else 0
        if shard == "off" or (shard == "auto" and is_given):
            return cls(batch_size, drop_last, False, own_rank=rank, own_ranks=ranks)
        return cls(batch_size, drop_last, shard != "exact", rank, ranks)

    @property
    def stride(self) -> int:
        return self.batch_size * self.ranks

    def _end(self, length: int, start: int) -> int:
        """Where the order ends, after dropping the last batch or padding it."""
        remaining = max(length - start, 0)
        if self.drop_last:
            return start + remaining - remaining % self.stride
        return start + remaining + (-remaining % self.ranks if self.pads else 0)

    def _share(self, step: Any) -> Any:
        """This rank's part of the samples that all ranks take in one step."""
        if not self.in_runs:
            return step[self.rank :: self.ranks]
        size = len(step) // self.ranks
        return step[self.rank * size : (self.rank + 1) * size]

    def count(self, length: int, start: int = 0) -> int:
        return len(range(start + self.rank, self._end(length, start), self.stride))

    def of_range(self, length: int, shuffle: bool, cursor: Place) -> Iterator[Task]:
        seed, epoch, end = cursor.seed, cursor.epoch, self._end(length, cursor.position)
        order = permutation(length, cursor.order_seed, epoch) if shuffle else range(length)
        repeats = [self.own_rank] * self.batch_size if self.own_rank else None
        for first in range(cursor.position, end, stride := self.stride):
            stop = min(first + stride, end)
            if not (share := self._share(range(first, stop))):
                continue
            if stop <= length:
                yield Task(seed, epoch, order[share.start : share.stop : share.step], repeats)
            else:  # pad by wrapping round to the start of the order
                indices = [int(order[position % length]) for position in share]
                again = [position // length for position in share]
                yield Task(seed, epoch, indices, again, counted=length - first)

    def started(self, sampler: Iterable[Any], cursor: Place, count: int = 1) -> Iterator[Any]:
        """Its first `count` items are drawn now, from seeded generators."""
        with kept_generators():  # torch's samplers draw all that they need at their first index
            seed_generators((cursor.order_seed, cursor.epoch, self.own_rank))
            indices = iter(sampler)
            return itertools.chain([*itertools.islice(indices, count)], indices)

    def of_batches(
        self, batches: Iterable[IndexBatch], cursor: Place, counts_samples: bool = False
    ) -> Iterator[Task]:
        """With `counts_samples` the position is in samples, and `batches` start from it."""
        seen: Counter[int] = Counter()

        def task(batch: IndexBatch) -> Task:
            entries = [*self._with_repeats(map(_plain, batch.indices), seen)]
            if not entries:
                raise ValueError("ClipLoader: batch_sampler gave a batch with no index in it.")
            indices, repeats, _ = zip(*entries, strict=True)
            return Task(cursor.seed, cursor.epoch, indices, repeats, None, 0, *batch[1:])

        tasks = itertools.islice(map(task, batches), 0 if counts_samples else cursor.position, None)
        while step := [*itertools.islice(tasks, self.ranks)]:
            counted = sum(len(each.indices) for each in step)
            missing = self._end(len(step), 0) - len(step)
            for extra in range(missing):
                step.append(step[extra]._replace(repeats=[-1 - extra] * len(step[extra].indices)))
            for own in self._share(step):
                yield own._replace(counted=counted * bool(missing), stride=counted * counts_samples)

    def of_sampler(self, sampler: Iterable[Any], cursor: Place) -> Iterator[Task]:
        plain = map(_plain, self.started(sampler, cursor))
        # A DistributedSampler's padding is known, so its seeds need not depend on the rank.
        if type(sampler) is DistributedSampler:
            length = len(sampler.dataset)  # type: ignore[arg-type]
            positions = zip(plain, itertools.count(sampler.rank, sampler.num_replicas))
            return self._tasks(
                ((index, position // length, None) for index, position in positions), cursor, False
            )
        return self._tasks(self._with_repeats(plain, Counter()), cursor, False)

    def _with_repeats(self, indices: Iterable[Any], seen: Counter[int]) -> Iterator[_Entry]:
        for index in indices:
            number = _index_as_int(index)
            yield index, seen[number] * self.own_ranks + self.own_rank, None
            seen[number] += 1

    def of_stream(
        self,
        stream: Iterable[Any],
        cursor: Place,
        has_spares: bool,
        worker: int = 0,
        workers: int = 1,
    ) -> Iterator[Task]:
        def entries() -> Iterator[_Entry]:
            index, sample = worker, None
            try:
                for sample in stream:
                    yield index, self.own_rank, _snapshot(sample)
                    index += workers
            except Exception as error:
                place = Keyed(index, f"after {key}") if (key := key_of(sample)) else index
                raise with_sample_context(error, [place]) from error

        if has_spares:
            return self._with_spares(entries(), cursor)
        return self._tasks(entries(), cursor, True)

    def _with_spares(self, entries: Iterator[_Entry], cursor: Place) -> Iterator[Task]:
        """Spares are the latest samples, and for a long bad stretch the epoch's first ones."""
        head = [*itertools.islice(entries, MOST_SPARES)]
        latest: deque[Any] = deque(maxlen=self.stride + MOST_SPARES)

        def noted(entry: _Entry) -> _Entry:
            latest.appendleft(entry[2])
            return entry

        for task in self._tasks(map(noted, itertools.chain(head, entries)), cursor, True):
            yield task._replace(spares=[*latest, *(entry[2] for entry in head)])

    def _tasks(self, entries: Iterator[_Entry], cursor: Place, is_stream: bool) -> Iterator[Task]:
        seed, epoch = cursor.seed, cursor.epoch
        entries = itertools.islice(entries, cursor.position, None)
        while step := [*itertools.islice(entries, self.stride)]:
            count, end = len(step), self._end(len(step), 0)
            for extra in range(end - count):
                index, _, sample = step[extra]
                step.append((index, -1 - extra, sample))  # a count that no real repeat has
            if share := self._share(step[:end]):
                indices, repeats, samples = zip(*share, strict=True)
                read = samples if is_stream else None
                yield Task(seed, epoch, list(indices), repeats, read, count * (end > count))


def _snapshot(sample: Any) -> Any:
    """Copies a sample's lists and dicts, which a stream may reuse, as for a sliding window."""
    if type(sample) is dict:
        return {key: _snapshot(value) for key, value in sample.items()}
    return type(sample)(map(_snapshot, sample)) if type(sample) in (list, tuple) else sample


def world_size() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size()
    size = os.environ.get("WORLD_SIZE", "")
    return max(int(size), 1) if size.isdecimal() and "RANK" in os.environ else 1


def permutation(length: int, seed: int, epoch: int) -> np.ndarray:
    """A shuffled range, from sorting random bits.

    NumPy keeps its bit streams the same from release to release, but not its shuffles.
    """
    bits = np.uint64(length.bit_length())
    keys = np.random.PCG64(make_key((seed, epoch))).random_raw(length)
    keys <<= bits
    keys |= np.arange(length, dtype=np.uint64)
    keys.sort()
    keys &= np.uint64((1 << length.bit_length()) - 1)
    return keys.view(np.int64)


@contextmanager
def checking_order(seed: int) -> Iterator[None]:
    """Wraps an epoch, and warns at its end if this rank shuffled with another seed than rank 0.

    The check never waits: ranks train in step, so rank 0 has begun by the time another ends.
    """
    is_running = distributed.is_available() and distributed.is_initialized()
    if not is_running or (store := default_store()) is None:
        yield
        return
    rank = distributed.get_rank()
    if rank == 0:
        store.set(f"clipaug/order/{seed}", "")
        store.set("clipaug/order", "")
    yield
    if rank and store.check(["clipaug/order"]) and not store.check([f"clipaug/order/{seed}"]):
        warnings.warn(
            f"ClipLoader: rank {rank} shuffles with seed={seed}, and rank 0 with another, so some "
            "samples come twice and some never. Give all ranks one seed; their draws still differ.",
            stacklevel=4,
        )


def seed_generators(seed: Sequence[int]) -> None:
    """Seeds the global generators of torch, Python and NumPy."""
    # All three are Mersenne Twisters, which would give the same numbers for the same seed.
    key = make_key(seed)
    torch.default_generator.manual_seed(extend_key(key, 0))
    random.seed(extend_key(key, 1))
    # NumPy takes only 32 bits from an int, so it gets two.
    np.random.seed(divmod(extend_key(key, 2), 1 << 32))


@contextmanager
def kept_generators() -> Iterator[None]:
    """Restores the global generators of torch, Python and NumPy on exit."""
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


class OwnEpoch:
    """Keeps the loader's epoch in step with that of its `source`: a sampler or a stream.

    If the training loop calls `source.set_epoch` itself, the loader follows. A sampler is always
    told the epoch, or it could repeat one order for ever. A stream with no visible epoch is told
    only when the loop calls the loader's `set_epoch`.
    """

    _is_behind = False  # whether `source` was sent back from an epoch that the loop had named

    def __init__(self, is_sampler: bool) -> None:
        self._is_sampler, self._known = is_sampler, 0

    def named(self, source: Any, upcoming: int) -> int | None:
        """The epoch that the training loop set on `source` since the loader last did, if any."""
        epoch = _visible_epoch(source)
        if epoch is None and self._is_sampler and hasattr(source, "set_epoch"):
            epoch = _swap_epoch(upcoming, source)
        return None if epoch is None or epoch < 0 or epoch == self._known else epoch

    def resume(self, source: Any, epoch: int) -> None:
        """After a state is loaded, keeps the old epoch of `source` from overriding the state's."""
        if (visible := _visible_epoch(source)) is None:
            self.tell(source, epoch, is_named=False)
        else:
            self._known = visible

    def go_back(self, source: Any, epoch: int) -> None:
        """For an iterator that was made before the loop named a later epoch."""
        self.tell(source, epoch, is_named=True)
        self._is_behind = True

    def tell(self, source: Any, epoch: int, is_named: bool) -> None:
        is_named, self._is_behind = is_named or self._is_behind, False
        should_set = is_named or self._is_sampler or _visible_epoch(source) is not None
        if should_set and hasattr(source, "set_epoch"):
            source.set_epoch(epoch)
            self._known = epoch
        if (visible := _visible_epoch(source)) is not None:
            self._known = visible


def _visible_epoch(source: Any) -> int | None:
    epoch = getattr(source, "epoch", getattr(source, "_epoch", None))
    return operator.index(epoch) if epoch is not None and hasattr(epoch, "__index__") else None


def _swap_epoch(epoch: int, source: Any) -> int | None:
    """Calls `source.set_epoch(epoch)`, and returns the epoch that it held before, if that shows.

    The attribute that holds it is found by looking for an int that changes to `epoch`.
    """
    before = {
        name: value for name, value in getattr(source, "__dict__", {}).items() if type(value) is int
    }
    source.set_epoch(epoch)
    for name, old in before.items():
        new = getattr(source, name, None)
        if type(new) is int and new == epoch != old:
            return old
    return None
