"""The pointwise program, its noise and its statistics, as tensor operations.

Operands stay Python numbers, so that nothing is uploaded to the device. Products and sums are
separate operations, because torch fuses them in vector loops but not in those loops' tails.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import torch

from clipaug.backends.torch.geometry import has_float64, mean, positions, rounded, working_dtype
from clipaug.plan.program import GREY_WEIGHTS, Opcode, Statistic
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import Stage

_GOLDEN = 0x9E3779B9  # 2**32 / the golden ratio, which spreads out consecutive indices

# The results of a stage's reductions, by slot. Each has shape (T or 1, C, words).
Statistics = dict[int, torch.Tensor]

# These opcodes only copy values, so they need no conversion to floats.
_EXACT_ON_BYTES = (Opcode.FILL, Opcode.ERASE, Opcode.PICK)


def _signed(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def _logical_shift(bits: torch.Tensor, by: int) -> torch.Tensor:
    return (bits >> by).bitwise_and_((1 << 32 - by) - 1)


def _scrambled(bits: torch.Tensor) -> torch.Tensor:
    """MurmurHash3's finaliser, on int32 that wraps around."""
    bits = _logical_shift(bits, 16).bitwise_xor_(bits).mul_(_signed(0x85EBCA6B))
    bits = _logical_shift(bits, 13).bitwise_xor_(bits).mul_(_signed(0xC2B2AE35))
    return _logical_shift(bits, 16).bitwise_xor_(bits)


def noise_bits(
    key: int, first_frame: int, frames: int, channels: int, ys: torch.Tensor, xs: torch.Tensor
) -> torch.Tensor:
    """32 random bits for each of (T, C, H, W): a hash of the key, frame, channel, y and x."""
    numbers = torch.arange(first_frame, first_frame + frames, device=ys.device)
    bits = torch.full((), _signed(key), dtype=torch.int32, device=ys.device)
    for index in (numbers, torch.arange(channels, device=ys.device), ys, xs):
        bits = _scrambled(bits[..., None] + index.int() * _signed(_GOLDEN))
    return bits


def uniform_from_bits(bits: torch.Tensor) -> torch.Tensor:
    """Uniform values in (0, 1), from the top 23 bits."""
    return _logical_shift(bits, 9).float().add_(0.5).mul_(2.0**-23)


def _normal_from_bits(bits: torch.Tensor) -> torch.Tensor:
    """Standard normals, by Box-Muller. The angle takes a second hash, and half a turn suffices."""
    radius = uniform_from_bits(bits).log_().mul_(-2).sqrt_()
    angle = uniform_from_bits(_scrambled(bits + _signed(_GOLDEN))).sub_(0.5).mul_(math.pi)
    return radius.mul_(angle.sin_())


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

    for opcode, _, operands in stage.program:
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
            return clip.detach().nan_to_num(0.0).clamp_(0, first).floor_()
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
    raise AssertionError(opcode)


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
    mean, sigma = operands[11:]
    rows, columns = box_slices(stage, operands)
    ys = (positions(stage.y, clip.device)[rows] - y_start) * y_step
    xs = (positions(stage.x, clip.device)[columns] - x_start) * x_step
    bits = noise_bits(key, frame + first_frame, len(clip), clip.shape[1], ys, xs)
    values = _normal_from_bits(bits).to(clip.dtype).mul_(sigma).add_(mean)
    inside = clip[..., rows, columns]
    if adds:
        inside.add_(values)
    else:
        inside.copy_(values)


def summarise(clip: torch.Tensor, reduction: Stage) -> torch.Tensor:
    """Compute a reduction's statistic: (T, C, words), or (1, C, words) for the whole clip."""
    statistic, whole_clip, _, top = reduction.parameters
    dtype = working_dtype(reduction)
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
