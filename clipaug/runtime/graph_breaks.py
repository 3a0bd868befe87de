"""Taking clips past the callables in their pipeline, which need real pixels.

Each round runs the ops drawn so far, calls the function, and draws on from what it has returned.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from clipaug.backends.sources import ClipBatch, DenseSource, FrameSource, LazySource, Source
from clipaug.compiler.schedule import MakeMask
from clipaug.plan.batch import PlanBatch
from clipaug.plan.drawing import PADS_PARTS, Drawing, NestedBreak
from clipaug.plan.errors import InputError, NotAClip
from clipaug.plan.markers import Callback, PadTogether
from clipaug.plan.ops import (
    EachFrame,
    MaskOp,
    Mix,
    Op,
    Views,
    format_after,
    joined_spec,
    spec_after,
)
from clipaug.plan.spec import TENSOR, ClipFormat, Spec, with_length
from clipaug.runtime.clips import check_time_axis, read, with_remainder
from clipaug.runtime.executor import Runner, make_mask

_MOST_SHARED_BYTES = 48 << 20


def run_with_graph_breaks(clips: ClipBatch, plans: PlanBatch, runner: Runner) -> Any:
    """The result of a batch whose drawing has stopped at a graph break."""
    states = [
        _ClipState(source, format, drawing, runner)
        for source, format, drawing in zip(
            clips.sources, clips.formats, plans.drawings, strict=True
        )
    ]
    clip_ndim = clips.clip_ndim
    while plans.has_graph_break:
        for state in states:
            state.advance(clip_ndim, in_batch=clips.ndim == 5)
        if _run_batch_callbacks(states, runner):
            continue
        if any(isinstance(state.drawing.graph_break, Callback | NestedBreak) for state in states):
            _run_mixing(states, runner)
        plans.pad_together()
    if not any(state.finished for state in states):
        batch = _batch_of(states, clips.ndim)._replace(of_images=clips.of_images)
        return runner.finish(batch, [state.last_ops() for state in states])
    return runner.collate([state.result(clip_ndim) for state in states], clips.ndim)


def _batch_of(states: Sequence[_ClipState], ndim: int) -> ClipBatch:
    return ClipBatch([state.source for state in states], [state.format for state in states], ndim)


def _run_mixing(states: Sequence[_ClipState], runner: Runner) -> None:
    """Run the whole batch to the end of its next `Mix`, so that each clip can go on by itself."""
    kinds = [[type(op) for op in state.drawing.ops] for state in states]
    if not all(Mix in clip_kinds for clip_kinds in kinds):
        raise InputError("only some clips of the batch are mixed. Draw that with ca.PerBatch.")
    clips = _batch_of(states, 5)
    heads = [state.take(k.index(Mix) + 1) for state, k in zip(states, kinds, strict=True)]
    for state, source in zip(states, runner.materialise(clips, heads), strict=True):
        state.source = source


def _run_batch_callbacks(states: Sequence[_ClipState], runner: Runner) -> bool:
    """Call each function of a batch that clips are waiting at. Says whether there was one."""
    groups: dict[Any, list[_ClipState]] = {}
    for state in states:
        stop, drawing = state.drawing.graph_break, state.drawing
        if isinstance(stop, Callback) and stop.on_batch and Mix not in map(type, drawing.ops):
            key = id(stop.on_batch[0]), stop.pixels_only, drawing.spec, state.source.device
            groups.setdefault(key, []).append(state)
    for group in groups.values():
        _call_on_batch(group, runner)
    return bool(groups)


def _call_on_batch(states: Sequence[_ClipState], runner: Runner) -> None:
    """The clips wait at one function, and will reach it in one shape."""
    drawings = [state.drawing for state in states]
    callbacks: list[Any] = [drawing.graph_break for drawing in drawings]
    callback, spec, clips = callbacks[0], drawings[0].spec, _batch_of(states, 5)
    for drawing in drawings:
        _check_is_followed(callback, drawing)
    batch = runner.run_to_tensor(clips, [state.take(len(state.drawing.ops)) for state in states])
    has_targets = not callback.pixels_only and any(
        drawing.context and drawing.context.spatial for drawing in drawings
    )
    results, moves = callback.function(batch, [each.on_batch[1] for each in callbacks], has_targets)
    try:
        is_batch = isinstance(results, list) or getattr(results, "ndim", 0) == 5
        if not (is_batch and len(results) == len(states) and getattr(results[0], "ndim", 0) == 4):
            raise NotAClip(f"it returned {getattr(results, 'shape', type(results).__name__)}.")
        returned = read(results, "TCHW")
    except InputError as problem:
        raise InputError(
            f"{callback.name} must return a tensor ({len(states)}, T, C, H, W): {problem}"
        ) from None
    for at, (state, source) in enumerate(zip(states, returned.sources, strict=True)):
        state.go_on_from(source, spec, callback, moves[at] if moves else ())


class _Finished(NamedTuple):
    """A result that is complete already: several views, or a last callable's that is no clip."""

    value: Any


