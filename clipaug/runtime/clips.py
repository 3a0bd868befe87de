"""Reading clips: tensors, arrays, PIL images, lazy clips, lists of those, and partial batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from clipaug.backends.sources import (
    ClipBatch,
    DenseSource,
    FrameSource,
    ImageSource,
    LazySource,
    Pixels,
    Source,
)
from clipaug.backends.stacking import new_block
from clipaug.compat import register_collation
from clipaug.io.lazy import LazyClip
from clipaug.plan.axis import new
from clipaug.plan.batch import PlanBatch
from clipaug.plan.errors import InputError, NotAClip
from clipaug.plan.ops import Op, decode_ops, encode_ops, spec_after
from clipaug.plan.spec import (
    DTYPE_NAMES,
    DTYPES,
    IMAGE_BATCHES,
    IMAGE_MODES,
    LAYOUTS,
    MAX_SIDE,
    ClipFormat,
    Spec,
    dtype_name,
    interned,
    spec_of,
    with_length,
)
from clipaug.targets.base import tv_tensors

_ALIGNMENT = 64


class Remainder(NamedTuple):
    """What is left to do to one clip."""

    spec: Spec  # of its pixels as they are
    ops: tuple[Op, ...]
    format: ClipFormat  # of the result
    key: int
    origin: int  # a digest of the split that made it

    @property
    def result(self) -> Spec:
        return spec_after(self.spec, self.ops)


class PartialSource(DenseSource):
    def __init__(self, data: torch.Tensor, rest: Remainder) -> None:
        spec, self.rest = rest.spec, rest
        super().__init__(
            data.view(spec.dtype).view(spec.num_frames, spec.channels, *spec.size), spec
        )


class PartialBatch:
    """One clip or a batch. The pixels lie in one run of bytes, so that they cross in one copy."""

    def __init__(self, data: torch.Tensor, rests: Sequence[Remainder], is_batch: bool) -> None:
        self.data, self.rests, self.is_batch = data, rests, is_batch

    def sources(self) -> list[PartialSource]:
        starts = zip(_starts(self.rests), self.rests, strict=False)
        return [PartialSource(self.data[at : at + rest.spec.nbytes], rest) for at, rest in starts]

    def _map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> PartialBatch:
        return PartialBatch(change(self.data), self.rests, self.is_batch)

    def to(self, device: Any, non_blocking: bool = False) -> PartialBatch:
        return self._map(lambda data: data.to(torch.device(device), non_blocking=non_blocking))

    def pin_memory(self) -> PartialBatch:
        return self._map(torch.Tensor.pin_memory)

    def __getstate__(self) -> dict[str, Any]:
        rests = [(rest.spec, encode_ops(rest.ops), *rest[2:]) for rest in self.rests]
        return {**vars(self), "rests": rests}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The oldest protocols store a format as a bare tuple, which may lack the later fields.
        rests = [
            Remainder(interned(spec), decode_ops(ops), ClipFormat(*format), *more)
            for spec, ops, format, *more in state["rests"]
        ]
        vars(self).update(state, rests=rests)

    def __repr__(self) -> str:
        what = f"{len(self.rests)} clips" if self.is_batch else f"a clip of {self.rests[0].spec}"
        return f"<PartialBatch: {what}, {len(self.data) / 1e6:.1f} MB on {self.data.device}>"


def _starts(rests: Sequence[Remainder]) -> list[int]:
    """The byte at which each clip starts, and then the end of the last."""
    starts = [0]
    for rest in rests:
        starts.append(starts[-1] + -(-rest.spec.nbytes // _ALIGNMENT) * _ALIGNMENT)
    return starts


def packed(clips: Sequence[PartialBatch], collate_fn_map: Any = None) -> PartialBatch:
    """A batch of single clips."""
    rests, device = [clip.rests[0] for clip in clips], clips[0].data.device
    *starts, size = _starts(rests)
    if device.type == "cpu":
        data, writable = new_block((size,), torch.uint8)
    else:
        data = writable = torch.empty(size, dtype=torch.uint8, device=device)
    for start, clip in zip(starts, clips, strict=True):
        writable[start : start + len(clip.data)] = clip.data
    return PartialBatch(data, rests, True)


register_collation(PartialBatch, packed)


def specs_of(clips: ClipBatch) -> list[Spec]:
    """As the pipeline's first step meets the clips."""
    return [s.rest.result if type(s) is PartialSource else s.spec for s in clips.sources]


