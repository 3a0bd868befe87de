"""The ways in: calling a pipeline, drawing its plans, and applying plans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.engine.barriers import Finished, past_barriers
from clipaug.engine.blame import why_unlike
from clipaug.engine.choice import BACKENDS, BackendName
from clipaug.engine.execution import Order, Unstackable, execute
from clipaug.engine.forms import Form, form_after
from clipaug.engine.keys import Seed, keys_for
from clipaug.engine.layouts import layout_hint
from clipaug.engine.reading import Clips, read
from clipaug.engine.samples import Unpacked, collate, unpack
from clipaug.plan.drawing import Drawable, Drawing
from clipaug.plan.errors import Refusal, WrongChannels
from clipaug.plan.ops import spec_after
from clipaug.plan.plan import Plan
from clipaug.plan.spec import LAYOUTS


class Pipeline(NamedTuple):
    root: Drawable
    backend: str
    layout: str | None
    is_random: bool


class Drawn:
    """A call whose input has been read and whose clips are drawn up to their first barrier.

    Inside `with`, refusals gain the pipeline's name and the advice that only the call can give.
    """

    def __init__(
        self, pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None
    ) -> None:
        self.pipeline = pipeline
        self.drawings: list[Drawing] = []
        with self:
            self.unpacked: Unpacked = unpack(sample, pipeline.layout)
            self.clips: Clips = read(self.unpacked.pictures, pipeline.layout)
            sources, _, rank = self.clips
            keys = keys_for(len(sources), rank == 5, seed, seeds, pipeline.is_random)
            self.drawings = [
                Drawing(pipeline.root, source.spec, key, keys.batch)
                for source, key in zip(sources, keys.clips, strict=True)
            ]

    def __enter__(self) -> Drawn:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Refusal):
            return
        advice = ""
        if isinstance(error, Unstackable):
            advice = " " + why_unlike(self.drawings[0], self.drawings[error.index])
        elif isinstance(error, WrongChannels):
            advice = _layout_advice(self.unpacked.pictures, self.clips.forms[0], error.accepted)
        error.blame(type(self.pipeline.root).__name__)
        raise ValueError(f"{error}{advice}") from None


def _layout_advice(pictures: Any, form: Form, channels: Sequence[int]) -> str:
    while isinstance(pictures, list):
        pictures = pictures[0]
    if not isinstance(pictures, torch.Tensor | np.ndarray):
        return ""
    return layout_hint(pictures.shape, form.layout, channels)


def run(pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None) -> Any:
    with Drawn(pipeline, sample, seed, seeds) as drawn:
        sources, forms, rank = drawn.clips
        backend, clip_rank = pipeline.backend, min(rank, 4)
        rests = [
            past_barriers(source, form, drawing, clip_rank, backend)
            for source, form, drawing in zip(sources, forms, drawn.drawings, strict=True)
        ]
        orders = [rest for rest in rests if isinstance(rest, Order)]
        if len(orders) == len(rests):
            return drawn.unpacked.repack(execute(orders, rank, backend))
        values = [
            rest.value if isinstance(rest, Finished) else execute([rest], clip_rank, backend)
            for rest in rests
        ]
        return drawn.unpacked.repack(collate(values) if rank == 5 else values[0])


def draw_plans(
    pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None
) -> Plan | list[Plan]:
    with Drawn(pipeline, sample, seed, seeds) as drawn:
        for drawing in drawn.drawings:
            if drawing.barrier:
                raise Refusal(
                    f"cannot draw a plan past {drawing.barrier.name}, whose result is only known "
                    "once it has run. Call the pipeline with seed= to repeat it, or rewrite that "
                    "step as a ca.Transform."
                )
    plans = [Plan(each.source, tuple(each.ops), pipeline.layout) for each in drawn.drawings]
    return plans if drawn.clips.rank == 5 else plans[0]


def apply(
    plan: Plan | Sequence[Plan],
    clip: Any,
    *,
    backend: BackendName = "auto",
    layout: str | None = None,
) -> Any:
    """Run a plan from `transform.sample` on a clip of the same length and frame size.

    A batch takes a list with a plan for each clip, or one plan for all. `layout` defaults to
    that of the pipeline that drew the plan.
    """
    given = list(plan) if isinstance(plan, list | tuple) else [plan]
    plans = [each for each in given if isinstance(each, Plan)]
    if not plans or len(plans) != len(given):
        raise TypeError(f"apply: expected a Plan or a list of them, got {type(plan).__name__}.")
    try:
        if backend not in BACKENDS:
            raise Refusal(f"backend must be one of {BACKENDS}, got {backend!r}.")
        if layout is not None and layout not in LAYOUTS:
            raise Refusal(f"layout must be one of {LAYOUTS}, got {layout!r}.")
        layout = layout or plans[0]._layout
        pictures, repack = unpack(clip, layout)
        clips = read(pictures, layout)
        if isinstance(plan, Plan):
            plans *= len(clips.sources)
        return repack(execute(_replays(plans, clips), clips.rank, backend))
    except Refusal as refusal:
        refusal.blame("apply")
        raise ValueError(str(refusal)) from None


def _replays(plans: list[Plan], clips: Clips) -> list[Order]:
    if len(plans) != len(clips.sources):
        raise Refusal(f"got {len(plans)} plans for {len(clips.sources)} clips. Pass one for each.")
    orders = []
    for plan, source, form in zip(plans, clips.sources, clips.forms, strict=True):
        spec = source.spec
        if (spec.num_frames, spec.size) != (plan.source.num_frames, plan.source.size):
            raise Refusal(
                f"the plan was drawn for a clip of {plan.source}, got {spec}. Length and frame "
                "size must match: draw a new plan for this clip."
            )
        ops = plan._ops
        orders.append(Order(source, ops, spec_after(spec, ops), form_after(form, ops)))
    return orders
