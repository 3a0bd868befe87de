"""Global and shared memory, with the checks on every access."""

from __future__ import annotations

import ctypes
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from emulator.ptx import Array, PtxError

POISON = 0xCD  # in every byte of a register or of shared memory that was never written


class Buffer(NamedTuple):
    address: int
    size: int
    writable: bool = True

    @classmethod
    def of(cls, owner: torch.Tensor | Array, writable: bool = True) -> Buffer:
        """A tensor's whole storage, or the bytes that an array spans."""
        if isinstance(owner, np.ndarray):
            low, high = np.lib.array_utils.byte_bounds(owner)
            return cls(low, high - low, writable)
        storage = owner.untyped_storage()
        return cls(storage.data_ptr(), storage.nbytes(), writable)


class _Ranges:
    """The union of some buffers."""

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        # The first range is empty, so that every address comes after the start of one.
        self.starts, self.ends = [-(2**63)], [-(2**63)]
        for address, size, _ in sorted(buffers):
            if address < self.ends[-1]:
                self.ends[-1] = max(self.ends[-1], address + size)
            elif size:
                self.starts.append(address)
                self.ends.append(address + size)
        self._starts, self._ends = np.array(self.starts), np.array(self.ends)

    def spans(self, low: int, high: int) -> bool:
        return high <= self.ends[bisect_right(self.starts, low) - 1]

    def meets(self, low: int, high: int) -> bool:
        return low < self.ends[bisect_right(self.starts, high - 1) - 1]

    def hold(self, addresses: Array, size: int) -> Array:
        ends = self._ends[self._starts.searchsorted(addresses, "right") - 1]
        inside: Array = (addresses < ends) & (ends - addresses >= size)
        return inside


class GlobalMemory:
    """The host memory that a kernel may touch. The caller keeps it alive.

    Bytes that are in both a read-only buffer and a writable one are read-only.
    """

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        buffers = list(buffers)
        self._allowed = _Ranges(buffers)
        self._read_only = _Ranges(buffer for buffer in buffers if not buffer.writable)
        starts, ends = self._allowed.starts[1:] or [16], self._allowed.ends[1:] or [16]
        self._base = starts[0] & -32
        # One view over all buffers and the gaps between them, which `offsets` keeps out of.
        span = (ends[-1] - self._base + 31) & -32
        self.bytes = np.asarray(memoryview((ctypes.c_uint8 * span).from_address(self._base)))

    def offsets(self, addresses: Array, size: int, writes: bool) -> Array:
        """Where accesses of `size` bytes are in `bytes`."""
        low, high = int(addresses.min()), int(addresses.max()) + size
        if not self._allowed.spans(low, high):
            inside = self._allowed.hold(addresses, size)
            if not inside.all():
                address = addresses[~inside][0]
                raise PtxError(f"{size} bytes at {address:#x} are outside every buffer")
        may_be_read_only = writes and self._read_only.meets(low, high)
        if may_be_read_only and self._read_only.hold(addresses, 1).any():
            raise PtxError("a read-only buffer is written")
        return addresses - self._base


class SharedMemory:
    """That of several blocks, end to end."""

    def __init__(self, size: int, blocks: int) -> None:
        self.size, self.pitch = size, size + -size % 128
        self.bytes = np.full(blocks * self.pitch, POISON, "u1")
        # For each byte, a bit for each warp that has read or written it since the last barrier.
        self._readers, self._writers = np.zeros((2, len(self.bytes)), "u4")

    def pass_barrier(self) -> None:
        self._readers[:] = self._writers[:] = 0

    def check_race(self, offsets: Array, size: int, warps: Array, writes: bool) -> None:
        """Warps may write the same byte, because compilers do so with equal values."""
        touched, bits = offsets[:, None] + np.arange(size), (1 << warps).astype("u4")[:, None]
        earlier = (self._readers if writes else self._writers)[touched]
        if ((earlier & ~bits != 0) & (writes | (earlier & bits == 0))).any():
            raise PtxError("another warp has used this shared memory since the last barrier")
        np.bitwise_or.at(self._writers if writes else self._readers, touched, bits)
