"""Frames as they come back from a video codec."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import av
import numpy as np

# The codec spends its bits by this rate. A clip's own is not known once frames have been picked.
_FPS = 25


def through_h264(frames: np.ndarray, crf: int) -> np.ndarray:
    """(T, H, W, 3) uint8, encoded in 4:2:0 and decoded. The same frames give the same result."""
    _, height, width, _ = frames.shape
    even = np.pad(frames, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), "edge")
    encoder: Any = av.CodecContext.create("libx264", "w")
    decoder: Any = av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = even.shape[1:3]
    encoder.pix_fmt, encoder.framerate, encoder.time_base = "yuv420p", _FPS, Fraction(1, _FPS)
    encoder.options = {"crf": str(crf), "preset": "veryfast", "x264-params": "cpu-independent=1"}
    encoder.thread_count = decoder.thread_count = 1
    packets = []
    for number, pixels in enumerate(even):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame = frame.reformat(format="yuv420p", threads=1)
        frame.pts = number
        packets += encoder.encode(frame)
    decoded = (frame for p in (*packets, *encoder.encode(), None) for frame in decoder.decode(p))
    results = [frame.reformat(format="rgb24", threads=1).to_ndarray() for frame in decoded]
    return np.stack(results)[:, :height, :width]
