"""Knowing torchvision's tensor wrappers without importing torchvision."""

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
