"""A schedule as launches, the words that they read, and the scratch memory that they need."""

from __future__ import annotations

import struct
from operator import itemgetter
from typing import NamedTuple

from clipaug.backends.table import FIELDS, ROW, Schedule, Table
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import Kernel

# A warp reads along 32 output pixels of a line, and each thread keeps 4 lines of 3 channels.
GROUP, TILE_HEIGHT, TILE_WIDTH = 3, 16, 32
# A mean, which has one statistics word, needs the most.
TOTALS_PER_WORD = 3

_halfway_fields = itemgetter(
    *map(FIELDS.index, ("frames", "source_channels", "y_size", "x_size", "parameters_at"))
)


class Launch(NamedTuple):
    function: str  # in kernels.py
    constants: tuple[int, ...]  # all that it is compiled for
    rows: int
    rows_at: int
    places_at: int  # for CONVOLVE, a word for each row: where in the floats its first pass goes
    # The grid for each row.
    frames: int
    groups: int
    down: int
    across: int


class Launches:
    """Scratch is `totals` zeroed int64s and `floats` float32s: statistics, then blurs' halves."""

    def __init__(self, schedule: Schedule) -> None:
        self.words = bytearray(schedule.data)
        self.in_order: list[Launch] = []
        self.totals = TOTALS_PER_WORD * schedule.statistics
        self.floats = self._statistics = schedule.statistics
        for table in schedule.tables:
            self._add(table)

    def _append(self, encoded: bytes) -> int:
        self.words += encoded
        return (len(self.words) - len(encoded)) // 8

    def _add(self, table: Table) -> None:
        frames, channels, height, width = table.extent
        source, rows_at = DTYPES.index(table.source_dtype), self._append(b"".join(table.rows))
        grid = frames, -(-channels // GROUP), -(-height // TILE_HEIGHT), -(-width // TILE_WIDTH)
        rows = len(table.rows), rows_at, 0
        launch = Launch("write", (source, int(table.kernel)), *rows, *grid)
        if table.kernel is Kernel.REDUCE:
            self.in_order += [
                Launch("add_to_totals", (source,), *rows, *grid),
                Launch("finish_statistics", (), *rows, *grid[:2], 1, 1),
            ]
        elif table.kernel is Kernel.CONVOLVE:
            places_at, widest = self._place_halfway(table)
            launch, across = launch._replace(places_at=places_at), -(-widest // TILE_WIDTH)
            first = launch._replace(function="convolve_down", constants=(source,), across=across)
            self.in_order += [first, launch]
        else:
            self.in_order.append(launch)

    def _place_halfway(self, table: Table) -> tuple[int, int]:
        """Tables run one after another, so they all use the same floats."""
        places, free, widest = [], self._statistics, 0
        for row in map(ROW.unpack, table.rows):
            frames, channels, height, width, parameters_at = _halfway_fields(row)
            _, _, x_radius = struct.unpack_from("q2d", self.words, 8 * parameters_at)
            width += 2 * int(x_radius)
            places.append(free)
            free += frames * channels * height * width
            widest = max(widest, width)
        self.floats = max(self.floats, free)
        return self._append(struct.pack(f"{len(places)}q", *places)), widest
