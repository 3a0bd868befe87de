"""Reading and checking what `Boxes` is made from."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from enum import Enum
from typing import Any

import torch

from clipaug.targets import box_motion as motion
from clipaug.targets.base import as_tensor
from clipaug.targets.ragged import depth, from_frames

_SPATIAL_FIELDS = re.compile(r"(^|_)(masks|(key)?points|landmarks|b?boxes)$")


def format_name(owner: str, format: Any) -> str:
    name = str(format.value if isinstance(format, Enum) else format).lower()
    if name not in motion.FORMATS:
        raise ValueError(f"{owner}: format must be one of {motion.FORMATS}, got {format!r}.")
    return name


def read_boxes(data: Any, format: str) -> tuple[torch.Tensor, list[int] | None]:
    """(..., N, 4), and how many each frame has if they came as a list."""
    counts = None
    if _is_list_of_frames(data):
        _check_own_formats(data, format)
        boxes, counts = from_frames("Boxes", "data", data)
        if boxes.ndim == 2 and any(counts):
            raise ValueError("Boxes: each frame needs a list of boxes, also for one: [box].")
    else:
        _check_own_formats([data], format)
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
    """And not of boxes."""
    return isinstance(data, list | tuple) and any(
        depth(item) > 1 or _is_empty(item) for item in data
    )


def _is_empty(item: Any) -> bool:
    return depth(item) > 0 and len(item) == 0


def _check_own_formats(frames: Sequence[Any], format: str) -> None:
    """torchvision's boxes say what they are."""
    for frame in frames:
        own = getattr(frame, "format", None)
        if isinstance(own, Enum) and format_name("Boxes", own) != format:
            raise ValueError(f'Boxes: got boxes in {own.value}. Pass format="{own.value.lower()}".')


def check_field(name: str, value: Any) -> None:
    if isinstance(value, bool | str):
        raise TypeError(f"Boxes: there is no option {name}=, and a field has a value a box.")
    if _SPATIAL_FIELDS.search(name):
        raise ValueError(
            f"Boxes: a field never moves, so {name} would be left behind. Put it beside "
            "the boxes as ca.Keypoints, ca.Mask or ca.Boxes, with its rows in the same "
            "order."
        )


def for_each_box(
    boxes: torch.Tensor, name: str, value: Any, counts: list[int] | None
) -> torch.Tensor:
    shape = boxes.shape[:-1]
    if counts is not None:
        if not hasattr(value, "__len__") or len(value) != len(counts):
            raise ValueError(f"Boxes: {name} needs an entry for each of {len(counts)} frames.")
        tensor, own = from_frames("Boxes", name, value, marks_padding=name != "valid")
        for frame, (given, wanted) in enumerate(zip(own, counts, strict=True)):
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


def check_numbers(data: torch.Tensor, valid: torch.Tensor, format: str, normalized: bool) -> None:
    if data.device.type != "cpu":  # looking would stall a GPU
        return
    boxes = data[valid]
    wrong = (motion.from_corners(motion.to_corners(boxes, format), "xywh")[:, 2:] < 0).any(1)
    if 3 * wrong.sum() > len(wrong):  # a stray one is only dropped
        raise ValueError(
            f'Boxes: {boxes[wrong][0].tolist()} has a negative size as "{format}". Pass '
            "the format= that it is in, or mark it with valid=."
        )
    top = float(boxes.detach().max()) if len(boxes) else 0
    if normalized and top > 8:
        raise ValueError(f"Boxes: {top:g} is no share of the frame. Leave out normalized=True.")
    if not normalized and 0 < top < 1:
        warnings.warn(
            "Boxes: all are within one pixel. Do they need normalized=True?", stacklevel=3
        )
