"""Ops on the dtype, and on the form in which the result is handed over."""

from __future__ import annotations

from typing import NamedTuple

import torch

from clipaug.plan.errors import InputError, WrongChannels
from clipaug.plan.ops.checks import check_per_channel
from clipaug.plan.spec import Spec, dtype_name, with_dtype

# The first mode of each kind is the default.
IMAGE_MODES = {
    (1, torch.uint8): ("L",),
    (2, torch.uint8): ("LA",),
    (3, torch.uint8): ("RGB", "YCbCr", "HSV"),
    (4, torch.uint8): ("RGBA", "CMYK", "RGBX"),
    (1, torch.uint16): ("I;16",),
    (1, torch.float32): ("F",),
}


def image_modes(spec: Spec) -> tuple[str, ...]:
    return IMAGE_MODES.get((spec.channels, spec.dtype), ())


class Cast(NamedTuple):
    dtype: torch.dtype
    scale: bool

    def after(self, spec: Spec) -> Spec:
        return with_dtype(spec, self.dtype)


class Normalize(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def after(self, spec: Spec) -> Spec:
        if not spec.dtype.is_floating_point:
            raise InputError(
                f"needs a float clip, got {dtype_name(spec.dtype)}. "
                "Put ToDtype(torch.float32, scale=True) before it."
            )
        check_per_channel("mean", self.mean, spec)
        check_per_channel("std", self.std, spec)
        return spec


class AsTensor(NamedTuple):
    """The result is handed over as a tensor. No pixel changes."""

    unwraps: bool = False

    def after(self, spec: Spec) -> Spec:
        return spec


class AsImages(NamedTuple):
    """The result is handed over as PIL images. No pixel changes."""

    mode: str | None

    def after(self, spec: Spec) -> Spec:
        modes = image_modes(spec)
        if not modes:
            raise WrongChannels(
                f"no PIL mode holds {spec.channels} channels of {dtype_name(spec.dtype)}.",
                (1, 3, 4),
            )
        if self.mode is not None and self.mode not in modes:
            raise InputError(
                f"mode={self.mode!r} does not suit a clip of {spec}. Use one of {modes}."
            )
        return spec


class AsLayout(NamedTuple):
    """The result is handed over with its axes in this order. No pixel changes."""

    layout: str

    def after(self, spec: Spec) -> Spec:
        return spec


class PatchMask(NamedTuple):
    """A boolean mask is handed over beside the result. No pixel changes."""

    shape: tuple[int, ...]
    hidden: bytes

    def after(self, spec: Spec) -> Spec:
        return spec


class ValidArea(NamedTuple):
    """A mask that is true on `size` pixels from the top left is handed over beside the result."""

    shape: tuple[int, int]
    size: tuple[int, int]

    def after(self, spec: Spec) -> Spec:
        return spec
