"""The ops that lie between two draws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clipaug.plan.errors import InputError
from clipaug.plan.ops import OP_TYPES, Crop, Noise, Op
from clipaug.plan.random import Rng, extend_key
from clipaug.plan.spec import Spec


class DriftRng(Rng):
    """Both ends of a drift make the same decisions, but draw their own amounts."""

    __slots__ = ("_amounts",)

    def __init__(self, state: int, end: int) -> None:
        super().__init__(state)
        self._amounts = Rng(extend_key(state, end))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return self._amounts.uniform(low, high)

    def integers(self, low: int, high: int | None = None) -> int:
        return self._amounts.integers(low, high)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        return self._amounts.normal(loc, scale)


def _between(first: Any, last: Any, share: float) -> Any:
    kinds = {type(first), type(last)}
    if kinds <= {int, float}:
        value = first if first == last else first * (1 - share) + last * share
        return value if float in kinds else round(value)
    if len(kinds) == 1 and isinstance(first, tuple) and len(first) == len(last):
        parts = [_between(a, b, share) for a, b in zip(first, last, strict=True)]
        return type(first)(*parts) if type(first) in OP_TYPES else tuple(parts)
    if len(kinds) > 1 or first != last:
        raise InputError(
            "its two draws took different steps, so there is nothing in between. Inside Drift, "
            "decide what to do with rng.random() or rng.choice(), and how much with rng.uniform()."
        )
    return first


def frame_ops(
    spec: Spec, first: Sequence[Op], last: Sequence[Op], frame: int, share: float
) -> tuple[Op, ...]:
    """The ops of one frame of `spec`, `share` of the way from one draw to the other."""
    ops = []
    for op in _between(tuple(first), tuple(last), share):
        if type(op) is Crop:  # a corner and a size that both round up could leave the frame
            top, left = min(op.top, spec.height - op.height), min(op.left, spec.width - op.width)
            op = op._replace(top=top, left=left)
        elif type(op) is Noise:
            op = op._replace(frame=frame)
        spec = op.after(spec)
        ops.append(op)
    return tuple(ops)
