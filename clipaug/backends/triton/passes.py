"""Choosing the kernels that run a stage.

Only the pointwise kernel interprets programs and makes borders, which keeps the others quick to
run and to compile. A stage that filters and also needs either takes a pass for each. That changes
no bit, because a filter's result is rounded to the source's dtype anyway.

Which arithmetic a filter gets depends only on the op and the dtype, never on what it was fused
with or on how the source lies in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from clipaug.backends.sources import Memory
from clipaug.backends.triton import variants
from clipaug.backends.triton.operands import (
    encode,
    encode_blur,
    encode_program,
    padded,
    significant_weights,
)
from clipaug.backends.triton.variants import Variant
from clipaug.plan.axis import Axis, Border, Filter
from clipaug.plan.stage import Kernel, Stage

_WARP_TAPS = {Filter.NEAREST_EXACT: 1, Filter.BILINEAR: 2, Filter.BICUBIC: 4}
_NO_PROGRAM = encode_program((), None).words


class Pass(NamedTuple):
    """One row of a launch. The stage's program and parameters are replaced by encoded ones."""

    variant: Variant
    stage: Stage
    program: bytes = _NO_PROGRAM
    parameters: bytes = b""


def passes_of(stages: Sequence[Stage], memory: Memory) -> list[Pass]:
    """The passes of a clip whose pixels lie in `memory`, in order."""
    passes: list[Pass] = []
    source: Memory | Stage = memory
    for stage in stages:
        program, has_body, is_rare = encode_program(stage.program, stage.dtype)
        if not stage.kernel and not stage.filter.interpolates:
            passes += map(_reduction, stage.reductions)
            passes.append(Pass(variants.POINTWISE[stage.source_dtype, is_rare], stage, program))
        elif has_body or stage.border:
            filtering, rest = _split_after_filter(stage)
            passes += _filtering(filtering, _NO_PROGRAM, source)
            passes.append(Pass(variants.POINTWISE[stage.source_dtype, is_rare], rest, program))
        else:
            passes += _filtering(stage, program, source)
        source = stage
    return passes


def _reduction(stage: Stage) -> Pass:
    program, _, is_rare = encode_program(stage.program, None)
    parameters = encode(stage.parameters[:3], stage.parameters[3:])
    return Pass(variants.POINTWISE[stage.source_dtype, is_rare], stage, program, parameters)


def _cut(axis: Axis, low: int, high: int) -> tuple[Axis, Axis]:
    """An axis that makes the pixels [low, high) of step 2, and one that goes on from those."""
    making = Axis(*axis[:4], low, 1, high - low, 0, high - low)
    return making, Axis(-low, 1, axis.resized, *axis[3:])


def _split_after_filter(stage: Stage) -> tuple[Stage, Stage]:
    (y, rest_y), (x, rest_x) = (_cut(axis, *axis.resized_span(stage.border)) for axis in stage[:2])
    kept = {"channels": stage.source_channels, "dtype": stage.source_dtype}
    filtering = stage._replace(y=y, x=x, border=Border.NONE, **kept)  # type: ignore[arg-type]
    return filtering, stage._replace(y=rest_y, x=rest_x, filter=Filter.NONE, kernel=Kernel.RESAMPLE)


def _filtering(stage: Stage, program: bytes, source: Memory | Stage) -> list[Pass]:
    """`source` is the caller's memory, or the stage that makes this one's input."""
    dtype, numbers = stage.source_dtype, stage.parameters
    match stage.kernel:
        case Kernel.RESAMPLE:
            return _resampling(stage, program, source)
        case Kernel.CONVOLVE:
            return _blurring(stage, program, source)
        case Kernel.WARP:
            variant = variants.WARP[dtype, _WARP_TAPS[stage.filter]]
            parameters = encode(floats=[*numbers[:10], *padded(numbers[10:])])
        case Kernel.SHARPEN:
            variant, parameters = variants.SHARPEN[dtype], encode(floats=[1 - numbers[0]])
        case Kernel.MIX:
            weight, *box = numbers
            variant = variants.MIX[dtype]
            parameters = encode([*box, weight != 0], [weight, 1 - weight])
        case _:
            raise NotImplementedError(f"The Triton backend has no {stage.kernel.name} kernel.")
    return [Pass(variant, stage, program, parameters)]


def _resampling(stage: Stage, program: bytes, source: Memory | Stage) -> list[Pass]:
    cubic, x = stage.filter.cubic, stage.x
    needed = 4 if cubic else 2
    if stage.filter.antialiased and x.length > x.resized:
        needed = -(-needed * x.length // x.resized)
    taps = _streamed_taps(stage, needed, variants.RESAMPLE_TAPS)
    if not taps:
        return [Pass(variants.RESAMPLE[stage.source_dtype], stage, program)]
    before, stage, packed = _made_streamable(stage, taps, source)
    return [*before, Pass(variants.STREAM_RESAMPLE[taps, packed, cubic], stage, program)]


def _blurring(stage: Stage, program: bytes, source: Memory | Stage) -> list[Pass]:
    y_radius, x_radius = map(int, stage.parameters[:2])
    y_weights = stage.parameters[2 : 2 * y_radius + 3]
    x_weights = stage.parameters[2 * y_radius + 3 :]
    down, across = significant_weights(y_weights), significant_weights(x_weights)
    taps = _streamed_taps(stage, 2 * max(len(down), len(across)) - 1, variants.BLUR_TAPS)
    # The streaming kernel reflects only once at each edge.
    if taps and len(down) <= stage.y.length and len(across) <= stage.x.length:
        before, stage, packed = _made_streamable(stage, taps, source)
        parameters = encode_blur(down, across, taps)
        return [*before, Pass(variants.STREAM_BLUR[taps, packed], stage, program, parameters)]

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


def _streamed_taps(stage: Stage, needed: int, choices: Sequence[int]) -> int:
    """The taps of the streaming variant for a filter, or 0 if a general kernel must run it."""
    if stage.source_dtype is torch.uint8:
        for taps in choices:
            if taps >= needed:
                return taps
    return 0


def _made_streamable(
    stage: Stage, taps: int, source: Memory | Stage
) -> tuple[list[Pass], Stage, bool]:
    """A copy if the source needs one, the stage that reads the result, and whether that is packed.

    The streaming kernels load windows of `taps` neighbouring pixels as aligned 4-byte words.
    """
    if isinstance(source, Stage):
        if source.x.size >= taps:
            return [], stage, False
    elif source.width >= taps and all(map(_is_whole_words, source.owners)):
        _, channel_stride, _, x_stride = source.strides
        packed = (stage.source_channels, channel_stride, x_stride) == (3, 1, 3)
        if packed or x_stride == 1:
            return [], stage, packed

    top, bottom, left, right = region = stage.region
    y = Axis.whole(bottom).crop(top, bottom - top)
    x = Axis.whole(right).crop(left, right - left).pad(0, max(taps - (right - left), 0))
    channels, dtype = stage.source_channels, stage.source_dtype
    copy = Stage(y, x, Filter.NONE, Border.EDGE, (), channels, channels, dtype, dtype)
    return [Pass(variants.POINTWISE[dtype, False], copy)], stage.reading(region), False


def _is_whole_words(pixels: object) -> bool:
    """Whether every aligned word that holds one of its bytes is wholly inside its storage."""
    if not isinstance(pixels, torch.Tensor):
        return False
    storage = pixels.untyped_storage()
    return not (storage.data_ptr() | storage.nbytes()) % 4
