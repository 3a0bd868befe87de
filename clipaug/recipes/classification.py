"""Recipes for action recognition: training from scratch, fine-tuning and pre-training."""

from __future__ import annotations

from collections.abc import Sequence

from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.colour import ColorJitter, RandomGrayscale, RandomSolarize
from clipaug.transforms.containers import Compose, RandomApply, RandomChoice
from clipaug.transforms.conversion import ToLayout
from clipaug.transforms.crops import CenterCrop, MultiScaleCrop, RandomCrop, RandomResizedCrop
from clipaug.transforms.degrading import GaussianBlur
from clipaug.transforms.mixing import CutMix, MixUp
from clipaug.transforms.resizing import RandomResize, Resize
from clipaug.transforms.temporal import (
    CenterSegmentSample,
    RandomSegmentSample,
    UniformTemporalSubsample,
)
from clipaug.transforms.views import BlockMask, SlowFastPathways, TubeMask, Views
from clipaug.transforms.warps import RandomHorizontalFlip

_PYSLOWFAST_STATISTICS = (0.45,) * 3, (0.225,) * 3


def _scale_jitter(
    train: bool, num_frames: int | None, stride: int, size: int, crops: int, test_size: int
) -> steps.Steps:
    least, most = steps.with_margin(size), size * 320 // 224
    if train:
        resize = RandomResize(least, most + 1, antialias=False)
        geometry = [resize, RandomCrop(size), RandomHorizontalFlip()]
    else:
        geometry = steps.fixed_crops(least, test_size, crops)
    frames = steps.frames_by_time(train, num_frames, steps.USUAL_FPS / stride)
    return [*frames, *geometry, *steps.for_3d_model(_PYSLOWFAST_STATISTICS)]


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
    fast = _scale_jitter(train, num_frames, stride, size, crops, steps.with_margin(size))
    return Compose([*fast, SlowFastPathways(alpha)])


def x3d(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 5,
    size: int = 224,
    crops: int = 3,
) -> Compose:
    """X3D-M: `slowfast` with one pathway. Gives CTHW; evaluation gives three crops of it.

    Those are 256 / 224 of `size`. With `crops=1`, the centre crop is of `size` itself.
    """
    steps.checked("x3d", train, stride=stride, size=size, crops=crops)
    test_size = size if crops == 1 else steps.with_margin(size)
    return Compose(_scale_jitter(train, num_frames, stride, size, crops, test_size))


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
        return Compose([*frames, *steps.strong_views(size, _PYSLOWFAST_STATISTICS, repeats)])
    # Three crops are to cover the frame, so they leave no margin.
    geometry = steps.fixed_crops(steps.with_margin(size) if crops == 1 else size, size, crops)
    return Compose([*frames, *geometry, *steps.for_3d_model(_PYSLOWFAST_STATISTICS)])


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


def _videomae_views(
    train: bool, size: int, repeats: int, crops: int, *, flips: bool
) -> steps.Steps:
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
    return Compose([*frames, *_videomae_views(train, size, repeats, crops, flips=True)])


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
    return Compose([*frames, *_videomae_views(train, size, repeats, crops, flips=False)])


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


def _contrastive_view(num_frames: int | None, stride: int, size: int) -> steps.Steps:
    # CVRL wants the chance of a gap between its two clips to fall linearly with the gap's length.
    # Two independent uniform starts give exactly that.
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
    first = [*_contrastive_view(num_frames, stride, size), GaussianBlur(taps), steps.to_float()]
    second = [
        *_contrastive_view(num_frames, stride, size),
        RandomApply([GaussianBlur(taps)], 0.1),
        steps.to_float(),
        RandomSolarize(0.5, 0.2),
    ]
    return Compose([Views([Compose(first), Compose(second)]), ToLayout("CTHW")])
