"""The keys that a call's draws follow from."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, SupportsIndex

import torch

from clipaug.backends.sources import CPU
from clipaug.plan.errors import InputError
from clipaug.plan.random import extend_key, make_key
from clipaug.process import no_fork, setting

Seed = SupportsIndex | Sequence[SupportsIndex]

# Sets a batch's own key apart from those of its clips.
_BATCH = -(1 << 70)

_CAN_DISTRIBUTE = torch.distributed.is_available()

_parent_rank: int | None = None


class Keys(NamedTuple):
    clips: list[int]
    batch: Callable[[], int]  # few pipelines ask for it


def distributed_rank() -> int:
    if _CAN_DISTRIBUTE and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    if _parent_rank is not None:
        return _parent_rank
    rank = setting("RANK")
    return int(rank) if rank.isdecimal() else 0


def inherit_rank(rank: int) -> None:
    """For a spawned worker, which has no process group to ask."""
    global _parent_rank
    _parent_rank = rank


def _key_of(seed: Any, argument: str) -> int:
    try:
        numbers = seed if isinstance(seed, tuple | list) else (seed,)
        return make_key([operator.index(number) for number in numbers])
    except TypeError:
        raise TypeError(f"{argument} must be an int or a tuple of ints, got {seed!r}.") from None


def drawn_seed() -> int:
    """From torch's global generator."""
    with no_fork:  # nor while another thread has seeded it for a step of its own
        return int(torch.empty((), dtype=torch.int64, device=CPU).random_().item())


def _fresh_key() -> int:
    return make_key((drawn_seed(), distributed_rank()))


def keys_for(
    count: int, is_batch: bool, seed: Seed | None, seeds: Sequence[Seed] | None, is_random: bool
) -> Keys:
    if seeds is not None:
        return _keys_of_each(count, is_batch, seed, seeds)
    # A pipeline that draws nothing leaves the global generator alone.
    key = _key_of(seed, "seed") if seed is not None else _fresh_key() if is_random else 0
    clips = [extend_key(key, index) for index in range(count)] if is_batch else [key]
    return Keys(clips, partial(extend_key, key, _BATCH))


def _keys_of_each(count: int, is_batch: bool, seed: Seed | None, seeds: Any) -> Keys:
    if seed is not None:
        raise InputError("got both seed= and seeds=. Pass one of them.")
    if not is_batch:
        raise InputError("seeds= is for a batch, and this is a single clip. Pass seed=.")
    if hasattr(seeds, "tolist"):
        seeds = seeds.tolist()
    if not isinstance(seeds, Sequence) or len(seeds) != count:
        raise InputError(f"seeds= needs one seed for each of the {count} clips, got {seeds!r}.")
    return keys_of_clips([_key_of(each, "each of seeds") for each in seeds])


def keys_of_clips(clips: list[int]) -> Keys:
    return Keys(clips, cache(partial(make_key, (*clips, _BATCH))))
