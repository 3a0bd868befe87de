"""Policies: torchvision's RandAugment, TrivialAugmentWide, AutoAugment and AugMix, and timm's."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache
from typing import Any, ClassVar, NamedTuple

from clipaug.plan import ops
from clipaug.plan.markers import BatchDraw
from clipaug.plan.random import BatchRng, Rng
from clipaug.plan.spec import Spec, full_level
from clipaug.process import imported
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    Statistics,
    WarpInterpolation,
    fill_values,
    mask_fill,
)
from clipaug.transforms.colour import adjustment
from clipaug.transforms.ranges import CONCENTRATION, Integer, Ranges, checked
from clipaug.transforms.warps import Warping

# Each action's magnitude at the first and last bin.
Space = Mapping[str, tuple[float, float]]

_ADJUSTMENTS = {"Brightness": "brightness", "Color": "saturation", "Contrast": "contrast"}
_ENHANCEMENTS = (*_ADJUSTMENTS, "Sharpness")
_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
SIGNED = frozenset((*_WARPS, *_ENHANCEMENTS))
_NONE = (0.0, 0.0)
_SIGNS = (-1, 1)
_BINS = Integer(2, usual=(2, 64))


class _Magnitude(Integer):
    """A bin, or as a float a place between two bins."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        convert = check.number if isinstance(value, float) else check.integer
        return convert(name, value, self.least, self.most)


@lru_cache(maxsize=256)
def _space(
    shear: float, shifts: tuple[float, float], degrees: float, factor: float, bits: tuple[int, int]
) -> Space:
    most = dict(zip(_WARPS, (shear, shear, *shifts, degrees), strict=True))
    most |= dict.fromkeys(_ENHANCEMENTS, factor)
    levels = {"Posterize": bits, "Solarize": (1, 0), "AutoContrast": _NONE, "Equalize": _NONE}
    return {name: (0, value) for name, value in most.items()} | levels


def _standard_space(spec: Spec) -> Space:
    return _space(0.3, (150 / 331 * spec.width, 150 / 331 * spec.height), 30, 0.9, (8, 4))


class Policy(Warping):
    """The base of transforms that pick from a list of actions."""

    def __init__(
        self, interpolation: WarpInterpolation, fill: Fill, statistics: Statistics
    ) -> None:
        super().__init__(interpolation, fill)
        self.statistics = Arguments(self).statistics(statistics)

    def _action(self, name: str, amount: float, spec: Spec, sampling: Any) -> list[ops.Op]:
        """Shears are slopes, shifts pixels, factors relative to 1, thresholds shares of white."""
        if name in _WARPS:
            pair = (amount, 0.0) if name.endswith("X") else (0.0, amount)
            if name == "Rotate":
                return [ops.Affine(-amount, _NONE, 1.0, _NONE, None, False, *sampling)]
            if name.startswith("Translate"):
                return [ops.Affine(0.0, pair, 1.0, _NONE, None, False, *sampling)]
            x, y = math.degrees(math.atan(pair[0])), math.degrees(math.atan(pair[1]))
            return [ops.Affine(0.0, _NONE, 1.0, (x, y), (0.0, 0.0), False, *sampling)]
        if name in _ADJUSTMENTS:
            return [ops.Colours((adjustment(_ADJUSTMENTS[name], 1 + amount, self.statistics),))]
        match name:
            case "Sharpness":
                return [ops.Sharpen(1 + amount)]
            case "Posterize":
                return [ops.Posterize(round(amount))]
            case "Solarize":
                # Rounded, so that a threshold on a whole level stays on it.
                return [ops.Solarize(round(amount * full_level(spec.dtype), 6))]
            case "AutoContrast":
                return [ops.Autocontrast(self.statistics == "clip")]
            case "Equalize":
                return [ops.Equalize(self.statistics == "clip")]
            case "Invert":
                return [ops.Colours((("invert",),))]
        return []

    def _binned(self, rng: Rng, spec: Spec, space: Space, name: str, share: float) -> list[ops.Op]:
        return self._signed(spec, space, name, share, rng.choice(_SIGNS) if name in SIGNED else 1)

    def _signed(self, spec: Spec, space: Space, name: str, share: float, sign: int) -> list[ops.Op]:
        first, last = space.get(name, _NONE)
        amount = first + (last - first) * share
        if name.startswith("Translate"):
            amount = float(int(amount + 1e-9))
        amount *= sign
        return self._action(name, amount, spec, self._sampling() if name in _WARPS else None)


