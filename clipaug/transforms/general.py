"""General steps that take a user's own numbers, and run fused like any other."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from clipaug.plan import ops
from clipaug.plan.fields import stored
from clipaug.plan.ops import motions
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    PaddingMode,
    Size,
    WarpInterpolation,
    is_sequence,
)
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import SIZE, Number, Ranges, checked
from clipaug.transforms.warps import Warping

Values = torch.Tensor | ArrayLike

MOST_CHANNELS, MOST_ENTRIES, MOST_VALUES, MOST_KERNEL_SIDE = 64, 65536, 1 << 26, 63
# A table of floats past this is in levels, by mistake.
_MOST_SHARE = 16


def _array(owner: object, name: str, value: Values, allowed: str, *shapes: Any) -> np.ndarray:
    """Finite numbers in one of `shapes`, which hold a range of sizes for each axis."""
    check = Arguments(owner)
    if isinstance(value, torch.Tensor):
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow else value).numpy(force=True)
    try:
        array = np.asarray(value)
    except ValueError:
        check.refuse(name, allowed, "rows of different lengths")
    if array.dtype.kind not in "biuf":
        check.refuse(name, f"numbers, as {allowed}", str(array.dtype), TypeError)
    fits = (len(s) == array.ndim and all(map(range.__contains__, s, array.shape)) for s in shapes)
    if not any(fits):
        raise ValueError(f"{check.owner}: {name} must be {allowed}, got the shape {array.shape}.")
    if array.size > MOST_VALUES:
        check.refuse(name, f"at most {MOST_VALUES:,} numbers", array.size)
    if not (most := max(-float(array.min()), float(array.max()))) <= 1e30:
        check.refuse(name, "finite numbers within 1e30", most)
    return array


def _upto(most: int, least: int = 1) -> range:
    return range(least, most + 1)


def _tensor(array: np.ndarray) -> torch.Tensor:
    """A copy, so that a later change to the caller's array does not reach the step."""
    return torch.from_numpy(array.astype("<f4", order="C"))


def _rows(array: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, array.astype(float).tolist()))


_CHANNELS, _ANY = _upto(MOST_CHANNELS), _upto(MOST_VALUES)


