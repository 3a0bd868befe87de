"""Ops that pick frames, hold other ops, or involve other clips."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from clipaug.plan.errors import InputError
from clipaug.plan.spec import Spec, with_length

Chains = tuple[tuple[Any, ...], ...]  # of ops


def spec_after(spec: Spec, ops: Iterable[Any]) -> Spec:
    for op in ops:
        spec = op.after(spec)
    return spec


def specs_along(spec: Spec, ops: Iterable[Any]) -> list[Spec]:
    """Before each op, and after the last."""
    return list(accumulate(ops, lambda before, op: op.after(before), initial=spec))


def joined(frames: Sequence[Spec]) -> Spec:
    """The spec of a clip made of these single frames."""
    for index, frame in enumerate(frames):
        if frame != frames[0]:
            raise InputError(
                f"frame 0 would be {frames[0]} but frame {index} {frame}. The frames of a clip "
                "must match: end the per-frame steps with one size and dtype."
            )
    return with_length(frames[0], len(frames))


class PickFrames(NamedTuple):
    indices: tuple[int, ...]

    def after(self, spec: Spec) -> Spec:
        return with_length(spec, len(self.indices))


class EachFrame(NamedTuple):
    """Other ops for every frame."""

    chains: Chains

    def after(self, spec: Spec) -> Spec:
        frame = with_length(spec, 1)
        return joined([spec_after(frame, chain) for chain in self.chains])


class Views(NamedTuple):
    """The last op of a trunk: each chain makes a result of its own."""

    chains: Chains

    def after(self, spec: Spec) -> Spec:
        """That of the first view."""
        first, *_ = [spec_after(spec, chain) for chain in self.chains]
        return first


class Blend(NamedTuple):
    """The weighted sum of what each chain makes of the clip."""

    chains: Chains
    weights: tuple[float, ...]

    def after(self, spec: Spec) -> Spec:
        for chain in self.chains:
            spec_after(spec, chain)
        return spec


class Mix(NamedTuple):
    """Inside `box`, the clip keeps the share `weight`, and takes the rest from its partner."""

    weight: float
    box: tuple[int, int, int, int]  # top, left, height, width
    partner: str  # "roll": the clip before it in the batch; "flip": its mirror position
    label_weight: float
    num_classes: int | None
    label_smoothing: float
    labels_getter: Any

    def after(self, spec: Spec) -> Spec:
        return spec
