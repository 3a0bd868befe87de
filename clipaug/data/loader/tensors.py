"""Changing every tensor of a batch, whatever holds it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from clipaug.engine.structures import fields_of, with_fields
from clipaug.engine.unfinished import Unfinished
from clipaug.targets.base import Target
from clipaug.targets.wrappers import tv_tensors, unwrapped


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if fields := fields_of(value):
        return with_fields(value, {key: with_leaves(own, change) for key, own in fields.items()})
    return change(value)


def with_tensors(batch: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    def changed(value: Any) -> Any:
        if isinstance(value, Target | Unfinished):
            return value._map(change)
        if (module := tv_tensors()) and isinstance(value, module.TVTensor):
            return module.wrap(change(unwrapped(value)), like=value)
        return change(value) if isinstance(value, torch.Tensor) else value

    return with_leaves(batch, changed)


def pinned(batch: Any) -> Any:
    def pin(value: Any) -> Any:
        if isinstance(value, Target) and getattr(value.data, "is_cpu", False):
            return value.pin_memory()  # some must be copied first
        return with_tensors(value, lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)

    return with_leaves(batch, pin)
