"""A pipeline that draws nothing, as a module that torch's tracers and exporters can follow.

Its plan is drawn as in any call, and is a constant to them. The backends cut a batch up by its
size, so here each op is instead a few torch calls on all frames of the batch at once.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from clipaug.backends.torch.geometry import resized, working
from clipaug.backends.torch.pointwise import looked_up, mixed_channels
from clipaug.backends.torch.warps import sampled
from clipaug.compat import real_tensors
from clipaug.plan import ops, program
from clipaug.plan.axis import Border, Filter, fold
from clipaug.plan.batch import Keys, PlanBatch
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.program import GREY_WEIGHTS, Opcode
from clipaug.plan.spec import (
    DTYPE_NAMES,
    DTYPES,
    IMAGE_BATCHES,
    MAX_VALUE,
    ClipFormat,
    Patches,
    Spec,
    dtype_name,
    full_level,
    least_level,
    with_dtype,
)
from clipaug.runtime.pipeline import Step

# The name of a function below, and its arguments, all of them plain values.
_Action = tuple[Any, ...]

_T, _C, _Y, _X = range(1, 5)
# torch.compile cannot call an enum in torch 2.9, so members are looked up by position.
_FILTERS, _BORDERS = tuple(Filter), tuple(Border)
_LEAST = {dtype: least_level(dtype) for dtype in MAX_VALUE}


def _take(clip: torch.Tensor, dim: int, indices: Sequence[int]) -> torch.Tensor:
    return clip.index_select(dim, torch.tensor(indices, device=clip.device))


def _store(clip: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Rounds floats to `dtype`. Few operations take uint16, so float32 stands in for it."""
    if not dtype.is_floating_point:
        clip = working(clip).round().clamp(_LEAST[dtype], MAX_VALUE[dtype])
    return clip.to(torch.float32 if dtype is torch.uint16 else dtype)


def _resize(clip: torch.Tensor, height: int, width: int, filter: int) -> torch.Tensor:
    frames = resized(working(clip).flatten(0, 1), (height, width), _FILTERS[filter])
    return frames.reshape(-1, clip.shape[_T], clip.shape[_C], height, width)


def _pad(clip: torch.Tensor, sides: Sequence[int], fill: Sequence[float]) -> torch.Tensor:
    planes = [F.pad(clip[:, :, at : at + 1], sides, value=value) for at, value in enumerate(fill)]
    return torch.cat(planes, _C)


def _affine(clip: torch.Tensor, numbers: Sequence[float]) -> torch.Tensor:
    terms = _constant(clip, (2, -1, 1, 1), numbers)
    return (working(clip) + terms[0]) * terms[1]


def _grey(clip: torch.Tensor) -> torch.Tensor:
    red, green, blue = (working(clip[:, :, c : c + 1]) * w for c, w in enumerate(GREY_WEIGHTS))
    return (red + green + blue).expand(-1, -1, 3, -1, -1)


def _truncated(clip: torch.Tensor) -> torch.Tensor:
    return torch.where(clip < 0, clip.ceil(), clip.floor())


def _constant(clip: torch.Tensor, shape: Sequence[int], values: Sequence[float]) -> torch.Tensor:
    dtype = torch.promote_types(clip.dtype, torch.float32)
    return torch.tensor(values, dtype=dtype, device=clip.device).view(shape)


def _multiply(clip: torch.Tensor, *gains: Any) -> torch.Tensor:
    planes = F.interpolate(_constant(clip, *gains)[None], clip.shape[_Y:], mode="bilinear")
    return working(clip) * planes


def _correlate(clip: torch.Tensor, *kernel: Any) -> torch.Tensor:
    planes = F.conv2d(working(clip).flatten(0, _C)[:, None], _constant(clip, *kernel)[None, None])
    return planes.reshape(-1, clip.shape[_T], clip.shape[_C], *planes.shape[2:])


