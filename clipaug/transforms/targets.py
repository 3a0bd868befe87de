"""Transforms that change boxes and keypoints, and crops that look at them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Attempts, first_frame
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.targets.boxes import Boxes, format_name
from clipaug.targets.scene import Objects, objects_in, targets_of
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import FrameScope, Step
from clipaug.transforms.ranges import SHARE, Integer, Number, Ranges, checked

# torchvision tries for ever, and hangs if no option can be met.
_MOST_OPTIONS_TRIED = 100


class _OnTargets(Transform):
    _is_random = False


class SanitizeBoundingBoxes(_OnTargets):
    """Drop boxes whose part in the picture is too small, in pixels or as the share `min_visible`.

    With `per="track"`, a track that loses its box on any frame is dropped from all of them.
    `ca.Boxes` are marked invalid. torchvision's lose rows, as do their masks and the labels that
    `labels_getter` finds.
    """

    _argument_ranges: ClassVar[Ranges] = {
        "min_size": Number(0, usual=(0, 32), step=0.5),
        "min_area": Number(0, usual=(0, 1024), step=1),
        "min_visible": SHARE,
    }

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
        self.min_size = checked(self, "min_size", min_size)
        self.min_area = checked(self, "min_area", min_area)
        self.labels_getter = check.labels_getter(labels_getter)
        self.min_visible = checked(self, "min_visible", min_visible)
        self.per = check.one_of("per", per, ("frame", "track"))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        limits = self.min_size, self.min_area, self.min_visible
        return ops.Sanitize(*limits, self.per == "track", self.labels_getter)


class ConvertBoundingBoxFormat(_OnTargets):
    """Give boxes as "xyxy", "xywh" or "cxcywh", and with `normalized` as shares or as pixels."""

    def __init__(
        self, format: Literal["xyxy", "xywh", "cxcywh"] | Enum, *, normalized: bool | None = None
    ) -> None:
        super().__init__()
        self.format = format_name(type(self).__name__, format)
        self.normalized = (
            None if normalized is None else Arguments(self).flag("normalized", normalized)
        )

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.BoxFormat(self.format, self.normalized)


class ClampBoundingBoxes(_OnTargets):
    """Cut boxes that were left overhanging to the picture, unless `clamping_mode` is None.

    `ca.Boxes` overhang only with `clip=False`. Otherwise every call cuts them.
    """

    def __init__(self, clamping_mode: Literal["auto", "soft", "hard"] | None = "auto") -> None:
        super().__init__()
        modes = ("auto", "soft", "hard", None)
        self.clamping_mode = Arguments(self).one_of("clamping_mode", clamping_mode, modes)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.ClampBoxes() if self.clamping_mode else None


class SetClampingMode(_OnTargets):
    """From here on, cut boxes to the picture ("soft" or "hard") or let them overhang (None)."""

    def __init__(self, clamping_mode: Literal["soft", "hard"] | None) -> None:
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


class RandomIoUCrop(Transform):
    """SSD's crop: a region that overlaps some box, on any frame, by a drawn minimum.

    An option of 1 or more leaves the clip as it is. Boxes whose centre is left out are dropped.
    """

    _looks_at_targets = True
    _argument_ranges: ClassVar[Ranges] = {
        "min_scale": SHARE,
        "max_scale": SHARE,
        "min_aspect_ratio": Number(0, MAX_SIDE, usual=(0.05, 4)),
        "max_aspect_ratio": Number(0, usual=(0.05, 4)),
        "sampler_options": Number(0, usual=(0, 1)),
        "trials": Integer(1, 1000, usual=(1, 100)),
    }

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.min_scale = checked(self, "min_scale", min_scale)
        self.max_scale = checked(self, "max_scale", max_scale, least=self.min_scale)
        self.min_aspect_ratio = checked(self, "min_aspect_ratio", min_aspect_ratio)
        self.max_aspect_ratio = checked(
            self, "max_aspect_ratio", max_aspect_ratio, least=self.min_aspect_ratio
        )
        self.sampler_options = None
        if sampler_options is not None:
            options = check.items("sampler_options", sampler_options, (), "a list of overlaps")
            self.sampler_options = [checked(self, "sampler_options", option) for option in options]
        self.trials = checked(self, "trials", trials)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        found = targets_of(spec, Boxes).values()
        if not found:
            raise InputError("needs boxes in the sample: ca.Boxes or tv_tensors.BoundingBoxes.")
        corners = np.concatenate(
            [target.data[target.valid].detach().cpu().double().numpy() for target in found]
        )
        boxes = _BoxesByArea(corners)
        for _ in range(_MOST_OPTIONS_TRIED if len(corners) else 0):
            least = rng.choice(self.sampler_options or (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0))
            if least >= 1:
                break
            for _ in range(self.trials):
                if (crop := self._region(rng, spec)) and boxes.overlap(crop, least):
                    return ops.KeepCentred(*crop.fields()), crop
        return None

    def _region(self, rng: Rng, spec: Spec) -> ops.Crop | None:
        height, width = (
            int(side * rng.uniform(self.min_scale, self.max_scale)) for side in spec.size
        )
        if not (
            height and width and self.min_aspect_ratio <= width / height <= self.max_aspect_ratio
        ):
            return None
        top, left = (
            int((spec.height - height) * rng.uniform()),
            int((spec.width - width) * rng.uniform()),
        )
        return ops.Crop(top, left, height, width)


class _BoxesByArea:
    """Boxes sorted by area, since only those of about a crop's area can overlap it by much."""

    def __init__(self, corners: np.ndarray) -> None:
        areas = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
        order = areas.argsort()
        # A row for each coordinate: NumPy is many times slower along an axis of two.
        self.areas, self.corners = areas[order], corners.T.take(order, 1)
        self.centres = (self.corners[:2] + self.corners[2:]) / 2

    def overlap(self, crop: ops.Crop, least: float) -> bool:
        """Whether a box with its centre in the crop has an IoU of at least `least` with it."""
        top, left, height, width = crop.fields()
        right, bottom, area = left + width, top + height, height * width
        # An IoU is at most the smaller area over the larger. The margin allows for rounding.
        ratio = least * (1 - 1e-9)
        first, end = self.areas.searchsorted([area * ratio, area / ratio if ratio else np.inf])
        x, y = self.centres[:, first:end]
        inside = first + np.flatnonzero((x > left) & (x < right) & (y > top) & (y < bottom))
        x0, y0, x1, y1 = self.corners.take(inside, 1)
        across = np.minimum(x1, right) - np.maximum(x0, left)
        shared = across * (np.minimum(y1, bottom) - np.maximum(y0, top))
        return bool((shared / (self.areas[inside] + area - shared) >= least).any())


