"""A clip's pixels, wherever the caller keeps them. Nothing is copied until it is read."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from PIL import Image
from torch.autograd.forward_ad import unpack_dual

from clipaug.compat import copy_rgb
from clipaug.io.lazy import LazyClip
from clipaug.plan.axis import new
from clipaug.plan.spec import ClipFormat, Spec
from clipaug.plan.stage import Region

CPU = torch.device("cpu")

Pixels = torch.Tensor | np.ndarray
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


class Memory(NamedTuple):
    """Where frames lie. Strides are (frame, channel, y, x), in elements."""

    address: int
    strides: tuple[int, ...]
    height: int
    width: int
    # Each frame's distance from `address` in bytes, for frames that have no common stride.
    offsets: list[int] | None
    owners: Sequence[Pixels]


def _address_and_strides(pixels: Pixels) -> tuple[int, tuple[int, ...]]:
    if isinstance(pixels, torch.Tensor):
        return pixels.data_ptr(), pixels.stride()
    return pixels.ctypes.data, tuple([stride // pixels.itemsize for stride in pixels.strides])


def _cropped_tensor(pixels: Pixels, region: Region) -> torch.Tensor:
    part = pixels[..., region.top : region.bottom, region.left : region.right]
    if isinstance(part, torch.Tensor):
        return part
    if not part.flags.writeable or min(part.strides) < 0:
        part = part.copy(order="K")  # torch can wrap neither
    return torch.from_numpy(part)


class Source:
    """One clip's pixels."""

    spec: Spec
    device = CPU
    requires_grad = False
    # False for fake, meta and other tensors that only torch can read.
    has_memory = True

    @property
    def strides(self) -> Hashable | None:
        """If it is one tensor, something that is equal for those whose strides are."""
        return None

    @abstractmethod
    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        """(T, C, H, W) in any strides. It may be a view of the caller's data."""

    @abstractmethod
    def memory(self, frames: Sequence[int]) -> Memory:
        """Where these frames lie, for kernels that read them by address."""

    def _describe(self, tensor: torch.Tensor) -> None:
        self.device, self.requires_grad = tensor.device, tensor.requires_grad
        self.has_memory = type(tensor) in _PLAIN_TENSORS and not tensor.is_meta
        if self.has_memory and self.spec.dtype.is_floating_point:
            # Only torch's ops pass on a gradient in forward mode.
            self.has_memory = unpack_dual(tensor).tangent is None


class ClipBatch(NamedTuple):
    """Clips that are augmented together. One clip or image is a batch of one."""

    sources: list[Source]
    formats: list[ClipFormat]
    ndim: int  # as the caller has it: 3 for an image, 4 for a clip, 5 for a batch
    of_images: bool = False  # whether it is a batch with no time axis

    @property
    def clip_ndim(self) -> int:
        """3 if each of its members is an image, and else 4."""
        return 3 if self.of_images else min(self.ndim, 4)


class Placeholder(Source):
    """Stands for pixels that a step will make from `origin`, while a schedule is compiled."""

    def __init__(self, spec: Spec, origin: Source, is_dense: bool) -> None:
        self.spec, self.device, self._is_dense = spec, origin.device, is_dense
        self.requires_grad = origin.requires_grad and spec.dtype.is_floating_point
        self.has_memory = origin.has_memory

    @property
    def strides(self) -> Hashable | None:
        return "contiguous" if self._is_dense else None

    def tensor(self, frames: Sequence[int], region: Region) -> NoReturn:
        raise NotImplementedError("A placeholder has no pixels.")

    def memory(self, frames: Sequence[int]) -> NoReturn:
        raise NotImplementedError("A placeholder has no pixels.")


class DenseSource(Source):
    """One tensor or array, viewed as (T, C, H, W)."""

    _start: tuple[int, tuple[int, ...]] | None = None  # its address and strides, if they are known

    def __init__(self, pixels: Pixels, spec: Spec) -> None:
        self._pixels, self.spec = pixels, spec
        if isinstance(pixels, torch.Tensor):
            self._describe(pixels)

    @staticmethod
    def of_batch(batch: Pixels, spec: Spec) -> list[Source]:
        """A source for each clip of (B, T, C, H, W)."""
        whole = DenseSource(batch, spec)
        if whole.requires_grad or not whole.has_memory:  # unbinding has one backward step for all
            return [DenseSource(clip, spec) for clip in batch]
        address, (step, *rest) = _address_and_strides(batch)
        step, strides = step * spec.dtype.itemsize, tuple(rest)
        return [_BatchMember(whole, at, (address + at * step, strides)) for at in range(len(batch))]

    @property
    def pixels(self) -> Pixels:
        return self._pixels

    @property
    def strides(self) -> Hashable | None:
        return self._pixels.stride()[-4:] if isinstance(self._pixels, torch.Tensor) else None

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        pixels = self.pixels
        if isinstance(frames, range):
            return _cropped_tensor(pixels[frames.start : frames.stop], region)
        return torch.stack([_cropped_tensor(pixels[index], region) for index in frames])

    def memory(self, frames: Sequence[int]) -> Memory:
        address, strides = self._start or _address_and_strides(self._pixels)
        spec, offsets = self.spec, None
        if type(frames) is not range:
            frame_bytes = strides[0] * spec.dtype.itemsize
            offsets, strides = [index * frame_bytes for index in frames], (0, *strides[1:])
        elif frames.start:
            address += frames.start * strides[0] * spec.dtype.itemsize
        return new(Memory, (address, strides, spec.height, spec.width, offsets, (self._pixels,)))


