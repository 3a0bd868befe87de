"""One-op forms of the transforms, with torchvision's names and arguments.

They take every input that a transform takes. Steps fuse only inside one `Compose`, so a chain
of these calls makes a pass over memory for each.
"""

from clipaug.functional.conversion import (
    normalize,
    pil_to_tensor,
    to_dtype,
    to_image,
    to_layout,
    to_pil_image,
    to_tensor,
)
from clipaug.functional.geometry import (
    affine,
    center_crop,
    crop,
    five_crop,
    hflip,
    horizontal_flip,
    pad,
    perspective,
    resize,
    resized_crop,
    rotate,
    ten_crop,
    uniform_temporal_subsample,
    vertical_flip,
    vflip,
)
from clipaug.functional.pixels import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    autocontrast,
    equalize,
    gaussian_blur,
    gaussian_noise,
    grayscale_to_rgb,
    invert,
    jpeg,
    permute_channels,
    posterize,
    rgb_to_grayscale,
    solarize,
)

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "center_crop",
    "crop",
    "equalize",
    "five_crop",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale_to_rgb",
    "hflip",
    "horizontal_flip",
    "invert",
    "jpeg",
    "normalize",
    "pad",
    "permute_channels",
    "perspective",
    "pil_to_tensor",
    "posterize",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "solarize",
    "ten_crop",
    "to_dtype",
    "to_image",
    "to_layout",
    "to_pil_image",
    "to_tensor",
    "uniform_temporal_subsample",
    "vertical_flip",
    "vflip",
]


def __dir__() -> list[str]:
    return __all__.copy()
