"""Painting targets, and the outline of what a draw sees, over frames."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from clipaug.plan.ops import Op, PatchMask, follow_frame, specs_along
from clipaug.plan.plan import spatial_ops
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.base import Target
from clipaug.targets.boxes import Boxes, scaled, to_corners
from clipaug.targets.flow import Flow
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Map, Mask
from clipaug.targets.points import backwards

Colour = tuple[int, int, int]

PAPER, INK, FAINT_INK = (22, 25, 31), (236, 239, 244), (150, 158, 172)
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_LONGEST_TEXT = 120
# Objects' colours, light enough for black text. With eleven, ids ten apart differ too.
_PALETTE = (
    (255, 214, 64), (255, 110, 199), (64, 224, 255), (140, 240, 100), (255, 150, 60),
    (185, 150, 255), (255, 115, 105), (60, 235, 190), (120, 170, 255), (225, 240, 140),
    (255, 195, 190),
)  # fmt: skip
# Draws' colours: white, then darker than any object's, so that the two are not confused.
_DRAW_PALETTE = (
    _WHITE, (255, 40, 40), (40, 90, 255), (0, 170, 60), (175, 40, 240), (215, 115, 0),
    (0, 150, 165), (205, 0, 120), (150, 150, 0), (140, 140, 140),
)  # fmt: skip

_MASK_OPACITY, _PATCH_OPACITY = 0.4, 0.72
_PATCH = (70, 30, 170)  # a grey would vanish on footage that is as dark as itself
_LEFT, _RIGHT = (40, 130, 255), (255, 70, 50)

_ARROW_SPACING = 22
_UNKNOWN = (120, 124, 132)  # the colour of invalid flow

# The outline of the region that a draw shows, as points (x, y) in shares of the source's sides.
# It is empty if the draw shows the whole source.
_Rim = tuple[tuple[float, float], ...]

_DASH, _DASH_PERIOD = 9, 13
_CORNERS = (0, 0), (1, 0), (1, 1), (0, 1), (0, 0)
# Enough points for a warp to bend the sides, and for the source's edge to cut them.
_RIM = np.concatenate([np.linspace(a, b, 33) for a, b in pairwise(_CORNERS)])


def colour_of(number: int) -> Colour:
    """The colour of an object's id, which is the same on every frame and in every draw."""
    return _PALETTE[number % len(_PALETTE)]


def colour_of_draw(number: int) -> Colour:
    return _DRAW_PALETTE[number % len(_DRAW_PALETTE)]


@lru_cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def shortened_text(text: str, size: int, width: float) -> str:
    """Put `text` on one line, and cut it to `width` pixels."""
    text = " ".join(text[:_LONGEST_TEXT].split())
    if font(size).getlength(text) <= width:
        return text
    while text and font(size).getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."


@lru_cache(maxsize=512)
def tag_image(text: str, ink: Colour, paper: Colour) -> Image.Image:
    """A small label to paste on a picture."""
    image = Image.new("RGB", (round(font(11).getlength(text)) + 7, 14), paper)
    ImageDraw.Draw(image).text((3, 0), text, ink, font(11))
    return image


class _Pen:
    """Draws antialiased lines, which Pillow lacks, by drawing large and then shrinking."""

    _ZOOM = 2

    def __init__(self, size: tuple[int, int]) -> None:
        self._layer = Image.new("RGBa", (size[0] * self._ZOOM, size[1] * self._ZOOM))
        self._draw = ImageDraw.Draw(self._layer)

    def line(self, points: np.ndarray, colour: Colour, width: float, alpha: int = 255) -> None:
        flat = (points * self._ZOOM).ravel().tolist()
        self._draw.line(flat, (*colour, alpha), round(width * self._ZOOM))

    def box(self, corners: Sequence[float], colour: Colour) -> None:
        self._draw.rectangle([value * self._ZOOM for value in corners], None, (*colour, 255), 3)

    def dot(self, x: float, y: float, colour: Colour) -> None:
        rim = _BLACK if colour == _WHITE else _WHITE
        self._draw.circle((x * self._ZOOM, y * self._ZOOM), 5, (*colour, 255), (*rim, 255), 1)

    def finished(self) -> Image.Image:
        return self._layer.reduce(self._ZOOM).convert("RGBA")


def _on_frame(tensor: torch.Tensor, frame: int) -> torch.Tensor:
    """A target with no time axis has one entry for all frames."""
    return tensor[min(frame, len(tensor) - 1)]


