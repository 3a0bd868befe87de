"""What `draw` may return, besides ops and transforms, to steer the drawing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clipaug.plan.ops import Pad
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec


class Drawable:
    """What drawing needs of a transform."""

    # Whether its own numbers come from the batch's key. Its parts keep the clip's.
    _draws_for_batch = False
    _is_random = True

    def draw(self, rng: Rng, spec: Spec) -> Any:
        raise NotImplementedError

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


class AtStreams(NamedTuple):
    """Draw each step as if it stood at the place that comes with it."""

    steps: Sequence[tuple[Drawable, int]]


class Attempts(NamedTuple):
    """Draw `transform` until the spec after it is accepted, or else leave it out."""

    transform: Drawable
    tries: int
    accepts: Callable[[Spec], bool]


class Call(NamedTuple):
    """A barrier. Drawing can only go on once `function` has seen pixels."""

    function: Callable[[Any], Any]
    name: str
    needs_tensor: bool = False
    pixels_only: bool = False


class PadTogether(NamedTuple):
    """A barrier. Drawing can only go on once the size of every clip of the batch is known."""

    multiple: int
    border: Pad  # with no sides yet
    gives_mask: bool
    name: str = "PadBatch"
