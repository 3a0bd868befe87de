"""Transforms whose result is a tuple: several views of a clip, or a clip and a patch mask.

Steps that come after the views run on every view, with the same draw.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, overload

import numpy as np
import torch

from clipaug.io.lazy import LazyClip
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import ForViews
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import Step
from clipaug.transforms.crops import central_corner
from clipaug.transforms.ranges import (
    ASPECTS,
    SHARE,
    SIZE,
    Integer,
    IntervalOrNumber,
    Ranges,
    checked,
)
from clipaug.transforms.temporal import evenly_spaced
from clipaug.transforms.warps import HORIZONTAL, VERTICAL


class _MakesTuple(Transform):
    _makes_tuple = True

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __call__(
            self, clip: torch.Tensor | LazyClip, /, *, seed: Any = None, seeds: Any = None
        ) -> tuple[Any, ...]: ...
        @overload
        def __call__(self, *inputs: Any, seed: Any = None, seeds: Any = None) -> Any: ...
        def __call__(self, *inputs: Any, seed: Any = None, seeds: Any = None) -> Any: ...


class Views(_MakesTuple):
    """Make several versions of a clip, called views, each with its own random choices.

    The result has a tuple of the views in place of the clip, and likewise for each target. For a
    batch, each item of the tuple is a stacked batch. Views of views come out as one flat tuple, and
    `Plan.views` has a plan for each. A pipeline may make up to 10,000 views of a clip.

    All views share the steps before this one. Later steps run on every view, with the same random
    choices. A later callable gets each view alone, so stack the views after the pipeline.

    A pipeline takes one clip or batch at a time, so views that were collated need a call each.
    To use `MixUp` or `CutMix` with views, put both in one pipeline that runs on the batch.

    Args:
        transforms: The step that makes a view, or a list with a step for each view. Use a `Compose`
            for a view of several steps.
        n: How many times to repeat that list, from 1 to 1,024. Steps `[a, b]` with `n=2` give the
            views `(a, b, a, b)`.

    Example:
        The two views of contrastive training:

        >>> view = ca.Compose([ca.RandomTemporalCrop(8), ca.RandomResizedCrop(64)])
        >>> query, key = ca.Views(view, n=2)(torch.rand(16, 3, 90, 160))
        >>> query.shape, torch.equal(query, key)
        (torch.Size([8, 3, 64, 64]), False)
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"n": Integer(1, 1024, usual=(1, 8))}

    def __init__(self, transforms: Step | Sequence[Step], n: int = 1) -> None:
        super().__init__()
        check = Arguments(self)
        steps = check.items("transforms", transforms, (), "a transform, or a list with one a view")
        self.transforms = [self._adopt(step) for step in steps]
        self.n = checked(self, "n", n)

    def _parts(self) -> Sequence[Any]:
        return self.transforms

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForViews(self.transforms * self.n)


class _Crops(_MakesTuple):
    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE}

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = checked(self, "size", size)

    def _five(self, spec: Spec) -> list[ops.Crop]:
        """The top left, top right, bottom left, bottom right and central crop."""
        bottom, right = spec.height - self.size[0], spec.width - self.size[1]
        if min(bottom, right) < 0:
            raise InputError(
                f"cannot take {self.size[0]}x{self.size[1]} from frames of "
                f"{spec.height}x{spec.width}. Resize first."
            )
        corners = (0, 0), (0, right), (bottom, 0), (bottom, right), central_corner(spec, self.size)
        return [ops.Crop(*corner, *self.size) for corner in corners]


class ThreeCrop(_Crops):
    """Crop the start, the centre and the end of a clip's long side, as is usual for testing.

    The crops lie along the axis that has more room to spare, from left to right or from top to
    bottom, and are centred on the other axis.

    The result has a tuple of the three crops in place of the clip, and likewise for each target.
    Later steps run on every crop, with the same random choices.

    Args:
        size: Each crop's (height, width) in pixels, or one number for a square. It must fit in the
            frame.

    Example:
        >>> torch.stack(ca.ThreeCrop(90)(torch.zeros(8, 3, 90, 160))).shape
        torch.Size([3, 8, 3, 90, 90])
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        *_, last, centre = self._five(spec)
        if last.top > last.left:
            return ForViews([centre.replace(top=0), centre, centre.replace(top=last.top)])
        return ForViews([centre.replace(left=0), centre, centre.replace(left=last.left)])


class FiveCrop(_Crops):
    """Crop the four corners and the centre of a clip.

    The order is top left, top right, bottom left, bottom right, centre.

    The result has a tuple of the five crops in place of the clip, and likewise for each target.
    Later steps run on every crop, with the same random choices.

    Args:
        size: Each crop's (height, width) in pixels, or one number for a square. It must fit in the
            frame.

    Example:
        >>> torch.stack(ca.FiveCrop(64)(torch.zeros(8, 3, 90, 160))).shape
        torch.Size([5, 8, 3, 64, 64])
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForViews(self._five(spec))


