"""What is known about a clip without looking at its pixels: its spec and its format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch

from clipaug.plan.errors import InputError

# A dtype's position here is its code in the kernels' tables.
DTYPES = (
    torch.uint8,
    torch.uint16,
    torch.int16,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
)
MAX_VALUE = {torch.uint8: 255, torch.uint16: 65535, torch.int16: 32767}
Layout = Literal["TCHW", "THWC", "CTHW"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
# An input may also be a batch of images. Each is then read as a clip of one frame.
InputLayout = Layout | Literal["BCHW", "BHWC"]
IMAGE_BATCHES: Mapping[Any, Layout] = {"BCHW": "TCHW", "BHWC": "THWC"}
INPUT_LAYOUTS = (*LAYOUTS, *IMAGE_BATCHES)

# Filter positions are float32, as in torch, and lose too much precision on longer sides.
MAX_SIDE = 65536
MAX_PIXELS = 16384 * 16384


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def dtype_named(name: Any) -> Any:
    """The dtype that text such as "float32" or "torch.float32" names, or else `name` itself."""
    found = vars(torch).get(name.removeprefix("torch.")) if isinstance(name, str) else None
    return found if isinstance(found, torch.dtype) else name


DTYPE_NAMES = ", ".join(map(dtype_name, DTYPES))


@dataclass(frozen=True, slots=True)
class Spec:
    """A clip's length, size and dtype at one point of a pipeline, without its pixels.

    `Transform.draw` gets one that describes the clip as the earlier steps left it. A `Plan` has one
    for its source and one for its result. A spec is immutable, and each argument is an attribute.

    Args:
        num_frames: Number of frames. An image has 1.
        channels: Number of channels, such as 3 for RGB.
        height: Height of each frame, in pixels.
        width: Width of each frame, in pixels.
        dtype: Type of the pixel values. It is a `torch.dtype` even if the clip is a NumPy array.

    Example:
        >>> spec = ca.Resize(60).sample(ca.open("run.mp4")).output
        >>> print(spec)
        120x3x60x80 uint8
        >>> spec.size
        (60, 80)
    """

    num_frames: int
    channels: int
    height: int
    width: int
    dtype: torch.dtype

    @property
    def size(self) -> tuple[int, int]:
        """The frames' (height, width), in pixels."""
        return self.height, self.width

    @property
    def nbytes(self) -> int:
        """The number of bytes that the clip's pixels take in memory."""
        return self.num_frames * self.channels * self.height * self.width * self.dtype.itemsize

    @property
    def timestamps(self) -> np.ndarray | None:
        """The time of each frame in seconds, as an array of shape (T,), or None if it is unknown.

        Only the spec that `Transform.draw` gets for a `LazyClip` has times. They are those of the
        frames that earlier steps have kept.
        """
        return None

    @property
    def targets(self) -> Mapping[Any, Any]:
        """The sample's targets by their keys, as the earlier steps have left them.

        Only the spec that `Transform.draw` gets has targets. Each has a time axis, and boxes are
        given as "xyxy" corners in pixels. A target is moved only when you look it up. Reading the
        values of one that is on a GPU waits for the GPU.
        """
        return {}

    def __str__(self) -> str:
        shape = f"{self.num_frames}x{self.channels}x{self.height}x{self.width}"
        return f"{shape} {dtype_name(self.dtype)}"


# Looking one up is several times faster than making it, and most ops of every clip need one.
spec_of = lru_cache(maxsize=4096, typed=True)(Spec)


def interned(spec: Spec) -> Spec:
    """The equal spec that `spec_of` gives. Caches know specs by their ids."""
    return spec_of(spec.num_frames, spec.channels, spec.height, spec.width, spec.dtype)


def with_size(spec: Spec, height: int, width: int) -> Spec:
    return spec_of(spec.num_frames, spec.channels, height, width, spec.dtype)


def with_length(spec: Spec, num_frames: int) -> Spec:
    return spec_of(num_frames, spec.channels, spec.height, spec.width, spec.dtype)


def with_dtype(spec: Spec, dtype: torch.dtype) -> Spec:
    return spec_of(spec.num_frames, spec.channels, spec.height, spec.width, dtype)


def with_channels(spec: Spec, channels: int) -> Spec:
    return spec_of(spec.num_frames, channels, spec.height, spec.width, spec.dtype)


def least_level(dtype: torch.dtype) -> int:
    """The least value of an integer dtype. Black is 0 in all of them."""
    return -32768 if dtype is torch.int16 else 0


def full_level(dtype: torch.dtype) -> int:
    """The value of white."""
    return MAX_VALUE.get(dtype, 1)


# The first mode of each kind is the default.
IMAGE_MODES = {
    (1, torch.uint8): ("L",),
    (2, torch.uint8): ("LA",),
    (3, torch.uint8): ("RGB", "YCbCr", "HSV"),
    (4, torch.uint8): ("RGBA", "CMYK", "RGBX"),
    (1, torch.uint16): ("I;16",),
    (1, torch.float32): ("F",),
}


def image_modes(spec: Spec) -> tuple[str, ...]:
    return IMAGE_MODES.get((spec.channels, spec.dtype), ())


class Patches(NamedTuple):
    """A result with a row for each patch. See `ToPatches`."""

    tubelet: int
    height: int
    width: int
    merge: int
    packed: bool

    def grid(self, spec: Spec) -> tuple[int, int, int]:
        """The number of patches in time, down and across. Raises unless they fit."""
        sizes = spec.num_frames, *spec.size
        units = self.tubelet, self.merge * self.height, self.merge * self.width
        if any(size % unit for size, unit in zip(sizes, units, strict=True)):
            raise InputError(
                f"(frames, height, width) = {sizes} is no multiple of {units}, so it cannot be cut "
                "into patches. Put ToPatches last, after a step such as ResizeToPixels(multiple=)."
            )
        return spec.num_frames // self.tubelet, spec.height // self.height, spec.width // self.width

    def of(self, clips: torch.Tensor) -> torch.Tensor:
        """(B, rows, values), from (B, T, C, H, W)."""
        tubelet, height, width, merge, _ = self
        _, frames, channels, down, across = clips.shape
        blocks = clips.reshape(
            *(-1, frames // tubelet, tubelet, channels),
            *(down // (merge * height), merge, height, across // (merge * width), merge, width),
        )
        values = channels * tubelet * height * width
        rows = frames * channels * down * across // values
        return blocks.permute(0, 1, 4, 7, 5, 8, 3, 2, 6, 9).reshape(-1, rows, values)


class ClipFormat(NamedTuple):
    """How the caller holds a clip, or is to get it."""

    kind: Literal["tensor", "array", "pil"]
    stated_layout: str | None = None
    image_mode: str | None = None
    wrapper: type[torch.Tensor] | None = None  # a tv_tensors class
    patches: Patches | None = None

    @property
    def layout(self) -> str:
        if self.kind == "pil":
            return "THWC"
        return self.stated_layout or ("TCHW" if self.kind == "tensor" else "THWC")

    def as_tensor(self) -> ClipFormat:
        return self if self.kind == "tensor" else ClipFormat("tensor", self.stated_layout)

    def __str__(self) -> str:
        if self.kind == "pil":
            return "PIL images"
        if self.patches:
            return "a tensor of patches"
        return f"{'an' if self.kind == 'array' else 'a'} {self.kind} in {self.layout}"


TENSOR = ClipFormat("tensor")
