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
    """Drop the boxes of which too little is left in the picture. No pixel changes.

    Put it after the crops and resizes. A box that overhangs the frame is judged by its part inside.

    A dropped box of `Boxes` keeps its row and is marked as not valid, so its fields still match.
    torchvision's `BoundingBoxes` lose the row, and so do their labels and any `tv_tensors.Mask`
    with a plane for each box in the same dict or tuple. In a batch, each clip's torchvision boxes
    therefore need a dict of their own. With `Views`, use `Boxes`.

    Args:
        min_size: The least width and height that a box must have, in pixels at this step. At
            least 0.
        min_area: The least area that a box must have, in square pixels at this step. At least 0.
        labels_getter: Where the labels of torchvision's boxes are. "default" takes the tensor under
            "labels" in the dict that holds the boxes, or else those with "label" in their key. A
            function gets the sample and returns one of its tensors, or a list of them. None says
            that there are no labels. It is not used for `Boxes`.
        min_visible: The least share of a box's area that must still be in the picture, from 0 to 1.
        per: "frame" judges each frame's box on its own. "track" drops an object from all frames if
            it has lost its box on any. An object is a value of the `ids` field, or else a column of
            boxes that were given as (T, N, 4).

    Example:
        >>> clip = torch.zeros(1, 3, 90, 160)
        >>> boxes = ca.Boxes([[[10, 10, 50, 60], [70, 10, 150, 60]]])
        >>> aug = ca.Compose([ca.Crop(0, 0, 90, 80), ca.SanitizeBoundingBoxes(min_visible=0.5)])
        >>> _, boxes = aug(clip, boxes)
        >>> boxes.valid.tolist()
        [[True, False]]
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
    """Change the format of a sample's boxes, and optionally their unit. No pixel changes.

    Args:
        format: What the four numbers become: "xyxy" for the top left and bottom right corners,
            "xywh" for the top left corner and the size, or "cxcywh" for the centre and the size.
            torchvision's `BoundingBoxFormat` is accepted too.
        normalized: True gives shares of the output frame's width and height, False gives pixels,
            and None keeps the unit. True needs `Boxes`, since torchvision's are always in pixels.

    Example:
        >>> clip, boxes = torch.zeros(1, 3, 64, 128), ca.Boxes([[[32, 16, 96, 32]]])
        >>> _, boxes = ca.ConvertBoundingBoxFormat("cxcywh", normalized=True)(clip, boxes)
        >>> boxes[0].tolist()
        [[0.5, 0.375, 0.5, 0.25]]
    """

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
    """Cut the boxes that overhang the frame at this step to its edges. No pixel changes.

    `Boxes` overhang only with `clip=False` or after `SetClampingMode(None)`. Otherwise every step
    already cuts them. torchvision's boxes are cut whatever their own clamping mode is.

    Args:
        clamping_mode: "auto", "soft" and "hard" all cut the boxes, since torchvision's modes differ
            only for rotated boxes. With None, this step does nothing.

    Example:
        >>> clip, boxes = torch.zeros(1, 3, 90, 160), ca.Boxes([[[-20, 10, 50, 120]]], clip=False)
        >>> _, boxes = ca.ClampBoundingBoxes()(clip, boxes)
        >>> boxes[0].tolist()
        [[0.0, 10.0, 50.0, 90.0]]
    """

    def __init__(self, clamping_mode: Literal["auto", "soft", "hard"] | None = "auto") -> None:
        super().__init__()
        modes = ("auto", "soft", "hard", None)
        self.clamping_mode = Arguments(self).one_of("clamping_mode", clamping_mode, modes)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.ClampBoxes() if self.clamping_mode else None


class SetClampingMode(_OnTargets):
    """Set whether later steps cut boxes to the frame's edges. No pixel changes.

    The boxes keep the setting: it becomes the `clip` of `Boxes`, and the `clamping_mode` of
    torchvision's boxes.

    Args:
        clamping_mode: "soft" and "hard" both cut the boxes, since torchvision's modes differ only
            for rotated boxes. None lets them overhang.

    Example:
        >>> clip, boxes = torch.zeros(1, 3, 90, 160), ca.Boxes([[[10, 10, 100, 60]]])
        >>> aug = ca.Compose([ca.SetClampingMode(None), ca.Crop(0, 80, 90, 80)])
        >>> _, boxes = aug(clip, boxes)
        >>> boxes[0].tolist()
        [[-70.0, 10.0, 20.0, 60.0]]
    """

    def __init__(self, clamping_mode: Literal["soft", "hard"] | None) -> None:
        super().__init__()
        modes = ("soft", "hard", None)
        self.clamping_mode = Arguments(self).one_of("clamping_mode", clamping_mode, modes)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.BoxClamping(self.clamping_mode)


class ClampKeyPoints(_OnTargets):
    """Move the keypoints that are outside the frame to its edge. No pixel changes.

    Each x is limited to the range from 0 to width - 1, and each y from 0 to height - 1. A point
    that is marked as not visible stays so.

    Example:
        >>> clip, points = torch.zeros(1, 3, 90, 160), ca.Keypoints([[[20, 5], [200, -8]]])
        >>> _, points = ca.ClampKeyPoints()(clip, points)
        >>> points.data[0].tolist(), points.visible[0].tolist()
        ([[20.0, 5.0], [159.0, 0.0]], [True, False])
    """

    def __init__(self) -> None:
        super().__init__()

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.ClampPoints()


class RandomIoUCrop(Transform):
    """Crop a random region that overlaps one of the sample's boxes, as in the SSD detector.

    Overlap is measured as IoU, the area of the intersection over that of the union. The step picks
    a least IoU from `sampler_options`. It then tries random regions until one holds the centre of a
    box, on any frame, and has at least that IoU with it. If no trial succeeds, it picks again.
    After 100 picks, or if there is no valid box, it leaves the clip as it is.

    All frames get the same region, and boxes whose centre is outside it are dropped. The region's
    size is random, so resize after this step if the clips are to be stacked. If the boxes are on a
    GPU, looking at them waits for it.

    Args:
        min_scale: The region's least height and width, as shares of the frame's, from 0 to 1. The
            two sides are drawn separately.
        max_scale: The region's greatest height and width, as shares of the frame's, from
            `min_scale` to 1.
        min_aspect_ratio: The region's least width over height, from 0 to 65,536.
        max_aspect_ratio: The region's greatest width over height, at least `min_aspect_ratio`.
        sampler_options: The least IoUs to pick from, each at least 0. Picking 1 or more leaves the
            clip as it is. None stands for (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1).
        trials: How many regions to try for each pick, from 1 to 1,000.

    Raises:
        ValueError: At the call, if the sample has neither `Boxes` nor torchvision's boxes.

    Example:
        >>> clip, boxes = torch.zeros(2, 3, 90, 160), ca.Boxes([[[40, 20, 120, 70]]] * 2)
        >>> clip, boxes = ca.Compose([ca.RandomIoUCrop(), ca.Resize((64, 64))])(clip, boxes)
        >>> clip.shape, len(boxes[0])
        (torch.Size([2, 3, 64, 64]), 1)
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
    """Try a random step again while it would move an annotated object out of the picture.

    An object is a box, an id or a plane of a `Mask`, or one instance's `Keypoints`. Where keypoints
    have the shape (T, K, 2), each point is an object. A mask's 0 and its `fill` are background. An
    object is kept if any part of it is still in the picture. To ask for more of a box, put
    `SanitizeBoundingBoxes` at the end of `transform`.

    Only the targets are moved in a try, never the clip. If all tries fail, the step is left out, so
    follow a crop with a resize if the clip must have a fixed size.

    Each try looks at the targets. So it waits for the GPU if they are on one, and a `Mask` from a
    folder is read for all frames that reach this step. Pick frames first.

    Args:
        transform: The step to try, such as a random crop, or a list of steps to run in order. It
            cannot hold a callable, or a step that picks frames, makes views or a patch mask, or
            mixes clips.
        tries: How often to try at most, from 1 to 1,000.
        keep: "all" asks that each frame keeps all its objects. "any" asks that each frame keeps at
            least one object of each target that had one there.
        frames: Which frames to look at: "all", or only the "first".

    Example:
        >>> clip, boxes = torch.zeros(2, 3, 90, 160), ca.Boxes([[[10, 10, 40, 40]]] * 2)
        >>> clip, boxes = ca.KeepObjects(ca.RandomCrop(64), tries=100)(clip, boxes, seed=0)
        >>> clip.shape, len(boxes[0])
        (torch.Size([2, 3, 64, 64]), 1)
    """

    _looks_at_targets = True
    _argument_ranges: ClassVar[Ranges] = {
        "tries": Integer(1, 1000, usual=(1, 20), applies=lambda step, spec: bool(spec.targets))
    }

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
