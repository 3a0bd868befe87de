"""Saying what a call would do, without doing it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import torch

from clipaug.backends.launch import Job
from clipaug.backends.sources import ClipBatch
from clipaug.compiler.schedule import Accumulate, Combine, Decode, Gather, Run, Schedule
from clipaug.plan.errors import InputError
from clipaug.plan.ops import Op, format_after, spec_after, view_ops
from clipaug.plan.plan import describe
from clipaug.plan.program import Statistic
from clipaug.plan.spec import Spec, dtype_name
from clipaug.plan.stage import Region, Stage
from clipaug.plan.text import counted, html_table
from clipaug.process import thread_budget
from clipaug.runtime.call import Call
from clipaug.runtime.executor import Executor, Runner
from clipaug.runtime.pipeline import Seed
from clipaug.runtime.tree import name
from clipaug.tools.steps import describe_clip, describe_input, given_pipeline, given_sample
from clipaug.transforms.base import Transform

_MOST_LINES = 48
_WIDTH = 90


class Explanation:
    """How one call would run on this machine, as `explain` found it.

    Print it, or end a notebook's cell with it, to see the whole report. If the call runs in several
    pieces, the attributes describe the last one.

    Attributes:
        backend: The backend that would run the call: "native", "triton", "torch" or "pil".
        reason: Why that backend was chosen, in words.
        threads: The number of CPU threads that the backend would use.
    """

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
    """Say how one call of a pipeline would run on this machine, without running it.

    The report has these parts, where they apply:

    - "input" and "output" give the shape, dtype and layout that you pass and get back.
    - "backend" and "threads" say which backend runs the call and on how many threads, and why.
    - "ops" lists the operations that the steps drew.
    - "stages" lists the passes over memory into which those are fused, and the frames and region
      that are read. Stages that go to a backend together are called a piece.
    - "kernels" names the GPU kernels.
    - "targets" lists the targets that follow the clip.

    The report describes one draw. If there are several clips or views, it describes the first. It
    ends at the first callable, because later steps are drawn only once that has run.

    Args:
        pipeline: A transform, a torchvision transform, a callable, or a list of these. Anything but
            a clipaug transform is put in a `Compose`, and the seeds are those of that `Compose`.
        *inputs: What you would pass to the pipeline: a clip, a batch, or a sample with targets. A
            path is opened with `ca.open`.
        seed: The seed of the draw to explain: an integer or a tuple of integers. If neither this
            nor `seeds` is given, seed 0 is used.
        seeds: For a batch, one seed for each clip, in place of `seed`.

    Returns:
        An `Explanation`, to print or to show in a notebook.

    Example:
        >>> aug = ca.Compose([ca.RandomResizedCrop(112), ca.ToLayout("CTHW")])
        >>> print(ca.explain(aug, torch.zeros(8, 3, 240, 320, dtype=torch.uint8)))
        input    8x3x240x320 uint8, a tensor in TCHW, on cpu
        ...
        output   3x8x112x112 uint8, a tensor in CTHW
    """
    transform = given_pipeline("explain", pipeline)
    with Call(transform._pipeline(), given_sample(*inputs)) as call:
        drawing = (
            call.draw(0 if seed is None and seeds is None else seed, seeds).plans[0].drawings[0]
        )
        ops, graph_break = tuple(drawing.ops), drawing.graph_break
        executor, failure = _first_executor(call, ops)

    runs = [step for step in executor.schedule.steps if type(step) is Run]
    (backend, reason), (sources, _, ndim, _) = runs[-1].choice, call.clips[0]
    threads, threads_reason = _threads(backend)
    batch = f"; the first of {len(sources)} clips is shown" if ndim == 5 else ""
    sections = {
        "input": [describe_input(call) + batch],
        "backend": [f"{backend}{_instruction_set(backend)}: {reason}"],
        "threads": [f"{threads}: {threads_reason}"] if sources[0].device.type == "cpu" else [],
        "ops": describe(ops) or ["none"],
        "stages": list(_schedule_lines(executor.schedule)),
        "kernels": list(executor.prepare().gpu_kernels()),
    }
    if (views := len(view_ops(ops))) > 1:
        sections["views"] = [f"{views}; the output is that of the first"]
    if len(call.clips) > 1:
        paths = ", ".join(name(clip.path) for clip in call.sample.clips)
        sections["clips"] = [f"{paths}; the first is shown"]
    sections["targets"] = _target_lines(call, transform)
    if graph_break:
        sections["then"] = [
            f"{graph_break.name} runs on each clip. Later steps are drawn after it."
        ]
    else:
        sections["output"] = [_output_line(call.clips[0], ops, failure)]
    return Explanation(backend, reason, threads, sections)


def _output_line(clips: ClipBatch, ops: Sequence[Op], failure: InputError | None) -> str:
    """The result's first view, with the shape that the caller gets."""
    if failure:
        return f"none, since the call would raise: {failure}"
    (sources, formats, ndim, of_images), view = clips, view_ops(tuple(ops))[0]
    spec, format = spec_after(sources[0].spec, view), format_after(formats[0], view)
    if ndim == 3 and spec.num_frames > 1:  # an image that has gained frames
        ndim = 4
    return describe_clip(spec, format, ndim, len(sources), of_images)