def annotated(pixels: np.ndarray, targets: Sequence[Target], frame: int) -> Image.Image:
    """Paint the masks, boxes and keypoints of one frame over its pixels."""
    for target in targets:
        if isinstance(target, Mask):
            pixels = _with_mask(pixels, _on_frame(target.data, frame), target.fill)
    image = Image.fromarray(pixels)
    if shapes := [target for target in targets if isinstance(target, Boxes | Keypoints)]:
        pen, tags = _Pen(image.size), []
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
    if mask.ndim == 3:  # a plane for each object; number them from 1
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
    present, inverse = np.unique(ids[covered], return_inverse=True)
    colours = np.array([colour_of(object_id) for object_id in present.tolist()]).reshape(-1, 3)[
        inverse
    ]
    opacity = np.where(is_inner[covered], _MASK_OPACITY, 0.9)[:, None]
    painted = pixels.copy()
    painted[covered] = pixels[covered] * (1 - opacity) + colours * opacity
    return painted


def _draw_boxes(
    pen: _Pen, boxes: Boxes, frame: int, size: tuple[int, int]
) -> list[tuple[Image.Image, int, int]]:
    """Draw one frame's boxes. Return each id's tag and its position, to paste on top."""
    corners = to_corners(_on_frame(boxes.data, frame), boxes.format)
    corners = scaled(corners, *size) if boxes.normalized else corners
    corners = corners.clamp(torch.tensor(0), torch.tensor(size * 2) - 0.5)
    ids, tags = boxes.fields.get("ids"), []
    for index in _on_frame(boxes.valid, frame).nonzero().flatten().tolist():
        track = index + 1 if ids is None else int(_on_frame(ids, frame)[index])
        colour = colour_of(track if boxes._has_tracks else 0)
        left, top, *_ = box = corners[index].tolist()
        pen.box(box, colour)
        if ids is not None:
            tags.append((tag_image(str(track), _BLACK, colour), round(left), round(top)))
    return tags


def _draw_points(pen: _Pen, points: Keypoints, frame: int) -> None:
    sides = {
        index: side
        for pair in points.pairs
        for index, side in zip(pair, (_LEFT, _RIGHT), strict=True)
    }
    data, visible = _on_frame(points.data, frame), _on_frame(points.visible, frame) != 0
    for position, (x, y) in zip(visible.nonzero().tolist(), data[visible].tolist(), strict=True):
        pen.dot(x, y, sides.get(position[-1], _WHITE))


def with_patches_hidden(pixels: np.ndarray, mask: PatchMask, time: float) -> np.ndarray:
    """Shade the hidden patches. `time` is the frame's position in the clip, in [0, 1)."""
    hidden = np.frombuffer(mask.hidden, np.uint8).reshape(mask.shape)[int(time * mask.shape[0])]
    image = Image.fromarray(pixels)
    shade = Image.fromarray(hidden * np.uint8(255 * _PATCH_OPACITY))
    image.paste(_PATCH, mask=shade.resize(image.size, Image.Resampling.NEAREST))
    return np.asarray(image)


def flow_pictures(flow: Flow, count: int) -> list[Image.Image]:
    """Hue is direction and saturation is speed. The last frame repeats the last field."""
    if not len(flow.data):
        return []
    valid = flow.valid.numpy()
    vectors = flow.data.float().where(flow.valid[:, None], 0).numpy()
    speeds = np.hypot(vectors[:, 0], vectors[:, 1])
    known = speeds[:, ::3, ::3][valid[:, ::3, ::3]]
    top_speed = max(float(np.quantile(known, 0.99)) if known.size else 0, 1e-3)
    pictures = [
        _flow_picture(field / top_speed, speed / top_speed, is_known)
        for field, speed, is_known in zip(vectors[:count], speeds, valid, strict=False)
    ]
    return pictures + pictures[-1:] * (count - len(pictures))


