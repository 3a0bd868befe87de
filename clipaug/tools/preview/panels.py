"""Turning a preview's results into labelled panels, and laying those out on a page."""

from __future__ import annotations

import statistics
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from clipaug.plan.ops import Normalize, Op, PatchMask, follow_frame
from clipaug.plan.spec import full_level
from clipaug.targets.flow import Flow
from clipaug.targets.planes import Map
from clipaug.targets.rows import Label
from clipaug.tools.preview.overlays import (
    FAINT_INK,
    INK,
    PAPER,
    Colour,
    annotated,
    flow_pictures,
    font,
    map_pictures,
    shortened_text,
    tag_image,
    with_patches_hidden,
)
from clipaug.tools.preview.shots import Shot, frame_numbers

# Floats that reach above this are taken for 0..255. In a 0..1 clip, even noise stays well below it.
_LEAST_WHITE_OF_BYTES = 16
_OVERSHOOT = 0.1

_MARGIN, _GAP, _SEAM, _CAPTION, _NOTE_LINE = 14, 10, 4, 36, 17
_TALLEST = 16_000  # WebP's height limit, less room for the notes
_LEAST_WIDTH = 112  # of a panel, for its caption
# Line widths, in picture heights. The usual one fits a wide source and four square draws, and
# one wide group may stretch it to the longest.
_LINE_WIDTH, _LONGEST_LINE = 6.3, 8.5
_SHORTEST_LINE = 920  # pixels, which any notebook has room for

# Panels that belong together, such as the views of one draw.
Group = Sequence["Panel"]


def _as_rgb(shot: Shot, has_known_range: bool, notes: list[str]) -> np.ndarray:
    """(T, H, W, 3) uint8, with each `Normalize` undone."""
    pixels, channels = shot.pixels, shot.spec.channels
    if pixels.is_floating_point():
        values = _unnormalized(pixels.float(), shot.history)[..., :3].nan_to_num(0, 0, 0)
        pixels = _in_range(values, has_known_range, notes).mul(255).round_().clamp_(0, 255)
    elif pixels.dtype is not torch.uint8:
        pixels = (pixels.float() * (255 / full_level(pixels.dtype))).round_()
    if channels not in (1, 3):
        shown = "first is" if channels == 2 else "first three are"
        notes.append(f"Of {channels} channels, the {shown} shown.")
    rgb = pixels[..., :3] if channels >= 3 else pixels[..., :1].expand(-1, -1, -1, 3)
    return rgb.to(torch.uint8).contiguous().numpy()


def _unnormalized(values: torch.Tensor, history: tuple[Op, ...]) -> torch.Tensor:
    for op in reversed(follow_frame(history, 0)[1]):
        if type(op) is Normalize and {len(op.mean), len(op.std)} <= {1, values.shape[-1]}:
            values = torch.addcmul(torch.tensor(op.mean), values, torch.tensor(op.std))
    return values


