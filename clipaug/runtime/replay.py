"""Running plans that were drawn earlier: forwards on a sample, or backwards on predictions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from clipaug.backends.sources import ClipBatch
from clipaug.compiler.selection import BACKENDS, BackendName
from clipaug.plan.errors import InputError
from clipaug.plan.ops import Blend, Mix, Op, all_ops
from clipaug.plan.plan import Geometry, Plan
from clipaug.plan.spec import LAYOUTS
from clipaug.process import eager
from clipaug.runtime.attach import Reference, attach
from clipaug.runtime.call import Call
from clipaug.runtime.follow import follow, move_targets
from clipaug.runtime.labels import with_mixed_labels
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.sample import Sample, checked_keys
from clipaug.runtime.tree import Kinds, key_of, name

Plans = Plan | Sequence[Plan]


@contextmanager
def with_context(function: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.add_context(function)
        raise ValueError(str(error)) from None


def _listed(function: str, plan: Any) -> list[Plan]:
    plans = list(plan) if isinstance(plan, list | tuple) else [plan]
    if not plans or not all(isinstance(item, Plan) for item in plans):
        raise TypeError(
            f"{function}: expected a Plan or a list of them, got {type(plan).__name__}."
        )
    return plans


@eager
def apply(
    plan: Plans | Mapping[Any, Plans],
    clip: Any,
    *,
    backend: BackendName = "auto",
    layout: str | None = None,
    keys: Kinds | None = None,
) -> Any:
    """Run a plan from `transform.sample` on a clip of the same length and frame size.

    `clip` may also be a sample, or targets alone. A batch takes a list with a plan for each clip,
    or one plan for all. `layout` and `keys` default to those of the pipeline that drew the plan.
    """
    by_key = plan if isinstance(plan, Mapping) and plan else None
    first = _listed("apply", next(iter(by_key.values())) if by_key else plan)[0]
    with with_context("apply"):
        if backend not in BACKENDS:
            raise InputError(f"backend must be one of {BACKENDS}, got {backend!r}.")
        if layout is not None and layout not in LAYOUTS:
            raise InputError(f"layout must be one of {LAYOUTS}, got {layout!r}.")
        layout = layout or first._layout
        keys = first._keys if keys is None else checked_keys("apply", keys)
        sample = Sample(clip, layout, keys, needs_clip=False)
        if by_key and by_key.keys() != {key_of(leaf.path) for leaf in sample.clips}:
            found = ", ".join(name(leaf.path) for leaf in sample.clips) or "none"
            raise InputError(
                f"the plans are for {list(by_key)}, but the sample's clips are {found}."
            )
        if not sample.clips:
            return _on_targets_alone(_listed("apply", plan), plan is not first, sample, backend)
    given = [by_key[key_of(leaf.path)] if by_key else plan for leaf in sample.clips]
    mixer = "Mix" if Mix in map(type, all_ops(first._ops)) else None
    pipeline = Pipeline("apply", None, backend, layout, mixer=mixer)
    with Call(pipeline, sample) as call:
        return call.replay(list(map(_ops_for, given, call.clips))).run()


def _ops_for(given: Any, clips: ClipBatch) -> list[Sequence[Op]]:
    count = len(clips.sources)
    plans = [given] * count if isinstance(given, Plan) else _listed("apply", given)
    if len(plans) != count:
        raise InputError(f"got {len(plans)} plans for {count} clips. Pass one for each.")
    for plan, source in zip(plans, clips.sources, strict=True):
        spec = source.spec
        if (spec.num_frames, spec.size) != (plan.source.num_frames, plan.source.size):
            raise InputError(
                f"the plan was drawn for a clip of {plan.source}, got {spec}. Length and frame "
                "size must match: draw a new plan for this clip."
            )
    return [plan._ops for plan in plans]


def _on_targets_alone(plans: list[Plan], is_batch: bool, sample: Sample, backend: str) -> Any:
    references = [Reference((), [plan.source for plan in plans], 5 if is_batch else 4)]
    ops, pipeline = [plan._ops for plan in plans], Pipeline("apply", None, backend)
    moved = move_targets(sample, references, attach(sample, references), [ops], pipeline)
    return with_mixed_labels(sample.unflatten([], moved), ops)


@eager
def invert(plan: Plans, targets: Any, *, keys: Kinds | None = None) -> Any:
    """Take targets from a plan's result, such as predictions, back to where they lie in its source.

    `targets` is one target or a structure of them. They keep their frames, and `plan.frames`
    says which source frame each is on. What the result did not show gets a mask's fill.
    """
    plans = _listed("invert", plan)
    with with_context("invert"):
        forwards = [Geometry.of(item.source, item._only_view()) for item in plans]
        if any(geometry.holds(Blend, Mix) for geometry in forwards):
            raise InputError("a plan that blends or mixes pictures cannot be undone.")
        geometries = [[geometry.inverse()] for geometry in forwards]
        sample = Sample(targets, None, checked_keys("invert", keys or {}), needs_clip=False)
        if sample.clips:
            raise InputError(
                f"what is {name(sample.clips[0].path)}? Wrap it in ca.Boxes, ca.Keypoints, "
                "ca.Mask, ca.Map or ca.Flow, or in ca.Keep if it is to stay."
            )
        references = [
            Reference(
                (), [views[0].source for views in geometries], 4 if isinstance(plan, Plan) else 5
            )
        ]
        values = follow(
            sample, attach(sample, references), references, [geometries], [False], "auto"
        )
        return sample.unflatten([], values)
