"""Calling a pipeline, whole or in halves, and drawing its plans."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from clipaug.engine import shortcut
from clipaug.engine.barriers import Ending, complete
from clipaug.engine.drawn import Drawn, Early, Pipeline
from clipaug.engine.eager import eager
from clipaug.engine.execution import Order, Unstackable
from clipaug.engine.interrupting import execute_to_tensors, interrupt, unfinished_in
from clipaug.engine.keys import Seed
from clipaug.engine.pieces import execute
from clipaug.engine.repacking import repacked
from clipaug.engine.structures import key_of, replaced
from clipaug.plan.errors import InputError
from clipaug.plan.plan import Plan


def run(pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None) -> Any:
    is_bare = type(sample) in shortcut.KINDS and seeds is None
    key, early = shortcut.shape_key(pipeline, sample) if is_bare else None, None
    if key:
        early = shortcut.attempt(key, pipeline, sample, seed)
        if early is not None and type(early) is not Early:
            return early
    with Drawn(pipeline, sample, seed, seeds, early=early) as drawn:
        result = _result(drawn, execute)
    if key:
        shortcut.learn(key, drawn)
    return result


def _result(drawn: Drawn, ending: Ending) -> Any:
    pipeline, results, journeys = drawn.pipeline, [], []
    for index, clips in enumerate(drawn.clips):
        journeys.append(drawn.journeys(index, ending))
        results.append(complete(journeys[-1], clips.rank, pipeline.backend))
    if not drawn.unpacked.parts and not pipeline.mixer:
        return results[0]
    histories = [[journey.history() for journey in own] for own in journeys]
    moved = drawn.unpacked, drawn.leads, drawn.targets, histories
    return repacked(results, *moved, pipeline.backend, pipeline.picks_frames)


@eager
def run_to_tensors(pipeline: Pipeline, batch: Any, seeds: Sequence[Seed]) -> Any:
    """What `start` and `finish` would give, with no stop between them."""
    with Drawn(pipeline, batch, None, seeds) as drawn:
        return _result(drawn, execute_to_tensors)


def start(pipeline: Pipeline, sample: Any, seed: Seed | None, runs_all: bool, origin: int) -> Any:
    """As `run` for one sample, whose clips come out `Unfinished`."""
    with Drawn(pipeline, sample, seed, None) as drawn:
        if drawn.clips[0].rank == 5:
            raise InputError(
                "the first half of a split takes one sample at a time, and got a batch."
            )
        ending = partial(interrupt, key=drawn.keys.clips[0], runs_all=runs_all, origin=origin)
        return _result(drawn, ending)


def finish(pipeline: Pipeline, sample: Any, has_steps: bool) -> Any:
    """Runs what `start` has left, and then `pipeline` if it `has_steps`."""
    if has_steps:
        with Drawn(pipeline, sample, None, None, resumes=True) as drawn:
            return _result(drawn, execute)
    for path, clips in unfinished_in(sample):
        orders = [Order(s, s.rest.ops, s.rest.result, s.rest.form) for s in clips.sources()]
        try:
            result = execute(orders, 5 if clips.is_batch else 4, pipeline.backend)
        except InputError as error:
            advice = " End the pipeline with a fixed size or ca.PadBatch."
            raise ValueError(
                f"{pipeline.name}: {error}{advice * isinstance(error, Unstackable)}"
            ) from None
        sample = replaced(sample, path, result)
    return sample


def draw_plans(
    pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None
) -> Any:
    """A plan, or a list of them for a batch. Several clips give a dict of those, by their keys."""
    plans = {}
    with Drawn(pipeline, sample, seed, seeds) as drawn:
        for clip, clips, drawings in zip(
            drawn.unpacked.clips, drawn.clips, drawn.drawings, strict=True
        ):
            for drawing in drawings:
                if drawing.barrier:
                    raise InputError(
                        f"cannot draw a plan past {drawing.barrier.name}, whose result is only "
                        "known once it has run. Leave it out of the pipeline that you sample, or "
                        "rewrite it as a ca.Transform."
                    )
            own = [Plan(d.source, tuple(d.ops), pipeline.layout, pipeline.keys) for d in drawings]
            plans[key_of(clip.path)] = own if clips.rank == 5 else own[0]
    return plans if len(plans) > 1 else plans.popitem()[1]
