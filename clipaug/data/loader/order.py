"""Which samples make up each batch of an epoch, on this rank, and the seed of each."""

from __future__ import annotations

import itertools
import operator
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.utils.data import DistributedSampler

from clipaug.data.loader.blame import blamed
from clipaug.data.loader.progress import Place
from clipaug.data.loader.seeding import kept_generators, seed_generators
from clipaug.engine.keys import distributed_rank
from clipaug.plan.random import make_key

Shard = Literal["auto", "pad", "exact", "off"]
SHARDS = ("auto", "pad", "exact", "off")

_Entry = tuple[Any, int, Any]  # an index, how often it came before, and a stream's sample


class Task(NamedTuple):
    """One batch to make."""

    seed: int
    epoch: int
    indices: Any  # a range, an array or a list
    repeats: Sequence[int] | None = None  # None if all are 0
    samples: Sequence[Any] | None = None  # those of a stream, which has been read already

    def listed(self) -> list[Any]:
        return self.indices.tolist() if isinstance(self.indices, np.ndarray) else [*self.indices]

    def seeds(self) -> list[tuple[int, ...]]:
        pairs = zip(self.listed(), self.repeats or itertools.repeat(0), strict=False)
        return [(self.seed, self.epoch, _number(index), repeat) for index, repeat in pairs]


def _number(index: Any) -> int:
    """A sampler may give any key that its dataset takes."""
    return index if isinstance(index, int) else zlib.crc32(repr(index).encode())


def _as_it_is_now(sample: Any) -> Any:
    """A stream may go on changing a list that it has given, such as a sliding window of frames."""
    if type(sample) is dict:
        return {key: _as_it_is_now(value) for key, value in sample.items()}
    return type(sample)(map(_as_it_is_now, sample)) if type(sample) in (list, tuple) else sample


def world_size() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size()
    size = os.environ.get("WORLD_SIZE", "")
    return max(int(size), 1) if size.isdecimal() and "RANK" in os.environ else 1


def permutation(length: int, seed: int, epoch: int) -> np.ndarray:
    """Sorts random bits, whose stream NumPy keeps from release to release, unlike its shuffles."""
    bits = np.uint64(length.bit_length())
    keys = np.random.PCG64(make_key((seed, epoch))).random_raw(length)
    keys <<= bits
    keys |= np.arange(length, dtype=np.uint64)
    keys.sort()
    keys &= np.uint64((1 << length.bit_length()) - 1)
    return keys.view(np.int64)


class Cutting(NamedTuple):
    """How an order is cut into batches. Of each `stride` samples, a rank takes every `ranks`-th."""

    batch_size: int
    drop_last: bool
    pads: bool
    rank: int = 0
    ranks: int = 1
    # For an order that is this rank's alone, and may share indices with those of the others.
    own_rank: int = 0
    own_ranks: int = 1

    @classmethod
    def of(cls, batch_size: int, drop_last: bool, shard: Shard, is_given: bool) -> Cutting:
        ranks = world_size()
        rank = distributed_rank() if ranks > 1 else 0
        if shard == "off" or (shard == "auto" and is_given):
            return cls(batch_size, drop_last, False, own_rank=rank, own_ranks=ranks)
        return cls(batch_size, drop_last, shard != "exact", rank, ranks)

    @property
    def stride(self) -> int:
        return self.batch_size * self.ranks

    def _end(self, length: int, start: int) -> int:
        left = max(length - start, 0)
        if self.drop_last:
            return start + left - left % self.stride
        return start + left + (-left % self.ranks if self.pads else 0)

    def count(self, length: int, start: int = 0) -> int:
        return len(range(start + self.rank, self._end(length, start), self.stride))

    def of_range(self, length: int, shuffle: bool, place: Place) -> Iterator[Task]:
        seed, epoch, end = place.seed, place.epoch, self._end(length, place.position)
        order = permutation(length, place.order_seed, epoch) if shuffle else range(length)
        stride, ranks = self.stride, self.ranks
        repeats = [self.own_rank] * self.batch_size if self.own_rank else None
        for first in range(place.position + self.rank, end, stride):
            stop = min(first + stride, end)
            if stop <= length:
                yield Task(seed, epoch, order[first:stop:ranks], repeats)
            else:  # padded from the order's start
                own = range(first, stop, ranks)
                indices = [int(order[at % length]) for at in own]
                yield Task(seed, epoch, indices, [at // length for at in own])

    def of_sampler(self, sampler: Iterable[Any], place: Place) -> Iterator[Task]:
        with kept_generators():  # torch's samplers draw all that they need at their first index
            seed_generators((place.order_seed, place.epoch, self.own_rank))
            indices = iter(sampler)
            indices = itertools.chain([*itertools.islice(indices, 1)], indices)
        plain = (operator.index(each) if hasattr(each, "__index__") else each for each in indices)
        if type(sampler) is DistributedSampler:  # whose padding is known, so the rank can stay out
            length = len(sampler.dataset)  # type: ignore[arg-type]
            places = zip(plain, itertools.count(sampler.rank, sampler.num_replicas))
            return self._cut(((index, at // length, None) for index, at in places), place, False)
        return self._cut(self._with_repeats(plain), place, False)

    def _with_repeats(self, indices: Iterable[Any]) -> Iterator[_Entry]:
        seen: Counter[int] = Counter()
        for index in indices:
            number = _number(index)
            yield index, seen[number] * self.own_ranks + self.own_rank, None
            seen[number] += 1

    def of_stream(
        self, stream: Iterable[Any], place: Place, worker: int = 0, workers: int = 1
    ) -> Iterator[Task]:
        def entries() -> Iterator[_Entry]:
            index = worker
            try:
                for sample in stream:
                    yield index, self.own_rank, _as_it_is_now(sample)
                    index += workers
            except Exception as error:
                raise blamed(error, [index]) from error

        return self._cut(entries(), place, True)

    def _cut(self, entries: Iterator[_Entry], place: Place, is_stream: bool) -> Iterator[Task]:
        seed, epoch = place.seed, place.epoch
        entries = itertools.islice(entries, place.position, None)
        while group := [*itertools.islice(entries, self.stride)]:
            for extra in range(self._end(len(group), 0) - len(group)):
                index, _, sample = group[extra]
                group.append((index, -1 - extra, sample))  # a count that no real repeat has
            if own := group[self.rank : self._end(len(group), 0) : self.ranks]:
                indices, repeats, samples = zip(*own, strict=True)
                yield Task(seed, epoch, list(indices), repeats, samples if is_stream else None)
