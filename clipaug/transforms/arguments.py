"""Checking constructor arguments, constructing anew from them, and printing them as code."""

from __future__ import annotations

import inspect
import math
import numbers
import operator
import textwrap
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache, partial, wraps
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

import torch

from clipaug.plan.spec import MAX_PIXELS, MAX_SIDE
from clipaug.targets.base import plain, tv_tensors
from clipaug.targets.planes import Mask

Size = int | Sequence[int]
# A name, torchvision's InterpolationMode, or Pillow's constant.
Interpolation = (
    Literal["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos", "area"] | Enum | int
)
WarpInterpolation = Literal["nearest", "bilinear", "bicubic"] | Enum | int
Fill = float | Sequence[float] | dict[Any, Any] | None
Statistics = Literal["frame", "clip"]
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]

_INTERPOLATIONS = ("nearest", "nearest-exact", "bilinear", "bicubic", "lanczos", "area")
_PILLOW_INTERPOLATIONS = {0: "nearest", 2: "bilinear", 3: "bicubic"}

_MAX_LINE_LENGTH = 88

# These of kornia's 3-D steps leave depth alone.
_FLAT_3D_STEPS = ("RandomHorizontalFlip3D", "RandomVerticalFlip3D")

_Made = TypeVar("_Made")

# Arguments that limit other arguments, each with the values of it that limit those least. If one
# of these makes a constructor take an edit, that edit is only in conflict, and not bad by itself.
LOOSEST: Mapping[str, Sequence[Any]] = {
    "size": (1, None),
    "min_size": (1,),
    "max_size": (MAX_SIDE, None),
    "min_scale": (0,),
    "max_scale": (1,),
    "min_aspect_ratio": (0,),
    "max_aspect_ratio": (MAX_SIDE,),
    "magnitude": (0,),
    "num_magnitude_bins": (MAX_SIDE,),
    "stride": (1,),
    "fps": (None, 1),
    "source_fps": (None,),
    "num_segments": (1,),
    "frames_per_segment": (1,),
}


def is_sequence(value: Any) -> bool:
    value = plain(value)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def for_clip(by_type: dict[Any, Any]) -> Any:
    """The entry of one of torchvision's per-type dicts that applies to the clip."""
    module = tv_tensors()
    for key in (*((module.Video, module.Image) if module else ()), torch.Tensor, "others"):
        if key in by_type:
            return by_type[key]
    return None


