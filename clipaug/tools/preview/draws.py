"""`clipaug.preview`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from clipaug.engine.drawn import Drawn
from clipaug.plan.ops import Op, spec_after
from clipaug.tools.preview.outlines import outlines
from clipaug.tools.preview.overlays import Outline, draw_outlines
from clipaug.tools.preview.panels import Panel, panels_of
from clipaug.tools.preview.result import Preview
from clipaug.tools.preview.running import Shot, Window, shots, source_shot
from clipaug.tools.preview.style import Colour, colour_of
from clipaug.tools.preview.subject import Subject
from clipaug.transforms.adopting import adopt
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.callables import Lambda
from clipaug.transforms.containers import Compose
from clipaug.transforms.conversion import _Conversion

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
    n, seed = check.integer("n", n, 1, _MOST_DRAWS), check.integer("seed", seed, -(2**63), 2**64)
    steps, outline = check.flag("steps", steps), check.flag("outline", outline)
    height, fps = check.integer("height", height, 32, 2160), check.number("fps", fps, 0.1, 50)
    window = Window(height, check.integer("max_frames", max_frames, 1, _MOST_FRAMES))
    notes: list[str] = []
    transform, seeds = _as_transform(pipeline, notes), range(seed, seed + n)
    subject = Subject(transform, clip, window, seeds)
    if (n + 1) * min(subject.length, window.max_frames) * 2 * height**2 > _MOST_PIXELS:
        raise ValueError("preview: that is too large to show. Lower n, height or max_frames.")
    painter = _Painter(subject, transform, outline, notes)
    if n > 1 and not subject.pipeline.is_random and not painter.callables:
        seeds = seeds[:1]
        notes.append("Nothing in this pipeline is random, so one draw is shown.")
    if subject.cut:
        notes.append(
            f"This pipeline needs most of the clip's {subject.length:,} frames, so it was run on "
            f"clip[:{subject.cut}]."
        )
    if subject.clips[0].rank == 5:
        notes.append(f"The first of {len(subject.clips[0].sources)} clips is shown.")
    groups = painter.step_by_step(seeds) if steps else painter.side_by_side(seeds)
    return Preview(groups, seeds, notes, height, fps)


def _as_transform(pipeline: Any, notes: list[str]) -> Transform:
    if type(pipeline) is list and all(map(callable, pipeline)):
        notes.append("The seeds are those of ca.Compose(pipeline).")
        return Compose(pipeline)
    if not callable(pipeline):
        raise TypeError(f"preview(pipeline, clip): got a {type(pipeline).__name__} first.")
    if (transform := adopt(pipeline, "preview")) is pipeline:
        return transform
    notes.append("The seeds are those of ca.Compose([pipeline]).")
    return Compose([transform])


def _beginnings(step: Any) -> Iterator[tuple[Transform, Transform]]:
    """Each step, and the pipeline up to it. Steps keep their places, and so their draws."""
    step = adopt(step, "preview")
    if type(step) is not Compose:
        yield step, step
        return
    for index, part in enumerate(step.transforms):
        for last, beginning in _beginnings(part):
            yield last, Compose([*step.transforms[:index], beginning])


def _name(step: Transform) -> str:
    if isinstance(step, Lambda):
        return str(getattr(step.lambd, "__name__", type(step.lambd).__name__))
    inner = step._parts()
    return type(step).__name__ + (
        f"({_name(adopt(inner[0], 'preview'))})" if len(inner) == 1 else ""
    )


class _Painter:
    def __init__(self, subject: Subject, root: Transform, outline: bool, notes: list[str]) -> None:
        self.subject, self.root, self.outline, self.notes = subject, root, outline, notes
        self.callables = [step for step in root._walk() if isinstance(step, Lambda)]
        floats = any(clips.specs[0].dtype.is_floating_point for clips in subject.clips)
        self.has_known_range = not (floats or self.callables)

    def side_by_side(self, seeds: range) -> list[list[Panel]]:
        window = self._window(seeds[0])
        draws = [self._draw(self.root, seed, self.subject.window) for seed in seeds]
        source, colours = self._source(window, draws)
        panels = [
            self._panels(own, f"seed {seed}", colour)
            for seed, (own, _), colour in zip(seeds, draws, colours, strict=True)
        ]
        return [source, *panels]

    def step_by_step(self, seeds: range) -> list[list[Panel]]:
        stages = [own for own in _beginnings(self.root) if not isinstance(own[0], _Conversion)]
        groups = []
        for seed in seeds:
            window = self._window(seed)
            draws = [self._draw(beginning, seed, window) for _, beginning in stages]
            source, _ = self._source(window, draws[-1:], f"seed {seed}: source")
            before: Any = [()]
            for number, ((step, _), (own, _)) in enumerate(zip(stages, draws, strict=True), 1):
                panels = self._panels(own, f"{number}. {_name(step)}", None)
                histories = [shot.history for shot in own]
                calls = any(isinstance(part, Lambda) for part in step._walk())
                if histories == before and not calls:
                    panels = [panel._replace(detail="did nothing") for panel in panels]
                source, before = source + panels, histories
            groups.append(source)
        return groups

    def _window(self, seed: int) -> Window:
        window = self.subject.window_on_source(seed)
        self.subject.hold(window)
        return window

    def _draw(self, root: Transform, seed: int, window: Window) -> tuple[list[Shot], list[Any]]:
        """Its shots, and for each the ops that are known to say where it lies in the source."""
        with self.subject.drawn(root, seed) as drawn:
            known = (
                _before_callables(drawn)
                if any(not own.pixels_only for own in self.callables)
                else {}
            )
            own = shots(drawn, window)
        return own, [known.get(shot.path, shot.history) for shot in own]

    def _panels(self, own: list[Shot], title: str, colour: Colour | None) -> list[Panel]:
        return panels_of(own, title, colour, self.has_known_range, self.notes)

    def _source(
        self, window: Window, draws: Sequence[tuple[list[Shot], list[Any]]], title: str = "source"
    ) -> tuple[list[Panel], list[Colour | None]]:
        """Its panels, and the colour of each draw that has an outline on them."""
        with self.subject.drawn(Compose([]), 0) as drawn:
            sources = [source_shot(drawn, index, window) for index in range(len(drawn.clips))]
        panels = self._panels(sources, title, None)
        colours: list[Colour | None] = [None] * len(draws)
        for source, panel in zip(sources, panels, strict=True) if self.outline else ():
            on_frames: list[list[Outline]] = [[] for _ in source.frames]
            for number, (own, histories) in enumerate(draws):
                for shot, history in zip(own, histories, strict=True):
                    if shot.path != source.path:
                        continue
                    frames = window.frames(spec_after(source.spec, history).num_frames, history)
                    rims = outlines(source.spec, history, frames, source.frames)
                    for found, rim in zip(on_frames, rims, strict=True):
                        if rim is not None:
                            colours[number] = colour_of(number)
                            found.append((rim, colour_of(number)))
            for picture, found in zip(panel.strips[0], on_frames, strict=True):
                if found:
                    draw_outlines(picture, found)
        return panels, colours


def _before_callables(drawn: Drawn) -> dict[Any, tuple[Op, ...]]:
    return {
        clip.path: tuple(drawings[0].ops)
        for clip, drawings in zip(drawn.unpacked.clips, drawn.drawings, strict=True)
        if drawings[0].barrier
    }
