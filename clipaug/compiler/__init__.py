"""Compiling drawn plans into a schedule, which says all that will run. No pixel is read here."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import cast

from clipaug.backends.launch import Job, Launch
from clipaug.backends.sources import ClipBatch
from clipaug.compiler import selection
from clipaug.compiler.builder import build_schedule
from clipaug.compiler.schedule import Run, Schedule, Step
from clipaug.plan.axis import new
from clipaug.plan.fusion import STRUCTURE, amounts_of, split_window
from clipaug.plan.ops import Op
from clipaug.plan.template import FrameGroup, Recurring, Window

# Building a schedule costs as much as augmenting a small clip on a CPU. So a single clip's schedule
# is kept, by all that it depends on except the plan's window and amounts. It holds no pixels.
_schedules = Recurring[Schedule](2048)


def compile_schedule(clips: ClipBatch, plans: Sequence[Sequence[Op]], backend: str) -> Schedule:
    """The steps that run each plan on its clip, and give the results in the caller's format."""
    source = clips.sources[0]
    if len(plans) > 1 or source.requires_grad or not source.has_memory:
        return build_schedule(clips, plans, backend)
    window, ops = split_window(plans[0])
    clip = type(source), id(source.spec), source.device, clips.formats[0], *clips[2:]
    key = clip, backend, selection.environment(), not window, *map(STRUCTURE, ops)
    try:
        schedule, amounts = _schedules.kept.get(key), amounts_of(ops)
    except TypeError:  # a subclass's list, or a function, may have no hash
        return build_schedule(clips, plans, backend)
    if not schedule:
        schedule = build_schedule(clips, plans, backend)
        if _schedules.admits(key):
            _keep(key, schedule, window, amounts)
    elif window or amounts:
        run = cast(Run, schedule.steps[0])
        (job,), *launch = run.launch
        frames, first, template, whole_frame, _ = job.group
        group = new(FrameGroup, (frames, first, template, window or whole_frame, amounts))
        jobs = [new(Job, (job.source, group, 0, job.partner))]
        run = new(Run, (new(Launch, (jobs, *launch)), *run[1:]))
        schedule = new(Schedule, ([run], *schedule[1:]))
    return schedule


def _keep(
    key: Hashable, schedule: Schedule, window: Window | None, amounts: Sequence[float]
) -> None:
    """Only native launches are kept, since nothing about them depends on the moment of the call."""
    steps: list[Step] = []
    for step in schedule.steps:
        if type(step) is not Run or step.choice.backend != "native" or len(step.launch.jobs) > 1:
            return
        if amounts and step.launch.jobs[0].group.amounts != amounts:  # some are of nested ops
            return
        steps.append(step._replace(launch=step.launch._replace(packed={})))
    if (window or amounts) and (len(steps) > 1 or schedule.gives_tuple):
        return  # how it is cut may depend on them
    # It holds the spec, so no other gets that id.
    _schedules.kept[key] = schedule._replace(steps=steps)
