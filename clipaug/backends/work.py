"""What a backend is asked to do, and what it must offer."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Protocol

import torch
from PIL import Image

from clipaug.backends.sources import Source
from clipaug.plan.spec import Spec
from clipaug.plan.stage import FrameGroup


class Job(NamedTuple):
    """A track of one source, and the clip of the result that it belongs to."""

    source: Source
    track: FrameGroup
    clip: int
    partner: Source | None = None  # for mixing; it has the source's strides


class Output(NamedTuple):
    """The one contiguous result of a call."""

    spec: Spec
    layout: str
    clips: int
    # As the caller gets it: with no batch axis for a clip, and no time axis either for an image.
    shape: tuple[int, ...]
    strides: tuple[int, int, int, int, int]  # (clip, frame, channel, y, x), in elements
    nbytes: int

    @staticmethod
    @lru_cache(maxsize=256)
    def of(spec: Spec, layout: str, clips: int, rank: int) -> Output:
        sizes = {"T": spec.num_frames, "C": spec.channels, "H": spec.height, "W": spec.width}
        shape = tuple([sizes[axis] for axis in layout if rank > 3 or axis != "T"])
        steps, clip = {}, 1
        for axis in reversed(layout):
            steps[axis], clip = clip, clip * sizes[axis]
        strides = clip, steps["T"], steps["C"], steps["H"], steps["W"]
        shape = (clips, *shape) if rank == 5 else shape
        return Output(spec, layout, clips, shape, strides, clips * spec.nbytes)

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
