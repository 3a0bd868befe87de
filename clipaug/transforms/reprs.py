"""Constructor arguments as the source text that would make them."""

from __future__ import annotations

import textwrap
from functools import partial
from typing import Any

_ONE_LINE = 88


def source_text(value: Any) -> str:
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, partial):
        named = (f"{name}={item!r}" for name, item in value.keywords.items())
        return f"partial({', '.join([*map(source_text, (value.func, *value.args)), *named])})"
    if isinstance(value, dict):
        items = (f"{source_text(key)}: {source_text(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    text = repr(value)
    if isinstance(value, list) and (len(text) > _ONE_LINE or "\n" in text):
        return "[\n" + "".join(textwrap.indent(f"{item!r},\n", "    ") for item in value) + "]"
    return text
