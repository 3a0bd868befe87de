"""Building a schedule: where plans are cut into launches, what views share, and what is decoded."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import torch

from clipaug.backends.launch import Job, Launch, Output
from clipaug.backends.sources import ClipBatch, LazySource, Placeholder, Source
from clipaug.backends.table import intermediate_bytes
from clipaug.backends.torch import unsharp
from clipaug.compiler.analysis import range_warnings, sharing_is_cheaper
from clipaug.compiler.regions import Head, decodes, frame_bytes, full_size_bytes, trim_buffers
from clipaug.compiler.schedule import (
    Accumulate,
    Combine,
    Decode,
    Gather,
    JoinPatches,
    MakeMask,
    Request,
    Run,
    Schedule,
    Step,
)
from clipaug.compiler.selection import select
from clipaug.plan.axis import new
from clipaug.plan.errors import InputError, TooLarge, Unstackable
from clipaug.plan.fusion import (
    for_frames,
    fuse,
    fuse_chain,
    partition,
    pick_frames_early,
    repeat_frames_late,
    split_window,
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
    Unsharp,
    Views,
    all_ops,
    format_after,
    spec_after,
    view_ops,
)
from clipaug.plan.spec import TENSOR, ClipFormat, Patches, Spec, spec_of, with_dtype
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
    if len(builder.steps) > 1:
        trim_buffers(builder.steps, builder.buffers)
    if lazy:
        builder.decode(lazy)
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
        nests
        or any(kind.torch_only or kind.joins_launches or kind is PickFrames for kind in kinds),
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
        self.clips = len(clips.sources)
        # For a lazy clip that is decoded in parts: the first step of each part, and if its views
        # were scaled down one by one, what is left to do for each of those.
        self._parts: dict[int, list[int]] = {}
        self._shrunk_views: dict[int, Iterator[Request]] = {}
        self.ndim, self.backend, self.device = clips.ndim, backend, clips.sources[0].device
        self.of_images = clips.of_images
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
            if shrunk := self._shrunk_views:
                requests = [next(shrunk[r.source]) if r.source in shrunk else r for r in requests]
            if formats[0].patches:
                self._patches(self._last_segments(requests), formats, formats[0].patches)
            else:
                self._launch(self._last_segments(requests), formats)
        if masks:
            _check_alike("masks", [[(type(mask), mask.shape) for mask in ops] for ops in masks])
            for ops in zip(*masks, strict=True):
                self.steps.append(MakeMask(ops, self.device, self.ndim, formats[0]))

    def _patches(
        self, requests: Sequence[Request], formats: Sequence[ClipFormat], patches: Patches
    ) -> None:
        """Packed clips may differ in shape, and then each is a launch."""
        specs = [spec_after(self.buffers[source].spec, ops) for source, ops, _ in requests]
        grids = [patches.grid(spec) for spec in specs]
        is_ragged = patches.packed and len(set(grids)) > 1
        _check_alike("channels and dtype", [(spec.channels, spec.dtype) for spec in specs])
        for part in [[request] for request in requests] if is_ragged else [requests]:
            self._launch(part, formats)
        if patches.packed:
            self.gives_tuple = True
        self.steps.append(
            JoinPatches(len(grids) if is_ragged else 1, grids * patches.packed, self.ndim)
        )

    def _views(
        self, prefixes: list[Request], formats: Sequence[ClipFormat], views: Sequence[Views]
    ) -> None:
        """The ops before the views run once, unless they cost less fused into each view."""
        first = prefixes[0]
        specs = [spec_after(self.buffers[source].spec, ops) for source, ops, _ in prefixes]
        may_share = first.ops and not self._shrunk_views
        if may_share and sharing_is_cheaper(self.buffers[first.source].spec, first.ops, views[0]):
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

    def _materialise(self, requests: Sequence[Request], blend: Op | None = None) -> list[Request]:
        """Run all of the requests' ops into new buffers."""
        return self._launch(self._last_segments(requests, blend), None, blend)

    def _last_segments(
        self, requests: Sequence[Request], blend: Op | None = None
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

    def _last_segment(self, request: Request, blend: Op | None) -> Request:
        """Run all segments of one clip's ops but the last."""
        if len(partition(request.ops)) == 1:  # most are, and moving picks takes longer than asking
            return request
        spec = self.buffers[request.source].spec
        *segments, last = partition(repeat_frames_late(spec, pick_frames_early(request.ops)))
        for ops in segments:
            request, op = request._replace(ops=ops), ops[0]
            if type(op) is Blend:
                request = self._blend(request.source, op)
            elif type(op) is Unsharp:
                request = self._unsharp(request.source, op)
            elif type(op) is EachFrame and any(o.joins_launches for o in all_ops([op])):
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

    def _unsharp(self, source: int, op: Unsharp) -> Request:
        spec = self.buffers[source].spec

        def made(buffer: int, *ops: Op) -> int:
            return self._launch([Request(buffer, ops)], None, op)[0].source

        def combined(function: Callable[..., torch.Tensor], *buffers: int) -> int:
            self.steps.append(Combine(function, buffers, self._new_buffer(spec, source), op))
            return len(self.buffers) - 1

        clip = source if self.buffers[source].strides == "contiguous" else made(source)
        blurred = made(clip, op.blur)
        edges = made(combined(partial(unsharp.edges, op.threshold), clip, blurred), op.blur)
        return Request(combined(partial(unsharp.sharpened, op.weight), clip, blurred, edges), ())

    def _frame_by_frame(self, source: int, op: EachFrame) -> Request:
        target = self._new_buffer(op.after(self.buffers[source].spec), source)
        for frame, ops in enumerate(op.chains):
            (made,) = self._materialise([Request(source, [PickFrames((frame,)), *ops])])
            self.steps.append(Gather(made.source, [(0, frame)], target))
        return Request(target, ())

    def _new_buffer(self, spec: Spec, origin: int, is_dense: bool = False) -> int:
        self.buffers.append(Placeholder(spec, self.buffers[origin], is_dense))
        return len(self.buffers) - 1

    def _launch(
        self,
        requests: Sequence[Request],
        formats: Sequence[ClipFormat] | None,
        blend: Op | None = None,
    ) -> list[Request]:
        """Fuse one segment of each clip. With `formats` it makes a result, and without, buffers."""
        buffers, (jobs, ends) = self.buffers, self._jobs(requests)
        needs_gradient = any([buffers[request[0]].requires_grad for request in requests])
        _check_stackable(ends, formats or ())
        spec, format = spec_of(*ends[0]), formats[0] if formats else None
        # An image may have been repeated into a clip.
        ndim = 5 if not format else 4 if self.ndim == 3 and spec.num_frames > 1 else self.ndim
        output = Output.of(spec, (format or TENSOR).layout, len(requests), ndim)
        if format and format.patches:
            output = Output.of(spec, "TCHW", len(requests), 5)._replace(patches=format.patches)
        elif format and self.of_images and spec.num_frames == 1:
            image = Output.of(spec, format.layout, 1, 3)
            output = output._replace(shape=(len(requests), *image.shape))
        needs_gradient = needs_gradient and torch.is_grad_enabled() and spec.dtype.is_floating_point
        wants_images = format is not None and format.kind == "pil"
        launch = new(Launch, (jobs, output, self.device, needs_gradient, wants_images, None))
        if self.device.type == "cpu":
            _check_fits_in_memory(spec, output.nbytes + sum(intermediate_bytes(launch)))
        choice = select(launch, buffers[jobs[0].source], self.backend)
        self.steps.append(new(Run, (launch, choice, format, len(buffers), requests, blend)))
        if format:
            return []
        return [Request(self._new_buffer(spec, request.source, True), ()) for request in requests]

    def _jobs(self, requests: Sequence[Request]) -> tuple[list[Job], list[Any]]:
        """The jobs of one launch, and the fields of the spec that each clip ends with."""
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
        (source, ops, _), lazy = request, self.buffers[request.source]
        assert type(lazy) is LazySource
        if lazy.is_holding or (lazy.spec.nbytes <= most_bytes and not _repeats(ops, lazy.spec)):
            return request
        views = [op for op in ops[-1:] if type(op) is Views]
        shared = Head.of(lazy.spec, prefix := ops[: len(ops) - len(views)])
        heads = [shared]
        if views and Mix not in map(type, prefix):
            own = [Head.of(lazy.spec, view) for view in view_ops(ops)]
            keeps_few = sum([len(head.frames) for head in own]) < len(shared.frames)
            if keeps_few or 2 * shared.result.nbytes > full_size_bytes(lazy.spec, heads):
                heads = own
        whole, made = full_size_bytes(lazy.spec, heads), sum([head.result.nbytes for head in heads])
        if whole <= most_bytes or 2 * made > whole:
            return request
        if self.device.type == "cpu":  # before many parts are planned in vain
            result = spec_after(lazy.spec, ops)
            _check_fits_in_memory(result, made + self.clips * result.nbytes)
        shrunk = self._in_parts(source, heads)
        if heads[0] is shared:
            return shrunk[0]._replace(ops=[*shared.rest, *views])
        self._shrunk_views[source] = iter(shrunk)
        return request

    def _in_parts(self, source: int, heads: Sequence[Head]) -> list[Request]:
        """Run each head on a few frames of a lazy clip at a time. Gives what is left of each."""
        distinct = sorted(set[int]().union(*(head.frames for head in heads)))
        count = max(_PART_BYTES // frame_bytes(self.buffers[source].spec, heads), 1)
        targets = [self._new_buffer(head.result, source) for head in heads]
        # For each head, the frames of its result that each source frame gives.
        uses: list[dict[int, list[int]]] = [{} for _ in heads]
        for head, used in zip(heads, uses, strict=True):
            for place, frame in enumerate(head.frames):
                used.setdefault(frame, []).append(place)
        for start in range(0, len(distinct), count):
            self._parts.setdefault(source, []).append(len(self.steps))
            for head, used, target in zip(heads, uses, targets, strict=True):
                same = [used[frame] for frame in distinct[start : start + count] if frame in used]
                if any(op.depends_on_frame for op in head.ops):
                    same = [[place] for places in same for place in places]
                for first in range(0, len(same), count):
                    self._run_part(source, head, same[first : first + count], target)
        return [
            Request(target, [op for op in head.rest if not isinstance(op, MaskOp)])
            for head, target in zip(heads, targets, strict=True)
        ]

    def _run_part(self, source: int, head: Head, same: list[list[int]], target: int) -> None:
        """Make some frames of a head's result. Each list in `same` has frames that are alike."""
        firsts = [places[0] for places in same]
        pick = PickFrames(tuple([head.frames[place] for place in firsts]))
        ops = [pick, *(for_frames(op, firsts) for op in head.ops)]
        (made,) = self._materialise([Request(source, ops)])
        frames = [(at, place) for at, places in enumerate(same) for place in places]
        self.steps.append(Gather(made.source, frames, target))

    def decode(self, sources: Sequence[int]) -> None:
        """Decode each of these lazy clips just before it is first read."""
        before: dict[int, list[Step]] = {}
        for source in sources:
            for at, step in decodes(self.steps, self.buffers, source, self._parts.get(source, [0])):
                before.setdefault(at, []).append(step)
        for steps in before.values() if self.device.type == "cpu" else ():
            specs = [self.buffers[step.target].spec for step in steps if type(step) is Decode]
            _check_fits_in_memory(specs[0], sum([spec.nbytes for spec in specs]), is_decoded=True)
        self.steps = [s for at, step in enumerate(self.steps) for s in (*before.get(at, ()), step)]


def _repeats(ops: Sequence[Op], source: Spec) -> bool:
    """Whether they make a clip longer than the source."""
    return any(type(op) is PickFrames and len(op.indices) > source.num_frames for op in ops)


def _next_mix(request: Request) -> int | None:
    """The position of the first `Mix` that has no partner yet."""
    mixes = (at for at, op in enumerate(request.ops) if type(op) is Mix)
    return next((at for at in mixes if at or request.partner is None), None)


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


def _check_fits_in_memory(spec: Spec, needed: int, is_decoded: bool = False) -> None:
    """`spec` is that of the clips which need the memory."""
    if needed > physical_memory():
        sizes = f"{needed / 1e9:,.0f} GB, and this machine has {physical_memory() / 1e9:,.0f} GB"
        if is_decoded:
            raise InputError(
                f"decoding {spec} needs {sizes}. Pick frames first, as with RandomTemporalCrop."
            )
        raise TooLarge(
            f"making {spec} needs {sizes}. Ask for smaller or fewer frames, ahead of any step that "
            'needs them all, such as mixing, a callable or statistics="clip".'
        )
