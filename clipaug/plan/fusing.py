"""Grouping ops into stages, each one pass over memory, and cutting each to what is needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from clipaug.plan import program as programs
from clipaug.plan.axis import Axis, Border, Filter
from clipaug.plan.ops import Cast, Crop, EachFrame, Flip, Normalize, Op, Pad, Resize, ops_of_frame
from clipaug.plan.program import Program
from clipaug.plan.spec import Spec

_FILTERS = {
    ("nearest", False): Filter.NEAREST,
    ("nearest-exact", False): Filter.NEAREST_EXACT,
    ("bilinear", False): Filter.BILINEAR,
    ("bicubic", False): Filter.BICUBIC,
    ("bilinear", True): Filter.BILINEAR_ANTIALIASED,
    ("bicubic", True): Filter.BICUBIC_ANTIALIASED,
}
_NO_FILTER, _NO_BORDER = Filter.NONE, Border.NONE


class Region(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


class Stage(NamedTuple):
    """Resample along both axes, round to `source_dtype`, run `program`, store as `dtype`."""

    y: Axis
    x: Axis
    filter: Filter
    border: Border
    program: Program
    channels: int
    source_dtype: torch.dtype
    dtype: torch.dtype

    @property
    def region(self) -> Region:
        """The part of the source that may be read."""
        return Region(
            *self.y.source_span(self.filter, self.border),
            *self.x.source_span(self.filter, self.border),
        )

    @property
    def wide(self) -> bool:
        """Whether it computes in float64."""
        return torch.float64 in (self.source_dtype, self.dtype)

    def reading(self, region: Region) -> Stage:
        """The same stage over a source that holds only `region`."""
        return self._replace(y=self.y.shift(region.top), x=self.x.shift(region.left))

    def trimmed(self) -> Stage:
        return self._replace(
            y=self.y.trimmed(self.filter, self.border), x=self.x.trimmed(self.filter, self.border)
        )


class Track(NamedTuple):
    """Source frames that go through the same stages, and land from output frame `first` on."""

    frames: range
    first: int
    stages: list[Stage]


def fuse(source: Spec, ops: Sequence[Op]) -> list[Track]:
    if EachFrame not in map(type, ops):
        return [Track(range(source.num_frames), 0, _stages(source, ops))]
    return [
        Track(range(frame, frame + 1), frame, _stages(source, ops_of_frame(ops, frame)))
        for frame in range(source.num_frames)
    ]


def _stages(source: Spec, ops: Sequence[Op]) -> list[Stage]:
    grouping = _Grouping(source)
    for op in ops:
        grouping.add(op)
    grouping.close()
    stages = grouping.stages
    for index in range(len(stages) - 1, 0, -1):
        needed, earlier = stages[index].region, stages[index - 1]
        stages[index] = stages[index].reading(needed)
        stages[index - 1] = earlier._replace(
            y=earlier.y.crop(needed.top, needed.bottom - needed.top),
            x=earlier.x.crop(needed.left, needed.right - needed.left),
        )
    return stages


class _Grouping:
    """Adds ops to the open stage for as long as that cannot change the picture."""

    def __init__(self, source: Spec) -> None:
        self.stages: list[Stage] = []
        self.channels = source.channels
        self.dtype = source.dtype
        self._open(source.height, source.width)

    def _open(self, height: int, width: int) -> None:
        self.y, self.x = Axis.whole(height), Axis.whole(width)
        self.filter, self.border = _NO_FILTER, _NO_BORDER
        self.program: Program = ()
        self.source_dtype = self.dtype

    def close(self) -> None:
        program = self.program
        # A last rounding to the stored dtype is what the store does anyway.
        if program[-1:] == programs.rounding(self.dtype):
            program = program[:-1]
        self.stages.append(
            Stage(
                self.y,
                self.x,
                self.filter,
                self.border,
                program,
                self.channels,
                self.source_dtype,
                self.dtype,
            )
        )

    def _restart(self) -> None:
        self.close()
        self._open(self.y.size, self.x.size)

    def add(self, op: Op) -> None:
        if type(op) is Crop:
            self.y, self.x = self.y.crop(op.top, op.height), self.x.crop(op.left, op.width)
        elif type(op) is Resize:
            self._resize(op)
        elif type(op) is Flip:
            self.y, self.x = (self.y, self.x.flip()) if op.horizontal else (self.y.flip(), self.x)
        elif type(op) is Cast:
            self._cast(op)
        elif type(op) is Normalize:
            self._leave_float64()
            self.program += programs.normalizing(op.mean, op.std, self.dtype, self.channels)
        elif type(op) is Pad:
            self._pad(op)

    def _computes(self) -> bool:
        return bool(self.program) or self.dtype is not self.source_dtype

    def _resize(self, op: Resize) -> None:
        if op.height == self.y.size and op.width == self.x.size:
            return
        if self.filter or self.border or self._computes():
            self._restart()
        self.y, self.x = self.y.resize(op.height), self.x.resize(op.width)
        self.filter = _FILTERS[op.interpolation, op.antialias]

    def _pad(self, op: Pad) -> None:
        if self.border:
            self._restart()
        self._leave_float64()
        self.y, self.x = self.y.pad(op.top, op.bottom), self.x.pad(op.left, op.right)
        self.border = Border[op.mode.upper()]
        if self.border is Border.CONSTANT:
            self.program += programs.filling(op.fill, self.dtype, self.channels)

    def _cast(self, op: Cast) -> None:
        if op.dtype is self.dtype:
            return
        # A stage has one working precision, and float64 at either end sets it.
        if torch.float64 in (op.dtype, self.dtype) and (self.filter or self._computes()):
            self._restart()
        self._leave_float64()
        self.program += programs.casting(self.dtype, op.dtype, op.scale, self.channels)
        self.dtype = op.dtype

    def _leave_float64(self) -> None:
        if self.source_dtype is torch.float64 and self.dtype is not torch.float64:
            self._restart()
