"""Ops that change each pixel by its neighbours."""

from __future__ import annotations

from typing import NamedTuple

import torch

from clipaug.plan.errors import InputError
from clipaug.plan.ops.checks import check_grey_or_rgb
from clipaug.plan.spec import Spec, dtype_name


class Blur(NamedTuple):
    """A Gaussian, with a reflected border. Both pairs are (x, y)."""

    taps: tuple[int, int]
    sigma: tuple[float, float]

    def after(self, spec: Spec) -> Spec:
        return spec


class Sharpen(NamedTuple):
    factor: float

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec


class Jpeg(NamedTuple):
    quality: int

    def after(self, spec: Spec) -> Spec:
        if spec.dtype is not torch.uint8:
            raise InputError(
                f"needs a uint8 clip, got {dtype_name(spec.dtype)}. Put it before ToDtype."
            )
        check_grey_or_rgb(spec.channels)
        return spec


class Occlude(NamedTuple):
    """Fills boxes with the mean colour that their frame had."""

    boxes: tuple[tuple[int, int, int, int], ...]  # top, left, height, width

    def after(self, spec: Spec) -> Spec:
        return spec
