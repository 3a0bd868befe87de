"""The kernels other than resampling, such as warps and blurs, as tensor operations.

Each returns only the stage's output region, rounded to the source's dtype.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence

import torch
from PIL import Image, JpegImagePlugin
from torch.nn import functional as F

from clipaug.backends.torch.geometry import (
    kernel_input,
    mean,
    moved,
    positions,
    rounded,
    window,
    working_dtype,
)
from clipaug.backends.torch.pointwise import box_slices, noise_bits, uniform_from_bits
from clipaug.plan.axis import Axis, Border, Filter, fold
from clipaug.plan.ops import blur_weights, gaussian
from clipaug.plan.stage import JPEG_BLOCK, Kernel, Stage

_Y, _X = 2, 3
_MODES = {Filter.NEAREST_EXACT: "nearest", Filter.BILINEAR: "bilinear", Filter.BICUBIC: "bicubic"}


def _centres(stage: Stage, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    y, x = (positions(axis, device).to(working_dtype(stage)) + 0.5 for axis in stage[:2])
    return y[:, None], x[None, :]


def _part(clip: torch.Tensor, stage: Stage, ys: Sequence[int], xs: Sequence[int]) -> torch.Tensor:
    """The pixels [low, high) of what the stage's kernel sees."""
    y, x = (
        axis._replace(origin=axis.origin + axis.direction * low, length=high - low)
        for axis, (low, high) in ((stage.y, ys), (stage.x, xs))
    )
    return kernel_input(clip, stage._replace(y=y, x=x))


def _planes(clip: torch.Tensor, stage: Stage, dtype: torch.dtype) -> torch.Tensor:
    """(1, T * C, H, W), with the right values wherever the stage may read.

    `grid_sample` rounds by its input's size, so a crop would change bits. A view whose lines
    overlap has the full size, and holds little more than the part that is read.
    """
    height, width = stage.y.length, stage.x.length
    (top, bottom), (left, right) = spans = stage.spans()
    lines, columns = bottom - top, right - left
    if clip.requires_grad or 2 * lines * columns > height * width:
        return kernel_input(clip, stage).to(dtype).contiguous().view(1, -1, height, width)
    part, before = _part(clip, stage, *spans), top * columns + left
    values = clip.new_zeros(part.numel() + height * columns + width, dtype=dtype)
    values[before : before + part.numel()].view(part.shape).copy_(part)
    shape = 1, part.numel() // (lines * columns), height, width
    return values.as_strided(shape, (0, lines * columns, columns, 1))


def _sampled(
    clip: torch.Tensor, stage: Stage, y: torch.Tensor, x: torch.Tensor, edge: Sequence[float]
) -> torch.Tensor:
    damped, *fill = edge
    (frames, channels, _, _), height, width = clip.shape, stage.y.length, stage.x.length
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], dim=-1)[None]
    grid = grid.nan_to_num_(9.0).clamp_(-9, 9)

    def sample(planes: torch.Tensor) -> torch.Tensor:
        return F.grid_sample(planes, grid, _MODES[stage.filter], align_corners=False)

    # Treat all frames as channels of one picture, so that the grid is processed once.
    result = sample(_planes(clip, stage, y.dtype)).view(frames, channels, *grid.shape[1:3])
    if damped or any(fill):
        coverage = sample(grid.new_ones(()).expand(1, 1, height, width))
        if damped:
            result.mul_(coverage)
        if any(fill):
            result.add_(torch.cat([(1 - coverage) * value for value in fill], dim=1))
    return rounded(result, stage.source_dtype)


