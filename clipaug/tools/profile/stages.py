"""Running the stages of a call one at a time, each under a clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import torch

from clipaug.backends.sources import DenseSource, Source
from clipaug.backends.work import Job, Output, Work
from clipaug.engine.execution import Order, work_for
from clipaug.engine.forms import form_after
from clipaug.engine.lazy import LazySource, decoded
from clipaug.engine.pieces import hold_if_read_again, materialised, shared_trunks
from clipaug.engine.selection import backend_named, select
from clipaug.plan import ops
from clipaug.plan.frames import follow_frame
from clipaug.plan.fusing import fuse
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.spec import Spec, with_length
from clipaug.plan.stage import Stage
from clipaug.tools.passes import is_blend, kernel_words, pieces_of
from clipaug.tools.steps import Step
from clipaug.tools.tracing import Trace
from clipaug.tools.tune.phases import settle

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
