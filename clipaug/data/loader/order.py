"""The order of an epoch: which samples make each batch, their seeds, and how far it has come."""

from __future__ import annotations

import itertools
import operator
import os
import random
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
import torch.distributed as distributed
from torch.utils.data import DistributedSampler

from clipaug.data.loader.datasets import with_sample_context
from clipaug.engine.keys import distributed_rank
from clipaug.plan.random import extend_key, make_key
from clipaug.transforms.arguments import Arguments

# A state means the same only while `order.py` gives the same order for it.
STATE_FORMAT = 1
LARGEST = (1 << 63) - 1


@dataclass
class Place:
    """Its fields are the stored form."""

    seed: int
    order_seed: int
    epoch: int
    position: int = 0  # in the epoch's order, before ranks share it out
    finished: bool = False


class Progress:
    def __init__(self, seed: int, all_ranks_agree: bool) -> None:
        self.seed, self.next_epoch = seed, 0
        self._order_seed = seed if all_ranks_agree else None
        self._reached: Place | None = None
        self._loaded: Place | None = None

    def set_epoch(self, epoch: int) -> None:
        self.next_epoch = Arguments("ClipLoader").integer("epoch", epoch, 0, LARGEST)
        self._reached = None

    def _next_place(self, ranks: int) -> Place:
        if self._loaded and self._loaded.epoch == self.next_epoch:
            return Place(**asdict(self._loaded))
        # Ranks cannot agree on a drawn seed without a collective call, which might never return.
        unstated = self.seed if ranks == 1 else 0
        order_seed = unstated if self._order_seed is None else self._order_seed
        return Place(self.seed, order_seed, self.next_epoch)

    def begin(self, ranks: int) -> Place:
        """Where an epoch starts. Its loop keeps that up to date."""
        self._reached = place = self._next_place(ranks)
        self._loaded, self.next_epoch = None, place.epoch + 1
        return place

    def state(self, ranks: int, length: int | None) -> dict[str, Any]:
        place = self._reached or self._next_place(ranks)
        return {"format": STATE_FORMAT, "length": length, **asdict(place)}

    def load(self, state: Mapping[str, Any], length: int | None) -> None:
        check, names = Arguments("ClipLoader"), [field.name for field in fields(Place)]
        if not isinstance(state, Mapping) or "format" not in state:
            check.refuse("the state", "what state_dict() gave", state)
        if check.integer("the state's format", state["format"]) > STATE_FORMAT:
            raise ValueError(
                f"ClipLoader: this state has format {state['format']}, and this clipaug reads up "
                f"to {STATE_FORMAT}. Upgrade clipaug."
            )
        if not state.keys() >= {"length", *names}:
            check.refuse("the state", "all that state_dict() gave", state)
        for name in ("epoch", "position"):
            check.integer(f"the state's {name}", state[name], 0, LARGEST)
        place = Place(**{name: state[name] for name in names})
        if place.position and not place.finished and state["length"] != length:
            raise ValueError(
                f"ClipLoader: this state is from the middle of an epoch over {state['length']} "
                f"samples, and the dataset has {length}. Load it with the same dataset, or start "
                "an epoch with set_epoch()."
            )
        self.seed, self._order_seed = place.seed, place.order_seed
        self.next_epoch = place.epoch + place.finished
        self._reached = self._loaded = place


def seed_generators(seed: Sequence[int]) -> None:
    # All three are Mersenne Twisters, which would give the same numbers for the same seed.
    key = make_key(seed)
    torch.default_generator.manual_seed(extend_key(key, 0))
    random.seed(extend_key(key, 1))
    # Seeded with a list, since an int holds only 32 bits here.
    np.random.seed(divmod(extend_key(key, 2), 1 << 32))


@contextmanager
def kept_generators() -> Iterator[None]:
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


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


class EpochSampler(NamedTuple):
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
                raise with_sample_context(error, [index]) from error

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


def _shown(owner: Any) -> int | None:
    epoch = getattr(owner, "epoch", getattr(owner, "_epoch", None))
    return operator.index(epoch) if epoch is not None and hasattr(epoch, "__index__") else None


def _replaced_by(epoch: int, owner: Any) -> int | None:
    """Tells `owner` the epoch. Whichever attribute then turns into it held the one before."""
    before = {name: own for name, own in getattr(owner, "__dict__", {}).items() if type(own) is int}
    owner.set_epoch(epoch)
    for name, old in before.items():
        new = getattr(owner, name, None)
        if type(new) is int and new == epoch != old:
            return old
    return None


class OwnEpoch:
    """The loop may have called `owner.set_epoch` itself, and the loader then follows it.

    A sampler is always told its epoch, or it could give one order for ever. A stream that keeps
    no epoch in view is told only what the loop tells the loader.
    """

    def __init__(self, is_sampler: bool) -> None:
        self._is_sampler, self._known = is_sampler, 0

    def named(self, owner: Any, upcoming: int) -> int | None:
        """The epoch that the loop has given `owner` since the loader last did."""
        held = _shown(owner)
        if held is None and self._is_sampler and hasattr(owner, "set_epoch"):
            held = _replaced_by(upcoming, owner)
        return None if held is None or held < 0 or held == self._known else held

    def resume(self, owner: Any, epoch: int) -> None:
        """What `owner` held before a state was loaded names no epoch."""
        if (shown := _shown(owner)) is None:
            self.tell(owner, epoch, is_named=False)
        else:
            self._known = shown

    def tell(self, owner: Any, epoch: int, is_named: bool) -> None:
        is_due = is_named or self._is_sampler or _shown(owner) is not None
        if is_due and hasattr(owner, "set_epoch"):
            owner.set_epoch(epoch)
            self._known = epoch
        if (shown := _shown(owner)) is not None:
            self._known = shown


@contextmanager
def checking_order(seed: int) -> Iterator[None]:
    """Around an epoch. Ranks train in step, so rank 0 has begun by the time another ends."""
    if not (distributed.is_available() and distributed.is_initialized()):
        yield
        return
    store, rank = distributed.distributed_c10d._get_default_store(), distributed.get_rank()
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
