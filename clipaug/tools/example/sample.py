"""Cut-outs that slide over each other by whole pixels, so that every target is exact."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from clipaug.targets.boxes import Boxes
from clipaug.targets.flow import Flow
from clipaug.targets.keypoints import Keypoints
from clipaug.targets.planes import Mask
from clipaug.tools.example import artwork
from clipaug.transforms.arguments import Arguments, Size

_LEAST_SIDE, _MOST_SIDE = 32, 4096
_MOST_PIXELS = 1 << 28  # of all frames. With its targets, a pixel takes 13 bytes.
_BACKDROPS = 2
_SKATER = 4


class _Layer(NamedTuple):
    pixels: np.ndarray  # (H, W, 4)
    path: np.ndarray  # (T, 2): its corner's x and y on each frame


def example_sample(num_frames: int = 32, size: Size = (270, 480)) -> dict[str, Any]:
    """A drawn street scene with exact targets. It is the same on every call.

    "video" is uint8 (T, 3, H, W). "boxes" and "masks" give the balloon, the van and the skater the
    ids 1, 2 and 3. "keypoints" are the skater's head and limbs, and "flow" is valid wherever a
    pixel is still seen on the next frame.
    """
    check = Arguments("example_sample")
    count = check.integer("num_frames", num_frames)
    height, width = (
        check.integer("size", s, _LEAST_SIDE, _MOST_SIDE) for s in check.size("size", size)
    )
    if count * height * width > _MOST_PIXELS:
        check.refuse(
            "num_frames", f"at most {_MOST_PIXELS // (height * width):,} at this size", count
        )
    scale = width / artwork.STAGE_WIDTH, height / artwork.STAGE_HEIGHT
    layers = _layers(np.linspace(0, 1, count), scale)
    video, owners = _composed(layers, (width, height))
    ids = np.maximum(owners, _BACKDROPS - 1) - (_BACKDROPS - 1)
    objects = range(1, len(layers) - _BACKDROPS + 1)
    joints = layers[_SKATER].path[:, None] + np.multiply(artwork.JOINTS, scale)
    return {
        "video": torch.from_numpy(video).permute(0, 3, 1, 2).contiguous(),
        "boxes": Boxes(_boxes(ids, objects), ids=torch.tensor(objects)),
        "masks": Mask(ids),
        "keypoints": Keypoints(joints.astype(np.float32), pairs=artwork.JOINT_PAIRS),
        "flow": _flow(layers, owners),
    }


def _layers(time: np.ndarray, scale: artwork.Point) -> list[_Layer]:
    """From the back to the front. Distances are multiples of 31, for even steps over 32 frames."""
    courses = [
        (artwork.sky, 0 * time, 0 * time),
        (artwork.land, -62 * time, 0 * time),
        (artwork.balloon, 250 + 62 * time, 70 - 62 * time),
        (artwork.van, 24 + 248 * time, 160 + 0 * time),
        (artwork.skater, 372 - 248 * time, 152 - 34 * np.sin(2 * np.pi * time).clip(0)),
    ]
    return [
        _Layer(draw(scale), (np.stack([x, y], 1) * scale).round().astype(int))
        for draw, x, y in courses
    ]


def _composed(layers: list[_Layer], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The frames, and for each pixel the layer that shows there."""
    pictures = [Image.fromarray(layer.pixels) for layer in layers]
    shapes = [Image.fromarray(layer.pixels[..., 3] >= 128) for layer in layers]
    frames, owners = [], []
    for places in zip(*(layer.path.tolist() for layer in layers), strict=True):
        frame, owner = Image.new("RGB", size), Image.new("L", size)
        for index, (x, y) in enumerate(places):
            frame.paste(pictures[index], (x, y), pictures[index])
            owner.paste(index, (x, y), shapes[index])
        frames.append(np.asarray(frame))
        owners.append(np.asarray(owner))
    return np.stack(frames), np.stack(owners)


def _boxes(ids: np.ndarray, objects: range) -> torch.Tensor:
    boxes = [[Image.fromarray(frame == own).getbbox() for own in objects] for frame in ids]
    return torch.tensor(boxes, dtype=torch.float32)


def _flow(layers: list[_Layer], owners: np.ndarray) -> Flow:
    count, height, width = owners.shape
    vectors = np.empty((count - 1, 2, height, width), np.float32)
    valid = np.zeros((count - 1, height, width), bool)
    for frame, moves in enumerate(np.diff([layer.path for layer in layers], axis=1).swapaxes(0, 1)):
        vectors[frame] = moves.T.astype(np.float32).take(owners[frame], axis=1)
        following = Image.fromarray(owners[frame + 1] + 1)  # so that 0 is outside the picture
        for index, (u, v) in enumerate(moves.tolist()):
            arrival = np.asarray(following.crop((u, v, u + width, v + height)))
            valid[frame] |= (owners[frame] == index) & (arrival == index + 1)
    return Flow(vectors, valid)
