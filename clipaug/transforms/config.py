"""A pipeline as plain dicts and lists, and back.

Reading looks names up in clipaug's exports and in what the caller has passed, and nowhere else.
"""

from __future__ import annotations

import difflib
import inspect
import math
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from PIL import Image

from clipaug.plan.spec import dtype_name, dtype_named
from clipaug.process import imported
from clipaug.targets.base import Target, tv_tensors
from clipaug.transforms.arguments import constructor_of
from clipaug.transforms.base import Transform, adopt, exported_transform
from clipaug.transforms.containers import Compose

if TYPE_CHECKING:
    from clipaug.transforms.config_files import ConfigFile

#: Classes and functions, which go by their own names, or anything by the name that a dict gives.
Custom = Iterable[Any] | Mapping[str, Any]

# Raise this if a stored config would no longer be read as the same pipeline.
_FORMAT = 1

# What `Lambda` and the dicts by type may hold, beside clipaug's own targets.
_TYPES = {"torch.Tensor": torch.Tensor, "numpy.ndarray": np.ndarray, "PIL.Image": Image.Image}
_TV_TENSORS = ("BoundingBoxes", "Image", "KeyPoints", "Mask", "Video")
_STEP_ARGUMENTS = ("transform", "transforms")

#: The keys and positions that lead to a value.
Place = tuple[Any, ...]

SUFFIXES = (".json", ".yaml", ".yml")
MOST_DEPTH, MOST_VALUES = 64, 100_000


def excess(depth: int) -> str:
    if depth > MOST_DEPTH:
        return f"a config may be at most {MOST_DEPTH} levels deep."
    return f"a config may hold at most {MOST_VALUES:,} values."


def _by_name(owner: str, custom: Custom) -> dict[str, Any]:
    if isinstance(custom, Mapping):
        return dict(custom)
    listed: list[Any] = list(custom) if isinstance(custom, Iterable) else [custom]
    if not all(hasattr(each, "__name__") for each in listed):
        raise TypeError(
            f"{owner}: custom must be a list of classes and functions, or a dict that gives each "
            f"object a name, got {custom!r}."
        )
    return {each.__name__: each for each in listed}


def _known_type(name: str) -> type | None:
    if name.startswith("tv_tensors.") and name.removeprefix("tv_tensors.") in _TV_TENSORS:
        return getattr(imported("torchvision.tv_tensors"), name.partition(".")[2], None)
    kind = vars(sys.modules["clipaug"]).get(name)
    return kind if isinstance(kind, type) and issubclass(kind, Target) else _TYPES.get(name)


def _recipe(name: str) -> Any:
    recipes, (module, _, own) = sys.modules["clipaug"].recipes, name.partition(".")
    is_recipe = module == "recipes" and own in recipes.__all__ and own != "names"
    return getattr(recipes, own) if is_recipe else None


def _text(place: Place) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return "".join(parts).lstrip(".")


