"""The two steps of an unsharp mask that join its blurs. All clips have one dtype."""

from __future__ import annotations

import numpy as np
import torch

from clipaug.backends.torch.geometry import rounded, working
from clipaug.plan.spec import full_level

# On a CPU, the floats of this many values stay in cache from one operation to the next.
_PART_VALUES = 1 << 17


def _suits_numpy(clip: torch.Tensor) -> bool:
    """NumPy converts and compares bytes several times as fast as torch."""
    return clip.is_cpu and clip.dtype is torch.uint8


def edges(threshold: float, clip: torch.Tensor, blurred: torch.Tensor) -> torch.Tensor:
    """White where the blur takes away more than this share of white, and else black."""
    top = full_level(clip.dtype)
    if _suits_numpy(clip):
        one, other = clip.numpy(), blurred.numpy()
        is_edge = np.maximum(one, other) - np.minimum(one, other) > int(threshold * top + 1e-6)
        return torch.from_numpy(is_edge * np.uint8(top))
    residue = (working(clip) - working(blurred)).abs()
    return ((residue > threshold * top + 1e-6 * (top > 1)) * float(top)).to(clip.dtype)


def sharpened(weight: float, *clips: torch.Tensor) -> torch.Tensor:
    """From the clip, its blur and its blurred edges."""
    clip = clips[0]
    if not _suits_numpy(clip):
        return _sharpened(weight, clip.dtype, *map(working, clips)).to(clip.dtype)
    result = torch.empty(clip.shape, dtype=clip.dtype, device="cpu")
    parts = (each.reshape(-1).split(_PART_VALUES) for each in (result, *clips))
    for into, *given in zip(*parts, strict=True):
        floats = (torch.from_numpy(part.numpy().astype(np.float32)) for part in given)
        into.numpy()[:] = _sharpened(weight, clip.dtype, *floats).numpy()
    return result


def _sharpened(weight: float, dtype: torch.dtype, *clips: torch.Tensor) -> torch.Tensor:
    (clip, blurred, near_edge), top = clips, full_level(dtype)
    sharp = torch.lerp(clip, blurred, -weight).clamp(0, top)
    return rounded(torch.addcmul(clip, sharp - clip, near_edge, value=1 / top), dtype)
