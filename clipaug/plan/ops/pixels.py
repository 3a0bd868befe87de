"""Ops that change the values of pixels: each by itself, or by its neighbours."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from clipaug.plan import program
from clipaug.plan.axis import Filter, new
from clipaug.plan.errors import InputError, WrongChannels
from clipaug.plan.ops.base import Op, PixelOp, check_grey_or_rgb, check_levels, check_per_channel
from clipaug.plan.program import Amount, Instruction, Opcode, Statistic
from clipaug.plan.spec import ClipFormat, Spec, dtype_name, full_level, with_channels, with_dtype
from clipaug.plan.stage import Kernel, StageBuilder

Box = tuple[int, int, int, int]  # top, left, height, width

_OPCODES = {
    "contrast": Opcode.CONTRAST, "saturation": Opcode.GREY, "hue": Opcode.HUE, "gamma": Opcode.POWER
}  # fmt: skip
_ADJUSTMENTS = frozenset(("brightness", *_OPCODES))  # the colour steps that have an amount
_KEEP_LEVELS = frozenset(("pick", "invert"))  # these colour steps make no fractions
_ON_ANY_CHANNELS = frozenset(("brightness", "contrast", "gamma", "invert"))
_MEAN = Statistic.MEAN
_TO_GREY = (Instruction(Opcode.GREY, 3, (0.0,)), Instruction(Opcode.PICK, 1, (0,)))
# Past this many sigmas a Gaussian's weights vanish beside the middle one in float32.
_GAUSSIAN_REACH = 5.8
_MOST_CODED_SIDE = 8192


def _to_one_channel(channels: int) -> program.Program:
    """Grey if there are three, and else their mean."""
    if channels in (1, 3):
        return _TO_GREY if channels == 3 else ()
    return (Instruction(Opcode.MATRIX, 1, (*[1 / channels] * channels, 0.0)),)


class PointwiseOp(PixelOp, family=True):
    """Becomes instructions of a stage's program, so it costs no pass of its own."""

    torch_only = False


class FilterOp(PixelOp, family=True):
    """Reads a pixel's neighbours within its frame, so it is a stage's kernel."""

    reads_whole_clip = depends_on_frame = False


class Cast(PointwiseOp):
    dtype: torch.dtype
    scale: bool

    assumes_unit_range = reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        return with_dtype(spec, self.dtype)

    def lower(self, stage: StageBuilder) -> None:
        if self.dtype is not stage.dtype:
            stage.before_cast(self.dtype)
            stage.program += program.casting(stage.dtype, self.dtype, self.scale, stage.channels)
            stage.dtype = self.dtype

    def format_after(self, format: ClipFormat) -> ClipFormat:
        return format.as_tensor()


class Normalize(PointwiseOp):
    mean: tuple[float, ...]
    std: tuple[float, ...]

    assumes_unit_range = reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        if not spec.dtype.is_floating_point:
            raise InputError(
                f"needs a float clip, got {dtype_name(spec.dtype)}. "
                "Put ToDtype(torch.float32, scale=True) before it."
            )
        check_per_channel("mean", self.mean, spec)
        check_per_channel("std", self.std, spec)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        stage.program += program.normalizing(self.mean, self.std, stage.dtype, stage.channels)


class Colours(PointwiseOp):
    """A run of colour steps, computed in float with their clamps and rounded once.

    A step is ("brightness", factor), ("contrast", factor, whole_clip), ("saturation", factor),
    ("hue", turns), ("gamma", gamma, gain), ("invert",), ("grey",), or ("pick", channels), which
    keeps the channels with those indices.
    """

    steps: tuple[tuple[Any, ...], ...]

    depends_on_frame = False

    @property
    def assumes_unit_range(self) -> bool:
        return any(step[0] not in ("pick", "grey") for step in self.steps)

    @property
    def reads_whole_clip(self) -> bool:
        return any(step[0] == "contrast" and step[2] for step in self.steps)

    @property
    def structure(self) -> Hashable:
        return tuple([step[::2] if step[0] in _ADJUSTMENTS else step for step in self.steps])

    @property
    def amounts(self) -> tuple[float, ...]:
        return tuple([step[1] for step in self.steps if step[0] in _ADJUSTMENTS])

    def after(self, spec: Spec) -> Spec:
        channels = spec.channels
        for step in self.steps:
            if step[0] == "pick":
                if max(step[1]) >= channels:
                    raise WrongChannels(f"a clip of {channels} channels lacks {step[1]}.", (3,))
                channels = len(step[1])
            elif channels != 3 and step[0] not in _ON_ANY_CHANNELS:
                check_grey_or_rgb(channels)
        return spec if channels == spec.channels else with_channels(spec, channels)

    def lower(self, stage: StageBuilder) -> None:
        names = {step[0] for step in self.steps}
        if "contrast" in names:
            stage.before_statistics()
        stage.before_arithmetic()
        top, amounts = full_level(stage.dtype), 0
        for step in self.steps:
            name, channels = step[0], stage.channels
            if name == "pick":
                stage.channels = len(step[1])
                stage.add(Opcode.PICK, *step[1])
            elif name == "invert":
                stage.add(Opcode.INVERT, top)
            elif name == "grey":
                if channels != 1:
                    stage.add(Opcode.GREY, 0.0)
            else:
                if channels != 1 or name not in ("saturation", "hue"):
                    # This may add a reduction first.
                    adjusting = self._adjusting(stage, step, stage.amount(amounts), top)
                    stage.program += adjusting, program.clamping(top, channels)
                amounts += 1
        stage.round(names <= _KEEP_LEVELS)

    @staticmethod
    def _adjusting(
        stage: StageBuilder, step: tuple[Any, ...], amount: Amount, top: int
    ) -> Instruction:
        name, channels = step[0], stage.channels
        if name == "brightness":
            return program.scaling(amount, channels)
        operands: tuple[Any, ...] = (amount,)
        if name == "contrast":
            operands = stage.reduce(_MEAN, bool(step[2]), _to_one_channel(channels)), amount
        elif name == "gamma":
            operands = amount, step[2], top
        return new(Instruction, (_OPCODES[name], channels, operands))