def _parameters(kind: Any) -> dict[str, inspect.Parameter]:
    """A constructor's arguments by name. One that takes ``**kwargs`` gains those of its base."""
    if not isinstance(kind, type):
        return dict(inspect.signature(kind).parameters)
    if issubclass(kind, Transform) and kind.__init__ is constructor_of(kind).kind.__init__:
        return dict(constructor_of(kind).signature.parameters)
    found: dict[str, inspect.Parameter] = {}
    for base in kind.__mro__:
        if base in (object, torch.nn.Module) or "__init__" not in vars(base):
            continue
        own = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        named = [each for each in own if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        found |= {each.name: each for each in named if each.name not in found}
        if not any(each.kind is each.VAR_KEYWORD for each in own):
            break
    return found


def _called(kind: Any, arguments: Mapping[str, Any]) -> Any:
    keywords, leading, starred = dict(arguments), list[str](), list[Any]()
    for name, parameter in _parameters(kind).items():
        if parameter.kind is parameter.VAR_POSITIONAL and name in keywords:
            starred = [*(keywords.pop(each) for each in leading), *keywords.pop(name)]
        leading.append(name)
    return kind(*starred, **keywords)


class _Writer:
    def __init__(self, custom: Custom) -> None:
        self._objects, self._count = _by_name("to_dict", custom), 0

    def _refuse(self, place: Place, problem: str) -> NoReturn:
        raise ValueError(f"to_dict, at {_text(place)}: {problem}")

    def _given_name(self, value: Any) -> str | None:
        return next((name for name, each in self._objects.items() if each is value), None)

    def _name(self, value: Any, place: Place) -> str:
        """Of a class or a function. No name may stand for two things."""
        name = self._given_name(value) or value.__name__
        ours = None if name in self._objects else exported_transform(name) or _known_type(name)
        if self._objects.setdefault(name, ours or value) is not value:
            self._refuse(
                place,
                f"two different things are called {name}. Give yours another name, as in "
                f'custom={{"My{name}": {name}}}.',
            )
        return str(name)

    def value(self, value: Any, place: Place) -> Any:
        self._count += 1
        if self._count > MOST_VALUES or len(place) > MOST_DEPTH:
            self._refuse(place[:6], f"{excess(len(place))} Name a large value in custom=.")
        if type(value) in (type(None), bool, int, str):
            return value
        if isinstance(value, np.generic):
            return self.value(value.item(), place)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"type": "float", "name": str(value)}
        if name := self._given_name(value):
            return {"type": "object", "name": name}
        if isinstance(value, Transform):
            return self._step(value, place)
        if isinstance(value, torch.dtype):
            return {"type": "dtype", "name": dtype_name(value)}
        if isinstance(value, torch.Tensor | np.ndarray):
            return self._array(value, place)
        if isinstance(value, Mapping):
            return self._dict(value, place)
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            return [self.value(item, (*place, at)) for at, item in enumerate(value)]
        if type(value) is partial and not value.args:
            parts = {"function": value.func, "keywords": value.keywords}
            return {"type": "partial", **self._dict(parts, place)}
        return {"type": "object", "name": self._object_name(value, place)}

    def _object_name(self, value: Any, place: Place) -> str:
        module = tv_tensors()
        wrappers = {f"tv_tensors.{name}": getattr(module, name, None) for name in _TV_TENSORS}
        for name, kind in (_TYPES | wrappers).items():
            if kind is value:
                return name
        is_named = isinstance(value, type) or inspect.isroutine(value)
        if not is_named or not value.__name__.isidentifier() or inspect.ismethod(value):
            what = getattr(value, "__name__", None) or f"a {type(value).__name__}"
            self._refuse(
                place,
                f"{what} cannot be written as plain values. Give it a name, and pass "
                'custom={"that name": it} both here and to from_dict.',
            )
        return self._name(value, place)

    def _array(self, array: torch.Tensor | np.ndarray, place: Place) -> dict[str, Any]:
        if (size := math.prod(array.shape)) > MOST_VALUES:
            self._refuse(place, f"{excess(0)} This has {size:,}, so name it in custom=.")
        return {
            "type": "tensor" if isinstance(array, torch.Tensor) else "array",
            "dtype": str(array.dtype).removeprefix("torch."),
            "values": self.value(array.tolist(), (*place, "values")),
        }

    def _dict(self, items: Mapping[Any, Any], place: Place) -> dict[str, Any]:
        if all(type(key) is str and key != "type" for key in items):
            return {key: self.value(item, (*place, key)) for key, item in items.items()}
        return {"type": "dict", "items": self.value([*items.items()], (*place, "items"))}

    def _step(self, step: Transform, place: Place) -> dict[str, Any]:
        kind = type(step)
        name, arguments = self._name(kind, place), dict[str, Any]()
        for argument in _parameters(kind):
            if argument == "type" or not hasattr(step, argument):
                self._refuse(
                    place,
                    f"{name} must keep its argument {argument!r} as an attribute of that name, "
                    'and no argument may be called "type".',
                )
            arguments[argument] = getattr(step, argument)
        if exported_transform(name) is not kind:
            self._check_rebuilds(step, arguments, place)
        elif "transforms" in arguments:
            # A step that was put in the list later is drawn one level down.
            arguments["transforms"] = [
                each if isinstance(each, Transform) else Compose([each])
                for each in arguments["transforms"]
            ]
        elif isinstance(arguments.get("dtype"), torch.dtype):
            arguments["dtype"] = dtype_name(arguments["dtype"])
        return {"type": name, **self._dict(arguments, place)}

    def _check_rebuilds(self, step: Transform, arguments: dict[str, Any], place: Place) -> None:
        """A user's constructor may change its arguments, or lack one that was edited."""
        kind, advice = type(step), "Give the step itself a name in custom=."
        try:
            made = _called(kind, arguments)
        except (TypeError, ValueError) as error:
            self._refuse(place, f"{kind.__name__} refuses its own attributes ({error}). {advice}")
        names = [*arguments, *constructor_of(kind).names]
        if (spec := inspect.getfullargspec(inspect.unwrap(kind.__init__))).varargs or spec.varkw:
            names += [name for name in vars(step) if name[0] != "_" and name != "training"]
        for name in names:
            if repr(getattr(made, name, None)) != repr(getattr(step, name, None)):
                self._refuse(
                    place, f"{kind.__name__} would be built again with another {name}. {advice}"
                )


