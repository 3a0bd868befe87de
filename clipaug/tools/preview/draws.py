"""`clipaug.preview`."""

from __future__ import annotations

from typing import Any

from clipaug.tools.preview.painter import Painter
from clipaug.tools.preview.result import Preview
from clipaug.tools.preview.running import Window
from clipaug.tools.preview.subject import Subject
from clipaug.tools.steps import given_pipeline, given_sample, seeds_for
from clipaug.transforms.arguments import Arguments

_MOST_DRAWS, _MOST_FRAMES = 64, 1024
_MOST_PIXELS = 1 << 30


def preview(
    pipeline: Any,
    clip: Any,
    n: int = 4,
    *,
    seed: int = 0,
    steps: bool = False,
    outline: bool = True,
    height: int = 180,
    max_frames: int = 32,
    fps: float = 10,
) -> Preview:
    """The source beside `n` draws of a pipeline, to play in a notebook or to save.

    Args:
        pipeline: A transform, one of torchvision's, a callable, or a list of those.
        clip: Whatever a pipeline takes, or a path. Targets are drawn over the pictures.
        n: How many draws. They have the seeds from `seed` on, and `pipeline(clip, seed=...)`
            repeats each.
        steps: Show the clip after each step of a `Compose`.
        outline: Mark on the source what each draw sees of it.
        height: That of each picture, in pixels.
        max_frames: The most frames that are shown of a clip.
        fps: How fast the frames are played.
    """
    check = Arguments("preview")
    seeds = seeds_for("preview", n, seed, _MOST_DRAWS)
    steps, outline = check.flag("steps", steps), check.flag("outline", outline)
    height, fps = check.integer("height", height, 32, 2160), check.number("fps", fps, 0.1, 50)
    window = Window(height, check.integer("max_frames", max_frames, 1, _MOST_FRAMES))
    transform, notes = given_pipeline("preview", pipeline), []
    if transform is not pipeline:
        held = "pipeline" if type(pipeline) is list else "[pipeline]"
        notes.append(f"The seeds are those of ca.Compose({held}).")
    subject = Subject(transform, given_sample(clip), window, seeds)
    if (n + 1) * min(subject.length, window.max_frames) * 2 * height**2 > _MOST_PIXELS:
        raise ValueError("preview: that is too large to show. Lower n, height or max_frames.")
    painter = Painter(subject, transform, outline, notes)
    if n > 1 and not subject.pipeline.is_random and not painter.callables:
        seeds = seeds[:1]
        notes.append("Nothing in this pipeline is random, so one draw is shown.")
    if subject.cut:
        notes.append(
            f"The clip has {subject.length:,} frames, so the pipeline was run on "
            f"clip[:{subject.cut}]."
        )
    if subject.clips[0].rank == 5:
        notes.append(f"The first of {len(subject.clips[0].sources)} clips is shown.")
    groups = painter.step_by_step(seeds) if steps else painter.side_by_side(seeds)
    return Preview(groups, seeds, notes, height, fps)
