"""Plain tensor code for any device. It is differentiable on floats."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from clipaug.backends.torch.geometry import moved, needed_region
from clipaug.backends.torch.pointwise import run_program
from clipaug.backends.work import Job, Work
from clipaug.plan.fusing import Region

# Every step is a pass over memory, so on a CPU it takes about a cache's worth of frames at a time.
_VALUES_PER_THREAD = 1 << 20


def lacks(work: Work) -> str | None:
    return None


def run(work: Work) -> torch.Tensor:
    output = work.output
    if work.needs_gradient:
        # One cat has one backward step. Each write into a shared result would copy its gradient.
        joined = torch.cat([_run_frames(job, job.track.frames) for job in work.jobs])
        batch: torch.Tensor = joined.to(output.spec.dtype).unflatten(0, (output.clips, -1))
        ordered = batch.permute(0, *(1 + "TCHW".index(axis) for axis in output.layout))
        return ordered.contiguous().view(output.shape)

    result = torch.empty(output.shape, dtype=output.spec.dtype, device=work.device)
    batch = output.as_batch(result)
    for job in work.jobs:
        first = job.track.first
        for frames in _chunks(job, work):
            batch[job.clip, first : first + len(frames)].copy_(_run_frames(job, frames))
            first += len(frames)
    return result


def _chunks(job: Job, work: Work) -> Iterator[range]:
    frames, spec = job.track.frames, work.output.spec
    step = len(frames)
    if work.device.type == "cpu":
        values = _VALUES_PER_THREAD * torch.get_num_threads()
        step = max(values // (spec.channels * spec.height * spec.width), 1)
    return (frames[start : start + step] for start in range(0, len(frames), step))


def _run_frames(job: Job, frames: range) -> torch.Tensor:
    """(T, C, H, W), holding values that a plain cast takes to the output's dtype."""
    first, *later = job.track.stages
    held = Region(0, job.source.spec.height, 0, job.source.spec.width)
    region = needed_region(first, held, job.source.device)
    clip = job.source.tensor(frames, region)
    for stage in (first.reading(region), *later):
        clip = run_program(moved(clip.to(stage.source_dtype), stage), stage)
    return clip
