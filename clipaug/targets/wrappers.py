"""Taking values out of other libraries' types, without importing torchvision for its own."""

from __future__ import annotations

import sys
from typing import Any

import torch


def tv_tensors() -> Any:
    """torchvision's module, if it is in use. Importing it would take a second and load Triton."""
    return sys.modules.get("torchvision.tv_tensors")


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    module = tv_tensors()
    is_wrapped = module and isinstance(tensor, module.TVTensor)
    return tensor.as_subclass(torch.Tensor) if is_wrapped else tensor


def plain(value: Any) -> Any:
    """NumPy and torch values as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value
