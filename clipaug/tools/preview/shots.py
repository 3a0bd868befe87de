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

from clipaug.backends.sources import Source
from clipaug.engine.attaching import about
from clipaug.engine.barriers import complete
from clipaug.engine.drawn import Drawn, Pipeline
from clipaug.engine.execution import Order
from clipaug.engine.following import check_route, resample
from clipaug.engine.forms import Form
from clipaug.engine.lazy import LazySource
from clipaug.engine.pieces import execute
from clipaug.engine.reading import rank_of, read
from clipaug.engine.samples import unpack
from clipaug.engine.structures import Path, is_pictures, leaves
from clipaug.plan import ops
from clipaug.plan.cuts import picking_early
from clipaug.plan.drawing import ROOT_STREAM, Drawing
from clipaug.plan.errors import InputError
from clipaug.plan.frames import all_ops, source_frames
from clipaug.plan.geometry import Geometry
from clipaug.plan.markers import AtStreams, Drawable
from clipaug.plan.ops import Op, PickFrames, spec_after
from clipaug.plan.plan import view_ops
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.targets.base import Target
from clipaug.targets.rows import Label
from clipaug.transforms.base import Transform
from clipaug.transforms.callables import seeded
from clipaug.transforms.containers import FrameScope

_CHANNELS_LAST = Form("tensor", "THWC")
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


class _Waiting:
    """Stands for the result of a batch's last ops."""

    def __init__(self, orders: Sequence[Order], rank: int = 4, backend: str = "auto") -> None:
        mixes = any(type(op) is ops.Mix for op in all_ops(orders[0].ops))
        self.orders = orders if mixes else orders[:1]


def _as_it_is(source: Source) -> _Waiting:
    return _Waiting([Order(source, (), source.spec, _CHANNELS_LAST)])


def shots(drawn: Drawn, window: Window) -> list[Shot]:
    """For a batch, those of its first clip."""
    found = []
    for index, clips in enumerate(drawn.clips):
        journeys = drawn.journeys(index, _Waiting)
        result = complete(journeys, clips.rank, drawn.pipeline.backend)
        if any(journey.finished for journey in journeys):
            result = journeys[0].result(min(clips.rank, 4), drawn.pipeline.backend)
        histories = view_ops(journeys[0].history())
        views = [
            view
            for waiting in _clips_in(result, journeys[0].form, drawn.has_barrier)
            for view in _views(waiting, window, histories[0])
        ]
        for number, (spec, pixels) in enumerate(views):
            history = histories[min(number, len(histories) - 1)]
            found.append(_shot(drawn, index, history, spec, pixels, window, histories[0]))
    return found


def source_shot(drawn: Drawn, index: int, window: Window) -> Shot:
    source = drawn.clips[index].sources[0]
    ((spec, pixels),) = _views(_as_it_is(source), window, ())
    return _shot(drawn, index, (), spec, pixels, window, ())


def _shot(
    drawn: Drawn,
    index: int,
    history: tuple[Op, ...],
    spec: Spec,
    pixels: torch.Tensor,
    window: Window,
    picks: Sequence[Op],
) -> Shot:
    source, rank = drawn.clips[index].specs[0], drawn.clips[index].rank
    route, targets = Geometry.of(source, (*history, *window.shrinking(spec, picks))), []
    for target in drawn.targets:
        part = target.parts.get(0)
        if part is None or index not in target.leads:
            continue
        with about(target.path):
            check_route(part.target, route)
            if part.target._is_spatial or isinstance(part.target, Label):
                timed, way, _ = part.timed(route, rank)
                targets.append(timed._follow(way, resample).to("cpu"))
    path, frames = drawn.unpacked.clips[index].path, window.frames(spec.num_frames, picks)
    return Shot(path, source, history, spec, frames, pixels, targets)


def _clips_in(result: Any, form: Form, has_callables: bool) -> list[_Waiting]:
    found = []
    for _, value in leaves(result):
        if isinstance(value, _Waiting):
            last = value.orders[0]
            may_be_permuted = has_callables and not last.ops and last.spec.channels > 4
            moved = _as_clip(execute([last], 4, "auto"), last.form) if may_be_permuted else []
            found += moved or [value]
        elif is_pictures(value) and (rank_of(value) or 0) >= 3:
            found += _as_clip(value, form)
    if not found:
        raise InputError(
            f"what its last step gives ({type(result).__name__}) holds no clip to show. Preview "
            "the pipeline without that step."
        )
    return found


