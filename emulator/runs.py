"""The record of an emulated launch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

from emulator.counting import Estimate, estimate
from emulator.cubin import basic_blocks
from emulator.execution import Counts
from emulator.ptx import Program

Key = TypeVar("Key")
parsed = cache(Program)


@dataclass
class Run:
    """`counts` are of the blocks that were run. All else is scaled to the whole grid.

    Instructions are counted by warp. Multiply by 32 for those of threads.
    """

    kernel: Any  # Triton's CompiledKernel
    grid: tuple[int, int, int]
    counts: Counts

    @property
    def name(self) -> str:
        return str(self.kernel.name)

    @property
    def cubin(self) -> bytes:
        return bytes(self.kernel.asm["cubin"])

    @property
    def program(self) -> Program:
        return parsed(self.kernel.asm["ptx"])

    @property
    def scale(self) -> float:
        return math.prod(self.grid) / self.counts.blocks

    @property
    def traffic(self) -> Counter[str]:
        """Memory requests and sectors, named as in `Counts`."""
        return self._scaled(self.counts.traffic)

    @property
    def misfit(self) -> float:
        """How far the estimate of machine instructions is from the PTX counts, as a share."""
        return self._estimate.misfit

    def instructions(self) -> Counter[str]:
        """Machine instructions by opcode, such as "LDG.E.U8". Needs SciPy."""
        return self._scaled(self._estimate.opcodes)

    def instructions_by_line(self) -> Counter[int]:
        """Machine instructions by the line of PTX that they came from. Needs SciPy."""
        return self._scaled(self._estimate.by_line)

    @cached_property
    def _estimate(self) -> Estimate:
        return estimate(basic_blocks(self.cubin), self.program, self.counts)

    def _scaled(self, counter: Mapping[Key, float]) -> Counter[Key]:
        return +Counter({key: round(count * self.scale) for key, count in counter.items()})
