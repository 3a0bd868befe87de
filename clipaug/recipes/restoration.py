"""Recipes for video super-resolution, from given pairs and from degraded copies."""

from __future__ import annotations

import math

import torch

from clipaug.plan.spec import Layout
from clipaug.recipes import steps
from clipaug.transforms.arguments import Interpolation
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import Compose, Identity, RandomChoice, RandomOrder
from clipaug.transforms.conversion import ToDtype
from clipaug.transforms.crops import RandomCrop
from clipaug.transforms.degrading import JPEG, GaussianNoise, PoissonNoise, VideoCompression
from clipaug.transforms.lengths import MirrorSequence
from clipaug.transforms.resizing import Resize
from clipaug.transforms.restoration import RandomKernelBlur, RandomResample, UnsharpMask
from clipaug.transforms.views import Views
from clipaug.transforms.warps import RandomHorizontalFlip, RandomRotate90, RandomVerticalFlip

# The original counts 256 photons for each level, if a frame has more than 128 distinct values.
_PHOTON = 1 / (256 * 255)


def _crop_and_turn(size: int) -> steps.Steps:
    return [
        RandomCrop(size),
        RandomHorizontalFlip(),
        RandomVerticalFlip(),
        RandomRotate90(0, transpose=0.5),
    ]


def basicvsr(
    train: bool = True,
    *,
    num_frames: int | None = 15,
    size: int = 64,
    mirror: bool = False,
    layout: Layout = "TCHW",
) -> Compose:
    """Build the pipeline of BasicVSR, as BasicSR trains it, for a clip with a `Scaled` one.

    Training picks consecutive frames from a random start, and takes a random crop on the grid of
    the smaller clip. Half of the pairs are flipped horizontally, half vertically, and half
    transposed. Evaluation keeps all frames whole. Values are in 0..1. For Vimeo90K, pass
    `num_frames=7, mirror=True`.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames training picks. None keeps the frames that it is given.
            Evaluation always keeps them all.
        size: The side of the crop in the smaller clip's pixels. The original's `gt_size` is this
            times the factor.
        mirror: Whether the frames are followed by themselves in reverse, in both modes.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives both clips with the axes (T, C, H, W). The larger is still wrapped.

    Note:
        Every start that fits is equally likely. The original draws a frame of the whole set, and
        draws again within the video if too few follow it.

    Example:
        >>> sharp = ca.open("run.mp4")
        >>> small, large = ca.recipes.basicvsr(size=32)(ca.Resize(60)(sharp), ca.Scaled(sharp, 4))
        >>> small.shape, large.data.shape
        (torch.Size([15, 3, 32, 32]), torch.Size([15, 3, 128, 128]))
    """
    check = steps.checked("basicvsr", train, size=size)
    return Compose(
        [
            *([*steps.frames(train, num_frames), *_crop_and_turn(size)] if train else []),
            *([MirrorSequence()] if check.flag("mirror", mirror) else []),
            *steps.in_unit_range(layout),
        ]
    )


def _noise(most_sigma: float, most_gain: float) -> Transform:
    gaussian = GaussianNoise(sigma=(1 / 255, most_sigma / 255), grey=0.4, walk=0.1 / 255)
    shot = PoissonNoise(_PHOTON, p=1, gain=(0.05, most_gain), grey=0.4, walk=0.005)
    return RandomChoice([gaussian, shot])


def _codec() -> Transform:
    codecs = [
        VideoCompression(p=1, codec=name, bitrate=(10_000, 100_000), fps=1)
        for name in ("h264", "mpeg4")
    ]
    return RandomChoice(codecs, p=[2, 1])


def _degradation(size: int) -> Compose:
    filters: tuple[Interpolation, ...] = "bilinear", "area", "bicubic"
    shrink = RandomChoice([Resize((size, size), name, antialias=False) for name in filters])
    ring = RandomKernelBlur(p=0.8, kinds="sinc", cutoff=(math.pi / 3, math.pi), walk=1)
    return Compose(
        [
            RandomKernelBlur(walk=1),
            RandomResample(multiple=2, walk=0.015),
            _noise(30, 3),
            JPEG((30, 95), walk=3),
            _codec(),
            RandomKernelBlur(sigma=(0.2, 1.5), p=0.8, walk=1),
            RandomResample((0.3, 1.2), (0.3, 0.4, 0.3), multiple=2, walk=0.03),
            _noise(25, 2.5),
            JPEG((30, 95), walk=3),
            RandomOrder([_codec(), Compose([shrink, ring])]),
        ]
    )


def real_basicvsr(
    train: bool = True,
    *,
    num_frames: int | None = 15,
    size: int = 64,
    scale: int = 4,
    with_original: bool = False,
    layout: Layout = "TCHW",
) -> Compose:
    """Build the pipeline of RealBasicVSR, as mmagic trains it, which degrades a sharp video.

    Training picks consecutive frames from a random start, crops, flips and transposes them, follows
    them with their reverse, and sharpens them. That is the target. A copy goes twice through a
    blur, a resize, noise, JPEG and a video codec, whose amounts walk from frame to frame. It ends
    at a quarter of the size. Evaluation keeps all frames whole and degrades nothing, so give it the
    pair, as for `basicvsr`. Values are in 0..1.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames training picks, and then doubles. None keeps the frames that it
            is given. Evaluation always keeps them all.
        size: The side of the degraded clip, in pixels.
        scale: How many times as large the crop and the target are.
        with_original: Whether training also gives the target as it was before sharpening, which
            the original shows to its discriminator.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that in training gives `(degraded, sharpened)`, or `(degraded, sharpened,
        original)`, each with the axes (T, C, H, W).

    Note:
        - The clip is uint8 between steps, where the original holds floats from each noise or codec
          to the next JPEG.
        - As a resize walks, frames differ in size. They are brought to the first one's size at
          once. The original leaves that to the codec, so its noise and JPEG blocks are resampled
          too.
        - Poisson noise is the continuous one of `PoissonNoise`, and always counts 256 photons a
          level. The original counts fewer in a frame with under 129 distinct values.
        - H.264 uses x264's preset "veryfast", and not "medium".

    Example:
        >>> small, large = ca.recipes.real_basicvsr(num_frames=3, size=48)(ca.open("run.mp4"))
        >>> small.shape, large.shape
        (torch.Size([6, 3, 48, 48]), torch.Size([6, 3, 192, 192]))
    """
    check = steps.checked("real_basicvsr", train, size=size, scale=scale)
    if not train:
        return basicvsr(train, layout=layout)
    pair: steps.Steps = [UnsharpMask(), MirrorSequence(), Views([_degradation(size), Identity()])]
    if check.flag("with_original", with_original):
        pair = [Views([Compose(pair), MirrorSequence()])]
    return Compose(
        [
            *steps.frames(train, num_frames),
            ToDtype(torch.uint8, scale=True),  # which the codecs need
            *_crop_and_turn(size * scale),
            *pair,
            *steps.in_unit_range(layout),
        ]
    )
