"""A pipeline in two halves: one for a DataLoader's workers, and one for the device.

A plan can be cut between any two ops, because an op's rounding is part of the op.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch

from clipaug.backends.sources import ClipBatch
from clipaug.plan.drawing import ROOT_STREAM
from clipaug.plan.errors import InputError
from clipaug.plan.markers import AtStreams
from clipaug.plan.ops import (
    AsTensor,
    EachFrame,
    FormatOp,
    MaskOp,
    Op,
    TargetOp,
    Views,
    all_ops,
    format_after,
    spec_after,
    specs_along,
    view_ops,
)
from clipaug.plan.random import Rng, substreams
from clipaug.plan.spec import TENSOR, Spec
from clipaug.process import eager
from clipaug.runtime.call import Call
from clipaug.runtime.clips import PartialBatch, Remainder
from clipaug.runtime.executor import Runner
from clipaug.runtime.pipeline import Pipeline, Seed, Step
from clipaug.runtime.sample import Item, Sample, as_sample
from clipaug.targets.foreign import is_target

StepAt = tuple[Step, int]  # with the stream id that it has in the whole pipeline

_AS_TENSOR = AsTensor()


class _Half:
    def __init__(self, pipeline: Step, at: int | None) -> None:
        self.pipeline, self.at, self.origin = pipeline, at, _digest(pipeline, at)
        self._steps()

    def _steps(self) -> tuple[Sequence[StepAt], Sequence[StepAt]]:
        """The steps that are drawn in the worker, and those that are drawn on the device."""
        whole = (self.pipeline, ROOT_STREAM)
        if self.at is None:
            steps = list(_flattened([whole]))
            in_batch = (at for at, (step, _) in enumerate(steps) if _needing_batch(step._walk()))
            at = next(in_batch, len(steps))
            return steps[:at], steps[at:]
        steps = [whole] if (inner := _inner_steps(*whole)) is None else inner
        if not 0 <= self.at <= len(steps):
            raise ValueError(f'split: at must be "auto" or from 0 to {len(steps)}, got {self.at}.')
        for number, (step, _) in enumerate(steps[: self.at]):
            if needy := _needing_batch(step._walk()):
                raise ValueError(
                    f"split: {type(needy).__name__} needs the whole batch, so it cannot run in the "
                    f"worker. Pass at={number} or less."
                )
        return steps[: self.at], steps[self.at :]

    def _half(self, index: int) -> Pipeline:
        """Worked out for each call, since steps can be edited in place."""
        walked = self.pipeline._walk()
        whole = self.pipeline._pipeline(walked)
        if self.at is None and not _needing_batch(walked):  # the worker draws it all
            return Pipeline(whole.name, None, whole.backend) if index else whole
        steps = self._steps()[index]
        if index and not steps:
            return Pipeline(whole.name, None, whole.backend)
        half = _Steps(steps)._pipeline()
        return whole._replace(
            root=half.root, mixer=half.mixer, picks_frames=half.picks_frames, only=half.only
        )

    def __repr__(self) -> str:
        at = "" if self.at is None else f"at={self.at}"
        return f"{self.pipeline!r}.split({at})[{int(isinstance(self, OnDevice))}]"


class InWorker(_Half):
    """Takes one sample. Its targets are moved, and its clip is run up to the split."""

    @eager
    def __call__(self, *inputs: Any, seed: Seed | None = None) -> Any:
        pipeline = self._half(0).for_one_sample()
        with Call(pipeline, as_sample(inputs)) as call:
            if call.draw(seed).clips[0].ndim == 5:
                raise InputError(
                    "the first half of a split takes one sample at a time, and got a batch."
                )
            given = call.keys.clips[0], self.origin, self.at is not None
            return call.run(_PrefixRunner(pipeline.backend, *given))


class OnDevice(_Half):
    """Takes a collated batch of what the other half gave, and finishes it where it lies."""

    @eager
    def __call__(self, *inputs: Any) -> Any:
        return self._finish(self._drawn(self._half(1), as_sample(inputs)))

    def _prepared(self, batch: Any) -> Call | None:
        """The call that finishes `batch`, with the host's work done and no tensor's values read.

        None if there are steps to draw and targets, whose values those steps may look at.
        """
        pipeline = self._half(1)
        if pipeline.root and (
            pipeline.keys or any(is_target(leaf.value) for leaf in Item(batch).leaves)
        ):
            return None
        with self._drawn(pipeline, batch) as call:
            return call.prepare()

    @eager
    def _finish(self, call: Call) -> Any:
        with call:
            return call.run()

    def _drawn(self, pipeline: Pipeline, batch: Any) -> Call:
        has_plans = pipeline.with_plan and isinstance(batch, tuple | list) and len(batch) == 2
        batch, plans = batch if has_plans else (batch, None)
        sample = Sample.of_partial(Item(batch))
        origins = {rest.origin for clip in sample.clips for rest in clip.value.rests}
        if origins - {self.origin}:
            raise ValueError(
                f"{pipeline.name}: this batch comes from the first half of another pipeline, or of "
                "a split at another place. Take both halves from one call of split()."
            )
        if not origins and (pipeline.root or not self._may_give_no_clip()):
            raise ValueError(
                f"{pipeline.name}: the second half of a split takes what the first gave, collated, "
                "and this batch holds none of that. Call the first half in the dataset."
            )
        with Call(pipeline, sample.root if pipeline.root else sample, resumes=True) as call:
            call.earlier_plans = plans
            if pipeline.root:
                return call.draw()
            return call.replay([[()] * len(clips.sources) for clips in call.clips])

    def _may_give_no_clip(self) -> bool:
        """A last function may make anything of a clip, which is then complete."""
        return any(step._calls_function or not step._is_ours() for step in self.pipeline._walk())


class _Steps(Step):
    """Some steps of a pipeline, which draw as they would in the whole of it."""

    def __init__(self, steps: Sequence[StepAt]) -> None:
        self.steps = steps

    def _parts(self) -> Sequence[Any]:
        return [step for step, _ in self.steps]

    def _adopt(self, step: Any) -> Step:
        adopted: Step = step._adopt(step)
        return adopted

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return AtStreams(self.steps)


def _inner_steps(step: Step, stream: int) -> list[StepAt] | None:
    if (steps := step._sequence()) is None:
        return None
    # A step that was put in the list later is adopted while drawing, one level down.
    return [
        (inner, at) if isinstance(inner, Step) else (step._adopt(inner), substreams(at, 1)[0])
        for inner, at in zip(steps, substreams(stream, len(steps)), strict=True)
    ]


def _flattened(steps: Sequence[StepAt]) -> Iterator[StepAt]:
    for step in steps:
        inner = _inner_steps(*step)
        yield from [step] if inner is None else _flattened(inner)


def _needing_batch(steps: Sequence[Step]) -> Step | None:
    return next((step for step in steps if step._needs_batch), None)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | torch.dtype | None)


def _digest(pipeline: Step, at: int | None) -> int:
    """The same in every process. A user's own step may keep state, so only its name counts."""
    parts: list[Any] = [at]
    for step in pipeline._walk():
        parts.append(type(step).__name__)
        for name, value in vars(step).items() if step._is_ours() else ():
            if name[0] != "_" and name != "training" and _is_plain(value):
                parts.append(value)
    return zlib.crc32(ascii(parts).encode())


