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

import numpy as np
import torch

from clipaug.backends.triton import variants
from clipaug.backends.triton.holes import (
    BLUR,
    GAUSSIAN,
    HALF_FILTER_WORDS,
    Hole,
    filter_words,
    significant_radius,
)
from clipaug.backends.triton.operands import Encoded, encode, encode_floats, encode_program, padded
from clipaug.backends.triton.variants import Variant
from clipaug.plan.axis import Axis, Border, Filter, new
from clipaug.plan.program import Amount
from clipaug.plan.stage import Kernel, Stage

_WARP_TAPS = {Filter.NEAREST_EXACT: 1, Filter.BILINEAR: 2, Filter.BICUBIC: 4}
# Looking up a member of an enum is slow.
_NO_FILTER, _NO_BORDER, _RESAMPLE = Filter.NONE, Border.NONE, Kernel.RESAMPLE
_NO_PROGRAM = encode_program((), None)
_WIDEST_WINDOW = variants.RESAMPLE_TAPS[-1]

# The word of a warp's parameters that is to hold the distance to its field.
FIELD_WORD = 11

# A stage's source: how many of its columns can be streamed in place, and whether it is packed.
Readable = tuple[int, bool]


class Pass(NamedTuple):
    """One row of a launch. The stage's program and parameters are replaced by encoded ones."""

    variant: Variant
    stage: Stage
    program: Encoded = _NO_PROGRAM
    parameters: bytes = b""
    hole: Hole | None = None  # in the parameters


def passes_of(stages: Sequence[Stage], source: Readable, taps: int | None = None) -> list[Pass]:
    """The passes of a template's stages, in order.

    If the first stage is still to get its window, pass the `resample_taps` of that.
    """
    passes: list[Pass] = []
    for stage in stages:
        _, x, filter, border, instructions, _, _, dtype, target, kernel, _, reductions = stage
        _, _, has_body, needed, _ = program = encode_program(instructions, target)
        pointwise = variants.POINTWISE[dtype, needed]
        if not kernel and not filter.interpolates:
            passes += map(_reduction, reductions)
            passes.append(new(Pass, (pointwise, stage, program, b"", None)))
        elif has_body or border:
            filtering, rest = _split_after_filter(stage)
            passes += _FILTERING[kernel](filtering, _NO_PROGRAM, source, taps)
            passes.append(new(Pass, (pointwise, rest, program, b"", None)))
        else:
            passes += _FILTERING[kernel](stage, program, source, taps)
        source, taps = (x[-1], False), None
    return passes


def readable(strides: Sequence[int], channels: int, width: int, is_whole: bool) -> Readable:
    """`is_whole` says whether its storage `is_whole_words`."""
    is_packed = strides[3] == 3 and strides[1] == 1 and channels == 3
    if not is_whole or not (is_packed or strides[3] == 1):
        return 0, False
    return width if width < _WIDEST_WINDOW else _WIDEST_WINDOW, is_packed


def is_whole_words(pixels: object) -> bool:
    """Whether every aligned word that holds one of its bytes is wholly inside its storage."""
    if not isinstance(pixels, torch.Tensor):
        return False
    storage = pixels.untyped_storage()
    return not (storage.data_ptr() | storage.nbytes()) % 4


def _reduction(stage: Stage) -> Pass:
    program = encode_program(stage.program, None)
    variant = variants.POINTWISE[stage.source_dtype, program.instructions]
    return new(Pass, (variant, stage, program, _reduction_parameters(stage.parameters), None))


@lru_cache(maxsize=256)
def _reduction_parameters(parameters: tuple[float, ...]) -> bytes:
    return encode(parameters[:3], parameters[3:4]) + encode(parameters[4:])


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


