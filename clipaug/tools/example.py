"""A drawn scene with exact targets, for trying things with no download."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw

from clipaug.targets.boxes import Boxes
from clipaug.targets.flow import Flow
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Mask
from clipaug.transforms.arguments import Arguments, Size

# The scene is drawn in these units, and scaled to the size that is asked for.
_STAGE_WIDTH, _STAGE_HEIGHT = 480, 270
# Backdrops are wider than the stage, to leave the camera room to pan.
_BACKDROP_WIDTH = 560

_Point = tuple[float, float]

# The skater's head, then left and right of: hand, elbow, knee, foot.
_JOINTS = [(33, 9), (57, 9), (4, 45), (47, 25), (13, 33), (42, 64), (24, 67), (41, 84), (15, 84)]
_JOINT_PAIRS = [(1, 2), (3, 4), (5, 6), (7, 8)]

_LEAST_SIDE, _MOST_SIDE = 32, 4096
_MOST_PIXELS = 1 << 28  # of all frames. With its targets, a pixel takes 13 bytes.

# The first layers are backdrops, and the rest are objects.
_BACKDROPS = 2
_SKATER_LAYER = 4


class _Layer(NamedTuple):
    pixels: np.ndarray  # (H, W, 4)
    path: np.ndarray  # (T, 2): its corner's x and y on each frame


def example_sample(num_frames: int = 32, size: Size = (270, 480)) -> dict[str, Any]:
    """Draw a street scene with boxes, masks, keypoints and flow, to try things with no download.

    The scene is the same on every call. Its objects move by whole pixels, so the targets are exact.

    Args:
        num_frames: The number of frames, 1 or more. The objects travel the same way however many
            there are. All frames together may have at most 2**28 pixels.
        size: The (height, width) of a frame, or one number for a square. Each side is from 32 to
            4096 pixels.

    Returns:
        A dict that a pipeline takes as one sample.

        - "video" is a uint8 tensor of shape (T, 3, H, W).
        - "boxes" are the `Boxes` of the balloon, the van and the skater, with ids 1, 2 and 3.
        - "masks" is a `Mask` of shape (T, H, W) with the same ids, and 0 for the background.
        - "keypoints" are the skater's nine `Keypoints`: the head, and then the left and right
          hand, elbow, knee and foot.
        - "flow" is the `Flow` from each frame to the next, of shape (T - 1, 2, H, W). It is
          valid wherever a pixel is still seen on the next frame.

    Example:
        >>> sample = ca.example_sample(4, size=(90, 160))
        >>> sample["video"].shape
        torch.Size([4, 3, 90, 160])
        >>> list(sample)
        ['video', 'boxes', 'masks', 'keypoints', 'flow']
    """
    check = Arguments("example_sample")
    count = check.integer("num_frames", num_frames)
    height, width = (
        check.integer("size", side, _LEAST_SIDE, _MOST_SIDE) for side in check.size("size", size)
    )
    if count * height * width > _MOST_PIXELS:
        check.refuse(
            "num_frames", f"at most {_MOST_PIXELS // (height * width):,} at this size", count
        )
    scale = width / _STAGE_WIDTH, height / _STAGE_HEIGHT
    layers = _layers(np.linspace(0, 1, count), scale)
    video, layer_map = _composed(layers, (width, height))
    ids = np.maximum(layer_map, _BACKDROPS - 1) - (_BACKDROPS - 1)
    objects = range(1, len(layers) - _BACKDROPS + 1)
    joints = layers[_SKATER_LAYER].path[:, None] + np.multiply(_JOINTS, scale)
    return {
        "video": torch.from_numpy(video).permute(0, 3, 1, 2).contiguous(),
        "boxes": Boxes(_boxes(ids, objects), ids=torch.tensor(objects)),
        "masks": Mask(ids),
        "keypoints": Keypoints(joints.astype(np.float32), pairs=_JOINT_PAIRS),
        "flow": _flow(layers, layer_map),
    }


def _layers(time: np.ndarray, scale: _Point) -> list[_Layer]:
    """The layers, back to front. Distances are multiples of 31, for even steps over 32 frames."""
    courses = [
        (_draw_sky, 0 * time, 0 * time),
        (_draw_land, -62 * time, 0 * time),
        (_draw_balloon, 250 + 62 * time, 70 - 62 * time),
        (_draw_van, 24 + 248 * time, 160 + 0 * time),
        (_draw_skater, 372 - 248 * time, 152 - 34 * np.sin(2 * np.pi * time).clip(0)),
    ]
    return [
        _Layer(draw(scale), (np.stack([x, y], 1) * scale).round().astype(int))
        for draw, x, y in courses
    ]


def _composed(layers: list[_Layer], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The frames, and for each pixel the layer that shows there."""
    pictures = [Image.fromarray(layer.pixels) for layer in layers]
    shapes = [Image.fromarray(layer.pixels[..., 3] >= 128) for layer in layers]
    frames, layer_map = [], []
    for corners in zip(*(layer.path.tolist() for layer in layers), strict=True):
        frame, top_layer = Image.new("RGB", size), Image.new("L", size)
        for index, (x, y) in enumerate(corners):
            frame.paste(pictures[index], (x, y), pictures[index])
            top_layer.paste(index, (x, y), shapes[index])
        frames.append(np.asarray(frame))
        layer_map.append(np.asarray(top_layer))
    return np.stack(frames), np.stack(layer_map)


