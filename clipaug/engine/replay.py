"""Running plans that were drawn earlier: forwards on a sample, or backwards on predictions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from clipaug.engine.attaching import Lead, attach
from clipaug.engine.choice import BACKENDS, BackendName
from clipaug.engine.eager import eager
from clipaug.engine.execution import Order
from clipaug.engine.following import follow
from clipaug.engine.forms import form_after
from clipaug.engine.pieces import execute
from clipaug.engine.reading import Clips, read
from clipaug.engine.repacking import leads_of, repacked
from clipaug.engine.samples import Kinds, checked_keys, unpack
from clipaug.engine.structures import key_of, name
from clipaug.plan.errors import InputError
from clipaug.plan.geometry import Geometry
from clipaug.plan.ops import Blend, Mix, spec_after
from clipaug.plan.plan import Plan
from clipaug.plan.spec import LAYOUTS

Plans = Plan | Sequence[Plan]


@contextmanager
def _blaming(function: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.add_context(function)
        raise ValueError(str(error)) from None


def _listed(function: str, plan: Any) -> list[Plan]:
    plans = list(plan) if isinstance(plan, list | tuple) else [plan]
    if not plans or not all(isinstance(each, Plan) for each in plans):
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
    with _blaming("apply"):
        if backend not in BACKENDS:
            raise InputError(f"backend must be one of {BACKENDS}, got {backend!r}.")
        if layout is not None and layout not in LAYOUTS:
            raise InputError(f"layout must be one of {LAYOUTS}, got {layout!r}.")
        layout = layout or first._layout
        keys = first._keys if keys is None else checked_keys("apply", keys)
        unpacked = unpack(clip, layout, keys, needs_clip=False)
        if by_key and by_key.keys() != {key_of(each.path) for each in unpacked.clips}:
            found = ", ".join(name(each.path) for each in unpacked.clips) or "none"
            raise InputError(
                f"the plans are for {list(by_key)}, but the sample's clips are {found}."
            )
        clips = [read(each.value, layout) for each in unpacked.clips]
        if clips:
            given = [by_key[key_of(each.path)] if by_key else plan for each in unpacked.clips]
            orders, leads = list(map(_replays, given, clips)), leads_of(unpacked, clips)
            histories = [[tuple(order.ops) for order in own] for own in orders]
        else:
            orders, plans = [], _listed("apply", plan)
            leads = [Lead((), [each.source for each in plans], 4 if plan is first else 5)]
            histories = [[each._ops for each in plans]]
        targets = attach(unpacked, leads)
        results = [
            execute(own, lead.rank, backend) for own, lead in zip(orders, leads, strict=False)
        ]
        return repacked(results, unpacked, leads, targets, histories, backend)


def _replays(given: Any, clips: Clips) -> list[Order]:
    plans = [given] * len(clips.sources) if isinstance(given, Plan) else _listed("apply", given)
    if len(plans) != len(clips.sources):
        raise InputError(
            f"got {len(plans)} plans for {len(clips.sources)} clips. Pass one for each."
        )
    orders = []
    for plan, source, form in zip(plans, clips.sources, clips.forms, strict=True):
        spec = source.spec
        if (spec.num_frames, spec.size) != (plan.source.num_frames, plan.source.size):
            raise InputError(
                f"the plan was drawn for a clip of {plan.source}, got {spec}. Length and frame "
                "size must match: draw a new plan for this clip."
            )
        ops = plan._ops
        orders.append(Order(source, ops, spec_after(spec, ops), form_after(form, ops)))
    return orders


@eager
def invert(plan: Plans, targets: Any, *, keys: Kinds | None = None) -> Any:
    """Take targets from a plan's result, such as predictions, back to where they lie in its source.

    `targets` is one target or a structure of them. They keep their frames, and `plan.frames`
    says which source frame each is on. What the result did not show gets a mask's fill.
    """
    plans = _listed("invert", plan)
    with _blaming("invert"):
        forwards = [Geometry.of(each.source, each._only_view()) for each in plans]
        if any(route.holds(Blend, Mix) for route in forwards):
            raise InputError("a plan that blends or mixes pictures cannot be undone.")
        routes = [[route.inverse()] for route in forwards]
        unpacked = unpack(targets, None, checked_keys("invert", keys or {}), needs_clip=False)
        if unpacked.clips:
            raise InputError(
                f"what is {name(unpacked.clips[0].path)}? Wrap it in ca.Boxes, ca.Keypoints, "
                "ca.Mask, ca.Map or ca.Flow, or in ca.Keep if it is to stay."
            )
        leads = [Lead((), [own[0].source for own in routes], 4 if isinstance(plan, Plan) else 5)]
        values = follow(unpacked, attach(unpacked, leads), leads, [routes], [False], "auto")
        return unpacked.repack([], values)
