"""torchvision's boxes cannot be marked invalid, so sanitising takes rows out of the sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.engine.attaching import Attached, Lead, about, member_at
from clipaug.engine.samples import Leaf, Unpacked
from clipaug.engine.structures import Path, at, name
from clipaug.plan.errors import InputError
from clipaug.plan.geometry import Geometry
from clipaug.plan.ops import Sanitize
from clipaug.targets.base import tv_tensors

Move = tuple[Attached, Any, Sequence[Geometry]]


def drop_rows(
    unpacked: Unpacked,
    values: dict[Path, Any],
    moves: Sequence[Move],
    leads: Sequence[Lead],
    has_views: bool,
) -> None:
    """Changes `values`: the boxes, their labels, and masks that have a plane for each box."""
    for target, moved, routes in moves:
        steps = [op for route in routes for op in route.ops if type(op) is Sanitize]
        if not steps or not any(part.is_torchvision_boxes for part in target.parts.values()):
            continue
        with about(target.path):
            if has_views or target.is_batch:
                raise InputError(
                    "torchvision's boxes can be sanitised only in one view of one sample. Use "
                    "ca.Boxes, which keep their labels and need lose no row."
                )
            keeps = moved[0].valid
            for path, labels in _labels(unpacked, target, leads, steps[-1].labels_getter):
                if labels.shape[:1] != keeps.shape:
                    raise InputError(
                        f"it has {len(keeps)} boxes, but {name(path)} {tuple(labels.shape)}."
                    )
                values[path] = labels[keeps.to(labels.device)]
            values[target.path] = _rows(values[target.path], keeps, 0)
            object_axis = int(leads[target.leads[0]].rank > 3)
            for other, *_ in moves:
                mask = values[other.path]
                is_beside = other.path[:-1] == target.path[:-1] and isinstance(
                    mask, tv_tensors().Mask
                )
                if is_beside and mask.shape[object_axis:-2] == keeps.shape:
                    values[other.path] = _rows(mask, keeps, object_axis)


def _rows(value: Any, keeps: torch.Tensor, axis: int) -> Any:
    index = keeps.nonzero()[:, 0].to(value.device)
    return tv_tensors().wrap(value.index_select(axis, index), like=value)


def _labels(
    unpacked: Unpacked, boxes: Attached, leads: Sequence[Lead], getter: Any
) -> list[tuple[Path, Any]]:
    if getter is None:
        return []
    (member,) = boxes.parts
    number = member if unpacked.is_list else 0
    others: list[Leaf] = [
        leaf
        for leaf in unpacked.parts[number].others
        if isinstance(leaf.value, torch.Tensor)
        and (unpacked.is_list or member_at(unpacked.sample, leaf.path, leads) == member)
    ]
    if getter == "default":
        beside = [leaf for leaf in others if leaf.path[:-1] == boxes.own_path[:-1]]
        found = [leaf for leaf in beside if "label" in str(leaf.path[-1]).lower()]
        found = [leaf for leaf in found if str(leaf.path[-1]).lower() == "labels"] or found
    else:
        given = getter(at(unpacked.sample, unpacked.path_in_whole(number, ())))
        if given is None:
            return []
        wanted = given if isinstance(given, tuple | list) else [given]
        found = [leaf for leaf in others if any(leaf.value is each for each in wanted)]
    if not found:
        raise InputError(
            'found no labels to drop with its rows. Put a "labels" tensor beside it, or pass '
            "labels_getter=: a function that gives the sample's own tensors, or None."
        )
    return [(unpacked.path_in_whole(number, leaf.path), leaf.value) for leaf in found]