def with_remainder(source: Source, ops: Sequence[Op]) -> Sequence[Op]:
    """What a worker has left undone comes first."""
    return [*source.rest.ops, *ops] if type(source) is PartialSource else ops


def remaining_ops(clips: ClipBatch, plans: PlanBatch) -> list[Sequence[Op]]:
    """All that is still to be run on each clip."""
    ops, is_partial = plans.ops, type(clips.sources[0]) is PartialSource
    return list(map(with_remainder, clips.sources, ops)) if is_partial else ops


_ARRAY_DTYPES_BY_CODE = {
    np.dtype(dtype_name(dtype)).char: dtype for dtype in DTYPES if dtype is not torch.bfloat16
}
_NEVER_PICTURES = frozenset((dict, tuple, str, int, float))  # most of what a sample holds
_IMAGE_KINDS = {mode: kind for kind, modes in IMAGE_MODES.items() for mode in modes}
_USUAL_CHANNELS = (1, 3, 4)
# From these many channels on, next to a side of 1, 3 or 4 pixels, the axes are taken to be
# mixed up. A stated layout gets more trust.
_SUSPECT_CHANNELS, _SUSPECT_STATED_CHANNELS = 8, 32


def ndim_of(value: Any) -> int | None:
    """The number of axes. A PIL image counts as 3, and a list of like pictures as one more."""
    if type(value) in _NEVER_PICTURES:
        return None
    if isinstance(value, (torch.Tensor, np.ndarray)):
        return value.ndim
    if isinstance(value, Image.Image):
        return 3
    if isinstance(value, LazyClip):
        return 4
    if isinstance(value, PartialBatch):
        return 5 if value.is_batch else 4
    if type(value) is list and value:
        first = ndim_of(value[0])
        if first in (3, 4) and all([ndim_of(item) == first for item in value]):
            return first + 1
    return None


def read(
    value: Any, layout: str | None, *, check_axes: bool = True, resumes: bool = False
) -> ClipBatch:
    if layout in IMAGE_BATCHES:
        return _read_image_batch(value, IMAGE_BATCHES[layout], resumes)
    if not resumes and isinstance(value, Pixels):
        return _read_dense(value, layout, check_axes)
    ndim = ndim_of(value)
    if ndim is None:
        raise NotAClip(f"expected a clip, got {type(value).__name__}.")
    if isinstance(value, Image.Image):
        return _read_images([value], layout, 3)
    if resumes != isinstance(value, PartialBatch):
        raise NotAClip(
            "what the first half of a split gives goes to its second half, and nothing else does. "
            "Collate it with ca.collate."
        )
    if isinstance(value, PartialBatch):
        sources = value.sources()
        return ClipBatch([*sources], [source.rest.format for source in sources], ndim)
    if isinstance(value, LazyClip):
        _checked(value.spec)
        return ClipBatch([LazySource(value)], [ClipFormat("tensor", layout)], 4)
    if ndim == 5:
        clips = [read(clip, layout, check_axes=check_axes) for clip in value]
        return ClipBatch(
            [clip.sources[0] for clip in clips], [clip.formats[0] for clip in clips], 5
        )
    if all(isinstance(frame, Image.Image) for frame in value):
        return _read_images(value, layout, 4)
    return _read_frames(value, layout, check_axes)


def _read_image_batch(value: Any, layout: str, resumes: bool) -> ClipBatch:
    """Each image is a clip of one frame. A video from a file is a clip whatever the layout says."""
    if ndim_of(value) != 4 or isinstance(value, LazyClip | PartialBatch):
        return read(value, layout, resumes=resumes)
    if type(value) is list:  # whose images may differ in size
        images = [read(image, layout) for image in value]
        return ClipBatch([i.sources[0] for i in images], [i.formats[0] for i in images], 5, True)
    (source,), formats, *_ = read(value, layout)
    assert isinstance(source, DenseSource)
    if (spec := source.spec).channels == spec.height >= 32 and spec.width <= 16:  # stacked frames
        raise NotAClip(f'its images seem to have channels last, {value.shape}. Pass layout="BHWC".')
    sources = DenseSource.of_batch(source.pixels[:, None], with_length(source.spec, 1))
    return ClipBatch(sources, formats * len(sources), 5, True)


