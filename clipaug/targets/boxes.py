"""Bounding boxes for each frame, with whatever else is known of each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.route import Route
from clipaug.targets import box_motion as motion
from clipaug.targets.base import Resampler, Target, picked
from clipaug.targets.box_input import (
    check_field,
    check_numbers,
    for_each_box,
    format_name,
    read_boxes,
)
from clipaug.targets.points import walk, working
from clipaug.targets.ragged import filler, leading, padded
from clipaug.targets.together import follow_together


class Boxes(Target):
    """Boxes: a list with each frame's (n, 4), or a padded (T, N, 4) with `valid`, (T, N).

    `format` is "xyxy", "xywh" or "cxcywh", in pixels, or in shares of the frame if `normalized`.
    Boxes are cut to the picture, unless `clip` is false. Any other keyword, such as `ids=` or
    `labels=`, is a value for each box, given as the boxes are, or once for each of N tracks.

    A box that is dropped keeps its place, and is no longer `valid`. `boxes[t]` and `per_frame`
    give the valid ones. `visible` is the share of each that is in the picture.
    """

    data: torch.Tensor
    _point_rank = 3

    def __init__(
        self,
        data: Any,
        format: str = "xyxy",
        *,
        normalized: bool = False,
        clip: bool = True,
        valid: Any = None,
        **fields: Any,
    ) -> None:
        self.format = format_name("Boxes", format)
        self.normalized, self.clip = bool(normalized), bool(clip)
        boxes, counts = read_boxes(data, self.format)
        self.data = working(boxes)
        self.visible = self.data.new_ones(boxes.shape[:-1])
        self.valid = self.visible > 0 if counts is None else leading(counts, boxes.device)
        if valid is not None:
            self.valid = self.valid & for_each_box(boxes, "valid", valid, counts).bool()
        self._lost = torch.zeros_like(self.valid)
        # Without ids, a padded column is a track, but a place in a frame's list is none.
        self._has_tracks = counts is None or fields.get("ids") is not None
        self.fields: dict[str, torch.Tensor] = {}
        for name, value in fields.items():
            if hasattr(self, name):
                raise ValueError(f"Boxes: {name} is taken. Give that field another name.")
            check_field(name, value)
            if value is not None:
                self.fields[name] = for_each_box(boxes, name, value, counts)
        check_numbers(self.data, self.valid, self.format, normalized)

    def __getattr__(self, name: str) -> torch.Tensor:
        fields: dict[str, torch.Tensor] = vars(self).get("fields", {})
        if name not in fields:
            raise AttributeError(f"Boxes has no {name!r}. Its fields are {list(fields)}.")
        return fields[name]

    def per_frame(self, field: str | None = None) -> Any:
        """A list with each frame's valid boxes, or their `field`. A batch gives a list a clip."""
        return _compact(self.data if field is None else getattr(self, field), self.valid)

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
            raise Refusal(f"its shape {self._shape} has an axis too many for one clip.")
        super()._check(frames)

    def _start(self, route: Route) -> motion.Moving:
        corners = motion.to_corners(self.data, self.format)
        if self.normalized:
            corners = motion.scaled(corners, route.source.width, route.source.height)
        columns = torch.arange(self.valid.shape[1], device=corners.device).expand_as(self.valid)
        tracks = self.fields.get("ids", columns).long()
        whole = torch.ones_like(self.visible)
        start = motion.Moving(corners, corners, whole, self.valid, tracks, self._lost)
        start = motion.in_picture(start, route.source)
        # Boxes that overhang still show what an earlier call cut off them.
        merge = torch.mul if self.clip else torch.minimum
        return start._replace(visible=merge(start.visible, self.visible))

    def _follow(self, route: Route, resample: Resampler) -> Boxes:
        format, normalized, clip = self.format, self.normalized, self.clip
        steps: list[ops.Op] = []
        for op in route.ops:
            if type(op) is ops.BoxFormat:
                format = op.format
                normalized = normalized if op.normalized is None else op.normalized
            elif type(op) is ops.BoxClamping:
                steps += [ops.ClampBoxes()] * clip
                clip = op.mode is not None
            elif type(op) is ops.Sanitize and op.per_track and not self._has_tracks:
                raise Refusal("sanitising per track needs ids= for boxes that come as a list.")
            steps.append(op)
        end = walk(self._start(route), route.source, steps, motion.step)
        corners = end.seen.where(end.valid[..., None], 0) if clip else end.whole
        if normalized:
            height, width = route.output.size
            corners = motion.scaled(corners, 1 / width, 1 / height)
        frames = route.frames
        return self._with(
            data=motion.from_corners(corners, format),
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
            if item.valid.shape[-1] == 0:  # empty lists said nothing of dtypes
                item = item._like(fullest)
            pad = partial(padded, axis=item.valid.ndim - 1, count=count)
            fields = {name: pad(own, value=filler(own)) for name, own in item.fields.items()}
            evened.append(item._map(pad)._with(fields=fields, _has_tracks=has_tracks))
        return evened

    def _like(self, other: Boxes) -> Boxes:
        shape = self.valid.shape
        fields = {
            name: field.new_empty((*shape, *field.shape[len(shape) :]))
            for name, field in other.fields.items()
        }
        data, visible = self.data.to(other.data.dtype), self.visible.to(other.visible.dtype)
        return self._with(data=data, visible=visible, fields=fields)


def _compact(values: torch.Tensor, valid: torch.Tensor) -> Any:
    if valid.ndim == 1:
        return values[valid]
    return [_compact(own, keeps) for own, keeps in zip(values, valid, strict=True)]
