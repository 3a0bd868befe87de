"""Flips and warps, and the rescaling, occlusion and zoom that flow and tracking recipes use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from clipaug.plan import ops
from clipaug.plan.random import Rng, log_uniform, noise_key
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    Interpolation,
    Size,
    WarpInterpolation,
    fill_values,
    for_clip,
    is_sequence,
    mask_fill,
)
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.degrading import MAX_BLUR_TAPS
from clipaug.transforms.ranges import (
    FILL,
    SHARE,
    SIZE,
    Around,
    IntegerInterval,
    Interval,
    IntervalOrNumber,
    Number,
    Pair,
    Ranges,
    checked,
)
from clipaug.transforms.resizing import Resampling

HORIZONTAL, VERTICAL = ops.Flip(horizontal=True), ops.Flip(horizontal=False)

Degrees = float | Sequence[float]
Point = tuple[float, float]
Sampling = tuple[str, tuple[float, ...], bool, float | None]  # the last fields of a warp op

# Towards 90 degrees a shear's slope grows without bound.
MAX_SHEAR = 89.9
MIN_SCALE, MAX_SCALE = 1 / MAX_SIDE, MAX_SIDE


class RandomHorizontalFlip(Sometimes):
    """Swap left and right with probability `p`."""

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return HORIZONTAL

    _draw_batch = Sometimes._draw_fixed_action


class RandomVerticalFlip(Sometimes):
    """Swap top and bottom with probability `p`."""

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return VERTICAL

    _draw_batch = Sometimes._draw_fixed_action


def fill_fields(fill: Any) -> tuple[tuple[float, ...], bool, float | None]:
    """A warp op's `fill`, `damped` and `mask_fill`, from a checked fill."""
    clip_fill = for_clip(fill) if isinstance(fill, dict) else fill
    return fill_values(clip_fill), clip_fill is not None, mask_fill(fill)


class _Point(Pair):
    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return super().convert(check, name, check.items(name, value, (2,), "(x, y)"))


