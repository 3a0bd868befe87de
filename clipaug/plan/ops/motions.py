"""The ops for a user's matrix or grid. A mirror becomes a `Flip`, which swaps left and right."""

from __future__ import annotations

from typing import Any

import numpy as np

from clipaug.plan.errors import InputError
from clipaug.plan.fields import stored
from clipaug.plan.ops.base import Op
from clipaug.plan.ops.spatial import Flip, Grid, Perspective
from clipaug.plan.spec import Spec

# A warp op's interpolation, fill, damped, mask_fill and mode.
Sampling = tuple[Any, ...]
PLAIN: Sampling = "bilinear", (0.0,), False, None, "constant"


def _mirror(slopes: np.ndarray) -> Flip | None:
    """The flip that a 2x2 matrix holds, if it turns the picture over."""
    (xx, xy), (yx, yy) = slopes.tolist()
    return Flip(horizontal=not yy < 0 < xx) if xx * yy < xy * yx else None


def by_matrix(
    matrix: np.ndarray, spec: Spec, size: tuple[int, int], sampling: Sampling = PLAIN
) -> list[Op]:
    """`matrix` takes points of a clip of `spec` to a result of `size`."""
    if flip := _mirror(matrix[:2, :2] * matrix[2, 2] - np.outer(matrix[:2, 2], matrix[2, :2])):
        matrix = matrix @ flip.matrix(spec)
    inverse = np.linalg.inv(matrix)
    if abs(inverse[2, 2]) < 1e-12 * abs(inverse).max():
        raise InputError("its matrix takes the horizon through the result's top left corner.")
    coefficients = tuple((inverse / inverse[2, 2]).ravel().tolist()[:8])
    fields: Sampling = coefficients, *sampling, None if size == spec.size else size
    return [flip, Perspective(*fields)] if flip else [Perspective(*fields)]


def by_grid(grid: np.ndarray, sampling: Sampling = PLAIN) -> list[Op]:
    """`grid` is float32 of (H, W, 2). Whether it mirrors is judged at its centre."""
    height, width, _ = grid.shape
    y, x = height // 2, width // 2
    if flip := _mirror(grid[y, x, :, None] - np.stack([grid[y, x - 1], grid[y - 1, x]], 1)):
        grid = grid * np.array((-1, 1) if flip.horizontal else (1, -1), "<f4")
    remap = Grid((height, width), stored(grid), *sampling)
    return [flip, remap] if flip else [remap]
