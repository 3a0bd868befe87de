"""Ops that hold a user's own numbers, and the colour ops and filters that those cannot express.

Arrays are a shape and little-endian float32 bytes, which are immutable and store as they are.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch

from clipaug.plan import program
from clipaug.plan.axis import Filter
from clipaug.plan.errors import WrongChannels
from clipaug.plan.fields import Array
from clipaug.plan.ops.base import check_grey_or_rgb, check_per_channel
from clipaug.plan.ops.pixels import Cast, FilterOp, PointwiseOp
from clipaug.plan.program import Instruction, Opcode
from clipaug.plan.spec import Spec, full_level, with_channels
from clipaug.plan.stage import Kernel, StageBuilder

# Past this many taps for each row and column, two passes through floats are quicker than one.
_SEPARABLE_GAIN = 4


def _check_planes(what: str, planes: int, spec: Spec) -> None:
    if planes not in (1, spec.channels):
        raise WrongChannels(
            f"its {what} is for {planes} channels, and the clip has {spec.channels}.", (planes,)
        )


class _OnValues(PointwiseOp, family=True):
    reads_whole_clip = depends_on_frame = False


class ChannelMix(_OnValues):
    """Each row of `matrix` makes a channel: a weight for each channel, and then an offset."""

    matrix: tuple[tuple[float, ...], ...]

    assumes_unit_range = False

    @property
    def structure(self) -> Hashable:
        return ChannelMix, len(self.matrix[0]), *[row[-1] for row in self.matrix]

    @property
    def amounts(self) -> tuple[float, ...]:
        return tuple([weight for row in self.matrix for weight in row[:-1]])

    def after(self, spec: Spec) -> Spec:
        if (taken := len(self.matrix[0]) - 1) != spec.channels:
            raise WrongChannels(
                f"its matrix is for {taken} channels, and the clip has {spec.channels}.", (taken,)
            )
        return with_channels(spec, len(self.matrix))

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        top, stage.channels = full_level(stage.dtype), len(self.matrix)
        weights = map(stage.amount, count())
        rows = ((*islice(weights, len(row) - 1), row[-1] * top) for row in self.matrix)
        stage.add(Opcode.MATRIX, *chain.from_iterable(rows))
        stage.round()


class Curve(_OnValues):
    """Tables of (channels or 1, entries), in shares of white. It interpolates between entries."""

    shape: tuple[int, int]
    values: bytes

    assumes_unit_range = True

    def after(self, spec: Spec) -> Spec:
        _check_planes("table", self.shape[0], spec)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        stage.add(Opcode.LOOKUP, full_level(stage.dtype), Array(self.shape, self.values))
        stage.round()


class Gain(_OnValues):
    """Factors of (channels or 1, height, width), which are stretched over the frame."""

    shape: tuple[int, int, int]
    values: bytes

    assumes_unit_range = False

    def after(self, spec: Spec) -> Spec:
        _check_planes("gain map", self.shape[0], spec)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_positions()
        stage.add(Opcode.GAIN, *stage.position(), *stage.size, Array(self.shape, self.values))
        stage.round()


class Offset(_OnValues):
    """Adds shares of white, one for all channels or one for each, and clamps."""

    shares: tuple[float, ...]

    assumes_unit_range = True

    def after(self, spec: Spec) -> Spec:
        check_per_channel("the shift", self.shares, spec)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        top, channels = full_level(stage.dtype), stage.channels
        shifts = (share * top for share in program.each_channel(self.shares, channels))
        stage.add(Opcode.AFFINE, *shifts, *[1.0] * channels)
        stage.add(Opcode.CLAMP, top)
        stage.round()


class HsvShift(_OnValues):
    """Adds to the hue in turns, and to the saturation and value in shares of their ranges."""

    hue: float
    saturation: float
    value: float

    assumes_unit_range = True

    @property
    def structure(self) -> Hashable:
        return HsvShift, self.saturation, self.value

    @property
    def amounts(self) -> tuple[float, ...]:
        return (self.hue,)

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        if stage.channels == 1:
            return Offset((self.value,)).lower(stage)
        stage.before_arithmetic()
        top = full_level(stage.dtype)
        stage.add(Opcode.CLAMP, top)
        stage.add(Opcode.TINT, self.saturation, self.value * top, top)
        stage.add(Opcode.HUE, stage.amount(0))
        stage.add(Opcode.CLAMP, top)
        stage.round()


class LocalEqualize(_OnValues):
    """OpenCV's CLAHE on the luma, at 256 levels. Every channel changes as the luma does."""

    limit: float
    tiles: tuple[int, int]  # down and across

    assumes_unit_range = True

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        if stage.is_positional:  # the tiles may reach into a border, which has no place of its own
            stage.restart()
        stage.before_statistics()
        channels, sides = stage.channels, list(zip(stage.size, self.tiles, strict=True))
        stage.program += program.casting(stage.dtype, torch.uint8, True, channels)
        # If the tiles do not fit both sides, OpenCV mirrors the picture past both.
        grows = any(side % count for side, count in sides)
        height, width = (side // count + grows for side, count in sides)
        weights = program.LUMA_WEIGHTS if channels == 3 else (1.0,)
        luma = (
            Instruction(Opcode.MATRIX, 1, (*weights, 0.5)),
            Instruction(Opcode.TRUNCATE, 1, (0, 255)),
        )
        most = max(int(self.limit * height * width / 256), 1)
        slot = stage.reduce_tiles(self.tiles, (height, width), min(most, height * width), luma)
        stage.before_positions()
        stage.add(Opcode.TILES, slot, *stage.position(), height, width, *self.tiles)
        stage.add(Opcode.CLAMP, 255)
        stage.program += program.casting(torch.uint8, stage.dtype, True, channels)
        stage.round()


class Correlate(FilterOp):
    """OpenCV's `filter2D`, over a reflected border. Both sides of `shape` are odd."""

    shape: tuple[int, int]
    values: bytes

    torch_only = assumes_unit_range = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        kernels, dtype = _kernels_of(self.shape, self.values), stage.dtype
        is_widened = len(kernels) > 1 and dtype.itemsize < 4
        if is_widened:
            Cast(torch.float32, False).lower(stage)
        for kernel, *parameters in kernels:
            stage.start_kernel(kernel, Filter.NONE, stage.size, *parameters)
        if is_widened:
            # Only a program's results are rounded as they are stored.
            stage.dtype, stage.program = dtype, (program.scaling(1.0, stage.channels),)
            stage.round()


@lru_cache(maxsize=64)
def _kernels_of(shape: tuple[int, int], values: bytes) -> list[tuple[Any, ...]]:
    """Each stage's kernel and parameters."""
    weights = Array(shape, values).numpy().astype(float)
    row, column = np.unravel_index(np.abs(weights).argmax(), shape)
    down, across = weights[:, column] / (weights[row, column] or 1), weights[row]
    slack = 1e-6 * abs(weights[row, column])
    if np.abs(np.outer(down, across) - weights).max() <= slack:
        is_average = weights.min() >= 0 and abs(weights.sum() - 1) < 1e-6
        if is_average and np.abs(weights - weights[::-1, ::-1]).max() <= slack:
            halves = (
                np.trim_zeros((half + half[::-1]) / (2 * half.sum())) for half in (down, across)
            )
            down_taps, across_taps = (tuple(half.tolist()) for half in halves)
            radii = len(down_taps) // 2, len(across_taps) // 2
            return [(Kernel.CONVOLVE, *radii, down_taps, across_taps)]
        if np.count_nonzero(weights) > _SEPARABLE_GAIN * sum(shape):
            return [_dense(down[:, None]), _dense(across[None])]
    return [_dense(weights)]


def _dense(weights: np.ndarray) -> tuple[Any, ...]:
    down, across = (side // 2 for side in weights.shape)
    ys, xs = weights.nonzero()
    taps = zip((ys - down).tolist(), (xs - across).tolist(), weights[ys, xs].tolist(), strict=True)
    return Kernel.FILTER, down, across, *chain.from_iterable(taps)


class Median(FilterOp):
    """Of a square of 2 * radius + 1 pixels a side, over a repeated border."""

    radius: int

    torch_only = assumes_unit_range = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        if self.radius:
            stage.start_kernel(Kernel.MEDIAN, Filter.NONE, stage.size, self.radius, self.radius)
