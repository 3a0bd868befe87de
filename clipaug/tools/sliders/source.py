"""A pipeline as constructor calls, to make again with other arguments and to write as code."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from clipaug.transforms.base import Transform, exported_transform
from clipaug.transforms.callables import Lambda
from clipaug.transforms.reprs import source_text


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
