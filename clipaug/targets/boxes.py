"""Bounding boxes for each frame: their formats, their motion through ops, and `Boxes`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import partial
from typing import Any, Literal, NamedTuple

import torch

from clipaug.backends.torch.geometry import working
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.ops import Op
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import Spec
from clipaug.targets.base import (
    Resampler,
    Target,
    as_tensor,
    depth,
    filler,
    from_frames,
    leading,
    padded,
    picked,
)
from clipaug.targets.points import clamped, follow_together, forwards, kind_of, walk

FORMATS = ("xyxy", "xywh", "cxcywh")
_POINTS_PER_EDGE = 17  # for an elastic warp, which bends edges
_NO_TRACK = torch.iinfo(torch.int64).min
# The ops that cut torchvision's boxes. Any other leaves their overhang as it was given.
_CUTTING_OPS = ops.Crop, ops.Pad, ops.WarpOp, ops.ClampBoxes, ops.Sanitize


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
    if isinstance(op, ops.ProjectiveOp):
        return torch.cat([xs, xs], -1), torch.cat([ys, ys.flip(-1)], -1)
    if not isinstance(op, ops.FieldOp):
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
    return in_picture(boxes, op.after(spec)) if kind_of(op).may_cut else boxes


def _sanitized(boxes: Moving, op: ops.Sanitize) -> Moving:
    sides = _sides(boxes.seen)
    keeps = (sides >= op.min_size).all(-1) & (sides.prod(-1) >= op.min_area)
    boxes = _dropping(boxes, keeps & (boxes.visible >= op.min_visible))
    if not op.per_track:
        return boxes
    return _dropping(boxes, ~torch.isin(boxes.tracks, boxes.tracks.where(boxes.lost, _NO_TRACK)))


def _move_boxes(boxes: Moving, op: Op, spec: Spec) -> Moving:
    """Apply one op to the boxes. `spec` describes the clip before it."""
    if issubclass(kind_of(op), ops.SpatialOp):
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


_SPATIAL_FIELDS = re.compile(r"(^|_)(masks|(key)?points|landmarks|b?boxes)$")


def format_name(owner: str, format: Any) -> str:
    name = str(format.value if isinstance(format, Enum) else format).lower()
    if name not in FORMATS:
        raise ValueError(f"{owner}: format must be one of {FORMATS}, got {format!r}.")
    return name


def _read_boxes(data: Any, format: str) -> tuple[torch.Tensor, list[int] | None]:
    """Return the boxes as (..., N, 4), and each frame's count if they came as a list."""
    counts = None
    if _is_list_of_frames(data):
        _check_declared_formats(data, format)
        boxes, counts = from_frames("Boxes", "data", data)
        if boxes.ndim == 2 and any(counts):
            raise ValueError("Boxes: each frame needs a list of boxes, also for one: [box].")
    else:
        _check_declared_formats([data], format)
        boxes = as_tensor("Boxes", "data", data)
    if boxes.numel() == 0 and boxes.shape[-1] == 0:
        boxes = boxes.new_empty((*boxes.shape, 4))
    if boxes.ndim not in (2, 3, 4) or boxes.shape[-1] != 4:
        raise ValueError(
            "Boxes: data must be a list with each frame's (n, 4), or have shape (T, N, 4), "
            f"got {tuple(boxes.shape)}."
        )
    return boxes, counts


def _is_list_of_frames(data: Any) -> bool:
    """Whether `data` is a list of frames, as opposed to a list of boxes."""
    return isinstance(data, list | tuple) and any(
        depth(item) > 1 or _is_empty(item) for item in data
    )


def _is_empty(item: Any) -> bool:
    return depth(item) > 0 and len(item) == 0


def _check_declared_formats(frames: Sequence[Any], format: str) -> None:
    """Raise if torchvision's boxes carry a format other than `format`."""
    for frame in frames:
        declared = getattr(frame, "format", None)
        if isinstance(declared, Enum) and format_name("Boxes", declared) != format:
            raise ValueError(
                f'Boxes: got boxes in {declared.value}. Pass format="{declared.value.lower()}".'
            )


def _check_field(name: str, value: Any) -> None:
    if isinstance(value, bool | str):
        raise TypeError(f"Boxes: there is no option {name}=, and a field has a value a box.")
    if _SPATIAL_FIELDS.search(name):
        raise ValueError(
            f"Boxes: a field never moves, so {name} would be left behind. Put it beside "
            "the boxes as ca.Keypoints, ca.Mask or ca.Boxes, with its rows in the same "
            "order."
        )


