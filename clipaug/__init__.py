"""Fast, fused video clip augmentation for PyTorch."""

from typing import TYPE_CHECKING

from clipaug import functional, recipes
from clipaug.data.cache import DecodedCache
from clipaug.data.dataset import VideoDataset
from clipaug.data.huggingface import OnColumn
from clipaug.data.loader import ClipLoader
from clipaug.data.loader.buckets import BucketSampler
from clipaug.data.trainer import use_loaders
from clipaug.io.files import ReadError
from clipaug.io.lazy import LazyClip
from clipaug.io.opening import open as open  # not in __all__, where it would hide the builtin
from clipaug.pickles import add_former_modules, allow_weights_only
from clipaug.plan.plan import Plan
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.runtime.replay import apply, invert
from clipaug.runtime.tree import collate
from clipaug.targets.boxes import Boxes
from clipaug.targets.camera import Camera
from clipaug.targets.flow import Flow
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Map, Mask
from clipaug.targets.rows import Keep, Label
from clipaug.targets.scaled import Scaled
from clipaug.targets.series import Series
from clipaug.targets.spans import Spans
from clipaug.tools.example import example_sample
from clipaug.tools.explain import explain
from clipaug.tools.preview import preview
from clipaug.tools.profile import profile
from clipaug.tools.sliders import sliders
from clipaug.tools.survey import survey
from clipaug.tools.tune import tune
from clipaug.transforms.base import Lambda, Transform
from clipaug.transforms.blurs import BoxBlur, GaussianBlur, MedianBlur, MotionBlur
from clipaug.transforms.buckets import FitBucket
from clipaug.transforms.colour import (
    RGB,
    ColorJitter,
    Grayscale,
    LinearTransformation,
    RandomAutocontrast,
    RandomChannelPermutation,
    RandomEqualize,
    RandomGamma,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from clipaug.transforms.config import from_dict
from clipaug.transforms.containers import (
    Compose,
    Drift,
    Identity,
    Only,
    PerBatch,
    PerCamera,
    PerFrame,
    RandomApply,
    RandomChoice,
    RandomOrder,
    RandomSubsetApply,
)
from clipaug.transforms.conversion import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToLayout,
    ToPILImage,
    ToPureTensor,
    ToTensor,
)
from clipaug.transforms.crops import (
    CenterCrop,
    Crop,
    MultiScaleCrop,
    Pad,
    PadBatch,
    RandomCrop,
    RandomResizedCrop,
    RandomSizeCrop,
    RandomZoomOut,
)
from clipaug.transforms.degrading import (
    JPEG,
    CoarseDropout,
    GaussianNoise,
    PoissonNoise,
    RandomAdjustSharpness,
    RandomErasing,
    VideoCompression,
)
from clipaug.transforms.fitting import Letterbox, ResizeToCover, ResizeToPixels, ToPatches
from clipaug.transforms.general import ColorMatrix, Convolve, Lookup, Multiply, Remap, Warp
from clipaug.transforms.lengths import (
    MirrorSequence,
    PadFrames,
    PickFrames,
    ResampleFrames,
    SpreadFrames,
    TrimFrames,
)
from clipaug.transforms.mixing import CutMix, MixUp
from clipaug.transforms.on_batch import OnBatch
from clipaug.transforms.policies import (
    AugMix,
    AutoAugment,
    RandAugment,
    TimmRandAugment,
    TrivialAugmentWide,
)
from clipaug.transforms.resizing import RandomResize, RandomShortestSize, Resize, ScaleJitter
from clipaug.transforms.restoration import RandomKernelBlur, RandomResample, UnsharpMask
from clipaug.transforms.shifts import CLAHE, HSVShift, RGBShift
from clipaug.transforms.targets import (
    ClampBoundingBoxes,
    ClampKeyPoints,
    ConvertBoundingBoxFormat,
    KeepObjects,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
    SetClampingMode,
)
from clipaug.transforms.temporal import (
    CenterSegmentSample,
    CenterTemporalCrop,
    RandomFrameDrop,
    RandomSegmentSample,
    RandomSpeed,
    RandomTemporalCrop,
    RandomTimeReversal,
    UniformTemporalSubsample,
)
from clipaug.transforms.tracking import RandomCornerZoom, RandomOcclusion, RandomRescale
from clipaug.transforms.views import (
    BlockMask,
    FiveCrop,
    SlowFastPathways,
    TenCrop,
    ThreeCrop,
    TubeMask,
    Views,
)
from clipaug.transforms.warps import (
    ElasticTransform,
    LensDistortion,
    RandomAffine,
    RandomHorizontalFlip,
    RandomPerspective,
    RandomRotate90,
    RandomRotation,
    RandomVerticalFlip,
)

