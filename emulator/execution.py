"""Running a launch's blocks, many at once.

Lanes that are earliest in the program go first, so those that diverge meet again. Global addresses
are host pointers. Stray or misaligned accesses, races between warps in shared memory, split
barriers and unknown instructions raise `PtxError`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from emulator import arithmetic, exchanges
from emulator.lanes import PRED, U32, Context, Lanes, Step
from emulator.memory import Buffer, GlobalMemory
from emulator.ptx import CONTROL, WARP, Array, Instruction, Program, PtxError

_BUILDERS = arithmetic.BUILDERS | exchanges.BUILDERS
_CONTROL_MODIFIERS = frozenset(("uni", "idx", "sync", "aligned", "cta", "warp"))
_LANES_AT_ONCE = 1 << 13  # enough to hide Python's overhead, few enough to stay in cache


@dataclass
class Counts:
    """An instruction that the threads of a warp run together counts once."""

    blocks: int = 0
    warps: int = 0
    by_segment: Counter[int] = field(default_factory=Counter)
    # Global "load", "store" and "atomic", each with " requests" and " sectors" of 32 bytes;
    # "shared requests", and "shared wavefronts", which bank conflicts add to.
    traffic: Counter[str] = field(default_factory=Counter)


class _Segment(NamedTuple):
    # With each step, the temporaries that it is the last to use. Freeing them keeps caches warm.
    steps: list[tuple[Instruction, Step, list[str]]]
    control: Instruction | None


def _located(instruction: Instruction, problem: object) -> PtxError:
    return PtxError(f"line {instruction.line}, `{instruction.text}`: {problem}.")


def _build(instruction: Instruction) -> Step:
    builder, modifiers = _BUILDERS.get(instruction.name, (None, frozenset()))
    if builder is None or instruction.modifiers - modifiers:
        raise _located(instruction, "this instruction is not emulated")
    try:
        return builder(instruction)
    except PtxError as error:
        raise _located(instruction, error) from None


@cache
def _segment(program: Program, number: int) -> _Segment:
    """Built when first reached, because a launch often runs a small part of a kernel."""
    instructions, control = program.segments[number], None
    if instructions and instructions[-1].name in CONTROL:
        *instructions, control = instructions
        if control.modifiers - _CONTROL_MODIFIERS or (
            "bar" in control.name and control.operands[1:]
        ):
            raise _located(control, "this instruction is not emulated")
    steps, used_later = [], set(control.read() if control else ())
    for instruction in reversed(instructions):
        used = {*instruction.read(), *instruction.written()}
        last_uses = [name for name in used - used_later if name in program.temporaries]
        steps.append((instruction, _build(instruction), last_uses))
        used_later |= used
    return _Segment(steps[::-1], control)


class _Scheduler:
    """Takes some blocks from their first instruction to their last."""

    def __init__(self, lanes: Lanes, counts: Counts) -> None:
        self.lanes, self.program, self.counts = lanes, lanes.program, counts
        # Masks of lanes, by the segment that they run next.
        self.ready: dict[int, Array] = {0: lanes.on}
        self.waiting: dict[int, Array] = {}

    def run(self) -> None:
        while self.ready or self.waiting:
            if not self.ready:
                self._pass_barrier()
            number = min(self.ready)
            active = self.ready.pop(number)
            if number < len(self.program.segments):
                self.counts.by_segment[number] += _warps_in(active)
                segment = _segment(self.program, number)
                self._compute(segment, active)
                self._go_on(segment.control, number + 1, active)

    def _pass_barrier(self) -> None:
        blocks = [mask.reshape(-1, self.lanes.threads).any(1) for mask in self.waiting.values()]
        if np.sum(blocks, 0).max() > 1:
            raise PtxError("threads of a block wait at different barriers.")
        self.ready, self.waiting = self.waiting, {}
        self.lanes.shared.pass_barrier()

    def _compute(self, segment: _Segment, active: Array) -> None:
        lanes, registers = self.lanes, self.lanes.registers
        lanes.on, lanes.is_diverged = active, bool(self.ready or self.waiting)
        for instruction, step, last_uses in segment.steps:
            try:
                if instruction.guard is None:
                    step(lanes)
                else:
                    self._run_guarded(step, lanes.get(instruction.guard, PRED))
            except PtxError as error:
                raise _located(instruction, error) from None
            for name in last_uses:
                registers.pop(name, None)

    def _run_guarded(self, step: Step, guard: Array) -> None:
        lanes, active = self.lanes, self.lanes.on
        on = active & guard
        if count := np.count_nonzero(on):
            lanes.on, lanes.is_guarded = on, bool(count < np.count_nonzero(active))
            step(lanes)
            lanes.on, lanes.is_guarded = active, False

    def _go_on(self, control: Instruction | None, following: int, active: Array) -> None:
        if control is None:
            return _join(self.ready, following, active)
        if control.guard:
            guard = self.lanes.get(control.guard, PRED)
            _join(self.ready, following, active & ~guard)
            active = active & guard
        if control.name == "bra":
            _join(self.ready, self.program.labels[control.operands[0]], active)
        elif control.name == "brx":
            index = self.lanes.get(control.operands[0], U32)
            labels = self.program.branch_tables[control.operands[1]]
            for entry in np.unique(index[active]):
                _join(self.ready, self.program.labels[labels[entry]], active & (index == entry))
        elif control.name in ("bar", "barrier"):
            _join(
                self.waiting if self._must_wait(control, active) else self.ready, following, active
            )

    def _must_wait(self, barrier: Instruction, active: Array) -> bool:
        if "warp" in barrier.modifiers:
            return False
        # A block of one whole warp has nobody to wait for, and waiting would split up the blocks.
        is_alone = self.lanes.threads == WARP
        return not (is_alone and np.count_nonzero(active) == WARP * _warps_in(active))


def _warps_in(mask: Array) -> int:
    return int(np.count_nonzero(np.packbits(mask).view(U32)))


def _join(masks: dict[int, Array], segment: int, mask: Array) -> None:
    if np.count_nonzero(mask):
        masks[segment] = masks[segment] | mask if segment in masks else mask


def execute(
    program: Program,
    grid: Sequence[int],
    block: Sequence[int],
    arguments: Sequence[int | bytes],
    buffers: Iterable[Buffer],
    shared: int = 0,
    blocks: Array | None = None,
) -> Counts:
    """Run a kernel.

    Args:
        arguments: Each is an integer or a pointer, or else its bytes.
        buffers: The memory that the kernel may touch.
        shared: Bytes of dynamic shared memory.
        blocks: The numbers of the blocks to run, with x fastest. By default, all.
    """
    threads = math.prod(block)
    if threads % WARP:
        raise PtxError(f"a block must be whole warps, got {tuple(block)}.")
    if len(arguments) != len(program.parameters):
        raise PtxError(f"expected {len(program.parameters)} arguments, got {len(arguments)}.")
    packed = {
        name: (value % 2**64).to_bytes(8, "little") if isinstance(value, int) else value
        for name, value in zip(program.parameters, arguments, strict=True)
    }
    numbers = np.arange(math.prod(grid)) if blocks is None else blocks
    counts = Counts(len(numbers), len(numbers) * threads // WARP)
    context = Context(program, grid, block, packed, GlobalMemory(buffers), shared, counts.traffic)
    at_once = max(_LANES_AT_ONCE // threads, 1)
    with np.errstate(all="ignore"):
        for first in range(0, len(numbers), at_once):
            _Scheduler(Lanes(context, numbers[first : first + at_once]), counts).run()
    return counts
