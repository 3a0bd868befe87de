"""Reading PIL images where they lie. Copying them out costs more than resampling them."""

from __future__ import annotations

import os

import numpy as np
from PIL import Image

from clipaug.backends.native import _kernels
from clipaug.backends.sources import FrameSource, ImageSource
from clipaug.backends.work import Job
from clipaug.plan.spec import with_size

_BYTES_PER_PIXEL = {"L": 1, "RGB": 4, "RGBA": 4}
# Pillow exports pixels from 11.2 on. It takes no account of padded lines when it does.
_EXPORTS = hasattr(Image.Image, "__arrow_c_array__") and "PILLOW_ALIGNMENT" not in os.environ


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


def in_place(job: Job, source: ImageSource) -> Job:
    """The same job over arrays: views of the images, or else copies of the region needed."""
    frames, stages = job.track.frames, job.track.stages
    views = [view for index in frames if (view := _view(source.images[index])) is not None]
    if len(views) == len(frames):
        arrays = FrameSource(views, source.spec)
    else:
        region = stages[0].region
        copies = source.tensor(frames, region).numpy()
        arrays = FrameSource(list(copies), with_size(source.spec, *copies.shape[2:]))
        stages = [stages[0].reading(region), *stages[1:]]
    return Job(arrays, job.track._replace(frames=range(len(frames)), stages=stages), job.clip)
