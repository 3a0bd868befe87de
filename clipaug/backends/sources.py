"""A clip's pixels, wherever the caller keeps them. Nothing is copied until it is read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from clipaug.plan.axis import new
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region

CPU = torch.device("cpu")

Pixels = torch.Tensor | np.ndarray


class Memory(NamedTuple):
    """Where frames lie. Strides are (frame, channel, y, x), in elements."""

    address: int
    strides: tuple[int, ...]
    height: int
    width: int
    # Each frame's distance from `address` in bytes, for frames that have no common stride.
    offsets: list[int] | None
    owners: Sequence[Pixels]


def address_of(pixels: Pixels) -> int:
    return pixels.data_ptr() if isinstance(pixels, torch.Tensor) else pixels.ctypes.data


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


class Source(ABC):
    spec: Spec
    device = CPU

    @abstractmethod
    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        """(T, C, H, W) in any strides. It may be a view of the caller's data."""

    @abstractmethod
    def memory(self, frames: Sequence[int]) -> Memory: ...

    def tensors(self) -> Sequence[torch.Tensor]:
        """The caller's tensors that hold this clip, if any do."""
        return ()


class DenseSource(Source):
    """One tensor or array, viewed as (T, C, H, W)."""

    def __init__(self, pixels: Pixels, spec: Spec) -> None:
        self.pixels, self.spec = pixels, spec
        if isinstance(pixels, torch.Tensor):
            self.device = pixels.device

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        if isinstance(frames, range):
            return _cropped_tensor(self.pixels[frames.start : frames.stop], region)
        return torch.stack([_cropped_tensor(self.pixels[index], region) for index in frames])

    def memory(self, frames: Sequence[int]) -> Memory:
        address, strides = _address_and_strides(self.pixels)
        spec, offsets = self.spec, None
        frame_bytes = strides[0] * spec.dtype.itemsize
        if type(frames) is range:
            address += frames.start * frame_bytes
        else:
            offsets, strides = [index * frame_bytes for index in frames], (0, *strides[1:])
        return new(Memory, (address, strides, spec.height, spec.width, offsets, (self.pixels,)))

    def tensors(self) -> Sequence[torch.Tensor]:
        return (self.pixels,) if isinstance(self.pixels, torch.Tensor) else ()


class FrameSource(Source):
    """A tensor or array for each frame, viewed as (C, H, W)."""

    def __init__(self, frames: Sequence[Pixels], spec: Spec) -> None:
        self.frames, self.spec = frames, spec
        if isinstance(frames[0], torch.Tensor):
            self.device = frames[0].device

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

    def tensors(self) -> Sequence[torch.Tensor]:
        return [frame for frame in self.frames if isinstance(frame, torch.Tensor)]


def image_to_array(image: Image.Image) -> np.ndarray[Any, Any]:
    """A read-only (C, H, W) view of a packed copy."""
    return np.asarray(image).reshape(image.height, image.width, -1).transpose(2, 0, 1)


class ImageSource(Source):
    """PIL images of one mode and size."""

    def __init__(self, images: Sequence[Image.Image], spec: Spec) -> None:
        self.images, self.spec = images, spec

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        if self.images[0].mode == "RGB":
            return self._pasted(frames, region)
        box = region.left, region.top, region.right, region.bottom
        packed = [
            image_to_array(self.images[index].crop(box)).transpose(1, 2, 0) for index in frames
        ]
        return torch.from_numpy(np.stack(packed)).permute(0, 3, 1, 2)

    def _pasted(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        """With Pillow's spare fourth byte, which takes one copy where `np.asarray` takes four."""
        (top, bottom, left, right), (height, width) = region, self.spec.size
        pixels = np.empty((len(frames), bottom - top, right - left, 4), np.uint8)
        for index, own in zip(frames, pixels, strict=True):
            canvas = Image.frombuffer(
                "RGBX", (right - left, bottom - top), own, "raw", "RGBX", 0, 1
            )
            self.images[index].load()
            # `Image.paste` would first copy a canvas that borrows its memory.
            canvas.im.paste(self.images[index].im, (-left, -top, width - left, height - top))
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)[:, :3]

    def memory(self, frames: Sequence[int]) -> Memory:
        arrays = [image_to_array(self.images[index]) for index in frames]
        return FrameSource(arrays, self.spec).memory(range(len(arrays)))