class ColorMatrix(Transform):
    """Make each channel a weighted sum of the channels, plus an offset.

    An integer clip is rounded and clamped to its range. Floats are not clamped. On a GPU, a matrix
    for more than three channels runs on plain torch.

    Args:
        matrix: A row for each channel of the result, with a weight for each channel of the clip.
            There may be up to 64 of each.
        offset: What is added, as a share of the range from black to white: one number, or one for
            each row.

    Example:
        >>> swap = ca.ColorMatrix([[0, 0, 1], [0, 1, 0], [1, 0, 0]], offset=0.1)
        >>> swap(torch.tensor([0.0, 0.2, 0.4]).view(1, 3, 1, 1)).flatten()
        tensor([0.5000, 0.3000, 0.1000])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"offset": Number(usual=(-0.5, 0.5))}

    def __init__(self, matrix: Values, offset: Values = 0.0) -> None:
        super().__init__()
        allowed = f"(channels after, channels before), of up to {MOST_CHANNELS} each"
        self.matrix = _rows(_array(self, "matrix", matrix, allowed, (_CHANNELS, _CHANNELS)))
        rows = len(self.matrix)
        allowed = f"one number, or one for each of the matrix's {rows} rows"
        shares = _array(self, "offset", offset, allowed, (), (_upto(rows, rows),)).astype(float)
        self.offset: Any = tuple(shares.tolist()) if shares.ndim else float(shares)

    def _loosest(self, value: Any) -> Any:
        return {"offset": [0.0], "matrix": [[[0.0]] * (len(value) if is_sequence(value) else 1)]}

    def draw(self, rng: Rng, spec: Spec) -> Any:
        rows, offset = self.matrix, self.offset
        offsets = offset if type(offset) is tuple else (offset,) * len(rows)
        return ops.ChannelMix(tuple([(*row, own) for row, own in zip(rows, offsets, strict=True)]))


class Lookup(Transform):
    """Pass each value through a curve, given as a table.

    The first entry is what black becomes, and the last is what white becomes. Values between two
    entries are interpolated, so one table suits every dtype. With 256 entries on uint8, this is
    OpenCV's `LUT`.

    Args:
        table: From 2 to 65,536 entries, or a row of them for each of up to 64 channels. Floats are
            shares of white, from -16 to 16. In a uint8 or uint16 table, white is 255 or 65,535. In
            other integers, it is the table's last index, so ``range(256)`` changes nothing.

    Example:
        >>> lift = ca.Lookup([0.0, 0.8, 1.0])
        >>> lift(torch.tensor([0.0, 0.25, 0.5, 1.0]).view(1, 1, 1, 4)).flatten()
        tensor([0.0000, 0.4000, 0.8000, 1.0000])
    """

    _is_random = False

    def __init__(self, table: Values) -> None:
        super().__init__()
        entries = _upto(MOST_ENTRIES, 2)
        allowed = f"2 to {MOST_ENTRIES:,} entries, or (channels, entries) for up to {MOST_CHANNELS}"
        array = _array(self, "table", table, allowed, (entries,), (_CHANNELS, entries))
        ends = array.min().item(), array.max().item()
        if array.dtype.kind != "f":
            white = {"uint8": 255, "uint16": 65535}.get(array.dtype.name, array.shape[-1] - 1)
            if ends[0] < 0 or ends[1] > white:
                allowed = f"integers from 0 to its last index, {white}, or else uint8 or floats"
                Arguments(self).refuse("table", allowed, ends)
            array = array / white
        elif max(-ends[0], ends[1]) > _MOST_SHARE:
            allowed = f"shares of white within {_MOST_SHARE} (divide levels by 255), or integers"
            Arguments(self).refuse("table", allowed, ends)
        self.table = _tensor(array)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        tables = np.atleast_2d(self.table.numpy())
        return ops.Curve(tables.shape, stored(tables))


class Multiply(Transform):
    """Multiply every frame by a map of gains, as for a vignette or a shadow.

    A map of another size than the frame is stretched over it bilinearly, so a small one will do for
    smooth light. An integer clip is rounded and clamped to its range. Floats are not clamped.

    Args:
        gain_map: The factors, as (height, width), or as (channels, height, width) with one plane or
            one for each of up to 64 channels. It may hold 2^26 numbers.

    Example:
        >>> fade = ca.Multiply([[1.0, 0.5, 0.0]])
        >>> fade(torch.ones(8, 3, 2, 3))[0, 0]
        tensor([[1.0000, 0.5000, 0.0000],
                [1.0000, 0.5000, 0.0000]])
    """

    _is_random = False

    def __init__(self, gain_map: Values) -> None:
        super().__init__()
        allowed = f"(height, width), or (channels, height, width) for up to {MOST_CHANNELS}"
        shapes = (_ANY, _ANY), (_CHANNELS, _ANY, _ANY)
        self.gain_map = _tensor(_array(self, "gain_map", gain_map, allowed, *shapes))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        *_, planes, height, width = 1, *self.gain_map.shape
        return ops.Gain((planes, height, width), stored(self.gain_map.numpy()))


def correlation(kernel: np.ndarray) -> ops.Correlate:
    """An even side's centre is its later middle pixel, so it gets a zero at the end."""
    height, width = kernel.shape
    odd = np.zeros((height | 1, width | 1), "<f4")
    odd[:height, :width] = kernel
    return ops.Correlate((height | 1, width | 1), odd.tobytes())


