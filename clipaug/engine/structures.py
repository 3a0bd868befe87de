"""Walking and rebuilding dicts, tuples, dataclasses and lists."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict
from collections.abc import Container, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from clipaug.engine.reading import NotAClip, rank_of
from clipaug.targets.foreign import is_target

Path = tuple[Any, ...]


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def with_fields(value: Any, changed: Mapping[Any, Any]) -> Any:
    if isinstance(value, tuple | list):
        items = [changed.get(index, item) for index, item in enumerate(value)]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if isinstance(value, Mapping) and not isinstance(value, dict | UserDict):
        return {**value, **changed}
    clone = copy.copy(value)
    for key, item in changed.items():
        if isinstance(clone, dict | UserDict):
            clone[key] = item
        else:
            object.__setattr__(clone, key, item)
    return clone


def at(value: Any, path: Path) -> Any:
    for key in path:
        value = (fields_of(value) or {})[key]
    return value


def replaced(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    return with_fields(value, {path[0]: replaced(at(value, path[:1]), path[1:], new)})


def _field_names(value: Any) -> tuple[str, ...]:
    return getattr(value, "_fields", ()) if isinstance(value, tuple) else ()


def names_on(sample: Any, path: Path) -> list[Any]:
    """The keys on a path by which `keys=` and `Only` may know a value.

    Positions count only at the top, and a named tuple's fields go by their names too.
    """
    names = list(path[:1])
    for depth, key in enumerate(path):
        holder = at(sample, path[:depth])
        if field_names := _field_names(holder):
            names.append(field_names[key])
        elif depth and not isinstance(holder, tuple | list):
            names.append(key)
    return names


def is_list_of_targets(value: Any) -> bool:
    return type(value) is list and bool(value) and all(map(is_target, value))


def is_pictures(value: Any) -> bool:
    """An array, an image, a lazy clip, or a list that is a clip or a batch of them."""
    return rank_of(value) is not None and not is_target(value) and not is_list_of_targets(value)


def leaves(value: Any, path: Path = (), whole: Container[Any] = ()) -> Iterator[tuple[Path, Any]]:
    """What lies under a key of `whole` is one leaf, unless it is a dict."""
    fields = None if is_pictures(value) else fields_of(value)
    if not fields:
        yield path, value
        return
    names = _field_names(value)
    by_position = isinstance(value, tuple | list) and bool(path)
    for key, item in fields.items():
        is_named = (key in whole and not by_position) or (names and names[key] in whole)
        if is_named and not isinstance(item, Mapping):
            yield (*path, key), item
        else:
            yield from leaves(item, (*path, key), whole)


def with_leaf_replaced(sample: Any, old: Any, new: Any) -> Any:
    paths = [path for path, leaf in leaves(sample) if leaf is old]
    if not paths:
        raise NotAClip("labels_getter must return one of the sample's own tensors, not a copy.")
    for path in paths:
        sample = replaced(sample, path, new)
    return sample


def name(path: Path) -> str:
    return "input" + "".join(f"[{key!r}]" for key in path)


def key_of(path: Path) -> Any:
    """How users address a value: by its key, or by a tuple of keys if it lies deeper."""
    return path[0] if len(path) == 1 else path
