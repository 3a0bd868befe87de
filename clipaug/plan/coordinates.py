"""Where ops move points. Pixel `i` covers [i, i + 1)."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from clipaug.plan.ops import Affine, Blend, Crop, Elastic, Flip, Op, Pad, Perspective, Resize
from clipaug.plan.spec import Spec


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
