"""Flattening, rebuilding and collating nested dicts, tuples, dataclasses and lists."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import default_collate

from clipaug.backends.stacking import stacked
from clipaug.plan.axis import new
from clipaug.plan.plan import Plan
from clipaug.process import eager
from clipaug.runtime.clips import PartialBatch, ndim_of, packed
from clipaug.targets.base import Target, as_tensor, joined, tv_tensors, unwrapped
from clipaug.targets.foreign import is_target
from clipaug.targets.rows import Keep
from clipaug.targets.scaled import Scaled, shared_factor

Path = tuple[Any, ...]
Kinds = Mapping[Any, Any]  # what `keys=` says that values are

SCALARS = frozenset((int, float, str, bool))
_NEVER_CONTAINERS = SCALARS | {torch.Tensor, np.ndarray}
_INSIDE = ...  # the key of the clip in a `Scaled`, which users never see


class Leaf(NamedTuple):
    path: Path
    value: Any
    kind: Any = None  # what `keys=` says that it is


class Tree:
    """A value, walked once. A clip is one leaf, even if it is a list of frames.

    So is what `keys` gives a kind, unless it is a dict or is called a "clip".
    """

    __slots__ = ("_keys", "branches", "leaves", "nodes", "used_keys")

    def __init__(self, root: Any, keys: Kinds | None = None) -> None:
        self.leaves: list[Leaf] = []
        self.nodes: dict[Path, Any] = {}  # every value, by its path
        self.branches: list[Path] = []  # the containers, each after those inside it
        self.used_keys: tuple[Any, ...] = ()
        self._keys = keys
        self._add(root, (), None)

    def _add(self, value: Any, path: Path, kind: Any, is_whole: bool = False) -> None:
        self.nodes[path] = value
        if type(value) is Scaled and kind not in ("keep", Keep):
            # The wrapper becomes the `kind` of the clip inside it.
            self._add(value.data, (*path, _INSIDE), value, True)
            return self.branches.append(path)
        is_leaf = is_whole or type(value) in _NEVER_CONTAINERS
        is_leaf = is_leaf or (type(value) is list and is_pictures(value))
        if is_leaf or not (fields := fields_of(value)):
            self.leaves.append(new(Leaf, (path, value, kind)))
            return
        keys = self._keys
        for key, item in fields.items():
            if keys and (named := [name for name in _names(value, key, path) if name in keys]):
                self.used_keys += (*named,)
                stated = keys[named[-1]]
                is_whole = stated != "clip" and not isinstance(item, Mapping)
                self._add(item, (*path, key), stated, is_whole)
            else:
                self._add(item, (*path, key), kind)
        self.branches.append(path)

    def names(self, path: Path) -> tuple[Any, ...]:
        """The keys on a path by which `keys=` and `Only` may know a value."""
        steps = ((path[:depth], key) for depth, key in enumerate(path))
        return tuple(name for above, key in steps for name in _names(self.nodes[above], key, above))

    def rebuilt(self, changes: Mapping[Path, Any]) -> Any:
        """A copy with new values at these paths. Containers that hold none of them are shared."""
        if () in changes:
            return changes[()]
        edits: dict[Path, dict[Any, Any]] = {}
        for path, value in changes.items():
            edits.setdefault(path[:-1], {})[path[-1]] = value
        for path in self.branches:
            if path in edits:
                value = with_fields(self.nodes[path], edits[path])
                if not path:
                    return value
                edits.setdefault(path[:-1], {})[path[-1]] = value
        return self.nodes[()]


def _names(holder: Any, key: Any, path: Path) -> list[Any]:
    """Positions count only at the top, and a named tuple's fields go by their names too."""
    if not isinstance(holder, tuple | list):
        return [key]
    fields = getattr(holder, "_fields", ())
    return [*([] if path else [key]), *fields[key : key + 1]]


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The items of a container by key, or None for anything else."""
    if isinstance(value, (tuple, list)):
        return dict(enumerate(value))
    if isinstance(value, (dict, Mapping)):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if type(value) is Scaled:
        return {_INSIDE: value.data}
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Plan):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def with_fields(value: Any, changed: Mapping[Any, Any]) -> Any:
    if isinstance(value, (tuple, list)):
        items = list(map(changed.get, range(len(value)), value))
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if type(value) is dict or (
        isinstance(value, Mapping) and not isinstance(value, dict | UserDict)
    ):
        return {**value, **changed}
    if type(value) is Scaled:
        return Scaled(changed[_INSIDE], value.factor)
    clone = copy.copy(value)
    for key, item in changed.items():
        if isinstance(clone, dict | UserDict):
            clone[key] = item
        else:
            object.__setattr__(clone, key, item)
    return clone


def is_list_of_targets(value: Any) -> bool:
    return type(value) is list and bool(value) and all(map(is_target, value))


def is_pictures(value: Any) -> bool:
    """An array, an image, a lazy clip, or a list that is a clip or a batch of them."""
    return ndim_of(value) is not None and not is_target(value) and not is_list_of_targets(value)


def name(path: Path) -> str:
    """How errors call a value."""
    return "input" + "".join(f"[{key!r}]" for key in path if key is not _INSIDE)


def key_of(path: Path) -> Any:
    """How users address a value: by its key, or by a tuple of keys if it lies deeper."""
    path = tuple([key for key in path if key is not _INSIDE])
    return path[0] if len(path) == 1 else path


@eager
def collate(samples: Sequence[Any]) -> Any:
    """Combine samples into a batch. Pass it to a DataLoader as ``collate_fn``.

    It stacks tensors, arrays and numbers, and keeps the structure of dicts, tuples and dataclasses.
    It differs from torch's default collation in these ways:

    - It is faster, since it puts a large batch in the memory of an earlier one. It does that only
      once nothing, in any process, holds that batch or a view of it.
    - Values that cannot be stacked stay a list. So clips of different sizes, and their masks, can
      go to a pipeline that resizes or pads them after collation.
    - The batch axis always comes first. A list of n numbers becomes (B, n), and a list of frames
      stays in one piece. torch would put the frames or numbers in front of the batch.
    - A tuple stays a tuple, and torchvision's ``tv_tensors`` keep their class. Its
      ``BoundingBoxes`` stay a list, with one for each clip.

    clipaug's own targets work with either collation. `Boxes` and `Keypoints` are padded to the
    same number of objects.

    Args:
        samples: One or more samples of the same structure, as a dataset or the first half of
            `Transform.split` returns them.

    Returns:
        One sample of that structure, in which each value holds the whole batch.

    Example:
        >>> large, small = torch.zeros(8, 3, 90, 160), torch.zeros(8, 3, 60, 80)
        >>> clips, labels = ca.collate([(large, 0), (small, 1)])
        >>> type(clips), labels
        (<class 'list'>, tensor([0, 1]))
        >>> ca.RandomResizedCrop(32)(clips).shape
        torch.Size([2, 8, 3, 32, 32])
    """
    values = list(samples)
    if not values:
        raise ValueError("collate: got no samples.")
    is_record = type(values[0]) is list and ndim_of(values[0]) is None  # such as [input, label]
    return _by_field(values) if is_record else _collated(values)


def _collated(values: list[Any]) -> Any:
    if isinstance(values[0], Target):
        return joined(values)
    if all(type(value) is Scaled for value in values):
        return Scaled(_collated([value.data for value in values]), shared_factor(values))
    if isinstance(values[0], PartialBatch):
        return packed(values)
    if all(isinstance(value, torch.Tensor | np.ndarray) for value in values):
        return _arrays(values)
    if type(values[0]) is list and not _holds_clips(values[0]):
        return _lists(values)
    if any(fields_of(value) is not None for value in values):
        return _by_field(values)
    try:
        return default_collate(values)
    except (TypeError, RuntimeError):
        return values


def _by_field(values: list[Any]) -> Any:
    fields = [fields_of(value) for value in values]
    if not fields[0] or any(item is None or item.keys() != fields[0].keys() for item in fields):
        return values
    merged = {key: _collated([item[key] for item in fields if item]) for key in fields[0]}
    return with_fields(values[0], merged)


def _holds_clips(value: list[Any]) -> bool:
    return any(
        is_pictures(leaf) and (ndim_of(leaf) or 0) > 3
        for item in value
        for _, leaf, _ in Tree(item).leaves
    )


def _lists(values: list[Any]) -> Any:
    """Each stays in one piece. torch would put their frames or objects in front of the batch."""
    if all(
        type(item) is list and item and all(type(n) in (int, float, bool) for n in item)
        for item in values
    ):
        return torch.tensor(values) if len(set(map(len, values))) == 1 else values
    return values


def _arrays(values: list[Any]) -> Any:
    try:
        tensors = [v if torch.is_tensor(v) else as_tensor("collate", "it", v) for v in values]
    except ValueError:  # strings or objects
        return values
    first, module = tensors[0], tv_tensors()
    is_wrapped = module and isinstance(first, module.TVTensor)
    kinds = {(type(t), t.shape, t.device, getattr(t, "canvas_size", None)) for t in tensors}
    if len(kinds) > 1 or (is_wrapped and isinstance(first, module.BoundingBoxes)):
        return tensors
    if not is_wrapped:
        return _stacked(tensors)
    return module.wrap(_stacked(list(map(unwrapped, tensors))), like=first)


def _stacked(tensors: list[torch.Tensor]) -> Any:
    return default_collate(tensors) if (batch := stacked(tensors)) is None else batch
