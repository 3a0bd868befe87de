"""Ops that move pixels, and so also boxes, points, masks and flow. Pixel `i` covers [i, i + 1)."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from clipaug.plan import program
from clipaug.plan.axis import Border, Filter
from clipaug.plan.errors import InputError
from clipaug.plan.fields import Array, Field, Radial, Shifts
from clipaug.plan.ops.base import Op, check_levels
from clipaug.plan.spec import MAX_PIXELS, MAX_SIDE, Spec, spec_of, with_size
from clipaug.plan.stage import Kernel, StageBuilder

Fill = tuple[float, ...]
# Gives a mask's or map's fill, from what an op's `mask_fill` asks for.
PlaneFill = Callable[[float | None], Fill]
Matrix = tuple[float, ...]  # 3x3, row by row

_NO_FILL = (0.0,)
_FILTERS = {
    ("nearest", False): Filter.NEAREST,
    ("nearest-exact", False): Filter.NEAREST_EXACT,
    ("bilinear", False): Filter.BILINEAR,
    ("bicubic", False): Filter.BICUBIC,
    ("bilinear", True): Filter.BILINEAR_ANTIALIASED,
    ("bicubic", True): Filter.BICUBIC_ANTIALIASED,
    ("lanczos", False): Filter.LANCZOS,
    ("area", False): Filter.AREA,
}
_WARP_FILTERS = {
    "nearest": Filter.NEAREST_EXACT,
    "bilinear": Filter.BILINEAR,
    "bicubic": Filter.BICUBIC,
}


class SpatialOp(Op, family=True):
    assumes_unit_range = reads_whole_clip = depends_on_frame = False
    not_per_frame = None

    @property
    @abstractmethod
    def adds_border(self) -> bool:
        """Whether the result may hold pixels that show no point of the source."""

    @property
    @abstractmethod
    def may_cut(self) -> bool:
        """Whether points of the source may end up outside the result."""

    @abstractmethod
    def matrix(self, spec: Spec) -> np.ndarray:
        """The 3x3 matrix that takes a point (x, y, 1) of a clip of `spec` to the result."""

    @abstractmethod
    def undo(self, spec: Spec) -> list[Op]:
        """The ops that take the result back to where it lay in a clip of `spec`."""

    @abstractmethod
    def for_planes(self, blends: bool, fill: PlaneFill) -> Op:
        """The same motion for a mask, or for a map or flow if `blends`."""


class AxisAlignedOp(SpatialOp, family=True):
    """Moves whole rows and columns."""

    torch_only = False

    @abstractmethod
    def scale_and_shift(self, spec: Spec) -> tuple[float, float, float, float]:
        """The scales of x and y, and then their shifts."""

    def matrix(self, spec: Spec) -> np.ndarray:
        scale_x, scale_y, shift_x, shift_y = self.scale_and_shift(spec)
        return np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y], [0, 0, 1]])

    def for_targets(self) -> tuple[Op, ...]:
        return (self,)


def _resized(spec: Spec, height: int, width: int) -> Spec:
    if height < 1 or width < 1:
        raise InputError(
            f"frames of {spec.height}x{spec.width} would become {height}x{width}, which is empty. "
            "Ask for a larger size."
        )
    if height > MAX_SIDE or width > MAX_SIDE or height * width > MAX_PIXELS:
        raise InputError(
            f"frames of {spec.height}x{spec.width} would become {height}x{width}, past the limit "
            f"of {MAX_SIDE:,} a side and {MAX_PIXELS:,} pixels a frame. Ask for a smaller size."
        )
    return with_size(spec, height, width)


class Crop(AxisAlignedOp):
    top: int
    left: int
    height: int
    width: int

    adds_border, may_cut = False, True

    def after(self, spec: Spec) -> Spec:
        top, left, height, width = self.top, self.left, self.height, self.width
        if top < 0 or left < 0 or top + height > spec.height or left + width > spec.width:
            raise InputError(
                f"cannot take {height}x{width} at top={top}, left={left} from frames of "
                f"{spec.height}x{spec.width}. Resize or Pad first, or take a smaller region."
            )
        return with_size(spec, height, width)

    def lower(self, stage: StageBuilder) -> None:
        stage.y, stage.x = stage.y.crop(self.top, self.height), stage.x.crop(self.left, self.width)

    def scale_and_shift(self, spec: Spec) -> tuple[float, float, float, float]:
        return 1, 1, -self.left, -self.top

    def undo(self, spec: Spec) -> list[Op]:
        right, bottom = spec.width - self.left - self.width, spec.height - self.top - self.height
        return [Pad(self.left, self.top, right, bottom, "constant", _NO_FILL)]

    def for_planes(self, blends: bool, fill: PlaneFill) -> Op:
        return self


class Flip(AxisAlignedOp):
    horizontal: bool

    adds_border = may_cut = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        if self.horizontal:
            stage.x = stage.x.flip()
        else:
            stage.y = stage.y.flip()

    def scale_and_shift(self, spec: Spec) -> tuple[float, float, float, float]:
        return (-1, 1, spec.width, 0) if self.horizontal else (1, -1, 0, spec.height)

    def undo(self, spec: Spec) -> list[Op]:
        return [self]

    def for_planes(self, blends: bool, fill: PlaneFill) -> Op:
        return self


class Resize(AxisAlignedOp):
    height: int
    width: int
    interpolation: str
    antialias: bool

    adds_border, may_cut = False, True  # rounding can put an edge just outside

    def after(self, spec: Spec) -> Spec:
        return _resized(spec, self.height, self.width)

    @property
    def filter(self) -> Filter:
        return _FILTERS[self.interpolation, self.antialias]

    def lower(self, stage: StageBuilder) -> None:
        if (size := (self.height, self.width)) != stage.size:
            stage.start_kernel(Kernel.RESAMPLE, self.filter, size)

    def scale_and_shift(self, spec: Spec) -> tuple[float, float, float, float]:
        return self.width / spec.width, self.height / spec.height, 0, 0

    def undo(self, spec: Spec) -> list[Op]:
        return [self.replace(height=spec.height, width=spec.width)]

    def for_planes(self, blends: bool, fill: PlaneFill) -> Op:
        return Resize(self.height, self.width, "bilinear" if blends else "nearest-exact", False)


class Pad(AxisAlignedOp):
    left: int
    top: int
    right: int
    bottom: int
    mode: str
    fill: Fill
    mask_fill: float | None = None  # None: each mask's own

    adds_border, may_cut = True, False

    def after(self, spec: Spec) -> Spec:
        if self.mode == "constant":
            check_levels("fill", self.fill, spec)
        height, width = spec.height + self.top + self.bottom, spec.width + self.left + self.right
        return _resized(spec, height, width)

    def lower(self, stage: StageBuilder) -> None:
        stage.before_pad()
        stage.y, stage.x = stage.y.pad(self.top, self.bottom), stage.x.pad(self.left, self.right)
        stage.border = Border[self.mode.upper()]
        if self.mode == "constant":
            stage.program += program.filling(self.fill, stage.dtype, stage.channels)

    def scale_and_shift(self, spec: Spec) -> tuple[float, float, float, float]:
        return 1, 1, self.left, self.top

    def undo(self, spec: Spec) -> list[Op]:
        return [Crop(self.top, self.left, spec.height, spec.width)]

    def for_targets(self) -> tuple[Op, ...]:
        return (self.replace(fill=_NO_FILL),)

    def for_planes(self, blends: bool, fill: PlaneFill) -> Op:
        return self.replace(fill=fill(self.mask_fill))


class WarpOp(SpatialOp, family=True):
    """Samples the frame at moved points.

    A warp keeps the numbers that were drawn, not a matrix, so that two draws can be interpolated.

    With `coverage` the share of a sample's taps inside the frame, a pixel is
    sample + fill * (1 - coverage). If `damped`, the sample is first multiplied by the coverage
    once more, as torchvision does whenever it is given a fill. That is for the `mode` "constant".
    The other modes of `Pad` have no fill.
    """

    if TYPE_CHECKING:  # every warp ends with these fields

        @property
        def interpolation(self) -> str: ...
        @property
        def fill(self) -> Fill: ...
        @property
        def damped(self) -> bool: ...
        @property
        def mask_fill(self) -> float | None: ...
        @property
        def mode(self) -> str: ...

    adds_border = may_cut = True
    torch_only = False

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return spec

    def for_targets(self) -> tuple[Op, ...]:
        return (self.replace(fill=_NO_FILL),)

    def stored_fields(self) -> tuple[Any, ...]:
        """Those after `mask_fill` are left out unless they are used, so older releases read it."""
        fields, end = self.fields(), self.__match_args__.index("mode")
        return fields[:end] if set(fields[end:]) <= {"constant", None} else fields

    def for_planes(self, blends: bool, fill: PlaneFill) -> Op:
        interpolation = "bilinear" if blends else "nearest"
        return self.replace(interpolation=interpolation, fill=fill(self.mask_fill), damped=False)

    @abstractmethod
    def kernel(self, spec: Spec) -> tuple[Any, ...]:
        """The arguments of `StageBuilder.start_kernel`."""

    def _kernel(self, spec: Spec, matrix: Matrix, field: Field | None) -> tuple[Any, ...]:
        fill = program.levels(self.fill, spec.dtype, spec.channels)
        edge = self.damped, Border[self.mode.upper()], field, *fill
        return Kernel.WARP, _WARP_FILTERS[self.interpolation], self.after(spec).size, *matrix, *edge


class ProjectiveOp(WarpOp, family=True):
    @abstractmethod
    def inverse(self, spec: Spec) -> Matrix:
        """The matrix from points of the result to points of a clip of `spec`."""

    def matrix(self, spec: Spec) -> np.ndarray:
        return np.linalg.inv(np.reshape(self.inverse(spec), (3, 3)))

    def kernel(self, spec: Spec) -> tuple[Any, ...]:
        return self._kernel(spec, self.inverse(spec), None)

    def lower(self, stage: StageBuilder) -> None:
        given = stage.channels, stage.y.size, stage.x.size, stage.dtype
        try:
            shift, kernel = _cached_lowering(self.structure, *given)
        except TypeError:  # a subclass's list, or a function, may have no hash
            shift, kernel = self._lowering(spec_of(1, *given))
        for op in shift:
            op.lower(stage)
        if kernel:
            stage.start_kernel(*kernel)

    def _lowering(self, spec: Spec) -> tuple[tuple[Op, ...], tuple[Any, ...]]:
        """A pad and a crop if it shifts by whole pixels, or else the arguments of its kernel."""
        matrix, size = self.inverse(spec), self.after(spec).size
        xx, xy, left, yx, yy, top, *depth = matrix
        is_whole_shift = (xx, xy, yx, yy, *depth, left % 1, top % 1) == (1, 0, 0, 1, 0, 0, 1, 0, 0)
        if not is_whole_shift or size != spec.size or self.mode != "constant":
            return (), self._kernel(spec, matrix, None)
        height, width = size
        top, left = min(max(int(top), -height), height), min(max(int(left), -width), width)
        pad = Pad(max(-left, 0), max(-top, 0), max(left, 0), max(top, 0), "constant", self.fill)
        return (pad, Crop(max(top, 0), max(left, 0), height, width)) if top or left else (), ()

    def undo(self, spec: Spec) -> list[Op]:
        forwards = self.matrix(spec)
        coefficients = tuple((forwards / forwards[2, 2]).ravel().tolist()[:8])
        warp = Perspective(coefficients, self.interpolation, _NO_FILL, False, self.mask_fill)
        result = self.after(spec)
        if result.size == spec.size:
            return [warp]
        # A perspective warp keeps its canvas, so that has to hold both sizes.
        more = max(spec.width - result.width, 0), max(spec.height - result.height, 0)
        return [Pad(0, 0, *more, "constant", _NO_FILL), warp, Crop(0, 0, *spec.size)]


# Policies such as RandAugment draw the same few warps again and again.
@lru_cache(maxsize=256)
def _cached_lowering(structure: Any, *frame: Any) -> Any:
    kind, *fields = structure
    return kind(*fields)._lowering(spec_of(1, *frame))


@lru_cache(maxsize=64)
def _cos_and_sin(degrees: float) -> tuple[float, float]:
    """Rounded, so that quarter turns are exact. Rounding is slow."""
    angle = math.radians(degrees % 360)
    return round(math.cos(angle), 15), round(math.sin(angle), 15)


class Affine(ProjectiveOp):
    """Shear, turn clockwise and scale about `centre`, then translate. Pairs are (x, y)."""

    degrees: float
    translate: tuple[float, float]
    scale: float
    shear: tuple[float, float]
    centre: tuple[float, float] | None
    expands: bool
    interpolation: str
    fill: Fill
    damped: bool
    mask_fill: float | None = None
    mode: str = "constant"

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return _resized(spec, *self._expanded_size(spec)) if self.expands else spec

    def inverse(self, spec: Spec) -> Matrix:
        return self._inverse(spec, *(self._expanded_size(spec) if self.expands else spec.size))

    def _inverse(self, spec: Spec, height: int, width: int) -> Matrix:
        (shift_x, shift_y), (shear_x, shear_y), scale = self.translate, self.shear, self.scale
        cos, sin = _cos_and_sin(self.degrees)
        slant_x, slant_y = math.tan(math.radians(shear_x)), math.tan(math.radians(shear_y))
        a, c = cos + sin * slant_y, sin - cos * slant_y
        b, d = -sin - a * slant_x, cos - c * slant_x
        xx, xy, yx, yy = d / scale, -b / scale, -c / scale, a / scale
        centre_x, centre_y = self.centre or (spec.width / 2, spec.height / 2)
        # Where the centre lands. A larger canvas grows about its middle.
        x = centre_x + shift_x + (width - spec.width) / 2
        y = centre_y + shift_y + (height - spec.height) / 2
        return xx, xy, centre_x - xx * x - xy * y, yx, yy, centre_y - yx * x - yy * y, 0, 0, 1

    def _expanded_size(self, spec: Spec) -> tuple[int, int]:
        if self.centre is None and self.degrees % 180 == 90:
            return spec.width, spec.height
        matrix = self._inverse(spec, *spec.size)
        corners = [(x, y) for x in (0, spec.width) for y in (0, spec.height)]
        sides = []
        for along_x, along_y, shift in (matrix[3:6], matrix[:3]):
            # Rounding error must not cost a whole pixel.
            reach = [
                math.trunc((along_x * x + along_y * y + shift) * 1e4) / 1e4 for x, y in corners
            ]
            sides.append(math.ceil(max(reach)) - math.floor(min(reach)))
        return sides[0], sides[1]


class Perspective(ProjectiveOp):
    coefficients: tuple[float, ...]  # the first eight entries of the inverse
    interpolation: str
    fill: Fill
    damped: bool
    mask_fill: float | None = None
    mode: str = "constant"
    size: tuple[int, int] | None = None  # of the result, if not the clip's own

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return _resized(spec, *self.size) if self.size else spec

    def inverse(self, spec: Spec) -> Matrix:
        return (*self.coefficients, 1.0)


class FieldOp(WarpOp, family=True):
    """A warp that no matrix can express."""

    step_name: ClassVar[str]
    # The matrix whose points the field is added to.
    base: ClassVar[Matrix] = (1, 0, 0, 0, 1, 0, 0, 0, 1)

    @property
    @abstractmethod
    def field(self) -> Field: ...

    def kernel(self, spec: Spec) -> tuple[Any, ...]:
        return self._kernel(spec, self.base, self.field)

    def lower(self, stage: StageBuilder) -> None:
        stage.start_kernel(*self.kernel(spec_of(1, stage.channels, *stage.size, stage.dtype)))

    def matrix(self, spec: Spec) -> np.ndarray:
        raise ValueError(
            f"This plan has no matrix: {self.step_name} does not move all points alike."
        )

    def undo(self, spec: Spec) -> list[Op]:
        raise InputError(f"{self.step_name} cannot be undone. Leave it out of this pipeline.")


class Elastic(FieldOp):
    """Moves points by up to `alpha` / 2 pixels, by uniform noise blurred with `sigma`; (x, y)."""

    alpha: tuple[float, float]
    sigma: tuple[float, float]
    key: int
    interpolation: str
    fill: Fill
    damped: bool
    mask_fill: float | None = None
    mode: str = "constant"

    step_name = "ElasticTransform"

    @property
    def field(self) -> Field:
        return Shifts(self.alpha, self.sigma, self.key)


class Lens(FieldOp):
    """Reads 1 + strength * (r^2 + r^4) times as far from the centre. r is 1/2 at each side."""

    strength: float
    interpolation: str
    fill: Fill
    damped: bool
    mask_fill: float | None = None
    mode: str = "constant"

    step_name = "LensDistortion"

    @property
    def field(self) -> Field:
        return Radial(self.strength)


class Grid(FieldOp):
    """Reads each pixel of a result of `size` at its (x, y), from -1 to 1, in float32 `values`."""

    size: tuple[int, int]
    values: bytes
    interpolation: str
    fill: Fill
    damped: bool
    mask_fill: float | None = None
    mode: str = "constant"

    step_name = "Remap"
    base = (0, 0, 0, 0, 0, 0, 0, 0, 1)

    def after(self, spec: Spec) -> Spec:
        check_levels("fill", self.fill, spec)
        return _resized(spec, *self.size)

    @property
    def field(self) -> Field:
        return Array((*self.size, 2), self.values)