def _warp(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    parameters, (y, x) = stage.parameters, _centres(stage, clip.device)
    across, down, depth = (
        parameters[at] * x + (parameters[at + 1] * y + parameters[at + 2]) for at in (0, 3, 6)
    )
    return _sampled(clip, stage, down / depth, across / depth, parameters[9:])


def elastic_shifts(
    numbers: Sequence[float], axes: Sequence[Axis], device: torch.device, dtype: torch.dtype
) -> list[torch.Tensor]:
    """The x and y offsets to its source from each pixel that the y and x `axes` show.

    `numbers` holds an `Elastic` op's two alphas, its two sigmas and its key.
    """
    alpha, sigma, key = numbers[:2], numbers[2:4], int(numbers[4])
    reach, places, windows = (int(8 * max(sigma) + 1) | 1) // 2, [], []
    for axis in axes:
        low, high = axis.resized_span(Border.NONE)
        low, high = max(low - reach, 0), min(high + reach, axis.length)
        places.append(torch.arange(low, high, device=device))
        windows.append(axis._replace(origin=-low, direction=1))
    fields = (uniform_from_bits(noise_bits(key, 0, 1, 2, *places)).to(dtype) * 2 - 1).split(1, 1)
    shifts = []
    for field, strength, field_sigma in zip(fields, alpha, sigma, strict=True):
        # As in torchvision, a field's own sigma sets the number of taps along both axes.
        taps = int(8 * field_sigma + 1) | 1
        for dim, axis, spread in zip((_Y, _X), windows, sigma[::-1], strict=True):
            field = _filtered(field, dim, axis, gaussian(taps, spread) if spread > 0 else [1.0])
        shifts.append(field[0, 0] * (strength / 2))
    return shifts


def _elastic(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    numbers, (y, x) = stage.parameters, _centres(stage, clip.device)
    across, down = elastic_shifts(numbers[:5], stage[:2], clip.device, working_dtype(stage))
    return _sampled(clip, stage, y + down, x + across, numbers[5:])


def _with_neighbours(clip: torch.Tensor, dim: int, axis: Axis, radius: int) -> torch.Tensor:
    """The window along one axis, and `radius` reflected pixels more on each side."""
    index = axis.start + axis.step * torch.arange(-radius, axis.size + radius, device=clip.device)
    index = axis.origin + axis.direction * fold(index, axis.length, Border.REFLECT)
    # index_select copies value by value, which is slow, so only the two ends use it.
    first, step = axis.origin + axis.direction * axis.start, axis.direction * axis.step
    middle = clip.narrow(dim, min(first, first + step * (axis.size - 1)), axis.size)
    before, after = (
        clip.index_select(dim, end) for end in (index[:radius], index[radius + axis.size :])
    )
    return torch.cat([before, middle if step > 0 else middle.flip(dim), after], dim)


def _filtered(clip: torch.Tensor, dim: int, axis: Axis, weights: Sequence[float]) -> torch.Tensor:
    """Convolve with symmetric weights. Mirrored taps are added first, so a flip changes no bit."""
    radius = len(weights) // 2
    wider = _with_neighbours(clip, dim, axis, radius)
    total = wider.narrow(dim, radius, axis.size) * weights[radius]
    for at in range(radius):
        pair = wider.narrow(dim, at, axis.size) + wider.narrow(dim, 2 * radius - at, axis.size)
        total = total.add_(pair.mul_(weights[at]))
    return total


def _convolve(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    down, across = blur_weights(stage.parameters)
    clip = clip.to(working_dtype(stage), memory_format=torch.contiguous_format)
    clip = _filtered(clip, _Y, stage.y, down)
    return rounded(_filtered(clip, _X, stage.x, across), stage.source_dtype)


def _sharpen(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    clip = _with_neighbours(_with_neighbours(clip.contiguous(), _Y, stage.y, 1), _X, stage.x, 1)
    clip = clip.to(working_dtype(stage))
    columns = (clip[..., :-2, :] + clip[..., 2:, :]).add_(clip[..., 1:-1, :])
    middle = clip[..., 1:-1, 1:-1]
    total = (columns[..., :-2] + columns[..., 2:]).add_(columns[..., 1:-1]).add_(middle, alpha=4)
    sharp = total.mul_(1 / 13).sub_(middle).mul_(1 - stage.parameters[0]).add_(middle)
    result = middle.clone()
    inner = (..., *box_slices(stage, (1, stage.y.length - 1, 1, stage.x.length - 1)))
    result[inner] = sharp[inner]
    return rounded(result, stage.source_dtype)


def mix(clip: torch.Tensor, partner: torch.Tensor, stage: Stage) -> torch.Tensor:
    weight, box = stage.parameters[0], (..., *box_slices(stage, stage.parameters[1:]))
    base, other = moved(clip, stage), moved(partner, stage)[box]
    if weight:
        dtype = working_dtype(stage)
        other = base[box].to(dtype) * weight + other.to(dtype) * (1 - weight)
    result = base.clone()
    result[box] = rounded(other, stage.source_dtype).to(base.dtype)
    return result


def _jpeg_round_trip(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    """The codec runs on the CPU, so a GPU clip makes a round trip."""
    # Whole blocks, so that they lie where they would in the whole frame.
    ys, xs = (
        (low + -low % JPEG_BLOCK, high if high == axis.length else high - high % JPEG_BLOCK)
        for axis, (low, high) in zip(stage[:2], stage.spans(), strict=True)
    )
    frames = _part(clip, stage, ys, xs).cpu()
    coded = torch.empty(frames.shape, dtype=torch.uint8, device="cpu")
    for planes, result in zip(frames.numpy(), coded.numpy(), strict=True):
        bands, stream = [Image.fromarray(plane) for plane in planes], io.BytesIO()
        image = Image.merge("RGB", bands) if len(bands) == 3 else bands[0]
        image.save(stream, "JPEG", quality=int(stage.parameters[0]))
        decoded = JpegImagePlugin.JpegImageFile(io.BytesIO(stream.getvalue()))
        for plane, band in zip(result, decoded.getbands(), strict=True):
            plane.data.cast("B")[:] = decoded.tobytes("raw", band)
    y = stage.y._replace(start=stage.y.start - ys[0])
    x = stage.x._replace(start=stage.x.start - xs[0])
    return window(coded, stage._replace(y=y, x=x)).to(clip.device)


def _occlude(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    frames = kernel_input(clip, stage)
    colour = rounded(mean(frames, (_Y, _X)), stage.source_dtype)
    result = window(frames, stage).clone()
    for at in range(0, len(stage.parameters), 4):
        result[(..., *box_slices(stage, stage.parameters[at:]))] = colour.to(result.dtype)
    return result


BY_KERNEL: dict[Kernel, Callable[[torch.Tensor, Stage], torch.Tensor]] = {
    Kernel.RESAMPLE: moved,
    Kernel.WARP: _warp,
    Kernel.CONVOLVE: _convolve,
    Kernel.SHARPEN: _sharpen,
    Kernel.ELASTIC: _elastic,
    Kernel.JPEG: _jpeg_round_trip,
    Kernel.OCCLUDE: _occlude,
}
