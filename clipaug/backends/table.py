"""Stages as tables of rows: the one schema that the native and Triton kernels read."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from clipaug.backends.sources import Pixels
from clipaug.backends.work import Work
from clipaug.plan.axis import Axis
from clipaug.plan.program import Instruction, Program
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import Kernel, Stage

_VIEW = ("address", "dtype", "frame_stride", "channel_stride", "y_stride", "x_stride")
# Every field is an int64. native/csrc/row.h says the same in C++.
FIELDS = (
    *(f"source_{name}" for name in _VIEW),
    *("source_height", "source_width", "frames", "offsets_at", "partner_offset"),
    *("source_channels", "channels", "kernel", "filter", "border", "parameters_at", "program_at"),
    *("statistics_at", "statistics_stride"),
    *(f"y_{name}" for name in Axis._fields),
    *(f"x_{name}" for name in Axis._fields),
    *(f"target_{name}" for name in _VIEW),
)
ROW = struct.Struct(f"{len(FIELDS)}q")

_COUNT = struct.Struct("q")
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_ALIGNMENT = 64
_WRITING = 1 << 30


class Schedule(NamedTuple):
    # Each table has rows that can run at once, with the same kernel and dtypes.
    tables: list[list[bytes]]
    data: bytes
    # How many 8-byte words the reductions need. A frame's slot is at the row's
    # statistics_at + frame * statistics_stride + slot.
    statistics: int
    # Rows know memory by address alone, so these must be kept until the rows have run.
    sources: list[Pixels]
    intermediates: list[torch.Tensor]


_TORCH_ONLY = {Kernel.ELASTIC: "elastic warps", Kernel.JPEG: "JPEG", Kernel.OCCLUDE: "occlusion"}


def lacks_kernel(work: Work) -> str | None:
    """What no backend that reads tables can do."""
    for job in work.jobs:
        for stage in job.track.stages:
            if stage.kernel in _TORCH_ONLY:
                return _TORCH_ONLY[stage.kernel]
    return None


# Most instructions come up in call after call.
@lru_cache(maxsize=256)
def _encode_instruction(instruction: Instruction) -> bytes:
    opcode, channels, operands = instruction
    return struct.pack(f"3q{len(operands)}d", opcode, channels, len(operands), *operands)


def _encode_program(program: Program) -> bytes:
    return b"".join([_COUNT.pack(len(program)), *map(_encode_instruction, program)])


def _encode_parameters(parameters: tuple[float, ...]) -> bytes:
    return struct.pack(f"q{len(parameters)}d", len(parameters), *parameters)


class Data:
    """The words that rows point into.

    Frame offsets are int64 bytes from the source address. Parameters are a count, then doubles.
    A program is a count, then for each instruction its opcode, channels, operand count and doubles.
    An empty program and empty parameters are the first word. The Triton backend encodes programs
    and parameters in its own way, in triton/operands.py.
    """

    def __init__(self) -> None:
        self.words = bytearray(8)
        self._positions: dict[Hashable, int] = {}

    def add(self, encoded: bytes) -> int:
        at = len(self.words) // 8
        self.words += encoded
        return at

    def share(self, item: Any, encode: Callable[[Any], bytes]) -> int:
        """Clips of a batch often have the same program."""
        at = self._positions.setdefault(item, end := len(self.words) // 8)
        if at == end:
            self.words += encode(item)
        return at


def stage_bytes(stage: Stage, frames: int) -> int:
    size = frames * stage.channels * stage.y.size * stage.x.size * stage.dtype.itemsize
    return size + -size % _ALIGNMENT


def planar_strides(stage: Stage) -> tuple[int, int, int, int]:
    """The frame, channel, y and x strides of what a stage hands to the next."""
    plane = stage.y.size * stage.x.size
    return stage.channels * plane, plane, stage.x.size, 1


def intermediate_bytes(work: Work) -> list[int]:
    """Sizes of the buffers that stages hand their results on in. Depths alternate between two."""
    by_depth: dict[int, int] = {}
    for job in work.jobs:
        frames, _, stages, _ = job.track
        for depth in range(len(stages) - 1):
            by_depth[depth] = by_depth.get(depth, 0) + stage_bytes(stages[depth], len(frames))
    sizes = list(by_depth.values())
    return [max(sizes[::2]), max(sizes[1::2])] if len(sizes) > 1 else sizes


def schedule(work: Work, result: int, allocate: Callable[[int], torch.Tensor]) -> Schedule:
    """The tables that write `work`'s output to the address `result`."""
    intermediates = list(map(allocate, intermediate_bytes(work)))
    free: dict[int, int] = {}
    tables: dict[tuple[int, ...], list[bytes]] = {}
    data, statistics = Data(), 0
    sources: list[Pixels] = []
    clip_stride, result_strides = work.output.strides[0], work.output.strides[1:]
    itemsize = work.output.spec.dtype.itemsize

    for source, (frames, first, stages, words), clip, partner in work.jobs:
        count, offsets_at, partner_offset = len(frames), -1, 0
        address, strides, height, width, offsets, owners = source.memory(frames)
        sources += owners
        if offsets is not None:
            offsets_at = data.add(struct.pack(f"{count}q", *offsets))
        if partner:
            other = partner.memory(frames)
            partner_offset = other.address - address
            sources += other.owners

        for depth, stage in enumerate(stages):
            if stage is stages[-1]:
                target = result + (clip * clip_stride + first * result_strides[0]) * itemsize
                target_strides = result_strides
            else:
                target = free.get(depth) or intermediates[depth % 2].data_ptr()
                free[depth] = target + stage_bytes(stage, count)
                target_strides = planar_strides(stage)

            for turn, step in enumerate((*stage.reductions, stage)):
                y, x, filter, border, program, taken, given, old, new, kernel, parameters, _ = step
                old_code, new_code = DTYPE_CODES[old], DTYPE_CODES[new]
                # A depth's reductions run in order, and then all of its rows that write.
                key = depth, _WRITING if step is stage else turn, kernel, old_code, new_code
                row = ROW.pack(
                    address, old_code, *strides,
                    height, width, count, offsets_at, partner_offset,
                    taken, given, kernel, filter, border,
                    data.share(parameters, _encode_parameters) if parameters else 0,
                    data.share(program, _encode_program) if program else 0,
                    statistics, words,
                    *y, *x,
                    target, new_code, *target_strides,
                )  # fmt: skip
                tables.setdefault(key, []).append(row)
            address, strides, height, width = target, target_strides, y.size, x.size
            offsets_at = -1
        statistics += count * words

    ordered = list(map(tables.__getitem__, sorted(tables)))
    return Schedule(ordered, bytes(data.words), statistics, sources, intermediates)
