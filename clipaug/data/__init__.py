"""Datasets, their list files, the decoded cache and the loader."""

from __future__ import annotations

import sys
from typing import Any, SupportsIndex

from clipaug.plan.plan import FORMAT_VERSION, check_format


def blank_object(name: str) -> Any:
    """What pickles of this layer's classes call, so it never moves."""
    kind: Any = vars(sys.modules["clipaug"]).get(name)
    if not isinstance(kind, type):
        raise ValueError(f"This pickle holds a {name}, which this clipaug lacks. Upgrade clipaug.")
    return object.__new__(kind)


class PickledByName:
    """Its attributes are the stored form, so a new one needs a default on the class."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        check_format(type(self).__name__, vars(self).pop("_format"))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        name = type(self).__name__
        if vars(sys.modules["clipaug"]).get(name) is type(self):
            return blank_object, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)
