"""Ops that become a stage's axes or its kernel."""

from __future__ import annotations

import math

from clipaug.plan import ops, program
from clipaug.plan.axis import Border, Filter
from clipaug.plan.builder import StageBuilder
from clipaug.plan.program import Opcode
from clipaug.plan.spec import spec_of
from clipaug.plan.stage import Kernel

_FILTERS = {
    ("nearest", False): Filter.NEAREST,
    ("nearest-exact", False): Filter.NEAREST_EXACT,
    ("bilinear", False): Filter.BILINEAR,
    ("bicubic", False): Filter.BICUBIC,
    ("bilinear", True): Filter.BILINEAR_ANTIALIASED,
    ("bicubic", True): Filter.BICUBIC_ANTIALIASED,
}
_WARP_FILTERS = {
    "nearest": Filter.NEAREST_EXACT,
    "bilinear": Filter.BILINEAR,
    "bicubic": Filter.BICUBIC,
}
# Past this many sigmas a Gaussian's weights vanish beside the middle one in float32.
_GAUSSIAN_REACH = 5.8


def crop(stage: StageBuilder, op: ops.Crop) -> None:
    top, left, height, width = op
    stage.y, stage.x = stage.y.crop(top, height), stage.x.crop(left, width)


def flip(stage: StageBuilder, op: ops.Flip) -> None:
    if op.horizontal:
        stage.x = stage.x.flip()
    else:
        stage.y = stage.y.flip()


def resize(stage: StageBuilder, op: ops.Resize) -> None:
    height, width, interpolation, antialias = op
    if height != stage.y.size or width != stage.x.size:
        stage.start_kernel(Kernel.RESAMPLE, _FILTERS[interpolation, antialias], (height, width))


def pad(stage: StageBuilder, op: ops.Pad) -> None:
    stage.before_pad()
    stage.y, stage.x = stage.y.pad(op.top, op.bottom), stage.x.pad(op.left, op.right)
    stage.border = Border[op.mode.upper()]
    if stage.border is Border.CONSTANT:
        stage.program += program.filling(op.fill, stage.dtype, stage.channels)


def warp(stage: StageBuilder, op: ops.Affine | ops.Perspective) -> None:
    spec = spec_of(1, stage.channels, stage.y.size, stage.x.size, stage.dtype)
    matrix, size = op.inverse(spec), op.after(spec).size
    xx, xy, left, yx, yy, top, *depth = matrix
    shifts_whole_pixels = (xx, xy, yx, yy, *depth, left % 1, top % 1) == (1, 0, 0, 1, 0, 0, 1, 0, 0)
    if shifts_whole_pixels and size == spec.size:
        _shift(stage, int(top), int(left), op.fill)
    else:
        fill = program.levels(op.fill, stage.dtype, stage.channels)
        filter = _WARP_FILTERS[op.interpolation]
        stage.start_kernel(Kernel.WARP, filter, size, *matrix, op.damped, *fill)


def _shift(stage: StageBuilder, top: int, left: int, fill: tuple[float, ...]) -> None:
    height, width = stage.size
    top, left = min(max(top, -height), height), min(max(left, -width), width)
    if top or left:
        sides = max(-left, 0), max(-top, 0), max(left, 0), max(top, 0)
        pad(stage, ops.Pad(*sides, "constant", fill))
        crop(stage, ops.Crop(max(top, 0), max(left, 0), height, width))


def elastic(stage: StageBuilder, op: ops.Elastic) -> None:
    fill = program.levels(op.fill, stage.dtype, stage.channels)
    parameters = *op.alpha, *op.sigma, op.key, op.damped, *fill
    stage.start_kernel(Kernel.ELASTIC, _WARP_FILTERS[op.interpolation], stage.size, *parameters)


def gaussian(taps: int, sigma: float) -> list[float]:
    radius = min(taps // 2, int(_GAUSSIAN_REACH * sigma))
    side = [math.exp(-0.5 * (at / sigma) ** 2) for at in range(1, radius + 1)]
    weights = [*side[::-1], 1.0, *side]
    total = sum(weights)
    return [weight / total for weight in weights]


def blur(stage: StageBuilder, op: ops.Blur) -> None:
    along_x, along_y = zip(op.taps, op.sigma, strict=True)
    across = gaussian(*along_x)
    down = across if along_y == along_x else gaussian(*along_y)
    if len(across) > 1 or len(down) > 1:
        parameters = len(down) // 2, len(across) // 2, *down, *across
        stage.start_kernel(Kernel.CONVOLVE, Filter.NONE, stage.size, *parameters)


def sharpen(stage: StageBuilder, op: ops.Sharpen) -> None:
    if min(stage.size) > 2:
        stage.start_kernel(Kernel.SHARPEN, Filter.NONE, stage.size, op.factor)
        if stage.dtype.is_floating_point:  # rounding has clamped an integer
            stage.add(Opcode.CLAMP, 1)


def jpeg(stage: StageBuilder, op: ops.Jpeg) -> None:
    stage.start_kernel(Kernel.JPEG, Filter.NONE, stage.size, op.quality)


def occlude(stage: StageBuilder, op: ops.Occlude) -> None:
    boxes = [(top, top + height, left, left + width) for top, left, height, width in op.boxes]
    stage.start_kernel(Kernel.OCCLUDE, Filter.NONE, stage.size, *sum(boxes, ()))


def mix(stage: StageBuilder, op: ops.Mix) -> None:
    top, left, height, width = op.box
    parameters = op.weight, top, top + height, left, left + width
    stage.start_kernel(Kernel.MIX, Filter.NONE, stage.size, *parameters)
