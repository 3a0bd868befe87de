"""Stages as tables of rows: the one schema that the native and Triton kernels read."""

from __future__ import annotations

import struct
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.backends.launch import Launch
from clipaug.backends.sources import Pixels, Source
from clipaug.backends.torch.fields import packed_field, values_of
from clipaug.plan.axis import Axis, new
from clipaug.plan.ops import blur_weights
from clipaug.plan.program import Instruction, Opcode, Program
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import WARP_FIELD, Kernel, Stage

_VIEW = ("address", "dtype", "frame_stride", "channel_stride", "y_stride", "x_stride")
# Every field is an int64. native/csrc/row.h says the same in C++.
STAGE_FIELDS = (
    *(f"source_{name}" for name in _VIEW),
    *("source_height", "source_width", "frames", "offsets_at", "partner_offset"),
    *("source_channels", "channels", "kernel", "filter", "border", "parameters_at", "program_at"),
    *("statistics_at", "statistics_stride"),
    *(f"y_{name}" for name in Axis._fields),
    *(f"x_{name}" for name in Axis._fields),
    *(f"target_{name}" for name in _VIEW),
)
STAGE_ROW = struct.Struct(f"{len(STAGE_FIELDS)}q")
# Only the native kernels write patches.
_PATCH = "first_frame", "frames", "height", "width", "merge"
FIELDS = (*STAGE_FIELDS, *(f"patch_{name}" for name in _PATCH))
ROW = struct.Struct(f"{len(FIELDS)}q")

# The fields that differ between calls which share their stages.
_SOURCE, _TARGET = FIELDS.index("source_address"), FIELDS.index("target_address")
_TOP, _LEFT, _HEIGHT, _WIDTH = map(FIELDS.index, ("y_origin", "x_origin", "y_length", "x_length"))

_COUNT = struct.Struct("q")
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
ALIGNMENT = 64
_WRITING = 1 << 30
_FRAMES = (0,) * 5  # a row's patch fields, if it writes frames
# A gain map or a field may take megabytes and thousands of launches are cached, so few keep theirs.
_LARGE_BYTES, _MOST_LARGE = 1 << 16, 8
_large: deque[dict[Any, Any]] = deque()


class Tables(NamedTuple):
    """A launch as the native backend reads it."""

    # Each table has rows that can run at once, with the same kernel and dtypes.
    tables: list[bytes]
    data: bytes
    # How many 8-byte words the reductions need. A frame's slot is at the row's
    # statistics_at + frame * statistics_stride + slot.
    statistics: int
    # Rows know memory by address alone, so these must be kept until the rows have run.
    owners: Sequence[Pixels]
    intermediates: Sequence[torch.Tensor]


_TORCH_ONLY = {Kernel.JPEG: "JPEG", Kernel.CODEC: "video compression"}


def lacks_kernel(stages: Sequence[Stage]) -> str | None:
    """What no backend that reads tables can do."""
    for stage in stages:
        if stage.kernel in _TORCH_ONLY:
            return _TORCH_ONLY[stage.kernel]
    return None


# Most instructions and programs come up in call after call.
@lru_cache(maxsize=256)
def _encode_instruction(instruction: Instruction) -> bytes:
    opcode, channels, operands = instruction
    return struct.pack(f"3q{len(operands)}d", opcode, channels, len(operands), *operands)


@lru_cache(maxsize=256)
def _encode_program(program: Program) -> bytes:
    return b"".join([_COUNT.pack(len(program)), *map(_encode_instruction, program)])


def _add_program(data: Data, stage: Stage) -> int:
    try:
        return data.share(_encode_program(stage.program))
    except TypeError:  # an array has no hash
        return data.share(_encode_program(tuple([_placed(data, i, stage) for i in stage.program])))


def _placed(data: Data, instruction: Instruction, stage: Stage) -> Instruction:
    """With its array put in the data. tables.h gives its operands, and its place comes last."""
    opcode, channels, operands = instruction
    if opcode not in (Opcode.LOOKUP, Opcode.GAIN):
        return instruction
    values = values_of(instruction, stage[:2])
    numbers = (operands[0], *values.shape) if opcode is Opcode.LOOKUP else (len(values),)
    return Instruction(opcode, channels, (*numbers, data.share_array(values)))


def _encode_parameters(data: Data, stage: Stage) -> bytes:
    kernel, parameters = stage.kernel, stage.parameters
    if kernel is Kernel.WARP:  # a field's place, or 0, stands for it
        dtype = torch.float64 if stage.source_dtype is torch.float64 else torch.float32
        field = parameters[WARP_FIELD]
        at = 0 if field is None else data.share(packed_field(field, stage[:2], dtype))
        parameters = (*parameters[:WARP_FIELD], at, *parameters[WARP_FIELD + 1 :])
    elif kernel is Kernel.CONVOLVE:  # the kernel takes the radii and then the weights
        down, across = blur_weights(parameters)
        parameters = (*parameters[:2], *down, *across)
    return struct.pack(f"q{len(parameters)}d", len(parameters), *parameters)


class Data:
    """The words that rows point into.

    Frame offsets are int64 bytes from the source address. Parameters are a count, then doubles.
    A program is a count, then for each instruction its opcode, channels, operand count and doubles.
    Arrays are bare floats. An empty program and empty parameters are the first word.
    """

    def __init__(self) -> None:
        self.words = bytearray(8)
        self._positions: dict[bytes, int] = {b"": 0}
        self._arrays: dict[object, tuple[int, np.ndarray]] = {}  # held, so no address is used again

    def add(self, encoded: bytes | memoryview) -> int:
        at = len(self.words) // 8
        self.words += encoded
        return at

    def share_array(self, values: np.ndarray) -> int:
        """As `share`, but by their memory, since hashing them would take as long as using them."""
        key = values.ctypes.data, values.shape, values.strides
        if key not in self._arrays:
            self._arrays[key] = self.add(np.ascontiguousarray(values).data), values
            self.words += bytes(values.nbytes % 8)
        return self._arrays[key][0]

    def share(self, encoded: bytes) -> int:
        """As `add`, but only once for equal bytes. Clips of a batch often have the same program."""
        if (at := self._positions.get(encoded)) is None:
            at = self._positions[encoded] = len(self.words) // 8
            self.words += encoded + bytes(-len(encoded) % 8)
        return at


