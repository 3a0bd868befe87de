"""What each stage of a pipeline costs."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from clipaug.backends.launch import Job, Output
from clipaug.backends.sources import CPU, ClipBatch, DenseSource, Source
from clipaug.compiler.builder import build_schedule
from clipaug.compiler.schedule import Accumulate, Combine, Decode, Run
from clipaug.compiler.selection import backend_named
from clipaug.plan import ops
from clipaug.plan.fusion import fuse
from clipaug.plan.markers import Callback
from clipaug.plan.ops import Op, follow_frame
from clipaug.plan.spec import Spec, with_length
from clipaug.plan.stage import Stage
from clipaug.plan.template import FrameGroup
from clipaug.runtime.call import Call
from clipaug.runtime.executor import Executor, Runner
from clipaug.tools.reports import Report, Table, bars, new_figure
from clipaug.tools.steps import Step, Trace, describe_input, given_pipeline, given_sample, seeds_for
from clipaug.tools.tune import settle
from clipaug.transforms.base import Transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWS = 10_000
_KERNEL_OPS = ops.Resize, ops.WarpOp, ops.FilterOp, ops.Mix
_NOT_POINTWISE = *_KERNEL_OPS, ops.SpatialOp, ops.PickFrames


@dataclass(frozen=True)
class StageCost:
    """The time of one stage in a `Profile`. A stage is one pass over memory.

    The stage's name says what takes its time:

    - "decode" reads the frames of a lazy clip.
    - "resample", "warp", "convolve", "filter", "median", "sharpen", "mix", "jpeg", "codec" and
      "blend" run the step that resizes, rotates, blurs and so on, with any colour steps after it.
    - "pointwise" runs colour steps, noise and conversions.
    - "copy" runs crops, flips, pads and frame picks that had no other stage to join.
    - "call" runs a callable.

    Attributes:
        name: The kind of stage, from the list above.
        steps: The names of all steps that the stage held in any draw.
        backend: The backend that ran it. It is empty for "decode", "blend" and "call".
        runs: The share of draws that had this stage, from 0 to 1.
        ms: Its milliseconds per call, as a mean over all draws, including those without it.
    """

    name: str
    steps: tuple[str, ...]
    backend: str
    runs: float
    ms: float


@dataclass(frozen=True, repr=False)
class Profile(Report):
    """The times that `profile` measured.

    It prints as a table. As the last value of a notebook's cell, it also shows a chart.

    Attributes:
        source: The input's shape, dtype, layout and device, in words.
        draws: The number of draws that were timed.
        stages: A `StageCost` for each stage, with its `name`, `steps`, `backend`, `runs` and `ms`.
        ms: The mean milliseconds of a whole call. It is timed separately, so it is not the sum of
            the stages.
    """

    source: str
    draws: int
    stages: Sequence[StageCost]
    ms: float

    def _tables(self) -> list[Table]:
        total = sum(stage.ms for stage in self.stages)
        rows = [
            (
                *(stage.name, f"{stage.ms:.2f}", f"{stage.ms / total:.0%}", f"{stage.runs:.0%}"),
                *(stage.backend, ", ".join(stage.steps)),
            )
            for stage in self.stages
        ]
        rows.append(("whole call", f"{self.ms:.2f}", "", "", "", "with drawing and targets"))
        title = f"A call on {self.source}, on average over {self.draws} draws"
        header = "stage", "ms", "share", "in draws", "backend", "steps"
        return [Table(title, header, rows, (1, 2, 3))]

    def plot(self) -> Figure:
        """Draw a bar chart of the time that each stage takes.

        Returns:
            A matplotlib figure.

        Raises:
            ImportError: If matplotlib is missing. The "notebook" extra installs it.
        """
        labels = [
            "\n".join([f"[{stage.name}]", *textwrap.wrap(", ".join(stage.steps), 55, max_lines=2)])
            for stage in self.stages
        ]
        figure = new_figure(9, 0.9 + 0.55 * len(labels))
        axes, times = figure.subplots(), [stage.ms for stage in self.stages]
        bars(axes, labels, times, [f"{ms:.2f}" for ms in times])
        axes.set_xlabel(f"milliseconds a call; the whole call takes {self.ms:.2f}")
        return figure


def profile(pipeline: Any, *inputs: Any, n: int = 16, seed: int = 0) -> Profile:
    """Measure where a pipeline spends its time.

    clipaug fuses steps into stages, each of which is one pass over memory. Time therefore belongs
    to stages, and the result names the steps that each stage holds. A step may appear in several
    stages: it joins whichever stage a draw puts next to it, and a resized crop or a policy such as
    `RandAugment` may span two.

    Each stage is timed alone, on the input's device, and so is the whole call. Some work counts
    only in the whole call: drawing, moving targets, and steps that come after a callable in
    `PerFrame` or between two callables in `Views`. Each time is the lesser of two runs, except that
    the "decode", "blend" and "call" stages run once.

    Run it on an idle machine. To measure workers and the transfer to a GPU, use `tune`.

    Args:
        pipeline: A transform, a torchvision transform, a callable, or a list of these. Anything but
            a clipaug transform is put in a `Compose`, and the seeds are those of that `Compose`.
        *inputs: What you would pass to the pipeline: a clip, a batch, or a sample with targets. A
            path is opened with `ca.open`.
        n: The number of draws to time, from 1 to 10,000.
        seed: The seed of the first draw. The others count up from it.

    Returns:
        A `Profile`, to print or to show in a notebook.

    Example:
        >>> aug = ca.Compose([ca.Resize(112), ca.GaussianBlur(5)])
        >>> costs = ca.profile(aug, torch.zeros(4, 3, 240, 320, dtype=torch.uint8), n=2)
        >>> [(stage.name, stage.steps) for stage in costs.stages]
        [('resample', ('Resize',)), ('convolve', ('GaussianBlur',))]
    """
    transform, sample = given_pipeline("profile", pipeline), given_sample(*inputs)
    seeds = seeds_for("profile", n, seed, _MOST_DRAWS)
    with Call(transform._pipeline(), sample) as call:
        source, device = describe_input(call), call.clips[0].sources[0].device
    whole, draws = 0.0, []
    for draw_seed in seeds:
        whole += timed(partial(transform, sample, seed=draw_seed), device, 2)[1]
        draws.append(_TimingRunner(transform).time_call(sample, draw_seed))
    return Profile(source, n, _costs(draws), whole * 1e3 / n)


class Timing(NamedTuple):
    name: str
    lead: Step | None  # with the name, it identifies a stage from one draw to the next
    steps: frozenset[Step]
    backend: str
    seconds: float


def timed(run: Callable[[], Any], device: torch.device, repeats: int = 1) -> tuple[Any, float]:
    """The last result, and the least time. A first run may compile, or fault in new memory."""
    times = []
    for _ in range(repeats):
        result = None  # its memory is free for the next run, as in a training loop
        settle(device)
        start = perf_counter()
        result = run()
        settle(device)
        times.append(perf_counter() - start)
    return result, min(times)


class _Waiting(NamedTuple):
    """Frames that have stages left to run, and the ops that each of those holds."""

    source: Source
    partner: Source | None
    group: FrameGroup
    ops: list[list[Op]]


# Stages run together if they have the same name, leading step, and spec and layout of the result.
_Likeness = tuple[str, Step | None, Spec, str]


class _TimingRunner(Runner):
    """Runs a call's own schedules, with a clock round each of their steps."""

    def __init__(self, transform: Transform) -> None:
        self.trace = Trace(transform, self._timed_callback)
        self.timings: list[Timing] = []
        super().__init__(self.trace.pipeline.backend)

    def time_call(self, sample: Any, seed: int) -> list[Timing]:
        with Call(self.trace.pipeline, sample) as call:
            call.draw(seed).run_clips(self)
        return self.timings

    def run(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Any:
        # A cached schedule has the ops of an earlier call, whose steps the trace does not know.
        executor = Executor(build_schedule(clips, plans, self.backend), clips.sources)
        return executor.run(partial(self._time_step, executor, clips.sources[0].device))

    def _timed_callback(self, step: Step, callback: Callback) -> Callback:
        def function(clip: Any, *more: Any) -> Any:
            device = clip.device if isinstance(clip, torch.Tensor) else CPU
            result, seconds = timed(partial(callback.function, clip, *more), device)
            self.timings.append(Timing("call", step, frozenset([step]), "", seconds))
            return result

        return callback._replace(function=function)

    def _time_step(self, executor: Executor, device: torch.device, step: Any) -> None:
        if type(step) is Decode:
            seconds = timed(partial(executor.run_step, step), device)[1]
            self.timings.append(Timing("decode", None, frozenset(), "", seconds))
        elif type(step) in (Run, Accumulate, Combine) and step.blend:
            seconds, steps = (
                timed(partial(executor.run_step, step), device)[1],
                self._steps([step.blend]),
            )
            self.timings.append(Timing("blend", steps[0], frozenset(steps), "", seconds))
        else:
            if type(step) is Run:
                self._time_stages(step, executor)
            executor.run_step(step)

    def _steps(self, drawn: Sequence[Op]) -> list[Step]:
        return [step for op in drawn for step, _ in self.trace.authors(op)]

    def _time_stages(self, step: Run, executor: Executor) -> None:
        """A launch runs all of its stages in one go, so each is run by itself first."""
        buffers, specs, waiting = executor.buffers, executor.schedule.specs, []
        for job in step.launch.jobs:
            source, group, partner, request = (
                job.source,
                job.group,
                job.partner,
                step.requests[job.clip],
            )
            by_stage = _ops_by_stage(specs[request.source], request.ops, group.first)
            other = None if partner is None else buffers[partner]
            waiting.append(_Waiting(buffers[source], other, group, by_stage))
        while waiting:
            alike: dict[_Likeness, list[_Waiting]] = {}
            for frames in waiting:
                alike.setdefault(self._likeness(frames, step), []).append(frames)
            waiting = [left for item in alike.items() for left in self._time_stage(step, *item)]

    def _likeness(self, waiting: _Waiting, step: Run) -> _Likeness:
        stage, held = waiting.group.stages[0], waiting.ops[0]
        if stage.kernel or stage.filter:
            leading: list[Op] = [op for op in held if isinstance(op, _KERNEL_OPS)]
        else:
            leading = [op for op in held if not isinstance(op, _NOT_POINTWISE)]
        lead, frames = min(self._steps(leading), default=None), len(waiting.group.frames)
        spec = Spec(frames, stage.channels, stage.y.size, stage.x.size, stage.dtype)
        layout = step.launch.output.layout if len(waiting.ops) == 1 else "TCHW"
        return _name(stage), lead, spec, layout

    def _time_stage(self, step: Run, like: _Likeness, alike: list[_Waiting]) -> Iterator[_Waiting]:
        """Run the next stage of each, and give those that have more."""
        (name, lead, spec, layout), backend = like, step.choice.backend
        sources = [
            source
            for frames in alike
            for source in (frames.source, frames.partner or frames.source)
        ]
        jobs = [
            Job(
                2 * at,
                group.with_stages(group.frames, group.windowed_stages[:1])._replace(first=0),
                at,
                2 * at + 1 if partner else None,
            )
            for at, (_, partner, group, _) in enumerate(alike)
        ]
        output = Output.of(spec, layout, len(jobs), 5)
        launch = step.launch._replace(jobs=jobs, output=output, wants_images=False)
        run = partial(backend_named(backend).run, launch, sources)
        result, seconds = timed(run, launch.device, 2)
        steps = frozenset(step for frames in alike for step in self._steps(frames.ops[0]))
        self.timings.append(Timing(name, lead, steps, backend, seconds))
        for clip, (_, _, group, by_stage) in zip(result, alike, strict=True):
            if len(by_stage) > 1:
                rest = group.with_stages(range(spec.num_frames), group.template.stages[1:])
                yield _Waiting(DenseSource(clip, spec), None, rest, by_stage[1:])


def _name(stage: Stage) -> str:
    if stage.kernel or stage.filter:
        return stage.kernel.name.lower()
    return "pointwise" if stage.program else "copy"


def _ops_by_stage(source: Spec, segment: Sequence[Op], frame: int) -> list[list[Op]]:
    """An op belongs to the stage that is the last once it has been fused."""
    chain, source = follow_frame(segment, frame)[1], with_length(source, 1)
    by_stage: list[list[Op]] = [[op for op in segment if type(op) is ops.PickFrames]]
    for count, op in enumerate(chain, 1):
        stages = len(fuse(source, chain[:count])[0].template.stages)
        by_stage += [[] for _ in range(stages - len(by_stage))]
        by_stage[-1].append(op)
    return by_stage


def _costs(draws: list[list[Timing]]) -> list[StageCost]:
    found: dict[tuple[str, Step | None, str], list[tuple[int, Timing]]] = {}
    for number, timings in enumerate(draws):
        for timing in timings:
            found.setdefault((timing.name, timing.lead, timing.backend), []).append(
                (number, timing)
            )
    placed = []
    for (name, lead, backend), entries in found.items():
        steps = sorted(frozenset[Step]().union(*(timing.steps for _, timing in entries)))
        runs = len({number for number, _ in entries}) / len(draws)
        ms = sum(timing.seconds for _, timing in entries) * 1e3 / len(draws)
        cost = StageCost(name, tuple(step.name for step in steps), backend, runs, ms)
        place = (lead or steps[0]).number if steps else -1 if name == "decode" else math.inf
        placed.append((place, cost))
    return [cost for _, cost in sorted(placed, key=lambda pair: pair[0])]
