"""Flips, quarter turns and warps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from clipaug.plan import ops
from clipaug.plan.random import Rng, noise_key
from clipaug.plan.spec import MAX_SIDE, Spec
from clipaug.transforms.arguments import (
    Arguments,
    Fill,
    PaddingMode,
    WarpInterpolation,
    fill_values,
    for_clip,
    is_sequence,
    mask_fill,
)
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.crops import checked_mode
from clipaug.transforms.ranges import (
    FILL,
    MAX_BLUR_TAPS,
    SHARE,
    Around,
    IntegerInterval,
    Interval,
    Pair,
    Ranges,
    checked,
)

HORIZONTAL, VERTICAL = ops.Flip(horizontal=True), ops.Flip(horizontal=False)

Degrees = float | Sequence[float]
Point = tuple[float, float]
Sampling = tuple[str, tuple[float, ...], bool, float | None, str]  # the last fields of a warp op

# Towards 90 degrees a shear's slope grows without bound.
MAX_SHEAR = 89.9
MIN_SCALE, MAX_SCALE = 1 / MAX_SIDE, MAX_SIDE


class RandomHorizontalFlip(Sometimes):
    """Mirror a whole clip left to right with probability `p`.

    Boxes, masks and flow are mirrored too, and a point at `x` goes to `width - x`. The `pairs` of
    `Keypoints` change places, and so do the `hflip` classes of a `Label`.

    Args:
        p: The probability that a clip is mirrored, from 0 to 1.

    Example:
        >>> clip = torch.tensor([[[[0, 100, 200]]]], dtype=torch.uint8)
        >>> ca.RandomHorizontalFlip(p=1)(clip).flatten().tolist()
        [200, 100, 0]
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return HORIZONTAL

    _draw_batch = Sometimes._draw_fixed_action


class RandomVerticalFlip(Sometimes):
    """Mirror a whole clip top to bottom with probability `p`.

    Boxes, masks and flow are mirrored too, and a point at `y` goes to `height - y`. The `pairs` of
    `Keypoints` change places, and so do the `vflip` classes of a `Label`.

    Args:
        p: The probability that a clip is mirrored, from 0 to 1.

    Example:
        >>> column = torch.tensor([[[[1], [2], [3]]]], dtype=torch.uint8)
        >>> ca.RandomVerticalFlip(p=1)(column).flatten().tolist()
        [3, 2, 1]
    """

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return VERTICAL

    _draw_batch = Sometimes._draw_fixed_action


class RandomRotate90(Transform):
    """Turn a clip by a random number of quarter turns, and optionally transpose it.

    Pixels are copied, not interpolated. Targets follow, and flow vectors turn too. An odd turn
    swaps height and width, so crop to a square first if clips are to be batched, or use `PerBatch`.

    Args:
        turns: The (min, max) number of anticlockwise quarter turns, with both ends included, or one
            integer for a fixed number. It is from -3 to 3.
        transpose: The probability, from 0 to 1, that rows and columns are swapped first. With 0.5,
            all eight symmetries of a square are equally likely. Transposing is a horizontal flip
            and a turn, so it swaps what that flip swaps.

    Example:
        >>> clip = torch.rand(8, 3, 90, 160)
        >>> torch.equal(ca.RandomRotate90(1)(clip), clip.rot90(1, (2, 3)))
        True
        >>> torch.equal(ca.RandomRotate90(0, transpose=1)(clip), clip.mT)
        True
    """

    _argument_ranges: ClassVar[Ranges] = {"turns": IntegerInterval(-3, 3), "transpose": SHARE}

    def __init__(self, turns: int | Sequence[int] = (0, 3), transpose: float = 0.0) -> None:
        super().__init__()
        self.turns = checked(self, "turns", turns)
        self.transpose = checked(self, "transpose", transpose)
        self._is_random = self.turns[0] < self.turns[1] or 0 < self.transpose < 1

    def draw(self, rng: Rng, spec: Spec) -> Any:
        turns = rng.choice(range(self.turns[0], self.turns[1] + 1))
        if rng.random() < self.transpose:
            return [HORIZONTAL, *_quarter_turns(turns + 1)]
        return _quarter_turns(turns)