def to_dict(pipeline: Transform, custom: Custom) -> dict[str, Any]:
    pipeline._pipeline()  # which raises if edits have left it in conflict
    return {"format": _FORMAT, "pipeline": _Writer(custom).value(pipeline, ("pipeline",))}


class _Reader:
    def __init__(self, custom: Custom, file: ConfigFile | None) -> None:
        self._objects, self._file, self._count = _by_name("from_dict", custom), file, 0

    def _refuse(self, place: Place, problem: str) -> NoReturn:
        owner = self._file.where(place) if self._file else "from_dict"
        raise ValueError(f"{owner}{f', at {_text(place)}' if place else ''}: {problem}") from None

    def pipeline(self, config: Any) -> Transform:
        place: Place = ()
        if isinstance(config, Mapping) and "type" not in config:
            if "_target_" in config:
                self._refuse((), "this is a config for Hydra. Pass it to hydra.utils.instantiate.")
            version = config.get("format", _FORMAT)
            if type(version) is not int or version < 1:
                self._refuse(("format",), f"the format must be a number from 1, got {version!r}.")
            if version > _FORMAT:
                self._refuse(
                    ("format",),
                    f"this config has format {version}, and this clipaug reads up to {_FORMAT}. "
                    "Upgrade clipaug.",
                )
            if {*config} - {"format"} != {"pipeline"}:
                self._refuse(
                    (),
                    'a config is a step with a "type", a list of steps, or a dict with "format" '
                    f'and "pipeline". This has the keys {[*config]!r:.200}.',
                )
            config, place = config["pipeline"], ("pipeline",)
        made = self._steps(config, place)
        return Compose(made) if isinstance(made, list) else adopt(made, "from_dict")

    def _steps(self, config: Any, place: Place) -> Any:
        """A step, or a list of them."""
        made = self.value(config, place)
        listed = enumerate(made) if isinstance(made, list) else [(None, made)]
        for at, step in listed:
            if not callable(step) or isinstance(step, type):
                self._refuse(
                    place if at is None else (*place, at),
                    f'a step is written as {{"type": "Resize", "size": 256}}, got {step!r:.200}.',
                )
        return made

    def value(self, config: Any, place: Place) -> Any:
        self._count += 1
        if self._count > MOST_VALUES or len(place) > MOST_DEPTH:
            self._refuse(place[:6], excess(len(place)))
        if config is None or isinstance(config, str | numbers.Real | torch.dtype):
            return config
        if isinstance(config, Sequence):
            return [self.value(item, (*place, at)) for at, item in enumerate(config)]
        if not isinstance(config, Mapping):
            self._refuse(place, f"a {type(config).__name__} is no plain value.")
        if "type" not in config:
            return {key: self.value(item, (*place, key)) for key, item in config.items()}
        if not isinstance(name := config["type"], str):
            self._refuse((*place, "type"), "the type must be a name, such as Resize.")
        if name in ("object", "dtype", "float", "tensor", "array", "dict", "partial"):
            return self._special(name, config, place)
        return self._step(name, config, place)

    def _special(self, name: str, config: Mapping[str, Any], place: Place) -> Any:
        fields = {key: self.value(config[key], (*place, key)) for key in config if key != "type"}
        if name == "object" and [*fields] == ["name"]:
            return self._object(str(fields["name"]), (*place, "name"))
        try:
            return _special_value(name, fields)
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            self._refuse(place, f"this is no valid {name}: {error}")

    def _object(self, name: str, place: Place) -> Any:
        if (found := self._objects.get(name, _known_type(name))) is None:
            advice = "Pass what is your own to from_dict, as custom=."
            self._refuse(place, f"{_unknown(name, 'known', self._objects)} {advice}")
        return found

    def _step(self, name: str, config: Mapping[str, Any], place: Place) -> Any:
        kind = self._objects.get(name, exported_transform(name) or _recipe(name))
        if kind is None:
            advice = "Pass a class of your own to from_dict, as custom=[TheClass]."
            problem = _unknown(name, "a known step", [*self._objects, *_our_names()])
            self._refuse((*place, "type"), f"{problem} {advice}")
        if name in self._objects and not isinstance(kind, type):
            self._refuse(
                place, f'{name} is no class. Write {{"type": "object", "name": "{name}"}}.'
            )
        parameters, arguments = _parameters(kind), {}
        for key in (key for key in config if key != "type"):
            if key not in parameters:
                problem = _unknown(str(key), f"an argument of {name}", parameters)
                self._refuse(
                    (*place, key), f"{problem} It takes {', '.join(parameters) or 'none'}."
                )
            holds_steps = key in _STEP_ARGUMENTS and name not in self._objects
            arguments[key] = (self._steps if holds_steps else self.value)(
                config[key], (*place, key)
            )
        for key, given in parameters.items():
            is_needed = given.default is given.empty and given.kind is not given.VAR_POSITIONAL
            if is_needed and key not in arguments:
                self._refuse(place, f"{name} needs its argument {key!r}.")
        try:
            return _called(kind, arguments)
        except (TypeError, ValueError, OverflowError) as error:
            words = str(error).replace(",", " ").split()
            blamed = [word for word in words if word in arguments][:1]
            hint = " Write a list as [1, 2]." * ("got '(" in str(error))
            self._refuse((*place, *blamed), f"{error!s:.1000}{hint}")


