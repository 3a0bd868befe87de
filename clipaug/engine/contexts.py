"""Giving each clip's draw a view of its keys, timestamps and targets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from clipaug.engine.attaching import Attached, Lead
from clipaug.engine.following import resample
from clipaug.engine.lazy import LazySource
from clipaug.engine.reading import Clips
from clipaug.engine.samples import Unpacked
from clipaug.engine.structures import key_of, name
from clipaug.plan.context import Context
from clipaug.targets.scene import Scene


def contexts_for(
    lead: int,
    unpacked: Unpacked,
    clips: Sequence[Clips],
    leads: Sequence[Lead],
    targets: Sequence[Attached],
) -> list[Context]:
    """For each clip of the batch that is the sample's clip number `lead`."""
    names, own, contexts = unpacked.names_of(unpacked.clips[lead]), clips[lead], []
    for member, (source, spec) in enumerate(zip(own.sources, own.specs, strict=True)):
        shown, spatial = {}, None
        for target in (target for target in targets if member in target.parts):
            # Clips of one shape see the same targets, and so draw alike.
            specs = [leads[index].specs[member] for index in target.leads]
            if any((spec.num_frames, spec.size) == (s.num_frames, s.size) for s in specs):
                shown[key_of(target.own_path)] = part = target.parts[member]
                if lead in target.leads and part.target._is_spatial:
                    spatial = name(target.path)
        scene = partial(Scene, shown, spec, own.rank, resample) if shown else None
        times = partial(getattr, source.clip, "timestamps") if type(source) is LazySource else None
        contexts.append(Context(names, times, scene, spatial))
    return contexts
