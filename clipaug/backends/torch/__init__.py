"""Plain tensor code for any device. It is differentiable on floats."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from clipaug.backends.torch import kernels
from clipaug.backends.torch.geometry import moved, needed_region
from clipaug.backends.torch.pointwise import Statistics, run_program, stored, summarise
from clipaug.backends.work import Job, Work
from clipaug.plan.stage import Kernel, Region, Stage

# Every step is a pass over memory, so on a CPU it takes about a cache's worth of frames at a time.
_VALUES_PER_THREAD = 1 << 20


def lacks(work: Work) -> str | None:
    return None


def run(work: Work) -> torch.Tensor:
    output = work.output
    if work.needs_gradient:
        # One cat has one backward step. Each write into a shared result would copy its gradient.
        joined = torch.cat([_run_frames(job, range(len(job.track.frames))) for job in work.jobs])
        batch: torch.Tensor = joined.to(output.spec.dtype).unflatten(0, (output.clips, -1))
        ordered = batch.permute(0, *(1 + "TCHW".index(axis) for axis in output.layout))
        return ordered.contiguous().view(output.shape)

    result = torch.empty(output.shape, dtype=output.spec.dtype, device=work.device)
    batch = output.as_batch(result)
    for job in work.jobs:
        landing = batch[job.clip, job.track.first :]
        for part in _chunks(job, work):
            into = landing[part.start : part.stop]
            into.copy_(_run_frames(job, part, into))  # nothing is copied if it was made there
    return result


def _chunks(job: Job, work: Work) -> Iterator[range]:
    numbers, spec = range(len(job.track.frames)), work.output.spec
    step = len(numbers)
    if work.device.type == "cpu" and not any(map(_is_done_once, job.track.stages)):
        values = _VALUES_PER_THREAD * torch.get_num_threads()
        step = max(values // (spec.channels * spec.height * spec.width), 1)
    return (numbers[start : start + step] for start in range(0, len(numbers), step))


def _is_done_once(stage: Stage) -> bool:
    """Statistics of the whole clip need all frames, and an elastic field is dear to make."""
    return stage.kernel is Kernel.ELASTIC or any(each.parameters[1] for each in stage.reductions)


def _run_frames(job: Job, part: range, into: torch.Tensor | None = None) -> torch.Tensor:
    """Part of a track as (T, C, H, W), in values that a plain cast takes to the output's dtype.

    They may be made in `into`.
    """
    first, *later = job.track.stages
    frames = job.track.frames[part.start : part.stop]
    held = Region.whole(job.source.spec)
    region = needed_region(first, held, job.source.device)
    clip = job.source.tensor(frames, region)
    partner = job.partner.tensor(frames, region) if job.partner else None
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