class KeepObjects(FrameScope):
    """Draw `transform` until it loses no object, up to `tries` times, and otherwise leave it out.

    An object is a box, a mask's id or plane, or an instance's keypoints. With `keep="any"`, one
    object on each frame is enough. `frames="first"` looks at the first frame only.
    """

    _looks_at_targets = True
    _argument_ranges: ClassVar[Ranges] = {"tries": Integer(1, 1000, usual=(1, 20))}

    def __init__(
        self,
        transform: Step | Sequence[Step],
        tries: int = 10,
        *,
        keep: Literal["all", "any"] = "all",
        frames: Literal["all", "first"] = "all",
    ) -> None:
        super().__init__(transform)
        check = Arguments(self)
        self.tries = checked(self, "tries", tries)
        self.keep = check.one_of("keep", keep, ("all", "any"))
        self.frames = check.one_of("frames", frames, ("all", "first"))

    def _objects(self, spec: Spec) -> Objects:
        return objects_in(first_frame(spec) if self.frames == "first" else spec)

    def _keeps(self, before: Objects, spec: Spec) -> bool:
        after = self._objects(spec)
        pairs = [pair for key in before for pair in zip(before[key], after[key], strict=True)]
        if self.keep == "all":
            return all(had <= has for had, has in pairs)
        return all(had & has for had, has in pairs if had)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return Attempts(self.transform, self.tries, partial(self._keeps, self._objects(spec)))
