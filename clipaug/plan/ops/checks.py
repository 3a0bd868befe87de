"""Checks that several ops make of a clip."""

from __future__ import annotations

from clipaug.plan.errors import InputError, WrongChannels
from clipaug.plan.spec import MAX_PIXELS, MAX_SIDE, MAX_VALUE, Spec, dtype_name, with_size


def grown(spec: Spec, height: int, width: int) -> Spec:
    if height < 1 or width < 1:
        raise InputError(
            f"frames of {spec.height}x{spec.width} would become {height}x{width}, which is empty. "
            "Ask for a larger size."
        )
    if height > MAX_SIDE or width > MAX_SIDE or height * width > MAX_PIXELS:
        raise InputError(
            f"frames of {spec.height}x{spec.width} would become {height}x{width}, past the limit "
            f"of {MAX_SIDE:,} a side and {MAX_PIXELS:,} pixels a frame. Ask for a smaller size."
        )
    return with_size(spec, height, width)


def check_per_channel(name: str, values: tuple[float, ...], spec: Spec) -> None:
    if len(values) != 1 and len(values) != spec.channels:
        raise WrongChannels(
            f"{name} has {len(values)} values, but the clip's channel count is {spec.channels}. "
            "Give one value, or one for each channel.",
            (len(values),),
        )


def check_levels(name: str, values: tuple[float, ...], spec: Spec) -> None:
    """One pixel value, or one for each channel, that the clip's dtype can hold."""
    check_per_channel(name, values, spec)
    most = MAX_VALUE.get(spec.dtype)
    for value in values:
        if most and not 0 <= value <= most:
            raise InputError(
                f"{name}={list(values)} does not fit a {dtype_name(spec.dtype)} clip. "
                f"Use values from 0 to {most}, or put ToDtype first."
            )


def check_grey_or_rgb(channels: int) -> None:
    if channels not in (1, 3):
        raise WrongChannels(
            f"needs 1 or 3 channels, and the clip has {channels}. Convert it to grey or RGB.",
            (1, 3),
        )
