"""Running plans that were drawn earlier: forwards on a sample, or backwards on predictions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, overload

import torch

from clipaug.backends.sources import ClipBatch
from clipaug.compiler.selection import BACKENDS, BackendName
from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.ops import Blend, Mix, Op, all_ops
from clipaug.plan.plan import Geometry, Plan
from clipaug.plan.spec import INPUT_LAYOUTS, InputLayout
from clipaug.process import eager
from clipaug.runtime.attach import Reference, attach
from clipaug.runtime.call import Call
from clipaug.runtime.follow import follow, move_targets
from clipaug.runtime.labels import with_mixed_labels
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.sample import Sample, checked_keys
from clipaug.runtime.scaling import Scale, reduced
from clipaug.runtime.tree import Kinds, key_of, name
from clipaug.targets.base import Target
from clipaug.targets.scaled import enlarged

Plans = Plan | Sequence[Plan]
_Key = TypeVar("_Key")
_Target = TypeVar("_Target", bound=Target)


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


@overload
def apply(
    plan: Plans | Mapping[Any, Plans],
    clip: torch.Tensor | LazyClip,
    *,
    backend: BackendName = "auto",
    layout: InputLayout | None = None,
    keys: Kinds | None = None,
) -> torch.Tensor: ...
@overload
def apply(
    plan: Plans | Mapping[Any, Plans],
    clip: Mapping[_Key, Any],
    *,
    backend: BackendName = "auto",
    layout: InputLayout | None = None,
    keys: Kinds | None = None,
) -> dict[_Key, Any]: ...
@overload
def apply(
    plan: Plans | Mapping[Any, Plans],
    clip: _Target,
    *,
    backend: BackendName = "auto",
    layout: InputLayout | None = None,
    keys: Kinds | None = None,
) -> _Target: ...
@overload
def apply(
    plan: Plans | Mapping[Any, Plans],
    clip: object,
    *,
    backend: BackendName = "auto",
    layout: InputLayout | None = None,
    keys: Kinds | None = None,
) -> Any: ...
@eager
def apply(
    plan: Plans | Mapping[Any, Plans],
    clip: Any,
    *,
    backend: BackendName = "auto",
    layout: InputLayout | None = None,
    keys: Kinds | None = None,
) -> Any:
    """Run a plan that `Transform.sample` drew, on a clip, a sample or targets alone.

    The clip must have the length and frame size that the plan was drawn for. Its type, dtype,
    device and number of channels may differ, if the plan's steps accept them. So one plan can give
    a video and its depth clip the same crop.

    Args:
        plan: A `Plan`. A batch takes a list with a plan for each clip, or one plan for all. A
            sample with several clips also takes a dict of plans by the clips' keys.
        clip: A clip, a batch or a sample, in any form that a transform takes. It may also be a
            target such as `Boxes`, or a dict or tuple of targets, with no clip.
        backend: What computes the pixels: "native", "triton", "torch" or "pil". "auto" chooses.
        layout: Order of the clip's axes, as for `Compose`. By default, it is the layout of the
            pipeline that drew the plan.
        keys: What the sample's plain values are, such as ``{"masks": "mask"}``. By default, it is
            the ``keys`` of the pipeline that drew the plan.

    Returns:
        What the pipeline would return for this draw. A tensor or lazy clip gives a tensor, a
        mapping gives a dict, and a target gives a target of its own class. A plan with views, patch
        masks or `ToPILImage` gives a tuple or images instead, which the type hints cannot show.

    Raises:
        ValueError: If the clip's length or frame size is not the plan's, or the number of plans is
            not the number of clips.

    Example:
        >>> aug, clip = ca.RandomResizedCrop(32), torch.rand(8, 3, 60, 80)
        >>> plan = aug.sample(clip, seed=7)
        >>> torch.equal(ca.apply(plan, clip), aug(clip, seed=7))
        True
        >>> ca.apply(plan, ca.Mask(torch.zeros(8, 60, 80))).data.shape
        torch.Size([8, 32, 32])
    """
    by_key = plan if isinstance(plan, Mapping) and plan else None
    first = _listed("apply", next(iter(by_key.values())) if by_key else plan)[0]
    with with_context("apply"):
        if backend not in BACKENDS:
            raise InputError(f"backend must be one of {BACKENDS}, got {backend!r}.")
        if layout is not None and layout not in INPUT_LAYOUTS:
            raise InputError(f"layout must be one of {INPUT_LAYOUTS}, got {layout!r}.")
        stated_layout = layout or first._layout
        keys = first._keys if keys is None else checked_keys("apply", keys)
        sample = Sample(clip, stated_layout, keys, needs_clip=False)
        if by_key and by_key.keys() != {key_of(leaf.path) for leaf in sample.clips}:
            found = ", ".join(name(leaf.path) for leaf in sample.clips) or "none"
            raise InputError(
                f"the plans are for {list(by_key)}, but the sample's clips are {found}."
            )
        if not sample.clips:
            return _on_targets_alone(_listed("apply", plan), plan is not first, sample, backend)
    given = [by_key[key_of(leaf.path)] if by_key else plan for leaf in sample.clips]
    mixer = "Mix" if Mix in map(type, all_ops(first._ops)) else None
    pipeline = Pipeline("apply", None, backend, stated_layout, mixer=mixer)
    with Call(pipeline, sample) as call:
        scales = [None if by_key else call.scales.get(at) for at in range(len(given))]
        return call.replay(list(map(_ops_for, given, call.clips, scales))).run()


def _ops_for(given: Any, clips: ClipBatch, scale: Scale | None) -> list[Sequence[Op]]:
    """With a `scale`, the plans are those of the main clip."""
    count = len(clips.sources)
    plans = [given] * count if isinstance(given, Plan) else _listed("apply", given)
    if len(plans) != count:
        raise InputError(f"got {len(plans)} plans for {count} clips. Pass one for each.")
    if scale:
        scaled = zip(plans, clips.sources, scale.factors, strict=True)
        return [enlarged(p._ops, reduced(s.spec, factor), factor) for p, s, factor in scaled]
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


@overload
def invert(plan: Plans, targets: torch.Tensor, *, keys: Kinds | None = None) -> torch.Tensor: ...
@overload
def invert(
    plan: Plans, targets: Mapping[_Key, Any], *, keys: Kinds | None = None
) -> dict[_Key, Any]: ...
@overload
def invert(plan: Plans, targets: _Target, *, keys: Kinds | None = None) -> _Target: ...
@overload
def invert(plan: Plans, targets: object, *, keys: Kinds | None = None) -> Any: ...
@eager
def invert(plan: Plans, targets: Any, *, keys: Kinds | None = None) -> Any:
    """Map targets from a plan's result, such as a model's predictions, back to the source frames.

    The targets keep their number of frames, and `Plan.frames` says which source frame each is on.
    Points return exactly. A box that was rotated returns as the upright box around it, which is
    larger. The part of the source that the result did not show gets a mask's fill.

    Args:
        plan: The `Plan` that made the result, or a list with one for each clip of a batch. If it
            has several views, pass one of `Plan.views`.
        targets: A target such as `Boxes` or `Mask`, or a dict, tuple or dataclass of targets. Masks
            must have the result's frame size.
        keys: What any plain values among the targets are, such as ``{"masks": "mask"}``.

    Returns:
        The targets in the source's coordinates, with the same structure and classes.

    Raises:
        ValueError: If the plan has an `ElasticTransform`, `AugMix`, `MixUp` or `CutMix`, which
            cannot be undone, or if a picture among the targets is not marked as a target.

    Example:
        >>> plan = ca.Compose([ca.Resize(45), ca.CenterCrop(40)]).sample(torch.zeros(3, 3, 90, 160))
        >>> predicted = ca.Boxes(torch.tensor([0.0, 0, 40, 40]).expand(3, 1, 4))
        >>> ca.invert(plan, predicted)[0].tolist()
        [[40.0, 4.0, 120.0, 84.0]]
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
