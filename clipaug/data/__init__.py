"""Datasets, their list files, the decoded cache and the loader."""

from __future__ import annotations

import sys
from typing import Any, SupportsIndex

from clipaug.plan.plan import FORMAT_VERSION, check_format


def blank_object(name: str) -> Any:
    """An uninitialised instance of a public class. Pickles call this, so it must never move."""
    cls: Any = vars(sys.modules["clipaug"]).get(name)
    if not isinstance(cls, type):
        raise ValueError(f"This pickle holds a {name}, which this clipaug lacks. Upgrade clipaug.")
    return object.__new__(cls)


class PickledByName:
    """Pickles under its public name, so that its module can move.

    The instance's attributes are the stored form, so a new attribute needs a default on the class.
    """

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
