"""Changing the motion between frames, for flow and tracking: scaling, hiding and inventing it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clipaug.plan import ops
from clipaug.plan.random import Rng, log_uniform
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, Interpolation, Size
from clipaug.transforms.base import Sometimes
from clipaug.transforms.resizing import Resampling


class RandomRescale(Resampling):
    """Scale by a factor drawn log-uniformly from `scale`, and each axis by one more of its own.

    That one lies between 1 / `stretch` and `stretch`. Neither axis gets less than the one factor
    that makes the frame cover `min_size`.
    """

    def __init__(
        self,
        scale: float | Sequence[float],
        stretch: float = 1.0,
        min_size: Size | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        self.scale = check.range("scale", check.pair("scale", scale), 1 / MAX_SIDE, MAX_SIDE)
        self.stretch = check.number("stretch", stretch, 1, MAX_SIDE)
        self.min_size = None if min_size is None else check.size("min_size", min_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.min_size or (0, 0)
        least = max(height / spec.height, width / spec.width)
        both = log_uniform(rng, *self.scale)
        down, across = (
            max(both * log_uniform(rng, 1 / self.stretch, self.stretch), least) for _ in range(2)
        )
        return self._resize(round(spec.height * down), round(spec.width * across))


class RandomOcclusion(Sometimes):
    """With probability `p`, hide rectangles on each frame but the first, in its mean colour.

    Each frame draws its own `count` of them, and each side from `size`; both are (min, max), both
    included. A rectangle's top left corner may lie anywhere, and the frame's edge cuts it.
    """

    def __init__(
        self,
        p: float = 0.5,
        size: int | Sequence[int] = (50, 99),
        count: int | Sequence[int] = (1, 2),
    ) -> None:
        super().__init__(p)
        self.size = Arguments(self).integer_range("size", size, 1, MAX_SIDE)
        self.count = Arguments(self).integer_range("count", count, 0, 1024)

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

    def __init__(
        self,
        max_shift: float = 0.06,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.max_shift = Arguments(self).number("max_shift", max_shift, 0, 1)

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
