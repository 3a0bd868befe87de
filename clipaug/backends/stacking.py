"""Batches in memory that has been used before. Writing to fresh pages costs more than augmenting.

A worker process writes its batches to a few shared files, over and over. It hands each one out
through a newly opened, locked description of the file. The kernel holds that lock for as long as
any process has the file open or mapped through it, or is being sent it. So a file that can be
locked again is one that nothing can see. The files have no names, and go when their last user does.
"""

from __future__ import annotations

import math
import mmap
import os
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch.multiprocessing import get_sharing_strategy
from torch.utils.data import get_worker_info

from clipaug.backends.launch import Job, Launch, Output
from clipaug.backends.sources import CPU, DenseSource
from clipaug.compat import mapped_bytes, shared_bytes
from clipaug.plan.fusion import fuse
from clipaug.plan.spec import DTYPES, MAX_SIDE, spec_of
from clipaug.process import SMALLEST_POOLED, imported, native_fault, no_fork, pool_bytes, setting

# A file goes if it was not needed for this many loans.
_LOANS_KEPT_FOR = 16
_LEAST_WIDTH = 32  # of a clip whose lines the native kernels copy faster than torch


class Block(NamedTuple):
    """The memory of one batch. Write through `writable`, whose pages are mapped already."""

    tensor: torch.Tensor
    writable: torch.Tensor

    def row(self, index: int) -> torch.Tensor:
        """A place for one sample, which `stacked` need not copy."""
        row = self.writable[index]
        vars(row)["_row_of"] = self, index
        return row


def is_loose(row: torch.Tensor) -> bool:
    """Whether it is a block's row that `stacked` has not taken."""
    return "_row_of" in vars(row)


class _SharedFile:
    def __init__(self, size: int) -> None:
        self.size, self._descriptor = size, os.memfd_create("clipaug batch")
        weakref.finalize(self, os.close, self._descriptor)
        os.posix_fallocate(self._descriptor, 0, size)  # so that no write can fail later
        self._pages = mmap.mmap(self._descriptor, size, mmap.MAP_SHARED | mmap.MAP_POPULATE)

    def lend(self, size: int) -> Block | None:
        """None if what it last lent can still be seen."""
        locks = imported("fcntl")
        with open(f"/proc/self/fd/{self._descriptor}", "r+b", 0) as own:
            try:
                locks.flock(own, locks.LOCK_EX | locks.LOCK_NB)
            except BlockingIOError:
                return None
            # A storage for each loan, since torch moves one that it sends to other memory.
            writable = torch.frombuffer(self._pages, dtype=torch.uint8, count=size)
            return Block(mapped_bytes(own.fileno(), size), writable)


_loans = deque[_SharedFile](maxlen=_LOANS_KEPT_FOR)


def _lent(size: int) -> Block:
    with no_fork:
        fitting = (
            file for file in dict.fromkeys(reversed(_loans)) if size <= file.size <= 2 * size
        )
        file, block = next(((f, b) for f in fitting if (b := f.lend(size))), (None, None))
        if not file:
            # Sizes come in steps of an eighth or less, so that batches of changing sizes find one.
            file = _SharedFile(size + -size % (1 << size.bit_length() - 4))
            block = file.lend(size)
        _loans.append(file)
        # About four batches are in use at any time, hence the limit. Dropping a file is safe: a
        # batch in it stays mapped for whoever holds it.
        while sum(kept.size for kept in set(_loans)) > 4 * pool_bytes():
            _loans.popleft()
        assert block
        return block


def _bytes(size: int) -> Block:
    if get_worker_info():  # whose batch would be copied to shared memory anyway
        has_files = sys.platform == "linux" and hasattr(os, "memfd_create")  # some builds lack it
        is_pooled = has_files and SMALLEST_POOLED <= size <= pool_bytes()
        if is_pooled and get_sharing_strategy() == "file_descriptor":
            with suppress(OSError, NotImplementedError):
                return _lent(size)
        data = shared_bytes(size)
    elif not native_fault():
        data = imported("clipaug.backends.native.memory").empty((size,), torch.uint8)
    else:
        data = torch.empty(size, dtype=torch.uint8, device="cpu")
    return Block(data, data)


def new_block(shape: Sequence[int], dtype: torch.dtype) -> Block:
    """On the CPU, and not empty of elements."""
    block = _bytes(math.prod(shape) * dtype.itemsize)
    # Detached, so that to torch it is no view.
    return Block(*(data.view(dtype).view(*shape).detach() for data in block))


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is an ordinary CPU tensor, which a copy of its bytes reproduces."""
    is_dense = type(tensor) is torch.Tensor and tensor.layout is torch.strided and tensor.is_cpu
    return is_dense and not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)


def stacked(tensors: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """As `torch.stack`. None if they are too small to gain from this, or not plain and alike."""
    first, count = tensors[0], len(tensors)
    if not all(_is_plain(t) and t.dtype is first.dtype and t.shape == first.shape for t in tensors):
        return None
    places = [vars(tensor).get("_row_of", (None, 0)) for tensor in tensors]
    block: Block | None = places[0][0]
    are_its_rows = all(own is block and index == at for at, (own, index) in enumerate(places))
    if block and are_its_rows and len(block.tensor) == count:
        for tensor in tensors:
            del vars(tensor)["_row_of"]
        return block.tensor
    if first.nbytes * count < SMALLEST_POOLED:
        return None
    block = new_block((count, *first.shape), first.dtype)
    is_clip = first.ndim == 4 and first.dtype in DTYPES and first.shape[3] >= _LEAST_WIDTH
    is_native = not native_fault() and setting("CLIPAUG_BACKEND") in ("", "auto", "native")
    if is_native and is_clip and max(first.shape) <= MAX_SIDE:
        _copy_natively(tensors, block.writable)
    else:
        torch.stack(list(tensors), out=block.writable)
    return block.tensor


def _copy_natively(clips: Sequence[torch.Tensor], batch: torch.Tensor) -> None:
    """It writes past the cache, which saves reading what it overwrites."""
    spec = spec_of(*clips[0].shape, batch.dtype)
    (group,), output = fuse(spec, ()), Output.of(spec, "TCHW", len(clips), 5)
    launch = Launch([Job(at, group, at) for at in range(len(clips))], output, CPU)
    sources = [DenseSource(clip.resolve_neg(), spec) for clip in clips]
    imported("clipaug.backends.native").run(launch, sources, batch)
