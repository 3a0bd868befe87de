"""Clocks, memory gauges and tables."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Contender = Callable[[], object]

_TURN_SECONDS = 0.25


def media_folder(given: Path | None) -> Path:
    if not (folder := given or os.environ.get("CLIPAUG_TEST_MEDIA")):
        raise SystemExit("This table needs real videos. Set --media or CLIPAUG_TEST_MEDIA.")
    return Path(folder)


def race(
    contenders: Mapping[str, Contender],
    rounds: int,
    settle: Callable[[], None] = lambda: None,
    seconds: float = _TURN_SECONDS,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Milliseconds a call: the median over rounds in which the contenders take turns.

    A turn is the mean of as many calls as fit in `seconds`, and at least two. One more round
    goes first, to warm every library's allocator.
    """
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, call in contenders.items():
            call()
            settle()
            calls, start = 0, clock()
            while calls < 2 or clock() - start < seconds:
                call()
                settle()
                calls += 1
            turns[name].append((clock() - start) / calls * 1e3)
    return {name: statistics.median(times[1:]) for name, times in turns.items()}


def _status_mb(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def peak_mb(call: Contender) -> float:
    """How far one call raises resident memory, with malloc and clipaug holding none spare."""
    gc.collect()
    try:
        from clipaug.backends.native.memory import release_idle

        release_idle()
    except ImportError:
        pass
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError):  # not Linux with glibc
        return float("nan")
    before = _status_mb("VmRSS")
    call()
    return _status_mb("VmHWM") - before


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _cells(row: Mapping[str, str | float], columns: Sequence[str]) -> list[str]:
    return [
        cell if isinstance(cell := row.get(column), str) else figure(cell) for column in columns
    ]


def _print_line(cells: Sequence[str], widths: Sequence[int]) -> None:
    print("| " + " | ".join(map(str.ljust, cells, widths)) + " |", flush=True)


def start_table(
    title: str, widths: Mapping[str, int]
) -> Callable[[Mapping[str, str | float]], None]:
    """Prints the head of a table with these columns, and returns a function that prints a row."""
    columns = list(widths)
    sizes = [max(len(column), width) for column, width in widths.items()]
    print(f"\n{title}\n")
    _print_line(columns, sizes)
    _print_line(["-" * size for size in sizes], sizes)
    return lambda row: _print_line(_cells(row, columns), sizes)


def print_table(title: str, rows: Sequence[Mapping[str, str | float]]) -> None:
    """As Markdown, ready for the docs."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    widths = {column: max(len(_cells(row, [column])[0]) for row in rows) for column in columns}
    print_row = start_table(title, widths)
    for row in rows:
        print_row(row)
