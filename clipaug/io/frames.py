"""A clip whose frames are pictures: one in each file, or the pages of a single file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from clipaug.io import pictures, restore_clip
from clipaug.io.errors import ReadError
from clipaug.io.files import Encoded
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec, dtype_name
from clipaug.plan.stage import Region

_JPEG_FORMATS = ("JPEG", "MPO")


class _Header(NamedTuple):
    spec: Spec
    full_size: tuple[int, int]
    reduction: int


class FramesClip(LazyClip):
    def __init__(
        self,
        sources: Sequence[Encoded],
        *,
        name: str,
        mask: bool = False,
        fps: float | None = None,
        upright: bool = True,
        reduce_to: int | None = None,
    ) -> None:
        self.name, self.is_mask = name, mask
        self._sources, self._fps, self._upright, self._reduce_to = sources, fps, upright, reduce_to
        self._known: _Header | None = None

    @property
    def spec(self) -> Spec:
        return self._header.spec

    @property
    def fps(self) -> float | None:
        return self._fps

    @property
    def _header(self) -> _Header:
        """The first frame speaks for all. The others are checked as they are read."""
        if self._known is None:
            name = self._name_of(0)
            with pictures.opened(self._sources[0], name) as image:
                length = len(self._sources) if self._sources[1:2] else pictures.page_count(image)
                full_size = pictures.turned_size(image, self._turn_of(image))
                reduction = self._reduction_of(image)
                dtype = pictures.id_dtype(image, name).name if self.is_mask else "uint8"
            height, width = (-(-side // reduction) for side in full_size)
            spec = Spec(length, 1 if self.is_mask else 3, height, width, getattr(torch, dtype))
            self._known = _Header(spec, full_size, reduction)
        return self._known

    def _name_of(self, index: int) -> str:
        source = self._sources[index]
        return source if isinstance(source, str) else f"frame {index} of {self.name}"

    def _turn_of(self, image: Image.Image) -> Image.Transpose | None:
        return pictures.turn_of(image) if self._upright else None

    def _reduction_of(self, image: Image.Image) -> int:
        if self._reduce_to is None or image.format not in _JPEG_FORMATS:
            return 1
        return next((by for by in (8, 4, 2) if min(image.size) // by >= self._reduce_to), 1)

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        decoded = []
        if len(self._sources) == 1:
            with pictures.opened(self._sources[0], self._name_of(0)) as image:
                for index in frames:
                    image.seek(index)
                    decoded.append(self._pixels(image, self._name_of(0), region))
            return decoded
        for index in frames:
            with pictures.opened(self._sources[index], name := self._name_of(index)) as image:
                decoded.append(self._pixels(image, name, region))
        return decoded

    def _pixels(self, image: Image.Image, name: str, region: Region) -> np.ndarray:
        _, full_size, reduction = self._header
        turn = self._turn_of(image)
        if (size := pictures.turned_size(image, turn)) != full_size:
            raise ReadError(
                f"{name}: is {size[0]}x{size[1]}, but {os.path.basename(self._name_of(0))} is "
                f"{full_size[0]}x{full_size[1]}. The frames of a clip must have one size."
            )
        if reduction > 1 and image.format in _JPEG_FORMATS:
            image.draft(None, (image.width // reduction, image.height // reduction))
        elif reduction > 1:
            image = pictures.as_rgb(image, name).reduce(reduction)
        if turn is not None:
            image = image.transpose(turn)
        if self.is_mask:
            return self._ids(image, name, region).transpose(2, 0, 1)
        return pictures.rgb_region(pictures.as_rgb(image, name), region).transpose(2, 0, 1)

    def _ids(self, image: Image.Image, name: str, region: Region) -> np.ndarray:
        if pictures.id_dtype(image, name).itemsize > self.spec.dtype.itemsize:
            raise ReadError(
                f"{name}: has ids wider than the 8 bits of the first mask. Save all at one depth."
            )
        return pictures.id_region(image, region).astype(dtype_name(self.spec.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        stored = {"sources": self._sources, "name": self.name, "mask": self.is_mask}
        options = {"fps": self._fps, "upright": self._upright, "reduce_to": self._reduce_to}
        return restore_clip, ("frames", stored | options)