class _ClipState:
    """A clip on its way through a pipeline. Its drawing's ops are still to be run on `source`."""

    def __init__(
        self,
        source: Source,
        format: ClipFormat,
        drawing: Drawing,
        runner: Runner,
        earlier: Sequence[Op] = (),
    ) -> None:
        """`earlier` are ops to be run before those of `drawing`."""
        self._earlier = earlier
        self.source, self.format, self.drawing, self.runner = source, format, drawing, runner
        self.finished: _Finished | None = None

    def last_ops(self) -> Sequence[Op]:
        """What is left to do. Masks that were drawn earlier come out with the end result."""
        return with_remainder(self.source, [*self._masks(), *self._earlier, *self.drawing.ops])

    def _masks(self) -> list[MaskOp]:
        return [op for op in self.drawing.done if isinstance(op, MaskOp)]

    def take(self, count: int) -> Sequence[Op]:
        """The next `count` ops to run on `source`, less masks. They then count as done."""
        taken, self.drawing.ops = self.drawing.ops[:count], self.drawing.ops[count:]
        self.drawing.done += tuple(taken)
        self.format = format_after(self.format, taken)
        taken, self._earlier = [*self._earlier, *taken], ()
        return with_remainder(self.source, [op for op in taken if not isinstance(op, MaskOp)])

    def advance(self, ndim: int, in_batch: bool = False) -> None:
        """Go past its callables. In a batch, wait at those that need the other clips."""
        drawing = self.drawing
        while (stop := drawing.graph_break) and not self.finished:
            if isinstance(stop, PadTogether) or (in_batch and Mix in map(type, drawing.ops)):
                return
            if isinstance(stop, Callback) and stop.on_batch:
                if in_batch:
                    return
                _call_on_batch([self], self.runner)
                continue
            clip, ops = _batch_of([self], ndim), self.take(len(drawing.ops))
            if isinstance(stop, Callback):
                self._call(clip, ops, stop)
            elif stop.of_views:
                self._finish(self._call_views(clip, ops, stop))
            else:
                self._call_frames(clip, ops, stop)
            if not self.finished:
                drawing.resume(self.source.spec)

    def result(self, ndim: int) -> Any:
        self.advance(ndim)
        if self.drawing.graph_break:
            raise InputError(PADS_PARTS)
        if self.finished:
            return self.finished.value
        return self.runner.finish(_batch_of([self], ndim), [self.last_ops()])

    def _finish(self, value: Any) -> None:
        device = self.source.device
        if masks := [make_mask(MakeMask([op], device, 4, self.format)) for op in self._masks()]:
            value = (*value, *masks) if type(value) is tuple else (value, *masks)
        self.finished, self.drawing.graph_break = _Finished(value), None

    def go_on_from(
        self, source: Source, before: Spec, callback: Callback, moves: Sequence[Op]
    ) -> None:
        """A function of a batch has made `source` of a clip of `before`, as `moves` would."""
        self.source, self.drawing.done = source, (*self.drawing.done, *moves)
        _note_change(callback, self.drawing, spec_after(before, moves), source.spec)
        if (source.spec.dtype, source.spec.channels) != (before.dtype, before.channels):
            self.format = self.format.as_tensor()
        self.drawing.resume(source.spec)

    def _call(self, clip: ClipBatch, ops: Sequence[Op], callback: Callback) -> None:
        _check_is_followed(callback, self.drawing)
        run = self.runner.run_to_tensor if callback.needs_tensor else self.runner.run
        spec, format = spec_after(self.source.spec, ops), self.format
        value = callback.function(run(clip, [ops]))
        ndim, has_more = 4 if spec.num_frames > 1 else clip.ndim, bool(self.drawing.pending)
        layout = (TENSOR if callback.needs_tensor else format).stated_layout
        try:
            returned = read(value, layout, check_axes=has_more)
            if returned.ndim != ndim:
                raise NotAClip(f"it was given rank {ndim} and returned rank {returned.ndim}.")
            source = returned.sources[0]
            if has_more and ndim == 4 and source.spec.channels != spec.channels:
                check_time_axis(source.spec, returned.formats[0])
        except InputError as problem:
            if not has_more:
                return self._finish(value)
            raise InputError(
                f"{callback.name} must return a clip for the steps after it, with its axes in the "
                f"pipeline's layout (ToLayout and ToImage convert at no cost): {problem}"
            ) from None
        self.source, self.format = source, returned.formats[0]
        _note_change(callback, self.drawing, spec, source.spec)
        if callback.needs_tensor:
            self.format = format if source.spec.dtype is spec.dtype else format.as_tensor()

    def _call_views(self, clip: ClipBatch, ops: Sequence[Op], stop: NestedBreak) -> Any:
        source = self.source
        # The views of a large lazy clip may keep little of it, so each runs the earlier ops itself.
        is_large = spec_after(source.spec, ops).nbytes > _MOST_SHARED_BYTES
        if ops and not (is_large and type(source) is LazySource):
            source, ops = self.runner.materialise(clip, [ops])[0], ()
        values: list[Any] = []
        for drawing in stop.drawings:
            value = _ClipState(source, self.format, drawing, self.runner, ops).result(clip.ndim)
            values += value if type(value) is tuple else [value]
        self.drawing.done += (Views(tuple(drawing.history for drawing in stop.drawings)),)
        return tuple(values)

    def _call_frames(self, clip: ClipBatch, ops: Sequence[Op], stop: NestedBreak) -> None:
        pixels = self.runner.run_to_tensor(clip._replace(ndim=4), [ops])
        spec, frames = with_length(spec_after(self.source.spec, ops), 1), []
        for frame, drawing in zip(pixels.split(1), stop.drawings, strict=True):
            state = _ClipState(DenseSource(frame, spec), self.format, drawing, self.runner)
            state.advance(3)
            if drawing.graph_break:
                raise InputError(PADS_PARTS)
            if state.finished:
                raise InputError(
                    f"{stop.name} must return an image for each frame, got "
                    f"{type(state.finished.value).__name__}."
                )
            frames.append(state)
        self.drawing.done += (EachFrame(tuple(drawing.history for drawing in stop.drawings)),)
        spec = joined_spec([drawing.spec for drawing in stop.drawings])
        images = [self.runner.run_to_tensor(_batch_of([f], 3), [f.last_ops()]) for f in frames]
        self.source = FrameSource(images, spec)
        wrapper = self.format.wrapper
        self.format = format_after(frames[0].format, frames[0].last_ops())
        if wrapper and self.format.wrapper:  # a frame is an Image, whatever its clip is
            self.format = self.format._replace(wrapper=wrapper)


def _check_is_followed(callback: Callback, drawing: Drawing) -> None:
    if (
        drawing.context
        and drawing.context.spatial
        and not (callback.pixels_only or callback.gives_moves)
    ):
        raise InputError(
            f"{callback.name} might move pixels, and {drawing.context.spatial} would not follow. "
            "Use clipaug's own steps to move them. If it moves nothing, say so with "
            f"{callback.if_still}."
        )


def _note_change(callback: Callback, drawing: Drawing, before: Spec, after: Spec) -> None:
    if not (context := drawing.context):
        return
    if before.num_frames != after.num_frames or (context.spatial and before.size != after.size):
        if follower := "the sample's targets" if context.targets else context.spatial:
            raise InputError(
                f"{callback.name} made a clip of {before} into {after}, which "
                f"{follower} cannot follow. Use clipaug's own transforms for that."
            )
        drawing.context = context._replace(timestamps=None)
