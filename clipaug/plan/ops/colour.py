"""Ops that change each pixel by itself, perhaps by statistics of its frame or clip."""

from __future__ import annotations

from typing import Any, NamedTuple

from clipaug.plan.errors import WrongChannels
from clipaug.plan.ops.checks import check_grey_or_rgb, check_levels
from clipaug.plan.spec import Spec, with_channels


class Colours(NamedTuple):
    """A run of colour steps, computed in float with their clamps and rounded once.

    A step is ("brightness", factor), ("contrast", factor, whole_clip), ("saturation", factor),
    ("hue", turns), ("gamma", gamma, gain), ("invert",), ("grey",), or ("pick", channels), which
    keeps the channels with those indices.
    """

    steps: tuple[tuple[Any, ...], ...]

    def after(self, spec: Spec) -> Spec:
        channels = spec.channels
        for step in self.steps:
            if step[0] == "pick":
                if max(step[1]) >= channels:
                    raise WrongChannels(f"a clip of {channels} channels lacks {step[1]}.", (3,))
                channels = len(step[1])
            elif step[0] not in ("gamma", "invert"):
                check_grey_or_rgb(channels)
        return spec if channels == spec.channels else with_channels(spec, channels)


class Solarize(NamedTuple):
    """Invert values from `threshold` up."""

    threshold: float

    def after(self, spec: Spec) -> Spec:
        return spec


class Lift(NamedTuple):
    """Add `amount` to values under `threshold`."""

    threshold: float
    amount: float

    def after(self, spec: Spec) -> Spec:
        return spec


class Posterize(NamedTuple):
    bits: int

    def after(self, spec: Spec) -> Spec:
        return spec


class Autocontrast(NamedTuple):
    whole_clip: bool

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec


class Equalize(NamedTuple):
    whole_clip: bool

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec


class Erase(NamedTuple):
    box: tuple[int, int, int, int]  # top, left, height, width
    values: tuple[float, ...]

    def after(self, spec: Spec) -> Spec:
        check_levels("value", self.values, spec)
        return spec


class Noise(NamedTuple):
    """Gaussian noise, in shares of the dtype's range. It is added, or replaces what is in `box`.

    Each value is a hash of `key`, its frame's number counted from `frame`, channel and position.
    """

    mean: float
    sigma: float
    clamps: bool
    key: int
    box: tuple[int, int, int, int] | None = None
    frame: int = 0

    def after(self, spec: Spec) -> Spec:
        return spec