def _read_field(
    boxes: torch.Tensor, name: str, value: Any, counts: list[int] | None
) -> torch.Tensor:
    """Convert a field to a tensor with a value for each box, padded as `boxes` is."""
    shape = boxes.shape[:-1]
    if counts is not None:
        if not hasattr(value, "__len__") or len(value) != len(counts):
            raise ValueError(f"Boxes: {name} needs an entry for each of {len(counts)} frames.")
        tensor, field_counts = from_frames("Boxes", name, value, marks_padding=name != "valid")
        for frame, (given, wanted) in enumerate(zip(field_counts, counts, strict=True)):
            if given != wanted:
                raise ValueError(f"Boxes: frame {frame} has {wanted} boxes but {given} {name}.")
        if not any(counts) and name in ("ids", "labels"):
            tensor = tensor.long()  # an empty list says nothing of its dtype
    else:
        tensor = as_tensor("Boxes", name, value)
        if tensor.shape == shape[-1:]:
            tensor = tensor.expand(shape).contiguous()
        if tensor.shape[: len(shape)] != shape:
            raise ValueError(
                f"Boxes: {name} must have a value for each box, {tuple(shape)}, or for each "
                f"track, {tuple(shape[-1:])}, got {tuple(tensor.shape)}."
            )
    return tensor.to(boxes.device, non_blocking=boxes.is_cuda)


def _check_coordinates(
    data: torch.Tensor, valid: torch.Tensor, format: str, normalized: bool
) -> None:
    """Catch boxes that seem to be in another format or unit than the one given."""
    if data.device.type != "cpu":  # reading the values would stall a GPU
        return
    boxes = data[valid]
    wrong = (from_corners(to_corners(boxes, format), "xywh")[:, 2:] < 0).any(1)
    if 3 * wrong.sum() > len(wrong):  # a few bad boxes are just dropped later
        raise ValueError(
            f'Boxes: {boxes[wrong][0].tolist()} has a negative size as "{format}". Pass '
            "the format= that it is in, or mark it with valid=."
        )
    largest = float(boxes.detach().max()) if len(boxes) else 0
    if normalized and largest > 8:
        raise ValueError(f"Boxes: {largest:g} is no share of the frame. Leave out normalized=True.")
    if not normalized and 0 < largest < 1:
        warnings.warn(
            "Boxes: all are within one pixel. Do they need normalized=True?", stacklevel=3
        )


