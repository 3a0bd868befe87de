"""Recipes for robot learning and reinforcement learning from pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch

from clipaug.plan.spec import InputLayout, Layout
from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.colour import ColorJitter
from clipaug.transforms.containers import Compose, PerCamera, RandomSubsetApply
from clipaug.transforms.conversion import ToDtype
from clipaug.transforms.crops import RandomCrop
from clipaug.transforms.degrading import RandomAdjustSharpness
from clipaug.transforms.resizing import Resize


def drq(
    train: bool = True,
    *,
    num_frames: int | None = None,
    size: Size = 84,
    pad: int = 4,
    layout: InputLayout = "BCHW",
) -> Compose:
    """Build DrQ-v2's random shift, for a batch of observations such as (B, 9, 84, 84).

    Training repeats the edge by `pad` pixels, and takes a random crop of the original size. Each
    observation gets its own shift, and the frames that are stacked in its channels share it.
    Evaluation shifts nothing. Values are float32 and keep their range, such as 0..255, which the
    original's encoder scales itself.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: For a video, how many consecutive frames to pick, which then share one shift.
            None keeps the frames that it is given.
        size: The observations' (height, width) in pixels, or one number for a square. Those of
            another size are resized to it.
        pad: The largest shift in each direction, in pixels.
        layout: The order of the input's axes, which the result keeps. With "TCHW", an input of rank
            4 is one clip.

    Returns:
        A pipeline that gives float32 with the axes of its input.

    Note:
        The original interpolates at whole pixels, where this copies them. Call the pipeline once
        for the observations and once for the next ones, so that their shifts differ as there.

    Example:
        >>> observations = torch.randint(256, (32, 9, 84, 84), dtype=torch.uint8)
        >>> ca.recipes.drq()(observations).shape
        torch.Size([32, 9, 84, 84])
    """
    check = steps.checked("drq", train)
    size, pad = check.size("size", size), check.integer("pad", pad, 0)
    shift = [RandomCrop(size, pad, padding_mode="edge")] if train else []
    frames = steps.frames(train, num_frames)
    return Compose([*frames, Resize(size), *shift, ToDtype(torch.float32)], layout=layout)


def lerobot(
    train: bool = True,
    *,
    num_frames: int | None = None,
    cameras: Sequence[str] = (),
    n: int = 3,
    weights: Sequence[float] | None = None,
    layout: Layout | Literal["BCHW"] = "TCHW",
) -> Compose:
    """Build LeRobot's image transforms, for a sample with a clip or an image from each camera.

    Training runs three of five steps, in this order: brightness and contrast in 0.8..1.2,
    saturation in 0.5..1.5, hue in -0.05..0.05, and sharpness in 0.5..1.5. Each camera draws its own
    steps and amounts, and its frames share them. Evaluation only converts. Values are in 0..1.

    Args:
        train: True for the training pipeline, and False for the one for evaluation.
        num_frames: How many consecutive frames to pick, the same for all cameras. None keeps the
            frames that it is given, such as those of `LazyClip.at`.
        cameras: The keys of the cameras in a sample, such as "observation.images.top". They are
            needed only if there are several, and those are tensors or arrays.
        n: How many of the steps run.
        weights: A weight for each of the five steps, or None for equal ones.
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC". With "BCHW", it takes and
            gives a batch of images for each camera, and each image gets its own draw.

    Returns:
        A pipeline that gives the sample, with each camera's axes as (T, C, H, W).

    Note:
        Newer releases of LeRobot have a sixth step. For it, append ``ca.RandomAffine(5, (0.05,
        0.05))`` to the list in the `RandomSubsetApply`.

    Example:
        >>> video = ca.open("run.mp4")
        >>> sample = {"top": video.at([1.0, 1.1]), "wrist": video.at([2.0, 2.1]), "task": "run"}
        >>> ca.recipes.lerobot()(sample)["wrist"].shape
        torch.Size([2, 3, 240, 320])
    """
    check = steps.checked("lerobot", train, n=n)
    names = check.items("cameras", cameras, (), "a list of keys") if len(cameras) else []
    colours = [
        ColorJitter(brightness=(0.8, 1.2)),
        ColorJitter(contrast=(0.8, 1.2)),
        ColorJitter(saturation=(0.5, 1.5)),
        ColorJitter(hue=(-0.05, 0.05)),
        RandomAdjustSharpness((0.5, 1.5), p=1),
    ]
    jitter = [PerCamera(RandomSubsetApply(colours, n, weights))] if train else []
    ending = steps.in_unit_range("TCHW" if layout == "BCHW" else layout)
    return Compose(
        [*steps.frames(train, num_frames), *jitter, *ending],
        layout="BCHW" if layout == "BCHW" else None,
        keys=dict.fromkeys(names, "clip") or None,
    )
