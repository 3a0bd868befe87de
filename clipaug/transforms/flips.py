"""Mirroring."""

from __future__ import annotations

from typing import Any

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.base import Sometimes

HORIZONTAL, VERTICAL = ops.Flip(horizontal=True), ops.Flip(horizontal=False)


class RandomHorizontalFlip(Sometimes):
    """Swap left and right with probability `p`."""

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return HORIZONTAL


class RandomVerticalFlip(Sometimes):
    """Swap top and bottom with probability `p`."""

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return VERTICAL
