"""Setting a whole clip's rate and length. Frames that are not kept are never read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import PadTogether
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import Integer, Ranges, checked
from clipaug.transforms.temporal import (
    FRAMES,
    MAX_FRAMES,
    NO_RATE,
    RATE,
    SOURCE_RATE,
    seconds_played,
)

Start = Literal["first", "random", "center"]

_MULTIPLE = replace(FRAMES, usual=(1, 16))
_MOST = replace(FRAMES, optional=True, usual=(1, 256))


def start_at(rng: Rng, start: str, spare: int) -> int:
    """An offset from 0 to `spare`, both included."""
    if start == "random":
        return rng.integers(spare + 1)
    return spare // 2 if start == "center" else 0


class PickFrames(Transform):
    """Take the frames with the given indices, in the given order.

    Of a `LazyClip`, only those frames are decoded. Targets keep the same frames as the clip. Return
    this step from a `draw` to sample frames in a way of your own.

    Args:
        indices: One index or more, as a list, a range, an array or a tensor. They may repeat, and
            negative ones count from the end.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)  # frame t holds t
        >>> ca.PickFrames([0, 0, 4, -1])(clip).flatten().tolist()
        [0, 0, 4, 9]
    """

    _is_random = False
    _picks_frames = True

    def __init__(self, indices: int | Sequence[int] | Any) -> None:
        super().__init__()
        check, allowed = Arguments(self), f"a list of 1 to {MAX_FRAMES:,} integers"
        listed = check.items("indices", indices, range(1, MAX_FRAMES + 1), allowed)
        self.indices = tuple(
            index if type(index) is int else check.integer("each index", index, -(2**31), 2**31)
            for index in listed
        )

    def draw(self, rng: Rng, spec: Spec) -> Any:
        length = spec.num_frames
        for index in (min(self.indices), max(self.indices)):
            if not -length <= index < length:
                raise InputError(f"there is no frame {index}: the clip has {length}.")
        return ops.PickFrames(tuple([index % length for index in self.indices]))


class _ByRate(Transform):
    _is_random = False
    _picks_frames = True
    _argument_ranges: ClassVar[Ranges] = {
        "fps": replace(RATE, optional=False),
        "source_fps": SOURCE_RATE,
    }

    def __init__(self, fps: float, source_fps: float | None) -> None:
        super().__init__()
        self.fps: float = checked(self, "fps", fps)
        self.source_fps: float | None = checked(self, "source_fps", source_fps)

    def _played(self, spec: Spec) -> tuple[np.ndarray, float]:
        """The seconds from the first frame to each, and by how much those may be rounded."""
        if (times := spec.timestamps) is None or len(times) == 1:
            if not self.source_fps and spec.num_frames > 1:
                raise InputError(NO_RATE)
            return np.arange(spec.num_frames) / (self.source_fps or self.fps), 1e-9
        played = seconds_played(times)
        # Matroska and some other containers count whole milliseconds.
        is_coarse = np.abs(played * 1000 - np.round(played * 1000)).max() < 1e-3
        return played, 7e-4 if is_coarse else 1e-6


def _checked_count(count: int) -> int:
    if count > MAX_FRAMES:
        raise InputError(f"that would be {count:,} frames, past the limit of {MAX_FRAMES:,}.")
    return count


class ResampleFrames(_ByRate):
    """Bring a whole clip to another frame rate, by dropping or repeating frames.

    For each tick of the new rate, it takes the first frame from that moment on. Frames are never
    blended. A `LazyClip` is picked by its timestamps, so its own rate may be variable. Targets keep
    the same frames as the clip.

    Args:
        fps: The frame rate that the result should have.
        source_fps: The frame rate of a clip that has no timestamps, such as a tensor.
        repeat: Whether a clip that is slower than `fps` repeats frames. If not, it keeps its rate.

    Example:
        >>> video = ca.open("run.mp4")  # 4 seconds at 30 frames a second
        >>> frames = ca.ResampleFrames(16).sample(video).frames
        >>> len(frames), frames[:10]
        (64, (0, 2, 4, 6, 8, 10, 12, 14, 15, 17))
    """

    def __init__(self, fps: float, *, source_fps: float | None = None, repeat: bool = True) -> None:
        super().__init__(fps, source_fps)
        self.repeat = Arguments(self).flag("repeat", repeat)

    def _lengths_after(self, frames: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """What `draw` keeps of clips at steady rates, or NaN if a rate is not known."""
        rates = np.where(np.isnan(rates), self.source_fps or np.nan, rates)
        ticks = np.floor(((frames - 1) / rates + 1e-6) * self.fps) + 1
        if self.repeat:
            ticks = np.maximum(ticks, np.floor((frames / rates + 1e-6) * self.fps))
        return np.where(frames > 1, ticks if self.repeat else np.minimum(ticks, frames), 1)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        played, slack = self._played(spec)
        ticks = np.floor((played + slack) * self.fps)  # the last that each frame has reached
        if not self.repeat:
            return ops.PickFrames(tuple(np.unique(ticks, return_index=True)[1].tolist()))
        # The last frame is shown for as long as the others are on average.
        duration = played[-1] * len(played) / max(len(played) - 1, 1)
        count = _checked_count(int(max(ticks[-1] + 1, (duration + slack) * self.fps)))
        frames = np.searchsorted(ticks, np.arange(count)).clip(max=len(ticks) - 1)
        return ops.PickFrames(tuple(frames.tolist()))


class SpreadFrames(_ByRate):
    """Spread frames evenly over a whole clip, and take more of them from a longer one.

    This is how video-language models sample. The number of frames is the clip's duration times
    `fps`, kept within the limits and rounded down to a multiple. It is never more than the clip
    has, so no frame repeats. Targets keep the same frames as the clip.

    Args:
        fps: The number of frames to take for each second.
        min_frames: The fewest frames to take, if the clip has that many.
        max_frames: The most frames to take, or None for no limit.
        multiple: The number that must divide the result's length. A clip that is shorter than this
            keeps all of its frames.
        include_last: Whether the frames run from the clip's first to its last. If not, each is the
            first of one of n equal segments.
        source_fps: The frame rate of a clip that has no timestamps, such as a tensor.

    Example:
        >>> video = ca.open("run.mp4")  # 4 seconds at 30 frames a second
        >>> ca.SpreadFrames(1).sample(video).frames
        (0, 40, 79, 119)
        >>> ca.SpreadFrames(1, include_last=False).sample(video).frames
        (0, 30, 60, 90)
    """

    _argument_ranges: ClassVar[Ranges] = {
        "min_frames": FRAMES,
        "max_frames": _MOST,
        "multiple": _MULTIPLE,
    }

    def __init__(
        self,
        fps: float,
        min_frames: int = 1,
        max_frames: int | None = None,
        *,
        multiple: int = 1,
        include_last: bool = True,
        source_fps: float | None = None,
    ) -> None:
        super().__init__(fps, source_fps)
        self.min_frames = checked(self, "min_frames", min_frames)
        self.max_frames = checked(self, "max_frames", max_frames, least=self.min_frames)
        self.multiple = checked(self, "multiple", multiple)
        self.include_last = Arguments(self).flag("include_last", include_last)

    def _loosest(self, value: Any) -> Any:
        return {"min_frames": [1], "max_frames": [None]}

    def draw(self, rng: Rng, spec: Spec) -> Any:
        (played, slack), length = self._played(spec), spec.num_frames
        duration = played[-1] * length / max(length - 1, 1)
        count = max(math.floor((duration + slack) * self.fps), self.min_frames)
        count = min(count, self.max_frames or length, length)
        count = count - count % self.multiple or min(self.multiple, length)
        if self.include_last:
            frames = np.linspace(0, length - 1, count).round().astype(int)
        else:
            frames = np.arange(count) * length // count
        return ops.PickFrames(tuple(frames.tolist()))


class TrimFrames(Transform):
    """Cut a clip to the longest length of the form `multiple * n + plus` that it has.

    Video generators take such lengths: 4n + 1 for Wan and Hunyuan, and 8n + 1 for LTX-Video.
    Targets keep the same frames as the clip. For a few fixed lengths that can be batched, see
    `FitBucket`.

    Args:
        multiple: The step from one allowed length to the next, at least 1.
        plus: What is added to the multiple, from 0.
        max_frames: The most frames to keep, or None for no limit.
        start: Where in the clip the frames are taken: "first", "random" or "center".

    Raises:
        ValueError: If the clip is shorter than every such length.

    Example:
        >>> len(ca.TrimFrames(4, 1)(torch.zeros(20, 3, 8, 8)))
        17
    """

    _picks_frames = True
    _if_unlike = "Follow TrimFrames with ca.PadFrames, or use ca.FitBucket and ca.BucketSampler."
    _argument_ranges: ClassVar[Ranges] = {
        "multiple": _MULTIPLE,
        "plus": Integer(0, MAX_FRAMES, usual=(0, 8)),
        "max_frames": _MOST,
    }

    def __init__(
        self,
        multiple: int = 4,
        plus: int = 1,
        max_frames: int | None = None,
        *,
        start: Start = "first",
    ) -> None:
        super().__init__()
        self.multiple, self.plus = checked(self, "multiple", multiple), checked(self, "plus", plus)
        self.max_frames = checked(self, "max_frames", max_frames, least=self.plus or self.multiple)
        self.start = Arguments(self).one_of("start", start, ("first", "random", "center"))
        self._is_random = start == "random"

    def _loosest(self, value: Any) -> Any:
        return {"plus": [1], "max_frames": [None]}

    def draw(self, rng: Rng, spec: Spec) -> Any:
        most, least = (
            min(spec.num_frames, self.max_frames or MAX_FRAMES),
            self.plus or self.multiple,
        )
        if most < least:
            raise InputError(f"the shortest length is {least}, and the clip has {most} frames.")
        length = most - (most - self.plus) % self.multiple
        first = start_at(rng, self.start, spec.num_frames - length)
        return ops.PickFrames(tuple(range(first, first + length)))


class MirrorSequence(Transform):
    """Follow a clip with itself played backwards, which doubles its length.

    The last frame comes twice, in the middle. Targets keep the same frames as the clip.

    Example:
        >>> clip = torch.arange(3, dtype=torch.uint8).view(3, 1, 1, 1)  # frame t holds t
        >>> ca.MirrorSequence()(clip).flatten().tolist()
        [0, 1, 2, 2, 1, 0]
    """

    _is_random = False
    _picks_frames = True

    def draw(self, rng: Rng, spec: Spec) -> Any:
        frames = range(_checked_count(2 * spec.num_frames) // 2)
        return ops.PickFrames((*frames, *reversed(frames)))


class PadFrames(Transform):
    """Bring the clips of a batch to one length, so that they can be stacked.

    A shorter clip holds its last frame, and so do its targets. The length is that of the longest
    clip, rounded up to a multiple. A single clip is padded as a batch of one. To pad heights and
    widths, see `PadBatch`.

    Args:
        multiple: The number that must divide the result's length, at least 1.
        mask: Whether to also return which frames are real.

    Returns:
        The pair `(clips, valid)` in place of the clips, or only the clips if `mask` is False.
        `valid` holds booleans of shape (B, T), or (T,) for a single clip, which are false on the
        padding.

    Example:
        >>> clips, valid = ca.PadFrames()([torch.ones(3, 3, 8, 8), torch.ones(1, 3, 8, 8)])
        >>> clips.shape, valid.tolist()
        (torch.Size([2, 3, 3, 8, 8]), [[True, True, True], [True, False, False]])
    """

    _is_random = False
    _picks_frames = _makes_tuple = _needs_batch = True
    _argument_ranges: ClassVar[Ranges] = {"multiple": _MULTIPLE}

    def __init__(self, multiple: int = 1, *, mask: bool = True) -> None:
        super().__init__()
        self.multiple = checked(self, "multiple", multiple)
        self.mask = Arguments(self).flag("mask", mask)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return PadTogether(self.multiple, None, self.mask, "PadFrames")
