"""The pointwise program, its noise and its statistics, as tensor operations.

Operands stay Python numbers, so that nothing is uploaded to the device. Products and sums are
separate operations, because torch fuses them in vector loops but not in those loops' tails.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch

from clipaug.backends.torch import tiles
from clipaug.backends.torch.fields import on_device, values_of
from clipaug.backends.torch.geometry import has_float64, mean, positions, rounded, working_dtype
from clipaug.backends.torch.noise import noise_bits, normal_from_bits
from clipaug.plan.program import GREY_WEIGHTS, SHOT, Opcode, Statistic
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import Stage

# The results of a stage's reductions, by slot. Each has shape (T or 1, C, words).
Statistics = dict[int, torch.Tensor]

# These opcodes only copy values, so they need no conversion to floats.
_EXACT_ON_BYTES = (Opcode.FILL, Opcode.ERASE, Opcode.PICK)


def stored(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """Round a program's results as storing them in the stage's dtype would."""
    return (
        rounded(clip, stage.dtype) if stage.program and not stage.dtype.is_floating_point else clip
    )


def run_program(
    clip: torch.Tensor,
    stage: Stage,
    first_frame: int,
    statistics: Statistics,
    into: torch.Tensor | None = None,
) -> torch.Tensor:
    """Run the stage's program on a copy of `clip`. The copy goes in `into` if that fits."""
    if not stage.program:
        return clip
    working = working_dtype(stage)
    if clip.dtype is stage.dtype and all(
        instruction.opcode in _EXACT_ON_BYTES for instruction in stage.program
    ):
        working = clip.dtype
    if (
        into is None
        or (into.dtype, into.shape) != (working, clip.shape)
        or not into.is_contiguous()
    ):
        into = torch.empty_like(clip, dtype=working, memory_format=torch.contiguous_format)
    clip = into.copy_(clip)

    for instruction in stage.program:
        opcode, _, operands = instruction
        if opcode in (Opcode.CONTRAST, Opcode.STRETCH, Opcode.TABLE):
            clip = _by_statistics(clip, opcode, statistics[int(operands[0])], operands[-1])
        elif opcode is Opcode.FILL:
            (top, bottom), (left, right) = stage.y.interior(), stage.x.interior()
            for planes, value in _by_channel(clip, operands):
                planes[..., :top, :] = planes[..., bottom:, :] = value
                planes[..., :left] = planes[..., right:] = value
        elif opcode is Opcode.ERASE:
            for planes, value in _by_channel(
                clip[(..., *box_slices(stage, operands))], operands[4:]
            ):
                planes.fill_(value)
        elif opcode is Opcode.NOISE:
            _add_noise(clip, stage, first_frame, operands)
        elif opcode is Opcode.OCCLUDE:
            means = [statistics[int(operands[4]) + channel] for channel in range(clip.shape[1])]
            clip = clip.clone() if clip.requires_grad else clip
            clip[(..., *box_slices(stage, operands))] = torch.cat(means, 1)[..., None]
        elif opcode is Opcode.TILES:
            clip = clip + tiles.changes(clip, stage, statistics[int(operands[0])], operands[1:])
        elif opcode in (Opcode.LOOKUP, Opcode.GAIN):
            values = on_device(values_of(instruction, stage[:2]), clip.device, clip.dtype)
            clip = clip * values if opcode is Opcode.GAIN else looked_up(clip, values, operands[0])
        else:
            clip = _by_value(clip, opcode, operands)
    return clip


def box_slices(stage: Stage, box: Sequence[float]) -> tuple[slice, slice]:
    """The output pixels inside a box."""
    slices = []
    top, bottom, left, right = map(int, box[:4])
    for axis, low, high in ((stage.y, top, bottom), (stage.x, left, right)):
        first = low - axis.start if axis.step > 0 else axis.start - high + 1
        slices.append(slice(max(first, 0), max(first + high - low, 0)))
    return slices[0], slices[1]


def _by_channel(
    clip: torch.Tensor, values: Sequence[float]
) -> Iterator[tuple[torch.Tensor, float]]:
    if len(set(values)) == 1:
        yield clip, values[0]
    else:
        for channel, value in enumerate(values):
            yield clip[:, channel], value


