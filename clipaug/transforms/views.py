"""Transforms whose result is a tuple: several views of a clip, or a clip and a patch mask.

Steps that come after the views run on every view, with the same draw.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import ForViews
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import Step
from clipaug.transforms.crops import central_corner
from clipaug.transforms.ranges import (
    ASPECTS,
    SHARE,
    SIZE,
    Integer,
    IntervalOrNumber,
    Ranges,
    checked,
)
from clipaug.transforms.temporal import evenly_spaced
from clipaug.transforms.warps import HORIZONTAL, VERTICAL


class Views(Transform):
    """A view for each of `transforms`, `n` times over, each with a draw of its own.

    `Views(aug, n=2)` gives the two views of contrastive training.
    """

    _is_random = False
    _makes_tuple = True
    _argument_ranges: ClassVar[Ranges] = {"n": Integer(1, 1024, usual=(1, 8))}

    def __init__(self, transforms: Step | Sequence[Step], n: int = 1) -> None:
        super().__init__()
        check = Arguments(self)
        steps = check.items("transforms", transforms, (), "a transform, or a list with one a view")
        self.transforms = [self._adopt(step) for step in steps]
        self.n = checked(self, "n", n)

    def _parts(self) -> Sequence[Any]:
        return self.transforms

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForViews(self.transforms * self.n)


class _Crops(Transform):
    _is_random = False
    _makes_tuple = True
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE}

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = checked(self, "size", size)

    def _five(self, spec: Spec) -> list[ops.Crop]:
        """The top left, top right, bottom left, bottom right and central crop."""
        bottom, right = spec.height - self.size[0], spec.width - self.size[1]
        if min(bottom, right) < 0:
            raise InputError(
                f"cannot take {self.size[0]}x{self.size[1]} from frames of "
                f"{spec.height}x{spec.width}. Resize first."
            )
        corners = (0, 0), (0, right), (bottom, 0), (bottom, right), central_corner(spec, self.size)
        return [ops.Crop(*corner, *self.size) for corner in corners]


class ThreeCrop(_Crops):
    """The start, centre and end of the long side, each centred on the other."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        *_, last, centre = self._five(spec)
        if last.top > last.left:
            return ForViews([centre.replace(top=0), centre, centre.replace(top=last.top)])
        return ForViews([centre.replace(left=0), centre, centre.replace(left=last.left)])


class FiveCrop(_Crops):
    """The top left, top right, bottom left and bottom right corners, and the centre."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForViews(self._five(spec))


class TenCrop(_Crops):
    """`FiveCrop` of the clip, then of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = Arguments(self).flag("vertical_flip", vertical_flip)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        crops, flip = self._five(spec), VERTICAL if self.vertical_flip else HORIZONTAL
        return ForViews([*crops, *((flip, crop) for crop in crops)])


class SlowFastPathways(Transform):
    """(slow, fast): every `alpha`-th frame, evenly spaced from first to last, and all frames."""

    _is_random = False
    _picks_frames = True
    _makes_tuple = True
    _argument_ranges: ClassVar[Ranges] = {"alpha": Integer(usual=(1, 16))}

    def __init__(self, alpha: int = 4) -> None:
        super().__init__()
        self.alpha = checked(self, "alpha", alpha)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.num_frames < self.alpha:
            raise InputError(
                f"alpha={self.alpha} leaves the slow pathway none of {spec.num_frames} frames. "
                "Pass a longer clip or a smaller alpha."
            )
        return ForViews([evenly_spaced(spec.num_frames, spec.num_frames // self.alpha), None])


class _Masking(Transform):
    """The base of transforms that draw a patch mask. They change no pixel."""

    _makes_tuple = True
    _argument_ranges: ClassVar[Ranges] = {
        "patch_size": replace(SIZE, usual=(4, 64), unit=None),
        "tubelet": Integer(usual=(1, 16)),
    }

    def __init__(self, patch_size: Size, tubelet: int) -> None:
        super().__init__()
        self.patch_size = checked(self, "patch_size", patch_size)
        self.tubelet = checked(self, "tubelet", tubelet)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        raise NotImplementedError

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sizes, units = (spec.num_frames, *spec.size), (self.tubelet, *self.patch_size)
        shape, left_over = zip(*map(divmod, sizes, units), strict=True)
        if any(left_over):
            raise InputError(
                f"(frames, height, width) = {sizes} is no multiple of (tubelet, patch_size) = "
                f"{units}. Crop first, or change them."
            )
        hidden = np.zeros(shape[1:], dtype=bool)
        self._hide(rng, hidden)
        return ops.PatchMask(shape, hidden.tobytes() * shape[0])


class TubeMask(_Masking):
    """VideoMAE's mask: the same random `ratio` of the patches is hidden at every time step.

    The result becomes (clip, mask). The mask is true where a patch is hidden, and has the shape
    (frames / `tubelet`, height / `patch_size`, width / `patch_size`).
    """

    _argument_ranges: ClassVar[Ranges] = {"ratio": SHARE}

    def __init__(self, ratio: float = 0.9, patch_size: Size = 16, tubelet: int = 2) -> None:
        super().__init__(patch_size, tubelet)
        self.ratio = checked(self, "ratio", ratio)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        hidden.flat[rng.permutation(hidden.size)[: int(self.ratio * hidden.size)]] = True


class BlockMask(_Masking):
    """V-JEPA's mask: `num_blocks` rectangles of one size, which may overlap, through all frames.

    A block's share of the area is drawn from `scale`, and its height over width from `ratio`.
    At least one patch stays visible. The result and its mask are as for `TubeMask`.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "num_blocks": Integer(1, 1024, usual=(1, 16)),
        "scale": IntervalOrNumber(0, 1),
        "ratio": ASPECTS,
    }

    def __init__(
        self,
        num_blocks: int = 8,
        scale: float | Sequence[float] = 0.15,
        ratio: Sequence[float] = (0.75, 1.5),
        patch_size: Size = 16,
        tubelet: int = 2,
    ) -> None:
        super().__init__(patch_size, tubelet)
        self.num_blocks = checked(self, "num_blocks", num_blocks)
        self.scale = checked(self, "scale", scale)
        self.ratio = checked(self, "ratio", ratio)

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
