"""Drawing for a `Scaled` clip: at its main clip's size, with the ops enlarged afterwards."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from clipaug.plan.batch import PlanBatch
from clipaug.plan.drawing import Drawing, NestedBreak
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.ops import Crop, MaskOp, Op, SpatialOp
from clipaug.plan.spec import Spec, with_size
from clipaug.runtime.attach import Reference, nearest
from clipaug.runtime.tree import name
from clipaug.targets.scaled import enlarged


class Scale(NamedTuple):
    main: int  # among the sample's clips
    factors: list[int]  # for each clip of a batch


def scales_of(references: Sequence[Reference]) -> dict[int, Scale]:
    """For each scaled clip, by its place among the sample's clips."""
    mains = [at for at, reference in enumerate(references) if not reference.scaled]
    scales = {}
    for index, reference in enumerate(references):
        if reference.scaled:
            near = [mains[at] for at in nearest(reference.path, [references[at] for at in mains])]
            problems = []
            for main in near:
                try:
                    scales[index] = Scale(main, _factors(reference, references[main]))
                    break
                except InputError as problem:
                    problems.append(problem)
            else:
                raise problems[0]
    return scales


def _factors(scaled: Reference, main: Reference) -> list[int]:
    factors, given = [], scaled.scaled and scaled.scaled.factor
    for large, small in zip(scaled.specs, main.specs, strict=True):
        factors.append(factor := given or large.height // small.height)
        if large.size != (small.height * factor, small.width * factor):
            wanted = f"{given} times" if given else "a whole multiple of"
            raise InputError(
                f"{name(scaled.path)} has frames of {large.height}x{large.width}, which is not "
                f"{wanted} the {small.height}x{small.width} of {name(main.path)}. Crop them to an "
                "exact multiple, and wrap the larger one in ca.Scaled."
            )
        if large.num_frames != small.num_frames:
            raise InputError(
                f"{name(scaled.path)} has {large.num_frames} frames, and {name(main.path)} "
                f"{small.num_frames}. Cut them to one length."
            )
    return factors


def warn_of_unscaled(references: Sequence[Reference], plans: Sequence[PlanBatch]) -> None:
    """Warn if two clips look like a small and a large copy, but get crops of the same size."""
    cropped = []
    for reference, batch in zip(references, plans, strict=True):
        first = next((op for op in batch.drawings[0].ops if isinstance(op, SpatialOp)), None)
        if type(first) is Crop and not reference.scaled:
            cropped.append((reference.specs[0].size, (first.height, first.width), reference.path))
    for (small, crop, _), (large, other, path) in permutations(cropped, 2):
        factor = large[0] // small[0]
        if crop == other and factor > 1 and large == (small[0] * factor, small[1] * factor):
            warnings.warn(
                f"{name(path)} is {factor} times as large as another clip of its sample, so crops "
                "of one size show different things. To line them up, wrap it in ca.Scaled. For "
                "cameras, resize first, or give each its own crop with ca.Only.",
                stacklevel=2,
            )


def reduced(spec: Spec, factor: int) -> Spec:
    if spec.height % factor or spec.width % factor:
        raise InputError(f"a Scaled clip has become {spec}, which its factor does not divide.")
    return with_size(spec, spec.height // factor, spec.width // factor)


class ScaledDrawing(Drawing):
    """Shows a drawing for the reduced clip as one for the clip itself."""

    __slots__ = ("_factor", "_small")

    def __init__(self, small: Drawing, factor: int) -> None:
        super().__init__(None, small.source, small.key, small.batch_key, small.context, small.rng)
        self._small, self._factor = small, factor
        self._enlarge()

    def _enlarge(self) -> None:
        small, factor, stop = self._small, self._factor, self._small.graph_break
        self.ops, self.pending = list(enlarged(small.ops, small.source, factor)), small.pending
        drawn = zip(small.ops, small.authors, strict=False)
        self.authors = [author for op, author in drawn if not isinstance(op, MaskOp)]
        self.source, self.spec = (
            with_size(spec, spec.height * factor, spec.width * factor)
            for spec in (small.source, small.spec)
        )
        if isinstance(stop, NestedBreak):
            stop = stop._replace(drawings=[ScaledDrawing(part, factor) for part in stop.drawings])
        elif isinstance(stop, Callback) and not stop.pixels_only:
            raise InputError(
                f"{stop.name} might move pixels, and the Scaled clip would no longer line up. Use "
                f"clipaug's own steps to move them. If it moves nothing, say so with "
                f"{stop.if_still}."
            )
        self.graph_break = stop

    def resume(self, source: Spec) -> None:
        small = self._small
        small.done, small.context = small.history, self.context
        small.resume(reduced(source, self._factor))
        self._enlarge()

    def resume_with(self, ops: Sequence[Op]) -> None:
        raise InputError("a Scaled clip cannot be padded after a function. Put the padding first.")