class Solarize(PointwiseOp):
    """Invert values from `threshold` up."""

    threshold: float

    assumes_unit_range = True
    reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        stage.add(Opcode.SOLARIZE, self.threshold, full_level(stage.dtype))
        stage.round(is_whole=True)


class Lift(PointwiseOp):
    """Add `amount` to values under `threshold`."""

    threshold: float
    amount: float

    assumes_unit_range = True
    reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        stage.add(Opcode.LIFT, self.threshold, self.amount, full_level(stage.dtype))
        stage.round()


class Posterize(PointwiseOp):
    bits: int

    assumes_unit_range = True
    reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_arithmetic()
        span = 1 if stage.dtype.is_floating_point else full_level(stage.dtype) + 1
        stage.add(Opcode.POSTERIZE, span / 2**self.bits, 2**self.bits - 1)


class _ByStatistics(PointwiseOp, family=True):
    whole_clip: bool

    assumes_unit_range, depends_on_frame = True, False

    @property
    def reads_whole_clip(self) -> bool:
        return self.whole_clip

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec


class Autocontrast(_ByStatistics):
    whole_clip: bool

    def lower(self, stage: StageBuilder) -> None:
        stage.before_statistics()
        stage.add(Opcode.STRETCH, stage.reduce(Statistic.RANGE, self.whole_clip))
        stage.add(Opcode.CLAMP, full_level(stage.dtype))
        stage.round()


class Equalize(_ByStatistics):
    """On 256 levels, whatever the dtype, as in torchvision."""

    whole_clip: bool

    def lower(self, stage: StageBuilder) -> None:
        stage.before_statistics()
        stage.program += program.casting(stage.dtype, torch.uint8, True, stage.channels)
        stage.add(Opcode.TABLE, stage.reduce(Statistic.HISTOGRAM, self.whole_clip))
        stage.program += program.casting(torch.uint8, stage.dtype, True, stage.channels)


class Erase(PointwiseOp):
    box: Box
    values: tuple[float, ...]

    assumes_unit_range = reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        check_levels("value", self.values, spec)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_positions()
        values = program.levels(self.values, stage.dtype, stage.channels)
        stage.add(Opcode.ERASE, *stage.box(*self.box), *values)
        stage.round(is_whole=True)


class Noise(PointwiseOp):
    """Gaussian noise, in shares of the dtype's range. It is added, or replaces what is in `box`.

    Each value is a hash of `key`, its frame's number counted from `frame`, channel and position.
    """

    mean: float
    sigma: float
    clamps: bool
    key: int
    box: Box | None = None
    frame: int = 0
    grey: bool = False  # whether all channels get the same noise

    reads_whole_clip, depends_on_frame = False, True

    def stored_fields(self) -> tuple[Any, ...]:
        return self.fields() if self.grey else self.fields()[:-1]

    @property
    def assumes_unit_range(self) -> bool:
        return self.clamps

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_positions()
        top = full_level(stage.dtype)
        box = stage.box(*(self.box or (0, 0, *stage.size)))
        position = *stage.position(), self.key, self.frame
        amounts = self.mean * top, self.sigma * top
        stage.add(Opcode.NOISE, *box, *position, self.box is None, *amounts, self.grey)
        if self.clamps:
            stage.add(Opcode.CLAMP, top)
        stage.round()

    def from_frame(self, frame: int) -> Op:
        return self.replace(frame=self.frame + frame)


class ShotNoise(PointwiseOp):
    """The noise of counting photons, each of which adds the share `scale` of white. See `Noise`."""

    scale: float
    key: int
    frame: int = 0
    grey: bool = False

    reads_whole_clip, depends_on_frame, assumes_unit_range = False, True, True

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.before_positions()
        top, place = full_level(stage.dtype), (*stage.box(0, 0, *stage.size), *stage.position())
        amounts = self.scale * top / 6, math.sqrt(self.scale * top)
        stage.add(Opcode.NOISE, *place, self.key, self.frame, program.SHOT, *amounts, self.grey)
        stage.add(Opcode.CLAMP, top)
        stage.round()

    def from_frame(self, frame: int) -> Op:
        return self.replace(frame=self.frame + frame)


