"""What a transform's `draw` is shown of a clip, and the markers that it may return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clipaug.plan.ops import Op, Pad, PickFrames, source_frames
from clipaug.plan.random import BatchRng, Rng
from clipaug.plan.spec import Spec


class BatchDraw(NamedTuple):
    """What one step has drawn for several clips."""

    ops: Sequence[tuple[Op, ...]]  # for each clip. They have been checked against its spec.
    spec: Spec  # of every clip, after them


class Drawable:
    """What drawing needs of a transform."""

    # Whether its numbers come from the batch's key. The steps that it returns keep the clip's.
    _draws_for_batch = False
    _is_random = True
    _is_called = False  # whether it runs as a callable inside a pipeline, and is not drawn
    _if_unlike = ""  # its own advice for a batch whose clips end in different shapes

    def draw(self, rng: Rng, spec: Spec) -> Any:
        raise NotImplementedError

    def _draw_batch(self, rng: BatchRng, spec: Spec) -> BatchDraw | None:
        """What `draw` gives for each of several clips of one spec, worked out in arrays.

        It is optional, and only saves time. None means that `draw` is to be used after all.
        """
        return None

    def _has_users_draw(self) -> bool:
        """Whether drawing it may run code from outside clipaug."""
        return True

    def _may_break_graph(self) -> bool:
        """Whether some draw of it may hold a callable."""
        return True

    def _sequence(self) -> Sequence[Any] | None:
        """Its steps, if it is a plain sequence: every `draw` returns those and nothing else."""
        return None

    def _adopt(self, step: Any) -> Drawable:
        """A transform that stands for a foreign step returned by `draw`."""
        raise NotImplementedError


class ForBatch(NamedTuple):
    """Draw `transform` from the batch's key."""

    transform: Drawable


class ForFrames(NamedTuple):
    """Draw `transform` anew for each frame."""

    transform: Drawable


class ForEnds(NamedTuple):
    """Draw `transform` for the first and last frame, and move between."""

    transform: Drawable


class ForViews(NamedTuple):
    """Each branch starts a view. Later steps draw alike for all views."""

    branches: Sequence[Any]


class ForKeys(NamedTuple):
    """Draw `transform` only for the clips of a sample that lie under one of `keys`."""

    keys: Sequence[Any]
    transform: Drawable


class ForCamera(NamedTuple):
    """Draw `transform` from a stream that differs between the clips of a sample."""

    transform: Drawable


class AtStreams(NamedTuple):
    """Draw each step from the stream id that comes with it."""

    steps: Sequence[tuple[Drawable, int]]


class Attempts(NamedTuple):
    """Draw `transform` until the spec after it is accepted, or else leave it out."""

    transform: Drawable
    tries: int
    accepts: Callable[[Spec], bool]


class Callback(NamedTuple):
    """A graph break. Drawing can go on only once `function` has seen pixels."""

    function: Callable[..., Any]
    name: str
    needs_tensor: bool = False
    pixels_only: bool = False
    # What the clips of one call have in common, and this clip's seed. The function then takes
    # (B, T, C, H, W), the seeds and whether there are targets to move, and gives a `Called`.
    on_batch: tuple[Any, int] | None = None
    gives_moves: bool = False
    # How a user says that it moves nothing.
    if_still: str = "ca.Lambda(..., pixels_only=True)"


class Called(NamedTuple):
    clips: Any  # a batch, or a list of clips
    moves: Sequence[Sequence[Op]] = ()  # for each clip, ops that move points as the function did


class PadTogether(NamedTuple):
    """A graph break. Drawing can go on only once the size of every clip of the batch is known."""

    multiple: int
    border: Pad | None  # with no sides yet. None pads in time.
    gives_mask: bool
    name: str = "PadBatch"


History = tuple[Op, ...]


class Context(NamedTuple):
    """What a draw may know of a clip beyond its size."""

    path: tuple[Any, ...] = ()  # the keys that lead to the clip in its sample
    timestamps: Callable[[], np.ndarray | None] | None = None
    targets: Callable[[History], Mapping[Any, Any]] | None = None
    spatial: str | None = None  # the name of what has to know how the picture moves
    camera: int = 0  # a digest of where the clip lies in its sample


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
    """The spec of the first frame alone, whose targets are cheaper to move than the clip's."""
    if not isinstance(spec, SpecInContext):
        return spec
    pick = PickFrames((0,))
    return SpecInContext(pick.after(spec), spec._context, (*spec._history, pick))
