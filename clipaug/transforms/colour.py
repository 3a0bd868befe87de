"""Changing values: brightness, contrast, saturation, hue, gamma, channels and levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import BatchDraw, Callback
from clipaug.plan.ops import check_grey_or_rgb
from clipaug.plan.random import BatchRng, Rng
from clipaug.plan.spec import Spec, dtype_name, full_level
from clipaug.transforms.arguments import Arguments, Statistics
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.ranges import (
    SHARE,
    Around,
    Integer,
    IntervalOrNumber,
    Number,
    Ranges,
    checked,
)

Spread = float | Sequence[float] | None


_JITTERED = ("brightness", "contrast", "saturation", "hue")


def adjustment(name: str, amount: float, statistics: Statistics = "frame") -> tuple[Any, ...]:
    return (name, amount, statistics == "clip") if name == "contrast" else (name, amount)


def to_grey(spec: Spec, channels: int) -> ops.Colours:
    pick = (("pick", (0,) * channels),) if channels != spec.channels else ()
    return ops.Colours((("grey",), *pick))


class _Jitter(Around):
    """Becomes None where it would change nothing."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        bounds = super().convert(check, name, value)
        return None if bounds == self.unset else bounds


_FACTORS = _Jitter(0, centre=1, optional=True, usual=(0, 2), unset=(1.0, 1.0))


