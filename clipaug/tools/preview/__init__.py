"""`clipaug.preview`: the source beside several draws, each whole or step by step.

`Painter` decides which draws to run, and `shots` makes small pictures of one. `overlays` paints
targets and outlines, `panels` labels them and lays them out, and `result` shows and saves that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from PIL import Image

from clipaug.plan import ops
from clipaug.plan.ops import Op, spec_after
from clipaug.runtime.call import Call
from clipaug.runtime.tree import Path
from clipaug.tools.preview.overlays import Colour, colour_of_draw, draw_outlines, outlines
from clipaug.tools.preview.panels import Panel, panels_of
from clipaug.tools.preview.result import Preview
from clipaug.tools.preview.shots import (
    Shot,
    Subject,
    Window,
    frame_numbers,
    source_shot,
    take_shots,
)
from clipaug.tools.steps import given_pipeline, given_sample, seeds_for, step_name
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Lambda, Transform, adopt
from clipaug.transforms.containers import Compose
from clipaug.transforms.conversion import Conversion

_UNSEEN = ops.Cast, ops.Normalize, ops.FormatOp


class _Draw(NamedTuple):
    shots: list[Shot]
    # For the clips that meet a callable which may move pixels, the ops before it.
    trusted: dict[Path, tuple[Op, ...]]


class Painter:
    def __init__(self, subject: Subject, root: Transform, outline: bool, notes: list[str]) -> None:
        self.subject, self.root, self.outline, self.notes = subject, root, outline, notes
        self.callables = _callables(root)
        floats = any(clips.sources[0].spec.dtype.is_floating_point for clips in subject.clips)
        self.has_known_range = not (floats or self.callables)

    def side_by_side(self, seeds: range) -> list[list[Panel]]:
        window = self.subject.held_window(seeds[0])
        draws = [self._draw(self.root, seed, self.subject.window) for seed in seeds]
        source, colours = self._source("source", window, draws)
        panels = [
            self._panels(draw, f"seed {seed}", colour)
            for seed, draw, colour in zip(seeds, draws, colours, strict=True)
        ]
        return [source, *panels]

    def step_by_step(self, seeds: range) -> list[list[Panel]]:
        stages = [pair for pair in _beginnings(self.root) if not isinstance(pair[0], Conversion)]
        return [self._steps(stages, seed) for seed in seeds]

    def _steps(self, stages: Sequence[tuple[Transform, Transform]], seed: int) -> list[Panel]:
        window = self.subject.held_window(seed)
        draws = [self._draw(beginning, seed, window) for _, beginning in stages]
        panels, _ = self._source(f"seed {seed}: source", window, draws[-1:])
        with self.subject.drawn(Compose([]), seed) as call:
            before = [plans.drawings[0].ops for plans in call.plans]
        for number, ((step, _), draw) in enumerate(zip(stages, draws, strict=True), 1):
            seen = [
                [op for op in shot.history if not isinstance(op, _UNSEEN)] for shot in draw.shots
            ]
            is_idle = seen == before and not _callables(step)
            for panel in self._panels(draw, f"{number}. {_title(step)}", None):
                panels.append(panel._replace(detail="did nothing") if is_idle else panel)
            before = seen
        return panels

    def _draw(self, root: Transform, seed: int, window: Window) -> _Draw:
        may_move = not all(step.pixels_only for step in self.callables)
        with self.subject.drawn(root, seed) as call:
            trusted = _before_callables(call) if may_move else {}
            return _Draw(take_shots(call, window), trusted)

    def _panels(self, draw: _Draw, title: str, colour: Colour | None) -> list[Panel]:
        panels = panels_of(draw.shots, title, colour, self.has_known_range, self.notes)
        # A callable may have picked other frames.
        return [panel._replace(numbers=None) for panel in panels] if draw.trusted else panels

    def _source(
        self, title: str, window: Window, draws: Sequence[_Draw]
    ) -> tuple[list[Panel], list[Colour | None]]:
        """Its panels, and the colour of each draw that has an outline on them."""
        with self.subject.drawn(Compose([]), 0) as call:
            sources = [source_shot(call, index, window) for index in range(len(call.clips))]
        panels, outlined = self._panels(_Draw(sources, {}), title, None), set()
        for at, source in enumerate(sources) if self.outline else ():
            numbers = _outline(panels[at].strips[0], source, window, draws)
            outlined |= numbers
            if 0 in numbers and not draws[0].trusted:
                panels[at] = _in_step(panels[at], source, draws[0])
        return panels, [colour_of_draw(at) if at in outlined else None for at in range(len(draws))]


def _in_step(panel: Panel, source: Shot, draw: _Draw) -> Panel:
    """The source plays the draw's frames, so that the outline holds what the draw shows."""
    views = [frame_numbers(shot) or [] for shot in draw.shots if shot.path == source.path]
    numbers, places = max(views, key=len), {frame: at for at, frame in enumerate(source.frames)}
    if not numbers or not places.keys() >= set(numbers):
        return panel
    if numbers == sorted(numbers, reverse=True):  # beside a reversed source, it would not show
        numbers.reverse()
    return panel._replace(order=[places[number] for number in numbers], ticks=len(numbers))


