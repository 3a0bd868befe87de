"""Functions that apply one operation to a clip, with the amounts that you give.

They have the names and arguments of `torchvision.transforms.v2.functional`. A function takes
whatever a transform takes: a clip, an image, a batch, or a sample such as a dict that holds one.
Tensors are read as (T, C, H, W), and arrays as (T, H, W, C). The targets in a sample move with the
clip, except in `elastic`. The input is never changed.

The result is of the same kind as the input, unless the function is a conversion. A `LazyClip` is
read and gives a tensor. A list of tensors or arrays is stacked, and a list of samples is collated.

`convert_bounding_box_format`, `clamp_bounding_boxes`, `clamp_keypoints` and
`sanitize_bounding_boxes` take coordinates alone, with no clip.

Each call makes its own pass over the pixels. For a chain of steps, put transforms in one `Compose`,
which runs them together.
"""

from clipaug.functional.base import Function as Function  # not public, but pickles may name it
from clipaug.functional.colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    autocontrast,
    equalize,
    grayscale_to_rgb,
    invert,
    permute_channels,
    posterize,
    rgb_to_grayscale,
    solarize,
)
from clipaug.functional.conversions import (
    normalize,
    pil_to_tensor,
    to_dtype,
    to_image,
    to_layout,
    to_pil_image,
    to_tensor,
)
from clipaug.functional.degrading import (
    adjust_sharpness,
    erase,
    gaussian_blur,
    gaussian_noise,
    jpeg,
)
from clipaug.functional.sizes import (
    center_crop,
    crop,
    five_crop,
    pad,
    resize,
    resized_crop,
    ten_crop,
    uniform_temporal_subsample,
)
from clipaug.functional.tensors import (
    clamp_bounding_boxes,
    clamp_keypoints,
    convert_bounding_box_format,
    sanitize_bounding_boxes,
)
from clipaug.functional.warps import (
    affine,
    elastic,
    hflip,
    horizontal_flip,
    perspective,
    rotate,
    vertical_flip,
    vflip,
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
    "clamp_bounding_boxes",
    "clamp_keypoints",
    "convert_bounding_box_format",
    "crop",
    "elastic",
    "equalize",
    "erase",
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
    "sanitize_bounding_boxes",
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
