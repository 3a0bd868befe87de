"""Points for each frame, with their visibility and which of them are left and right."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from clipaug.backends.torch.geometry import working
from clipaug.plan import ops
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import Spec
from clipaug.targets.base import (
    Resampler,
    Target,
    as_tensor,
    checked_pairs,
    depth,
    from_frames,
    leading,
    padded,
    partners,
    picked,
)
from clipaug.targets.points import clamped, follow_together, forwards, inside, kind_of, walk


class _Moving(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor
    visible: torch.Tensor


class Keypoints(Target):
    """Points on each frame of a clip, such as joints or tracks, which move with the picture.

    Put them in a sample beside the clip, and they come out as new `Keypoints`. A point that leaves
    the picture is marked as not visible, and its coordinates still follow.

    Rows keep their order. So if boxes are given for the same objects,
    `points.data[t][boxes.valid[t]]` goes with `boxes[t]`.

    Beside a batch on a GPU, leave them on the CPU until after the pipeline, for the reason that
    `Boxes` gives.

    Args:
        data: Points (x, y) in pixels, as a tensor or array of shape (T, K, 2), or (T, N, K, 2) for
            N objects. A list with each frame's (n, K, 2) is padded with points that are not
            visible. A batch has B in front, and an image has no T. Beside a clip, (K, 2) holds for
            all frames, and so cannot follow geometry inside `PerFrame` or `Drift`. Pixel `i`
            covers `[i, i + 1)`, so add 0.5 to points that count pixel centres from 0.
        visible: A value for each point, in the shape of `data` without its last axis. It may have
            any dtype, such as COCO's 0, 1 and 2, and 0 means not visible. By default, all are true.
        pairs: Pairs of indices along K, such as those of the left and right wrist. The two points
            and their visibility change places in each flip, horizontal or vertical.

    Attributes:
        data: The points, as floats of shape (T, K, 2) or (T, N, K, 2).
        visible: Each point's visibility, in the dtype that was given.
        pairs: The pairs of indices that change places in a flip.

    Raises:
        ValueError: If a shape does not fit, or an index in `pairs` is out of range or has two
            partners.

    Example:
        >>> clip = torch.zeros(1, 3, 90, 160)
        >>> wrists = ca.Keypoints([[[20, 5], [70, 8]]], pairs=[(0, 1)])
        >>> _, wrists = ca.RandomHorizontalFlip(p=1)(clip, wrists)
        >>> wrists.data[0].tolist()
        [[90.0, 8.0], [140.0, 5.0]]
    """

    data: torch.Tensor
    _most_axes = 4

    def __init__(
        self, data: Any, visible: Any = None, *, pairs: Iterable[Sequence[int]] = ()
    ) -> None:
        present = None
        if isinstance(data, list | tuple) and any(depth(frame) > 1 for frame in data):
            points, counts = from_frames("Keypoints", "data", data)
            present = leading(counts, points.device)
            if visible is not None:
                visible, visible_counts = from_frames("Keypoints", "visible", visible)
                if visible_counts != counts:
                    raise ValueError(
                        f"Keypoints: frames have {counts} rows, but visible has {visible_counts}."
                    )
        else:
            points = as_tensor("Keypoints", "data", data)
        if points.ndim < 2 or points.shape[-1] != 2:
            raise ValueError(
                f"Keypoints: data must have shape (..., K, 2), got {tuple(points.shape)}. For rows "
                "of (x, y, visibility), pass Keypoints(rows[..., :2], rows[..., 2])."
            )
        self.data = working(points)
        shape = points.shape[:-1]
        if visible is None:
            visible = torch.ones(shape, dtype=torch.bool, device=points.device)
            if present is not None:
                visible &= present.view(*present.shape, *[1] * (len(shape) - 2))
        self.visible = as_tensor("Keypoints", "visible", visible).to(points.device)
        if self.visible.shape != shape:
            raise ValueError(
                f"Keypoints: visible must have shape {tuple(shape)}, a value for each point, got "
                f"{tuple(self.visible.shape)}."
            )
        self.pairs = checked_pairs("Keypoints", "pairs", pairs, range(shape[-1]))

    def _details(self) -> list[str]:
        return [f"pairs={list(self.pairs)}"] if self.pairs else []

    def _step(self, points: _Moving, op: ops.Op, spec: Spec) -> _Moving:
        x, y, visible = points
        if type(op) is ops.ClampPoints:
            return _Moving(clamped(x, spec.width - 1), clamped(y, spec.height - 1), visible)
        if not issubclass(kind_of(op), ops.SpatialOp):
            return points
        points = _in_picture(*forwards(op, spec, x, y), visible, op.after(spec))
        if kind_of(op) is ops.Flip and self.pairs:
            partner_of = partners(self.pairs)
            order = [partner_of.get(index, index) for index in range(x.shape[-1])]
            return _Moving(
                *(picked(values.movedim(-1, 0), order).movedim(0, -1) for values in points)
            )
        return points

    def _follow(self, geometry: Geometry, resample: Resampler) -> Keypoints:
        x, y = self.data.unbind(-1)
        start = _in_picture(x, y, self.visible, geometry.source)
        x, y, visible = walk(start, geometry.source, geometry.ops, self._step)
        data = torch.stack([x, y], -1)
        return self._with(data=data, visible=visible.contiguous())

    @property
    def _point_ndim(self) -> int:
        return self.data.ndim - 1

    _follow_batch = staticmethod(follow_together)

    @classmethod
    def _evened(cls, items: Sequence[Keypoints]) -> Sequence[Keypoints]:
        if len({item.data.ndim for item in items}) > 1:
            return items
        axis = min(items[0].data.ndim - 2, 1)
        if axis == items[0].data.ndim - 2 and items[0].pairs:  # never pad the joints of a skeleton
            return items
        count = max(item.data.shape[axis] for item in items)
        return [item._map(partial(padded, axis=axis, count=count)) for item in items]


def _in_picture(x: torch.Tensor, y: torch.Tensor, visible: torch.Tensor, spec: Spec) -> _Moving:
    return _Moving(x, y, visible.where(inside(x, y, spec), torch.zeros_like(visible)))
