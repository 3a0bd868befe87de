"""Reading axes by a layout, and saying which layout would have fitted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from clipaug.engine.forms import Form
from clipaug.plan.errors import InputError
from clipaug.plan.spec import LAYOUTS, Spec

_USUAL_CHANNELS = (1, 3, 4)
# From these many channels on, next to a side of 1, 3 or 4 pixels, the axes are taken to be
# mixed up. A stated layout gets more trust.
_SUSPECT_CHANNELS, _SUSPECT_STATED_CHANNELS = 8, 32


def axes_of(layout: str, rank: int) -> str:
    return {3: layout.replace("T", ""), 4: layout, 5: "B" + layout}[rank]


def layout_hint(shape: Sequence[int], layout: str, channels: Sequence[int]) -> str:
    """A sentence on how `shape` would have one of these channel counts, if it can."""
    used = axes_of(layout, len(shape))
    for other in LAYOUTS:
        axes = axes_of(other, len(shape))
        if axes != used and shape[axes.index("C")] in channels:
            return (
                f" The input's shape {tuple(shape)} was read as {used}. If it is {axes}, "
                f'say so with Compose([...], layout="{other}").'
            )
    return ""


@lru_cache(maxsize=256)
def check_channel_axis(shape: tuple[int, ...], layout: str, stated: bool) -> None:
    sizes = dict(zip(axes_of(layout, len(shape)), shape, strict=True))
    narrow_sides = [sizes[side] for side in "HW" if sizes[side] in _USUAL_CHANNELS]
    if narrow_sides and sizes["C"] >= (_SUSPECT_STATED_CHANNELS if stated else _SUSPECT_CHANNELS):
        hint = layout_hint(shape, layout, narrow_sides)
        if hint:
            raise InputError(
                f"frames of {sizes['H']}x{sizes['W']} with {sizes['C']} channels look like "
                f"mixed-up axes.{hint}"
            )


def check_not_grey_clip(shape: Sequence[int]) -> None:
    """For an array of rank 3, which is read as one image."""
    if shape[2] >= _SUSPECT_STATED_CHANNELS and shape[0] not in _USUAL_CHANNELS:
        raise InputError(
            f"an array of shape {tuple(shape)} would be one image of {shape[2]} channels. Grey "
            'frames need a channel axis: clip[..., None]. If it is an image, state layout="THWC".'
        )


def check_time_axis(spec: Spec, form: Form) -> None:
    """Before frames are picked: CTHW read as TCHW would have its colours picked instead."""
    is_suspect = spec.num_frames in (1, 3) and spec.channels > max(_USUAL_CHANNELS)
    if is_suspect and form.kind == "tensor" and form.stated_layout is None:
        raise InputError(
            f"{spec.num_frames} frames of {spec.channels} channels look like CTHW read as TCHW. "
            'State which it is, with Compose([...], layout="CTHW") or layout="TCHW".'
        )
