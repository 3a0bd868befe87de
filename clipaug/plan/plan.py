"""One clip's drawn ops as immutable data, and the part of them that targets follow."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.plan.ops import (
    Blend,
    EachFrame,
    FormatOp,
    NestedOp,
    Op,
    SpatialOp,
    TargetOp,
    Views,
    all_ops,
    decode_ops,
    encode_ops,
    follow_frame,
    ops_for_targets,
    per_frame,
    source_frames,
    spec_after,
    view_ops,
)
from clipaug.plan.spec import Spec, with_length
from clipaug.plan.text import html_table

Chain = tuple[SpatialOp, ...]


def matrix_of(spec: Spec, ops: Iterable[Op]) -> np.ndarray:
    """The 3x3 matrix that takes a source point (x, y, 1) through one frame's ops."""
    matrix = np.eye(3)
    for op in ops:
        if type(op) is Blend:
            raise ValueError("This plan has no matrix: AugMix does not move all points alike.")
        if isinstance(op, SpatialOp):
            matrix = op.matrix(spec) @ matrix
        spec = op.after(spec)
    return matrix


class Geometry(NamedTuple):
    """The ops of one view, less those that only change colours, over a clip of one channel."""

    source: Spec
    ops: tuple[Op, ...]

    @staticmethod
    def of(source: Spec, ops: Iterable[Op]) -> Geometry:
        plain = Spec(source.num_frames, 1, *source.size, torch.float32)
        return Geometry(plain, ops_for_targets(ops))

    @property
    def output(self) -> Spec:
        return spec_after(self.source, self.ops)

    @property
    def frames(self) -> Sequence[int]:
        return source_frames(self.source.num_frames, self.ops)

    def holds(self, *kinds: type) -> bool:
        return any(isinstance(op, kinds) for op in all_ops(self.ops))

    def by_frame(self) -> list[Chain]:
        """The spatial ops of each output frame."""
        count = len(self.frames)
        if EachFrame not in map(type, self.ops):
            return [spatial_ops(self.ops)] * count
        return [spatial_ops(follow_frame(self.ops, frame)[1]) for frame in range(count)]

    def after_picking(self) -> Geometry:
        """Its spatial ops alone, over a source that already holds the output's frames."""
        chains = self.by_frame()
        return Geometry(with_length(self.source, len(chains)), per_frame(chains))

    def inverse(self) -> Geometry:
        """The geometry that takes each output frame back to where it lay in its source frame."""
        frame = with_length(self.source, 1)
        return Geometry(self.output, per_frame([_undo(frame, ops) for ops in self.by_frame()]))


def geometry_of(ops: Sequence[Op]) -> tuple[Op, ...]:
    """Those that move frames and points, in each view."""
    kept = tuple([op for op in ops_for_targets(ops) if not isinstance(op, TargetOp | FormatOp)])
    if ops and type(last := ops[-1]) is Views:
        return (*kept, Views(tuple(map(geometry_of, last.chains))))
    return kept


def spatial_ops(ops: Iterable[Op]) -> Chain:
    return tuple(op for op in ops if isinstance(op, SpatialOp))


def _undo(spec: Spec, ops: Chain) -> tuple[Op, ...]:
    backwards: tuple[Op, ...] = ()
    for op in ops:
        backwards, spec = (*op.undo(spec), *backwards), op.after(spec)
    return backwards


FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Plan:
    """A record of the random choices that a pipeline made for one clip.

    `Transform.sample` makes a plan without touching a pixel. `apply` runs it, in any process and on
    any device, and `invert` maps predictions back through it. Print a plan to see its operations.

    Plans are immutable, and can be compared, hashed and pickled. A pickled plan opens in every
    later release. One from a release with a newer format is refused with a message to upgrade.

    Attributes:
        source: The `Spec` of the clip that the plan was drawn for.

    Example:
        >>> aug = ca.Compose([ca.CenterTemporalCrop(4), ca.RandomResizedCrop(32)])
        >>> plan = aug.sample(torch.zeros(8, 3, 60, 80), seed=7)
        >>> plan.frames, plan.output_size
        ((2, 3, 4, 5), (32, 32))
    """

    source: Spec
    _ops: tuple[Op, ...]
    _layout: str | None = None
    _keys: Mapping[Any, Any] | None = None

    @property
    def views(self) -> tuple[Plan, ...]:
        """A plan for each view, which is one of the clips that a step such as `FiveCrop` makes.

        Most pipelines give one view. If there are several, `output`, `output_size`, `frames` and
        `matrix` raise a ValueError, so read them from each view's plan. Views of views are listed
        in one flat tuple.
        """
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
        """The result's length, size and dtype, as a `Spec`."""
        return spec_after(self.source, self._only_view())

    @property
    def output_size(self) -> tuple[int, int]:
        """The (height, width) of the result's frames, in pixels."""
        return self.output.size

    @property
    def frames(self) -> tuple[int, ...]:
        """For each frame of the result, the index of the source frame that it comes from."""
        return tuple(source_frames(self.source.num_frames, self._only_view()))

    @property
    def matrix(self) -> torch.Tensor:
        """For each frame of the result, the matrix that maps source points to points in that frame.

        It is a float64 tensor of shape (T, 3, 3), and acts on columns (x, y, 1). Coordinates are in
        pixels, and pixel ``i`` covers ``[i, i + 1)``. After a perspective warp, divide the product
        by its third coordinate.

        Raises:
            ValueError: If the plan has `ElasticTransform`, `LensDistortion`, `Remap` or `AugMix`,
                which have no matrix.

        Example:
            >>> plan = ca.Crop(10, 20, 32, 32).sample(torch.zeros(8, 3, 60, 80))
            >>> point = torch.tensor([40.5, 30.5, 1.0], dtype=torch.float64)
            >>> (plan.matrix[0] @ point).tolist()
            [20.5, 20.5, 1.0]
        """
        ops = self._only_view()
        matrices = [
            matrix_of(self.source, follow_frame(ops, t)[1]) for t in range(len(self.frames))
        ]
        return torch.from_numpy(np.stack(matrices))

    def _then(self, later: Sequence[Plan]) -> Plan:
        """With a further plan for each of its views."""
        pairs = zip(view_ops(self._ops), later, strict=True)
        views = tuple([(*first, *second._ops) for first, second in pairs])
        ops = (Views(views),) if Views in map(type, self._ops) else views[0]
        return Plan(self.source, ops, self._layout, self._keys)

    def _stored(self) -> tuple[Any, ...]:
        return astuple(self.source), encode_ops(self._ops), self._layout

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


_UNSAID = ("mask_fill", None), ("size", None), ("grey", False)
_LONG_FRACTION = re.compile(r"\d+\.\d{5,}(?![\de])")


def describe(ops: Iterable[Op]) -> list[str]:
    lines = []
    for op in ops:
        if isinstance(op, NestedOp):
            for index, chain in enumerate(op.chains):
                lines.append(f"{op.chain_name} {index}: {', '.join(describe(chain)) or 'nothing'}")
        else:
            shown = (
                f"{name}={value!r}"
                for name, value in zip(op.__match_args__, op.fields(), strict=True)
                if type(value) is not bytes and (name, value) not in _UNSAID
            )
            text = f"{type(op).__name__}({', '.join(shown)})"
            text = _LONG_FRACTION.sub(lambda number: f"{float(number[0]):.4g}", text)
            lines.append(text)
    return lines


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
    return Plan(Spec(*source), decode_ops(ops), *settings)
