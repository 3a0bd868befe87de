"""Saying what a call would do, without doing it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from clipaug.backends.sources import DenseSource
from clipaug.backends.work import Job, Work
from clipaug.engine.drawn import Drawn
from clipaug.engine.execution import Order, work_for
from clipaug.engine.forms import form_after
from clipaug.engine.keys import Seed
from clipaug.engine.machine import thread_budget
from clipaug.engine.selection import select
from clipaug.engine.structures import name
from clipaug.plan.cuts import picking_early, pieces
from clipaug.plan.frames import all_ops
from clipaug.plan.ops import Blend, Mix, spec_after
from clipaug.plan.plan import describe, view_ops
from clipaug.plan.program import Statistic
from clipaug.plan.spec import dtype_name
from clipaug.plan.stage import Stage
from clipaug.transforms.adopting import adopt
from clipaug.transforms.base import Transform, as_sample

_MOST_LINES = 16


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
    if not callable(pipeline):
        raise TypeError(f"explain(pipeline, clip): got a {type(pipeline).__name__} first.")
    transform = adopt(pipeline, "explain")
    settings = transform._pipeline()
    if seed is None and seeds is None:
        seed = 0
    with Drawn(settings, as_sample(inputs), seed, seeds) as drawn:
        order, barrier = drawn.journeys(0)[0].order(), drawn.drawings[0][0].barrier
        views = view_ops(tuple(order.ops))
        works = _works(order._replace(ops=views[0]))
        backend, reason = select(works[-1], settings.backend)
        stages = []
        for number, work in enumerate(works, 1):
            if len(works) > 1:
                stages.append("piece {}, on {}: {}".format(number, *select(work, settings.backend)))
            stages += _stage_lines(work)

    sources, forms, rank = drawn.clips[0]
    threads, threads_reason = _threads(backend)
    batch = f"; the first of {len(sources)} clips is shown" if rank == 5 else ""
    lines = [
        f"input    {sources[0].spec}, {forms[0]}, on {sources[0].device}{batch}",
        f"backend  {backend}{_instruction_set(backend)}: {reason}",
        *([f"threads  {threads}: {threads_reason}"] if sources[0].device.type == "cpu" else []),
        *_section("ops", describe(tuple(order.ops)) or ["none"]),
        *_section("stages", stages),
    ]
    if len(views) > 1:
        lines.append(f"views    {len(views)}; stages and output are those of the first")
    if len(drawn.clips) > 1:
        lines.append(
            f"clips    {', '.join(name(lead.path) for lead in drawn.leads)}; the first is shown"
        )
    lines += _section("targets", _target_lines(drawn, transform))
    if barrier:
        lines.append(f"then     {barrier.name} runs on each clip. Later steps are drawn after it.")
    else:
        lines.append(f"output   {order.spec}, {form_after(forms[0], views[0])}")
    return Explanation(backend, reason, threads, lines)


def _target_lines(drawn: Drawn, transform: Transform) -> list[str]:
    own = [
        (target.own_path, target.parts[0].target) for target in drawn.targets if 0 in target.parts
    ]
    lines = [f"{name(path)}: {target!r}" for path, target in own]
    watchers = {type(step).__name__ for step in transform._walk() if step._looks_at_targets}
    if own and watchers:
        lines.append(
            f"{', '.join(sorted(watchers))} looks at them, and so waits for a GPU that holds them"
        )
    return lines


def _works(order: Order) -> list[Work]:
    """The fused pieces of one view. A blend's chains are listed among the ops only."""
    mixes = [at for at, op in enumerate(order.ops) if type(op) is Mix and at]
    bounds = pairwise([0, *mixes, len(order.ops)])
    works, source = [], order.source
    parts = [picking_early(order.ops[low:high]) for low, high in bounds]
    for piece in (piece for part in parts for piece in pieces(part)):
        spec = spec_after(source.spec, piece)
        if Blend not in map(type, all_ops(piece)):
            works.append(work_for([Order(source, piece, spec, order.form)], 4))
        # It stands for the piece's result, and takes no memory.
        needs_gradient = any(tensor.requires_grad for tensor in source.tensors())
        result = torch.empty(1, 1, 1, 1, device=source.device, requires_grad=needs_gradient)
        source = DenseSource(result, spec)
    return works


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
    frames = f"{len(set(job.track.frames))} of {job.source.spec.num_frames} frames"
    return f"read {frames}, rows {top}:{bottom}, columns {left}:{right} ({share:.0%} of each)"


def _steps(stage: Stage) -> list[str]:
    steps = [
        f"measure {Statistic(int(each.parameters[0])).name.lower()}" for each in stage.reductions
    ]
    if stage.kernel or stage.filter:
        words = [stage.kernel.name, stage.filter.name] if stage.filter else [stage.kernel.name]
        steps.append(" ".join(words).lower().replace("_", " "))
    for way, axis in (("horizontally", stage.x), ("vertically", stage.y)):
        if axis.direction != axis.step:
            steps.append(f"flip {way}")
    if stage.border:
        steps.append(f"pad {stage.border.name.lower()}")
    steps += map(str, stage.program)
    return [*steps, f"write {stage.y.size}x{stage.x.size} {dtype_name(stage.dtype)}"]