def _outline(
    pictures: Sequence[Image.Image], source: Shot, window: Window, draws: Sequence[_Draw]
) -> set[int]:
    """Gives the numbers of the draws that see only a part of the source."""
    numbers, rims = [], []
    for number, draw in enumerate(draws):
        for shot in (shot for shot in draw.shots if shot.path == source.path):
            history = draw.trusted.get(shot.path, shot.history)
            frames = window.frames(spec_after(source.spec, history).num_frames, history)
            numbers.append(number)
            rims.append(outlines(source.spec, history, frames, source.frames))
    draw_outlines(pictures, rims, [colour_of_draw(number) for number in numbers])
    return {number for number, rim in zip(numbers, rims, strict=True) if any(rim)}


def _before_callables(call: Call) -> dict[Path, tuple[Op, ...]]:
    return {
        clip.path: tuple(plans.drawings[0].ops)
        for clip, plans in zip(call.sample.clips, call.plans, strict=True)
        if plans.drawings[0].graph_break
    }


def _callables(step: Transform) -> list[Lambda]:
    return [part for part in step._walk() if isinstance(part, Lambda)]


def _beginnings(step: Any) -> Iterator[tuple[Transform, Transform]]:
    """Each step, and the pipeline up to it. Steps keep their places, and so their draws."""
    step = adopt(step, "preview")
    if type(step) is not Compose:
        yield step, step
        return
    for index, part in enumerate(step.transforms):
        for last, beginning in _beginnings(part):
            yield last, Compose([*step.transforms[:index], beginning])


def _title(step: Transform) -> str:
    inner = [_title(adopt(part, "preview")) for part in step._parts()]
    return step_name(step) + (f"({inner[0]})" if len(inner) == 1 else "")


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
    """Show a clip beside several draws of a pipeline, to play in a notebook or to save.

    Each picture is labelled with its seed and its real frames x height x width. The number in its
    corner is the source frame. `Normalize` is undone, and every layout and dtype is shown as
    colours. The preview needs no optional package, and leaves torch's global generator as it was.

    **Targets** are drawn with their clip. To hide one, leave it out of the sample.

    - `Boxes` are rectangles with their ids. An id has one colour in every frame, draw and mask.
    - A `Mask` has a tint for each id. A mask with a plane for each object numbers the planes
      from 1. The value 0 and the mask's `fill` stay clear.
    - Visible `Keypoints` are dots. The first of each pair is blue, and the second is red.
    - `Flow` is a picture below the clip. Hue shows direction, and saturation shows speed, on a
      scale of that clip's own. Pixels that are not valid are grey.
    - A `Map` is a picture below the clip. It shows the first channel, from its least value to its
      greatest.
    - The class of a `Label` is written in the caption.

    **Views and batches.** Each view, and each clip of a sample, gets its own picture. What a patch
    mask hides is shaded violet. Only the first clip of a batch is shown. `MixUp` and `CutMix` need
    a batch, so pass them `[clip, other_clip]`.

    **Callables.** The preview cannot tell how a callable moves pixels or picks frames. Unless it is
    marked `pixels_only`, outlines show only the steps before it, and frame numbers are left out. If
    it gives floats outside 0 to 1, they are stretched to fit, and a note says so. A seed does not
    repeat randomness that the callable draws for itself.

    **Long videos.** Only the frames that are shown are decoded. A long source is shown by the
    frames that the first draw takes from it. Some steps need every frame that reaches them:
    callables, steps with `statistics="clip"`, mixing, noise, `PerFrame` and `Drift`. If that would
    be more than four times `max_frames`, the pipeline runs on the start of the video instead. It
    gets `max_frames` frames, or four times as many if it has a temporal step. A note names that
    slice, and the seeds apply to the slice. To look at another part, pass `ca.open(path)[900:]` or
    `ca.open(path).between(30, 35)`.

    Args:
        pipeline: A transform, a torchvision transform, a callable, or a list of these. Anything but
            a clipaug transform is put in a `Compose`, and the seeds are those of that `Compose`.
        clip: What you would pass to the pipeline: a clip, a batch, or a sample with targets. A path
            is opened with `ca.open`.
        n: The number of draws, from 1 to 64. A pipeline with nothing random gets one draw.
        seed: The seed of the first draw. The others count up from it, and
            `pipeline(clip, seed=11)` repeats the draw that is labelled "seed 11".
        steps: Whether to show the clip after each step of a `Compose`, nested ones included.
            Conversions are left out. A step that drew no change is labelled "did nothing".
        outline: Whether to mark on the source, in dashes, the part that each draw sees. If the
            first draw has an outline, the source plays that draw's frames in step with it, though
            never backwards.
        height: The height of each picture in pixels, from 32 to 2160.
        max_frames: The most frames to show of a clip, from 1 to 1024. A longer result is shown by
            its first frames.
        fps: Frames played per second, from 0.1 to 50, whatever the source's own rate. A clip that
            is shorter than the others loops.

    Returns:
        A `Preview`, which plays when it is the last value of a notebook's cell.

    Example:
        >>> shown = ca.preview(ca.RandomResizedCrop(112), "run.mp4", n=2, seed=10, max_frames=4)
        >>> shown.seeds
        [10, 11]
        >>> shown.save("preview.png")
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
    if subject.clips[0].ndim == 5:
        notes.append(f"The first of {len(subject.clips[0].sources)} clips is shown.")
    groups = painter.step_by_step(seeds) if steps else painter.side_by_side(seeds)
    return Preview(groups, seeds, notes, height, fps)
