"""Decoding the frames and the region of a lazy clip that a call needs, and no more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import torch

from clipaug.backends.sources import FrameSource, Memory, Pixels, Source
from clipaug.backends.work import Job
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region


class LazySource(Source):
    def __init__(self, clip: LazyClip) -> None:
        self.clip, self.spec, self.device = clip, clip.spec, clip.device
        self._held: dict[int, Pixels] = {}
        self._held_region = Region.whole(self.spec)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def hold(self, frames: Iterable[int]) -> None:
        """Decodes whole frames in one go, for a plan that reads its source more than once."""
        missing = sorted(set(frames) - self._held.keys())
        if missing:
            decoded = self.clip._decode(missing, Region.whole(self.spec))
            self._held.update(zip(missing, decoded, strict=True))

    def in_parts(
        self, frames: Sequence[int], region: Region, count: int
    ) -> Iterator[Sequence[int]]:
        """Holds `region` of `count` of the ascending `frames` at a time, over one pass."""
        stream, self._held_region = self.clip._stream(frames, region), region
        try:
            for start in range(0, len(frames), count):
                part = frames[start : start + count]
                self._held.update(zip(part, stream, strict=False))
                yield part
                self._held.clear()
            next(stream, None)  # lets it hand its decoder back
        finally:
            self._held, self._held_region = {}, Region.whole(self.spec)

    def part(self, frames: Sequence[int], region: Region) -> FrameSource:
        """A source that holds only `region` of `frames`, in their order."""
        top, bottom, left, right = region
        distinct, (y, _, x, _) = sorted(set(frames)), self._held_region
        decoded: Sequence[Pixels]
        if self._held.keys() >= set(distinct):
            decoded = [
                self._held[at][:, top - y : bottom - y, left - x : right - x] for at in distinct
            ]
        else:
            decoded = self.clip._decode(distinct, region)
        by_index = dict(zip(distinct, decoded, strict=True))
        spec = Spec(len(frames), self.spec.channels, bottom - top, right - left, self.spec.dtype)
        return FrameSource([by_index[index] for index in frames], spec)

    def tensor(self, frames: Sequence[int], region: Region) -> torch.Tensor:
        part = self.part(frames, region)
        return part.tensor(range(len(frames)), Region.whole(part.spec))

    def memory(self, frames: Sequence[int]) -> Memory:
        return self.part(frames, Region.whole(self.spec)).memory(range(len(frames)))


def decoded(jobs: Sequence[Job]) -> list[Job]:
    """The same jobs over decoded pixels. The jobs of one clip share one pass of its decoder."""
    by_clip: dict[int, list[Job]] = {}
    for job in jobs:
        by_clip.setdefault(job.clip, []).append(job)
    return [job for own in by_clip.values() for job in _decoded_clip(own)]


def _decoded_clip(jobs: list[Job]) -> list[Job]:
    source = jobs[0].source
    if not isinstance(source, LazySource):
        return jobs
    region = Region.around([job.track.stages[0].region for job in jobs])
    part = source.part([frame for job in jobs for frame in job.track.frames], region)
    result = []
    for _, track, clip, _ in jobs:
        frames = range(track.first, track.first + len(track.frames))
        stages = [track.stages[0].reading(region), *track.stages[1:]]
        result.append(Job(part, track._replace(frames=frames, stages=stages), clip))
    return result
