"""Optical flow, whose vectors scale, flip and turn with the picture, and chain across frames.

A "field" here is (3, H, W): u, v, and a weight that is 1 where the flow is valid. All three are 0
where it is not.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from clipaug.backends.torch.geometry import working
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.ops import per_frame, specs_along
from clipaug.plan.plan import Geometry, matrix_of, spatial_ops
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.base import Resampler, Target, as_tensor
from clipaug.targets.planes import plane_ops
from clipaug.targets.points import Points, backwards, centres, forwards, inside, sampled

# An interpolated sample is valid if at most this share of it comes from invalid pixels.
_MAX_INVALID_SHARE = 1e-3

_Chain = tuple[ops.Op, ...]


def _pack_field(vectors: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    # Multiply by the mask, since `where` takes ten times as long on a CPU.
    weight = valid.unsqueeze(-3).to(vectors.dtype)
    return torch.cat([vectors.nan_to_num(0.0, 0.0, 0.0) * weight, weight], -3)


def _unpack_field(field: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Split a field, which may have been interpolated, into vectors and validity."""
    weight = field[..., 2:, :, :]
    valid = weight > 1 - _MAX_INVALID_SHARE
    return field[..., :2, :, :] / weight.clamp(min=0.5) * valid.to(field.dtype), valid.squeeze(-3)


def _flow_between(fields: torch.Tensor, start: int, end: int) -> torch.Tensor:
    """The field from frame `start` to `end`, given the field from each frame to the next."""
    if start == end or not 0 <= end <= len(fields):
        still = fields.new_zeros(fields.shape[1:])
        still[2].fill_(start == end)
        return still
    if end < start:
        return _reversed(_flow_between(fields, end, start))
    total = fields[start]
    for following in fields[start + 1 : end]:
        x, y = centres(total.shape[1:], total)
        more, valid = _unpack_field(sampled(following, x + total[0], y + total[1], "zeros"))
        total = _pack_field(total[:2] + more, valid & (total[2] > 0))
    return total


def _pixel_index(
    x: torch.Tensor, y: torch.Tensor, valid: torch.Tensor, size: tuple[int, ...]
) -> torch.Tensor:
    """Each point's row-major pixel index, or `height * width` if it is invalid or outside."""
    height, width = size
    valid = valid & ((x >= 0) & (x < width)) & ((y >= 0) & (y < height))
    outside = height * width
    return (y.long() * width + (x.long() - outside)).mul(valid.long()).add_(outside).flatten()


def _reversed(field: torch.Tensor) -> torch.Tensor:
    """Invert a field.

    A pixel is valid if some vector lands on it and all that do agree. The rest are occlusions.
    """
    size = field.shape[1:]
    x, y = centres(size, field)
    index = _pixel_index(x + field[0], y + field[1], field[2] > 0, size).expand(2, -1)
    least, most = (
        field.new_full((2, size.numel() + 1), torch.nan)
        .scatter_reduce(1, index, -field[:2].flatten(1), reduction, include_self=False)[:, :-1]
        .unflatten(1, size)
        for reduction in ("amin", "amax")
    )
    return _pack_field((least + most) / 2, (most - least <= 1).all(0))


