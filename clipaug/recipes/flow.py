"""Optical flow: RAFT."""

from __future__ import annotations

from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.colour import ColorJitter
from clipaug.transforms.containers import Compose, PerFrame, RandomChoice
from clipaug.transforms.crops import RandomCrop
from clipaug.transforms.flips import RandomHorizontalFlip, RandomVerticalFlip
from clipaug.transforms.motion import RandomOcclusion, RandomRescale
from clipaug.transforms.padding import PadBatch

_TO_PLUS_MINUS_ONE = (0.5,), (0.5,)


def _jitter() -> ColorJitter:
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
            RandomChoice([_jitter(), PerFrame(_jitter())], p=[0.8, 0.2]),
            RandomOcclusion(),
            RandomChoice(rescales, p=[0.2, 0.16, 0.64]),
            RandomHorizontalFlip(),
            RandomVerticalFlip(0.1),
            RandomCrop(size),
            *steps.normalized(_TO_PLUS_MINUS_ONE),
        ]
    )
