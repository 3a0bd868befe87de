"""The stage that ops are being added to."""

from __future__ import annotations

import torch

from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.program import Instruction, Opcode, Program, Statistic, rounding
from clipaug.plan.spec import Spec, full_level
from clipaug.plan.stage import Kernel, Stage

_NO_FILTER, _NO_BORDER, _RESAMPLE, _ROUND = Filter.NONE, Border.NONE, Kernel.RESAMPLE, Opcode.ROUND


class StageBuilder:
    """Each `before_...` starts a new stage if adding to this one would change the picture."""

    def __init__(self, source: Spec) -> None:
        self.stages: list[Stage] = []
        self.statistics = 0
        self.channels, self.dtype = source.channels, source.dtype
        self._open(source.height, source.width)

    def _open(self, height: int, width: int) -> None:
        self.y, self.x = Axis.whole(height), Axis.whole(width)
        self.kernel, self.filter, self.border = _RESAMPLE, _NO_FILTER, _NO_BORDER
        self.parameters: tuple[float, ...] = ()
        self.program: Program = ()
        self.reductions: tuple[Stage, ...] = ()
        self.source_channels, self.source_dtype = self.channels, self.dtype
        self.is_positional = False

    def close(self) -> None:
        program = self.program
        # A last rounding to the stored dtype is what the store does anyway.
        if program and program[-1].opcode is _ROUND and program[-1:] == self.rounding():
            program = program[:-1]
        fields = (
            self.y, self.x, self.filter, self.border, program,
            self.source_channels, self.channels, self.source_dtype, self.dtype,
            self.kernel, self.parameters, self.reductions,
        )  # fmt: skip
        self.stages.append(new(Stage, fields))

    def restart(self) -> None:
        self.close()
        self._open(self.y.size, self.x.size)

    def _computes(self) -> bool:
        return (
            bool(self.program or self.filter or self.kernel) or self.dtype is not self.source_dtype
        )

    def start_kernel(
        self, kernel: Kernel, filter: Filter, size: tuple[int, int], *parameters: float
    ) -> None:
        if self.border or self._computes():
            self.restart()
        self.y, self.x = self.y.resize(size[0]), self.x.resize(size[1])
        self.kernel, self.filter, self.parameters = kernel, filter, parameters

    def before_arithmetic(self) -> None:
        # A stage has one working precision, and float64 at either end sets it.
        if self.source_dtype is torch.float64 and self.dtype is not torch.float64:
            self.restart()

    def before_cast(self, dtype: torch.dtype) -> None:
        if torch.float64 in (dtype, self.dtype, self.source_dtype) and self._computes():
            self.restart()

    def before_pad(self) -> None:
        if self.border or self.kernel or self.is_positional:
            self.restart()
        self.before_arithmetic()

    def before_positions(self) -> None:
        """For instructions that depend on where a pixel is. A border has no place of its own."""
        if self.border:
            self.restart()
        self.before_arithmetic()
        self.is_positional = True

    def before_statistics(self) -> None:
        """A reduction repeats the program so far, which is cheap, but never a kernel."""
        if self.border or self.filter or self.kernel:
            self.restart()
        self.before_arithmetic()

    @property
    def size(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    def box(self, top: int, left: int, height: int, width: int) -> tuple[int, ...]:
        """A part of the picture as it is now, in the terms of program.py."""
        ys, xs = self.y.crop(top, height), self.x.crop(left, width)
        return *ys.resized_span(_NO_BORDER), *xs.resized_span(_NO_BORDER)

    def rounding(self) -> Program:
        return rounding(self.dtype, self.channels)

    def add(self, opcode: Opcode, *operands: float) -> None:
        self.program += (new(Instruction, (opcode, self.channels, operands)),)

    def reduce(self, statistic: Statistic, whole_clip: bool, first: Program = ()) -> int:
        """Summarises the picture as it is now, after `first`. Returns the slot."""
        slot, channels = self.statistics, first[-1].channels if first else self.channels
        self.statistics += statistic.words(channels)
        fields = (
            self.y, self.x, self.filter, self.border, self.program + first,
            self.source_channels, channels, self.source_dtype, self.dtype,
            Kernel.REDUCE, (statistic, whole_clip, slot, full_level(self.dtype)), (),
        )  # fmt: skip
        self.reductions += (new(Stage, fields),)
        return slot
