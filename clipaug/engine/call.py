"""The ways in: calling a pipeline, drawing its plans, and applying plans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.engine.barriers import Journey, complete
from clipaug.engine.blame import why_unlike
from clipaug.engine.choice import BACKENDS, BackendName
from clipaug.engine.execution import Order, Unstackable
from clipaug.engine.forms import Form, form_after
from clipaug.engine.keys import Seed, keys_for
from clipaug.engine.labels import labels_of, with_mixed_labels
from clipaug.engine.layouts import check_time_axis, layout_hint
from clipaug.engine.pieces import execute
from clipaug.engine.reading import Clips, read
from clipaug.engine.samples import Unpacked, check_no_series, unpack
from clipaug.plan.drawing import ROOT_PLACE, Drawable, Drawing
from clipaug.plan.errors import Refusal, WrongChannels
from clipaug.plan.frames import all_ops
from clipaug.plan.ops import Mix, Op, PickFrames, spec_after
from clipaug.plan.plan import Plan, view_ops
from clipaug.plan.spec import LAYOUTS


class Pipeline(NamedTuple):
    root: Drawable
    backend: str
    layout: str | None
    is_random: bool
    mixer: str | None  # the name of a step that mixes clips
    picks_frames: bool  # whether some draw of it may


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
            if pipeline.mixer and rank != 5:
                raise Refusal(
                    f"{pipeline.mixer} mixes the clips of a batch, and got a single one. Run it "
                    "after collation, on (B, T, C, H, W)."
                )
            if pipeline.picks_frames and rank > 3:
                check_time_axis(sources[0].spec, self.clips.forms[0])
            keys = keys_for(len(sources), rank == 5, seed, seeds, pipeline.is_random)
            root = pipeline.root
            self.drawings = [
                Drawing([(root, root, key, ROOT_PLACE)], source.spec, keys.batch)
                for source, key in zip(sources, keys.clips, strict=True)
            ]

    def journeys(self) -> list[Journey]:
        return list(map(Journey, self.clips.sources, self.clips.forms, self.drawings))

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
        journeys = drawn.journeys()
        result = complete(journeys, drawn.clips.rank, pipeline.backend)
        plans = (journey.done + journey.drawing.ops for journey in journeys)
        return _repacked(result, drawn.unpacked, drawn.clips, plans, pipeline.picks_frames)


def _repacked(
    result: Any,
    unpacked: Unpacked,
    clips: Clips,
    plans: Iterator[Sequence[Op]],
    picks_frames: bool = False,
) -> Any:
    """The sample around its new clip, with what else the plans do to it."""
    first = tuple(next(plans))
    sample = unpacked.repack(result)
    mixes, *others = (
        [op for op in view if type(op) is Mix and op.labels_getter is not None]
        for view in view_ops(first)
    )
    if any(other != mixes for other in others):
        raise Refusal(
            "the views are mixed differently, so one set of labels cannot follow them. Mix before "
            "or after the views, or pass labels_getter=None."
        )
    if any(unpacked.others) and (
        picks_frames or any(PickFrames in map(type, all_ops(p)) for p in (first, *plans))
    ):
        labels = labels_of(sample, mixes[0]) if mixes else None
        check_no_series(
            unpacked, [source.spec.num_frames for source in clips.sources], clips.rank, labels
        )
    for mix in mixes:
        sample = with_mixed_labels(sample, mix, len(clips.sources))
    return sample


def draw_plans(
    pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None
) -> Plan | list[Plan]:
    with Drawn(pipeline, sample, seed, seeds) as drawn:
        for drawing in drawn.drawings:
            if drawing.barrier:
                raise Refusal(
                    f"cannot draw a plan past {drawing.barrier.name}, whose result is only known "
                    "once it has run. Leave it out of the pipeline that you sample, or rewrite it "
                    "as a ca.Transform."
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
        unpacked = unpack(clip, layout)
        clips = read(unpacked.pictures, layout)
        if isinstance(plan, Plan):
            plans *= len(clips.sources)
        result = execute(_replays(plans, clips), clips.rank, backend)
        return _repacked(result, unpacked, clips, (each._ops for each in plans))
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
