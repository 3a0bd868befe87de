"""Writes the reference: a page for each public name, an index of them, and the commands' help."""

from __future__ import annotations

import argparse
import inspect
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from textwrap import indent

from sphinx.application import Sphinx

import clipaug as ca
from clipaug.tools.cli import make_parser

# Each heading lists the public names that are defined in these modules.
_SECTIONS = {
    "Pipelines": ("transforms.containers", "transforms.base", "transforms.config"),
    "Picking frames": ("transforms.temporal", "transforms.lengths"),
    "Crops, pads and resizes": tuple(
        f"transforms.{name}" for name in ("crops", "resizing", "fitting", "buckets")
    ),
    "Flips and warps": ("transforms.warps", "transforms.tracking"),
    "Colour": ("transforms.colour", "transforms.shifts"),
    "Blur, noise and erasing": (
        "transforms.blurs",
        "transforms.degrading",
        "transforms.restoration",
    ),
    "Your own numbers and functions": ("transforms.general", "transforms.on_batch"),
    "Policies": ("transforms.policies",),
    "Views, patch masks and mixing": ("transforms.views", "transforms.mixing"),
    "Conversions": ("transforms.conversion",),
    "Targets": ("",),  # they give the package itself as their module
    "Steps that use targets": ("transforms.targets",),
    "Video files": ("io",),
    "Datasets and loading": ("data", "runtime.tree"),
    "Plans and draws": ("plan", "runtime.replay"),
    "Tools": ("tools",),
    "Recipes": ("recipes",),
    "Functional forms": ("functional",),
}
# What the tools return. Users do not construct these, so they are not exported.
_RESULTS = (
    "preview.result.Preview",
    "sliders.Sliders",
    "survey.Survey",
    "explain.Explanation",
    "profile.Profile",
    "profile.StageCost",
    "tune.Tuning",
    "tune.Trial",
)
_INTRODUCTION = """\
Examples assume ``import clipaug as ca``, ``import numpy as np`` and ``import torch``. The same text
is shown by ``help(ca.Resize)``, and in a notebook by ``ca.Resize?`` or Shift-Tab.

``ca.InterpolationMode`` and ``ca.AutoAugmentPolicy`` are torchvision's own enums.
"""


def is_ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == "clipaug"


def public_names() -> list[str]:
    """The full name of everything that has a page. The docstring tests check the same names."""
    exports = [
        f"{module.__name__}.{name}"
        for module in (ca, ca.recipes, ca.functional)
        for name in dir(module)
        if is_ours(getattr(module, name))
    ]
    return [*exports, *(f"clipaug.tools.{result}" for result in _RESULTS)]


def takes_arguments(name: str) -> bool:
    """False for classes that users get from a function and never construct."""
    return not name.startswith("clipaug.tools.") and resolve_name(name) not in (
        ca.LazyClip,
        ca.Plan,
    )


def _by_section() -> dict[str, list[str]]:
    headings = {module: heading for heading, modules in _SECTIONS.items() for module in modules}
    sections: dict[str, list[str]] = {heading: [] for heading in _SECTIONS}
    for name in public_names():
        parts = resolve_name(name).__module__.split(".")[1:]
        sections[headings.get(".".join(parts[:2])) or headings[parts[0]]].append(name)
    return sections


def _members(kind: type) -> Iterator[str]:
    """Public methods and properties. Those that all transforms have are on `Transform`'s page."""
    if issubclass(kind, ca.Transform) and kind is not ca.Transform:
        return
    for base in filter(is_ours, kind.__mro__):
        for name, member in vars(base).items():
            is_property = isinstance(member, property | cached_property)
            is_method = inspect.isfunction(getattr(member, "__func__", member))
            if not name.startswith("_") and (is_property or is_method):
                yield name


def _heading(text: str, rule: str) -> str:
    return f"{text}\n{rule * len(text)}\n\n"


def _page(name: str, gallery: Path) -> str:
    (module, _, short), value = name.rpartition("."), resolve_name(name)
    text = _heading(short, "=") + f".. currentmodule:: {module}\n\n"
    if (gallery / f"{short}.webp").exists() and inspect.isclass(value):
        text += f".. image:: ../gallery/{short}.webp\n   :alt: {short} on the example clip\n\n"
    if not inspect.isclass(value):
        text += f".. autofunction:: {short}\n"
        if module != "clipaug":
            text += f"\nSee :mod:`{module}` for what holds for all of its functions.\n"
        return text
    text += f".. autoclass:: {short}{'' if takes_arguments(name) else '()'}\n"
    members = ", ".join(dict.fromkeys(_members(value)))
    return f"{text}   :members: {members}\n   :member-order: bysource\n" if members else text


def _commands() -> str:
    parser = make_parser()
    commands = next(a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    text = _heading("Commands", "=")
    for command in (parser, *commands.choices.values()):
        text += _heading(command.prog, "-") + ".. code-block:: text\n\n"
        text += indent(command.format_help(), "   ") + "\n"
    return text


def _write(app: Sphinx) -> None:
    folder = app.srcdir / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    index = _heading("Reference", "=") + _INTRODUCTION
    for heading, names in _by_section().items():
        index += "\n" + _heading(heading, "-")
        if (package := names[0].rpartition(".")[0]) != "clipaug":  # with what its members share
            index += f".. automodule:: {package}\n\n.. currentmodule:: None\n\n"
        index += ".. autosummary::\n   :nosignatures:\n\n"
        index += "".join(f"   ~{name}\n" for name in names)
        for name in names:
            (folder / f"{name}.rst").write_text(
                ":orphan:\n\n" + _page(name, app.srcdir / "gallery")
            )
    (folder / "index.rst").write_text(index)
    (folder / "commands.rst").write_text(_commands())


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", _write)