def _flow_picture(vectors: np.ndarray, speeds: np.ndarray, valid: np.ndarray) -> Image.Image:
    hue = np.arctan2(-vectors[1], -vectors[0]) * (127.5 / np.pi) + 127.5
    channels = hue, speeds.clip(0, 1) * 215, np.full_like(hue, 255)
    image = Image.merge("HSV", [Image.fromarray(channel.astype(np.uint8)) for channel in channels])
    image = image.convert("RGB")
    image.paste(_UNKNOWN, mask=Image.fromarray(~valid))
    pen, grid = _Pen(image.size), slice(_ARROW_SPACING // 2, None, _ARROW_SPACING)
    # Points are complex numbers here, so that multiplying rotates them.
    for row, column in np.argwhere(valid[grid, grid] & (speeds[grid, grid] > 0.1)).tolist():
        x, y = (_ARROW_SPACING // 2 + cell * _ARROW_SPACING for cell in (column, row))
        direction = complex(*vectors[:, y, x]) / float(speeds[y, x])
        half = direction * (2 + 6 * min(float(speeds[y, x]), 1))
        tip = complex(x, y) + half
        barbs = tip - direction * (3 + 2j), tip, tip - direction * (3 - 2j)
        pen.line(np.array([tip - 2 * half, tip, *barbs]).view(float), PAPER, 1)
    layer = pen.finished()
    image.paste(layer, mask=layer)
    return image


def map_pictures(map: Map, count: int) -> list[Image.Image]:
    """Show a map's first channel in grey, scaled from its least value to its greatest."""
    values = (map.data[:, 0] if map.data.ndim == 4 else map.data).double()
    finite = values[values.isfinite()]
    low, high = finite.aminmax() if len(finite) else torch.zeros(2)
    levels = ((values - low) * 255 / (high - low)).nan_to_num(0, 0, 0).byte().numpy()
    pictures = [Image.fromarray(frame).convert("RGB") for frame in levels]
    return pictures + pictures[-1:] * (count - len(pictures))


def outlines(
    source: Spec, history: Sequence[Op], frames: Sequence[int], shown: Sequence[int]
) -> list[_Rim]:
    """An outline for each `shown` source frame.

    It is that of the result frame, among `frames`, that comes from the nearest source frame.
    """
    chains: dict[int, tuple[Op, ...]] = {}
    for frame in frames:
        number, chain = follow_frame(history, frame)
        chains.setdefault(number, spatial_ops(chain))
    rims = {chain: _rim(with_length(source, 1), chain) for chain in set(chains.values())}
    return [
        rims[chains[min(chains, key=lambda candidate: abs(candidate - frame))]] for frame in shown
    ]


def _rim(source: Spec, chain: Sequence[Op]) -> _Rim:
    specs = specs_along(source, chain)
    x, y = torch.from_numpy(_RIM * specs[-1].size[::-1]).unbind(1)
    for op, spec in reversed(list(zip(chain, specs, strict=False))):
        x, y = backwards(op, spec, x, y)
        x, y = x.nan_to_num().clamp(0, spec.width), y.nan_to_num().clamp(0, spec.height)
    points = torch.stack([x / source.width, y / source.height], 1).numpy()
    is_on_edge = (np.minimum(points, 1 - points).min(1) < 1e-6).all()
    return () if is_on_edge else tuple(map(tuple, points.tolist()))


def draw_outlines(
    pictures: Sequence[Image.Image], rims: Sequence[Sequence[_Rim]], colours: Sequence[Colour]
) -> None:
    """Draw `rims[draw][picture]` in each draw's colour, dashed to tell them from boxes."""
    layers: dict[tuple[_Rim, ...], Image.Image] = {}
    for picture, picture_rims in zip(pictures, zip(*rims, strict=True), strict=False):
        if picture_rims not in layers:
            layers[picture_rims] = _dashed(picture_rims, colours, picture.size)
        picture.paste(layers[picture_rims], mask=layers[picture_rims])


def _dashed(rims: Sequence[_Rim], colours: Sequence[Colour], size: tuple[int, int]) -> Image.Image:
    pen = _Pen(size)
    drawn = [
        (np.multiply(rim, size).clip(1, np.subtract(size, 1.5)), colour)
        for rim, colour in zip(rims, colours, strict=True)
        if rim
    ]
    for points, colour in drawn:
        pen.line(points, _BLACK if colour == _WHITE else _WHITE, 3, alpha=140)
    for number, (points, colour) in enumerate(drawn):
        along = np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())
        # Offset each outline's dashes, so that outlines which share an edge all show.
        starts = np.arange(3 * number % _DASH_PERIOD, along[-1], _DASH_PERIOD)
        distances = starts[:, None] + np.linspace(0, _DASH, 4)
        for dash in np.stack([np.interp(distances, along, axis) for axis in points.T], -1):
            pen.line(dash, colour, 2)
    return pen.finished()
