"""Picking and ordering frames. Frames that are not picked are never read."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from clipaug.compat import real_tensors
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.random import Rng, log_uniform
from clipaug.plan.spec import Spec
from clipaug.runtime.follow import is_excerpt
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.ranges import (
    SHARE,
    Integer,
    IntegerInterval,
    Interval,
    Number,
    Ranges,
    checked,
)

IfShort = Literal["raise", "loop", "repeat"]

MAX_FRAMES = 1 << 20
# A moment midway between two frames takes the later, whatever the rounding of their timestamps.
_JUST_OVER_HALF = 0.501

FRAMES = Integer(1, MAX_FRAMES, usual=(1, 64), unit="frames")
RATE = Number(1e-3, 1e6, optional=True, usual=(0.5, 60), step=0.5)
SOURCE_RATE = replace(RATE, applies=lambda step, spec: spec.timestamps is None)
# On a longer slider, the handles of (1, 2) would overlap.
_USUAL_STRIDES = 1, 8


@lru_cache(maxsize=1024)
def evenly_spaced(length: int, count: int) -> ops.PickFrames:
    # Use torch, since its float32 rounding decides some of torchvision's indices.
    with real_tensors():  # or an export would leave symbols in the cache
        spaced = torch.linspace(0, length - 1, count, dtype=torch.float32, device="cpu")
        return ops.PickFrames(tuple(spaced.long().tolist()))


NO_RATE = "fps= needs the clip's own rate, and it has no timestamps. Pass source_fps=."


def seconds_played(times: np.ndarray) -> np.ndarray:
    """From the first frame to each, whichever way they run."""
    return np.append(0, np.abs(np.diff(times)).cumsum())


class _Sampling(Transform):
    """The base of transforms that may ask for more frames than the clip has."""

    _picks_frames = True

    def __init__(self, if_short: IfShort) -> None:
        super().__init__()
        self.if_short = Arguments(self).one_of("if_short", if_short, ("raise", "loop", "repeat"))

    def _start(self, rng: Rng, spare: int) -> int:
        """Choose an offset from 0 to `spare`, both included. Evaluation takes the middle."""
        return rng.integers(spare + 1)

    def _pick(self, indices: Sequence[int], spec: Spec) -> ops.PickFrames:
        length = spec.num_frames
        if (span := max(indices) + 1) > length:
            self._report_short(len(indices), span, spec)
        if self.if_short == "loop":
            return ops.PickFrames(tuple(index % length for index in indices))
        return ops.PickFrames(tuple(min(index, length - 1) for index in indices))

    def _span_to_ask_for(self, span: int) -> int | None:
        """The length that suits every draw, given what this one spans. None if no length does."""
        return span

    def _report_short(self, count: int, span: int, spec: Spec) -> None:
        """`if_short` is for short videos, and would hide a long one that was cut too short."""
        advice = ""
        if is_excerpt(spec) and (enough := self._span_to_ask_for(span)):
            advice = (
                f" The clip was cut from a longer video: cut at least {enough} frames, as with "
                f"VideoDataset(clip_frames={enough}). A video at a higher frame rate may need more."
            )
        if self.if_short == "raise":
            raise InputError(
                f"{count} frames at this stride span {span}, and the clip has {spec.num_frames}. "
                f'Pass if_short="loop", or if_short="repeat" to hold the last frame.{advice}'
            )
        if advice:  # which leaves out the clip's length, so that Python shows it once
            effect = "it starts again" if self.if_short == "loop" else "its last frame repeats"
            warnings.warn(
                f"{type(self).__name__}: the clip is too short for {count} frames at this stride, "
                f"so {effect}.{advice}",
                stacklevel=2,
            )

    def _pick_run(self, rng: Rng, spec: Spec, count: int, stride: float) -> ops.PickFrames:
        steps = [int(index * stride + _JUST_OVER_HALF) for index in range(count)]
        start = self._start(rng, max(spec.num_frames - 1 - steps[-1], 0))
        return self._pick([start + step for step in steps], spec)


class RandomTemporalCrop(_Sampling):
    """Take a run of evenly spaced frames, from a random start.

    The start is drawn from those at which the whole run fits. A clip that is too short for the run
    is read from its first frame. Targets keep the same frames as the clip.

    If a `LazyClip` that was cut from a longer video has to loop or hold its last frame, a warning
    says how many frames to cut instead. A slice, `LazyClip.between` and a dataset's `clip_frames`
    all make such cuts.

    Args:
        num_frames: The number of frames in the result, at least 1.
        stride: The step from one picked frame to the next, where 1 takes every frame. With (min,
            max), both included, each clip draws one of the strides that fit it, or gets min if none
            does.
        fps: The frame rate that the result should have, given instead of `stride`. A `LazyClip`
            with timestamps is picked by those, so its own rate may be variable.
        source_fps: The frame rate of a clip that has no timestamps, such as a tensor. It is needed
            with `fps` for such a clip, and is refused without `fps`.
        if_short: What happens if the run passes the clip's end. `"raise"` gives an error, `"loop"`
            starts the clip again, and `"repeat"` holds its last frame.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.RandomTemporalCrop(4, stride=4, if_short="loop")(clip).flatten().tolist()
        [0, 4, 8, 2]
        >>> video = ca.open("run.mp4")  # 30 frames a second
        >>> np.diff(ca.RandomTemporalCrop(4, fps=10).sample(video).frames).tolist()
        [3, 3, 3]
    """

    _argument_ranges: ClassVar[Ranges] = {
        "num_frames": FRAMES,
        "stride": IntegerInterval(
            1,
            MAX_FRAMES,
            usual=_USUAL_STRIDES,
            unit="frames",
            applies=lambda step, spec: not step.fps,
        ),
        "fps": RATE,
        "source_fps": SOURCE_RATE,
    }

    def __init__(
        self,
        num_frames: int,
        stride: int | Sequence[int] = 1,
        *,
        fps: float | None = None,
        source_fps: float | None = None,
        if_short: IfShort = "raise",
    ) -> None:
        super().__init__(if_short)
        check = Arguments(self)
        self.num_frames = checked(self, "num_frames", num_frames)
        low, high = checked(self, "stride", stride)
        self.stride: int | tuple[int, int] = low if low == high else (low, high)
        self.fps: float | None = checked(self, "fps", fps)
        self.source_fps: float | None = checked(self, "source_fps", source_fps)
        if fps is not None and self.stride != 1:
            check.refuse("stride", "left at 1 when fps is given", stride)
        if fps is None and source_fps is not None:
            check.refuse("source_fps", "left out when fps is not given", source_fps)

    def _stride(self, rng: Rng, spec: Spec) -> float:
        if self.fps:
            if not self.source_fps:
                raise InputError(NO_RATE)
            return self.source_fps / self.fps
        if isinstance(self.stride, int):
            return self.stride
        low, high = self.stride
        if self.num_frames > 1:
            high = max(min(high, (spec.num_frames - 1) // (self.num_frames - 1)), low)
        return low + self._start(rng, high - low)

    def _pick_by_time(self, rng: Rng, spec: Spec, times: np.ndarray, fps: float) -> ops.PickFrames:
        """Pick the frames nearest to evenly spaced moments.

        Moments past the clip's end become indices at its mean frame rate.
        """
        played = seconds_played(times)
        if played[-1] == 0:  # a single frame
            return self._pick_run(rng, spec, self.num_frames, 1)
        moments, step = np.arange(self.num_frames) / fps, played[-1] / (len(played) - 1)
        starts = int(np.searchsorted(played, played[-1] - moments[-1] + step / 4))
        moments += played[self._start(rng, max(starts - 1, 0))]
        positions = np.interp(moments, played, np.arange(len(played)))
        positions += np.maximum(moments - played[-1], 0) / step
        return self._pick((positions + _JUST_OVER_HALF).astype(int).tolist(), spec)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if self.fps and (times := spec.timestamps) is not None:
            return self._pick_by_time(rng, spec, times, self.fps)
        return self._pick_run(rng, spec, self.num_frames, self._stride(rng, spec))


class CenterTemporalCrop(RandomTemporalCrop):
    """Take a run of evenly spaced frames from the middle of a clip.

    This is the form of `RandomTemporalCrop` for evaluation, and draws nothing. A clip that is too
    short for the run is read from its first frame. Targets keep the same frames as the clip.

    If a `LazyClip` that was cut from a longer video has to loop or hold its last frame, a warning
    says how many frames to cut instead. A slice, `LazyClip.between` and a dataset's `clip_frames`
    all make such cuts.

    Args:
        num_frames: The number of frames in the result, at least 1.
        stride: The step from one picked frame to the next, where 1 takes every frame. With (min,
            max), both included, a clip gets the middle one of the strides that fit it, or min if
            none does.
        fps: The frame rate that the result should have, given instead of `stride`. A `LazyClip`
            with timestamps is picked by those, so its own rate may be variable.
        source_fps: The frame rate of a clip that has no timestamps, such as a tensor. It is needed
            with `fps` for such a clip, and is refused without `fps`.
        if_short: What happens if the run passes the clip's end. `"raise"` gives an error, `"loop"`
            starts the clip again, and `"repeat"` holds its last frame.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.CenterTemporalCrop(3, stride=2)(clip).flatten().tolist()
        [2, 4, 6]
    """

    _is_random = False

    def _start(self, rng: Rng, spare: int) -> int:
        return spare // 2


class RandomSegmentSample(_Sampling):
    """Cut a clip into equal segments and take frames from a random place in each, as TSN does.

    Each segment gives a run of frames, and draws that run's start by itself. The result is one clip
    of `num_segments * frames_per_segment` frames. In a short clip, the runs overlap or repeat.
    Targets keep the same frames as the clip.

    If a `LazyClip` that was cut from a longer video has to loop or hold its last frame, a warning
    says how many frames to cut instead. A slice, `LazyClip.between` and a dataset's `clip_frames`
    all make such cuts.

    Args:
        num_segments: The number of segments, at least 1.
        frames_per_segment: The number of frames in each segment's run, at least 1.
        stride: The step from one frame of a run to the next, where 1 takes every frame.
        if_short: What happens if even one run is longer than the whole clip. `"raise"` gives an
            error, `"loop"` starts the clip again, and `"repeat"` holds its last frame.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> picked = ca.RandomSegmentSample(5)(clip).flatten()
        >>> (picked // 2).tolist()  # one of frames 0 and 1, one of 2 and 3, and so on
        [0, 1, 2, 3, 4]
    """

    _argument_ranges: ClassVar[Ranges] = {
        "num_segments": FRAMES,
        "frames_per_segment": replace(FRAMES, usual=(1, 16)),
        "stride": replace(
            FRAMES, usual=_USUAL_STRIDES, applies=lambda step, spec: step.frames_per_segment > 1
        ),
    }

    def __init__(
        self,
        num_segments: int,
        frames_per_segment: int = 1,
        stride: int = 1,
        *,
        if_short: IfShort = "raise",
    ) -> None:
        super().__init__(if_short)
        self.num_segments = checked(self, "num_segments", num_segments)
        self.frames_per_segment = checked(
            self, "frames_per_segment", frames_per_segment, most=MAX_FRAMES // self.num_segments
        )
        self.stride = checked(self, "stride", stride)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        run = range(0, self.frames_per_segment * self.stride, self.stride)
        starts, indices = max(spec.num_frames - run[-1], 1), []
        for segment in range(self.num_segments):
            low, high = (starts * edge // self.num_segments for edge in (segment, segment + 1))
            start = low + self._start(rng, max(high - low - 1, 0))
            indices += [start + step for step in run]
        return self._pick(indices, spec)


class CenterSegmentSample(RandomSegmentSample):
    """Cut a clip into equal segments and take frames from the middle of each.

    This is the form of `RandomSegmentSample` for evaluation, and draws nothing. Each segment gives
    a run of frames, so the result is one clip of `num_segments * frames_per_segment` frames. In a
    short clip, the runs overlap or repeat. Targets keep the same frames as the clip.

    If a `LazyClip` that was cut from a longer video has to loop or hold its last frame, a warning
    says how many frames to cut instead. A slice, `LazyClip.between` and a dataset's `clip_frames`
    all make such cuts.

    Args:
        num_segments: The number of segments, at least 1.
        frames_per_segment: The number of frames in each segment's run, at least 1.
        stride: The step from one frame of a run to the next, where 1 takes every frame.
        if_short: What happens if even one run is longer than the whole clip. `"raise"` gives an
            error, `"loop"` starts the clip again, and `"repeat"` holds its last frame.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.CenterSegmentSample(2)(clip).flatten().tolist()
        [2, 7]
    """

    _is_random = False

    def _start(self, rng: Rng, spare: int) -> int:
        return (spare + 1) // 2


class UniformTemporalSubsample(Transform):
    """Take evenly spaced frames, from a clip's first frame to its last.

    A position between two frames takes the earlier one, and a clip with too few frames repeats
    some. Unlike in torchvision, an image is repeated into a clip, and targets keep the same frames
    as the clip.

    Args:
        num_samples: The number of frames in the result, at least 1. With 1, it is the first frame.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.UniformTemporalSubsample(4)(clip).flatten().tolist()
        [0, 3, 6, 9]
    """

    _is_random = False
    _picks_frames = True
    _argument_ranges: ClassVar[Ranges] = {"num_samples": FRAMES}

    def __init__(self, num_samples: int) -> None:
        super().__init__()
        self.num_samples = checked(self, "num_samples", num_samples)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return evenly_spaced(spec.num_frames, self.num_samples)


class RandomSpeed(_Sampling):
    """Play a clip at a random speed, by skipping or repeating frames.

    Frames are never blended. The result's length does not depend on the speed, so a batch can still
    be stacked. If the result spans less than the whole clip, it starts at a random frame. Targets
    keep the same frames as the clip.

    With `num_frames`, a `LazyClip` that was cut from a longer video gives a warning if it has to
    loop or hold its last frame. The warning says how many frames to cut instead.

    Args:
        speed: The (min, max) of the speed, from 0.001 to 1000. A speed of 2 takes every other
            frame, and 0.5 shows each frame twice. It is drawn log-uniformly, so those two are
            equally likely.
        num_frames: The number of frames in the result. None keeps the clip's length, so that a
            speed above 1 runs past the clip's end.
        if_short: What happens past the clip's end. `"raise"` gives an error, `"loop"` starts the
            clip again, and `"repeat"` holds its last frame.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.RandomSpeed((2, 2))(clip).flatten().tolist()
        [0, 2, 4, 6, 8, 0, 2, 4, 6, 8]
    """

    _argument_ranges: ClassVar[Ranges] = {
        "speed": Interval(1e-3, 1e3, usual=(0.05, 4)),
        "num_frames": replace(FRAMES, optional=True),
    }

    def __init__(
        self,
        speed: Sequence[float] = (0.5, 2.0),
        num_frames: int | None = None,
        *,
        if_short: IfShort = "loop",
    ) -> None:
        super().__init__(if_short)
        self.speed = checked(self, "speed", speed)
        self.num_frames = checked(self, "num_frames", num_frames)

    def _span_to_ask_for(self, span: int) -> int | None:
        if self.num_frames is None:  # a longer clip is asked for more frames
            return None
        return int((self.num_frames - 1) * self.speed[1] + _JUST_OVER_HALF) + 1

    def draw(self, rng: Rng, spec: Spec) -> Any:
        count = self.num_frames or spec.num_frames
        return self._pick_run(rng, spec, count, log_uniform(rng, *self.speed))


class RandomTimeReversal(Sometimes):
    """Play a clip backwards with probability `p`.

    Targets are reversed with it. A `Flow` is inverted, and the `reverse` classes of a `Label`, such
    as "open" and "close", change places.

    Args:
        p: The probability that a clip is reversed, from 0 to 1.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.RandomTimeReversal(p=1)(clip).flatten().tolist()
        [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]
    """

    _picks_frames = True

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.PickFrames(tuple(reversed(range(spec.num_frames))))


class RandomFrameDrop(Transform):
    """Drop random frames and hold the frame before each in its place, as a stalling stream does.

    The clip keeps its length, and its first frame is never dropped. Targets are held with their
    frames, and a `Flow` is zero where a frame repeats.

    Args:
        p: The probability that a frame is dropped, from 0 to 1. Each frame is decided separately.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.RandomFrameDrop(p=0.5)(clip).shape
        torch.Size([10, 1, 1, 1])
        >>> ca.RandomFrameDrop(p=1)(clip).flatten().tolist()
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    """

    _picks_frames = True
    _argument_ranges: ClassVar[Ranges] = {"p": SHARE}

    def __init__(self, p: float = 0.1) -> None:
        super().__init__()
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        indices = [0]
        for index in range(1, spec.num_frames):
            indices.append(indices[-1] if rng.random() < self.p else index)
        return ops.PickFrames(tuple(indices))
