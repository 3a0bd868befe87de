"""Colour, levels, blur and noise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clipaug.functional.fixed import run_op
from clipaug.plan import ops
from clipaug.transforms import colour, degrading, levels
from clipaug.transforms.arguments import Arguments


def adjust_brightness(inpt: Any, brightness_factor: float) -> Any:
    """Scale the brightness. A factor of 1 changes nothing."""
    return colour.ColorJitter(brightness=(brightness_factor, brightness_factor))(inpt, seed=0)


def adjust_contrast(inpt: Any, contrast_factor: float) -> Any:
    """Scale the contrast. A factor of 1 changes nothing."""
    return colour.ColorJitter(contrast=(contrast_factor, contrast_factor))(inpt, seed=0)


def adjust_saturation(inpt: Any, saturation_factor: float) -> Any:
    """Scale the saturation. A factor of 1 changes nothing."""
    return colour.ColorJitter(saturation=(saturation_factor, saturation_factor))(inpt, seed=0)


def adjust_hue(inpt: Any, hue_factor: float) -> Any:
    """Rotate the hue by -0.5 to 0.5 turns."""
    return colour.ColorJitter(hue=(hue_factor, hue_factor))(inpt, seed=0)


def adjust_gamma(inpt: Any, gamma: float, gain: float = 1) -> Any:
    """See `RandomGamma`."""
    return colour.RandomGamma(gamma, gain, p=1)(inpt, seed=0)


def adjust_sharpness(inpt: Any, sharpness_factor: float) -> Any:
    """See `RandomAdjustSharpness`."""
    return degrading.RandomAdjustSharpness(sharpness_factor, p=1)(inpt, seed=0)


def autocontrast(inpt: Any) -> Any:
    """See `RandomAutocontrast`."""
    return levels.RandomAutocontrast(p=1)(inpt, seed=0)


def equalize(inpt: Any) -> Any:
    """See `RandomEqualize`."""
    return levels.RandomEqualize(p=1)(inpt, seed=0)


def invert(inpt: Any) -> Any:
    """See `RandomInvert`."""
    return colour.RandomInvert(p=1)(inpt, seed=0)


def posterize(inpt: Any, bits: int) -> Any:
    """See `RandomPosterize`."""
    return levels.RandomPosterize(bits, p=1)(inpt, seed=0)


def solarize(inpt: Any, threshold: float) -> Any:
    """See `RandomSolarize`."""
    return levels.RandomSolarize(threshold, p=1)(inpt, seed=0)


def rgb_to_grayscale(inpt: Any, num_output_channels: int = 1) -> Any:
    """See `Grayscale`."""
    return colour.Grayscale(num_output_channels)(inpt)


def grayscale_to_rgb(inpt: Any) -> Any:
    """See `RGB`."""
    return colour.RGB()(inpt)


def permute_channels(inpt: Any, permutation: Sequence[int]) -> Any:
    """Channel `i` of the result is channel `permutation[i]`."""
    check = Arguments("permute_channels")
    items = check.items("permutation", permutation, (), "a list of channels")
    order = tuple(check.integer("permutation", channel, least=0) for channel in items)
    return run_op("permute_channels", ops.Colours((("pick", order),)), inpt)


def gaussian_blur(
    inpt: Any, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> Any:
    """Both pairs are (x, y). `sigma` defaults to 0.15 * kernel_size + 0.35."""
    check = Arguments("gaussian_blur")
    taps = degrading.checked_taps(check, kernel_size)
    spread = [0.15 * count + 0.35 for count in taps] if sigma is None else sigma
    return run_op("gaussian_blur", ops.Blur(taps, check.pair("sigma", spread, least=1e-6)), inpt)


def gaussian_noise(inpt: Any, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Any:
    """See `GaussianNoise`."""
    return degrading.GaussianNoise(mean, sigma, clip)(inpt)


def jpeg(image: Any, quality: int) -> Any:
    """See `JPEG`."""
    return degrading.JPEG(quality)(image, seed=0)
