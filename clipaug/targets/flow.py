"""Optical flow, whose vectors scale, flip and turn with the picture, and chain across frames.

A field here is (3, H, W): u and v, which are 0 where it is not valid, and 1 where it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.geometry import Geometry, matrix_of, over_frames
from clipaug.plan.ops import specs_along
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.base import Resampler, Target, as_tensor
from clipaug.targets.planes import plane_ops
from clipaug.targets.points import Points, backwards, centres, forwards, inside, sampled, working

# A sample is valid if no more than this share of it comes from pixels that are not.
_TAINT = 1e-3


def field_of(vectors: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    # By products, since `where` takes ten times as long on a CPU.
    weight = valid.unsqueeze(-3).to(vectors.dtype)
    return torch.cat([vectors.nan_to_num(0.0, 0.0, 0.0) * weight, weight], -3)


def parts_of(field: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Vectors and validity, from a field that may have been interpolated."""
    weight = field[..., 2:, :, :]
    valid = weight > 1 - _TAINT
    return field[..., :2, :, :] / weight.clamp(min=0.5) * valid.to(field.dtype), valid.squeeze(-3)


def between(fields: torch.Tensor, start: int, end: int) -> torch.Tensor:
    """From frame `start` to frame `end`, given the field from each frame to the next."""
    if start == end or not 0 <= end <= len(fields):
        still = fields.new_zeros(fields.shape[1:])
        still[2].fill_(start == end)
        return still
    if end < start:
        return _reversed(between(fields, end, start))
    total = fields[start]
    for following in fields[start + 1 : end]:
        x, y = centres(total.shape[1:], total)
        more, valid = parts_of(sampled(following, x + total[0], y + total[1], "zeros"))
        total = field_of(total[:2] + more, valid & (total[2] > 0))
    return total


def landing(
    x: torch.Tensor, y: torch.Tensor, valid: torch.Tensor, size: tuple[int, ...]
) -> torch.Tensor:
    """Each point's pixel, counted along the rows, or one past the last for those that have none."""
    height, width = size
    valid = valid & ((x >= 0) & (x < width)) & ((y >= 0) & (y < height))
    none = height * width
    return (y.long() * width + (x.long() - none)).mul(valid.long()).add_(none).flatten()


def _reversed(field: torch.Tensor) -> torch.Tensor:
    """Valid where some pixel lands, and all that land there agree. The rest is an occlusion."""
    size = field.shape[1:]
    x, y = centres(size, field)
    index = landing(x + field[0], y + field[1], field[2] > 0, size).expand(2, -1)
    least, most = (
        field.new_full((2, size.numel() + 1), torch.nan)
        .scatter_reduce(1, index, -field[:2].flatten(1), how, include_self=False)[:, :-1]
        .unflatten(1, size)
        for how in ("amin", "amax")
    )
    return field_of((least + most) / 2, (most - least <= 1).all(0))


Chain = tuple[ops.Op, ...]

_NEED_VALIDITY = (ops.Pad, ops.Affine, ops.Perspective, ops.Elastic, ops.EachFrame)


