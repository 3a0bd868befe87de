"""Recipes for action recognition: training from scratch, fine-tuning and pre-training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from clipaug.plan.spec import Layout
from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.blurs import GaussianBlur
from clipaug.transforms.colour import ColorJitter, RandomGrayscale, RandomSolarize
from clipaug.transforms.containers import Compose, RandomApply, RandomChoice
from clipaug.transforms.conversion import ToLayout
from clipaug.transforms.crops import CenterCrop, MultiScaleCrop, RandomCrop, RandomResizedCrop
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
    train: bool,
    num_frames: int | None,
    stride: int,
    size: int,
    crops: int,
    test_size: int,
    layout: Layout,
) -> steps.Steps:
    least, most = steps.with_margin(size), size * 320 // 224
    if train:
        resize = RandomResize(least, most + 1, antialias=False)
        geometry = [resize, RandomCrop(size), RandomHorizontalFlip()]
    else:
        geometry = steps.fixed_crops(least, test_size, crops)
    frames = steps.frames_by_time(train, num_frames, steps.USUAL_FPS / stride)
    return [*frames, *geometry, *steps.for_model(_PYSLOWFAST_STATISTICS, layout)]


def slowfast(
    train: bool = True,
    *,
    num_frames: int | None = 32,
    stride: int = 2,
    size: int = 224,
    alpha: int = 4,
    crops: Literal[1, 3] = 3,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of SlowFast R50 8x8, as PySlowFast trains it on Kinetics.

    Training picks frames from a random start, resizes them to a random short side from 256 to 320,
    takes a random crop, and flips half of the clips. Evaluation picks the middle frames, resizes
    them to a short side of 256, and takes fixed crops. Values are normalised with a mean of 0.45
    and a standard deviation of 0.225.

    The published scores average 10 clips of each video, with 3 crops of each. Get those clips from
    a `VideoDataset` with `clips_per_video=10` and `clip_frames=64` for videos at 30 fps.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames the fast pathway has. None keeps the frames that it is given.
        stride: The step from one picked frame to the next, in frames at 30 fps. A video at another
            rate is picked by its timestamps, so that the clip spans the same time.
        size: The side of the training crop, in pixels. The other sizes scale with it: evaluation
            crops are 256 / 224 of it.
        alpha: How many times fewer frames the slow pathway has than the fast one.
        crops: How many crops evaluation gives: 1 for the centre, or 3 for the start, centre and end
            of the long side.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives (slow, fast), each with the axes (C, T, H, W). In evaluation it gives
        that pair for each crop, in one flat tuple such as (slow, fast, slow, fast, slow, fast).

    Note:
        Frames here are exactly `stride` apart. The original spreads them over a window of
        `num_frames * stride` frames, which is up to `stride - 1` frames longer.

    Example:
        >>> video = ca.open("run.mp4")
        >>> slow, fast = ca.recipes.slowfast()(video)
        >>> slow.shape, fast.shape
        (torch.Size([3, 8, 224, 224]), torch.Size([3, 32, 224, 224]))
    """
    steps.checked("slowfast", train, stride=stride, size=size, alpha=alpha, crops=crops)
    fast = _scale_jitter(train, num_frames, stride, size, crops, steps.with_margin(size), layout)
    return Compose([*fast, SlowFastPathways(alpha)])


