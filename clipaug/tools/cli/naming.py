"""Loading the pipelines and datasets that a command is given as a config or by name."""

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

from clipaug.transforms.config import SUFFIXES, from_dict
from clipaug.transforms.containers import Compose
from clipaug.transforms.conversion import Normalize, ToDtype
from clipaug.transforms.crops import RandomResizedCrop
from clipaug.transforms.temporal import RandomTemporalCrop
from clipaug.transforms.warps import RandomHorizontalFlip

_DOTTED = r"[^\W\d]\w*(\.[^\W\d]\w*)*"

# Paragraphs for the help of each command that takes a pipeline.
PIPELINE_HELP = """\
The default pipeline takes 16 frames at stride 4, crops them at random to
224x224, flips them half the time, and normalises them.

Your own pipeline may be a config that ca.from_dict reads, such as aug.yaml or
aug.json. Or name it as FILE.py:NAME, such as train.py:aug. For a module that
is installed or in the current folder, write MODULE:NAME, such as
project.data:aug. NAME may have dots, as in config.py:TRAIN.aug. If it names a
function that needs no argument, the function is called to get the pipeline.
The file is imported, so keep a script's work under
`if __name__ == "__main__":`."""


def default_pipeline() -> Compose:
    """What a command runs when it is given no pipeline."""
    return Compose(
        [
            RandomTemporalCrop(16, stride=4, if_short="loop"),
            RandomResizedCrop(224, scale=(0.3, 1.0)),
            RandomHorizontalFlip(),
            ToDtype(torch.float32, scale=True),
            Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


def is_object_name(text: str) -> bool:
    """Whether `text` names a Python object, as opposed to a path to videos."""
    looks_like_name = ".py:" in text or re.fullmatch(f"{_DOTTED}:{_DOTTED}", text)
    return text.endswith(".py") or bool(looks_like_name and not os.path.exists(text))


def load_object(text: str) -> Any:
    location, _, name = text.rpartition(":")
    if not (
        re.fullmatch(_DOTTED, name)
        and (location.endswith(".py") or re.fullmatch(_DOTTED, location))
    ):
        raise ValueError(f"write {text!r} as MODULE:NAME or FILE.py:NAME, such as train.py:aug.")
    module = _import_module(location)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(
            f"{location} has no {name!r}. It must be defined at the top level."
        ) from None


def load_pipeline(text: str) -> Any:
    """Loads a pipeline. A function that needs no arguments is a factory, and is called."""
    if text.lower().endswith(SUFFIXES) and ".py:" not in text:
        try:
            return from_dict(text)
        except ValueError as error:
            advice = " For a command, do that in a file, and name it as FILE.py:NAME."
            raise ValueError(f"{error}{advice * ('custom=' in str(error))}") from None
    found = load_object(text)
    if inspect.isfunction(found):
        parameters = inspect.signature(found).parameters.values()
        if all(parameter.default is not parameter.empty for parameter in parameters):
            with user_errors(f"calling {text}"):
                found = found()
    if isinstance(found, type) or not callable(found):
        what = "a class" if isinstance(found, type) else f"of type {type(found).__name__}"
        raise ValueError(f"{text} is {what}, not a pipeline. Name a ca.Compose or a transform.")
    return found


def _import_module(location: str) -> ModuleType:
    """Imports a module or a file through `sys.path`, so that spawned workers find it too."""
    file = Path(location).absolute() if location.endswith(".py") else None
    if file and not file.is_file():
        raise FileNotFoundError(f"{location}: no such file.")
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    importlib.invalidate_caches()
    with user_errors(f"importing {location}"):
        module = importlib.import_module(file.stem if file else location)
    if file and not (getattr(module, "__file__", None) and file.samefile(str(module.__file__))):
        raise ValueError(f"{location} has the name of a module that is already loaded. Rename it.")
    return module


@contextmanager
def user_errors(action: str) -> Iterator[None]:
    """Turns an error in the user's code into a one-line ValueError with its file and line."""
    try:
        yield
    except SystemExit:
        raise ValueError(
            f"{action} ended the program. Put a script's work under `if __name__ == '__main__':`."
        ) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [frame for frame in frames if not _is_library(frame.filename)]
        if not user_frames and isinstance(error, OSError | ValueError):
            raise
        where = (
            f" in {user_frames[-1].filename}, line {user_frames[-1].lineno}" if user_frames else ""
        )
        raise ValueError(f"{action} raised {type(error).__name__}{where}: {error}") from None


def _is_library(file: str) -> bool:
    folders = Path(__file__).parents[2], Path(torch.__file__).parents[1], Path(os.__file__).parent
    return file.startswith("<") or any(Path(file).is_relative_to(folder) for folder in folders)
