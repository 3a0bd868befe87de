"""The passes of a batch as launches, with the words that they read and the memory between them."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from clipaug.backends.sources import Memory, Pixels
from clipaug.backends.table import DTYPE_CODES, ROW, Data, planar_strides, stage_bytes
from clipaug.backends.triton.passes import Pass, passes_of
from clipaug.backends.triton.variants import COLUMNS, FINISH_STATISTICS, GROUP, RUN, Variant
from clipaug.backends.work import Job, Work
from clipaug.plan.stage import Kernel, Stage

# A mean, which has one statistics word, needs the most.
TOTALS_PER_WORD = 3

_MOST_ROWS = 65535  # CUDA's limit on a grid's last axis
# A walk down the lines pays once for its weights and for the lines above its first, so long walks
# do the least work. They are shortened until there are blocks for twice the warps of a large card.
_LONGEST_WALK, _SHORTEST_WALK, _ENOUGH_BLOCKS = 64, 16, 4096


class Row(NamedTuple):
    variant: Variant
    stage: Stage
    frames: int
    fields: bytes


class Launch(NamedTuple):
    variant: Variant
    rows: Sequence[Row]
    targets: frozenset[torch.dtype]  # the dtypes that they store
    # Tiles and frames, groups of channels, and rows. It is sized for the largest row.
    grid: tuple[int, int, int]
    # The kernel's arguments: the word at which the rows start, and how a frame is cut into tiles.
    rows_at: int
    across: int
    down: int
    lines: int


class Schedule:
    """All of a call's work on the host. Its `launches` write `result`.

    The reductions also need `statistics` float32s, and TOTALS_PER_WORD zeroed int64s for each.
    """

    def __init__(self, work: Work) -> None:
        self.work, self.statistics, self._data = work, 0, Data()
        shape, dtype = work.output.shape, work.output.spec.dtype
        self.result = torch.empty(shape, dtype=dtype, device=work.device)
        self._result_address = self.result.data_ptr()
        memories = [job.source.memory(job.track.frames) for job in work.jobs]
        passes = list(map(passes_of, (job.track.stages for job in work.jobs), memories))
        sizes = list(map(_buffer_sizes, work.jobs, passes))

        # Rows know memory by address alone, so these must be kept until the rows have run.
        self.sources: list[Pixels] = [owner for memory in memories for owner in memory.owners]
        self.intermediates: list[torch.Tensor] = []
        free = 0
        if total := sum(map(sum, sizes)):
            self.intermediates.append(torch.empty(total, dtype=torch.uint8, device=work.device))
            free = self.intermediates[0].data_ptr()

        chains = []
        for job, memory, job_passes, size in zip(work.jobs, memories, passes, sizes, strict=True):
            chains.append(self._rows(job, memory, job_passes, (free, free + size[0])))
            free += sum(size)
        self.launches: list[Launch] = []
        for rows in _grouped(chains):
            self._add_launch(rows[0].variant, rows)
            if reductions := [row for row in rows if row.stage.kernel is Kernel.REDUCE]:
                self._add_launch(FINISH_STATISTICS, reductions)
        self.words = self._data.words

    def _rows(
        self, job: Job, memory: Memory, passes: Sequence[Pass], buffers: tuple[int, int]
    ) -> list[Row]:
        """Passes hand their results on in the two `buffers`, in turn."""
        data, output, track = self._data, self.work.output, job.track
        address, strides, height, width, offsets, _ = memory
        frames, offsets_at, partner_offset = len(track.frames), -1, 0
        if offsets is not None:
            offsets_at = data.add(array("q", offsets).tobytes())
        if job.partner:
            partner = job.partner.memory(track.frames)
            partner_offset = partner.address - address
            self.sources += partner.owners

        rows: list[Row] = []
        for variant, stage, program, parameters in passes:
            y, x, filter, border, _, taken, given, old, new, kernel, _, _ = stage
            if len(rows) == len(passes) - 1:
                offset = job.clip * output.strides[0] + track.first * output.strides[1]
                target = self._result_address + offset * new.itemsize
                target_strides = output.strides[1:]
            else:
                target, target_strides = buffers[0], planar_strides(stage)
            fields = ROW.pack(
                address, DTYPE_CODES[old], *strides,
                height, width, frames, offsets_at, partner_offset,
                taken, given, kernel, filter, border,
                data.share(parameters, _whole_words), data.share(program, _whole_words),
                self.statistics, track.statistics,
                *y, *x,
                target, DTYPE_CODES[new], *target_strides,
            )  # fmt: skip
            rows.append(Row(variant, stage, frames, fields))
            if kernel is not Kernel.REDUCE:
                address, strides, height, width = target, target_strides, y.size, x.size
                offsets_at, buffers = -1, buffers[::-1]
        self.statistics += frames * track.statistics
        return rows

    def _add_launch(self, variant: Variant, rows: Sequence[Row]) -> None:
        shapes = {
            (frames, stage.channels, stage.y.size, stage.x.size) for _, stage, frames, _ in rows
        }
        targets = frozenset([row.stage.dtype for row in rows])
        frames, channels, height, width = map(max, zip(*shapes, strict=True))
        groups, across = -(-channels // GROUP), -(-width // COLUMNS)
        if variant is FINISH_STATISTICS:
            height, across, targets = 1, 1, frozenset()
        elif variant.kernel == "pointwise":
            height, across = 1, -(-max([shape[2] * shape[3] for shape in shapes]) // RUN)
        columns = across * -(-frames // variant.frames)
        lines = variant.lines or _walk_length(variant, height, columns * groups * len(rows))
        down = -(-height // lines)
        rows_at = self._data.add(b"".join([row.fields for row in rows]))
        grid = columns * down, groups, len(rows)
        self.launches.append(Launch(variant, rows, targets, grid, rows_at, across, down, lines))


def _whole_words(encoded: bytes) -> bytes:
    return encoded + bytes(-len(encoded) % 8)


def _buffer_sizes(job: Job, passes: Sequence[Pass]) -> tuple[int, int]:
    if len(passes) == 1:
        return 0, 0
    stages = [stage for _, stage, _, _ in passes[:-1] if stage.kernel is not Kernel.REDUCE]
    sizes = [stage_bytes(stage, len(job.track.frames)) for stage in stages]
    return max(sizes[::2], default=0), max(sizes[1::2], default=0)


def _grouped(chains: list[list[Row]]) -> Iterator[list[Row]]:
    """Rows that can run at once, in an order that keeps each clip's own.

    The clip with the most rows left picks the variant, and all clips that are waiting for it join.
    """
    while chains:
        variant = max(chains, key=len)[0].variant
        rows = [chain.pop(0) for chain in chains if chain[0].variant is variant]
        for first in range(0, len(rows), _MOST_ROWS):
            yield rows[first : first + _MOST_ROWS]
        chains = [chain for chain in chains if chain]


def _walk_length(variant: Variant, height: int, columns: int) -> int:
    """For `columns` blocks side by side. It divides the height evenly."""
    shortest = _SHORTEST_WALK + (3 * variant.taps if variant.kernel == "stream_blur" else 0)
    longest = max(min(height * columns // _ENOUGH_BLOCKS, _LONGEST_WALK), shortest)
    return -(-height // -(-height // longest))