def _warp(
    clip: torch.Tensor, size: Sequence[int], matrix: Any, grid: Any, *edge: Any
) -> torch.Tensor:
    """It reads at a matrix's points, or else at a grid's."""
    clip, (height, width) = working(clip), clip.shape[_Y:]
    if grid:
        x, y = (_constant(clip, *grid) + 1).unbind(-1)
        x, y = x * (width / 2), y * (height / 2)
    else:
        y, x = (torch.arange(side, dtype=clip.dtype, device=clip.device) + 0.5 for side in size)
        x, y, depth = (
            matrix[at] * x + (matrix[at + 1] * y[:, None] + matrix[at + 2]) for at in (0, 3, 6)
        )
        x, y = x / depth, y / depth
    filter, border, fill = edge
    frames = sampled(
        clip.flatten(0, 1), y, x, len(fill), _FILTERS[filter], _BORDERS[border], False, fill
    )
    return frames.reshape(-1, clip.shape[_T], clip.shape[_C], *size)


_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "take": _take,
    "narrow": lambda clip, dim, start, length: clip.narrow(dim, start, length),
    "store": _store,
    "resize": _resize,
    "pad": _pad,
    "affine": _affine,
    "truncate": lambda clip, least, top: _truncated(
        working(clip).nan_to_num(0.0).clamp(least, top)
    ),
    "grey": _grey,
    "mix": lambda clip, matrix: mixed_channels(working(clip), matrix),
    "look up": lambda clip, top, *table: looked_up(working(clip), _constant(clip, *table), top),
    "multiply": _multiply,
    "correlate": _correlate,
    "warp": _warp,
}


def _arithmetic(instructions: program.Program, dtype: torch.dtype) -> Iterator[_Action]:
    for opcode, _, operands in instructions:
        if opcode is Opcode.AFFINE:
            yield "affine", tuple(operands)
        elif opcode is Opcode.TRUNCATE:
            yield "truncate", *operands
    yield "store", dtype


def _resizing(op: ops.Resize, spec: Spec) -> Iterator[_Action]:
    if op.filter.interpolates:
        yield from (("resize", op.height, op.width, int(op.filter)), ("store", spec.dtype))
        return
    for dim, old, new in ((_Y, spec.height, op.height), (_X, spec.width, op.width)):
        places = np.arange(new, dtype=np.float32) + 0.5 * (op.filter is Filter.NEAREST_EXACT)
        picks = (places * (np.float32(old) / np.float32(new))).astype(int).clip(max=old - 1)
        yield "take", dim, tuple(picks.tolist())


def _padding(op: ops.Pad, spec: Spec) -> Iterator[_Action]:
    if (border := Border[op.mode.upper()]) is Border.CONSTANT:
        fill = program.levels(op.fill, spec.dtype, spec.channels)
        yield "pad", (op.left, op.right, op.top, op.bottom), fill
        return
    sides = (_Y, op.top, spec.height, op.bottom), (_X, op.left, spec.width, op.right)
    for dim, before, side, after in sides:
        index = np.arange(-before, side + after)
        index = index.clip(0, side - 1) if border is Border.EDGE else fold(index, side, border)
        yield "take", dim, tuple(index.tolist())


def _plain(shape: tuple[int, ...], values: bytes) -> tuple[Any, ...]:
    return shape, tuple(np.frombuffer(values, "<f4").tolist())


