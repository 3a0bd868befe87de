"""Datasets, their list files, the decoded cache and the loader."""

import sys
from typing import Any


def blank_object(name: str) -> Any:
    """What pickles of this layer's classes call, so it never moves."""
    kind: Any = vars(sys.modules["clipaug"]).get(name)
    if not isinstance(kind, type):
        raise ValueError(f"This pickle holds a {name}, which this clipaug lacks. Upgrade clipaug.")
    return object.__new__(kind)
