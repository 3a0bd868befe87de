"""Pipelines and datasets that a command is given as MODULE:NAME or FILE.py:NAME."""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from clipaug.transforms.containers import Compose
from clipaug.transforms.conversion import Normalize, ToDtype
from clipaug.transforms.crops import RandomResizedCrop
from clipaug.transforms.temporal import RandomTemporalCrop
from clipaug.transforms.warps import RandomHorizontalFlip

_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def usual_pipeline() -> Compose:
    return Compose(
        [
            RandomTemporalCrop(16, stride=4, if_short="loop"),
            RandomResizedCrop(224, scale=(0.3, 1.0)),
            RandomHorizontalFlip(),
            ToDtype(torch.float32, scale=True),
            Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


def is_name(text: str) -> bool:
    """As opposed to the path of some videos."""
    looks_so = ".py:" in text or re.fullmatch(f"{_DOTTED}:{_DOTTED}", text)
    return text.endswith(".py") or bool(looks_so and not os.path.exists(text))


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """What goes wrong in it becomes one line, which says where."""
    try:
        yield
    except SystemExit:
        raise ValueError(
            f"{doing} ended the program. Put a script's work under `if __name__ == '__main__':`."
        ) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not _is_library(frame.filename)]
        if not own and isinstance(error, OSError | ValueError):
            raise
        where = f" in {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise ValueError(f"{doing} raised {type(error).__name__}{where}: {error}") from None


def _is_library(file: str) -> bool:
    folders = Path(__file__).parents[2], Path(torch.__file__).parents[1], Path(os.__file__).parent
    return file.startswith("<") or any(Path(file).is_relative_to(own) for own in folders)


def _imported(place: str) -> ModuleType:
    """By name, so that workers which are spawned find it too."""
    file = Path(place).absolute() if place.endswith(".py") else None
    if file and not file.is_file():
        raise FileNotFoundError(f"{place}: no such file.")
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    importlib.invalidate_caches()
    with users_code(f"importing {place}"):
        module = importlib.import_module(file.stem if file else place)
    if file and not (getattr(module, "__file__", None) and file.samefile(str(module.__file__))):
        raise ValueError(f"{place} has the name of a module that is already loaded. Rename it.")
    return module


def named(text: str) -> Any:
    place, _, name = text.rpartition(":")
    if not (
        re.fullmatch(_DOTTED, name) and (place.endswith(".py") or re.fullmatch(_DOTTED, place))
    ):
        raise ValueError(f"write {text!r} as MODULE:NAME or FILE.py:NAME, such as train.py:aug.")
    module = _imported(place)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(f"{place} has no {name!r}. It must be defined at the top level.") from None


def named_pipeline(text: str) -> Any:
    """A function that needs no argument cannot be a step, so it is called for its pipeline."""
    found = named(text)
    if inspect.isfunction(found):
        parameters = inspect.signature(found).parameters.values()
        if all(own.default is not own.empty for own in parameters):
            with users_code(f"calling {text}"):
                found = found()
    if isinstance(found, type) or not callable(found):
        what = "a class" if isinstance(found, type) else f"of type {type(found).__name__}"
        raise ValueError(f"{text} is {what}, not a pipeline. Name a ca.Compose or a transform.")
    return found
