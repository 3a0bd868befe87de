"""Mixing the clips of a batch, and their labels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import CONCENTRATION, SHARE, Ranges, checked


class _Mixing(Transform):
    _mixes = True
    _draws_for_batch = True
    _argument_ranges: ClassVar[Ranges] = {"alpha": CONCENTRATION, "label_smoothing": SHARE}

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: Callable[[Any], Any] | str | None = "default",
        label_smoothing: float = 0.0,
        partner: Literal["roll", "flip"] = "roll",
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.alpha = checked(self, "alpha", alpha)
        self.num_classes = (
            None if num_classes is None else check.integer("num_classes", num_classes, 1, 1 << 30)
        )
        self.labels_getter = check.labels_getter(labels_getter)
        self.label_smoothing = checked(self, "label_smoothing", label_smoothing)
        self.partner = check.one_of("partner", partner, ("roll", "flip"))

    def _mix(self, weight: float, box: tuple[int, int, int, int], label_weight: float) -> ops.Mix:
        labels = self.num_classes, self.label_smoothing, self.labels_getter
        return ops.Mix(weight, box, self.partner, label_weight, *labels)


class MixUp(_Mixing):
    """Blend each clip of a batch with a partner, by one weight drawn from Beta(alpha, alpha).

    Labels become soft and are mixed alike. They are a pair's second item or a dict's "label",
    unless `labels_getter` finds them. The partner is the clip before ("roll") or the clip at the
    mirror position ("flip").
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        weight = rng.beta(self.alpha, self.alpha)
        return self._mix(weight, (0, 0, *spec.size), weight)


class CutMix(_Mixing):
    """Paste one box of a partner into all frames of each clip. Labels mix by the box's area.

    The arguments are those of `MixUp`.
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        reach = math.sqrt(1 - rng.beta(self.alpha, self.alpha)) / 2
        spans = []
        for side in spec.size:
            centre, half = rng.integers(side), int(reach * side)
            spans.append((max(centre - half, 0), min(centre + half, side)))
        (top, bottom), (left, right) = spans
        box = top, left, bottom - top, right - left
        return self._mix(0.0, box, 1 - box[2] * box[3] / (spec.height * spec.width))
