"""How a panel's code refers to functions, classes and other values that have no literal form.

The code is pasted into the notebook, so it uses the names of `__main__`.
"""

from __future__ import annotations

import ast
import linecache
import re
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from clipaug.transforms.base import Lambda, exported_transform

# If a pipeline has no variable in the notebook, the panel's code reaches its steps through this.
unnamed: list[Any] = []


class Names:
    """`given` is the user's pipeline. A path leads from there to a value: `.transforms[2]`."""

    def __init__(self, given: Any) -> None:
        self.given, self._notebook = given, vars(sys.modules["__main__"])
        self._modules = {"ca": sys.modules["clipaug"], "torch": torch}
        self._given_text: str | None = None
        self._class_imports: list[str] = []

    def of_class(self, kind: type, path: str) -> str:
        if exported_transform(kind.__name__) is kind:
            return f"ca.{kind.__name__}"
        if name := self._name(kind):
            return name
        module, name = kind.__module__, kind.__name__
        if getattr(sys.modules.get(module), name, None) is kind:
            self._class_imports.append(f"from {module} import {name}\n")
            return name
        return f"type({self._part(path)})"

    def of_value(self, value: Any, path: str) -> str:
        return self._source(value) or self._part(path)

    def note(self) -> str:
        """A comment for code that only runs while the user's pipeline exists."""
        if self._given_text is None:
            return ""
        return f"# This takes parts from {self._given_text}, the pipeline given to ca.sliders.\n"

    def imports(self, code: str) -> str:
        """The imports that `code` needs and the notebook lacks."""
        lines = {"torch": "import torch\n", "ca": "import clipaug as ca\n"}
        missing = [
            line
            for name, line in lines.items()
            if self._notebook.get(name) is not self._modules[name]
            and re.search(rf"\b{name}\.", code)
        ]
        return "".join([*missing, *dict.fromkeys(self._class_imports)])

    def _source(self, value: Any) -> str | None:
        if type(value) is not Lambda:
            return self._name(value) or _lambda_source(value, self._notebook)
        texts = [text for part in (value.lambd, *value.types) if (text := self._source(part))]
        if len(texts) <= len(value.types):
            return None
        if value.pixels_only:
            texts.append("pixels_only=True")
        return f"ca.Lambda({', '.join(texts)})"

    def _name(self, value: Any) -> str | None:
        """A variable that holds `value`, or its name in a module that has been imported."""
        # IPython keeps the results of cells under names such as `_`, which change.
        variables = {name: held for name, held in self._notebook.items() if name[:1] != "_"}
        for name, held in variables.items():
            if held is value:
                return name
        attribute = getattr(value, "__name__", "")
        for name, module in (self._modules | variables).items():
            if isinstance(module, ModuleType) and vars(module).get(attribute) is value:
                return f"{name}.{attribute}"
        return None

    def _part(self, path: str) -> str:
        self._given_text = self._given_text or self._name(self.given)
        if self._given_text is None:
            self._given_text = f"ca.tools.sliders.names.unnamed[{len(unnamed)}]"
            unnamed.append(self.given)
        return self._given_text + path


def _lambda_source(value: Any, notebook: dict[str, Any]) -> str | None:
    """The text of a lambda, if it would mean the same in another cell."""
    if not isinstance(value, FunctionType) or value.__globals__ is not notebook:
        return None
    if value.__name__ != "<lambda>" or value.__closure__ or value.__defaults__:
        return None
    code = value.__code__
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            text = ast.unparse(node)
            # A line may hold several lambdas.
            if _contents(compile(text, "", "eval").co_consts[0]) == _contents(code):
                return text
    return None


def _contents(code: Any) -> Any:
    if not isinstance(code, CodeType):
        return repr(code)
    return code.co_code, code.co_names, code.co_varnames, [*map(_contents, code.co_consts)]
