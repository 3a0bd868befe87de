"""Segments of longer videos: finding their columns, reading their times, and cutting them out."""

from __future__ import annotations

import datetime
import math
import numbers
import re
from array import array
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from clipaug.io.files import ReadError
from clipaug.io.lazy import LazyClip, SubClip
from clipaug.io.times import end_time, frames_between, nearest_frames
from clipaug.plan.text import counted

Unit = Literal["seconds", "milliseconds", "frames"]
UNITS: tuple[Unit, ...] = ("seconds", "milliseconds", "frames")
AUTO = "auto"

# Annotators often mark an end a little after the video's. In Charades it is up to 1.5 s.
_MOST_OVERRUN_SECONDS = 2.0
_USUAL_FPS = 30

_TIME_NAME = re.compile(
    r"(t|time|frame|clip|seg|segment|video|action|event)?"
    r"(?:(?P<start>start|begin|onset)|end|stop|offset)"
    r"(m?s|t|ts|idx|index|(time|sec|frame)[a-z]{0,9})?"
)
_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]?\d(?:[.,]\d{1,18})?)")
# Three digits after a comma may be thousands.
_DECIMAL_COMMA = re.compile(r"\d+,(\d{1,2}|\d{4,})|0,\d{3}")
# Thousands are sure only before a decimal mark of another kind, as in 1,200.5.
_GROUPED = re.compile(r"\d{1,3}([.,\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_TIMED_LABEL = re.compile(r"\s*([^\s;]+) (\d+(?:\.\d+)?) (\d+(?:\.\d+)?)\s*")


class BadSegment(ReadError, ValueError):
    """A segment is not in its video. `skip_bad` skips it, since the video may be cut short."""


class TimeColumns(NamedTuple):
    """The position of each column among the names, or None."""

    start: int | None
    end: int | None
    unit: Unit


def unit_of(name: str) -> Unit:
    """The unit that a column's name implies, when it is in lower case and has no punctuation."""
    if re.search("frame|idx|index", name):
        return "frames"
    return "milliseconds" if name.endswith("ms") else "seconds"


def is_start_name(name: str) -> bool:
    return bool((match := _TIME_NAME.fullmatch(name)) and match["start"])


def time_columns(names: Sequence[str], start: Any, end: Any, unit: Unit | None) -> TimeColumns:
    """Settles whichever of `start` and `end` is `AUTO`. Each is otherwise a position or None.

    Raises ValueError if several columns fit, or if their names imply different units.
    """
    if start is None and end == AUTO:
        end = None
    named = {unit_of(names[at]) for at in (start, end) if isinstance(at, int) and names}
    if len(named) > 1 and unit is None:
        raise ValueError(f"start and end seem to be in {' and '.join(sorted(named))}. Pass unit=.")
    known = {at: match for at, name in enumerate(names) if (match := _TIME_NAME.fullmatch(name))}
    # Columns of frames often count those of pictures that were extracted at another rate.
    for tried in named or sorted(UNITS, key=lambda each: each != unit):
        fitting = [at for at in known if unit_of(names[at]) == tried]
        starts = [at for at in fitting if known[at]["start"]] if start == AUTO else [start]
        ends = [at for at in fitting if not known[at]["start"]] if end == AUTO else [end]
        if (starts and ends) or start != end:
            if len(starts) > 1 or len(ends) > 1:
                raise ValueError("several columns may be the start or the end. Pass start=, end=.")
            return TimeColumns(next(iter(starts), None), next(iter(ends), None), unit or tried)
    return TimeColumns(None, None, unit or "seconds")


def timed_labels(label: Any) -> list[tuple[str, str, str]] | None:
    """The (name, start, end) of each action in a cell of Charades: `c092 11.9 21.2;c147 0 5`."""
    if not isinstance(label, str):
        return None
    found = [_TIMED_LABEL.fullmatch(part) for part in label.rstrip("; ").split(";")]
    return [(m[1], m[2], m[3]) for m in found if m] if all(found) else None


def is_missing(value: Any) -> bool:
    """Whether a cell is empty, in any of the ways that tables say so."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _amount(value: Any, unit: Unit) -> float | None:
    """Seconds or frames, or None if `value` is no time."""
    if isinstance(value, datetime.timedelta):
        return None if unit == "frames" else value.total_seconds()
    text = value.isoformat() if isinstance(value, datetime.time) else value
    if isinstance(text, str):
        if clock := _CLOCK.fullmatch(text := text.strip()):
            hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
            return None if unit == "frames" else 3600 * hours + 60 * minutes + seconds
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        text = text.replace(",", ".") if grouped or _DECIMAL_COMMA.fullmatch(text) else text
    elif isinstance(value, bool) or not (isinstance(value, numbers.Number) or np.ndim(value) == 0):
        return None
    try:
        amount = float(text)
    except (TypeError, ValueError, OverflowError):
        return None
    if not amount >= 0 or (unit == "frames" and amount != math.inf and amount % 1):
        return None
    return amount / 1000 if unit == "milliseconds" else amount


def is_time(value: Any, unit: Unit) -> bool:
    return _amount(value, unit) is not None


class Segments(NamedTuple):
    """The part of its video that each item is. It is in arrays, as the rest of an index is."""

    #: (N, 2): where each starts, and where it ends or infinity.
    bounds: np.ndarray
    in_frames: bool
    #: Each one's row or line, and what messages put before that number.
    rows: np.ndarray
    origin: str

    def place(self, item: int) -> str:
        start, end = self.bounds[item].tolist()
        ends = "on" if end == math.inf else f"to {end:.10g}"
        span = f"frame {start:.10g} {ends}" if self.in_frames else f"{start:.10g} s {ends}"
        unit = " s" * (not self.in_frames and end != math.inf)
        return f"{self.origin} {self.rows[item]}: the segment from {span}{unit}"

    def backwards(self, item: int) -> BadSegment:
        return BadSegment(f"{self.place(item)} does not end after it starts. Correct it.")

    def cut(self, item: int, video: LazyClip, name: str) -> LazyClip:
        """The segment's frames. An end that is a little past the video's is taken as that."""
        start, end = self.bounds[item].tolist()
        if end <= start:
            raise self.backwards(item)
        if self.in_frames:
            length, per_second = float(len(video)), video.fps or _USUAL_FPS
            frames = range(int(start), int(min(end, length)))
        else:
            if (times := video.timestamps) is None:
                raise ValueError(
                    f"{self.place(item)} is in seconds, and {name} has no frame rate. Pass "
                    "reader=functools.partial(ca.open, fps=30), or columns of frames."
                )
            length, per_second = end_time(times, video.fps), 1.0
            frames = frames_between(times, start, end)
            if not frames and start < length:  # it lies between two frames
                nearest = int(nearest_frames(times, np.array([start]))[0])
                frames = range(nearest, nearest + 1)
        if not frames or math.inf > end > length + _MOST_OVERRUN_SECONDS * per_second:
            has = counted(len(video), "frame") if self.in_frames else f"{length:.6g} s"
            raise BadSegment(
                f"{self.place(item)} is past the end of {name}, which has {has}. Check unit=, or "
                "pass start=None if the videos are cut already."
            )
        return _Segment(video, frames)


class _Segment(SubClip):
    """If it is too short for a step, that is as with a short video, and no fault of the cut."""

    @property
    def _is_excerpt(self) -> bool:
        return False


class SegmentReader:
    """Collects segments a row at a time. `origin` is what messages put before a row's number."""

    def __init__(self, origin: str, unit: Unit) -> None:
        self._origin, self._unit = origin, unit
        self._bounds, self._rows = array("d"), array("i")

    def add(self, row: int, start: Any, end: Any) -> None:
        if is_missing(start) and not is_missing(end):
            raise ValueError(f"{self._origin} {row}: it has an end but no start. Fill that in.")
        for what, value, default in (("start", start, 0.0), ("end", end, math.inf)):
            amount = default if is_missing(value) else _amount(value, self._unit)
            if amount is None or (what == "start" and amount == math.inf):
                wanted = "a whole number of frames from 0"
                if self._unit != "frames":
                    wanted = f"{self._unit} from 0, or a time such as 0:01:02.5"
                raise ValueError(
                    f"{self._origin} {row}: the {what} {value!r:.120} is not {wanted}. Correct it, "
                    "or pass start=None to read whole videos."
                )
            self._bounds.append(amount)
        self._rows.append(row)

    def segments(self) -> Segments | None:
        if not self._rows:
            return None
        bounds, rows = np.frombuffer(self._bounds).reshape(-1, 2), np.asarray(self._rows)
        return Segments(bounds, self._unit == "frames", rows, self._origin)
