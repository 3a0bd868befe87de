"""One clip's drawn ops, as immutable data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch

from clipaug.plan.frames import follow_frame, source_frames
from clipaug.plan.geometry import matrix_of
from clipaug.plan.ops import OP_TYPES, Blend, EachFrame, Op, PatchMask, Views, spec_after
from clipaug.plan.spec import Spec
from clipaug.plan.text import html_table

FORMAT_VERSION = 1

_OPS_BY_NAME = {kind.__name__: kind for kind in OP_TYPES}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Plan:
    """What a pipeline drew for one clip. `transform.sample` makes one and `apply` runs it."""

    source: Spec
    _ops: tuple[Op, ...]
    _layout: str | None = None
    _keys: Mapping[Any, Any] | None = None

    @property
    def views(self) -> tuple[Plan, ...]:
        """A plan for each view of the result. Most pipelines give one."""
        return tuple(
            Plan(self.source, ops, self._layout, self._keys) for ops in view_ops(self._ops)
        )

    def _only_view(self) -> tuple[Op, ...]:
        first, *others = view_ops(self._ops)
        if others:
            raise ValueError(f"This plan has {len(others) + 1} views. Ask one of plan.views.")
        return first

    @property
    def output(self) -> Spec:
        return spec_after(self.source, self._only_view())

    @property
    def output_size(self) -> tuple[int, int]:
        """(height, width) of the result."""
        return self.output.size

    @property
    def frames(self) -> tuple[int, ...]:
        """For each output frame, the source frame that it comes from."""
        return tuple(source_frames(self.source.num_frames, self._only_view()))

    @property
    def matrix(self) -> torch.Tensor:
        """(T, 3, 3) float64: for each output frame, source points (x, y, 1) to output points."""
        ops = self._only_view()
        each = [matrix_of(self.source, follow_frame(ops, t)[1]) for t in range(len(self.frames))]
        return torch.from_numpy(np.stack(each))

    def _stored(self) -> tuple[Any, ...]:
        return astuple(self.source), _encode(self._ops), self._layout

    def __reduce__(self) -> tuple[Any, ...]:
        return load_plan, (FORMAT_VERSION, *self._stored(), self._keys)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._stored() == other._stored()

    def __hash__(self) -> int:
        return hash(self._stored())

    def _title(self) -> str:
        return f"Plan: {self.source} -> {', '.join(str(view.output) for view in self.views)}"

    def __repr__(self) -> str:
        return "\n  ".join([self._title(), *describe(self._ops)])

    def _repr_html_(self) -> str:
        rows, spec = [], self.source
        for op in self._ops:
            spec = op.after(spec)
            rows.append(("\n".join(describe((op,))), "" if type(op) is Views else str(spec)))
        return html_table(self._title(), ("op", "gives"), rows)


def view_ops(ops: tuple[Op, ...]) -> list[tuple[Op, ...]]:
    """For each view, its ops from the source on."""
    if not ops or type(last := ops[-1]) is not Views:
        return [ops]
    return [ops[:-1] + view for chain in last.chains for view in view_ops(chain)]


_CHAIN_NAMES = {EachFrame: "frame", Views: "view", Blend: "blended chain"}
_LONG_FRACTION = re.compile(r"\d+\.\d{5,}(?![\de])")


def describe(ops: tuple[Any, ...]) -> list[str]:
    lines = []
    for op in ops:
        if name := _CHAIN_NAMES.get(type(op)):
            for index, chain in enumerate(op.chains):
                lines.append(f"{name} {index}: {', '.join(describe(chain)) or 'nothing'}")
        else:
            text = f"PatchMask(shape={op.shape})" if type(op) is PatchMask else repr(op)
            text = _LONG_FRACTION.sub(lambda number: f"{float(number[0]):.4g}", text)
            lines.append(text.replace(", mask_fill=None", ""))
    return lines


def _encode(ops: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple((type(op).__name__, *_within_chains(type(op), op, _encode)) for op in ops)


def _decode(ops: tuple[Any, ...]) -> tuple[Op, ...]:
    kinds_and_fields = [(_OPS_BY_NAME[op[0]], op[1:]) for op in ops]
    return tuple(kind(*_within_chains(kind, fields, _decode)) for kind, fields in kinds_and_fields)


def _within_chains(kind: type, fields: tuple[Any, ...], convert: Any) -> tuple[Any, ...]:
    return (tuple(map(convert, fields[0])), *fields[1:]) if kind in _CHAIN_NAMES else fields


def check_format(what: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {what} was stored in format {version}, and this clipaug reads formats up to "
            f"{FORMAT_VERSION}. Upgrade clipaug."
        )


def load_plan(version: int, *stored: Any) -> Plan:
    """Pickles refer to this function by its module and name, so it must stay importable."""
    check_format("plan", version)
    source, ops, *settings = stored
    return Plan(Spec(*source), _decode(ops), *settings)
