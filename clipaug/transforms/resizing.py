"""Scaling whole frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from clipaug.plan import ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import Arguments, Interpolation, Size
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import SIDE, SIZE, Interval, Ranges, checked


class Resampling(Transform):
    """The base of transforms that resize."""

    def __init__(self, interpolation: Interpolation, antialias: bool | None) -> None:
        super().__init__()
        self.interpolation = Arguments(self).interpolation(interpolation)
        self.antialias = Arguments(self).flag("antialias", antialias)

    def _resize(self, height: int, width: int) -> ops.Resize:
        interpolation = self.interpolation
        if type(interpolation) is not str:  # a subclass may have stored it unchecked
            interpolation = Arguments(self).interpolation(interpolation)
        antialias = bool(self.antialias) and interpolation in ("bilinear", "bicubic")
        return ops.Resize(height, width, interpolation, antialias)

    def _resize_sides(self, spec: Spec, short: int | None, most: int | None) -> ops.Resize:
        """Resize to a short side of `short`, or less if the long side would exceed `most`."""
        old_short, old_long = sorted(spec.size)
        new_short, new_long = old_short, old_long
        if short is not None:
            new_short, new_long = short, int(short * old_long / old_short)
        if most is not None and (short is None or new_long > most):
            new_short, new_long = int(most * new_short / new_long), most
        if spec.width <= spec.height:
            return self._resize(new_long, new_short)
        return self._resize(new_short, new_long)


class Resize(Resampling):
    """Resize a clip to a given size, or to a given short side while keeping its aspect ratio.

    Masks are resized by the nearest pixel centre, whatever the filter, so their values never blend.
    PIL frames give the same pixels as tensors, so, unlike in torchvision, `antialias=False` applies
    to them too.

    Args:
        size: The result's (height, width) in pixels. One integer is the length of the short side
            instead, and the long side follows in proportion, rounded down. With None, the long side
            becomes `max_size`.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` works too, and so does Pillow's
            constant: 0 for nearest, 2 for bilinear or 3 for bicubic.
        max_size: The limit of the long side in pixels, which must be above `size`. A frame that
            would pass it is scaled down to fit, so its short side ends below `size`. It is needed
            if `size` is None, and refused if `size` is (height, width).
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Warning:
        A number for `interpolation` is always read as Pillow's, as in torchvision, and OpenCV
        numbers its filters differently. With no error, `cv2.INTER_CUBIC` (2) gives bilinear and
        `cv2.INTER_AREA` (3) gives bicubic, while `cv2.INTER_LINEAR` (1) raises. Pass a name
        instead.

    Note:
        `"lanczos"` is Pillow's, with three lobes. `"area"` weighs each source pixel by how much of
        it a result's pixel covers, as OpenCV's `INTER_AREA` does when it shrinks. Both ignore
        `antialias`, and on a GPU both take the slower, general kernel.

        The others follow torch's. Bicubic uses the coefficient a = -0.5 with `antialias`, and
        -0.75 without it, as warps do. It can overshoot, and floats keep the overshoot. For output
        pixel `i`, `"nearest"` takes source pixel `floor(i * scale)` and `"nearest-exact"` takes
        `floor((i + 0.5) * scale)`, where `scale` is the old side over the new, in float32. torch's
        own kernels disagree on a few exact ties of the latter, such as the middle pixel of 2 scaled
        to 41. There clipaug agrees with torch's channels-last kernel.

        On a GPU, the fastest kernel takes uint8 and shrinks the width by up to 14.5 times, or 7.25
        for bicubic. Other bilinear and bicubic resizes are several times slower. The fast one first
        copies a clip whose columns are not neighbours in memory, such as `clip[..., ::2]`, or whose
        storage is no multiple of 4 bytes.

    Example:
        >>> clip = torch.zeros(8, 3, 90, 160)
        >>> ca.Resize((64, 64))(clip).shape
        torch.Size([8, 3, 64, 64])
        >>> ca.Resize(45)(clip).shape
        torch.Size([8, 3, 45, 80])
        >>> ca.Resize(None, max_size=32)(clip).shape
        torch.Size([8, 3, 18, 32])
    """

    _is_random = False
    _argument_ranges: ClassVar[Ranges] = {"size": SIZE, "max_size": SIDE}

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        self.size: int | tuple[int, int] | None = None
        if size is not None:
            sides = check.items("size", size, (1, 2), "an integer, (height, width) or None")
            height, width = checked(self, "size", size)
            self.size = height if len(sides) == 1 else (height, width)
        self.max_size = None
        if isinstance(self.size, tuple):
            if max_size is not None:
                check.refuse("max_size", "None when size is (height, width)", max_size)
        elif max_size is not None or self.size is None:
            self.max_size = checked(self, "max_size", max_size, least=(self.size or 0) + 1)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if isinstance(self.size, tuple | list):
            return self._resize(*self.size)
        return self._resize_sides(spec, self.size, self.max_size)


class RandomResize(Resampling):
    """Resize a clip to a random short side, keeping its aspect ratio.

    Each clip of a batch draws its own size. So that they can be stacked, follow this step with a
    crop or `PadBatch`, or wrap it in `PerBatch`.

    Args:
        min_size: The smallest short side that may be drawn, in pixels.
        max_size: The end of the range of short sides, in pixels. It must be above `min_size`, and
            is itself never drawn.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> aug = ca.Compose([ca.RandomResize(64, 81), ca.RandomCrop(56)])  # a side of 64 to 80
        >>> aug(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 56, 56])
    """

    _argument_ranges: ClassVar[Ranges] = {"min_size": SIDE, "max_size": SIDE}

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_size = checked(self, "min_size", min_size)
        self.max_size = checked(self, "max_size", max_size, least=self.min_size + 1)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self._resize_sides(spec, rng.integers(self.min_size, self.max_size), None)


class RandomShortestSize(Resampling):
    """Resize a clip to a short side picked from a list, keeping its aspect ratio.

    Each clip of a batch picks its own size. So that they can be stacked, follow this step with a
    crop or `PadBatch`, or wrap it in `PerBatch`.

    Args:
        min_size: The short sides to pick from, in pixels, each equally likely. One integer is a
            list of one.
        max_size: The limit of the long side in pixels, or None for no limit. A frame that would
            pass it is scaled down to fit, so its short side ends below the one picked.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> resize = ca.RandomShortestSize([45, 180], max_size=160)
        >>> clip = torch.zeros(8, 3, 90, 160)
        >>> sorted({resize.sample(clip, seed=seed).output_size for seed in range(20)})
        [(45, 80), (90, 160)]
    """

    _argument_ranges: ClassVar[Ranges] = {
        "min_size": SIDE,
        "max_size": replace(SIDE, optional=True),
    }

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        check = Arguments(self)
        sides = check.items("min_size", min_size, (), "an integer or a list of them")
        self.min_size = [checked(self, "min_size", side) for side in sides]
        self.max_size = checked(self, "max_size", max_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        factor = rng.choice(self.min_size) / min(spec.size)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(spec.size))
        return self._resize(int(spec.height * factor), int(spec.width * factor))


class ScaleJitter(Resampling):
    """Resize a clip to fit inside a size, times a random factor. This is large scale jitter.

    The aspect ratio stays. Each clip of a batch draws its own factor, so this step is usually
    followed by `RandomCrop` with `pad_if_needed=True`.

    Args:
        target_size: The size that the frame just fits inside at a factor of 1, in pixels. As in
            torchvision, it is (width, height), which is the reverse of other sizes.
        scale_range: The (min, max) from which the factor is drawn uniformly, above 0.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> ca.ScaleJitter((80, 200), scale_range=(1, 1))(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 45, 80])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "target_size": replace(SIZE, parts=("width", "height")),
        "scale_range": Interval(most=MAX_SIDE, positive=True, usual=(0.05, 4)),
    }

    def __init__(
        self,
        target_size: tuple[int, int],
        scale_range: tuple[float, float] = (0.1, 2.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.target_size = checked(self, "target_size", target_size)
        self.scale_range = checked(self, "scale_range", scale_range)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        fit = min(self.target_size[1] / spec.height, self.target_size[0] / spec.width)
        factor = fit * rng.uniform(*self.scale_range)
        return self._resize(int(spec.height * factor), int(spec.width * factor))
