"""Running one draw of a pipeline to small pictures, reading little of a long clip.

Picking the frames to show and scaling them down join the draw's ops, and are fused with them. So
only those frames are read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NamedTuple

import torch

from clipaug.backends.sources import ClipBatch, LazySource, Source
from clipaug.plan import ops
from clipaug.plan.drawing import ROOT_STREAM, Drawing
from clipaug.plan.errors import InputError
from clipaug.plan.fusion import pick_frames_early
from clipaug.plan.markers import AtStreams, Drawable
from clipaug.plan.ops import Op, PickFrames, all_ops, source_frames, spec_after, view_ops
from clipaug.plan.plan import Geometry
from clipaug.plan.random import Rng
from clipaug.plan.spec import TENSOR, Spec
from clipaug.runtime.attach import about
from clipaug.runtime.call import Call
from clipaug.runtime.clips import ndim_of, read
from clipaug.runtime.executor import Runner
from clipaug.runtime.follow import check_can_follow, resample
from clipaug.runtime.pipeline import Pipeline
from clipaug.runtime.sample import Sample
from clipaug.runtime.tree import Path, Tree, is_pictures
from clipaug.targets.base import Target
from clipaug.targets.rows import Label
from clipaug.transforms.base import Transform
from clipaug.transforms.containers import FrameScope
from clipaug.transforms.foreign import seeded

# A picture's width over its height, past which it is made lower.
_WIDEST = 3


class Window(NamedTuple):
    """What is shown of a clip."""

    height: int
    max_frames: int
    # Those of a long source that stand for it, until a step picks its own.
    preferred: Sequence[int] = ()

    def frames(self, count: int, history: Sequence[Op] = ()) -> Sequence[int]:
        is_untouched = ops.PickFrames not in map(type, history)
        if self.preferred and is_untouched and count > self.preferred[-1]:
            return self.preferred
        return range(min(count, self.max_frames))

    def shrinking(self, spec: Spec, history: Sequence[Op] = ()) -> tuple[Op, ...]:
        scale = min(self.height / spec.height, _WIDEST * self.height / spec.width)
        height, width = (max(round(side * scale), 1) for side in spec.size)
        filter = ("nearest-exact", False) if scale >= 3 else ("bilinear", True)
        resize = ops.Resize(height, width, *filter)
        frames = tuple(self.frames(spec.num_frames, history))
        return (resize,) if len(frames) == spec.num_frames else (ops.PickFrames(frames), resize)


class Shot(NamedTuple):
    """One view of one clip of a sample."""

    path: Path
    source: Spec
    history: tuple[Op, ...]  # from the source on, without what callables did
    spec: Spec  # of the real result
    frames: Sequence[int]  # those of the result that `pixels` holds
    pixels: torch.Tensor  # (T, H, W, C)
    targets: list[Target]  # as they lie in `pixels`


class _Deferred:
    """Stands for the result of a batch's last ops, which have not run."""

    def __init__(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> None:
        self.clips, self.plans = clips, plans


class _DeferringRunner(Runner):
    """Keeps the first clip of a batch, and the others only if it is to be mixed with them."""

    def finish(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> _Deferred:
        count = len(plans) if ops.Mix in map(type, all_ops(plans[0])) else 1
        return _Deferred(ClipBatch(clips.sources[:count], clips.formats[:count], 5), plans[:count])

    def collate(self, results: list[Any], ndim: int) -> Any:
        return results[0]


def _unchanged(source: Source) -> _Deferred:
    return _Deferred(ClipBatch([source], [TENSOR], 5), [()])


def take_shots(call: Call, window: Window) -> list[Shot]:
    """For a batch, those of its first clip."""
    found, has_callables = [], any(plans.has_graph_break for plans in call.plans)
    for index, result in enumerate(call.run_clips(_DeferringRunner(call.pipeline.backend))):
        histories = view_ops(call.plans[index].drawings[0].history)
        layout = ops.format_after(call.clips[index].formats[0], histories[0]).stated_layout
        views = [
            view
            for deferred in _clips_in(result, layout, has_callables)
            for view in _views(deferred, window, histories[0])
        ]
        for number, (spec, pixels) in enumerate(views):
            history = histories[min(number, len(histories) - 1)]
            found.append(_shot(call, index, history, spec, pixels, window, histories[0]))
    return found


def source_shot(call: Call, index: int, window: Window) -> Shot:
    ((spec, pixels),) = _views(_unchanged(call.clips[index].sources[0]), window, ())
    return _shot(call, index, (), spec, pixels, window, ())


def _shot(
    call: Call,
    index: int,
    history: tuple[Op, ...],
    spec: Spec,
    pixels: torch.Tensor,
    window: Window,
    picks: Sequence[Op],
) -> Shot:
    source, ndim = call.clips[index].sources[0].spec, call.clips[index].clip_ndim
    geometry, targets = Geometry.of(source, (*history, *window.shrinking(spec, picks))), []
    for target in call.targets:
        part = target.parts.get(0)
        if part is None or index not in target.references:
            continue
        with about(target.path):
            check_can_follow(part.target, geometry)
            if part.target._is_spatial or isinstance(part.target, Label):
                timed, timed_geometry, _ = part.timed(geometry, ndim)
                targets.append(timed._follow(timed_geometry, resample).to("cpu"))
    path, frames = call.sample.clips[index].path, window.frames(spec.num_frames, picks)
    return Shot(path, source, history, spec, frames, pixels, targets)


def _clips_in(result: Any, layout: str | None, has_callables: bool) -> list[_Deferred]:
    found = []
    for _, value, _ in Tree(result).leaves:
        if isinstance(value, _Deferred):
            clips, plans = value.clips, value.plans
            # A last callable may have permuted the axes, so that frames were read as channels.
            is_suspect = has_callables and not plans[0] and clips.sources[0].spec.channels > 4
            as_given = Runner("auto").run(clips._replace(ndim=4), plans) if is_suspect else None
            found += (is_suspect and _as_clip(as_given, clips.formats[0].stated_layout)) or [value]
        elif is_pictures(value) and (ndim_of(value) or 0) >= 3:
            found += _as_clip(value, layout)
    if not found:
        raise InputError(
            f"what its last step gives ({type(result).__name__}) holds no clip to show. Preview "
            "the pipeline without that step."
        )
    return found


def _as_clip(value: Any, stated_layout: str | None) -> list[_Deferred]:
    """What a last callable gave, in whichever layout makes it a picture."""
    for layout in (stated_layout, "TCHW", "CTHW", "THWC"):
        try:
            source = read(value, layout, check_axes=False).sources[0]
        except InputError:  # such as a patch mask
            return []
        if source.spec.channels <= 4:
            return [_unchanged(source)]
    return []


def _views(
    deferred: _Deferred, window: Window, history: Sequence[Op]
) -> Iterator[tuple[Spec, torch.Tensor]]:
    """The real spec and the small pixels of each view."""
    sources, plans = deferred.clips.sources, deferred.plans
    shown = [
        _ending_small(plan, source.spec, window, history)
        for plan, source in zip(plans, sources, strict=True)
    ]
    result = Runner("auto").run(ClipBatch(sources, [TENSOR] * len(sources), 5), shown)
    batches = result if type(result) is tuple else (result,)
    for view, batch in zip(view_ops(plans[0]), batches, strict=True):
        yield spec_after(sources[0].spec, view), batch[0].cpu()


def _ending_small(
    chain: Sequence[Op], spec: Spec, window: Window, history: Sequence[Op]
) -> tuple[Op, ...]:
    """The chain less its masks, with the ops that make each view a small picture."""
    kept = tuple(op for op in chain if not isinstance(op, ops.MaskOp))
    if kept and type(last := kept[-1]) is ops.Views:
        spec = spec_after(spec, kept[:-1])
        views = tuple(_ending_small(view, spec, window, history) for view in last.chains)
        return (*kept[:-1], ops.Views(views))
    return (*kept, *window.shrinking(spec_after(spec, kept), history), ops.AsLayout("THWC"))


def frame_numbers(shot: Shot) -> list[int] | None:
    """The source frame of each one shown, unless a callable has picked frames."""
    try:
        frames = source_frames(shot.source.num_frames, shot.history)
    except IndexError:
        return None
    return [frames[at] for at in shot.frames] if len(frames) == shot.spec.num_frames else None


# A draw may read this many times the frames that are shown. That leaves a strided window its room.
_MOST_READ = 4
_MOST_HELD_BYTES = 256 << 20


class _OnFirstFrames(Drawable):
    """Draws as `root` does for `clip[:count]`. Targets follow the cut."""

    def __init__(self, root: Drawable, count: int) -> None:
        self.root, self.count = root, count

    def draw(self, rng: Rng, spec: Spec) -> Any:
        cut: Any = PickFrames(tuple(range(min(self.count, spec.num_frames))))
        return AtStreams([(cut, 0), (self.root, ROOT_STREAM)])


class Subject:
    """A sample to draw for. `cut` is how many frames a pipeline gets of it, if not all."""

    def __init__(self, transform: Transform, sample: Any, window: Window, seeds: range) -> None:
        self.sample, self._root = sample, transform
        self.pipeline: Pipeline = transform._pipeline()
        self.window, self.cut = window, 0
        self._holders: dict[int, LazySource] = {}
        try:
            clips = Sample(self.sample, self.pipeline.layout, self.pipeline.keys).clips
            self.clips = [read(clip.value, self.pipeline.layout) for clip in clips]
        except InputError as error:
            raise ValueError(f"preview: {error}") from None
        if self.pipeline.mixer and self.clips[0].ndim != 5:
            raise ValueError(
                f"preview: {self.pipeline.mixer} mixes the clips of a batch, and got a single one. "
                "Preview a batch, such as [clip, other_clip], or the steps before the mixing."
            )
        self.length = max(s.spec.num_frames for clips in self.clips for s in clips.sources)
        most = _MOST_READ * window.max_frames
        if self.length > most and self._reads_more(transform, seeds, most):
            self.cut = most if self.pipeline.picks_frames else window.max_frames

    def _reads_more(self, transform: Transform, seeds: range, most: int) -> bool:
        draws_each_frame = any(isinstance(step, FrameScope) for step in transform._walk())
        if draws_each_frame and not self.pipeline.picks_frames:
            return True
        for seed in seeds:
            with self.drawn(self._root, seed) as call:
                drawings = [drawing for plans in call.plans for drawing in plans.drawings]
            if any(_frames_read(drawing, self.window) > most for drawing in drawings):
                return True
        return False

    @contextmanager
    def drawn(self, root: Drawable, seed: int) -> Iterator[Call]:
        """Callables that draw from torch's generator get `seed` too, and it is put back after."""
        pipeline = self.pipeline._replace(root=_OnFirstFrames(root, self.cut) if self.cut else root)
        try:
            with (
                torch.no_grad(),
                seeded(seed % 2**63, torch.device("cpu")),
                Call(pipeline, self.sample) as call,
            ):
                for index, source in self._holders.items():
                    call.clips[index].sources[0] = source
                yield call.draw(seed)
        except ValueError as error:
            if self.cut:
                error.args = (
                    f"{error} The preview ran on the first {self.cut} frames: a larger "
                    "max_frames gives it more.",
                )
            raise

    def held_window(self, seed: int) -> Window:
        """A long clip is shown by the frames that this draw takes from it."""
        window = self._window_on_source(seed)
        self._hold(window)
        return window

    def _window_on_source(self, seed: int) -> Window:
        if self.length <= self.window.max_frames:
            return self.window
        with self.drawn(self._root, seed) as call:
            drawing = call.plans[0].drawings[0]
        frames = source_frames(drawing.source.num_frames, view_ops(tuple(drawing.ops))[-1])
        return self.window._replace(preferred=sorted(set(frames[: self.window.max_frames])))

    def _hold(self, window: Window) -> None:
        """Decodes the source's shown frames once for all draws, if they are few enough."""
        for index, clips in enumerate(self.clips):
            source = clips.sources[0]
            frames = window.frames(source.spec.num_frames)
            size = source.spec.nbytes // source.spec.num_frames * len(frames)
            if isinstance(source, LazySource) and size <= _MOST_HELD_BYTES:
                self._holders[index] = LazySource(source.clip)
                self._holders[index].hold(frames)


def _frames_read(drawing: Drawing, window: Window) -> int:
    """Callables and statistics of a whole clip need all the frames that reach them."""
    counts = []
    for view in view_ops(tuple(drawing.ops)):
        shown = () if drawing.graph_break else window.shrinking(spec_after(drawing.source, view))
        picks = takewhile(lambda op: type(op) is PickFrames, pick_frames_early([*view, *shown]))
        counts.append(len(set(source_frames(drawing.source.num_frames, list(picks)))))
    return max(counts)
