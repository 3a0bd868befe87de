"""A stage's crop, flips, resize and border, as tensor operations.

Steps 1 to 4 are those in the docstring of `Axis`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from clipaug.plan.axis import Axis, Border, Filter, fold
from clipaug.plan.spec import full_level, least_level
from clipaug.plan.stage import Region, Stage

_Y, _X = 2, 3

# The most bytes of weights that torch's antialiasing kernel allows for one pixel, over both axes.
# A block keeps 33 such sets in 48 KB of shared memory on NVIDIA cards, and 65 in 64 KB on AMD's.
_ROOM = {"cuda": 1000}
# The taps are gathered in this many parts, so that no copy is larger than about the input.
_TAP_CHUNKS = 4

# Whether torch's uint8 resize is vectorised.
HAS_SIMD = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")

# Frames are resized in chunks this large, so that copies fit the cache and reuse malloc's memory.
_BYTES_PER_THREAD = 2 << 20


def has_float64(device: torch.device) -> bool:
    """MPS lacks float64, as do some other accelerators, so only the CPU and CUDA count."""
    return device.type in ("cpu", "cuda")


def _pairwise_sum(terms: torch.Tensor, dim: int) -> torch.Tensor:
    """Add the halves of `dim` until it has length 1."""
    while (count := terms.shape[dim]) > 1:
        first, second, odd = terms.split([count // 2, count // 2, count % 2], dim)
        terms = torch.cat([first + second, odd], dim) if count % 2 else first + second
    return terms


def mean(values: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    """The mean over `dims`, which keep a length of 1. It is float64 if the device has that."""
    if has_float64(values.device):  # in float64, the order of summing does not show
        total = values.sum(dims, keepdim=True, dtype=torch.float64)
    else:
        total = values.to(torch.promote_types(values.dtype, torch.float32))
        for dim in dims:
            total = _pairwise_sum(total, dim)
    return total / (values.numel() // total.numel())


def _radius(length: int, size: int, filter: Filter) -> float:
    return filter.radius * max(length / size, 1)


def _tap_count(length: int, size: int, filter: Filter) -> int:
    # torch works the radius out in float32, which can round it up to the next whole number.
    return 2 * math.floor(_radius(length, size, filter)) + 3


def _overlong_dim(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> int | None:
    """The dimension to shrink first if torch's kernel cannot do this resize, or else None.

    torch's antialiasing kernel for GPUs keeps a block's weights in shared memory, and raises if
    they do not fit. `resized_along` then takes over the dimension with the most taps.
    """
    room = _ROOM.get(clip.device.type)
    if room is None or not filter.antialiased:
        return None
    down, across = (_tap_count(*sides, filter) for sides in zip(clip.shape[2:], size, strict=True))
    if (down + across) * clip.element_size() <= room:
        return None
    return 2 if down > across else 3


def _filter_weight(distance: torch.Tensor, scale: float, filter: Filter) -> torch.Tensor:
    """`distance` is in pixels of the source, of which `scale` make one of the result."""
    if filter is Filter.AREA:
        return ((scale + 1) / 2 - distance).clamp(0, min(scale, 1))
    distance = distance / max(scale, 1)
    if filter is Filter.LANCZOS:
        angle = (distance * math.pi).clamp(min=1e-6)
        return torch.where(distance < 3, 3 * angle.sin() * (angle / 3).sin() / (angle * angle), 0)
    if not filter.cubic:
        return (1 - distance).clamp(min=0)
    inner = (1.5 * distance - 2.5) * distance * distance + 1
    outer = -0.5 * (distance - 1) * (distance - 2).clamp(max=0) ** 2
    return torch.where(distance < 1, inner, outer)


def resized_along(clip: torch.Tensor, dim: int, size: int, filter: Filter) -> torch.Tensor:
    """Resize the height or the width of float frames, with an antialiased filter's weights."""
    length, device = clip.shape[dim], clip.device
    scale, radius = length / size, _radius(length, size, filter)
    count = _TAP_CHUNKS * math.ceil(min(_tap_count(length, size, filter), length) / _TAP_CHUNKS)
    centres = (torch.arange(size, device=device).to(clip.dtype)[:, None] + 0.5) * scale
    taps = (centres - radius + 0.5).long().clamp(min=0) + torch.arange(count, device=device)
    weights = _filter_weight((taps - centres + 0.5).abs(), scale, filter) * (taps < length)
    weights = weights / weights.sum(1, keepdim=True)
    if dim == 2:
        weights = weights[..., None]

    def partial_sum(part: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
        pixels = clip.index_select(dim, part.clamp(max=length - 1).flatten())
        # A pixel with no weight may be infinite, and must not count.
        terms = pixels.unflatten(dim, part.shape).masked_fill(factors == 0, 0).mul_(factors)
        return _pairwise_sum(terms, dim + 1)

    parts = list(map(partial_sum, taps.chunk(_TAP_CHUNKS, 1), weights.chunk(_TAP_CHUNKS, 1)))
    return _pairwise_sum(torch.cat(parts, dim + 1), dim + 1).squeeze(dim + 1)


def resized(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """`F.interpolate`, with workarounds for the sizes that it gets wrong or refuses."""
    if not filter.is_torchs:
        for axis, side in zip((_Y, _X), size, strict=True):
            clip = clip if clip.shape[axis] == side else resized_along(clip, axis, side, filter)
        return clip
    if dim := _overlong_dim(clip, size, filter):
        return resized(resized_along(clip, dim, size[dim - _Y], filter), size, filter)
    # torch's kernels mix up the rows of a picture that is one pixel wide, so it gets two columns.
    height, width = clip.shape[_Y:]
    if size[1] == 1 and width > 1 and size[0] != height:
        clip, width = resized(clip, (height, 1), filter), 1
    if width == 1:
        doubled = torch.cat([clip, clip], dim=_X).clone(memory_format=torch.contiguous_format)
        return resized(doubled, (size[0], max(size[1], 2)), filter)[..., : size[1]]
    if size == (1, 1) and clip.shape[1] > 1:  # torch's uint8 kernel fails an assertion here
        return resized(clip.flatten(0, 1)[:, None], size, filter).view(*clip.shape[:_Y], 1, 1)
    mode = "bicubic" if filter.cubic else "bilinear"
    return F.interpolate(clip, size, mode=mode, antialias=filter.antialiased)


def _resized_bytes(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """Resize uint8 frames on the CPU.

    torch's vectorised kernel needs packed pixels, and is much faster vertically than horizontally.
    """
    count = max(_BYTES_PER_THREAD * torch.get_num_threads() // clip[0].numel(), 1)
    parts = [_resized_part(part, size, filter) for part in clip.split(count)]
    return (torch.cat(parts) if len(parts) > 1 else parts[0])[:, : clip.shape[1]]


def _resized_part(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """Resize one chunk of frames. The result may have a spare fourth channel."""
    channels = clip.shape[1]
    if clip.stride(1) == 1:
        clip = _with_spare_channel(clip).contiguous(memory_format=torch.channels_last)
    if HAS_SIMD and size[0] < clip.shape[_Y]:
        clip = _with_height(clip, size[0], filter)
    if HAS_SIMD and channels == 3 and clip.stride(1) != 1:
        clip = _packed(clip)
    return resized(clip, size, filter)


def _with_spare_channel(clip: torch.Tensor) -> torch.Tensor:
    """View RGB stored in four bytes, as Pillow does, as four channels: faster than repacking."""
    if clip.shape[1] != 3 or clip.stride(_X) != 4:
        return clip
    shape = len(clip), 4, *clip.shape[_Y:]
    last = sum((size - 1) * step for size, step in zip(shape, clip.stride(), strict=True))
    is_in_storage = clip.storage_offset() + last < clip.untyped_storage().nbytes()
    return clip.as_strided(shape, clip.stride()) if is_in_storage else clip


def _with_height(clip: torch.Tensor, height: int, filter: Filter) -> torch.Tensor:
    frames, channels, lines, width = clip.shape
    if clip.stride(1) == 1:
        return resized(clip, (height, width), filter)
    # A vertical resize never mixes columns, so four neighbours can pass for one packed pixel.
    fours = -(-width // 4)
    planes = clip.new_empty(frames, channels, lines, 4 * fours)
    planes[..., :width] = clip
    planes = resized(planes.view(-1, lines, fours, 4).movedim(3, 1), (height, fours), filter)
    return planes.movedim(1, 3).reshape(frames, channels, height, -1)[..., :width]


def _packed(planes: torch.Tensor) -> torch.Tensor:
    """Three planes as four packed channels, several times faster than torch packs them."""
    dense = torch.contiguous_format
    red, green, blue = (plane.to(torch.int32, memory_format=dense) for plane in planes.unbind(1))
    words = red.add_(green, alpha=1 << 8).add_(blue, alpha=1 << 16)
    return words.flatten().view(torch.uint8).view(*words.shape, 4).movedim(3, 1)


def _filters_bytes(stage: Stage, device: torch.device) -> bool:
    """Whether to resize in uint8. That kernel clamps between passes, which would spoil bicubic."""
    is_bilinear = stage.filter.is_torchs and not stage.filter.cubic
    return device.type == "cpu" and stage.source_dtype is torch.uint8 and is_bilinear


def _as_resized(stage: Stage, device: torch.device) -> Stage:
    # Only the uint8 resize is trimmed: float kernels place taps in float32, so theirs would shift.
    return stage.trimmed() if _filters_bytes(stage, device) else stage


def needed_region(stage: Stage, held: Region, device: torch.device) -> Region:
    if stage.kernel or not stage.filter.interpolates:
        return stage.region
    y, x = _as_resized(stage, device)[:2]
    top, bottom, left, right = *y.in_source(0, y.length), *x.in_source(0, x.length)
    return Region(max(top, 0), min(bottom, held.bottom), max(left, 0), min(right, held.right))


def moved(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """Apply the stage's geometry. A constant border is left as zeros, for the program to fill."""
    if stage.filter.interpolates:
        stage = _as_resized(stage, clip.device)
        clip = _interpolated(clip, stage)
        return window(clip, stage)
    return _placed(clip, stage, stage.y, stage.x)


def window(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """Crop and pad an already filtered clip: steps 3 and 4 of `Axis`."""
    y, x = (axis._replace(origin=0, direction=1, length=axis.resized) for axis in stage[:2])
    return _placed(clip, stage, y, x)


def _placed(clip: torch.Tensor, stage: Stage, y: Axis, x: Axis) -> torch.Tensor:
    clip = _picked(_picked(clip, _Y, y, stage), _X, x, stage)
    if stage.border is Border.CONSTANT:
        (top, bottom), (left, right) = stage.y.interior(), stage.x.interior()
        clip = F.pad(clip, (left, stage.x.size - right, top, stage.y.size - bottom))
    return clip


def kernel_input(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """Return the cropped and flipped pixels that the stage's filter sees: step 1 of `Axis`."""
    y, x = stage.y, stage.x
    (top, bottom), (left, right) = y.in_source(0, y.length), x.in_source(0, x.length)
    height, width = clip.shape[_Y:]
    clip = clip[..., max(top, 0) : bottom, max(left, 0) : right]
    # An earlier stage made only the pixels that the taps reach, so any padding does for the rest.
    missing = [max(gap, 0) for gap in (-left, right - width, -top, bottom - height)]
    if any(missing):
        clip = F.pad(clip, missing)
    if flips := [dim for dim, axis in ((_Y, y), (_X, x)) if axis.direction < 0]:
        clip = clip.flip(flips)
    return clip


def part_of(clip: torch.Tensor, stage: Stage, ys: Sequence[int], xs: Sequence[int]) -> torch.Tensor:
    """The pixels [low, high) of what the stage's kernel sees."""
    y, x = (
        axis._replace(origin=axis.origin + axis.direction * low, length=high - low)
        for axis, (low, high) in ((stage.y, ys), (stage.x, xs))
    )
    return kernel_input(clip, stage._replace(y=y, x=x))


def working(tensor: torch.Tensor) -> torch.Tensor:
    """Promote to at least float32."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def working_dtype(stage: Stage) -> torch.dtype:
    return torch.float64 if stage.wide else torch.float32


def rounded(clip: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Round floats to the nearest values of `dtype`. For an integer dtype they stay floats.

    This may overwrite `clip`, since fresh memory costs more than the arithmetic.
    """
    if dtype.is_floating_point:
        return clip.to(dtype)
    if not clip.is_floating_point():
        return clip
    return clip.detach().nan_to_num_(0.0).round_().clamp_(least_level(dtype), full_level(dtype))


def positions(axis: Axis, device: torch.device) -> torch.Tensor:
    """Each output pixel's index in the resized axis (step 2). The axis must have no border."""
    return axis.start + axis.step * torch.arange(axis.size, device=device)


def _interpolated(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    clip, size = kernel_input(clip, stage), (stage.y.resized, stage.x.resized)
    if _filters_bytes(stage, clip.device):
        return _resized_bytes(clip, size, stage.filter)
    # torch's packed and planar float kernels differ in their last bit.
    clip = clip.to(working_dtype(stage)).contiguous()
    return rounded(resized(clip, size, stage.filter), stage.source_dtype)


def _picked(clip: torch.Tensor, dim: int, axis: Axis, stage: Stage) -> torch.Tensor:
    """Select whole pixels along one axis: a nearest resize, the crop and a repeating border."""
    low, high = axis.interior() if stage.border is Border.CONSTANT else (0, axis.size)
    if low == high:
        return clip.narrow(dim, 0, 0)
    first, end = low - axis.offset, high - axis.offset
    if axis.length == axis.resized and first >= 0 and end <= axis.kept:
        clip = clip.narrow(dim, axis.source_span(Filter.NONE, stage.border)[0], high - low)
        return clip if axis.direction == axis.step else clip.flip(dim)

    index = torch.arange(first, end, device=clip.device)
    if stage.border >= Border.REFLECT:
        index = fold(index, axis.kept, stage.border)
    index = axis.start + axis.step * index.clamp(0, axis.kept - 1)
    if axis.length != axis.resized:
        scale = float(np.float32(axis.length) / np.float32(axis.resized))
        points = index.float() + (0.5 if stage.filter is Filter.NEAREST_EXACT else 0.0)
        index = (points * scale).long().clamp(max=axis.length - 1)
    return clip.index_select(dim, axis.origin + axis.direction * index)
