"""Scaling whole frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, Interpolation, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import SIDE, SIZE, Interval, Ranges, checked


class Resampling(Transform):
    """The base of transforms that resize."""

    def __init__(self, interpolation: Interpolation, antialias: bool | None) -> None:
        super().__init__()
        self.interpolation = Arguments(self).interpolation(interpolation)
        self.antialias = Arguments(self).flag("antialias", antialias)

    def _resize(self, height: int, width: int) -> ops.Resize:
        interpolation = self.interpolation
        if type(interpolation) is not str:  # assigned after construction
            interpolation = Arguments(self).interpolation(interpolation)
        antialias = bool(self.antialias) and interpolation in ("bilinear", "bicubic")
        return ops.Resize(height, width, interpolation, antialias)

    def _resize_sides(self, spec: Spec, short: int | None, most: int | None) -> ops.Resize:
        """Resize to a short side of `short`, or less if the long side would exceed `most`."""
        old_short, old_long = sorted(spec.size)
        new_short, new_long = old_short, old_long
        if short is not None:
            new_short, new_long = short, int(short * old_long / old_short)
        if most is not None and (short is None or new_long > most):
            new_short, new_long = int(most * new_short / new_long), most
        if spec.width <= spec.height:
            return self._resize(new_long, new_short)
        return self._resize(new_short, new_long)


class Resize(Resampling):
    """Resize to (height, width), or to a short side of `size` keeping the aspect ratio.

    `max_size` then bounds the long side. With `size=None` the long side becomes `max_size`.
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE, "max_size": SIDE}

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        self.size: int | tuple[int, int] | None = None
        if size is not None:
            sides = check.items("size", size, (1, 2), "an integer, (height, width) or None")
            height, width = checked(self, "size", size)
            self.size = height if len(sides) == 1 else (height, width)
        self.max_size = None
        if isinstance(self.size, tuple):
            if max_size is not None:
                check.refuse("max_size", "None when size is (height, width)", max_size)
        elif max_size is not None or self.size is None:
            self.max_size = checked(self, "max_size", max_size, least=(self.size or 0) + 1)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if isinstance(self.size, tuple | list):
            return self._resize(*self.size)
        return self._resize_sides(spec, self.size, self.max_size)


class RandomResize(Resampling):
    """Resize to a short side drawn from `min_size` up to, but not including, `max_size`."""

    _argument_ranges: ClassVar[Ranges] = {"min_size": SIDE, "max_size": SIDE}

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_size = checked(self, "min_size", min_size)
        self.max_size = checked(self, "max_size", max_size, least=self.min_size + 1)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self._resize_sides(spec, rng.integers(self.min_size, self.max_size), None)


class RandomShortestSize(Resampling):
    """Resize to a short side picked from `min_size`, with a long side of at most `max_size`."""

    _argument_ranges: ClassVar[Ranges] = {
        "min_size": SIDE,
        "max_size": replace(SIDE, optional=True),
    }

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        sides = check.items("min_size", min_size, (), "an integer or a list of them")
        self.min_size = [checked(self, "min_size", side) for side in sides]
        self.max_size = checked(self, "max_size", max_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        factor = rng.choice(self.min_size) / min(spec.size)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(spec.size))
        return self._resize(int(spec.height * factor), int(spec.width * factor))


class ScaleJitter(Resampling):
    """Scale to fit `target_size`, times a factor drawn from `scale_range`.

    As in torchvision, `target_size` is (width, height).
    """

    _argument_ranges: ClassVar[Ranges] = {
        "target_size": replace(SIZE, parts=("width", "height")),
        "scale_range": Interval(most=MAX_SIDE, positive=True, usual=(0.05, 4)),
    }

    def __init__(
        self,
        target_size: tuple[int, int],
        scale_range: tuple[float, float] = (0.1, 2.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.target_size = checked(self, "target_size", target_size)
        self.scale_range = checked(self, "scale_range", scale_range)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        fit = min(self.target_size[1] / spec.height, self.target_size[0] / spec.width)
        factor = fit * rng.uniform(*self.scale_range)
        return self._resize(int(spec.height * factor), int(spec.width * factor))
