"""A tool's arguments, names for clips and steps, and which step drew each op."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from clipaug.backends.launch import Output
from clipaug.backends.sources import LazySource
from clipaug.io.opening import open as open_clip
from clipaug.plan.markers import Callback, Drawable, PadTogether
from clipaug.plan.ops import Colours, NestedOp, Op
from clipaug.plan.random import Rng
from clipaug.plan.spec import ClipFormat, Spec, dtype_name
from clipaug.plan.text import counted
from clipaug.runtime.call import Call
from clipaug.runtime.clips import axes_of
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.sample import as_sample
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Lambda, Transform, adopt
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


def describe_clip(
    spec: Spec, format: ClipFormat, ndim: int, clips: int = 1, of_images: bool = False
) -> str:
    """The shape and type that the caller sees. `ndim` is 3 for an image, and 5 for a batch."""
    dtype = dtype_name(spec.dtype)
    if format.patches:
        grid = format.patches.grid(spec)
        rows, values = math.prod(grid), spec.nbytes // spec.dtype.itemsize
        return f"{rows}x{values // rows} {dtype} for each clip, a row for each patch"
    if of_images and spec.num_frames == 1:
        return f"{clips} of {describe_clip(spec, format, 3)}"
    if format.kind == "pil":
        lists = f"{counted(clips, 'list')} of " if ndim == 5 else ""
        images = f"{counted(spec.num_frames, 'PIL image')} of {spec.height}x{spec.width}"
        return f"{lists}{images} with {counted(spec.channels, 'channel')} of {dtype}"
    shape = "x".join(map(str, Output.of(spec, format.layout, clips, ndim).shape))
    kind = "an array" if format.kind == "array" else "a tensor"
    return f"{shape} {dtype}, {kind} in {axes_of(format.layout, ndim)}"


def describe_input(call: Call) -> str:
    """The call's first clip or batch, and its device. A list of clips is shown by its first."""
    sources, formats, ndim, of_images = call.clips[0]
    first, is_list = sources[0], ndim == 5 and isinstance(call.sample.clips[0].value, list)
    if isinstance(first, LazySource):
        text = f"{first.spec}, a lazy clip"
    else:
        shape = (call.clips[0].clip_ndim,) if is_list else (ndim, len(sources), of_images)
        text = describe_clip(first.spec, formats[0], *shape)
    batch = f"a list of {counted(len(sources), 'clip')}, the first " if is_list else ""
    return f"{batch}{text}, on {first.device}"


def step_name(step: Transform) -> str:
    if type(step) is Lambda:
        return f"Lambda({getattr(step.lambd, '__name__', type(step.lambd).__name__)})"
    return type(step).__name__


def _held(step: Any) -> Iterator[tuple[Any, Transform]]:
    """A list of steps may have been edited in place, and so hold what is not adopted yet."""
    adopted = adopt(step, "Compose")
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


class Trace:
    """`pipeline` draws what `transform` does, with `on_call`'s answer in each callable's place."""

    def __init__(
        self, transform: Transform, on_call: Callable[[Step, Callback], Callback | Op]
    ) -> None:
        self.steps, self._on_call = named_steps(transform), on_call
        self.pipeline: Pipeline = transform._pipeline()._replace(
            root=self.marked(transform, transform, self.steps[id(transform)])
        )
        self.clear()

    def clear(self) -> None:
        """Forgets the ops drawn so far."""
        self._by_id: dict[
            int, tuple[Step, Any]
        ] = {}  # each part is held, so that no other can get its id
        self._by_kind: dict[str, Step] = {}

    def authors(self, op: Op) -> list[tuple[Step, str]]:
        """Who drew an op, and what it does in a word. A run of colours may have several."""
        parts = op.steps if type(op) is Colours else (op,)
        return [(step, _kind(part)) for part in parts if (step := self._author(part))]

    def _author(self, part: Any) -> Step | None:
        if id(part) in self._by_id:
            return self._by_id[id(part)][0]
        # Drift and noise make new ops of those that were drawn.
        return self._by_kind.get(_kind(part))

    def _noted(self, part: Any, step: Step) -> Any:
        self._by_id[id(part)], self._by_kind[_kind(part)] = (step, part), step
        return part

    def marked(self, drawn: Any, author: Drawable, step: Step) -> Any:
        """What `author` drew, as copies whose origin is known. Steps may share their ops."""
        kind = type(drawn)
        if kind is Colours:
            return Colours(tuple(self._noted((*part,), step) for part in map(list, drawn.steps)))
        if isinstance(drawn, NestedOp):
            return self._noted(drawn.replace(chains=self.marked(drawn.chains, author, step)), step)
        if isinstance(drawn, Op):
            return self._noted(drawn.replace(), step)
        if kind is Callback:
            answer = self._on_call(step, drawn)
            return answer if type(answer) is Callback else self.marked(answer, author, step)
        if kind is list or kind is tuple:
            return kind(self.marked(item, author, step) for item in drawn)
        if kind is PadTogether and drawn.border is None:  # it will hold the last frame
            self._by_kind["PickFrames"] = step
        if isinstance(drawn, tuple):  # a marker
            names = [name for name in ("transform", "branches", "border") if hasattr(drawn, name)]
            inner = {name: self.marked(getattr(drawn, name), author, step) for name in names}
            return drawn._replace(**inner)  # type: ignore[attr-defined]
        if not callable(drawn):
            return drawn
        transform = drawn if isinstance(drawn, _Traced) else author._adopt(drawn)
        return _called(type(transform).__name__)(transform, self.steps.get(id(drawn), step), self)


def _kind(part: Any) -> str:
    return part[0] if type(part) is tuple else type(part).__name__


class _Traced(Drawable):
    def __init__(self, transform: Drawable, step: Step, trace: Trace) -> None:
        self.transform, self.step, self.trace = transform, step, trace

    @cached_property
    def _draws_for_batch(self) -> bool:  # type: ignore[override]
        return self.transform._draws_for_batch

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self.trace.marked(self.transform.draw(rng, spec), self.transform, self.step)

    def _adopt(self, step: Any) -> Drawable:
        return step if isinstance(step, _Traced) else self.transform._adopt(step)


@cache
def _called(name: str) -> type[_Traced]:
    """Errors name a step by its class."""
    return type(name, (_Traced,), {})
