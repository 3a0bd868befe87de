"""A pipeline as editable constructor calls, and the sliders that each argument gets."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from clipaug.transforms.arguments import source_text
from clipaug.transforms.base import Lambda, Transform, exported_transform


class _Scale(NamedTuple):
    """The default bounds and step of an argument's sliders."""

    low: float
    high: float
    step: float
    is_range: bool = False  # whether two numbers are (min, max)
    parts: Sequence[str] = ()  # otherwise, the label of each number
    unset: Any = None  # the numbers that mean the same as None


class Slider(NamedTuple):
    label: str
    items: slice  # which of the argument's numbers it sets
    low: float
    high: float
    step: float


_SHARE, _SHARES = _Scale(0, 1, 0.01), _Scale(0, 1, 0.01, True)
_SIDE = _Scale(1, 512, 1, parts=("height", "width"))
_FACTORS = _Scale(0, 2, 0.01, True, unset=(1.0, 1.0))
_ZOOMS, _FEW, _FRAMES = _Scale(0.05, 4, 0.01, True), _Scale(1, 16, 1), _Scale(1, 64, 1)
_LEVEL = _Scale(0, 255, 1)

# A key is "Class.argument", which covers subclasses too, or just the argument's name.
_SCALES = {
    **dict.fromkeys(("size", "min_size", "max_size", "height", "width"), _SIDE),
    **dict.fromkeys(("top", "left"), _Scale(0, 512, 1)),
    **dict.fromkeys(("p", "distortion_scale", "label_smoothing", "min_visible"), _SHARE),
    **dict.fromkeys(("min_scale", "max_scale", "max_shift", "sampler_options"), _SHARE),
    **dict.fromkeys(("brightness", "contrast", "saturation"), _FACTORS),
    **dict.fromkeys(("scale_range", "speed", "RandomRescale.scale"), _ZOOMS),
    **dict.fromkeys(("min_aspect_ratio", "max_aspect_ratio"), _Scale(0.05, 4, 0.01)),
    **dict.fromkeys(("num_frames", "num_samples", "num_segments", "multiple"), _FRAMES),
    **dict.fromkeys(("n", "tubelet", "frames_per_segment", "mixture_width", "num_blocks"), _FEW),
    **dict.fromkeys(("fps", "source_fps"), _Scale(0.5, 60, 0.5)),
    **dict.fromkeys(("GaussianNoise.sigma", "TubeMask.ratio"), _SHARE),
    **dict.fromkeys(("gain", "sharpness_factor", "min_area"), _Scale(0, 4, 0.05)),
    "scale": _SHARES,
    "scales": _Scale(0.01, 1, 0.01),
    "ratio": _ZOOMS,
    "hue": _Scale(-0.5, 0.5, 0.01, True, unset=(0.0, 0.0)),
    "gamma": _Scale(0.1, 3, 0.01, True),
    "degrees": _Scale(-90, 90, 0.5, True),
    "shear": _Scale(-45, 45, 0.5, True, ("x", "y"), (0.0, 0.0)),
    "translate": _Scale(0, 1, 0.01, parts=("x", "y"), unset=(0.0, 0.0)),
    "center": _Scale(0, 512, 0.5, parts=("x", "y")),
    "side_range": _Scale(1, 6, 0.05, True),
    "stretch": _Scale(1, 2, 0.01),
    "target_size": _SIDE._replace(parts=("width", "height")),
    "patch_size": _SIDE._replace(high=64),
    "padding": _Scale(0, 64, 1, parts=("x", "y"), unset=0),
    "kernel_size": _Scale(1, 51, 2, parts=("x", "y")),
    "sigma": _Scale(0.05, 8, 0.05, True),
    "stride": _Scale(1, 8, 1, True),  # with more steps, the handles of (1, 2) overlap
    "quality": _Scale(1, 100, 1, True),
    "count": _Scale(0, 8, 1, True),
    "bits": _Scale(0, 8, 1),
    "fill": _LEVEL,
    "num_ops": _Scale(0, 8, 1),
    "magnitude": _Scale(0, 30, 1),
    "num_magnitude_bins": _Scale(2, 64, 1),
    "severity": _Scale(1, 10, 1),
    "chain_depth": _Scale(-1, 8, 1),
    "max_distort": _Scale(0, 4, 1),
    "alpha": _Scale(0.05, 4, 0.05),
    "GaussianNoise.mean": _Scale(-0.5, 0.5, 0.01),
    "RandomAffine.scale": _ZOOMS._replace(unset=(1.0, 1.0)),
    "RandomOcclusion.size": _Scale(1, 256, 1, True),
    "RandomShortestSize.min_size": _SIDE._replace(parts=()),
    "ElasticTransform.alpha": _Scale(0, 200, 0.5, parts=("x", "y")),
    "ElasticTransform.sigma": _Scale(0, 20, 0.1, parts=("x", "y")),
    "SanitizeBoundingBoxes.min_size": _Scale(0, 32, 0.5),
    "SlowFastPathways.alpha": _FEW,
    "Grayscale.num_output_channels": _Scale(1, 3, 2),
}
# These arguments are pixel values, so their range is the clip's at that step: 0..1 or 0..255.
_LEVELS = ("fill", "value", "threshold")
_MOST_DECIMALS = 4


