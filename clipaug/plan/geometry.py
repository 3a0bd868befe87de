"""The part of a plan that targets follow: where it takes frames and points."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops, follow_frame, source_frames
from clipaug.plan.ops import (
    GEOMETRY,
    ON_TARGETS,
    Affine,
    AsTensor,
    Blend,
    Crop,
    EachFrame,
    Elastic,
    Flip,
    Mix,
    Op,
    Pad,
    Perspective,
    PickFrames,
    Resize,
    spec_after,
)
from clipaug.plan.spec import Spec, with_length


def scale_and_shift(op: Op, spec: Spec) -> tuple[float, float, float, float]:
    match op:
        case Crop():
            return 1, 1, -op.left, -op.top
        case Pad():
            return 1, 1, op.left, op.top
        case Resize():
            return op.width / spec.width, op.height / spec.height, 0, 0
        case Flip():
            return (-1, 1, spec.width, 0) if op.horizontal else (1, -1, 0, spec.height)
    return 1, 1, 0, 0


def op_matrix(op: Op, spec: Spec) -> np.ndarray:
    if isinstance(op, Elastic | Blend):
        name = "ElasticTransform" if isinstance(op, Elastic) else "AugMix"
        raise ValueError(f"This plan has no matrix: {name} does not move all points alike.")
    if isinstance(op, Affine | Perspective):
        return np.linalg.inv(np.reshape(op.inverse(spec), (3, 3)))
    scale_x, scale_y, shift_x, shift_y = scale_and_shift(op, spec)
    return np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y], [0, 0, 1]])


def matrix_of(spec: Spec, ops: Iterable[Op]) -> np.ndarray:
    """The 3x3 matrix that takes a source point (x, y, 1) through one frame's ops."""
    matrix = np.eye(3)
    for op in ops:
        matrix = op_matrix(op, spec) @ matrix
        spec = op.after(spec)
    return matrix


# Blend and Mix stay so that targets can refuse them.
_KEPT = frozenset((*GEOMETRY, *ON_TARGETS, PickFrames, Blend, Mix))
_FILLED = (Pad, Affine, Perspective, Elastic)
_NO_FILL = (0.0,)


class Geometry(NamedTuple):
    """The ops of one view, less those that only change colours, over a clip of one channel."""

    source: Spec
    ops: tuple[Op, ...]

    @staticmethod
    def of(source: Spec, ops: Iterable[Op]) -> Geometry:
        return Geometry(Spec(source.num_frames, 1, *source.size, torch.float32), _kept(ops))

    @property
    def output(self) -> Spec:
        return spec_after(self.source, self.ops)

    @property
    def frames(self) -> Sequence[int]:
        return source_frames(self.source.num_frames, self.ops)

    def holds(self, *kinds: type) -> bool:
        return any(isinstance(op, kinds) for op in all_ops(self.ops))

    def by_frame(self) -> list[tuple[Op, ...]]:
        """The geometry of each output frame."""
        count = len(self.frames)
        if EachFrame not in map(type, self.ops):
            return [_geometry(self.ops)] * count
        return [_geometry(follow_frame(self.ops, frame)[1]) for frame in range(count)]

    def after_picking(self) -> Geometry:
        """Its geometry alone, over a source that already holds the output's frames."""
        chains = self.by_frame()
        return Geometry(with_length(self.source, len(chains)), over_frames(chains))

    def inverse(self) -> Geometry:
        """Takes each output frame back to where it lay in its source frame."""
        frame = with_length(self.source, 1)
        return Geometry(self.output, over_frames([_undone(frame, own) for own in self.by_frame()]))


def over_frames(chains: Sequence[tuple[Op, ...]]) -> tuple[Op, ...]:
    return chains[0] if len(set(chains)) == 1 else (EachFrame(tuple(chains)),)


def _geometry(ops: Iterable[Op]) -> tuple[Op, ...]:
    return tuple(op for op in ops if isinstance(op, GEOMETRY))


def _kept(ops: Iterable[Any]) -> tuple[Op, ...]:
    kept: list[Op] = []
    for op in ops:
        if type(op) is EachFrame:
            kept += over_frames([_kept(chain) for chain in op.chains])
        elif type(op) is Blend:
            kept.append(Blend((), ()))
        elif type(op) in _KEPT or (type(op) is AsTensor and op.unwraps):
            kept.append(op._replace(fill=_NO_FILL) if isinstance(op, _FILLED) else op)
    return tuple(kept)


def _undone(spec: Spec, ops: Iterable[Op]) -> tuple[Op, ...]:
    backwards: tuple[Op, ...] = ()
    for op in ops:
        backwards, spec = (*_undo(op, spec), *backwards), op.after(spec)
    return backwards


def _undo(op: Op, before: Spec) -> list[Op]:
    height, width = before.size
    if isinstance(op, Crop):
        rest = width - op.left - op.width, height - op.top - op.height
        return [Pad(op.left, op.top, *rest, "constant", _NO_FILL)]
    if isinstance(op, Pad):
        return [Crop(op.top, op.left, height, width)]
    if isinstance(op, Resize):
        return [op._replace(height=height, width=width)]
    if isinstance(op, Flip):
        return [op]
    if not isinstance(op, Affine | Perspective):
        raise InputError("an ElasticTransform cannot be undone. Leave it out of this pipeline.")
    forwards = np.linalg.inv(np.reshape(op.inverse(before), (3, 3)))
    eight = tuple((forwards / forwards[2, 2]).ravel().tolist()[:8])
    warp = Perspective(eight, op.interpolation, _NO_FILL, False, op.mask_fill)
    after = op.after(before)
    if after.size == before.size:
        return [warp]
    # A perspective warp keeps its canvas, so that has to hold both sizes.
    more = max(width - after.width, 0), max(height - after.height, 0)
    return [Pad(0, 0, *more, "constant", _NO_FILL), warp, Crop(0, 0, height, width)]
