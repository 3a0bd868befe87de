"""Choosing the kernels that run a stage.

Only the pointwise kernel interprets programs and makes borders, which keeps the others quick to
run and to compile. A stage that filters and also needs either takes a pass for each. That changes
no bit, because a filter's result is rounded to the source's dtype anyway.

Which arithmetic a filter gets depends only on the op and the dtype, never on what it was fused
with or on how the source lies in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch

from clipaug.backends.sources import Memory
from clipaug.backends.triton import variants
from clipaug.backends.triton.operands import (
    encode,
    encode_blur,
    encode_floats,
    encode_program,
    padded,
    significant_weights,
)
from clipaug.backends.triton.variants import Variant
from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.stage import Kernel, Stage

_WARP_TAPS = {Filter.NEAREST_EXACT: 1, Filter.BILINEAR: 2, Filter.BICUBIC: 4}
# Looking up a member of an enum is slow.
_NO_FILTER, _NO_BORDER, _RESAMPLE = Filter.NONE, Border.NONE, Kernel.RESAMPLE
_NO_PROGRAM = encode_program((), None).words


# A stage's source: its width if it can be streamed in place or else 0, and whether it is packed.
_Readable = tuple[int, bool]


class Pass(NamedTuple):
    """One row of a launch. The stage's program and parameters are replaced by encoded ones."""

    variant: Variant
    stage: Stage
    program: bytes = _NO_PROGRAM
    parameters: bytes = b""


def passes_of(stages: Sequence[Stage], memory: Memory, is_whole: bool, taps: int = 0) -> list[Pass]:
    """The passes of a clip whose pixels lie in `memory`, in order.

    `is_whole` says whether its storage `is_whole_words`. Pass the `window_taps` if the first stage
    is still to get its window.
    """
    passes: list[Pass] = []
    _, strides, _, width, _, _ = memory
    is_packed = _is_packed(strides, stages[0].source_channels)
    source = width if is_whole and (is_packed or strides[3] == 1) else 0, is_packed
    for stage in stages:
        _, x, filter, border, instructions, _, _, dtype, target, kernel, _, reductions = stage
        program, has_body, is_rare = encode_program(instructions, target)
        if not kernel and not filter.interpolates:
            passes += map(_reduction, reductions)
            passes.append(new(Pass, (variants.POINTWISE[dtype, is_rare], stage, program, b"")))
        elif has_body or border:
            filtering, rest = _split_after_filter(stage)
            passes += _FILTERING[kernel](filtering, _NO_PROGRAM, source, taps)
            passes.append(new(Pass, (variants.POINTWISE[dtype, is_rare], rest, program, b"")))
        else:
            passes += _FILTERING[kernel](stage, program, source, taps)
        source, taps = (x[-1], False), 0
    return passes


def window_taps(stage: Stage, length: int, strides: Sequence[int], width: int) -> int:
    """The taps that stream a window of `length` columns straight from a source, or else 0.

    Windows that get the same number have the same passes.
    """
    taps = _resample_taps(stage.source_dtype, stage.filter, length, stage.x.resized)
    streams = width >= taps and (strides[3] == 1 or _is_packed(strides, stage.source_channels))
    return taps if streams else 0


def is_whole_words(pixels: object) -> bool:
    """Whether every aligned word that holds one of its bytes is wholly inside its storage."""
    if not isinstance(pixels, torch.Tensor):
        return False
    storage = pixels.untyped_storage()
    return not (storage.data_ptr() | storage.nbytes()) % 4


def _is_packed(strides: Sequence[int], channels: int) -> bool:
    return channels == 3 and strides[1] == 1 and strides[3] == 3


def _reduction(stage: Stage) -> Pass:
    program, _, is_rare = encode_program(stage.program, None)
    variant = variants.POINTWISE[stage.source_dtype, is_rare]
    return new(Pass, (variant, stage, program, _reduction_parameters(stage.parameters)))


@lru_cache(maxsize=256)
def _reduction_parameters(parameters: tuple[float, ...]) -> bytes:
    return encode(parameters[:3], parameters[3:])


def _cut(axis: Axis, low: int, high: int) -> tuple[Axis, Axis]:
    """An axis that makes the pixels [low, high) of step 2, and one that goes on from those."""
    making = new(Axis, (*axis[:4], low, 1, high - low, 0, high - low))
    return making, new(Axis, (-low, 1, axis[3], *axis[3:]))


def _split_after_filter(stage: Stage) -> tuple[Stage, Stage]:
    y, x, filter, border, program, taken, given, old, dtype, kernel, parameters, _ = stage
    (y, rest_y), (x, rest_x) = _cut(y, *y.resized_span(border)), _cut(x, *x.resized_span(border))
    filtering = y, x, filter, _NO_BORDER, (), taken, taken, old, old, kernel, parameters, ()
    rest = rest_y, rest_x, _NO_FILTER, border, program, taken, given, old, dtype, _RESAMPLE, (), ()
    return new(Stage, filtering), new(Stage, rest)