class _BatchMember(DenseSource):
    """A clip of a batch. Kernels need only its address, and slicing it out takes longer."""

    def __init__(self, whole: DenseSource, index: int, start: tuple[int, tuple[int, ...]]) -> None:
        self._pixels, self.spec, self.device = whole._pixels, whole.spec, whole.device
        self._index, self._start = index, start

    @property
    def pixels(self) -> Pixels:
        clip: Pixels = self._pixels[self._index]
        return clip


class FrameSource(Source):
    """A tensor or array for each frame, viewed as (C, H, W)."""

    def __init__(self, frames: Sequence[Pixels], spec: Spec) -> None:
        self.frames, self.spec = frames, spec
        if isinstance(frames[0], torch.Tensor):
            self._describe(frames[0])
            self.requires_grad = any(getattr(frame, "requires_grad", False) for frame in frames)

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        parts = [_cropped_tensor(self.frames[index], region) for index in frames]
        return parts[0][None] if len(parts) == 1 else torch.stack(parts)

    def memory(self, frames: Sequence[int]) -> Memory:
        owners = [self.frames[index] for index in frames]
        addresses, strides = zip(*map(_address_and_strides, owners), strict=True)
        if len(set(strides)) > 1:
            whole = Region.whole(self.spec)
            return DenseSource(self.tensor(frames, whole), self.spec).memory(range(len(frames)))
        offsets = [address - addresses[0] for address in addresses]
        return Memory(addresses[0], (0, *strides[0]), *self.spec.size, offsets, owners)


def image_to_array(image: Image.Image) -> np.ndarray[Any, Any]:
    """A read-only (C, H, W) view of a packed copy."""
    return np.asarray(image).reshape(image.height, image.width, -1).transpose(2, 0, 1)


class ImageSource(Source):
    """PIL images of one mode and size."""

    def __init__(self, images: Sequence[Image.Image], spec: Spec) -> None:
        self.images, self.spec = images, spec

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        if self.images[0].mode == "RGB":
            top, bottom, left, right = region
            pixels = np.empty((len(frames), bottom - top, right - left, 4), np.uint8)
            for index, target in zip(frames, pixels, strict=True):
                copy_rgb(self.images[index], left, top, target)
            return torch.from_numpy(pixels).permute(0, 3, 1, 2)[:, :3]
        box = region.left, region.top, region.right, region.bottom
        packed = [
            image_to_array(self.images[index].crop(box)).transpose(1, 2, 0) for index in frames
        ]
        return torch.from_numpy(np.stack(packed)).permute(0, 3, 1, 2)

    def memory(self, frames: Sequence[int]) -> Memory:
        arrays = [image_to_array(self.images[index]) for index in frames]
        return FrameSource(arrays, self.spec).memory(range(len(arrays)))


class LazySource(Source):
    """A clip that is still encoded. A schedule decodes it before any backend reads it."""

    def __init__(self, clip: LazyClip) -> None:
        self.clip, self.spec, self.device = clip, clip.spec, clip.device
        self._held: dict[int, Pixels] = {}

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def hold(self, frames: Iterable[int]) -> None:
        """Decode whole frames now and keep them, for a preview that will draw many times."""
        distinct = sorted(set(frames))
        self._held = dict(
            zip(distinct, self.decode(distinct, Region.whole(self.spec)), strict=True)
        )

    def decode(self, frames: Sequence[int], region: Region) -> Sequence[Pixels]:
        """A (C, H, W) region of each of the ascending `frames`."""
        if self._held.keys() >= set(frames):
            top, bottom, left, right = region
            return [self._held[frame][:, top:bottom, left:right] for frame in frames]
        return self.clip._decode(frames, region)

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        whole = Region(0, region.bottom - region.top, 0, region.right - region.left)
        return torch.stack([_cropped_tensor(frame, whole) for frame in self.decode(frames, region)])

    def memory(self, frames: Sequence[int]) -> NoReturn:
        raise NotImplementedError("A lazy clip has no memory until it is decoded.")
