"""From a result's values back to colours that can be looked at."""

from __future__ import annotations

import numpy as np
import torch

from clipaug.plan.frames import follow_frame
from clipaug.plan.ops import Normalize, Op
from clipaug.plan.spec import full_level
from clipaug.tools.preview.running import Shot

# Noise and erasing stay well below this in a clip that runs from 0 to 1.
_LEAST_WHITE_OF_BYTES = 16
_OVERSHOOT = 0.1


def as_rgb(shot: Shot, has_known_range: bool, notes: list[str]) -> np.ndarray:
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
    some = values.flatten()[:: values.numel() // 10_000 | 1]
    low, high = some.quantile(torch.tensor([0.005, 0.995])).tolist()
    if _LEAST_WHITE_OF_BYTES < high < 255 * (1 + _OVERSHOOT) and low > -255 * _OVERSHOOT:
        notes.append("Floats that run from 0 to 255, not to 1, are shown on that scale.")
        return values / 255
    if (has_known_range and high < 255) or (low > -_OVERSHOOT and high < 1 + _OVERSHOOT):
        return values
    notes.append("Floats outside 0 to 1 that no Normalize explains are stretched to fit.")
    return values.sub(low).div(max(high - low, 1e-12))
