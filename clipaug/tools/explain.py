"""Saying what a call would do, without doing it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.backends.work import Job, Work
from clipaug.engine.barriers import order_of
from clipaug.engine.call import Drawn
from clipaug.engine.execution import work_for
from clipaug.engine.keys import Seed
from clipaug.engine.machine import thread_budget
from clipaug.engine.selection import select
from clipaug.plan.fusing import Stage
from clipaug.plan.plan import describe
from clipaug.plan.spec import dtype_name
from clipaug.transforms.adopting import adopt
from clipaug.transforms.base import as_sample

_MOST_LINES = 12


class Explanation:
    """What `explain` found. Print it, or read `backend`, `reason` and `threads`."""

    def __init__(self, backend: str, reason: str, threads: int, lines: list[str]) -> None:
        self.backend, self.reason, self.threads = backend, reason, threads
        self._lines = lines

    def __repr__(self) -> str:
        return "\n".join(self._lines)


def explain(
    pipeline: Any, *inputs: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
) -> Explanation:
    """The stages, the region read, and the backend and threads that a call would use here.

    A random pipeline is shown for one draw: that of `seed`, or of seed 0.
    """
    settings = adopt(pipeline, "explain")._pipeline()
    if seed is None and seeds is None:
        seed = 0
    with Drawn(settings, as_sample(inputs), seed, seeds) as drawn:
        sources, forms, rank = drawn.clips
        orders = list(map(order_of, sources, forms, drawn.drawings))
        barrier = next((each.barrier for each in drawn.drawings if each.barrier), None)
        work = work_for(orders[:1], min(rank, 4)) if barrier else work_for(orders, rank)
        backend, reason = select(work, settings.backend)

    threads, threads_reason = _threads(backend)
    batch = f"; the first of {len(sources)} clips is shown" if rank == 5 else ""
    lines = [
        f"input    {sources[0].spec}, {forms[0]}, on {work.device}{batch}",
        f"backend  {backend}{_instruction_set(backend)}: {reason}",
        *([f"threads  {threads}: {threads_reason}"] if work.device.type == "cpu" else []),
        *_section("ops", describe(tuple(orders[0].ops)) or ["none"]),
        *_section("stages", _stage_lines(work)),
    ]
    if barrier:
        lines.append(f"then     {barrier.name} runs on each clip. Later steps are drawn after it.")
    else:
        lines.append(f"output   {orders[0].spec}, {orders[0].form}")
    return Explanation(backend, reason, threads, lines)


def _threads(backend: str) -> tuple[int, str]:
    if backend == "native":
        return thread_budget()
    if backend == "torch":
        return torch.get_num_threads(), "torch.get_num_threads()"
    return 1, "this backend uses the calling thread"


def _instruction_set(backend: str) -> str:
    if backend != "native":
        return ""
    from clipaug.backends.native import instruction_set

    return f" ({instruction_set()})"


def _section(title: str, lines: list[str]) -> list[str]:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more"]
    return [f"{title if index == 0 else '':9}{line}" for index, line in enumerate(lines)]


def _stage_lines(work: Work) -> list[str]:
    jobs = [job for job in work.jobs if job.clip == 0]
    lines = []
    for job in jobs:
        frame = f"frame {job.track.first}, " if len(jobs) > 1 else ""
        for number, stage in enumerate(job.track.stages, 1):
            read = _region_read(job) if number == 1 else f"read stage {number - 1}"
            lines.append(f"{frame}{number}: {'; '.join([read, *_steps(stage)])}")
    return lines


def _region_read(job: Job) -> str:
    top, bottom, left, right = job.track.stages[0].region
    share = (bottom - top) * (right - left) / (job.source.spec.height * job.source.spec.width)
    return f"read rows {top}:{bottom}, columns {left}:{right} ({share:.0%} of each frame)"


def _steps(stage: Stage) -> list[str]:
    steps = []
    if stage.filter:
        steps.append(f"resample {stage.filter.name.lower().replace('_', ' ')}")
    for name, axis in (("horizontally", stage.x), ("vertically", stage.y)):
        if axis.direction != axis.step:
            steps.append(f"flip {name}")
    if stage.border:
        steps.append(f"pad {stage.border.name.lower()}")
    steps += map(str, stage.program)
    return [*steps, f"write {stage.y.size}x{stage.x.size} {dtype_name(stage.dtype)}"]
