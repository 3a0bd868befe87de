"""Turning tensors, arrays, PIL images and lists of them into sources."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from clipaug.backends.sources import DenseSource, FrameSource, ImageSource, Pixels, Source
from clipaug.engine.forms import Form
from clipaug.engine.layouts import axes_of, check_channel_axis, check_not_grey_clip
from clipaug.engine.lazy import LazySource
from clipaug.engine.unfinished import Unfinished, UnfinishedSource
from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.ops.conversion import IMAGE_MODES
from clipaug.plan.spec import DTYPE_NAMES, DTYPES, MAX_SIDE, Spec, dtype_name, spec_of
from clipaug.targets.base import tv_tensors

_ARRAY_DTYPES_BY_CODE = {
    np.dtype(dtype_name(dtype)).char: dtype for dtype in DTYPES if dtype is not torch.bfloat16
}
_NEVER_PICTURES = frozenset((dict, tuple, str, int, float))  # most of what a sample holds
_IMAGE_KINDS = {mode: kind for kind, modes in IMAGE_MODES.items() for mode in modes}


class NotAClip(InputError):
    """The value is not a clip, or not one that is supported."""


class Clips(NamedTuple):
    sources: list[Source]
    forms: list[Form]
    rank: int  # 3 for an image, 4 for a clip, 5 for a batch

    @property
    def specs(self) -> list[Spec]:
        """As the pipeline's first step meets them."""
        return [s.rest.result if type(s) is UnfinishedSource else s.spec for s in self.sources]


def rank_of(value: Any) -> int | None:
    """The rank of an array, counting a PIL image as 3 and a list of like pictures as one more."""
    if type(value) in _NEVER_PICTURES:
        return None
    if isinstance(value, Pixels):
        return value.ndim
    if isinstance(value, Image.Image):
        return 3
    if isinstance(value, LazyClip):
        return 4
    if isinstance(value, Unfinished):
        return 5 if value.is_batch else 4
    if type(value) is list and value:
        first = rank_of(value[0])
        if first in (3, 4) and all([rank_of(item) == first for item in value]):
            return first + 1
    return None


def read(
    value: Any, layout: str | None, *, check_axes: bool = True, resumes: bool = False
) -> Clips:
    if not resumes and isinstance(value, Pixels):
        return _read_dense(value, layout, check_axes)
    rank = rank_of(value)
    if rank is None:
        raise NotAClip(f"expected a clip, got {type(value).__name__}.")
    if isinstance(value, Image.Image):
        return _read_images([value], layout, 3)
    if resumes != isinstance(value, Unfinished):
        raise NotAClip(
            "what the first half of a split gives goes to its second half, and nothing else does. "
            "Collate it with ca.collate."
        )
    if isinstance(value, Unfinished):
        sources = value.sources()
        return Clips([*sources], [source.rest.form for source in sources], rank)
    if isinstance(value, LazyClip):
        _checked(value.spec)
        return Clips([LazySource(value)], [Form("tensor", layout)], 4)
    if rank == 5:
        each = [read(clip, layout, check_axes=check_axes) for clip in value]
        return Clips([clip.sources[0] for clip in each], [clip.forms[0] for clip in each], 5)
    if all(isinstance(frame, Image.Image) for frame in value):
        return _read_images(value, layout, 4)
    return _read_frames(value, layout, check_axes)


def _checked(spec: Spec) -> Spec:
    if spec.num_frames == 0:
        raise NotAClip(f"the clip has no frames ({spec}). Pass at least one.")
    sizes = spec.channels, spec.height, spec.width
    if min(sizes) < 1 or max(sizes) > MAX_SIDE:
        raise NotAClip(
            f"got a clip of {spec}. Channels, height and width must be from 1 to {MAX_SIDE:,}."
        )
    return spec


def _unwrapped(pixels: Pixels, layout: str | None) -> tuple[Pixels, torch.dtype, Form]:
    dtype: torch.dtype | None
    if isinstance(pixels, torch.Tensor):
        dtype, wrapper, module = pixels.dtype, None, tv_tensors()
        if pixels.layout is not torch.strided or pixels.is_nested:
            raise NotAClip("sparse and nested tensors are not supported. Pass dense clips.")
        if module and isinstance(pixels, module.TVTensor):
            wrapper, pixels = type(pixels), pixels.as_subclass(torch.Tensor)
        pixels, form = pixels.resolve_neg(), Form("tensor", layout, None, wrapper)
    else:
        dtype, form = _ARRAY_DTYPES_BY_CODE.get(pixels.dtype.char), Form("array", layout)
        pixels = np.asarray(pixels)
        if dtype and not (pixels.dtype.isnative and pixels.flags.aligned):
            pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    if dtype is None or dtype not in DTYPES:
        raise NotAClip(
            f"a clip of dtype {pixels.dtype} is not supported. Convert it to one of {DTYPE_NAMES}."
        )
    return pixels, dtype, form