def _quarter_turns(count: int) -> list[ops.Op]:
    """Two flips would make half a turn sooner, but would swap the classes of a `Label`."""
    zeros = 0.0, 0.0
    turn = ops.Affine(-90.0 * count, zeros, 1.0, zeros, None, True, "nearest", (0.0,), False)
    return [turn] if count % 4 else []


def fill_fields(fill: Any) -> tuple[tuple[float, ...], bool, float | None]:
    """A warp op's `fill`, `damped` and `mask_fill`, from a checked fill."""
    clip_fill = for_clip(fill) if isinstance(fill, dict) else fill
    return fill_values(clip_fill), clip_fill is not None, mask_fill(fill)


class _Point(Pair):
    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        return super().convert(check, name, check.items(name, value, (2,), "(x, y)"))


class _Shears(Around):
    """What `Around` takes for x, or (x min, x max, y min, y max)."""

    def convert(self, check: Arguments, name: str, value: Any) -> Any:
        if not is_sequence(value):
            return super().convert(check, name, value)
        ends = check.items(name, value, (2, 4), "a number, or 2 or 4 of them")
        along_x = super().convert(check, name, ends[:2])
        return along_x + super().convert(check, name, ends[2:]) if ends[2:] else along_x


_XY = "x", "y"
_DEGREES = Around(usual=(-90, 90), step=0.5)
_CENTRE = _Point(-1e6, 1e6, optional=True, usual=(0, 512), step=0.5, unit="pixels", parts=_XY)


def checked_centre(check: Arguments, center: Sequence[float] | None) -> Point | None:
    return None if center is None else _CENTRE.convert(check, "center", center)


