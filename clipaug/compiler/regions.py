"""Cutting what a schedule computes and decodes down to the frames and regions that are kept."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from clipaug.backends.launch import Job, Output
from clipaug.backends.sources import Placeholder, Source
from clipaug.compiler.schedule import Accumulate, Combine, Decode, Gather, Run, Step
from clipaug.plan.fusion import can_pick_before, fuse, pick_frames_early, trimmed
from clipaug.plan.ops import (
    FormatOp,
    MaskOp,
    NestedOp,
    Op,
    PickFrames,
    source_frames,
    specs_along,
)
from clipaug.plan.spec import Spec, with_length, with_size
from clipaug.plan.stage import Region

# Steps that need the same region of their inputs as is needed of their result.
_JOINS = Accumulate, Gather


class Head(NamedTuple):
    """The first ops of a plan, up to where its clip is smallest. They can run on any few frames."""

    frames: Sequence[int]  # of the source, for each frame of the result
    ops: list[Op]
    rest: list[Op]
    region: Region  # that they read, or one around it
    result: Spec

    @staticmethod
    def of(source: Spec, plan: Sequence[Op]) -> Head:
        ops = pick_frames_early(plan)
        picks = list(takewhile(lambda op: type(op) is PickFrames, ops))
        frames, ops = source_frames(source.num_frames, picks), ops[len(picks) :]
        specs = specs_along(with_length(source, len(frames)), takewhile(can_pick_before, ops))
        sizes = [spec.nbytes for spec in specs]
        cut = sizes.index(min(sizes))
        head = [op for op in ops[:cut] if not isinstance(op, FormatOp | MaskOp)]
        rest = [op for at, op in enumerate(ops) if at >= cut or isinstance(op, FormatOp | MaskOp)]
        is_nested = any(isinstance(op, NestedOp) or op.joins_launches for op in head)
        region = Region.whole(source) if is_nested else fuse(specs[0], head)[0].region
        return Head(frames, head, rest, region, specs[cut])


def frame_bytes(source: Spec, heads: Sequence[Head]) -> int:
    """The size of the part of one source frame that these heads read."""
    return _cut(with_length(source, 1), Region.around([head.region for head in heads])).nbytes


def full_size_bytes(source: Spec, heads: Sequence[Head]) -> int:
    """What running these heads in one go would hold before they scale it down."""
    distinct = len(set[int]().union(*(head.frames for head in heads)))
    return max(distinct, *(len(head.frames) for head in heads)) * frame_bytes(source, heads)


def _cut(spec: Spec, region: Region) -> Spec:
    return with_size(spec, region.bottom - region.top, region.right - region.left)


def trim_buffers(steps: list[Step], buffers: list[Source]) -> None:
    """Have each step that fills buffers make only the region that later steps read."""
    needed: dict[int, list[Region]] = {}
    moved: dict[int, tuple[int, Region]] = {}  # where a buffer's region is held instead
    for at in reversed(range(len(steps))):
        step = steps[at]
        if type(step) is Run and not step.format:
            filled = range(step.target, step.target + step.launch.output.clips)
        else:
            filled = range(step.target, step.target + 1) if isinstance(step, _JOINS) else range(0)
        if regions := [region for buffer in filled for region in needed.get(buffer, ())]:
            assert isinstance(step, Run | Accumulate | Gather)
            region, spec = Region.around(regions), buffers[step.target].spec
            if region != Region.whole(spec):
                for buffer in () if step.target in moved else filled:
                    moved[buffer] = len(buffers), region
                    buffers.append(Placeholder(_cut(spec, region), buffers[buffer], False))
                steps[at] = step = _writing(step, region)._replace(target=moved[step.target][0])
            if isinstance(step, _JOINS):
                needed |= {source: [region] for source in step.reads}
        for buffer in step.reads if type(step) is Combine else ():
            needed.setdefault(buffer, []).append(Region.whole(buffers[buffer].spec))
        for source, group, _, partner in step.launch.jobs if type(step) is Run else ():
            for buffer in (source,) if partner is None else (source, partner):
                needed.setdefault(buffer, []).append(group.region)
    if moved:
        steps[:] = [_reading(step, moved) for step in steps]


def _writing(step: Run | Accumulate | Gather, region: Region) -> Run | Accumulate | Gather:
    if not isinstance(step, Run):
        return step
    jobs, output = [], step.launch.output
    for job in step.launch.jobs:
        *earlier, last = job.group.windowed_stages
        stages = trimmed([*earlier, last.writing(region)])
        jobs.append(job._replace(group=job.group.with_stages(job.group.frames, stages)))
    output = Output.of(_cut(output.spec, region), output.layout, output.clips, 5)
    return step._replace(launch=step.launch._replace(jobs=jobs, output=output))


def _reading(step: Step, moved: dict[int, tuple[int, Region]]) -> Step:
    def held(buffer: int) -> int:
        return moved[buffer][0] if buffer in moved else buffer

    def reading(job: Job) -> Job:
        if job.source not in moved:
            return job
        job = job.reading(held(job.source), job.group.frames, moved[job.source][1])
        return job if job.partner is None else job._replace(partner=held(job.partner))

    match step:
        case Run():
            launch = step.launch._replace(jobs=list(map(reading, step.launch.jobs)))
            return step._replace(launch=launch)
        case Accumulate():
            return step._replace(total=held(step.total), part=held(step.part))
        case Gather():
            return step._replace(source=held(step.source))
    return step


def decodes(
    steps: Sequence[Step], buffers: list[Source], source: int, parts: Sequence[int]
) -> list[tuple[int, Decode]]:
    """Have the steps read a lazy clip from buffers that hold what they need of it.

    It is decoded in parts, each for the steps from one of `parts` on. Gives the steps that do so,
    each with the position of its first reader.
    """
    by_part = [
        [
            (at, step.launch.jobs, index)
            for at in range(start, end)
            if type(step := steps[at]) is Run
            for index, job in enumerate(step.launch.jobs)
            if job.source == source
        ]
        for start, end in pairwise((*parts, len(steps)))
    ]
    groups = [jobs[index].group for readers in by_part for _, jobs, index in readers]
    if not groups:
        return []
    region, found = Region.around([group.region for group in groups]), []
    stream = tuple(sorted({n for group in groups for n in group.frames})) if parts[1:] else ()
    for readers in by_part:
        frames = sorted({frame for _, jobs, index in readers for frame in jobs[index].group.frames})
        numbers, lazy = {frame: number for number, frame in enumerate(frames)}, buffers[source]
        for _, jobs, index in readers:
            renumbered = [numbers[frame] for frame in jobs[index].group.frames]
            jobs[index] = jobs[index].reading(len(buffers), renumbered, region)
        found.append((readers[0][0], Decode(source, frames, region, len(buffers), stream)))
        buffers.append(Placeholder(_cut(with_length(lazy.spec, len(frames)), region), lazy, False))
    return found
