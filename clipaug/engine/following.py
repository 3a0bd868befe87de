"""Moving a sample's targets as its clips were moved."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from clipaug.backends.sources import DenseSource
from clipaug.engine.attaching import Attached, Lead, about
from clipaug.engine.execution import Order
from clipaug.engine.forms import Form
from clipaug.engine.pieces import execute
from clipaug.engine.samples import Unpacked
from clipaug.engine.sanitizing import drop_rows
from clipaug.engine.structures import Path, name
from clipaug.plan.errors import InputError
from clipaug.plan.geometry import Geometry
from clipaug.plan.ops import AsTensor, Blend, Mix, Op, spec_after
from clipaug.plan.spec import Spec
from clipaug.targets.base import Resampler, Target, joined, unwrapped
from clipaug.targets.foreign import WrappedTarget
from clipaug.targets.rows import Label

# For each lead, each clip of its batch, and each view.
Routes = Sequence[Sequence[Sequence[Geometry]]]


def resample(
    clips: Sequence[torch.Tensor],
    chains: Sequence[Sequence[Op]],
    layout: str,
    backend: str = "auto",
) -> torch.Tensor:
    orders = []
    for clip, ops in zip(clips, chains, strict=True):
        frames, channels, height, width = clip.shape
        spec = Spec(frames, channels, height, width, clip.dtype)
        orders.append(
            Order(DenseSource(clip, spec), ops, spec_after(spec, ops), Form("tensor", layout))
        )
    # Masks may well stay on the CPU beside a clip on the GPU.
    is_elsewhere = backend == "triton" and torch.cuda.is_available() and not clips[0].is_cuda
    is_elsewhere |= backend in ("native", "pil") and clips[0].device.type != "cpu"
    result: torch.Tensor = execute(orders, 5, "auto" if is_elsewhere else backend)
    return result


def follow(
    unpacked: Unpacked,
    targets: Sequence[Attached],
    leads: Sequence[Lead],
    routes: Routes,
    has_views: Sequence[bool],
    backend: str,
) -> dict[Path, Any]:
    """The new values, by their path. Where the clip comes out as views, so do they."""
    values: dict[Path, Any] = {}
    moves: list[tuple[Attached, Any, Sequence[Geometry]]] = []
    resampler = partial(resample, backend=backend)
    for target in targets:
        with about(target.path):
            lead = _one_lead(target, leads, routes)
            views = []
            for own in zip(*(routes[lead][member] for member in target.parts), strict=True):
                moved = _moved(target, own, leads[lead].rank, resampler)
                views.append(_restored(target, moved, own))
                moves.append((target, moved, own))
            values[target.path] = tuple(views) if has_views[lead] else views[0]
    drop_rows(unpacked, values, moves, leads, any(has_views))
    for target, _, own in moves:
        if own[0].holds(AsTensor):
            values[target.path] = _unwrapped(values[target.path])
    return values


def _unwrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return unwrapped(value) if isinstance(value, torch.Tensor) else value


def _one_lead(target: Attached, leads: Sequence[Lead], routes: Routes) -> int:
    def what_matters(lead: int) -> Any:
        return [
            [
                route if part.target._is_spatial else tuple(route.frames)
                for route in routes[lead][member]
            ]
            for member, part in target.parts.items()
        ]

    first, *others = target.leads
    for other in others:
        if what_matters(other) != what_matters(first):
            raise InputError(
                f"it may belong to {name(leads[first].path)} or to {name(leads[other].path)}, "
                "which move in different ways. Put it in a dict of its own with its clip."
            )
    return first


def check_route(target: Target, route: Geometry) -> None:
    if target._is_spatial and route.holds(Blend):
        raise InputError("it cannot follow AugMix, which blends several warps. Use RandAugment.")
    if not isinstance(target, Label) and route.holds(Mix):
        raise InputError("it cannot follow a clip that is mixed with another. Only labels can.")


def _moved(target: Attached, routes: Sequence[Geometry], rank: int, resampler: Resampler) -> Any:
    """One target, with a batch axis if it can have one, or else a list of them."""
    parts = list(target.parts.values())
    for part, route in zip(parts, routes, strict=True):
        check_route(part.target, route)
    items, ways, loses_time = zip(
        *map(WrappedTarget.timed, parts, routes, [rank] * len(parts)), strict=True
    )
    stacks = target.is_batch and all(part.stacks for part in parts)
    if stacks and not any(loses_time) and len(set(map(type, items))) == 1:
        return type(items[0])._follow_batch(items, ways, resampler)
    moved = [item._follow(way, resampler) for item, way in zip(items, ways, strict=True)]
    moved = [own._member(0) if loses else own for own, loses in zip(moved, loses_time, strict=True)]
    return joined(moved) if stacks else moved


def _restored(target: Attached, moved: Any, routes: Sequence[Geometry]) -> Any:
    parts = list(target.parts.values())
    if not isinstance(moved, list):
        return parts[0].restore(moved._converted(routes[0]), routes[0])
    values = [
        part.restore(own._converted(way), way)
        for part, own, way in zip(parts, moved, routes, strict=True)
    ]
    return values if target.is_batch else values[0]
