"""From a decoded frame to pixels: colour, depth, alpha, and which way is up."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

# Colour matrices, by their numbers in H.273. FFmpeg's library refuses to convert any but these:
# RGB, BT.709, unspecified, FCC, BT.470, SMPTE 170M, SMPTE 240M and BT.2020. The ffmpeg command
# reads BT.2020's constant-luminance form as plain BT.2020, and the others as unspecified.
_UNSPECIFIED, _BT2020, _BT2020_CONSTANT = 2, 9, 10
_MATRICES = {number: number for number in (0, 1, 2, 4, 5, 6, 7, 9)} | {_BT2020_CONSTANT: _BT2020}

_PACKED_FORMATS = {(3, False): "rgb24", (4, False): "rgba", (3, True): "rgb48", (4, True): "rgba64"}


def is_grey(frame: VideoFrame) -> bool:
    """Whether it has one plane of whole numbers, of 8 to 16 bits."""
    return bool(re.fullmatch(r"gray(\d+[lb]e)?", frame.format.name))


def to_pixels(
    frame: VideoFrame,
    reformatter: VideoReformatter,
    shape: tuple[int, int, int],
    is_deep: bool,
) -> np.ndarray:
    """The frame as (height, width, channels), in uint16 if `is_deep` and otherwise in uint8."""
    height, width, channels = shape
    frame.colorspace = _MATRICES.get(frame.colorspace, _UNSPECIFIED)
    # These two are not converted, and yet PyAV 17 refuses some of their values.
    frame.color_trc = frame.color_primaries = _UNSPECIFIED
    if channels == 1:
        return _stored_values(frame, height, width)
    format = _PACKED_FORMATS[channels, is_deep]
    is_unscaled = (frame.height, frame.width) == (height, width)
    if format == "rgba" and frame.format.name == "yuva420p" and is_unscaled:
        # Asked for RGBA, PyAV 17's FFmpeg may leave the last two columns unwritten.
        alpha = _plane(frame, 3, "u1")
        return np.dstack([to_pixels(frame, reformatter, (height, width, 3), False), alpha])
    return reformatter.reformat(frame, width, height, format, threads=1).to_ndarray()


def _plane(frame: VideoFrame, number: int, dtype: str) -> np.ndarray:
    """A view of a plane that has the frame's size."""
    plane = frame.planes[number]
    strides = plane.line_size, np.dtype(dtype).itemsize
    return np.ndarray((frame.height, frame.width), dtype, memoryview(plane), strides=strides)


def _stored_values(frame: VideoFrame, height: int, width: int) -> np.ndarray:
    """A grey frame's own numbers, which may be measurements, so they are never blended."""
    name = frame.format.name
    dtype = "u1" if name == "gray" else ">u2" if name.endswith("be") else "<u2"
    values = _plane(frame, 0, dtype)
    for axis, side in enumerate((height, width)):
        if side != (own := values.shape[axis]):
            values = values.take((2 * np.arange(side) + 1) * own // (2 * side), axis)
    return values.astype(np.uint16)[..., None]


class Orientation(NamedTuple):
    """How to turn a frame upright: optionally swap the axes, then step along each by 1 or -1."""

    swaps: bool = False
    y_step: int = 1
    x_step: int = 1

    @staticmethod
    def of(frame: VideoFrame) -> Orientation:
        """Reads the frame's display matrix, rounded to the nearest quarter turn."""
        # `frame.side_data` would tie the frame into a cycle, which only the collector frees.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return Orientation()
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        swaps = abs(b) > abs(a)
        down, across = (b, c) if swaps else (d, a)
        return Orientation(swaps, -1 if down < 0 else 1, -1 if across < 0 else 1)

    def view(self, pixels: np.ndarray) -> np.ndarray:
        """An upright view of (H, W, C) pixels."""
        return (pixels.swapaxes(0, 1) if self.swaps else pixels)[:: self.y_step, :: self.x_step]
