"""`clipaug.open`, which identifies a source and returns the right kind of lazy clip."""

from __future__ import annotations

import io
import math
import numbers
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np
import torch
from typing_extensions import Buffer

from clipaug.io.arrays import ArrayClip
from clipaug.io.decoders import TorchcodecClip, VideoDecoder, is_decoder
from clipaug.io.files import (
    JPEG_START,
    Encoded,
    MissingFile,
    ReadError,
    Stamp,
    VirtualFile,
    name_of,
)
from clipaug.io.folders import frames_in, frames_matching, is_frame_name
from clipaug.io.frames import FramesClip
from clipaug.io.lazy import LazyClip
from clipaug.io.paths import check_filesystem, located, own_name
from clipaug.plan.spec import dtype_named
from clipaug.plan.text import counted
from clipaug.process import imported

#: One video or picture: its path, its encoded bytes, or a file that is open in binary mode.
MediaFile = str | os.PathLike[str] | Buffer | np.ndarray | torch.Tensor | IO[bytes]

_FFMPEG_NUMBER = re.compile(r"%[0-9]*d")
_PICTURE_MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|BM|II\*\0|MM\0\*", re.DOTALL)
# The end of one JPEG and the start of the next, and the metadata of a photo that carries others.
_JPEG_JOINT = b"\xff\xd9" + JPEG_START
_PHOTO_METADATA = re.compile(rb"Exif\0|MPF\0|ns\.adobe\.com|Photoshop")


