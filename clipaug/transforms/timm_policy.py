"""The RandAugment of timm, which most video papers use."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec, full_level
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    Interpolation,
    Statistics,
    fill_values,
    mask_fill,
)
from clipaug.transforms.policies import SIGNED, Policy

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
        interpolation: Interpolation = "bicubic",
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
