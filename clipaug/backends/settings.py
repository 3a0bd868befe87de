"""What users set through the environment."""

from __future__ import annotations

import os
from functools import cache

# `os.environ` raises and catches two errors for a name that is not set, in every call.
_encoded = cache(os.environ.encodekey)
_is_set = os.environ._data.__contains__  # type: ignore[attr-defined]


def setting(name: str) -> str:
    """Empty if it is not set."""
    return os.environ.get(name, "") if _is_set(_encoded(name)) else ""


def integer_setting(name: str, least: int) -> int | None:
    text = setting(name).strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {text!r}.")
    return int(text)
