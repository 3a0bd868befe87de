"""Every public name explains each of its arguments, and its examples run."""

import doctest
import inspect
import re
from functools import cached_property
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

import clipaug as ca
from docs.extensions.reference import is_ours, public_names, takes_arguments

NEVER_CONSTRUCTED = [resolve_name(name) for name in public_names() if not takes_arguments(name)]


def _members(kind):
    """The public methods and properties of a class, by the class that has their docstring."""
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items():
            if name.startswith("_") or inspect.getattr_static(kind, name) is not member:
                continue
            if name == "draw" and base is not ca.Transform:  # which explains them all
                continue
            if isinstance(member, property | cached_property):
                yield f"{base.__name__}.{name}", member
            elif inspect.isroutine(getattr(base, name)):
                yield f"{base.__name__}.{name}", getattr(base, name)


def _public():
    found = {name.removeprefix("clipaug."): resolve_name(name) for name in public_names()}
    for kind in [value for value in found.values() if inspect.isclass(value)]:
        found |= _members(kind)
    return found


PUBLIC = _public()


def _docstring(value):
    """A class does not count its base's docstring as its own."""
    text = vars(value)["__doc__"] if inspect.isclass(value) else inspect.getdoc(value)
    return inspect.cleandoc(text or "")


def _arguments(value):
    if isinstance(value, property | cached_property) or value in NEVER_CONSTRUCTED:
        return []
    if inspect.isclass(value):
        owner = next(base for base in value.__mro__ if {"__init__", "__new__"} & {*vars(base)})
        if not is_ours(owner) and not issubclass(value, tuple):
            return []
    return [name for name in inspect.signature(value).parameters if name != "self"]


def _explained(docstring):
    section = re.search(r"^Args:\n((?:    .*\n?|\n)*)", docstring, re.MULTILINE)
    return re.findall(r"^    \*{0,2}(\w+): \S", section[1], re.MULTILINE) if section else []


def test_the_walk_reaches_each_kind_of_name():
    names = "RandomAffine", "open", "Transform.split", "VideoDataset.from_list", "Preview.save"
    assert {*names, "functional.rotate", "recipes.x3d", "Boxes"} <= PUBLIC.keys()


@pytest.mark.parametrize("name", PUBLIC)
def test_each_argument_is_explained(name):
    docstring = _docstring(PUBLIC[name])
    assert docstring
    assert _explained(docstring) == _arguments(PUBLIC[name])


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in _docstring(PUBLIC[name])])
@pytest.mark.usefixtures("example_folder")
def test_examples_run(name):
    names = {"__name__": "example", "ca": ca, "np": np, "torch": torch}
    test = doctest.DocTestParser().get_doctest(_docstring(PUBLIC[name]), names, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test).failed == 0