class Arguments:
    """Checks for one transform's arguments. Most return the value in a standard form.

    Each error names the transform, the argument and what is allowed.
    """

    def __init__(self, owner: object) -> None:
        self.owner = owner if isinstance(owner, str) else type(owner).__name__

    def refuse(
        self, name: str, allowed: str, value: Any, error: type[Exception] = ValueError
    ) -> NoReturn:
        raise error(f"{self.owner}: {name} must be {allowed}, got {value!r}.")

    def integer(self, name: str, value: Any, least: int = 1, most: int = MAX_SIDE) -> int:
        allowed = f"an integer from {least:,} to {most:,}"
        given = plain(value)
        if isinstance(given, bool) or not isinstance(given, numbers.Integral):
            self.refuse(name, allowed, value, TypeError)
        if not least <= operator.index(given) <= most:
            self.refuse(name, allowed, value)
        return operator.index(given)

    def number(
        self,
        name: str,
        value: Any,
        least: float = -math.inf,
        most: float = math.inf,
        *,
        positive: bool = False,
    ) -> float:
        if most < math.inf:
            allowed = f"a number {'above 0 and up' if positive else f'from {least:g}'} to {most:g}"
        elif positive or least > -math.inf:
            allowed = "a number above 0" if positive else f"a number of at least {least:g}"
        else:
            allowed = "a finite number"
        given = plain(value)
        if not isinstance(given, numbers.Real):
            self.refuse(name, allowed, value, TypeError)
        try:
            number = float(given)
        except OverflowError:
            self.refuse(name, allowed, value)
        if not (math.isfinite(number) and least <= number <= most) or (positive and number <= 0):
            self.refuse(name, allowed, value)
        return number

    def flag(self, name: str, value: Any) -> bool:
        if plain(value) not in (True, False, None):
            self.refuse(name, "True or False", value, TypeError)
        return bool(value)

    def one_of(self, name: str, value: Any, options: Sequence[Any]) -> Any:
        if getattr(value, "ndim", 0) or value not in options:
            self.refuse(name, f"one of {', '.join(map(repr, options))}", value)
        return value

    def items(self, name: str, value: Any, lengths: Sequence[int], allowed: str) -> list[Any]:
        """A sequence's items, or a lone value as one item. Empty `lengths` allows any but 0."""
        items = list(plain(value)) if is_sequence(value) else [value]
        if not items or (lengths and len(items) not in lengths):
            self.refuse(name, allowed, value)
        return items

    def numbers(self, name: str, value: Any) -> tuple[float, ...]:
        items = self.items(name, value, (), "a number, or one for each channel")
        return tuple(self.number(name, item) for item in items)

    def range(
        self,
        name: str,
        value: Any,
        least: float = -math.inf,
        most: float = math.inf,
        *,
        positive: bool = False,
    ) -> tuple[float, float]:
        low, high = (
            self.number(f"each end of {name}", item, least, most, positive=positive)
            for item in self.items(name, value, (2,), "a pair (min, max)")
        )
        if low > high:
            self.refuse(name, "a pair (min, max) with min <= max", value)
        return low, high

    def spread(
        self, name: str, value: Any, centre: float, least: float, most: float
    ) -> tuple[float, float]:
        """A range, or one number for that much on either side of `centre`."""
        if is_sequence(value):
            return self.range(name, value, least, most)
        amount = self.number(name, value, 0, most - centre)
        return max(centre - amount, least), centre + amount

    def pair(
        self, name: str, value: Any, least: float = -math.inf, most: float = math.inf
    ) -> tuple[float, float]:
        """Two numbers, or one for both."""
        items = self.items(name, value, (1, 2), "a number or a pair of them")
        return self.number(name, items[0], least, most), self.number(name, items[-1], least, most)

    def integer_range(self, name: str, value: Any, least: int, most: int) -> tuple[int, int]:
        """(min, max) with both ends included, or one integer."""
        items = self.items(name, value, (1, 2), "an integer or a pair (min, max)")
        low = self.integer(name, items[0], least, most)
        return low, self.integer(f"the upper end of {name}", items[-1], low, most)

    def labels_getter(self, value: Any) -> Any:
        if not (callable(value) or value in ("default", None)):
            self.refuse("labels_getter", "'default', a function or None", value)
        return value

    def statistics(self, value: Any) -> Statistics:
        self.one_of("statistics", value, ("frame", "clip"))
        return "clip" if value == "clip" else "frame"

    def size(self, name: str, value: Any) -> tuple[int, int]:
        """(height, width), from one side or two."""
        items = self.items(name, value, (1, 2), "an integer or (height, width)")
        height, width = self.integer(name, items[0]), self.integer(name, items[-1])
        if height * width > MAX_PIXELS:
            self.refuse(name, f"at most {MAX_PIXELS:,} pixels in all", value)
        return height, width

    def interpolation(self, value: Any, options: Sequence[str] = _INTERPOLATIONS) -> str:
        name = value.value if isinstance(value, Enum) else value
        if isinstance(name, int):
            if name not in _PILLOW_INTERPOLATIONS:
                allowed = f"one of {', '.join(map(repr, options))}"
                numbered = "Pillow's (not OpenCV's) number for one: 0, 2 or 3"
                self.refuse("interpolation", f"{allowed}, or {numbered}", value)
            name = _PILLOW_INTERPOLATIONS[name]
        return str(self.one_of("interpolation", name, options))

    def warp_interpolation(self, value: Any) -> str:
        return self.interpolation(value, ("nearest", "bilinear", "bicubic"))

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item) for key, item in value.items()}
        if value is None:
            return None
        values = tuple(int(v) if v.is_integer() else v for v in self.numbers("fill", value))
        return values if is_sequence(value) else values[0]


def comes_from(step: object, package: str) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(step).__mro__)


def why_not_a_step(step: Any) -> str | None:
    """Callables that are easily taken for steps, and would fail on a clip in their own words."""
    if inspect.isfunction(step) and str(step.__module__).startswith("clipaug.recipes."):
        return f"got a function that makes a pipeline. Call it: ca.recipes.{step.__name__}()."
    if type(step).__name__ == "VideoSequential" and comes_from(step, "kornia"):
        return (
            "kornia's VideoSequential takes only batches. Put its steps straight into a "
            "ca.Compose, which gives each one draw for the whole clip."
        )
    return why_not_by_frame(step)


