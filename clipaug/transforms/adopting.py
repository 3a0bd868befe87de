"""Making transforms of the other steps that a pipeline may hold."""

from __future__ import annotations

import inspect
from typing import Any

from clipaug.transforms.base import Transform, exported_transform
from clipaug.transforms.callables import Lambda, _comes_from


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
    if problem := _why_not_a_step(step):
        raise TypeError(f"{holder}: {problem}")
    return _from_torchvision(step) or Lambda(step)


def _why_not_a_step(step: Any) -> str | None:
    """Callables that are easily taken for steps, and would fail on a clip in their own words."""
    if inspect.isfunction(step) and str(step.__module__).startswith("clipaug.recipes."):
        return f"got a function that makes a pipeline. Call it: ca.recipes.{step.__name__}()."
    if type(step).__name__ == "VideoSequential" and _comes_from(step, "kornia"):
        return (
            "kornia's VideoSequential takes only batches. Put its steps straight into a "
            "ca.Compose, which gives each one draw for the whole clip."
        )
    if _comes_from(step, "albumentations"):
        return (
            "albumentations takes arrays by keyword. While the clip is a THWC array, call it as "
            'ca.Lambda(lambda clip: step(images=clip)["images"]).'
        )
    return None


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
