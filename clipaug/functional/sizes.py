"""Functions that change a clip's size or length: resizes, crops, pads and picking frames."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
import torch

from clipaug.functional.base import Input, Same, run
from clipaug.io.lazy import LazyClip
from clipaug.transforms import containers, crops, resizing, temporal, views
from clipaug.transforms.arguments import Fill, Interpolation, PaddingMode, Size
from clipaug.transforms.crops import Padding


def resize(
    inpt: Input[Same],
    size: Size | None,
    interpolation: Interpolation = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Same:
    """Resize every frame, to an exact size or to a short side.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        size: The new (height, width) in pixels. One number is the new short side, and keeps the
            aspect ratio. With None, the long side becomes `max_size`.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "lanczos" or
            "area". An `InterpolationMode` or Pillow's constant (not OpenCV's) also works.
        max_size: The most pixels that the long side may have. It must be above `size`, and cannot
            be given with a (height, width).
        antialias: Whether the bilinear and bicubic filters smooth the picture as they shrink it.
            None means False.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.resize(clip, 120).shape
        torch.Size([8, 3, 120, 160])
    """
    return run(resizing.Resize(size, interpolation, max_size, antialias), inpt)


def crop(inpt: Input[Same], top: int, left: int, height: int, width: int) -> Same:
    """Cut the same region out of every frame.

    As in torchvision, any part of the region that lies outside the frame is filled with zeros.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        top: The region's first row. It may be negative.
        left: The region's first column. It may be negative.
        height: The region's height in pixels.
        width: The region's width in pixels.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.crop(clip, top=0, left=1, height=1, width=3)[0, 0].tolist()
        [[2, 3, 0]]
    """
    return run(crops.OverhangingCrop(top, left, height, width), inpt)


def center_crop(inpt: Input[Same], output_size: Size) -> Same:
    """Cut out the centre of every frame. A frame that is too small is padded with zeros.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        output_size: The crop's (height, width) in pixels, or one number for a square.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.center_crop(clip, 224).shape
        torch.Size([8, 3, 224, 224])
    """
    return run(crops.CenterCrop(output_size), inpt)


def resized_crop(
    inpt: Input[Same],
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = "bilinear",
    antialias: bool | None = True,
) -> Same:
    """Cut the same region out of every frame and resize it, in one pass.

    Any part of the region that lies outside the frame is filled with zeros.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        top: The region's first row. It may be negative.
        left: The region's first column. It may be negative.
        height: The region's height in pixels.
        width: The region's width in pixels.
        size: The result's (height, width) in pixels. One number is its short side, and keeps the
            region's aspect ratio.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "lanczos" or
            "area". An `InterpolationMode` or Pillow's constant (not OpenCV's) also works.
        antialias: Whether the bilinear and bicubic filters smooth the picture as they shrink it.
            None means False.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.resized_crop(clip, 10, 20, 100, 200, size=(64, 64)).shape
        torch.Size([8, 3, 64, 64])
    """
    region = crops.OverhangingCrop(top, left, height, width)
    return run(
        containers.Compose([region, resizing.Resize(size, interpolation, None, antialias)]), inpt
    )


def pad(
    inpt: Input[Same], padding: Padding, fill: Fill = None, padding_mode: PaddingMode = "constant"
) -> Same:
    """Add a border to every frame.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        padding: The border's width in pixels: one number for all sides, (left and right, top and
            bottom), or (left, top, right, bottom). A negative number crops that side.
        fill: The value of a "constant" border, in the clip's own range: one number, or one for each
            channel. None gives zeros.
        padding_mode: "constant" uses `fill`, and "edge" repeats the last pixel. "reflect" mirrors
            the picture about its last pixel, and "symmetric" about its edge, which repeats that
            pixel.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3]]]], dtype=torch.uint8)
        >>> ca.functional.pad(clip, (2, 0), padding_mode="reflect")[0, 0].tolist()
        [[3, 2, 1, 2, 3, 2, 1]]
    """
    return run(crops.Pad(padding, fill, padding_mode), inpt)


@overload
def five_crop(inpt: torch.Tensor | LazyClip, size: Size) -> tuple[torch.Tensor, ...]: ...
@overload
def five_crop(inpt: np.ndarray, size: Size) -> tuple[np.ndarray, ...]: ...
@overload
def five_crop(inpt: object, size: Size) -> Any: ...
def five_crop(inpt: object, size: Size) -> Any:
    """Cut out the four corners and the centre of every frame.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        size: The crop's (height, width) in pixels, or one number for a square.

    Returns:
        A tuple of five clips, which are the top left, top right, bottom left, bottom right and
        centre. In a sample, that tuple takes the clip's place.

    Raises:
        ValueError: If the crop is larger than the frame.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> crops = ca.functional.five_crop(clip, 112)
        >>> len(crops), crops[0].shape
        (5, torch.Size([8, 3, 112, 112]))
    """
    return views.FiveCrop(size)(inpt)


@overload
def ten_crop(
    inpt: torch.Tensor | LazyClip, size: Size, vertical_flip: bool = False
) -> tuple[torch.Tensor, ...]: ...
@overload
def ten_crop(
    inpt: np.ndarray, size: Size, vertical_flip: bool = False
) -> tuple[np.ndarray, ...]: ...
@overload
def ten_crop(inpt: object, size: Size, vertical_flip: bool = False) -> Any: ...
def ten_crop(inpt: object, size: Size, vertical_flip: bool = False) -> Any:
    """Cut out the four corners and the centre of the clip, and then of its mirror image.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        size: The crop's (height, width) in pixels, or one number for a square.
        vertical_flip: Whether the mirror image swaps top and bottom instead of left and right.

    Returns:
        A tuple of ten clips. Each five are the top left, top right, bottom left, bottom right and
        centre. In a sample, that tuple takes the clip's place.

    Raises:
        ValueError: If the crop is larger than the frame.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> crops = ca.functional.ten_crop(clip, 112)
        >>> len(crops), crops[0].shape
        (10, torch.Size([8, 3, 112, 112]))
    """
    return views.TenCrop(size, vertical_flip)(inpt)


def uniform_temporal_subsample(inpt: Input[Same], num_samples: int) -> Same:
    """Pick evenly spaced frames, from the first to the last.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        num_samples: How many frames the result has. If the clip has fewer, frames are repeated.

    Example:
        >>> clip = torch.arange(10, dtype=torch.uint8).view(10, 1, 1, 1)
        >>> ca.functional.uniform_temporal_subsample(clip, 4).flatten().tolist()
        [0, 3, 6, 9]
    """
    return run(temporal.UniformTemporalSubsample(num_samples), inpt)