def _checked(spec: Spec) -> Spec:
    if spec.num_frames == 0:
        raise NotAClip(f"the clip has no frames ({spec}). Pass at least one.")
    sizes = spec.channels, spec.height, spec.width
    if min(sizes) < 1 or max(sizes) > MAX_SIDE:
        raise NotAClip(
            f"got a clip of {spec}. Channels, height and width must be from 1 to {MAX_SIDE:,}."
        )
    return spec


def _unwrapped(pixels: Pixels, layout: str | None) -> tuple[Pixels, torch.dtype, ClipFormat]:
    dtype: torch.dtype | None
    if isinstance(pixels, torch.Tensor):
        dtype, wrapper = pixels.dtype, None
        if pixels.layout is not torch.strided or pixels.is_nested:
            raise NotAClip("sparse and nested tensors are not supported. Pass dense clips.")
        if (
            type(pixels) is not torch.Tensor
            and (module := tv_tensors())
            and isinstance(pixels, module.TVTensor)
        ):
            wrapper, pixels = type(pixels), pixels.as_subclass(torch.Tensor)
            if wrapper is module.Image and pixels.ndim == 3:
                wrapper = module.Video  # if it gains frames. If not, it comes out as an Image.
        pixels = pixels.resolve_neg() if pixels.is_neg() else pixels  # asking is quicker
        format = new(ClipFormat, ("tensor", layout, None, wrapper, None))
    else:
        dtype, format = _ARRAY_DTYPES_BY_CODE.get(pixels.dtype.char), ClipFormat("array", layout)
        pixels = np.asarray(pixels)
        if dtype and not (pixels.dtype.isnative and pixels.flags.aligned):
            pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    if dtype is None or dtype not in DTYPES:
        raise NotAClip(
            f"a clip of dtype {pixels.dtype} is not supported. Convert it to one of {DTYPE_NAMES}."
        )
    return pixels, dtype, format


def _permuted(pixels: Pixels, order: tuple[int, ...]) -> Pixels:
    return pixels.permute(order) if isinstance(pixels, torch.Tensor) else pixels.transpose(order)


def _read_dense(value: Pixels, layout: str | None, check_axes: bool) -> ClipBatch:
    pixels, dtype, format = _unwrapped(value, layout)
    spec, order = _spec_and_order(shape := pixels.shape, dtype, format, check_axes, True)
    pixels, ndim = _permuted(pixels, order) if order else pixels, len(shape)
    if ndim == 5:
        return ClipBatch(DenseSource.of_batch(pixels, spec), [format] * shape[0], 5)
    return new(
        ClipBatch,
        ([DenseSource(pixels if ndim == 4 else pixels[None], spec)], [format], ndim, False),
    )


@lru_cache(maxsize=256)
def _spec_and_order(
    shape: tuple[int, ...], dtype: torch.dtype, format: ClipFormat, check_axes: bool, is_alone: bool
) -> tuple[Spec, tuple[int, ...]]:
    """Also the permutation to (B, T, C, H, W), if one is needed. A frame of a list is not alone."""
    ndim, layout = len(shape), format.layout
    if ndim not in (3, 4, 5):
        expected = [axes_of(layout, fitting) for fitting in (3, 4, 5)]
        raise NotAClip(
            f"got shape {tuple(shape)}, of rank {ndim}. Pass an image ({expected[0]}), a "
            f"clip ({expected[1]}) or a batch ({expected[2]}). Grey frames need a channel axis too."
        )
    if check_axes:
        if is_alone and ndim == 3 and format.stated_layout is None and format.kind == "array":
            _check_not_grey_clip(shape)
        _check_channel_axis(shape, layout, format.stated_layout is not None)
    if ndim == 5 and shape[0] == 0:
        raise NotAClip(f"the batch of shape {tuple(shape)} has no clips.")
    order = tuple(map(axes_of(layout, ndim).index, axes_of("TCHW", ndim)))
    sizes = (1, *(shape[axis] for axis in order))[-4:]
    return _checked(spec_of(*sizes, dtype)), () if layout == "TCHW" else order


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


