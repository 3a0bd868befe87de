"""The result of `preview`, and encoding it as an image or a video."""

from __future__ import annotations

import base64
import html
import io
import os
import uuid
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image

from clipaug.tools.preview.panels import Group, render_animation, render_sheet
from clipaug.transforms.arguments import Arguments

_PALETTE_FRAMES = 4  # how many frames a GIF's palette is computed from


def _encode(frames: Sequence[Image.Image], format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    frames[0].save(file, format, **options)
    return file.getvalue()


def _encode_loop(frames: Sequence[Image.Image], format: str, fps: float, **options: Any) -> bytes:
    loop = {"save_all": True, "append_images": frames[1:], "duration": round(1000 / fps), "loop": 0}
    return _encode(frames, format, **loop, **options)


def _encode_png(picture: Image.Image) -> bytes:
    return _encode([picture], "PNG")


def _encode_jpeg(picture: Image.Image) -> bytes:
    return _encode([picture], "JPEG", quality=90, subsampling=0)


def _encode_webp(frames: Sequence[Image.Image], fps: float, *, fast: bool = False) -> bytes:
    # kmax=1 makes every frame a key frame: it is encoded once, with no ghost of the one before.
    return _encode_loop(frames, "WEBP", fps, quality=80, kmax=1, method=0 if fast else 4)


def _encode_gif(frames: Sequence[Image.Image], fps: float) -> bytes:
    """All frames share one palette, so that still parts do not flicker."""
    samples, (width, height) = frames[:: -(-len(frames) // _PALETTE_FRAMES)], frames[0].size
    stacked = Image.new("RGB", (width, height * len(samples)))
    for index, frame in enumerate(samples):
        stacked.paste(frame, (0, index * height))
    half = stacked.resize((width // 2, stacked.height // 2), Image.Resampling.NEAREST)
    palette = half.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
    return _encode_loop([frame.quantize(palette=palette) for frame in frames], "GIF", fps)


def _encode_mp4(frames: Sequence[Image.Image], fps: float) -> bytes:
    import av

    # Browsers play H.264 and not MPEG-4, but some builds of FFmpeg lack libx264.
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


_ANIMATION_ENCODERS = {".gif": _encode_gif, ".mp4": _encode_mp4, ".webp": _encode_webp}
_SHEET_ENCODERS = {".png": _encode_png, ".jpg": _encode_jpeg, ".jpeg": _encode_jpeg}


def checked_target(path: str | os.PathLike[str]) -> Path:
    """Raise unless `path` has a supported suffix and lies in an existing folder."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in (*_ANIMATION_ENCODERS, *_SHEET_ENCODERS):
        raise ValueError(
            f"{target}: a preview is saved as .gif, .mp4 or .webp, or as a contact sheet in .png "
            "or .jpg. End the name with one of those."
        )
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{target}: there is no folder {target.parent}. Make it first.")
    return target


class Preview:
    """The pictures that `preview` made: a source clip beside its draws.

    It plays when it is the last value of a notebook's cell. Elsewhere, call `Preview.save`.

    Attributes:
        seeds: The seed of each draw, in the order shown.
        notes: The remarks printed at the foot of the picture, such as that a long clip was cut.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        seeds: Sequence[int],
        notes: Sequence[str],
        height: int,
        fps: float,
    ) -> None:
        self.seeds, self.notes = list(seeds), list(dict.fromkeys(notes))
        self._groups, self._height, self._fps = groups, height, fps

    @cached_property
    def frames(self) -> list[Image.Image]:
        """The animation, as a list of RGB PIL images of one size."""
        return render_animation(self._groups, self.notes, self._height)

    def sheet(self, columns: int = 6) -> Image.Image:
        """Make a contact sheet: a still picture with a row of frames for the source and each draw.

        Args:
            columns: The most frames in a row, 1 or more. They are evenly spaced in time.

        Returns:
            An RGB PIL image.
        """
        return render_sheet(
            self._groups, self.notes, Arguments("sheet").integer("columns", columns)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the animation or the contact sheet to a file, replacing any file of that name.

        Args:
            path: The file to write, in a folder that exists. The suffixes .gif, .mp4 and .webp give
                the animation, and .png and .jpg give the contact sheet. A GIF has only 256 colours,
                so judge colour steps in another format.

        Raises:
            ValueError: If the suffix is not one of those.
            OSError: If the file cannot be written.
        """
        target = checked_target(path)
        suffix = target.suffix.lower()
        if suffix in _SHEET_ENCODERS:
            data = _SHEET_ENCODERS[suffix](self.sheet())
        else:
            data = _ANIMATION_ENCODERS[suffix](self.frames, self._fps)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(data)
            os.replace(partial, target)
        except OSError as error:
            raise type(error)(f"{target} cannot be written: {error.strerror}.") from None
        finally:
            partial.unlink(missing_ok=True)

    @cached_property
    def _shown(self) -> str:
        return base64.b64encode(_encode_webp(self.frames, self._fps, fast=True)).decode()

    def _repr_html_(self) -> str:
        return (
            f'<img src="data:image/webp;base64,{self._shown}" alt="{html.escape(repr(self))}" '
            'style="max-width: 100%; height: auto">'
        )

    def __repr__(self) -> str:
        seeds = f"seed{'s' * (len(self.seeds) > 1)} {', '.join(map(str, self.seeds))}"
        return (
            " ".join([f"<Preview of {seeds}. Show it in a notebook, or save() it.", *self.notes])
            + ">"
        )