def _unknown(name: str, what: str, known: Iterable[str]) -> str:
    by_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower()[:100], by_case, 1)
    guess = f" Did you mean {by_case[close[0]]!r}?" if close else ""
    return f"{name!r:.100} is not {what}.{guess}"


def _our_names() -> Iterator[str]:
    package = sys.modules["clipaug"]
    yield from filter(exported_transform, package.__all__)
    yield from filter(_recipe, (f"recipes.{name}" for name in package.recipes.__all__))


def _special_value(kind: str, fields: Mapping[str, Any]) -> Any:
    match kind, sorted(fields):
        case "float", ["name"]:
            return float(fields["name"])
        case "dtype", ["name"]:
            return _dtype(fields["name"])
        case "tensor", ["dtype", "values"]:
            return torch.tensor(fields["values"], dtype=_dtype(fields["dtype"]))
        case "array", ["dtype", "values"]:
            return torch.tensor(fields["values"], dtype=_dtype(fields["dtype"])).numpy()
        case "dict", ["items"]:
            return {tuple(key) if type(key) is list else key: v for key, v in fields["items"]}
        case "partial", ["function", "keywords"]:
            return partial(fields["function"], **fields["keywords"])
    raise ValueError(f"it has the keys {sorted(fields)}. See the help of from_dict.")


def _dtype(name: Any) -> torch.dtype:
    if not isinstance(dtype := dtype_named(name), torch.dtype):
        raise ValueError(f"{name!r:.100} is no dtype, such as 'float32'.")
    return dtype


def from_dict(
    config: Mapping[str, Any] | Sequence[Any] | str | os.PathLike[str], custom: Custom = ()
) -> Transform:
    """Build a pipeline from a config, such as `Transform.to_dict` gives.

    A step is a dict with its class under ``"type"``, and its arguments by name. Those left out have
    their defaults. A recipe is a step such as ``{"type": "recipes.x3d", "train": False}``. Nothing
    that a config names is imported or evaluated.

    Args:
        config: A dict with ``"format"`` (1) and ``"pipeline"``, one step, or a list of steps, which
            makes a `Compose`. OmegaConf's dicts and lists work too. Or the path of a ``.json``,
            ``.yaml`` or ``.yml`` file that holds one of those.
        custom: A list of your own classes and functions that the config names, or a dict from
            names to any objects. These come before clipaug's own names.

    Returns:
        The pipeline. For the same seed, it gives what the one that was written gave.

    Raises:
        ValueError: A name or a value is wrong. The message gives its place, and in a file its line.
            Also if the config has a newer format, over 100,000 values or 64 levels, or its file is
            over 4 MiB.

    Note:
        A value that JSON cannot hold is a dict with one of these types:

        - ``{"type": "object", "name": "darken"}`` is something from `custom`, such as a function.
          It may also be a class of target such as ``Mask`` or ``tv_tensors.Mask``, or one of
          ``torch.Tensor``, ``numpy.ndarray`` and ``PIL.Image``.
        - ``{"type": "dict", "items": [[key, value], ...]}`` is a dict whose keys are not all text,
          or that has the key ``"type"``.
        - ``{"type": "partial", "function": ..., "keywords": {...}}`` is a `functools.partial`.
        - ``{"type": "tensor", "dtype": "float32", "values": [...]}`` is a tensor, and ``"array"``
          is the same for NumPy.
        - ``{"type": "dtype", "name": "float32"}`` is a dtype. clipaug's steps take the bare name.
        - ``{"type": "float", "name": "inf"}`` is a float that is not finite.

        Every later release reads format 1.

    Example:
        >>> steps = [{"type": "Resize", "size": 64}, {"type": "ToDtype", "dtype": "float16"}]
        >>> ca.from_dict(steps)
        Compose([Resize(size=64), ToDtype(dtype=torch.float16)])
    """
    if isinstance(config, str | os.PathLike):
        file = imported("clipaug.transforms.config_files").ConfigFile(config)
        return _Reader(custom, file).pipeline(file.content)
    return _Reader(custom, None).pipeline(config)