def _boxes(ids: np.ndarray, objects: range) -> torch.Tensor:
    boxes = [
        [Image.fromarray(frame == object_id).getbbox() for object_id in objects] for frame in ids
    ]
    return torch.tensor(boxes, dtype=torch.float32)


def _flow(layers: list[_Layer], layer_map: np.ndarray) -> Flow:
    count, height, width = layer_map.shape
    vectors = np.empty((count - 1, 2, height, width), np.float32)
    valid = np.zeros((count - 1, height, width), bool)
    for frame, moves in enumerate(np.diff([layer.path for layer in layers], axis=1).swapaxes(0, 1)):
        vectors[frame] = moves.T.astype(np.float32).take(layer_map[frame], axis=1)
        following = Image.fromarray(layer_map[frame + 1] + 1)  # so that 0 is outside the picture
        for index, (u, v) in enumerate(moves.tolist()):
            arrival = np.asarray(following.crop((u, v, u + width, v + height)))
            valid[frame] |= (layer_map[frame] == index) & (arrival == index + 1)
    return Flow(vectors, valid)


class _Canvas:
    """Draws large, and shrinks the result to smooth its edges."""

    def __init__(self, width: float, height: float, scale: _Point) -> None:
        self._size = math.ceil(width * scale[0]), math.ceil(height * scale[1])
        self._zoom = 2 * max(*scale, 0.5)
        large = [side / factor * self._zoom for side, factor in zip(self._size, scale, strict=True)]
        self._image = Image.new("RGBA", (round(large[0]), round(large[1])))
        self._draw = ImageDraw.Draw(self._image)

    def _scaled(self, numbers: Sequence[float] | Sequence[_Point]) -> list[float]:
        return [float(number) * self._zoom for number in np.ravel(numbers)]

    def box(self, corners: Sequence[float], colour: str, radius: float = 0) -> None:
        self._draw.rounded_rectangle(self._scaled(corners), int(radius * self._zoom), colour)

    def oval(self, x: float, y: float, across: float, down: float, colour: str) -> None:
        self._draw.ellipse(self._scaled((x - across, y - down, x + across, y + down)), colour)

    def shape(self, points: Sequence[_Point], colour: str) -> None:
        self._draw.polygon(self._scaled(points), colour)

    def stroke(self, points: Sequence[_Point], width: float, colour: str) -> None:
        self._draw.line(self._scaled(points), colour, round(width * self._zoom))
        for x, y in points:
            self.oval(x, y, width / 2, width / 2, colour)

    def text(self, centre: _Point, text: str, size: float, colour: str) -> None:
        x, y = self._scaled(centre)
        self._draw.text((x, y), text, colour, anchor="mm", font_size=size * self._zoom)

    def pixels(self) -> np.ndarray:
        """(H, W, 4) uint8."""
        return np.array(self._image.resize(self._size, Image.Resampling.HAMMING))


