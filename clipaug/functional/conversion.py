"""Dtype, normalisation, layout and kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.transforms import conversion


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
