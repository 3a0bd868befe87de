"""Ops that move whole rows and columns."""

from __future__ import annotations

from typing import NamedTuple

from clipaug.plan.errors import InputError
from clipaug.plan.ops.checks import check_levels, grown
from clipaug.plan.spec import Spec, with_size


class Crop(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def after(self, spec: Spec) -> Spec:
        top, left, height, width = self
        if top < 0 or left < 0 or top + height > spec.height or left + width > spec.width:
            raise InputError(
                f"cannot take {height}x{width} at top={top}, left={left} from frames of "
                f"{spec.height}x{spec.width}. Resize or Pad first, or take a smaller region."
            )
        return with_size(spec, height, width)


class Flip(NamedTuple):
    horizontal: bool

    def after(self, spec: Spec) -> Spec:
        return spec


class Resize(NamedTuple):
    height: int
    width: int
    interpolation: str
    antialias: bool

    def after(self, spec: Spec) -> Spec:
        return grown(spec, self.height, self.width)


class Pad(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    mode: str
    fill: tuple[float, ...]
    mask_fill: float | None = None  # None: each mask's own

    def after(self, spec: Spec) -> Spec:
        if self.mode == "constant":
            check_levels("fill", self.fill, spec)
        height, width = spec.height + self.top + self.bottom, spec.width + self.left + self.right
        return grown(spec, height, width)