def _ridge(height: float, waves: Sequence[tuple[float, float, float]]) -> list[_Point]:
    """Land under a sum of waves, each (amplitude, length, phase)."""
    x = np.arange(0, _BACKDROP_WIDTH + 5, 4)
    y = height + sum(size * np.sin(x / length + phase) for size, length, phase in waves)
    return [*map(tuple, np.stack([x, y], 1)), (x[-1], _STAGE_HEIGHT), (0, _STAGE_HEIGHT)]


def _draw_sky(scale: _Point) -> np.ndarray:
    canvas = _Canvas(_BACKDROP_WIDTH, _STAGE_HEIGHT, scale)
    for y, rgb in enumerate(np.linspace((52, 120, 205), (226, 236, 240), 170).astype(int)):
        canvas.box((0, y, _BACKDROP_WIDTH, _STAGE_HEIGHT), "#{:02x}{:02x}{:02x}".format(*rgb))
    canvas.oval(420, 44, 21, 21, "#ffe27a")
    for x, y, size in ((70, 42, 1.0), (235, 26, 0.7), (345, 72, 0.8)):
        for across, down, radius in ((-19, 3, 9), (-6, -4, 13), (10, -1, 11), (22, 4, 8)):
            canvas.oval(x + across * size, y + down * size, radius * size, radius * size, "#f7fafd")
        canvas.box((x - 27 * size, y + 2 * size, x + 29 * size, y + 12 * size), "#f7fafd", 5 * size)
    for x, y, half in ((205, 98, 90), (30, 92, 85), (118, 66, 115), (470, 116, 90)):
        foot, snow = 175, 0.24
        canvas.shape([(x - half, foot), (x, y), (x + half, foot)], "#8496ba")
        canvas.shape([(x + half / 5, foot), (x, y), (x + half, foot)], "#6a7da6")
        dx, dy = half * snow, (foot - y) * snow
        hem = [(1, 1), (0.45, 0.8), (0.15, 1.2), (-0.3, 0.8), (-1, 1)]
        canvas.shape([(x, y), *((x + a * dx, y + b * dy) for a, b in hem)], "#f1f4fa")
    return canvas.pixels()


def _draw_land(scale: _Point) -> np.ndarray:
    canvas, rng = _Canvas(_BACKDROP_WIDTH, _STAGE_HEIGHT, scale), np.random.RandomState(0)
    canvas.shape(_ridge(150, [(8, 58, 0.5), (3, 23, 0)]), "#5f9f62")
    canvas.shape(_ridge(170, [(7, 75, 3.4), (2, 31, 1)]), "#86ba58")
    for x in (18, 40, 57, 84, 108, 262, 284, 470, 494, 520, 541):
        y, size = rng.uniform(174, 186), rng.uniform(0.8, 1.25)
        canvas.box((x - 1.5, y - 8, x + 1.5, y), "#6b4a32")
        for tier, colour in enumerate(("#24593f", "#2c6b48", "#377d52")):
            base, half = y - (5 + 8 * tier) * size, (11 - 2.5 * tier) * size
            canvas.shape([(x - half, base), (x, base - 15 * size), (x + half, base)], colour)
    canvas.box((418, 128, 424, 145), "#7c3b2e")
    canvas.box((380, 152, 430, 182), "#f6ead3")
    canvas.shape([(374, 153), (388, 134), (422, 134), (436, 153)], "#b9472f")
    canvas.box((387, 162, 397, 182), "#6b4a32")
    for x in (404, 416):
        canvas.box((x, 160, x + 9, 171), "#5b8fc4")
    canvas.box((0, 186, _BACKDROP_WIDTH, 187.5), "#e4d6b5")
    for x in range(2, _BACKDROP_WIDTH, 9):
        canvas.box((x, 181, x + 2.5, 195), "#f3e9cf")
    canvas.box((0, 199, _BACKDROP_WIDTH, 252), "#c9c6bd")
    canvas.box((0, 202, _BACKDROP_WIDTH, 249), "#565b66")
    for x in range(0, _BACKDROP_WIDTH, 44):
        canvas.box((x, 224.5, x + 22, 226.5), "#eee6c8")
    canvas.box((0, 252, _BACKDROP_WIDTH, _STAGE_HEIGHT), "#6aa84a")
    for x, y in rng.uniform((0, 257), (_BACKDROP_WIDTH, 270), (260, 2)):
        canvas.stroke([(x, y), (x + 1.5, y - 4)], 1, "#4c8c3c")
    for index, (x, y) in enumerate(rng.uniform((0, 255), (_BACKDROP_WIDTH, 268), (60, 2))):
        canvas.oval(x, y, 1.6, 1.6, ("#ffffff", "#ffd84d", "#f0719b")[index % 3])
    pixels = canvas.pixels()
    grain = rng.normal(0, 2.5, (*pixels.shape[:2], 1))
    pixels[..., :3] = (pixels[..., :3] + grain).clip(0, 255)
    return pixels


