"""Fine-tuning a pre-trained encoder: VideoMAE."""

from __future__ import annotations

from clipaug.recipes import steps
from clipaug.transforms.containers import Compose
from clipaug.transforms.temporal import (
    CenterSegmentSample,
    RandomSegmentSample,
    UniformTemporalSubsample,
)


def _views(train: bool, size: int, repeats: int, crops: int, *, flips: bool) -> steps.Steps:
    if train:
        return steps.strong_views(size, steps.IMAGENET, repeats, flips=flips)
    return [*steps.fixed_crops(size, size, crops), *steps.for_3d_model(steps.IMAGENET)]


def videomae(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 4,
    size: int = 224,
    repeats: int = 1,
    crops: int = 3,
) -> Compose:
    """VideoMAE's fine-tuning on Kinetics. Gives CTHW; evaluation gives three crops of it.

    Training spreads its frames over a window of `num_frames * stride`. See `mixing` for the batch.
    """
    check = steps.checked("videomae", train, stride=stride, size=size, repeats=repeats, crops=crops)
    if train and num_frames is not None:
        window = check.integer("num_frames", num_frames) * stride
        frames = [*steps.frames(train, window), UniformTemporalSubsample(num_frames)]
    else:
        frames = steps.frames(train, num_frames, stride=stride)
    return Compose([*frames, *_views(train, size, repeats, crops, flips=True)])


def videomae_ssv2(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    size: int = 224,
    repeats: int = 1,
    crops: int = 3,
) -> Compose:
    """`videomae` on Something-Something v2: a frame from each equal part, and no flip."""
    steps.checked("videomae_ssv2", train, size=size, repeats=repeats, crops=crops)
    kind = RandomSegmentSample if train else CenterSegmentSample
    frames = [] if num_frames is None else [kind(num_frames)]
    return Compose([*frames, *_views(train, size, repeats, crops, flips=False)])
