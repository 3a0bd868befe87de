"""Laying panels out: side by side to play, or as strips of frames on a sheet."""

from __future__ import annotations

import statistics
import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from clipaug.tools.preview.panels import Panel
from clipaug.tools.preview.style import FAINT_INK, INK, PAPER, fitted, font, tag

# Panels that belong together, such as the views of one draw.
Group = Sequence[Panel]

_MARGIN, _GAP, _SEAM, _CAPTION, _NOTE_LINE = 14, 10, 4, 36, 17
_TALLEST = 16_000  # what WebP holds, less the notes
_LEAST_WIDTH = 112  # of a panel, for its caption
# In pictures' heights: a wide source and four square draws, and what one group may stretch that to.
_LINE_WIDTH, _LONGEST_LINE = 6.3, 8.5
_SHORTEST_LINE = 920  # pixels, which any notebook has room for


def animation(groups: Sequence[Group], notes: Sequence[str], height: int) -> list[Image.Image]:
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
    page = _blank(max(x + _width(panel) for panel, x, _ in placed), bottom - _GAP, notes)
    for panel, left, top in placed:
        _caption(page, panel, left, top, _width(panel))
    frames = [page.copy() for _ in range(max(panel.ticks for panel, _, _ in placed))]
    for tick, frame in enumerate(frames):
        for panel, left, top in placed:
            _paste(frame, panel, panel.playing(tick), left, top)
    return frames


def sheet(groups: Sequence[Group], notes: Sequence[str], columns: int) -> Image.Image:
    panels = [panel for group in groups for panel in group]
    column = statistics.median_low(panel.size[0] for panel in panels)
    rows = [_row(panel, columns, column) for panel in panels]
    width = max(max(row.length for row in rows) * (column + _SEAM) - _SEAM, 2 * _LEAST_WIDTH)
    bottom = _MARGIN + sum(_height(row) + _GAP for row in rows) - _GAP
    page, top = _blank(_MARGIN + width, bottom, notes), _MARGIN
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
    return sum(_width(own) + _GAP for own in panels) - _GAP


def _height(panel: Panel) -> int:
    return _CAPTION + len(panel.strips) * (panel.size[1] + _SEAM) - _SEAM


def _lines(groups: Sequence[Group], most: float) -> list[list[Panel]]:
    """As few lines as fit, and then as even as they can be."""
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


def _blank(right: int, bottom: int, notes: Sequence[str]) -> Image.Image:
    """With the notes at its foot. Its sides are even, as video needs."""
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
    title = fitted(panel.title, size, width - indent)
    draw.text((left + indent, top + 12 - size), title, INK, font(size))
    draw.text((left, top + 16), fitted(panel.detail, 12, width), FAINT_INK, font(12))


def _paste(page: Image.Image, panel: Panel, frame: int, left: int, top: int) -> None:
    (width, height), top = panel.size, top + _CAPTION
    for index, strip in enumerate(panel.strips):
        page.paste(strip[frame], (left, top + index * (height + _SEAM)))
    if panel.numbers:
        label = tag(str(panel.numbers[frame]), INK, PAPER)
        page.paste(label, (left + max(width - label.width, 0), top + max(height - label.height, 0)))
