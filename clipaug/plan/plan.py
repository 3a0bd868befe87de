"""One clip's drawn ops, as immutable data."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch

from clipaug.plan.coordinates import matrix_of
from clipaug.plan.ops import OP_TYPES, AsLayout, EachFrame, Op, ops_of_frame, spec_after
from clipaug.plan.spec import Spec

FORMAT_VERSION = 1

_OPS_BY_NAME = {kind.__name__: kind for kind in OP_TYPES}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Plan:
    """What a pipeline drew for one clip. `transform.sample` makes one and `apply` runs it."""

    source: Spec
    _ops: tuple[Op, ...]
    _layout: str | None = None

    @property
    def output(self) -> Spec:
        return spec_after(self.source, self._ops)

    @property
    def output_size(self) -> tuple[int, int]:
        """(height, width) of the result."""
        return self.output.size

    @property
    def frames(self) -> tuple[int, ...]:
        """For each output frame, the source frame that it comes from."""
        return tuple(range(self.source.num_frames))

    @property
    def matrix(self) -> torch.Tensor:
        """(T, 3, 3) float64: for each output frame, source points (x, y, 1) to output points."""
        each = [matrix_of(self.source, ops_of_frame(self._ops, frame)) for frame in self.frames]
        return torch.from_numpy(np.stack(each))

    def _stored(self) -> tuple[Any, ...]:
        return astuple(self.source), _encode(self._ops), self._layout

    def __reduce__(self) -> tuple[Any, ...]:
        return load_plan, (FORMAT_VERSION, *self._stored())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._stored() == other._stored()

    def __hash__(self) -> int:
        return hash(self._stored())

    def __repr__(self) -> str:
        return "\n  ".join([f"Plan: {self.source} -> {self.output}", *describe(self._ops)])


def split_plan(plan: Plan, at: int) -> tuple[Plan, Plan]:
    """The first `at` ops and the rest. Run one after the other, they give the plan's result."""
    head = Plan(plan.source, plan._ops[:at], plan._layout)
    layouts = [op.layout for op in ops_of_frame(head._ops, 0) if type(op) is AsLayout]
    return head, Plan(head.output, plan._ops[at:], layouts[-1] if layouts else plan._layout)


def describe(ops: tuple[Op, ...]) -> list[str]:
    lines = []
    for op in ops:
        if type(op) is EachFrame:
            for frame, chain in enumerate(op.chains):
                lines.append(f"frame {frame}: {', '.join(describe(chain)) or 'nothing'}")
        else:
            lines.append(repr(op))
    return lines


def _encode(ops: tuple[Op, ...]) -> tuple[Any, ...]:
    return tuple(
        (type(op).__name__, *(map(_encode, op.chains) if type(op) is EachFrame else op))
        for op in ops
    )


def _decode(ops: tuple[Any, ...]) -> tuple[Op, ...]:
    return tuple(
        EachFrame(tuple(map(_decode, fields)))
        if name == "EachFrame"
        else _OPS_BY_NAME[name](*fields)
        for name, *fields in ops
    )


def check_format(what: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {what} was stored in format {version}, and this clipaug reads formats up to "
            f"{FORMAT_VERSION}. Upgrade clipaug."
        )


def load_plan(version: int, *stored: Any) -> Plan:
    """Pickles refer to this function by its module and name, so it must stay importable."""
    check_format("plan", version)
    source, ops, layout = stored
    return Plan(Spec(*source), _decode(ops), layout)
