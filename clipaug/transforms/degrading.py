"""Blur, sharpness, noise, erasing and compression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from clipaug.plan import ops
from clipaug.plan.markers import BatchDraw
from clipaug.plan.random import BatchRng, Rng, log_uniform, noise_key
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, is_sequence
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.crops import random_place
from clipaug.transforms.ranges import (
    ASPECTS,
    Integer,
    IntegerInterval,
    Interval,
    IntervalOrNumber,
    Number,
    Ranges,
    checked,
)

MAX_BLUR_TAPS = 2047


class _OddSides(Integer):
    def convert(self, check: Arguments, name: str, value: Any) -> tuple[int, int]:
        sides = check.items(name, value, (1, 2), "an odd integer or (x, y)")
        across, down = (check.integer(name, sides[at], self.least, self.most) for at in (0, -1))
        if not across % 2 or not down % 2:
            check.refuse(name, "odd", value)
        return across, down


_TAPS = _OddSides(1, MAX_BLUR_TAPS, usual=(1, 51), step=2, parts=("x", "y"))


def checked_taps(check: Arguments, kernel_size: int | Sequence[int]) -> tuple[int, int]:
    return _TAPS.convert(check, "kernel_size", kernel_size)


class GaussianBlur(Transform):
    """Blur with `kernel_size` taps, (x, y), and a standard deviation drawn from `sigma`."""

    _argument_ranges: ClassVar[Ranges] = {
        "kernel_size": _TAPS,
        "sigma": IntervalOrNumber(positive=True, usual=(0.05, 8), step=0.05),
    }

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
    ) -> None:
        super().__init__()
        self.kernel_size = checked(self, "kernel_size", kernel_size)
        self.sigma = checked(self, "sigma", sigma)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sigma = rng.uniform(*self.sigma)
        return ops.Blur(self.kernel_size, (sigma, sigma))

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw:
        (least, most), taps = self.sigma, self.kernel_size
        sigmas = (least + (most - least) * rng.random(rng.bits(1)[:, 0])).tolist()
        return BatchDraw([(ops.Blur(taps, (sigma, sigma)),) for sigma in sigmas], spec)


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, sharpen by a factor: 0 smooths, 1 changes nothing, 2 sharpens."""

    _argument_ranges: ClassVar[Ranges] = {"sharpness_factor": Number(0, usual=(0, 4), step=0.05)}

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = checked(self, "sharpness_factor", sharpness_factor)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Sharpen(self.sharpness_factor)


class GaussianNoise(Transform):
    """Add noise that is fresh on each frame. `mean` and `sigma` are shares of the full range.

    `clip` clamps floats to 0..1. Integers always saturate.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "mean": Number(usual=(-0.5, 0.5)),
        "sigma": Number(0, usual=(0, 1)),
    }

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        check = Arguments(self)
        self.mean, self.sigma = checked(self, "mean", mean), checked(self, "sigma", sigma)
        self.clip = check.flag("clip", clip)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Noise(self.mean, self.sigma, self.clip, noise_key(rng))


class RandomErasing(Sometimes):
    """With probability `p`, fill one box, the same on all frames, with `value`.

    Its share of the area is drawn from `scale`, and its height over width from `ratio`.
    `value="random"` is noise, fresh on each frame: standard normal on floats, and about mid-grey
    on integers.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "scale": Interval(0, 1),
        "ratio": ASPECTS,
        "value": Number(unit="level"),
    }

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0.0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        check = Arguments(self)
        self.scale = checked(self, "scale", scale)
        self.ratio = checked(self, "ratio", ratio)
        self.value: Any = value
        if isinstance(value, str):
            check.one_of("value, as a word,", value, ("random",))
        else:
            items = check.items("value", value, (), "a number, or one for each channel")
            values = tuple(checked(self, "value", item) for item in items)
            self.value = values if len(values) > 1 else values[0]
        self.inplace = check.flag("inplace", inplace)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        for _ in range(10):
            area = spec.height * spec.width * rng.uniform(*self.scale)
            ratio = log_uniform(rng, *self.ratio)
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < spec.height and width < spec.width:
                box = random_place(rng, spec, height, width)
                return self._erase(rng, spec, (box.top, box.left, height, width))
        return self._erase(rng, spec, (0, 0, 0, 0))

    _draw_batch = Sometimes._draw_acting_clips

    def _erase(self, rng: Rng, spec: Spec, box: tuple[int, int, int, int]) -> ops.Op:
        if self.value != "random":
            return ops.Erase(box, tuple(self.value) if is_sequence(self.value) else (self.value,))
        mean, sigma = (0.0, 1.0) if spec.dtype.is_floating_point else (0.5, 0.25)
        return ops.Noise(mean, sigma, False, noise_key(rng), box)


class JPEG(Transform):
    """Compress and decompress each uint8 frame, at a `quality` or one drawn from (min, max)."""

    _argument_ranges: ClassVar[Ranges] = {"quality": IntegerInterval(1, 100)}

    def __init__(self, quality: int | Sequence[int]) -> None:
        super().__init__()
        self.quality = checked(self, "quality", quality)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Jpeg(rng.integers(self.quality[0], self.quality[1] + 1))
