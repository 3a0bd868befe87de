"""Noticing ranks that shuffle differently, with no collective call that might never return."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed as distributed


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
