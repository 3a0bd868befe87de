"""What a backend is asked to do, and what it must offer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import torch
from PIL import Image

from clipaug.backends.sources import Source
from clipaug.plan.spec import Patches, Spec
from clipaug.plan.stage import Region, Stage
from clipaug.plan.template import FrameGroup

_TEMPLATE = attrgetter("group.template")


class Job(NamedTuple):
    """Frames of one source, their stages, and the clip of the result that they belong to."""

    source: int  # among the sources that the backend is given
    group: FrameGroup
    clip: int
    partner: int | None = None  # the source to mix with. It has the same strides.

    def reading(self, source: int, frames: Sequence[int], region: Region | None = None) -> Job:
        """The same job over another source, which may hold only `region` of the present one."""
        group = self.group._replace(frames=frames)
        if region and (window := group.window):
            top, left, height, width = window
            group = group._replace(window=(top - region.top, left - region.left, height, width))
        elif region:
            stage, *later = group.template.stages
            group = group.with_stages(frames, (stage.reading(region), *later))
        return Job(source, group, self.clip, self.partner)


class Output(NamedTuple):
    """The one contiguous tensor that a launch writes."""

    spec: Spec
    layout: str
    clips: int
    # As the caller gets it: with no batch axis for a clip, and no time axis either for an image.
    shape: tuple[int, ...]
    strides: tuple[int, int, int, int, int]  # (clip, frame, channel, y, x), in elements
    nbytes: int
    # If the caller wants patches. A backend may write those in place of frames: see `Backend.run`.
    patches: Patches | None = None

    @staticmethod
    @lru_cache(maxsize=256)
    def of(spec: Spec, layout: str, clips: int, ndim: int) -> Output:
        sizes = {"T": spec.num_frames, "C": spec.channels, "H": spec.height, "W": spec.width}
        shape = tuple([sizes[axis] for axis in layout if ndim > 3 or axis != "T"])
        steps, clip = {}, 1
        for axis in reversed(layout):
            steps[axis], clip = clip, clip * sizes[axis]
        strides = clip, steps["T"], steps["C"], steps["H"], steps["W"]
        shape = (clips, *shape) if ndim == 5 else shape
        return Output(spec, layout, clips, shape, strides, clips * spec.nbytes)

    def as_batch(self, result: torch.Tensor) -> torch.Tensor:
        """A (B, T, C, H, W) view of a result."""
        spec = self.spec
        return result.as_strided(
            (self.clips, spec.num_frames, spec.channels, spec.height, spec.width), self.strides
        )


class Launch(NamedTuple):
    """Jobs that one backend runs together, into one result. It holds no pixels."""

    jobs: list[Job]  # in the order of the result's clips and frames
    output: Output
    device: torch.device
    needs_gradient: bool = False
    wants_images: bool = False
    # If it is cached, to run on other clips and draws: room for what a backend has packed.
    packed: dict[Hashable, Any] | None = None

    def distinct_stages(self) -> list[Stage]:
        """The stages of each template, once."""
        templates = list(map(_TEMPLATE, self.jobs))
        distinct = dict(zip(map(id, templates), templates, strict=True)).values()
        return [stage for template in distinct for stage in template.stages]


class Backend(Protocol):
    def lacks(self, launch: Launch) -> str | None:
        """What it cannot do of this launch, in words, or None."""

    def run(self, launch: Launch, sources: Sequence[Source]) -> torch.Tensor | list[Image.Image]:
        """A fresh result. If `launch.wants_images`, it may be all frames as PIL images.

        If the output has `patches`, it may be those, as (clips, rows, values).
        """
