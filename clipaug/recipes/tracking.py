"""Recipes that follow motion: SAM 2 with masks, MOTIP with boxes, and RAFT's optical flow."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from clipaug.plan.spec import Layout
from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.colour import ColorJitter, RandomGrayscale
from clipaug.transforms.containers import Compose, PerFrame, RandomApply, RandomChoice
from clipaug.transforms.conversion import ToDtype
from clipaug.transforms.crops import PadBatch, RandomCrop, RandomSizeCrop
from clipaug.transforms.resizing import Resize
from clipaug.transforms.targets import KeepObjects
from clipaug.transforms.temporal import RandomTimeReversal, UniformTemporalSubsample
from clipaug.transforms.tracking import RandomCornerZoom, RandomOcclusion, RandomRescale
from clipaug.transforms.warps import (
    RandomAffine,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)


def sam2(
    train: bool = True, *, num_frames: int | None = 8, size: int = 1024, layout: Layout = "TCHW"
) -> Compose:
    """Build the pipeline of SAM 2's fine-tuning on MOSE, for a video with a `Mask`.

    Training picks consecutive frames from a random start, flips half of the clips, turns and shears
    them, and resizes them to a square. The turn and shear are left out if they would lose an object
    from the first frame. Colours are jittered once for the clip and again for each frame, and one
    clip in 20 turns grey. Evaluation resizes every frame with a bicubic filter, as SAM 2's video
    predictor does. Values are normalised with ImageNet's mean and standard deviation.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames training picks. None keeps the frames that it is given.
            Evaluation always keeps them all.
        size: The side of the square output, in pixels.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (T, C, H, W), and the targets that it was given.

    Note:
        The original also chooses up to three objects, and looks for a start that shows one. This
        does neither. A float clip is converted to uint8 first.

    Example:
        >>> video = ca.open("run.mp4")
        >>> masks = ca.Mask(torch.zeros(120, 240, 320, dtype=torch.uint8))
        >>> frames, masks = ca.recipes.sam2(size=256)(video, masks)
        >>> frames.shape, masks.data.shape
        (torch.Size([8, 3, 256, 256]), torch.Size([8, 256, 256]))
    """
    steps.checked("sam2", train, size=size)
    # The original works on bytes, and the fill is in their range.
    as_bytes = ToDtype(torch.uint8, scale=True)
    if not train:
        resize = Resize((size, size), "bicubic")
        return Compose([as_bytes, resize, *steps.for_frame_model(steps.IMAGENET, layout)])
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
            *steps.for_frame_model(steps.IMAGENET, layout),
        ]
    )


def _short_side(sides: Sequence[int], max_size: int | None = None) -> RandomChoice:
    # RandomShortestSize truncates as torchvision does, and may come out a pixel short.
    return RandomChoice([Resize(side, max_size=max_size) for side in sides])


def motip(
    train: bool = True,
    *,
    num_frames: int | None = 30,
    stride: int | Sequence[int] = (1, 4),
    layout: Layout = "TCHW",
) -> Compose:
    """Build the pipeline of the tracker MOTIP on DanceTrack, for a video with `Boxes`.

    Training picks frames from a random start, and flips half of the clips. Half of the clips are
    also resized and cropped at random, but the crop is left out if it would take all boxes from a
    frame. Each clip is then resized to a short side drawn from 480 to 800, and its colours are
    jittered. Evaluation resizes every frame to a short side of 800. The long side is at most 1440
    in both. Values are normalised with ImageNet's mean and standard deviation.

    Clips come out at different sizes. To make a batch of them, end the pipeline with `PadBatch`.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames training picks. None keeps the frames that it is given.
            Evaluation always keeps them all.
        stride: The step from one picked frame to the next, in frames of the video. A pair (min,
            max) includes both ends, and each clip draws from the strides in it that fit the video.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (T, C, H, W), and the targets that it was given.

    Note:
        Boxes keep their format. The example shows how to convert them to the one that DETR takes. A
        frame that had no box to begin with does not stop the crop.

    Example:
        >>> video = ca.open("run.mp4")
        >>> boxes = ca.Boxes([[[140, 100, 180, 140]]] * 120, ids=[[5]] * 120)
        >>> aug = ca.recipes.motip(num_frames=2)
        >>> aug.transforms.append(ca.ConvertBoundingBoxFormat("cxcywh", normalized=True))
        >>> frames, boxes = aug(video, boxes)
        >>> len(frames), boxes.per_frame("ids")[0].tolist()
        (2, [5])
    """
    steps.checked("motip", train)
    if not train:
        return Compose([Resize(800, max_size=1440), *steps.for_frame_model(steps.IMAGENET, layout)])
    crop = KeepObjects(RandomSizeCrop(384, 600), tries=1, keep="any")
    return Compose(
        [
            *steps.frames(train, num_frames, stride=stride),
            RandomHorizontalFlip(),
            RandomApply([_short_side((400, 500, 600)), crop]),
            _short_side(range(480, 801, 32), max_size=1440),
            ColorJitter(0.4, 0.4, 0.4, 0.2),
            *steps.for_frame_model(steps.IMAGENET, layout),
        ]
    )


def motip_still(
    train: bool = True, *, num_frames: int | None = 30, layout: Layout = "TCHW"
) -> Compose:
    """Build MOTIP's pipeline for a still image with `Boxes`, which it turns into a moving clip.

    Training repeats the image, closes in on a random corner from frame to frame, and plays half of
    the clips backwards. It then flips, crops, resizes and jitters as `motip` does, so each clip has
    a size of its own. Evaluation resizes the image to a short side of 800, and a long side of at
    most 1440. Values are normalised with ImageNet's mean and standard deviation.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames training makes of the image. None keeps the frames that it is
            given.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (T, C, H, W), and the targets that it was given.
        In evaluation, an image stays an image.

    Note:
        Each frame is resized once, from the image. The original resizes each frame from the one
        before it, so its frames grow more and more blurred.

    Example:
        >>> image = torch.zeros(3, 240, 320, dtype=torch.uint8)
        >>> boxes = ca.Boxes([[140, 100, 180, 140]])
        >>> frames, boxes = ca.recipes.motip_still(num_frames=2)(image, boxes)
        >>> frames.shape[:2]
        torch.Size([2, 3])
    """
    steps.checked("motip_still", train)
    if not train:
        return motip(train, layout=layout)
    return Compose(
        [
            *([] if num_frames is None else [UniformTemporalSubsample(num_frames)]),
            KeepObjects(RandomCornerZoom(0.06), tries=1, keep="any"),
            RandomTimeReversal(),
            *motip(num_frames=None, layout=layout).transforms,
        ]
    )


def _raft_jitter() -> ColorJitter:
    return ColorJitter(0.4, 0.4, 0.4, 0.5 / 3.14, statistics="clip")


def raft(
    train: bool = True,
    *,
    num_frames: int | None = 2,
    size: Size = (368, 768),
    layout: Layout = "TCHW",
) -> Compose:
    """Build the pipeline of RAFT's Sintel stage, for frames with an optical `Flow`.

    Training picks consecutive frames from a random start, and jitters their colours, a fifth of the
    time with a draw for each frame. It hides random rectangles of the later frames, rescales,
    flips, and takes a random crop. It raises if the video has fewer than `num_frames` frames.
    Evaluation pads every frame to a multiple of 8.

    Values are in -1..1, as torchvision's RAFT takes them. The authors' own model takes 0..255 and
    scales that itself. For it, replace the last two steps with `ca.ToDtype(torch.float32)`.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many frames training picks. None keeps the frames that it is given.
            Evaluation always keeps them all.
        size: The training crop's (height, width) in pixels, or one number for a square.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (T, C, H, W), and the targets that it was given.

    Note:
        Frames that are smaller than the crop are always enlarged. Evaluation pads at the bottom and
        right, where the original pads on all sides.

    Example:
        >>> pair, flow = ca.open("run.mp4")[:2], ca.Flow(torch.zeros(2, 240, 320))
        >>> (first, second), flow = ca.recipes.raft()(pair, flow)
        >>> first.shape, flow.data.shape
        (torch.Size([3, 368, 768]), torch.Size([2, 368, 768]))
    """
    height, width = steps.checked("raft", train).size("size", size)
    if not train:
        pad = PadBatch(8, padding_mode="edge", mask=False)
        return Compose([pad, *steps.for_frame_model(steps.TO_PLUS_MINUS_ONE, layout)])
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
            *steps.for_frame_model(steps.TO_PLUS_MINUS_ONE, layout),
        ]
    )
