"""A way past reading, fusing and scheduling, for a bare CPU clip whose draw has come up before.

Those steps cost as much as copying a small clip. What they worked out is kept by the clip's
shape and the ops, for plans of one pass. Anything else goes the full way, which also makes
every check before a shape or a plan gets in here.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from clipaug.backends.sources import DenseSource, Pixels
from clipaug.engine.drawn import Drawn, Early, Pipeline
from clipaug.engine.execution import Order, work_for
from clipaug.engine.forms import Form, form_after
from clipaug.engine.keys import Seed, keys_for
from clipaug.engine.ranges import may_warn
from clipaug.engine.selection import select
from clipaug.plan import ops
from clipaug.plan.cuts import pieces
from clipaug.plan.drawing import ROOT_STREAM, Drawing
from clipaug.plan.errors import InputError
from clipaug.plan.fusing import resized_crop
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.plan import view_ops
from clipaug.plan.spec import Spec
from clipaug.process import setting, thread_budget

KINDS = (torch.Tensor, np.ndarray)
_MOST_KEPT = 1024
_NOT_ONE_PASS = frozenset((ops.EachFrame, ops.Blend, *ops.MASKS))


class Shape(NamedTuple):
    spec: Spec
    y_stride: int  # in bytes
    x_stride: int


Size = tuple[int, int] | None
Run = Callable[[Pixels, int, Size, int], torch.Tensor]

_shapes: dict[Hashable, Shape] = {}
_runs: dict[Hashable, Run] = {}
# How often the plans with these hashes have gone the full way. Most never come up twice.
_seen: dict[int, int] = {}


def shape_key(pipeline: Pipeline, clip: Pixels) -> Hashable | None:
    """None for a call that has to go the full way."""
    if pipeline.backend not in ("auto", "native") or pipeline.only or pipeline.mixer:
        return None
    if clip.ndim != 4 or setting("CLIPAUG_BACKEND") or not (strides := _plain_strides(clip)):
        return None
    return (
        type(clip).__name__,
        clip.shape,
        strides,
        clip.dtype,
        pipeline.layout,
        pipeline.picks_frames,
    )


def _plain_strides(clip: Pixels) -> tuple[int, ...] | None:
    """If the native backend reads its memory as it is."""
    if isinstance(clip, np.ndarray):
        return clip.strides if clip.flags.aligned and clip.dtype.isnative else None
    if not clip.is_cpu or clip.requires_grad or clip.layout is not torch.strided or clip.is_nested:
        return None
    return None if clip.is_neg() else clip.stride()


def attempt(key: Hashable, pipeline: Pipeline, clip: Pixels, seed: Seed | None) -> Any:
    """The result, or else what has been drawn so far as `Early`, or None if nothing has."""
    if not (shape := _shapes.get(key)):
        return None
    keys, root = keys_for(1, False, seed, None, pipeline.is_random), pipeline.root
    try:
        drawing = Drawing([(root, root, keys.clips[0], ROOT_STREAM)], shape.spec, keys.batch)
    except InputError:
        return Early(keys, None)  # the full way words the error
    if drawing.barrier:
        return Early(keys, drawing)
    steps = []
    for view in view_ops(tuple(drawing.ops)):
        run_key, offset, size = _parted(key, view, shape)
        try:
            steps.append((_runs[run_key], offset, size))
        except (KeyError, TypeError):  # TypeError: a user has set an attribute to a list
            return Early(keys, drawing)
    threads, results = thread_budget()[0], []
    for run, offset, size in steps:
        results.append(run(clip, offset, size, threads))
    return tuple(results) if drawing.ops and type(drawing.ops[-1]) is ops.Views else results[0]


def _parted(key: Hashable, plan: tuple[Op, ...], shape: Shape) -> tuple[Hashable, int, Size]:
    """What a run is kept by, and what it is told each time, so that random crops come up again.

    It is told a first crop's place, as an offset in bytes, and its size if it is resized.
    """
    kinds = tuple(map(type, plan))  # ops are tuples, which are equal whatever their class
    if not plan or type(crop := plan[0]) is not ops.Crop:
        return (key, kinds, plan), 0, None
    offset, size = crop.top * shape.y_stride + crop.left * shape.x_stride, crop[2:]
    if resized_crop(plan):
        return (key, kinds, plan[1:]), offset, size
    return (key, kinds, plan[1:], size), offset, None


def forget() -> None:
    for kept in (_shapes, _runs, _seen):
        kept.clear()


def learn(key: Hashable, drawn: Drawn) -> None:
    """From a call that has succeeded."""
    (source,), (form,), _ = drawn.clips[0]
    assert type(source) is DenseSource
    if len(_shapes) + len(_seen) > _MOST_KEPT:
        forget()
    if not (shape := _shapes.get(key)):
        strides, size = source.memory(range(1)).strides, source.spec.dtype.itemsize
        shape = _shapes[key] = Shape(source.spec, strides[2] * size, strides[3] * size)
    if drawn.has_barrier:
        return
    for view in view_ops(tuple(drawn.drawings[0][0].ops)):
        run_key = _parted(key, view, shape)[0]
        try:
            code = hash(run_key)
        except TypeError:
            return
        _seen[code] = count = _seen.get(code, 0) + 1
        if count == 2 and (run := _prepared(source, form, view, drawn.pipeline.backend)):
            _runs[run_key] = run


def _prepared(source: DenseSource, form: Form, plan: Sequence[Op], backend: str) -> Run | None:
    form = form_after(form, plan)
    if form.kind != "tensor" or may_warn(source.spec.dtype, plan):
        return None
    if not _NOT_ONE_PASS.isdisjoint(map(type, plan)) or len(pieces(plan)) > 1:
        return None
    if plan and type(crop := plan[0]) is ops.Crop:  # it will be run on other windows too
        source = DenseSource(
            source.pixels[..., : crop.height, : crop.width], crop.after(source.spec)
        )
        plan = plan[1:]
    work = work_for([Order(source, plan, spec_after(source.spec, plan), form)], 4)
    stages = [stage for job in work.jobs for stage in job.track.stages]
    if len(stages) > 1 or stages[0].reductions or select(work, backend).backend != "native":
        return None
    from clipaug.backends.native.rerun import Rerun

    return Rerun(work)
