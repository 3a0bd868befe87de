"""Adding a border."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.markers import PadTogether
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, Fill, fill_values, mask_fill
from clipaug.transforms.base import Transform

PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]
Padding = int | Sequence[int]


def checked_padding(check: Arguments, padding: Padding) -> int | tuple[int, ...]:
    allowed = "an integer, (left and right, top and bottom) or (left, top, right, bottom)"
    sides = tuple(
        check.integer("padding", side, least=-MAX_SIDE)
        for side in check.items("padding", padding, (1, 2, 4), allowed)
    )
    return sides[0] if len(sides) == 1 else sides


def checked_mode(check: Arguments, mode: PaddingMode) -> PaddingMode:
    check.one_of("padding_mode", mode, get_args(PaddingMode))
    return mode


def four_sides(padding: Padding) -> Sequence[int]:
    """(left, top, right, bottom)"""
    return (padding,) * 4 if isinstance(padding, int) else tuple(padding) * (4 // len(padding))


def padding_ops(spec: Spec, sides: Sequence[int], fill: Any, mode: str) -> list[ops.Op]:
    """Pads (left, top, right, bottom). A negative side crops."""
    left, top, right, bottom = (max(side, 0) for side in sides)
    grow = ops.Pad(left, top, right, bottom, mode, fill_values(fill), mask_fill(fill))
    if min(sides) >= 0:
        return [grow] if any(sides) else []
    left, top, right, bottom = (max(-side, 0) for side in sides)
    # In torchvision, only a symmetric border mirrors what is left after cropping.
    crops_first = mode == "symmetric"
    before = spec if crops_first else grow.after(spec)
    cut = ops.Crop(top, left, before.height - top - bottom, before.width - left - right)
    if cut.height < 1 or cut.width < 1:
        raise Refusal(
            f"padding={tuple(sides)} leaves nothing of frames of {spec.height}x{spec.width}. "
            "Make it less negative."
        )
    return [cut, grow] if crops_first else [grow, cut]


class Pad(Transform):
    """Add `padding` pixels: to all sides, as (x, y), or as (left, top, right, bottom).

    A "constant" border is `fill`, in the clip's own range. "edge" repeats the last pixel,
    "reflect" mirrors about it, and "symmetric" mirrors about the frame's edge.
    """

    _is_random = False

    def __init__(
        self, padding: Padding, fill: Fill = 0, padding_mode: PaddingMode = "constant"
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.padding = checked_padding(check, padding)
        self.fill = check.fill(fill)
        self.padding_mode = checked_mode(check, padding_mode)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return padding_ops(spec, four_sides(self.padding), self.fill, self.padding_mode)


class RandomZoomOut(Transform):
    """With probability `p`, place the clip on a canvas `side_range` times as wide and high."""

    def __init__(
        self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.fill = check.fill(fill)
        self.side_range = check.range("side_range", side_range, 1, MAX_SIDE)
        self.p = check.probability("p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if rng.random() >= self.p:
            return None
        factor = rng.uniform(*self.side_range)
        spare_x = int(spec.width * factor) - spec.width
        spare_y = int(spec.height * factor) - spec.height
        left, top = int(spare_x * rng.uniform()), int(spare_y * rng.uniform())
        return padding_ops(spec, (left, top, spare_x - left, spare_y - top), self.fill, "constant")


class PadBatch(Transform):
    """Pad the clips of a batch at the bottom and right, to one size that `multiple` divides.

    The result becomes (clips, valid), where `valid` is (B, H, W) and true on real pixels, unless
    `mask` is false. A single clip is padded as a batch of one. See `Pad` for the border.
    """

    _is_random = False
    _makes_tuple = True
    _needs_batch = True

    def __init__(
        self,
        multiple: int = 32,
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
        *,
        mask: bool = True,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.multiple = check.integer("multiple", multiple)
        self.fill = check.fill(fill)
        self.padding_mode = checked_mode(check, padding_mode)
        self.mask = check.flag("mask", mask)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        border = ops.Pad(
            0, 0, 0, 0, self.padding_mode, fill_values(self.fill), mask_fill(self.fill)
        )
        return PadTogether(self.multiple, border, self.mask)
