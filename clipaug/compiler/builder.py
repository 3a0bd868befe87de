"""Building a schedule: where plans are cut into launches, what views share, and what is decoded."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import chain, takewhile
from typing import Any

import torch

from clipaug.backends.launch import Job, Launch, Output
from clipaug.backends.sources import ClipBatch, LazySource, Placeholder, Source
from clipaug.backends.table import intermediate_bytes
from clipaug.compiler.analysis import range_warnings, sharing_is_cheaper
from clipaug.compiler.schedule import (
    Accumulate,
    Decode,
    Gather,
    MakeMask,
    Request,
    Run,
    Schedule,
    Step,
)
from clipaug.compiler.selection import select
from clipaug.plan.axis import new
from clipaug.plan.errors import InputError, Unstackable
from clipaug.plan.fusion import (
    fuse,
    fuse_chain,
    partition,
    pick_frames_early,
    split_window,
    treats_frames_alike,
)
from clipaug.plan.ops import (
    Blend,
    Cast,
    EachFrame,
    FormatOp,
    MaskOp,
    Mix,
    NestedOp,
    Normalize,
    Op,
    PickFrames,
    Views,
    all_ops,
    format_after,
    source_frames,
    spec_after,
    specs_along,
)
from clipaug.plan.spec import TENSOR, ClipFormat, Spec, spec_of, with_dtype, with_length, with_size
from clipaug.plan.stage import Region
from clipaug.plan.template import FrameGroup
from clipaug.process import physical_memory

# A call that decodes less than this holds all of it at once. A larger one works in parts.
_MOST_DECODED_BYTES = 48 << 20
_PART_BYTES = 16 << 20


def build_schedule(clips: ClipBatch, plans: Sequence[Sequence[Op]], backend: str) -> Schedule:
    """The steps that run each plan on its clip, and give the results in the caller's format."""
    builder = _Builder(clips, backend, frozenset(map(type, chain.from_iterable(plans))))
    requests = [new(Request, (source, ops, None)) for source, ops in enumerate(plans)]
    if builder.may_warn:
        for source, ops in enumerate(plans):
            builder.steps += range_warnings(source, clips.sources[source].spec.dtype, ops)
    lazy = [at for at, source in enumerate(clips.sources) if type(source) is LazySource]
    builder.may_cut |= bool(lazy)  # shrinking picks frames
    for at in lazy:
        requests[at] = builder.shrink(requests[at], _MOST_DECODED_BYTES // len(requests))
    builder.results(requests, clips.formats)
    for at in lazy:
        builder.decode(at)
    specs = [buffer.spec for buffer in builder.buffers]
    return Schedule(builder.steps, specs, builder.gives_tuple, backend)


@lru_cache(maxsize=256)
def _possible_in(kinds: frozenset[Any]) -> tuple[bool, ...]:
    """Whether plans of these kinds of op may give a tuple, reformat, mix, need cutting, or warn.

    Most do none of that, and asking each op of each clip would take longer than fusing.
    """
    nests = any(issubclass(kind, NestedOp) for kind in kinds)
    return (
        any(issubclass(kind, Views | MaskOp) for kind in kinds),
        nests or any(issubclass(kind, FormatOp) for kind in kinds),
        nests or Mix in kinds,
        nests or any(kind.torch_only or kind is PickFrames for kind in kinds),
        nests or any(kind.assumes_unit_range for kind in kinds),
    )


def _check_alike(what: str, values: Sequence[object]) -> None:
    if any(value != values[0] for value in values):
        raise InputError(
            f"the clips of the batch differ in their {what}. Draw it with ca.PerBatch."
        )


class _Builder:
    """Its methods add steps, and return the requests that are left after those."""

    def __init__(self, clips: ClipBatch, backend: str, kinds: frozenset[type]) -> None:
        self.buffers: list[Source] = list(clips.sources)
        self.steps: list[Step] = []
        self.ndim, self.backend, self.device = clips.ndim, backend, clips.sources[0].device
        possible = _possible_in(kinds)
        self.gives_tuple, self.may_reformat, self.may_mix, self.may_cut, self.may_warn = possible
        for index, source in enumerate(clips.sources):
            if source.device != self.device:
                raise InputError(
                    f"clip 0 is on {self.device} but clip {index} on {source.device}. "
                    "Move a batch to one device."
                )

    def results(self, requests: list[Request], formats: Sequence[ClipFormat]) -> None:
        """Add what makes the results: each view's, and then the masks."""
        masks: list[list[Any]] = []
        views: list[Views] = []
        if self.gives_tuple:
            masks = [[op for op in ops if isinstance(op, MaskOp)] for _, ops, _ in requests]
            views = [op for _, ops, _ in requests for op in ops[-1:] if type(op) is Views]
            requests = [
                Request(source, [op for op in ops if not isinstance(op, Views | MaskOp)], partner)
                for source, ops, partner in requests
            ]
        # Only the ops that are there to do so change the format of a tensor.
        if self.may_reformat or any([format.kind != "tensor" for format in formats]):
            formats = [format_after(f, r.ops) for f, r in zip(formats, requests, strict=True)]
        if views:
            counts = [len(op.chains) for op in views] + [0] * (len(requests) - len(views))
            _check_alike("number of views", counts)
            self._views(self._past_mixing(requests), formats, views)
        else:
            self._launch(self._last_segments(requests), formats)
        if self.gives_tuple:
            _check_alike("masks", [[(type(mask), mask.shape) for mask in ops] for ops in masks])
            for ops in zip(*masks, strict=True):
                self.steps.append(MakeMask(ops, self.device, self.ndim, formats[0]))

    def _views(
        self, prefixes: list[Request], formats: Sequence[ClipFormat], views: Sequence[Views]
    ) -> None:
        """The ops before the views run once, unless they cost less fused into each view."""
        first = prefixes[0]
        specs = [spec_after(self.buffers[source].spec, ops) for source, ops, _ in prefixes]
        if first.ops and sharing_is_cheaper(self.buffers[first.source].spec, first.ops, views[0]):
            if specs.count(specs[0]) == len(specs):
                prefixes = self._materialise(prefixes)
            elif self.device.type == "cpu":  # on a GPU, a launch for each clip would cost more
                prefixes = [self._materialise([prefix])[0] for prefix in prefixes]
        for chains in zip(*(op.chains for op in views), strict=True):
            branches = [
                Request(source, [*ops, *view], partner)
                for (source, ops, partner), view in zip(prefixes, chains, strict=True)
            ]
            self.results(branches, formats)

    def _materialise(
        self, requests: Sequence[Request], blend: Blend | None = None
    ) -> list[Request]:
        """Run all of the requests' ops into new buffers."""
        return self._launch(self._last_segments(requests, blend), None, blend)

    def _last_segments(
        self, requests: Sequence[Request], blend: Blend | None = None
    ) -> Sequence[Request]:
        if self.may_mix:
            requests = self._past_mixing(requests)
        if self.may_cut:
            requests = [self._last_segment(request, blend) for request in requests]
        return requests

    def _past_mixing(self, requests: Sequence[Request]) -> list[Request]:
        """Run a batch up to its last `Mix`, which then starts each clip's ops and has a partner."""
        while True:
            positions = [_next_mix(request) for request in requests]
            _check_alike("mixing", [at is None for at in positions])
            cuts = [(r, at) for r, at in zip(requests, positions, strict=True) if at is not None]
            if not cuts:
                return list(requests)
            if self.ndim != 5:
                raise InputError(
                    "mixing needs the whole batch at once. Mix before any views that call "
                    "functions, and apply a plan that mixes to a batch."
                )
            heads = [request._replace(ops=request.ops[:at]) for request, at in cuts]
            # The kernels read a clip and its partner with the same strides.
            layouts = {(self.buffers[h.source].spec, self.buffers[h.source].strides) for h in heads}
            if any(head.ops for head in heads) or len(layouts) > 1 or layouts.pop()[1] is None:
                heads = self._materialise(heads)
            mixes = [request.ops[at] for request, at in cuts]
            _check_alike("mixing", mixes)
            assert type(mixes[0]) is Mix
            requests = [
                Request(head.source, request.ops[at:], heads[partner].source)
                for (request, at), head, partner in zip(
                    cuts, heads, mixes[0].partners(len(heads)), strict=True
                )
            ]

    def _last_segment(self, request: Request, blend: Blend | None) -> Request:
        """Run all segments of one clip's ops but the last."""
        if len(partition(request.ops)) == 1:  # most are, and moving picks takes longer than asking
            return request
        *segments, last = partition(pick_frames_early(request.ops))
        for ops in segments:
            request, op = request._replace(ops=ops), ops[0]
            if type(op) is Blend:
                request = self._blend(request.source, op)
            elif type(op) is EachFrame and Blend in map(type, all_ops([op])):
                request = self._frame_by_frame(request.source, op)
            else:
                (request,) = self._launch([request], None, blend)
        return request._replace(ops=last)

    def _blend(self, source: int, op: Blend) -> Request:
        spec = self.buffers[source].spec
        wide = with_dtype(spec, torch.promote_types(spec.dtype, torch.float32))
        total = None
        for number, (ops, weight) in enumerate(zip(op.chains, op.weights, strict=True), 1):
            # As (x - 0) / (1 / weight), the cast and the weight are part of the chain's last pass.
            weighted = [*ops, Cast(wide.dtype, False), Normalize((0.0,), (1 / max(weight, 1e-30),))]
            ((part, _, _),) = self._materialise([Request(source, weighted)], op)
            if total is not None:
                target = self._new_buffer(spec if number == len(op.chains) else wide, source)
                self.steps.append(Accumulate(total, part, target, op))
                part = target
            total = part
        assert total is not None
        return Request(total, ())

    def _frame_by_frame(self, source: int, op: EachFrame) -> Request:
        frames = [
            (self._materialise([Request(source, [PickFrames((frame,)), *ops])])[0].source, 0)
            for frame, ops in enumerate(op.chains)
        ]
        return self._gather(frames)

    def _gather(self, frames: Sequence[tuple[int, int]]) -> Request:
        first = frames[0][0]
        target = self._new_buffer(with_length(self.buffers[first].spec, len(frames)), first)
        self.steps.append(Gather(frames, target))
        return Request(target, ())

    def _new_buffer(self, spec: Spec, origin: int, is_dense: bool = False) -> int:
        self.buffers.append(Placeholder(spec, self.buffers[origin], is_dense))
        return len(self.buffers) - 1

    def _launch(
        self,
        requests: Sequence[Request],
        formats: Sequence[ClipFormat] | None,
        blend: Blend | None = None,
    ) -> list[Request]:
        """Fuse one segment of each clip. With `formats` it makes a result, and without, buffers."""
        buffers, (jobs, ends) = self.buffers, self._jobs(requests)
        needs_gradient = any([buffers[request[0]].requires_grad for request in requests])
        _check_stackable(ends, formats or ())
        spec, format = spec_of(*ends[0]), formats[0] if formats else None
        # An image may have been repeated into a clip.
        ndim = 5 if not format else 4 if self.ndim == 3 and spec.num_frames > 1 else self.ndim
        output = Output.of(spec, (format or TENSOR).layout, len(requests), ndim)
        needs_gradient = needs_gradient and torch.is_grad_enabled() and spec.dtype.is_floating_point
        wants_images = format is not None and format.kind == "pil"
        launch = new(Launch, (jobs, output, self.device, needs_gradient, wants_images, None))
        if self.device.type == "cpu":
            _check_fits_in_memory(launch)
        choice = select(launch, buffers[jobs[0].source], self.backend)
        self.steps.append(new(Run, (launch, choice, format, len(buffers), requests, blend)))
        if format:
            return []
        return [Request(self._new_buffer(spec, request.source, True), ()) for request in requests]

    def _jobs(self, requests: Sequence[Request]) -> tuple[list[Job], list[Any]]:
        """Also the fields of the spec that each clip ends with."""
        buffers, jobs, ends = self.buffers, [], []
        # Clips that were drawn together often hold the very same ops after their window.
        known: dict[Hashable, Any] = {}
        for clip, (source, ops, partner) in enumerate(requests):
            spec, (window, rest) = buffers[source].spec, split_window(ops)
            if window and known and (same := known.get((id(spec), *map(id, rest)))):
                frames, template, end = same
                group = new(FrameGroup, (frames, 0, template, window, ()))
                jobs.append(new(Job, (source, group, clip, partner)))
            else:
                if self.may_cut:
                    groups = fuse(spec, ops)
                else:
                    groups = [fuse_chain(spec, ops, range(spec.num_frames))]
                for group in groups:
                    jobs.append(new(Job, (source, group, clip, partner)))
                frames, first, template, _, amounts = group
                last = template.stages[-1]
                end = first + len(frames), last.channels, last.y.size, last.x.size, last.dtype
                if window and not first and not amounts:
                    known[(id(spec), *map(id, rest))] = frames, template, end
            ends.append(end)
        return jobs, ends

    def shrink(self, request: Request, most_bytes: int) -> Request:
        """Scale a large lazy clip down as it is decoded, if its ops at least halve its size."""
        lazy, ops = self.buffers[request.source], pick_frames_early(request.ops)
        assert type(lazy) is LazySource
        picks = list(takewhile(lambda op: type(op) is PickFrames, ops))
        frames, frame = source_frames(lazy.spec.num_frames, picks), with_length(lazy.spec, 1)
        distinct, ops = tuple(sorted(set(frames))), ops[len(picks) :]
        if lazy.is_holding or len(distinct) * frame.nbytes <= most_bytes:
            return request
        sizes = [spec.nbytes for spec in specs_along(frame, takewhile(_can_run_in_parts, ops))]
        cut = sizes.index(min(sizes))
        top, bottom, left, right = fuse(frame, ops[:cut])[0].region
        frame_bytes = with_size(frame, bottom - top, right - left).nbytes
        if len(distinct) * frame_bytes <= most_bytes or 2 * sizes[cut] > frame_bytes:
            return request
        landed, count = {}, max(_PART_BYTES // frame_bytes, 1)
        for start in range(0, len(distinct), count):
            part = distinct[start : start + count]
            (small,) = self._launch([request._replace(ops=[PickFrames(part), *ops[:cut]])], None)
            self.decode(request.source, len(self.steps) - 1, distinct)
            landed.update({frame: (small.source, at) for at, frame in enumerate(part)})
        return self._gather([landed[frame] for frame in frames])._replace(ops=ops[cut:])

    def decode(self, source: int, start: int = 0, stream: tuple[int, ...] = ()) -> None:
        """Decode a lazy clip once for all steps from `start` on, as far as they read it."""
        readers = [
            (at, step.launch.jobs, index)
            for at, step in enumerate(self.steps[start:], start)
            if type(step) is Run
            for index, job in enumerate(step.launch.jobs)
            if job.source == source
        ]
        if not readers:
            return
        groups = [jobs[index].group for _, jobs, index in readers]
        frames = sorted({frame for group in groups for frame in group.frames})
        region = Region.around([group.region for group in groups])
        size = region.bottom - region.top, region.right - region.left
        target = self._new_buffer(
            with_size(with_length(self.buffers[source].spec, len(frames)), *size), source
        )
        numbers = {frame: number for number, frame in enumerate(frames)}
        for _, jobs, index in readers:
            renumbered = [numbers[frame] for frame in jobs[index].group.frames]
            jobs[index] = jobs[index].reading(target, renumbered, region)
        self.steps.insert(readers[0][0], Decode(source, frames, region, target, stream))


def _next_mix(request: Request) -> int | None:
    """The position of the first `Mix` that has no partner yet."""
    mixes = (at for at, op in enumerate(request.ops) if type(op) is Mix)
    return next((at for at in mixes if at or request.partner is None), None)


def _can_run_in_parts(op: Op) -> bool:
    is_frames = not isinstance(op, Views | MaskOp)
    return is_frames and treats_frames_alike(op) and len(partition([op])) == 1


def _check_stackable(ends: list[Any], formats: Sequence[ClipFormat]) -> None:
    """`ends` has the fields of each clip's last spec."""
    if ends.count(ends[0]) < len(ends):
        index = next(at for at, end in enumerate(ends) if end != ends[0])
        raise Unstackable(
            f"clip 0 ends as {Spec(*ends[0])} but clip {index} as {Spec(*ends[index])}, so the "
            "batch cannot be stacked.",
            index,
        )
    for index, format in enumerate(formats):
        if format is not formats[0] and format[:2] != formats[0][:2]:
            raise InputError(
                f"clip 0 ends as {formats[0]} but clip {index} as {format}, so the batch cannot be "
                "stacked. Pass clips of one kind, or end with ToImage()."
            )


def _check_fits_in_memory(launch: Launch) -> None:
    needed = launch.output.nbytes + sum(intermediate_bytes(launch))
    if needed > physical_memory():
        raise InputError(
            f"a result of shape {launch.output.shape} needs {needed / 1e9:,.0f} GB, and this "
            f"machine has {physical_memory() / 1e9:,.0f} GB. Ask for smaller frames or fewer of "
            "them."
        )
