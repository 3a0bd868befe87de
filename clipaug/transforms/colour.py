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
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    All frames of a clip get the same amounts in the same order. Saturation and hue need 1 or 3
    channels, and the others take any number. Floats are clamped to 0..1. An integer clip is rounded
    once, after all four changes, where torchvision rounds after each.

    Args:
        brightness: The range of the factor that multiplies each value, so that 0 gives black. Give
            (min, max), both at least 0, or a number `b` for (max(0, 1 - b), 1 + b). None leaves the
            brightness alone.
        contrast: The range of the contrast factor, where 0 gives flat grey and 1 changes nothing.
            Give (min, max), both at least 0, or a number `c` for (max(0, 1 - c), 1 + c). None
            leaves the contrast alone.
        saturation: The range of the saturation factor, where 0 removes all colour and 1 changes
            nothing. Give (min, max), both at least 0, or a number `s` for (max(0, 1 - s), 1 + s).
            None leaves the saturation alone.
        hue: The range of the hue shift, in turns of the colour wheel. Give (min, max) within -0.5
            to 0.5, or a number `h` from 0 to 0.5 for (-h, h). None leaves the hue alone.
        statistics: Which mean the contrast is changed about. `"frame"` uses each frame's own, as
            torchvision does, which can flicker. `"clip"` uses the mean of all the frames that the
            clip has at this step.
        offset: The range of an amount that is added last, as a share of the range from black to
            white. Give (min, max) within -1 to 1, or a number `o` for (-o, o). None adds nothing.

    Example:
        >>> jitter = ca.ColorJitter(0.4, 0.4, 0.4, hue=0.1, statistics="clip")
        >>> jitter.brightness
        (0.6, 1.4)
        >>> jitter(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "brightness": _FACTORS,
        "contrast": _FACTORS,
        "saturation": _FACTORS,
        "hue": _Jitter(-0.5, 0.5, optional=True, unset=(0.0, 0.0)),
        "offset": _Jitter(-1, 1, optional=True, usual=(-0.5, 0.5), unset=(0.0, 0.0)),
    }
    offset: tuple[float, float] | None = None

    def __init__(
        self,
        brightness: Spread = None,
        contrast: Spread = None,
        saturation: Spread = None,
        hue: Spread = None,
        *,
        statistics: Statistics = "frame",
        offset: Spread = None,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.offset = checked(self, "offset", offset)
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
        jitter = ops.Colours(tuple(steps)) if steps else None
        return [jitter, ops.Offset((rng.uniform(*self.offset),))] if self.offset else jitter

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw | None:
        bounds, statistics = [getattr(self, name) for name in _JITTERED], self.statistics
        if self.offset or not any(bounds):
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
    """Apply the colour jitter of the SSD detector: four changes and a channel shuffle, by chance.

    Brightness changes first, then saturation and hue. Contrast changes either before or after those
    two, and the shuffle comes last. All frames of a clip get the same changes. The clip needs 1 or
    3 channels, and floats are clamped to 0..1.

    Args:
        brightness: The (min, max) of the brightness factor, both at least 0, where 1 changes
            nothing. A number gives that much on either side of 1, and None leaves it alone.
        contrast: The (min, max) of the contrast factor, both at least 0, where 1 changes nothing. A
            number gives that much on either side of 1, and None leaves it alone.
        saturation: The (min, max) of the saturation factor, both at least 0, where 1 changes
            nothing. A number gives that much on either side of 1, and None leaves it alone.
        hue: The (min, max) of the hue shift in turns of the colour wheel, within -0.5 to 0.5. A
            number gives that much on either side of 0, and None leaves it alone.
        p: The probability of each of the five changes, from 0 to 1. Each is decided separately.
        statistics: Which mean the contrast is changed about. `"frame"` uses each frame's own, as
            torchvision does, which can flicker. `"clip"` uses the mean of all the frames that the
            clip has at this step.

    Example:
        >>> ca.RandomPhotometricDistort(p=0.8)(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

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
    """Turn a clip grey.

    The grey is 0.2989 R + 0.587 G + 0.114 B. The clip needs 1 or 3 channels. Unlike torchvision's
    transform, this one also acts on a `tv_tensors.Video`.

    Args:
        num_output_channels: The number of channels in the result: 1, or 3 equal ones.

    Example:
        >>> ca.Grayscale()(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 1, 90, 160])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"num_output_channels": _GreyOrRgb(1, 3, step=2)}

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = checked(self, "num_output_channels", num_output_channels)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return to_grey(spec, self.num_output_channels)


class RandomGrayscale(Sometimes):
    """Turn a whole clip grey with probability `p`, keeping its number of channels.

    The clip needs 1 or 3 channels. Unlike torchvision's transform, this one also acts on a
    `tv_tensors.Video`.

    Args:
        p: The probability that a clip turns grey, from 0 to 1.

    Example:
        >>> red = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.RandomGrayscale(p=1)(red).flatten().tolist()
        [76, 76, 76]
    """

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return to_grey(spec, spec.channels)

    _draw_batch = Sometimes._draw_fixed_action