def _in_range(values: torch.Tensor, has_known_range: bool, notes: list[str]) -> torch.Tensor:
    """Bring floats to 0..1 for display, and add a note if that takes a guess."""
    sample = values.flatten()[:: values.numel() // 10_000 | 1]
    low, high = sample.quantile(torch.tensor([0.005, 0.995])).tolist()
    if _LEAST_WHITE_OF_BYTES < high < 255 * (1 + _OVERSHOOT) and low > -255 * _OVERSHOOT:
        notes.append("Floats that run from 0 to 255, not to 1, are shown on that scale.")
        return values / 255
    if (has_known_range and high < 255) or (low > -_OVERSHOOT and high < 1 + _OVERSHOOT):
        return values
    notes.append("Floats outside 0 to 1 that no Normalize explains are stretched to fit.")
    return values.sub(low).div(max(high - low, 1e-12))


class Panel(NamedTuple):
    """A captioned clip on the page: the source, or one view of a draw."""

    title: str
    detail: str
    colour: Colour | None  # the colour of its outline on the source
    # A strip has a picture for every frame. The clip comes first, then its flow and maps.
    strips: list[list[Image.Image]]
    numbers: list[int] | None  # the source frame of each picture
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
    """Make a panel for each view of a draw, or one for each patch mask if a view has several."""
    panels, has_names = [], len({shot.path for shot in shots}) > 1
    for shot in shots:
        views = [other for other in shots if other.path == shot.path]
        masks = [op for op in shot.history if type(op) is PatchMask]
        rgb = _as_rgb(shot, has_known_range, notes)
        ticks = max(len(other.frames) for other in views)
        for number, mask in enumerate(masks or [None], 1):
            view = next(at for at, other in enumerate(views, 1) if other is shot)
            names = [
                title,
                *[".".join(str(key) for key in shot.path if key is not ...)] * has_names,
            ]
            names += [f"view {view}"] * (len(views) > 1) + [f"mask {number}"] * (len(masks) > 1)
            pictures = []
            for at, (pixels, frame) in enumerate(zip(rgb, shot.frames, strict=True)):
                if mask:
                    pixels = with_patches_hidden(pixels, mask, frame / shot.spec.num_frames)
                pictures.append(annotated(pixels, shot.targets, at))
            strips, numbers = [pictures, *_field_strips(shot)], frame_numbers(shot)
            numbers = numbers if shot.source.num_frames > 1 else None
            panels.append(Panel(", ".join(names), _detail(shot), colour, strips, numbers, ticks))
        if len(shot.frames) < shot.spec.num_frames and shot.history:
            notes.append(f"Of longer clips, max_frames={len(shot.frames)} are shown.")
    return panels


def _field_strips(shot: Shot) -> list[list[Image.Image]]:
    count = len(shot.frames)
    strips = [flow_pictures(target, count) for target in shot.targets if isinstance(target, Flow)]
    strips += [map_pictures(target, count) for target in shot.targets if isinstance(target, Map)]
    return [strip for strip in strips if strip]


def _detail(shot: Shot) -> str:
    spec = shot.spec
    classes = [
        target.data for target in shot.targets if isinstance(target, Label) and not target._shape
    ]
    shape = f"{spec.num_frames} x {spec.height} x {spec.width}"
    return ", ".join([shape, *(f"class {name}" for name in classes)])


def render_animation(
    groups: Sequence[Group], notes: Sequence[str], height: int
) -> list[Image.Image]:
    placed, bottom = [], _MARGIN
    widest = min(max(map(_line_width, groups)), _LONGEST_LINE * height)
    for line in _lines(groups, max(_LINE_WIDTH * height, widest, _SHORTEST_LINE)):
        left = _MARGIN
        for panel in line:
            placed.append((panel, left, bottom))
            left += _width(panel) + _GAP
        bottom += max(map(_height, line)) + _GAP
    if bottom > _TALLEST:
        raise ValueError(f"preview: it would be {bottom:,} pixels tall. Lower n or height.")
    page = _blank_page(max(x + _width(panel) for panel, x, _ in placed), bottom - _GAP, notes)
    for panel, left, top in placed:
        _caption(page, panel, left, top, _width(panel))
    frames = [page.copy() for _ in range(max(panel.ticks for panel, _, _ in placed))]
    for tick, frame in enumerate(frames):
        for panel, left, top in placed:
            _paste(frame, panel, panel.playing(tick), left, top)
    return frames


def render_sheet(groups: Sequence[Group], notes: Sequence[str], columns: int) -> Image.Image:
    panels = [panel for group in groups for panel in group]
    column = statistics.median_low(panel.size[0] for panel in panels)
    rows = [_row(panel, columns, column) for panel in panels]
    width = max(max(row.length for row in rows) * (column + _SEAM) - _SEAM, 2 * _LEAST_WIDTH)
    bottom = _MARGIN + sum(_height(row) + _GAP for row in rows) - _GAP
    page, top = _blank_page(_MARGIN + width, bottom, notes), _MARGIN
    for row in rows:
        _caption(page, row, _MARGIN, top, width)
        for frame in range(row.length):
            _paste(page, row, frame, _MARGIN + frame * (column + _SEAM), top)
        top += _height(row) + _GAP
    return page


def _row(panel: Panel, count: int, width: int) -> Panel:
    """Evenly spaced frames, shrunk to `width` so that the rows' columns line up."""
    frames = np.linspace(0, panel.length - 1, min(count, panel.length)).round().astype(int)
    scale = min(width / panel.size[0], 1)
    size = round(panel.size[0] * scale), max(round(panel.size[1] * scale), 1)
    return panel._replace(
        strips=[[strip[at].resize(size) for at in frames] for strip in panel.strips],
        numbers=panel.numbers and [panel.numbers[at] for at in frames],
    )


def _width(panel: Panel) -> int:
    return max(panel.size[0], _LEAST_WIDTH)


def _line_width(panels: Group) -> int:
    return sum(_width(panel) + _GAP for panel in panels) - _GAP


def _height(panel: Panel) -> int:
    return _CAPTION + len(panel.strips) * (panel.size[1] + _SEAM) - _SEAM


def _lines(groups: Sequence[Group], most: float) -> list[list[Panel]]:
    """Wrap panels into as few lines as fit `most` pixels, and then even out their widths."""
    lines = _wrapped(groups, most)
    least = max((width for width in map(_line_width, groups) if width <= most), default=most)
    while most - 20 >= least and len(narrower := _wrapped(groups, most - 20)) == len(lines):
        lines, most = narrower, most - 20
    return lines


def _wrapped(groups: Sequence[Group], most: float) -> list[list[Panel]]:
    lines: list[list[Panel]] = [[]]
    for group in groups:
        stays_whole = _line_width(group) <= most
        for index, panel in enumerate(group):
            coming = group[index:] if stays_whole else [panel]
            if lines[-1] and _line_width([*lines[-1], *coming]) > most:
                lines.append([])
            lines[-1].append(panel)
    return lines


def _blank_page(right: int, bottom: int, notes: Sequence[str]) -> Image.Image:
    """An empty page with the notes at its foot. Its sides are even, as video codecs need."""
    lines = [line for note in notes for line in textwrap.wrap(note, (right - _MARGIN) // 6)]
    height = bottom + bool(lines) * _GAP + len(lines) * _NOTE_LINE
    page = Image.new("RGB", ((right + _MARGIN) // 2 * 2, (height + _MARGIN) // 2 * 2), PAPER)
    for index, line in enumerate(lines):
        top = bottom + _GAP + index * _NOTE_LINE
        ImageDraw.Draw(page).text((_MARGIN, top), line, FAINT_INK, font(12))
    return page


def _caption(page: Image.Image, panel: Panel, left: int, top: int, width: int) -> None:
    draw, indent = ImageDraw.Draw(page), 14 if panel.colour else 0
    if panel.colour:
        draw.rectangle((left, top + 3, left + 8, top + 11), panel.colour)
    size = 14 if font(14).getlength(panel.title) <= width - indent else 12
    title = shortened_text(panel.title, size, width - indent)
    draw.text((left + indent, top + 12 - size), title, INK, font(size))
    draw.text((left, top + 16), shortened_text(panel.detail, 12, width), FAINT_INK, font(12))


def _paste(page: Image.Image, panel: Panel, frame: int, left: int, top: int) -> None:
    (width, height), top = panel.size, top + _CAPTION
    for index, strip in enumerate(panel.strips):
        page.paste(strip[frame], (left, top + index * (height + _SEAM)))
    if panel.numbers:
        label = tag_image(str(panel.numbers[frame]), INK, PAPER)
        page.paste(label, (left + max(width - label.width, 0), top + max(height - label.height, 0)))
