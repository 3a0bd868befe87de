"""Packing a batch's passes into kernel launches: the words that they read, and their memory.

A template's rows and operands are made once, without what differs between clips: addresses, the
source's strides and size, the window and the amounts. Those are filled in for the whole batch, in
arrays.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch

from clipaug.backends.launch import Launch
from clipaug.backends.sources import Pixels, Source
from clipaug.backends.table import ALIGNMENT, DTYPE_CODES, STAGE_FIELDS, STAGE_ROW
from clipaug.backends.torch.fields import packed_field, packed_values
from clipaug.backends.triton.holes import HOLE, fill_holes
from clipaug.backends.triton.passes import (
    FIELD_WORD,
    Pass,
    is_whole_words,
    passes_of,
    readable,
    resample_taps,
)
from clipaug.backends.triton.variants import COLUMNS, FINISH_STATISTICS, GROUP, RUN, Variant
from clipaug.plan.axis import new
from clipaug.plan.stage import Kernel, Stage

# A mean, which has one statistics word, needs the most.
TOTALS_PER_WORD = 3

# What each job has of its own. Those that are named like a field are added to that field.
_SOURCE_FIELDS = (
    "source_address", "source_frame_stride", "source_channel_stride", "source_y_stride",
    "source_x_stride", "source_height", "source_width", "offsets_at", "partner_offset",
)  # fmt: skip
_WINDOW_FIELDS = ("y_origin", "x_origin", "y_length", "x_length")
_NUMBERS = (
    "zero", "result", "intermediates", "statistics_at", "operands", "amounts",
    *_SOURCE_FIELDS, *_WINDOW_FIELDS,
)  # fmt: skip
_JOB = struct.Struct(f"{len(_NUMBERS)}q")
_RESULT, _INTERMEDIATES, _OPERANDS, _AMOUNTS = map(
    _NUMBERS.index, ("result", "intermediates", "operands", "amounts")
)
_NO_WINDOW = (0, 0, 0, 0)


def _addends(reads_source: bool, is_first: bool, is_last: bool) -> list[int]:
    """For each field of a row, which of its job's numbers is added to it."""
    own = "statistics_at", *_SOURCE_FIELDS * reads_source, *_WINDOW_FIELDS * is_first
    added = {
        "source_address": "intermediates",
        "target_address": "result" if is_last else "intermediates",
        "parameters_at": "operands",
        "program_at": "operands",
        **{name: name for name in own},
    }
    return [_NUMBERS.index(added.get(field, "zero")) for field in STAGE_FIELDS]


_ADDENDS = np.array([_addends(*role) for role in product((False, True), repeat=3)])
# How many chains a template keeps. They differ in the source's memory order, length and so on.
_MOST_CHAINS = 16

_REDUCE, _WARP = Kernel.REDUCE, Kernel.WARP
_MOST_ROWS = 65535  # CUDA's limit on a grid's last axis
# A walk down the lines pays once for its weights and for the lines above its first, so long walks
# do the least work. They are shortened until there are blocks for twice the warps of a large card.
_LONGEST_WALK, _SHORTEST_WALK, _ENOUGH_BLOCKS = 64, 16, 4096


class Row(NamedTuple):
    variant: Variant
    stage: Stage
    shape: tuple[int, int, int, int, torch.dtype]  # frames, channels, height, width, and dtype
    fields: bytes
    role: int  # its line of _ADDENDS


class _Chain(NamedTuple):
    """The rows of a job, in the order that they run."""

    rows: list[Row]
    operands: bytes  # their programs and parameters
    holes: bytes  # in those
    intermediate_bytes: int
    # The words of those that point to arrays, and what makes each. Arrays are too large to keep.
    arrays: list[tuple[int, Callable[[], bytes]]]


class KernelLaunch(NamedTuple):
    variant: Variant
    rows: Sequence[Row]
    jobs: Sequence[int]  # of each row
    targets: frozenset[torch.dtype]  # the dtypes that its rows store
    # Tiles and frames, groups of channels, and rows. It is sized for the largest row.
    grid: tuple[int, int, int]
    # The kernel's arguments: the word at which the rows start, and how a frame is cut into tiles.
    rows_at: int
    across: int
    down: int
    lines: int


