"""Fitting frames of any shape to what a model takes, while keeping their aspect ratio."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_PIXELS, Spec, full_level
from clipaug.transforms.arguments import Arguments, Fill, Interpolation, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.crops import padding_ops
from clipaug.transforms.ranges import FILL, SIZE, Integer, Ranges, checked
from clipaug.transforms.resizing import Resampling

_LETTERBOX_GREY = 114 / 255


def covering(spec: Spec, height: int, width: int) -> tuple[int, int]:
    """The least size of the frame's shape that covers this one. Halves round up."""
    scale = max(height / spec.height, width / spec.width)
    return int(spec.height * scale + 0.5), int(spec.width * scale + 0.5)


class ResizeToCover(Resampling):
    """Resize a clip to the least size that covers a given one, keeping its aspect ratio.

    One side comes out as given, and the other as long or longer. Follow this step with `CenterCrop`
    or `RandomCrop` of the same size.

    Args:
        size: The (height, width) to cover in pixels, or one integer for a square.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "lanczos" or
            "area".
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> ca.ResizeToCover((60, 80))(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 60, 107])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE}

    def __init__(
        self, size: Size, interpolation: Interpolation = "bilinear", antialias: bool | None = True
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size = checked(self, "size", size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self._resize(*covering(spec, *self.size))


class ResizeToPixels(Resampling):
    """Resize a clip to sides that are a multiple, and to a number of pixels within a budget.

    This is the "smart resize" of Qwen-VL. Each side is rounded to the nearest multiple. If that is
    over the budget, the frame is scaled down to it and its sides are rounded down, to at least one
    multiple. If it is under `min_pixels`, the frame is scaled up and its sides are rounded up. So
    the aspect ratio changes a little.

    Args:
        max_pixels: The most pixels, or None for no limit.
        min_pixels: The fewest pixels, from 0.
        multiple: The number that must divide the result's height and width, at least 1.
        per: What the budget is for: each "frame", or the whole "clip".
        tubelet: For a "clip", the multiple to which its length is rounded up, as `ToPatches` will.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "lanczos" or
            "area".
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> clip = torch.zeros(8, 3, 90, 160)
        >>> ca.ResizeToPixels(multiple=28)(clip).shape
        torch.Size([8, 3, 84, 168])
        >>> ca.ResizeToPixels(64 * 64, multiple=16)(clip).shape
        torch.Size([8, 3, 48, 80])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {
        "max_pixels": Integer(1, MAX_PIXELS << 12, optional=True, usual=(4096, 1 << 20), step=1024),
        "min_pixels": Integer(0, MAX_PIXELS << 12, usual=(0, 1 << 20), step=1024),
        "multiple": Integer(usual=(1, 64)),
        "tubelet": Integer(usual=(1, 16), applies=lambda step, spec: step.per == "clip"),
    }

    def __init__(
        self,
        max_pixels: int | None = None,
        min_pixels: int = 0,
        multiple: int = 1,
        *,
        per: Literal["frame", "clip"] = "frame",
        tubelet: int = 1,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_pixels = checked(self, "min_pixels", min_pixels)
        self.max_pixels = checked(self, "max_pixels", max_pixels)
        if self.max_pixels and self.max_pixels < self.min_pixels:
            allowed = f"at least min_pixels, which is {self.min_pixels:,}"
            Arguments(self).refuse("max_pixels", allowed, max_pixels)
        self.multiple = checked(self, "multiple", multiple)
        self.per = Arguments(self).one_of("per", per, ("frame", "clip"))
        self.tubelet = checked(self, "tubelet", tubelet)

    def _loosest(self, value: Any) -> Any:
        return {"min_pixels": [0], "max_pixels": [None]}

    def draw(self, rng: Rng, spec: Spec) -> Any:
        unit = self.multiple
        frames = spec.num_frames + -spec.num_frames % self.tubelet if self.per == "clip" else 1
        counts = [round(side / unit) for side in spec.size]
        pixels, source = frames * math.prod(counts) * unit**2, frames * spec.height * spec.width
        if self.max_pixels and pixels > self.max_pixels:
            shrink = math.sqrt(source / self.max_pixels)
            counts = [math.floor(side / shrink / unit) for side in spec.size]
        elif pixels < self.min_pixels:
            grow = math.sqrt(self.min_pixels / source)
            counts = [math.ceil(side * grow / unit) for side in spec.size]
        return self._resize(*(max(count, 1) * unit for count in counts))


class Letterbox(Resampling):
    """Resize a clip to fit inside a size, keeping its aspect ratio, and pad it to that size.

    The picture is centred, and an odd pixel of padding goes at the bottom or right, as in YOLO. To
    take predictions back to the source, pass the plan to `invert`.

    Args:
        size: The result's (height, width) in pixels, or one integer for a square.
        fill: The value of the border: one number, or one for each channel, in the clip's range at
            this step. None is YOLO's grey, which is 114 for uint8. It applies to masks only as a
            dict by type, such as `{ca.Mask: 255, "others": 114}`.
        enlarge: Whether a frame that is smaller than `size` is scaled up. If not, it is only
            padded.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "lanczos" or
            "area".
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> clip = torch.zeros(1, 3, 90, 160, dtype=torch.uint8)
        >>> plan = ca.Letterbox(80).sample(clip)
        >>> ca.apply(plan, clip).shape
        torch.Size([1, 3, 80, 80])
        >>> ca.invert(plan, ca.Boxes([[[0, 17, 40, 62]]]))[0].tolist()
        [[0.0, 0.0, 80.0, 90.0]]
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE, "fill": FILL}

    def __init__(
        self,
        size: Size,
        fill: Fill = None,
        *,
        enlarge: bool = True,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size, self.fill = checked(self, "size", size), checked(self, "fill", fill)
        self.enlarge = Arguments(self).flag("enlarge", enlarge)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.size
        scale = min(height / spec.height, width / spec.width, math.inf if self.enlarge else 1)
        resize = self._resize(*(max(round(side * scale), 1) for side in spec.size))
        down, across, fill = height - resize.height, width - resize.width, self.fill
        if fill is None:
            grey = _LETTERBOX_GREY * full_level(spec.dtype)
            fill = grey if spec.dtype.is_floating_point else round(grey)
        sides = across // 2, down // 2, across - across // 2, down - down // 2
        return [resize, *padding_ops(resize.after(spec), sides, fill, "constant")]


class ToPatches(Transform):
    """Hand a clip over as a row for each patch, as a vision transformer takes it. Put this last.

    Rows go by time, and then by the patches' rows and columns. Within a row, values go by channel,
    frame, y and x, as in the flattened weight of a 3-D convolution. Targets keep their shapes.

    On a CPU this costs no pass over memory, unless the last pass also adds a constant border. On a
    GPU it is one more copy.

    Args:
        patch_size: A patch's (height, width) in pixels, or one number for a square.
        tubelet: How many frames a patch spans. A clip whose length is no multiple of this holds its
            last frame.
        merge: The side of the square blocks of patches whose rows stay together, for a model that
            merges them. The frame's sides must be multiples of `merge * patch_size`.
        packed: Whether the rows of a batch's clips are laid end to end, as Qwen-VL takes them.
            The clips may then differ in length and size.

    Returns:
        A tensor (rows, values) in place of the clip, with B in front for a batch. If `packed`, it
        is the pair `(rows, grid)`, where `rows` has no B. `grid` is (B, 3), or (1, 3) for a single
        clip, with each clip's number of patches in time, down and across.

    Example:
        >>> ca.ToPatches(16, tubelet=2)(torch.zeros(8, 3, 64, 96)).shape
        torch.Size([96, 1536])
        >>> clips = [torch.zeros(8, 3, 64, 96), torch.zeros(2, 3, 32, 32)]
        >>> rows, grid = ca.ToPatches(16, tubelet=2, packed=True)(clips)
        >>> rows.shape, grid.tolist()
        (torch.Size([100, 1536]), [[4, 4, 6], [1, 2, 2]])
    """

    _is_random = False
    _picks_frames = True
    _argument_ranges: ClassVar[Ranges] = {
        "patch_size": replace(SIZE, usual=(4, 64), unit=None),
        "tubelet": Integer(usual=(1, 16)),
        "merge": Integer(usual=(1, 4)),
    }

    def __init__(
        self, patch_size: Size = 16, tubelet: int = 1, merge: int = 1, *, packed: bool = False
    ) -> None:
        super().__init__()
        self.patch_size = checked(self, "patch_size", patch_size)
        self.tubelet, self.merge = checked(self, "tubelet", tubelet), checked(self, "merge", merge)
        self.packed = Arguments(self).flag("packed", packed)

    @property
    def _packs(self) -> bool:
        return self.packed

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.patch_size
        patches = ops.AsPatches(self.tubelet, height, width, self.merge, self.packed)
        if missing := -spec.num_frames % self.tubelet:
            return ops.holding_last(spec.num_frames, spec.num_frames + missing), patches
        return patches
