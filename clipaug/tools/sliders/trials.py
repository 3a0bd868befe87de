"""Drawing plans, with no pixels, to learn what a preview of a few draws cannot show."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from clipaug.plan.markers import Drawable
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.runtime.call import Call
from clipaug.transforms.base import Transform

_MOST_DRAWS = 300
_MOST_SECONDS = 1.0  # draws that look at masks, or at each frame, are slow
_REACH = 64  # how far a slider looks for a valid value

# A draw's ops, or what it raised.
Outcome = list[Any] | Exception


def outcome(pipeline: Transform, sample: Any, seed: int) -> Outcome:
    try:
        with Call(pipeline._pipeline(), sample) as call:
            return [plans.histories for plans in call.draw(seed).plans]
    except Exception as error:  # a user's `draw` may raise anything
        return error


def outcomes(pipeline: Transform, sample: Any, first_seed: int) -> dict[int, Outcome]:
    """By seed. Steps after a callable are not drawn, since that needs its result."""
    found, deadline = {}, time.monotonic() + _MOST_SECONDS
    for seed in range(first_seed, first_seed + _MOST_DRAWS):
        found[seed] = outcome(pipeline, sample, seed)
        if time.monotonic() > deadline:
            break
    return found


def failures_warning(drawn: dict[int, Outcome]) -> str | None:
    errors = [(seed, result) for seed, result in drawn.items() if isinstance(result, Exception)]
    if not errors:
        return None
    seed, error = errors[0]
    return f"This pipeline raises on {len(errors)} of {len(drawn)} draws. With seed {seed}: {error}"


def why_same_picture(before: dict[int, Outcome], after: dict[int, Outcome]) -> str:
    seeds = before.keys() & after.keys()
    if changed := sum(before[seed] != after[seed] for seed in seeds):
        return f"The preview looks the same, but that changed {changed} of {len(seeds)} draws."
    return f"That changed none of {len(seeds)} draws for this clip."


def nearest_valid(is_valid: Callable[[int], bool], old: int, new: int, span: range) -> int:
    """Where a slider that was moved from `old` to `new` should come to rest.

    It skips gaps, such as sizes that are no multiple of a patch. It stays on a value that is past
    a limit, such as a crop larger than the frame, so that the error can explain the limit.
    """
    if is_valid(new):
        return new
    below, above = (
        next((at for at in side if at in span and is_valid(at)), None)
        for side in (range(new - 1, new - _REACH, -1), range(new + 1, new + _REACH))
    )
    found = [at for at in (below, above) if at is not None]
    if len(found) == 1 and is_valid(found[0] + (1 if found[0] > new else -1)):
        return new
    onward = [at for at in found if (at - old) * (new - old) > 0]
    return min(onward, key=lambda at: abs(at - new), default=new)


class _SpecReader(Drawable):
    spec: Spec

    def draw(self, rng: Rng, spec: Spec) -> None:
        self.spec = spec


def source_spec(pipeline: Transform, sample: Any) -> Spec:
    """The spec that a pipeline's first step is shown, with its timestamps and targets."""
    with Call(pipeline._pipeline()._replace(root=(reader := _SpecReader())), sample) as call:
        call.draw(0)
    return reader.spec
