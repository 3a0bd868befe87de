"""Clips whose frames are pictures: one in each file of a folder, or the pages of a single file."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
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
    open_binary,
    unreadable_error,
)
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec, dtype_name
from clipaug.plan.stage import Region
from clipaug.process import imported

_FRAME_SUFFIXES = (".jpg", ".jpeg", ".png", ".apng", ".webp", ".bmp", ".tif", ".tiff")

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

_NUMBER = re.compile(r"([0-9]+)")
_DECIMAL = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_ENDS_IN_DECIMAL = re.compile(r"(?<![0-9])([0-9]+)\.([0-9]+)[^0-9]*$")
# Such as cam1_0001, where the first number may name a series. 12.033 is one number, a time.
_TWO_NUMBERS = re.compile(r"[^0-9]*[0-9]+(?!\.[0-9])[^0-9]+[0-9]+[^0-9]*")


class _Stamps:
    """Notices frames that change: the first and the last few by their stamps, others by time."""

    def __init__(self, sources: Sequence[Encoded]) -> None:
        self._sources = sources
        watched = {0, *range(len(sources))[-_MOST_STAMPS:]}
        self._stamps = {index: stamp for index in watched if (stamp := Stamp.of(sources[index]))}
        # A file server's clock may be ahead of ours.
        self._opened = max([time.time_ns(), *(stamp.modified for stamp in self._stamps.values())])

    def check(self, indices: Iterable[int]) -> None:
        # Another video's frames in the same folder show in the first frame, whatever their times.
        for index in {0, *indices}:
            if (stamp := Stamp.of(source := self._sources[index])) is None:
                continue
            if index in self._stamps:
                has_changed = self._stamps[index].differs(stamp)
            else:
                has_changed = self._opened < stamp.modified <= time.time_ns()
            if has_changed:
                raise changed_error(str(source))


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
        """Read from the first frame only. The other frames are checked against it when read."""
        if self._known is None:
            name, stamps = self._name_of(0), _Stamps(self._sources)
            with _open_picture(self._sources[0], name) as image:
                length = len(self._sources) if self._sources[1:2] else _page_count(image)
                full_size = _upright_size(image, self._transpose_of(image))
                reduction = self._reduction_of(image)
                dtype = _id_dtype(image, name).name if self.is_mask else "uint8"
            height, width = (-(-side // reduction) for side in full_size)
            spec = Spec(length, 1 if self.is_mask else 3, height, width, getattr(torch, dtype))
            self._known = _Header(spec, full_size, reduction, stamps)
        return self._known

    def _name_of(self, index: int) -> str:
        source = self._sources[index]
        return source if isinstance(source, str) else f"frame {index} of {self.name}"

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
        if reduction > 1 and image.format in _JPEG_FORMATS:
            image.draft(None, (image.width // reduction, image.height // reduction))
        elif reduction > 1:
            image = _as_rgb(image, name).reduce(reduction)
        if transpose is not None:
            image = image.transpose(transpose)
        if self.is_mask:
            return self._ids(image, name, region).transpose(2, 0, 1)
        return _rgb_region(_as_rgb(image, name), region).transpose(2, 0, 1)

    def _ids(self, image: Image.Image, name: str, region: Region) -> np.ndarray:
        if _id_dtype(image, name).itemsize > self.spec.dtype.itemsize:
            raise ReadError(
                f"{name}: has ids wider than the 8 bits of the first mask. Save all at one depth."
            )
        return _id_region(image, region).astype(dtype_name(self.spec.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        stored = {"sources": self._sources, "name": self.name, "mask": self.is_mask}
        options = {"fps": self._fps, "upright": self._upright, "reduce_to": self._reduce_to}
        return restore_clip, ("frames", stored | options)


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
    """A region of a mask, as (H, W, 1)."""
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


def is_frame_name(name: str) -> bool:
    return name.lower().endswith(_FRAME_SUFFIXES)


def frames_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            names = [
                entry.name
                for entry in entries
                if is_frame_name(entry.name) and entry.name[0] != "." and not entry.is_dir()
            ]
    except OSError as error:
        raise unreadable_error(folder, error) from None
    if not names:
        raise ReadError(
            f"{folder}: holds no frames. Name a video, or a folder of JPEG, PNG, WebP, BMP or "
            "TIFF files."
        )
    # A picture with no number among numbered ones is a cover or a thumbnail.
    numbered = _in_numeric_order(name for name in names if _NUMBER.search(name))
    if len(numbered) > 1:
        _check_one_series(folder, numbered)
    prefix = os.path.join(folder, "")
    return [prefix + name for name in (numbered if numbered else _in_numeric_order(names))]


def frames_matching(pattern: str) -> list[str]:
    folder, name = os.path.split(pattern)
    if os.path.isdir(folder):  # then any brackets in it are only part of its name
        pattern = os.path.join(glob.escape(folder), name)
    matches = glob.glob(pattern)
    if not matches:  # glob hides every error, such as a lack of descriptors
        try:
            os.scandir(re.split(r"[^/\\]*[*?[]", folder)[0]).close()
        except OSError as error:
            if is_system_error(error):
                raise
    return _in_numeric_order(filter(is_frame_name, matches))


def _in_numeric_order(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    number, value = (_DECIMAL, Decimal) if _are_times(ordered) else (_NUMBER, int)

    def key(name: str) -> list[object]:
        parts: list[object] = list(number.split(name))
        parts[1::2] = map(value, number.findall(name))
        return parts

    return sorted(ordered, key=key)


def _are_times(names: list[str]) -> bool:
    """Whether names end in decimals, so that 0.25 sorts before 0.5.

    The alternative is a dotted count, where take1.9 sorts before take1.10.
    """
    wholes, fractions = set(), set()
    for name in names:
        if not (match := _ENDS_IN_DECIMAL.search(name)):
            return False
        wholes.add(int(match[1]))
        fractions.add(match[2])
    if len(wholes) == 1 and wholes != {0}:  # a constant whole part belongs to the name
        return False
    # A decimal in its shortest form has no trailing zero, except in .0 itself.
    return not any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions)


def _check_one_series(folder: str, names: list[str]) -> None:
    series = _split_series(names)
    if len(series) > 1:
        first = series[0]
        example = os.path.join(folder, _glob_for(first, names))
        listed = ", ".join(group[0] for group in series[:4])
        raise ReadError(
            f"{folder}: holds {len(series)} series of frames, which start with {listed}. Pick one "
            f"with a glob, as in open({example!r}), or pass a list of files."
        )


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _grouped(names: list[str], key: Callable[[str], str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return list(groups.values())


def _split_series(names: list[str]) -> list[list[str]]:
    """Groups names into numbered series, such as left_001.jpg... and right_001.jpg..."""
    # Suffixes tell series apart only where numbers repeat, as with frames beside their masks.
    repeats = len(set(map(_stem, names))) < len(names)
    series = _grouped(names, lambda name: _NUMBER.sub("0", name if repeats else _stem(name)))
    if len(series) > 1 or not _TWO_NUMBERS.fullmatch(_stem(names[0])):
        return series
    by_first = _grouped(names, lambda name: _NUMBER.findall(name)[0])
    numbering_restarts = len({_NUMBER.findall(group[0])[1] for group in by_first}) == 1
    return by_first if numbering_restarts and len(by_first) < len(names) else series


def _glob_for(series: list[str], names: list[str]) -> str:
    """The simplest glob that picks just `series` out of `names`."""
    *_, number = _NUMBER.finditer(_stem(series[0]))
    before, after = map(glob.escape, (series[0][: number.start()], series[0][number.end() :]))
    globs = [before + digits + after for digits in ("*", "[0-9]*", "*[0-9]", "?" * len(number[0]))]
    return next(
        (pattern for pattern in globs if fnmatch.filter(names, pattern) == series), globs[0]
    )
