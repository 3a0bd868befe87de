"""`clipaug.open`, which identifies a source and returns the right kind of lazy clip."""

from __future__ import annotations

import io
import math
import numbers
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from clipaug.io.arrays import ArrayClip
from clipaug.io.files import JPEG_START, Encoded, MissingFile, ReadError, Stamp, name_of
from clipaug.io.frames import FramesClip, frames_in, frames_matching, is_frame_name
from clipaug.io.lazy import LazyClip, TorchcodecClip, is_decoder
from clipaug.plan.text import counted
from clipaug.process import imported

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_FFMPEG_NUMBER = re.compile(r"%[0-9]*d")
_PICTURE_MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|BM|II\*\0|MM\0\*", re.DOTALL)
# The end of one JPEG and the start of the next, and the metadata of a photo that carries others.
_JPEG_JOINT = b"\xff\xd9" + JPEG_START
_PHOTO_METADATA = re.compile(rb"Exif\0|MPF\0|ns\.adobe\.com|Photoshop")


def open(
    source: Any,
    *,
    mask: bool = False,
    fps: float | None = None,
    stream: int | None = None,
    upright: bool = True,
    reduce_to: int | None = None,
    threads: int = 1,
) -> LazyClip:
    """A clip that is decoded only as far as it is read.

    Args:
        source: A video or GIF (a path, bytes or a binary file object), a folder or glob of frames,
            a list of frames (paths or encoded bytes), a .npy file, or a torchcodec VideoDecoder.
            Bytes may be in any buffer, or in a one-dimensional uint8 array or tensor.
        mask: Read frames or a .npy file as ids, not as colours.
        fps: The rate of frames or of a .npy file, which gives them timestamps.
        stream: The index of a video's stream in its file. By default, FFmpeg's best that is
            not a thumbnail.
        upright: Apply a video's rotation tag or a picture's EXIF orientation.
        reduce_to: Decode JPEG frames at 1/2, 1/4 or 1/8 scale, where that leaves their shorter
            side at least this long. Other sources keep their size.
        threads: How many threads decode a video.

    Raises:
        ReadError: The source is missing, empty, damaged, too large or of no supported kind.
            Other failures, such as a lack of memory or descriptors, are raised as themselves.
    """
    _check_numbers(fps, stream=(stream, 0), reduce_to=(reduce_to, 1), threads=(threads, 1))
    if mask and reduce_to is not None:
        raise ValueError("open: masks are not reduced, so reduce_to cannot go with mask=True.")
    fps = None if fps is None else float(fps)
    if isinstance(source, LazyClip) or is_decoder(source):
        mask = mask and not getattr(source, "is_mask", False)
        _refuse_options(
            "an open clip or decoder", mask=mask, fps=fps, stream=stream, upright=not upright
        )
        return source if isinstance(source, LazyClip) else TorchcodecClip(source)

    name, found = _resolve_source(source)
    clip: LazyClip
    if isinstance(found, list):
        _refuse_options(f"frames ({name})", stream=stream)
        clip = FramesClip(
            found, name=name, mask=mask, fps=fps, upright=upright, reduce_to=reduce_to
        )
    elif isinstance(found, str) and found.lower().endswith(".npy"):
        _refuse_options(f"an array ({name})", stream=stream)
        clip = ArrayClip(found, mask=mask, fps=fps)
    else:
        _refuse_options(f"a video ({name})", mask=mask, fps=fps)
        video = imported("clipaug.io.video")
        clip = video.VideoClip(found, stream=stream, upright=upright, threads=int(threads))
    len(clip)  # reads the header, so that a bad source fails here
    return clip


def _check_numbers(fps: object, **integers: tuple[object, int]) -> None:
    if fps is not None and not (isinstance(fps, numbers.Real) and 0 < float(fps) < math.inf):
        raise ValueError(f"open: fps must be a positive number, not {fps!r}.")
    for option, (value, least) in integers.items():
        is_valid = isinstance(value, numbers.Integral) and int(value) >= least
        if isinstance(value, bool) or not (is_valid or (value is None and option != "threads")):
            raise ValueError(f"open: {option} must be a whole number from {least}, not {value!r}.")


