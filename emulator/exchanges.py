"""Instructions that move values: within a warp, and to and from memory."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from emulator.arithmetic import LOGIC
from emulator.lanes import PRED, S32, S64, U32, Builders, Lanes, Step
from emulator.ptx import DTYPES, UNSIGNED, WARP, Array, DType, Instruction, PtxError

BUILDERS = Builders()

_COMBINING: dict[str, np.ufunc] = {**LOGIC, "add": np.add, "min": np.minimum, "max": np.maximum}
_SPACES = "global shared shared::cta v2 v4 v8"
_ORDERING = "volatile relaxed acquire release acq_rel cta gpu sys"
_CACHING = "nc ca cg cs wb wt L1::evict_first L1::evict_last L1::no_allocate L2::128B"
_MATRICES = "sync aligned m8n8 x1 x2 x4 trans shared shared::cta"


@BUILDERS.add("shfl", "sync up down bfly idx")
def _shuffle(instruction: Instruction) -> Step:
    outs, source, offset, bounds, members = instruction.operands
    (mode,) = instruction.modifiers - {"sync"}

    def step(lanes: Lanes) -> None:
        lane, by = lanes.get("%laneid", S32), lanes.get(offset, S32) & 31
        control = lanes.get(bounds, S32)
        segment = control >> 8 & 31
        limit = lane & segment | control & 31 & ~segment
        if mode == "idx":
            other = lane & segment | by & ~segment
        else:
            other = lane ^ by if mode == "bfly" else lane - by if mode == "up" else lane + by
        valid = other >= limit if mode == "up" else other <= limit
        values = lanes.by_warp(lanes.get(source, U32), members).ravel()
        values = values.take(lanes.lane + (other - lane) * valid)
        for name, result in zip(outs.split("|"), (values, valid), strict=False):
            lanes.put(name, result)

    return step


@BUILDERS.add("vote", "sync ballot any all")
def _vote(instruction: Instruction) -> Step:
    out, source, members = instruction.operands
    (mode,) = instruction.modifiers - {"sync"}

    def step(lanes: Lanes) -> None:
        votes = lanes.by_warp(lanes.get(source, PRED), members)
        result = np.packbits(votes, bitorder="little").view(U32)
        if mode != "ballot":
            result = result != 0 if mode == "any" else result == 0xFFFFFFFF
        lanes.put(out, result.repeat(WARP))

    return step


@BUILDERS.add("redux", f"sync {' '.join(_COMBINING)}")
def _reduce(instruction: Instruction) -> Step:
    (out, source, members), dtype = instruction.operands, DTYPES[instruction.types[0]]
    (mode,) = instruction.modifiers - {"sync"}

    def step(lanes: Lanes) -> None:
        values = lanes.by_warp(lanes.get(source, dtype), members)
        lanes.put(out, _COMBINING[mode].reduce(values, 1, dtype).repeat(WARP))

    return step


def _count_sectors(traffic: Counter[str], how: str, rows: Array) -> None:
    """A row holds a warp's addresses, with -1 for idle lanes."""
    sectors = rows >> 5
    sectors.sort()
    changes = np.count_nonzero(sectors[:, 1:] != sectors[:, :-1])
    traffic[f"{how} requests"] += int(np.count_nonzero(sectors[:, -1] >= 0))
    traffic[f"{how} sectors"] += int(changes + np.count_nonzero(sectors[:, 0] >= 0))