def open(
    source: MediaFile | Iterable[MediaFile] | LazyClip | VideoDecoder,
    *,
    mask: bool = False,
    fps: float | None = None,
    stream: int | None = None,
    upright: bool = True,
    reduce_to: int | None = None,
    threads: int = 1,
    dtype: torch.dtype | str | None = None,
    alpha: bool = False,
    square_pixels: bool = False,
    filesystem: Any = None,
) -> LazyClip:
    """Open a video or a set of frames as a lazy clip, which decodes only the frames that are read.

    Pass the result to a pipeline, or call its `LazyClip.read`. Videos and pictures are read as
    uint8 RGB by default. `from clipaug import *` leaves this function out, so that it does not hide
    Python's.

    Args:
        source: What to read. Without `filesystem`, a path is local, and no connection is made.

            - A video or GIF, as a path, bytes or a binary file object. It is read through PyAV,
              and may be MP4, MOV, MKV, WebM, AVI, TS, MPG, FLV, WMV, Ogg, MXF or a bare stream.
            - A folder of JPEG, PNG, WebP, BMP or TIFF pictures, which are taken in numeric order.
            - A glob of pictures, such as `"run/img_*.jpg"`, also taken in numeric order.
            - A list of pictures, as paths, encoded bytes or files, in the order given.
            - One picture. It gives one frame, or each page of a TIFF or an animated WebP or PNG.
            - A `.npy` file of shape (T, H, W, C), in uint8, uint16 or floats. It keeps its dtype
              and channels, and only the region that a pipeline needs is copied from it.
            - Any of those in a zip or tar file, written as `"zip://run.mp4::videos.zip"` or
              `"tar://run.mp4::videos.tar"`.
            - A torchcodec `VideoDecoder`, which is the way to decode on a GPU with NVDEC.
            - A `LazyClip`, which is returned as it is.
        mask: Read pictures, or a `.npy` file of shape (T, H, W), as ids and not as colours. Palette
            and grey pictures give uint8, 16-bit pictures give int32, and an array keeps its dtype.
        fps: The frames per second of pictures or of a `.npy` file, which gives them timestamps.
            A video has its own rate, and refuses this option.
        stream: The index of the video stream to read, counted from 0 among all the file's streams.
            The default is the one that FFmpeg thinks best, other than cover art or a thumbnail.
        upright: Apply a video's rotation and mirroring, or a picture's EXIF orientation. A TIFF is
            always read upright.
        reduce_to: Decode JPEG frames faster, at 1/2, 1/4 or 1/8 scale, where that leaves their
            shorter side at least this many pixels long. The clip then has the reduced size, and its
            pixels differ slightly from a resize. Other sources keep their size. Not for masks.
        threads: How many threads decode a video. Leave it at 1 in a DataLoader's workers.
        dtype: `torch.uint16` keeps the precision of a video or a picture with more than 8 bits.
            A grey source, such as depth, then gives one channel with its stored numbers unchanged,
            so 12 bits run to 4095. Colours give RGB that runs to 65535. None means `torch.uint8`.
            A name such as `"uint16"` works too.
        alpha: Give RGBA, with a fourth channel that is opaque if the source has no alpha.
        square_pixels: Stretch a video's width by its `LazyClip.pixel_aspect`, as a player does.
        filesystem: The fsspec file system that the path is on, such as
            `fsspec.filesystem("s3")` or `fsspec.filesystem("zip", fo="videos.zip")`.

    Returns:
        A `LazyClip`, whose length and size are already known.

    Raises:
        ReadError: The source is missing, empty, cut short, damaged or of no supported kind, or its
            frames have more than 8192 x 8192 pixels. Playlists, FFmpeg concat files, the paths of
            pipes, and URLs with no `filesystem` are refused in the same way.
        ConnectionError: A request to `filesystem` has failed four times. It is tried again after
            0.1, 0.5 and 2.5 seconds. Reading a clip may raise this too.
        TypeError: The source is none of the above. Decoded frames need no opening, so pass them
            straight to a pipeline.
        ValueError: An option is out of range, or does not apply to this kind of source.

    Warning:
        A `.npy` file is mapped into memory. If it is cut short or overwritten in place during a
        read, as `np.save` to the same name does, the operating system may kill the process with
        SIGBUS, which Python cannot catch. Write to a new name, and move that over the old file with
        `os.replace`.

    Note:
        More about sources:

        - Bytes may be in any buffer, such as an `mmap` or a one-dimensional uint8 array or tensor.
        - A file object, such as a pipe or a member of a zip or tar file, is read whole into memory.
          It is read from its start if it can seek.
        - Numeric order puts `2.png` before `10.png`, and `0.25.png` before `0.5.png`.
        - In a folder, hidden files, other files, and unnumbered pictures among numbered ones are
          left out. A folder with two numbered series, such as `left_001.jpg` and `right_001.jpg`,
          raises `ReadError`. Its message shows a glob that picks one of them.
        - A path that exists is never taken for a glob.
        - Pictures must share one size. A video that changes size is scaled to its first frame's.
        - With a `VideoDecoder`, the length and pixels are torchcodec's, and frames stay on the
          decoder's device. Timestamps are evenly spaced at its average rate. Such a clip cannot be
          pickled or used in another process.

    Note:
        With `filesystem`, or in an archive:

        - Only the ranges that are needed are fetched, in blocks of 64 KB, and a process keeps the
          last 32 MB of them. A format that is read through for its index, as listed below, is
          fetched whole on its first open. So prefer MP4.
        - A compressed member of a zip file is read whole, as is a file from a server that does not
          send ranges. A compressed tar file is slow, since it is unpacked up to each member.
        - Of the archives that paths name, a process keeps the lists of the last 300,000 members.
        - Each worker opens the file system again from its arguments. So make one from a path or a
          URL, and not from an open file.
        - Only a missing or damaged file is a `ReadError`. A dropped connection, an error of the
          server and a refused permission are not, so `skip_bad` does not skip them.

    Note:
        How pixels are converted:

        - A video's colour matrix and range are honoured. Depths of 10 and 16 bits are scaled to 8,
          unless you pass `dtype`. Pictures with 16 bits of colour cannot be read as uint16.
        - H.264 decodes grey video as colour, so store depth as FFV1 or HEVC.
        - HDR is not tone-mapped, and interlaced frames are not deinterlaced.
        - Matrices are converted as the ffmpeg 5.1 command converts them. So BT.2020 with constant
          luminance is read as plain BT.2020. YCgCo, ICtCp, SMPTE 2085 and the chroma-derived
          matrices are read as BT.601, which leaves their hues wrong.
        - Subsampled chroma is interpolated as PyAV does it. In interlaced video, and at more than
          8 bits, the edges between colours therefore differ from the ffmpeg command's.

    Note:
        Opening a video decodes its first frame and builds an exact index of all its frames. The
        index keeps about 75 bytes for each frame, and takes more while it is built. Nothing else
        grows with the video's length. The time that it takes depends on the format:

        - For H.264, HEVC or AV1 in MP4 or MOV, only the header is read.
        - Fragmented MP4, MKV, WebM, TS, FLV, GIF and most AVI files are read through once, with
          no decoding.
        - A file is decoded in full if its packets do not show which frames they give. That holds
          for H.264 with B frames in AVI or as a bare stream, MPG with B frames, WMV and Theora. It
          also holds where timestamps repeat or overlap, as when stream-copied cuts were joined.
          If you read such a file often, convert it to MP4.

        A process keeps the indices of its last 1,024 files, up to six million frames, which take
        450 MB. Opening one of those again reads almost nothing, unless the file has changed.

    Example:
        >>> video = ca.open("run.mp4")
        >>> len(video), video.size, video.fps
        (120, (240, 320), 30.0)
        >>> aug = ca.Compose([ca.RandomTemporalCrop(8, stride=4), ca.RandomResizedCrop(112)])
        >>> aug(video).shape
        torch.Size([8, 3, 112, 112])
    """
    _check_numbers(fps, stream=(stream, 0), reduce_to=(reduce_to, 1), threads=(threads, 1))
    if mask and reduce_to is not None:
        raise ValueError("open: masks are not reduced, so reduce_to cannot go with mask=True.")
    if (dtype := dtype_named(dtype)) not in (None, torch.uint8, torch.uint16):
        raise ValueError(f"open: dtype must be torch.uint8 or torch.uint16, not {dtype!r}.")
    check_filesystem("open", filesystem)
    fps = None if fps is None else float(fps)
    pixels = {"deep": dtype == torch.uint16, "alpha": bool(alpha)}
    if mask or reduce_to is not None:
        what = "masks" if mask else "reduced frames"
        _refuse_options(what, dtype=pixels["deep"], alpha=pixels["alpha"])
    if isinstance(source, LazyClip) or is_decoder(source):
        mask = mask and not getattr(source, "is_mask", False)
        what = "an open clip or decoder"
        _refuse_options(what, mask=mask, fps=fps, stream=stream, upright=not upright)
        _refuse_options(what, dtype=dtype, alpha=alpha, square_pixels=square_pixels)
        return source if isinstance(source, LazyClip) else TorchcodecClip(source)

    name, found = _resolve_source(source, filesystem)
    clip: LazyClip
    if isinstance(found, list):
        _refuse_options(f"frames ({name})", stream=stream)
        clip = FramesClip(
            found, name=name, mask=mask, fps=fps, upright=upright, reduce_to=reduce_to, **pixels
        )
    elif not isinstance(found, bytes) and own_name(name).lower().endswith(".npy"):
        _refuse_options(f"an array ({name})", stream=stream, dtype=dtype, alpha=alpha)
        clip = ArrayClip(found, mask=mask, fps=fps)
    else:
        _refuse_options(f"a video ({name})", mask=mask, fps=fps)
        clip = imported("clipaug.io.video").VideoClip(
            found,
            stream=stream,
            upright=upright,
            threads=int(threads),
            square_pixels=bool(square_pixels),
            **pixels,
        )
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


