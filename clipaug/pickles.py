"""Where the names in released pickles can be found today, and which of them are safe to load.

A pickle names a class by its module. So whoever moves or renames one that can be pickled adds its
old name here, and the old module is then imported as a stand-in.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from clipaug.plan.ops import OP_TYPES
from clipaug.targets.base import Target
from clipaug.targets.scaled import Scaled
from clipaug.transforms.base import Transform, blank_transform

# For each module of today, the former ones whose names it holds.
_MOVED = {
    "data.loader": ("data.loader.loader", "data.loader.waiting"),
    "data.loader.order": ("data.loader.own_epochs", "data.loader.progress"),
    "data.loader.setup": ("data.loader.choosing",),
    "data.loader.workers": ("data.loader.processes",),
    "functional": ("functional.conversion", "functional.geometry", "functional.pixels"),
    "io.files": ("io.errors",),
    "plan.spec": ("engine.forms",),
    "recipes": ("recipes.finetuning", "recipes.flow", "recipes.pretraining"),
    "runtime.clips": ("engine.unfinished",),
    "runtime.split": ("transforms.halves",),
    "tools.profile": ("tools.profile.calls", "tools.profile.report"),
    "tools.tune": ("tools.tune.report", "tools.tune.search"),
    # These are named only for what `clipaug` itself exports.
    "": (
        "engine.collation", "engine.replay",
        "tools.example.sample", "tools.preview.draws", "tools.sliders.panel",
        "transforms.callables", "transforms.flips", "transforms.levels", "transforms.masks",
        "transforms.motion", "transforms.padding", "transforms.timm_policy", "transforms.watching",
    ),
}  # fmt: skip
# These modules still exist, and have given some of their transforms to others.
_SPLIT = {
    "degrading": ("GaussianBlur",),
    "warps": ("RandomCornerZoom", "RandomOcclusion", "RandomRescale"),
}
_RENAMED = {"Form": "ClipFormat", "Rest": "Remainder", "Unfinished": "PartialBatch"}
# In these, ops were named tuples.
_OP_MODULES = ("colour", "conversion", "filters", "geometry", "structure", "warps")


class _StoredOp(tuple[Any, ...]):
    """Unpickles as an op's named tuple did, and unpacks as the form that `decode_ops` reads."""

    def __new__(cls, *fields: Any) -> _StoredOp:
        return super().__new__(cls, fields)

    def __iter__(self) -> Iterator[Any]:
        return iter((type(self).__name__, *self[:]))


@cache
def _stored_op(name: str) -> type:
    if name not in OP_TYPES:
        raise AttributeError(name)
    return type(name, (_StoredOp,), {})


def _moved(module: str, name: str) -> Any:
    if name.startswith("__"):  # tools that walk all modules ask for these
        raise AttributeError(name)
    return getattr(import_module(f"clipaug.{module}".rstrip(".")), _RENAMED.get(name, name))


def add_former_modules() -> None:
    lookups: dict[str, Any] = {f"plan.ops.{name}": _stored_op for name in _OP_MODULES}
    lookups |= {old: partial(_moved, new) for new, former in _MOVED.items() for old in former}
    for name, lookup in lookups.items():
        module = sys.modules[f"clipaug.{name}"] = ModuleType(f"clipaug.{name}")
        vars(module)["__getattr__"] = lookup
    for name, moved in _SPLIT.items():
        vars(import_module(f"clipaug.transforms.{name}")).update({n: _moved("", n) for n in moved})


def allow_weights_only() -> None:
    """Lets `torch.load` build clipaug's own steps, whose arguments may name classes of targets."""
    kinds = [kind for kind in vars(sys.modules["clipaug"]).values() if isinstance(kind, type)]
    safe = [kind for kind in kinds if issubclass(kind, Transform | Target | Scaled)]
    torch.serialization.add_safe_globals([blank_transform, *safe])
