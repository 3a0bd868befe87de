"""A way past reading, fusing and scheduling, for a CPU tensor whose draw has come up before.

Those steps cost as much as copying a small clip. What they worked out is kept by the clip's
shape and the ops, for plans of one pass. Anything else goes the full way, which also makes
every check before a shape or a plan gets in here.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from clipaug.backends.sources import DenseSource
from clipaug.engine.drawn import Drawn, Early, Pipeline
from clipaug.engine.execution import Order, work_for
from clipaug.engine.forms import Form, form_after
from clipaug.engine.keys import Seed, keys_for
from clipaug.engine.machine import thread_budget
from clipaug.engine.ranges import may_warn
from clipaug.engine.selection import select
from clipaug.plan import ops
from clipaug.plan.cuts import pieces
from clipaug.plan.drawing import ROOT_PLACE, Drawing
from clipaug.plan.errors import Refusal
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.plan import view_ops
from clipaug.plan.spec import Spec

_MOST_KEPT = 1024
_NOT_ONE_PASS = frozenset((ops.EachFrame, ops.Blend, *ops.MASKS))


class Shape(NamedTuple):
    spec: Spec
    strides: tuple[int, ...]  # of frames, channels, rows and columns


Run = Callable[[torch.Tensor, int, int], torch.Tensor]

_shapes: dict[Hashable, Shape] = {}
_runs: dict[Hashable, Run] = {}
# How often the plans with these hashes have gone the full way. Most never come up twice.
_seen: Counter[int] = Counter()


def shape_key(pipeline: Pipeline, clip: torch.Tensor) -> Hashable | None:
    """None for a call that has to go the full way."""
    if not clip.is_cpu or clip.requires_grad or clip.layout is not torch.strided or clip.is_nested:
        return None
    if pipeline.backend not in ("auto", "native") or pipeline.only or pipeline.mixer:
        return None
    if clip.ndim != 4 or clip.is_neg() or os.environ.get("CLIPAUG_BACKEND"):
        return None
    return clip.shape, clip.stride(), clip.dtype, pipeline.layout, pipeline.picks_frames


def attempt(key: Hashable, pipeline: Pipeline, clip: torch.Tensor, seed: Seed | None) -> Any:
    """The result, or else what has been drawn so far as `Early`, or None if nothing has."""
    if not (shape := _shapes.get(key)):
        return None
    keys, root = keys_for(1, False, seed, None, pipeline.is_random), pipeline.root
    try:
        drawing = Drawing([(root, root, keys.clips[0], ROOT_PLACE)], shape.spec, keys.batch)
    except Refusal:
        return Early(keys, None)  # the full way words the error
    if drawing.barrier:
        return Early(keys, drawing)
    steps = []
    for view in view_ops(tuple(drawing.ops)):
        plan, offset = _at_origin(view, shape)
        try:
            steps.append((_runs[_run_key(key, plan)], offset))
        except (KeyError, TypeError):  # TypeError: a user has set an attribute to a list
            return Early(keys, drawing)
    threads = thread_budget()[0]
    results = [run(clip, offset, threads) for run, offset in steps]
    return tuple(results) if drawing.ops and type(drawing.ops[-1]) is ops.Views else results[0]


def _at_origin(plan: tuple[Op, ...], shape: Shape) -> tuple[tuple[Op, ...], int]:
    """A first crop's place is only an offset in bytes, so that random crops come up again too."""
    if not plan or type(crop := plan[0]) is not ops.Crop:
        return plan, 0
    offset = crop.top * shape.strides[2] + crop.left * shape.strides[3]
    return (ops.Crop(0, 0, crop.height, crop.width), *plan[1:]), offset * shape.spec.dtype.itemsize


def _run_key(key: Hashable, plan: Sequence[Op]) -> Hashable:
    # Ops are tuples, which are equal whatever their class.
    return key, plan, *map(type, plan)


def forget() -> None:
    for kept in (_shapes, _runs, _seen):
        kept.clear()


def learn(key: Hashable, drawn: Drawn) -> None:
    """From a call that has succeeded."""
    (source,), (form,), _ = drawn.clips[0]
    drawing = drawn.drawings[0][0]
    assert isinstance(source, DenseSource)
    if max(len(_shapes), len(_runs), len(_seen)) > _MOST_KEPT:
        forget()
    shape = _shapes[key] = _shapes.get(key) or Shape(source.spec, source.tensors()[0].stride())
    if drawn.has_barrier:
        return
    for view in view_ops(tuple(drawing.ops)):
        plan = _at_origin(view, shape)[0]
        run_key = _run_key(key, plan)
        try:
            code = hash(run_key)
        except TypeError:
            return
        _seen[code] += 1
        if _seen[code] == 2 and (run := _prepared(source, form, plan, drawn.pipeline.backend)):
            _runs[run_key] = run


def _prepared(source: DenseSource, form: Form, plan: Sequence[Op], backend: str) -> Run | None:
    form = form_after(form, plan)
    if form.kind != "tensor" or may_warn(source.spec.dtype, plan):
        return None
    if not _NOT_ONE_PASS.isdisjoint(map(type, plan)) or len(pieces(plan)) > 1:
        return None
    if plan and type(crop := plan[0]) is ops.Crop:  # it will be run on any window of this size
        source = DenseSource(
            source.pixels[..., : crop.height, : crop.width], crop.after(source.spec)
        )
    work = work_for([Order(source, plan, spec_after(source.spec, plan), form)], 4)
    stages = [stage for job in work.jobs for stage in job.track.stages]
    if len(stages) > 1 or stages[0].reductions or select(work, backend).backend != "native":
        return None
    from clipaug.backends.native.rerun import Rerun

    return Rerun(work)
