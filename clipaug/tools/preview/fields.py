"""Flow and maps, which get pictures of their own."""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image

from clipaug.targets.flow import Flow
from clipaug.targets.planes import Map
from clipaug.tools.preview.overlays import Pen
from clipaug.tools.preview.style import PAPER

_ARROW_SPACING = 22
_UNKNOWN = (120, 124, 132)


def flow_pictures(flow: Flow, count: int) -> list[Image.Image]:
    """Hue is direction and saturation is speed. The last frame repeats the last field."""
    if not len(flow.data):
        return []
    valid = flow.valid.numpy()
    vectors = flow.data.float().where(flow.valid[:, None], 0).numpy()
    speeds = np.hypot(vectors[:, 0], vectors[:, 1])
    known = speeds[:, ::3, ::3][valid[:, ::3, ::3]]
    fast = max(float(np.quantile(known, 0.99)) if known.size else 0, 1e-3)
    pictures = [
        _flow_picture(own / fast, speed / fast, is_known)
        for own, speed, is_known in zip(vectors[:count], speeds, valid, strict=False)
    ]
    return pictures + pictures[-1:] * (count - len(pictures))


def _flow_picture(vectors: np.ndarray, speeds: np.ndarray, valid: np.ndarray) -> Image.Image:
    hue = np.arctan2(-vectors[1], -vectors[0]) * (127.5 / np.pi) + 127.5
    channels = hue, speeds.clip(0, 1) * 215, np.full_like(hue, 255)
    image = Image.merge("HSV", [Image.fromarray(own.astype(np.uint8)) for own in channels])
    image = image.convert("RGB")
    image.paste(_UNKNOWN, mask=Image.fromarray(~valid))
    pen, grid = Pen(image.size), slice(_ARROW_SPACING // 2, None, _ARROW_SPACING)
    # As complex numbers, which turn by multiplying.
    for row, column in np.argwhere(valid[grid, grid] & (speeds[grid, grid] > 0.1)).tolist():
        x, y = (_ARROW_SPACING // 2 + own * _ARROW_SPACING for own in (column, row))
        way = complex(*vectors[:, y, x]) / float(speeds[y, x])
        half = way * (2 + 6 * min(float(speeds[y, x]), 1))
        tip = complex(x, y) + half
        barbs = tip - way * (3 + 2j), tip, tip - way * (3 - 2j)
        pen.line(np.array([tip - 2 * half, tip, *barbs]).view(float), PAPER, 1)
    layer = pen.finished()
    image.paste(layer, mask=layer)
    return image


def map_pictures(map: Map, count: int) -> list[Image.Image]:
    """Its first channel in grey, from its least value to its greatest."""
    values = (map.data[:, 0] if map.data.ndim == 4 else map.data).double()
    finite = values[values.isfinite()]
    low, high = finite.aminmax() if len(finite) else torch.zeros(2)
    levels = ((values - low) * 255 / (high - low)).nan_to_num(0, 0, 0).byte().numpy()
    pictures = [Image.fromarray(own).convert("RGB") for own in levels]
    return pictures + pictures[-1:] * (count - len(pictures))