class Flow(Target):
    """Motion in pixels from each frame to the next: (T - 1, 2, H, W), or (2, H, W) for a pair.

    `valid`, of shape (T - 1, H, W), says where it is known, and the result says so too. Dense
    flow is interpolated. Vectors of `sparse` flow are moved to the nearest pixel instead.
    """

    data: torch.Tensor

    def __init__(self, data: Any, valid: Any = None, *, sparse: bool = False) -> None:
        self.data, self.sparse = as_tensor("Flow", "data", data), bool(sparse)
        shape = self._shape
        if len(shape) not in (3, 4, 5) or shape[-3] != 2:
            raise ValueError(
                f"Flow: data must have shape (T - 1, 2, H, W), got {shape}. If u and v come last, "
                "move that axis in front of H."
            )
        if not self.data.is_floating_point():
            self.data = self.data.float()
        if valid is None and sparse:
            raise ValueError("Flow: sparse flow needs valid=, to say which pixels have a vector.")
        wanted = (*shape[:-3], *shape[-2:])
        self._is_whole = valid is None
        if valid is None:
            valid = torch.ones((), dtype=torch.bool, device=self.data.device).expand(wanted)
        self.valid = as_tensor("Flow", "valid", valid).to(self.data.device, torch.bool)
        if self.valid.shape != wanted:
            raise ValueError(
                f"Flow: valid must have shape {wanted}, got {tuple(self.valid.shape)}."
            )

    @classmethod
    def _evened(cls, items: Sequence[Flow]) -> Sequence[Flow]:
        return [item._with(_is_whole=all(own._is_whole for own in items)) for item in items]

    def pin_memory(self) -> Flow:
        return self._map(lambda tensor: tensor.contiguous().pin_memory())

    def _details(self) -> list[str]:
        return ["sparse=True"] if self.sparse else []

    @property
    def _size(self) -> tuple[int, ...]:
        return self._shape[-2:]

    def _timed(self, route: Geometry, for_image: bool) -> tuple[Flow, Geometry, bool]:
        if self.data.ndim > 3:
            return self, route, False
        is_kept = len(route.frames) == route.source.num_frames
        return self._map(lambda tensor: tensor[None]), route, is_kept

    def _check(self, frames: int) -> None:
        if self.data.ndim != 4 or len(self.data) not in (frames - 1, frames):
            raise InputError(
                f"its shape {self._shape} does not start with a field for each of the "
                f"{frames - 1} steps between the clip's {frames} frames."
            )

    def _follow(self, route: Geometry, resample: Resampler) -> Flow:
        vectors, valid = self._moved(route, resample)
        return self._with(data=vectors.to(self.data.dtype), valid=valid, _is_whole=False)

    def _moved(self, route: Geometry, resample: Resampler) -> tuple[torch.Tensor, torch.Tensor]:
        frames, chains = list(route.frames), route.by_frame()
        if len(self.data) == route.source.num_frames:  # the last field leads out of the clip
            frames.append(2 * frames[-1] - frames[-2] if len(frames) > 1 else frames[-1] + 1)
            chains.append(chains[-1])
        if len(frames) == 1:
            vectors = self.data.new_empty((0, 2, *route.output.size))
            return vectors, vectors[:, 0].bool()
        frame, first, last = with_length(route.source, 1), frames[0], frames[-1]
        is_run = frames == list(range(first, last + 1)) and last <= len(self.data)
        if self._is_whole and is_run and not route.holds(*_NEED_VALIDITY):
            return _scaled(working(self.data[first:last]), frame, chains[0], resample)
        fields = [self._between(*pair) for pair in pairwise(frames)]
        if self.sparse:
            moved = torch.stack([*map(_scattered, fields, [frame] * len(fields), chains)])
        else:
            steps = plane_ops(
                over_frames([*map(_without_mirrors, chains[:-1])]), True, lambda _: (0,)
            )
            moved = resample([torch.stack(fields)], [steps], "TCHW")[0]
        vectors, valid = parts_of(moved)
        turned = map(partial(_turned, frame), vectors, valid, chains, chains[1:])
        return torch.stack([*turned]), valid

    def _between(self, start: int, end: int) -> torch.Tensor:
        first, last = max(min(start, end), 0), max(start, end)
        vectors = working(self.data[first:last])
        valid = self.valid[first:last] & (vectors[:, 0] + vectors[:, 1]).isfinite()
        return between(field_of(vectors, valid), start - first, end - first)


def _scaled(
    vectors: torch.Tensor, frame: Spec, chain: Chain, resample: Resampler
) -> tuple[torch.Tensor, torch.Tensor]:
    """Through crops, flips and resizes, in one pass that reads only the region it needs."""
    factors = matrix_of(frame, chain).diagonal()[:2]
    scale = ops.Normalize((0.0,), tuple((1 / factors).tolist()))
    moved = resample([vectors], [(*plane_ops(chain, True, lambda _: (0,)), scale)], "TCHW")[0]
    if moved.device.type == "cpu" and moved.sum().isfinite():
        return moved, torch.ones_like(moved[:, 0], dtype=torch.bool)
    valid = (moved[:, 0] + moved[:, 1]).isfinite()
    return moved.where(valid[:, None], 0), valid


def _without_mirrors(chain: Chain) -> Chain:
    """No border has any flow."""
    return tuple(op._replace(mode="constant") if type(op) is ops.Pad else op for op in chain)


def _scattered(field: torch.Tensor, frame: Spec, chain: Chain) -> torch.Tensor:
    """Each valid vector at the pixel that its own lands on."""
    (x, y), valid, specs = centres(frame.size, field), field[2] > 0, specs_along(frame, chain)
    for op, before, after in zip(chain, specs, specs[1:], strict=False):
        x, y = forwards(op, before, x, y)
        valid = valid & inside(x, y, after)
    size, count = specs[-1].size, valid.numel()
    index, pixels = landing(x, y, valid, size), torch.arange(count, device=field.device)
    # Of several that land on one pixel the first stays, on every device.
    winners = index.new_full((size[0] * size[1] + 1,), count).scatter_reduce(
        0, index, pixels, "amin"
    )
    with_none = torch.cat([field.flatten(1), field.new_zeros(3, 1)], 1)
    return with_none.gather(1, winners[:-1].expand(3, -1)).view(3, *size)


def _through(chain: Chain, specs: Sequence[Spec], points: Points) -> Points:
    for op, spec in zip(chain, specs, strict=False):
        points = forwards(op, spec, *points)
    return points


def _turned(
    frame: Spec, vectors: torch.Tensor, valid: torch.Tensor, first: Chain, second: Chain
) -> torch.Tensor:
    """Source vectors at output pixels, as output vectors. Each of their ends has its chain."""
    u, v = vectors
    if first == second and not any(isinstance(op, ops.Perspective | ops.Elastic) for op in first):
        (xx, xy, _), (yx, yy, _), _ = matrix_of(frame, first).tolist()
        return torch.stack([u * xx + v * xy, u * yx + v * yy])
    specs = specs_along(frame, first)
    x, y = start = centres(u.shape, u)
    for op, spec in reversed(list(zip(first, specs, strict=False))):
        x, y = backwards(op, spec, x, y)
    end = _through(second, specs_along(frame, second), (x + u, y + v))
    return torch.stack([end[0] - start[0], end[1] - start[1]]).where(valid, 0)
