"""Painting masks, boxes and keypoints over a frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw

from clipaug.plan.ops import PatchMask
from clipaug.targets.base import Target
from clipaug.targets.box_motion import scaled, to_corners
from clipaug.targets.boxes import Boxes
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Mask
from clipaug.tools.preview.style import BLACK, WHITE, Colour, colour_of, tag

_MASK_OPACITY, _PATCH_OPACITY = 0.4, 0.72
_PATCH = (70, 30, 170)  # a grey would vanish on footage that is as dark as itself
_LEFT, _RIGHT = (40, 130, 255), (255, 70, 50)


class Pen:
    """Smooth lines, which Pillow has not: they are drawn large, and shrunk onto the picture."""

    _ZOOM = 2

    def __init__(self, size: tuple[int, int]) -> None:
        self._layer = Image.new("RGBa", (size[0] * self._ZOOM, size[1] * self._ZOOM))
        self._draw = ImageDraw.Draw(self._layer)

    def line(self, points: np.ndarray, colour: Colour, width: float, alpha: int = 255) -> None:
        flat = (points * self._ZOOM).ravel().tolist()
        self._draw.line(flat, (*colour, alpha), round(width * self._ZOOM))

    def box(self, corners: Sequence[float], colour: Colour) -> None:
        self._draw.rectangle([own * self._ZOOM for own in corners], None, (*colour, 255), 3)

    def dot(self, x: float, y: float, colour: Colour) -> None:
        rim = BLACK if colour == WHITE else WHITE
        self._draw.circle((x * self._ZOOM, y * self._ZOOM), 5, (*colour, 255), (*rim, 255), 1)

    def finished(self) -> Image.Image:
        return self._layer.reduce(self._ZOOM).convert("RGBA")


def _on_frame(tensor: torch.Tensor, frame: int) -> torch.Tensor:
    """A target with no time axis has one entry for all frames."""
    return tensor[min(frame, len(tensor) - 1)]


def annotated(pixels: np.ndarray, targets: Sequence[Target], frame: int) -> Image.Image:
    for target in targets:
        if isinstance(target, Mask):
            pixels = _with_mask(pixels, _on_frame(target.data, frame), target.fill)
    image = Image.fromarray(pixels)
    if shapes := [target for target in targets if isinstance(target, Boxes | Keypoints)]:
        pen, tags = Pen(image.size), []
        for shape in shapes:
            if isinstance(shape, Boxes):
                tags += _draw_boxes(pen, shape, frame, image.size)
            else:
                _draw_points(pen, shape, frame)
        layer = pen.finished()
        image.paste(layer, mask=layer)
        for label, x, y in tags:
            image.paste(label, (min(x, image.width - label.width), max(y - label.height + 1, 0)))
    return image


def _with_mask(pixels: np.ndarray, mask: torch.Tensor, fill: float) -> np.ndarray:
    if mask.ndim == 3:  # a plane for each object, which counts from 1
        planes = (mask.float() > 0.5) & (mask.float() != fill)
        ids = np.zeros(mask.shape[1:], np.int64)
        for number, plane in enumerate(planes.numpy(), 1):
            ids[plane] = number
    else:
        ids = (
            (mask.float().nan_to_num().round() if mask.is_floating_point() else mask).long().numpy()
        )
    around = np.pad(ids, 1, "edge")
    is_inner = ids == around[:-2, 1:-1]
    for neighbour in (around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]):
        is_inner &= ids == neighbour
    covered = (ids != 0) & (ids != fill)
    present, places = np.unique(ids[covered], return_inverse=True)
    colours = np.array([colour_of(own) for own in present.tolist()]).reshape(-1, 3)[places]
    opacity = np.where(is_inner[covered], _MASK_OPACITY, 0.9)[:, None]
    painted = pixels.copy()
    painted[covered] = pixels[covered] * (1 - opacity) + colours * opacity
    return painted


def _draw_boxes(
    pen: Pen, boxes: Boxes, frame: int, size: tuple[int, int]
) -> list[tuple[Image.Image, int, int]]:
    """Gives the tags of their ids, and where those go."""
    corners = to_corners(_on_frame(boxes.data, frame), boxes.format)
    corners = scaled(corners, *size) if boxes.normalized else corners
    corners = corners.clamp(torch.tensor(0), torch.tensor(size * 2) - 0.5)
    ids, tags = boxes.fields.get("ids"), []
    for index in _on_frame(boxes.valid, frame).nonzero().flatten().tolist():
        track = index + 1 if ids is None else int(_on_frame(ids, frame)[index])
        colour = colour_of(track if boxes._has_tracks else 0)
        left, top, *_ = own = corners[index].tolist()
        pen.box(own, colour)
        if ids is not None:
            tags.append((tag(str(track), BLACK, colour), round(left), round(top)))
    return tags


def _draw_points(pen: Pen, points: Keypoints, frame: int) -> None:
    sides = {
        index: side
        for pair in points.pairs
        for index, side in zip(pair, (_LEFT, _RIGHT), strict=True)
    }
    data, visible = _on_frame(points.data, frame), _on_frame(points.visible, frame) != 0
    for place, (x, y) in zip(visible.nonzero().tolist(), data[visible].tolist(), strict=True):
        pen.dot(x, y, sides.get(place[-1], WHITE))


def with_patches_hidden(pixels: np.ndarray, mask: PatchMask, time: float) -> np.ndarray:
    """`time` runs from 0 up to 1."""
    hidden = np.frombuffer(mask.hidden, np.uint8).reshape(mask.shape)[int(time * mask.shape[0])]
    image = Image.fromarray(pixels)
    shade = Image.fromarray(hidden * np.uint8(255 * _PATCH_OPACITY))
    image.paste(_PATCH, mask=shade.resize(image.size, Image.Resampling.NEAREST))
    return np.asarray(image)
