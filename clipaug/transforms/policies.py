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
    """`num_ops` of 14 actions, each at bin `magnitude` of `num_magnitude_bins`.

    `magnitude` may lie between two bins. This is torchvision's RandAugment. Most video
    papers use `TimmRandAugment`.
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
    """One of 14 actions, at a random magnitude from a wide range."""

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
    """One of the 25 pairs of actions that were learned on "imagenet", "cifar10" or "svhn"."""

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
    """Blend the clip with `mixture_width` randomly augmented copies of itself.

    Each copy takes `chain_depth` actions, or one to three, up to `severity` of 10.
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
    check.probability("p in config", config.p)
    check.one_of("inc in config", config.inc, (0, 1))
    return config


class TimmRandAugment(Policy):
    """Pick `n` of 15 actions, and apply each with probability `p` at a level around `m` of 10.

    In `config`, `mstd` is the level's standard deviation (above 100: uniform up to `m`), `mmax`
    its limit, and `inc1` makes every action stronger as the level rises. `fill=None` is mid-grey.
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
