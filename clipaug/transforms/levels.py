"""Transforms that remap levels. They see the clip rounded to its dtype."""

from __future__ import annotations

from typing import Any

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec, dtype_name, full_level
from clipaug.transforms.arguments import Arguments, Statistics
from clipaug.transforms.base import Sometimes


class RandomSolarize(Sometimes):
    """With probability `p`, invert values from `threshold` up, in the clip's own range."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = Arguments(self).number("threshold", threshold, 0, 65535)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if self.threshold > full_level(spec.dtype):
            raise Refusal(
                f"threshold={self.threshold:g} is past the range of a {dtype_name(spec.dtype)} "
                f"clip. Use a value from 0 to {full_level(spec.dtype)}."
            )
        return super().draw(rng, spec)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Solarize(self.threshold)


class RandomPosterize(Sometimes):
    """With probability `p`, keep only the top `bits` bits."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = Arguments(self).integer("bits", bits, 0, 8)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Posterize(self.bits)


class _ByStatistics(Sometimes):
    def __init__(self, p: float = 0.5, *, statistics: Statistics = "frame") -> None:
        super().__init__(p)
        self.statistics = Arguments(self).statistics(statistics)


class RandomAutocontrast(_ByStatistics):
    """With probability `p`, stretch each channel to the full range.

    `statistics="clip"` uses one range for all frames, which does not flicker.
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Autocontrast(self.statistics == "clip")


class RandomEqualize(_ByStatistics):
    """With probability `p`, equalise each channel's histogram.

    `statistics="clip"` uses one histogram for all frames, which does not flicker.
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Equalize(self.statistics == "clip")
