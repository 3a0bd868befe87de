"""`Spans`: the starts and ends of events, which follow a clip in time."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch

from clipaug.backends.torch.geometry import working
from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.plan import Geometry
from clipaug.targets.base import Resampler, as_tensor, padded, plain
from clipaug.targets.rows import _NonSpatial

# Less than this share of a frame is rounding.
_SLACK = 1e-3


class Spans(_NonSpatial):
    """The start and end of events in a clip, such as actions or captions, which follow it in time.

    Put them in a sample beside the clip, and they come out as new `Spans`, counted from the
    result's first frame. A span is cut to the frames that are picked, and is not `valid` if it lies
    outside them. Rows keep their order, so labels for them need no wrapper. A span that would come
    twice, as in a clip that loops, raises an error. Leave them on the CPU until after the pipeline.

    Args:
        data: One (start, end), or (N, 2) for N spans. A batch has B in front.
        unit: "seconds" or "frames". Seconds are on the clock of a `LazyClip`'s `timestamps`, which
            for a part of a video is that of the whole video. Frames count from the clip's own first
            frame, and the end is not included.
        fps: For seconds beside a clip that has no timestamps, such as a tensor, its frame rate. Its
            first frame is at 0.

    Attributes:
        data: The spans as floats, in the shape and the unit that they were given in.
        valid: For each span, whether the clip shows any of it. Collation pads with rows that are
            not.
        unit: "seconds" or "frames".
        fps: For seconds, a tensor with the mean rate of the frames that were picked. Seconds stay
            real ones, so a time multiplied by this is a position among the frames only if those are
            evenly spaced. For exact positions use "frames", where a frame that is held counts each
            time.

    Example:
        >>> video, jumps = ca.open("run.mp4"), ca.Spans([[0.2, 0.5], [1.5, 3.5]])
        >>> _, jumps = ca.PickFrames(range(30, 90, 3))(video, jumps)  # from 1 s to 3 s
        >>> jumps.data[1], jumps.valid, jumps.fps
        (tensor([0.5000, 2.0000]), tensor([False,  True]), tensor(10.))
    """

    data: torch.Tensor
    # During a call: when each frame of a lazy clip is shown, and for how long the last one is.
    _shown: tuple[np.ndarray, float] | None = None

    def __init__(
        self, data: Any, unit: Literal["seconds", "frames"] = "seconds", *, fps: float | None = None
    ) -> None:
        given = working(as_tensor("Spans", "data", data))
        self.data = given.view(0, 2) if given.shape == (0,) else given
        if self._shape[-1:] != (2,) or self.data.ndim > 3:
            raise ValueError(f"Spans: data must be (start, end) or (N, 2), got {self._shape}.")
        if self.data.is_cpu and not (self.data[..., 0] <= self.data[..., 1]).all():
            raise ValueError("Spans: each start must be a number that is no later than its end.")
        if unit not in ("seconds", "frames"):
            raise ValueError(f"Spans: unit must be 'seconds' or 'frames', got {unit!r}.")
        rate = plain(fps)
        if rate is not None and not (isinstance(rate, numbers.Real) and 0 < float(rate) < math.inf):
            raise ValueError(f"Spans: fps must be a number above 0, got {fps!r}.")
        self.unit = unit
        self.fps = None if rate is None or unit == "frames" else self.data.new_tensor(rate)
        self.valid = torch.ones(self._shape[:-1], dtype=torch.bool, device=self.data.device)

    def _details(self) -> list[str]:
        return [f"unit={self.unit!r}"]

    def _member(self, index: int) -> Spans:
        return self._map(lambda tensor: tensor[index] if tensor.ndim else tensor)

    def _check(self, frames: int) -> None:
        if self.data.ndim > 2:
            raise InputError(f"its shape {self._shape} has too many axes for one clip.")

    def _beside(self, clip: LazyClip) -> Spans:
        if self.unit == "frames" or (times := clip.timestamps) is None or not clip.fps:
            return self
        return self._with(_shown=(times, 1 / clip.fps))

    def _clock(self, frames: int) -> tuple[np.ndarray, float]:
        if self._shown:
            return self._shown
        if self.unit == "seconds" and self.fps is None:
            raise InputError(
                'it is in seconds, and its clip has no timestamps. Pass fps=, or unit="frames".'
            )
        period = 1 if self.fps is None else 1 / float(self.fps)
        return np.arange(frames) * period, period

    def _follow(self, geometry: Geometry, resample: Resampler) -> Spans:
        times, period = self._clock(geometry.source.num_frames)
        shown, spans = times[list(geometry.frames)], self.data.numpy(force=True).reshape(-1, 2)
        steps = np.diff(shown)
        in_seconds = self.unit == "seconds"
        if (steps >= 0).all() or (steps <= 0).all():
            step = float(np.abs(steps[steps != 0]).mean()) if steps.any() else period
            first, end = shown.min(), min(shown.max() + step, times.max() + period)
            places = _interpolated(np.sort(shown), end, spans)
            is_moment = (spans[:, 0] == spans[:, 1]) & (first <= spans[:, 0])
            valid = (places[:, 1] - places[:, 0] > _SLACK) | (is_moment & (spans[:, 0] < end))
            length = end - first if in_seconds else len(shown)
            places = spans.clip(first, end) - first if in_seconds else places
            places = length - places[:, ::-1] if (steps < 0).any() else places
            # Frames that repeat before the last one make the rate higher.
            step = (shown.max() - first) / max(np.sort(shown).argmax(), 1) or step
        else:
            step = float(np.median(np.abs(steps[steps != 0])))
            places, valid = _covered(shown + period / 2, spans)
            places = places * (step if in_seconds else 1)
        data = self.data.new_tensor(places).view(self._shape)
        return self._with(
            data=data,
            valid=self.valid & self.valid.new_tensor(valid).view(self.valid.shape),
            fps=data.new_tensor(1 / step) if in_seconds else None,
            _shown=None,
        )

    @classmethod
    def _evened(cls, items: Sequence[Spans]) -> Sequence[Spans]:
        if any(item.data.ndim != 2 for item in items):
            return items
        count = max(len(item.data) for item in items)
        return [
            item._with(data=padded(item.data, 0, count), valid=padded(item.valid, 0, count))
            for item in items
        ]


def _interpolated(shown: np.ndarray, end: float, spans: np.ndarray) -> np.ndarray:
    """Times as positions among frames that go forwards, and whose last one lasts until `end`."""
    times, firsts = np.unique(shown, return_index=True)
    places: np.ndarray = np.interp(spans, [*times, end], [*firsts, len(shown)])
    return places


def _covered(middles: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For frames in any order: the run of those that lie in each span, and whether there is one."""
    inside = (spans[:, :1] <= middles) & (middles < spans[:, 1:])
    firsts, counts = inside.argmax(1), inside.sum(1)
    if (
        twice := np.flatnonzero(
            (counts > 0) & (len(middles) - inside[:, ::-1].argmax(1) - firsts > counts)
        )
    ).size:
        raise InputError(
            f"its span {spans[twice[0]].tolist()} would come twice, since the frames loop or turn "
            'back. Give a label for each frame in a Series, or change if_short="loop" to "repeat".'
        )
    return np.stack([firsts, firsts + counts], 1), counts > 0