class _Shears(Around):
    """What `Around` takes for x, or (x min, x max, y min, y max)."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        if not is_sequence(value):
            return super().convert(check, name, value)
        ends = check.items(name, value, (2, 4), "a number, or 2 or 4 of them")
        along_x = super().convert(check, name, ends[:2])
        return along_x + super().convert(check, name, ends[2:]) if ends[2:] else along_x


_XY = "x", "y"
_DEGREES = Around(usual=(-90, 90), step=0.5)
_CENTRE = _Point(-1e6, 1e6, optional=True, usual=(0, 512), step=0.5, unit="pixels", parts=_XY)


def checked_centre(check: Arguments, center: Sequence[float] | None) -> Point | None:
    return None if center is None else _CENTRE.convert(check, "center", center)


def perspective_coefficients(starts: Sequence[Any], ends: Sequence[Any]) -> tuple[float, ...]:
    """The eight coefficients of the homography that takes four `ends` back to four `starts`."""
    rows = []
    for (x, y), (u, v) in zip(ends, starts, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    equations, wanted = np.array(rows, dtype=float), np.array(starts, dtype=float).ravel()
    try:
        solution = np.linalg.solve(equations, wanted)
    except np.linalg.LinAlgError:  # corners can coincide on a tiny frame
        solution = np.linalg.lstsq(equations, wanted, rcond=None)[0]
    return tuple(solution.tolist())


class Warping(Transform):
    """The base of transforms that warp."""

    _argument_ranges: ClassVar[Ranges] = {"fill": FILL}

    def __init__(self, interpolation: WarpInterpolation, fill: Fill) -> None:
        super().__init__()
        self.interpolation = Arguments(self).warp_interpolation(interpolation)
        self.fill = checked(self, "fill", fill)

    def _sampling(self) -> Sampling:
        return self.interpolation, *fill_fields(self.fill)


class RandomRotation(Warping):
    """Turn anticlockwise by an angle drawn from `degrees`, about `center`, (x, y).

    `expand` grows the frame to hold all of the result.
    """

    _argument_ranges: ClassVar[Ranges] = {"degrees": _DEGREES, "center": _CENTRE}

    def __init__(
        self,
        degrees: Degrees,
        interpolation: WarpInterpolation = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__(interpolation, fill)
        check = Arguments(self)
        self.degrees = checked(self, "degrees", degrees)
        self.expand = check.flag("expand", expand)
        self.center = checked(self, "center", center)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        degrees, zeros = -rng.uniform(*self.degrees), (0.0, 0.0)
        return ops.Affine(degrees, zeros, 1.0, zeros, self.center, self.expand, *self._sampling())


class RandomAffine(Warping):
    """Shear, turn, scale and translate by random amounts.

    `translate` is the largest shift as shares of (width, height). `shear` is in degrees: a range
    for x, or (x min, x max, y min, y max).
    """

    _argument_ranges: ClassVar[Ranges] = {
        "degrees": _DEGREES,
        "translate": Pair(0, 1, optional=True, parts=_XY, unset=(0.0, 0.0)),
        "scale": Interval(MIN_SCALE, MAX_SCALE, optional=True, usual=(0.05, 4), unset=(1.0, 1.0)),
        "shear": _Shears(
            -MAX_SHEAR,
            MAX_SHEAR,
            optional=True,
            usual=(-45, 45),
            step=0.5,
            parts=_XY,
            unset=(0.0, 0.0),
        ),
        "center": _CENTRE,
    }

    def __init__(
        self,
        degrees: Degrees,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Degrees | None = None,
        interpolation: WarpInterpolation = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(interpolation, fill)
        self.degrees = checked(self, "degrees", degrees)
        self.translate = checked(self, "translate", translate)
        self.scale = checked(self, "scale", scale)
        self.shear = checked(self, "shear", shear)
        self.center = checked(self, "center", center)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        degrees = rng.uniform(*self.degrees)
        # Whole pixels, as in torchvision, but floats, so that Drift can pass between them.
        x, y = (
            float(round(rng.uniform(-share, share) * side))
            for share, side in zip(self.translate or (0, 0), spec.size[::-1], strict=True)
        )
        scale = rng.uniform(*(self.scale or (1, 1)))
        ends = (*(self.shear or ()), 0, 0, 0, 0)
        shear = rng.uniform(*ends[:2]), rng.uniform(*ends[2:4])
        return ops.Affine(degrees, (x, y), scale, shear, self.center, False, *self._sampling())


class RandomPerspective(Warping):
    """With probability `p`, pull each corner in by up to `distortion_scale` of half the frame."""

    _argument_ranges: ClassVar[Ranges] = {"distortion_scale": SHARE, "p": SHARE}

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
    ) -> None:
        super().__init__(interpolation, fill)
        self.distortion_scale = checked(self, "distortion_scale", distortion_scale)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if rng.random() >= self.p:
            return None

        def inwards(corner: int, side: int) -> int:
            pull = rng.integers(int(self.distortion_scale * (side // 2)) + 1)
            return corner - pull if corner else pull

        right, bottom = spec.width - 1, spec.height - 1
        starts = [(0, 0), (right, 0), (right, bottom), (0, bottom)]
        ends = [(inwards(x, spec.width), inwards(y, spec.height)) for x, y in starts]
        return ops.Perspective(perspective_coefficients(starts, ends), *self._sampling())


class ElasticTransform(Warping):
    """Move pixels by a smooth random field: `alpha` is its strength, `sigma` its smoothness."""

    _argument_ranges: ClassVar[Ranges] = {
        "alpha": Pair(-1e6, 1e6, usual=(0, 200), step=0.5, parts=_XY),
        "sigma": Pair(0, MAX_BLUR_TAPS // 8, usual=(0, 20), step=0.1, parts=_XY),
    }

    def __init__(
        self,
        alpha: float | Sequence[float] = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
    ) -> None:
        super().__init__(interpolation, fill)
        self.alpha = checked(self, "alpha", alpha)
        self.sigma = checked(self, "sigma", sigma)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Elastic(self.alpha, self.sigma, noise_key(rng), *self._sampling())


class RandomRescale(Resampling):
    """Scale by a factor drawn log-uniformly from `scale`, and stretch each axis separately.

    Each stretch lies between 1 / `stretch` and `stretch`. Neither axis is scaled by less than the
    factor that makes the frame cover `min_size`.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "scale": IntervalOrNumber(MIN_SCALE, MAX_SCALE, usual=(0.05, 4)),
        "stretch": Number(1, MAX_SIDE, usual=(1, 2)),
        "min_size": replace(SIZE, optional=True),
    }

    def __init__(
        self,
        scale: float | Sequence[float],
        stretch: float = 1.0,
        min_size: Size | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.scale = checked(self, "scale", scale)
        self.stretch = checked(self, "stretch", stretch)
        self.min_size = checked(self, "min_size", min_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.min_size or (0, 0)
        least = max(height / spec.height, width / spec.width)
        factor = log_uniform(rng, *self.scale)
        down, across = (
            max(factor * log_uniform(rng, 1 / self.stretch, self.stretch), least) for _ in range(2)
        )
        return self._resize(round(spec.height * down), round(spec.width * across))


class RandomOcclusion(Sometimes):
    """With probability `p`, hide rectangles on each frame but the first, in its mean colour.

    Each frame draws its own `count` of them, and each side from `size`; both are (min, max), both
    included. A rectangle's top left corner may lie anywhere, and the frame's edge cuts it.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "size": IntegerInterval(usual=(1, 256)),
        "count": IntegerInterval(0, 1024, usual=(0, 8)),
    }

    def __init__(
        self,
        p: float = 0.5,
        size: int | Sequence[int] = (50, 99),
        count: int | Sequence[int] = (1, 2),
    ) -> None:
        super().__init__(p)
        self.size = checked(self, "size", size)
        self.count = checked(self, "count", count)

    def _box(self, rng: Rng, spec: Spec) -> tuple[int, int, int, int]:
        top, left = rng.integers(spec.height), rng.integers(spec.width)
        height, width = (rng.integers(self.size[0], self.size[1] + 1) for _ in range(2))
        return top, left, min(height, spec.height - top), min(width, spec.width - left)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        chains: list[tuple[ops.Op, ...]] = [()]
        for _ in range(spec.num_frames - 1):
            count = rng.integers(self.count[0], self.count[1] + 1)
            chains.append((ops.Occlude(tuple(self._box(rng, spec) for _ in range(count))),))
        return ops.EachFrame(tuple(chains))


class RandomCornerZoom(Resampling):
    """Close in on a random corner, so that a repeated still image moves like a video.

    Each frame shows what the one before it did, less a strip along each axis. The strips are
    drawn once, as shares of the side up to `max_shift`. The size stays.
    """

    _argument_ranges: ClassVar[Ranges] = {"max_shift": SHARE}

    def __init__(
        self,
        max_shift: float = 0.06,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.max_shift = checked(self, "max_shift", max_shift)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        down, across = (rng.uniform(-self.max_shift, self.max_shift) for _ in range(2))
        resize, chains = self._resize(*spec.size), []
        for frame in range(spec.num_frames):
            top, height = _remaining(spec.height, down, frame)
            left, width = _remaining(spec.width, across, frame)
            chains.append((ops.Crop(top, left, height, width), resize))
        return ops.EachFrame(tuple(chains))


def _remaining(side: int, shift: float, frame: int) -> tuple[int, int]:
    """The start and length of what `frame` still shows of a side."""
    length = max(round(side * (1 - abs(shift)) ** frame), 1)
    return side - length if shift > 0 else 0, length