class Construction:
    """A step's class and arguments. Steps among the arguments are constructions too."""

    def __init__(self, step: Transform, arguments: dict[str, Any], path: str) -> None:
        self.kind, self.original = type(step), step
        self.arguments = {
            name: _parsed(value, f"{path}.{name}") for name, value in arguments.items()
        }

    def walk(self) -> Iterator[Construction]:
        yield self
        for value in self.arguments.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Construction):
                    yield from item.walk()

    def build(self) -> Transform:
        return self.kind(**{name: _built(value) for name, value in self.arguments.items()})

    def __repr__(self) -> str:
        """Source code for the step, with clipaug imported as `ca`."""
        parameters, texts = inspect.signature(self.kind).parameters, []
        by_position = True
        for name, value in self.arguments.items():
            parameter, text = parameters[name], source_text(value)
            by_position &= parameter.default is parameter.empty
            by_position &= parameter.kind is not parameter.KEYWORD_ONLY
            if by_position:
                texts.append(text)
            elif text != repr(parameter.default):
                texts.append(f"{name}={text}")
        prefix = "ca." if exported_transform(self.kind.__name__) is self.kind else ""
        return f"{prefix}{self.kind.__name__}({', '.join(texts)})"


class _Opaque:
    """A value with no source text, such as a function. Code shows its path in the pipeline."""

    def __init__(self, value: Any, path: str) -> None:
        self.value, self.path = value, path

    def walk(self) -> Iterator[Construction]:
        return iter(())

    def build(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return self.path


def parse(pipeline: Transform, given: Any) -> Construction | _Opaque:
    """Turn a pipeline into constructor calls.

    `given` is what the user passed: `pipeline` itself, or the steps that it wraps in a `Compose`.
    Paths in the code start from `given`.
    """
    if pipeline is given:
        parsed: Construction | _Opaque = _parsed(pipeline, "pipeline")
        return parsed
    wrapper, steps = Construction(pipeline, {}, ""), list(pipeline._parts())
    wrapper.arguments["transforms"] = (
        _parsed(steps, "pipeline") if type(given) is list else [_parsed(steps[0], "pipeline")]
    )
    return wrapper


def _parsed(value: Any, path: str) -> Any:
    if isinstance(value, Transform) and (arguments := _arguments(value)) is not None:
        return Construction(value, arguments, path)
    if isinstance(value, list):
        return [_parsed(item, f"{path}[{at}]") for at, item in enumerate(value)]
    return value if _is_literal(value) else _Opaque(value, path)


def _arguments(step: Transform) -> dict[str, Any] | None:
    """The step's constructor arguments, or None if its attributes would not rebuild it.

    A user's class may store its arguments in another form.
    """
    takes_none = type(step).__init__ is Transform.__init__
    names = [] if takes_none else list(inspect.signature(type(step)).parameters)
    if isinstance(step, Lambda) or not all(hasattr(step, name) for name in names):
        return None
    arguments = {name: getattr(step, name) for name in names}
    if exported_transform(type(step).__name__) is type(step):
        return arguments
    try:
        return arguments if repr(type(step)(**arguments)) == repr(step) else None
    except (TypeError, ValueError):
        return None


def _is_literal(value: Any) -> bool:
    try:
        return isinstance(value, torch.dtype) or bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _built(value: Any) -> Any:
    if isinstance(value, list):
        return [_built(item) for item in value]
    return value.build() if isinstance(value, Construction | _Opaque) else value


def numbers_of(kind: type, name: str, arguments: dict[str, Any]) -> list[float]:
    """An argument's numbers, or those that its None stands for. Empty if it is not numeric."""
    value = arguments[name]
    if value is None and name == "p" and "transforms" in arguments:
        return [round(1 / len(arguments["transforms"]), 4)] * len(arguments["transforms"])
    if value is None and _is_clipaug_class(kind):
        value = getattr(_known_scale(kind, name), "unset", None)
    items = list(value) if isinstance(value, tuple | list) else [value]
    return items if all(type(item) in (int, float) for item in items) else []


def _is_clipaug_class(kind: type) -> bool:
    return kind.__module__.startswith("clipaug.")


def _known_scale(kind: type, name: str) -> _Scale | None:
    keys = [*(f"{base.__name__}.{name}" for base in kind.__mro__), name]
    return next((_SCALES[key] for key in keys if key in _SCALES), None)


def _guessed_scale(name: str, numbers: Sequence[float]) -> _Scale:
    is_whole = all(type(number) is int for number in numbers)
    reach = max(map(abs, numbers))
    high = 1 if name == "p" else max(2 * reach, 10) if is_whole else 2 * reach or 1
    step = 1 if is_whole else 10 ** (math.floor(math.log10(high)) - 2)
    is_range = len(numbers) == 2 and numbers[0] < numbers[1]
    return _Scale(-high if min(numbers) < 0 else 0, high, step, is_range)


def _exact_step(step: float, numbers: Sequence[float]) -> float:
    """Refine `step` until it hits all `numbers`, since a slider snaps to its nearest step.

    0.125 needs a finer step than 0.01. Numbers that no step hits, such as 4 / 3, are ignored.
    """
    short = [number for number in numbers if round(number, _MOST_DECIMALS) == number]
    finer = (10**-decimals for decimals in range(1, _MOST_DECIMALS + 1) if 10**-decimals < step)
    for candidate in (step, *finer) if step <= 1 else ():
        if all(abs(math.remainder(number, candidate)) < 1e-9 for number in short):
            return candidate
    return step


def sliders_for(
    kind: type, name: str, numbers: Sequence[float], white: int, side: int
) -> list[Slider]:
    """The sliders for one argument.

    `white` is the value of white in the step's input, and `side` is the source's longer side.
    """
    scale = (_is_clipaug_class(kind) and _known_scale(kind, name)) or _guessed_scale(name, numbers)
    if _is_clipaug_class(kind) and name in _LEVELS:
        scale = _SHARE if white == 1 else _LEVEL._replace(high=white)
    high = scale.high
    if scale.high == _SIDE.high:  # a size in pixels has no natural upper bound
        high = max(high, side, 2 * max(numbers))
    elif name == "stride":
        high = max(high, 2 * max(numbers))
    bounds = min(scale.low, *numbers), max(high, *numbers), _exact_step(scale.step, numbers)
    width = 2 if scale.is_range and len(numbers) % 2 == 0 else 1
    count = len(numbers) // width
    parts = ("left", "top", "right", "bottom") if (name, count) == ("padding", 4) else scale.parts
    labels = [
        f"{name} {parts[at]}" if len(parts) == count else f"{name}[{at}]" for at in range(count)
    ]
    return [
        Slider(label if count > 1 else name, slice(at * width, (at + 1) * width), *bounds)
        for at, label in enumerate(labels)
    ]
