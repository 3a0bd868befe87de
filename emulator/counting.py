"""Estimating how often each machine instruction runs, from how often each PTX instruction ran.

ptxas unrolls, hoists and merges, so a block of machine code does not simply inherit a PTX count.
A linear program finds the flow through the control-flow graph that, in order of importance:

1. reproduces the counts of anchors, the instructions that survive ptxas one for one;
2. runs the code of a PTX segment with no anchor at least as often as that segment ran, so that a
   branch or loop of plain integer work is not skipped;
3. has the fewest instructions.

What is left open is settled in the kernel's favour: chiefly how a loop's turns divide between its
unrolled body and its remainder. The slow paths of division and square roots are taken as not run.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from statistics import median_high
from typing import NamedTuple

import numpy as np

from emulator.cubin import EXIT, BasicBlock
from emulator.execution import Counts
from emulator.ptx import Array, Instruction, Program

# The start of a PTX instruction, and the opcodes of which it becomes exactly one.
_ANCHORS = {
    r"ld\S*\.global": "LDG",
    r"st\S*\.global": "STG",
    r"ld\S*\.shared": "LDS",
    r"st\S*\.shared": "STS",
    r"ldmatrix": "LDSM",
    r"stmatrix": "STSM",
    r"(atom|red)\.": "ATOM ATOMG ATOMS RED REDG",
    r"shfl\.": "SHFL",
    r"vote\.": "VOTE VOTEU",
    r"redux\.": "REDUX",
    r"bar\.sync": "BAR",
    r"dp[24]a\.": "IDP",
    r"prmt\.": "PRMT",
    r"popc\.b32": "POPC",
    r"(fma|mul|add|sub)\.rn(\.ftz)?(\.sat)?\.f32 ": "FFMA FMUL FADD",
    r"(min|max)\S*\.f32": "FMNMX",
    r"(rcp|rsqrt|sqrt|ex2|lg2|sin|cos)\.approx": "MUFU",
    r"cvt\.": "F2F F2FP F2I F2IP I2F I2FP FRND",
}
_ANCHOR_OF = {re.compile(start): tuple(names.split()) for start, names in _ANCHORS.items()}
# The costs of missing an anchor by one, of running a guarded one too often, of missing any other
# instruction, and of running an instruction. Each decides only what those before leave open.
_ANCHOR_COST, _GUARDED_COST, _SURVIVOR_COST, _INSTRUCTION_COST = 1e4, 30.0, 1.0, 1e-3


class Estimate(NamedTuple):
    opcodes: dict[str, float]  # warp instructions
    by_line: dict[int, float]  # the same, by the PTX line that they came from
    misfit: float  # the share of anchors' executions that the flow does not reproduce


class _Evidence(NamedTuple):
    """That a PTX line ran `times` in a warp, and how many copies of it each block holds."""

    copies: Counter[int]
    times: float
    is_anchor: bool
    may_exceed: bool


def _reachable(blocks: list[BasicBlock]) -> set[int]:
    found, pending = {EXIT, 0}, [0]
    while pending:
        new = set(blocks[pending.pop()].successors) - found
        found |= new
        pending += new
    return found - {EXIT}


class _Origins:
    """Where the machine code made from each line of PTX is."""

    def __init__(self, blocks: list[BasicBlock]) -> None:
        self.made: dict[int, Counter[tuple[int, str]]] = defaultdict(Counter)  # (block, opcode)
        self.guarded: set[tuple[int, str]] = set()  # (line, opcode)
        for number in sorted(_reachable(blocks)):
            for opcode, line, is_guarded in blocks[number].instructions:
                name = opcode.split(".")[0]
                self.made[line][number, name] += 1
                if is_guarded:
                    self.guarded.add((line, name))

    def anchors(self, segment: list[Instruction], times: float) -> list[_Evidence]:
        # Inline assembly can put several on a line.
        wanted = Counter(
            (instruction.line, names, instruction.guard is not None)
            for instruction in segment
            for start, names in _ANCHOR_OF.items()
            if start.match(instruction.text)
        )
        evidence = []
        for (line, names, has_guard), repeats in wanted.items():
            copies: Counter[int] = Counter()
            for (number, name), count in self.made[line].items():
                if name in names:
                    copies[number] += count
            # Where ptxas turned a branch into guards, instructions are issued even if not taken.
            may_exceed = not has_guard and any((line, name) in self.guarded for name in names)
            if copies:
                evidence.append(_Evidence(copies, repeats * times, True, may_exceed))
        return evidence

    def survivors(self, segment: list[Instruction], times: float, loops: bool) -> list[_Evidence]:
        """For a segment with no anchor. `loops` says that it branches to its own start."""
        lines: list[Counter[int]] = []  # for each, how often its commonest opcode is in a block
        for line in sorted({instruction.line for instruction in segment}):
            if self.made[line] and times:
                repeats: Counter[int] = Counter()
                lines.append(repeats)
                for (number, _), count in self.made[line].items():
                    repeats[number] = max(repeats[number], count)
        if not loops:
            return [_Evidence(Counter(set(repeats)), times, False, True) for repeats in lines]
        # An unrolled block holds several turns of most lines, but not of the loop's counter.
        turns = {
            number: median_high(repeats[number] for repeats in lines)
            for number in set().union(*lines)
        }
        return [_Evidence(+Counter(turns), times, False, True)] * len(lines)


def _evidence(blocks: list[BasicBlock], program: Program, counts: Counts) -> list[_Evidence]:
    origins, evidence = _Origins(blocks), []
    for number, segment in enumerate(program.segments):
        times = counts.by_segment[number] / counts.warps
        loops = any(
            last.name == "bra" and program.labels[last.operands[0]] == number
            for last in segment[-1:]
        )
        evidence += origins.anchors(segment, times) or origins.survivors(segment, times, loops)
    return evidence


def _flow(blocks: list[BasicBlock], evidence: list[_Evidence]) -> Array:
    """How often a warp runs each block."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_matrix

    # The unknowns are the counts of blocks and of edges, and each excess and shortfall.
    # The equations say that a block runs as often as it is left, and as often as it is entered.
    size = len(blocks)
    costs = [_INSTRUCTION_COST * (len(block.instructions) + len(block.called)) for block in blocks]
    entries = [(row, row % size, 1) for row in range(2 * size)]
    sums = [float(row == size) for row in range(2 * size)]

    def add_unknown(cost: float, *terms: tuple[int, int]) -> None:
        entries.extend((row, len(costs), factor) for row, factor in terms)
        costs.append(cost)

    for number, block in enumerate(blocks):
        for successor in block.successors:
            entered = [] if successor == EXIT else [(size + successor, -1)]
            add_unknown(0, (number, -1), *entered)
    for row, (copies, times, is_anchor, may_exceed) in enumerate(evidence, 2 * size):
        entries += [(row, number, count) for number, count in copies.items()]
        sums.append(times)
        excess_cost = _GUARDED_COST if may_exceed else _ANCHOR_COST
        add_unknown(excess_cost if is_anchor else 0, (row, -1))
        add_unknown(_ANCHOR_COST if is_anchor else _SURVIVOR_COST, (row, 1))

    rows, columns, factors = zip(*entries, strict=True)
    matrix = coo_matrix((factors, (rows, columns)), (len(sums), len(costs)), float)
    solution = linprog(costs, A_eq=matrix, b_eq=sums)
    if not solution.success:
        raise RuntimeError(f"No flow through the machine code was found: {solution.message}")
    return np.asarray(solution.x[:size])


def estimate(blocks: list[BasicBlock], program: Program, counts: Counts) -> Estimate:
    evidence = _evidence(blocks, program, counts)
    anchors = [item for item in evidence if item.is_anchor]
    if not anchors:
        raise RuntimeError(
            "No machine instruction could be traced to its PTX. "
            "Counting needs line information: unset TRITON_DISABLE_LINE_INFO."
        )
    flow, missed = _flow(blocks, evidence), 0.0
    for copies, times, _, may_exceed in anchors:
        excess = sum(flow[number] * count for number, count in copies.items()) - times
        missed += max(-excess, 0) if may_exceed else abs(excess)
    misfit = float(missed / (sum(anchor.times for anchor in anchors) or 1))
    result = Estimate(defaultdict(float), defaultdict(float), misfit)
    for block, times in zip(blocks, flow, strict=True):
        for opcode, line, _ in block.instructions + block.called:
            result.opcodes[opcode] += times * counts.warps
            result.by_line[line] += times * counts.warps
    return result
