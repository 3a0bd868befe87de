"""A clip's targets as a transform's `draw` sees them, and the objects on each frame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from clipaug.plan.ops import BoxFormat, Op
from clipaug.plan.plan import Geometry
from clipaug.plan.spec import Spec
from clipaug.targets.base import Resampler, Target
from clipaug.targets.boxes import Boxes
from clipaug.targets.foreign import WrappedTarget
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Mask

# For each target's key, the set of objects on each frame.
Objects = dict[Any, list[set[Any]]]


class Scene(Mapping[Any, Target]):
    """A clip's targets after the ops in `history`. A target is moved only when it is read.

    Every target has a time axis, and boxes are xyxy in pixels.
    """

    def __init__(
        self,
        parts: Mapping[Any, WrappedTarget],
        source: Spec,
        ndim: int,
        resample: Resampler,
        history: Sequence[Op],
    ) -> None:
        self._parts, self._source, self._ndim = parts, source, ndim
        self._resample, self._history = resample, history

    def __getitem__(self, key: Any) -> Target:
        target, still, _ = self._parts[key].timed(Geometry(self._source, ()), self._ndim)
        frames = self._source.num_frames
        if still.source.num_frames != frames:
            target = target._map(lambda tensor: tensor.expand(frames, *tensor.shape[1:]))
        if isinstance(target, Boxes):  # a draw sees torchvision's boxes as it sees ours
            target = target._with(_is_cut_on_entry=True)
        geometry = Geometry.of(self._source, (*self._history, BoxFormat("xyxy", False)))
        return target._follow(geometry, self._resample)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


def targets_of(spec: Spec, *kinds: type[Target]) -> dict[Any, Any]:
    """Return the moved targets of these kinds, without paying to move the others."""
    scene = spec.targets
    if not isinstance(scene, Scene):
        return {}
    return {key: scene[key] for key, part in scene._parts.items() if isinstance(part.target, kinds)}


def objects_in(spec: Spec) -> Objects:
    return {
        key: _objects(target) for key, target in targets_of(spec, Boxes, Keypoints, Mask).items()
    }


def _objects(target: Boxes | Keypoints | Mask) -> list[set[Any]]:
    if isinstance(target, Boxes):
        present = target.valid
    elif isinstance(target, Keypoints):
        present = target.visible != 0
        if present.ndim == 3:
            present = present.any(-1)
        else:  # a flip swaps the points of a pair, so only their number tells of a loss
            for pair in map(list, target.pairs):
                present[:, pair] = present[:, pair].sort(descending=True).values
    elif target.data.ndim == 4:
        present = ((target.data != 0) & (target.data != target.fill)).flatten(2).any(-1)
    else:
        return [_ids(frame) - {0, target.fill} for frame in target.data]
    return [
        {index for index, is_there in enumerate(frame) if is_there} for frame in present.tolist()
    ]


def _ids(frame: torch.Tensor) -> set[Any]:
    # Masks are made of long runs, so collapsing those first leaves little to sort.
    return set(frame.flatten().unique_consecutive().unique().tolist())
