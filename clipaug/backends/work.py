"""What a backend is asked to do, and what it must offer."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import torch
from PIL import Image

from clipaug.backends.sources import Source
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Track


class Job(NamedTuple):
    """A track of one source, and the clip of the result that it belongs to."""

    source: Source
    track: Track
    clip: int
    partner: Source | None = None  # for mixing; it has the source's strides


class Output(NamedTuple):
    """The one contiguous result of a call."""

    spec: Spec
    layout: str
    clips: int
    # As the caller gets it: with no batch axis for a clip, and no time axis either for an image.
    shape: tuple[int, ...]

    @staticmethod
    def of(spec: Spec, layout: str, clips: int, rank: int) -> Output:
        sizes = {"T": spec.num_frames, "C": spec.channels, "H": spec.height, "W": spec.width}
        shape = tuple([sizes[axis] for axis in layout if rank > 3 or axis != "T"])
        return Output(spec, layout, clips, (clips, *shape) if rank == 5 else shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.spec.dtype.itemsize

    @property
    def strides(self) -> tuple[int, int, int, int, int]:
        """(clip, frame, channel, y, x), in elements."""
        frames, channels, width = self.spec.num_frames, self.spec.channels, self.spec.width
        plane = self.spec.height * width
        clip = frames * channels * plane
        if self.layout == "THWC":
            return clip, channels * plane, 1, width * channels, channels
        if self.layout == "CTHW":
            return clip, plane, frames * plane, width, 1
        return clip, channels * plane, plane, width, 1

    def as_batch(self, result: torch.Tensor) -> torch.Tensor:
        """A (B, T, C, H, W) view of a result."""
        spec = self.spec
        return result.as_strided(
            (self.clips, spec.num_frames, spec.channels, spec.height, spec.width), self.strides
        )


class Work(NamedTuple):
    jobs: list[Job]  # in the order of the result's clips and frames
    output: Output
    device: torch.device
    threads: int
    needs_gradient: bool
    wants_images: bool


class Backend(Protocol):
    def lacks(self, work: Work) -> str | None:
        """What it cannot do of this work, in words, or None."""

    def run(self, work: Work) -> torch.Tensor | list[Image.Image]:
        """A fresh result. If `work.wants_images`, it may be all frames as PIL images."""
