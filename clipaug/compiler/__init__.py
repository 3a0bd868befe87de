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
from clipaug.plan.fusion import split_window
from clipaug.plan.ops import Op

_MOST_CACHED = 1024

# Building a schedule costs as much as augmenting a small clip on a CPU. So a single clip's schedule
# is kept, by all that it depends on except the plan's window. It holds no pixels.
_cached: dict[Hashable, Schedule] = {}


def compile_schedule(clips: ClipBatch, plans: Sequence[Sequence[Op]], backend: str) -> Schedule:
    """The steps that run each plan on its clip, and give the results in the caller's format."""
    source = clips.sources[0]
    if len(plans) > 1 or source.requires_grad or not source.has_memory:
        return build_schedule(clips, plans, backend)
    window, ops = split_window(plans[0])
    clip = type(source), id(source.spec), source.device, clips.formats[0], clips.ndim
    key = clip, backend, selection.environment(), not window, *ops
    try:
        schedule = _cached.get(key)
    except TypeError:  # a user has set a transform's attribute to a list, which has no hash
        return build_schedule(clips, plans, backend)
    if not schedule:
        schedule = build_schedule(clips, plans, backend)
        _keep(key, schedule, window is not None)
    elif window:
        run = cast(Run, schedule.steps[0])
        launch = run.launch
        launch = new(Launch, ([new(Job, (*launch.jobs[0][:-1], window))], *launch[1:]))
        schedule = new(Schedule, ([new(Run, (launch, *run[1:]))], *schedule[1:]))
    return schedule


def _keep(key: Hashable, schedule: Schedule, has_window: bool) -> None:
    """Only native launches are kept, since nothing about them depends on the moment of the call."""
    steps: list[Step] = []
    for step in schedule.steps:
        if type(step) is not Run or step.choice.backend != "native" or len(step.launch.jobs) > 1:
            return
        steps.append(step._replace(launch=step.launch._replace(packed={})))
    if has_window and (len(steps) > 1 or schedule.gives_tuple):  # how it is cut may depend on that
        return
    if len(_cached) >= _MOST_CACHED:
        _cached.clear()
    _cached[key] = schedule._replace(steps=steps)  # which holds the spec, so no other gets its id
