"""Dtype, normalisation, layout and kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import DTYPES, IMAGE_MODES, LAYOUTS, Layout, Spec, dtype_named
from clipaug.transforms.arguments import Arguments, for_clip, for_masks
from clipaug.transforms.base import Transform


class Conversion(Transform):
    """The base of transforms that change how a clip is held, not what it shows."""

    _is_random = False


class ToDtype(Conversion):
    """Convert a clip to a tensor of another dtype, and optionally scale its values to suit.

    Arrays and PIL frames become tensors too. A value that an integer dtype cannot hold becomes the
    nearest one that it can, where torchvision wraps around, and NaN becomes 0.

    Convert to float late in a pipeline. Resizing uint8 is faster, and the conversion then joins the
    same pass over the pixels.

    Args:
        dtype: `torch.uint8`, `uint16`, `int16`, `float16`, `bfloat16`, `float32` or `float64`, or a
            name such as `"float32"`. This converts only the clip. A dict by type, such as
            `{ca.Mask: torch.int64, "others": torch.float32}`, also converts masks, but never boxes
            or points. An entry of None keeps that type's dtype.
        scale: Whether to map the full range of the old dtype to that of the new one. The range is 0
            to 255 for uint8, 0 to 65535 for uint16, 0 to 32767 for int16, and 0 to 1 for floats.
            Masks are never scaled. Floats in 0 to 255 stay as they are, so convert those with
            `ToDtype(torch.uint8)` first.

    Example:
        >>> white = torch.full((8, 3, 90, 160), 255, dtype=torch.uint8)
        >>> ca.ToDtype(torch.float32, scale=True)(white).max()
        tensor(1.)
        >>> ca.ToDtype(torch.float32)(white).max()
        tensor(255.)
    """

    def __init__(
        self, dtype: torch.dtype | str | dict[Any, torch.dtype | str | None], scale: bool = False
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.dtype: torch.dtype | dict[Any, torch.dtype | None]
        if isinstance(dtype, dict):
            self.dtype = {kind: dtype_named(each) for kind, each in dtype.items()}
            check.one_of("the clip's dtype", for_clip(self.dtype), (*DTYPES, None))
            if isinstance(for_masks(self.dtype), str):
                check.refuse("the masks' dtype", "one of torch's", for_masks(self.dtype))
        else:
            self.dtype = check.one_of("dtype", dtype_named(dtype), DTYPES)
        self.scale = check.flag("scale", scale)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if isinstance(self.dtype, torch.dtype):
            return ops.Cast(self.dtype, self.scale)
        dtype = for_clip(self.dtype)
        own = ops.AsTensor() if dtype is None else ops.Cast(dtype, self.scale)
        return (own, ops.MaskDtype(other)) if (other := for_masks(self.dtype)) else own


class ConvertImageDtype(ToDtype):
    """Convert a clip to a tensor of another dtype, scaling its values to that dtype's range.

    This is torchvision's older name for `ToDtype(dtype, scale=True)`. It converts no target.

    Args:
        dtype: `torch.uint8`, `uint16`, `int16`, `float16`, `bfloat16`, `float32` or `float64`, or a
            name such as `"float32"`. Floats range from 0 to 1.

    Example:
        >>> ca.ConvertImageDtype(torch.uint8)(torch.ones(8, 3, 90, 160)).max()
        tensor(255, dtype=torch.uint8)
    """

    def __init__(self, dtype: torch.dtype | str = torch.float32) -> None:
        super().__init__(dtype, scale=True)


class Normalize(Conversion):
    """Replace each value `x` of a float clip with `(x - mean) / std`, channel by channel.

    An integer clip raises an error, so put `ToDtype(torch.float32, scale=True)` first. Put colour
    steps first too, since they expect values from 0 to 1.

    Args:
        mean: The value to subtract: a flat sequence with one number for each channel, or one number
            for all.
        std: The value to divide by, which cannot be 0: a flat sequence with one number for each
            channel, or one number for all.
        inplace: Accepted so that code written for torchvision runs, and ignored. The input is never
            changed, so use the result. In a `Compose`, this step needs no memory of its own.

    Example:
        >>> to_float = ca.ToDtype(torch.float32, scale=True)
        >>> aug = ca.Compose([to_float, ca.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))])
        >>> aug(torch.zeros(8, 3, 90, 160, dtype=torch.uint8)).unique()
        tensor([-2.])
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        super().__init__()
        check = Arguments(self)
        self.mean, self.std = check.numbers("mean", mean), check.numbers("std", std)
        if not all(self.std):
            check.refuse("std", "free of zeros", std)
        self.inplace = check.flag("inplace", inplace)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Normalize(tuple(self.mean), tuple(self.std))


