"""Padding the clips of a batch to one size, once all of them have been drawn that far."""

from __future__ import annotations

from collections.abc import Sequence

from clipaug.plan.drawing import Drawing
from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops
from clipaug.plan.markers import PadTogether
from clipaug.plan.ops import GEOMETRY, Mix, Op, ValidArea


def pad_together(drawings: Sequence[Drawing]) -> None:
    """Takes the drawings past each `PadTogether` at which all of them wait."""
    while {type(drawing.barrier) for drawing in drawings} - {type(None)} == {PadTogether}:
        if not all(drawing.barrier for drawing in drawings):
            raise InputError("PadBatch was drawn for only some clips. Draw it with ca.PerBatch.")
        largest = [max(sides) for sides in zip(*(each.spec.size for each in drawings), strict=True)]
        for drawing in drawings:
            assert isinstance(drawing.barrier, PadTogether)
            _pad(drawing, drawing.barrier, largest)


def _pad(drawing: Drawing, step: PadTogether, largest: Sequence[int]) -> None:
    height, width = (-(-side // step.multiple) * step.multiple for side in largest)
    size = drawing.spec.size
    ops: list[Op] = []
    if size != (height, width):
        ops.append(step.border._replace(right=width - size[1], bottom=height - size[0]))
    if step.gives_mask:
        ops.append(ValidArea((height, width), size))
    later = len(drawing.ops) + len(ops)
    drawing.proceed(ops)
    if step.gives_mask and any(
        isinstance(op, (*GEOMETRY, Mix)) for op in all_ops(drawing.ops[later:])
    ):
        raise InputError(
            "a step after PadBatch moves or mixes pixels, which its mask would not follow. Put "
            "PadBatch after it, or pass mask=False."
        )
