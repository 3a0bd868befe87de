"""The ops that plans are made of.

Each op's `after` checks that it suits a clip and gives the spec of its result. Results have
a dtype, so an op's rounding is part of it, whether or not it is fused with the next.

Stored plans hold op names and fields in order: add fields at the end, with a default.
"""

from typing import get_args

from clipaug.plan.ops.colour import (
    Autocontrast,
    Colours,
    Equalize,
    Erase,
    Lift,
    Noise,
    Posterize,
    Solarize,
)
from clipaug.plan.ops.conversion import (
    AsImages,
    AsLayout,
    AsTensor,
    Cast,
    Normalize,
    PatchMask,
    ValidArea,
)
from clipaug.plan.ops.filters import Blur, Jpeg, Occlude, Sharpen
from clipaug.plan.ops.geometry import Crop, Flip, Pad, Resize
from clipaug.plan.ops.structure import (
    Blend,
    EachFrame,
    Mix,
    PickFrames,
    Views,
    spec_after,
    specs_along,
)
from clipaug.plan.ops.targets import (
    BoxClamping,
    BoxFormat,
    ClampBoxes,
    ClampPoints,
    KeepCentred,
    MaskDtype,
    Sanitize,
)
from clipaug.plan.ops.warps import Affine, Elastic, Perspective

Op = (
    (Crop | Flip | Resize | Pad)
    | (Affine | Perspective | Elastic)
    | (Blur | Sharpen | Jpeg | Occlude)
    | (Colours | Solarize | Lift | Posterize | Autocontrast | Equalize | Erase | Noise)
    | (Cast | Normalize | AsTensor | AsImages | AsLayout | PatchMask | ValidArea)
    | (Sanitize | KeepCentred | BoxFormat | BoxClamping | ClampBoxes | ClampPoints | MaskDtype)
    | (PickFrames | EachFrame | Views | Blend | Mix)
)
OP_TYPES = frozenset(get_args(Op))
GEOMETRY = (Crop, Flip, Resize, Pad, Affine, Perspective, Elastic)
ON_TARGETS = (Sanitize, KeepCentred, BoxFormat, BoxClamping, ClampBoxes, ClampPoints, MaskDtype)
# These hand a mask over beside the result.
MASKS = (PatchMask, ValidArea)

__all__ = [
    "GEOMETRY",
    "MASKS",
    "ON_TARGETS",
    "OP_TYPES",
    "Affine",
    "AsImages",
    "AsLayout",
    "AsTensor",
    "Autocontrast",
    "Blend",
    "Blur",
    "BoxClamping",
    "BoxFormat",
    "Cast",
    "ClampBoxes",
    "ClampPoints",
    "Colours",
    "Crop",
    "EachFrame",
    "Elastic",
    "Equalize",
    "Erase",
    "Flip",
    "Jpeg",
    "KeepCentred",
    "Lift",
    "MaskDtype",
    "Mix",
    "Noise",
    "Normalize",
    "Occlude",
    "Op",
    "Pad",
    "PatchMask",
    "Perspective",
    "PickFrames",
    "Posterize",
    "Resize",
    "Sanitize",
    "Sharpen",
    "Solarize",
    "ValidArea",
    "Views",
    "spec_after",
    "specs_along",
]
