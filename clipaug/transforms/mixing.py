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
    _mixes = _needs_batch = True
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
    """Blend each clip of a batch with another clip of that batch, and blend their labels alike.

    One weight `w` is drawn for the whole batch. Each clip becomes `w * clip + (1 - w) * partner`.

    It needs a batch, so run it after collation or in a `ClipLoader`. The labels come out as floats
    of shape (B, classes). Boxes, masks and other targets cannot follow it, apart from a `Label`.

    In a pipeline with `Views`, the one set of labels must hold for all views, so views that are
    mixed differently raise an error. If the views hold a callable or one follows them, mix before
    the views.

    Args:
        alpha: The weight is drawn from Beta(alpha, alpha). At 1, all weights are equally likely,
            and smaller values favour weights near 0 and 1. From 1e-6 to 1e6.
        num_classes: How many classes there are. It is needed for labels that are class indices, of
            shape (B,), and not for labels of shape (B, classes). Integers of that second shape must
            be 0 or 1, so make (verb, noun) pairs one-hot first.
        labels_getter: Where the labels are. "default" takes a tuple's second item, or the value of
            a dict whose key has "label" in it. A function gets the sample and must return the
            sample's own labels, not a copy. None mixes only the clips.
        label_smoothing: The share of each label that is spread evenly over all classes, from 0
            to 1.
        partner: Which clip of the batch each clip is mixed with. "roll" is the one before it, as in
            torchvision. "flip" pairs the first with the last and so on, as in timm.

    Example:
        >>> mix = ca.MixUp(alpha=0.8, num_classes=400, label_smoothing=0.1)
        >>> clips, labels = mix(torch.rand(2, 4, 3, 32, 32), torch.tensor([3, 7]))
        >>> clips.shape, labels.shape
        (torch.Size([2, 4, 3, 32, 32]), torch.Size([2, 400]))
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        weight = rng.beta(self.alpha, self.alpha)
        return self._mix(weight, (0, 0, *spec.size), weight)


class CutMix(_Mixing):
    """Paste a box from another clip of the batch into each clip, and blend their labels by area.

    One box is drawn for the whole batch, and it lies at the same place on all frames. It has the
    frame's shape and a random centre, and is cut off at the frame's edges. The partner's label gets
    the share of the frame that the box then covers.

    It needs a batch, so run it after collation or in a `ClipLoader`. The labels come out as floats
    of shape (B, classes). Boxes, masks and other targets cannot follow it, apart from a `Label`.

    In a pipeline with `Views`, the one set of labels must hold for all views, so views that are
    mixed differently raise an error. If the views hold a callable or one follows them, mix before
    the views.

    Args:
        alpha: The box's share of the frame, before it is cut off, is drawn from Beta(alpha, alpha).
            At 1, all shares are equally likely, and smaller values favour very small and very large
            boxes. From 1e-6 to 1e6.
        num_classes: How many classes there are. It is needed for labels that are class indices, of
            shape (B,), and not for labels of shape (B, classes). Integers of that second shape must
            be 0 or 1, so make (verb, noun) pairs one-hot first.
        labels_getter: Where the labels are. "default" takes a tuple's second item, or the value of
            a dict whose key has "label" in it. A function gets the sample and must return the
            sample's own labels, not a copy. None mixes only the clips.
        label_smoothing: The share of each label that is spread evenly over all classes, from 0
            to 1.
        partner: Which clip of the batch each clip is mixed with. "roll" is the one before it, as in
            torchvision. "flip" pairs the first with the last and so on, as in timm.

    Example:
        >>> batch = {"video": torch.rand(2, 4, 3, 32, 32), "label": torch.tensor([3, 7])}
        >>> ca.CutMix(num_classes=400)(batch)["label"].shape
        torch.Size([2, 400])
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
