"""`Series`: rows that follow a clip in time, one for each frame or at a rate of their own."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.ops import PickFrames
from clipaug.plan.plan import Geometry
from clipaug.targets.base import Resampler, as_tensor, padded, picked, plain, runs_backwards
from clipaug.targets.rows import _NonSpatial

# Sound tracks often end a little apart from their pictures. Beside an excerpt only rounding is
# allowed, since a longer series may be that of the whole video.
_WHOLE_SLACK_SECONDS, _EXCERPT_SLACK_SECONDS = 1.0, 0.1
# Timestamps that are this near to even ones were only rounded.
_STEADY_SECONDS = 2e-3
_MOST_FPS = 2000
_ROW_SLACK = 1e-4


class Series(_NonSpatial):
    """Values along a clip's time, such as a robot's actions or a waveform, which follow it there.

    Put it in a sample beside the clip, and it comes out as a new `Series`. The values never change.

    - With no `rate`, there is a row for each frame. When a step picks, repeats or reverses frames,
      the rows are picked in the same way.
    - With `rate`, the result is the unbroken stretch of time that the picked frames cover, at the
      same rate. So 8 frames at a stride of 4 take the rows of 32 frames. The rows are reversed with
      the clip, and start again where it loops. Past the series' ends, its first or last row is
      repeated, with a warning if that is most of the clip.

    Args:
        data: A tensor or array of shape (T, ...), or a list of anything, such as captions. Time is
            the first axis, so pass a waveform as (samples, channels). A batch has B in front.
        rate: The rows per second. They are matched to a `LazyClip`'s timestamps. A clip that has
            none, such as a tensor, is taken to last exactly as long as the series.
        start: With `rate`, the time of the first row on the clock of the clip's `timestamps`, in
            seconds. Pass 0 for the rows of a whole video beside a part of it. With None, the rows
            start at the clip's first frame, and must last as long as the clip: to within a second,
            or a tenth of one if the clip starts later than its video.

    Attributes:
        data: A tensor if the rows are numbers in a regular shape, and otherwise a list.
        rate: The rows per second, or None.
        start: The time of the first row, or None. A result starts at its clip, so it has None.
        lengths: In a batch with a `rate`, a tuple with each clip's number of rows, and otherwise
            None. Collation pads the shorter ones with zeros.

    Example:
        >>> clip = torch.zeros(5, 3, 8, 8)
        >>> phases = ca.Series(["stand", "crouch", "jump", "fall", "land"])
        >>> _, phases = ca.UniformTemporalSubsample(3)(clip, phases)
        >>> phases.data
        ['stand', 'jump', 'land']
        >>> sound = ca.Series(torch.zeros(64_000), rate=16_000)  # as long as the video, 4 seconds
        >>> _, sound = ca.RandomTemporalCrop(10, stride=3)(ca.open("run.mp4"), sound)
        >>> sound.data.shape
        torch.Size([16000])
    """

    rate: float | None = None
    start: float | None = None
    lengths: tuple[int, ...] | None = None
    # During a call: the row at which each frame is shown, and then the rows of one frame.
    _frame_rows: tuple[np.ndarray, float] | None = None

    def __init__(self, data: Any, *, rate: float | None = None, start: float | None = None) -> None:
        if not isinstance(data, list | tuple | range) and not getattr(data, "ndim", 0):
            raise ValueError(f"Series: data must have a row for each frame, got {data!r}.")
        try:
            self.data = as_tensor("Series", "data", data)
        except ValueError:  # not numbers
            self.data = list(data)
        if rate is not None:
            self.rate = _finite("rate", rate)
            if self.rate <= 0 or not len(self.data):
                raise ValueError(f"Series: rate must be above 0, with one row or more, got {rate}.")
        if start is not None:
            self.start = _finite("start", start)
            if rate is None:
                raise ValueError("Series: start needs rate, the number of rows per second.")

    def _details(self) -> list[str]:
        named = ((name, getattr(self, name)) for name in ("rate", "start"))
        return [f"{name}={value:g}" for name, value in named if value is not None]

    @property
    def _shape(self) -> tuple[int, ...]:
        return (len(self.data),) if isinstance(self.data, list) else super()._shape

    def _member(self, index: int) -> Series:
        data = self.data[index][: self.lengths[index]] if self.lengths else self.data[index]
        return Series(data, rate=self.rate, start=self.start)

    def _check(self, frames: int) -> None:
        if self.rate is None:
            try:
                super()._check(frames)
            except InputError as error:
                raise InputError(f"{error} If it has a rate of its own, pass rate=.") from None

    def _beside(self, clip: LazyClip) -> Series:
        if self.rate is None or (times := clip.timestamps) is None:
            return self
        period = 1 / (clip.fps or self.rate)
        even = times[0] + period * np.arange(len(times))
        times = even if np.abs(times - even).max() < _STEADY_SECONDS else times
        first, end, seconds = times.min(), times.max() + period, len(self.data) / self.rate
        start = first if self.start is None else self.start
        slack = max(_EXCERPT_SLACK_SECONDS if first else _WHOLE_SLACK_SECONDS, 1 / self.rate)
        if self.start is None and abs(seconds - (end - first)) > slack:
            raise InputError(
                f"it lasts {seconds:.6g} s, and its clip {end - first:.6g} s. Check that rate is "
                "right and that time is its first axis. If so, pass start=, the time of its first "
                "row in the video: 0 if it is for the whole video."
            )
        is_channels_first = seconds < period and self._shape[0] < max(self._shape)
        if start >= end or start + seconds <= first or is_channels_first:
            raise InputError(
                f"it lies from {start:.6g} s to {start + seconds:.6g} s, and its clip from "
                f"{first:.6g} s to {end:.6g} s. Check start=, and that time is its first axis."
            )
        covered = min(end, start + seconds) - max(first, start)
        if end - first - covered > max(covered, _WHOLE_SLACK_SECONDS):
            warnings.warn(  # without the times, so that Python shows it once
                "A Series covers less than half of its clip, and its first or last row is repeated "
                "for the rest. Check its rate and its start.",
                stacklevel=2,
            )
        return self._with(_frame_rows=((times - start) * self.rate, period * self.rate))

    def _spanning(self, frames: int, rate: float) -> tuple[np.ndarray, float]:
        """`_frame_rows` for a clip with no timestamps."""
        per_frame = len(self.data) / frames
        if self.start is not None:
            raise InputError("it has start=, which needs a clip with timestamps, as from ca.open.")
        if rate > _MOST_FPS * per_frame:
            raise InputError(
                f"it lasts {len(self.data) / rate:.3g} s, too little for {frames} frames. Check "
                "that rate is right and that time is its first axis."
            )
        return np.arange(frames) * per_frame, per_frame

    def _follow(self, geometry: Geometry, resample: Resampler) -> Series:
        if self.rate is None:
            if isinstance(self.data, list):
                return self._with(data=[self.data[frame] for frame in geometry.frames])
            return self._with(data=picked(self.data, geometry.frames).clone())
        rows, per_frame = self._frame_rows or self._spanning(geometry.source.num_frames, self.rate)
        direction, stretches = 1, [(0, len(self.data))]
        if self.start is not None or geometry.holds(PickFrames):
            picks = [op.indices for op in geometry.ops if type(op) is PickFrames]
            direction = (-1) ** (runs_backwards(rows) + sum(map(runs_backwards, picks)))
            stretches = _stretches(rows[list(geometry.frames)][::direction], per_frame)
        device = "cpu" if isinstance(self.data, list) else self.data.device
        index = torch.cat([torch.arange(*stretch, device=device) for stretch in stretches])
        index = (index if direction == 1 else index.flip(0)).clamp(0, len(self.data) - 1)
        if isinstance(self.data, list):
            data: Any = [self.data[row] for row in index.tolist()]
        else:
            data = self.data[index]
        return Series(data, rate=self.rate)

    @classmethod
    def _evened(cls, items: Sequence[Series]) -> Sequence[Series]:
        if any(item.rate is None or isinstance(item.data, list) for item in items):
            return items
        lengths = tuple(len(item.data) for item in items)
        return [
            item._with(data=padded(item.data, 0, max(lengths)), lengths=lengths) for item in items
        ]


def _finite(name: str, value: Any) -> float:
    if not (isinstance(number := plain(value), numbers.Real) and math.isfinite(number)):
        raise ValueError(f"Series: {name} must be a finite number, got {value!r}.")
    return float(number)


def _stretches(shown_at: np.ndarray, per_frame: float) -> list[tuple[int, int]]:
    """The (first, stop) rows of each run of frames that goes forwards, given each frame's row.

    A frame lasts for the mean step between frames. Those that hold a run's last one do not count
    in that mean, since they stand for frames that were dropped or that the clip lacks.
    """
    runs = np.split(shown_at, np.flatnonzero(np.diff(shown_at) < 0) + 1)
    steps = sum(int(run.argmax()) for run in runs)
    step = sum(run[-1] - run[0] for run in runs) / steps if steps else per_frame
    ends = np.cumsum([len(run) for run in runs]) * step
    edges = np.append(0, np.floor(ends + 0.5 + _ROW_SLACK).clip(min=1)).astype(int)
    firsts = [math.floor(run[0] + _ROW_SLACK) for run in runs]
    return [(at, at + int(count)) for at, count in zip(firsts, np.diff(edges), strict=True)]
