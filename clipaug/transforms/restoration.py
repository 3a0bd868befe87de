"""The sharpening, blurs and resizes by which restoration models make their training pairs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from clipaug.compat import real_tensors
from clipaug.plan import ops
from clipaug.plan.random import Rng, random_walk
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, Interpolation
from clipaug.transforms.base import Transform
from clipaug.transforms.blurs import SizedBlur, checked_taps
from clipaug.transforms.general import correlation
from clipaug.transforms.ranges import (
    MAX_BLUR_TAPS,
    SHARE,
    Integer,
    Interval,
    IntervalOrNumber,
    Number,
    Ranges,
    checked,
)
from clipaug.transforms.warps import MAX_SCALE, MIN_SCALE

_KINDS = {
    "iso": 0.405,
    "aniso": 0.225,
    "generalized_iso": 0.108,
    "generalized_aniso": 0.027,
    "plateau_iso": 0.108,
    "plateau_aniso": 0.027,
    "sinc": 0.1,
}
# Beside their sum, these weights change no level of a 16-bit clip by much, and would cost time.
_LEAST_WEIGHT = 1e-6


class UnsharpMask(Transform):
    """Sharpen the edges of a clip, as Real-ESRGAN does to its ground truth.

    It adds a share of the detail that a Gaussian blur takes away. Only the places where that detail
    is over a threshold count, and the map of those is blurred too, so that no seam shows. Floats
    are clamped to 0..1. The two blurs and their joins are passes of their own.

    Args:
        kernel_size: The side of the blur's kernel in pixels. It is odd, from 1 to 2047.
        sigma: The blur's standard deviation in pixels. None takes OpenCV's for the kernel, which is
            8 for 51.
        weight: How much of the detail is added, at least 0.
        threshold: How large the detail must be, as a share of the range from black to white.

    Example:
        >>> edge = torch.tensor([0.25, 0.25, 0.75, 0.75]).view(1, 1, 1, 4)
        >>> ca.UnsharpMask(3, weight=1)(edge).flatten().round(decimals=2)
        tensor([0.2500, 0.1600, 0.8400, 0.7500])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {
        "kernel_size": Integer(1, MAX_BLUR_TAPS, usual=(1, 63), step=2),
        "sigma": Number(positive=True, optional=True, usual=(0.05, 16), step=0.05),
        "weight": Number(0, 1000, usual=(0, 4), step=0.05),
        "threshold": Number(0, 1, usual=(0, 0.25), step=0.001),
    }

    def __init__(
        self,
        kernel_size: int = 51,
        sigma: float | None = None,
        weight: float = 0.5,
        threshold: float = 10 / 255,
    ) -> None:
        super().__init__()
        self.kernel_size = checked_taps(Arguments(self), checked(self, "kernel_size", kernel_size))[
            0
        ]
        self.sigma, self.weight = checked(self, "sigma", sigma), checked(self, "weight", weight)
        self.threshold = checked(self, "threshold", threshold)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sigma = self.sigma or 0.15 * (self.kernel_size - 3) + 0.8
        return ops.Unsharp(self.kernel_size, sigma, self.weight, self.threshold)


