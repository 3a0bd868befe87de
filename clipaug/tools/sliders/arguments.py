"""A pipeline as constructor calls, and the sliders that each argument gets."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from clipaug.transforms.arguments import source_text
from clipaug.transforms.base import Transform, exported_transform
from clipaug.transforms.callables import Lambda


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
        """Code for it, where `ca` is clipaug."""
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


class Kept:
    """What has no source text, such as a function. Code takes it from the given pipeline."""

    def __init__(self, value: Any, path: str) -> None:
        self.value, self.path = value, path

    def walk(self) -> Iterator[Construction]:
        return iter(())

    def build(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return self.path


def parse(pipeline: Transform, given: Any) -> Construction | Kept:
    """Paths start from `given`, which is `pipeline` or what a `Compose` was put around."""
    if pipeline is given:
        parsed: Construction | Kept = _parsed(pipeline, "pipeline")
        return parsed
    around, steps = Construction(pipeline, {}, ""), list(pipeline._parts())
    around.arguments["transforms"] = (
        _parsed(steps, "pipeline") if type(given) is list else [_parsed(steps[0], "pipeline")]
    )
    return around


def _parsed(value: Any, path: str) -> Any:
    if isinstance(value, Transform) and (arguments := _arguments(value)) is not None:
        return Construction(value, arguments, path)
    if isinstance(value, list):
        return [_parsed(item, f"{path}[{at}]") for at, item in enumerate(value)]
    return value if _is_literal(value) else Kept(value, path)


def _arguments(step: Transform) -> dict[str, Any] | None:
    """None unless they make the step again. A user's class may keep them in another form."""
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
    return value.build() if isinstance(value, Construction | Kept) else value


class Scale(NamedTuple):
    low: float
    high: float
    step: float
    is_range: bool = False  # whether two numbers are (min, max)
    parts: Sequence[str] = ()  # else what they are called
    unset: Any = None  # the numbers that mean the same as None


class Slider(NamedTuple):
    label: str
    items: slice  # which of the argument's numbers it sets
    low: float
    high: float
    step: float


_SHARE, _SHARES = Scale(0, 1, 0.01), Scale(0, 1, 0.01, True)
_SIDE = Scale(1, 512, 1, parts=("height", "width"))
_FACTORS = Scale(0, 2, 0.01, True, unset=(1.0, 1.0))
_ZOOMS, _FEW, _FRAMES = Scale(0.05, 4, 0.01, True), Scale(1, 16, 1), Scale(1, 64, 1)
_LEVEL = Scale(0, 255, 1)

# By "Class.argument", which holds for subclasses too, or else by the argument's name.
_SCALES = {
    **dict.fromkeys(("size", "min_size", "max_size", "height", "width"), _SIDE),
    **dict.fromkeys(("top", "left"), Scale(0, 512, 1)),
    **dict.fromkeys(("p", "distortion_scale", "label_smoothing", "min_visible"), _SHARE),
    **dict.fromkeys(("min_scale", "max_scale", "max_shift", "sampler_options"), _SHARE),
    **dict.fromkeys(("brightness", "contrast", "saturation"), _FACTORS),
    **dict.fromkeys(("scale_range", "speed", "RandomRescale.scale"), _ZOOMS),
    **dict.fromkeys(("min_aspect_ratio", "max_aspect_ratio"), Scale(0.05, 4, 0.01)),
    **dict.fromkeys(("num_frames", "num_samples", "num_segments", "multiple"), _FRAMES),
    **dict.fromkeys(("n", "tubelet", "frames_per_segment", "mixture_width", "num_blocks"), _FEW),
    **dict.fromkeys(("fps", "source_fps"), Scale(0.5, 60, 0.5)),
    **dict.fromkeys(("GaussianNoise.sigma", "TubeMask.ratio"), _SHARE),
    **dict.fromkeys(("gain", "sharpness_factor", "min_area"), Scale(0, 4, 0.05)),
    "scale": _SHARES,
    "scales": Scale(0.01, 1, 0.01),
    "ratio": _ZOOMS,
    "hue": Scale(-0.5, 0.5, 0.01, True, unset=(0.0, 0.0)),
    "gamma": Scale(0.1, 3, 0.01, True),
    "degrees": Scale(-90, 90, 0.5, True),
    "shear": Scale(-45, 45, 0.5, True, ("x", "y"), (0.0, 0.0)),
    "translate": Scale(0, 1, 0.01, parts=("x", "y"), unset=(0.0, 0.0)),
    "center": Scale(0, 512, 0.5, parts=("x", "y")),
    "side_range": Scale(1, 6, 0.05, True),
    "stretch": Scale(1, 2, 0.01),
    "target_size": _SIDE._replace(parts=("width", "height")),
    "patch_size": _SIDE._replace(high=64),
    "padding": Scale(0, 64, 1, parts=("x", "y"), unset=0),
    "kernel_size": Scale(1, 51, 2, parts=("x", "y")),
    "sigma": Scale(0.05, 8, 0.05, True),
    "stride": Scale(1, 8, 1, True),  # with more steps, the handles of (1, 2) overlap
    "quality": Scale(1, 100, 1, True),
    "count": Scale(0, 8, 1, True),
    "bits": Scale(0, 8, 1),
    "fill": _LEVEL,
    "num_ops": Scale(0, 8, 1),
    "magnitude": Scale(0, 30, 1),
    "num_magnitude_bins": Scale(2, 64, 1),
    "severity": Scale(1, 10, 1),
    "chain_depth": Scale(-1, 8, 1),
    "max_distort": Scale(0, 4, 1),
    "alpha": Scale(0.05, 4, 0.05),
    "GaussianNoise.mean": Scale(-0.5, 0.5, 0.01),
    "RandomAffine.scale": _ZOOMS._replace(unset=(1.0, 1.0)),
    "RandomOcclusion.size": Scale(1, 256, 1, True),
    "RandomShortestSize.min_size": _SIDE._replace(parts=()),
    "ElasticTransform.alpha": Scale(0, 200, 0.5, parts=("x", "y")),
    "ElasticTransform.sigma": Scale(0, 20, 0.1, parts=("x", "y")),
    "SanitizeBoundingBoxes.min_size": Scale(0, 32, 0.5),
    "SlowFastPathways.alpha": _FEW,
    "Grayscale.num_output_channels": Scale(1, 3, 2),
}
# In the clip's own range, which is 0..1 or 0..255 at that step.
_LEVELS = ("fill", "value", "threshold")
_MOST_DECIMALS = 4


