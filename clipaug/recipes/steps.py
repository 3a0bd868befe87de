"""Sequences of steps that several recipes share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.plan.spec import Layout
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import Compose
from clipaug.transforms.conversion import Normalize, ToDtype, ToLayout
from clipaug.transforms.crops import CenterCrop, RandomResizedCrop
from clipaug.transforms.degrading import RandomErasing
from clipaug.transforms.policies import TimmRandAugment
from clipaug.transforms.resizing import Resize
from clipaug.transforms.temporal import CenterTemporalCrop, IfShort, RandomTemporalCrop
from clipaug.transforms.views import ThreeCrop, Views
from clipaug.transforms.warps import RandomHorizontalFlip

Steps = list[Transform]
_MeanAndStd = tuple[Sequence[float], Sequence[float]]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The mean and std that take 0..1 to -1..1.
TO_PLUS_MINUS_ONE = (0.5,), (0.5,)
# SlowFast's strides assume this frame rate. Recipes also assume it for a clip with no timestamps.
USUAL_FPS = 30


def checked(recipe: str, train: bool, **counts: int) -> Arguments:
    """Validate a recipe's arguments before it does arithmetic on them or branches on `train`."""
    check = Arguments(recipe)
    check.one_of("train", train, (True, False))
    for name, count in counts.items():
        check.integer(name, count)
    if "crops" in counts:
        check.one_of("crops", counts["crops"], (1, 3))
    return check


def frames(
    train: bool, num_frames: int | None, if_short: IfShort = "repeat", **spacing: Any
) -> Steps:
    """A temporal crop, random or central. There is none if `num_frames` is None."""
    kind = RandomTemporalCrop if train else CenterTemporalCrop
    return [] if num_frames is None else [kind(num_frames, if_short=if_short, **spacing)]


def frames_by_time(train: bool, num_frames: int | None, fps: float) -> Steps:
    return frames(train, num_frames, fps=fps, source_fps=USUAL_FPS)


def with_margin(size: int) -> int:
    """The short side to resize to before a crop of `size`, such as 256 for 224."""
    return size * 256 // 224


def fixed_crops(short_side: int, size: int, crops: int = 1) -> Steps:
    return [Resize(short_side, antialias=False), (ThreeCrop if crops == 3 else CenterCrop)(size)]


def to_float() -> Transform:
    return ToDtype(torch.float32, scale=True)


def normalized(statistics: _MeanAndStd) -> Steps:
    return [to_float(), Normalize(*statistics)]


def in_unit_range(layout: Layout) -> Steps:
    """For models that take TCHW in 0..1."""
    return [to_float()] if layout == "TCHW" else [to_float(), ToLayout(layout)]


def for_model(statistics: _MeanAndStd, layout: Layout) -> Steps:
    return [*normalized(statistics), ToLayout(layout)]


def for_frame_model(statistics: _MeanAndStd, layout: Layout) -> Steps:
    """For models that take TCHW, which needs no step."""
    return normalized(statistics) if layout == "TCHW" else for_model(statistics, layout)


def strong_views(
    size: int, statistics: _MeanAndStd, repeats: int, layout: Layout, *, flips: bool = True
) -> Steps:
    """DeiT's augmentation, as video transformers use it, drawn `repeats` times."""
    steps = [
        TimmRandAugment("rand-m7-n4-mstd0.5-inc1"),
        RandomResizedCrop(size, antialias=False),
        *([RandomHorizontalFlip()] if flips else []),
        *normalized(statistics),
        RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random"),
        ToLayout(layout),
    ]
    return steps if repeats == 1 else [Views(Compose(steps), repeats)]
