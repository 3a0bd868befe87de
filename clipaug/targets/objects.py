"""Which objects a clip's targets show on each frame. Looking stalls a GPU."""

from __future__ import annotations

from typing import Any

import torch

from clipaug.plan.spec import Spec
from clipaug.targets.boxes import Boxes
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Mask
from clipaug.targets.scene import targets_of

# For each target's key, each frame's objects.
Objects = dict[Any, list[set[Any]]]


def objects_in(spec: Spec) -> Objects:
    return {key: _objects(own) for key, own in targets_of(spec, Boxes, Keypoints, Mask).items()}


def _objects(target: Boxes | Keypoints | Mask) -> list[set[Any]]:
    if isinstance(target, Boxes):
        present = target.valid
    elif isinstance(target, Keypoints):
        present = target.visible != 0
        present = present.any(-1) if present.ndim == 3 else present
    elif target.data.ndim == 4:
        present = ((target.data != 0) & (target.data != target.fill)).flatten(2).any(-1)
    else:
        return [_ids(frame) - {0, target.fill} for frame in target.data]
    return [
        {index for index, is_there in enumerate(frame) if is_there} for frame in present.tolist()
    ]


def _ids(frame: torch.Tensor) -> set[Any]:
    # Masks are made of long runs, so this leaves little to sort.
    return set(frame.flatten().unique_consecutive().unique().tolist())
