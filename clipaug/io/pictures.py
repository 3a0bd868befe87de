"""One encoded picture, through Pillow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from clipaug.io.errors import ReadError, check_frame_size
from clipaug.io.files import Encoded, open_binary
from clipaug.io.forks import imported
from clipaug.plan.stage import Region

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_PLUGINS = ("Jpeg", "Mpo", "Png", "WebP", "Bmp", "Tiff", "Gif", "Ppm")  # Pillow adds the last two
_BYTE_ID_MODES = ("1", "L", "P", "LA", "PA")

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def opened(source: Encoded, name: str) -> Iterator[Image.Image]:
    """The picture with only its header read. Whatever Pillow raises inside names the file."""
    for plugin in _PLUGINS:
        imported(f"PIL.{plugin}ImagePlugin")
    with open_binary(source) as file:
        try:
            image = Image.open(file, formats=_FORMATS)
            check_frame_size(name, image.height, image.width)
            yield image
        except (ReadError, MemoryError):
            raise
        except UnidentifiedImageError:
            raise ReadError(f"{name}: is not a JPEG, PNG, WebP, BMP or TIFF picture.") from None
        except Exception as error:  # each of Pillow's parsers has errors of its own
            raise ReadError(f"{name}: cannot be read as a picture: {error}") from None


def page_count(image: Image.Image) -> int:
    # A camera's MPO file is a JPEG with previews after it.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def turn_of(image: Image.Image) -> Image.Transpose | None:
    """What makes the picture upright. Pillow does that itself for TIFF."""
    if "exif" not in image.info or image.format == "TIFF":
        return None
    return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def turned_size(image: Image.Image, turn: Image.Transpose | None) -> tuple[int, int]:
    """(height, width)"""
    swaps = turn in (_TURNS[5], _TURNS[6], _TURNS[7], _TURNS[8])
    return image.size if swaps else image.size[::-1]


def id_dtype(image: Image.Image, name: str) -> np.dtype[np.integer]:
    if image.mode.startswith("I"):
        return np.dtype(np.int32)
    if image.mode not in _BYTE_ID_MODES:
        raise ReadError(
            f"{name}: is {image.mode}, and a mask must hold one id for each pixel. "
            "Save it as a palette or grey PNG."
        )
    return np.dtype(np.uint8)


def id_region(image: Image.Image, region: Region) -> np.ndarray:
    """(H, W, 1)"""
    top, bottom, left, right = region
    return np.atleast_3d(np.asarray(image))[top:bottom, left:right, :1]


def as_rgb(image: Image.Image, name: str) -> Image.Image:
    """Alpha is dropped."""
    if image.mode.startswith("I;16"):  # Pillow would clip these
        grey = (np.asarray(image).astype(np.uint32) + 128) // 257
        image = Image.fromarray(grey.astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ReadError(f"{name}: holds 32-bit values with no known range. Save 8 or 16 bits.")
    elif image.mode == "P":
        image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def rgb_region(image: Image.Image, region: Region) -> np.ndarray:
    """(H, W, 3), in one copy. Cropping and then exporting would take three."""
    top, bottom, left, right = region
    pixels = np.empty((bottom - top, right - left, 4), np.uint8)  # as Pillow keeps RGB
    target = Image.frombuffer("RGBX", pixels.shape[1::-1], pixels, "raw", "RGBX", 0, 1)
    image.load()
    if image.height < bottom or image.width < right:
        raise ValueError("it is smaller than its header says")
    # Image.paste would write to a copy of a borrowed buffer.
    target.im.paste(image.im, (-left, -top, image.width - left, image.height - top))
    return pixels[..., :3]
