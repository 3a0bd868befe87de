"""Where a plan cannot be fused through, and has to be run in pieces."""

from __future__ import annotations

from collections.abc import Sequence

from clipaug.plan import ops
from clipaug.plan.frames import all_ops, frames_differ
from clipaug.plan.ops import Op

_TORCH_ONLY = (ops.Elastic, ops.Jpeg, ops.Occlude)
# A plan with none of these is one piece.
MAY_CUT = frozenset((*_TORCH_ONLY, ops.Blend, ops.EachFrame, ops.PickFrames))


def _reads_whole_clip(op: Op) -> bool:
    if type(op) is ops.Colours:
        return any(step[0] == "contrast" and step[2] for step in op.steps)
    return isinstance(op, ops.Autocontrast | ops.Equalize) and op.whole_clip


def treats_frames_alike(op: Op) -> bool:
    by_frame_number = ops.PickFrames, ops.EachFrame, ops.Noise, ops.Mix
    return not any(type(own) in by_frame_number or _reads_whole_clip(own) for own in all_ops([op]))


def picking_early(plan: Sequence[Op]) -> list[Op]:
    """The same plan with frames picked as soon as they can be, so no piece makes unused ones."""
    moved: list[Op] = []
    for op in plan:
        at = len(moved)
        while type(op) is ops.PickFrames and at and treats_frames_alike(moved[at - 1]):
            at -= 1
        moved.insert(at, op)
    return moved


def _needs_own_piece(plan: Sequence[Op], at: int) -> bool:
    op = plan[at]
    if _reads_whole_clip(op):  # all its frames must be in one track
        return frames_differ(plan) or ops.PickFrames in map(type, plan[at:])
    return any(isinstance(each, (ops.Blend, *_TORCH_ONLY)) for each in all_ops([op]))


def pieces(plan: Sequence[Op]) -> list[Sequence[Op]]:
    """The ops in order, cut so that each piece is fusable or is one op that holds a `Blend`.

    What only torch can do gets a piece of its own, so that the rest stays on the fast backend.
    The last piece is always fusable, and may be empty.
    """
    for at in range(len(plan)):
        if _needs_own_piece(plan, at):
            end = at + 1
            # A following crop spares an elastic warp most of its work.
            while type(plan[at]) is ops.Elastic and ops.Crop in map(type, plan[end : end + 1]):
                end += 1
            return [*([plan[:at]] if at else []), plan[at:end], *pieces(plan[end:])]
    return [plan]