def numbers_of(kind: type, name: str, arguments: dict[str, Any]) -> list[float]:
    """An argument's numbers, or those that its None stands for. Empty if it is not numeric."""
    value = arguments[name]
    if value is None and name == "p" and "transforms" in arguments:
        return [round(1 / len(arguments["transforms"]), 4)] * len(arguments["transforms"])
    if value is None and _is_ours(kind):
        value = getattr(_known(kind, name), "unset", None)
    items = list(value) if isinstance(value, tuple | list) else [value]
    return items if all(type(item) in (int, float) for item in items) else []


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("clipaug.")


def _known(kind: type, name: str) -> Scale | None:
    keys = [*(f"{base.__name__}.{name}" for base in kind.__mro__), name]
    return next((_SCALES[key] for key in keys if key in _SCALES), None)


def _guessed(name: str, numbers: Sequence[float]) -> Scale:
    is_whole = all(type(number) is int for number in numbers)
    reach = max(map(abs, numbers))
    high = 1 if name == "p" else max(2 * reach, 10) if is_whole else 2 * reach or 1
    step = 1 if is_whole else 10 ** (math.floor(math.log10(high)) - 2)
    is_range = len(numbers) == 2 and numbers[0] < numbers[1]
    return Scale(-high if min(numbers) < 0 else 0, high, step, is_range)


def _step_that_reads(step: float, numbers: Sequence[float]) -> float:
    """A slider reads its nearest step, so 0.125 needs finer ones. No step suits 4 / 3."""
    short = [number for number in numbers if round(number, _MOST_DECIMALS) == number]
    finer = (10**-decimals for decimals in range(1, _MOST_DECIMALS + 1) if 10**-decimals < step)
    for own in (step, *finer) if step <= 1 else ():
        if all(abs(math.remainder(number, own)) < 1e-9 for number in short):
            return own
    return step


def sliders_for(
    kind: type, name: str, numbers: Sequence[float], top: int, side: int
) -> list[Slider]:
    """`top` is white in the clip that the step gets, and `side` the source's longer side."""
    scale = (_is_ours(kind) and _known(kind, name)) or _guessed(name, numbers)
    if _is_ours(kind) and name in _LEVELS:
        scale = _SHARE if top == 1 else _LEVEL._replace(high=top)
    high = scale.high
    if scale.high == _SIDE.high:  # pixels, of which no count is the largest that makes sense
        high = max(high, side, 2 * max(numbers))
    elif name == "stride":
        high = max(high, 2 * max(numbers))
    bounds = min(scale.low, *numbers), max(high, *numbers), _step_that_reads(scale.step, numbers)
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