def _refuse_options(what: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None and value is not False:
            raise ValueError(f"open: {option}= does not apply to {what}. Leave it out.")


def _resolve_source(source: Any) -> tuple[str, Encoded | list[Encoded]]:
    """A name for the source, and either its one file or its frames."""
    encoded = _as_encoded(source)
    if encoded is None:
        return _resolve_frame_list(source)
    if isinstance(encoded, bytes):
        return name_of(encoded), [encoded] if _is_picture(encoded) else encoded
    if os.path.isdir(encoded):
        return encoded, [*frames_in(encoded)]
    if Stamp.of(encoded) or os.path.islink(encoded):  # lexists would hide a failing mount
        return encoded, [encoded] if is_frame_name(encoded) else encoded
    if matches := frames_matching(encoded):
        return encoded, [*matches]
    problem = "matches no frames" if "*" in encoded else "no such file or folder"
    if _FFMPEG_NUMBER.search(os.path.basename(encoded)):
        problem += ". For numbered frames, name their folder or write * for the number"
    raise MissingFile(f"{encoded}: {problem}.")


def _is_picture(encoded: bytes) -> bool:
    """Motion JPEG starts as a picture does, but is a video: bare JPEGs, end to end."""
    if encoded.startswith(JPEG_START) and (joint := encoded.find(_JPEG_JOINT)) > 0:
        return bool(_PHOTO_METADATA.search(encoded, 0, joint))
    return bool(_PICTURE_MAGIC.match(encoded))


def _resolve_frame_list(source: Any) -> tuple[str, list[Encoded]]:
    is_ordered = isinstance(source, Iterable) and not isinstance(source, set | frozenset | dict)
    is_ordered = is_ordered and getattr(source, "ndim", 1) == 1  # rows of pixels are not files
    frames: list[Encoded] = []
    for frame in source if is_ordered else [source]:
        if (encoded := _as_encoded(frame)) is None:
            raise TypeError(
                f"open takes a path, bytes, a binary file, a list of those or a torchcodec "
                f"VideoDecoder, not {type(frame).__name__}. Decoded frames need no opening: "
                "pass them straight to a pipeline."
            )
        frames.append(encoded)
    if not frames:
        raise ReadError("The list of frames is empty.")
    return f"<{counted(len(frames), 'frame')} from {name_of(frames[0])}>", frames


def _as_encoded(source: Any) -> Encoded | None:
    """An absolute path or the file's bytes, or None if `source` is not a single file."""
    if (contents := _bytes_in(source)) is not None:
        return contents
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        if _URL.match(path) and not os.path.exists(path):
            raise ReadError(f"{path}: is a URL, and only local files are read. Download it first.")
        if not path or "\0" in path:
            raise MissingFile(f"{path!r}: is not the name of a file.")
        path = os.path.expanduser(path)
        # Not abspath, which would resolve ".." wrongly after a link.
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if not hasattr(source, "read") or isinstance(source, LazyClip):
        return None
    # Threads and processes cannot share a file object's position, so it is read whole.
    # A member of a streamed tar raises AttributeError when it is asked whether it can seek.
    with suppress(AttributeError, io.UnsupportedOperation):
        if not hasattr(source, "seekable") or source.seekable():
            source.seek(0)
    if isinstance(source.read(0), str):
        raise TypeError("open takes files that were opened in binary mode, as with 'rb'.")
    return bytes(source.read())


def _bytes_in(source: Any) -> bytes | None:
    """The contents of a flat buffer of bytes, such as an mmap or a uint8 array, or else None."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, np.void):  # as HDF5 gives opaque data
        return source.tobytes()
    if isinstance(source, torch.Tensor) and source.ndim == 1 and source.dtype == torch.uint8:
        return source.numpy(force=True).tobytes()
    if not isinstance(source, str):
        with suppress(TypeError, ValueError), memoryview(source) as view:
            if view.ndim == 1 and view.format[-1] in "Bbc":
                return view.tobytes()
    return None