def _as_clip(value: Any, form: Form) -> list[_Waiting]:
    """What a last callable gave, in whichever layout makes it a picture."""
    for layout in (form.stated_layout, "TCHW", "CTHW", "THWC"):
        try:
            source = read(value, layout, check_axes=False).sources[0]
        except InputError:  # such as a patch mask
            return []
        if source.spec.channels <= 4:
            return [_as_it_is(source)]
    return []


def _views(
    waiting: _Waiting, window: Window, history: Sequence[Op]
) -> Iterator[tuple[Spec, torch.Tensor]]:
    """The real spec and the small pixels of each view."""
    first = waiting.orders[0]
    orders = []
    for order in waiting.orders:
        shown = _ending_small(order.ops, order.source.spec, window, history)
        spec = spec_after(order.source.spec, shown)
        orders.append(order._replace(ops=shown, spec=spec, form=_CHANNELS_LAST))
    result = execute(orders, 5, "auto")
    batches = result if type(result) is tuple else (result,)
    for view, batch in zip(view_ops(tuple(first.ops)), batches, strict=True):
        yield spec_after(first.source.spec, view), batch[0].cpu()


def _ending_small(
    chain: Sequence[Op], spec: Spec, window: Window, history: Sequence[Op]
) -> tuple[Op, ...]:
    own = tuple(op for op in chain if type(op) not in ops.MASKS)
    if own and type(last := own[-1]) is ops.Views:
        spec = spec_after(spec, own[:-1])
        views = tuple(_ending_small(view, spec, window, history) for view in last.chains)
        return (*own[:-1], ops.Views(views))
    return (*own, *window.shrinking(spec_after(spec, own), history), ops.AsLayout("THWC"))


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
        self.sample = sample
        self.pipeline: Pipeline = transform._pipeline()
        self.window, self.cut = window, 0
        self._holders: dict[int, LazySource] = {}
        try:
            clips = unpack(self.sample, self.pipeline.layout, self.pipeline.keys).clips
            self.clips = [read(clip.value, self.pipeline.layout) for clip in clips]
        except InputError as error:
            raise ValueError(f"preview: {error}") from None
        if self.pipeline.mixer and self.clips[0].rank != 5:
            raise ValueError(
                f"preview: {self.pipeline.mixer} mixes the clips of a batch, and got a single one. "
                "Preview a batch, such as [clip, other_clip], or the steps before the mixing."
            )
        self.length = max(spec.num_frames for own in self.clips for spec in own.specs)
        most = _MOST_READ * window.max_frames
        if self.length > most and self._reads_more(transform, seeds, most):
            self.cut = most if self.pipeline.picks_frames else window.max_frames

    def _reads_more(self, transform: Transform, seeds: range, most: int) -> bool:
        draws_each_frame = any(isinstance(step, FrameScope) for step in transform._walk())
        if draws_each_frame and not self.pipeline.picks_frames:
            return True
        return any(
            _frames_read(drawing, self.window) > most
            for seed in seeds
            for drawings in Drawn(self.pipeline, self.sample, seed, None).drawings
            for drawing in drawings
        )

    @contextmanager
    def drawn(self, root: Drawable, seed: int) -> Iterator[Drawn]:
        """Callables that draw from torch's generator get `seed` too, and it is put back after."""
        pipeline = self.pipeline._replace(root=_OnFirstFrames(root, self.cut) if self.cut else root)
        try:
            with (
                torch.no_grad(),
                seeded(seed % 2**63, torch.device("cpu")),
                Drawn(pipeline, self.sample, seed, None) as drawn,
            ):
                for index, source in self._holders.items():
                    drawn.clips[index].sources[0] = source
                yield drawn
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
        with self.drawn(self.pipeline.root, seed) as drawn:
            drawing = drawn.drawings[0][0]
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
        shown = () if drawing.barrier else window.shrinking(spec_after(drawing.source, view))
        picks = takewhile(lambda op: type(op) is PickFrames, picking_early([*view, *shown]))
        counts.append(len(set(source_frames(drawing.source.num_frames, list(picks)))))
    return max(counts)
