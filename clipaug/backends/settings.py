"""What users set through the environment."""

from __future__ import annotations

import os
from functools import cache

# `os.environ` raises and catches two errors for a name that is not set, so its dict is asked first.
_stored = getattr(os.environ, "_data", None) if os.name == "posix" else None
_encoded = cache(os.fsencode)


def setting(name: str) -> str:
    """Empty if it is not set."""
    if _stored is not None and _encoded(name) not in _stored:
        return ""
    return os.environ.get(name, "")


def integer_setting(name: str, least: int) -> int | None:
    text = setting(name).strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {text!r}.")
    return int(text)
