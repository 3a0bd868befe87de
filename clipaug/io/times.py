"""Finding frames by their times, which files and annotations round in different ways."""

from __future__ import annotations

import numpy as np

# Tolerance in seconds: far above a float's rounding error, and far below any video clock's tick.
TIME_SLACK = 1e-8
# Matroska, FLV and many annotation files keep milliseconds. GIF and some others keep hundredths.
_MILLISECOND, _HUNDREDTH = 1e-3, 1e-2
_FLOAT32_PRECISION = 2**-23
_NEARBY_FRAMES = 8


def frames_between(times: np.ndarray, start: float, end: float) -> range:
    """The frames from `start` up to `end`, among ascending `times`. There may be none."""
    first, stop = np.searchsorted(times, [_unrounded(start, times), _unrounded(end, times)])
    if first >= stop:  # a span that is shorter than the rounding is meant exactly
        first, stop = np.searchsorted(times, [start - TIME_SLACK, end - TIME_SLACK])
    return range(0) if np.isnan([start, end]).any() else range(first, stop)


def nearest_frames(times: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """For each of `moments`, the frame that is nearest among ascending `times`."""
    after = np.searchsorted(times, moments).clip(max=len(times) - 1)
    before = (after - 1).clip(min=0)
    is_before = moments - times[before] <= times[after] - moments + TIME_SLACK
    return np.where(is_before, before, after)


def exceeds(distances: np.ndarray, tolerance: float, moments: np.ndarray) -> np.ndarray:
    """Where distances are past `tolerance`, by more than float32 rounds `moments`."""
    return np.asarray(distances > tolerance + TIME_SLACK + np.abs(moments) * _FLOAT32_PRECISION)


def end_time(times: np.ndarray, fps: float | None) -> float:
    """When the last of ascending `times` stops being shown."""
    return float(times[-1]) + (1 / fps if fps else 0)


def _unrounded(time: float, times: np.ndarray) -> float:
    """The timestamp just before `time` if they differ only by rounding, and otherwise `time`."""
    after = int(np.searchsorted(times, time))
    if after == 0 or not np.isfinite(time):
        return time
    before = float(times[after - 1])
    noise = TIME_SLACK + abs(time) * _FLOAT32_PRECISION
    slack = _MILLISECOND
    # On a clock of hundredths, the gaps of a steady video differ by one tick.
    gaps = np.diff(times[max(after - _NEARBY_FRAMES, 0) : after + _NEARBY_FRAMES])
    has_coarse_clock = len(gaps) and abs(np.ptp(gaps) - _HUNDREDTH) < TIME_SLACK
    if has_coarse_clock or abs(time - round(time, 2)) <= noise:
        slack = (_HUNDREDTH + _MILLISECOND) / 2
    if len(gaps):  # at a high rate, that much would reach to the next frame
        last = min(after, len(times) - 1)
        slack = min(slack, (times[last] - times[last - 1]) / 3)
    return before if time - before <= slack + noise else time


def average_rate(times: np.ndarray | None, stated: float | None) -> float | None:
    """The frame rate. `stated` has no rounding error, so it wins unless `times` contradict it."""
    if times is None or times[-1] <= times[0]:
        return stated
    steps, span = len(times) - 1, float(times[-1] - times[0])
    return stated if stated and abs(span * stated - steps) < 0.5 + steps / 100 else steps / span