class TenCrop(_Crops):
    """Crop the four corners and the centre of a clip, and then those of its mirror image.

    Each five are in the order top left, top right, bottom left, bottom right, centre.

    The result has a tuple of the ten crops in place of the clip, and likewise for each target.
    Later steps run on every crop, with the same random choices.

    Args:
        size: Each crop's (height, width) in pixels, or one number for a square. It must fit in the
            frame.
        vertical_flip: Whether the mirror image swaps top and bottom, and not left and right.

    Example:
        >>> torch.stack(ca.TenCrop(64)(torch.zeros(8, 3, 90, 160))).shape
        torch.Size([10, 8, 3, 64, 64])
    """

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = Arguments(self).flag("vertical_flip", vertical_flip)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        crops, flip = self._five(spec), VERTICAL if self.vertical_flip else HORIZONTAL
        return ForViews([*crops, *((flip, crop) for crop in crops)])


class SlowFastPathways(_MakesTuple):
    """Split a clip into the two inputs of a SlowFast model: a few of its frames, and all of them.

    The result has `(slow, fast)` in place of the clip, and likewise for each target. Of T frames,
    `slow` has T // alpha, evenly spaced from the first to the last, and `fast` has all. Later steps
    run on both, with the same random choices.

    Args:
        alpha: How many times as many frames `fast` has as `slow`. An integer from 1 to the clip's
            length.

    Example:
        >>> slow, fast = ca.SlowFastPathways(alpha=4)(torch.zeros(32, 3, 16, 16))
        >>> len(slow), len(fast)
        (8, 32)
    """

    _is_random = False
    _picks_frames = True
    _argument_ranges: ClassVar[Ranges] = {"alpha": Integer(usual=(1, 16))}

    def __init__(self, alpha: int = 4) -> None:
        super().__init__()
        self.alpha = checked(self, "alpha", alpha)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if spec.num_frames < self.alpha:
            raise InputError(
                f"alpha={self.alpha} leaves the slow pathway none of {spec.num_frames} frames. "
                "Pass a longer clip or a smaller alpha."
            )
        return ForViews([evenly_spaced(spec.num_frames, spec.num_frames // self.alpha), None])


class _Masking(_MakesTuple):
    """The base of transforms that draw a patch mask. They change no pixel."""

    _argument_ranges: ClassVar[Ranges] = {
        "patch_size": replace(SIZE, usual=(4, 64), unit=None),
        "tubelet": Integer(usual=(1, 16)),
    }

    def __init__(self, patch_size: Size, tubelet: int) -> None:
        super().__init__()
        self.patch_size = checked(self, "patch_size", patch_size)
        self.tubelet = checked(self, "tubelet", tubelet)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        raise NotImplementedError

    def draw(self, rng: Rng, spec: Spec) -> Any:
        sizes, units = (spec.num_frames, *spec.size), (self.tubelet, *self.patch_size)
        shape, left_over = zip(*map(divmod, sizes, units), strict=True)
        if any(left_over):
            raise InputError(
                f"(frames, height, width) = {sizes} is no multiple of (tubelet, patch_size) = "
                f"{units}. Crop first, or change them."
            )
        hidden = np.zeros(shape[1:], dtype=bool)
        self._hide(rng, hidden)
        return ops.PatchMask(shape, hidden.tobytes() * shape[0])


class TubeMask(_Masking):
    """Draw VideoMAE's mask for a clip, which hides the same random patches at every time step.

    No pixel changes. The result has `(clip, mask)` in place of the clip. The mask is true where a
    patch is hidden, and has the shape (T / tubelet, H / patch height, W / patch width), with B in
    front for a batch. It is a boolean tensor on the clip's device, or an array if the result is an
    array or PIL frames.

    The mask fits the clip as it is at this step and does not follow later steps, so put this after
    all that move or pick pixels or frames. A mask that is drawn after `Views` follows its view in
    the tuple, as in `(view, mask, view, mask)`. One that is drawn before them comes last.

    Args:
        ratio: The share of the patches that is hidden, from 0 to 1. Their number is rounded down.
        patch_size: A patch's (height, width) in pixels, or one number for a square. The frame's
            sides must be multiples of it.
        tubelet: How many frames one time step of the mask covers, at least 1. The clip's length
            must be a multiple of it.

    Example:
        >>> clip, mask = ca.TubeMask(0.75)(torch.zeros(16, 3, 64, 64))
        >>> mask.shape, int(mask[0].sum())
        (torch.Size([8, 4, 4]), 12)
    """

    _argument_ranges: ClassVar[Ranges] = {"ratio": SHARE}

    def __init__(self, ratio: float = 0.9, patch_size: Size = 16, tubelet: int = 2) -> None:
        super().__init__(patch_size, tubelet)
        self.ratio = checked(self, "ratio", ratio)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        hidden.flat[rng.permutation(hidden.size)[: int(self.ratio * hidden.size)]] = True


class BlockMask(_Masking):
    """Draw V-JEPA's mask for a clip, which hides the same rectangles of patches at every time step.

    The rectangles, called blocks, have one random size. Each lies at its own random place, so they
    may overlap. At least one patch stays visible.

    No pixel changes. The result has `(clip, mask)` in place of the clip. The mask is true where a
    patch is hidden, and has the shape (T / tubelet, H / patch height, W / patch width), with B in
    front for a batch. It is a boolean tensor on the clip's device, or an array if the result is an
    array or PIL frames.

    The mask fits the clip as it is at this step and does not follow later steps, so put this after
    all that move or pick pixels or frames. A mask that is drawn after `Views` follows its view in
    the tuple, as in `(view, mask, view, mask)`. One that is drawn before them comes last.

    Args:
        num_blocks: How many blocks are hidden, from 1 to 1,024.
        scale: A block's area as a share of the frame's, from 0 to 1. Give one number, or a range
            (min, max) to draw it from.
        ratio: The range (min, max) from which a block's height over width is drawn, counted in
            patches. Each end is from 1 / 65,536 to 65,536.
        patch_size: A patch's (height, width) in pixels, or one number for a square. The frame's
            sides must be multiples of it.
        tubelet: How many frames one time step of the mask covers, at least 1. The clip's length
            must be a multiple of it.

    Example:
        >>> clip, mask = ca.BlockMask(num_blocks=2, scale=0.7)(torch.zeros(4, 3, 128, 128))
        >>> mask.shape, torch.equal(mask[0], mask[1])
        (torch.Size([2, 8, 8]), True)
    """

    _argument_ranges: ClassVar[Ranges] = {
        "num_blocks": Integer(1, 1024, usual=(1, 16)),
        "scale": IntervalOrNumber(0, 1),
        "ratio": ASPECTS,
    }

    def __init__(
        self,
        num_blocks: int = 8,
        scale: float | Sequence[float] = 0.15,
        ratio: Sequence[float] = (0.75, 1.5),
        patch_size: Size = 16,
        tubelet: int = 2,
    ) -> None:
        super().__init__(patch_size, tubelet)
        self.num_blocks = checked(self, "num_blocks", num_blocks)
        self.scale = checked(self, "scale", scale)
        self.ratio = checked(self, "ratio", ratio)

    def _hide(self, rng: Rng, hidden: np.ndarray) -> None:
        area, ratio = int(hidden.size * rng.uniform(*self.scale)), rng.uniform(*self.ratio)
        rows, columns = hidden.shape
        height = min(max(round(math.sqrt(area * ratio)), 1), rows)
        width = min(max(round(math.sqrt(area / ratio)), 1), columns)
        for _ in range(10):
            hidden[:] = False
            for _ in range(self.num_blocks):
                top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
                hidden[top : top + height, left : left + width] = True
            if not hidden.all():
                return
        hidden.flat[rng.integers(hidden.size)] = False