def gaussian(taps: int, sigma: float) -> list[float]:
    radius = min(taps // 2, int(_GAUSSIAN_REACH * sigma))
    side = [math.exp(-0.5 * (at / sigma) ** 2) for at in range(1, radius + 1)]
    weights = [*side[::-1], 1.0, *side]
    total = sum(weights)
    return [weight / total for weight in weights]


def blur_weights(parameters: Sequence[Any]) -> tuple[list[float], list[float]]:
    """Those down and those across, from the parameters of a CONVOLVE stage."""
    y_radius, x_radius, y_sigma, x_sigma = parameters
    if type(y_sigma) is tuple:
        return list(y_sigma), list(x_sigma)
    down = gaussian(2 * y_radius + 1, y_sigma)
    is_round = y_radius == x_radius and y_sigma == x_sigma
    return down, down if is_round else gaussian(2 * x_radius + 1, x_sigma)


class Blur(FilterOp):
    """A Gaussian, with a reflected border. Both pairs are (x, y)."""

    taps: tuple[int, int]
    sigma: tuple[float, float]

    torch_only = assumes_unit_range = False

    @property
    def structure(self) -> Hashable:
        x, y = self.sigma
        return Blur, self.taps, int(_GAUSSIAN_REACH * x), int(_GAUSSIAN_REACH * y)

    @property
    def amounts(self) -> tuple[float, ...]:
        return self.sigma[1], self.sigma[0]

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        (x_taps, y_taps), (y_sigma, x_sigma) = self.taps, self.amounts
        y_reach, x_reach = int(_GAUSSIAN_REACH * y_sigma), int(_GAUSSIAN_REACH * x_sigma)
        if any(radii := (min(y_taps // 2, y_reach), min(x_taps // 2, x_reach))):
            down = stage.amount(0, (y_reach + 1) / _GAUSSIAN_REACH)
            across = stage.amount(1, (x_reach + 1) / _GAUSSIAN_REACH)
            stage.start_kernel(Kernel.CONVOLVE, Filter.NONE, stage.size, *radii, down, across)


class Sharpen(FilterOp):
    factor: float

    torch_only, assumes_unit_range = False, True

    def after(self, spec: Spec) -> Spec:
        check_grey_or_rgb(spec.channels)
        return spec

    def lower(self, stage: StageBuilder) -> None:
        if min(stage.size) > 2:
            stage.start_kernel(Kernel.SHARPEN, Filter.NONE, stage.size, self.factor)
            if stage.dtype.is_signed:  # rounding has clamped the others
                stage.add(Opcode.CLAMP, full_level(stage.dtype))


class Unsharp(FilterOp):
    """Adds `weight` times what `blur` takes away, around where that is over `threshold`."""

    taps: int
    sigma: float
    weight: float
    threshold: float  # as a share of white

    torch_only, assumes_unit_range, joins_launches = False, True, True

    @property
    def blur(self) -> Blur:
        return Blur((self.taps, self.taps), (self.sigma, self.sigma))

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        raise NotImplementedError("Unsharp cannot be part of a stage.")


def _codable(spec: Spec) -> Spec:
    if spec.dtype is not torch.uint8:
        raise InputError(
            f"needs a uint8 clip, got {dtype_name(spec.dtype)}. Put it before ToDtype."
        )
    check_grey_or_rgb(spec.channels)
    return spec


class Codec(FilterOp):
    """A round trip of the whole clip through a video codec, at a rate factor or else a bit rate."""

    name: str
    crf: int | None
    bitrate: int | None
    fps: float

    torch_only, assumes_unit_range, reads_whole_clip = True, False, True

    def after(self, spec: Spec) -> Spec:
        if max(spec.size) > _MOST_CODED_SIDE:
            raise InputError(
                f"takes frames of up to {_MOST_CODED_SIDE:,} pixels a side, got {spec}."
            )
        return _codable(spec)

    def lower(self, stage: StageBuilder) -> None:
        stage.start_kernel(Kernel.CODEC, Filter.NONE, stage.size, *self.fields())


class Jpeg(FilterOp):
    quality: int

    torch_only, assumes_unit_range = True, False

    def after(self, spec: Spec) -> Spec:
        return _codable(spec)

    def lower(self, stage: StageBuilder) -> None:
        stage.start_kernel(Kernel.JPEG, Filter.NONE, stage.size, self.quality)


def box_edges(box: Box) -> tuple[int, int, int, int]:
    top, left, height, width = box
    return top, top + height, left, left + width


class Occlude(PointwiseOp):
    """Fills boxes with the mean colour that their frame had."""

    boxes: tuple[Box, ...]

    assumes_unit_range = reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        if not self.boxes:
            return
        stage.before_statistics()
        picks = [Instruction(Opcode.PICK, 1, (channel,)) for channel in range(stage.channels)]
        slot, *_ = [stage.reduce(_MEAN, False, (pick,)) for pick in picks]
        stage.before_positions()
        for box in self.boxes:
            stage.add(Opcode.OCCLUDE, *stage.box(*box), slot)
        stage.round()
