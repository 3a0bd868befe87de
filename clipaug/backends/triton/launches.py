"""Packing a batch's passes into kernel launches: the words that they read, and their memory.

Clips that share their stages share the work of packing. Their rows are made once, with stand-ins
for what differs between clips: addresses, the place of the statistics, and the window. Those are
then filled in for the whole batch, in arrays.
"""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from clipaug.backends.launch import Job, Launch
from clipaug.backends.sources import Memory, Pixels, Source
from clipaug.backends.table import (
    ADDRESS_FIELDS,
    ALIGNMENT,
    DTYPE_CODES,
    FIELDS,
    ROW,
    WINDOW_FIELDS,
    Data,
)
from clipaug.backends.triton.passes import is_whole_words, passes_of, window_taps
from clipaug.backends.triton.variants import COLUMNS, FINISH_STATISTICS, GROUP, RUN, Variant
from clipaug.plan.axis import new
from clipaug.plan.stage import Kernel, Stage

# A mean, which has one statistics word, needs the most.
TOTALS_PER_WORD = 3

# An address in a row starts as an offset from one of its job's three bases, named in the top bits.
_OFFSET_BITS = 60
_SOURCE, _RESULT, _INTERMEDIATES = (base << _OFFSET_BITS for base in range(3))
_STATISTICS = FIELDS.index("statistics_at")
_NO_WINDOW = (0, 0, 0, 0)

_REDUCE = Kernel.REDUCE
_MOST_ROWS = 65535  # CUDA's limit on a grid's last axis
# A walk down the lines pays once for its weights and for the lines above its first, so long walks
# do the least work. They are shortened until there are blocks for twice the warps of a large card.
_LONGEST_WALK, _SHORTEST_WALK, _ENOUGH_BLOCKS = 64, 16, 4096


class Row(NamedTuple):
    variant: Variant
    stage: Stage
    shape: tuple[int, int, int, int, torch.dtype]  # frames, channels, height, width, and dtype
    fields: bytes