def x3d(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 5,
    size: int = 224,
    crops: Literal[1, 3] = 3,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of X3D-M, as PySlowFast trains it on Kinetics.

    Training picks frames from a random start, resizes them to a random short side from 256 to 320,
    takes a random crop, and flips half of the clips. Evaluation picks the middle frames, resizes
    them to a short side of 256, and takes fixed crops. Values are normalised with a mean of 0.45
    and a standard deviation of 0.225. For X3D-S, pass `num_frames=13, stride=6, size=160`.

    The published scores average 10 clips of each video, with 3 crops of each. Get those clips from
    a `VideoDataset` with `clips_per_video=10` and `clip_frames=80` for videos at 30 fps. At 60 fps
    it takes `clip_frames=160`.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. None keeps the frames that it is given.
        stride: The step from one picked frame to the next, in frames at 30 fps. A video at another
            rate is picked by its timestamps, so that the clip spans the same time.
        size: The side of the training crop, in pixels. The other sizes scale with it. Three
            evaluation crops are 256 / 224 of it, and a single one is of `size` itself.
        crops: How many crops evaluation gives: 1 for the centre, or 3 for the start, centre and end
            of the long side.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (C, T, H, W). In evaluation with `crops=3` it
        gives a tuple of three.

    Note:
        Frames here are exactly `stride` apart. The original spreads them over a window of
        `num_frames * stride` frames, which is up to `stride - 1` frames longer.

    Example:
        >>> video = ca.open("run.mp4")
        >>> ca.recipes.x3d()(video).shape
        torch.Size([3, 16, 224, 224])
        >>> left, centre, right = ca.recipes.x3d(train=False)(video)
        >>> centre.shape
        torch.Size([3, 16, 256, 256])
    """
    steps.checked("x3d", train, stride=stride, size=size, crops=crops)
    test_size = size if crops == 1 else steps.with_margin(size)
    return Compose(_scale_jitter(train, num_frames, stride, size, crops, test_size, layout))


def mvit(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 4,
    size: int = 224,
    repeats: int = 2,
    crops: Literal[1, 3] = 1,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of MViTv2-S, as PySlowFast trains it on Kinetics.

    Training picks frames from a random start. Each view of them then gets timm's RandAugment
    (`rand-m7-n4-mstd0.5-inc1`), a random resized crop, a flip half of the time, and random erasing
    a quarter of the time. The model also needs its batches mixed, which `mixing` does. Evaluation
    picks the middle frames. It takes one crop from a short side of 256, or three from a short side
    of 224. Values are normalised with a mean of 0.45 and a standard deviation of 0.225.

    On floats, evaluation is within 1e-3 of the `transforms()` of torchvision's MViT_V1_B and
    MViT_V2_S weights.

    The published scores average 5 clips of each video, with one crop of each. Get those clips from
    a `VideoDataset` with `clips_per_video=5` and `clip_frames=64` for videos at 30 fps.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. None keeps the frames that it is given.
        stride: The step from one picked frame to the next, in frames at 30 fps. A video at another
            rate is picked by its timestamps, so that the clip spans the same time.
        size: The side of the square output, in pixels. Evaluation's short side scales with it.
        repeats: How many views training gives. They share their frames, and each is augmented by
            its own draw.
        crops: How many crops evaluation gives: 1 for the centre, or 3 for the start, centre and end
            of the long side.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a tuple of `repeats` views in training, and of `crops` crops in
        evaluation. Each has the axes (C, T, H, W). A single view or crop comes as a tensor, not in
        a tuple.

    Note:
        Frames here are exactly `stride` apart. The original spreads them over a window of
        `num_frames * stride` frames, which is up to `stride - 1` frames longer. There is no colour
        jitter: the original's configuration names one, but its video code never applies it.

    Example:
        >>> video = ca.open("run.mp4")
        >>> first, second = ca.recipes.mvit()(video)
        >>> first.shape
        torch.Size([3, 16, 224, 224])
    """
    steps.checked("mvit", train, stride=stride, size=size, repeats=repeats, crops=crops)
    frames = steps.frames_by_time(train, num_frames, steps.USUAL_FPS / stride)
    if train:
        return Compose(
            [*frames, *steps.strong_views(size, _PYSLOWFAST_STATISTICS, repeats, layout)]
        )
    # Three crops are to cover the frame, so they leave no margin.
    geometry = steps.fixed_crops(steps.with_margin(size) if crops == 1 else size, size, crops)
    return Compose([*frames, *geometry, *steps.for_model(_PYSLOWFAST_STATISTICS, layout)])


def video_resnet(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    fps: float = 15,
    size: int = 112,
    resize: Size = (128, 171),
    mean: Sequence[float] = (0.43216, 0.394666, 0.37645),
    std: Sequence[float] = (0.22803, 0.22145, 0.216989),
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of torchvision's R3D, MC3 and R(2+1)D models.

    Training picks frames from a random start, resizes them, flips half of the clips, and takes a
    random crop. Evaluation picks the middle frames, resizes them and takes the centre.

    On floats, evaluation is within 1e-3 of the `transforms()` of these weights of torchvision's:

    - R3D_18, MC3_18 and R2Plus1D_18, with the defaults.
    - S3D, with `num_frames=128, size=224, resize=(256, 256)`.
    - Swin3D, with `num_frames=32, size=224, resize=256`, `mean=(0.485, 0.456, 0.406)` and
      `std=(0.229, 0.224, 0.225)`.

    The published scores average 5 clips of each video, with one crop of each. Get those clips from
    a `VideoDataset` with `clips_per_video=5` and `clip_frames=32` for videos at 30 fps.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. None keeps the frames that it is given.
        fps: The frame rate to pick frames at. It goes by the video's timestamps, or takes a clip
            that has none to be at 30 fps.
        size: The side of the square crop, in pixels. If you change it, change `resize` too.
        resize: The (height, width) that frames get before the crop, or one number for their short
            side.
        mean: The mean to subtract from each channel, for values in 0..1.
        std: The standard deviation to divide each channel by, for values in 0..1.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (C, T, H, W).

    Note:
        A short video holds its last frame. The original leaves such a video out.

    Example:
        >>> video = ca.open("run.mp4")
        >>> ca.recipes.video_resnet(train=False)(video).shape
        torch.Size([3, 16, 112, 112])
    """
    steps.checked("video_resnet", train, size=size)
    return Compose(
        [
            *steps.frames_by_time(train, num_frames, fps),
            Resize(resize, antialias=False),
            *([RandomHorizontalFlip(), RandomCrop(size)] if train else [CenterCrop(size)]),
            *steps.for_model((mean, std), layout),
        ]
    )


def mixing(num_classes: int, *, layout: Layout = "CTHW") -> Compose:
    """Build the step that mixes each batch when training MViT or fine-tuning VideoMAE.

    Each batch gets either `MixUp` with an alpha of 0.8 or `CutMix` with an alpha of 1. A clip's
    partner is the clip at its place in the reversed batch. Labels are smoothed by 0.1. Run it after
    collation.

    Args:
        num_classes: How many classes the labels have.
        layout: The order of each clip's axes, in the batch and in the result.

    Returns:
        A pipeline that takes clips of shape (B, C, T, H, W) and labels of shape (B,). It gives the
        mixed clips, and labels of shape (B, `num_classes`).

    Example:
        >>> aug, mix = ca.recipes.mvit(size=32), ca.recipes.mixing(400)
        >>> video = torch.zeros(64, 3, 48, 64, dtype=torch.uint8)
        >>> views, labels = ca.collate([(aug(video), label) for label in (3, 7)])
        >>> clips, soft_labels = mix(torch.cat(views), labels.repeat(2))
        >>> clips.shape, soft_labels.shape
        (torch.Size([4, 3, 16, 32, 32]), torch.Size([4, 400]))
    """
    choices = [
        kind(alpha=alpha, num_classes=num_classes, label_smoothing=0.1, partner="flip")
        for kind, alpha in ((MixUp, 0.8), (CutMix, 1.0))
    ]
    return Compose([RandomChoice(choices)], layout=layout)


def _videomae_views(
    train: bool, size: int, repeats: int, crops: int, layout: Layout, *, flips: bool
) -> steps.Steps:
    if train:
        return steps.strong_views(size, steps.IMAGENET, repeats, layout, flips=flips)
    return [*steps.fixed_crops(size, size, crops), *steps.for_model(steps.IMAGENET, layout)]


def videomae(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 4,
    size: int = 224,
    repeats: int = 1,
    crops: Literal[1, 3] = 3,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of VideoMAE's fine-tuning on Kinetics.

    Training spreads its frames evenly over a random window of `num_frames * stride` frames. Each
    view of them then gets timm's RandAugment (`rand-m7-n4-mstd0.5-inc1`), a random resized crop, a
    flip half of the time, and random erasing a quarter of the time. The model also needs its
    batches mixed, which `mixing` does. Evaluation picks the middle frames, resizes them to a short
    side of `size`, and takes fixed crops. Values are normalised with ImageNet's mean and standard
    deviation.

    The published scores average 5 clips of each video, with 3 crops of each. Get those clips from a
    `VideoDataset` with `clips_per_video=5` and `clip_frames=64`.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. None keeps the frames that it is given.
        stride: The step from one picked frame to the next, in frames of the video.
        size: The side of the square output, in pixels.
        repeats: How many views training gives. They share their frames, and each is augmented by
            its own draw.
        crops: How many crops evaluation gives: 1 for the centre, or 3 for the start, centre and end
            of the long side.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a tuple of `repeats` views in training, and of `crops` crops in
        evaluation. Each has the axes (C, T, H, W). A single view or crop comes as a tensor, not in
        a tuple.

    Note:
        There is no colour jitter: the original's configuration names one, but its video code never
        applies it.

    Example:
        >>> video = ca.open("run.mp4")
        >>> ca.recipes.videomae()(video).shape
        torch.Size([3, 16, 224, 224])
    """
    check = steps.checked("videomae", train, stride=stride, size=size, repeats=repeats, crops=crops)
    if train and num_frames is not None:
        window = check.integer("num_frames", num_frames) * stride
        frames = [*steps.frames(train, window), UniformTemporalSubsample(num_frames)]
    else:
        frames = steps.frames(train, num_frames, stride=stride)
    return Compose([*frames, *_videomae_views(train, size, repeats, crops, layout, flips=True)])


def videomae_ssv2(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    size: int = 224,
    repeats: int = 1,
    crops: Literal[1, 3] = 3,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of VideoMAE's fine-tuning on Something-Something v2.

    The video is divided into `num_frames` equal parts. Training picks a random frame of each part,
    and evaluation picks the middle one. Each training view then gets timm's RandAugment, a random
    resized crop, and random erasing a quarter of the time. Evaluation resizes to a short side of
    `size`, and takes fixed crops. Values are normalised with ImageNet's mean and standard
    deviation.

    Nothing is flipped, because some of this dataset's classes name left or right. To train on it
    with a recipe that flips, wrap the class so that those classes change places::

        ca.Label(label, hflip=[(86, 87), (93, 94), (166, 167)])

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. None keeps the frames that it is given.
        size: The side of the square output, in pixels.
        repeats: How many views training gives. They share their frames, and each is augmented by
            its own draw.
        crops: How many crops evaluation gives: 1 for the centre, or 3 for the start, centre and end
            of the long side.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a tuple of `repeats` views in training, and of `crops` crops in
        evaluation. Each has the axes (C, T, H, W). A single view or crop comes as a tensor, not in
        a tuple.

    Note:
        Evaluation gives one clip, from the middle of each part. The published 2 x 3 views also have
        a clip from the start of each part.

    Example:
        >>> video = ca.open("run.mp4")
        >>> [crop.shape[1:] for crop in ca.recipes.videomae_ssv2(train=False, size=64)(video)]
        [torch.Size([16, 64, 64]), torch.Size([16, 64, 64]), torch.Size([16, 64, 64])]
    """
    steps.checked("videomae_ssv2", train, size=size, repeats=repeats, crops=crops)
    kind = RandomSegmentSample if train else CenterSegmentSample
    frames = [] if num_frames is None else [kind(num_frames)]
    return Compose([*frames, *_videomae_views(train, size, repeats, crops, layout, flips=False)])


def videomae_pretrain(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    stride: int = 4,
    size: int = 224,
    mask_ratio: float = 0.9,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of VideoMAE's pre-training on Kinetics.

    Training picks frames from a random start, takes a `MultiScaleCrop`, and draws a `TubeMask`,
    which hides the same patches at every time step. Nothing is flipped. Values are normalised with
    ImageNet's mean and standard deviation.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. Training needs an even number. None keeps the frames
            that it is given.
        stride: The step from one picked frame to the next, in frames of the video.
        size: The side of the square output, in pixels. Training needs a multiple of 16.
        mask_ratio: The share of the patches that the mask hides, from 0 to 1.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives (clip, mask) in training, and the clip alone in evaluation. The clip
        has the axes (C, T, H, W). The mask is boolean, has the shape (T / 2, H / 16, W / 16), and
        is true where a patch is hidden.

    Note:
        The original has no evaluation. Here it is the centre crop of a short side of `size`.

    Example:
        >>> video = ca.open("run.mp4")
        >>> clip, mask = ca.recipes.videomae_pretrain()(video)
        >>> clip.shape, mask.shape
        (torch.Size([3, 16, 224, 224]), torch.Size([8, 14, 14]))
    """
    steps.checked("videomae_pretrain", train, size=size)
    return Compose(
        [
            *steps.frames(train, num_frames, stride=stride),
            *([MultiScaleCrop(size)] if train else steps.fixed_crops(size, size)),
            *steps.for_model(steps.IMAGENET, layout),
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
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of VideoMAE's pre-training on Something-Something v2.

    It is `videomae_pretrain` with a stride of 2. Training picks frames from a random start, takes a
    `MultiScaleCrop`, and draws a `TubeMask`, which hides the same patches at every time step.
    Nothing is flipped. Values are normalised with ImageNet's mean and standard deviation.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. Training needs an even number. None keeps the frames
            that it is given.
        stride: The step from one picked frame to the next, in frames of the video.
        size: The side of the square output, in pixels. Training needs a multiple of 16.
        mask_ratio: The share of the patches that the mask hides, from 0 to 1.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives (clip, mask) in training, and the clip alone in evaluation. The clip
        has the axes (C, T, H, W). The mask is boolean, has the shape (T / 2, H / 16, W / 16), and
        is true where a patch is hidden.

    Note:
        The original has no evaluation. Here it is the centre crop of a short side of `size`.

    Example:
        >>> video = ca.open("run.mp4")
        >>> clip, mask = ca.recipes.videomae_pretrain_ssv2()(video)
        >>> int(mask[0].sum()), mask[0].numel()
        (176, 196)
    """
    return videomae_pretrain(
        train, num_frames=num_frames, stride=stride, size=size, mask_ratio=mask_ratio, layout=layout
    )


def vjepa2(
    train: bool = True,
    *,
    num_frames: int | None = 16,
    fps: float = 4,
    size: int = 256,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of V-JEPA 2's pre-training.

    Training picks frames from a random start, takes a random resized crop, and flips half of the
    clips. It then draws two masks with `BlockMask`. The first has 8 blocks that each cover 15% of
    the frame, and the second has 2 that each cover 70%. Evaluation picks the middle frames, and
    takes the centre crop of a short side of 292. Values are normalised with ImageNet's mean and
    standard deviation.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames to pick. Training needs an even number. None keeps the frames
            that it is given.
        fps: The frame rate to pick frames at. It goes by the video's timestamps, or takes a clip
            that has none to be at 30 fps.
        size: The side of the square output, in pixels. Training needs a multiple of 16.
            Evaluation's short side scales with it.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives (clip, mask, mask) in training, and the clip alone in evaluation. The
        clip has the axes (C, T, H, W). Each mask is boolean, has the shape (T / 2, H / 16, W / 16),
        and is true where a patch is hidden.

    Note:
        Each clip draws its own block size. The original draws one size for the batch, and gives
        lists of patches that it cuts to one length.

    Example:
        >>> video = ca.open("run.mp4")
        >>> clip, small_blocks, large_blocks = ca.recipes.vjepa2()(video)
        >>> clip.shape, small_blocks.shape
        (torch.Size([3, 16, 256, 256]), torch.Size([8, 16, 16]))
    """
    steps.checked("vjepa2", train, size=size)
    if train:
        crop = RandomResizedCrop(size, (0.3, 1.0), (0.75, 1.35), antialias=False)
        geometry, masks = [crop, RandomHorizontalFlip()], [BlockMask(8, 0.15), BlockMask(2, 0.7)]
    else:
        geometry, masks = steps.fixed_crops(steps.with_margin(size), size), []
    frames = steps.frames_by_time(train, num_frames, fps)
    return Compose([*frames, *geometry, *steps.for_model(steps.IMAGENET, layout), *masks])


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
    crops: Literal[1, 3] = 3,
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of CVRL, which learns by comparing two clips of one video.

    In training, each clip has its own random start, resized crop, flip, colour jitter and chance of
    turning grey. The first clip is always blurred. The second is blurred a tenth of the time, and
    solarised a fifth of the time. Evaluation picks twice `num_frames` from the middle, resizes them
    to a short side of 256, and takes fixed crops. A short video loops. Values are in 0..1 and are
    not normalised, as in the original's code.

    The published scores average 10 clips of each video, with 3 crops of each. Get those clips from
    a `VideoDataset` with `clips_per_video=10` and `clip_frames=64`.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames each training clip has. Evaluation picks twice as many. None
            keeps the frames that it is given.
        stride: The step from one picked frame to the next, in frames of the video.
        size: The side of the training crop, in pixels. Evaluation crops are 256 / 224 of it.
        crops: How many crops evaluation gives: 1 for the centre, or 3 for the start, centre and end
            of the long side.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a tuple of two clips in training, and of three crops in evaluation.
        Each has the axes (C, T, H, W). With `crops=1`, evaluation gives a tensor.

    Note:
        The two clips start independently, which makes the chance of a gap fall linearly with its
        length, as CVRL asks. Contrast is changed about the clip's mean grey, where the original
        uses each channel's mean. The blur mirrors the picture at its edges, where the original pads
        with zeros.

    Example:
        >>> video = ca.open("run.mp4")
        >>> first, second = ca.recipes.cvrl(size=112)(video)
        >>> first.shape
        torch.Size([3, 16, 112, 112])
    """
    check = steps.checked("cvrl", train, size=size, crops=crops)
    if not train:
        longer = None if num_frames is None else 2 * check.integer("num_frames", num_frames)
        frames, side = steps.frames(train, longer, "loop", stride=stride), steps.with_margin(size)
        geometry = steps.fixed_crops(side, side, crops)
        return Compose([*frames, *geometry, steps.to_float(), ToLayout(layout)])
    taps = size // 10 | 1
    first = [*_contrastive_view(num_frames, stride, size), GaussianBlur(taps), steps.to_float()]
    second = [
        *_contrastive_view(num_frames, stride, size),
        RandomApply([GaussianBlur(taps)], 0.1),
        steps.to_float(),
        RandomSolarize(0.5, 0.2),
    ]
    return Compose([Views([Compose(first), Compose(second)]), ToLayout(layout)])
