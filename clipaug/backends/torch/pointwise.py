"""The pointwise program as tensor operations.

Operands stay Python numbers, so that nothing is uploaded to the device.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch

from clipaug.plan.fusing import Stage
from clipaug.plan.program import Opcode
from clipaug.plan.spec import DTYPES


def run_program(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    if not stage.program:
        return clip
    working = torch.float64 if stage.wide else torch.float32
    only_fills = all(instruction.opcode is Opcode.FILL for instruction in stage.program)
    if only_fills and clip.dtype is stage.dtype:
        working = clip.dtype  # `moved` has padded it, so it is ours already
    else:
        clip = clip.to(working, copy=True, memory_format=torch.contiguous_format)

    for opcode, operands in stage.program:
        if opcode is Opcode.ROUND:
            clip = clip.to(DTYPES[int(operands[0])]).to(working)
        elif opcode is Opcode.TRUNCATE:
            clip = clip.detach().nan_to_num_(0.0).clamp_(0, operands[0]).floor_()
        elif opcode is Opcode.AFFINE:
            for planes, shift in _by_channel(clip, operands[: stage.channels]):
                if shift:
                    planes.add_(shift)
            for planes, factor in _by_channel(clip, operands[stage.channels :]):
                planes.mul_(factor)
        else:
            (top, bottom), (left, right) = stage.y.interior(), stage.x.interior()
            for planes, value in _by_channel(clip, operands):
                planes[..., :top, :] = planes[..., bottom:, :] = value
                planes[..., :left] = planes[..., right:] = value
    return clip


def _by_channel(
    clip: torch.Tensor, values: Sequence[float]
) -> Iterator[tuple[torch.Tensor, float]]:
    if len(set(values)) == 1:
        yield clip, values[0]
    else:
        for channel, value in enumerate(values):
            yield clip[:, channel], value