class PackedLaunch:
    """All of a launch's work on the host. After `allocate`, its `kernels` write `result`.

    The reductions also need `statistics` float32s, and TOTALS_PER_WORD zeroed int64s for each.
    """

    result: torch.Tensor
    intermediates: torch.Tensor
    _numbers: np.ndarray  # of each job

    def __init__(self, launch: Launch, sources: Sequence[Source]) -> None:
        self.launch, self.statistics, self._intermediate_bytes = launch, 0, 0
        # Rows know memory by address alone, so this must be kept until the rows have run.
        self.owners: dict[int, Pixels] = {}
        self.words = bytearray()
        self._arrays: dict[object, int] = {}
        chains = self._add_jobs(sources)
        self._first_row = len(self.words) // 8
        self.kernels: list[KernelLaunch] = []
        self._roles: list[int] = []
        self._jobs: list[int] = []
        for rows, jobs in _grouped(chains):
            self._add_kernel(rows[0].variant, rows, jobs)
            if self.statistics and rows[0].variant.kernel == "pointwise":
                reducing = [at for at, row in enumerate(rows) if row.stage.kernel is _REDUCE]
                if reducing:
                    rows, jobs = [rows[at] for at in reducing], [jobs[at] for at in reducing]
                    self._add_kernel(FINISH_STATISTICS, rows, jobs)

    def allocate(self) -> None:
        """Take the memory to write to, on the current stream, and complete the rows."""
        output, device, numbers = self.launch.output, self.launch.device, self._numbers
        self.result = torch.empty(output.shape, dtype=output.spec.dtype, device=device)
        self.intermediates = torch.empty(self._intermediate_bytes, dtype=torch.uint8, device=device)
        numbers[:, _RESULT] += self.result.data_ptr()
        numbers[:, _INTERMEDIATES] += self.intermediates.data_ptr()
        places = _ADDENDS.take(self._roles, 0)
        places += np.array(self._jobs)[:, None] * len(_NUMBERS)
        table = np.frombuffer(self.words, np.int64, offset=8 * self._first_row)
        table += numbers.take(places.ravel())

    def _add_jobs(self, sources: Sequence[Source]) -> list[list[Row]]:
        """Add each job's operands to the words, and note its numbers. Gives each job's rows."""
        output, owners, words = self.launch.output, self.owners, self.words
        clip_bytes, frame_bytes = (n * output.spec.dtype.itemsize for n in output.strides[:2])
        statistics, intermediates, target = 0, 0, output.strides[1:]
        in_words: dict[int, bool] = {}
        placed: dict[int, int] = {}  # where the operands of a chain with no holes are
        chains: list[_Chain] = []
        numbers: list[bytes] = []
        all_amounts: list[float] = []
        for source, group, clip, partner in self.launch.jobs:
            frames, first, (stages, slots, kept), window, amounts = group
            address, strides, height, width, offsets, pixels = sources[source].memory(frames)
            is_whole, count, offsets_at, partner_offset = True, len(frames), -1, 0
            for owner in pixels:
                if (key := id(owner)) not in in_words:
                    owners[key], in_words[key] = owner, is_whole_words(owner)
                is_whole &= in_words[key]
            if offsets is not None:
                offsets_at = len(words) // 8
                words += array("q", offsets)
            if partner is not None:
                other = sources[partner].memory(frames)
                partner_offset = other.address - address
                owners |= {id(owner): owner for owner in other.owners}

            stage, taps = stages[0], None
            streamed = readable(strides, stage.source_channels, width, is_whole)
            if window:
                taps = resample_taps(stage.source_dtype, stage.filter, window[3], stage.x.resized)
                if taps > streamed[0]:  # it takes a copy, whose size depends on the window
                    stages, kept, window, taps = group.windowed_stages, None, None, None
            likeness = streamed, taps, count, target
            if not (kept and (chain := kept.get(likeness))):
                chain = _chain(passes_of(stages, streamed, taps), count, slots, target)
                if kept is not None:
                    if len(kept) >= _MOST_CHAINS:
                        kept.clear()
                    kept[likeness] = chain
            chains.append(chain)

            _, operands, holes, between, arrays = chain
            if holes or (operands_at := placed.get(id(chain))) is None:
                operands_at = placed[id(chain)] = len(words) // 8
                words += operands
                for word, make in arrays:
                    self._add_array(2 * operands_at + word, make)
            numbers.append(
                _JOB.pack(
                    0, clip * clip_bytes + first * frame_bytes, intermediates, statistics,
                    operands_at, len(all_amounts),
                    address, *strides, height, width, offsets_at, partner_offset,
                    *window or _NO_WINDOW,
                )
            )  # fmt: skip
            all_amounts += amounts
            intermediates += between
            statistics += slots * count
        self.statistics, self._intermediate_bytes = statistics, intermediates
        self._numbers = np.frombuffer(bytearray().join(numbers), np.int64).reshape(len(chains), -1)
        if all_amounts:
            starts = 2 * self._numbers[:, _OPERANDS], self._numbers[:, _AMOUNTS]
            fill_holes(words, [chain.holes for chain in chains], *starts, all_amounts)
        return [chain.rows for chain in chains]

    def _add_array(self, word: int, make: Callable[[], bytes]) -> None:
        """Add an array unless it is there already, and write its distance into a 4-byte word."""
        if (at := self._arrays.get(make)) is None:
            if (at := self._arrays.get(values := make())) is None:
                at = len(self.words) // 4
                self.words += values + bytes(len(values) % 8)
            self._arrays[make] = self._arrays[values] = at
        struct.pack_into("i", self.words, 4 * word, at - word)

    def _add_kernel(self, variant: Variant, rows: Sequence[Row], jobs: Sequence[int]) -> None:
        _, _, shapes, fields, roles = zip(*rows, strict=True)
        *sides, dtypes = zip(*(distinct := set(shapes)), strict=True)
        (frames, channels, height, width), targets = map(max, sides), frozenset(dtypes)
        groups, across = -(-channels // GROUP), -(-width // COLUMNS)
        if variant is FINISH_STATISTICS:
            height, across, targets = 1, 1, frozenset()
        elif variant.kernel == "pointwise":
            height, across = 1, -(-max([shape[2] * shape[3] for shape in distinct]) // RUN)
        columns = across * -(-frames // variant.frames)
        lines = variant.lines or _walk_length(variant, height, columns * groups * len(rows))
        down = -(-height // lines)
        grid, rows_at = (columns * down, groups, len(rows)), len(self.words) // 8
        self.words += b"".join(fields)
        self._roles += roles
        self._jobs += jobs
        self.kernels.append(
            KernelLaunch(variant, rows, jobs, targets, grid, rows_at, across, down, lines)
        )


def _chain(passes: Sequence[Pass], count: int, slots: int, result: Sequence[int]) -> _Chain:
    """For `count` frames with `slots` words of statistics each, and a result of these strides."""
    # Passes hand their results on in two buffers, in turn.
    sizes, turn = [0, 0], 0
    for _, (y, x, _, _, _, _, channels, _, dtype, kernel, _, _), _, _, _ in passes[:-1]:
        if kernel is not _REDUCE:
            size = count * channels * y[-1] * x[-1] * dtype.itemsize
            sizes[turn], turn = max(sizes[turn], size + -size % ALIGNMENT), 1 - turn
    buffer, next_buffer = 0, sizes[0]

    rows: list[Row] = []
    arrays: list[tuple[int, Callable[[], bytes]]] = []
    operands, holes, reads_source = b"", b"", True
    # The source's are left to each job.
    address = height = width = offsets_at = 0
    strides: Sequence[int] = (0, 0, 0, 0)
    for variant, stage, (program, in_program, _, _, uses), parameters, in_parameters in passes:
        y, x, filter, border, _, taken, given, old, dtype, kernel, _, _ = stage
        program_at, lines, columns = len(operands) // 8, y[-1], x[-1]
        parameters_at = program_at + len(program) // 8
        operands += program + parameters + bytes(len(parameters) % 8)
        for formula, at, *rest in in_program:
            holes += HOLE.pack(formula, 2 * program_at + at, *rest)
        if in_parameters:
            formula, at, *rest = in_parameters
            holes += HOLE.pack(formula, 2 * parameters_at + at, *rest)
        for at, instruction in uses:
            arrays.append((2 * program_at + at, partial(packed_values, instruction, (y, x))))
        if kernel is _WARP and (field := stage.parameters[FIELD_WORD]) is not None:
            arrays.append((2 * parameters_at + FIELD_WORD, partial(packed_field, field, (y, x))))
        if is_last := len(rows) == len(passes) - 1:
            target, target_strides = 0, result
        else:
            target, target_strides = buffer, (given * lines * columns, lines * columns, columns, 1)
        fields = STAGE_ROW.pack(
            address, DTYPE_CODES[old], *strides,
            height, width, count, offsets_at, 0,
            taken, given, kernel, filter, border, parameters_at, program_at,
            0, slots,
            *y, *x,
            target, DTYPE_CODES[dtype], *target_strides,
        )  # fmt: skip
        role = 4 * reads_source + 2 * (not rows) + is_last
        rows.append(new(Row, (variant, stage, (count, given, lines, columns, dtype), fields, role)))
        if kernel is not _REDUCE:
            address, strides, height, width = target, target_strides, lines, columns
            offsets_at, reads_source, buffer, next_buffer = -1, False, next_buffer, buffer
    return new(_Chain, (rows, operands, holes, sizes[0] + sizes[1], arrays))


def _grouped(chains: list[list[Row]]) -> Iterator[tuple[list[Row], list[int]]]:
    """Rows that can run at once, in an order that keeps each job's own.

    The job with the most rows left picks the variant, and all jobs that are waiting for it join.
    Each row comes with the number of its job.
    """
    left = list(map(len, chains))
    waiting: dict[int, list[int]] = {}
    for job, chain in enumerate(chains):
        waiting.setdefault(id(chain[0].variant), []).append(job)
    while most := max(left):
        jobs = waiting.pop(id(chains[left.index(most)][-most].variant))
        for first in range(0, len(jobs), _MOST_ROWS):
            part = jobs[first : first + _MOST_ROWS]
            yield [chains[job][-left[job]] for job in part], part
        for job in jobs:
            left[job] = remaining = left[job] - 1
            if remaining:
                waiting.setdefault(id(chains[job][-remaining].variant), []).append(job)


def _walk_length(variant: Variant, height: int, columns: int) -> int:
    """For `columns` blocks side by side. It divides the height evenly."""
    shortest = _SHORTEST_WALK + (3 * variant.taps if variant.kernel == "stream_blur" else 0)
    longest = max(min(height * columns // _ENOUGH_BLOCKS, _LONGEST_WALK), shortest)
    return -(-height // -(-height // longest))
