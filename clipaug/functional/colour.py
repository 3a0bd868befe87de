"""Functions that change a clip's colours, levels and channels."""

from __future__ import annotations

from collections.abc import Sequence

from clipaug.functional.base import Input, Same, run, run_op
from clipaug.plan import ops
from clipaug.transforms import colour
from clipaug.transforms.arguments import Arguments


def adjust_brightness(inpt: Input[Same], brightness_factor: float) -> Same:
    """Make a clip brighter or darker, by multiplying its values.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        brightness_factor: The factor, 0 or more. 0 gives black, and 1 changes nothing.

    Example:
        >>> clip = torch.tensor([[[[10, 100, 200]]]], dtype=torch.uint8)
        >>> ca.functional.adjust_brightness(clip, 2)[0, 0].tolist()
        [[20, 200, 255]]
    """
    return run(colour.ColorJitter(brightness=(brightness_factor, brightness_factor)), inpt, seed=0)


def adjust_contrast(inpt: Input[Same], contrast_factor: float) -> Same:
    """Move each frame's values towards its mean grey, or away from it.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        contrast_factor: The factor, 0 or more. 0 gives flat grey, 1 changes nothing, and 2 doubles
            the contrast.

    Example:
        >>> clip = torch.tensor([[[[50, 150]]]], dtype=torch.uint8)
        >>> ca.functional.adjust_contrast(clip, 0.5)[0, 0].tolist()
        [[75, 125]]
    """
    return run(colour.ColorJitter(contrast=(contrast_factor, contrast_factor)), inpt, seed=0)


def adjust_saturation(inpt: Input[Same], saturation_factor: float) -> Same:
    """Make a clip's colours weaker or stronger.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        saturation_factor: The factor, 0 or more. 0 gives grey, 1 changes nothing, and 2 doubles the
            saturation.

    Example:
        >>> clip = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.adjust_saturation(clip, 0).flatten().tolist()
        [76, 76, 76]
    """
    return run(colour.ColorJitter(saturation=(saturation_factor, saturation_factor)), inpt, seed=0)


def adjust_hue(inpt: Input[Same], hue_factor: float) -> Same:
    """Shift a clip's colours round the colour wheel.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        hue_factor: The shift in turns of the wheel, from -0.5 to 0.5. 0 changes nothing, and either
            end gives the opposite colours.

    Example:
        >>> clip = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.adjust_hue(clip, 0.5).flatten().tolist()
        [0, 255, 255]
    """
    return run(colour.ColorJitter(hue=(hue_factor, hue_factor)), inpt, seed=0)


def adjust_gamma(inpt: Input[Same], gamma: float, gain: float = 1) -> Same:
    """Apply a gamma curve: each value x, as a share of the range, becomes `gain * x ** gamma`.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        gamma: The power, 0 or more. Above 1 darkens the shadows, and below 1 lightens them.
        gain: The factor applied after the power, 0 or more.

    Example:
        >>> clip = torch.tensor([[[[0, 128, 255]]]], dtype=torch.uint8)
        >>> ca.functional.adjust_gamma(clip, 2)[0, 0].tolist()
        [[0, 64, 255]]
    """
    return run(colour.RandomGamma(gamma, gain, p=1), inpt, seed=0)


def autocontrast(inpt: Input[Same]) -> Same:
    """Stretch each channel of each frame to the full range.

    Each frame is measured on its own, so the result can flicker. `RandomAutocontrast` with
    `statistics="clip"` measures all frames together.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.

    Example:
        >>> clip = torch.tensor([[[[100, 110, 150]]]], dtype=torch.uint8)
        >>> ca.functional.autocontrast(clip)[0, 0].tolist()
        [[0, 51, 255]]
    """
    return run(colour.RandomAutocontrast(p=1), inpt, seed=0)


def equalize(inpt: Input[Same]) -> Same:
    """Equalise the histogram of each channel of each frame, on 256 levels.

    Each frame is measured on its own, so the result can flicker. `RandomEqualize` with
    `statistics="clip"` measures all frames together.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.

    Example:
        >>> dim = torch.arange(100, 132, dtype=torch.uint8).expand(1, 1, 256, 32)
        >>> ca.functional.equalize(dim).unique()[[0, -1]].tolist()
        [0, 255]
    """
    return run(colour.RandomEqualize(p=1), inpt, seed=0)


def invert(inpt: Input[Same]) -> Same:
    """Give the negative of a clip.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 255]]]], dtype=torch.uint8)
        >>> ca.functional.invert(clip)[0, 0].tolist()
        [[255, 155, 0]]
    """
    return run(colour.RandomInvert(p=1), inpt, seed=0)


def posterize(inpt: Input[Same], bits: int) -> Same:
    """Reduce a clip to fewer levels, by keeping only the top bits of each value.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        bits: How many bits to keep, from 0 to 8.

    Example:
        >>> clip = torch.tensor([[[[10, 100, 200]]]], dtype=torch.uint8)
        >>> ca.functional.posterize(clip, 2)[0, 0].tolist()
        [[0, 64, 192]]
    """
    return run(colour.RandomPosterize(bits, p=1), inpt, seed=0)


def solarize(inpt: Input[Same], threshold: float) -> Same:
    """Invert the values that are at or above a threshold.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one. Floats must be in 0..1.
        threshold: The lowest value to invert, in the clip's own range: 0..255 for uint8, and 0..1
            for floats.

    Example:
        >>> clip = torch.tensor([[[[10, 100, 200]]]], dtype=torch.uint8)
        >>> ca.functional.solarize(clip, 128)[0, 0].tolist()
        [[10, 100, 55]]
    """
    return run(colour.RandomSolarize(threshold, p=1), inpt, seed=0)


def rgb_to_grayscale(inpt: Input[Same], num_output_channels: int = 1) -> Same:
    """Turn a clip to grey.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one.
        num_output_channels: 1, or 3 to repeat the grey in three channels.

    Example:
        >>> clip = torch.tensor([255, 0, 0], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.rgb_to_grayscale(clip).flatten().tolist()
        [76]
    """
    return run(colour.Grayscale(num_output_channels), inpt)


def grayscale_to_rgb(inpt: Input[Same]) -> Same:
    """Repeat a grey channel three times. A clip of three or more channels stays as it is.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.

    Example:
        >>> clip = torch.tensor([76], dtype=torch.uint8).view(1, 1, 1, 1)
        >>> ca.functional.grayscale_to_rgb(clip).flatten().tolist()
        [76, 76, 76]
    """
    return run(colour.RGB(), inpt)


def permute_channels(inpt: Input[Same], permutation: Sequence[int]) -> Same:
    """Put a clip's channels in another order.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        permutation: For each channel of the result, the index of the input's channel to take.
            (2, 1, 0) turns BGR into RGB.

    Example:
        >>> clip = torch.tensor([10, 20, 30], dtype=torch.uint8).view(1, 3, 1, 1)
        >>> ca.functional.permute_channels(clip, (2, 1, 0)).flatten().tolist()
        [30, 20, 10]
    """
    check = Arguments("permute_channels")
    items = check.items("permutation", permutation, (), "a list of channels")
    order = tuple(check.integer("permutation", channel, least=0) for channel in items)
    return run_op("permute_channels", ops.Colours((("pick", order),)), inpt)
