"""Blur, sharpness, noise, erasing and compression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from clipaug.plan import ops
from clipaug.plan.markers import BatchDraw
from clipaug.plan.random import BatchRng, Rng, log_uniform, noise_key
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, is_sequence
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.crops import random_place

MAX_BLUR_TAPS = 2047


def checked_taps(check: Arguments, kernel_size: int | Sequence[int]) -> tuple[int, int]:
    sides = check.items("kernel_size", kernel_size, (1, 2), "an odd integer or (x, y)")
    across, down = (check.integer("kernel_size", sides[at], 1, MAX_BLUR_TAPS) for at in (0, -1))
    if not across % 2 or not down % 2:
        check.refuse("kernel_size", "odd", kernel_size)
    return across, down


class GaussianBlur(Transform):
    """Blur with `kernel_size` taps, (x, y), and a standard deviation drawn from `sigma`."""

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.kernel_size = checked_taps(check, kernel_size)
        self.sigma = check.range("sigma", check.pair("sigma", sigma), positive=True)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sigma = rng.uniform(*self.sigma)
        return ops.Blur(self.kernel_size, (sigma, sigma))

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw:
        (least, most), taps = self.sigma, self.kernel_size
        sigmas = (least + (most - least) * rng.random(rng.bits(1)[:, 0])).tolist()
        return BatchDraw([(ops.Blur(taps, (sigma, sigma)),) for sigma in sigmas], spec)


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, sharpen by a factor: 0 smooths, 1 changes nothing, 2 sharpens."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = Arguments(self).number("sharpness_factor", sharpness_factor, 0)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Sharpen(self.sharpness_factor)


class GaussianNoise(Transform):
    """Add noise that is fresh on each frame. `mean` and `sigma` are shares of the full range.

    `clip` clamps floats to 0..1. Integers always saturate.
    """

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        check = Arguments(self)
        self.mean, self.sigma = check.number("mean", mean), check.number("sigma", sigma, 0)
        self.clip = check.flag("clip", clip)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Noise(self.mean, self.sigma, self.clip, noise_key(rng))


class RandomErasing(Sometimes):
    """With probability `p`, fill one box, the same on all frames, with `value`.

    Its share of the area is drawn from `scale`, and its height over width from `ratio`.
    `value="random"` is noise, fresh on each frame: standard normal on floats, and about mid-grey
    on integers.
    """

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
        self.scale = check.range("scale", scale, 0, 1)
        self.ratio = check.range("ratio", ratio, 1 / MAX_SIDE, MAX_SIDE)
        self.value: Any = value
        if isinstance(value, str):
            check.one_of("value, as a word,", value, ("random",))
        else:
            values = check.numbers("value", value)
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

    def __init__(self, quality: int | Sequence[int]) -> None:
        super().__init__()
        self.quality = Arguments(self).integer_range("quality", quality, 1, 100)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Jpeg(rng.integers(self.quality[0], self.quality[1] + 1))
