"""Where a result lies in its source."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from PIL import Image

from clipaug.plan.frames import follow_frame
from clipaug.plan.ops import GEOMETRY, Op, specs_along
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.points import backwards
from clipaug.tools.preview.overlays import Pen
from clipaug.tools.preview.style import BLACK, WHITE, Colour

# Points (x, y) as shares of the source's sides. There are none if they would enclose all of it.
Rim = tuple[tuple[float, float], ...]

_DASH, _DASH_PERIOD = 9, 13
_CORNERS = (0, 0), (1, 0), (1, 1), (0, 1), (0, 0)
# Enough points for a warp to bend the sides, and for the source's edge to cut them.
_RIM = np.concatenate([np.linspace(a, b, 33) for a, b in pairwise(_CORNERS)])


def outlines(
    source: Spec, history: Sequence[Op], frames: Sequence[int], shown: Sequence[int]
) -> list[Rim]:
    """For each `shown` source frame, the rim of that of the result's `frames` which is nearest."""
    chains: dict[int, tuple[Op, ...]] = {}
    for frame in frames:
        number, chain = follow_frame(history, frame)
        chains.setdefault(number, tuple(op for op in chain if isinstance(op, GEOMETRY)))
    rims = {chain: _rim(with_length(source, 1), chain) for chain in set(chains.values())}
    return [rims[chains[min(chains, key=lambda own: abs(own - frame))]] for frame in shown]


def _rim(source: Spec, chain: Sequence[Op]) -> Rim:
    specs = specs_along(source, chain)
    x, y = torch.from_numpy(_RIM * specs[-1].size[::-1]).unbind(1)
    for op, spec in reversed(list(zip(chain, specs, strict=False))):
        x, y = backwards(op, spec, x, y)
        x, y = x.nan_to_num().clamp(0, spec.width), y.nan_to_num().clamp(0, spec.height)
    points = torch.stack([x / source.width, y / source.height], 1).numpy()
    is_on_edge = (np.minimum(points, 1 - points).min(1) < 1e-6).all()
    return () if is_on_edge else tuple(map(tuple, points.tolist()))


def draw_outlines(
    pictures: Sequence[Image.Image], rims: Sequence[Sequence[Rim]], colours: Sequence[Colour]
) -> None:
    """`rims` has one for each colour and picture. Dashes tell them from boxes."""
    layers: dict[tuple[Rim, ...], Image.Image] = {}
    for picture, own in zip(pictures, zip(*rims, strict=True), strict=False):
        if own not in layers:
            layers[own] = _dashed(own, colours, picture.size)
        picture.paste(layers[own], mask=layers[own])


def _dashed(rims: Sequence[Rim], colours: Sequence[Colour], size: tuple[int, int]) -> Image.Image:
    pen = Pen(size)
    drawn = [
        (np.multiply(rim, size).clip(1, np.subtract(size, 1.5)), colour)
        for rim, colour in zip(rims, colours, strict=True)
        if rim
    ]
    for points, colour in drawn:
        pen.line(points, BLACK if colour == WHITE else WHITE, 3, alpha=140)
    for number, (points, colour) in enumerate(drawn):
        along = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
        # Each starts further on, so that outlines which share an edge all show.
        starts = np.arange(3 * number % _DASH_PERIOD, along[-1], _DASH_PERIOD)
        places = starts[:, None] + np.linspace(0, _DASH, 4)
        for dash in np.stack([np.interp(places, along, axis) for axis in points.T], -1):
            pen.line(dash, colour, 2)
    return pen.finished()
