"""Buckets: the few shapes that videos of any shape are fitted to, so that they can be batched."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, Interpolation
from clipaug.transforms.crops import random_place
from clipaug.transforms.fitting import covering
from clipaug.transforms.lengths import Start, start_at
from clipaug.transforms.ranges import Ranges, checked
from clipaug.transforms.resizing import Resampling
from clipaug.transforms.temporal import FRAMES, NO_RATE, RATE, IfShort, RandomTemporalCrop

_MOST_CHOICES = 4096
# Aspect ratios that are this near count as one, as do areas, since sides are rounded to multiples.
_SAME_ASPECT, _SAME_AREA = math.log(1.1), 1.25
# A frame that is this much too small still fills a size, as 1080 rows do 1088.
_SLIGHT_ENLARGING = 1.05


class Bucket(NamedTuple):
    """None is for what it leaves as it is."""

    num_frames: int | None
    height: int | None
    width: int | None

    def __str__(self) -> str:
        length = [f"{self.num_frames} frames"] if self.num_frames else []
        return " of ".join([*length, *([f"{self.height}x{self.width}"] if self.height else [])])


_of_batch: ContextVar[Bucket | None] = ContextVar("bucket", default=None)


@contextmanager
def fitting_to(bucket: Bucket | None) -> Iterator[None]:
    """The loader's word on a batch's bucket. It reaches a pipeline inside a dataset too."""
    before = _of_batch.set(bucket)
    try:
        yield
    finally:
        _of_batch.reset(before)


class _Run(RandomTemporalCrop):
    """A run of frames at a given place. The bucket's own step says if the clip is too short."""

    place = "random"

    def _start(self, rng: Rng, spare: int) -> int:
        return start_at(rng, self.place, spare)

    def _report_short(self, count: int, span: int, spec: Spec) -> None:
        pass


