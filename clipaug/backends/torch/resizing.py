"""torch's resize, handed its input in the form that it is quickest on."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from clipaug.backends.torch.long_filters import overlong_dim, shrunk_along
from clipaug.plan.axis import Filter

# Whether torch's uint8 resize is vectorised.
HAS_SIMD = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")

_Y, _X = 2, 3
# Copies of this much stay in the cache, and in memory that malloc keeps.
_BYTES_PER_THREAD = 2 << 20


def resized(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    if dim := overlong_dim(clip, size, filter):
        return resized(shrunk_along(clip, dim, size[dim - _Y], filter), size, filter)
    # torch's kernels mix up the rows of a picture that is one pixel wide, so it gets two columns.
    height, width = clip.shape[_Y:]
    if size[1] == 1 and width > 1 and size[0] != height:
        clip, width = resized(clip, (height, 1), filter), 1
    if width == 1:
        doubled = torch.cat([clip, clip], dim=_X).clone(memory_format=torch.contiguous_format)
        return resized(doubled, (size[0], max(size[1], 2)), filter)[..., : size[1]]
    if size == (1, 1) and clip.shape[1] > 1:  # and its uint8 kernel fails an assertion on these
        return resized(clip.flatten(0, 1)[:, None], size, filter).view(*clip.shape[:_Y], 1, 1)
    mode = "bicubic" if filter.cubic else "bilinear"
    return F.interpolate(clip, size, mode=mode, antialias=filter.antialiased)


def resized_bytes(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """The vectorised kernel wants packed pixels, and is much quicker down than across."""
    count = max(_BYTES_PER_THREAD * torch.get_num_threads() // clip[0].numel(), 1)
    parts = [_resized_part(part, size, filter) for part in clip.split(count)]
    return (torch.cat(parts) if len(parts) > 1 else parts[0])[:, : clip.shape[1]]


def _resized_part(clip: torch.Tensor, size: tuple[int, int], filter: Filter) -> torch.Tensor:
    """It may gain a spare channel."""
    channels = clip.shape[1]
    if clip.stride(1) == 1:
        clip = _with_spare_channel(clip).contiguous(memory_format=torch.channels_last)
    if HAS_SIMD and size[0] < clip.shape[_Y]:
        clip = _with_height(clip, size[0], filter)
    if HAS_SIMD and channels == 3 and clip.stride(1) != 1:
        clip = _packed(clip)
    return resized(clip, size, filter)


def _with_spare_channel(clip: torch.Tensor) -> torch.Tensor:
    """Three channels in four bytes, as Pillow keeps them, are quicker resized than repacked."""
    if clip.shape[1] != 3 or clip.stride(_X) != 4:
        return clip
    shape = len(clip), 4, *clip.shape[_Y:]
    last = sum((size - 1) * step for size, step in zip(shape, clip.stride(), strict=True))
    is_held = clip.storage_offset() + last < clip.untyped_storage().nbytes()
    return clip.as_strided(shape, clip.stride()) if is_held else clip


def _with_height(clip: torch.Tensor, height: int, filter: Filter) -> torch.Tensor:
    frames, channels, lines, width = clip.shape
    if clip.stride(1) == 1:
        return resized(clip, (height, width), filter)
    # Columns stay apart, so four neighbours of a plane can pass for one packed pixel.
    fours = -(-width // 4)
    planes = clip.new_empty(frames, channels, lines, 4 * fours)
    planes[..., :width] = clip
    planes = resized(planes.view(-1, lines, fours, 4).movedim(3, 1), (height, fours), filter)
    return planes.movedim(1, 3).reshape(frames, channels, height, -1)[..., :width]


def _packed(planes: torch.Tensor) -> torch.Tensor:
    """Three planes as four packed channels, several times faster than torch packs them."""
    dense = torch.contiguous_format
    red, green, blue = (own.to(torch.int32, memory_format=dense) for own in planes.unbind(1))
    words = red.add_(green, alpha=1 << 8).add_(blue, alpha=1 << 16)
    return words.flatten().view(torch.uint8).view(*words.shape, 4).movedim(3, 1)