def _by_value(clip: torch.Tensor, opcode: Opcode, operands: Sequence[float]) -> torch.Tensor:
    first, last = operands[0], operands[-1]
    match opcode:
        case Opcode.ROUND:
            return rounded(clip, DTYPES[int(first)]).to(clip.dtype)
        case Opcode.TRUNCATE:
            return clip.detach().nan_to_num(0.0).clamp_(first, last).trunc_()
        case Opcode.AFFINE:
            for planes, shift in _by_channel(clip, operands[: clip.shape[1]]):
                if shift:
                    planes.add_(shift)
            for planes, factor in _by_channel(clip, operands[clip.shape[1] :]):
                planes.mul_(factor)
            return clip
        case Opcode.CLAMP:
            return clip.nan_to_num_(0.0).clamp_(0, first)
        case Opcode.INVERT:
            return clip.neg_().add_(first)
        case Opcode.GREY:
            red, green, blue = (clip[:, c : c + 1] * w for c, w in enumerate(GREY_WEIGHTS))
            return clip.mul_(first).add_(red.add_(green).add_(blue).mul_(1 - first))
        case Opcode.HUE:
            return _turn_hue(clip, first)
        case Opcode.POWER:
            return (_power(clip, last, first) * (operands[1] * last)).to(clip.dtype)
        case Opcode.PICK:
            return torch.stack([clip[:, int(channel)] for channel in operands], dim=1)
        case Opcode.POSTERIZE:
            return clip.mul_(1 / first).nan_to_num_(0.0).floor_().clamp_(0, last).mul_(first)
        case Opcode.SOLARIZE:
            return torch.where(clip >= first, last - clip, clip)
        case Opcode.LIFT:
            return torch.where(clip < first, (clip + operands[1]).clamp(max=last), clip)
        case Opcode.MATRIX:
            return mixed_channels(clip, operands)
        case Opcode.TINT:
            return _tinted(clip, *operands)
    raise AssertionError(opcode)


def mixed_channels(clip: torch.Tensor, matrix: Sequence[float]) -> torch.Tensor:
    """Channels are the third axis from the end."""
    planes, results = clip.unbind(-3), []
    for at in range(0, len(matrix), len(planes) + 1):
        total = planes[0] * matrix[at]
        for number, plane in enumerate(planes[1:], 1):
            total = total + plane * matrix[at + number]
        results.append(total + matrix[at + len(planes)])
    return torch.stack(results, -3)


def looked_up(clip: torch.Tensor, tables: torch.Tensor, top: float) -> torch.Tensor:
    count, last = len(tables), tables.shape[1] - 1
    point = (clip * (last / top)).nan_to_num(0.0).clamp(0, last)
    below = point.detach().floor().clamp(max=last - 1)
    index = below.long() + (last + 1) * torch.arange(count, device=clip.device).view(-1, 1, 1)
    low, high = tables.flatten()[index], tables.flatten()[index + 1]
    return (low + (high - low) * (point - below)) * top


def _tinted(clip: torch.Tensor, saturation: float, value: float, top: float) -> torch.Tensor:
    most, tiny = clip.amax(1, keepdim=True), torch.finfo(clip.dtype).tiny
    chroma, brightest = most - clip.amin(1, keepdim=True), (most + value).clamp(0, top)
    share = (chroma / most.clamp(min=tiny) + saturation).clamp(0, 1)
    return brightest - (most - clip) / chroma.clamp(min=tiny) * (share * brightest)


def _power(clip: torch.Tensor, top: float, exponent: float) -> torch.Tensor:
    """(clip / top) ** exponent. Avoids `pow`, whose vector loop and tail differ in the last bit."""
    tiny = torch.finfo(torch.float64).tiny
    if has_float64(clip.device):
        return ((clip.double() / top).clamp(min=tiny).log() * exponent).exp()
    powers = ((clip / top).clamp(min=torch.finfo(clip.dtype).tiny).log() * exponent).exp()
    # A small exponent would lift float32's least value to a visible grey.
    return powers.masked_fill(clip <= 0, tiny**exponent)


