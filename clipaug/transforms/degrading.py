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
    """Blur a clip with a Gaussian of random width, which is the same for all of its frames.

    Each frame is blurred by itself, with a mirrored border. Unlike in torchvision, the kernel may
    be larger than the frame.

    On a GPU, the blur is fastest on uint8 with `sigma` up to 3.3 or `kernel_size` up to 23.
    Otherwise it takes two passes, with float32 between them. The fast kernel first copies a clip
    whose columns are not neighbours in memory, or whose storage is no multiple of 4 bytes.

    Args:
        kernel_size: The kernel's size in pixels, as (x, y), which is width first, or one integer
            for both. Each is odd, from 1 to 2047.
        sigma: The (min, max) from which the standard deviation is drawn uniformly, in pixels and
            above 0, or one number for a fixed value. Both axes use the same value.

    Example:
        >>> blur = ca.RandomApply([ca.GaussianBlur(23, sigma=(0.1, 2.0))], p=0.5)
        >>> blur(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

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
    """Sharpen or soften a whole clip by a fixed factor, with probability `p`.

    The outermost pixels of each frame are not filtered. The clip needs 1 or 3 channels, and floats
    are clamped to 0..1.

    Args:
        sharpness_factor: The strength, at least 0. A factor of 0 smooths, 1 changes nothing, and 2
            sharpens.
        p: The probability that a clip is changed, from 0 to 1.

    Example:
        >>> ca.RandomAdjustSharpness(2)(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {"sharpness_factor": Number(0, usual=(0, 4), step=0.05)}

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = checked(self, "sharpness_factor", sharpness_factor)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Sharpen(self.sharpness_factor)


class GaussianNoise(Transform):
    """Add Gaussian noise to a clip. Every frame, channel and pixel gets noise of its own.

    A given seed gives the same noise on every backend, up to rounding.

    Args:
        mean: The mean of the noise, as a share of the full range from black to white. So 0.1 is
            25.5 levels of a uint8 clip.
        sigma: The standard deviation of the noise, at least 0, as a share of the full range from
            black to white.
        clip: Whether to clamp a float result to 0..1. Pass False after `Normalize`. An integer
            result is always clamped to the range of its dtype.

    Example:
        >>> noisy = ca.GaussianNoise(sigma=0.05)(torch.full((8, 3, 90, 160), 0.5))
        >>> round(noisy.std().item(), 2), torch.equal(noisy[0], noisy[1])
        (0.05, False)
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
    """Erase a random rectangle with probability `p`. All frames of a clip get the same rectangle.

    If ten attempts find no rectangle that is smaller than the frame along both axes, nothing is
    erased. Targets stay as they are, even where they are hidden. For other rectangles on each
    frame, see `RandomOcclusion`, or wrap this transform in `PerFrame`.

    Args:
        p: The probability that a clip gets a rectangle, from 0 to 1.
        scale: The (min, max) of the rectangle's area, as shares of the frame's, from 0 to 1.
        ratio: The (min, max) of the rectangle's height divided by its width, above 0.
        value: What fills the rectangle: one number, or one for each channel, in the clip's range at
            this step (0 to 255 for uint8, 0 to 1 for floats). `"random"` fills it with noise,
            which, unlike torchvision's, is new on each frame. On floats that noise is standard
            normal, which suits a step after `Normalize`. On integers its mean is half of the range,
            and its standard deviation a quarter.
        inplace: Accepted so that code written for torchvision runs, and ignored. The input is never
            changed, so use the result.

    Example:
        >>> erased = ca.RandomErasing(p=1)(torch.ones(8, 3, 90, 160), seed=0)
        >>> erased.min(), torch.equal(erased[0], erased[7])
        (tensor(0.), True)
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
    """Add JPEG artefacts, by compressing and decompressing each frame.

    All frames of a clip get the same quality. The clip must be uint8 with 1 or 3 channels, so put
    this step before `ToDtype`.

    This step always runs on the torch backend and goes through Pillow on the CPU, so a GPU clip is
    copied there and back. The steps around it stay on the fast backend.

    Args:
        quality: An integer from 1 (worst) to 100 (best), or a (min, max) to draw it from, with both
            ends included.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.JPEG((30, 90))(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {"quality": IntegerInterval(1, 100)}

    def __init__(self, quality: int | Sequence[int]) -> None:
        super().__init__()
        self.quality = checked(self, "quality", quality)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Jpeg(rng.integers(self.quality[0], self.quality[1] + 1))