def why_not_by_frame(step: Any) -> str | None:
    """kornia's steps get one frame at a time, on which some would go wrong in silence."""
    name, inner = type(step).__name__, list[Any]()
    if comes_from(step, "kornia"):
        kinds = {kind.__name__ for kind in type(step).__mro__}
        if "MixAugmentationBaseV2" in kinds and "RandomJigsaw" not in kinds:
            return (
                f"kornia's {name} mixes the images of a batch, and a step gets one clip at a time. "
                "Use ca.MixUp or ca.CutMix, or call it yourself after the pipeline."
            )
        if "AugmentationBase3D" in kinds and kinds.isdisjoint(_FLAT_3D_STEPS):
            return (
                f"kornia's {name} takes volumes, and would take a frame's channels for depth. "
                "Use its 2-D form, or call it yourself on (B, C, T, H, W) after the pipeline."
            )
    if isinstance(step, torch.nn.Sequential):  # as kornia's containers are
        inner = list(step.children())
    elif comes_from(step, "torchvision"):
        inner = getattr(step, "transforms", [])
    return next(filter(None, map(why_not_by_frame, inner)), None)


class Constructor(NamedTuple):
    """A constructor of clipaug's, whose arguments are kept as attributes of the same name."""

    kind: Any
    signature: inspect.Signature
    names: tuple[str, ...]


def constructor_of(kind: type) -> Constructor:
    """That of the nearest class of clipaug's. A user's own constructor is never run again."""
    ours: Any = next(base for base in kind.__mro__ if base.__module__.startswith("clipaug."))
    return _constructor(ours)


@cache
def _constructor(ours: Any) -> Constructor:
    takes_none = ours.__init__ is torch.nn.Module.__init__
    parameters = [] if takes_none else [*inspect.signature(ours.__init__).parameters.values()][1:]
    signature = inspect.Signature(parameters)
    return Constructor(ours, signature, tuple(signature.parameters))


def constructed(transform: _Made, changes: Mapping[str, Any]) -> _Made:
    """What clipaug's constructor makes of a transform's attributes, with `changes` to them."""
    kind, signature, names = constructor_of(transform.__class__)
    given = signature.bind_partial()
    for name in names:
        value = changes[name] if name in changes else getattr(transform, name)
        is_starred = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        given.arguments[name] = (value,) if is_starred and not is_sequence(value) else value
    made: _Made = kind(*given.args, **given.kwargs)
    return made


def marks_construction(init: Callable[..., None]) -> Callable[..., None]:
    """While `init` runs, `_constructing` says whose class it is. What it sets then is no edit."""

    @wraps(init)
    def construct(self: Any, /, *args: Any, **kwargs: Any) -> None:
        state = self.__dict__
        if "_constructing" in state:
            return init(self, *args, **kwargs)
        state["_constructing"] = "ours" if self._is_ours() else "users"
        try:
            init(self, *args, **kwargs)
        finally:
            self.__dict__.pop("_constructing", None)

    return construct


def fill_values(fill: Any) -> tuple[float, ...]:
    """A checked `fill` as the clip's values: one, or one for each channel."""
    if isinstance(fill, dict):
        fill = for_clip(fill)
    return tuple(fill) if isinstance(fill, tuple | list) else (fill or 0,)


def mask_fill(fill: Any) -> float | None:
    """The value that a checked `fill` gives masks, or None. Only a per-type dict gives one."""
    entry = for_masks(fill)
    return None if entry is None else fill_values(entry)[0]


def for_masks(by_type: Any) -> Any:
    """The entry of a per-type dict that applies to masks.

    "others" applies only if the clip has an entry under its own type.
    """
    if not isinstance(by_type, dict):
        return None
    module = tv_tensors()
    for key in (Mask, module.Mask) if module else (Mask,):
        if key in by_type:
            return by_type[key]
    return None if for_clip({**by_type, "others": None}) is None else by_type.get("others")


def source_text(value: Any) -> str:
    """Like `repr`, but classes and partials read as code, and long lists are wrapped."""
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, partial):
        named = (f"{name}={item!r}" for name, item in value.keywords.items())
        return f"partial({', '.join([*map(source_text, (value.func, *value.args)), *named])})"
    if isinstance(value, dict):
        items = (f"{source_text(key)}: {source_text(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    text = repr(value)
    if isinstance(value, list) and (len(text) > _MAX_LINE_LENGTH or "\n" in text):
        return "[\n" + "".join(textwrap.indent(f"{item!r},\n", "    ") for item in value) + "]"
    return text
