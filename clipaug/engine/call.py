"""Calling a pipeline, and drawing its plans."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.engine.attaching import Attached, Lead, attach
from clipaug.engine.barriers import Journey, complete
from clipaug.engine.blame import why_unlike
from clipaug.engine.execution import Unstackable
from clipaug.engine.following import resample
from clipaug.engine.forms import Form
from clipaug.engine.keys import Seed, keys_for
from clipaug.engine.layouts import check_time_axis, layout_hint
from clipaug.engine.lazy import LazySource
from clipaug.engine.reading import Clips, read
from clipaug.engine.repacking import leads_of, repacked
from clipaug.engine.samples import Unpacked, unpack
from clipaug.engine.structures import key_of, name
from clipaug.plan.context import Context
from clipaug.plan.drawing import ROOT_PLACE, Drawing
from clipaug.plan.errors import Refusal, WrongChannels
from clipaug.plan.markers import Drawable
from clipaug.plan.padding import pad_together
from clipaug.plan.plan import Plan
from clipaug.targets.scene import Scene


class Pipeline(NamedTuple):
    root: Drawable
    backend: str
    layout: str | None
    keys: Mapping[Any, Any] | None
    is_random: bool
    mixer: str | None  # the name of a step that mixes clips
    picks_frames: bool  # whether some draw of it may
    only: Sequence[Any]  # the keys that its `Only` steps name


class Drawn:
    """A call whose input has been read and whose clips are drawn up to their first barrier.

    `clips` and `drawings` have an entry for each clip, image or batch that the sample holds.
    Inside `with`, refusals gain the pipeline's name and the advice that only the call can give.
    """

    def __init__(
        self, pipeline: Pipeline, sample: Any, seed: Seed | None, seeds: Sequence[Seed] | None
    ) -> None:
        self.pipeline, self.current = pipeline, 0
        self.drawings: list[list[Drawing]] = []
        self.leads: Sequence[Lead] = ()
        self.targets: Sequence[Attached] = ()
        with self:
            self.unpacked: Unpacked = unpack(sample, pipeline.layout, pipeline.keys)
            self.clips: list[Clips] = [read(c.value, pipeline.layout) for c in self.unpacked.clips]
            if self.unpacked.parts:
                self.leads = leads_of(self.unpacked, self.clips)
                self.targets = attach(self.unpacked, self.leads)
            self._check()
            sources, _, rank = self.clips[0]
            keys, root = (
                keys_for(len(sources), rank == 5, seed, seeds, pipeline.is_random),
                pipeline.root,
            )
            for index, clips in enumerate(self.clips):
                self.current = index
                drawings = [
                    Drawing([(root, root, key, ROOT_PLACE)], source.spec, keys.batch, context)
                    for source, key, context in zip(
                        clips.sources, keys.clips, self._contexts(), strict=True
                    )
                ]
                self.drawings.append(drawings)
                if drawings[0].barrier or drawings[-1].barrier:
                    pad_together(drawings)

    def _check(self) -> None:
        pipeline = self.pipeline
        if pipeline.mixer and self.clips[0].rank != 5:
            raise Refusal(
                f"{pipeline.mixer} mixes the clips of a batch, and got a single one. Run it "
                "after collation, on (B, T, C, H, W)."
            )
        for sources, forms, rank in self.clips if pipeline.picks_frames else ():
            if rank > 3:
                check_time_axis(sources[0].spec, forms[0])
        for key in pipeline.only:
            if not any(key in self.unpacked.names_of(clip) for clip in self.unpacked.clips):
                found = ", ".join(name(clip.path) for clip in self.unpacked.clips)
                raise Refusal(
                    f"Only names {key!r}, but the sample's clips are {found}. Targets follow their "
                    "clip, and need no naming."
                )

    def _contexts(self) -> Sequence[Context | None]:
        sources = self.clips[self.current].sources
        if not (self.targets or self.pipeline.only or LazySource in map(type, sources)):
            return [None] * len(sources)
        names = self.unpacked.names_of(self.unpacked.clips[self.current])
        return [self._context(names, member) for member in range(len(sources))]

    def _context(self, names: tuple[Any, ...], member: int) -> Context:
        sources, _, rank = self.clips[self.current]
        source, shown, spatial = sources[member], {}, None
        for target in self.targets:
            # Clips of one shape see the same targets, and so draw alike.
            specs = [self.leads[lead].specs[member] for lead in target.leads]
            shapes = [(spec.num_frames, spec.size) for spec in specs]
            if member in target.parts and (source.spec.num_frames, source.spec.size) in shapes:
                shown[key_of(target.own_path)] = part = target.parts[member]
                if self.current in target.leads and part.target._is_spatial:
                    spatial = name(target.path)
        scene = partial(Scene, shown, source.spec, rank, resample) if shown else None
        times = (
            partial(getattr, source.clip, "timestamps") if isinstance(source, LazySource) else None
        )
        return Context(names, times, scene, spatial)

    def journeys(self, index: int) -> list[Journey]:
        self.current, (sources, forms, _) = index, self.clips[index]
        return list(map(Journey, sources, forms, self.drawings[index]))

    def __enter__(self) -> Drawn:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Refusal):
            return
        advice, current = "", self.current
        if isinstance(error, Unstackable):
            advice = " " + why_unlike(
                self.drawings[current][0], self.drawings[current][error.index]
            )
        elif isinstance(error, WrongChannels):
            pictures, form = self.unpacked.clips[current].value, self.clips[current].forms[0]
            advice = _layout_advice(pictures, form, error.accepted)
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
        results, journeys = [], []
        for index, clips in enumerate(drawn.clips):
            journeys.append(drawn.journeys(index))
            results.append(complete(journeys[-1], clips.rank, pipeline.backend))
        if not drawn.unpacked.parts and not pipeline.mixer:
            return results[0]
        histories = [[journey.history() for journey in own] for own in journeys]
        moved = drawn.unpacked, drawn.leads, drawn.targets, histories
        return repacked(results, *moved, pipeline.backend, pipeline.picks_frames)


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
                    raise Refusal(
                        f"cannot draw a plan past {drawing.barrier.name}, whose result is only "
                        "known once it has run. Leave it out of the pipeline that you sample, or "
                        "rewrite it as a ca.Transform."
                    )
            own = [Plan(d.source, tuple(d.ops), pipeline.layout, pipeline.keys) for d in drawings]
            plans[key_of(clip.path)] = own if clips.rank == 5 else own[0]
    return plans if len(plans) > 1 else plans.popitem()[1]
