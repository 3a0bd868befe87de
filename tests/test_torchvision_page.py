"""docs/torchvision.md lists each name, method and argument that differs, and no other."""

import inspect
import re
from enum import Enum
from itertools import product
from pathlib import Path

import pytest
from torch import nn
from torchvision.transforms import v2

import clipaug as ca

PAGE = (Path(__file__).parents[1] / "docs/torchvision.md").read_text()


def _items(page, heading):
    """For each list item under this heading, the quoted names before its colon and after it."""
    section = page.split(f"# {heading}\n")[1].split("\n#")[0]
    items = [item.partition(":")[::2] for item in section.split("\n- ")[1:]]
    assert all(advice.strip() for _, advice in items), "each item gives advice"
    return [[re.findall(r"`([\w<>]+)`", part) for part in item] for item in items]


def _listed(page, heading):
    return {name for names, _ in _items(page, heading) for name in names}


def _public(holder):
    return {name for name in dir(holder) if not name.startswith("_")}


def _twins():
    for ours, theirs in ((ca, v2), (ca.functional, v2.functional)):
        for name in _public(ours) & _public(theirs):
            twins = getattr(ours, name), getattr(theirs, name)
            if callable(twins[0]) and twins[0] is not twins[1]:
                yield name, *twins


def _parameters(function):
    if function is nn.Module.__init__:  # it takes *args, to refuse them
        return {"self": (inspect.Parameter.POSITIONAL_OR_KEYWORD, 0, inspect.Parameter.empty)}
    return {
        name: (
            parameter.kind,
            position if parameter.kind < parameter.KEYWORD_ONLY else None,
            parameter.default.value if isinstance(parameter.default, Enum) else parameter.default,
        )
        for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
    }


def _absences(heading, page, absent, present):
    """A listed name that this version of torchvision lacks is no fault."""
    listed = _listed(page, heading)
    for kernel in [name for name in listed if name.startswith("<function>")]:
        listed |= {kernel.replace("<function>", name) for name in _public(v2.functional)}
    yield from (f"{name} is absent" for name in absent - listed)
    yield from (f"{name} exists" for name in listed & present)


def _argument_faults(page):
    listed = {
        pair
        for owners, names in _items(page, "Added keywords")
        for pair in product(owners or ["call"], names)
    }
    added = set()
    for name, ours, theirs in _twins():
        pairs = {name: (ours, theirs)}
        if inspect.isclass(theirs):
            pairs = {name: (ours.__init__, theirs.__init__)}
            for method in _public(ours) & _public(theirs):
                if callable(getattr(theirs, method)):
                    owner = "call" if method == "forward" else f"{name}.{method}"
                    pairs[owner] = getattr(ours, method), getattr(theirs, method)
        for owner, functions in pairs.items():
            here, there = map(_parameters, functions)
            yield from (f"{owner}({key}) differs" for key in there if here.get(key) != there[key])
            for key in here.keys() - there.keys():
                added.add((owner, key))
                if here[key][1] is not None or here[key][2] is inspect.Parameter.empty:
                    yield f"{owner}({key}) is no optional keyword"
    known = {"call", *_public(v2), *_public(v2.functional)}
    yield from (f"{owner}({key}) is added" for owner, key in added - listed)
    yield from (f"{owner}({key}) is not added" for owner, key in listed - added if owner in known)


def _faults(page):
    faults = set(_argument_faults(page))
    for heading, ours, theirs in (("v2", ca, v2), ("v2.functional", ca.functional, v2.functional)):
        absent = _public(theirs) - _public(ours)
        faults |= set(_absences(f"From `{heading}`", page, absent, _public(ours)))
    for _, ours, theirs in _twins():
        if inspect.isclass(theirs):
            absent = _public(theirs) - _public(ours)
            faults |= set(_absences("From a transform's methods", page, absent, _public(ours)))
    return faults


def test_the_page_lists_all_that_differs_and_nothing_else():
    assert _faults(PAGE) == set()


@pytest.mark.parametrize(
    ("right", "wrong", "faults"),
    [
        ("`has_all`", "`Resize`", {"has_all is absent", "Resize exists"}),
        ("- `to_grayscale`", "- `erase`", {"to_grayscale is absent", "erase exists"}),
        ("- `get_params`", "- `sample`", {"get_params is absent", "sample exists"}),
        (
            ": `normalized`",
            ": `normalized`, `format`",
            {"ConvertBoundingBoxFormat(format) is not added"},
        ),
        ("`min_visible`, ", "", {"SanitizeBoundingBoxes(min_visible) is added"}),
        ("`has_all`", "`has_all`, `OfAnotherVersion`", set()),
    ],
)
def test_a_wrong_page_is_noticed(right, wrong, faults):
    assert _faults(PAGE.replace(right, wrong)) == faults


def test_a_changed_default_or_order_is_noticed(monkeypatch):
    monkeypatch.setattr(ca.functional.to_dtype, "__defaults__", (None, False))
    monkeypatch.setattr(ca.functional, "posterize", lambda bits, inpt: None)
    wanted = {"to_dtype(dtype) differs", "posterize(bits) differs", "posterize(inpt) differs"}
    assert _faults(PAGE) == wanted