class Flow(Target):
    """Optical flow between the frames of a clip, whose vectors scale, flip and turn with it.

    Put it in a sample beside the clip, and it comes out as a new `Flow`. Pass a pair of images as
    one clip, `[first, second]`. The vectors take in the camera motion that `PerFrame` and `Drift`
    add. The result is not valid, and its vectors are 0, on borders that a step adds and wherever
    an unknown or non-finite vector would have had a share.

    The flow of a batch moves clip by clip, while its masks and maps share their GPU launches.

    After a temporal step, the flow leads from each output frame to the next:

    - Where frames were skipped, their fields are chained. The result is not valid where the path
      leaves the frame or meets an unknown vector. Chaining cannot see an occlusion that `valid`
      does not mark.
    - Where a frame repeats, the flow is zero.
    - Where time runs backwards, the field is inverted. The result is not valid where no vector
      lands, or where those that land disagree by more than a pixel.

    Args:
        data: A tensor or array of shape (T - 1, 2, H, W), whatever the clip's layout. Field `t` is
            the motion (u, v) in pixels from frame `t` to the next, with u to the right and v down.
            Two frames may have (2, H, W). T fields are accepted too, the last of which leads out
            of the clip. A batch has B in front.
        valid: Where the flow is known, as booleans in the shape of `data` without its axis of 2.
            By default, everywhere.
        sparse: Whether only scattered pixels have a vector, as in KITTI. Each vector is then moved
            to its nearest output pixel, and `valid` is needed. Dense flow is interpolated.

    Attributes:
        data: The vectors, as floats of shape (T - 1, 2, H, W).
        valid: Booleans of shape (T - 1, H, W), true where the flow is known.
        sparse: Whether the flow is sparse.

    Example:
        Everything moves 1 pixel to the right. Then the frames are doubled in size and mirrored.

        >>> clip = torch.zeros(2, 3, 8, 8)
        >>> vectors = torch.zeros(1, 2, 8, 8)
        >>> vectors[:, 0] = 1
        >>> aug = ca.Compose([ca.Resize(16), ca.RandomHorizontalFlip(p=1)])
        >>> _, flow = aug(clip, ca.Flow(vectors))
        >>> flow.data[0, 0, 4, 4]
        tensor(-2.)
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
        return [item._with(_is_whole=all(other._is_whole for other in items)) for item in items]

    def pin_memory(self) -> Flow:
        """Copy the vectors and `valid` to pinned memory, from which uploads to a GPU are faster.

        A `DataLoader` with `pin_memory=True` calls this for you.

        Returns:
            A new `Flow`.
        """
        return self._map(lambda tensor: tensor.contiguous().pin_memory())

    def _details(self) -> list[str]:
        return ["sparse=True"] if self.sparse else []

    @property
    def _size(self) -> tuple[int, ...]:
        return self._shape[-2:]

    def _timed(self, geometry: Geometry, for_image: bool) -> tuple[Flow, Geometry, bool]:
        if self.data.ndim > 3:
            return self, geometry, False
        is_kept = len(geometry.frames) == geometry.source.num_frames
        return self._map(lambda tensor: tensor[None]), geometry, is_kept

    def _check(self, frames: int) -> None:
        if self.data.ndim != 4 or len(self.data) not in (frames - 1, frames):
            raise InputError(
                f"its shape {self._shape} does not start with a field for each of the "
                f"{frames - 1} steps between the clip's {frames} frames."
            )

    def _follow(self, geometry: Geometry, resample: Resampler) -> Flow:
        vectors, valid = self._moved(geometry, resample)
        return self._with(data=vectors.to(self.data.dtype), valid=valid, _is_whole=False)

    def _moved(self, geometry: Geometry, resample: Resampler) -> tuple[torch.Tensor, torch.Tensor]:
        frames, chains = list(geometry.frames), geometry.by_frame()
        if len(self.data) == geometry.source.num_frames:  # the last field leads out of the clip
            frames.append(2 * frames[-1] - frames[-2] if len(frames) > 1 else frames[-1] + 1)
            chains.append(chains[-1])
        if len(frames) == 1:
            vectors = self.data.new_empty((0, 2, *geometry.output.size))
            return vectors, vectors[:, 0].bool()
        frame, first, last = with_length(geometry.source, 1), frames[0], frames[-1]
        is_run = frames == list(range(first, last + 1)) and last <= len(self.data)
        if self._is_whole and is_run and not _may_lose_flow(geometry):
            return _scaled(working(self.data[first:last]), frame, chains[0], resample)
        fields = [self._between(*pair) for pair in pairwise(frames)]
        if self.sparse:
            moved = torch.stack([*map(_scattered, fields, [frame] * len(fields), chains)])
        else:
            steps = plane_ops(
                per_frame([*map(_without_mirrors, chains[:-1])]), True, lambda _: (0,)
            )
            moved = resample([torch.stack(fields)], [steps], "TCHW")[0]
        vectors, valid = _unpack_field(moved)
        turned = map(partial(_output_vectors, frame), vectors, valid, chains, chains[1:])
        return torch.stack([*turned]), valid

    def _between(self, start: int, end: int) -> torch.Tensor:
        first, last = max(min(start, end), 0), max(start, end)
        vectors = working(self.data[first:last])
        valid = self.valid[first:last] & (vectors[:, 0] + vectors[:, 1]).isfinite()
        return _flow_between(_pack_field(vectors, valid), start - first, end - first)


def _scaled(
    vectors: torch.Tensor, frame: Spec, chain: _Chain, resample: Resampler
) -> tuple[torch.Tensor, torch.Tensor]:
    """Move fully valid flow through crops, flips and resizes, reading only the region needed."""
    factors = matrix_of(frame, chain).diagonal()[:2]
    scale = ops.Normalize((0.0,), tuple((1 / factors).tolist()))
    moved = resample([vectors], [(*plane_ops(chain, True, lambda _: (0,)), scale)], "TCHW")[0]
    if moved.device.type == "cpu" and moved.sum().isfinite():
        return moved, torch.ones_like(moved[:, 0], dtype=torch.bool)
    valid = (moved[:, 0] + moved[:, 1]).isfinite()
    return moved.where(valid[:, None], 0), valid


def _may_lose_flow(geometry: Geometry) -> bool:
    """Whether some pixel of the result may have no valid vector, though every source pixel has."""
    spatial = spatial_ops(geometry.ops)
    return geometry.holds(ops.EachFrame) or any(op.adds_border for op in spatial)


def _without_mirrors(chain: _Chain) -> _Chain:
    """Make all padding constant, since a mirrored or repeated border has no true flow."""
    bordered = ops.Pad | ops.WarpOp
    return tuple(op.replace(mode="constant") if isinstance(op, bordered) else op for op in chain)


def _scattered(field: torch.Tensor, frame: Spec, chain: _Chain) -> torch.Tensor:
    """Move sparse flow: each valid vector goes to the output pixel that its pixel lands on."""
    (x, y), valid, specs = centres(frame.size, field), field[2] > 0, specs_along(frame, chain)
    for op, before, after in zip(chain, specs, specs[1:], strict=False):
        x, y = forwards(op, before, x, y)
        valid = valid & inside(x, y, after)
    size, count = specs[-1].size, valid.numel()
    index, pixels = _pixel_index(x, y, valid, size), torch.arange(count, device=field.device)
    # If several vectors land on one pixel, the first wins, so that all devices agree.
    winners = index.new_full((size[0] * size[1] + 1,), count).scatter_reduce(
        0, index, pixels, "amin"
    )
    with_blank = torch.cat([field.flatten(1), field.new_zeros(3, 1)], 1)
    return with_blank.gather(1, winners[:-1].expand(3, -1)).view(3, *size)


def _through(chain: _Chain, specs: Sequence[Spec], points: Points) -> Points:
    for op, spec in zip(chain, specs, strict=False):
        points = forwards(op, spec, *points)
    return points


def _output_vectors(
    frame: Spec, vectors: torch.Tensor, valid: torch.Tensor, first: _Chain, second: _Chain
) -> torch.Tensor:
    """Convert vectors, already at their output pixels, from source to output coordinates.

    A vector's tail goes through the ops `first`, and its head, a frame later, through `second`.
    """
    u, v = vectors
    if first == second and not any(isinstance(op, ops.Perspective | ops.FieldOp) for op in first):
        (xx, xy, _), (yx, yy, _), _ = matrix_of(frame, first).tolist()
        return torch.stack([u * xx + v * xy, u * yx + v * yy])
    specs = specs_along(frame, first)
    x, y = start = centres(u.shape, u)
    for op, spec in reversed(list(zip(first, specs, strict=False))):
        x, y = backwards(op, spec, x, y)
    end = _through(second, specs_along(frame, second), (x + u, y + v))
    return torch.stack([end[0] - start[0], end[1] - start[1]]).where(valid, 0)
