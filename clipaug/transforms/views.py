"""Transforms that make several results of one clip, which come out as a tuple.

Steps after them run on every view, with the same draw.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.markers import ForViews
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms import flips
from clipaug.transforms.arguments import Arguments, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import Step
from clipaug.transforms.crops import central_corner
from clipaug.transforms.temporal import evenly_spaced


class Views(Transform):
    """A view for each of `transforms`, `n` times over, each with a draw of its own.

    `Views(aug, n=2)` gives the two views of contrastive training.
    """

    _is_random = False
    _makes_tuple = True

    def __init__(self, transforms: Step | Sequence[Step], n: int = 1) -> None:
        super().__init__()
        check = Arguments(self)
        steps = check.items("transforms", transforms, (), "a transform, or a list with one a view")
        self.transforms = [self._adopt(step) for step in steps]
        self.n = check.integer("n", n, most=1024)

    def _parts(self) -> Sequence[Any]:
        return self.transforms

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForViews(self.transforms * self.n)


class _Crops(Transform):
    _is_random = False
    _makes_tuple = True

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = Arguments(self).size("size", size)

    def _five(self, spec: Spec) -> list[ops.Crop]:
        """The top left, top right, bottom left, bottom right and central crop."""
        bottom, right = spec.height - self.size[0], spec.width - self.size[1]
        if min(bottom, right) < 0:
            raise Refusal(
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
            return ForViews([centre._replace(top=0), centre, centre._replace(top=last.top)])
        return ForViews([centre._replace(left=0), centre, centre._replace(left=last.left)])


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
        crops, flip = self._five(spec), flips.VERTICAL if self.vertical_flip else flips.HORIZONTAL
        return ForViews([*crops, *((flip, crop) for crop in crops)])


class SlowFastPathways(Transform):
    """(slow, fast): every `alpha`-th frame, evenly spaced from first to last, and all frames."""

    _is_random = False
    _picks_frames = True
    _makes_tuple = True

    def __init__(self, alpha: int = 4) -> None:
        super().__init__()
        self.alpha = Arguments(self).integer("alpha", alpha)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.num_frames < self.alpha:
            raise Refusal(
                f"alpha={self.alpha} leaves the slow pathway none of {spec.num_frames} frames. "
                "Pass a longer clip or a smaller alpha."
            )
        return ForViews([evenly_spaced(spec.num_frames, spec.num_frames // self.alpha), None])