class Convolve(Transform):
    """Filter each frame and channel with a 2-D kernel, as OpenCV's `filter2D` does.

    As there, the kernel is not flipped or normalised, its centre is at (height // 2, width // 2),
    and the border is mirrored. Zero weights cost nothing, and a kernel that is a column times a row
    is run as those two where that is quicker. An integer clip is rounded and clamped to its range.

    Args:
        kernel: The weights, as (height, width), with up to 63 a side.

    Example:
        >>> slope = ca.Convolve([[-1.0, 0.0, 1.0]])
        >>> slope(torch.tensor([0.0, 0.1, 0.4, 0.9]).view(1, 1, 1, 4)).flatten()
        tensor([0.0000, 0.4000, 0.8000, 0.0000])
    """

    _is_random = False

    def __init__(self, kernel: Values) -> None:
        super().__init__()
        side, allowed = _upto(MOST_KERNEL_SIDE), f"(height, width), up to {MOST_KERNEL_SIDE} a side"
        self.kernel = _tensor(_array(self, "kernel", kernel, allowed, (side, side)))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return correlation(self.kernel.numpy())


class Warp(Warping):
    """Move the picture by an affine or perspective matrix. Targets follow it.

    Points are (x, y) in pixels from the frame's top left corner, so the first pixel's centre is
    (0.5, 0.5). OpenCV puts that at (0, 0). A matrix that mirrors the picture counts as a flip, so
    the `pairs` of `Keypoints` change places.

    Args:
        matrix: A 2x3 or 3x3 matrix that takes a point (x, y, 1) of the clip to the result. It must
            have an inverse.
        size: The result's (height, width) in pixels, or one integer for a square. None keeps the
            clip's size.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. It does not smooth as
            it shrinks, so use `Resize` to shrink by more than 2.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). It applies to
            masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`.

    Example:
        >>> shift = ca.Warp([[1, 0, 10], [0, 1, 5]])
        >>> clip, points = shift(torch.rand(1, 3, 90, 160), ca.Keypoints(torch.ones(1, 1, 2)))
        >>> points.data
        tensor([[[11.,  6.]]])
    """

    _is_random = False
    _damps = False
    _argument_ranges: ClassVar[Ranges] = {"size": replace(SIZE, optional=True)}

    def __init__(
        self,
        matrix: Values,
        size: Size | None = None,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        array = _array(self, "matrix", matrix, "2x3 or 3x3", (_upto(3, 2), _upto(3, 3)))
        self.matrix = _rows(array)
        if not abs(np.linalg.det(self._square())) > 1e-12:
            Arguments(self).refuse("matrix", "a matrix with an inverse", self.matrix)
        self.size = checked(self, "size", size)

    def _square(self) -> np.ndarray:
        return np.array((*self.matrix, (0, 0, 1))[:3])

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return motions.by_matrix(self._square(), spec, self.size or spec.size, self._sampling())


class Remap(Warping):
    """Read each pixel of the result from any point of the clip, as `grid_sample` does.

    Masks, maps and flow follow. Boxes and points follow through the grid's inverse, so they need a
    grid that does not fold the picture over itself. A point that the result does not show ends
    outside it. A plan with this step has no `Plan.matrix`, and `invert` cannot undo it.

    Args:
        grid: For each pixel of the result, the (x, y) to read, as (height, width, 2). The clip's
            left and top edges are at -1, and its right and bottom edges at 1. It may hold 2^26
            numbers.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). It applies to
            masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`.

    Example:
        >>> line = torch.linspace(-0.5, 0.5, 32)
        >>> middle = ca.Remap(torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1))
        >>> middle(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 32, 32])
    """

    _is_random = False
    _damps = False

    def __init__(
        self,
        grid: Values,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.grid = checked_grid(self, "grid", grid)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return motions.by_grid(self.grid.numpy(), self._sampling())


def checked_grid(owner: object, name: str, grid: Values) -> torch.Tensor:
    return _tensor(_array(owner, name, grid, "(height, width, 2)", (_ANY, _ANY, _upto(2, 2))))
