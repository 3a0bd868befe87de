"""Transforms that change boxes and keypoints, and no pixel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.targets.box_input import format_name
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform


class _OnTargets(Transform):
    _is_random = False


class SanitizeBoundingBoxes(_OnTargets):
    """Drop boxes whose part in the picture is too small, in pixels or as the share `min_visible`.

    With `per="track"`, a track that loses its box on any frame is dropped from all of them.
    `ca.Boxes` are marked invalid. torchvision's lose rows, as do their masks and the labels that
    `labels_getter` finds.
    """

    def __init__(
        self,
        min_size: float = 1.0,
        min_area: float = 1.0,
        labels_getter: Callable[[Any], Any] | str | None = "default",
        *,
        min_visible: float = 0.0,
        per: Literal["frame", "track"] = "frame",
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.min_size = check.number("min_size", min_size, 0)
        self.min_area = check.number("min_area", min_area, 0)
        self.labels_getter = check.labels_getter(labels_getter)
        self.min_visible = check.number("min_visible", min_visible, 0, 1)
        self.per = check.one_of("per", per, ("frame", "track"))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        limits = self.min_size, self.min_area, self.min_visible
        return ops.Sanitize(*limits, self.per == "track", self.labels_getter)


class ConvertBoundingBoxFormat(_OnTargets):
    """Give boxes as "xyxy", "xywh" or "cxcywh", and with `normalized` as shares or as pixels."""

    def __init__(self, format: Any, *, normalized: bool | None = None) -> None:
        super().__init__()
        self.format = format_name(type(self).__name__, format)
        self.normalized = (
            None if normalized is None else Arguments(self).flag("normalized", normalized)
        )

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.BoxFormat(self.format, self.normalized)


class ClampBoundingBoxes(_OnTargets):
    """Cut boxes that were left overhanging to the picture, unless `clamping_mode` is None."""

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        super().__init__()
        modes = ("auto", "soft", "hard", None)
        self.clamping_mode = Arguments(self).one_of("clamping_mode", clamping_mode, modes)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.ClampBoxes() if self.clamping_mode else None


class SetClampingMode(_OnTargets):
    """From here on, cut boxes to the picture ("soft" or "hard") or let them overhang (None)."""

    def __init__(self, clamping_mode: str | None) -> None:
        super().__init__()
        modes = ("soft", "hard", None)
        self.clamping_mode = Arguments(self).one_of("clamping_mode", clamping_mode, modes)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.BoxClamping(self.clamping_mode)


class ClampKeyPoints(_OnTargets):
    """Bring coordinates into 0..width - 1 and 0..height - 1. Visibility stays as it is."""

    def __init__(self) -> None:
        super().__init__()

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.ClampPoints()
