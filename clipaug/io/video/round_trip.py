"""Frames as they come back from a video codec."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import av
import numpy as np

_ENCODERS = {"h264": "libx264", "mpeg4": "mpeg4"}


def through_codec(
    frames: np.ndarray, name: str, crf: int | None, bitrate: int | None, fps: float
) -> np.ndarray:
    """(T, H, W, 3) uint8, encoded in 4:2:0 and decoded. The same frames give the same result."""
    _, height, width, _ = frames.shape
    even = np.pad(frames, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), "edge")
    encoder: Any = av.CodecContext.create(_ENCODERS[name], "w")
    decoder: Any = av.CodecContext.create(name, "r")
    encoder.height, encoder.width = even.shape[1:3]
    rate = Fraction(fps).limit_denominator(100)
    encoder.pix_fmt, encoder.framerate, encoder.time_base = "yuv420p", rate, 1 / rate
    options = {"preset": "veryfast", "x264-params": "cpu-independent=1"} if name == "h264" else {}
    if bitrate:
        encoder.bit_rate = bitrate
    encoder.options = options if bitrate else {**options, "crf": str(crf)}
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
