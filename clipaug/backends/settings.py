"""Numbers that users set through the environment."""

from __future__ import annotations

import os


def integer_setting(name: str, least: int) -> int | None:
    text = os.environ.get(name, "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {text!r}.")
    return int(text)
