"""One-op forms of the transforms, with torchvision's names and arguments.

They take every input that a transform takes. Steps fuse only inside one `Compose`, so a chain
of these calls makes a pass over memory for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.transforms import containers, conversion, crops, flips, resizing
from clipaug.transforms.arguments import Fill, Interpolation, Size
from clipaug.transforms.padding import Pad, Padding, PaddingMode

__all__ = [
    "center_crop",
    "crop",
    "hflip",
    "horizontal_flip",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "to_dtype",
    "to_image",
    "to_layout",
    "to_pil_image",
    "to_tensor",
    "vertical_flip",
    "vflip",
]


def horizontal_flip(inpt: Any) -> Any:
    """Swap left and right."""
    return flips.RandomHorizontalFlip(p=1)(inpt, seed=0)


def vertical_flip(inpt: Any) -> Any:
    """Swap top and bottom."""
    return flips.RandomVerticalFlip(p=1)(inpt, seed=0)


hflip, vflip = horizontal_flip, vertical_flip


def resize(
    inpt: Any,
    size: Size | None,
    interpolation: Interpolation = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """See `Resize`."""
    return resizing.Resize(size, interpolation, max_size, antialias)(inpt)


def crop(inpt: Any, top: int, left: int, height: int, width: int) -> Any:
    """Take a region. As in torchvision, what lies outside the frame is zeros."""
    return crops.OverhangingCrop(top, left, height, width)(inpt)


def center_crop(inpt: Any, output_size: Size) -> Any:
    """See `CenterCrop`."""
    return crops.CenterCrop(output_size)(inpt)


def resized_crop(
    inpt: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = "bilinear",
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`, in one pass."""
    region = crops.OverhangingCrop(top, left, height, width)
    return containers.Compose([region, resizing.Resize(size, interpolation, None, antialias)])(inpt)


def pad(
    inpt: Any, padding: Padding, fill: Fill = None, padding_mode: PaddingMode = "constant"
) -> Any:
    """See `Pad`."""
    return Pad(padding, fill, padding_mode)(inpt)


def to_dtype(inpt: Any, dtype: torch.dtype = torch.float32, scale: bool = False) -> Any:
    """See `ToDtype`."""
    return conversion.ToDtype(dtype, scale)(inpt)


def normalize(inpt: Any, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> Any:
    """See `Normalize`."""
    return conversion.Normalize(mean, std, inplace)(inpt)


def to_layout(inpt: Any, layout: str) -> Any:
    """See `ToLayout`."""
    return conversion.ToLayout(layout)(inpt)


def to_image(inpt: Any) -> Any:
    """See `ToImage`."""
    return conversion.ToImage()(inpt)


def pil_to_tensor(pic: Any) -> Any:
    """See `PILToTensor`."""
    return conversion.PILToTensor()(pic)


def to_tensor(inpt: Any) -> Any:
    """See `ToTensor`."""
    return conversion.ToTensor()(inpt)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """See `ToPILImage`."""
    return conversion.ToPILImage(mode)(pic)
