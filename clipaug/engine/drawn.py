"""Reading a call's input, and drawing for each of its clips."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.backends.capture import is_capturing
from clipaug.engine.attaching import Attached, Lead, attach
from clipaug.engine.barriers import Ending, Journey
from clipaug.engine.blame import why_unlike
from clipaug.engine.contexts import contexts_for
from clipaug.engine.execution import Unstackable
from clipaug.engine.forms import Form
from clipaug.engine.keys import Keys, Seed, keys_for, keys_of_clips
from clipaug.engine.layouts import check_time_axis, layout_hint
from clipaug.engine.lazy import LazySource
from clipaug.engine.pieces import execute
from clipaug.engine.reading import Clips, read
from clipaug.engine.repacking import leads_of
from clipaug.engine.samples import Unpacked, unpack
from clipaug.engine.structures import name
from clipaug.engine.unfinished import UnfinishedSource
from clipaug.plan.context import Context
from clipaug.plan.drawing import ROOT_STREAM, Drawing, Settled
from clipaug.plan.errors import InputError, WrongChannels
from clipaug.plan.markers import Drawable
from clipaug.plan.ops import PickFrames
from clipaug.plan.padding import pad_together
from clipaug.plan.random import CapturedRng, Rng


class Pipeline(NamedTuple):
    name: str
    root: Drawable
    backend: str
    layout: str | None
    keys: Mapping[Any, Any] | None
    is_random: bool
    mixer: str | None  # the name of a step that mixes clips
    picks_frames: bool  # whether some draw of it may
    only: Sequence[Any]  # the keys that its `Only` steps name


class Early(NamedTuple):
    """What the shortcut drew for a bare clip before it gave up."""

    keys: Keys
    drawing: Drawing | None


class Drawn:
    """A call whose input has been read and whose clips are drawn up to their first barrier.

    `clips` and `drawings` have an entry for each clip, image or batch that the sample holds.
    Inside `with`, refusals gain the pipeline's name and the advice that only the call can give.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        sample: Any,
        seed: Seed | None,
        seeds: Sequence[Seed] | None,
        resumes: bool = False,
        early: Early | None = None,
    ) -> None:
        self.pipeline, self.current, self.has_barrier = pipeline, 0, False
        self.drawings: list[list[Drawing]] = []
        self.clips: list[Clips] = []
        self.leads: Sequence[Lead] = ()
        self.targets: Sequence[Attached] = ()
        with self:
            self.unpacked: Unpacked = unpack(sample, pipeline.layout, pipeline.keys)
            self.clips = [
                read(c.value, pipeline.layout, resumes=resumes) for c in self.unpacked.clips
            ]
            if self.unpacked.parts:
                self.leads = leads_of(self.unpacked, self.clips)
                self.targets = attach(self.unpacked, self.leads)
            self._check()
            sources, _, rank = self.clips[0]
            if early:
                keys = early.keys
            elif resumes:
                keys = keys_of_clips(
                    [s.rest.key for s in sources if isinstance(s, UnfinishedSource)]
                )
            else:
                keys = keys_for(len(sources), rank == 5, seed, seeds, pipeline.is_random)
            self.keys, rng = keys, Rng
            may_capture = seed is None and seeds is None and torch.cuda.is_initialized()
            if may_capture and any(is_capturing(clips.sources[0].device) for clips in self.clips):
                rng = CapturedRng
            for index in range(len(self.clips)):
                self.current = index
                drawings = [early.drawing] if early and early.drawing else self._draw(rng)
                self.drawings.append(drawings)
                if drawings[0].barrier or drawings[-1].barrier:
                    self.has_barrier = True
                    pad_together(drawings)
            if len(self.clips) > 1 and pipeline.picks_frames:
                self._check_in_step()

    def _check_in_step(self) -> None:
        """One draw picks other frames from a clip of another length."""
        for drawings in zip(*self.drawings, strict=True):
            lengths: dict[int, tuple[int, Lead]] = {}
            for drawing, lead in zip(drawings, self.leads, strict=True):
                length = drawing.source.num_frames
                for op, (author, place) in zip(drawing.ops, drawing.authors, strict=True):
                    if type(op) is not PickFrames:
                        continue
                    first, other = lengths.setdefault(place, (length, lead))
                    if first != length and min(first, length) > 1:
                        raise InputError(
                            f"{name(other.path)} has {first} frames and {name(lead.path)} "
                            f"{length}, so {type(author).__name__} would not keep them in step. "
                            "Cut them to one length, or give each its own step with ca.Only."
                        )
                    length = len(op.indices)

    def _draw(self, rng: type[Rng]) -> list[Drawing]:
        root, keys, specs = self.pipeline.root, self.keys, self.clips[self.current].specs
        sources = self.clips[self.current].sources
        contexts: Iterable[Context | None] = repeat(None)
        settled: Settled | None = {} if len(specs) > 1 else None
        if self.targets or self.pipeline.only or LazySource in map(type, sources):
            given = self.current, self.unpacked, self.clips, self.leads, self.targets
            contexts, settled = contexts_for(*given), None  # steps may look at their clip's context
        return [
            Drawing([(root, root, key, ROOT_STREAM)], spec, keys.batch, context, (), rng, settled)
            for spec, key, context in zip(specs, keys.clips, contexts, strict=False)
        ]

    def _check(self) -> None:
        pipeline = self.pipeline
        if pipeline.mixer and self.clips[0].rank != 5:
            raise InputError(
                f"{pipeline.mixer} mixes the clips of a batch, and got a single one. Run it "
                "after collation, on (B, T, C, H, W)."
            )
        for clips in self.clips if pipeline.picks_frames else ():
            if clips.rank > 3:
                check_time_axis(clips.specs[0], clips.forms[0])
        for key in pipeline.only:
            if not any(key in self.unpacked.names_of(clip) for clip in self.unpacked.clips):
                found = ", ".join(name(clip.path) for clip in self.unpacked.clips)
                raise InputError(
                    f"Only names {key!r}, but the sample's clips are {found}. Targets follow their "
                    "clip, and need no naming."
                )

    def journeys(self, index: int, ending: Ending = execute) -> list[Journey]:
        self.current, (sources, forms, _) = index, self.clips[index]
        return list(map(Journey, sources, forms, self.drawings[index], repeat(ending)))

    def __enter__(self) -> Drawn:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, InputError):
            return
        advice, current = "", self.current
        if isinstance(error, Unstackable):
            advice = " " + why_unlike(
                self.drawings[current][0], self.drawings[current][error.index]
            )
        elif isinstance(error, WrongChannels):
            pictures, form = self.unpacked.clips[current].value, self.clips[current].forms[0]
            advice = _layout_advice(pictures, form, error.accepted)
        elif len(self.clips) == 1 and [type(own) for own in self.clips[0].sources] == [LazySource]:
            advice = f" The clip is {self.unpacked.clips[0].value!r}."
        error.add_context(self.pipeline.name)
        raise ValueError(f"{error}{advice}") from None


def _layout_advice(pictures: Any, form: Form, channels: Sequence[int]) -> str:
    while isinstance(pictures, list):
        pictures = pictures[0]
    if not isinstance(pictures, torch.Tensor | np.ndarray):
        return ""
    return layout_hint(pictures.shape, form.layout, channels)
