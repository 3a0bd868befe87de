"""A pipeline as constructor calls, whose arguments can be edited."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from clipaug.tools.sliders.names import Names
from clipaug.transforms.arguments import source_text
from clipaug.transforms.base import Lambda, Transform, exported_transform


class Construction:
    """A step's class and arguments. Steps among the arguments are constructions too."""

    def __init__(self, step: Transform, arguments: dict[str, Any], path: str, names: Names) -> None:
        self.kind, self.original = type(step), step
        self._class_text = names.of_class(type(step), path)
        self.arguments = {
            name: _parsed(value, f"{path}.{name}", names) for name, value in arguments.items()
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
        return f"{self._class_text}({', '.join(texts)})"


class _Opaque:
    """A value that is shared with the user's pipeline, such as a function."""

    def __init__(self, value: Any, text: str) -> None:
        self.value, self.text = value, text

    def walk(self) -> Iterator[Construction]:
        return iter(())

    def build(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return self.text


def parse(pipeline: Transform, names: Names) -> Construction | _Opaque:
    """Turn a pipeline into constructor calls.

    `names.given` is what the user passed: `pipeline` itself, or the steps that it wraps in a
    `Compose`. Paths start from there.
    """
    if pipeline is names.given:
        parsed: Construction | _Opaque = _parsed(pipeline, "", names)
        return parsed
    wrapper, steps = Construction(pipeline, {}, "", names), list(pipeline._parts())
    wrapper.arguments["transforms"] = (
        _parsed(steps, "", names) if type(names.given) is list else [_parsed(steps[0], "", names)]
    )
    return wrapper


def _parsed(value: Any, path: str, names: Names) -> Any:
    if isinstance(value, Transform) and (arguments := _arguments(value)) is not None:
        return Construction(value, arguments, path, names)
    if isinstance(value, list):
        return [_parsed(item, f"{path}[{at}]", names) for at, item in enumerate(value)]
    return value if _is_literal(value) else _Opaque(value, names.of_value(value, path))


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
