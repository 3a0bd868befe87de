"""Timing several draws of a pipeline, whole and by stage."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from clipaug.backends.sources import CPU
from clipaug.engine.barriers import Journey, complete
from clipaug.engine.drawn import Drawn
from clipaug.engine.execution import Order
from clipaug.engine.pieces import execute, materialised
from clipaug.plan.drawing import InnerCalls
from clipaug.plan.markers import Call
from clipaug.plan.ops import PickFrames, spec_after
from clipaug.tools.profile.report import Profile, StageCost
from clipaug.tools.profile.stages import StageClock, Timing, timed
from clipaug.tools.steps import Step, given_pipeline, given_sample, seeds_for
from clipaug.tools.tracing import Trace
from clipaug.transforms.base import Transform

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
