"""Gaussian, box, motion and median blurs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from clipaug.plan import ops
from clipaug.plan.markers import BatchDraw
from clipaug.plan.random import BatchRng, Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.general import MOST_KERNEL_SIDE, correlation
from clipaug.transforms.ranges import (
    MAX_BLUR_TAPS,
    Around,
    Integer,
    IntegerInterval,
    IntervalOrNumber,
    Ranges,
    checked,
)

MOST_MEDIAN_SIDE = 15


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
        anisotropic: Whether to draw two standard deviations, along axes that are turned by a random
            angle. The kernel may then be up to 63 pixels a side, and its time grows with its area.

    Example:
        >>> blur = ca.RandomApply([ca.GaussianBlur(23, sigma=(0.1, 2.0))], p=0.5)
        >>> blur(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "kernel_size": _TAPS,
        "sigma": IntervalOrNumber(positive=True, usual=(0.05, 8), step=0.05),
    }
    anisotropic = False

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        sigma: float | Sequence[float] = (0.1, 2.0),
        *,
        anisotropic: bool = False,
    ) -> None:
        super().__init__()
        self.anisotropic = Arguments(self).flag("anisotropic", anisotropic)
        self.kernel_size = checked(self, "kernel_size", kernel_size)
        if self.anisotropic and max(self.kernel_size) > MOST_KERNEL_SIDE:
            allowed = f"at most {MOST_KERNEL_SIDE} for an anisotropic blur"
            Arguments(self).refuse("kernel_size", allowed, kernel_size)
        self.sigma = checked(self, "sigma", sigma)

    def _loosest(self, value: Any) -> Any:
        return {"kernel_size": [1], "anisotropic": [False]}

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sigma = rng.uniform(*self.sigma)
        if not self.anisotropic:
            return ops.Blur(self.kernel_size, (sigma, sigma))
        other, angle = rng.uniform(*self.sigma), rng.uniform(0, math.pi)
        x, y = np.meshgrid(*(np.arange(side) - side // 2 for side in self.kernel_size), sparse=True)
        cos, sin = math.cos(angle), math.sin(angle)
        along, across = (
            (x * cos + y * sin) / max(sigma, 1e-3),
            (y * cos - x * sin) / max(other, 1e-3),
        )
        weights = np.exp(-0.5 * (along * along + across * across))
        weights[weights < 1e-7] = 0  # which float32 would not notice, and which cost time
        return correlation(weights / weights.sum())

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw | None:
        if self.anisotropic:
            return None
        (least, most), taps = self.sigma, self.kernel_size
        sigmas = (least + (most - least) * rng.random(rng.bits(1)[:, 0])).tolist()
        return BatchDraw([(ops.Blur(taps, (sigma, sigma)),) for sigma in sigmas], spec)


class _OddSizes(IntegerInterval):
    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        least, most = super().convert(check, name, value)
        if not least % 2 or not most % 2:
            check.refuse(name, "odd", value)
        return least, most


class SizedBlur(Sometimes):
    _argument_ranges: ClassVar[Ranges] = {
        "kernel_size": _OddSizes(1, MOST_KERNEL_SIDE, usual=(1, 31), step=2)
    }

    def __init__(self, kernel_size: int | Sequence[int] = (3, 7), p: float = 0.5) -> None:
        super().__init__(p)
        self.kernel_size = checked(self, "kernel_size", kernel_size)

    def _side(self, rng: Rng) -> int:
        return rng.choice(range(self.kernel_size[0], self.kernel_size[1] + 1, 2))


@lru_cache(maxsize=32)
def _box(side: int) -> ops.Correlate:
    return correlation(np.full((side, side), 1 / side**2))


class BoxBlur(SizedBlur):
    """Replace each pixel by the mean of the square around it, with probability `p`.

    All frames of a clip get the same size. The border is mirrored, as in OpenCV's `blur`.

    Args:
        kernel_size: The (min, max) of the square's side in pixels, with both ends included, or one
            integer for a fixed side. Sides are odd, from 1 to 63.
        p: The probability that a clip is blurred, from 0 to 1.

    Example:
        >>> ca.BoxBlur((3, 9), p=0.3)(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return _box(self._side(rng))


class MedianBlur(SizedBlur):
    """Replace each value by the median of the square around it, with probability `p`.

    This removes specks and fine texture, and keeps edges. All frames of a clip get the same size.
    The border repeats the edge, as in OpenCV's `medianBlur`. It is much the fastest on uint8.

    Args:
        kernel_size: The (min, max) of the square's side in pixels, with both ends included, or one
            integer for a fixed side. Sides are odd, from 1 to 15.
        p: The probability that a clip is blurred, from 0 to 1.

    Example:
        >>> clip = torch.zeros(8, 3, 90, 160)
        >>> clip[:, :, 40, 80] = 1
        >>> ca.MedianBlur(3, p=1)(clip).max()
        tensor(0.)
    """

    _argument_ranges: ClassVar[Ranges] = {"kernel_size": _OddSizes(1, MOST_MEDIAN_SIDE, step=2)}

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Median(self._side(rng) // 2)


class MotionBlur(SizedBlur):
    """Smear a clip along a straight line of random length and direction, with probability `p`.

    All frames of a clip get the same line. It is centred on each pixel, so the picture does not
    shift away from its targets. The border is mirrored.

    Args:
        kernel_size: The (min, max) of the line's length in pixels, with both ends included, or one
            integer for a fixed length. Lengths are odd, from 1 to 63.
        degrees: The (min, max) of the line's angle, anticlockwise from horizontal, or a number `d`
            for (-d, d). The default allows every direction.
        p: The probability that a clip is blurred, from 0 to 1.

    Example:
        >>> row = torch.tensor([0.0, 0, 0.9, 0, 0]).view(1, 1, 1, 5)
        >>> ca.MotionBlur(3, degrees=0, p=1)(row).flatten()
        tensor([0.0000, 0.3000, 0.3000, 0.3000, 0.0000])
    """

    _argument_ranges: ClassVar[Ranges] = {"degrees": Around(-360, 360, usual=(-90, 90), step=0.5)}

    def __init__(
        self,
        kernel_size: int | Sequence[int] = (3, 7),
        degrees: float | Sequence[float] = (-90.0, 90.0),
        p: float = 0.5,
    ) -> None:
        super().__init__(kernel_size, p)
        self.degrees = checked(self, "degrees", degrees)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        radius, angle = self._side(rng) // 2, math.radians(rng.uniform(*self.degrees))
        kernel = np.zeros((2 * radius + 1,) * 2)
        for along in range(-radius, radius + 1):
            y, x = round(-along * math.sin(angle)), round(along * math.cos(angle))
            kernel[radius + y, radius + x] += 1 / len(kernel)
        return correlation(kernel)
