"""The rescaling, occlusion and zoom that flow and tracking recipes use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from clipaug.plan import ops
from clipaug.plan.random import Rng, log_uniform
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import (
    Interpolation,
    Size,
)
from clipaug.transforms.base import Sometimes
from clipaug.transforms.ranges import (
    SHARE,
    SIZE,
    IntegerInterval,
    IntervalOrNumber,
    Number,
    Ranges,
    checked,
)
from clipaug.transforms.resizing import Resampling
from clipaug.transforms.warps import MAX_SCALE, MIN_SCALE


class RandomRescale(Resampling):
    """Resize a clip by a random factor, and optionally stretch each axis by another.

    This is the rescaling that optical flow recipes use before a crop. All frames of a clip get the
    same factors, and the vectors of a `Flow` scale with them.

    Args:
        scale: The (min, max) of the factor, above 0, or one number for a fixed factor. It is drawn
            log-uniformly, so halving is as likely as doubling within (0.5, 2).
        stretch: The limit of a further factor, at least 1. Each axis draws its own, log-uniformly
            from `1 / stretch` to `stretch`. With 1, the aspect ratio stays.
        min_size: A size that the result must cover: (height, width) in pixels, or one integer for a
            square. Neither axis is scaled by less than the one factor at which the frame just
            covers it. None sets no limit.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> clip = torch.zeros(8, 3, 90, 160)
        >>> ca.RandomRescale(0.5)(clip).shape
        torch.Size([8, 3, 45, 80])
        >>> ca.RandomRescale(0.5, min_size=72)(clip).shape
        torch.Size([8, 3, 72, 128])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "scale": IntervalOrNumber(MIN_SCALE, MAX_SCALE, usual=(0.05, 4)),
        "stretch": Number(1, MAX_SIDE, usual=(1, 2)),
        "min_size": replace(SIZE, optional=True),
    }

    def __init__(
        self,
        scale: float | Sequence[float],
        stretch: float = 1.0,
        min_size: Size | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.scale = checked(self, "scale", scale)
        self.stretch = checked(self, "stretch", stretch)
        self.min_size = checked(self, "min_size", min_size)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        height, width = self.min_size or (0, 0)
        least = max(height / spec.height, width / spec.width)
        factor = log_uniform(rng, *self.scale)
        down, across = (
            max(factor * log_uniform(rng, 1 / self.stretch, self.stretch), least) for _ in range(2)
        )
        return self._resize(round(spec.height * down), round(spec.width * across))


class RandomOcclusion(Sometimes):
    """Hide random rectangles on every frame but the first, with probability `p`.

    Each frame draws its own rectangles, and fills them with its own mean colour. A rectangle's top
    left corner may lie anywhere in the frame, whose edge cuts off the rest. Targets stay as they
    are, so a flow or tracking model learns to follow points that it cannot see.

    Args:
        p: The probability that a clip gets rectangles, from 0 to 1. Its frames share the decision.
        size: The (min, max) of a rectangle's sides in pixels, with both ends included, or one
            integer for a fixed size. Height and width are drawn separately.
        count: The (min, max) number of rectangles on a frame, with both ends included, or one
            integer for a fixed number. It is from 0 to 1024.

    Example:
        >>> clip = torch.rand(2, 3, 90, 160)
        >>> hidden = ca.RandomOcclusion(p=1, size=(10, 30))(clip)
        >>> torch.equal(hidden[0], clip[0]), torch.equal(hidden[1], clip[1])
        (True, False)
    """

    _argument_ranges: ClassVar[Ranges] = {
        "size": IntegerInterval(usual=(1, 256)),
        "count": IntegerInterval(0, 1024, usual=(0, 8)),
    }

    def __init__(
        self,
        p: float = 0.5,
        size: int | Sequence[int] = (50, 99),
        count: int | Sequence[int] = (1, 2),
    ) -> None:
        super().__init__(p)
        self.size = checked(self, "size", size)
        self.count = checked(self, "count", count)

    def _box(self, rng: Rng, spec: Spec) -> tuple[int, int, int, int]:
        top, left = rng.integers(spec.height), rng.integers(spec.width)
        height, width = (rng.integers(self.size[0], self.size[1] + 1) for _ in range(2))
        return top, left, min(height, spec.height - top), min(width, spec.width - left)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        chains: list[tuple[ops.Op, ...]] = [()]
        for _ in range(spec.num_frames - 1):
            count = rng.integers(self.count[0], self.count[1] + 1)
            chains.append((ops.Occlude(tuple(self._box(rng, spec) for _ in range(count))),))
        return ops.EachFrame(tuple(chains))


class RandomCornerZoom(Resampling):
    """Zoom in on a random corner frame by frame, so that a still image moves like a video.

    The first frame stays whole. Each later frame shows what the one before it did, less a strip
    along each axis, and is resized to the clip's size. The corner and the strips' shares are drawn
    once for a clip. Targets follow each frame's zoom.

    To make the clip from an image, put a temporal step first, which repeats the image.

    Args:
        max_shift: The widest strip that a frame may lose, as a share of the height or width that
            the frame before it showed, from 0 to 1. Each axis draws its own share.
        interpolation: The filter: `"nearest"`, `"nearest-exact"`, `"bilinear"`, `"bicubic"`,
            `"lanczos"` or `"area"`. An `InterpolationMode` or Pillow's constant works too, but
            OpenCV's numbers do not.
        antialias: Whether a bilinear or bicubic filter smooths as it shrinks, to avoid aliasing.

    Example:
        >>> moving = ca.Compose([ca.UniformTemporalSubsample(8), ca.RandomCornerZoom()])
        >>> moving(torch.rand(3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {"max_shift": SHARE}

    def __init__(
        self,
        max_shift: float = 0.06,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.max_shift = checked(self, "max_shift", max_shift)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        down, across = (rng.uniform(-self.max_shift, self.max_shift) for _ in range(2))
        resize, chains = self._resize(*spec.size), []
        for frame in range(spec.num_frames):
            top, height = _remaining(spec.height, down, frame)
            left, width = _remaining(spec.width, across, frame)
            chains.append((ops.Crop(top, left, height, width), resize))
        return ops.EachFrame(tuple(chains))


def _remaining(side: int, shift: float, frame: int) -> tuple[int, int]:
    """The start and length of what `frame` still shows of a side."""
    length = max(round(side * (1 - abs(shift)) ** frame), 1)
    return side - length if shift > 0 else 0, length