class RandAugment(Policy):
    """Apply a few randomly picked actions, all at one strength. This is torchvision's RandAugment.

    Most video papers use timm's version, which is `TimmRandAugment`. There are 14 actions, and one
    may be picked more than once. Each grows linearly with the magnitude, up to these amounts:

    - Rotate: ±30 degrees.
    - Shear along x, and along y: a slope of ±0.3.
    - Translate along x, and along y: ±45% of that side.
    - Brightness, saturation, contrast and sharpness: a factor of 1 ± 0.9.
    - Posterize: from 8 bits down to 4.
    - Solarize: a threshold from white down to black.
    - Autocontrast, equalize and doing nothing have no amount.

    All frames of a clip get the same actions, and each clip of a batch picks its own. Unlike in
    torchvision, boxes and masks follow the warps. The clip needs 1 or 3 channels.

    Args:
        num_ops: The number of actions to apply one after another, from 0 to 1000.
        magnitude: The strength of every action, from 0 to `num_magnitude_bins - 1`. Unlike in
            torchvision, it may be a fraction.
        num_magnitude_bins: The number of steps on the scale of magnitudes, at least 2.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        statistics: `"frame"` measures each frame by itself for contrast, autocontrast and equalize,
            which can flicker. `"clip"` measures all the frames that the clip has at this step.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.RandAugment(num_ops=2, magnitude=9, statistics="clip")(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "num_ops": Integer(0, 1000, usual=(0, 8)),
        "magnitude": _Magnitude(0, usual=(0, 30)),
        "num_magnitude_bins": _BINS,
    }

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: float = 9,
        num_magnitude_bins: int = 31,
        interpolation: WarpInterpolation = "nearest",
        fill: Fill = None,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__(interpolation, fill, statistics)
        self.num_ops = checked(self, "num_ops", num_ops)
        self.num_magnitude_bins = checked(self, "num_magnitude_bins", num_magnitude_bins)
        self.magnitude = checked(self, "magnitude", magnitude, most=self.num_magnitude_bins - 1)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        space, share = _standard_space(spec), self.magnitude / (self.num_magnitude_bins - 1)
        options = "Identity", *space
        names = [rng.choice(options) for _ in range(self.num_ops)]
        return [op for name in names for op in self._binned(rng, spec, space, name, share)]

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw:
        space, share = _standard_space(spec), self.magnitude / (self.num_magnitude_bins - 1)
        options, count, drawn = ("Identity", *space), self.num_ops, []
        actions: dict[tuple[str, int], list[ops.Op]] = {}  # each is made and checked once
        for bits in rng.bits(2 * count).tolist():  # the names, and then signs for those with one
            signs, chain = iter(bits[count:]), []
            for number in bits[:count]:
                name = options[rng.below(number, len(options))]
                sign = _SIGNS[rng.below(next(signs), 2)] if name in SIGNED else 1
                if (action := actions.get((name, sign))) is None:
                    action = actions[name, sign] = self._signed(spec, space, name, share, sign)
                    ops.spec_after(spec, action)
                chain += action
            drawn.append(tuple(chain))
        return BatchDraw(drawn, spec)


class TrivialAugmentWide(Policy):
    """Apply one randomly picked action, at a random strength from a wide range.

    The 14 actions are those of `RandAugment`, with other limits: a rotation of 135 degrees, a shear
    of slope 0.99, a shift of 32 pixels, factors of 1 ± 0.99, and posterizing down to 2 bits.

    All frames of a clip get the same action, and each clip of a batch picks its own. Unlike in
    torchvision, boxes and masks follow the warps. The clip needs 1 or 3 channels.

    Args:
        num_magnitude_bins: The number of evenly spaced strengths to pick from, at least 2.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        statistics: `"frame"` measures each frame by itself for contrast, autocontrast and equalize,
            which can flicker. `"clip"` measures all the frames that the clip has at this step.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.TrivialAugmentWide()(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    _SPACE = _space(0.99, (32, 32), 135, 0.99, (8, 2))
    _argument_ranges: ClassVar[Ranges] = {"num_magnitude_bins": _BINS}

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: WarpInterpolation = "nearest",
        fill: Fill = None,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__(interpolation, fill, statistics)
        self.num_magnitude_bins = checked(self, "num_magnitude_bins", num_magnitude_bins)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        share = rng.integers(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        return self._binned(rng, spec, self._SPACE, rng.choice(("Identity", *self._SPACE)), share)


@cache
def _learned_pairs(policy: str) -> Any:
    transforms = imported("torchvision.transforms")
    return transforms.AutoAugment(transforms.AutoAugmentPolicy(policy)).policies


class AutoAugment(Policy):
    """Apply one of the 25 pairs of actions that AutoAugment learned on a data set.

    An action is a warp or a change of colour, such as a rotation or solarizing. Each of the two in
    a pair has a fixed strength and its own probability, so a clip may get both, one or neither.

    All frames of a clip get the same actions, and each clip of a batch picks its own. Unlike in
    torchvision, boxes and masks follow the warps. The clip needs 1 or 3 channels.

    Args:
        policy: The data set on which the pairs were learned: `"imagenet"`, `"cifar10"` or `"svhn"`.
            An `AutoAugmentPolicy` works too.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        statistics: `"frame"` measures each frame by itself for contrast, autocontrast and equalize,
            which can flicker. `"clip"` measures all the frames that the clip has at this step.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.AutoAugment("cifar10")(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    def __init__(
        self,
        policy: str | Enum = "imagenet",
        interpolation: WarpInterpolation = "nearest",
        fill: Fill = None,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__(interpolation, fill, statistics)
        name = policy.value if isinstance(policy, Enum) else policy
        self.policy = Arguments(self).one_of("policy", name, ("imagenet", "cifar10", "svhn"))
        _learned_pairs(self.policy)  # so that no call has to wait for the import

    def draw(self, rng: Rng, spec: Spec) -> Any:
        space, drawn = _standard_space(spec), []
        for name, probability, magnitude in rng.choice(_learned_pairs(self.policy)):
            if rng.random() < probability:
                drawn += self._binned(rng, spec, space, name, (magnitude or 0) / 9)
        return drawn


class AugMix(Policy):
    """Blend a clip with several randomly augmented copies of itself.

    Each copy goes through its own chain of actions, which are the warps and changes of colour that
    `RandAugment` lists. All frames of a clip get the same chains and weights, and each clip of a
    batch draws its own. The clip needs 1 or 3 channels.

    The copies move in different ways, so boxes, keypoints, masks, maps and flow cannot follow, and
    raise an error. A plan with this step has no `Plan.matrix`.

    Args:
        severity: The limit of the actions' strength, from 1 to 10. Each action draws one of the
            lowest `severity` of ten strengths.
        mixture_width: The number of augmented copies, from 1 to 1000.
        chain_depth: The number of actions for each copy, up to 1000. With -1 or 0, each copy draws
            a number from 1 to 3.
        alpha: The parameter, above 0, of the Beta distribution that weighs the clip against its
            copies, and of the Dirichlet distribution that weighs the copies. A larger value gives
            more even weights.
        all_ops: Whether brightness, saturation, contrast and sharpness are among the actions.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0.
        statistics: `"frame"` measures each frame by itself for contrast, autocontrast and equalize,
            which can flicker. `"clip"` measures all the frames that the clip has at this step.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.AugMix(severity=3)(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "severity": Integer(1, 10),
        "mixture_width": Integer(1, 1000, usual=(1, 16)),
        "chain_depth": Integer(-1, 1000, usual=(-1, 8)),
        "alpha": CONCENTRATION,
    }

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = None,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__(interpolation, fill, statistics)
        check = Arguments(self)
        self.severity = checked(self, "severity", severity)
        self.mixture_width = checked(self, "mixture_width", mixture_width)
        self.chain_depth = checked(self, "chain_depth", chain_depth)
        self.alpha = checked(self, "alpha", alpha)
        self.all_ops = check.flag("all_ops", all_ops)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        space = _space(0.3, (spec.width / 3, spec.height / 3), 30, 0.9, (4, 0))
        names = [name for name in space if self.all_ops or name not in _ENHANCEMENTS]
        chains: list[tuple[ops.Op, ...]] = [()]
        for _ in range(self.mixture_width):
            chain = []
            for _ in range(self.chain_depth if self.chain_depth > 0 else rng.choice((1, 2, 3))):
                share = rng.integers(self.severity) / 9
                chain += self._binned(rng, spec, space, rng.choice(names), share)
            chains.append(tuple(chain))
        own = rng.beta(self.alpha, self.alpha)
        shares = rng.dirichlet([self.alpha] * self.mixture_width)
        return ops.Blend(tuple(chains), (own, *((1 - own) * share for share in shares)))


_ACTIONS = (
    *sorted(SIGNED),
    "AutoContrast",
    "Equalize",
    "Invert",
    "Posterize",
    "Solarize",
    "SolarizeAdd",
)
_PER_LEVEL = {"Rotate": 3, "ShearX": 0.03, "ShearY": 0.03, "TranslateX": 0.045, "TranslateY": 0.045}
_PART = re.compile(r"(mstd|mmax|inc|m|n|p)([0-9]+(?:\.[0-9]*)?|\.[0-9]+|inf)")
_GRAMMAR = (
    "'rand' followed by any of -m, -n, -mstd, -mmax, -p and -inc, as in 'rand-m7-n4-mstd0.5-inc1'"
)


class _Config(NamedTuple):
    m: float = 10
    n: float = 2
    mstd: float = 0
    mmax: float = 10
    p: float = 0.5
    inc: float = 0


@lru_cache(maxsize=64)
def _parse(text: str) -> _Config:
    check = Arguments("TimmRandAugment")
    head, *parts = text.strip().lower().split("-")
    found = [_PART.fullmatch(part) for part in parts]
    given = {match[1]: float(match[2]) for match in found if match}
    if head != "rand" or len(given) != len(parts):
        check.refuse("config", _GRAMMAR, text)
    config = _Config(**given)
    check.number("m in config", config.m, 0, check.number("mmax in config", config.mmax, 0, 30))
    if config.n % 1 or config.n > 1000:
        check.refuse("n in config", "an integer from 0 to 1,000", config.n)
    check.number("p in config", config.p, 0, 1)
    check.one_of("inc in config", config.inc, (0, 1))
    return config


class TimmRandAugment(Policy):
    """Apply timm's RandAugment, which most video papers use, set up by timm's string.

    It picks `n` of 15 actions, of which one may come up more than once. It applies each with
    probability `p`, at a level drawn around `m`. With `inc1`, the actions at level L are:

    - Rotate: ±3 L degrees.
    - Shear along x, and along y: a slope of ±0.03 L, about the top left corner.
    - Translate along x, and along y: ±0.045 L of that side.
    - Brightness, saturation, contrast and sharpness: a factor of 1 ± 0.09 L, and at least 0.1.
    - Posterize: keeps 4 - floor(0.4 L) bits.
    - Solarize: a threshold of 256 - floor(25.6 L).
    - Solarize-add: adds floor(11 L), and at most 128, to values under 128.
    - Autocontrast, equalize and invert have no amount.

    Without `inc1`, the factor is 0.1 + 0.18 L, posterize keeps floor(0.4 L) bits, and the threshold
    is floor(25.6 L). Pixel values are given here for uint8, and are scaled for other dtypes.

    All frames of a clip get the same actions, and each clip of a batch picks its own. Boxes and
    masks follow the warps. The clip needs 1 or 3 channels.

    Args:
        config: `"rand"` and then any of these settings, each written as a hyphen, its name and a
            number. `m` is the level, from 0 to `mmax` (default 10). `n` is the number of actions
            picked (default 2). `mstd` is the level's standard deviation (default 0), and above 100
            it makes the level uniform from 0 to `m`. `mmax` is the highest level, up to 30 (default
            10). `p` is the probability of each picked action (default 0.5). `inc` is 1 to make
            every action stronger as the level rises (default 0).
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means
            mid-grey. It applies to masks only as a dict by type, such as
            `{ca.Mask: 255, "others": 0}`.
        statistics: `"frame"` measures each frame by itself for contrast, autocontrast and equalize,
            which can flicker. `"clip"` measures all the frames that the clip has at this step.

    Example:
        >>> aug = ca.Compose(
        ...     [
        ...         ca.TimmRandAugment("rand-m7-n4-mstd0.5-inc1", statistics="clip"),
        ...         ca.RandomResizedCrop(64),
        ...         ca.ToDtype(torch.float32, scale=True),
        ...         ca.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ...         ca.RandomErasing(0.25, value="random"),
        ...     ]
        ... )
        >>> aug(torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)).shape
        torch.Size([8, 3, 64, 64])
    """

    def __init__(
        self,
        config: str = "rand-m7-n4-mstd0.5-inc1",
        interpolation: WarpInterpolation = "bicubic",
        fill: Fill = None,
        *,
        statistics: Statistics = "frame",
    ) -> None:
        super().__init__(interpolation, fill, statistics)
        if not isinstance(config, str):
            Arguments(self).refuse("config", _GRAMMAR, config, TypeError)
        _parse(config)
        self.config = config

    def draw(self, rng: Rng, spec: Spec) -> Any:
        config, drawn = _parse(self.config), []
        for _ in range(int(config.n)):
            name = rng.choice(_ACTIONS)
            if rng.random() < config.p:
                is_uniform = config.mstd > 100
                level = (
                    rng.uniform(0, config.m) if is_uniform else rng.normal(config.m, config.mstd)
                )
                level = min(max(level, 0), config.mmax)
                drawn += self._at_level(name, level, bool(config.inc), rng.choice((-1, 1)), spec)
        return drawn

    def _at_level(
        self, name: str, level: float, rises: bool, sign: int, spec: Spec
    ) -> list[ops.Op]:
        one_level = full_level(spec.dtype) / 255
        if name == "SolarizeAdd":
            return [ops.Lift(128 * one_level, min(math.floor(11 * level), 128) * one_level)]
        if name in _PER_LEVEL:
            side = {"TranslateX": spec.width, "TranslateY": spec.height}.get(name, 1)
            amount = sign * _PER_LEVEL[name] * level * side
        elif name == "Posterize":
            bits = math.floor(0.4 * level)
            amount = min(max(4 - bits if rises else bits, 0), 8)
        elif name == "Solarize":
            threshold = min(math.floor(25.6 * level), 256)
            # A threshold of 256 inverts nothing.
            amount = (256 - threshold if rises else threshold) / 255
        else:
            amount = max(sign * 0.09 * level, -0.9) if rises else 0.18 * level - 0.9
        fill = (128 * one_level,) if self.fill is None else fill_values(self.fill)
        return self._action(
            name, amount, spec, (self.interpolation, fill, False, mask_fill(self.fill))
        )
