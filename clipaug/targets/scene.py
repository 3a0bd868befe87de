"""A clip's targets as a draw sees them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from clipaug.plan.ops import BoxFormat, Op
from clipaug.plan.route import Route
from clipaug.plan.spec import Spec
from clipaug.targets.base import Resampler, Target
from clipaug.targets.foreign import Held


class Scene(Mapping[Any, Target]):
    """Each has a time axis, and boxes are corners in pixels. One is moved when it is read."""

    def __init__(
        self,
        parts: Mapping[Any, Held],
        source: Spec,
        rank: int,
        resample: Resampler,
        history: Sequence[Op],
    ) -> None:
        self._parts, self._source, self._rank = parts, source, rank
        self._resample, self._history = resample, history

    def __getitem__(self, key: Any) -> Target:
        target, still, _ = self._parts[key].timed(Route(self._source, ()), self._rank)
        frames = self._source.num_frames
        if still.source.num_frames != frames:
            target = target._map(lambda tensor: tensor.expand(frames, *tensor.shape[1:]))
        route = Route.of(self._source, (*self._history, BoxFormat("xyxy", False)))
        return target._follow(route, self._resample)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


def targets_of(spec: Spec, *kinds: type[Target]) -> dict[Any, Any]:
    """Those of these kinds. The others are not moved."""
    scene = spec.targets
    if not isinstance(scene, Scene):
        return {}
    return {key: scene[key] for key, part in scene._parts.items() if isinstance(part.target, kinds)}
