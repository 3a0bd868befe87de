"""Dtype, normalisation, layout and kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import DTYPES, IMAGE_MODES, LAYOUTS, Layout, Spec
from clipaug.transforms.arguments import Arguments, for_clip, for_masks
from clipaug.transforms.base import Transform


class Conversion(Transform):
    """The base of transforms that change how a clip is held, not what it shows."""

    _is_random = False


class ToDtype(Conversion):
    """Give a tensor of `dtype`. With `scale`, the full range of one dtype maps to the other's.

    The range of floats is 0..1. Values that an integer dtype cannot hold saturate.
    """

    def __init__(
        self, dtype: torch.dtype | dict[Any, torch.dtype | None], scale: bool = False
    ) -> None:
        super().__init__()
        check = Arguments(self)
        if isinstance(dtype, dict):
            check.one_of("the clip's dtype", for_clip(dtype), (*DTYPES, None))
        else:
            check.one_of("dtype", dtype, DTYPES)
        self.dtype = dtype
        self.scale = check.flag("scale", scale)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if isinstance(self.dtype, torch.dtype):
            return ops.Cast(self.dtype, self.scale)
        dtype = for_clip(self.dtype)
        own = ops.AsTensor() if dtype is None else ops.Cast(dtype, self.scale)
        return (own, ops.MaskDtype(other)) if (other := for_masks(self.dtype)) else own


class ConvertImageDtype(ToDtype):
    """`ToDtype(dtype, scale=True)`."""

    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(dtype, scale=True)


class Normalize(Conversion):
    """(x - mean) / std for each channel of a float clip.

    `inplace` is accepted for torchvision's sake. The step costs no extra memory, and the input
    is never changed.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        super().__init__()
        check = Arguments(self)
        self.mean, self.std = check.numbers("mean", mean), check.numbers("std", std)
        if not all(self.std):
            check.refuse("std", "free of zeros", std)
        self.inplace = check.flag("inplace", inplace)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Normalize(tuple(self.mean), tuple(self.std))


class ToLayout(Conversion):
    """Order the axes as "TCHW", "THWC" or "CTHW", at no cost. PIL frames become a tensor."""

    _sets_layout = True

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = Arguments(self).one_of("layout", layout, LAYOUTS)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.AsLayout(self.layout)


class ToImage(Conversion):
    """Give a tensor, with values and dtype as they are."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.AsTensor()


class PILToTensor(ToImage):
    """Give a tensor, with values and dtype as they are."""


class ToPureTensor(Conversion):
    """Give a plain tensor, also for each of the sample's `tv_tensors`."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.AsTensor(unwraps=True)


class ToTensor(Conversion):
    """Give a float32 tensor, scaling integers to 0..1."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Cast(torch.float32, True)


class ToPILImage(Conversion):
    """Give PIL images. Floats in 0..1 become uint8, unless `mode` is "F"."""

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        modes = [mode for modes in IMAGE_MODES.values() for mode in modes]
        self.mode = Arguments(self).one_of("mode", mode, (None, *modes))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if self.mode == "F":
            return ops.Cast(torch.float32, False), ops.AsImages(self.mode)
        if self.mode is None and (spec.channels, spec.dtype) == (1, torch.uint16):
            return ops.AsImages("I;16")
        dtype = torch.uint16 if self.mode == "I;16" else torch.uint8
        return ops.Cast(dtype, True), ops.AsImages(self.mode)