def _general(op: ops.Op, spec: Spec) -> Iterator[_Action]:
    """For an op that holds a user's numbers."""
    top = full_level(spec.dtype)
    match op:
        case ops.ChannelMix():
            yield "mix", tuple(n for *row, offset in op.matrix for n in (*row, offset * top))
        case ops.Curve():
            yield "look up", top, *_plain(op.shape, op.values)
        case ops.Gain():
            yield "multiply", *_plain(op.shape, op.values)
        case ops.Correlate():
            down, across = (side // 2 for side in op.shape)
            yield from _padding(ops.Pad(across, down, across, down, "reflect", (0,)), spec)
            yield "correlate", *_plain(op.shape, op.values)
        case ops.Affine() | ops.Perspective() | ops.Grid():
            _, filter, size, *numbers = op.kernel(spec)
            grid = _plain((*size, 2), op.values) if isinstance(op, ops.Grid) else None
            yield (
                "warp",
                size,
                tuple(numbers[:9]),
                grid,
                int(filter),
                int(numbers[10]),
                tuple(numbers[12:]),
            )
        case _:
            raise InputError(f"{type(op).__name__} cannot be exported.")
    yield "store", spec.dtype


def _actions_of(op: ops.Op, spec: Spec) -> Iterator[_Action]:
    match op:
        case ops.PickFrames():
            yield "take", _T, op.indices
        case ops.Crop():
            yield from (("narrow", _Y, op.top, op.height), ("narrow", _X, op.left, op.width))
        case ops.Flip():
            dim, side = (_X, spec.width) if op.horizontal else (_Y, spec.height)
            yield "take", dim, tuple(reversed(range(side)))
        case ops.Resize():
            yield from _resizing(op, spec) if (op.height, op.width) != spec.size else ()
        case ops.Pad():
            yield from _padding(op, spec)
        case ops.Cast():
            casting = program.casting(spec.dtype, op.dtype, op.scale, spec.channels)
            yield from _arithmetic(casting, op.dtype) if op.dtype is not spec.dtype else ()
        case ops.Normalize():
            normalizing = program.normalizing(op.mean, op.std, spec.dtype, spec.channels)
            yield from _arithmetic(normalizing, spec.dtype)
        case ops.Colours() if not op.assumes_unit_range:  # it only turns grey, and picks channels
            channels = spec.channels
            for name, *picks in op.steps:
                if name == "pick":
                    yield "take", _C, picks[0]
                    channels = len(picks[0])
                elif channels == 3:
                    yield from (("grey",), ("store", spec.dtype))
        case ops.EachFrame():  # with nothing drawn, all frames have one chain
            for inner in op.chains[0]:
                yield from _actions_of(inner, spec)
                spec = inner.after(spec)
        case ops.ValidArea():
            yield "mask", op.shape, op.size
        case ops.FormatOp() | ops.TargetOp():
            pass
        case _:
            yield from _general(op, spec)


def _chain(plan: Sequence[ops.Op], spec: Spec, format: ClipFormat) -> tuple[_Action, ...]:
    actions: list[_Action] = []
    for op in plan:
        if type(op) is ops.Views:
            return (*actions, ("views", tuple(_chain(each, spec, format) for each in op.chains)))
        actions += _actions_of(op, spec)
        spec, format = op.after(spec), op.format_after(format)
    if format.patches:
        return (*actions, ("patches", spec.dtype, tuple(format.patches), format.patches.grid(spec)))
    return (*actions, ("result", spec.dtype, (0, *("BTCHW".index(x) for x in format.layout))))


class PipelineModule(nn.Module):
    """What `Transform.to_module` returns."""

    def __init__(self, pipeline: Step) -> None:
        super().__init__()
        for step in pipeline._walk():
            if problem := _why_not(step):
                raise ValueError(f"to_module: {problem} Replace it, or leave it out.")
        # In a tuple, so that tracers do not take it for a part of the module.
        self._held = (copy.deepcopy(pipeline),)
        settings = pipeline._pipeline()
        if settings.with_plan:
            raise ValueError("to_module: a module gives only tensors. Leave out with_plan.")
        # With nothing drawn, a batch of images is as good as a clip.
        self._layout = IMAGE_BATCHES.get(settings.layout) or settings.layout or "TCHW"
        self._packs = any(step._packs for step in pipeline._walk())
        self._linear = nn.ModuleList(
            _Linear(step) for step in self._held[0]._walk() if step._is_linear_map
        )

    def extra_repr(self) -> str:
        return repr(self._held[0])

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def _actions(self, sizes: tuple[int, int, int, int], dtype: torch.dtype) -> Any:
        spec, format = Spec(*sizes, dtype), ClipFormat("tensor", self._layout)
        if dtype not in DTYPES:
            raise ValueError(f"to_module: a clip is one of {DTYPE_NAMES}, got {dtype_name(dtype)}.")
        try:
            with real_tensors():
                return self._drawn(spec, format)
        except InputError as error:
            raise ValueError(f"{error} The clip was read as {self._layout}: {spec}.") from None

    def _drawn(self, spec: Spec, format: ClipFormat) -> tuple[_Action, ...]:
        plans = PlanBatch.draw(self._held[0], [spec], Keys([0], int))
        (drawing,), actions = plans.drawings, list[_Action]()
        while stop := drawing.graph_break:
            if not isinstance(stop, Callback):
                raise InputError(f"{stop.name} cannot be exported inside views or per-frame steps.")
            actions += _chain(drawing.ops, drawing.source, format)[:-1]
            actions.append(("linear", at := sum(action[0] == "linear" for action in actions)))
            format = ops.format_after(format, drawing.ops)
            held = torch.float32 if drawing.spec.dtype is torch.uint16 else drawing.spec.dtype
            mean = cast(torch.Tensor, self._linear[at].mean)
            drawing.resume(with_dtype(drawing.spec, torch.promote_types(held, mean.dtype)))
            plans.pad_together()
        return (*actions, *_chain(drawing.ops, drawing.source, format))

    def forward(self, clips: torch.Tensor) -> Any:
        if not isinstance(clips, torch.Tensor) or clips.ndim not in (4, 5):
            raise ValueError(
                f"to_module: the module takes one tensor, in {self._layout} or with B in front."
            )
        batch = clips if clips.ndim == 5 else clips[None]
        batch = batch.permute(0, *(1 + self._layout.index(axis) for axis in "TCHW"))
        # Each size but the batch's becomes a constant of the graph.
        sizes = tuple([operator.index(size) for size in batch.shape[1:]])
        start = batch.float() if batch.dtype is torch.uint16 else batch
        actions = self._actions(sizes, batch.dtype)
        results = self._run(start, actions)
        if clips.ndim == 4 and not self._packs:
            results = [result[0] for result in results]
        return tuple(results) if len(results) > 1 or actions[-1][0] == "views" else results[0]

    def _run(self, clip: torch.Tensor, actions: Sequence[_Action]) -> list[torch.Tensor]:
        results, masks = [], []
        for name, *arguments in actions:
            if name == "views":
                results = [each for view in arguments[0] for each in self._run(clip, view)]
            elif name == "result":
                results = [clip.to(arguments[0]).permute(arguments[1]).contiguous()]
            elif name == "patches":
                results = _patches(clip, *arguments)
            elif name == "mask":
                masks.append(_valid_area(clip, *arguments))
            elif name == "linear":
                clip = self._linear[arguments[0]](clip)
            else:
                clip = _FUNCTIONS[name](clip, *arguments)
        return results + masks


class _Linear(nn.Module):
    """`LinearTransformation`, with its tensors as buffers that follow the module's device."""

    matrix: torch.Tensor
    mean: torch.Tensor

    def __init__(self, step: Any) -> None:
        super().__init__()
        self.register_buffer("matrix", step.transformation_matrix, persistent=False)
        self.register_buffer("mean", step.mean_vector, persistent=False)

    def forward(self, clip: torch.Tensor) -> torch.Tensor:
        centred = clip.flatten(_C) - self.mean
        return (centred @ self.matrix.to(centred.dtype)).view(clip.shape)


def _valid_area(clip: torch.Tensor, shape: Sequence[int], size: Sequence[int]) -> torch.Tensor:
    lines = [torch.arange(shape[at], device=clip.device) < size[at] for at in range(len(shape))]
    valid = lines[0][:, None] & lines[1] if len(lines) == 2 else lines[0]
    return valid.expand(clip.shape[0], *shape).contiguous()


def _patches(clip: torch.Tensor, dtype: torch.dtype, layout: Any, grid: Any) -> list[torch.Tensor]:
    patches = Patches(*layout)
    rows = patches.of(clip.to(dtype))
    if not patches.packed:
        return [rows]
    grids = torch.tensor([grid], device=clip.device).expand(clip.shape[0], -1)
    return [rows.flatten(0, 1), grids.contiguous()]


def _why_not(step: Any) -> str | None:
    name = type(step).__name__
    if step._calls_function and not step._is_linear_map:
        return f"{step!r} calls code that may do anything."
    if not step._is_ours():
        return f"{name} is a step of your own, which may draw."
    if step._is_random:
        return f"{name} counts as random with these arguments, and a graph would keep one draw."
    if name == "UnsharpMask":
        return f"{name} cannot be exported."
    if step._only() or name == "ToPILImage":
        return f"{name} has no meaning for a module from one tensor to tensors."
    return None
