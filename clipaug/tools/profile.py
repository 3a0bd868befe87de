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

from clipaug.backends.sources import CPU, DenseSource, Source
from clipaug.backends.work import Job, Output, Work
from clipaug.engine.barriers import Journey, complete
from clipaug.engine.drawn import Drawn
from clipaug.engine.execution import Order, work_for
from clipaug.engine.forms import form_after
from clipaug.engine.lazy import LazySource, decoded
from clipaug.engine.pieces import execute, hold_if_read_again, materialised, shared_trunks
from clipaug.engine.selection import backend_named, select
from clipaug.plan import ops
from clipaug.plan.drawing import InnerCalls
from clipaug.plan.frames import follow_frame
from clipaug.plan.fusing import fuse
from clipaug.plan.markers import Call
from clipaug.plan.ops import Op, PickFrames, spec_after
from clipaug.plan.spec import Spec, with_length
from clipaug.plan.stage import Stage
from clipaug.tools.passes import is_blend, kernel_words, pieces_of
from clipaug.tools.reports import Report, Table, bars, new_figure
from clipaug.tools.steps import Step, Trace, given_pipeline, given_sample, seeds_for
from clipaug.tools.tune import settle
from clipaug.transforms.base import Transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class StageCost:
    name: str
    steps: tuple[str, ...]  # all that it held in any draw
    backend: str
    runs: float  # the share of draws that had it
    ms: float  # in a call, on average over all draws


@dataclass(frozen=True, repr=False)
class Profile(Report):
    source: str
    draws: int
    stages: Sequence[StageCost]
    ms: float  # of a whole call, timed by itself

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
        labels = [
            "\n".join([f"[{stage.name}]", *textwrap.wrap(", ".join(stage.steps), 55, max_lines=2)])
            for stage in self.stages
        ]
        figure = new_figure(9, 0.9 + 0.55 * len(labels))
        axes, times = figure.subplots(), [stage.ms for stage in self.stages]
        bars(axes, labels, times, [f"{ms:.2f}" for ms in times])
        axes.set_xlabel(f"milliseconds a call; the whole call takes {self.ms:.2f}")
        return figure


_KERNEL_OPS = (
    *(ops.Resize, ops.Affine, ops.Perspective, ops.Elastic),
    *(ops.Blur, ops.Sharpen, ops.Jpeg, ops.Occlude, ops.Mix),
)
_MOVING_OPS = (*_KERNEL_OPS, *ops.GEOMETRY, ops.PickFrames)

# A stage's name, leading step and backend, and the spec and layout of its result.
_Likeness = tuple[str, Step | None, str, Spec, str]


class Timing(NamedTuple):
    name: str
    lead: Step | None  # by which, with its name, a stage is known from one draw to the next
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
    """A job, whose stages that are left hold these ops."""

    job: Job
    held: list[list[Op]]
    work: Work
    backend: str  # which is chosen for the whole of the work