class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue by random amounts, in random order.

    Each is a (min, max), or a number for that much around no change. Hue is in turns.
    Contrast is about each frame's mean, or with `statistics="clip"` about the clip's.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "brightness": _FACTORS,
        "contrast": _FACTORS,
        "saturation": _FACTORS,
        "hue": _Jitter(-0.5, 0.5, optional=True, unset=(0.0, 0.0)),
    }

    def __init__(
        self,
        brightness: Spread = None,
        contrast: Spread = None,
        saturation: Spread = None,
        hue: Spread = None,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.brightness = checked(self, "brightness", brightness)
        self.contrast = checked(self, "contrast", contrast)
        self.saturation = checked(self, "saturation", saturation)
        self.hue = checked(self, "hue", hue)
        self.statistics = check.statistics(statistics)

    def _draw_steps(self, rng: Rng, names: Sequence[str]) -> list[tuple[Any, ...]]:
        steps, statistics = [], self.statistics
        for name in names:
            if bounds := getattr(self, name):
                steps.append(adjustment(name, rng.uniform(*bounds), statistics))
        return steps

    def draw(self, rng: Rng, spec: Spec) -> Any:
        steps = self._draw_steps(rng, [_JITTERED[at] for at in rng.permutation(4)])
        return ops.Colours(tuple(steps)) if steps else None

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw | None:
        bounds, statistics = [getattr(self, name) for name in _JITTERED], self.statistics
        if not any(bounds):
            return None
        bits, drawn = rng.bits(3 + 4), []  # three numbers for the order, and then the amounts
        shares = rng.random(bits[:, 3:]).tolist()
        for order, amounts in zip(rng.permutations(bits[:, :3]), shares, strict=True):
            steps: list[tuple[Any, ...]] = []
            for at in order:
                if bounds[at]:
                    low, high = bounds[at]
                    amount = low + (high - low) * amounts[len(steps)]
                    steps.append(adjustment(_JITTERED[at], amount, statistics))
            drawn.append((ops.Colours(tuple(steps)),))
        return BatchDraw(drawn, drawn[0][0].after(spec))


class RandomPhotometricDistort(ColorJitter):
    """SSD's jitter: each of the four changes, and a channel shuffle, with probability `p`."""

    _argument_ranges: ClassVar[Ranges] = {"p": SHARE}

    def __init__(
        self,
        brightness: Spread = (0.875, 1.125),
        contrast: Spread = (0.5, 1.5),
        saturation: Spread = (0.5, 1.5),
        hue: Spread = (-0.05, 0.05),
        p: float = 0.5,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__(brightness, contrast, saturation, hue, statistics=statistics)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        names = ["brightness", "saturation", "hue"]
        names.insert(rng.choice((1, 3)), "contrast")
        chosen = [name for name in names if rng.random() < self.p]
        steps = self._draw_steps(rng, chosen)
        if rng.random() < self.p:
            steps.append(("pick", tuple(rng.permutation(spec.channels))))
        return ops.Colours(tuple(steps)) if steps else None


class _GreyOrRgb(Integer):
    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return int(check.one_of(name, value, (self.least, self.most)))


class Grayscale(Transform):
    """Turn to grey, in 1 or 3 channels."""

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"num_output_channels": _GreyOrRgb(1, 3, step=2)}

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = checked(self, "num_output_channels", num_output_channels)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return to_grey(spec, self.num_output_channels)


class RandomGrayscale(Sometimes):
    """Turn to grey with probability `p`, keeping the channel count."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return to_grey(spec, spec.channels)

    _draw_batch = Sometimes._draw_fixed_action


class RGB(Transform):
    """Repeat a grey channel three times. A clip of three or more channels stays as it is."""

    _is_random = False

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.channels >= 3:
            return None
        check_grey_or_rgb(spec.channels)
        return ops.Colours((("pick", (0, 0, 0)),))


class RandomChannelPermutation(Transform):
    """Shuffle the channels."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Colours((("pick", tuple(rng.permutation(spec.channels))),))


class RandomInvert(Sometimes):
    """Invert with probability `p`."""

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Colours((("invert",),))


class RandomGamma(Sometimes):
    """With probability `p`, raise values in 0..1 to a power drawn from `gamma`, times `gain`."""

    _argument_ranges: ClassVar[Ranges] = {
        "gamma": IntervalOrNumber(0, usual=(0.1, 3)),
        "gain": Number(0, usual=(0, 4), step=0.05),
    }

    def __init__(
        self, gamma: float | Sequence[float] = (0.7, 1.5), gain: float = 1.0, p: float = 0.5
    ) -> None:
        super().__init__(p)
        self.gamma = checked(self, "gamma", gamma)
        self.gain = checked(self, "gain", gain)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Colours((("gamma", rng.uniform(*self.gamma), self.gain),))


class RandomSolarize(Sometimes):
    """With probability `p`, invert values from `threshold` up, in the clip's own range."""

    _argument_ranges: ClassVar[Ranges] = {"threshold": Number(0, 65535, unit="level")}

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = checked(self, "threshold", threshold)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if self.threshold > full_level(spec.dtype):
            raise InputError(
                f"threshold={self.threshold:g} is past the range of a {dtype_name(spec.dtype)} "
                f"clip. Use a value from 0 to {full_level(spec.dtype)}."
            )
        return super().draw(rng, spec)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Solarize(self.threshold)


class RandomPosterize(Sometimes):
    """With probability `p`, keep only the top `bits` bits."""

    _argument_ranges: ClassVar[Ranges] = {"bits": Integer(0, 8)}

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = checked(self, "bits", bits)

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


class LinearTransformation(Transform):
    """Flatten each frame, subtract `mean_vector` and multiply by `transformation_matrix`."""

    _is_random = False
    _calls_function = True

    def __init__(self, transformation_matrix: torch.Tensor, mean_vector: torch.Tensor) -> None:
        super().__init__()
        check, shape = Arguments(self), tuple(getattr(transformation_matrix, "shape", ()))
        if len(shape) != 2 or shape[0] != shape[1]:
            check.refuse("transformation_matrix", "a square tensor", shape)
        if (given := tuple(getattr(mean_vector, "shape", ()))) != shape[:1]:
            check.refuse("mean_vector", f"a tensor of shape {shape[:1]}", given)
        self.transformation_matrix = torch.as_tensor(transformation_matrix)
        self.mean_vector = torch.as_tensor(mean_vector)

    def _loosest(self, value: Any) -> Mapping[str, Sequence[Any]]:
        side = (*getattr(value, "shape", ()), 0)[0]
        mean = torch.empty(side, device="meta")
        return {"transformation_matrix": [mean.expand(side, side)], "mean_vector": [mean]}

    def _call(self, clip: torch.Tensor) -> torch.Tensor:
        centred = clip.flatten(-3) - self.mean_vector.to(clip.device)
        return (centred @ self.transformation_matrix.to(centred)).view(clip.shape)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.channels * spec.height * spec.width != len(self.mean_vector):
            raise InputError(
                f"the matrix is for frames of {len(self.mean_vector)} values, got a clip of {spec}."
            )
        return Callback(self._call, "LinearTransformation", needs_tensor=True, pixels_only=True)
