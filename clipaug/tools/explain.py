"""Saying what a call would do, without doing it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from clipaug.backends.sources import DenseSource, Source
from clipaug.backends.work import Job, Work
from clipaug.engine.drawn import Drawn
from clipaug.engine.execution import Order, work_for
from clipaug.engine.forms import form_after
from clipaug.engine.keys import Seed
from clipaug.engine.lazy import LazySource
from clipaug.engine.selection import select
from clipaug.engine.structures import name
from clipaug.plan.plan import describe, view_ops
from clipaug.plan.program import Statistic
from clipaug.plan.spec import dtype_name
from clipaug.plan.stage import Stage
from clipaug.plan.text import html_table
from clipaug.process import thread_budget
from clipaug.tools.passes import is_blend, kernel_words, pieces_of
from clipaug.tools.steps import given_pipeline, given_sample
from clipaug.transforms.base import Transform

_MOST_LINES = 16
_WIDTH = 90


class Explanation:
    """What `explain` found. Print it, or read `backend`, `reason` and `threads`."""

    def __init__(
        self, backend: str, reason: str, threads: int, sections: dict[str, list[str]]
    ) -> None:
        self.backend, self.reason, self.threads = backend, reason, threads
        self._sections = {title: _capped(lines) for title, lines in sections.items() if lines}

    def __repr__(self) -> str:
        return "\n".join(
            f"{'' if index else title:9}{part}"
            for title, lines in self._sections.items()
            for index, part in enumerate(part for line in lines for part in _folded(line))
        )

    def _repr_html_(self) -> str:
        rows = [(title, "\n".join(lines)) for title, lines in self._sections.items()]
        return html_table("", (), rows)


def explain(
    pipeline: Any, *inputs: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
) -> Explanation:
    """The stages, the region read, and the backend and threads that a call would use here.

    A random pipeline is shown for one draw: that of `seed`, or of seed 0.
    """
    transform = given_pipeline("explain", pipeline)
    settings = transform._pipeline()
    if seed is None and seeds is None:
        seed = 0
    with Drawn(settings, given_sample(*inputs), seed, seeds) as drawn:
        order, barrier = drawn.journeys(0)[0].order(), drawn.drawings[0][0].barrier
        views = view_ops(tuple(order.ops))
        # A blend's chains are listed among the ops only.
        parts = pieces_of(order._replace(ops=views[0]), _stand_in)
        works = [work_for([piece], 4) for piece in parts if not is_blend(piece)]
        backend, reason = select(works[-1], settings.backend)
        stages = []
        for number, work in enumerate(works, 1):
            if len(works) > 1:
                stages.append("piece {}, on {}: {}".format(number, *select(work, settings.backend)))
            stages += _stage_lines(work)

    sources, forms, rank = drawn.clips[0]
    threads, threads_reason = _threads(backend)
    batch = f"; the first of {len(sources)} clips is shown" if rank == 5 else ""
    form = "a lazy clip" if isinstance(sources[0], LazySource) else forms[0]
    sections = {
        "input": [f"{sources[0].spec}, {form}, on {sources[0].device}{batch}"],
        "backend": [f"{backend}{_instruction_set(backend)}: {reason}"],
        "threads": [f"{threads}: {threads_reason}"] if sources[0].device.type == "cpu" else [],
        "ops": describe(tuple(order.ops)) or ["none"],
        "stages": stages,
    }
    if len(views) > 1:
        sections["views"] = [f"{len(views)}; stages and output are those of the first"]
    if len(drawn.clips) > 1:
        paths = ", ".join(name(lead.path) for lead in drawn.leads)
        sections["clips"] = [f"{paths}; the first is shown"]
    sections["targets"] = _target_lines(drawn, transform)
    if barrier:
        sections["then"] = [f"{barrier.name} runs on each clip. Later steps are drawn after it."]
    else:
        sections["output"] = [f"{order.spec}, {form_after(forms[0], views[0])}"]
    return Explanation(backend, reason, threads, sections)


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


def _stand_in(piece: Order) -> Source:
    """It stands for the piece's result, and takes no memory."""
    needs_gradient = any(tensor.requires_grad for tensor in piece.source.tensors())
    result = torch.empty(1, 1, 1, 1, device=piece.source.device, requires_grad=needs_gradient)
    return DenseSource(result, piece.spec)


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


def _capped(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"and {more} more"] if more > 0 else lines


def _folded(line: str) -> list[str]:
    """A long line, broken between its clauses."""
    first, *clauses = line.split("; ")
    parts = [first]
    for clause in clauses:
        parts[-1] += ";"
        if len(parts[-1]) + len(clause) < _WIDTH:
            parts[-1] += f" {clause}"
        else:
            parts.append(f"   {clause}")
    return parts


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
        steps.append(kernel_words(stage))
    for way, axis in (("horizontally", stage.x), ("vertically", stage.y)):
        if axis.direction != axis.step:
            steps.append(f"flip {way}")
    if stage.border:
        steps.append(f"pad {stage.border.name.lower()}")
    steps += map(str, stage.program)
    return [*steps, f"write {stage.y.size}x{stage.x.size} {dtype_name(stage.dtype)}"]
