"""Running plans: compiling a schedule, and one loop over its steps."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image

from clipaug.backends import triton
from clipaug.backends.launch import Output
from clipaug.backends.sources import ClipBatch, DenseSource, FrameSource, Pixels, Source
from clipaug.backends.torch.geometry import rounded
from clipaug.compiler import compile_schedule
from clipaug.compiler.analysis import PLAINLY_NEGATIVE, PLAINLY_OUT_OF_RANGE
from clipaug.compiler.schedule import (
    Accumulate,
    Combine,
    Decode,
    Gather,
    JoinPatches,
    MakeMask,
    Run,
    Schedule,
    Step,
    Warn,
)
from clipaug.compiler.selection import backend_named, select
from clipaug.plan.errors import InputError
from clipaug.plan.ops import AsLayout, AsTensor, Op, PatchMask
from clipaug.plan.spec import ClipFormat, image_modes, spec_of
from clipaug.plan.stage import Region
from clipaug.process import imported, upload
from clipaug.runtime.tree import collate
from clipaug.targets.base import tv_tensors

_AS_PLAIN_TENSOR = AsTensor(unwraps=True), AsLayout("TCHW")


class Runner:
    """Compiles plans and runs them, for a call's clips. Masks, maps and flow get a plain one.

    A tool or a split changes what a call does by overriding one of its methods.
    """

    def __init__(self, backend: str) -> None:
        self.backend = backend

    def executor(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Executor:
        return Executor(compile_schedule(clips, plans, self.backend), clips.sources)

    def run(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Any:
        return self.executor(clips, plans).run()

    def finish(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Any:
        """Run the ops that end the pipeline."""
        return self.run(clips, plans)

    def collate(self, results: list[Any], ndim: int) -> Any:
        """Join the results of clips that a callable has made finish one by one."""
        return collate(results) if ndim == 5 else results[0]

    def run_to_tensor(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> torch.Tensor:
        """With channels first, whatever the caller's format is."""
        result: torch.Tensor = self.run(clips, [(*ops, *_AS_PLAIN_TENSOR) for ops in plans])
        return result

    def materialise(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> list[Source]:
        """The results as sources for further ops."""
        batch = self.run_to_tensor(clips._replace(ndim=5), plans)
        return DenseSource.of_batch(batch, spec_of(*batch.shape[1:], batch.dtype))


class Executor:
    """Runs a schedule once, on the clips that it was compiled for."""

    # Says where the native backend is to put a result of some shape and dtype.
    place_result: Callable[[tuple[int, ...], torch.dtype], torch.Tensor | None] | None = None

    def __init__(self, schedule: Schedule, sources: Sequence[Source]) -> None:
        self.schedule = schedule
        self.buffers: list[Any] = [*sources, *[None] * (len(schedule.specs) - len(sources))]
        self.results: list[Any] = []
        self._streams: dict[int, Iterator[Pixels]] = {}
        self._packed: dict[int, triton.PackedLaunch] = {}

    def prepare(self) -> Executor:
        """Do in advance what the GPU's launches need of the host. It allocates nothing there."""
        for step in self.schedule.steps:
            is_ready = all(self.buffers[source] is not None for source in step.reads)
            if type(step) is Run and step.choice.backend == "triton" and is_ready:
                self._packed[id(step)] = triton.PackedLaunch(step.launch, self.buffers)
        return self

    def gpu_kernels(self) -> Iterable[str]:
        """The names of the kernels that `prepare` has chosen."""
        variants = [kernel.variant for packed in self._packed.values() for kernel in packed.kernels]
        return map(str, dict.fromkeys(variants))

    def run(self, run_step: Callable[[Step], None] | None = None) -> Any:
        """What the caller gets. `profile` passes a `run_step` that times the usual one."""
        steps, run_step = self.schedule.steps, run_step or self.run_step
        last_readers = {n: step for step in steps for n in step.reads} if len(steps) > 1 else {}
        for step in steps:
            run_step(step)
            for source in step.reads if last_readers else ():
                if last_readers[source] is step:
                    self.buffers[source] = None  # so that its memory can be used again
        return tuple(self.results) if self.schedule.gives_tuple else self.results[0]

    def run_step(self, step: Step) -> None:
        buffers, specs = self.buffers, self.schedule.specs
        if type(step) is Run:  # nearly all are, and `match` is slower to say so
            result, output = self._launch(step), step.launch.output
            if step.format:
                self.results.append(_in_format(result, output, step.format))
            else:
                clips = DenseSource.of_batch(result, output.spec)
                buffers[step.target : step.target + len(clips)] = clips
            return
        match step:
            case Decode():
                buffers[step.target] = FrameSource(self._decode(step), specs[step.target])
            case Accumulate():
                total, part = buffers[step.total].pixels, buffers[step.part].pixels
                total, spec = (
                    total + part if total.requires_grad else total.add_(part),
                    specs[step.target],
                )
                buffers[step.target] = DenseSource(rounded(total, spec.dtype).to(spec.dtype), spec)
            case Combine():
                made = step.function(*(buffers[source].pixels for source in step.reads))
                buffers[step.target] = DenseSource(made, specs[step.target])
            case JoinPatches():
                self.results[-step.parts :] = _joined_patches(self.results[-step.parts :], step)
            case Gather():
                part, spec = buffers[step.source].pixels, specs[step.target]
                held = buffers[step.target]
                whole = held.pixels if held else part.new_empty(spec.num_frames, *part.shape[1:])
                for frame, place in step.frames:
                    whole[place] = part[frame]
                buffers[step.target] = DenseSource(whole, spec)
            case MakeMask():
                self.results.append(make_mask(step))
            case Warn():
                if step.source is None or _seems_out_of_range(buffers[step.source]):
                    _warn_of_clamping(step.problem)

    def _launch(self, step: Run) -> Any:
        launch, output = step.launch, step.launch.output
        place = self.place_result if step.choice.backend == "native" else None
        if place and step.format and not (output.patches or step.format.wrapper):
            into = place(output.shape, output.spec.dtype)
            return imported("clipaug.backends.native").run(launch, self.buffers, into)
        try:
            if packed := self._packed.pop(id(step), None):
                return triton.run_packed(packed)
            return backend_named(step.choice.backend).run(launch, self.buffers)
        except triton.KernelFault:
            pass  # `select` knows of it now, and either raises or warns and picks torch
        choice = select(launch, self.buffers[launch.jobs[0].source], self.schedule.backend)
        return backend_named(choice.backend).run(launch, self.buffers)

    def _decode(self, step: Decode) -> Sequence[Pixels]:
        lazy = self.buffers[step.source]
        if not step.stream:
            frames: Sequence[Pixels] = lazy.decode(step.frames, step.region)
            return frames
        if step.source not in self._streams:
            self._streams[step.source] = lazy.clip._stream(step.stream, step.region)
        frames = list(islice(self._streams[step.source], len(step.frames)))
        if step.frames[-1] == step.stream[-1]:
            next(self._streams.pop(step.source), None)  # lets it hand its decoder back
        return frames


def _in_format(result: torch.Tensor | list[Image.Image], output: Output, format: ClipFormat) -> Any:
    if isinstance(result, torch.Tensor):
        if format.patches:
            return result if result.ndim == 3 else format.patches.of(result)
        if format.kind == "tensor":
            if format.wrapper and result.ndim == 3 and format.wrapper is tv_tensors().Video:
                return result.as_subclass(tv_tensors().Image)  # a Video needs a time axis
            return result.as_subclass(format.wrapper) if format.wrapper else result
        if format.kind == "array":
            return result.numpy(force=True)
        result = _images(result.numpy(force=True), output, format)
    if len(output.shape) == 5:
        length = output.spec.num_frames
        return [result[start : start + length] for start in range(0, len(result), length)]
    return result if len(output.shape) == 4 else result[0]


def _joined_patches(parts: Sequence[torch.Tensor], step: JoinPatches) -> list[torch.Tensor]:
    if not step.grids:
        return [parts[0] if step.ndim == 5 else parts[0][0]]
    rows = torch.cat(list(parts), 1) if len(parts) > 1 else parts[0]
    grids = upload(torch.tensor(step.grids, device="cpu"), rows.device, "the grids of patches")
    return [rows.flatten(0, 1), grids]


def _images(packed: np.ndarray, output: Output, format: ClipFormat) -> list[Image.Image]:
    spec = output.spec
    if not (modes := image_modes(spec)):
        raise InputError(f"no PIL mode holds a clip of {spec}. End the pipeline with ToImage().")
    mode = format.image_mode if format.image_mode in modes else modes[0]
    frames = packed.reshape(-1, spec.height * spec.width * spec.channels)
    return [Image.frombytes(mode, (spec.width, spec.height), frame.data) for frame in frames]


def make_mask(step: MakeMask) -> torch.Tensor | np.ndarray:
    ops: Sequence[Any] = step.ops
    shape, device = ops[0].shape, step.device
    if type(ops[0]) is PatchMask:
        hidden = torch.frombuffer(bytearray().join(op.hidden for op in ops), dtype=torch.bool)
        mask = upload(hidden.view(-1, *shape), device, "the mask of patches")
    else:
        sizes = torch.tensor([op.size for op in ops], device="cpu")
        sizes = upload(sizes, device, "the sizes for the mask of padding")
        mask, *columns = (
            torch.arange(side, device=device) < sizes[:, axis, None]
            for axis, side in enumerate(shape)
        )
        mask = mask[:, :, None] & columns[0][:, None, :] if columns else mask
    mask = mask if step.ndim == 5 else mask[0]
    return mask if step.format.kind == "tensor" else mask.numpy()


def _seems_out_of_range(source: Source) -> bool:
    """By the middle line of each frame. Looking at a GPU clip would stall it."""
    if source.device.type != "cpu" or not source.has_memory:
        return False
    spec = source.spec
    line = Region(spec.height // 2, spec.height // 2 + 1, 0, spec.width)
    least, most = source.tensor(range(spec.num_frames), line).detach().aminmax()
    return bool(least < PLAINLY_NEGATIVE or most > PLAINLY_OUT_OF_RANGE)


def _warn_of_clamping(problem: str) -> None:
    message = f"Colour steps take floats to be in 0..1 and clamp to that, but this clip {problem}."
    warnings.warn(message, UserWarning, stacklevel=2)