def _draw_balloon(scale: _Point) -> np.ndarray:
    canvas = _Canvas(56, 80, scale)
    canvas.stroke([(21, 58), (24, 71), (32, 71), (35, 58)], 1.2, "#4a3626")
    canvas.shape([(6, 42), (50, 42), (35, 61), (21, 61)], "#d9412f")
    for across, colour in ((27, "#d9412f"), (20, "#ffd45e"), (12, "#ee7b30"), (4.5, "#fff3d6")):
        canvas.oval(28, 27.5, across, 27, colour)
    canvas.box((22, 69, 34, 79), "#8a5a33", 2)
    return canvas.pixels()


def _draw_van(scale: _Point) -> np.ndarray:
    canvas = _Canvas(132, 62, scale)
    canvas.box((0, 0, 92, 48), "#fbf7ee", 4)
    canvas.shape([(92, 12), (114, 12), (124, 29), (131, 33), (131, 51), (92, 51)], "#e2462f")
    canvas.shape([(98, 16), (112, 16), (119, 29), (98, 29)], "#c4e4f5")
    canvas.box((0, 40, 96, 51), "#e2462f")
    canvas.box((126, 35, 131, 40), "#ffe27a", 1)
    canvas.text((46, 19), "clipaug", 22, "#1f3557")
    for x in (24, 107):
        canvas.oval(x, 51, 10.5, 10.5, "#22252b")
        canvas.oval(x, 51, 4.5, 4.5, "#c9ced6")
    return canvas.pixels()


def _draw_skater(scale: _Point) -> np.ndarray:
    canvas, hip, neck, skin = _Canvas(62, 96, scale), (28, 50), (31, 23), "#d99a6c"
    head, hands, elbows, knees, feet = (
        _JOINTS[0],
        _JOINTS[1:3],
        _JOINTS[3:5],
        _JOINTS[5:7],
        _JOINTS[7:],
    )
    for knee, foot in zip(knees, feet, strict=True):
        canvas.stroke([hip, knee, foot], 7, "#27407a")
        canvas.stroke([(foot[0] - 3, 85), (foot[0] + 3, 85)], 5, "#f5f5f5")
    for elbow, hand in zip(elbows, hands, strict=True):
        canvas.stroke([elbow, hand], 5, skin)
        canvas.stroke([neck, elbow], 6.5, "#ffc233")
    canvas.stroke([(31, 26), (29, 44)], 14, "#ffc233")
    canvas.oval(*head, 7.5, 8.5, skin)
    canvas.shape([(20, 8), (26, 5), (28, 0), (38, 0), (41, 8)], "#7b3fb0")
    canvas.stroke([(2, 86), (7, 89), (50, 89), (55, 86)], 3, "#19b3a6")
    for x in (13, 44):
        canvas.oval(x, 93, 2.8, 2.8, "#f5f5f5")
    return canvas.pixels()
