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
from clipaug.plan.ops.conversion import AsImages, AsLayout, AsTensor, Cast, Normalize, PatchMask
from clipaug.plan.ops.filters import Blur, Jpeg, Sharpen
from clipaug.plan.ops.geometry import Crop, Flip, Pad, Resize
from clipaug.plan.ops.structure import Blend, EachFrame, Mix, PickFrames, Views, spec_after
from clipaug.plan.ops.warps import Affine, Elastic, Perspective

Op = (
    (Crop | Flip | Resize | Pad)
    | (Affine | Perspective | Elastic)
    | (Blur | Sharpen | Jpeg)
    | (Colours | Solarize | Lift | Posterize | Autocontrast | Equalize | Erase | Noise)
    | (Cast | Normalize | AsTensor | AsImages | AsLayout | PatchMask)
    | (PickFrames | EachFrame | Views | Blend | Mix)
)
OP_TYPES = frozenset(get_args(Op))

__all__ = [
    "OP_TYPES",
    "Affine",
    "AsImages",
    "AsLayout",
    "AsTensor",
    "Autocontrast",
    "Blend",
    "Blur",
    "Cast",
    "Colours",
    "Crop",
    "EachFrame",
    "Elastic",
    "Equalize",
    "Erase",
    "Flip",
    "Jpeg",
    "Lift",
    "Mix",
    "Noise",
    "Normalize",
    "Op",
    "Pad",
    "PatchMask",
    "Perspective",
    "PickFrames",
    "Posterize",
    "Resize",
    "Sharpen",
    "Solarize",
    "Views",
    "spec_after",
]