if TYPE_CHECKING:
    from torchvision.transforms import AutoAugmentPolicy, InterpolationMode

__version__ = "0.1.0"

__all__ = [
    "CLAHE",
    "JPEG",
    "RGB",
    "AugMix",
    "AutoAugment",
    "AutoAugmentPolicy",
    "BlockMask",
    "BoxBlur",
    "Boxes",
    "BucketSampler",
    "Camera",
    "CenterCrop",
    "CenterSegmentSample",
    "CenterTemporalCrop",
    "ClampBoundingBoxes",
    "ClampKeyPoints",
    "ClipLoader",
    "CoarseDropout",
    "ColorJitter",
    "ColorMatrix",
    "Compose",
    "ConvertBoundingBoxFormat",
    "ConvertImageDtype",
    "Convolve",
    "Crop",
    "CutMix",
    "DecodedCache",
    "Drift",
    "ElasticTransform",
    "FitBucket",
    "FiveCrop",
    "Flow",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "HSVShift",
    "Identity",
    "InterpolationMode",
    "Keep",
    "KeepObjects",
    "Keypoints",
    "Label",
    "Lambda",
    "LazyClip",
    "LensDistortion",
    "Letterbox",
    "LinearTransformation",
    "Lookup",
    "Map",
    "Mask",
    "MedianBlur",
    "MirrorSequence",
    "MixUp",
    "MotionBlur",
    "MultiScaleCrop",
    "Multiply",
    "Normalize",
    "OnBatch",
    "OnColumn",
    "Only",
    "PILToTensor",
    "Pad",
    "PadBatch",
    "PadFrames",
    "PerBatch",
    "PerCamera",
    "PerFrame",
    "PickFrames",
    "Plan",
    "PoissonNoise",
    "RGBShift",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCornerZoom",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomFrameDrop",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomKernelBlur",
    "RandomOcclusion",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResample",
    "RandomRescale",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomSegmentSample",
    "RandomShortestSize",
    "RandomSizeCrop",
    "RandomSolarize",
    "RandomSpeed",
    "RandomSubsetApply",
    "RandomTemporalCrop",
    "RandomTimeReversal",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "ReadError",
    "Remap",
    "ResampleFrames",
    "Resize",
    "ResizeToCover",
    "ResizeToPixels",
    "Rng",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "Scaled",
    "Series",
    "SetClampingMode",
    "SlowFastPathways",
    "Spans",
    "Spec",
    "SpreadFrames",
    "TenCrop",
    "ThreeCrop",
    "TimmRandAugment",
    "ToDtype",
    "ToImage",
    "ToLayout",
    "ToPILImage",
    "ToPatches",
    "ToPureTensor",
    "ToTensor",
    "Transform",
    "TrimFrames",
    "TrivialAugmentWide",
    "TubeMask",
    "UniformTemporalSubsample",
    "UnsharpMask",
    "VideoCompression",
    "VideoDataset",
    "Views",
    "Warp",
    "apply",
    "collate",
    "example_sample",
    "explain",
    "from_dict",
    "functional",
    "invert",
    "preview",
    "profile",
    "recipes",
    "sliders",
    "survey",
    "tune",
    "use_loaders",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # torchvision takes a second to import, which every spawned worker would pay.
        if name in ("AutoAugmentPolicy", "InterpolationMode"):
            from torchvision import transforms

            return getattr(transforms, name)
        raise AttributeError(f"module 'clipaug' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "open"]


add_former_modules()
allow_weights_only()
del TYPE_CHECKING, add_former_modules, allow_weights_only