class StageClock:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.backend = trace, trace.pipeline.backend
        self.timings: list[Timing] = []

    def time(self, orders: Sequence[Order]) -> None:
        """What the clips of a call do between two callables."""
        waiting = []
        for order in orders:
            self._decode(order.source, partial(hold_if_read_again, order))
            for view in self._views(order):
                for piece in pieces_of(view, self._result):
                    waiting += self._jobs(piece)
        while waiting:
            # Like stages run together, as the clips of a batch and the frames of PerFrame do.
            groups: dict[_Likeness, list[_Waiting]] = {}
            for each in waiting:
                groups.setdefault(self._likeness(each), []).append(each)
            waiting = [left for key, own in groups.items() for left in self._run(own, key)]

    def _result(self, piece: Order) -> Source:
        if piece.partner:  # by itself, a clip is mixed as a batch of one
            piece = piece._replace(partner=None)
        return materialised([piece], self.backend)[0]

    def _views(self, order: Order) -> Iterator[Order]:
        own = [op for op in order.ops if type(op) not in (ops.Views, *ops.MASKS)]
        trunk = order._replace(ops=own, spec=spec_after(order.source.spec, own))
        if not order.ops or type(views := order.ops[-1]) is not ops.Views:
            yield trunk
            return
        shared = shared_trunks([trunk], [views], self.backend)[0]
        if shared is not trunk:
            yield trunk
        for chain in views.chains:
            form = form_after(trunk.form, chain)
            yield from self._views(shared._replace(ops=[*shared.ops, *chain], form=form))

    def _decode(self, source: Source, run: Callable[[], Any]) -> Any:
        result, seconds = timed(run, source.device)
        if isinstance(source, LazySource):
            self.timings.append(Timing("decode", None, frozenset(), "", seconds))
        return result

    def _steps(self, held: Sequence[Op]) -> list[Step]:
        return [step for op in held for step, _ in self.trace.authors(op)]

    def _jobs(self, piece: Order) -> list[_Waiting]:
        if is_blend(piece):
            steps = self._steps(follow_frame(piece.ops, 0)[1])
            seconds = timed(partial(self._result, piece), piece.source.device, 2)[1]
            self.timings.append(Timing("blend", steps[0], frozenset(steps), "", seconds))
            return []
        work = work_for([piece], 4)
        jobs = self._decode(piece.source, partial(decoded, work.jobs))
        backend = select(work._replace(jobs=jobs), self.backend).backend
        return [_Waiting(job, _ops_by_stage(piece, job.track.first), work, backend) for job in jobs]

    def _likeness(self, waiting: _Waiting) -> _Likeness:
        (job, held, work, backend), stage = waiting, waiting.job.track.stages[0]
        leading: list[Op]
        if stage.kernel or stage.filter:
            leading = [op for op in held[0] if isinstance(op, _KERNEL_OPS)]
        else:
            leading = [op for op in held[0] if not isinstance(op, _MOVING_OPS)]
        lead = min(self._steps(leading), default=None)
        spec = Spec(len(job.track.frames), stage.channels, stage.y.size, stage.x.size, stage.dtype)
        return _name(stage), lead, backend, spec, work.output.layout if len(held) == 1 else "TCHW"

    def _run(self, group: list[_Waiting], likeness: _Likeness) -> Iterator[_Waiting]:
        """Runs the next stage of each job, and gives the jobs that have more."""
        name, lead, backend, spec, layout = likeness
        jobs = [
            job._replace(track=job.track._replace(first=0, stages=job.track.stages[:1]), clip=at)
            for at, (job, *_) in enumerate(group)
        ]
        output = Output.of(spec, layout, len(jobs), 5)
        work = group[0].work._replace(jobs=jobs, output=output, wants_images=False)
        result, seconds = timed(partial(backend_named(backend).run, work), work.device, 2)
        steps = frozenset(step for each in group for step in self._steps(each.held[0]))
        self.timings.append(Timing(name, lead, steps, backend, seconds))
        for clip, (job, held, own, _) in zip(result, group, strict=True):
            if len(held) > 1:
                frames = range(spec.num_frames)
                track = job.track._replace(frames=frames, stages=job.track.stages[1:])
                yield _Waiting(Job(DenseSource(clip, spec), track, 0), held[1:], own, backend)


def _name(stage: Stage) -> str:
    if stage.kernel or stage.filter:
        return kernel_words(stage).split()[0]
    return "pointwise" if stage.program else "copy"


def _ops_by_stage(piece: Order, frame: int) -> list[list[Op]]:
    """An op belongs to the stage that is the last once it has been fused."""
    own, source = follow_frame(piece.ops, frame)[1], with_length(piece.source.spec, 1)
    held: list[list[Op]] = [[op for op in piece.ops if type(op) is ops.PickFrames]]
    for count, op in enumerate(own, 1):
        stages = len(fuse(source, own[:count])[0].stages)
        held += [[] for _ in range(stages - len(held))]
        held[-1].append(op)
    return held


