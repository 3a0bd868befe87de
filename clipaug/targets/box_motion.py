"""Moving boxes, as xyxy corners in pixels, through ops."""

from __future__ import annotations

from typing import NamedTuple

import torch

from clipaug.plan import ops
from clipaug.plan.ops import Op
from clipaug.plan.spec import Spec
from clipaug.targets.points import clamped, forwards, kind_of

FORMATS = ("xyxy", "xywh", "cxcywh")
_POINTS_PER_EDGE = 17  # for an elastic warp, which bends edges
_NO_TRACK = torch.iinfo(torch.int64).min


def to_corners(boxes: torch.Tensor, format: str) -> torch.Tensor:
    if format == "xyxy":
        return boxes
    position, size = boxes[..., :2], boxes[..., 2:]
    corner = position if format == "xywh" else position - size / 2
    return torch.cat([corner, corner + size], -1)


def from_corners(boxes: torch.Tensor, format: str) -> torch.Tensor:
    if format == "xyxy":
        return boxes
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([low if format == "xywh" else (low + high) / 2, high - low], -1)


def scaled(boxes: torch.Tensor, by_x: float, by_y: float) -> torch.Tensor:
    return _interleaved(boxes[..., 0::2] * by_x, boxes[..., 1::2] * by_y)


def _interleaved(xs: torch.Tensor, ys: torch.Tensor) -> torch.Tensor:
    return torch.stack([xs, ys], -1).flatten(-2)


def _sides(boxes: torch.Tensor) -> torch.Tensor:
    return boxes[..., 2:] - boxes[..., :2]


class Moving(NamedTuple):
    """The state of a clip's boxes between two ops."""

    whole: torch.Tensor  # (T, N, 4): the boxes, never cut to the picture
    seen: torch.Tensor  # the part of each that has stayed in the picture through every op
    visible: torch.Tensor  # (T, N): that part's share of the area
    valid: torch.Tensor
    tracks: torch.Tensor
    lost: torch.Tensor  # true for boxes that were given as valid and have been dropped


def _dropping(boxes: Moving, keeps: torch.Tensor) -> Moving:
    return boxes._replace(valid=boxes.valid & keeps, lost=boxes.lost | (boxes.valid & ~keeps))


def in_picture(boxes: Moving, spec: Spec) -> Moving:
    """Cut the boxes to a picture of `spec`, and drop those with nothing left."""
    before = boxes.seen
    seen = _interleaved(
        clamped(before[..., 0::2], spec.width), clamped(before[..., 1::2], spec.height)
    )
    sides = _sides(seen)
    has_area = (sides > 0).all(-1)
    share = torch.where(has_area, sides.prod(-1) / _sides(before).prod(-1), 0)
    return _dropping(boxes._replace(seen=seen, visible=boxes.visible * share), has_area)


def _outline(boxes: torch.Tensor, op: Op) -> tuple[torch.Tensor, torch.Tensor]:
    """Points on each box's outline, enough to bound the box after `op`."""
    xs, ys = boxes[..., 0::2], boxes[..., 1::2]
    if isinstance(op, ops.Affine | ops.Perspective):
        return torch.cat([xs, xs], -1), torch.cat([ys, ys.flip(-1)], -1)
    if not isinstance(op, ops.Elastic):
        return xs, ys
    along = torch.linspace(0, 1, _POINTS_PER_EDGE, dtype=boxes.dtype, device=boxes.device)
    (x_run, *x_ends), (y_run, *y_ends) = (
        [ends[..., :1].lerp(ends[..., 1:], share) for share in (along, along * 0, along * 0 + 1)]
        for ends in (xs, ys)
    )
    return torch.cat([x_run, x_run, *x_ends], -1), torch.cat([*y_ends, y_run, y_run], -1)


def _moved(boxes: Moving, op: Op, spec: Spec) -> Moving:
    x, y = forwards(op, spec, *_outline(torch.stack([boxes.whole, boxes.seen]), op))
    whole, seen = torch.stack([x.amin(-1), y.amin(-1), x.amax(-1), y.amax(-1)], -1)
    boxes = boxes._replace(whole=whole, seen=seen)
    keeps_all = kind_of(op) in (ops.Flip, ops.Pad)
    return boxes if keeps_all else in_picture(boxes, op.after(spec))


def _sanitized(boxes: Moving, op: ops.Sanitize) -> Moving:
    sides = _sides(boxes.seen)
    keeps = (sides >= op.min_size).all(-1) & (sides.prod(-1) >= op.min_area)
    boxes = _dropping(boxes, keeps & (boxes.visible >= op.min_visible))
    if not op.per_track:
        return boxes
    return _dropping(boxes, ~torch.isin(boxes.tracks, boxes.tracks.where(boxes.lost, _NO_TRACK)))


def step(boxes: Moving, op: Op, spec: Spec) -> Moving:
    """Apply one op to the boxes. `spec` describes the clip before it."""
    if kind_of(op) in ops.GEOMETRY:
        return _moved(boxes, op, spec)
    if type(op) is ops.Sanitize:
        return _sanitized(boxes, op)
    if type(op) is ops.KeepCentred:
        x, y = from_corners(boxes.seen, "cxcywh")[..., :2].unbind(-1)
        across, down = (
            (x > op.left) & (x < op.left + op.width),
            (y > op.top) & (y < op.top + op.height),
        )
        return _dropping(boxes, across & down)
    return boxes._replace(whole=boxes.seen) if type(op) is ops.ClampBoxes else boxes
