"""Frames as the bytes of a file."""

from __future__ import annotations

import io
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from PIL import Image

_PALETTE_FRAMES = 4


def _saved(frames: Sequence[Image.Image], format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    frames[0].save(file, format, **options)
    return file.getvalue()


def _looped(frames: Sequence[Image.Image], format: str, fps: float, **options: Any) -> bytes:
    loop = {"save_all": True, "append_images": frames[1:], "duration": round(1000 / fps), "loop": 0}
    return _saved(frames, format, **loop, **options)


def png(picture: Image.Image) -> bytes:
    return _saved([picture], "PNG")


def jpeg(picture: Image.Image) -> bytes:
    return _saved([picture], "JPEG", quality=90, subsampling=0)


def webp(frames: Sequence[Image.Image], fps: float, *, in_haste: bool = False) -> bytes:
    # With only key frames, each is encoded once, and none shows ghosts of the one before.
    return _looped(frames, "WEBP", fps, quality=80, kmax=1, method=0 if in_haste else 4)


def gif(frames: Sequence[Image.Image], fps: float) -> bytes:
    """With one palette, so that still parts do not flicker."""
    some, (width, height) = frames[:: -(-len(frames) // _PALETTE_FRAMES)], frames[0].size
    together = Image.new("RGB", (width, height * len(some)))
    for index, frame in enumerate(some):
        together.paste(frame, (0, index * height))
    half = together.resize((width // 2, together.height // 2), Image.Resampling.NEAREST)
    palette = half.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
    return _looped([frame.quantize(palette=palette) for frame in frames], "GIF", fps)


def mp4(frames: Sequence[Image.Image], fps: float) -> bytes:
    import av

    # Browsers play only the first, which some builds of FFmpeg lack.
    codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
    options = {"crf": "17"} if codec == "libx264" else {"b": "8M"}
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream: Any = container.add_stream(codec, Fraction(fps).limit_denominator(1001), options)
        stream.width, stream.height, stream.pix_fmt = *frames[0].size, "yuv420p"
        # FFmpeg converts by BT.601, and players take untagged large pictures for BT.709.
        stream.codec_context.colorspace = 6
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return file.getvalue()
