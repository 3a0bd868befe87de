"""Plain tensor code for any device. It is differentiable on floats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch

from clipaug.backends.launch import Job, Launch
from clipaug.backends.sources import Source
from clipaug.backends.torch import kernels
from clipaug.backends.torch.geometry import moved, needed_region
from clipaug.backends.torch.pointwise import Statistics, run_program, stored, summarise
from clipaug.plan.stage import WARP_FIELD, Kernel, Region, Stage

# Every step is a pass over memory, so on a CPU it takes about a cache's worth of frames at a time.
_VALUES_PER_THREAD = 1 << 20


def lacks(launch: Launch) -> str | None:
    return None


def run(launch: Launch, sources: Sequence[Source]) -> torch.Tensor:
    output = launch.output
    if launch.needs_gradient:
        # One cat has one backward step. Each write into a shared result would copy its gradient.
        joined = torch.cat(
            [
                _run_frames(job, job.group.stages, sources, range(len(job.group.frames)))
                for job in launch.jobs
            ]
        )
        batch: torch.Tensor = joined.to(output.spec.dtype).unflatten(0, (output.clips, -1))
        ordered = batch.permute(0, *(1 + "TCHW".index(axis) for axis in output.layout))
        return ordered.contiguous().view(output.shape)

    result = torch.empty(output.shape, dtype=output.spec.dtype, device=launch.device)
    batch = output.as_batch(result)
    for job in launch.jobs:
        landing, stages = batch[job.clip, job.group.first :], job.group.stages
        for part in _chunks(job, launch):
            into = landing[part.start : part.stop]
            # Nothing is copied if it was made there.
            into.copy_(_run_frames(job, stages, sources, part, into))
    return result


def _chunks(job: Job, launch: Launch) -> Iterator[range]:
    numbers, spec = range(len(job.group.frames)), launch.output.spec
    step = len(numbers)
    if launch.device.type == "cpu" and not any(map(_is_done_once, job.group.template.stages)):
        values = _VALUES_PER_THREAD * torch.get_num_threads()
        step = max(values // (spec.channels * spec.height * spec.width), 1)
    return (numbers[start : start + step] for start in range(0, len(numbers), step))


def _is_done_once(stage: Stage) -> bool:
    """A clip's statistics and a video codec need all frames, and a field is dear to make."""
    has_field = stage.kernel is Kernel.WARP and stage.parameters[WARP_FIELD] is not None
    return (
        has_field
        or stage.kernel is Kernel.CODEC
        or any(reduction.parameters[1] for reduction in stage.reductions)
    )


def _run_frames(
    job: Job,
    stages: Sequence[Stage],
    sources: Sequence[Source],
    part: range,
    into: torch.Tensor | None = None,
) -> torch.Tensor:
    """Some frames as (T, C, H, W), in values that a plain cast takes to the output's dtype.

    They may be made in `into`.
    """
    first, *later = stages
    frames = job.group.frames[part.start : part.stop]
    source = sources[job.source]
    region = needed_region(first, Region.whole(source.spec), source.device)
    clip = source.tensor(frames, region)
    partner = None if job.partner is None else sources[job.partner].tensor(frames, region)
    *earlier, last = first.reading(region), *later
    for stage in earlier:
        clip = _run_stage(clip, partner, stage, part.start, None)
    return _run_stage(clip, partner, last, part.start, into)


def _usable(clip: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    # Few operations take uint16, and float32 holds it exactly.
    return clip.to(torch.float32 if dtype is torch.uint16 else dtype)


def _run_stage(
    clip: torch.Tensor,
    partner: torch.Tensor | None,
    stage: Stage,
    first_frame: int,
    into: torch.Tensor | None,
) -> torch.Tensor:
    clip = _usable(clip, stage.source_dtype)
    statistics: Statistics = {}
    for reduction in stage.reductions:
        values = run_program(moved(clip, reduction), reduction, first_frame, statistics)
        statistics[int(reduction.parameters[2])] = summarise(values, reduction)
    if partner is not None and stage.kernel is Kernel.MIX:
        clip = kernels.mix(clip, _usable(partner, stage.source_dtype), stage)
    else:
        clip = kernels.BY_KERNEL[stage.kernel](clip, stage)
    return stored(run_program(clip, stage, first_frame, statistics, into), stage)
