"""A pipeline in two parts: one for a DataLoader's workers, and one for the device.

Pickles refer to these classes by their module and name, so they must stay importable.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from clipaug.engine import call
from clipaug.engine.drawn import Pipeline
from clipaug.engine.eager import eager
from clipaug.engine.interrupting import unfinished_in
from clipaug.engine.keys import Seed
from clipaug.plan.drawing import ROOT_STREAM
from clipaug.plan.markers import AtStreams
from clipaug.plan.random import Rng, substreams
from clipaug.plan.spec import Spec
from clipaug.transforms.base import Transform, as_sample
from clipaug.transforms.callables import Lambda
from clipaug.transforms.containers import Compose

Placed = tuple[Transform, int]


class Steps(Transform):
    """Some steps of a pipeline, which draw as they would in their places there."""

    def __init__(self, placed: Sequence[Placed]) -> None:
        super().__init__()
        self.placed = placed

    def _parts(self) -> Sequence[Any]:
        return [step for step, _ in self.placed]

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return AtStreams(self.placed)


def _inner(step: Transform, place: int) -> list[Placed] | None:
    if not isinstance(step, Compose) or type(step).draw is not Compose.draw:
        return None
    places = substreams(place, len(step.transforms))
    # A step that was put in the list later is adopted while drawing, one level down.
    return [
        (own, at) if isinstance(own, Transform) else (step._adopt(own), substreams(at, 1)[0])
        for own, at in zip(step.transforms, places, strict=True)
    ]


def _flat(placed: Sequence[Placed]) -> Iterator[Placed]:
    for each in placed:
        inner = _inner(*each)
        yield from [each] if inner is None else _flat(inner)


def _needing_batch(steps: Sequence[Transform]) -> Transform | None:
    return next((step for step in steps if step._needs_batch or step._mixes), None)


def _is_ours(step: Transform) -> bool:
    return type(step).__module__.startswith("clipaug.")


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | torch.dtype | None)


def _digest(pipeline: Transform, at: int | None) -> int:
    """Alike in every process. A user's own step may keep state, so only its name counts."""
    parts: list[Any] = [at]
    for step in pipeline._walk():
        parts.append(type(step).__name__)
        for name, value in vars(step).items() if _is_ours(step) else ():
            if name[0] != "_" and name != "training" and _is_plain(value):
                parts.append(value)
    return zlib.crc32(ascii(parts).encode())


class _Half:
    def __init__(self, pipeline: Transform, at: int | None) -> None:
        self.pipeline, self.at, self.origin = pipeline, at, _digest(pipeline, at)
        self._steps()

    def _steps(self) -> tuple[Sequence[Placed], Sequence[Placed]]:
        """Those that are drawn in the worker, and those that are drawn on the device."""
        whole = (self.pipeline, ROOT_STREAM)
        if self.at is None:
            steps = list(_flat([whole]))
            in_batch = (at for at, (step, _) in enumerate(steps) if _needing_batch(step._walk()))
            at = next(in_batch, len(steps))
            return steps[:at], steps[at:]
        steps = [whole] if (inner := _inner(*whole)) is None else inner
        if not 0 <= self.at <= len(steps):
            raise ValueError(f'split: at must be "auto" or from 0 to {len(steps)}, got {self.at}.')
        for number, (step, _) in enumerate(steps[: self.at]):
            if needy := _needing_batch(step._walk()):
                raise ValueError(
                    f"split: {type(needy).__name__} needs the whole batch, so it cannot run in the "
                    f"worker. Pass at={number} or less."
                )
        return steps[: self.at], steps[self.at :]

    def _part(self, index: int) -> tuple[Pipeline, bool]:
        """One half as it is now, since steps can be edited in place, and whether it has any."""
        walked = self.pipeline._walk()
        whole = self.pipeline._pipeline(walked)
        if self.at is None and not _needing_batch(walked):  # the worker draws it all
            return whole, index == 0
        placed = self._steps()[index]
        own = Steps(placed)._pipeline()
        part = whole._replace(
            root=own.root, mixer=own.mixer, picks_frames=own.picks_frames, only=own.only
        )
        return part, bool(placed)

    def __repr__(self) -> str:
        at = "" if self.at is None else f"at={self.at}"
        return f"{self.pipeline!r}.split({at})[{int(isinstance(self, OnDevice))}]"


class InWorker(_Half):
    """Takes one sample. Its targets are moved, and its clip is run up to the split."""

    @eager
    def __call__(self, *inputs: Any, seed: Seed | None = None) -> Any:
        part, _ = self._part(0)
        return call.start(part, as_sample(inputs), seed, self.at is not None, self.origin)


class OnDevice(_Half):
    """Takes a collated batch of what the other half gave, and finishes it where it lies."""

    @eager
    def __call__(self, *inputs: Any) -> Any:
        (part, has_steps), batch = self._part(1), as_sample(inputs)
        origins = {rest.origin for _, clips in unfinished_in(batch) for rest in clips.rests}
        if origins == {self.origin}:
            return call.finish(part, batch, has_steps)
        if origins:
            raise ValueError(
                f"{part.name}: this batch comes from the first half of another pipeline, or of a "
                "split at another place. Take both halves from one call of split()."
            )
        if has_steps or not self._may_give_no_clip():
            raise ValueError(
                f"{part.name}: the second half of a split takes what the first gave, collated, and "
                "this batch holds none of that. Call the first half in the dataset."
            )
        return batch

    def _may_give_no_clip(self) -> bool:
        """A last function may make anything of a clip, which is then complete."""
        return any(isinstance(step, Lambda) or not _is_ours(step) for step in self.pipeline._walk())
