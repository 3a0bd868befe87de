"""Ops that pick frames, hold other ops or mix clips, and following frames through them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from clipaug.plan.axis import Filter
from clipaug.plan.errors import InputError
from clipaug.plan.ops.base import Chains, NestedOp, Op, format_after, spec_after
from clipaug.plan.ops.pixels import Box, box_edges
from clipaug.plan.spec import ClipFormat, Spec, with_length
from clipaug.plan.stage import Kernel, StageBuilder


class PickFrames(Op):
    indices: tuple[int, ...]

    torch_only = assumes_unit_range = reads_whole_clip = False
    depends_on_frame = True
    not_per_frame = "a step that picks frames"

    def after(self, spec: Spec) -> Spec:
        return with_length(spec, len(self.indices))

    def lower(self, stage: StageBuilder) -> None:
        """It adds no work: it changes which frames the first stage reads."""

    def for_targets(self) -> tuple[Op, ...]:
        return (self,)


def holding_last(length: int, padded: int) -> PickFrames:
    """Pads a clip in time."""
    return PickFrames((*range(length), *[length - 1] * (padded - length)))


class EachFrame(NestedOp):
    """Runs a chain of its own on each frame."""

    chains: Chains

    chain_name, depends_on_frame, not_per_frame = "frame", True, None

    def after(self, spec: Spec) -> Spec:
        frame = with_length(spec, 1)
        return joined_spec([spec_after(frame, chain) for chain in self.chains])

    def for_targets(self) -> tuple[Op, ...]:
        return per_frame([ops_for_targets(chain) for chain in self.chains])

    def format_after(self, format: ClipFormat) -> ClipFormat:
        return format_after(format, self.chains[0])


class Views(NestedOp):
    """Always a plan's last op. Each chain makes a result of its own from the ops before it."""

    chains: Chains

    chain_name, depends_on_frame, not_per_frame = "view", False, "a step that makes views"

    def after(self, spec: Spec) -> Spec:
        """The spec of the first view."""
        first, *_ = [spec_after(spec, chain) for chain in self.chains]
        return first

    def for_targets(self) -> tuple[Op, ...]:
        return ()  # they follow each of `view_ops` by itself


class Blend(NestedOp):
    """The weighted sum of what each chain makes of the clip."""

    chains: Chains
    weights: tuple[float, ...]

    chain_name, depends_on_frame, not_per_frame = "blended chain", False, None
    joins_launches = True

    def after(self, spec: Spec) -> Spec:
        for chain in self.chains:
            spec_after(spec, chain)
        return spec

    def for_targets(self) -> tuple[Op, ...]:
        return (Blend((), ()),)  # so that boxes and masks can refuse it


class Mix(Op):
    """Inside `box`, the clip keeps the share `weight`, and takes the rest from its partner."""

    weight: float
    box: Box
    partner: str  # "roll": the clip before it in the batch; "flip": its mirror position
    label_weight: float
    num_classes: int | None
    label_smoothing: float
    labels_getter: Any

    torch_only = assumes_unit_range = reads_whole_clip = False
    depends_on_frame = True  # a frame meets the partner's frame of the same number
    not_per_frame = "mixing"

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        stage.start_kernel(Kernel.MIX, Filter.NONE, stage.size, self.weight, *box_edges(self.box))

    def for_targets(self) -> tuple[Op, ...]:
        return (self,)

    def from_frame(self, frame: int) -> Op:
        return self  # the partner has lost the same frames

    def partners(self, count: int) -> list[int]:
        """For each clip of a batch of `count`, the clip that it is mixed with."""
        return [
            (at - 1) % count if self.partner == "roll" else count - 1 - at for at in range(count)
        ]


def joined_spec(frames: Sequence[Spec]) -> Spec:
    """The spec of a clip made of these single frames."""
    for index, frame in enumerate(frames):
        if frame != frames[0]:
            raise InputError(
                f"frame 0 would be {frames[0]} but frame {index} {frame}. The frames of a clip "
                "must match: end the per-frame steps with one size and dtype."
            )
    return with_length(frames[0], len(frames))


def per_frame(chains: Sequence[tuple[Op, ...]]) -> tuple[Op, ...]:
    """The simplest ops that run each chain on its frame."""
    return chains[0] if len(set(chains)) == 1 else (EachFrame(tuple(chains)),)


def ops_for_targets(ops: Iterable[Op]) -> tuple[Op, ...]:
    return tuple([kept for op in ops for kept in op.for_targets()])


def view_ops(ops: Sequence[Op]) -> list[tuple[Op, ...]]:
    """For each view, its ops from the source on."""
    if not ops or type(last := ops[-1]) is not Views:
        return [tuple(ops)]
    return [(*ops[:-1], *view) for chain in last.chains for view in view_ops(chain)]


def source_frames(num_frames: int, ops: Iterable[Op]) -> Sequence[int]:
    """For each frame of the result, the source frame that it comes from."""
    frames: Sequence[int] = range(num_frames)
    for op in ops:
        if type(op) is PickFrames:
            frames = tuple([frames[index] for index in op.indices])
    return frames


def follow_frame(ops: Sequence[Op], frame: int) -> tuple[int, list[Op]]:
    """An output frame's source frame, and the ops that take it there as a clip of one frame."""
    backwards: list[Op] = []
    for op in reversed(ops):
        if type(op) is PickFrames:
            frame = op.indices[frame]
        elif type(op) is EachFrame:
            backwards += reversed(follow_frame(op.chains[frame], 0)[1])
        else:
            backwards.append(op.from_frame(frame))
    return frame, backwards[::-1]


def frames_differ(ops: Iterable[Op]) -> bool:
    """Whether one list of stages cannot serve all output frames."""
    numbers_matter = False
    for op in ops:
        if type(op) is EachFrame or (type(op) is PickFrames and numbers_matter):
            return True
        numbers_matter |= op.depends_on_frame and type(op) not in (PickFrames, Mix)
    return False
