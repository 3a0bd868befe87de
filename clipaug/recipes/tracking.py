"""Recipes that follow motion: SAM 2 with masks, MOTIP with boxes, and RAFT's optical flow."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.colour import ColorJitter, RandomGrayscale
from clipaug.transforms.containers import Compose, PerFrame, RandomApply, RandomChoice
from clipaug.transforms.conversion import ToDtype
from clipaug.transforms.crops import PadBatch, RandomCrop, RandomSizeCrop
from clipaug.transforms.resizing import Resize
from clipaug.transforms.targets import KeepObjects
from clipaug.transforms.temporal import RandomTimeReversal, UniformTemporalSubsample
from clipaug.transforms.warps import (
    RandomAffine,
    RandomCornerZoom,
    RandomHorizontalFlip,
    RandomOcclusion,
    RandomRescale,
    RandomVerticalFlip,
)

# The mean and std that take 0..1 to -1..1.
_TO_PLUS_MINUS_ONE = (0.5,), (0.5,)


def sam2(train: bool = True, *, num_frames: int | None = 8, size: int = 1024) -> Compose:
    """SAM 2's fine-tuning on MOSE, for frames with a `ca.Mask`. Gives TCHW.

    Evaluation keeps every frame.
    """
    steps.checked("sam2", train, size=size)
    # The original works on bytes, and the fill is in their range.
    as_bytes = ToDtype(torch.uint8, scale=True)
    if not train:
        resize = Resize((size, size), "bicubic")
        return Compose([as_bytes, resize, *steps.normalized(steps.IMAGENET)])
    affine = RandomAffine(25, shear=20, interpolation="bilinear", fill=(123, 116, 103))
    return Compose(
        [
            *steps.frames(train, num_frames),
            as_bytes,
            RandomHorizontalFlip(),
            KeepObjects(affine, tries=1, frames="first"),
            Resize((size, size)),
            ColorJitter(0.1, 0.03, 0.03),
            RandomGrayscale(0.05),
            PerFrame(ColorJitter(0.1, 0.05, 0.05)),
            *steps.normalized(steps.IMAGENET),
        ]
    )


def _short_side(sides: Sequence[int], max_size: int | None = None) -> RandomChoice:
    # RandomShortestSize truncates as torchvision does, and may come out a pixel short.
    return RandomChoice([Resize(side, max_size=max_size) for side in sides])


def motip(
    train: bool = True, *, num_frames: int | None = 30, stride: int | Sequence[int] = (1, 4)
) -> Compose:
    """MOTIP on DanceTrack, for frames with `ca.Boxes`. Gives TCHW, at a size drawn for each clip.

    Evaluation keeps every frame.
    """
    steps.checked("motip", train)
    if not train:
        return Compose([Resize(800, max_size=1440), *steps.normalized(steps.IMAGENET)])
    crop = KeepObjects(RandomSizeCrop(384, 600), tries=1, keep="any")
    return Compose(
        [
            *steps.frames(train, num_frames, stride=stride),
            RandomHorizontalFlip(),
            RandomApply([_short_side((400, 500, 600)), crop]),
            _short_side(range(480, 801, 32), max_size=1440),
            ColorJitter(0.4, 0.4, 0.4, 0.2),
            *steps.normalized(steps.IMAGENET),
        ]
    )


def motip_still(train: bool = True, *, num_frames: int | None = 30) -> Compose:
    """`motip` for a still image with boxes, which training makes into a moving clip."""
    steps.checked("motip_still", train)
    if not train:
        return motip(train)
    return Compose(
        [
            *([] if num_frames is None else [UniformTemporalSubsample(num_frames)]),
            KeepObjects(RandomCornerZoom(0.06), tries=1, keep="any"),
            RandomTimeReversal(),
            *motip(num_frames=None).transforms,
        ]
    )


def _raft_jitter() -> ColorJitter:
    return ColorJitter(0.4, 0.4, 0.4, 0.5 / 3.14, statistics="clip")


def raft(train: bool = True, *, num_frames: int | None = 2, size: Size = (368, 768)) -> Compose:
    """RAFT's Sintel stage, for a pair of frames with a `ca.Flow`. Gives TCHW in -1..1.

    Evaluation keeps every frame, and pads it to a multiple of 8.
    """
    height, width = steps.checked("raft", train).size("size", size)
    if not train:
        pad = PadBatch(8, padding_mode="edge", mask=False)
        return Compose([pad, *steps.normalized(_TO_PLUS_MINUS_ONE)])
    scale, floor = (2**-0.2, 2**0.6), (height + 8, width + 8)
    rescales = [
        # Changes nothing, unless the frames are smaller than the crop.
        RandomRescale(1, min_size=size, antialias=False),
        RandomRescale(scale, min_size=floor, antialias=False),
        RandomRescale(scale, 2**0.2, floor, antialias=False),
    ]
    return Compose(
        [
            *steps.frames(train, num_frames, "raise"),
            RandomChoice([_raft_jitter(), PerFrame(_raft_jitter())], p=[0.8, 0.2]),
            RandomOcclusion(),
            RandomChoice(rescales, p=[0.2, 0.16, 0.64]),
            RandomHorizontalFlip(),
            RandomVerticalFlip(0.1),
            RandomCrop(size),
            *steps.normalized(_TO_PLUS_MINUS_ONE),
        ]
    )