class _PrefixRunner(Runner):
    """Stops where the clip is smallest, unless `runs_all`. Each view comes out unfinished."""

    def __init__(self, backend: str, key: int, origin: int, runs_all: bool) -> None:
        super().__init__(backend)
        self.key, self.origin, self.runs_all = key, origin, runs_all

    def finish(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Any:
        (source,), (format,), (ops,) = clips.sources, clips.formats, plans
        if clips.ndim == 3 and spec_after(source.spec, ops).num_frames == 1:
            raise InputError("a split pipeline takes clips, and got an image. Pass image[None].")
        prefixes, rests = [], []
        for view in view_ops([op for op in ops if not isinstance(op, MaskOp)]):
            on_pixels = _on_pixels(view)
            at = len(on_pixels) if self.runs_all else _smallest_at(source.spec, on_pixels)
            prefixes.append((*on_pixels[:at], *(op for op in view if isinstance(op, MaskOp))))
            spec, last = spec_after(source.spec, on_pixels[:at]), format_after(format, view)
            rests.append(Remainder(spec, on_pixels[at:], last.as_tensor(), self.key, self.origin))
        first = _joined_views(prefixes) if Views in map(type, ops) else prefixes[0]
        masks = [op for op in ops if isinstance(op, MaskOp)]
        made = self.run(ClipBatch([source], [TENSOR], 4), [[*masks, *first]])
        waiting = iter(rests)

        def partial_clip(value: torch.Tensor) -> Any:
            if value.dtype is torch.bool:  # masks are complete
                return value
            return PartialBatch(value.detach().flatten().view(torch.uint8), [next(waiting)], False)

        return tuple(map(partial_clip, made)) if type(made) is tuple else partial_clip(made)


def _joined_views(views: Sequence[tuple[Op, ...]]) -> tuple[Op, ...]:
    """The ops that all views start with come first, so that the compiler can run them once."""
    alike = takewhile(lambda ops: len(set(map(id, ops))) == 1, zip(*views, strict=False))
    count = len(list(takewhile(lambda ops: not isinstance(ops[0], MaskOp), alike)))
    return (*views[0][:count], Views(tuple(view[count:] for view in views)))


def _on_pixels(ops: Sequence[Op]) -> tuple[Op, ...]:
    return tuple(
        EachFrame(tuple(map(_on_pixels, op.chains))) if type(op) is EachFrame else op
        for op in ops
        if not isinstance(op, FormatOp | TargetOp | MaskOp)
    )


def _smallest_at(source: Spec, ops: Sequence[Op]) -> int:
    """The first point where the clip has the fewest bytes, but after codecs, which need the CPU."""
    sizes = [spec.nbytes for spec in specs_along(source, ops)]
    coded = [at + 1 for at, op in enumerate(ops) if any(o.torch_only for o in all_ops([op]))]
    return min(range(max(coded, default=0), len(sizes)), key=sizes.__getitem__)


@eager
def run_both_halves(
    pipeline: Step, batch: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
) -> Any:
    """What the two halves would give, with no stop between them: tensors, whatever came in."""
    with Call(pipeline._pipeline(), batch) as call:
        return call.draw(seed, seeds).run(TensorRunner(call.pipeline.backend))


class TensorRunner(Runner):
    """Gives tensors, whatever came in."""

    def finish(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Any:
        return self.run(clips, [_ending_as_tensor(ops) for ops in plans])


def _ending_as_tensor(ops: Sequence[Op]) -> tuple[Op, ...]:
    if ops and type(last := ops[-1]) is Views:
        return (*ops[:-1], _AS_TENSOR, Views(tuple(map(_ending_as_tensor, last.chains))))
    return (*ops, _AS_TENSOR)