def _turn_hue(clip: torch.Tensor, turns: float) -> torch.Tensor:
    """Rotate the hue without `where`, which takes as long as twenty additions on a CPU."""
    red, green, blue = clip.split(1, dim=1)
    most = torch.maximum(torch.maximum(red, green), blue)
    least = torch.minimum(torch.minimum(red, green), blue)
    chroma = most - least
    # In sixths of a turn, with red at 0, green at 2 and blue at -2.
    from_red = (most - red).add_(green - least).add_(blue - least)
    hue = from_red.div_(chroma.clamp(min=torch.finfo(clip.dtype).tiny)).copysign(green - blue)
    shifted = torch.cat(
        [hue + ((6 * turns - channel_hue + 3) % 6 - 3) for channel_hue in (0, 2, -2)], dim=1
    )
    # A channel is at its most within 1 of its own hue, and at its least within 1 of the opposite.
    return shifted.abs_().sub_(3).abs_().sub_(1).clamp_(0, 1).mul_(chroma).add_(least)


def _by_statistics(
    clip: torch.Tensor, opcode: Opcode, words: torch.Tensor, factor: float
) -> torch.Tensor:
    if opcode is Opcode.CONTRAST:
        return clip.mul_(factor).add_(words[..., None] * (1 - factor))
    if opcode is Opcode.STRETCH:
        return (clip + words[..., :1, None]) * words[..., 1:, None]
    tables = words.expand(len(clip), -1, -1)
    return tables.gather(2, clip.detach().flatten(2).long()).view(clip.shape)


def _add_noise(
    clip: torch.Tensor, stage: Stage, first_frame: int, operands: Sequence[float]
) -> None:
    y_start, y_step, x_start, x_step, key, frame, adds = map(int, operands[4:11])
    mean, sigma, grey = operands[11:]
    rows, columns = box_slices(stage, operands)
    ys = (positions(stage.y, clip.device)[rows] - y_start) * y_step
    xs = (positions(stage.x, clip.device)[columns] - x_start) * x_step
    bits = noise_bits(key, frame + first_frame, len(clip), 1 if grey else clip.shape[1], ys, xs)
    values, inside = normal_from_bits(bits).to(clip.dtype), clip[..., rows, columns]
    if adds == SHOT:
        spread = inside.detach().nan_to_num(0.0).clamp(min=0).sqrt_().mul_(sigma)
        values = spread * values + (spread * (1 / 3)).clamp_(max=mean) * (values * values - 1)
    else:
        values = values.mul_(sigma).add_(mean)
    if adds:
        inside.add_(values)
    else:
        inside.copy_(values)


def summarise(clip: torch.Tensor, reduction: Stage) -> torch.Tensor:
    """Compute a reduction's statistic: (T, C, words), or (1, C, words) for the whole clip."""
    statistic, whole_clip, _, top, *tiling = reduction.parameters
    dtype = working_dtype(reduction)
    if statistic == Statistic.TILES:
        return tiles.tables(clip, *tiling).to(dtype)
    values = clip.transpose(0, 1).flatten(1)[None] if whole_clip else clip.flatten(2)
    if statistic == Statistic.HISTOGRAM:
        return _equalising_tables(values.detach().long()).to(dtype)
    if statistic == Statistic.MEAN:
        return mean(values.contiguous(), (2,)).to(dtype)
    least, most = values.amin(2, keepdim=True).to(dtype), values.amax(2, keepdim=True).to(dtype)
    varies = most > least
    factor = top / torch.where(varies, most - least, top)
    return torch.cat([torch.where(varies, -least, 0.0), torch.where(varies, factor, 1.0)], dim=2)


def _equalising_tables(levels: torch.Tensor) -> torch.Tensor:
    counts = levels.new_zeros(*levels.shape[:2], 256)
    counts.scatter_add_(2, levels, levels.new_ones(()).expand_as(levels))
    # The brightest level that occurs is left out, so that it maps to about 255.
    step = (levels.shape[2] - counts.gather(2, levels.amax(2, keepdim=True))) // 255
    darker = counts.cumsum(2) - counts
    tables = ((darker + step // 2) // step.clamp(min=1)).clamp(max=255)
    return torch.where(step > 0, tables, torch.arange(256, device=levels.device))
