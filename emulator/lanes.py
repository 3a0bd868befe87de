"""The state of the blocks being run. A register is a vector, with a lane for each thread."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from emulator.memory import POISON, GlobalMemory, SharedMemory
from emulator.ptx import DTYPES, UNSIGNED, WARP, Array, DType, Instruction, Program, PtxError

PRED, U32, S32, U64, S64 = (DTYPES[name] for name in ("pred", "u32", "s32", "u64", "s64"))


class Context(NamedTuple):
    """What all blocks of a launch have in common."""

    program: Program
    grid: Sequence[int]
    block: Sequence[int]
    arguments: dict[str, bytes]
    memory: GlobalMemory
    dynamic_shared: int
    traffic: Counter[str]


def _literal(text: str, dtype: DType) -> Array:
    if text[:2].lower() in ("0f", "0d"):
        bits = np.array([int(text[2:], 16)], "u4" if text[1] in "fF" else "u8")
        return (bits.view(f"f{bits.itemsize}") if dtype.kind == "f" else bits).astype(dtype)
    if dtype.kind == "f" and "." in text:
        return np.array([float(text)], dtype)
    return np.array([int(text.rstrip("U"), 0) % (1 << 64)], "u8").astype(dtype)


class Lanes:
    """Arrays in `registers` are replaced and never changed, so registers can share one."""

    def __init__(self, context: Context, blocks: Array) -> None:
        self.context, self.program = context, context.program
        self.threads = math.prod(context.block)
        self.count = len(blocks) * self.threads
        self.lane = np.arange(self.count)
        self.block = self.lane // self.threads
        self.shared = SharedMemory(self.program.static_shared + context.dynamic_shared, len(blocks))
        self.registers: dict[str, Array] = {"%laneid": (self.lane % WARP).astype(U32)}
        self._constants: dict[tuple[str, DType], Array] = {}
        self._number("tid", context.block, self.lane)
        self._number("ctaid", context.grid, blocks[self.block])
        self.on = np.ones(self.count, bool)  # the lanes that run the present instruction
        self.is_guarded = False  # a predicate has turned some lanes off
        self.is_diverged = False  # some lanes are elsewhere in the program

    def _number(self, name: str, sizes: Sequence[int], index: Array) -> None:
        for axis, size in zip("xyz", (*sizes, 1, 1), strict=False):
            index, position = np.divmod(index, size)
            self.registers[f"%{name}.{axis}"] = position.astype(U32)
            self.registers[f"%n{name}.{axis}"] = np.full(self.count, size, U32)

    def get(self, name: str, dtype: DType) -> Array:
        value = self.registers.get(name)
        if value is None:
            return ~self.get(name[1:], dtype) if name[0] == "!" else self._constant(name, dtype)
        if value.dtype is dtype:
            return value
        if value.itemsize != dtype.itemsize:
            value = value.view(UNSIGNED[value.itemsize]).astype(UNSIGNED[dtype.itemsize])
        return value.view(dtype)

    def _constant(self, name: str, dtype: DType) -> Array:
        """A literal, a shared array's address, or a register that was never written."""
        is_register = name in self.program.registers
        key = "" if is_register else name, dtype
        if (value := self._constants.get(key)) is None:
            text = str(self.program.shared_symbols.get(name, name))
            if is_register:
                value = np.full(dtype.itemsize, 1 if dtype is PRED else POISON, "u1").view(dtype)
            elif text[0] in "-0123456789":
                value = _literal(text, dtype)
            else:
                raise PtxError(f"`{name}` is not emulated")
            value = self._constants[key] = value.repeat(self.count)
        return value

    def put(self, name: str, value: Array) -> None:
        if name == "_":
            return
        dtype = self.program.registers[name]
        if value.itemsize != dtype.itemsize:
            bits = value.view(UNSIGNED[value.itemsize]) if value.dtype.kind == "f" else value
            value = bits.astype(dtype)  # extends a sign
        if self.is_guarded or (self.is_diverged and name not in self.program.temporaries):
            value = np.where(self.on, value, self.get(name, value.dtype))
        self.registers[name] = value

    def gather(self, names: str | list[str], dtype: DType) -> Array:
        """A column for each register."""
        if isinstance(names, str):
            names = [names]
        columns = np.empty((self.count, len(names)), dtype)
        for column, name in enumerate(names):
            columns[:, column] = self.get(name, dtype)
        return columns

    def spread(self, names: str | list[str], values: Array) -> None:
        """The inverse of `gather`."""
        if isinstance(names, str):
            names = [names]
        columns = values.reshape(self.count, len(names))
        for column, name in enumerate(names):
            self.put(name, np.ascontiguousarray(columns[:, column]))

    def by_warp(self, value: Array, members: str = "-1") -> Array:
        """With a first axis of warps, for an instruction that a whole warp must run together."""
        on = self.on.reshape(-1, WARP)
        is_split = not on.all() and (on.any(1) != on.all(1)).any()
        if is_split or (members != "-1" and (self.get(members, S32)[self.on] != -1).any()):
            raise PtxError("only whole warps can exchange values")
        return value.reshape(-1, WARP, *value.shape[1:])


# An instruction is decoded once, by a builder, into a step that runs it in the lanes that are on.
Step = Callable[[Lanes], None]
Builder = Callable[[Instruction], Step]


class Builders(dict[str, tuple[Builder, frozenset[str]]]):
    """By instruction name, with the modifiers that are emulated or that change no result."""

    def add(self, names: str, modifiers: str = "") -> Callable[[Builder], Builder]:
        def register(builder: Builder) -> Builder:
            self.update(dict.fromkeys(names.split(), (builder, frozenset(modifiers.split()))))
            return builder

        return register
