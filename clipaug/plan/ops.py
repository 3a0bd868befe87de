"""The ops that plans are made of.

Each op's `after` checks that it suits a clip and gives the spec of its result. Results have
a dtype, so an op's rounding is part of it, whether or not it is fused with the next.

Stored plans hold op names and fields in order: add fields at the end, with a default.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

import torch

from clipaug.plan.errors import Refusal, WrongChannels
from clipaug.plan.spec import (
    MAX_PIXELS,
    MAX_SIDE,
    MAX_VALUE,
    Spec,
    dtype_name,
    with_dtype,
    with_length,
    with_size,
)


def _grown(spec: Spec, height: int, width: int) -> Spec:
    if height < 1 or width < 1:
        raise Refusal(
            f"frames of {spec.height}x{spec.width} would become {height}x{width}, which is empty. "
            "Ask for a larger size."
        )
    if height > MAX_SIDE or width > MAX_SIDE or height * width > MAX_PIXELS:
        raise Refusal(
            f"frames of {spec.height}x{spec.width} would become {height}x{width}, past the limit "
            f"of {MAX_SIDE:,} a side and {MAX_PIXELS:,} pixels a frame. Ask for a smaller size."
        )
    return with_size(spec, height, width)


def _check_per_channel(name: str, values: tuple[float, ...], spec: Spec) -> None:
    if len(values) != 1 and len(values) != spec.channels:
        raise WrongChannels(
            f"{name} has {len(values)} values, but the clip's channel count is {spec.channels}. "
            "Give one value, or one for each channel.",
            (len(values),),
        )


class Crop(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def after(self, spec: Spec) -> Spec:
        top, left, height, width = self
        if top < 0 or left < 0 or top + height > spec.height or left + width > spec.width:
            raise Refusal(
                f"cannot take {height}x{width} at top={top}, left={left} from frames of "
                f"{spec.height}x{spec.width}. Resize or Pad first, or take a smaller region."
            )
        return with_size(spec, height, width)


class Flip(NamedTuple):
    horizontal: bool

    def after(self, spec: Spec) -> Spec:
        return spec


class Resize(NamedTuple):
    height: int
    width: int
    interpolation: str
    antialias: bool

    def after(self, spec: Spec) -> Spec:
        return _grown(spec, self.height, self.width)


class Pad(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    mode: str
    fill: tuple[float, ...]

    def after(self, spec: Spec) -> Spec:
        if self.mode == "constant":
            _check_per_channel("fill", self.fill, spec)
            most = MAX_VALUE.get(spec.dtype)
            if most and not all(0 <= value <= most for value in self.fill):
                raise Refusal(
                    f"fill={list(self.fill)} does not fit a {dtype_name(spec.dtype)} clip. "
                    f"Use values from 0 to {most}, or put ToDtype first."
                )
        height, width = spec.height + self.top + self.bottom, spec.width + self.left + self.right
        return _grown(spec, height, width)


class Cast(NamedTuple):
    dtype: torch.dtype
    scale: bool

    def after(self, spec: Spec) -> Spec:
        return with_dtype(spec, self.dtype)


class Normalize(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def after(self, spec: Spec) -> Spec:
        if not spec.dtype.is_floating_point:
            raise Refusal(
                f"needs a float clip, got {dtype_name(spec.dtype)}. "
                "Put ToDtype(torch.float32, scale=True) before it."
            )
        _check_per_channel("mean", self.mean, spec)
        _check_per_channel("std", self.std, spec)
        return spec


class AsTensor(NamedTuple):
    """The result is handed over as a tensor. No pixel changes."""

    def after(self, spec: Spec) -> Spec:
        return spec


class AsImages(NamedTuple):
    """The result is handed over as PIL images. No pixel changes."""

    mode: str | None

    def after(self, spec: Spec) -> Spec:
        modes = image_modes(spec)
        if not modes:
            raise WrongChannels(
                f"no PIL mode holds {spec.channels} channels of {dtype_name(spec.dtype)}.",
                (1, 3, 4),
            )
        if self.mode is not None and self.mode not in modes:
            raise Refusal(f"mode={self.mode!r} does not suit a clip of {spec}. Use one of {modes}.")
        return spec


class AsLayout(NamedTuple):
    """The result is handed over with its axes in this order. No pixel changes."""

    layout: str

    def after(self, spec: Spec) -> Spec:
        return spec


class EachFrame(NamedTuple):
    """Other ops for every frame."""

    chains: tuple[tuple[Op, ...], ...]

    def after(self, spec: Spec) -> Spec:
        frame = with_length(spec, 1)
        return joined([spec_after(frame, chain) for chain in self.chains])


Op = Crop | Flip | Resize | Pad | Cast | Normalize | AsTensor | AsImages | AsLayout | EachFrame
OP_TYPES = frozenset(get_args(Op))

# The first mode of each kind is the default.
IMAGE_MODES = {
    (1, torch.uint8): ("L",),
    (2, torch.uint8): ("LA",),
    (3, torch.uint8): ("RGB", "YCbCr", "HSV"),
    (4, torch.uint8): ("RGBA", "CMYK", "RGBX"),
    (1, torch.uint16): ("I;16",),
    (1, torch.float32): ("F",),
}


def image_modes(spec: Spec) -> tuple[str, ...]:
    return IMAGE_MODES.get((spec.channels, spec.dtype), ())


def spec_after(spec: Spec, ops: Iterable[Op]) -> Spec:
    for op in ops:
        spec = op.after(spec)
    return spec


def joined(frames: Sequence[Spec]) -> Spec:
    """The spec of a clip made of these single frames."""
    for index, frame in enumerate(frames):
        if frame != frames[0]:
            raise Refusal(
                f"frame 0 would be {frames[0]} but frame {index} {frame}. The frames of a clip "
                "must match: end the per-frame steps with one size and dtype."
            )
    return with_length(frames[0], len(frames))


def ops_of_frame(ops: Iterable[Op], frame: int) -> list[Op]:
    """The ops that one frame goes through, with no `EachFrame` left."""
    flat: list[Op] = []
    for op in ops:
        if type(op) is EachFrame:
            flat += ops_of_frame(op.chains[frame], 0)
        else:
            flat.append(op)
    return flat
