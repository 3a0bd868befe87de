"""Clips whose frames are pictures: one in each file of a folder, or the pages of a single file."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError, features

from clipaug.compat import copy_rgb
from clipaug.io import restore_clip
from clipaug.io.files import (
    Encoded,
    ReadError,
    Stamp,
    bytes_at,
    changed_error,
    check_frame_size,
    check_memory,
    is_system_error,
    name_of,
    open_binary,
)
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec, dtype_name
from clipaug.plan.stage import Region
from clipaug.process import imported

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_JPEG_FORMATS = ("JPEG", "MPO")
_PLUGINS = ("Jpeg", "Mpo", "Png", "WebP", "Bmp", "Tiff", "Gif", "Ppm")  # Pillow loads the last two
_BYTE_ID_MODES = ("1", "L", "P", "LA", "PA")

# Asking a network disk about every file of a long folder would cost more than reading a clip.
_MOST_STAMPS = 32

_EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class _Stamps:
    """Notices frames that change: the first and the last few by their stamps, others by time."""

    def __init__(self, sources: Sequence[Encoded]) -> None:
        self._sources = sources
        watched = {0, *range(len(sources))[-_MOST_STAMPS:]}
        self._stamps = {index: stamp for index in watched if (stamp := self._now(index))}
        # A file server's clock may be ahead of ours.
        self._opened = max([time.time_ns(), *(stamp.modified for stamp in self._stamps.values())])

    def _now(self, index: int) -> Stamp | None:
        source = self._sources[index]
        return Stamp.of(source) if isinstance(source, str) else None

    def check(self, indices: Iterable[int]) -> None:
        # Another video's frames in the same folder show in the first frame, whatever their times.
        for index in {0, *indices}:
            if (stamp := self._now(index)) is None:
                continue
            if index in self._stamps:
                has_changed = self._stamps[index].differs(stamp)
            else:
                has_changed = self._opened < stamp.modified <= time.time_ns()
            if has_changed:
                raise changed_error(name_of(self._sources[index]))


class _Header(NamedTuple):
    spec: Spec
    full_size: tuple[int, int]
    reduction: int
    stamps: _Stamps


class FramesClip(LazyClip):
    """Pictures as frames: one for each of `sources`, or the pages of a single source."""

    def __init__(
        self,
        sources: Sequence[Encoded],
        *,
        name: str,
        mask: bool = False,
        fps: float | None = None,
        upright: bool = True,
        reduce_to: int | None = None,
        deep: bool = False,
        alpha: bool = False,
    ) -> None:
        self.name, self.is_mask = name, mask
        self._sources, self._fps, self._upright, self._reduce_to = sources, fps, upright, reduce_to
        self._deep, self._alpha = deep, alpha
        self._known: _Header | None = None

    @property
    def spec(self) -> Spec:
        return self._header.spec

    @property
    def fps(self) -> float | None:
        return self._fps

    @property
    def _header(self) -> _Header:
        """Read from the first frame only. The other frames are checked against it when read."""
        if self._known is None:
            name, stamps = self._name_of(0), _Stamps(self._sources)
            with _open_picture(self._sources[0], name) as image:
                length = len(self._sources) if self._sources[1:2] else _page_count(image)
                full_size = _upright_size(image, self._transpose_of(image))
                reduction = self._reduction_of(image)
                channels, dtype = self._format_of(image, name)
            height, width = (-(-side // reduction) for side in full_size)
            spec = Spec(length, channels, height, width, getattr(torch, dtype))
            self._known = _Header(spec, full_size, reduction, stamps)
        return self._known

    def _format_of(self, image: Image.Image, name: str) -> tuple[int, str]:
        """The number of channels and the dtype that a picture gives."""
        if self.is_mask:
            return 1, _id_dtype(image, name).name
        is_grey = self._deep and (image.mode == "L" or image.mode.startswith("I;16"))
        if self._deep and (self._alpha or not is_grey) and ";16" in str(getattr(image, "tile", "")):
            raise ReadError(
                f"{name}: Pillow keeps only 8 of its 16 bits of colour. For dtype=torch.uint16, "
                "convert the frames to a lossless video, as with ffmpeg -c:v ffv1, or to .npy."
            )
        return 4 if self._alpha else 1 if is_grey else 3, "uint16" if self._deep else "uint8"

    def _name_of(self, index: int) -> str:
        source = self._sources[index]
        return f"frame {index} of {self.name}" if isinstance(source, bytes) else name_of(source)

    def _transpose_of(self, image: Image.Image) -> Image.Transpose | None:
        return _exif_transpose(image) if self._upright else None

    def _reduction_of(self, image: Image.Image) -> int:
        if self._reduce_to is None or image.format not in _JPEG_FORMATS:
            return 1
        return next(
            (factor for factor in (8, 4, 2) if min(image.size) // factor >= self._reduce_to), 1
        )

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray]:
        self._header.stamps.check(frames if self._sources[1:2] else ())
        decoded = []
        if len(self._sources) == 1:
            with _open_picture(self._sources[0], self._name_of(0)) as image:
                for index in frames:
                    image.seek(index)
                    decoded.append(self._pixels(image, self._name_of(0), region))
            return decoded
        for index in frames:
            with _open_picture(self._sources[index], name := self._name_of(index)) as image:
                decoded.append(self._pixels(image, name, region))
        return decoded

    def _pixels(self, image: Image.Image, name: str, region: Region) -> np.ndarray:
        _, full_size, reduction, _ = self._header
        transpose = self._transpose_of(image)
        if (size := _upright_size(image, transpose)) != full_size:
            raise ReadError(
                f"{name}: is {size[0]}x{size[1]}, but {os.path.basename(self._name_of(0))} is "
                f"{full_size[0]}x{full_size[1]}. The frames of a clip must have one size."
            )
        if self._deep and self._format_of(image, name)[0] != self.spec.channels:
            raise ReadError(f"{name}: of it and the first frame, only one is grey. Save all alike.")
        if reduction > 1 and image.format in _JPEG_FORMATS:
            image.draft(None, (image.width // reduction, image.height // reduction))
        elif reduction > 1:
            image = _as_rgb(image, name).reduce(reduction)
        if transpose is not None:
            image = image.transpose(transpose)
        if self.is_mask:
            return self._ids(image, name, region).transpose(2, 0, 1)
        if self.spec.channels == 1:
            return _id_region(image, region).astype(np.uint16).transpose(2, 0, 1)
        if self._alpha:
            top, bottom, left, right = region
            has_alpha = image.has_transparency_data and not image.mode.startswith("I")
            colours = (image if has_alpha else _as_rgb(image, name)).convert("RGBA")
            pixels = np.array(colours.crop((left, top, right, bottom)))
        else:
            pixels = _rgb_region(_as_rgb(image, name), region)
        return (pixels.astype(np.uint16) * 257 if self._deep else pixels).transpose(2, 0, 1)

    def _ids(self, image: Image.Image, name: str, region: Region) -> np.ndarray:
        if _id_dtype(image, name).itemsize > self.spec.dtype.itemsize:
            raise ReadError(
                f"{name}: has ids wider than the 8 bits of the first mask. Save all at one depth."
            )
        return _id_region(image, region).astype(dtype_name(self.spec.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        stored = {"sources": self._sources, "name": self.name, "mask": self.is_mask}
        options = {"fps": self._fps, "upright": self._upright, "reduce_to": self._reduce_to}
        pixels = {"deep": self._deep, "alpha": self._alpha}
        return restore_clip, ("frames", stored | options | pixels)


@contextmanager
def _open_picture(source: Encoded, name: str) -> Iterator[Image.Image]:
    """Opens a picture and reads only its header. Its faults in the block become `ReadError`."""
    for plugin in _PLUGINS:
        imported(f"PIL.{plugin}ImagePlugin")
    with open_binary(source) as file:
        try:
            image = Image.open(file, formats=_FORMATS)
            check_frame_size(name, image.height, image.width)
            yield image
        except ReadError:
            raise
        except UnidentifiedImageError:
            if bytes_at(file, 8, 4) == b"WEBP" and not features.check("webp"):
                raise ImportError(
                    f"{name}: this Pillow lacks WebP. Install it from PyPI."
                ) from None
            raise ReadError(f"{name}: is not a JPEG, PNG, WebP, BMP or TIFF picture.") from None
        except Exception as error:  # each of Pillow's parsers has errors of its own
            if is_system_error(error):
                raise
            check_memory(name)
            raise ReadError(f"{name}: cannot be read as a picture: {error}") from None


def _page_count(image: Image.Image) -> int:
    # A camera's MPO file is a JPEG with previews after it.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _exif_transpose(image: Image.Image) -> Image.Transpose | None:
    """The transpose that makes the picture upright, if any. Pillow applies it itself for TIFF."""
    if "exif" not in image.info or image.format == "TIFF":
        return None
    return _EXIF_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def _upright_size(image: Image.Image, transpose: Image.Transpose | None) -> tuple[int, int]:
    """(height, width) after `transpose`."""
    swaps = transpose in (
        _EXIF_TRANSPOSES[5],
        _EXIF_TRANSPOSES[6],
        _EXIF_TRANSPOSES[7],
        _EXIF_TRANSPOSES[8],
    )
    return image.size if swaps else image.size[::-1]


def _id_dtype(image: Image.Image, name: str) -> np.dtype[np.integer]:
    if image.mode.startswith("I"):
        return np.dtype(np.int32)
    if image.mode not in _BYTE_ID_MODES:
        raise ReadError(
            f"{name}: is {image.mode}, and a mask must hold one id for each pixel. "
            "Save it as a palette or grey PNG."
        )
    return np.dtype(np.uint8)


def _id_region(image: Image.Image, region: Region) -> np.ndarray:
    """A region of a mask or a grey picture, as (H, W, 1)."""
    top, bottom, left, right = region
    return np.atleast_3d(np.asarray(image))[top:bottom, left:right, :1]


def _as_rgb(image: Image.Image, name: str) -> Image.Image:
    """Converts to 8-bit RGB, and drops any alpha."""
    if image.mode.startswith("I;16"):  # Pillow would clip these
        grey = (np.asarray(image).astype(np.uint32) + 128) // 257
        image = Image.fromarray(grey.astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ReadError(f"{name}: holds 32-bit values with no known range. Save 8 or 16 bits.")
    elif image.mode == "P":
        image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def _rgb_region(image: Image.Image, region: Region) -> np.ndarray:
    """A region as (H, W, 3), in one copy. Cropping and then exporting would take three."""
    top, bottom, left, right = region
    pixels = np.empty((bottom - top, right - left, 4), np.uint8)  # as Pillow keeps RGB
    image.load()
    if image.height < bottom or image.width < right:
        raise ValueError("it is smaller than its header says")
    copy_rgb(image, left, top, pixels)
    return pixels[..., :3]
