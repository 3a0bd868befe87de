"""The one way through a call: flatten, draw, compile and run, move the targets, unflatten."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from clipaug.backends.sources import ClipBatch, LazySource
from clipaug.plan.batch import Keys, PlanBatch
from clipaug.plan.errors import InputError, TooLarge, Unstackable, WrongChannels
from clipaug.plan.markers import Context, Drawable
from clipaug.plan.ops import Mix, Op, PickFrames, Views
from clipaug.plan.plan import Plan, geometry_of
from clipaug.plan.random import CapturedRng, Rng
from clipaug.process import is_capturing
from clipaug.runtime.attach import Attached, Reference, attach, references_of
from clipaug.runtime.clips import (
    PartialSource,
    check_time_axis,
    layout_hint,
    read,
    remaining_ops,
    specs_of,
)
from clipaug.runtime.executor import Executor, Runner
from clipaug.runtime.follow import contexts_for, move_targets
from clipaug.runtime.graph_breaks import run_with_graph_breaks
from clipaug.runtime.labels import with_mixed_labels
from clipaug.runtime.pipeline import Pipeline, Seed, keys_for, keys_of_clips
from clipaug.runtime.sample import Sample
from clipaug.runtime.scaling import Scale, ScaledDrawing, reduced, scales_of, warn_of_unscaled
from clipaug.runtime.tree import Path, key_of, name
from clipaug.runtime.validation import is_intrinsics

_MAY_CONCERN_OTHERS = frozenset((Mix, PickFrames, Views))


class Call:
    """A pipeline and its input. Use it as `with Call(...) as call: call.draw(...).run()`.

    `clips`, `plans` and `references` have an entry for each clip, image or batch in the sample.
    Inside `with`, an `InputError` gains the pipeline's name and advice that only the call can give.
    """

    keys: Keys

    def __init__(self, pipeline: Pipeline, inputs: Any, *, resumes: bool = False) -> None:
        """`resumes` says that the clips come from the first half of a split."""
        self.pipeline, self._resumes, self._current = pipeline, resumes, 0
        self.clips: list[ClipBatch] = []
        self.plans: list[PlanBatch] = []
        self.references: Sequence[Reference] = ()
        self.targets: Sequence[Attached] = ()
        self.scales: dict[int, Scale] = {}
        self.earlier_plans: Any = None  # what the first half of a split has handed back
        self._prepared: dict[int, Executor] = {}
        with self:
            layout = pipeline.layout
            sample = inputs if type(inputs) is Sample else Sample(inputs, layout, pipeline.keys)
            self.sample = sample
            self.clips = [read(clip.value, layout, resumes=resumes) for clip in sample.clips]
            if len(self.clips) > 1 or sample.has_targets:
                self.references = references_of(sample, self.clips)
                self.scales = scales_of(self.references)
                self.targets = attach(sample, self.references)

    def draw(self, seed: Seed | None = None, seeds: Sequence[Seed] | None = None) -> Call:
        """Draw each clip's plan, as far as can be done without pixels."""
        pipeline, (sources, _, ndim, _) = self.pipeline, self.clips[0]
        assert pipeline.root is not None
        if pipeline.mixer or pipeline.picks_frames or pipeline.only:
            self._check_suits_pipeline()
        if self._resumes:
            self.keys = keys_of_clips([s.rest.key for s in sources if isinstance(s, PartialSource)])
        else:
            self.keys = keys_for(len(sources), ndim == 5, seed, seeds, pipeline.is_random)
        rng = Rng
        if seed is None and seeds is None and torch.cuda.is_initialized():
            is_captured = any(is_capturing(clips.sources[0].device) for clips in self.clips)
            rng = CapturedRng if is_captured else Rng
        for index in range(len(self.clips)):
            self._current = index
            self.plans.append(self._drawn(index, pipeline.root, rng))
        if len(self.clips) > 1:
            if pipeline.picks_frames:
                self._check_in_step()
            if not pipeline.tells_clips_apart:
                warn_of_unscaled(self.references, self.plans)
        return self

    def _drawn(self, index: int, root: Drawable, rng: type[Rng]) -> PlanBatch:
        """A scaled clip is drawn as if it were its main one, but under its own keys."""
        pipeline, scale = self.pipeline, self.scales.get(index)
        seen = scale.main if scale else index
        clips, specs = self.clips[seen], specs_of(self.clips[index])
        contexts: Sequence[Context] = ()
        needs_context = self.targets or pipeline.tells_clips_apart or pipeline.with_plan
        if needs_context or scale or LazySource in map(type, clips.sources):
            given = self.sample, clips, self.references, self.targets, pipeline.with_plan
            contexts = contexts_for(seen, *given)
        if not scale:
            return PlanBatch.draw(root, specs, self.keys, contexts, rng)
        names = self.sample.items[0].names(self.sample.clips[index].path)
        contexts = [context._replace(path=names) for context in contexts]
        specs = list(map(reduced, specs, scale.factors))
        plans = PlanBatch.draw(root, specs, self.keys, contexts, rng)
        plans.drawings[:] = map(ScaledDrawing, plans.drawings, scale.factors)
        return plans

    def replay(self, plans: Sequence[Sequence[Sequence[Op]]]) -> Call:
        """Take ops that were drawn earlier, in place of drawing."""
        for index, ops in enumerate(plans):
            self._current = index
            self.plans.append(PlanBatch.of(specs_of(self.clips[index]), ops))
        return self

    def prepare(self) -> Call:
        """Do the host's share of `run` now, for all clips that meet no graph break."""
        for index, plans in enumerate(self.plans):
            self._current, clips = index, self.clips[index]
            if not plans.has_graph_break:
                executor = Runner(self.pipeline.backend).executor(
                    clips, remaining_ops(clips, plans)
                )
                self._prepared[index] = executor.prepare()
        return self

    def run(self, runner: Runner | None = None) -> Any:
        """The call's result."""
        sample, results = self.sample, self.run_clips(runner or Runner(self.pipeline.backend))
        if not (self.targets or self.pipeline.mixer or self._concerns_other_values()):
            result = sample.unflatten(results, {})
        else:
            references = self.references or references_of(sample, self.clips)
            histories = [plans.histories for plans in self.plans]
            moved = move_targets(sample, references, self.targets, histories, self.pipeline)
            result = with_mixed_labels(sample.unflatten(results, moved), histories[0])
        return (result, self._geometry()) if self.pipeline.with_plan else result

    def _geometry(self) -> Any:
        """As `public_plans`, of what has run, with only the ops that move frames and points."""
        plans = [
            [
                Plan(spec, geometry_of(ops), self.pipeline.layout, self.pipeline.keys)
                for spec, ops in zip(specs_of(clips), batch.histories, strict=True)
            ]
            for clips, batch in zip(self.clips, self.plans, strict=True)
        ]
        if self.earlier_plans is None:
            return self._by_key(plans)
        return _continued(self.earlier_plans, [leaf.path for leaf in self.sample.clips], plans)

    def _by_key(self, plans: Sequence[list[Plan]]) -> Any:
        by_key = {
            key_of(leaf.path): own if clips.ndim == 5 else own[0]
            for leaf, clips, own in zip(self.sample.clips, self.clips, plans, strict=True)
        }
        return by_key if len(by_key) > 1 else by_key.popitem()[1]

    def _concerns_other_values(self) -> bool:
        """Whether the values that are neither clips nor targets may need mixing or checking.

        It asks the plans, since a user's `draw` may return steps that the pipeline does not show.
        """
        has_others = False
        for item in self.sample.items:
            for path, value, _ in item.others:
                if self.pipeline.picks_frames or (ndim := getattr(value, "ndim", 0)) > 2:
                    return True
                if (ndim == 2 or len(path) > 2) and is_intrinsics(path, value):
                    return True
                has_others = True
        for plans in self.plans if has_others else ():
            if not _MAY_CONCERN_OTHERS.isdisjoint(map(type, chain.from_iterable(plans.histories))):
                return True
        return False

    def run_clips(self, runner: Runner) -> list[Any]:
        """The result of each entry of `clips`."""
        results = []
        for index, plans in enumerate(self.plans):
            self._current, clips = index, self.clips[index]
            if executor := self._prepared.pop(index, None):
                results.append(executor.run())
            elif plans.has_graph_break:
                results.append(run_with_graph_breaks(clips, plans, runner))
            else:
                results.append(runner.finish(clips, remaining_ops(clips, plans)))
        return results

    def public_plans(self) -> Any:
        """A plan, or a list of them for a batch. Several clips give a dict of those, by key."""
        settings = self.pipeline.layout, self.pipeline.keys
        for batch in self.plans:
            for drawing in batch.drawings:
                if stop := drawing.graph_break:
                    raise InputError(
                        f"cannot draw a plan past {stop.name}, whose result is only known once it "
                        "has run. Take it out of the pipeline, or out of what a draw() returns, "
                        "and call it on the result. Or repeat a whole call with the same seed=."
                    )
        return self._by_key(
            [[Plan(d.source, tuple(d.ops), *settings) for d in b.drawings] for b in self.plans]
        )

    def _check_suits_pipeline(self) -> None:
        pipeline, leaves = self.pipeline, self.sample.clips
        if pipeline.mixer and self.clips[0].ndim != 5:
            raise InputError(
                f"{pipeline.mixer} mixes the clips of a batch, and got a single one. Run it "
                "after collation, on (B, T, C, H, W)."
            )
        for clips in self.clips if pipeline.picks_frames else ():
            if clips.clip_ndim > 3:
                check_time_axis(specs_of(clips)[0], clips.formats[0])
        for key in pipeline.only:
            if not any(key in self.sample.items[0].names(leaf.path) for leaf in leaves):
                found = ", ".join(name(leaf.path) for leaf in leaves)
                raise InputError(
                    f"Only names {key!r}, but the sample's clips are {found}. Targets follow their "
                    "clip, and need no naming."
                )

    def _check_in_step(self) -> None:
        """One draw picks other frames from a clip of another length."""
        for drawings in zip(*(plans.drawings for plans in self.plans), strict=True):
            lengths: dict[int, tuple[int, Reference]] = {}
            for drawing, clip in zip(drawings, self.references, strict=True):
                length = drawing.source.num_frames
                for op, (author, stream) in zip(drawing.ops, drawing.authors, strict=True):
                    if type(op) is not PickFrames:
                        continue
                    first, other = lengths.setdefault(stream, (length, clip))
                    if first != length and min(first, length) > 1:
                        raise InputError(
                            f"{name(other.path)} has {first} frames and {name(clip.path)} "
                            f"{length}, so {type(author).__name__} would not keep them in step. "
                            "Cut them to one length, or give each its own step with ca.Only."
                        )
                    length = len(op.indices)

    def __enter__(self) -> Call:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, InputError):
            error.add_context(self.pipeline.name)
            raise ValueError(f"{error}{self._advice(error)}") from None
        if isinstance(error, MemoryError):  # which says only "std::bad_alloc" from the native pool
            raise MemoryError(f"{self.pipeline.name}: out of memory.{self._largest()}") from error
        if type(error) is RuntimeError and "can't allocate memory" in str(error):  # from torch
            raise RuntimeError(f"{self.pipeline.name}: {error}.{self._largest()}") from error

    def _largest(self) -> str:
        """A sentence on the step that gives the largest clip."""
        if self._current >= len(self.plans):
            return ""
        spec, step = self.plans[self._current].largest()
        size = f"{spec} ({spec.nbytes / 1e6:,.0f} MB a clip)"
        return f" {step} makes {size}." if step else f" The input is {size}."

    def _advice(self, error: InputError) -> str:
        if not self.clips:
            return ""
        given, clips = self.sample.clips[self._current].value, self.clips[self._current]
        if isinstance(error, TooLarge):
            return self._largest()
        if isinstance(error, Unstackable):
            if self.pipeline.root is None:  # the steps that are to blame were drawn elsewhere
                return (
                    " End the pipeline with a fixed size or ca.PadBatch, or use ca.BucketSampler."
                )
            return " " + self.plans[self._current].why_unlike(error.index)
        if isinstance(error, WrongChannels):
            while isinstance(given, list):
                given = given[0]
            if isinstance(given, torch.Tensor | np.ndarray):
                return layout_hint(given.shape, clips.formats[0].layout, error.accepted)
        elif len(self.clips) == 1 and list(map(type, clips.sources)) == [LazySource]:
            return f" The clip is {given!r}."
        return ""


def _continued(earlier: Any, paths: Sequence[Path], later: Sequence[list[Plan]]) -> Any:
    """The plans of both halves of a split. Each view of the first is a clip of the second."""
    if not isinstance(earlier, Mapping):
        return [plan._then(views) for plan, *views in zip(earlier, *later, strict=True)]
    keys = [[key_of(path[:depth]) for depth in range(len(path) + 1)] for path in paths]
    return {
        key: _continued(plans, (), [own for own, at in zip(later, keys, strict=True) if key in at])
        for key, plans in earlier.items()
    }
