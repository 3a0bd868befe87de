"""Targets with no position in the picture: labels and untouched values."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.plan import Geometry
from clipaug.targets.base import (
    Pairs,
    Resampler,
    Self,
    Target,
    as_tensor,
    checked_pairs,
    partners,
    picked,
    runs_backwards,
)


class _NonSpatial(Target):
    _is_spatial = False

    def _timed(self: Self, geometry: Geometry, for_image: bool) -> tuple[Self, Geometry, bool]:
        return self, geometry, False


class Keep(_NonSpatial):
    """A value in a sample that no step is to change, however much it looks like a picture.

    Most values pass through a pipeline with no wrapper. But one that looks as if it should have
    moved with the clip raises an error or warns: a second array of the clip's size, for example.
    Wrap it in `Keep` to say that it is meant to stay. It comes out still wrapped. The label of a
    `VideoDataset` needs no wrapper, even if it is a row as long as the clip.

    Args:
        data: Anything.

    Attributes:
        data: The value as it was given. Collation stacks tensors, arrays and numbers into a tensor.

    Example:
        >>> clip = torch.zeros(4, 3, 90, 160)
        >>> out = ca.CenterCrop(64)({"video": clip, "original": ca.Keep(clip)})
        >>> out["video"].shape, out["original"].data.shape
        (torch.Size([4, 3, 64, 64]), torch.Size([4, 3, 90, 160]))
    """

    def __init__(self, data: Any) -> None:
        self.data = data

    @classmethod
    def _evened(cls, items: Sequence[Keep]) -> Sequence[Keep]:
        def stackable(data: Any) -> Any:
            if isinstance(data, torch.Tensor | np.ndarray | numbers.Number):
                with suppress(ValueError):  # such as strings or fractions
                    return as_tensor("Keep", "data", data)
            return [data]  # a list never stacks, so equal values are not merged into one

        return [Keep(stackable(item.data)) for item in items]


class Label(_NonSpatial):
    """A clip's class that changes when the clip is flipped or played backwards, like "push left".

    Put it in a sample beside the clip, and it comes out as a new `Label`. A class that is in no
    pair stays as it is, and a label that can never change needs no wrapper. For a class on each
    frame, use `Series`.

    Put `MixUp` and `CutMix` after the steps that change the label. A flip that would change it
    raises an error after mixing, and also inside `PerFrame` or `Drift`.

    Args:
        data: A class name, one or more class indices, or floats or booleans with a score for each
            class on the last axis.
        hflip: The pairs of classes that change places in a horizontal flip, as a list of pairs or
            a dict. Use names if `data` is a name, and otherwise indices.
        vflip: The pairs of classes that change places in a vertical flip.
        reverse: The pairs of classes that change places when the clip is played backwards.

    Attributes:
        data: The class. A name or a Python int stays one, and anything else is a tensor.
        hflip: The pairs for a horizontal flip.
        vflip: The pairs for a vertical flip.
        reverse: The pairs for a time reversal.

    Raises:
        ValueError: If a class has two partners, or names are mixed with indices.

    Example:
        >>> clip = torch.zeros(4, 3, 8, 8)
        >>> label = ca.Label("open", reverse=[("open", "close")])
        >>> _, label = ca.RandomTimeReversal(p=1)(clip, label)
        >>> label.data
        'close'
    """

    def __init__(
        self,
        data: Any,
        *,
        hflip: Iterable[Any] = (),
        vflip: Iterable[Any] = (),
        reverse: Iterable[Any] = (),
    ) -> None:
        self.data = data if isinstance(data, int | str) else as_tensor("Label", "data", data)
        self.hflip = checked_pairs("Label", "hflip", hflip)
        self.vflip = checked_pairs("Label", "vflip", vflip)
        self.reverse = checked_pairs("Label", "reverse", reverse)
        for first, _ in (*self.hflip, *self.vflip, *self.reverse):
            if isinstance(first, str) != isinstance(data, str):
                raise ValueError(
                    f"Label: {data!r} can never be {first!r}. Use names or numbers for both."
                )

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(getattr(self.data, "shape", ()))

    def _check(self, frames: int) -> None:
        """Accept any shape, since a label is for the whole clip."""

    def _pairs_for(self, op: ops.Op, frames: int) -> Pairs:
        """The pairs of classes that `op` swaps, on a clip of this many frames."""
        if type(op) is ops.Flip:
            return self.hflip if op.horizontal else self.vflip
        if type(op) is ops.PickFrames and frames > 1:
            return self.reverse if runs_backwards(op.indices) else ()
        if type(op) is ops.EachFrame and any(self._pairs_for(o, 1) for c in op.chains for o in c):
            raise InputError("its frames are flipped one by one, so the clip has no one class.")
        return ()

    def _follow(self, geometry: Geometry, resample: Resampler) -> Label:
        data, frames, is_mixed = self.data, geometry.source.num_frames, False
        if (
            self._shape == (frames,)
            and frames > 1
            and not _is_scores(data)
            and geometry.holds(ops.PickFrames)
        ):
            warnings.warn(  # several classes of the whole clip may be as many by chance
                "A Label has as many classes as its clip has frames, and stays as it is while "
                "frames are picked. If it has a class for each frame, use ca.Series.",
                stacklevel=2,
            )
        for op in geometry.ops:
            is_mixed |= type(op) is ops.Mix
            if pairs := self._pairs_for(op, frames):
                if is_mixed:
                    raise InputError("it is flipped or reversed after mixing. Put the mixing last.")
                data = _swapped(data, partners(pairs))
            frames = len(op.indices) if type(op) is ops.PickFrames else frames
        return self._with(data=data)

    @classmethod
    def _evened(cls, items: Sequence[Label]) -> Sequence[Label]:
        return [
            item._with(
                data=[item.data] if isinstance(item.data, str) else torch.as_tensor(item.data)
            )
            for item in items
        ]


def _is_scores(data: torch.Tensor) -> bool:
    return data.ndim > 0 and (data.is_floating_point() or data.dtype is torch.bool)


def _swapped(data: Any, partner_of: dict[Any, Any]) -> Any:
    if not isinstance(data, torch.Tensor):
        return partner_of.get(data, data)
    if _is_scores(data):
        if max(partner_of) >= data.shape[-1]:
            raise InputError(
                f"it has scores for {data.shape[-1]} classes, and a pair names {max(partner_of)}."
            )
        order = [partner_of.get(index, index) for index in range(data.shape[-1])]
        return picked(data.movedim(-1, 0), order).movedim(0, -1).contiguous()
    result = data
    for old, new in partner_of.items():
        result = result.masked_fill(data == old, new)
    return result
