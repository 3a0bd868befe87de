"""All kernels by name, and those that sharpen, mix, or go through a codec.

Each returns only the stage's output region, rounded to the source's dtype.
"""

from __future__ import annotations

import io
from collections.abc import Callable

import torch
from PIL import Image

from clipaug.backends.torch import filters
from clipaug.backends.torch.filters import with_neighbours
from clipaug.backends.torch.geometry import (
    kernel_input,
    moved,
    part_of,
    rounded,
    window,
    working_dtype,
)
from clipaug.backends.torch.pointwise import box_slices
from clipaug.backends.torch.warps import warp
from clipaug.plan.stage import JPEG_BLOCK, Kernel, Stage
from clipaug.process import imported

_Y, _X = 2, 3


def _sharpen(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    clip = with_neighbours(with_neighbours(clip.contiguous(), _Y, stage.y, 1), _X, stage.x, 1)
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
    frames = part_of(clip, stage, ys, xs).cpu()
    coded = torch.empty(frames.shape, dtype=torch.uint8, device="cpu")
    for planes, result in zip(frames.numpy(), coded.numpy(), strict=True):
        bands, stream = [Image.fromarray(plane) for plane in planes], io.BytesIO()
        image = Image.merge("RGB", bands) if len(bands) == 3 else bands[0]
        image.save(stream, "JPEG", quality=int(stage.parameters[0]))
        # Straight to the decoder, since opening it would read the headers in Python.
        decoded = Image.frombytes(image.mode, image.size, stream.getvalue(), "jpeg", image.mode, "")
        for plane, band in zip(result, decoded.getbands(), strict=True):
            plane.data.cast("B")[:] = decoded.tobytes("raw", band)
    y = stage.y._replace(start=stage.y.start - ys[0])
    x = stage.x._replace(start=stage.x.start - xs[0])
    return window(coded, stage._replace(y=y, x=x)).to(clip.device)


def _codec_round_trip(clip: torch.Tensor, stage: Stage) -> torch.Tensor:
    frames = kernel_input(clip, stage).expand(-1, 3, -1, -1).permute(0, 2, 3, 1).cpu().numpy()
    coded = imported("clipaug.io.video.round_trip").through_codec(frames, *stage.parameters)
    planes = torch.from_numpy(coded).permute(0, 3, 1, 2)
    return window(planes if clip.shape[1] == 3 else planes[:, 1:2], stage).to(clip.device)


BY_KERNEL: dict[Kernel, Callable[[torch.Tensor, Stage], torch.Tensor]] = {
    Kernel.RESAMPLE: moved,
    Kernel.WARP: warp,
    Kernel.CONVOLVE: filters.convolve,
    Kernel.SHARPEN: _sharpen,
    Kernel.FILTER: filters.correlate,
    Kernel.MEDIAN: filters.median,
    Kernel.JPEG: _jpeg_round_trip,
    Kernel.CODEC: _codec_round_trip,
}
