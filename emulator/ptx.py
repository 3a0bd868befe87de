"""Parsing PTX text into straight-line segments of instructions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]
DType = np.dtype[Any]
WARP = 32

UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
DTYPES: dict[str, DType] = {
    **{f"{kind}{8 * size}": dtype for kind in "bu" for size, dtype in UNSIGNED.items()},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in UNSIGNED},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "pred": np.dtype(bool),
    # NumPy lacks these, so they are held as bits.
    "bf16": UNSIGNED[2],
    "f16x2": UNSIGNED[4],
    "bf16x2": UNSIGNED[4],
    "f32x2": UNSIGNED[8],
}
CONTROL = frozenset(("bra", "brx", "ret", "exit", "bar", "barrier"))
_NO_RESULT = CONTROL | {"st", "red", "cp", "stmatrix"}
_NAME = re.compile(r"(?<![\w.])[%$A-Za-z_][\w$#]*")


class PtxError(Exception):
    """The kernel did something wrong, or something that is not emulated."""


class Instruction(NamedTuple):
    line: int  # in the PTX text, from 1
    text: str  # without its guard
    guard: str | None
    name: str
    modifiers: frozenset[str]
    types: tuple[str, ...]
    operands: list[Any]  # a vector or an address is a list

    def written(self) -> list[str]:
        return [] if self.name in _NO_RESULT else _NAME.findall(str(self.operands[0]))

    def read(self) -> list[str]:
        inputs = self.operands if self.name in _NO_RESULT else self.operands[1:]
        return _NAME.findall(f"{self.guard or ''} {inputs}")


def _decode(line: int, statement: str) -> Instruction:
    guard, opcode, rest = re.findall(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", statement)[0]
    name, *parts = opcode.split(".")
    types = tuple(part for part in parts if part in DTYPES)
    operands = [
        re.split(r"[,+]", operand[1:-1]) if operand[0] in "[{" else operand
        for operand in re.findall(r"\{.*?\}|\[.*?\]|[^,]+", rest.replace(" ", ""))
    ]
    modifiers = frozenset(parts) - set(types)
    return Instruction(line, f"{opcode} {rest}", guard or None, name, modifiers, types, operands)


def _statements(body: str, line: int) -> Iterator[tuple[int, str]]:
    """Each with its line. A label keeps its colon, and a scope's brace is a statement."""
    start = 0
    for found in re.finditer(r"[\w$]+:(?!:)|[{}]|[@.\w][^;]*;", body):
        line, start = line + body.count("\n", start, found.start()), found.start()
        yield line, " ".join(found[0].rstrip(";").split())


class Program:
    """The first `.entry` of a PTX text."""

    def __init__(self, ptx: str) -> None:
        ptx = re.sub(r"//.*|^[ \t]*\.(loc|file)\s.*", "", ptx, flags=re.MULTILINE)
        entry = re.search(r"(?sm)\.entry\s+\S+?\s*\((.*?)\).*?\{(.*?)^\}\s*(\Z|^\s*\.[sve])", ptx)
        if not entry:
            raise PtxError("the text has no `.entry`.")
        self.parameters = [part.split()[-1] for part in entry[1].split(",") if part.strip()]
        # A segment is entered only at its start, and only its last instruction can branch or wait.
        self.segments: list[list[Instruction]] = [[]]
        self.labels: dict[str, int] = {}  # to segments
        self.branch_tables: dict[str, list[str]] = {}
        self.registers: dict[str, DType] = {}
        self.shared_symbols: dict[str, int] = {}
        self.static_shared = 0
        self._place_shared_arrays(ptx)
        self._parse(entry[2], ptx.count("\n", 0, entry.start(2)) + 1)
        self.read_registers: set[str] = set()
        self.temporaries = self._find_temporaries()

    def _place_shared_arrays(self, ptx: str) -> None:
        arrays = re.findall(r"\.shared\s+\.align\s+(\d+)\s+\.\w(\d+)\s+([\w$]+)(\[\d*\])?", ptx)
        # The array with no size is the launch's dynamic memory, which comes last.
        for alignment, bits, name, count in sorted(arrays, key=lambda array: array[3] == "[]"):
            start = self.static_shared + -self.static_shared % int(alignment)
            self.shared_symbols[name] = start
            self.static_shared = start + int(bits) // 8 * int((count or "[1]")[1:-1] or 0)

    def _parse(self, body: str, first_line: int) -> None:
        # Inline assembly declares registers in braces. Those get unique names.
        scopes: list[dict[str, str]] = [{}]
        label = ""
        # Most labels are only for debuggers, and must not end a segment.
        jumps = re.findall(r"(?:\bbra\S*|\.branchtargets)\s([^;]*);", body)
        targets = set(re.findall(r"[\w$]+", " ".join(jumps)))
        for line, text in _statements(body, first_line):
            if text == "{":
                scopes.append(dict(scopes[-1]))
            elif text == "}":
                scopes.pop()
            elif text.endswith(":"):
                if (label := text[:-1]) not in targets:
                    continue
                if label in self.labels:
                    raise PtxError(f"line {line}: a second label `{label}` is not emulated.")
                if self.segments[-1]:
                    self.segments.append([])
                self.labels[label] = len(self.segments) - 1
            elif text.startswith(".reg"):
                self._declare(text, scopes[-1] if scopes[1:] else None)
            elif text.startswith(".branchtargets"):
                self.branch_tables[label] = re.findall(r"[\w$]+", text)[1:]
            elif not text.startswith((".pragma", ".shared")):
                if scopes[-1]:
                    text = _NAME.sub(lambda name: scopes[-1].get(name[0], name[0]), text)
                self.segments[-1].append(instruction := _decode(line, text))
                if instruction.name in CONTROL:
                    self.segments.append([])

    def _declare(self, text: str, scope: dict[str, str] | None) -> None:
        type, declared = re.findall(r"\.reg\s*\.(\w+) (.*)", text)[0]
        dtype = DTYPES[type] if type == "pred" else UNSIGNED[DTYPES[type].itemsize]
        for stem, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", declared):
            for name in [f"{stem}{number}" for number in range(int(count))] if count else [stem]:
                if scope is not None:
                    scope[name] = f"{name}#{len(self.registers)}"
                self.registers[scope[name] if scope else name] = dtype

    def _find_temporaries(self) -> frozenset[str]:
        """The registers whose values never outlive a segment."""
        segments_using: Counter[str] = Counter()
        live_on_entry: set[str] = set()
        for segment in self.segments:
            seen: set[str] = set()
            for instruction in segment:
                read, written = instruction.read(), instruction.written()
                self.read_registers.update(read)
                live_on_entry |= set(read + written if instruction.guard else read) - seen
                seen.update(read, written)
            segments_using.update(seen)
        return frozenset(
            name
            for name, count in segments_using.items()
            if count == 1 and name in self.registers and name not in live_on_entry
        )
