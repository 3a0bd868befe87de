"""Following output frames back through a plan's ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clipaug.plan.ops import Blend, EachFrame, Noise, Op, PickFrames, Views

# The ops that hold chains of others.
NESTING = (EachFrame, Views, Blend)


def follow_frame(ops: Sequence[Op], frame: int) -> tuple[int, list[Op]]:
    """An output frame's source frame, and the ops that take it there as a clip of one frame."""
    backwards: list[Op] = []
    for op in reversed(ops):
        if type(op) is PickFrames:
            frame = op.indices[frame]
        elif type(op) is EachFrame:
            backwards += reversed(follow_frame(op.chains[frame], 0)[1])
        else:
            backwards.append(op._replace(frame=op.frame + frame) if type(op) is Noise else op)
    return frame, backwards[::-1]


def source_frames(num_frames: int, ops: Sequence[Op]) -> Sequence[int]:
    frames: Sequence[int] = range(num_frames)
    for op in ops:
        if type(op) is PickFrames:
            frames = tuple([frames[index] for index in op.indices])
    return frames


def frames_differ(ops: Sequence[Op]) -> bool:
    """Whether one set of stages cannot serve all output frames."""
    kinds = [type(op) for op in ops]
    return EachFrame in kinds or (Noise in kinds and PickFrames in kinds[kinds.index(Noise) :])


def all_ops(ops: Sequence[Op]) -> Iterator[Op]:
    """The ops, and those inside them."""
    for op in ops:
        yield op
        if isinstance(op, NESTING):
            for chain in op.chains:
                yield from all_ops(chain)
