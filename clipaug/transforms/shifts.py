"""Colour steps that people know from OpenCV: additive shifts, and local equalising."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Size
from clipaug.transforms.base import Sometimes
from clipaug.transforms.ranges import Around, IntervalOrNumber, Ranges, Sides, checked

Spread = float | Sequence[float]

_SHIFT = Around(-1, 1, usual=(-0.5, 0.5))


class RGBShift(Sometimes):
    """Add a random amount to each channel, with probability `p`, which tints the picture.

    Each channel draws its own amount, and all frames of a clip get the same ones. It works on any
    number of channels, and floats are clamped to 0..1. To add one amount to all channels, use the
    `offset` of `ColorJitter`.

    Args:
        shift: The (min, max) of each amount, as a share of the range from black to white, or a
            number `s` for (-s, s). The default is 20 levels of uint8.
        p: The probability that a clip is changed, from 0 to 1.

    Example:
        >>> ca.RGBShift(30 / 255)(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {"shift": _SHIFT}

    def __init__(self, shift: Spread = 20 / 255, p: float = 0.5) -> None:
        super().__init__(p)
        self.shift = checked(self, "shift", shift)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Offset(tuple([rng.uniform(*self.shift) for _ in range(spec.channels)]))


class HSVShift(Sometimes):
    """Add random amounts to hue, saturation and value, with probability `p`.

    `ColorJitter` multiplies saturation and brightness, where this step adds to them. Grey pixels
    stay grey. All frames of a clip get the same amounts. The clip needs 1 or 3 channels, and floats
    are clamped to 0..1. The defaults are OpenCV's 20, 30 and 20 levels of uint8 HSV.

    Args:
        hue: The (min, max) of the shift in turns of the colour wheel, within -0.5 to 0.5, or a
            number `h` for (-h, h). OpenCV counts 180 to a turn.
        saturation: The (min, max) of the shift, where 1 is from grey to pure colour, or a number
            `s` for (-s, s).
        value: The (min, max) of the shift, where 1 is from black to white, or a number `v` for
            (-v, v).
        p: The probability that a clip is changed, from 0 to 1.

    Example:
        >>> red = torch.tensor([0.5, 0.0, 0.0]).view(1, 3, 1, 1)
        >>> ca.HSVShift(0, (-0.5, -0.5), (0.3, 0.3), p=1)(red).flatten()
        tensor([0.8000, 0.4000, 0.4000])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "hue": Around(-0.5, 0.5),
        "saturation": _SHIFT,
        "value": _SHIFT,
    }

    def __init__(
        self,
        hue: Spread = 20 / 180,
        saturation: Spread = 30 / 255,
        value: Spread = 20 / 255,
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.hue = checked(self, "hue", hue)
        self.saturation = checked(self, "saturation", saturation)
        self.value = checked(self, "value", value)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.HsvShift(*(rng.uniform(*r) for r in (self.hue, self.saturation, self.value)))


class CLAHE(Sometimes):
    """Raise local contrast by equalising each tile of a frame, with probability `p`.

    This is contrast-limited adaptive histogram equalisation. Each frame has its own histograms, and
    all frames of a clip get the same limit. On one channel it is OpenCV's. On three, it equalises
    the luma and adds that change to every channel, where albumentations equalises the L of Lab.
    It works on 256 levels, so a deeper clip loses precision, floats are clamped to 0..1, and no
    gradient passes.

    Args:
        clip_limit: The (min, max) of the limit, at least 1, or one number for a fixed limit. No
            level may count more than this many times the mean count, so 1 changes little.
        tiles: How many tiles there are, as (down, across), or one integer for both, up to 64.
        p: The probability that a clip is changed, from 0 to 1.

    Example:
        >>> dull = 0.4 + 0.1 * torch.rand(8, 1, 256, 256)
        >>> bool(ca.CLAHE(4, p=1)(dull).std() > 2 * dull.std())
        True
    """

    _argument_ranges: ClassVar[Ranges] = {
        "clip_limit": IntervalOrNumber(1, 1e6, usual=(1, 16), step=0.1),
        "tiles": Sides(1, 64, usual=(1, 16), parts=("down", "across")),
    }

    def __init__(self, clip_limit: Spread = (1.0, 4.0), tiles: Size = 8, p: float = 0.5) -> None:
        super().__init__(p)
        self.clip_limit = checked(self, "clip_limit", clip_limit)
        self.tiles = checked(self, "tiles", tiles)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.LocalEqualize(rng.uniform(*self.clip_limit), self.tiles)