class _Chain(NamedTuple):
    """The rows of a job, in the order that they run."""

    rows: list[Row]
    intermediate_bytes: int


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

    def __init__(self, launch: Launch, sources: Sequence[Source]) -> None:
        self.launch, self.statistics, self._intermediate_bytes = launch, 0, 0
        # Rows know memory by address alone, so this must be kept until the rows have run.
        self.owners: dict[int, Pixels] = {}
        self._data = Data()
        chains, numbers = self._chains(sources)
        self._first_row = len(self._data.words) // 8
        self.kernels: list[KernelLaunch] = []
        for rows, jobs in _grouped(chains):
            self._add_kernel(rows[0].variant, rows, jobs)
            reducing = [at for at, row in enumerate(rows) if row.stage.kernel is _REDUCE]
            if reducing:
                rows, jobs = [rows[at] for at in reducing], [jobs[at] for at in reducing]
                self._add_kernel(FINISH_STATISTICS, rows, jobs)
        self.words = self._data.words

        self._numbers = np.frombuffer(array("q", numbers), np.int64).reshape(len(chains), -1)
        row_jobs = [job for kernel in self.kernels for job in kernel.jobs]
        self._row_jobs, table = np.array(row_jobs), self._table()
        if self.statistics:
            table[:, _STATISTICS] += self._numbers[self._row_jobs, 3]
        # Going backwards, each job ends up with its first row, which is the one that has a window.
        first_rows = dict(zip(reversed(row_jobs), reversed(range(len(row_jobs))), strict=True))
        table[[[first_rows[job]] for job in range(len(chains))], WINDOW_FIELDS] += self._numbers[
            :, 4:
        ]

    def _table(self) -> np.ndarray:
        """A view of all rows, with a column for each of FIELDS."""
        return np.frombuffer(self.words, np.int64)[self._first_row :].reshape(-1, len(FIELDS))

    def allocate(self) -> None:
        """Take the memory to write to, on the current stream, and put all addresses in the rows."""
        output, device, table = self.launch.output, self.launch.device, self._table()
        self.result = torch.empty(output.shape, dtype=output.spec.dtype, device=device)
        self.intermediates = self.result.new_empty(self._intermediate_bytes, dtype=torch.uint8)
        starts = 0, self.result.data_ptr() - _RESULT, self.intermediates.data_ptr() - _INTERMEDIATES
        bases, addresses = self._numbers[:, :3] + starts, table[:, ADDRESS_FIELDS]
        table[:, ADDRESS_FIELDS] = (
            addresses + bases[self._row_jobs[:, None], addresses >> _OFFSET_BITS]
        )

    def _chains(self, sources: Sequence[Source]) -> tuple[list[list[Row]], list[int]]:
        """Each job's rows, and its numbers: the three bases, its statistics, and its window."""
        output, owners, statistics, intermediates = self.launch.output, self.owners, 0, 0
        clip_bytes, frame_bytes = (n * output.spec.dtype.itemsize for n in output.strides[:2])
        shared: dict[Hashable, _Chain] = {}
        in_words: dict[int, bool] = {}
        chains: list[list[Row]] = []
        numbers: list[int] = []
        for job in self.launch.jobs:
            source, (frames, first, stages, words), clip, partner, window = job
            address, strides, height, width, offsets, kept = memory = sources[source].memory(frames)
            is_whole = True
            for owner in kept:
                if (key := id(owner)) not in in_words:
                    owners[key], in_words[key] = owner, is_whole_words(owner)
                is_whole &= in_words[key]
            taps = window_taps(stages[0], window[3], strides, width) if window and is_whole else 0
            if offsets is not None or partner is not None or (window and not taps):
                chain, window = self._chain(job, job.group.stages, sources, memory, is_whole), None
            else:
                likeness = id(stages), len(frames), strides, height, width, is_whole, taps
                if likeness not in shared:
                    shared[likeness] = self._chain(job, stages, sources, memory, is_whole, taps)
                chain = shared[likeness]
            chains.append(chain.rows)
            numbers += address, clip * clip_bytes + first * frame_bytes, intermediates, statistics
            numbers += window or _NO_WINDOW
            intermediates += chain.intermediate_bytes
            statistics += words * len(frames)
        self.statistics, self._intermediate_bytes = statistics, intermediates
        return chains, numbers

    def _chain(
        self,
        job: Job,
        stages: Sequence[Stage],
        sources: Sequence[Source],
        memory: Memory,
        is_whole: bool,
        taps: int = 0,
    ) -> _Chain:
        data, (frames, _, _, words) = self._data, job.shared
        _, strides, height, width, offsets, _ = memory
        count, address, offsets_at, partner_offset = len(frames), _SOURCE, -1, 0
        if offsets is not None:
            offsets_at = data.add(array("q", offsets).tobytes())
        if job.partner is not None:
            partner = sources[job.partner].memory(frames)
            partner_offset = partner.address - memory.address
            self.owners |= {id(owner): owner for owner in partner.owners}
        passes = passes_of(stages, memory, is_whole, taps)

        # Passes hand their results on in two buffers, in turn.
        sizes, turn = [0, 0], 0
        for _, (y, x, _, _, _, _, channels, _, dtype, kernel, _, _), _, _ in passes[:-1]:
            if kernel is not _REDUCE:
                size = count * channels * y[-1] * x[-1] * dtype.itemsize
                sizes[turn], turn = max(sizes[turn], size + -size % ALIGNMENT), 1 - turn
        buffer, next_buffer = _INTERMEDIATES, _INTERMEDIATES + sizes[0]

        rows: list[Row] = []
        for variant, stage, program, parameters in passes:
            y, x, filter, border, _, taken, given, old, dtype, kernel, _, _ = stage
            lines, columns = y[-1], x[-1]
            if len(rows) == len(passes) - 1:
                target, target_strides = _RESULT, self.launch.output.strides[1:]
            else:
                target, target_strides = (
                    buffer,
                    (given * lines * columns, lines * columns, columns, 1),
                )
            fields = ROW.pack(
                address, DTYPE_CODES[old], *strides,
                height, width, count, offsets_at, partner_offset,
                taken, given, kernel, filter, border,
                data.share(parameters), data.share(program),
                0, words,
                *y, *x,
                target, DTYPE_CODES[dtype], *target_strides,
            )  # fmt: skip
            rows.append(new(Row, (variant, stage, (count, given, lines, columns, dtype), fields)))
            if kernel is not _REDUCE:
                address, strides, height, width = target, target_strides, lines, columns
                offsets_at, buffer, next_buffer = -1, next_buffer, buffer
        return new(_Chain, (rows, sizes[0] + sizes[1]))

    def _add_kernel(self, variant: Variant, rows: Sequence[Row], jobs: Sequence[int]) -> None:
        _, _, shapes, fields = zip(*rows, strict=True)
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
        grid, rows_at = (columns * down, groups, len(rows)), self._data.add(b"".join(fields))
        self.kernels.append(
            KernelLaunch(variant, rows, jobs, targets, grid, rows_at, across, down, lines)
        )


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
