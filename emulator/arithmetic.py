"""Instructions in which each thread computes alone."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from emulator.lanes import PRED, U32, U64, Builders, Lanes, Step
from emulator.ptx import DTYPES, Array, DType, Instruction, PtxError

BUILDERS = Builders()
Function = Callable[..., Any]

LOGIC: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_COMPARISONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_SMALLEST_NORMAL = np.finfo("f4").tiny


def _step(function: Function, out: str, names: Sequence[str], dtypes: Sequence[DType]) -> Step:
    """Most instructions come through here, so the usual operand counts are spelt out."""
    inputs = list(zip(names, dtypes, strict=False))
    if len(inputs) == 1:
        ((a, first),) = inputs
        return lambda lanes: lanes.put(out, function(lanes.get(a, first)))
    if len(inputs) == 2:
        (a, first), (b, second) = inputs
        return lambda lanes: lanes.put(out, function(lanes.get(a, first), lanes.get(b, second)))
    return lambda lanes: lanes.put(out, function(*[lanes.get(*operand) for operand in inputs]))


def _typed(instruction: Instruction, function: Function, *dtypes: DType) -> Step:
    """Inputs past the given dtypes have the instruction's type."""
    out, *names = instruction.operands
    return _step(function, out, names, [*dtypes, *[DTYPES[instruction.types[-1]]] * len(names)])


def _flush(value: Array) -> Array:
    if value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < _SMALLEST_NORMAL, value * 0, value)


def _from_bfloat16(bits: Array) -> Array:
    widened: Array = bits.astype("u4") << 16
    return widened.view("f4")


