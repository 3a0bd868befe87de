"""Action recognition from scratch: SlowFast, X3D, MViT and torchvision's models."""

from __future__ import annotations

from collections.abc import Sequence

from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.containers import Compose, RandomChoice
from clipaug.transforms.crops import CenterCrop, RandomCrop
from clipaug.transforms.flips import RandomHorizontalFlip
from clipaug.transforms.mixing import CutMix, MixUp
from clipaug.transforms.resizing import RandomResize, Resize
from clipaug.transforms.views import SlowFastPathways

_PYSLOWFAST = (0.45,) * 3, (0.225,) * 3


def _scale_jitter(
    train: bool, num_frames: int | None, stride: int, size: int, crops: int
) -> steps.Steps:
    least, most = steps.with_margin(size), size * 320 // 224
    if train:
        resize = RandomResize(least, most + 1, antialias=False)
        geometry = [resize, RandomCrop(size), RandomHorizontalFlip()]
    else:
        geometry = steps.fixed_crops(least, least, crops)
    frames = steps.frames_by_time(train, num_frames, steps.USUAL_FPS / stride)
    return [*frames, *geometry, *steps.for_3d_model(_PYSLOWFAST)]


def slowfast(
    train: bool = True,
    *,
    num_frames: int | None = 32,
    stride: int = 2,
    size: int = 224,
    alpha: int = 4,
    crops: int = 3,
) -> Compose:
    """SlowFast R50 8x8. Gives (slow, fast) as CTHW; evaluation gives those of each crop in turn.

    `stride` counts frames at 30 fps. Evaluation crops are 256 / 224 of `size`.
    """
    steps.checked("slowfast", train, stride=stride, size=size, alpha=alpha, crops=crops)
    fast = _scale_jitter(train, num_frames, stride, size, crops)
    return Compose([*fast, SlowFastPathways(alpha)])


def x3d(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 5,
    size: int = 224,
    crops: int = 3,
) -> Compose:
    """X3D-M: `slowfast` with one pathway. Gives CTHW; evaluation gives three crops of it."""
    steps.checked("x3d", train, stride=stride, size=size, crops=crops)
    return Compose(_scale_jitter(train, num_frames, stride, size, crops))


def mvit(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 4,
    size: int = 224,
    repeats: int = 2,
    crops: int = 1,
) -> Compose:
    """MViTv2-S. Gives CTHW; training gives `repeats` views of it. See `mixing` for the batch.

    `stride` counts frames at 30 fps.
    """
    steps.checked("mvit", train, stride=stride, size=size, repeats=repeats, crops=crops)
    frames = steps.frames_by_time(train, num_frames, steps.USUAL_FPS / stride)
    if train:
        return Compose([*frames, *steps.strong_views(size, _PYSLOWFAST, repeats)])
    geometry = steps.fixed_crops(steps.with_margin(size), size, crops)
    return Compose([*frames, *geometry, *steps.for_3d_model(_PYSLOWFAST)])


def video_resnet(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    fps: float = 15,
    size: int = 112,
    resize: Size = (128, 171),
    mean: Sequence[float] = (0.43216, 0.394666, 0.37645),
    std: Sequence[float] = (0.22803, 0.22145, 0.216989),
) -> Compose:
    """torchvision's R3D, MC3 and R(2+1)D, and by the arguments its S3D and Swin3D. Gives CTHW."""
    steps.checked("video_resnet", train, size=size)
    return Compose(
        [
            *steps.frames_by_time(train, num_frames, fps),
            Resize(resize, antialias=False),
            *([RandomHorizontalFlip(), RandomCrop(size)] if train else [CenterCrop(size)]),
            *steps.for_3d_model((mean, std)),
        ]
    )


def mixing(num_classes: int) -> Compose:
    """The MixUp or CutMix of MViT and VideoMAE, for a collated CTHW batch and its labels."""
    choices = [
        kind(alpha=alpha, num_classes=num_classes, label_smoothing=0.1, partner="flip")
        for kind, alpha in ((MixUp, 0.8), (CutMix, 1.0))
    ]
    return Compose([RandomChoice(choices)], layout="CTHW")
