"""Taking masks, maps and flow through ops, on the clip's own backends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch

from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.ops import Op
from clipaug.plan.spec import dtype_name
from clipaug.targets.base import Resampler

# A value of any dtype moves exactly as several small channels, which kernels know. By its size:
_LANES = {1: torch.uint8, 2: torch.uint16, 4: torch.uint8, 8: torch.uint16}


def plane_ops(
    route: Sequence[Op], blends: bool, fill: Callable[[float | None], tuple[float, ...]]
) -> tuple[Op, ...]:
    """A route's ops for a picture. `fill` gets what an op says for masks."""
    own: list[Op] = []
    for op in route:
        if isinstance(op, ops.EachFrame):
            own.append(ops.EachFrame(tuple(plane_ops(each, blends, fill) for each in op.chains)))
        elif isinstance(op, ops.Resize):
            own.append(ops.Resize(*op[:2], "bilinear" if blends else "nearest-exact", False))
        elif isinstance(op, ops.Pad):
            own.append(op._replace(fill=fill(op.mask_fill)))
        elif isinstance(op, ops.Affine | ops.Perspective | ops.Elastic):
            filter = "bilinear" if blends else "nearest"
            own.append(op._replace(interpolation=filter, fill=fill(op.mask_fill), damped=False))
        elif isinstance(op, ops.Crop | ops.Flip | ops.PickFrames):
            own.append(op)
    return tuple(own)


def _fits(value: float, dtype: torch.dtype) -> bool:
    if dtype.is_floating_point:
        return True
    least, most = (
        (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )
    return least <= value <= most and value == int(value)


@lru_cache(maxsize=256)
def _in_lanes(value: float, dtype: torch.dtype) -> tuple[float, ...]:
    if not _fits(value, dtype):
        raise Refusal(f"a fill of {value} does not fit its dtype, {dtype_name(dtype)}.")
    if dtype is torch.bfloat16:  # which NumPy lacks: the upper half of a float32
        return (int(np.float32(value).view(np.uint32)) >> 16,)
    lanes = np.array([value], dtype_name(dtype)).view(dtype_name(_LANES[dtype.itemsize]))
    return tuple(lanes.tolist())


def exact_ops(
    route: Sequence[Op], fill: Callable[[float | None], float], dtype: torch.dtype
) -> tuple[Op, ...]:
    """As `plane_ops`, for `moved_exactly`."""
    return plane_ops(route, False, lambda for_masks: _in_lanes(fill(for_masks), dtype))


def moved_exactly(
    clips: Sequence[torch.Tensor], chains: Sequence[Sequence[Op]], resample: Resampler
) -> torch.Tensor:
    """A batch from clips of (T, N, H, W), with every bit of each value kept."""
    dtype, count = clips[0].dtype, clips[0].shape[1]
    lane = _LANES[dtype.itemsize]
    if lane.itemsize == dtype.itemsize:
        return resample([clip.view(lane) for clip in clips], chains, "TCHW").view(dtype)
    # The lanes take the place of channels, so each plane goes as a clip of its own.
    each = [own.movedim(-1, 1) for clip in clips for own in clip[..., None].view(lane).unbind(1)]
    moved = resample(each, [chain for chain in chains for _ in range(count)], "THWC").view(dtype)
    return moved.view(-1, count, *moved.shape[1:-1]).transpose(1, 2).contiguous()