class RandomKernelBlur(SizedBlur):
    """Blur a clip with one of Real-ESRGAN's kinds of kernel, with probability `p`.

    With d the distance from the centre in standard deviations, "iso" is the Gaussian exp(-d^2 / 2).
    "generalized_iso" is exp(-d^(2b) / 2) with b from 0.5 to 4, and "plateau_iso" is 1 / (1 +
    d^(2b)) with b from 1 to 2. The kinds that end in "aniso" have two standard deviations, along
    axes that are turned by a random angle. "sinc" is a circular low-pass filter, which rings at
    edges. The border is mirrored.

    Args:
        kernel_size: The (min, max) of the kernel's side in pixels, with both ends included, or one
            integer for a fixed side. Sides are odd, from 1 to 63.
        sigma: The (min, max) of each standard deviation in pixels, above 0, or one number.
        p: The probability that a clip is blurred, from 0 to 1.
        kinds: The name of one kind, or a dict with a weight for each that may be drawn. None is
            Real-ESRGAN's mixture: 0.405 and 0.225 for "iso" and "aniso", 0.108 and 0.027 for each
            of the other two pairs, and 0.1 for "sinc".
        cutoff: The (min, max) of a sinc's cutoff in radians a pixel, up to pi, or one number. None
            is from pi / 3 for a side under 13, and else from pi / 5.
        walk: How fast the kernel changes from frame to frame, in a random walk. At 1, which is
            RealBasicVSR's, each step is up to 0.02 for a sigma, 0.314 for the angle, 0.05 or 0.1
            for b, and 0.063 for the cutoff. With 0, all frames get the same kernel.

    Example:
        >>> ca.RandomKernelBlur((7, 11), kinds="sinc")(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "sigma": IntervalOrNumber(positive=True, usual=(0.05, 8), step=0.05),
        "cutoff": IntervalOrNumber(0.01, 3.1416, optional=True),
        "walk": Number(0, 1000, usual=(0, 10), step=0.1),
    }

    def __init__(
        self,
        kernel_size: int | Sequence[int] = (7, 21),
        sigma: float | Sequence[float] = (0.2, 3.0),
        p: float = 1.0,
        *,
        kinds: str | Mapping[str, float] | None = None,
        cutoff: float | Sequence[float] | None = None,
        walk: float = 0.0,
    ) -> None:
        super().__init__(kernel_size, p)
        check = Arguments(self)
        self.sigma, self.cutoff = checked(self, "sigma", sigma), checked(self, "cutoff", cutoff)
        self.walk, self.kinds = checked(self, "walk", walk), kinds
        if isinstance(kinds, Mapping):
            self.kinds = {
                check.one_of("each of kinds", name, (*_KINDS,)): check.number(
                    "its weight", share, 0
                )
                for name, share in kinds.items()
            }
            if not any(self.kinds.values()):
                check.refuse("kinds", "a dict with a weight above 0", kinds)
        else:
            check.one_of("kinds", kinds, (None, *_KINDS))

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        kinds = {self.kinds: 1.0} if isinstance(self.kinds, str) else self.kinds or _KINDS
        kind, side = rng.choice([*kinds], [*kinds.values()]), self._side(rng)

        def walked(bounds: Sequence[float], step: float) -> np.ndarray:
            values = random_walk(
                rng, rng.uniform(*bounds), bounds, step * self.walk, spec.num_frames
            )
            return np.reshape(values, (-1, 1, 1))

        x = np.arange(side) - side // 2
        y = x[:, None]
        if kind == "sinc":
            cutoffs = self.cutoff or (math.pi / (3 if side < 13 else 5), math.pi)
            kernels = _jinc(walked(cutoffs, 0.0628) * np.hypot(x, y))
        else:
            along = across = np.maximum(walked(self.sigma, 0.02), 1e-3)
            cos, sin = np.ones(1), np.zeros(1)
            if kind.endswith("aniso"):
                across = np.maximum(walked(self.sigma, 0.02), 1e-3)
                angle = walked((-math.pi, math.pi), 0.31416)
                cos, sin = np.cos(angle), np.sin(angle)
            squared = ((x * cos + y * sin) / along) ** 2 + ((y * cos - x * sin) / across) ** 2
            if kind.startswith("plateau"):
                kernels = 1 / (1 + squared ** walked((1, 2), 0.1))
            else:
                power = walked((0.5, 4), 0.05) if kind.startswith("generalized") else 1
                kernels = np.exp(-0.5 * squared**power)
        if kind != "iso":  # which stays a column times a row
            kernels[np.abs(kernels) < _LEAST_WEIGHT * kernels.sum((1, 2), keepdims=True)] = 0
        kernels /= kernels.sum((1, 2), keepdims=True)
        return ops.per_frame([(correlation(kernel),) for kernel in kernels])


def _jinc(x: np.ndarray) -> np.ndarray:
    """J1(x) / x, which is 1/2 at 0."""
    x = np.maximum(x, 1e-9)
    with real_tensors():
        values: np.ndarray = torch.special.bessel_j1(torch.from_numpy(x)).numpy() / x
    return values


class RandomResample(Transform):
    """Scale a clip up or down by a random factor and with a random filter, as Real-ESRGAN does.

    No filter smooths as it shrinks, apart from "area" and "lanczos", so there is aliasing, as with
    OpenCV. Each clip of a batch draws its own size, so end the pipeline with a fixed one.

    Args:
        scale: The (min, max) of the factor. Going down draws it uniformly from min to 1, and going
            up from 1 to max.
        p: Three weights, not all zero: for going up, for going down, and for a factor of 1.
        interpolation: The filters to pick from, each equally likely, as `Resize` names them.
        multiple: The number to whose multiples the result's sides are rounded down, at least 1.
        walk: The most by which the factor changes from one frame to the next, in a random walk.
            Each frame is scaled by its own factor, and then bilinearly to the size of the first.

    Example:
        >>> ca.RandomResample((0.5, 1), p=(0, 1, 0))(torch.rand(8, 3, 90, 160)).shape[-1] < 160
        True
    """

    _argument_ranges: ClassVar[Ranges] = {
        "scale": Interval(MIN_SCALE, MAX_SCALE, usual=(0.05, 4)),
        "p": Number(0, usual=(0, 1), parts=("up", "down", "keep")),
        "multiple": Integer(usual=(1, 16)),
        "walk": replace(SHARE, usual=(0, 0.1), step=0.001),
    }

    def __init__(
        self,
        scale: Sequence[float] = (0.15, 1.5),
        p: Sequence[float] = (0.2, 0.7, 0.1),
        interpolation: Interpolation | Sequence[Interpolation] = ("bilinear", "area", "bicubic"),
        *,
        multiple: int = 1,
        walk: float = 0.0,
    ) -> None:
        super().__init__()
        check, allowed = Arguments(self), "3 weights, not all zero"
        self.scale = checked(self, "scale", scale)
        if not self.scale[0] <= 1 <= self.scale[1]:
            check.refuse("scale", "a pair (min, max) with min <= 1 <= max", scale)
        self.p = tuple(checked(self, "p", item) for item in check.items("p", p, (3,), allowed))
        if not any(self.p):
            check.refuse("p", allowed, p)
        filters = check.items("interpolation", interpolation, (), "a filter or a list of them")
        self.interpolation = tuple(map(check.interpolation, filters))
        self.multiple, self.walk = checked(self, "multiple", multiple), checked(self, "walk", walk)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        filter, unit = rng.choice(self.interpolation), self.multiple
        first = rng.uniform(*rng.choice([(1, self.scale[1]), (self.scale[0], 1), (1, 1)], self.p))
        sizes = [
            [max(int(side * factor / unit), 1) * unit for side in spec.size]
            for factor in random_walk(rng, first, self.scale, self.walk, spec.num_frames)
        ]
        back = ops.Resize(sizes[0][0], sizes[0][1], "bilinear", True)
        chains = [(ops.Resize(height, width, filter, False), back) for height, width in sizes]
        return ops.per_frame(chains) if self.walk else chains[0][0]
