"""What a draw may know of a clip beyond its size: when its frames are shown, and its targets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from clipaug.plan.frames import source_frames
from clipaug.plan.ops import Op, PickFrames
from clipaug.plan.spec import Spec

History = tuple[Op, ...]


class Context(NamedTuple):
    path: tuple[Any, ...] = ()  # the keys that lead to the clip in its sample
    timestamps: Callable[[], np.ndarray | None] | None = None
    targets: Callable[[History], Mapping[Any, Any]] | None = None
    spatial: str | None = None  # the name of a target that has a place in the picture


class SpecInContext(Spec):
    """The spec of a clip that has been through the ops of `history`."""

    __slots__ = ("_context", "_history")
    _context: Context
    _history: History

    def __init__(self, spec: Spec, context: Context, history: History) -> None:
        super().__init__(spec.num_frames, spec.channels, spec.height, spec.width, spec.dtype)
        object.__setattr__(self, "_context", context)
        object.__setattr__(self, "_history", history)

    @property
    def timestamps(self) -> np.ndarray | None:
        times = self._context.timestamps() if self._context.timestamps else None
        if times is None or PickFrames not in map(type, self._history):
            return times
        return times[list(source_frames(len(times), self._history))]

    @property
    def targets(self) -> Mapping[Any, Any]:
        return self._context.targets(self._history) if self._context.targets else {}


def first_frame(spec: Spec) -> Spec:
    """Whose targets are cheaper to look at than those of the whole clip."""
    if not isinstance(spec, SpecInContext):
        return spec
    pick = PickFrames((0,))
    return SpecInContext(pick.after(spec), spec._context, (*spec._history, pick))