def _count_wavefronts(traffic: Counter[str], rows: Array, size: int) -> None:
    """A warp's request takes as many turns as the most words that it needs from one bank."""
    width = max(size, 4)
    words = np.sort(rows // width)
    is_first = words >= 0
    is_first[:, 1:] &= words[:, 1:] != words[:, :-1]
    banks = np.arange(len(rows))[:, None] * 32 + words % (128 // width)
    hits = np.bincount(banks[is_first], minlength=rows.size).reshape(-1, 32)
    traffic["shared requests"] += int(np.count_nonzero(words[:, -1] >= 0))
    traffic["shared wavefronts"] += int(hits.max(1).sum())


class _Access:
    """One instruction's load, store or atomic of `size` bytes in each lane."""

    def __init__(self, how: str, is_shared: bool, address: list[str], size: int) -> None:
        self.how, self.is_shared, self.size = how, is_shared, size
        self.base, self.offset = address[0], int(address[1], 0) if address[1:] else 0
        self.cell: DType = UNSIGNED.get(size, np.dtype(f"V{size}"))

    def locate(self, lanes: Lanes, on: Array) -> tuple[Array, Array, Any]:
        """Checks and counts the access. Gives the memory, indices into it, and whose they are."""
        if self.is_shared:
            addresses = (lanes.get(self.base, U32).astype(S64) + self.offset) & 0xFFFFFFFF
        else:
            addresses = lanes.get(self.base, S64) + self.offset
        is_full = on.all()
        active = slice(None) if is_full else on
        rows = (addresses if is_full else np.where(on, addresses, -1)).reshape(-1, WARP)
        addresses = addresses[active]
        if not len(addresses):
            return np.empty(0, self.cell), addresses, active
        if self.size > 1 and np.bitwise_or.reduce(addresses) & (self.size - 1):
            raise PtxError(f"an address is not a multiple of {self.size}")
        if self.is_shared:
            data, offsets = lanes.shared.bytes, self._shared_offsets(lanes, addresses, active)
            _count_wavefronts(lanes.context.traffic, rows, self.size)
        else:
            memory = lanes.context.memory
            data, offsets = memory.bytes, memory.offsets(addresses, self.size, self.how != "load")
            _count_sectors(lanes.context.traffic, self.how, rows)
        return data.view(self.cell), offsets >> self.size.bit_length() - 1, active

    def _shared_offsets(self, lanes: Lanes, addresses: Array, active: Any) -> Array:
        shared = lanes.shared
        if addresses.max() + self.size > shared.size:
            raise PtxError(f"an address is past the {shared.size} bytes of shared memory")
        offsets: Array = addresses + lanes.block[active] * shared.pitch
        if lanes.threads > WARP and self.how != "atomic":
            warps = lanes.lane[active] % lanes.threads // WARP
            shared.check_race(offsets, self.size, warps, self.how == "store")
        return offsets

    def load(self, lanes: Lanes, on: Array) -> Array:
        cells, indices, active = self.locate(lanes, on)
        if isinstance(active, slice):
            return cells.take(indices)
        values = np.zeros(lanes.count, self.cell)
        values[active] = cells.take(indices)
        return values

    def store(self, lanes: Lanes, on: Array, values: Array) -> None:
        cells, indices, active = self.locate(lanes, on)
        cells[indices] = values.reshape(-1).view(self.cell)[active]


def _access(instruction: Instruction, how: str, address: list[str], registers: Any) -> _Access:
    count = len(registers) if isinstance(registers, list) else 1
    is_shared = not instruction.modifiers.isdisjoint(("shared", "shared::cta"))
    return _Access(how, is_shared, address, count * DTYPES[instruction.types[0]].itemsize)


@BUILDERS.add("ld", f"param {_SPACES} {_ORDERING} {_CACHING}")
def _load(instruction: Instruction) -> Step:
    (out, address), dtype = instruction.operands, DTYPES[instruction.types[0]]
    access = _access(instruction, "load", address, out)

    def load_parameter(lanes: Lanes) -> None:
        given = lanes.context.arguments[access.base][access.offset :][: access.size]
        lanes.spread(out, np.frombuffer(given * lanes.count, dtype))

    if "param" in instruction.modifiers:
        return load_parameter
    return lambda lanes: lanes.spread(out, access.load(lanes, lanes.on).view(dtype))


@BUILDERS.add("st", f"{_SPACES} {_ORDERING} {_CACHING}")
def _store(instruction: Instruction) -> Step:
    (address, source), dtype = instruction.operands, DTYPES[instruction.types[0]]
    access = _access(instruction, "store", address, source)
    return lambda lanes: access.store(lanes, lanes.on, lanes.gather(source, dtype))


@BUILDERS.add("atom red", f"{_SPACES} {_ORDERING} {' '.join(_COMBINING)}")
def _atomic(instruction: Instruction) -> Step:
    (*outs, address, source), dtype = instruction.operands, DTYPES[instruction.types[0]]
    (combine,) = (_COMBINING[name] for name in instruction.modifiers & _COMBINING.keys())
    access, written = _access(instruction, "atomic", address, source), instruction.written()

    def step(lanes: Lanes) -> None:
        cells, indices, active = access.locate(lanes, lanes.on)
        values = lanes.gather(source, dtype)
        cells = cells.view(dtype).reshape(-1, values.shape[1])
        if lanes.program.read_registers.isdisjoint(written):
            # Not on `cells`: they may span the heap, and `at` would copy all of that and back.
            touched, positions = np.unique(indices, return_inverse=True)
            totals = cells[touched]
            combine.at(totals, positions, values[active])
            cells[touched] = totals
            return
        before = np.zeros_like(values)
        for lane, index in zip(lanes.lane[active], indices, strict=True):
            before[lane] = cells[index]
            cells[index] = combine(before[lane], values[lane])
        lanes.spread(outs[0], before)

    return step


@BUILDERS.add("cp", "async ca cg shared global commit_group wait_group wait_all L2::128B")
def _copy(instruction: Instruction) -> Step:
    """Copies at once, so a missing wait does not show."""
    if "global" not in instruction.modifiers:
        return lambda lanes: None
    target, source, size_text, *rest = instruction.operands
    size, taken = int(size_text, 0), rest[0] if rest else size_text
    reading, writing = _Access("load", False, source, size), _Access("store", True, target, size)

    def step(lanes: Lanes) -> None:
        kept = lanes.get(taken, U32)[:, None] > np.arange(size)
        values = reading.load(lanes, lanes.on & kept[:, 0]).view("u1").reshape(-1, size)
        writing.store(lanes, lanes.on, values * kept)

    return step


def _row_lanes(lanes: Lanes, matrices: int) -> Array:
    """Eight lanes give the addresses of each matrix's rows."""
    on: Array = lanes.by_warp(lanes.on) & (np.arange(WARP) < 8 * matrices)
    return on.ravel()


@BUILDERS.add("ldmatrix", _MATRICES)
def _load_matrices(instruction: Instruction) -> Step:
    out, address = instruction.operands
    access, count = _Access("load", True, address, 16), len(out)

    def step(lanes: Lanes) -> None:
        rows = access.load(lanes, _row_lanes(lanes, count)).view("u2").reshape(-1, 4, 8, 8)
        rows = rows[:, :count]
        if "trans" in instruction.modifiers:
            rows = rows.swapaxes(2, 3)
        lanes.spread(out, rows.copy().view("u4").reshape(-1, count, WARP).swapaxes(1, 2))

    return step


@BUILDERS.add("stmatrix", _MATRICES)
def _store_matrices(instruction: Instruction) -> Step:
    address, sources = instruction.operands
    access = _Access("store", True, address, 16)

    def step(lanes: Lanes) -> None:
        padded = lanes.by_warp(lanes.gather((sources * 4)[:4], U32))
        rows = padded.swapaxes(1, 2).copy().view("u2").reshape(-1, 4, 8, 8)
        if "trans" in instruction.modifiers:
            rows = rows.swapaxes(2, 3)
        access.store(lanes, _row_lanes(lanes, len(sources)), rows.copy())

    return step