def _read_frames(values: list[Pixels], layout: str | None, check_axes: bool) -> ClipBatch:
    _check_alike(values)
    _, dtype, format = _unwrapped(values[0], layout)
    spec, order = _spec_and_order(values[0].shape, dtype, format, check_axes, False)
    frames = [_unwrapped(value, layout)[0] for value in values]
    frames = [_permuted(frame, order) for frame in frames] if order else frames
    spec = with_length(spec, len(frames))
    if format.wrapper:
        format = format._replace(wrapper=tv_tensors().Video)
    return ClipBatch([FrameSource(frames, spec)], [format], 4)


def _with_levels(image: Image.Image) -> Image.Image:
    """Palette indices and single bits are not levels that can be blended."""
    if image.mode == "1":
        return image.convert("L")
    if image.mode == "PA":
        return image.convert("RGBA")
    return image.convert("RGB") if image.mode == "P" else image


def _read_images(values: list[Image.Image], layout: str | None, ndim: int) -> ClipBatch:
    images = [_with_levels(image) for image in values]
    _check_alike(images)
    first = images[0]
    if first.mode not in _IMAGE_KINDS:
        raise NotAClip(
            f"PIL images in mode {first.mode} are not supported. Convert them to one of "
            f"{', '.join(_IMAGE_KINDS)}."
        )
    channels, dtype = _IMAGE_KINDS[first.mode]
    spec = _checked(spec_of(len(images), channels, first.height, first.width, dtype))
    return ClipBatch([ImageSource(images, spec)], [ClipFormat("pil", layout, first.mode)], ndim)


def axes_of(layout: str, ndim: int) -> str:
    return {3: layout.replace("T", ""), 4: layout, 5: "B" + layout}[ndim]


def layout_hint(shape: Sequence[int], layout: str, channels: Sequence[int]) -> str:
    """A sentence on how `shape` would have one of these channel counts, if it can."""
    used = axes_of(layout, len(shape))
    for other in LAYOUTS:
        axes = axes_of(other, len(shape))
        if axes != used and shape[axes.index("C")] in channels:
            return (
                f" The input's shape {tuple(shape)} was read as {used}. If it is {axes}, "
                f'say so with Compose([...], layout="{other}").'
            )
    return ""


def _check_channel_axis(shape: tuple[int, ...], layout: str, stated: bool) -> None:
    sizes = dict(zip(axes_of(layout, len(shape)), shape, strict=True))
    narrow_sides = [sizes[side] for side in "HW" if sizes[side] in _USUAL_CHANNELS]
    if narrow_sides and sizes["C"] >= (_SUSPECT_STATED_CHANNELS if stated else _SUSPECT_CHANNELS):
        hint = layout_hint(shape, layout, narrow_sides)
        if hint:
            raise InputError(
                f"frames of {sizes['H']}x{sizes['W']} with {sizes['C']} channels look like "
                f"mixed-up axes.{hint}"
            )


def _check_not_grey_clip(shape: Sequence[int]) -> None:
    """For an array of rank 3, which is read as one image."""
    if shape[2] >= _SUSPECT_STATED_CHANNELS and shape[0] not in _USUAL_CHANNELS:
        raise InputError(
            f"an array of shape {tuple(shape)} would be one image of {shape[2]} channels. Grey "
            'frames need a channel axis: clip[..., None]. If it is an image, state layout="THWC".'
        )


def check_time_axis(spec: Spec, format: ClipFormat) -> None:
    """Before frames are picked: CTHW read as TCHW would have its colours picked instead."""
    is_suspect = spec.num_frames in (1, 3) and spec.channels > max(_USUAL_CHANNELS)
    if is_suspect and format.kind == "tensor" and format.stated_layout is None:
        raise InputError(
            f"{spec.num_frames} frames of {spec.channels} channels look like CTHW read as TCHW. "
            'State which it is, with Compose([...], layout="CTHW") or layout="TCHW".'
        )
