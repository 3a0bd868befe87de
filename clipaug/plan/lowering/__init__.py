"""For each op, what it adds to the open stage."""

from collections.abc import Callable
from typing import Any

from clipaug.plan import ops
from clipaug.plan.builder import StageBuilder
from clipaug.plan.lowering import kernels, pointwise

# Ops that are missing change no pixel, or are dealt with before fusing.
RULES: dict[type, Callable[[StageBuilder, Any], None]] = {
    ops.Crop: kernels.crop,
    ops.Flip: kernels.flip,
    ops.Resize: kernels.resize,
    ops.Pad: kernels.pad,
    ops.Affine: kernels.warp,
    ops.Perspective: kernels.warp,
    ops.Elastic: kernels.elastic,
    ops.Blur: kernels.blur,
    ops.Sharpen: kernels.sharpen,
    ops.Jpeg: kernels.jpeg,
    ops.Occlude: kernels.occlude,
    ops.Mix: kernels.mix,
    ops.Cast: pointwise.cast,
    ops.Normalize: pointwise.normalize,
    ops.Colours: pointwise.colours,
    ops.Solarize: pointwise.solarize,
    ops.Lift: pointwise.lift,
    ops.Posterize: pointwise.posterize,
    ops.Autocontrast: pointwise.autocontrast,
    ops.Equalize: pointwise.equalize,
    ops.Erase: pointwise.erase,
    ops.Noise: pointwise.noise,
}
