"""Laying panels out: side by side to play, or as strips of frames on a sheet."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from clipaug.tools.preview.panels import Panel
from clipaug.tools.preview.style import FAINT_INK, INK, PAPER, fitted, font, tag

# Panels that belong together, such as the views of one draw.
Group = Sequence[Panel]

_MARGIN, _GAP, _SEAM, _CAPTION, _NOTE_LINE = 12, 10, 4, 36, 17
_LEAST_WIDTH = 112  # of a panel, for its caption
# In pictures' heights: a wide source and four square draws, and what one group may stretch that to.
_LINE_WIDTH, _LONGEST_LINE = 6.3, 8.5


def animation(groups: Sequence[Group], notes: Sequence[str], height: int) -> list[Image.Image]:
    placed, bottom = [], _MARGIN
    widest = min(max(map(_line_width, groups)), _LONGEST_LINE * height)
    for line in _lines(groups, max(_LINE_WIDTH * height, widest, 5 * (_LEAST_WIDTH + _GAP))):
        left = _MARGIN
        for panel in line:
            placed.append((panel, left, bottom))
            left += _width(panel) + _GAP
        bottom += max(map(_height, line)) + _GAP
    page = _blank(max(x + _width(panel) for panel, x, _ in placed), bottom - _GAP, notes)
    for panel, left, top in placed:
        _caption(page, panel, left, top, _width(panel))
    frames = [page.copy() for _ in range(max(panel.ticks for panel, _, _ in placed))]
    for tick, frame in enumerate(frames):
        for panel, left, top in placed:
            _paste(frame, panel, tick % panel.ticks * panel.length // panel.ticks, left, top)
    return frames


def sheet(groups: Sequence[Group], notes: Sequence[str], columns: int) -> Image.Image:
    panels = [panel for group in groups for panel in group]
    width = max(min(columns, own.length) * (own.size[0] + _SEAM) - _SEAM for own in panels)
    width = max(width, 2 * _LEAST_WIDTH)
    page = _blank(
        _MARGIN + width, _MARGIN + sum(_height(own) + _GAP for own in panels) - _GAP, notes
    )
    top = _MARGIN
    for panel in panels:
        _caption(page, panel, _MARGIN, top, width)
        frames = np.linspace(0, panel.length - 1, min(columns, panel.length)).round()
        for column, frame in enumerate(frames):
            _paste(page, panel, int(frame), _MARGIN + column * (panel.size[0] + _SEAM), top)
        top += _height(panel) + _GAP
    return page


def _width(panel: Panel) -> int:
    return max(panel.size[0], _LEAST_WIDTH)


def _line_width(panels: Group) -> int:
    return sum(_width(own) + _GAP for own in panels) - _GAP


def _height(panel: Panel) -> int:
    return _CAPTION + len(panel.strips) * (panel.size[1] + _SEAM) - _SEAM


def _lines(groups: Sequence[Group], most: float) -> list[list[Panel]]:
    """As few lines as fit, and then as even as they can be."""
    lines = _wrapped(groups, most)
    while most > _LEAST_WIDTH and len(narrower := _wrapped(groups, most - 20)) == len(lines):
        if max(map(_line_width, groups)) > most - 20:  # which would part a group
            break
        lines, most = narrower, most - 20
    return lines


def _wrapped(groups: Sequence[Group], most: float) -> list[list[Panel]]:
    lines: list[list[Panel]] = [[]]
    for group in groups:
        for index, panel in enumerate(group):
            if lines[-1] and _line_width([*lines[-1], *([panel] if index else group)]) > most:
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
