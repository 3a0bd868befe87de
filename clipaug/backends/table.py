"""Stages as tables of rows: the one schema that the native and Triton kernels read."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch

from clipaug.backends.sources import Memory, Pixels
from clipaug.backends.work import Work
from clipaug.plan.axis import Axis
from clipaug.plan.fusing import Stage
from clipaug.plan.program import Program
from clipaug.plan.spec import DTYPES

_VIEW = ("address", "dtype", "frame_stride", "channel_stride", "y_stride", "x_stride")
# Every field is an int64. native/csrc/row.h says the same in C++.
FIELDS = (
    *(f"source_{name}" for name in _VIEW),
    *("source_height", "source_width", "frames", "offsets_at", "channels"),
    *("filter", "border", "program_at"),
    *(f"y_{name}" for name in Axis._fields),
    *(f"x_{name}" for name in Axis._fields),
    *(f"target_{name}" for name in _VIEW),
)
ROW = struct.Struct(f"{len(FIELDS)}q")

_DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_ALIGNMENT = 64


class Table:
    """Rows that can run at once, with the same dtypes."""

    def __init__(self, depth: int, source_dtype: torch.dtype, dtype: torch.dtype) -> None:
        self.depth, self.source_dtype, self.dtype = depth, source_dtype, dtype
        self.rows: list[bytes] = []
        # The largest (frames, channels, height, width) that any row writes.
        self.extent = (0, 0, 0, 0)


class Schedule(NamedTuple):
    tables: list[Table]  # in the order to run them
    data: bytes
    # Rows know memory by address alone, so these must be kept until the rows have run.
    sources: list[Pixels]
    intermediates: list[torch.Tensor]


@lru_cache(maxsize=256)
def encode_program(program: Program) -> bytes:
    parts = [struct.pack("q", len(program))]
    for opcode, operands in program:
        parts.append(struct.pack(f"2q{len(operands)}d", opcode, len(operands), *operands))
    return b"".join(parts)


class _Data:
    """The words that rows point into."""

    def __init__(self) -> None:
        self.positions: dict[bytes, int] = {}
        self.words = 0

    def add(self, item: bytes) -> int:
        at = self.positions.get(item)
        if at is None:
            at = self.positions[item] = self.words
            self.words += len(item) // 8
        return at


def _stage_bytes(stage: Stage, frames: int) -> int:
    size = frames * stage.channels * stage.y.size * stage.x.size * stage.dtype.itemsize
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def intermediate_bytes(work: Work) -> list[int]:
    """Sizes of the buffers that stages hand their results on in. Depths alternate between two."""
    by_depth: dict[int, int] = {}
    for job in work.jobs:
        for depth, stage in enumerate(job.track.stages[:-1]):
            by_depth[depth] = by_depth.get(depth, 0) + _stage_bytes(stage, len(job.track.frames))
    sizes = list(by_depth.values())
    return [max(sizes[parity::2]) for parity in range(min(len(sizes), 2))]


def schedule(work: Work, result: int, allocate: Callable[[int], torch.Tensor]) -> Schedule:
    """The tables that write `work`'s output to the address `result`."""
    intermediates = [allocate(size) for size in intermediate_bytes(work)]
    free: dict[int, int] = {}
    tables: dict[tuple[int, int, int], Table] = {}
    data = _Data()
    sources: list[Pixels] = []
    clip_stride, *result_strides = work.output.strides
    itemsize = work.output.spec.dtype.itemsize

    for source, (frames, first, stages), clip in work.jobs:
        memory = source.memory(frames)
        sources += memory.owners
        count = len(frames)
        for depth, stage in enumerate(stages):
            y, x, filter, border, program, channels, source_dtype, dtype = stage
            if depth == len(stages) - 1:
                target = result + (clip * clip_stride + first * result_strides[0]) * itemsize
                strides = result_strides
            else:
                target = free.get(depth) or intermediates[depth % 2].data_ptr()
                free[depth] = target + _stage_bytes(stage, count)
                strides = [channels * y.size * x.size, y.size * x.size, x.size, 1]

            offsets_at = -1
            if memory.offsets is not None:
                offsets_at = data.add(struct.pack(f"{count}q", *memory.offsets))
            key = depth, _DTYPE_CODES[source_dtype], _DTYPE_CODES[dtype]
            table = tables.get(key) or tables.setdefault(key, Table(depth, source_dtype, dtype))
            table.rows.append(
                ROW.pack(
                    *(memory.address, key[1], *memory.strides, memory.height, memory.width),
                    *(count, offsets_at, channels, filter, border),
                    data.add(encode_program(program)),
                    *y,
                    *x,
                    *(target, key[2], *strides),
                )
            )
            extent = count, channels, y.size, x.size
            if extent != table.extent:
                table.extent = tuple(map(max, extent, table.extent))  # type: ignore[assignment]
            memory = Memory(target, tuple(strides), y.size, x.size, None, ())

    ordered = [tables[key] for key in sorted(tables)]
    return Schedule(ordered, b"".join(data.positions), sources, intermediates)