class Boxes(Target):
    """Bounding boxes for each frame of a clip, which move with the picture.

    Put them in a sample beside the clip, and they come out as new `Boxes`. They are stored padded,
    with N rows on every frame. A box that leaves the picture, or that a step drops, keeps its row
    and is marked as not valid. After a warp, a box is the upright one around its warped outline.

    The boxes of a batch move together under crops, flips, resizes and pads, if its clips have the
    same number of rows. Otherwise they move clip by clip, which takes many small launches on a GPU,
    so leave them on the CPU until after the pipeline.

    `boxes[t]` gives the valid boxes of frame `t`, with shape (n, 4), which is (0, 4) if there are
    none. A slice of frames gives `Boxes`, and so does `boxes[b]` for one clip of a batch.

    Args:
        data: A list with each frame's boxes as (n, 4), where n may differ or be 0, or a tensor or
            array of shape (T, N, 4). One object on each frame is (T, 1, 4). A batch is
            (B, T, N, 4), and an image's boxes are (N, 4). Beside a clip, (N, 4) holds for all
            frames, and so cannot follow geometry inside `PerFrame` or `Drift`.
        format: What the four numbers are: "xyxy" for the top left and bottom right corners, "xywh"
            for the top left corner and the size, or "cxcywh" for the centre and the size. Pixel
            `i` covers `[i, i + 1)`, so a box around a whole frame has the corners (0, 0), (W, H).
        normalized: Whether the numbers are shares of the frame's width and height, not pixels.
            The result's are shares of the output frame, padding included.
        clip: Whether to cut boxes to the picture, as they enter a pipeline and after each step.
            A box that is not valid is then all zeros. If false, boxes keep their overhang, and
            one that is wholly outside is not valid but keeps its numbers.
        valid: Which rows are real boxes, as booleans of shape (T, N) or (N,), or as a list for
            each frame if `data` is one. By default, all that are given.
        **fields: Numbers that go with each box, such as `ids=`, `labels=` or `scores=`. Give each
            as a list for each frame if `data` is one, and otherwise as (T, N, ...), or as (N,) if
            each column is one object throughout. Each becomes an attribute, padded as `data` is:
            with -1 for signed integers, and otherwise with 0. Fields follow their boxes through
            time, but their values never change, so masks and points cannot be fields.

    Attributes:
        data: All rows, valid or not, as floats of shape (T, N, 4).
        valid: Booleans of shape (T, N), false for padding and for boxes that are gone.
        visible: The share of each box's area that is still in the picture, of shape (T, N).
        fields: The padded fields, by name.
        format: The format that `data` is in.
        normalized: Whether `data` is in shares of the frame.
        clip: Whether boxes are cut to the picture.

    Raises:
        ValueError: If a shape does not fit, or the numbers look to be in another format or unit:
            over a third of the boxes have a negative size, or normalised ones go past 8. Numbers
            on a GPU are not checked.

    Example:
        >>> clip = torch.zeros(2, 3, 90, 160)
        >>> frames = [[[10, 10, 50, 60], [100, 20, 140, 80]], [[12, 10, 52, 60]]]
        >>> boxes = ca.Boxes(frames, ids=[[7, 9], [7]])
        >>> _, boxes = ca.Crop(top=0, left=80, height=90, width=80)(clip, boxes)
        >>> boxes[0]
        tensor([[20., 20., 60., 80.]])
        >>> boxes.valid.tolist()
        [[False, True], [False, False]]
        >>> boxes.ids.tolist()
        [[7, 9], [7, -1]]
    """

    data: torch.Tensor
    _point_ndim = 3
    _is_cut_on_entry = True  # if not, `clip` takes effect at the first of `_CUTTING_OPS`

    def __init__(
        self,
        data: Any,
        format: Literal["xyxy", "xywh", "cxcywh"] | Enum = "xyxy",
        *,
        normalized: bool = False,
        clip: bool = True,
        valid: Any = None,
        **fields: Any,
    ) -> None:
        self.format = format_name("Boxes", format)
        self.normalized, self.clip = bool(normalized), bool(clip)
        boxes, counts = _read_boxes(data, self.format)
        self.data = working(boxes)
        self.visible = self.data.new_ones(boxes.shape[:-1])
        self.valid = self.visible > 0 if counts is None else leading(counts, boxes.device)
        if valid is not None:
            self.valid = self.valid & _read_field(boxes, "valid", valid, counts).bool()
        self._lost = torch.zeros_like(self.valid)
        # Without ids, a column of a padded tensor is a track, but an index in a list is not.
        self._has_tracks = counts is None or fields.get("ids") is not None
        self.fields: dict[str, torch.Tensor] = {}
        for name, value in fields.items():
            if hasattr(self, name):
                raise ValueError(f"Boxes: {name} is taken. Give that field another name.")
            _check_field(name, value)
            if value is not None:
                self.fields[name] = _read_field(boxes, name, value, counts)
        _check_coordinates(self.data, self.valid, self.format, normalized)

    def __getattr__(self, name: str) -> torch.Tensor:
        fields: dict[str, torch.Tensor] = vars(self).get("fields", {})
        if name not in fields:
            raise AttributeError(f"Boxes has no {name!r}. Its fields are {list(fields)}.")
        return fields[name]

    def per_frame(self, field: str | None = None) -> Any:
        """List the valid boxes of each frame, without the padding.

        Args:
            field: The name of a field, such as "ids", to list in place of the coordinates.

        Returns:
            A list with a tensor for each frame. Its shape is (n, 4) for the n valid boxes, or
            (n, ...) for a field. A batch gives such a list for each clip. Boxes with no time axis
            give one tensor.

        Example:
            >>> boxes = ca.Boxes([[[10, 10, 50, 60]], []], labels=[[3], []])
            >>> [labels.tolist() for labels in boxes.per_frame("labels")]
            [[3], []]
        """
        return _valid_rows(self.data if field is None else getattr(self, field), self.valid)

    def __len__(self) -> int:
        return len(self.data) if self.data.ndim > 2 else len(self.per_frame())

    def __getitem__(self, index: int | slice) -> Any:
        """The valid boxes of a frame. One clip of a batch, or a slice of frames, gives `Boxes`."""
        if isinstance(index, str):
            raise TypeError(f"Boxes: a field is boxes.{index}, or boxes.per_frame({index!r}).")
        if self.data.ndim == 2:
            return self.per_frame()[index]
        if self.data.ndim == 3 and self.valid[index].ndim == 1:
            return self.data[index][self.valid[index]]
        return self._map(lambda tensor: tensor[index])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def _details(self) -> list[str]:
        unit = ["normalized=True"] * self.normalized + ["clip=False"] * (not self.clip)
        return [f"format={self.format!r}", *unit, f"fields={list(self.fields)}"]

    def _check(self, frames: int) -> None:
        if self.data.ndim != 3:
            raise InputError(f"its shape {self._shape} has an axis too many for one clip.")
        super()._check(frames)

    def _start(self, geometry: Geometry) -> Moving:
        corners = to_corners(self.data, self.format)
        if self.normalized:
            corners = scaled(corners, geometry.source.width, geometry.source.height)
        columns = torch.arange(self.valid.shape[1], device=corners.device).expand_as(self.valid)
        tracks = self.fields.get("ids", columns).long()
        whole = torch.ones_like(self.visible)
        start = Moving(corners, corners, whole, self.valid, tracks, self._lost)
        start = in_picture(start, geometry.source)
        # Unclipped boxes still have the part that an earlier call cut off, so a product would
        # count that loss twice.
        merge = torch.mul if self.clip else torch.minimum
        return start._replace(visible=merge(start.visible, self.visible))

    def _follow(self, geometry: Geometry, resample: Resampler) -> Boxes:
        format, normalized, clip = self.format, self.normalized, self.clip
        is_cut = clip and self._is_cut_on_entry
        steps: list[ops.Op] = []
        for op in geometry.ops:
            is_cut |= clip and isinstance(op, _CUTTING_OPS)
            if type(op) is ops.BoxFormat:
                format = op.format
                normalized = normalized if op.normalized is None else op.normalized
            elif type(op) is ops.BoxClamping:
                steps += [ops.ClampBoxes()] * is_cut
                clip = op.mode is not None
                is_cut = clip and self._is_cut_on_entry
            elif type(op) is ops.Sanitize and op.per_track and not self._has_tracks:
                raise InputError("sanitising per track needs ids= for boxes that come as a list.")
            steps.append(op)
        end = walk(self._start(geometry), geometry.source, steps, _move_boxes)
        corners = end.seen.where(end.valid[..., None], 0) if is_cut else end.whole
        if normalized:
            height, width = geometry.output.size
            corners = scaled(corners, 1 / width, 1 / height)
        frames = geometry.frames
        return self._with(
            data=from_corners(corners, format),
            valid=end.valid,
            visible=end.visible,
            _lost=end.lost,
            fields={name: picked(field, frames) for name, field in self.fields.items()},
            format=format,
            normalized=normalized,
            clip=clip,
        )

    _follow_batch = staticmethod(follow_together)

    @classmethod
    def _evened(cls, items: Sequence[Boxes]) -> Sequence[Boxes]:
        count, evened = max(item.valid.shape[-1] for item in items), []
        has_tracks = all(item._has_tracks for item in items)
        fullest = max(items, key=lambda item: item.valid.shape[-1])
        for item in items:
            if item.valid.shape[-1] == 0:  # an empty list has no dtypes, so borrow them
                item = item._like(fullest)
            pad = partial(padded, axis=item.valid.ndim - 1, count=count)
            fields = {name: pad(field, value=filler(field)) for name, field in item.fields.items()}
            evened.append(item._map(pad)._with(fields=fields, _has_tracks=has_tracks))
        return evened

    def _like(self, other: Boxes) -> Boxes:
        """Give a target with no boxes the dtypes and fields of `other`."""
        shape = self.valid.shape
        fields = {
            name: field.new_empty((*shape, *field.shape[len(shape) :]))
            for name, field in other.fields.items()
        }
        data, visible = self.data.to(other.data.dtype), self.visible.to(other.visible.dtype)
        return self._with(data=data, visible=visible, fields=fields)


def _valid_rows(values: torch.Tensor, valid: torch.Tensor) -> Any:
    if valid.ndim == 1:
        return values[valid]
    return [_valid_rows(rows, keeps) for rows, keeps in zip(values, valid, strict=True)]
