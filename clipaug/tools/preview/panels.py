"""A shot as a labelled panel."""

from __future__ import annotations

from typing import NamedTuple

from PIL import Image

from clipaug.plan.ops import PatchMask
from clipaug.targets.flow import Flow
from clipaug.targets.planes import Map
from clipaug.targets.rows import Label
from clipaug.tools.preview.fields import flow_pictures, map_pictures
from clipaug.tools.preview.levels import as_rgb
from clipaug.tools.preview.overlays import annotated, with_patches_hidden
from clipaug.tools.preview.running import Shot, frame_numbers
from clipaug.tools.preview.style import Colour


class Panel(NamedTuple):
    title: str
    detail: str
    colour: Colour | None  # that of its outline on the source
    # Each has a picture for every frame: first the clip, then its flow and maps.
    strips: list[list[Image.Image]]
    numbers: list[int] | None  # of the source frames
    # How many ticks of the animation it lasts. The views of a draw keep in step.
    ticks: int
    order: list[int] | None = None  # the picture for each tick, unless all play evenly

    def playing(self, tick: int) -> int:
        tick %= self.ticks
        return self.order[tick] if self.order else tick * self.length // self.ticks

    @property
    def length(self) -> int:
        return len(self.strips[0])

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) of each picture."""
        return self.strips[0][0].size


def panels_of(
    shots: list[Shot], title: str, colour: Colour | None, has_known_range: bool, notes: list[str]
) -> list[Panel]:
    """One for each view of a draw, and for each of its patch masks."""
    panels, has_names = [], len({shot.path for shot in shots}) > 1
    for shot in shots:
        views = [own for own in shots if own.path == shot.path]
        masks = [op for op in shot.history if type(op) is PatchMask]
        rgb = as_rgb(shot, has_known_range, notes)
        ticks = max(len(own.frames) for own in views)
        for number, mask in enumerate(masks or [None], 1):
            view = next(at for at, own in enumerate(views, 1) if own is shot)
            names = [title, *[".".join(map(str, shot.path))] * has_names]
            names += [f"view {view}"] * (len(views) > 1) + [f"mask {number}"] * (len(masks) > 1)
            pictures = []
            for at, (pixels, frame) in enumerate(zip(rgb, shot.frames, strict=True)):
                if mask:
                    pixels = with_patches_hidden(pixels, mask, frame / shot.spec.num_frames)
                pictures.append(annotated(pixels, shot.targets, at))
            strips, numbers = [pictures, *_fields(shot)], frame_numbers(shot)
            numbers = numbers if shot.source.num_frames > 1 else None
            panels.append(Panel(", ".join(names), _detail(shot), colour, strips, numbers, ticks))
        if len(shot.frames) < shot.spec.num_frames and shot.history:
            notes.append(f"Of longer clips, max_frames={len(shot.frames)} are shown.")
    return panels


def _fields(shot: Shot) -> list[list[Image.Image]]:
    count = len(shot.frames)
    strips = [flow_pictures(own, count) for own in shot.targets if isinstance(own, Flow)]
    strips += [map_pictures(own, count) for own in shot.targets if isinstance(own, Map)]
    return [strip for strip in strips if strip]


def _detail(shot: Shot) -> str:
    spec = shot.spec
    classes = [own.data for own in shot.targets if isinstance(own, Label) and not own._shape]
    shape = f"{spec.num_frames} x {spec.height} x {spec.width}"
    return ", ".join([shape, *(f"class {own}" for own in classes)])
