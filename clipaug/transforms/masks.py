"""Patch masks for masked pre-training.

They change no pixel. The result becomes (clip, mask), where the mask is boolean, has the shape
(frames / tubelet, height / patch, width / patch) and is true where a patch is hidden.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, Size
from clipaug.transforms.base import Transform


class _Masking(Transform):
    _makes_tuple = True

    def __init__(self, patch_size: Size, tubelet: int) -> None:
        super().__init__()
        self.patch_size = Arguments(self).size("patch_size", patch_size)
        self.tubelet = Arguments(self).integer("tubelet", tubelet)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        raise NotImplementedError

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sizes, units = (spec.num_frames, *spec.size), (self.tubelet, *self.patch_size)
        shape, left_over = zip(*map(divmod, sizes, units), strict=True)
        if any(left_over):
            raise Refusal(
                f"(frames, height, width) = {sizes} is no multiple of (tubelet, patch_size) = "
                f"{units}. Crop first, or change them."
            )
        hidden = np.zeros(shape[1:], dtype=bool)
        self._hide(rng, hidden)
        return ops.PatchMask(shape, hidden.tobytes() * shape[0])


class TubeMask(_Masking):
    """VideoMAE's mask: the same random `ratio` of the patches is hidden at every time step."""

    def __init__(self, ratio: float = 0.9, patch_size: Size = 16, tubelet: int = 2) -> None:
        super().__init__(patch_size, tubelet)
        self.ratio = Arguments(self).number("ratio", ratio, 0, 1)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        hidden.flat[rng.permutation(hidden.size)[: int(self.ratio * hidden.size)]] = True


class BlockMask(_Masking):
    """V-JEPA's mask: `num_blocks` rectangles of one size, which may overlap, through all frames.

    A block's share of the area is drawn from `scale`, and its height over width from `ratio`.
    At least one patch stays visible.
    """

    def __init__(
        self,
        num_blocks: int = 8,
        scale: float | Sequence[float] = 0.15,
        ratio: Sequence[float] = (0.75, 1.5),
        patch_size: Size = 16,
        tubelet: int = 2,
    ) -> None:
        super().__init__(patch_size, tubelet)
        check = Arguments(self)
        self.num_blocks = check.integer("num_blocks", num_blocks, most=1024)
        self.scale = check.range("scale", check.pair("scale", scale, 0, 1))
        self.ratio = check.range("ratio", ratio, 1 / MAX_SIDE, MAX_SIDE)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        area, ratio = int(hidden.size * rng.uniform(*self.scale)), rng.uniform(*self.ratio)
        rows, columns = hidden.shape
        height = min(max(round(math.sqrt(area * ratio)), 1), rows)
        width = min(max(round(math.sqrt(area / ratio)), 1), columns)
        for _ in range(10):
            hidden[:] = False
            for _ in range(self.num_blocks):
                top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
                hidden[top : top + height, left : left + width] = True
            if not hidden.all():
                return
        hidden.flat[rng.integers(hidden.size)] = False
