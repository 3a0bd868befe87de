"""Functions that change a clip's dtype, range, layout or container."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import torch
from PIL.Image import Image

from clipaug.functional.base import AnyClip, Input, Same, Sample, run
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Layout
from clipaug.transforms import conversion


def to_dtype(
    inpt: AnyClip[Sample], dtype: torch.dtype | str = torch.float32, scale: bool = False
) -> Sample:
    """Convert a clip to a tensor of another dtype.

    Values that an integer dtype cannot hold become its lowest or highest value. Arrays and PIL
    frames become a tensor with the axes (T, C, H, W).

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        dtype: torch's uint8, uint16, int16, float16, bfloat16, float32 or float64.
        scale: Whether to map the old dtype's full range to the new one's, such as 0..255 to 0..1.
            Otherwise the values stay as they are.

    Example:
        >>> clip = torch.tensor([[[[0, 255]]]], dtype=torch.uint8)
        >>> ca.functional.to_dtype(clip, torch.float32, scale=True)[0, 0].tolist()
        [[0.0, 1.0]]
    """
    return run(conversion.ToDtype(dtype, scale), inpt)


def normalize(
    inpt: Input[Same], mean: Sequence[float], std: Sequence[float], inplace: bool = False
) -> Same:
    """Subtract a mean from each channel, and divide by a standard deviation.

    Args:
        inpt: A float clip, or an image, a batch or a sample that holds one.
        mean: One number for each channel, or one for all, in the clip's own range.
        std: One number for each channel, or one for all. None of them may be 0.
        inplace: Accepted because torchvision has it. The input is never changed, so use the result.

    Raises:
        ValueError: If the clip holds integers. Convert it with `to_dtype` first.

    Example:
        >>> clip = torch.tensor([[[[0.0, 0.5, 1.0]]]])
        >>> ca.functional.normalize(clip, mean=[0.5], std=[0.5])[0, 0].tolist()
        [[-1.0, 0.0, 1.0]]
    """
    return run(conversion.Normalize(mean, std, inplace), inpt)


def to_layout(inpt: Input[Same] | Image | list[Image], layout: Layout) -> Same:
    """Put a clip's axes in another order. PIL frames become a tensor.

    The input is read as TCHW if it is a tensor, and as THWC if it is an array. To start from
    another layout, use `ToLayout` in a `Compose` with `layout=`.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        layout: "TCHW", "THWC" or "CTHW". The letters stand for time, channels, height and width.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> ca.functional.to_layout(clip, "CTHW").shape
        torch.Size([3, 8, 240, 320])
    """
    return run(conversion.ToLayout(layout), inpt)


def to_image(inpt: AnyClip[Sample]) -> Sample:
    """Convert a clip to a tensor, keeping its values and dtype.

    Arrays and PIL frames get the axes (T, C, H, W). Unlike torchvision's function, this one adds no
    `tv_tensors.Image` wrapper.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> frames = np.zeros((8, 240, 320, 3), dtype=np.uint8)
        >>> ca.functional.to_image(frames).shape
        torch.Size([8, 3, 240, 320])
    """
    return run(conversion.ToImage(), inpt)


def pil_to_tensor(pic: AnyClip[Sample]) -> Sample:
    """Convert PIL frames to a tensor with the axes (T, C, H, W), keeping their values and dtype.

    Args:
        pic: A PIL image, or a list of them. Any other kind of clip, batch or sample also works.

    Example:
        >>> from PIL import Image
        >>> ca.functional.pil_to_tensor([Image.new("RGB", (320, 240))] * 8).shape
        torch.Size([8, 3, 240, 320])
    """
    return run(conversion.PILToTensor(), pic)


def to_tensor(inpt: AnyClip[Sample]) -> Sample:
    """Convert a clip to a float32 tensor, scaling integers to 0..1.

    Arrays and PIL frames get the axes (T, C, H, W).

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> frames = np.full((8, 240, 320, 3), 255, dtype=np.uint8)
        >>> clip = ca.functional.to_tensor(frames)
        >>> clip.shape, clip.max().item()
        (torch.Size([8, 3, 240, 320]), 1.0)
    """
    return run(conversion.ToTensor(), inpt)


@overload
def to_pil_image(pic: Image, mode: str | None = None) -> Image: ...
@overload
def to_pil_image(pic: LazyClip | list[Image], mode: str | None = None) -> list[Image]: ...
@overload
def to_pil_image(pic: object, mode: str | None = None) -> Any: ...  # a tensor's ndim decides
def to_pil_image(pic: object, mode: str | None = None) -> Any:
    """Convert a clip to PIL images. Floats in 0..1 become uint8, unless `mode` is "F".

    Args:
        pic: A clip, an image, a batch, or a sample that holds one.
        mode: Pillow's mode, which must suit the number of channels: "L", "I;16" or "F" for one,
            "LA" for two, "RGB", "YCbCr" or "HSV" for three, and "RGBA", "CMYK" or "RGBX" for four.
            It names the values and converts no colours. None gives the first of each of these
            lists, or "I;16" for one channel of uint16.

    Returns:
        One PIL image for an image, a list of them for a clip, and a list of such lists for a batch.
        In a sample, that takes the clip's place.

    Example:
        >>> clip = torch.zeros(8, 3, 240, 320)
        >>> frames = ca.functional.to_pil_image(clip)
        >>> len(frames), frames[0].mode, frames[0].size
        (8, 'RGB', (320, 240))
    """
    return conversion.ToPILImage(mode)(pic)
