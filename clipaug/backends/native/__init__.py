"""The C++ backend for CPU data. Importing it fails where the extension was not built."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

import numpy as np
import PIL
import torch
from PIL import Image

import clipaug.backends.native._kernels as _kernels
from clipaug.backends.launch import Launch
from clipaug.backends.native.memory import as_buffer, empty, fresh
from clipaug.backends.sources import FrameSource, ImageSource, Source
from clipaug.backends.table import lacks_kernel, pack
from clipaug.plan.axis import Border
from clipaug.plan.spec import with_size
from clipaug.process import setting, thread_budget

INSTRUCTION_SETS = tuple(_kernels.instruction_sets())
_BYTES_PER_PIXEL = {"L": 1, "RGB": 4, "RGBA": 4}
# Pillow 11.2 can export pixels too, but then never frees the image. No version takes account of
# padded lines when it exports.
_PILLOW_VERSION = tuple(map(int, PIL.__version__.split(".")[:2]))
_EXPORTS = _PILLOW_VERSION >= (11, 3) and "PILLOW_ALIGNMENT" not in os.environ


def instruction_set() -> str:
    forced = setting("CLIPAUG_ISA")
    if forced and forced not in INSTRUCTION_SETS:
        raise ValueError(
            f"CLIPAUG_ISA is {forced!r}, but this processor has {', '.join(INSTRUCTION_SETS)}."
        )
    return forced or INSTRUCTION_SETS[0]


def lacks(launch: Launch) -> str | None:
    return lacks_kernel(launch.distinct_stages())


def run(
    launch: Launch, sources: Sequence[Source], into: torch.Tensor | None = None
) -> torch.Tensor:
    """`into` is a contiguous place for a result that is not cut into patches."""
    output, shape = launch.output, launch.output.shape
    if output.patches:
        if any(job.group.template.stages[-1].border is Border.CONSTANT for job in launch.jobs):
            launch = launch._replace(output=output._replace(patches=None))
        else:
            rows = math.prod(output.patches.grid(output.spec))
            shape = output.clips, rows, output.strides[0] // rows
    result, buffer = fresh(shape, output.spec.dtype) if into is None else (into, as_buffer(into))
    if ImageSource in map(type, sources):
        launch, sources = _over_arrays(launch, sources)
    tables, data, words, owners, intermediates = pack(launch, sources, result.data_ptr(), _bytes)
    readable, targets = list(map(as_buffer, owners)), [buffer]
    for between in map(as_buffer, intermediates):
        readable.append(between)
        targets.append(between)
    statistics, chosen, (threads, _) = bytearray(8 * words), instruction_set(), thread_budget()
    for table in tables:
        _kernels.run(table, data, readable, targets, statistics, chosen, threads)
    return result


def _bytes(size: int) -> torch.Tensor:
    return empty((size,), torch.uint8)


def _over_arrays(launch: Launch, sources: Sequence[Source]) -> tuple[Launch, list[Source]]:
    """The same launch with PIL images as arrays. Copying them out costs more than resampling.

    The arrays are views of the images where Pillow allows, and else copies of the region needed.
    """
    jobs, sources = list(launch.jobs), list(sources)
    for index, job in enumerate(jobs):
        if not isinstance(source := sources[job.source], ImageSource):
            continue
        frames = job.group.frames
        views = [view for at in frames if (view := _view(source.images[at])) is not None]
        if region := None if len(views) == len(frames) else job.group.region:
            copies = source.tensor(frames, region).numpy()
            sources.append(FrameSource(list(copies), with_size(source.spec, *copies.shape[2:])))
        else:
            sources.append(FrameSource(views, source.spec))
        jobs[index] = job.reading(len(sources) - 1, range(len(frames)), region)
    return launch._replace(jobs=jobs, packed=None), sources


def _view(image: Image.Image) -> np.ndarray | None:
    image.load()
    # A read-only image borrows its memory, and Pillow cannot export that.
    if not _EXPORTS or image.mode not in _BYTES_PER_PIXEL or image.readonly:
        return None
    try:
        _, exported = image.__arrow_c_array__()
    except ValueError:  # very large images lie in several blocks
        return None
    pixels = _kernels.arrow_bytes(exported)
    pixels = pixels.reshape(image.height, image.width, _BYTES_PER_PIXEL[image.mode])
    return pixels[..., : len(image.mode)].transpose(2, 0, 1)
