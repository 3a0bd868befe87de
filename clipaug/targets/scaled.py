"""`Scaled`: a clip at a multiple of another's size, and the ops that move it on its own grid."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from clipaug.compat import register_collation
from clipaug.plan import ops
from clipaug.plan.axis import Border, fold
from clipaug.plan.fields import stored
from clipaug.plan.ops import Op, specs_along
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.base import plain
from clipaug.targets.points import backwards, centres

_MOST_FACTOR = 64


class Scaled:
    """A second clip at a whole multiple of the main one's size, as in super-resolution.

    Put it in a sample beside the smaller clip, and it comes out as a new `Scaled`. Sizes and places
    in the pipeline are in the smaller clip's pixels, and this clip gets `factor` times them. So
    ``RandomCrop(64)`` takes 256 pixels of it at a factor of 4, from exactly the same place.

    It is a clip, so colour steps and conversions reach it too, with the same choices. Blurs, noise
    and codecs work in its own pixels. Use `Only` for steps that are for one of the two. It gives no
    mask of patches or padding, and a function that reaches it must be marked `pixels_only`.

    Args:
        data: A clip, an image or a batch, in any form that a pipeline takes, with as many frames as
            the main one.
        factor: How many times as high and as wide its frames are, from 1 to 64. None works that out
            from the two sizes. ``keys={"gt": "scaled"}`` does the same for a clip with no wrapper.

    Attributes:
        data: The clip.
        factor: The factor that was given.

    Example:
        >>> small, large = torch.rand(4, 3, 45, 80), torch.rand(4, 3, 180, 320)
        >>> small, large = ca.RandomCrop(16)(small, ca.Scaled(large, 4))
        >>> small.shape, large.data.shape
        (torch.Size([4, 3, 16, 16]), torch.Size([4, 3, 64, 64]))
    """

    __module__ = "clipaug"  # so that pickles do not depend on which file it is in

    def __init__(self, data: Any, factor: int | None = None) -> None:
        factor = plain(factor)
        is_whole = isinstance(factor, numbers.Integral) and not isinstance(factor, bool)
        if factor is not None and not (is_whole and 1 <= factor <= _MOST_FACTOR):
            raise ValueError(
                f"Scaled: factor must be an integer from 1 to {_MOST_FACTOR}, got {factor!r}. "
                "Wrap the larger of the two clips."
            )
        self.data, self.factor = data, factor

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Scaled:
        """Move the clip, which must be a tensor, to a device.

        Args:
            device: Where to put it, such as "cuda" or a `torch.device`.
            non_blocking: Whether a copy from pinned memory may return before it has finished.

        Returns:
            A new `Scaled`.
        """
        return Scaled(self.data.to(torch.device(device), non_blocking=non_blocking), self.factor)

    def pin_memory(self) -> Scaled:
        """Copy the clip to pinned memory. A `DataLoader` with `pin_memory=True` calls this for you.

        Returns:
            A new `Scaled`.
        """
        return Scaled(self.data.pin_memory(), self.factor) if hasattr(self.data, "to") else self

    def __repr__(self) -> str:
        shape = getattr(self.data, "shape", None)
        text = repr(self.data) if shape is None else f"shape={tuple(shape)}"
        return f"Scaled({text}, factor={self.factor})"


def shared_factor(items: Sequence[Scaled]) -> int | None:
    """That of their batch. If they differ, each is worked out from its clip's size."""
    return items[0].factor if len({item.factor for item in items}) == 1 else None


register_collation(
    Scaled,
    lambda items, collate_fn_map: Scaled(
        default_collate([item.data for item in items]), shared_factor(items)
    ),
)


def as_scaled(kind: Any) -> Scaled | None:
    """What stands for a leaf's kind, if that says that the leaf is a scaled clip."""
    if type(kind) is Scaled:
        return kind
    if kind is Scaled or (type(kind) is partial and kind.func is Scaled):
        made: Scaled = kind(None)
        return made
    return Scaled(None) if kind == "scaled" else None


def enlarged(chain: Sequence[Op], spec: Spec, factor: int) -> tuple[Op, ...]:
    """The same motion on frames of `factor` times the size of `spec`, with no masks."""
    pairs = zip(chain, specs_along(spec, chain), strict=False)
    return tuple(
        [_enlarged(op, before, factor) for op, before in pairs if not isinstance(op, ops.MaskOp)]
    )


def _times(op: Op, factor: int, *names: str) -> Op:
    return op.replace(**{name: getattr(op, name) * factor for name in names})


def _enlarged(op: Op, spec: Spec, factor: int) -> Op:
    def box(sides: Any) -> Any:
        return sides and tuple([side * factor for side in sides])

    match op:
        case ops.Crop() | ops.KeepCentred():
            return _times(op, factor, "top", "left", "height", "width")
        case ops.Resize() | ops.AsPatches():
            return _times(op, factor, "height", "width")
        case ops.Pad() if op.mode == "reflect" and factor > 1:
            return _reflected(op, spec, factor)
        case ops.Pad():
            return _times(op, factor, "left", "top", "right", "bottom")
        case ops.ProjectiveOp():
            growth = np.array([[1, 1, factor], [1, 1, factor], [1 / factor, 1 / factor, 1]])
            inverse = (np.reshape(op.inverse(spec), (3, 3)) * growth).ravel().tolist()
            size = op.after(spec).size
            fields: Any = *_sampling(op), None if size == spec.size else box(size)
            return ops.Perspective(tuple(inverse[:8]), *fields)
        case ops.Elastic() | ops.Grid():
            x, y = centres(size := box(op.after(spec).size), torch.empty(0, device="cpu"))
            x, y = torch.broadcast_tensors(*backwards(op, spec, x / factor, y / factor))
            points = torch.stack([x / spec.width, y / spec.height], -1) * 2 - 1
            return ops.Grid(size, stored(points.numpy()), *_sampling(op))
        case ops.Erase() | ops.Noise() | ops.Mix():
            return op.replace(box=box(op.box))
        case ops.Occlude():
            return op.replace(boxes=tuple(map(box, op.boxes)))
        case ops.NestedOp():
            spec = with_length(spec, 1) if type(op) is ops.EachFrame else spec
            return op.replace(chains=tuple([enlarged(each, spec, factor) for each in op.chains]))
    return op


def _sampling(op: ops.WarpOp) -> tuple[Any, ...]:
    return op.interpolation, op.fill, op.damped, op.mask_fill, op.mode


def _reflected(op: ops.Pad, spec: Spec, factor: int) -> Op:
    """A reflection leaves out the smaller clip's last pixel, which is `factor` pixels here."""
    axes = []
    for before, side, after in ((op.left, spec.width, op.right), (op.top, spec.height, op.bottom)):
        pixels, parts = np.divmod(np.arange(-before * factor, (side + after) * factor), factor)
        sources = fold(pixels, side, Border.REFLECT)
        is_mirrored = pixels % max(2 * side - 2, 1) != sources
        places = sources * factor + np.where(is_mirrored, factor - 1 - parts, parts)
        axes.append((places + 0.5) * 2 / (side * factor) - 1)
    grid = np.stack(np.meshgrid(*axes), -1)
    return ops.Grid((len(axes[1]), len(axes[0])), stored(grid), "nearest", (0.0,), False)
