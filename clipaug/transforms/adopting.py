"""Making transforms of the other steps that a pipeline may hold."""

from __future__ import annotations

import inspect
from typing import Any

from clipaug.transforms import containers, conversion, crops, flips, padding, resizing
from clipaug.transforms.base import Transform

_BY_NAME = {
    name: kind
    for family in (containers, conversion, crops, flips, padding, resizing)
    for name, kind in vars(family).items()
    if isinstance(kind, type) and issubclass(kind, Transform)
}


def adopt(step: Any, holder: str) -> Transform:
    if isinstance(step, Transform):
        return step
    if isinstance(step, type):
        raise TypeError(
            f"{holder}: got the class {step.__name__}, not a transform. Write {step.__name__}(...)."
        )
    if not callable(step):
        raise TypeError(f"{holder}: a step must be a transform or a callable, got {step!r}.")
    return _from_torchvision(step) or containers.Lambda(step)


def _from_torchvision(step: Any) -> Transform | None:
    """Only torchvision's own classes are converted: a subclass may do anything."""
    module, ours = type(step).__module__, _BY_NAME.get(type(step).__name__)
    if ours is None or not module.startswith("torchvision.transforms."):
        return None
    if ours is containers.Lambda:
        return containers.Lambda(step.lambd, *getattr(step, "types", ()))
    arguments = {
        name: getattr(step, name)
        for name, parameter in inspect.signature(ours.__init__).parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and hasattr(step, name)
    }
    if ours is crops.RandomCrop and ".v2." in module and step.padding:
        left, right, top, bottom = step.padding
        arguments["padding"] = left, top, right, bottom
    try:
        return ours(**arguments)
    except ValueError:  # an option that only torchvision has, such as Lanczos
        return None