class FitBucket(Resampling):
    """Bring a clip to the nearest of a few sizes, and to the longest of a few lengths that it has.

    A size and a length make a bucket. The frames are scaled to cover its size, and cropped to it.
    `BucketSampler` makes batches of videos that share a bucket. In a `ClipLoader` with that
    sampler, every clip gets its batch's bucket. Anywhere else, a clip's own shape decides. With
    a `start` and a `crop` that are not random, it draws nothing, and can be exported.

    Args:
        sizes: A list of (height, width). A clip takes the one with the nearest aspect ratio. If
            several resolutions have that ratio, to within a tenth, it takes the largest that it
            fills without being enlarged, or else the smallest. None leaves the size alone.
        lengths: A list of numbers of frames. None keeps all frames.
        fps: The frame rate that the lengths are at. None takes consecutive frames.
        source_fps: The frame rate of a clip that has no timestamps, such as a tensor, for `fps`.
        start: Where in the clip the frames are taken: "random", "first" or "center".
        crop: Where in the picture the crop is taken: "center" or "random".
        if_short: What happens to a clip that is shorter than every length. With "raise" it gives
            an error, and `BucketSampler` leaves it out. With "loop" it starts again, and with
            "repeat" it holds its last frame.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "lanczos" or
            "area".
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.
        enlarging: Another filter for frames that are scaled up, or None for the same.

    Example:
        >>> fit = ca.FitBucket([(48, 80), (64, 64), (80, 48)], [9, 17, 33])
        >>> fit(torch.zeros(20, 3, 90, 160)).shape
        torch.Size([17, 3, 48, 80])
    """

    _picks_frames = True
    _if_unlike = "They fell in different buckets. Make the batches with ca.BucketSampler."
    _argument_ranges: ClassVar[Ranges] = {"lengths": FRAMES, "fps": RATE, "source_fps": RATE}
    enlarging: str | None = None

    def __init__(
        self,
        sizes: Sequence[Sequence[int]] | None = None,
        lengths: Sequence[int] | None = None,
        *,
        fps: float | None = None,
        source_fps: float | None = None,
        start: Start = "random",
        crop: Literal["center", "random"] = "center",
        if_short: IfShort = "raise",
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
        enlarging: Interpolation | None = None,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        self.enlarging = None if enlarging is None else check.interpolation(enlarging)
        self.sizes = self.lengths = None
        if sizes is not None:
            allowed = "a list of (height, width)"
            pairs = [check.items("sizes", s, (2,), allowed) for s in _listed(check, "sizes", sizes)]
            self.sizes = tuple(dict.fromkeys(check.size("sizes", pair) for pair in pairs))
        if lengths is not None:
            listed = _listed(check, "lengths", lengths)
            self.lengths = tuple(checked(self, "lengths", length) for length in listed)
        elif sizes is None:
            check.refuse("sizes", "given if lengths is not", sizes)
        elif fps is not None:
            check.refuse("fps", "left out when lengths is not given", fps)
        self.fps: float | None = checked(self, "fps", fps)
        self.source_fps: float | None = checked(self, "source_fps", source_fps)
        if fps is None and source_fps is not None:
            check.refuse("source_fps", "left out when fps is not given", source_fps)
        self.start = check.one_of("start", start, ("random", "first", "center"))
        self.crop = check.one_of("crop", crop, ("center", "random"))
        self.if_short = check.one_of("if_short", if_short, ("raise", "loop", "repeat"))
        self._is_random = bool(
            (self.sizes and crop == "random") or (self.lengths and start == "random")
        )

    def _loosest(self, value: Any) -> Any:
        return {**super()._loosest(value), "sizes": [[(1, 1)]], "lengths": [[1]]}

    def _size_for(self, height: int, width: int) -> tuple[int, int]:
        assert self.sizes
        # Rounded, so that of two sizes that fit equally well, the first is taken.
        misfits = {s: round(abs(math.log(s[1] * height / (s[0] * width))), 12) for s in self.sizes}
        least = min(misfits.values())
        alike = [size for size in self.sizes if misfits[size] <= least + _SAME_ASPECT]
        filled = [s for s in alike if max(s[0] / height, s[1] / width) <= _SLIGHT_ENLARGING]
        area = max(map(math.prod, filled), default=min(map(math.prod, alike)))
        peers = [size for size in alike if 1 / _SAME_AREA <= math.prod(size) / area <= _SAME_AREA]
        return min(peers, key=misfits.__getitem__)

    def _frames_in(self, num_frames: Any, rate: Any) -> Any:
        """How many frames clips have at `fps`. It takes arrays, and NaN for an unknown rate."""
        if not self.fps:
            return num_frames
        rate = np.where(np.isnan(rate), self.source_fps or np.nan, rate)
        # As in `RandomTemporalCrop`, the last moment may be a quarter of a frame late.
        return np.where(num_frames > 1, np.floor((num_frames - 0.75) / rate * self.fps) + 1, 1)

    def _lengths_for(self, frames: Any) -> Any:
        """The longest length that fits, or else the shortest."""
        assert self.lengths
        lengths = np.sort(self.lengths)
        return lengths[(np.searchsorted(lengths, frames, "right") - 1).clip(0)]

    def _pick(self, rng: Rng, spec: Spec, given: int | None) -> ops.Op:
        times = spec.timestamps if self.fps else None
        frames = float(self._frames_in(spec.num_frames, mean_rate(times)))
        if math.isnan(frames):
            raise InputError(NO_RATE)
        length = given or int(self._lengths_for(frames))
        if frames < length and self.if_short == "raise":
            if not given:
                rate = f" at {self.fps:g} fps" if self.fps else ""
                raise InputError(
                    f"the clip has {frames:g} frames{rate}, and the shortest length is {length}. "
                    'Add a shorter one, or pass if_short="loop" or "repeat".'
                )
            warnings.warn(  # without the numbers, so that Python shows it once
                "FitBucket: a clip is shorter than its batch's bucket, and holds its last frame. "
                "Check the lengths that the BucketSampler was given, or let it scan again.",
                stacklevel=2,
            )
        if_short: IfShort = "loop" if self.if_short == "loop" else "repeat"
        source_fps = self.source_fps or self.fps  # a lone frame needs none of its own
        run = _Run(length, fps=self.fps, source_fps=source_fps, if_short=if_short)
        run.place = self.start
        picked: ops.Op = run.draw(rng, spec)
        return picked

    def _cover(self, rng: Rng, spec: Spec, height: int, width: int) -> list[ops.Op]:
        resize = self._resize(*covering(spec, height, width))
        if self.enlarging and resize.height > spec.height:
            resize = resize.replace(interpolation=self.enlarging, antialias=False)
        if self.crop == "random":
            return [resize, random_place(rng, resize.after(spec), height, width)]
        top, left = (resize.height - height) // 2, (resize.width - width) // 2
        return [resize, ops.Crop(top, left, height, width)]

    def draw(self, rng: Rng, spec: Spec) -> Any:
        length, height, width = bucket = _of_batch.get() or Bucket(None, None, None)
        is_own = length in (self.lengths or [None])
        if any(bucket) and not (is_own and bucket[1:] in (self.sizes or [(None, None)])):
            raise InputError(
                f"the batch's bucket, {bucket}, is none of this step's. Make the BucketSampler "
                "again from this pipeline."
            )
        steps = [self._pick(rng, spec, length)] if self.lengths else []
        if self.sizes:
            size = (height, width) if height and width else self._size_for(*spec.size)
            steps += self._cover(rng, spec, *size)
        return steps


def mean_rate(times: np.ndarray | None) -> float:
    """Frames per second, or NaN if the times do not tell."""
    if times is None or not (played := np.abs(np.diff(times)).sum()):
        return math.nan
    return (len(times) - 1) / float(played)


def _listed(check: Arguments, name: str, value: Any) -> list[Any]:
    allowed = f"a list of 1 to {_MOST_CHOICES:,} choices"
    return check.items(name, value, range(1, _MOST_CHOICES + 1), allowed)