def _resolve_source(source: Any, filesystem: Any) -> tuple[str, Encoded | list[Encoded]]:
    """A name for the source, and either its one file or its frames."""
    encoded = _as_encoded(source, filesystem)
    if encoded is None:
        return _resolve_frame_list(source, filesystem)
    if isinstance(encoded, VirtualFile):
        return encoded.name, _resolve_remote(encoded)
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


def _resolve_remote(file: VirtualFile) -> Encoded | list[Encoded]:
    try:
        if file.is_folder:
            return [*frames_in(file)]
    except MissingFile:
        if "*" in file.name and (matches := frames_matching(file)):
            return [*matches]
        raise
    return [file] if is_frame_name(own_name(file.name)) else file


def _is_picture(encoded: bytes) -> bool:
    """Motion JPEG starts as a picture does, but is a video: bare JPEGs, end to end."""
    if encoded.startswith(JPEG_START) and (joint := encoded.find(_JPEG_JOINT)) > 0:
        return bool(_PHOTO_METADATA.search(encoded, 0, joint))
    return bool(_PICTURE_MAGIC.match(encoded))


def _resolve_frame_list(source: Any, filesystem: Any) -> tuple[str, list[Encoded]]:
    is_ordered = isinstance(source, Iterable) and not isinstance(source, set | frozenset | dict)
    is_ordered = is_ordered and getattr(source, "ndim", 1) == 1  # rows of pixels are not files
    frames: list[Encoded] = []
    for frame in source if is_ordered else [source]:
        if (encoded := _as_encoded(frame, filesystem)) is None:
            raise TypeError(
                f"open takes a path, bytes, a binary file, a list of those or a torchcodec "
                f"VideoDecoder, not {type(frame).__name__}. Decoded frames need no opening: "
                "pass them straight to a pipeline."
            )
        frames.append(encoded)
    if not frames:
        raise ReadError("The list of frames is empty.")
    return f"<{counted(len(frames), 'frame')} from {name_of(frames[0])}>", frames


def _as_encoded(source: Any, filesystem: Any) -> Encoded | None:
    """Where the file is or what it holds, or None if `source` is not a single file."""
    if (contents := _bytes_in(source)) is not None:
        return contents
    if isinstance(source, str | os.PathLike):
        return located(source, filesystem)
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
