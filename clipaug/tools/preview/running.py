"""One draw of a pipeline, as small pictures. The draw is the engine's own, so its seed repeats it.

Picking the frames to show and scaling them down join the draw's ops, and are fused with them. So
only those frames are read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from clipaug.backends.sources import Source
from clipaug.engine.attaching import about
from clipaug.engine.barriers import complete
from clipaug.engine.drawn import Drawn
from clipaug.engine.execution import Order
from clipaug.engine.following import check_route, resample
from clipaug.engine.forms import Form
from clipaug.engine.pieces import execute
from clipaug.engine.reading import rank_of, read
from clipaug.engine.structures import Path, is_pictures, leaves
from clipaug.plan import ops
from clipaug.plan.errors import Refusal
from clipaug.plan.frames import all_ops, source_frames
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.plan import view_ops
from clipaug.plan.route import Route
from clipaug.plan.spec import Spec
from clipaug.targets.base import Target
from clipaug.targets.rows import Label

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
    route, targets = Route.of(source, (*history, *window.shrinking(spec, picks))), []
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
        raise Refusal(
            f"what its last step gives ({type(result).__name__}) holds no clip to show. Preview "
            "the pipeline without that step."
        )
    return found


def _as_clip(value: Any, form: Form) -> list[_Waiting]:
    """What a last callable gave, in whichever layout makes it a picture."""
    for layout in (form.stated_layout, "TCHW", "CTHW", "THWC"):
        try:
            source = read(value, layout, check_axes=False).sources[0]
        except Refusal:  # such as a patch mask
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