def _warping(stage: Stage, program: bytes, source: _Readable, taps: int) -> list[Pass]:
    variant = variants.WARP[stage.source_dtype, _WARP_TAPS[stage.filter]]
    numbers = stage.parameters
    parameters = encode_floats((*numbers[:10], *padded(numbers[10:])))
    return [new(Pass, (variant, stage, program, parameters))]


def _sharpening(stage: Stage, program: bytes, source: _Readable, taps: int) -> list[Pass]:
    parameters = encode_floats((1 - stage.parameters[0],))
    return [Pass(variants.SHARPEN[stage.source_dtype], stage, program, parameters)]


def _mixing(stage: Stage, program: bytes, source: _Readable, taps: int) -> list[Pass]:
    weight, *box = stage.parameters
    parameters = encode([*box, weight != 0], [weight, 1 - weight])
    return [Pass(variants.MIX[stage.source_dtype], stage, program, parameters)]


def _resampling(stage: Stage, program: bytes, source: _Readable, taps: int) -> list[Pass]:
    dtype, filter, x = stage.source_dtype, stage.filter, stage.x
    if not (taps := taps or _resample_taps(dtype, filter, x.length, x.resized)):
        return [Pass(variants.RESAMPLE[dtype], stage, program)]
    before, stage, packed = _made_streamable(stage, taps, source)
    variant = variants.STREAM_RESAMPLE[taps, packed, filter.cubic]
    return [*before, new(Pass, (variant, stage, program, b""))]


def _resample_taps(dtype: torch.dtype, filter: Filter, length: int, resized: int) -> int:
    if not filter.interpolates:
        return 0
    needed = 4 if filter.cubic else 2
    if filter.antialiased and length > resized:
        needed = -(-needed * length // resized)
    return _streamed_taps(dtype, needed, variants.RESAMPLE_TAPS)


def _blurring(stage: Stage, program: bytes, source: _Readable, taps: int) -> list[Pass]:
    numbers = stage.parameters
    y_radius, x_radius = int(numbers[0]), int(numbers[1])
    y_weights, x_weights = numbers[2 : 2 * y_radius + 3], numbers[2 * y_radius + 3 :]
    down = significant_weights(y_weights)
    across = down if x_weights == y_weights else significant_weights(x_weights)
    taps = _streamed_taps(
        stage.source_dtype, 2 * max(len(down), len(across)) - 1, variants.BLUR_TAPS
    )
    # The streaming kernel reflects only once at each edge.
    if taps and len(down) <= stage.y.length and len(across) <= stage.x.length:
        before, stage, packed = _made_streamable(stage, taps, source)
        variant, parameters = variants.STREAM_BLUR[taps, packed], encode_blur(down, across, taps)
        return [*before, new(Pass, (variant, stage, program, parameters))]

    low, high = stage.y.resized_span(Border.NONE)
    y, rest_y = _cut(stage.y, max(low - y_radius, 0), min(high + y_radius, stage.y.length))
    dtype, between = stage.source_dtype, torch.float32
    first = stage._replace(y=y, dtype=between)
    second = stage._replace(y=rest_y, x=Axis.whole(stage.x.size), source_dtype=between)
    along_x, along_y = encode((0, x_radius), x_weights), encode((1, y_radius), y_weights)
    return [
        Pass(variants.CONVOLVE[dtype, between], first, _NO_PROGRAM, along_x),
        Pass(variants.CONVOLVE[between, dtype], second, program, along_y),
    ]


_FILTERING = {
    Kernel.RESAMPLE: _resampling,
    Kernel.WARP: _warping,
    Kernel.CONVOLVE: _blurring,
    Kernel.SHARPEN: _sharpening,
    Kernel.MIX: _mixing,
}


def _streamed_taps(dtype: torch.dtype, needed: int, choices: Sequence[int]) -> int:
    """The taps of the streaming variant for a filter, or 0 if a general kernel must run it."""
    if dtype is torch.uint8:
        for taps in choices:
            if taps >= needed:
                return taps
    return 0


def _made_streamable(stage: Stage, taps: int, source: _Readable) -> tuple[list[Pass], Stage, bool]:
    """A copy if the source needs one, the stage that reads the result, and whether that is packed.

    The streaming kernels load windows of `taps` neighbouring pixels as aligned 4-byte words.
    """
    width, is_packed = source
    if width >= taps:
        return [], stage, is_packed

    top, bottom, left, right = region = stage.region
    y = Axis.whole(bottom).crop(top, bottom - top)
    x = Axis.whole(right).crop(left, right - left).pad(0, max(taps - (right - left), 0))
    channels, dtype = stage.source_channels, stage.source_dtype
    copy = Stage(y, x, Filter.NONE, Border.EDGE, (), channels, channels, dtype, dtype)
    return [Pass(variants.POINTWISE[dtype, False], copy)], stage.reading(region), False
