"""Errors that say which sample they came from."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any


def blamed(error: Exception, indices: Sequence[Any]) -> Exception:
    """To be raised from `error`. It has the same class, where that takes a message."""
    where = f"sample {indices[0]!r}"
    if len(indices) > 1:
        where = f"the batch of samples {reprlib.repr(list(indices))}"
    message = f"ClipLoader, at {where}: {error}"
    try:
        twin = type(error)(message)
        if where in str(twin) and not isinstance(twin, StopIteration):  # which would end the epoch
            return twin
    except Exception:
        pass
    return RuntimeError(f"ClipLoader, at {where}: {type(error).__name__}: {error}")
