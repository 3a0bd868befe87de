"""Self-supervised pre-training: VideoMAE, V-JEPA 2 and CVRL."""

from __future__ import annotations

from clipaug.recipes import steps
from clipaug.transforms.colour import ColorJitter, RandomGrayscale
from clipaug.transforms.containers import Compose, RandomApply
from clipaug.transforms.conversion import ToLayout
from clipaug.transforms.crops import MultiScaleCrop, RandomResizedCrop
from clipaug.transforms.degrading import GaussianBlur
from clipaug.transforms.flips import RandomHorizontalFlip
from clipaug.transforms.levels import RandomSolarize
from clipaug.transforms.masks import BlockMask, TubeMask
from clipaug.transforms.views import Views


def videomae_pretrain(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 4,
    size: int = 224,
    mask_ratio: float = 0.9,
) -> Compose:
    """VideoMAE's pre-training on Kinetics. Gives (CTHW, mask), and in evaluation the clip alone."""
    steps.checked("videomae_pretrain", train, size=size)
    return Compose(
        [
            *steps.frames(train, num_frames, stride=stride),
            *([MultiScaleCrop(size)] if train else steps.fixed_crops(size, size)),
            *steps.for_3d_model(steps.IMAGENET),
            *([TubeMask(mask_ratio)] if train else []),
        ]
    )


def videomae_pretrain_ssv2(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 2,
    size: int = 224,
    mask_ratio: float = 0.9,
) -> Compose:
    """`videomae_pretrain` at the stride of Something-Something v2."""
    return videomae_pretrain(
        train, num_frames=num_frames, stride=stride, size=size, mask_ratio=mask_ratio
    )


def vjepa2(
    train: bool = True, *, num_frames: int | None = 16, fps: float = 4, size: int = 256
) -> Compose:
    """V-JEPA 2's pre-training. Gives (CTHW, mask, mask), and in evaluation the clip alone."""
    steps.checked("vjepa2", train, size=size)
    if train:
        crop = RandomResizedCrop(size, (0.3, 1.0), (0.75, 1.35), antialias=False)
        geometry, masks = [crop, RandomHorizontalFlip()], [BlockMask(8, 0.15), BlockMask(2, 0.7)]
    else:
        geometry, masks = steps.fixed_crops(steps.with_margin(size), size), []
    frames = steps.frames_by_time(train, num_frames, fps)
    return Compose([*frames, *geometry, *steps.for_3d_model(steps.IMAGENET), *masks])


def _contrasted(num_frames: int | None, stride: int, size: int) -> steps.Steps:
    # The gap between two starts that are drawn evenly is the one whose chance falls linearly.
    return [
        *steps.frames(True, num_frames, "loop", stride=stride),
        RandomResizedCrop(size, (0.3, 1.0), (0.5, 2.0), antialias=False),
        RandomHorizontalFlip(),
        RandomApply([ColorJitter(0.8, 0.8, 0.8, 0.2, statistics="clip")], 0.8),
        RandomGrayscale(0.2),
    ]


def cvrl(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 2,
    size: int = 224,
    crops: int = 3,
) -> Compose:
    """CVRL. Gives two clips of the video as CTHW in 0..1, and in evaluation three crops of one.

    Evaluation takes twice `num_frames`, at 256 / 224 of `size`.
    """
    check = steps.checked("cvrl", train, size=size, crops=crops)
    if not train:
        longer = None if num_frames is None else 2 * check.integer("num_frames", num_frames)
        frames, side = steps.frames(train, longer, "loop", stride=stride), steps.with_margin(size)
        geometry = steps.fixed_crops(side, side, crops)
        return Compose([*frames, *geometry, steps.to_float(), ToLayout("CTHW")])
    taps = size // 10 | 1
    first = [*_contrasted(num_frames, stride, size), GaussianBlur(taps), steps.to_float()]
    second = [
        *_contrasted(num_frames, stride, size),
        RandomApply([GaussianBlur(taps)], 0.1),
        steps.to_float(),
        RandomSolarize(0.5, 0.2),
    ]
    return Compose([Views([Compose(first), Compose(second)]), ToLayout("CTHW")])
