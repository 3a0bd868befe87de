"""The clips that a dataset takes from each video: how many there are, and their frames."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from clipaug.data.segments import Segments
from clipaug.data.threads import each_video
from clipaug.io.files import ReadError
from clipaug.io.lazy import LazyClip
from clipaug.io.times import end_time, frames_between, nearest_frames
from clipaug.transforms.arguments import Arguments

# A window that passes the end by no more than a clock's rounding still fits.
_SLACK_SECONDS = 2e-3
_MOST_WINDOWS = 1 << 31


def checked(
    check: Arguments, count: int, frames: int | None, seconds: float | None, step: float | None
) -> tuple[int, int | None, tuple[float, float | None] | None]:
    """A dataset's `clips_per_video`, its `clip_frames`, and its seconds and step if it has them."""
    count = check.integer("clips_per_video", count)
    if frames is not None:
        frames = check.integer("clip_frames", frames, most=1 << 31)
    if step is not None:
        step = check.number("step_seconds", step, positive=True)
        if seconds is None:
            check.refuse("clip_seconds", "given with step_seconds", seconds)
        if count > 1:
            check.refuse("clips_per_video", "left at 1 when step_seconds is given", count)
    if seconds is not None:
        if frames is not None:
            check.refuse("clip_frames", "left out when clip_seconds is given", frames)
        return count, None, (check.number("clip_seconds", seconds, positive=True), step)
    if count > 1 and frames is None:
        raise ValueError(
            "VideoDataset: clips_per_video needs clip_frames or clip_seconds, the length that a "
            "clip spans. For 16 frames at stride 4, pass clip_frames=64."
        )
    return count, frames, None


def by_frames(video: LazyClip, frames: int, number: int, count: int) -> LazyClip:
    """Clip `number` of `count`, which are spread from the start of `video` to its end."""
    spare = max(len(video) - frames, 0)
    start = spare * number // (count - 1) if count > 1 else spare // 2
    return video[start : start + frames]


def _times(video: LazyClip) -> np.ndarray:
    if (times := video.timestamps) is None:
        raise ValueError(
            f"{video.name}: clip_seconds needs its frame rate. Pass "
            "reader=functools.partial(ca.open, fps=30), or use clip_frames."
        )
    return times


def duration_of(video: LazyClip) -> float:
    times = _times(video)
    return end_time(times, video.fps) - float(times[0])


def by_seconds(
    video: LazyClip, seconds: float, step: float | None, number: int, count: int
) -> LazyClip:
    """Clip `number` of `count`. They are `step` seconds apart, or spread evenly if it is None.

    Each starts on a frame, so that those of a steady video all have the same length.
    """
    times = _times(video)
    spare = max(duration_of(video) - seconds, 0)
    latest = int(np.searchsorted(times, times[0] + spare + _SLACK_SECONDS)) - 1
    share = number / (count - 1) if count > 1 else 0.5
    offset = share * (times[latest] - times[0]) if step is None else number * step
    first = min(int(nearest_frames(times, np.array([times[0] + offset]))[0]), latest)
    stop = frames_between(times, times[first], times[first] + seconds).stop
    return video[first : max(stop, first + 1)]


def durations(
    count: int,
    segments: Segments | None,
    open_item: Callable[[int], LazyClip],
    workers: int,
    skips_bad: bool,
) -> np.ndarray:
    """The seconds of each video or segment. Those whose rows do not tell are opened, on threads.

    With `skips_bad`, a video that cannot be opened gets NaN.
    """
    seconds = np.full(count, np.inf)
    if segments and not segments.in_frames:
        seconds = segments.bounds[:, 1] - segments.bounds[:, 0]
    unknown = np.flatnonzero(np.isinf(seconds)).tolist()
    seconds[unknown] = np.nan

    def measure(item: int) -> None:
        seconds[item] = duration_of(open_item(item))

    each_video(measure, unknown, workers, skips_bad)
    return seconds


def sliding_edges(lengths: np.ndarray, seconds: float, step: float) -> np.ndarray:
    """Where each video's windows start among all, and then their total. A bad video has none."""
    counts = np.floor((lengths - seconds + _SLACK_SECONDS) / step).clip(min=0) + 1
    counts = np.nan_to_num(counts, nan=0)
    if not counts.any():
        raise ReadError("None of the videos can be read. Check that the dataset's folder is right.")
    if counts.sum() > _MOST_WINDOWS:
        raise ValueError(
            f"VideoDataset: step_seconds={step:g} makes {counts.sum():.3g} windows, and the limit "
            f"is {_MOST_WINDOWS:,}. Check that the times are in seconds, or take longer steps."
        )
    return np.append(0, counts.astype(np.int64).cumsum())