def stage_bytes(stage: Stage, frames: int) -> int:
    size = frames * stage.channels * stage.y.size * stage.x.size * stage.dtype.itemsize
    return size + -size % ALIGNMENT


def planar_strides(stage: Stage) -> tuple[int, int, int, int]:
    """The frame, channel, y and x strides of what a stage hands to the next."""
    plane = stage.y.size * stage.x.size
    return stage.channels * plane, plane, stage.x.size, 1


def intermediate_bytes(launch: Launch) -> list[int]:
    """Sizes of the buffers that stages hand their results on in. Depths alternate between two."""
    by_depth: dict[int, int] = {}
    for job in launch.jobs:
        if len(stages := job.group.template.stages) > 1:
            frames = len(job.group.frames)
            for depth, stage in enumerate(stages[:-1]):
                by_depth[depth] = by_depth.get(depth, 0) + stage_bytes(stage, frames)
    sizes = list(by_depth.values())
    return [max(sizes[::2]), max(sizes[1::2])] if len(sizes) > 1 else sizes


def pack(
    launch: Launch, sources: Sequence[Source], result: int, allocate: Callable[[int], torch.Tensor]
) -> Tables:
    """The tables that write `launch`'s output to the address `result`.

    A cached launch of one row keeps that row, and only gets new addresses and a new window.
    """
    source, (frames, _, (stages, _, _), window, amounts), _, _ = launch.jobs[0]
    if launch.packed is None or len(stages) > 1 or stages[0].reductions:
        return _packed_anew(launch, sources, result, allocate)
    address, strides, _, _, offsets, owners = sources[source].memory(frames)
    layout = strides, tuple(offsets or ()), amounts
    if not (kept := launch.packed.get(layout)):
        tables = _packed_anew(launch, sources, result, allocate)
        launch.packed.clear()
        launch.packed[layout] = array("q", tables.tables[0]), tables.data
        if len(tables.data) > _LARGE_BYTES:
            _large.append(launch.packed)
            if len(_large) > _MOST_LARGE:
                _large.popleft().clear()
        return tables
    row = kept[0][:]
    row[_SOURCE], row[_TARGET] = address, result
    if window:
        row[_TOP], row[_LEFT], row[_HEIGHT], row[_WIDTH] = window
    return new(Tables, ([row.tobytes()], kept[1], 0, owners, ()))


def _packed_anew(
    launch: Launch, sources: Sequence[Source], result: int, allocate: Callable[[int], torch.Tensor]
) -> Tables:
    intermediates = list(map(allocate, intermediate_bytes(launch)))
    free: dict[int, int] = {}
    tables: dict[tuple[int, ...], list[bytes]] = {}
    data, statistics = Data(), 0
    kept: dict[int, Pixels] = {}
    clip_stride, result_strides = launch.output.strides[0], launch.output.strides[1:]
    itemsize = launch.output.spec.dtype.itemsize

    for source, group, clip, partner in launch.jobs:
        (frames, first, (_, words, _), _, _), stages = group, group.stages
        count, offsets_at, partner_offset = len(frames), -1, 0
        address, strides, height, width, offsets, owners = sources[source].memory(frames)
        if offsets is not None:
            offsets_at = data.add(struct.pack(f"{count}q", *offsets))
        if partner is not None:
            other = sources[partner].memory(frames)
            partner_offset, owners = other.address - address, (*owners, *other.owners)
        for owner in owners:
            kept[id(owner)] = owner

        for depth, stage in enumerate(stages):
            if depth == len(stages) - 1:
                target = result + (clip * clip_stride + first * result_strides[0]) * itemsize
                target_strides = result_strides
                patches = (first, *launch.output.patches[:4]) if launch.output.patches else _FRAMES
            else:
                target = free.get(depth) or intermediates[depth % 2].data_ptr()
                free[depth] = target + stage_bytes(stage, count)
                target_strides, patches = planar_strides(stage), _FRAMES

            for turn, step in enumerate((*stage.reductions, stage)):
                y, x, filter, border, program, taken, given, old, dtype, kernel, parameters, _ = (
                    step
                )
                old_code, new_code = DTYPE_CODES[old], DTYPE_CODES[dtype]
                # A depth's reductions run in order, and then all of its rows that write.
                key = depth, _WRITING if step is stage else turn, kernel, old_code, new_code
                row = ROW.pack(
                    address, old_code, *strides,
                    height, width, count, offsets_at, partner_offset,
                    taken, given, kernel, filter, border,
                    data.share(_encode_parameters(data, step)) if parameters else 0,
                    _add_program(data, step) if program else 0,
                    statistics, words,
                    *y, *x,
                    target, new_code, *target_strides,
                    *(patches if step is stage else _FRAMES),
                )  # fmt: skip
                tables.setdefault(key, []).append(row)
            address, strides, height, width = target, target_strides, y.size, x.size
            offsets_at = -1
        statistics += count * words

    ordered = [b"".join(tables[key]) for key in sorted(tables)]
    return Tables(ordered, bytes(data.words), statistics, list(kept.values()), intermediates)
