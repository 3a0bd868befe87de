"""Making transforms of the other steps that a pipeline may hold."""

from __future__ import annotations

import inspect
from typing import Any

from clipaug.transforms.base import Transform, exported_transform
from clipaug.transforms.callables import Lambda


def adopt(step: Any, holder: str) -> Transform:
    if isinstance(step, Transform):
        # A `forward` of its own may do anything, so it has to be called.
        return step if type(step).forward is Transform.forward else Lambda(step)
    if isinstance(step, type):
        raise TypeError(
            f"{holder}: got the class {step.__name__}, not a transform. Write {step.__name__}(...)."
        )
    if not callable(step):
        raise TypeError(f"{holder}: a step must be a transform or a callable, got {step!r}.")
    return _from_torchvision(step) or Lambda(step)


def _from_torchvision(step: Any) -> Transform | None:
    """Only torchvision's own classes are converted: a subclass may do anything."""
    name, module = type(step).__name__, type(step).__module__
    ours = exported_transform(name)
    if ours is None or not module.startswith("torchvision.transforms."):
        return None
    if ours is Lambda:
        return Lambda(step.lambd, *getattr(step, "types", ()))
    names = inspect.signature(ours.__init__).parameters
    arguments = {each: getattr(step, each) for each in names if hasattr(step, each)}
    if name == "RandomCrop" and ".v2." in module and step.padding:
        left, right, top, bottom = step.padding
        arguments["padding"] = left, top, right, bottom
    elif name == "RandomErasing" and step.value is None:
        arguments["value"] = "random"
    elif name == "RandomIoUCrop":
        arguments["sampler_options"] = step.options
    elif name in ("MixUp", "CutMix") and not step._labels_getter.__module__.startswith(
        "torchvision"
    ):
        arguments["labels_getter"] = step._labels_getter
    try:
        return ours(**arguments)
    except (ValueError, TypeError):  # an option that only torchvision has, such as Lanczos
        return None
