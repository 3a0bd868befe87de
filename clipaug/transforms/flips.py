"""Mirroring."""

from __future__ import annotations

from typing import Any, ClassVar

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform


class _RandomFlip(Transform):
    _flip: ClassVar[ops.Flip]

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = Arguments(self).probability("p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self._flip if rng.random() < self.p else None


class RandomHorizontalFlip(_RandomFlip):
    """Swap left and right with probability `p`."""

    _flip = ops.Flip(horizontal=True)


class RandomVerticalFlip(_RandomFlip):
    """Swap top and bottom with probability `p`."""

    _flip = ops.Flip(horizontal=False)