def _channels_first(pixels: Pixels, form: Form, check_axes: bool) -> Pixels:
    """A view whose axes are in the order B, T, C, H, W."""
    if check_axes:
        check_channel_axis(pixels.shape, form.layout, stated=form.stated_layout is not None)
    if form.layout == "TCHW":
        return pixels
    axes = axes_of(form.layout, pixels.ndim)
    order = [axes.index(axis) for axis in axes_of("TCHW", pixels.ndim)]
    return pixels.permute(order) if isinstance(pixels, torch.Tensor) else pixels.transpose(order)


def _read_dense(value: Pixels, layout: str | None, check_axes: bool) -> Clips:
    rank = value.ndim
    pixels, dtype, form = _unwrapped(value, layout)
    if rank not in (3, 4, 5):
        expected = [axes_of(form.layout, fitting) for fitting in (3, 4, 5)]
        raise NotAClip(
            f"got shape {tuple(value.shape)}, of rank {rank}. Pass an image ({expected[0]}), a "
            f"clip ({expected[1]}) or a batch ({expected[2]}). Grey frames need a channel axis too."
        )
    if check_axes and rank == 3 and layout is None and form.kind == "array":
        check_not_grey_clip(pixels.shape)
    pixels = _channels_first(pixels, form, check_axes)
    if rank == 5 and len(pixels) == 0:
        raise NotAClip(f"the batch of shape {tuple(value.shape)} has no clips.")
    clips = list(pixels) if rank == 5 else [pixels if rank == 4 else pixels[None]]
    frames, channels, height, width = clips[0].shape
    spec = _checked(spec_of(frames, channels, height, width, dtype))
    return Clips([DenseSource(clip, spec) for clip in clips], [form] * len(clips), rank)


def _summary(frame: Any) -> str:
    if isinstance(frame, Image.Image):
        return f"a PIL image of {frame.height}x{frame.width} in mode {frame.mode}"
    if isinstance(frame, torch.Tensor):
        return f"a {dtype_name(frame.dtype)} tensor of shape {tuple(frame.shape)} on {frame.device}"
    return f"a {frame.dtype} array of shape {frame.shape}"


def _check_alike(frames: Sequence[Any]) -> None:
    first = _summary(frames[0])
    for index, frame in enumerate(frames):
        if _summary(frame) != first:
            raise NotAClip(
                f"frame 0 is {first}, but frame {index} is {_summary(frame)}. Bring the frames of "
                "a clip to one size and type. A batch is a list of clips, each a list of frames."
            )


def _read_frames(values: list[Pixels], layout: str | None, check_axes: bool) -> Clips:
    _check_alike(values)
    _, dtype, form = _unwrapped(values[0], layout)
    frames = [
        _channels_first(_unwrapped(value, layout)[0], form, check_axes and index == 0)
        for index, value in enumerate(values)
    ]
    channels, height, width = frames[0].shape
    spec = _checked(Spec(len(frames), channels, height, width, dtype))
    if form.wrapper:
        form = form._replace(wrapper=tv_tensors().Video)
    return Clips([FrameSource(frames, spec)], [form], 4)


def _with_levels(image: Image.Image) -> Image.Image:
    """Palette indices and single bits are not levels that can be blended."""
    if image.mode == "1":
        return image.convert("L")
    if image.mode == "PA":
        return image.convert("RGBA")
    return image.convert("RGB") if image.mode == "P" else image


def _read_images(values: list[Image.Image], layout: str | None, rank: int) -> Clips:
    images = [_with_levels(image) for image in values]
    _check_alike(images)
    first = images[0]
    if first.mode not in _IMAGE_KINDS:
        raise NotAClip(
            f"PIL images in mode {first.mode} are not supported. Convert them to one of "
            f"{', '.join(_IMAGE_KINDS)}."
        )
    channels, dtype = _IMAGE_KINDS[first.mode]
    spec = _checked(Spec(len(images), channels, first.height, first.width, dtype))
    return Clips([ImageSource(images, spec)], [Form("pil", layout, first.mode)], rank)
