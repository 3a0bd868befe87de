"""What a tool is given: a pipeline, whose steps it shows by name, a sample, and seeds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from clipaug.io.opening import open as open_clip
from clipaug.transforms.adopting import adopt
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform, as_sample
from clipaug.transforms.callables import Lambda
from clipaug.transforms.containers import Compose


class Step(NamedTuple):
    number: int  # in the order that they are written
    name: str
    is_leaf: bool


def given_pipeline(tool: str, pipeline: Any) -> Transform:
    """What takes no `seed=` goes into a `Compose`, with which a user can repeat its draws."""
    if isinstance(pipeline, str):
        raise TypeError(
            f"{tool}(pipeline, clip): got the text {pipeline!r} first. Pass a transform, or a "
            "published pipeline from ca.recipes, such as ca.recipes.x3d()."
        )
    if type(pipeline) is list and all(map(callable, pipeline)):
        return Compose([adopt(step, tool) for step in pipeline])
    if not callable(pipeline):
        raise TypeError(f"{tool}(pipeline, clip): got a {type(pipeline).__name__} first.")
    transform = adopt(pipeline, tool)
    return transform if transform is pipeline else Compose([transform])


def given_sample(*inputs: Any) -> Any:
    """A path, or a list of them, is opened."""
    sample = as_sample(inputs)
    first = sample[0] if type(sample) is list and sample else sample
    return open_clip(sample) if isinstance(first, str | bytes | os.PathLike) else sample


def seeds_for(tool: str, n: int, seed: int, most: int) -> range:
    check = Arguments(tool)
    count, first = check.integer("n", n, most=most), check.integer("seed", seed, -(2**63), 2**64)
    return range(first, first + count)


def step_name(step: Transform) -> str:
    if type(step) is Lambda:
        return f"Lambda({getattr(step.lambd, '__name__', type(step.lambd).__name__)})"
    return type(step).__name__


def _held(step: Any) -> Iterator[tuple[Any, Transform]]:
    """A list of steps may have been edited in place, and so hold what is not adopted yet."""
    adopted = step if isinstance(step, Transform) else adopt(step, "Compose")
    yield step, adopted
    for part in adopted._parts():
        yield from _held(part)


def named_steps(pipeline: Transform) -> dict[int, Step]:
    """By `id`. Steps of one kind are numbered: "Resize #1", "Resize #2"."""
    steps = {id(given): step for given, step in _held(pipeline)}
    totals, seen, named = Counter(map(step_name, steps.values())), Counter[str](), {}
    for number, (key, step) in enumerate(steps.items()):
        seen[name := step_name(step)] += 1
        numbered = f"{name} #{seen[name]}" if totals[name] > 1 else name
        named[key] = Step(number, numbered, not step._parts())
    return named