class ToLayout(Conversion):
    """Put the axes of the result in another order, such as the one that a model expects.

    In a `Compose` this costs no extra pass, because the result is written in that order to begin
    with. An array stays an array, and PIL frames become a tensor. Targets keep their shapes. To
    state the order of the input's axes, use the `layout` argument of `Compose`.

    Args:
        layout: `"TCHW"`, `"THWC"` or `"CTHW"`, where the letters stand for time, channels, height
            and width. A batch has B in front, and an image has no T.

    Example:
        >>> ca.ToLayout("CTHW")(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([3, 8, 90, 160])
    """

    _sets_layout = True

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = Arguments(self).one_of("layout", layout, LAYOUTS)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.AsLayout(self.layout)


class ToImage(Conversion):
    """Turn an array or PIL frames into a tensor, keeping the values and the dtype.

    The tensor is (T, C, H, W) unless the pipeline states a layout. Unlike torchvision's transform,
    this one does not wrap it in a `tv_tensors.Image`.

    Example:
        >>> ca.ToImage()(np.zeros((8, 90, 160, 3), np.uint8)).shape
        torch.Size([8, 3, 90, 160])
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.AsTensor()


class PILToTensor(ToImage):
    """Turn PIL frames or an array into a tensor, keeping the values and the dtype.

    The tensor is (T, C, H, W) unless the pipeline states a layout. This is the same as `ToImage`.

    Example:
        >>> from PIL import Image
        >>> clip = ca.PILToTensor()([Image.new("RGB", (160, 90))] * 8)
        >>> clip.shape, clip.dtype
        (torch.Size([8, 3, 90, 160]), torch.uint8)
    """


class ToPureTensor(Conversion):
    """Turn a clip into a plain tensor, and take torchvision's wrappers off its targets.

    A `tv_tensors.Video`, `Mask` or `BoundingBoxes` comes out as a `torch.Tensor`, while clipaug's
    own targets keep their wrappers. Unlike in torchvision, arrays and PIL frames become tensors
    too.

    Example:
        >>> from torchvision import tv_tensors
        >>> type(ca.ToPureTensor()(tv_tensors.Video(torch.zeros(8, 3, 90, 160))))
        <class 'torch.Tensor'>
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.AsTensor(unwraps=True)


class ToTensor(Conversion):
    """Turn a clip into a float32 tensor, scaling integers to the range 0 to 1.

    This is the same as `ToDtype(torch.float32, scale=True)`. Unlike torchvision's transform, it
    also converts and scales an integer clip that is already a tensor. Floats are never scaled.

    Example:
        >>> clip = ca.ToTensor()(np.full((8, 90, 160, 3), 255, np.uint8))
        >>> clip.shape, clip.max()
        (torch.Size([8, 3, 90, 160]), tensor(1.))
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Cast(torch.float32, True)


class ToPILImage(Conversion):
    """Turn a clip into a list of PIL images, or an image into one PIL image.

    Values are scaled to uint8, with floats taken to be in 0..1, except in the modes `"I;16"` and
    `"F"`. Unlike torchvision's transform, this one also acts on a `tv_tensors.Video`.

    Args:
        mode: Pillow's name for what the channels hold. It labels them and converts no colours. One
            channel takes `"L"`, `"I;16"` (uint16) or `"F"` (float32, not scaled). Two take `"LA"`,
            three `"RGB"`, `"YCbCr"` or `"HSV"`, and four `"RGBA"`, `"CMYK"` or `"RGBX"`. None picks
            the first of these for the channel count, or `"I;16"` for one channel of uint16.

    Example:
        >>> frames = ca.ToPILImage()(torch.rand(8, 3, 90, 160))
        >>> len(frames), frames[0].mode, frames[0].size
        (8, 'RGB', (160, 90))
    """

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        modes = [mode for modes in IMAGE_MODES.values() for mode in modes]
        self.mode = Arguments(self).one_of("mode", mode, (None, *modes))

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if self.mode == "F":
            return ops.Cast(torch.float32, False), ops.AsImages(self.mode)
        if self.mode is None and (spec.channels, spec.dtype) == (1, torch.uint16):
            return ops.AsImages("I;16")
        dtype = torch.uint16 if self.mode == "I;16" else torch.uint8
        return ops.Cast(dtype, True), ops.AsImages(self.mode)
