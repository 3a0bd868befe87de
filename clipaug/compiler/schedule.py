"""A schedule: the steps of a call in order, as plain data over numbered buffers.

A buffer holds one clip. The first buffers are the caller's clips, and steps fill the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch

from clipaug.backends.launch import Launch
from clipaug.compiler.selection import Choice
from clipaug.plan.ops import Blend, MaskOp, Op
from clipaug.plan.spec import ClipFormat, Spec
from clipaug.plan.stage import Region


class Request(NamedTuple):
    """Ops that are to be run on a buffer."""

    source: int
    ops: Sequence[Op]
    partner: int | None = None  # the buffer that a first op mixes it with


class Decode(NamedTuple):
    """Decode a region of some frames of a lazy clip."""

    source: int
    frames: Sequence[int]  # ascending
    region: Region
    target: int
    # If the clip is decoded in parts, the frames of them all. They share one pass of its decoder.
    stream: tuple[int, ...]

    @property
    def reads(self) -> Iterable[int]:
        return (self.source,)


class Run(NamedTuple):
    """Run a launch on a backend. With a `format` it gives a result, and without, fills buffers."""

    launch: Launch
    choice: Choice
    format: ClipFormat | None
    target: int  # the buffer of its first clip
    # Where the launch comes from, for `profile`.
    requests: Sequence[Request]
    blend: Op | None  # the op that joins it with other launches, if one does

    @property
    def reads(self) -> Iterable[int]:
        return [n for job in self.launch.jobs for n in (job.source, job.partner) if n is not None]


class Accumulate(NamedTuple):
    """Add a part of a blend to its total, and round that to the target's dtype."""

    total: int
    part: int
    target: int
    blend: Blend

    @property
    def reads(self) -> Iterable[int]:
        return self.total, self.part


class Combine(NamedTuple):
    """Make each value of a buffer from the values at its place in others."""

    function: Callable[..., torch.Tensor]
    reads: Sequence[int]
    target: int
    blend: Op


class Gather(NamedTuple):
    """Copy frames of a buffer into one that several such steps fill.

    Keeping the many small buffers instead would stop malloc from reusing the large ones between.
    """

    source: int
    frames: Sequence[tuple[int, int]]  # (of the source, of the target)
    target: int

    @property
    def reads(self) -> Iterable[int]:
        return (self.source,)


class MakeMask(NamedTuple):
    """Give a boolean mask as a result."""

    ops: Sequence[MaskOp]  # one for each clip
    device: torch.device
    ndim: int  # of the clips
    format: ClipFormat

    @property
    def reads(self) -> Iterable[int]:
        return ()


class JoinPatches(NamedTuple):
    """Give the last results, each (clips, rows, values), the shape that the caller gets."""

    parts: int
    grids: Sequence[tuple[int, int, int]]  # of each clip, if they are packed
    ndim: int  # of the clips

    @property
    def reads(self) -> Iterable[int]:
        return ()


class Warn(NamedTuple):
    """Warn that colour steps will clamp a float clip that is not in 0..1."""

    problem: str
    source: int | None = None  # if given, only if this buffer is seen to go well past 1

    @property
    def reads(self) -> Iterable[int]:
        return () if self.source is None else (self.source,)


Step = Decode | Run | Accumulate | Combine | Gather | JoinPatches | MakeMask | Warn


class Schedule(NamedTuple):
    steps: list[Step]
    specs: list[Spec]  # of each buffer
    gives_tuple: (
        bool  # whether the caller gets all results, as with views or masks, or the only one
    )
    backend: str  # that the caller has asked for