def perspective_coefficients(starts: Sequence[Any], ends: Sequence[Any]) -> tuple[float, ...]:
    """The eight coefficients of the homography that takes four `ends` back to four `starts`."""
    rows = []
    for (x, y), (u, v) in zip(ends, starts, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    equations, wanted = np.array(rows, dtype=float), np.array(starts, dtype=float).ravel()
    try:
        solution = np.linalg.solve(equations, wanted)
    except np.linalg.LinAlgError:  # corners can coincide on a tiny frame
        solution = np.linalg.lstsq(equations, wanted, rcond=None)[0]
    return tuple(solution.tolist())


class Warping(Transform):
    """The base of transforms that warp."""

    _argument_ranges: ClassVar[Ranges] = {"fill": FILL}
    _damps = True  # whether the edge fades twice when there is a fill, as torchvision's does
    padding_mode: PaddingMode = "constant"

    def __init__(
        self, interpolation: WarpInterpolation, fill: Fill, padding_mode: PaddingMode = "constant"
    ) -> None:
        super().__init__()
        self.interpolation = Arguments(self).warp_interpolation(interpolation)
        self.fill = checked(self, "fill", fill)
        self.padding_mode = checked_mode(Arguments(self), padding_mode)

    def _sampling(self) -> Sampling:
        fill, damped, for_masks = fill_fields(self.fill)
        return self.interpolation, fill, damped and self._damps, for_masks, self.padding_mode


class RandomRotation(Warping):
    """Rotate a clip by a random angle, which is the same for all of its frames.

    A box becomes the upright box around its rotated outline, so it grows. With `expand=True`, boxes
    and points stay on the pixels that they marked, where torchvision's can be off.

    Args:
        degrees: The (min, max) of the angle in degrees, or a number `d` for (-d, d). A positive
            angle turns anticlockwise.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        expand: Whether to change the frame's size so that it holds the whole rotated picture. This
            assumes a rotation about the middle of the frame.
        center: The point to rotate about, as (x, y) in pixels from the top left corner. None is the
            middle of the frame.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`. Masks get the same, but boxes and points are not copied.

    Example:
        >>> clip = torch.zeros(8, 3, 90, 160)
        >>> ca.RandomRotation(15, interpolation="bilinear")(clip).shape
        torch.Size([8, 3, 90, 160])
        >>> ca.RandomRotation((90, 90), expand=True)(clip).shape
        torch.Size([8, 3, 160, 90])
    """

    _argument_ranges: ClassVar[Ranges] = {"degrees": _DEGREES, "center": _CENTRE}

    def __init__(
        self,
        degrees: Degrees,
        interpolation: WarpInterpolation = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
        *,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        check = Arguments(self)
        self.degrees = checked(self, "degrees", degrees)
        self.expand = check.flag("expand", expand)
        self.center = checked(self, "center", center)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        degrees, zeros = -rng.uniform(*self.degrees), (0.0, 0.0)
        return ops.Affine(degrees, zeros, 1.0, zeros, self.center, self.expand, *self._sampling())


class RandomAffine(Warping):
    """Shear, rotate, scale and shift a clip by random amounts, keeping the size of its frames.

    All frames of a clip get the same warp. Wrap this transform in `Drift` for a moving camera, or
    in `PerFrame` for a shaking one. A box becomes the upright box around its warped outline.

    Args:
        degrees: The (min, max) of the angle in degrees, or a number `d` for (-d, d). Pass 0 for no
            rotation. As in torchvision, a positive angle turns clockwise, which is the opposite of
            `RandomRotation`.
        translate: The largest shift in either direction, as (x, y) shares of the width and height,
            from 0 to 1. The shift is rounded to whole pixels. None does not shift.
        scale: The (min, max) of the zoom factor, above 0. A factor above 1 enlarges the picture.
            None does not zoom.
        shear: The range of the shear in degrees, within -89.9 to 89.9. A number `s` means (-s, s)
            along x, a pair is (min, max) along x, and four numbers are (x min, x max, y min, y
            max). None does not shear.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        center: The point to shear, rotate and scale about, as (x, y) in pixels from the top left
            corner. None is the middle of the frame.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`. Masks get the same, but boxes and points are not copied.

    Example:
        >>> warp = ca.RandomAffine(10, translate=(0.1, 0.1), scale=(0.9, 1.1), shear=5)
        >>> warp(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "degrees": _DEGREES,
        "translate": Pair(0, 1, optional=True, parts=_XY, unset=(0.0, 0.0)),
        "scale": Interval(MIN_SCALE, MAX_SCALE, optional=True, usual=(0.05, 4), unset=(1.0, 1.0)),
        "shear": _Shears(
            -MAX_SHEAR,
            MAX_SHEAR,
            optional=True,
            usual=(-45, 45),
            step=0.5,
            parts=_XY,
            unset=(0.0, 0.0),
        ),
        "center": _CENTRE,
    }

    def __init__(
        self,
        degrees: Degrees,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Degrees | None = None,
        interpolation: WarpInterpolation = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
        *,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.degrees = checked(self, "degrees", degrees)
        self.translate = checked(self, "translate", translate)
        self.scale = checked(self, "scale", scale)
        self.shear = checked(self, "shear", shear)
        self.center = checked(self, "center", center)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        degrees = rng.uniform(*self.degrees)
        # Whole pixels, as in torchvision, but floats, so that Drift can pass between them.
        x, y = (
            float(round(rng.uniform(-share, share) * side))
            for share, side in zip(self.translate or (0, 0), spec.size[::-1], strict=True)
        )
        scale = rng.uniform(*(self.scale or (1, 1)))
        ends = (*(self.shear or ()), 0, 0, 0, 0)
        shear = rng.uniform(*ends[:2]), rng.uniform(*ends[2:4])
        return ops.Affine(degrees, (x, y), scale, shear, self.center, False, *self._sampling())


class RandomPerspective(Warping):
    """Pull each corner of the picture inwards by a random amount, with probability `p`.

    The picture looks as if seen from an angle, and the frame keeps its size. All frames of a clip
    get the same warp. A box becomes the upright box around its warped outline.

    Args:
        distortion_scale: The furthest that a corner moves along each axis, as a share of half the
            frame's width or height, from 0 to 1.
        p: The probability that a clip is warped, from 0 to 1.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`. Masks get the same, but boxes and points are not copied.

    Example:
        >>> ca.RandomPerspective(0.3, p=1)(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {"distortion_scale": SHARE, "p": SHARE}

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
        *,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.distortion_scale = checked(self, "distortion_scale", distortion_scale)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if rng.random() >= self.p:
            return None

        def inwards(corner: int, side: int) -> int:
            pull = rng.integers(int(self.distortion_scale * (side // 2)) + 1)
            return corner - pull if corner else pull

        right, bottom = spec.width - 1, spec.height - 1
        starts = [(0, 0), (right, 0), (right, bottom), (0, bottom)]
        ends = [(inwards(x, spec.width), inwards(y, spec.height)) for x, y in starts]
        return ops.Perspective(perspective_coefficients(starts, ends), *self._sampling())


class ElasticTransform(Warping):
    """Ripple the picture, by moving its pixels along a smooth random field.

    The field is uniform noise blurred by a Gaussian. All frames of a clip get the same field, even
    inside `Drift`. Boxes and points follow as long as the field does not fold the picture over
    itself. They move by the field's inverse, where torchvision uses an estimate of it. With boxes,
    points or flow in the sample, the whole field is computed, even if a later crop keeps only a
    part.

    A plan with this step has no `Plan.matrix`, and `invert` cannot undo it.

    Args:
        alpha: The strength, as one number or as (x, y). Before the blur, the noise moves a pixel by
            up to `alpha / 2` pixels. The blur makes that much smaller.
        sigma: The smoothness: the blur's standard deviation in pixels, from 0 to 255, as one number
            or a pair. A larger value gives wider and weaker ripples.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`. An `InterpolationMode`
            or Pillow's constant works too, but OpenCV's numbers do not.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). None means 0. It
            applies to masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`. Masks get the same, but boxes and points are not copied.

    Example:
        >>> ca.ElasticTransform(alpha=100.0)(torch.rand(2, 3, 90, 160)).shape
        torch.Size([2, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "alpha": Pair(-1e6, 1e6, usual=(0, 200), step=0.5, parts=_XY),
        "sigma": Pair(0, MAX_BLUR_TAPS // 8, usual=(0, 20), step=0.1, parts=_XY),
    }

    def __init__(
        self,
        alpha: float | Sequence[float] = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
        *,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.alpha = checked(self, "alpha", alpha)
        self.sigma = checked(self, "sigma", sigma)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ops.Elastic(self.alpha, self.sigma, noise_key(rng), *self._sampling())


class LensDistortion(Warping):
    """Bend the picture as a lens does, into a barrel or a pincushion, with probability `p`.

    The model is OpenCV's, with both radial coefficients equal to the strength, and the frame's
    width and height as focal lengths. All frames of a clip get the same strength, and targets
    follow. A plan with this step has no `Plan.matrix`, and `invert` cannot undo it.

    Args:
        strength: The (min, max) of the strength, from -1 to 10, or a number `s` for (-s, s). Above
            0 the picture bulges and leaves the corners empty. Below -0.4 it folds at the corners.
        p: The probability that a clip is distorted, from 0 to 1.
        interpolation: The filter: `"nearest"`, `"bilinear"` or `"bicubic"`.
        fill: The value of pixels that a warp leaves empty: one number, or one for each channel, in
            the clip's range at this step (0 to 255 for uint8, 0 to 1 for floats). It applies to
            masks only as a dict by type, such as `{ca.Mask: 255, "others": 0}`.
        padding_mode: What lies outside the picture: `"constant"` for `fill`, `"edge"`, `"reflect"`
            or `"symmetric"`, as in `Pad`. Masks get the same, but boxes and points are not copied.

    Example:
        >>> ca.LensDistortion(0.3, padding_mode="reflect")(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {"strength": Around(-1, 10, usual=(-1, 1)), "p": SHARE}
    _damps = False

    def __init__(
        self,
        strength: float | Sequence[float] = 0.05,
        p: float = 0.5,
        interpolation: WarpInterpolation = "bilinear",
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(interpolation, fill, padding_mode)
        self.strength = checked(self, "strength", strength)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        if rng.random() >= self.p:
            return None
        return ops.Lens(rng.uniform(*self.strength), *self._sampling())