_MOST_DRAWS = 10_000


def profile(pipeline: Any, *inputs: Any, n: int = 16, seed: int = 0) -> Profile:
    """Time `n` draws, with the seeds from `seed` on: each stage by itself, and the whole call."""
    transform, sample = given_pipeline("profile", pipeline), given_sample(*inputs)
    seeds = seeds_for("profile", n, seed, _MOST_DRAWS)
    with Drawn(transform._pipeline(), sample, seed, None) as drawn:
        sources, _, rank = drawn.clips[0]
    device, whole, draws = sources[0].device, 0.0, []
    for own_seed in seeds:
        whole += timed(partial(transform, sample, seed=own_seed), device, 2)[1]
        draws.append(_Call(transform).timings(sample, own_seed))
    batch = f"{len(sources)} clips of " if rank == 5 else ""
    return Profile(f"{batch}{sources[0].spec} on {device}", n, _costs(draws), whole * 1e3 / n)


class _Call:
    """Goes the engine's own way past callables, and hands the clock what lies between them."""

    def __init__(self, transform: Transform) -> None:
        self.trace = Trace(transform, self._under_clock)
        self.clock = StageClock(self.trace)

    def timings(self, sample: Any, seed: int) -> list[Timing]:
        with Drawn(self.trace.pipeline, sample, seed, None) as drawn:
            for index, clips in enumerate(drawn.clips):
                journeys = [_Watched(own, self.clock) for own in drawn.journeys(index, self._end)]
                complete(journeys, clips.rank, self.clock.backend)
        return self.clock.timings

    def _end(self, orders: Sequence[Order], rank: int, backend: str) -> Any:
        self.clock.time(orders)
        return execute(orders, rank, backend)

    def _under_clock(self, step: Step, call: Call) -> Call:
        def function(clip: Any) -> Any:
            device = clip.device if isinstance(clip, torch.Tensor) else CPU
            result, seconds = timed(partial(call.function, clip), device)
            self.clock.timings.append(Timing("call", step, frozenset([step]), "", seconds))
            return result

        return call._replace(function=function)


class _Watched(Journey):
    def __init__(self, journey: Journey, clock: StageClock) -> None:
        super().__init__(journey.source, journey.form, journey.drawing, journey.ending)
        self.clock = clock

    def take(self, count: int) -> Order:
        order, barrier = super().take(count), self.drawing.barrier
        if self.drawing.ops or not isinstance(barrier, InnerCalls):
            self.clock.time([order])
            return order
        source, inner = order.source, []
        if order.ops or not barrier.of_views:
            self.clock.time([order])
            source = materialised([order], self.clock.backend)[0]
        for at, drawing in enumerate(barrier.drawings):
            own = drawing.ops if barrier.of_views else [PickFrames((at,)), *drawing.ops]
            if drawing.barrier or not barrier.of_views:  # other views come to the ending
                inner.append(Order(source, own, spec_after(source.spec, own), order.form))
        self.clock.time(inner)
        return order


def _costs(draws: list[list[Timing]]) -> list[StageCost]:
    found: dict[tuple[str, Step | None, str], list[tuple[int, Timing]]] = {}
    for number, timings in enumerate(draws):
        for timing in timings:
            found.setdefault((timing.name, timing.lead, timing.backend), []).append(
                (number, timing)
            )
    placed = []
    for (name, lead, backend), own in found.items():
        steps = sorted(frozenset[Step]().union(*(timing.steps for _, timing in own)))
        runs = len({number for number, _ in own}) / len(draws)
        ms = sum(timing.seconds for _, timing in own) * 1e3 / len(draws)
        cost = StageCost(name, tuple(step.name for step in steps), backend, runs, ms)
        place = (lead or steps[0]).number if steps else -1 if name == "decode" else math.inf
        placed.append((place, cost))
    return [cost for _, cost in sorted(placed, key=lambda each: each[0])]
