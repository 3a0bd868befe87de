"""Recipes for video generators and video-language models."""

from __future__ import annotations

import math

from clipaug.plan.spec import Layout
from clipaug.recipes import steps
from clipaug.transforms.arguments import Size
from clipaug.transforms.buckets import FitBucket
from clipaug.transforms.containers import Compose
from clipaug.transforms.fitting import ResizeToPixels, ToPatches
from clipaug.transforms.lengths import ResampleFrames, SpreadFrames, Start

_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_WAN_STEP = 16


def _sizes_of_area(area: int) -> list[tuple[int, int]]:
    """From twice as narrow as a square to a square, in both orientations."""
    side = math.isqrt(area)
    widths = range(max(side // 2 // _WAN_STEP, 1) * _WAN_STEP, side + _WAN_STEP, _WAN_STEP)
    sizes = [(max(area // width // _WAN_STEP, 1) * _WAN_STEP, width) for width in widths]
    # Upright ones first, so that a square video takes one, as in the original.
    return sorted({*sizes, *(size[::-1] for size in sizes)}, reverse=True)


def wan(
    train: bool = True,
    *,
    num_frames: int | None = 81,
    size: Size = (480, 832),
    buckets: bool = True,
    fps: float = 16,
    start: Start = "first",
    layout: Layout = "CTHW",
) -> Compose:
    """Build the pipeline of Wan and HunyuanVideo, as musubi-tuner fine-tunes them.

    Frames are dropped to reach 16 a second, and none repeats. The clip is cut to the longest length
    of the form 4n + 1 that it has, up to `num_frames`. It is then scaled to cover its bucket's size
    and cropped in the centre, with a Lanczos filter to enlarge and by area to shrink. Values are in
    -1..1. For HunyuanVideo, pass `fps=24, num_frames=129`.

    Clips come out at different lengths and sizes. For batches of more than one, give the loader
    ``batch_sampler=ca.BucketSampler(dataset, pipeline, batch_size)``.

    Args:
        train: Both modes are the same, but evaluation takes the middle for a "random" `start`.
        num_frames: The most frames to keep. None keeps the frames that it is given, at their rate.
        size: A (height, width) in pixels, or one number for a square, in multiples of 16.
        buckets: Whether `size` only sets the area. Each clip then takes the shape that is nearest
            to its own, among those of that area whose sides are multiples of 16.
        fps: The frame rate to reach. A clip with no timestamps is taken to have it already, unless
            you set `aug.transforms[0].source_fps`.
        start: Where in the video the frames are taken: "first", "random" or "center".
        layout: The order of the result's axes: "CTHW", "TCHW" or "THWC".

    Returns:
        A pipeline that gives a clip with the axes (C, T, H, W).

    Note:
        The original takes the bucket with the least difference in width / height, and this the one
        with the least ratio, so a shape near the middle of two may differ. It drops a video that is
        shorter than its target, which this keeps at a shorter length. For its chunks and sliding
        windows, give `VideoDataset` a `clip_seconds` and a `step_seconds`.

    Example:
        >>> ca.recipes.wan(size=(96, 160))(ca.open("run.mp4")).shape
        torch.Size([3, 61, 112, 128])
    """
    check = steps.checked("wan", train)
    height, width = check.size("size", size)
    if height % _WAN_STEP or width % _WAN_STEP:
        check.refuse("size", f"in multiples of {_WAN_STEP}", size)
    sizes = _sizes_of_area(height * width) if check.flag("buckets", buckets) else [(height, width)]
    lengths = (
        None if num_frames is None else range(1, check.integer("num_frames", num_frames) + 1, 4)
    )
    start = "center" if start == "random" and not train else start
    fit = FitBucket(sizes, lengths, start=start, interpolation="area", enlarging="lanczos")
    rate = [ResampleFrames(fps, source_fps=fps, repeat=False)] if lengths else []
    return Compose([*rate, fit, *steps.for_model(steps.TO_PLUS_MINUS_ONE, layout)])


def _qwen_frames(name: str, train: bool, num_frames: int | None, fps: float | None) -> steps.Steps:
    steps.checked(name, train, num_frames=1 if num_frames is None else num_frames)
    if num_frames is None and fps is None:
        return []
    if (is_older := name == "qwen2_5_vl") and num_frames:
        num_frames = max(round(num_frames / 2), 1) * 2
    return [
        SpreadFrames(
            2 if fps is None else fps,
            num_frames or 4,
            num_frames or 768,
            multiple=2 if is_older else 1,
            include_last=not is_older,
            source_fps=24,
        )
    ]


def qwen2_5_vl(
    train: bool = True,
    *,
    num_frames: int | None = None,
    fps: float | None = 2,
    min_pixels: int = 128 * 28 * 28,
    max_pixels: int = 768 * 28 * 28,
) -> Compose:
    """Build the video processor of Qwen2-VL and Qwen2.5-VL, as transformers has it.

    It spreads two frames a second over the video, from 4 to 768 in all and an even number. It
    resizes them to multiples of 28 within a budget for each frame, normalises them with CLIP's mean
    and standard deviation, and cuts them into patches of 2 x 14 x 14.

    Args:
        train: Both modes are the same, and neither draws.
        num_frames: A fixed number of frames to take, in place of `fps`, or all of a shorter video.
        fps: How many frames to take for each second. A clip with no timestamps is taken to be at 24
            fps. If both this and `num_frames` are None, it keeps the frames that it is given.
        min_pixels: The fewest pixels of a frame.
        max_pixels: The most pixels of a frame, at least `min_pixels`.

    Returns:
        A pipeline that gives the pair `(pixel_values_videos, video_grid_thw)`, as the model takes
        them. The videos of a batch may differ in length and size.

    Note:
        The defaults are those of the processor's class, so pass your checkpoint's own budget. Its
        `cap_pixels_per_frame` is left out. The original rounds and clamps between the two passes of
        its resize, so values at hard edges differ by a few levels. The prompt is not made here: it
        needs ``grid.prod(1) // 4`` video tokens for each video.

    Example:
        >>> pixel_values, grid = ca.recipes.qwen2_5_vl()(ca.open("run.mp4"))
        >>> pixel_values.shape, grid.tolist()
        (torch.Size([2240, 1176]), [[4, 20, 28]])
    """
    return Compose(
        [
            *_qwen_frames("qwen2_5_vl", train, num_frames, fps),
            ResizeToPixels(max_pixels, min_pixels, 28, interpolation="bicubic"),
            *steps.normalized(_CLIP),
            ToPatches(14, 2, 2, packed=True),
        ]
    )


def qwen3_vl(
    train: bool = True,
    *,
    num_frames: int | None = None,
    fps: float | None = 2,
    min_pixels: int = 128 * 32 * 32,
    max_pixels: int = 768 * 32 * 32,
) -> Compose:
    """Build the video processor of Qwen3-VL, as transformers has it.

    It spreads two frames a second from the video's first frame to its last, from 4 to 768 in all,
    and repeats the last if their number is odd. It resizes them to multiples of 32 within a budget
    for the whole clip, takes values to -1..1, and cuts them into patches of 2 x 16 x 16.

    Args:
        train: Both modes are the same, and neither draws.
        num_frames: A fixed number of frames to take, in place of `fps`, or all of a shorter video.
        fps: How many frames to take for each second. A clip with no timestamps is taken to be at 24
            fps. If both this and `num_frames` are None, it keeps the frames that it is given.
        min_pixels: The fewest pixels of all frames together.
        max_pixels: The most pixels of all frames together, at least `min_pixels`.

    Returns:
        A pipeline that gives the pair `(pixel_values_videos, video_grid_thw)`, as the model takes
        them. The videos of a batch may differ in length and size.

    Note:
        What the note of `qwen2_5_vl` says holds here too. Published checkpoints have a much larger
        budget than the class. The original first enlarges a frame with a side under 32 pixels, so
        the grid of such a frame may differ. The prompt also needs the frames' times: set
        `aug.with_plan = True`, and take ``video.timestamps[list(plan.frames)]``.

    Example:
        >>> pixel_values, grid = ca.recipes.qwen3_vl()(ca.open("run.mp4"))
        >>> pixel_values.shape, grid.tolist()
        (torch.Size([1280, 1536]), [[4, 16, 20]])
    """
    return Compose(
        [
            *_qwen_frames("qwen3_vl", train, num_frames, fps),
            ResizeToPixels(
                max_pixels, min_pixels, 32, per="clip", tubelet=2, interpolation="bicubic"
            ),
            *steps.normalized(steps.TO_PLUS_MINUS_ONE),
            ToPatches(16, 2, 2, packed=True),
        ]
    )