class RGB(Transform):
    """Give a grey clip three channels, by repeating the one that it has.

    A clip of three or more channels stays as it is, and a clip of two raises an error.

    Example:
        >>> ca.RGB()(torch.zeros(8, 1, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _is_random = False

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.channels >= 3:
            return None
        check_grey_or_rgb(spec.channels)
        return ops.Colours((("pick", (0, 0, 0)),))


class RandomChannelPermutation(Transform):
    """Put the channels in a random order, which is the same for all frames of a clip.

    The clip may have any number of channels. Every order is equally likely, including the one that
    changes nothing.

    Example:
        >>> pixel = torch.tensor([10, 20, 30], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> sorted(ca.RandomChannelPermutation()(pixel).flatten().tolist())
        [10, 20, 30]
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Colours((("pick", tuple(rng.permutation(spec.channels))),))


class RandomInvert(Sometimes):
    """Turn a whole clip into its negative with probability `p`.

    Each value `x` becomes `white - x`, where white is 255 for uint8, 65535 for uint16 and 1 for
    floats.

    Args:
        p: The probability that a clip is inverted, from 0 to 1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 200]]]], dtype=torch.uint8)
        >>> ca.RandomInvert(p=1)(clip).flatten().tolist()
        [255, 155, 55]
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Colours((("invert",),))


class RandomGamma(Sometimes):
    """Lighten or darken the mid-tones by a random gamma curve, with probability `p`.

    Each value `x`, taken as a share of white, becomes `gain * x ** gamma`, clamped to 0..1. All
    frames of a clip get the same curve.

    Args:
        gamma: The (min, max) from which the exponent is drawn uniformly, both at least 0, or one
            number for a fixed exponent. An exponent below 1 lightens, and one above 1 darkens.
        gain: The factor that multiplies the result, at least 0.
        p: The probability that a clip is changed, from 0 to 1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 200]]]], dtype=torch.uint8)
        >>> ca.RandomGamma(2, p=1)(clip).flatten().tolist()
        [0, 39, 157]
    """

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
    """Invert the bright values of a whole clip with probability `p`.

    Args:
        threshold: The lowest value that is inverted, in the clip's range at this step: 0 to 255 for
            uint8, 0 to 65535 for uint16, and 0 to 1 for floats. A threshold past that range raises
            an error when the transform is called.
        p: The probability that a clip is solarized, from 0 to 1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 200]]]], dtype=torch.uint8)
        >>> ca.RandomSolarize(128, p=1)(clip).flatten().tolist()
        [0, 100, 55]
    """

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
    """Reduce a whole clip to fewer levels with probability `p`, by keeping each value's top bits.

    A float clip is rounded down to the same number of levels, `2 ** bits`, within 0..1.

    Args:
        bits: The number of bits to keep in each channel, from 0 to 8.
        p: The probability that a clip is posterized, from 0 to 1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 200]]]], dtype=torch.uint8)
        >>> ca.RandomPosterize(2, p=1)(clip).flatten().tolist()
        [0, 64, 192]
    """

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
    """Stretch each channel to the full range from black to white, with probability `p`.

    A channel that has only one value stays as it is. The clip needs 1 or 3 channels.

    Args:
        p: The probability that a clip is stretched, from 0 to 1. Its frames share the decision.
        statistics: Where the darkest and brightest values are measured. `"frame"` measures each
            frame by itself, as torchvision does, which can flicker. `"clip"` measures all the
            frames that the clip has at this step.

    Example:
        >>> clip = torch.tensor([0.0, 0.25, 0.25, 0.5]).view(2, 1, 1, 2)  # two frames
        >>> ca.RandomAutocontrast(p=1)(clip).flatten(1).tolist()
        [[0.0, 1.0], [0.0, 1.0]]
        >>> ca.RandomAutocontrast(p=1, statistics="clip")(clip).flatten(1).tolist()
        [[0.0, 0.5], [0.5, 1.0]]
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Autocontrast(self.statistics == "clip")


class RandomEqualize(_ByStatistics):
    """Equalise each channel's histogram with probability `p`, so that levels are used evenly.

    The histogram has 256 levels whatever the dtype, so the result has no more than that. The clip
    needs 1 or 3 channels, where torchvision takes any number.

    Args:
        p: The probability that a clip is equalised, from 0 to 1. Its frames share the decision.
        statistics: `"frame"` gives each frame its own histogram, as torchvision does, which can
            flicker. `"clip"` uses one histogram of all the frames that the clip has at this step.

    Example:
        >>> dark = torch.randint(64, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.RandomEqualize(p=1, statistics="clip")(dark).max().item() > 250
        True
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Equalize(self.statistics == "clip")


class LinearTransformation(Transform):
    """Flatten each frame, subtract a vector and multiply by a matrix, as whitening does.

    Each frame is flattened in (C, H, W) order to D = C * H * W values, and gets its shape back
    afterwards. A clip with frames of another size raises an error. The result is a float tensor,
    and targets stay as they are.

    This step runs as a callable, like a function in `Lambda`, so it does not share a pass over the
    pixels with the steps around it.

    Args:
        transformation_matrix: A tensor of shape (D, D). The frame is a row vector on its left.
        mean_vector: A tensor of shape (D,), which is subtracted from each frame first.

    Example:
        >>> whiten = ca.LinearTransformation(2 * torch.eye(12), torch.full((12,), 0.25))
        >>> whiten(torch.ones(8, 3, 2, 2)).unique()
        tensor([1.5000])
    """

    _is_random = False
    _calls_function = _is_linear_map = True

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