class _Compiled(Exception):
    """Carries a call's first executor out of it."""


class _StoppingRunner(Runner):
    def run(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> NoReturn:
        raise _Compiled(self.executor(clips, plans))


def _first_executor(call: Call, ops: Sequence[Op]) -> tuple[Executor, InputError | None]:
    """Takes the call's own way, up to the moment before it would touch a pixel."""
    runner, (sources, formats, ndim, _) = _StoppingRunner(call.pipeline.backend), call.clips[0]
    try:
        call.run_clips(runner)
    except _Compiled as stop:
        executor: Executor = stop.args[0]
    except InputError as error:  # the call would fail, but its first clip can still be shown
        return runner.executor(ClipBatch(sources[:1], formats[:1], ndim), [ops]), error
    return executor, None


def _target_lines(call: Call, transform: Transform) -> list[str]:
    targets = [target for target in call.targets if 0 in target.parts]
    lines = [f"{name(target.item_path)}: {target.parts[0].target!r}" for target in targets]
    watchers = {type(step).__name__ for step in transform._walk() if step._looks_at_targets}
    if targets and watchers:
        lines.append(
            f"{', '.join(sorted(watchers))} looks at them, and so waits for a GPU that holds them"
        )
    return lines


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


def _schedule_lines(schedule: Schedule) -> Iterator[str]:
    """The steps that the first clip goes through. Users know a launch as a piece."""
    specs, runs = schedule.specs, [step for step in schedule.steps if type(step) is Run]
    origins, number, for_others = {0: "the clip"}, 0, 0  # of the buffers that are the first clip's
    for step in schedule.steps:
        if type(step) is Decode and step.source == 0:
            origins[step.target] = "what was decoded"
            yield f"decode: {_region_read(step.frames, step.region, specs[0])}"
        elif type(step) is Accumulate and step.total in origins:
            origins[step.target] = "the blend"
            yield f"blend: add {origins[step.part]} to {origins[step.total]}"
        elif type(step) is Combine and step.reads[0] in origins:
            origins[step.target] = "what they combine to"
            yield f"combine: {' and '.join(origins[source] for source in step.reads)}"
        elif type(step) is Gather and step.source in origins:
            origins[step.target] = "their frames"
        elif type(step) is Run:
            if (source := step.launch.jobs[0].source) not in origins:
                for_others += 1
                continue
            number += 1
            if not step.format:
                origins[step.target] = f"piece {number}"
            if len(runs) > 1:
                backend, reason = step.choice
                why = "" if step.choice == runs[-1].choice else f": {reason}"
                yield f"piece {number}, on {backend}, from {origins[source]}{why}"
            yield from _stage_lines([job for job in step.launch.jobs if job.clip == 0], specs)
    if for_others:
        yield f"{counted(for_others, 'more piece')} for the other clips"


def _stage_lines(jobs: Sequence[Job], specs: Sequence[Spec]) -> Iterator[str]:
    for job in jobs:
        source, group = job.source, job.group
        frame = f"frame {group.first}, " if len(jobs) > 1 else ""
        for number, stage in enumerate(group.stages, 1):
            read = f"read stage {number - 1}"
            if number == 1:
                read = _region_read(group.frames, stage.region, specs[source])
            yield f"{frame}{number}: {'; '.join([read, *_stage_words(stage)])}"


def _region_read(frames: Sequence[int], region: Region, source: Spec) -> str:
    top, bottom, left, right = region
    share = (bottom - top) * (right - left) / (source.height * source.width)
    count = f"{len(set(frames))} of {source.num_frames} frames"
    return f"read {count}, rows {top}:{bottom}, columns {left}:{right} ({share:.0%} of each)"


def _stage_words(stage: Stage) -> list[str]:
    statistics = [Statistic(int(reduction.parameters[0])) for reduction in stage.reductions]
    steps = [f"measure {statistic.name.lower()}" for statistic in statistics]
    if stage.kernel or stage.filter:
        names = [stage.kernel.name, stage.filter.name] if stage.filter else [stage.kernel.name]
        steps.append(" ".join(names).lower().replace("_", " "))
    for way, axis in (("horizontally", stage.x), ("vertically", stage.y)):
        if axis.direction != axis.step:
            steps.append(f"flip {way}")
    if stage.border:
        steps.append(f"pad {stage.border.name.lower()}")
    steps += map(str, stage.program)
    return [*steps, f"write {stage.y.size}x{stage.x.size} {dtype_name(stage.dtype)}"]