def _warping(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    variant = variants.WARP[stage.source_dtype, _WARP_TAPS[stage.filter]]
    numbers = stage.parameters
    parameters = encode_floats(numbers[:10]) + encode((numbers[10], 0), padded(numbers[12:]))
    return [new(Pass, (variant, stage, program, parameters, None))]


def _sharpening(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    parameters = encode_floats((1 - stage.parameters[0],))
    return [Pass(variants.SHARPEN[stage.source_dtype], stage, program, parameters)]


def _correlating(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    lines, columns, weights = (stage.parameters[first::3] for first in (2, 3, 4))
    parameters = encode((*stage.parameters[:2], len(weights), *lines, *columns), weights)
    return [Pass(variants.CORRELATE[stage.source_dtype], stage, program, parameters)]


def _ranking(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    return [Pass(variants.MEDIAN[stage.source_dtype], stage, program, encode(stage.parameters))]


def _mixing(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    weight, *box = stage.parameters
    parameters = encode([*box, weight != 0], [weight, 1 - weight])
    return [Pass(variants.MIX[stage.source_dtype], stage, program, parameters)]


def _resampling(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    dtype, filter, x = stage.source_dtype, stage.filter, stage.x
    if not (taps := resample_taps(dtype, filter, x.length, x.resized) if taps is None else taps):
        return [Pass(variants.RESAMPLE[dtype], stage, program)]
    before, stage, packed = _made_streamable(stage, taps, source)
    variant = variants.STREAM_RESAMPLE[taps, packed, filter.cubic]
    return [*before, new(Pass, (variant, stage, program, b"", None))]


@lru_cache(maxsize=4096)
def resample_taps(dtype: torch.dtype, filter: Filter, length: int, resized: int) -> int:
    """Those of the variant that streams `length` columns into `resized`, or 0 if there is none."""
    if not (filter.interpolates and filter.is_torchs):
        return 0
    needed = 4 if filter.cubic else 2
    if filter.antialiased and length > resized:
        needed = -(-needed * length // resized)
    return _streamed_taps(dtype, needed, variants.RESAMPLE_TAPS)


def _blurring(stage: Stage, program: Encoded, source: Readable, taps: int | None) -> list[Pass]:
    down, across, y_sigma, x_sigma = y_radius, x_radius, _, _ = stage.parameters
    if is_gaussian := type(y_sigma) is Amount:
        down = significant_radius(y_radius, y_sigma.most)
        across = significant_radius(x_radius, x_sigma.most)
    taps = _streamed_taps(stage.source_dtype, 2 * max(down, across) + 1, variants.BLUR_TAPS)
    # The streaming kernel reflects only once at each edge.
    if taps and down < stage.y.length and across < stage.x.length:
        before, stage, packed = _made_streamable(stage, taps, source)
        if is_gaussian:
            words, hole = bytes(8 * HALF_FILTER_WORDS), (BLUR, 0, y_sigma.at, down, across)
        else:
            words, hole = _streamed_weights(y_sigma, x_sigma), None
        variant = variants.STREAM_BLUR[taps, packed]
        return [*before, new(Pass, (variant, stage, program, words, hole))]

    low, high = stage.y.resized_span(Border.NONE)
    y, rest_y = _cut(stage.y, max(low - y_radius, 0), min(high + y_radius, stage.y.length))
    dtype, between = stage.source_dtype, torch.float32
    first = stage._replace(y=y, dtype=between)
    second = stage._replace(y=rest_y, x=Axis.whole(stage.x.size), source_dtype=between)
    return [
        Pass(variants.CONVOLVE[dtype, between], first, _NO_PROGRAM, *_half(0, x_radius, x_sigma)),
        Pass(variants.CONVOLVE[between, dtype], second, program, *_half(1, y_radius, y_sigma)),
    ]


@lru_cache(maxsize=64)
def _streamed_weights(*filters: tuple[float, ...]) -> bytes:
    halves = [
        (each[len(each) // 2 :] + (0,) * HALF_FILTER_WORDS)[:HALF_FILTER_WORDS] for each in filters
    ]
    return filter_words(np.array([halves])).tobytes()


def _half(
    is_down: int, radius: int, sigma: Amount | tuple[float, ...]
) -> tuple[bytes, Hole | None]:
    if not isinstance(sigma, Amount):
        return encode((is_down, radius), sigma), None
    return encode((is_down, radius), [0] * (2 * radius + 1)), (GAUSSIAN, 2, sigma.at, radius, 0)


_FILTERING = {
    Kernel.RESAMPLE: _resampling,
    Kernel.WARP: _warping,
    Kernel.CONVOLVE: _blurring,
    Kernel.SHARPEN: _sharpening,
    Kernel.MIX: _mixing,
    Kernel.FILTER: _correlating,
    Kernel.MEDIAN: _ranking,
}


def _streamed_taps(dtype: torch.dtype, needed: int, choices: Sequence[int]) -> int:
    """The taps of the streaming variant for a filter, or 0 if a general kernel must run it."""
    if dtype is torch.uint8:
        for taps in choices:
            if taps >= needed:
                return taps
    return 0


def _made_streamable(stage: Stage, taps: int, source: Readable) -> tuple[list[Pass], Stage, bool]:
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
    return [Pass(variants.POINTWISE[dtype, variants.COMMON], copy)], stage.reading(region), False
