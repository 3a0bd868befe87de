"""Fast, fused video clip augmentation for PyTorch."""

from typing import TYPE_CHECKING, Any

from clipaug import functional
from clipaug.engine.call import apply
from clipaug.plan.plan import Plan
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.tools.explain import explain
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import (
    Compose,
    Identity,
    Lambda,
    PerBatch,
    PerFrame,
    RandomApply,
    RandomChoice,
    RandomOrder,
)
from clipaug.transforms.conversion import (
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToLayout,
    ToPILImage,
    ToTensor,
)
from clipaug.transforms.crops import CenterCrop, Crop, RandomCrop, RandomResizedCrop
from clipaug.transforms.flips import RandomHorizontalFlip, RandomVerticalFlip
from clipaug.transforms.padding import Pad, RandomZoomOut
from clipaug.transforms.resizing import RandomResize, RandomShortestSize, Resize, ScaleJitter

if TYPE_CHECKING:
    from torchvision.transforms import InterpolationMode

__version__ = "0.1.0"

__all__ = [
    "CenterCrop",
    "Compose",
    "Crop",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "PerBatch",
    "PerFrame",
    "Plan",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomOrder",
    "RandomResize",
    "RandomResizedCrop",
    "RandomShortestSize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "Rng",
    "ScaleJitter",
    "Spec",
    "ToDtype",
    "ToImage",
    "ToLayout",
    "ToPILImage",
    "ToTensor",
    "Transform",
    "apply",
    "explain",
    "functional",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # torchvision takes a second to import, which every spawned worker would pay.
        if name == "InterpolationMode":
            from torchvision.transforms import InterpolationMode

            return InterpolationMode
        raise AttributeError(f"module 'clipaug' has no attribute {name!r}")