def _to_bfloat16(value: Array) -> Array:
    bits = value.astype("f4").view("u4")
    return np.where(np.isnan(value), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("u2")


def _with_modifiers(instruction: Instruction, function: Function) -> Function:
    """Flushing subnormals, and clamping the result."""
    flushes, saturates, rectifies = (
        name in instruction.modifiers for name in ("ftz", "sat", "relu")
    )
    if not (flushes or saturates or rectifies):
        return function

    def modified(*values: Array) -> Array:
        result: Array = function(*(map(_flush, values) if flushes else values))
        if saturates:
            if result.dtype.kind != "f":
                raise PtxError("integer saturation is not emulated")
            result = np.where(result > 0, np.minimum(result, 1), 0)
        if rectifies:
            result = np.maximum(result, 0)
        return _flush(result) if flushes else result

    return modified


def _on_bits(type: str, function: Function) -> Function:
    """Lets a function of floats take the types that are held as bits."""
    if type.startswith("bf16"):
        return lambda *values: _to_bfloat16(
            function(*(_from_bfloat16(value.view("u2")) for value in values))
        ).view(DTYPES[type])
    if type.endswith("x2"):
        half = DTYPES[type[:-2]]
        return lambda *values: function(*(value.view(half) for value in values)).view(DTYPES[type])
    return function


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _fma(a: Array, b: Array, c: Array) -> Array:
    """Rounded first to the next wider float, which very rarely changes the last bit."""
    wider: Array = a.astype(np.longdouble if a.itemsize == 8 else np.float64)
    wider *= b
    wider += c
    return wider.astype(a.dtype)


def _leading_zeros(value: Array) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        value = value | value >> shift
    return np.bitwise_count(~value)


# Instructions whose operands all have the instruction's type.
_PLAIN: dict[str, Function] = {
    **LOGIC,
    "add": np.add,
    "sub": np.subtract,
    "fma": _fma,
    "div": _divide,
    "rem": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "not": np.invert,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "rcp": np.reciprocal,
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "copysign": lambda sign, size: np.copysign(size, sign),
    "popc": np.bitwise_count,
    "clz": _leading_zeros,
    "cvta": lambda address: address,
}


def _numeric(instruction: Instruction, function: Function) -> Step:
    function = _on_bits(instruction.types[-1], _with_modifiers(instruction, function))
    return _typed(instruction, function)


@BUILDERS.add(" ".join(_PLAIN), "rn approx full ftz sat to global")
def _plain(instruction: Instruction) -> Step:
    return _numeric(instruction, _PLAIN[instruction.name])


@BUILDERS.add("min max", "ftz NaN relu")
def _extreme(instruction: Instruction) -> Step:
    keeps_nan = "NaN" in instruction.modifiers
    least, most = (np.minimum, np.maximum) if keeps_nan else (np.fmin, np.fmax)
    function: Function = least if instruction.name == "min" else most
    if len(instruction.operands) == 3:
        return _numeric(instruction, function)
    return _numeric(instruction, lambda *values: reduce(function, values))


@BUILDERS.add("mul mad", "lo hi wide rn ftz sat")
def _multiply(instruction: Instruction) -> Step:
    type, modifiers, adds = instruction.types[0], instruction.modifiers, instruction.name == "mad"
    if "f" in type:
        return _numeric(instruction, _fma if adds else np.multiply)
    dtype = result = DTYPES[type]
    bits, wider = 8 * dtype.itemsize, object if dtype.itemsize == 8 else f"{dtype.kind}8"
    if "wide" in modifiers:
        result = DTYPES[f"{type[0]}{2 * bits}"]

    def high(a: Array, b: Array) -> Any:
        return (a.astype(wider) * b.astype(wider) >> bits).astype(dtype)

    def low(a: Array, b: Array) -> Any:
        return np.multiply(a, b, dtype=result)

    product = high if "hi" in modifiers else low
    function: Function = (lambda a, b, c: product(a, b) + c) if adds else product
    return _typed(instruction, _with_modifiers(instruction, function), dtype, dtype, result)


@BUILDERS.add("mov")
def _move(instruction: Instruction) -> Step:
    (out, source), dtype = instruction.operands, DTYPES[instruction.types[0]]
    if isinstance(source, list):
        part = DTYPES[f"b{8 * dtype.itemsize // len(source)}"]
        return lambda lanes: lanes.put(out, lanes.gather(source, part).view(dtype)[:, 0])
    if isinstance(out, list):
        part = DTYPES[f"b{8 * dtype.itemsize // len(out)}"]
        return lambda lanes: lanes.spread(out, lanes.get(source, dtype).view(part))
    return lambda lanes: lanes.put(out, lanes.get(source, dtype))


@BUILDERS.add("shl shr")
def _shift(instruction: Instruction) -> Step:
    (out, source, by), dtype = instruction.operands, DTYPES[instruction.types[0]]
    shift = np.left_shift if instruction.name == "shl" else np.right_shift
    if by.isdigit():
        count = dtype.type(min(int(by), 64))
        return _step(lambda value: shift(value, count), out, [source], [dtype])
    return _typed(
        instruction, lambda value, by: shift(value, np.minimum(by, 64).astype(dtype)), dtype, U32
    )


def _joined(low: Array, high: Array) -> Array:
    both = np.empty((len(low), 2), U32)
    both[:, 0], both[:, 1] = low, high
    return both.view(U64)[:, 0]


@BUILDERS.add("shf", "l r wrap clamp")
def _funnel_shift(instruction: Instruction) -> Step:
    wraps, goes_right = "wrap" in instruction.modifiers, "r" in instruction.modifiers

    def shift(low: Array, high: Array, by: Array) -> Any:
        count = by & 31 if wraps else np.minimum(by, 32)
        return _joined(low, high) >> (count if goes_right else 32 - count)

    return _typed(instruction, shift)


def _pick_bytes(a: Array, b: Array, selector: Any) -> Array:
    """Each nibble picks one of eight bytes. Its top bit asks for that byte's sign instead."""
    both = _joined(a, b)
    result = np.zeros_like(both)
    for place in range(4):
        nibble = selector >> 4 * place & 15
        byte = both >> 8 * (nibble & 7) & 255
        result |= np.where(nibble & 8, (byte >> 7) * 255, byte) << 8 * place
    return result


@BUILDERS.add("prmt", "f4e")
def _permute(instruction: Instruction) -> Step:
    out, a, b, selector = instruction.operands
    if "f4e" in instruction.modifiers:
        return _typed(instruction, lambda a, b, offset: _joined(a, b) >> 8 * (offset & 3))
    if not selector[0].isdigit():
        return _typed(instruction, _pick_bytes)
    nibbles = [int(selector.rstrip("U"), 0) >> shift & 15 for shift in (0, 4, 8, 12)]

    def pick_fixed_bytes(*words: Array) -> Array:
        result = np.empty((len(words[0]), 4), "i1")
        for place, nibble in enumerate(nibbles):
            byte = words[nibble >> 2 & 1].view("i1")[nibble & 3 :: 4]
            result[:, place] = byte >> 7 if nibble & 8 else byte
        return result.view(U32)[:, 0]

    return _step(pick_fixed_bytes, out, [a, b], [U32, U32])


@BUILDERS.add("bfe")
def _extract_field(instruction: Instruction) -> Step:
    dtype = DTYPES[instruction.types[0]]
    bits = 8 * dtype.itemsize

    def extract(value: Array, start: Array, length: Array) -> Array:
        spare = (bits - np.minimum(length & 255, bits)).astype(dtype)
        return np.where(spare < bits, value >> (start & 255).astype(dtype) << spare >> spare, 0)

    return _typed(instruction, extract, dtype, U32, U32)


@BUILDERS.add("bfi")
def _insert_field(instruction: Instruction) -> Step:
    def insert(field: Array, whole: Array, start: Array, length: Array) -> Any:
        mask = ~(~np.zeros_like(field) << (length & 255)) << (start & 255)
        return whole & ~mask | (field << (start & 255)) & mask

    return _typed(instruction, insert)


@BUILDERS.add("lop3")
def _truth_table(instruction: Instruction) -> Step:
    def look_up(a: Array, b: Array, c: Array, table: Array) -> Any:
        terms = [x & y & z for x in (~a, a) for y in (~b, b) for z in (~c, c)]
        return sum(term * (table >> row & 1) for row, term in enumerate(terms))

    return _typed(instruction, look_up)


@BUILDERS.add("dp4a dp2a", "lo hi")
def _dot_product(instruction: Instruction) -> Step:
    terms, first_byte = int(instruction.name[2]), 2 if "hi" in instruction.modifiers else 0
    left = DTYPES[f"{instruction.types[0][0]}{32 // terms}"]
    right = DTYPES[f"{instruction.types[1][0]}8"]

    def dot(a: Array, b: Array, total: Array) -> Array:
        a, b, total = a.view(left), b.view(right), total.view("i4")
        for term in range(terms):
            total = total + a[term::terms].astype("i4") * b[first_byte + term :: 4]
        return total

    return _typed(instruction, dot)


@BUILDERS.add("selp")
def _select(instruction: Instruction) -> Step:
    dtype = DTYPES[instruction.types[0]]
    return _typed(instruction, lambda a, b, which: np.where(which, a, b), dtype, dtype, PRED)


def _comparison(test: str, is_float: bool) -> Function:
    if test in ("nan", "num"):
        return lambda a, b: (np.isnan(a) | np.isnan(b)) == (test == "nan")
    compare: Function = _COMPARISONS[test[:2]]
    if test == "ne" and is_float:
        return lambda a, b: (a < b) | (a > b)
    if test.endswith("u"):
        return lambda a, b: compare(a, b) | np.isnan(a) | np.isnan(b)
    return compare


@BUILDERS.add("setp", f"{' '.join(_COMPARISONS)} equ neu ltu leu gtu geu num nan and or xor ftz")
def _set_predicate(instruction: Instruction) -> Step:
    (outs, left, right, *other), type = instruction.operands, instruction.types[0]
    if type.endswith("x2"):
        raise PtxError("comparing pairs is not emulated")
    (test,) = instruction.modifiers - {"ftz", *LOGIC}
    compare = _with_modifiers(instruction, _comparison(test, "f" in type))
    logic, dtype = [LOGIC[name] for name in instruction.modifiers & LOGIC.keys()], DTYPES[type]
    if not logic and "|" not in outs and type != "bf16":
        return _typed(instruction, compare)

    def step(lanes: Lanes) -> None:
        a, b = lanes.get(left, dtype), lanes.get(right, dtype)
        holds = compare(_from_bfloat16(a), _from_bfloat16(b)) if type == "bf16" else compare(a, b)
        results = [holds, ~holds]
        if logic:
            results = [logic[0](result, lanes.get(other[0], PRED)) for result in results]
        for name, result in zip(outs.split("|"), results, strict=False):
            lanes.put(name, result)

    return step


def _clamped(value: Array, dtype: DType) -> Any:
    """As a card converts to integers: NaN gives 0, and what is out of range the nearest end."""
    limits = np.iinfo(dtype)
    wide = value.astype(np.longdouble if dtype.itemsize == 8 else np.float64)
    wide[np.isnan(wide)] = 0
    return np.minimum(np.maximum(wide, limits.min), limits.max).astype(dtype)


@BUILDERS.add("cvt", "rn rni rzi rmi rpi ftz sat")
def _convert(instruction: Instruction) -> Step:
    (target, source), modifiers = instruction.types, instruction.modifiers
    element = target.removesuffix("x2")
    dtype, roundings = DTYPES[element], [_TO_WHOLE[name] for name in modifiers & _TO_WHOLE.keys()]
    if "f" not in target:
        if "f" not in source and "sat" not in modifiers:
            return _typed(instruction, lambda value: value.astype(dtype))
        instruction = instruction._replace(modifiers=modifiers - {"sat"})

    def convert(value: Array) -> Any:
        if source == "bf16":
            value = _from_bfloat16(value)
        for rounding in roundings:
            value = rounding(value)
        if element == "bf16":
            return _to_bfloat16(value)
        return value.astype(dtype) if "f" in target else _clamped(value, dtype)

    single = _with_modifiers(instruction, convert)
    if element == target:
        return _typed(instruction, single)
    return _typed(
        instruction, lambda high, low: np.stack([single(low), single(high)], 1).view(U32)[:, 0]
    )
